"""Finds the data below a long free-text preamble, such as instruments and reference data sets write."""

import itertools
from collections.abc import Callable, Sequence

_MIN_DATA_ROW_COUNT = 5
_MAX_COLUMN_COUNT = 40  # the columns that are inspected


def find_data_after_preamble(rows: Sequence[Sequence[str]], is_value: Callable[[str], bool]) -> int | None:
    """Return the index of the first data row, or None if the rows do not have this layout.

    The data is the longest run of equally long rows of mostly values. It must follow a row of distinct names, and
    the lines above that must be of other lengths or hold no such row of values.
    """
    indexed_rows = [(index, row) for index, row in enumerate(rows) if any(row)]
    if len({len(row) for _, row in indexed_rows}) < 3:
        return None

    def get_data_width(row: Sequence[str]) -> int:
        cells = row[:_MAX_COLUMN_COUNT]
        return len(row) if 2 * sum(map(is_value, cells)) > len(cells) else 0

    widths = [get_data_width(row) for _, row in indexed_rows]
    runs = [list(run) for width, run in itertools.groupby(range(len(widths)), widths.__getitem__) if width > 1]
    longest_run = max(runs, key=len, default=[])
    if len(longest_run) < _MIN_DATA_ROW_COUNT or (start := longest_run[0]) < 3 or widths[start] in widths[:start]:
        return None
    names = indexed_rows[start - 1][1]
    if len(set(names)) < widths[start] or any(map(is_value, names)):
        return None
    return indexed_rows[start][0]
