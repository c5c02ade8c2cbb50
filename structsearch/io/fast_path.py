"""Converts a few rows in memory to an array without building a `Table`, which keeps one-row predictions fast."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from structsearch.array_types import FloatArray
from structsearch.io.label_normalization import format_label

_MAX_ROW_COUNT = 32
_NUMBER_TYPES = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})


def encode_small_input(
    source: Any, codes_by_column: Mapping[str, Mapping[str, int] | None], optional_names: Collection[str] = ()
) -> FloatArray | None:
    """Return `source` as an array of shape (rows, columns), or None if it needs `read_table`.

    `codes_by_column` maps each column name to its category codes by label, or to None for a numeric column. The columns
    of an array are matched by position. Every cell must be a finite number, a missing value or a known label.
    A column in `optional_names` may be absent, and is then NaN.
    """
    try:
        values = [
            [
                _encode_cell(row.get(name) if name in optional_names else row[name], codes)
                for name, codes in codes_by_column.items()
            ]
            for row in _to_records(source, codes_by_column)
        ]
    except KeyError, TypeError, OverflowError:
        return None
    return np.array(values, float) if values else None


def _to_records(source: Any, column_names: Collection[str]) -> list[Any]:
    """Return `source` as one dictionary for each row, or [] if it is too long or of an unsupported type."""
    if isinstance(source, np.ndarray) and source.shape[1:] == (len(column_names),) and len(source) <= _MAX_ROW_COUNT:
        return [dict(zip(column_names, cells, strict=True)) for cells in source.tolist()]
    if isinstance(source, pd.DataFrame) and len(source) <= _MAX_ROW_COUNT and source.columns.is_unique:
        names = source.columns.tolist()
        return [dict(zip(names, cells, strict=True)) for cells in source.to_numpy(object).tolist()]
    if isinstance(source, dict) and set(map(type, source.values())) <= {*_NUMBER_TYPES, str, type(None)}:
        return [source]
    return (
        source
        if isinstance(source, list) and len(source) <= _MAX_ROW_COUNT and set(map(type, source)) == {dict}
        else []
    )


def _encode_cell(cell: Any, codes: Mapping[str, int] | None) -> float:
    if cell is None or (type(cell) is float and math.isnan(cell)):
        return math.nan
    if codes is not None:
        return codes[cell if type(cell) is str else format_label(cell) or ""]
    if type(cell) not in _NUMBER_TYPES or math.isinf(cell):
        raise TypeError
    return cell
