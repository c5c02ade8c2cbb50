"""A table with typed columns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import pandas as pd

from structsearch.errors import InputError, make_unknown_name_error
from structsearch.io.csv_format import CsvFormat
from structsearch.io.dates.notation import DateNotation
from structsearch.io.orientation import is_row_name


@dataclass(frozen=True, eq=False)
class Table:
    """Typed columns, with notes on how they were read.

    Each column of `frame` is float64, datetime64 or text, and may have missing values. A column that is ambiguous, or
    that mixes numbers and invalid text, remains text and has its message in `column_errors`.
    """

    frame: pd.DataFrame
    source: str = "the table"
    notes: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    column_errors: dict[str, str] = field(default_factory=dict)
    original_loader: Callable[[], pd.DataFrame] | None = field(default=None, repr=False)
    missing_column_hint: str = ""  # names the reading options that may fix a column that is not found
    csv_format: CsvFormat = field(default_factory=CsvFormat)  # for output that is derived from this table
    date_notations: dict[str, DateNotation] = field(default_factory=dict)  # the dates in `frame` are in UTC

    def require_columns(self, names: Iterable[str]) -> None:
        """Raise InputError unless each column in `names` exists and was parsed without error."""
        for name in names:
            if name not in self.frame.columns and is_row_name(self.frame, name):
                raise InputError(
                    f"There is no column '{name}' in {self.source}, but a row starts with that name. If each column "
                    f"is a sample, give --transpose. {self.missing_column_hint}".strip()
                )
            if name not in self.frame.columns:
                error = make_unknown_name_error("column", name, self.frame.columns, self.source)
                raise InputError(f"{error} {self.missing_column_hint}".strip())
            if name in self.column_errors:
                raise InputError(self.column_errors[name])

    def load_original_frame(self) -> pd.DataFrame:
        """Return the same rows and columns as `frame`, with the cells as the user wrote them."""
        if self.original_loader:
            return self.original_loader()
        frame = self.frame.copy()
        for name, notation in self.date_notations.items():
            if notation.has_offsets:
                frame[name] = notation.localize(frame[name].to_numpy())
        return frame
