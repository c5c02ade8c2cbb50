"""Finds the rows between the column names and the data: units, formats, channel settings and comments."""

import itertools
import re

from structsearch.io.cell_kinds import VALUE_KINDS, CellKind, classify_cell
from structsearch.io.header.table_head import TableHead
from structsearch.io.tokens import fold_to_ascii, is_field_description, is_unit

_COMMENT_REGEX = re.compile(r"[#%!;] |\*\*|//|\[\w+\]$")
_MAX_DESCRIPTION_ROW_COUNT = 30


def find_description_rows(head: TableHead, start_row: int) -> list[int]:
    """Return the indices of the nonempty rows from `start_row` up to the first data row."""
    if head.data_start is not None:
        return [row for row in head.nonempty_rows if start_row <= row < head.data_start]
    rows = [row for row in head.nonempty_rows[:-1] if row >= start_row][:_MAX_DESCRIPTION_ROW_COUNT]
    rows = list(itertools.takewhile(lambda row: not head.is_data_row(row) or head.has_row_label(row), rows))
    # One word above numbers may be a failed measurement. Several distinct words, or one above dates, are row labels.
    labels = {head.get_cell(row, head.inspected_columns[0]) for row in rows if head.has_row_label(row)}
    are_labels_certain = bool(labels) and (
        len(labels) > 1 or head.value_kinds[head.inspected_columns[0]] == CellKind.DATE
    )
    certain_rows = [
        row
        for row in rows
        if _has_units_or_translations(head, row)
        or _has_field_descriptions(head, row)
        or _is_comment_row(head, row)
        or (are_labels_certain and head.has_row_label(row))
    ]
    return [row for row in rows if row <= max(certain_rows, default=-1)]


def find_unit_row(head: TableHead, description_rows: list[int]) -> int | None:
    """Return the row among `description_rows` that has the most units, or None if none can be a row of units."""
    candidates = (row for row in description_rows if _has_units_or_translations(head, row))
    return max(candidates, key=lambda row: _count_units(head, row), default=None)


def _has_field_descriptions(head: TableHead, row: int) -> bool:
    """Return whether `row` has a type or a format, such as 'float' or '8s', above each value column."""
    cells = {column: cell for column in head.value_kinds if (cell := head.get_cell(row, column))}
    return bool(cells) and all(
        is_field_description(cell) and classify_cell(cell) != head.value_kinds[column] for column, cell in cells.items()
    )


def _is_comment_row(head: TableHead, row: int) -> bool:
    return bool(head.value_kinds and _COMMENT_REGEX.match(head.get_cell(row, 0))) and not head.has_values(row)


def _count_units(head: TableHead, row: int) -> int:
    return sum(is_unit(cell) and not is_field_description(cell) for cell in head.get_cells(row))


def _has_units_or_translations(head: TableHead, row: int) -> bool:
    """Return whether `row` contains units, or the column names in a second language."""
    if row == head.nonempty_rows[-1]:
        return False
    cells = [head.get_cell(row, column) for column in head.value_kinds]
    if cells and all(re.fullmatch("[-—/=]*", fold_to_ascii(cell)) for cell in head.get_cells(row)):
        return True  # a row of units in which no column has one
    text_cells = [cell for cell in cells if classify_cell(cell) == CellKind.TEXT]
    if not text_cells or any(classify_cell(cell) in VALUE_KINDS and cell != "1" for cell in cells):
        return False
    if 2 * sum(map(is_unit, text_cells)) >= len(text_cells):
        return True
    return "1" not in cells and len(set(text_cells)) >= max(2, len(cells) / 2)
