"""Reading tables and writing CSV."""

from structsearch.io import ReadOptions, Table, read_table, to_labels
from structsearch.io.in_memory import convert_arrow_table
from structsearch.io.label_matching import normalize_label
from structsearch.io.tokens import MACHINE_MISSING_TOKENS
from structsearch.io.writing import encode_csv, encode_csv_file, unify_decimal_marks

__all__ = [
    "MACHINE_MISSING_TOKENS",
    "ReadOptions",
    "Table",
    "convert_arrow_table",
    "encode_csv",
    "encode_csv_file",
    "list_sheet_names",
    "normalize_label",
    "read_table",
    "to_labels",
    "unify_decimal_marks",
]


def list_sheet_names(data: bytes, source: str) -> list[str]:
    """Return the names of the worksheets, or an empty list if `data` is not a readable workbook."""
    from structsearch.io import workbook  # loads calamine, which text files do not need

    return workbook.list_sheet_names(data, source)
