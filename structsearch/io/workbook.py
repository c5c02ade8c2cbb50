"""Reads a sheet of an Excel or OpenDocument workbook."""

import io
import re
import zipfile
import zlib
from enum import IntEnum
from typing import IO, Any

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from structsearch.errors import InputError, make_unknown_name_error
from structsearch.io import limits
from structsearch.io.cell_kinds import is_value_cell
from structsearch.io.grid import CellRange, read_grid
from structsearch.io.message_text import format_list, quote_cell
from structsearch.io.options import ReadOptions
from structsearch.io.raw import RawTable

_NONEMPTY_CELL_REGEX = re.compile(rb' r="([A-Z]{1,9})(\d{1,12})"[^<>/]*>\s*<(?!/)')
_SAMPLE_ROW_COUNT = 100
_SAMPLE_COLUMN_COUNT = 50
_MIN_SINGLE_COLUMN_VALUE_COUNT = 8


class _SheetContent(IntEnum):
    """The content of a sheet, in increasing order of preference."""

    EMPTY = 0
    TEXT = 1
    FEW_VALUES = 2  # such as a cover sheet
    TABLE = 3


def read_workbook(data: bytes, source: str, options: ReadOptions) -> RawTable:
    """Read the sheet `options.sheet`, or by default the first visible sheet that contains a table."""
    try:
        if data.startswith(b"PK"):
            _check_size(data, source)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = _select_sheet(workbook, source, options.sheet)
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(
            f"{source} cannot be read as a workbook ({error}). If it has a password, is damaged or is a zip archive, "
            "save the table again as .xlsx or CSV."
        ) from None
    last_row, last_column = sheet.end or (0, 0)
    limits.check_sheet_extent(source, last_row + 1, last_column + 1)
    grid = np.atleast_2d(np.array(sheet.to_python(skip_empty_area=False, empty_as_none=True), dtype=object))
    other_names = [quote_cell(name) for name in workbook.sheet_names if name != sheet.name]
    note = f"Sheet {quote_cell(sheet.name)}" + (
        f" (--sheet chooses another: {format_list(other_names)})" if other_names else ""
    )
    raw_table = read_grid(grid, source, options, [note], _get_merged_ranges(sheet))
    raw_table.missing_column_hint = (
        f"This is sheet {quote_cell(sheet.name)}. If the names are elsewhere, give --sheet or --header-row."
    )
    return raw_table


def list_sheet_names(data: bytes, source: str) -> list[str]:
    """Return the names of the worksheets, or an empty list if `data` is not a readable workbook."""
    try:
        if data.startswith(b"PK"):
            _check_size(data, source)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    except CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError:
        return []
    return [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]


def _select_sheet(workbook: CalamineWorkbook, source: str, requested_sheet: str | None) -> CalamineSheet:
    names = workbook.sheet_names
    if requested_sheet is not None:
        names_by_number = {str(number): name for number, name in enumerate(names, 1)}
        names_by_key = names_by_number | {name.strip(): name for name in names} | {name: name for name in names}
        if str(requested_sheet) not in names_by_key:
            raise make_unknown_name_error("sheet", str(requested_sheet), names, source)
        return _load_sheet(workbook, names_by_key[str(requested_sheet)])
    best_sheet, best_content = None, _SheetContent.EMPTY
    for metadata in workbook.sheets_metadata:
        if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible:
            sheet = _load_sheet(workbook, metadata.name)
            if (content := _classify_sheet(sheet)) > best_content:
                best_sheet, best_content = sheet, content
            if content == _SheetContent.TABLE:
                break
    if best_sheet is None:
        raise InputError(f"{source} is empty: no visible sheet has any cells.")
    return best_sheet


def _load_sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _get_merged_ranges(sheet: CalamineSheet) -> list[CellRange]:
    try:
        return sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        return []


def _classify_sheet(sheet: CalamineSheet) -> _SheetContent:
    """Classify `sheet` by the counts of numbers and dates in its first rows."""
    rows: list[Any] = sheet.to_python(nrows=_SAMPLE_ROW_COUNT)
    value_counts = [sum(map(is_value_cell, row[:_SAMPLE_COLUMN_COUNT])) for row in rows]
    if sum(count >= 2 for count in value_counts) >= 2 or sum(map(bool, value_counts)) >= _MIN_SINGLE_COLUMN_VALUE_COUNT:
        return _SheetContent.TABLE
    if any(value_counts):
        return _SheetContent.FEW_VALUES
    return _SheetContent.TEXT if rows else _SheetContent.EMPTY


def _check_size(data: bytes, source: str) -> None:
    """Check the limits before loading, since the parser allocates every cell up to the most distant one."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_byte_count(
            f"{source}, unpacked,", sum(part.file_size for part in archive.infolist()), is_workbook=True
        )
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                with archive.open(name) as sheet:
                    _check_used_range(sheet, source)


def _check_used_range(sheet: IO[bytes], source: str) -> None:
    """Scan the XML for nonempty cells. The declared dimension may be absent, and includes cells with only a format."""
    row_count, column_count, block = 0, 0, b""
    while chunk := sheet.read(2**22):
        block = block[-200:] + chunk  # a cell may span two blocks
        if cells := _NONEMPTY_CELL_REGEX.findall(block):
            letters, numbers = map(set, zip(*cells, strict=True))
            row_count, column_count = (
                max(row_count, *map(int, numbers)),
                max(column_count, *map(_parse_column_letters, letters)),
            )
            limits.check_sheet_extent(source, row_count, column_count)


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - 64) * 26**exponent for exponent, letter in enumerate(reversed(letters)))
