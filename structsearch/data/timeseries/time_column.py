"""Reads a series' time column from a table: as dates wherever it encodes dates, and else as plain numbers."""

from typing import Any

import numpy as np
import pandas as pd

from structsearch.array_types import FloatArray
from structsearch.data.timeseries.time_axis import is_date_column, to_dates, to_days
from structsearch.errors import InputError
from structsearch.io import Table
from structsearch.io.dates.explicit_format import format_as_digits, parse_with_format
from structsearch.io.dates.notation import DateNotation
from structsearch.io.dates.numeric import parse_digits

# Formats of digits that the reader cannot tell apart from each other, so the user has to name them.
AMBIGUOUS_FORMATS = ("%y%m%d", "%d%m%Y", "%m%d%Y", "%d%m%y", "%m%d%y", "%Y%j", "%G%V", "%y%m", "%m%Y", "%m.%Y")
MAX_CHECKED_VALUES = 2000
MIN_NUMERIC_IRREGULARITY = 10
MIN_REGULARITY_GAIN = 3.0


def move_time_index(data: Any, time_column: str | None) -> Any:
    """If a DataFrame has `time_column` in its index, return it with the index's named levels as columns.

    An unnamed index of dates counts as `time_column`. Any other `data` is returned unchanged.
    """
    if not isinstance(data, pd.DataFrame) or time_column is None or time_column in data.columns:
        return data
    if data.index.name is None and isinstance(data.index, pd.DatetimeIndex | pd.PeriodIndex):
        data = data.rename_axis(index=time_column)
    if time_column not in data.index.names:
        return data
    return data.reset_index([name for name in data.index.names if name is not None and name not in data.columns])


def read_times(table: Table, name: str, has_dates: bool) -> FloatArray:
    """Return days since 1970 in UTC if `has_dates`, and else the column's numbers; NaN where a row has no time."""
    column_has_dates, column = is_date_column(table, name), table.frame[name]
    if column.isna().all():
        return np.full(len(column), np.nan)
    if not has_dates and column.dtype.kind == "f":
        return column.to_numpy()
    if column_has_dates != has_dates:
        raise InputError(
            f"The time column '{name}' of {table.source} must hold {'dates' if has_dates else 'numbers'}, as in "
            f"training.{' Give their format with --date-format.' * has_dates}"
        )
    parsed = parse_digits(column.to_numpy()) if column.dtype.kind == "f" else None
    return to_days(parsed[0] if parsed else column.to_numpy())


def get_date_notation(table: Table, name: str) -> DateNotation:
    return table.date_notations.get(name) or DateNotation()


def compute_utc_offsets(notation: DateNotation, times: FloatArray) -> FloatArray:
    """Return the local clock minus UTC at each of `times`, in days."""
    return notation.get_offsets(to_dates(times).to_numpy()) / np.timedelta64(1, "D")


def reject_encoded_dates(table: Table, name: str, times: FloatArray) -> None:
    """Raise InputError if the numbers `times` are far more evenly spaced as dates in some format than as numbers."""
    values = np.unique(times[~np.isnan(times)])[:MAX_CHECKED_VALUES]
    if len(values) < 3 or values[0] < 1:
        return
    if (numeric_irregularity := _measure_irregularity(values)) < MIN_NUMERIC_IRREGULARITY:
        return
    for date_format in AMBIGUOUS_FORMATS:
        texts = format_as_digits(values, date_format)
        instants = parse_with_format(texts, date_format)
        if np.isnat(instants).any() or len(days := np.unique(to_days(instants))) < len(values):
            continue
        is_exact = pd.DatetimeIndex(instants).strftime(date_format).tolist() == texts.to_pylist()
        if is_exact and MIN_REGULARITY_GAIN * _measure_irregularity(days) < numeric_irregularity:
            raise InputError(
                f"The time column '{name}' of {table.source} holds numbers such as {texts[0]}, which seem to be dates "
                f"in the format {date_format}. Give --date-format '{date_format}', or the format that they have."
            )


def _measure_irregularity(sorted_values: FloatArray) -> float:
    """Return the largest interval as a multiple of the median interval."""
    intervals = np.diff(sorted_values)
    return float(intervals.max() / np.median(intervals))
