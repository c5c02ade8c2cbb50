"""Parses any delimited text, with rows of any length and line breaks inside cells."""

import csv
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from structsearch.errors import InputError
from structsearch.io import limits
from structsearch.io.label_normalization import mask_texts, to_pandas_strings
from structsearch.io.text import fixed_width
from structsearch.io.text.dialect import Dialect, open_text_stream

_BATCH_ROW_COUNT = 2000


def iter_rows(data: pa.Buffer, dialect: Dialect, source: str, preamble_line_count: int = 0) -> Iterator[list[str]]:
    """Yield the cells of each row. Rows may differ in length."""
    if dialect.delimiter == " ":
        yield from fixed_width.iter_rows(open_text_stream(data).readlines(), preamble_line_count)
        return
    reader = csv.reader(
        open_text_stream(data), delimiter=dialect.delimiter, quotechar=dialect.quote, skipinitialspace=True
    )
    first_line, column_count = 1, 0
    try:
        for row in reader:
            if reader.line_num > first_line and _has_unclosed_quote(row, dialect.delimiter, column_count):
                raise csv.Error
            yield row
            first_line, column_count = reader.line_num + 1, len(row) or column_count
    except csv.Error:
        raise InputError(
            f"Line {first_line} of {source} opens a quote ({dialect.quote}) that is not closed on that row, or has a "
            "cell of over 131,072 characters. Close or remove the quote."
        ) from None


def _has_unclosed_quote(row: list[str], delimiter: str, column_count: int) -> bool:
    """Return whether the lines inside a quoted cell of `row` are table rows that an unmatched quote has joined."""
    for cell in row:
        inner_lines = cell.splitlines()[1:]
        full_row_count = sum(line.count(delimiter) == column_count - 1 for line in inner_lines)
        if (
            column_count > 1
            and full_row_count > len(inner_lines) / 2
            and (full_row_count > 1 or cell.endswith(("\n", "\r")))
        ):
            return True
    return False


def collect_columns(rows: Iterable[list[str]], source: str) -> tuple[list[pd.Series], np.ndarray]:
    """Return the columns of `rows`, with short rows padded with nulls, and the length of each row."""
    row_iterator = iter(rows)
    batches = iter(lambda: list(itertools.islice(row_iterator, _BATCH_ROW_COUNT)), [])
    row_type = pa.large_list(pa.large_string())
    row_array = pa.chunked_array([pa.array(batch, row_type) for batch in batches], row_type).combine_chunks()
    row_lengths, row_offsets = np.diff(row_array.offsets.to_numpy()), row_array.offsets.to_numpy()[:-1]
    column_count = int(row_lengths.max(initial=0))
    limits.check_shape(source, len(row_array), column_count)
    cells = mask_texts(row_array.values, pc.equal(row_array.values, ""))
    columns = (cells.take(pa.array(row_offsets + index, mask=row_lengths <= index)) for index in range(column_count))
    return [pd.Series(to_pandas_strings(column), copy=False) for column in columns], row_lengths
