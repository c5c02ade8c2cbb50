"""Detects the column names, the units and the first data row among the first rows of a table.

The lower rows determine which columns contain values (numbers or dates). The first row with values in those columns is
the first data row, and the header row is the row above it that names the most columns.
"""

from structsearch.io.header.detection import find_header, get_head_row_count
from structsearch.io.header.parsing import Header

__all__ = ["Header", "find_header", "get_head_row_count"]
