"""The record of a cell that is not learned, and the messages that report such cells."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.stored_keys import SerializedDict

SENTINEL = "sentinel code"
DECIMAL_SHIFT = "slipped decimal point"
GROSS_ERROR = "gross error"
MAX_DECIMAL_SHIFT = 6
MAX_LISTED_ROWS = 10


@dataclass(frozen=True)
class Outlier:
    row: int  # the row's number in its table, from 1, as in `show --rows`
    column: str
    value: float
    reason: str  # SENTINEL, DECIMAL_SHIFT or GROSS_ERROR

    @property
    def is_sentinel(self) -> bool:
        return self.reason.startswith(SENTINEL)  # the stored reason may have a suffix that names the test table

    def to_dict(self) -> SerializedDict:
        return {"row": int(self.row), "column": self.column, "value": float(self.value), "reason": self.reason}

    @classmethod
    def from_dict(cls, document: SerializedDict) -> Outlier:
        return cls(document["row"], document["column"], document["value"], document["reason"])


def find_decimal_shifts(values: FloatArray, expected: FloatArray | float, tolerance: FloatArray | float) -> IndexArray:
    """For each value, the exponent k for which value / 10**k is within `tolerance` of `expected`; 0 if there is none.

    The exponent is also 0 where the value itself is within `tolerance`, and where zero is: any value would fit there.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.divide(values, expected)
        exponents = np.log10(ratios).round()
    exponents = np.nan_to_num(exponents, posinf=0, neginf=0)
    exponents = np.where(np.abs(exponents) <= MAX_DECIMAL_SHIFT, exponents, 0)
    is_shifted = (np.abs(values / 10**exponents - expected) <= tolerance) & (np.abs(values - expected) > tolerance)
    return np.where(is_shifted & (np.abs(expected) > tolerance), exponents, 0).astype(int)


def format_rows(labels: list[str]) -> str:
    """Return text such as "rows 3, 8 and 20", with at most MAX_LISTED_ROWS labels."""
    if len(labels) == 1:
        return f"row {labels[0]}"
    if len(labels) > MAX_LISTED_ROWS:
        return f"rows {', '.join(labels[:MAX_LISTED_ROWS])} and {len(labels) - MAX_LISTED_ROWS:,} more"
    return f"rows {', '.join(labels[:-1])} and {labels[-1]}"


def describe_outliers(outliers: Iterable[Outlier]) -> Iterator[str]:
    """One message for each column and reason, with the option that reverses the decision."""
    groups = defaultdict(list)
    for outlier in outliers:
        groups[outlier.column, outlier.reason, outlier.value if outlier.is_sentinel else None].append(outlier)
    for (column, reason, code), members in groups.items():
        if code is None:
            rows = format_rows([f"{member.row} ({member.value:.10g})" for member in members])
            yield f"Read as missing: '{column}' in {rows}, a {reason}. --keep-outliers trains on it as written."
        else:
            rows = format_rows([str(member.row) for member in members])
            yield f"Read as missing: {code:.10g} in '{column}', a {reason}, in {rows}. --keep-outliers keeps it."
