"""Parses regular delimited text with Arrow: one row on each line, and rows of one length."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from structsearch.io.label_normalization import to_pandas_strings
from structsearch.io.numbers import has_substring_in_buffer
from structsearch.io.text.dialect import Dialect


@dataclass(frozen=True)
class ArrowParser:
    """Parses the lines of `data` below the header, which are expected to have the specified shape."""

    data: pa.Buffer
    dialect: Dialect
    skipped_line_count: int
    row_count: int
    column_count: int

    def parse_columns(self, numeric_indices: Collection[int] = (), mark: str = ".") -> list[pd.Series] | None:
        """Return the columns as text, or as float64 for those at `numeric_indices`.

        Return None if the text is not regular, or if one of those columns has a cell that is not a finite number.
        """
        if self.dialect.delimiter == " " or not self.dialect.delimiter.isascii() or not self.column_count:
            return None
        try:
            table = self._read_arrow_table(numeric_indices, mark)
        except pa.ArrowInvalid:
            return None
        if table.num_rows != self.row_count:
            return None
        columns = []
        for index, column in enumerate(table.itercolumns()):
            values = column.to_numpy() if index in numeric_indices else to_pandas_strings(column)
            if index in numeric_indices and np.count_nonzero(np.isfinite(values)) + column.null_count < len(values):
                return None  # 'nan' is not an empty cell, and an error message must quote '1e999' verbatim
            if index not in numeric_indices and any(map(self._has_spaced_quote, column.chunks)):
                return None  # Arrow keeps a quote that follows a space as text
            columns.append(pd.Series(values, copy=False))
        return columns

    def _has_spaced_quote(self, texts: pa.Array) -> bool:
        return has_substring_in_buffer(texts, self.dialect.quote) and has_substring_in_buffer(
            texts, " " + self.dialect.quote
        )

    def _read_arrow_table(self, numeric_indices: Collection[int], mark: str) -> pa.Table:
        types = {
            str(index): pa.float64() if index in numeric_indices else pa.large_string()
            for index in range(self.column_count)
        }
        block_size = min(2**24, max(2**20, 4096 * self.column_count, len(self.data) // 24))
        return pyarrow.csv.read_csv(
            pa.BufferReader(self.data),
            pyarrow.csv.ReadOptions(column_names=list(types), skip_rows=self.skipped_line_count, block_size=block_size),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.delimiter, quote_char=self.dialect.quote, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=types, null_values=[""], strings_can_be_null=True, decimal_point=mark
            ),
        )
