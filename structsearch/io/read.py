"""Reads a table from a file or from memory."""

import os
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from structsearch.formatting import format_count
from structsearch.io.column_matching import match_column_names
from structsearch.io.csv_format import CsvFormat
from structsearch.io.dates.numeric import is_date_like_name
from structsearch.io.files import read_file
from structsearch.io.in_memory import read_in_memory
from structsearch.io.message_text import format_list, quote_cell
from structsearch.io.options import ReadOptions
from structsearch.io.orientation import check_orientation
from structsearch.io.raw import RawTable
from structsearch.io.table import Table
from structsearch.io.type_inference import ColumnParser

_DEFAULT_OPTIONS = ReadOptions()


def read_table(
    source: Any,
    options: ReadOptions = _DEFAULT_OPTIONS,
    *,
    label_columns: Collection[str] = (),
    numeric_columns: Collection[str] = (),
    other_columns: Collection[str] = (),
    keep_names: bool = False,
) -> Table:
    """Read a table and infer the type of each column.

    A requested name that the table lacks is ignored. A column whose name differs from a requested name only in letter
    case or spacing is renamed to it.

    Args:
        source: A path, a DataFrame, a mapping of names to values, or a list of rows. A table in memory keeps all of
            its rows, and is not modified.
        options: The reading options that override detection.
        label_columns: The columns to read as labels, whatever they contain.
        numeric_columns: The columns to read as numbers. Each that fails has an entry in `Table.column_errors`.
        other_columns: Further requested names, whose types are inferred.
        keep_names: Match the requested names, but do not rename the columns.
    """
    is_file = isinstance(source, str | os.PathLike)
    raw_table = (
        read_file(os.fspath(source), options, label_columns) if is_file else read_in_memory(source, options.transpose)
    )
    matched_names = match_column_names(
        {*label_columns, *numeric_columns, *other_columns}, raw_table.cells.columns.tolist()
    )
    if keep_names:
        label_columns, numeric_columns = (
            [matched_names.get(name, name) for name in names] for names in (label_columns, numeric_columns)
        )
    elif matched_names:
        _rename_columns(raw_table, {old: new for new, old in matched_names.items()})
    parser = ColumnParser(raw_table, options, label_columns, numeric_columns)
    frame = None if is_file or options.date_format else _try_convert_numeric_frame(raw_table.cells, parser)
    if frame is None:
        frame = pd.DataFrame(parser.parse_columns(), index=raw_table.cells.index, copy=not is_file)
    if raw_table.is_orientation_assumed:
        check_orientation(frame, raw_table.source, len({*label_columns, *numeric_columns}))
    shape = f"{format_count(len(frame), 'row')} × {format_count(frame.shape[1], 'column')}"
    notes = (shape, *raw_table.notes, *parser.build_notes())
    decimal_mark = parser.decimal_mark if raw_table.delimiter else options.decimal
    csv_format = CsvFormat.from_input(raw_table.delimiter, decimal_mark, raw_table.encoding)
    return Table(
        frame,
        raw_table.source,
        notes,
        parser.units,
        parser.column_errors,
        partial(_load_original_cells, raw_table),
        raw_table.missing_column_hint,
        csv_format=csv_format,
        date_notations=parser.date_notations,
    )


def _rename_columns(raw_table: RawTable, new_names: dict[str, str]) -> None:
    pairs = format_list(f"{quote_cell(old)} as {quote_cell(new)}" for old, new in new_names.items())
    raw_table.notes.append(f"Names matched: {pairs}")
    raw_table.cells = raw_table.cells.rename(columns=new_names)
    raw_table.units = {new_names.get(name, name): unit for name, unit in raw_table.units.items()}


def _try_convert_numeric_frame(cells: pd.DataFrame, parser: ColumnParser) -> pd.DataFrame | None:
    """Convert `cells` to float64 in one step, or return None if any column needs type inference."""
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in cells.dtypes.tolist()):
        return None
    names = cells.columns.tolist()
    if any(
        name in parser.label_columns or (name not in parser.numeric_columns and is_date_like_name(name))
        for name in names
    ):
        return None
    values = cells.to_numpy(np.float64, copy=True)
    return None if np.isinf(values).any() else pd.DataFrame(values, columns=cells.columns, copy=False)


def _load_original_cells(raw_table: RawTable) -> pd.DataFrame:
    """Return the cells as the user wrote them. A workbook stores 7 as 7.0, so integral floats become integers."""
    if raw_table.text_loader:
        return raw_table.text_loader().set_axis(raw_table.cells.columns, axis="columns")
    original_frame = raw_table.cells.copy(deep=False)
    for name, column in raw_table.cells.items():
        if column.dtype == object:
            cells = [
                int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16 else cell
                for cell in column
            ]
            original_frame[name] = pd.Series(cells, dtype=object)
    return original_frame
