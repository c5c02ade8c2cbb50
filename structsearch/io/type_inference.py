"""Infers the type of each column: numbers, dates or labels."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from structsearch.formatting import format_count
from structsearch.io import numbers
from structsearch.io.cell_kinds import CellKind, classify_cell, clean_name
from structsearch.io.cell_types import normalize_texts, split_by_storage_type
from structsearch.io.date_column import (
    describe_unparsed_dates,
    parse_date_column,
    read_declared_dates,
    read_numeric_dates,
)
from structsearch.io.dates.notation import DateNotation
from structsearch.io.dates.parsing import try_cast_iso_dates
from structsearch.io.decimal_mark import DecimalMarkResolver
from structsearch.io.label_column import (
    are_decimal_comma_numbers,
    describe_retained_missing_tokens,
    is_clearly_label_column,
    parse_label_column,
)
from structsearch.io.label_normalization import format_label_array, mask_texts, to_pandas_strings
from structsearch.io.message_text import format_list, quote_cell
from structsearch.io.number_column import parse_number_column
from structsearch.io.options import ReadOptions
from structsearch.io.parse_result import CellParseError, ParsedColumn
from structsearch.io.raw import RawTable
from structsearch.io.tokens import MACHINE_MISSING_TOKENS, TABLE_WIDE_MISSING_TOKENS

_LOGGER_SENTINEL_VALUES = (-999.0, -999.9, -9999.0, -99999.0)
_MAX_DESCRIPTION_ROW_COUNT = 50


class ColumnParser:
    """Parses the columns of one table, and collects their units, errors and notes."""

    def __init__(
        self,
        raw_table: RawTable,
        options: ReadOptions,
        label_columns: Collection[str],
        numeric_columns: Collection[str],
    ) -> None:
        self.raw_table, self.date_order = raw_table, options.date_order
        self.label_columns, self.numeric_columns = frozenset(label_columns), frozenset(numeric_columns)
        self.date_format = options.date_format
        self.date_notations: dict[str, DateNotation] = {}
        self.units = dict(raw_table.units)
        self.column_errors: dict[str, str] = {}
        self._resolver = DecimalMarkResolver(raw_table.sample_texts, raw_table.delimiter, options.decimal)
        self._columns_by_note: defaultdict[str, list[str]] = defaultdict(list)
        self._missing_token_counts: Counter[str] = Counter()

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark of the whole table, or None if its numbers do not show one."""
        return self._resolver.table_mark

    def parse_columns(self) -> dict[str, Any]:
        """Return each column as an array of float64, datetime64 or text.

        Label columns are parsed last, because their missing-value tokens depend on those found in the other columns.
        """
        arrays = {name: self._parse_column(name, column) for name, column in self.raw_table.cells.items()}
        missing_tokens = [
            *MACHINE_MISSING_TOKENS,
            *(token for token in TABLE_WIDE_MISSING_TOKENS if token in self._missing_token_counts),
        ]
        return {
            name: self._parse_labels(name, MACHINE_MISSING_TOKENS if name in self.label_columns else missing_tokens)
            if array is None
            else array
            for name, array in arrays.items()
        }

    def _parse_column(self, name: str, column: pd.Series) -> Any:
        """Return the array of a numeric or date column, or None for labels. An invalid column is returned as text."""
        try:
            parsed_column = None if name in self.label_columns else self._parse_numbers_or_dates(name, column)
        except CellParseError as error:
            cell = quote_cell(column.iloc[error.row_index])
            reason = error.reason + self._suggest_first_data_row(column, error.row_index)
            self.column_errors[name] = f"{self.raw_table.describe_location(name, error.row_index)}: {cell} {reason}"
            return to_pandas_strings(parse_label_column(column))
        if parsed_column is None:
            return None
        self._add_notes(name, parsed_column.notes)
        if parsed_column.date_notation:
            self.date_notations[name] = parsed_column.date_notation
        if parsed_column.unit:
            self.units[name] = parsed_column.unit
        return parsed_column.values

    def _suggest_first_data_row(self, column: pd.Series, row_index: int) -> str:
        """Return a hint if the invalid cell at `row_index` is above all values of `column`, as in a logger's header."""
        is_value = [
            classify_cell(clean_name(cell)) in (CellKind.NUMBER, CellKind.DATE)
            for cell in column.iloc[:_MAX_DESCRIPTION_ROW_COUNT]
        ]
        if self.raw_table.row_numbers is None or True not in is_value or is_value.index(True) <= row_index:
            return ""
        row_number = self.raw_table.row_numbers[is_value.index(True)]
        return f" If the rows above row {row_number} are not data, give --first-data-row {row_number}."

    def build_notes(self) -> list[str]:
        """Return one note for each conversion, with the names of the columns that it was applied to."""
        notes = [f"{note}: {format_list(map(quote_cell, names))}" for note, names in self._columns_by_note.items()]
        if self._missing_token_counts:
            tokens = format_list(quote_cell(token) for token, _ in self._missing_token_counts.most_common())
            notes.append(f"{format_count(self._missing_token_counts.total(), 'cell')} read as gaps: {tokens}")
        return notes

    def _add_notes(self, name: str, notes: Iterable[str]) -> None:
        for note in notes:
            self._columns_by_note[note].append(name)

    def _parse_numbers_or_dates(self, name: str, column: pd.Series) -> ParsedColumn | None:
        """Return the parsed numbers or dates, or None for a column of labels."""
        if name not in self.numeric_columns and (declared_dates := read_declared_dates(column, self.date_format)):
            return declared_dates
        stored_numbers, texts = split_by_storage_type(column)
        parsed_column = (
            ParsedColumn(stored_numbers)
            if stored_numbers is not None and texts is None
            else self._parse_texts(name, texts, stored_numbers)
        )
        if parsed_column is None or parsed_column.values.dtype.kind == "M":
            return parsed_column
        values = parsed_column.values
        if np.isinf(values).any():
            raise CellParseError(
                np.isinf(values), "is infinite. Correct the cell, or empty it to make it a missing value."
            )
        if name not in self.numeric_columns and (numeric_dates := read_numeric_dates(name, values)):
            return numeric_dates
        if len(values) and (minimum := np.fmin.reduce(values)) in _LOGGER_SENTINEL_VALUES:
            self._add_notes(name, [f"{minimum:g} is read as a number (empty those cells if it marks a gap)"])
        return parsed_column

    def _parse_texts(self, name: str, texts: pa.Array, stored_numbers: np.ndarray | None) -> ParsedColumn | None:
        is_declared_numeric = name in self.numeric_columns
        if stored_numbers is None and (parsed_column := self._try_cast_numbers(texts)):
            return parsed_column
        if (
            stored_numbers is None
            and not is_declared_numeric
            and texts.null_count < len(texts)
            and (dates := try_cast_iso_dates(texts)) is not None
        ):
            return ParsedColumn(dates)
        if stored_numbers is None and not is_declared_numeric and is_clearly_label_column(texts):
            return None
        texts, missing_tokens = normalize_texts(texts)
        if texts.null_count == len(texts):
            parsed_column = ParsedColumn(np.full(len(texts), np.nan) if stored_numbers is None else stored_numbers)
        else:
            parsed_column = (
                (self._try_cast_numbers(texts) if stored_numbers is None else None)
                or (None if is_declared_numeric else parse_date_column(texts, stored_numbers, self.date_order))
                or parse_number_column(texts, stored_numbers, self._resolver, is_declared_numeric)
            )
        if parsed_column:
            self._missing_token_counts.update(missing_tokens)
        return parsed_column

    def _try_cast_numbers(self, texts: pa.Array) -> ParsedColumn | None:
        """Parse `texts` with one cast if all are float literals in the table's decimal mark. Otherwise return None."""
        if self._resolver.is_point_decimal:
            values, has_commas = numbers.try_cast_floats(texts), False
        elif self._resolver.table_mark == "," and not numbers.has_substring_in_buffer(texts, "."):
            values, has_commas = (
                numbers.try_cast_floats(pc.replace_substring(texts, ",", ".")),
                numbers.has_substring_in_buffer(texts, ","),
            )
        else:
            return None
        return None if values is None else ParsedColumn(values, ("Decimal commas",) if has_commas else ())

    def _parse_labels(self, name: str, missing_tokens: Collection[str]) -> Any:
        texts = parse_label_column(self.raw_table.cells[name])
        is_missing = pc.is_in(texts, pa.array(missing_tokens, texts.type))
        if is_missing.true_count:
            self._missing_token_counts.update(texts.filter(is_missing).to_pylist())
            texts = mask_texts(texts, is_missing)
        if (
            numbers.has_substring_in_buffer(texts, ",")
            and are_decimal_comma_numbers(texts)
            and self._resolver.table_mark == ","
        ):
            texts = format_label_array(pc.replace_substring(texts, ",", "."))
        self._add_notes(name, describe_retained_missing_tokens(texts))
        self._add_notes(name, () if name in self.label_columns else describe_unparsed_dates(texts))
        return to_pandas_strings(texts)
