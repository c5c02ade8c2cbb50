"""Reads a table from a two-dimensional array of cells, such as a sheet."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from structsearch.io import limits
from structsearch.io.data_region import build_raw_table
from structsearch.io.header import find_header, get_head_row_count
from structsearch.io.options import ReadOptions
from structsearch.io.orientation import TRANSPOSED_NOTE
from structsearch.io.raw import RawTable

type CellRange = tuple[tuple[int, int], tuple[int, int]]  # (row, column) of the first and of the last cell


def read_grid(
    grid: np.ndarray, source: str, options: ReadOptions, notes: list[str], merged_ranges: Iterable[CellRange] = ()
) -> RawTable:
    """Find the header and the data in an object array that has None for empty cells."""
    if options.transpose:
        grid, notes = grid.T, [*notes, TRANSPOSED_NOTE]
        merged_ranges = [((left, top), (right, bottom)) for (top, left), (bottom, right) in merged_ranges]
    limits.check_shape(source, len(grid) - 1, grid.shape[1])
    header = find_header(grid[: get_head_row_count(options)].tolist(), source, options)
    for (top, left), (bottom, _) in merged_ranges:
        if header.data_start <= top < len(grid) and left < grid.shape[1]:
            grid[top : bottom + 1, left] = grid[top, left]  # a cell that spans rows applies to each of them
    return build_raw_table(
        [pd.Series(column, dtype=object) for column in grid[header.data_start :].T], header, source, notes
    )
