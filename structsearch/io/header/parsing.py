"""Extracts the column names and the units, given the index of the header row."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field, replace

from structsearch.io.cell_kinds import CellKind
from structsearch.io.header.description_rows import find_description_rows, find_unit_row
from structsearch.io.header.table_head import TableHead
from structsearch.io.message_text import format_list, quote_cell
from structsearch.io.tokens import LOGGER_SIGNATURES, MISSING_TOKENS, fold_to_ascii, is_unit


@dataclass(frozen=True)
class Header:
    """The column names and units of a table, and the position of its data."""

    names: list[str]  # '' for a column without a name
    data_start: int  # the index of the first data row
    units: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_orientation_assumed: bool = False

    def with_index_column(self) -> Header:
        """Return a copy with the unnamed first column of row numbers that R and pandas write."""
        return replace(self, names=["", *self.names], units=["", *self.units])


def parse_header(head: TableHead, header_index: int, is_explicit: bool) -> Header:
    """Return the names in row `header_index`, joined with an adjacent row of names, and the units below them.

    `is_explicit` is true if --header-row specified the row. The row above it is then never part of the header.
    """
    names, first_row, next_row = head.get_cells(header_index), header_index, header_index + 1
    is_incomplete = _has_blank_or_duplicate_names(head, names)
    if next_row != head.data_start and is_incomplete and _has_subcolumn_names(head, next_row, names):
        names, next_row = _join_name_rows(names, head.get_cells(next_row)), next_row + 1
    elif (
        not is_explicit
        and is_incomplete
        and sum(map(bool, head.get_cells(header_index - 1))) > 1
        and head.get_cell(header_index - 1, 0) not in LOGGER_SIGNATURES
    ):
        names, first_row = _join_name_rows(head.get_cells(header_index - 1), names), header_index - 1
    notes = describe_skipped_rows(head, first_row)
    if next_row - first_row > 1:
        notes.append(f"The names are in rows {first_row + 1} and {next_row}")
    description_rows = find_description_rows(head, next_row)
    unit_row = find_unit_row(head, description_rows)
    for row in description_rows:
        quoted_cells = format_list(quote_cell(cell) for cell in head.get_cells(row) if cell)
        content = "units" if row == unit_row else "descriptions"
        notes.append(f"Row {row + 1} holds {content}, not data: {quoted_cells}")
    units = [] if unit_row is None else [_extract_unit(cell) for cell in head.get_cells(unit_row)]
    data_start = max([next_row, head.data_start or 0, *(row + 1 for row in description_rows)])
    names[0] = names[0].removeprefix("# ") if names[0][2:].isidentifier() else names[0]
    return Header(names, data_start, units, notes)


def describe_skipped_rows(head: TableHead, first_row: int) -> list[str]:
    """Return a note that quotes the nonempty rows above `first_row`, or [] if there are none."""
    titles = [" ".join(filter(None, cells)) for row in range(first_row) if any(cells := head.get_cells(row))]
    if not titles:
        return []
    return [f"The table starts in row {first_row + 1}; skipped {format_list(map(quote_cell, titles), 2)}"]


def _has_blank_or_duplicate_names(head: TableHead, names: list[str]) -> bool:
    inspected_names = [names[column] if column < len(names) else "" for column in head.inspected_columns]
    return "" in inspected_names or len(set(inspected_names)) < len(inspected_names)


def _has_subcolumn_names(head: TableHead, row: int, group_names: list[str]) -> bool:
    """Return whether `row` names the subcolumns of `group_names`, such as X and Y under 'Displacement'."""
    if row not in head.nonempty_rows[:-1] or not head.value_kinds or head.has_values(row):
        return False
    unnamed_columns = [column for column in head.inspected_columns[1:] if not "".join(group_names[column : column + 1])]
    if unnamed_columns:
        return all(head.get_kind(row, column) == CellKind.TEXT for column in unnamed_columns)
    names = [head.get_cell(row, column) for column in head.value_kinds if head.get_kind(row, column) == CellKind.TEXT]
    return len(set(names)) > 1 and not any(map(is_unit, names))


def _join_name_rows(group_names: list[str], subcolumn_names: list[str]) -> list[str]:
    """Combine two rows of names.

    A group extends to the next group name. Its name is prefixed to a subcolumn name that is repeated or in brackets.
    """
    name_counts = Counter(subcolumn_names)
    names, group_name = [], ""
    for upper_cell, lower_cell in itertools.zip_longest(group_names, subcolumn_names, fillvalue=""):
        group_name = upper_cell or group_name
        is_ambiguous = name_counts[lower_cell] > 1 or lower_cell.startswith(("(", "（", "["))
        if not lower_cell:
            names.append(upper_cell)
        elif is_ambiguous and lower_cell != group_name:
            names.append(f"{group_name} {lower_cell}".strip())
        else:
            names.append(lower_cell)
    return names


def _extract_unit(cell: str) -> str:
    """Return `cell` without enclosing brackets, or '' if it is a token for a missing value."""
    unit = cell[1:-1].strip() if re.fullmatch(r"[(\[][^()]*[)\]]", fold_to_ascii(cell)) else cell
    return "" if fold_to_ascii(unit).lower() in MISSING_TOKENS else unit
