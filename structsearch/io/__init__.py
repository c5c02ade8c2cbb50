"""Reads tables from files and from memory, infers their column types, and writes CSV."""

from structsearch.io.fast_path import encode_small_input
from structsearch.io.label_column import is_informative_label, list_categories
from structsearch.io.label_normalization import to_labels
from structsearch.io.options import ReadOptions
from structsearch.io.read import read_table
from structsearch.io.table import Table

__all__ = [
    "ReadOptions",
    "Table",
    "encode_small_input",
    "is_informative_label",
    "list_categories",
    "read_table",
    "to_labels",
]
