"""The size limits of the tables that are read."""

from structsearch.errors import InputError

MAX_ROWS = 20_000_000
MAX_COLUMNS = 50_000
MAX_CELLS = 200_000_000
MAX_BYTES = 2_000_000_000  # of a file, and of Parquet after decompression
# Every cell of a sheet becomes a Python object, so a workbook's limits are lower.
MAX_SHEET_CELLS = 20_000_000
MAX_WORKBOOK_BYTES = 500_000_000  # after decompression


def check_shape(source: str, row_count: int, column_count: int) -> None:
    """Raise InputError if the shape exceeds MAX_ROWS, MAX_COLUMNS or MAX_CELLS."""
    sizes = {
        "rows": (row_count, MAX_ROWS),
        "columns": (column_count, MAX_COLUMNS),
        "cells": (row_count * column_count, MAX_CELLS),
    }
    for dimension, (size, limit) in sizes.items():
        if size > limit:
            raise InputError(
                f"There are {size:,} {dimension} in {source}, and the limit is {limit:,}. "
                "Save a sample of the rows, or only the columns that you need."
            )


def check_cell_count(source: str, cell_count: int) -> None:
    """Raise InputError if `cell_count` exceeds MAX_CELLS. For an array whose orientation is not known yet."""
    if cell_count > MAX_CELLS:
        raise InputError(f"There are {cell_count:,} cells in {source}, and the limit is {MAX_CELLS:,}.")


def check_byte_count(source: str, byte_count: int, is_workbook: bool = False) -> None:
    """Raise InputError if `byte_count` exceeds MAX_BYTES, or MAX_WORKBOOK_BYTES for a workbook."""
    limit = MAX_WORKBOOK_BYTES if is_workbook else MAX_BYTES
    if byte_count > limit:
        raise InputError(
            f"{source} holds {byte_count / 1e6:,.0f} MB of data, and the limit is {limit / 1e6:,.0f} MB. "
            "Save a sample of the rows, or only the columns that you need."
        )


def check_sheet_extent(source: str, row_count: int, column_count: int) -> None:
    """Raise InputError if the used range of a sheet exceeds MAX_SHEET_CELLS, including its empty cells."""
    if row_count * column_count > MAX_SHEET_CELLS:
        raise InputError(
            f"A sheet of {source} reaches to row {row_count:,} and column {column_count:,}, and the limit is "
            f"{MAX_SHEET_CELLS:,} cells. Delete what lies far outside the table, or save the table as CSV."
        )
