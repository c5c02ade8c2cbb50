"""The result and the error of parsing one column."""

from typing import NamedTuple

import numpy as np

from structsearch.io.dates.notation import DateNotation

LABEL_COLUMN_HINT = "If the column holds labels, name it with --categorical; to leave it out, with --ignore."


class CellParseError(Exception):
    """A column has invalid or ambiguous cells. `reason` applies to the first of them, at `row_index`."""

    def __init__(self, is_invalid: np.ndarray, reason: str) -> None:
        self.row_index = int(np.argmax(is_invalid))
        self.reason = reason


class ParsedColumn(NamedTuple):
    """The values of a column, and notes on the conversions that were applied."""

    values: np.ndarray
    notes: tuple[str, ...] = ()
    unit: str = ""
    date_notation: DateNotation | None = None
