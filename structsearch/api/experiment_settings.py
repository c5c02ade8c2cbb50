"""The options of `train` and `compare`, without the modules that run them."""

from structsearch.experiments.settings import CompareSettings, TrainSettings

__all__ = ["CompareSettings", "TrainSettings"]
