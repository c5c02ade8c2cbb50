"""Detects columns that carry no usable information, and columns that leak the target."""

import re
from enum import StrEnum

import numpy as np
import pandas as pd

from structsearch.array_types import FloatArray

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|no|nr|idx|index|row|rownames|serial)\.?$|^id[\W_]|^unnamed"
    r"|^(sample|specimen|record|row|case|run|test|serial)[\W_]?(id|no|num|number|code)?$)"
    r"|[a-z](ID|Id)$|序号|编号|[行样]号|#$"
)
MIN_ID_VALUES = 8  # distinct values, of a counter or a text ID
MIN_ID_DISTINCT_FRACTION = 0.9
MAX_COUNTER_SPAN_RATIO = 1.25  # of the range to the number of distinct values, since rows may have been deleted
MIN_LEAK_ROWS = 10
MAX_LEAK_ROWS = 4000
MIN_LEAK_CORRELATION = 0.999
MIN_LEAK_ROWS_PER_CLASS = 4  # with fewer, a one-to-one mapping of values can occur by chance


class Exclusion(StrEnum):
    """Why a column is not an input. The values are stored, and shown to users."""

    IGNORED = "--ignore"
    NOT_LISTED = "not among --input"
    GROUP_COLUMN = "it groups the rows"
    WEIGHT_COLUMN = "it weights the rows"
    FOLD_COLUMN = "it gives the folds"
    EMPTY = "empty"
    CONSTANT = "constant"
    DATE = "a date; --input uses it as a number, and --time-column makes the table a series"
    COUNTER = "an ID: it counts the rows"
    SERIAL_NUMBER = "an ID: nearly every row has its own number"
    UNIQUE_TEXT = "an ID: nearly every row has its own text"
    GROUP_LABEL = "an ID: it names the groups, and new rows will have other values"

    @property
    def is_user_choice(self) -> bool:
        return self in (Exclusion.IGNORED, Exclusion.NOT_LISTED)

    @property
    def is_provisional(self) -> bool:
        """Whether validation may still show that the column is useful."""
        return self in (Exclusion.COUNTER, Exclusion.SERIAL_NUMBER)

    @property
    def is_id(self) -> bool:
        return self.is_provisional or self in (Exclusion.UNIQUE_TEXT, Exclusion.GROUP_LABEL)


def find_exclusion_reason(name: str, values: pd.Series, *, is_requested: bool) -> Exclusion | None:
    """Return why the column `name` cannot be an input, or None if it can.

    A column that the user named (`is_requested`) is excluded only if it is empty or constant.
    """
    observed_values = values.dropna()
    if observed_values.empty:
        return Exclusion.EMPTY
    if values.dtype.kind == "M" and not is_requested:
        return Exclusion.DATE
    if (observed_values == observed_values.iloc[0]).all():
        return Exclusion.CONSTANT
    return None if is_requested else _detect_id(name, observed_values)


def _detect_id(name: str, values: pd.Series) -> Exclusion | None:
    is_numeric = values.dtype.kind == "f"
    if is_numeric and (values != values.round()).any():
        return None
    distinct_count = values.nunique()
    if distinct_count <= MIN_ID_DISTINCT_FRACTION * len(values):
        return None
    if not is_numeric:
        return Exclusion.UNIQUE_TEXT if distinct_count >= MIN_ID_VALUES else None
    if distinct_count >= MIN_ID_VALUES and np.ptp(values.to_numpy()) < MAX_COUNTER_SPAN_RATIO * distinct_count:
        return Exclusion.COUNTER
    return Exclusion.SERIAL_NUMBER if _ID_NAME.search(name) else None


def is_target_leak(column: FloatArray, is_categorical: bool, target: FloatArray) -> bool:
    """Whether `column` is `target` in other units, on another scale, or under other labels."""
    row_indices = np.flatnonzero(~np.isnan(column) & ~np.isnan(target))
    row_indices = row_indices[:: 1 + len(row_indices) // MAX_LEAK_ROWS]
    column, target = column[row_indices], target[row_indices]
    if len(row_indices) < MIN_LEAK_ROWS or not np.ptp(column) or not np.ptp(target):
        return False
    column_ranks, target_ranks = (np.unique(values, return_inverse=True)[1] for values in (column, target))
    pairs = (column, target), (column_ranks, target_ranks)
    if not is_categorical and any(abs(np.corrcoef(*pair)[0, 1]) > MIN_LEAK_CORRELATION for pair in pairs):
        return True
    class_count = target_ranks.max() + 1
    combination_count = len(np.unique(column_ranks * class_count + target_ranks))
    is_one_to_one = column_ranks.max() + 1 == class_count == combination_count
    return bool(is_one_to_one and class_count <= len(row_indices) / MIN_LEAK_ROWS_PER_CLASS)
