"""The leading rows of a table, with the column statistics that header detection uses."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from structsearch.io.cell_kinds import VALUE_KINDS, CellKind, classify_cell, clean_name

_EDGE_COLUMN_COUNT = 40  # in a wide table, only this many columns at each edge are inspected
_MAX_SAMPLE_ROW_COUNT = 40


class TableHead:
    """The leading rows of a table. Every `row` and `column` is a 0-based index.

    Attributes:
        data_start: The first data row, if an option or the preamble determines it.
        nonempty_rows: The rows that have a cell, after the first `skipped_row_count` rows.
        row_length: The maximum cell count of the sampled data rows.
        inspected_columns: The columns that have a cell in the sampled data rows.
        value_kinds: The most frequent kind in each inspected column that contains values.
    """

    def __init__(self, rows: Sequence[Sequence[Any]], skipped_row_count: int, data_start: int | None) -> None:
        self.rows, self.data_start = list(rows), data_start
        self.nonempty_rows = [row for row in range(skipped_row_count, len(rows)) if any(map(clean_name, rows[row]))]
        sample_rows = self._sample_data_rows()
        self.row_length = max((len(rows[row]) for row in sample_rows), default=0)
        columns = [
            column for column in range(self.row_length) if any(self.get_cell(row, column) for row in sample_rows)
        ]
        if len(columns) > 2 * _EDGE_COLUMN_COUNT:
            columns = columns[:_EDGE_COLUMN_COUNT] + columns[-_EDGE_COLUMN_COUNT:]
        self.inspected_columns = columns
        self.value_kinds: dict[int, CellKind] = {}
        for column in columns:
            kind_counts = Counter(self.get_kind(row, column) for row in sample_rows)
            modal_kind = max(VALUE_KINDS, key=kind_counts.__getitem__)
            if kind_counts[modal_kind] >= max(1, kind_counts[CellKind.TEXT]):
                self.value_kinds[column] = modal_kind

    def _sample_data_rows(self) -> list[int]:
        """Return probable data rows: the lower half, without narrow rows such as titles and footnotes."""
        rows = [row for row in self.nonempty_rows if row >= (self.data_start or 0)]
        lower_rows = rows[len(rows) // 2 :][-_MAX_SAMPLE_ROW_COUNT:]
        widths = [len(cells) - cells.count("") - cells.count(None) for cells in (self.rows[row] for row in lower_rows)]
        return [row for row, width in zip(lower_rows, widths, strict=True) if 2 * width >= max(widths)]

    def get_cell(self, row: int, column: int) -> str:
        """Return the cleaned text of a cell, or '' if `column` is past the end of the row."""
        return clean_name(self.rows[row][column]) if column < len(self.rows[row]) else ""

    def get_cells(self, row: int) -> list[str]:
        """Return the cleaned text of each cell in `row`, or [] if `row` is out of range."""
        return [clean_name(cell) for cell in self.rows[row]] if 0 <= row < len(self.rows) else []

    def get_kind(self, row: int, column: int) -> CellKind:
        return classify_cell(self.get_cell(row, column))

    def remove_line_label(self, row: int) -> None:
        """Remove a label or comment sign before the names, as in 'Data: y x', if `row` has exactly one extra cell."""
        cells = self.get_cells(row)
        if len(cells) == self.row_length + 1 > 2 and cells[-1] and re.fullmatch(r".+:|[#%!;]+|//", cells[0]):
            self.rows[row] = cells[1:]

    def is_data_row(self, row: int) -> bool:
        """Return whether the value columns of `row` have at least as many cells of their modal kind as text cells."""
        if self.has_row_label(row) and self.value_kinds[self.inspected_columns[0]] == CellKind.DATE:
            return False
        kinds = {column: self.get_kind(row, column) for column in self.value_kinds}
        match_count = sum(kinds[column] == expected_kind for column, expected_kind in self.value_kinds.items())
        return match_count > 0 and match_count >= sum(kind == CellKind.TEXT for kind in kinds.values())

    def has_row_label(self, row: int) -> bool:
        """Return whether `row` has a word such as 'Gain' in the first column, where the data has times or numbers."""
        if not self.inspected_columns or self.inspected_columns[0] not in self.value_kinds:
            return False
        label = self.get_cell(row, self.inspected_columns[0])
        return classify_cell(label) == CellKind.TEXT and not re.search(r"\d", label)

    def has_values(self, row: int) -> bool:
        """Return whether `row` has a number, a quantity or a date in any value column."""
        return any(self.get_kind(row, column) in VALUE_KINDS for column in self.value_kinds)
