"""Reads a table that is already in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from structsearch.errors import InputError
from structsearch.io import limits
from structsearch.io.message_text import format_list
from structsearch.io.orientation import TRANSPOSED_NOTE, transpose_frame
from structsearch.io.raw import RawTable, deduplicate_names

_SOURCE_NAME = "the table"


def read_in_memory(source: Any, transpose: bool = False) -> RawTable:
    """Read every row and column of a DataFrame, a mapping of names to values, or a list of rows."""
    frame = _to_frame(convert_arrow_table(source))
    frame = transpose_frame(frame) if transpose else frame
    limits.check_shape(_SOURCE_NAME, *frame.shape)
    notes = [TRANSPOSED_NOTE] if transpose else []
    original_names = frame.columns.tolist()
    names = deduplicate_names([_format_column_name(label) for label in original_names], notes)
    if names != original_names:
        frame.columns = pd.Index(names)
    frame.index = pd.RangeIndex(len(frame))
    return RawTable(frame, _SOURCE_NAME, notes)


def convert_arrow_table(source: Any) -> Any:
    """Convert an object with the Arrow C stream interface, such as a polars table, to pandas. Return others as is."""
    if isinstance(source, pd.DataFrame | pd.Series) or not hasattr(source, "__arrow_c_stream__"):
        return source
    try:
        batches = pa.chunked_array(source)
        if not pa.types.is_struct(batches.type):
            return batches.to_pandas()  # one column, such as a polars Series
        table = pa.Table.from_struct_array(batches)
        limits.check_cell_count(_SOURCE_NAME, table.num_rows * table.num_columns)
        return table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except pa.ArrowException as error:
        raise InputError(f"This {type(source).__name__} cannot be converted from Arrow: {error}") from None


def _format_column_name(label: object) -> str:
    return " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)


def _to_frame(source: Any) -> pd.DataFrame:
    """Return `source` as a DataFrame whose axes can be replaced without modifying `source`."""
    if isinstance(source, pd.DataFrame):
        return source.copy(deep=False)
    if isinstance(source, Mapping):
        return _build_frame(source)
    if isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        return _build_frame({name: [row.get(name) for row in source] for name in names})
    raise InputError(
        "A table is a path, a pandas, polars or Arrow table, a mapping of column names to values, or a list of such "
        f"mappings, one for each row; not this {type(source).__name__}."
    )


def _build_frame(source: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {name: _to_column_array(name, values) for name, values in source.items()}
    if len({len(values) for values in columns.values()}) > 1:
        lengths = format_list(f"'{name}' has {len(values)}" for name, values in columns.items())
        raise InputError(f"The columns of the table differ in length: {lengths}. Give each one value for each row.")
    if columns and all(isinstance(values, np.ndarray) and values.dtype == float for values in columns.values()):
        return pd.DataFrame(np.array(list(columns.values())).T, columns=list(columns), copy=False)
    return pd.DataFrame(columns, copy=False)


def _to_column_array(name: object, values: Any) -> Any:
    """Convert `values` to one column. A scalar is one row, and the index of a Series is ignored."""
    if isinstance(values, pd.Series | pd.Index):
        return values.array.copy()
    if isinstance(values, np.ndarray) and values.ndim:
        if values.ndim > 1:
            raise InputError(f"Column '{name}' of the table has {values.ndim} dimensions. Give one value for each row.")
        return values.copy()
    cells = list(values) if pd.api.types.is_list_like(values) else [values]
    types = set(map(type, cells))
    if types == {float} or (types == {int} and max(map(abs, cells)) < 2**63):
        return np.array(cells)
    return pd.Series(cells, dtype=object)  # inferring a type would round long integers beside a missing value
