"""Locates the first data row and the header row."""

import itertools

from structsearch.io.cell_kinds import CellKind, classify_cell
from structsearch.io.header.table_head import TableHead
from structsearch.io.tokens import LOGGER_SIGNATURES, fold_to_ascii

_MIN_ROW_COUNT_BELOW_TITLE = 4
_AXIS_LOOKAHEAD_ROW_COUNT = 5
_MIN_REGULAR_AXIS_LENGTH = 3
_MIN_IRREGULAR_AXIS_LENGTH = 8


def find_first_data_row(head: TableHead) -> int | None:
    """Return the index of the first data row, or None if no column contains values."""
    return next((row for row in head.nonempty_rows if head.is_data_row(row) and not _is_metadata_row(head, row)), None)


def find_header_row(head: TableHead, first_data_row: int | None) -> int | None:
    """Return the index of the row that names the columns, or None if there is no such row."""
    column_count = len(head.inspected_columns)
    if first_data_row is None:
        wide_rows = (row for row in head.nonempty_rows if 2 * _count_nonempty_cells(head, row) > column_count)
        return next((row for row in wide_rows if not _is_title_row(head, row)), head.nonempty_rows[-1])
    rows_above = [row for row in head.nonempty_rows if row < first_data_row]
    # A block is a run of consecutive nonempty rows.
    block_numbers = dict(
        zip(rows_above, itertools.accumulate(row - 1 not in rows_above for row in rows_above), strict=True)
    )
    best_row = max(
        rows_above,
        key=lambda row: (_count_names(head, row), block_numbers[row], len(head.rows[row]) <= head.row_length, -row),
        default=None,
    )
    cell_count = 0 if best_row is None else _count_nonempty_cells(head, best_row)
    if best_row is not None:
        adjacent_rows = [row for row in rows_above if abs(row - best_row) <= 1]
        covered_columns = {
            column for column in head.inspected_columns for row in adjacent_rows if head.get_cell(row, column)
        }
        if 2 * cell_count > column_count or (cell_count > 1 and len(covered_columns) == column_count):
            return best_row
    if head.data_start is None and _has_numeric_names(head, first_data_row):
        return first_data_row
    has_unnamed_index = (
        best_row == first_data_row - 1 and cell_count == column_count - 1 and len(head.rows[best_row]) > 1
    )
    return best_row if has_unnamed_index else None


def _is_metadata_row(head: TableHead, row: int) -> bool:
    """Return whether `row`, which contains a value, is a line such as 'Elevation: 120' above the header."""
    column_count, nonempty_rows = len(head.inspected_columns), head.nonempty_rows
    cells = [fold_to_ascii(head.get_cell(row, column)) for column in head.inspected_columns]
    if any(cell.endswith(":") for cell in cells):
        return True
    if sum(map(bool, cells)) > max(2, column_count // 2) and not cells[0].startswith("#"):
        return False
    name_count_above = max((_count_names(head, index) for index in nonempty_rows if index < row), default=0)
    for later_row in (index for index in nonempty_rows[: len(nonempty_rows) // 2 + 1] if index > row):
        is_block_start = later_row - 1 not in nonempty_rows and later_row + 1 in nonempty_rows
        min_name_count = max(name_count_above + (not is_block_start), column_count - 1, 2)
        if _count_names(head, later_row) >= min_name_count and not head.has_values(later_row):
            return True
    return False


def _count_names(head: TableHead, row: int) -> int:
    """Count the distinct column names in `row`. Keys such as 'Site:' are not names."""
    if head.get_cell(row, 0) in LOGGER_SIGNATURES:
        return 0
    cells = {head.get_cell(row, column) for column in head.inspected_columns}
    excluded_kinds = (CellKind.EMPTY, CellKind.NUMBER, CellKind.DATE)
    return sum(classify_cell(cell) not in excluded_kinds and not fold_to_ascii(cell).endswith(":") for cell in cells)


def _count_nonempty_cells(head: TableHead, row: int) -> int:
    return sum(bool(head.get_cell(row, column)) for column in head.inspected_columns)


def _is_title_row(head: TableHead, row: int) -> bool:
    """Return whether, in a table without values, `row` precedes an empty row and names that no later row repeats."""
    rows_below = [index for index in head.nonempty_rows if index > row]
    if len(rows_below) < _MIN_ROW_COUNT_BELOW_TITLE or rows_below[0] == row + 1:
        return False
    columns = ([head.get_cell(index, column) for index in rows_below] for column in head.inspected_columns)
    categorical_columns = [cells for cells in columns if 2 * len(set(cells)) <= len(cells)]
    return bool(categorical_columns) and all(cells.count(cells[0]) == 1 for cells in categorical_columns)


def _has_numeric_names(head: TableHead, row: int) -> bool:
    """Return whether a row of numbers is a header: wavelengths, years, or the 0, 1, 2 that pandas writes."""
    if any(
        head.get_kind(row, column) not in (modal_kind, CellKind.EMPTY, CellKind.MISSING)
        for column, modal_kind in head.value_kinds.items()
    ):
        return True
    next_rows = [index for index in head.nonempty_rows if index > row][:_AXIS_LOOKAHEAD_ROW_COUNT]
    return _is_axis_row(head, row) and not (next_rows and all(_is_axis_row(head, index) for index in next_rows))


def _is_axis_row(head: TableHead, row: int) -> bool:
    """Return whether the numbers in `row` are consecutive indices or years, or a strictly monotonic sequence."""
    try:
        values = [float(cell.replace(",", ".")) for column in head.value_kinds if (cell := head.get_cell(row, column))]
    except ValueError:
        return False
    steps = {later - earlier for earlier, later in itertools.pairwise(values)}
    is_monotonic = bool(steps) and (min(steps) > 0 or max(steps) < 0)
    is_counter = steps == {1} and (values[0] == 0 or 1900 < values[0] < 2100)
    min_length = _MIN_REGULAR_AXIS_LENGTH if len(steps) == 1 else _MIN_IRREGULAR_AXIS_LENGTH
    return is_counter or (is_monotonic and len(values) >= min_length)
