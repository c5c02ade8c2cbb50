"""Handles tables that have a column for each sample and a row for each variable."""

import warnings

import numpy as np
import pandas as pd

from structsearch.errors import InputError
from structsearch.io.column_matching import normalize_column_name

TRANSPOSED_NOTE = "Transposed, so row numbers count the columns of the source"
_MIN_SUSPECT_COLUMN_COUNT = 12
_MIN_PLAUSIBLE_ROW_COUNT = 30  # fewer samples than this, with twice as many variables, are suspect by shape alone
_MIN_VARIANCE_RATIO = 4
_MAX_NAME_ROW_COUNT = 1000


def transpose_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Transpose a table in memory. The names are in its index or its first column, if either holds text."""
    if pd.api.types.infer_dtype(frame.index) == "string":
        return frame.T.infer_objects()
    if frame.shape[1] > 1 and pd.api.types.infer_dtype(frame.iloc[:, 0]) == "string":
        return frame.iloc[:, 1:].set_axis(frame.iloc[:, 0].tolist()).T.infer_objects()
    return frame.set_axis([f"column {index + 1}" for index in range(len(frame))]).T.infer_objects()


def check_orientation(frame: pd.DataFrame, source: str, expected_column_count: int) -> None:
    """Raise InputError if a table without names is wide, and its rows look more like variables than its columns do.

    `expected_column_count` is the number of columns that the caller requested. A model with many inputs
    makes a wide table plausible.
    """
    row_count, column_count = frame.shape
    if column_count < max(_MIN_SUSPECT_COLUMN_COUNT, 2 * row_count, 2 * expected_column_count):
        return
    if row_count < _MIN_PLAUSIBLE_ROW_COUNT or _has_scale_per_row(frame.select_dtypes(float).to_numpy()):
        raise InputError(
            f"{source} has {row_count:,} rows, {column_count:,} columns and no column names. If each column is a "
            "sample, give --transpose. If each row is a sample, give --header-row 0."
        )


def _has_scale_per_row(values: np.ndarray) -> bool:
    """Return whether row means vary far more than column means, which indicates that the rows are variables."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # the mean of an empty row is NaN
        row_variance, column_variance = (np.nanvar(np.nanmean(values, axis)) for axis in (1, 0))
    return bool(row_variance > _MIN_VARIANCE_RATIO * column_variance)


def is_row_name(frame: pd.DataFrame, name: str) -> bool:
    """Return whether `name` is a cell of the first two columns, where a transposed table has its names."""
    cells = frame.iloc[:_MAX_NAME_ROW_COUNT, :2].to_numpy(object).ravel()
    return normalize_column_name(name) in {normalize_column_name(cell) for cell in cells if isinstance(cell, str)}
