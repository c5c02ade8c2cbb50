"""The values of the option `strategy`."""

from structsearch.strategies import STRATEGY_NAMES

__all__ = ["STRATEGY_NAMES"]
