"""Combines the reading options with the detected rows into a `Header`."""

from collections.abc import Sequence
from typing import Any

from structsearch.errors import InputError
from structsearch.io.cell_kinds import is_value_cell
from structsearch.io.header.parsing import Header, describe_skipped_rows, parse_header
from structsearch.io.header.preamble import find_data_after_preamble
from structsearch.io.header.row_search import find_first_data_row, find_header_row
from structsearch.io.header.table_head import TableHead
from structsearch.io.options import ReadOptions

_HEAD_ROW_COUNT = 200


def get_head_row_count(options: ReadOptions) -> int:
    """Return the number of leading rows to pass to `find_header`."""
    return _HEAD_ROW_COUNT + (options.first_data_row or options.header_row or 0)


def find_header(rows: Sequence[Sequence[Any]], source: str, options: ReadOptions) -> Header:
    """Find the header in the leading `rows` of a table. Row numbers in `options` override the detection."""
    header_row = options.header_row  # 1-based; 0 means no header
    data_start = options.first_data_row - 1 if options.first_data_row else None
    if data_start is None and not header_row:
        data_start = find_data_after_preamble(rows, is_value_cell)
    head = TableHead(rows, header_row or 0, data_start)
    if header_row and (header_row > len(rows) or not any(head.get_cells(header_row - 1))):
        raise InputError(f"--header-row is {header_row}, but that row of {source} is empty.")
    if data_start is not None and not any(row >= data_start for row in head.nonempty_rows):
        raise InputError(f"--first-data-row is {data_start + 1}, but {source} has no cells in that row or below it.")
    if not head.nonempty_rows:
        raise InputError(f"{source} has a header but no rows." if header_row else f"{source} is empty.")
    if header_row:
        head.remove_line_label(header_row - 1)
        return parse_header(head, header_row - 1, is_explicit=True)
    first_data_row = find_first_data_row(head) if data_start is None else data_start
    rows_above = [row for row in head.nonempty_rows if row < (first_data_row or 0)]
    if header_row is None and rows_above:
        head.remove_line_label(rows_above[-1])
    header_index = None if header_row == 0 else find_header_row(head, first_data_row)
    if header_index is not None:
        return parse_header(head, header_index, is_explicit=False)
    data_start = head.nonempty_rows[0] if first_data_row is None else first_data_row
    if header_row is None and data_start != head.nonempty_rows[0] and not options.first_data_row:
        raise InputError(
            f"No row above row {data_start + 1} of {source} names its columns. Give the row with --header-row "
            "(0 if there is none), the first row of data with --first-data-row, or the delimiter with --delimiter."
        )
    notes = describe_skipped_rows(head, data_start)
    notes.append("No header row: the columns are named 'column 1', 'column 2' and so on")
    names = [""] * max(map(len, rows[data_start:]))
    return Header(names, data_start, notes=notes, is_orientation_assumed=header_row is None and not options.transpose)
