"""The reasons for which a search excludes a column."""

from structsearch.data.column_checks import Exclusion, find_exclusion_reason

__all__ = ["Exclusion", "find_exclusion_reason"]
