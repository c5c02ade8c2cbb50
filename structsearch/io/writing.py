"""Writes a table as CSV that a spreadsheet opens with its numbers as numbers and its text as text."""

import codecs
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from structsearch.io.csv_format import CsvFormat
from structsearch.io.formula_escaping import escape_formulas
from structsearch.io.numbers import has_substring_in_buffer
from structsearch.io.table import Table

CHUNK_ROW_COUNT = 100_000
_DEFAULT_FORMAT = CsvFormat()


def encode_csv(frame: pd.DataFrame, csv_format: CsvFormat = _DEFAULT_FORMAT) -> bytes:
    """Return `frame` as UTF-8 for a stream. Numbers keep every digit, and formulas in text are escaped."""
    return b"".join(_generate_chunks(frame, csv_format))


def encode_csv_file(frame: pd.DataFrame, csv_format: CsvFormat = _DEFAULT_FORMAT) -> bytes:
    """Return `frame` as the content of a file, with a byte order mark unless it is ASCII."""
    content = encode_csv(frame, csv_format)
    if csv_format.encoding != "utf-8":
        return content.decode().encode(csv_format.encoding)
    # Without the mark, Excel reads all but ASCII in the system's code page.
    return content if content.isascii() else codecs.BOM_UTF8 + content


def unify_decimal_marks(table: Table) -> Table:
    """Return `table` with parsed numbers in place of the original cells of columns with the other decimal mark."""
    original_frame, other_mark = table.load_original_frame(), "." if table.csv_format.decimal_mark == "," else ","
    for name, column in table.frame.items():
        is_numeric_text = column.dtype.kind == "f" and original_frame[name].dtype.kind != "f"
        if is_numeric_text and has_substring_in_buffer(_convert_to_text(original_frame[name]), other_mark):
            original_frame[name] = column
    return replace(table, original_loader=lambda: original_frame)


def _generate_chunks(frame: pd.DataFrame, csv_format: CsvFormat) -> Iterator[bytes]:
    names = _escape_text(pa.array(map(str, frame.columns), pa.string()), csv_format.delimiter).to_pylist()
    if names[0].startswith("ID"):  # Excel detects a file that starts with ID as SYLK
        names[0] = f'"{names[0]}"'
    yield (csv_format.delimiter.join(names) + "\n").encode()
    columns = [_format_column(column, csv_format) for _, column in frame.items()]
    for start in range(0, len(frame), CHUNK_ROW_COUNT):
        yield _join_lines([column[start : start + CHUNK_ROW_COUNT] for column in columns], csv_format.delimiter)


def _format_column(column: pd.Series, csv_format: CsvFormat) -> pa.Array:
    delimiter, decimal_mark = csv_format.delimiter, csv_format.decimal_mark
    if column.dtype.kind == "b":
        return pc.if_else(pa.array(column), "True", "False")
    if column.dtype.kind in "fiu":
        texts = pc.cast(pa.array(column), pa.string())
        return texts if decimal_mark == "." else _quote_text(pc.replace_substring(texts, ".", decimal_mark), delimiter)
    if column.dtype == object and decimal_mark != ".":
        cells = [
            str(cell).replace(".", decimal_mark) if isinstance(cell, float) and not np.isnan(cell) else cell
            for cell in column
        ]
        column = pd.Series(cells, dtype=object)
    return _escape_text(_convert_to_text(column), delimiter)


def _convert_to_text(column: pd.Series) -> pa.Array:
    texts = pa.array(column.astype("str")).cast(pa.string())
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts


def _escape_text(texts: pa.Array, delimiter: str) -> pa.Array:
    if has_substring_in_buffer(texts, *"=@+-"):
        texts = escape_formulas(texts, delimiter)
    return _quote_text(texts, delimiter)


def _quote_text(texts: pa.Array, delimiter: str) -> pa.Array:
    """Quote cells with semicolons and tabs too, since LibreOffice splits at them by default."""
    special_characters = f'{delimiter}";\t\r\n'
    if not has_substring_in_buffer(texts, *special_characters):
        return texts
    pattern = "[" + "".join(rf"\x{{{ord(character):x}}}" for character in special_characters) + "]"
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, pattern), quoted, texts)


def _join_lines(columns: list[pa.Array], delimiter: str) -> bytes:
    lines = pc.binary_join_element_wise(*columns, delimiter, null_handling="replace")
    line_list = pa.ListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(line_list, "\n")[0].as_buffer().to_pybytes() + b"\n"
