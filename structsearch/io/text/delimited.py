"""Reads delimited text."""

import codecs
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from structsearch.errors import InputError
from structsearch.formatting import format_count
from structsearch.io import limits
from structsearch.io.column_matching import normalize_column_name
from structsearch.io.data_region import build_raw_table, is_blank
from structsearch.io.decimal_mark import DecimalMarkResolver
from structsearch.io.formula_escaping import unescape_formulas
from structsearch.io.grid import read_grid
from structsearch.io.header import Header, find_header, get_head_row_count
from structsearch.io.label_normalization import to_arrow_strings, to_pandas_strings
from structsearch.io.message_text import format_list, quote_cell
from structsearch.io.options import ReadOptions
from structsearch.io.raw import RawTable, deduplicate_names
from structsearch.io.text import csv_parser
from structsearch.io.text.arrow_parser import ArrowParser
from structsearch.io.text.decoding import ENCODING_EXAMPLES, to_utf8
from structsearch.io.text.dialect import Dialect, sniff_dialect

LARGE_FILE_BYTES = 1_000_000  # from this size on, numbers are parsed directly and not stored as text first
_MAX_HEAD_CELL_COUNT = 200_000
_MIN_HEAD_ROW_COUNT = 20
_DECIMAL_SAMPLE_CELL_COUNT = 4000
_INDEX_SAMPLE_ROW_COUNT = 50
_LINE_END_REGEX = re.compile(r"\r\n?|\n")
_MARKUP_OR_JSON_REGEX = re.compile(rb'(?i)\s*(<(!doctype|html|table|\?xml)|\[\s*[\[{]|\{\s*")')


def read_delimited(data: pa.Buffer, source: str, options: ReadOptions, label_columns: Collection[str]) -> RawTable:
    """Read the table in a text file. The `label_columns` remain text, as do all columns of a small file."""
    data, encoding = to_utf8(data, source, options.encoding)
    if _MARKUP_OR_JSON_REGEX.match(data[:1000].to_pybytes()):
        raise InputError(f"{source} holds HTML, XML or JSON. Save the table as CSV, an Excel workbook or Parquet.")
    line_count = _count_lines(data)
    limits.check_shape(source, line_count - 1, 1)
    dialect = (
        Dialect(options.delimiter_character)
        if options.delimiter_character
        else sniff_dialect(data, options.preamble_line_count)
    )
    rows = csv_parser.iter_rows(data, dialect, source, options.preamble_line_count)
    notes = [f"Text in {encoding}, {dialect.describe()}"]
    if options.transpose:
        raw_table = read_grid(_build_grid(rows, dialect, source), source, options, notes)
    else:
        raw_table = _read_rows(data, rows, line_count, dialect, source, notes, options, label_columns)
    _unescape_table(raw_table)
    raw_table.delimiter, raw_table.encoding = dialect.delimiter, codecs.lookup(encoding).name
    raw_table.missing_column_hint = (
        "If the names were misread, give --header-row, --first-data-row, --delimiter or --encoding."
    )
    if not options.encoding and not raw_table.encoding.startswith("utf"):
        # A few words among many numbers do not identify a code page reliably, so the user must see the result.
        encoding_hint = f"if the letters are wrong, give --encoding, such as {ENCODING_EXAMPLES}"
        if texts := _collect_non_ascii_texts(raw_table):
            raw_table.notes.insert(1, f"Decoded {format_list(map(quote_cell, texts))}; {encoding_hint}")
        raw_table.missing_column_hint += f" The text was decoded as {encoding}; {encoding_hint}."
    return raw_table


def _collect_non_ascii_texts(raw_table: RawTable) -> list[str]:
    """Return the names, units and labels that depend on the encoding, at most three labels for each column."""
    texts = [text for text in (*raw_table.cells.columns, *raw_table.units.values()) if not text.isascii()]
    for _, column in raw_table.cells.select_dtypes("str").items():
        texts += column[~column.str.isascii()].dropna().unique()[:3].tolist()
    return list(dict.fromkeys(texts))


def _unescape_table(raw_table: RawTable) -> None:
    """Restore the text that `predict` escaped for spreadsheets, in cells and names."""
    for name in raw_table.cells.select_dtypes("str"):
        texts = to_arrow_strings(raw_table.cells[name])
        if (unescaped := unescape_formulas(texts)) is not texts:
            raw_table.cells[name] = to_pandas_strings(unescaped)
    names = unescape_formulas(pa.array(raw_table.cells.columns.tolist(), pa.large_string())).to_pylist()
    raw_table.cells.columns = pd.Index(deduplicate_names(names, raw_table.notes))


def _build_grid(rows: Iterator[list[str]], dialect: Dialect, source: str) -> np.ndarray:
    """Return all cells as an object array, with None for the empty ones."""
    cell_lists = list(rows)
    row_lengths = [len(cells) for cells in cell_lists]
    column_count = max(row_lengths, default=0)
    limits.check_cell_count(source, len(cell_lists) * column_count)
    grid = np.full((len(cell_lists), column_count), None, object)
    for index, cells in enumerate(cell_lists):
        if dialect.delimiter == " " and column_count / 2 < len(cells) < column_count:
            raise InputError(
                f"Line {index + 1} of {source} has {len(cells)} cells where another has {column_count}, and spaces "
                "do not show which is missing. Write NA in empty cells and quotes around names with spaces."
            )
        grid[index, : len(cells)] = [cell or None for cell in cells]
    return grid


def _read_rows(
    data: pa.Buffer,
    rows: Iterator[list[str]],
    line_count: int,
    dialect: Dialect,
    source: str,
    notes: list[str],
    options: ReadOptions,
    label_columns: Collection[str],
) -> RawTable:
    """Read a file of `line_count` lines that has a row for each sample."""
    head = _read_head_rows(rows, options, source)
    header = find_header(head, source, options)
    preamble_rows, first_rows = head[: header.data_start], head[header.data_start :]
    limits.check_shape(source, line_count - header.data_start, max([len(header.names), *map(len, first_rows)]))
    skipped_line_count = len(preamble_rows) + sum(len(_LINE_END_REGEX.findall(" ".join(row))) for row in preamble_rows)
    arrow_parser = ArrowParser(data, dialect, skipped_line_count, line_count - skipped_line_count, len(head[-1]))
    raw_table = (
        _try_read_large_table(arrow_parser, header, first_rows, source, notes, options, label_columns)
        if len(data) >= LARGE_FILE_BYTES
        else None
    )
    return raw_table or _read_as_text(arrow_parser, header, itertools.chain(first_rows, rows), source, notes)


def _read_as_text(
    arrow_parser: ArrowParser, header: Header, data_rows: Iterator[list[str]], source: str, notes: list[str]
) -> RawTable:
    """Read every cell as text."""
    columns = arrow_parser.parse_columns()
    if columns is not None:
        row_lengths = np.full(arrow_parser.row_count, arrow_parser.column_count)
    else:
        columns, row_lengths = csv_parser.collect_columns(data_rows, source)
    if len(row_lengths) < arrow_parser.row_count:
        notes = [*notes, f"{format_count(arrow_parser.row_count - len(row_lengths), 'line break')} inside quoted cells"]
    header = _align_header(header, columns, source)
    raw_table = build_raw_table(columns, header, source, notes)
    _check_short_rows(raw_table, row_lengths, header, arrow_parser.dialect)
    return raw_table


def _try_read_large_table(
    arrow_parser: ArrowParser,
    header: Header,
    first_rows: list[list[str]],
    source: str,
    notes: list[str],
    options: ReadOptions,
    label_columns: Collection[str],
) -> RawTable | None:
    """Read the columns that are numeric in `first_rows` as float64. Return None unless that fits the whole file."""
    first_rows = [row for row in first_rows if len(row) == arrow_parser.column_count]
    sample = [
        cell
        for row in first_rows[: max(2, _DECIMAL_SAMPLE_CELL_COUNT // max(1, arrow_parser.column_count))]
        for cell in row
    ]
    resolver = DecimalMarkResolver(lambda: sample, arrow_parser.dialect.delimiter, options.decimal)
    mark = "." if resolver.is_point_decimal else resolver.table_mark
    if mark is None or not first_rows or len(header.names) != arrow_parser.column_count:
        return None
    label_keys, name_counts = set(map(normalize_column_name, label_columns)), Counter(header.names)
    number_characters_regex = re.compile(rf"[-+0-9eE {mark}]*")
    numeric_indices = {
        index
        for index, (name, cells) in enumerate(zip(header.names, zip(*first_rows, strict=True), strict=True))
        if name and name_counts[name] == 1 and not (label_keys and normalize_column_name(name) in label_keys)
        if number_characters_regex.fullmatch("".join(cells)) and _is_number(next(filter(None, cells), ""), mark)
    }
    columns = arrow_parser.parse_columns(numeric_indices, mark) if numeric_indices else None
    if columns is None:
        return None
    raw_table = build_raw_table(columns, header, source, [*notes, "Decimal commas"] if mark == "," else notes)
    raw_table.leading_texts = sample
    raw_table.text_loader = partial(_load_text_cells, arrow_parser, header, source)
    return raw_table


def _is_number(cell: str, mark: str) -> bool:
    return bool(re.fullmatch(rf" *[-+]?\d*[{mark}]?\d+([eE][-+]?\d+)? *", cell))


def _load_text_cells(arrow_parser: ArrowParser, header: Header, source: str) -> pd.DataFrame:
    return build_raw_table(arrow_parser.parse_columns() or [], header, source, []).cells


def _count_lines(data: pa.Buffer) -> int:
    line_ending = b"\n" if b"\n" in data[:1_000_000].to_pybytes() else b"\r"
    byte_values = np.frombuffer(data, np.uint8)
    ending_count = sum(
        np.count_nonzero(byte_values[start : start + 2**20] == ord(line_ending))
        for start in range(0, len(byte_values), 2**20)
    )
    return int(ending_count) + (data[-1:].to_pybytes() != line_ending)


def _read_head_rows(rows: Iterator[list[str]], options: ReadOptions, source: str) -> list[list[str]]:
    """Return the leading rows for header detection, and fewer of them if they are very wide."""
    head, cell_count = [], 0
    for row in itertools.islice(rows, get_head_row_count(options)):
        limits.check_shape(source, 0, len(row))
        head.append(row)
        cell_count += len(row)
        if cell_count > _MAX_HEAD_CELL_COUNT and len(head) > _MIN_HEAD_ROW_COUNT + (
            options.first_data_row or options.header_row or 0
        ):
            break
    return head


def _align_header(header: Header, columns: list[pd.Series], source: str) -> Header:
    """Return `header`, extended by an unnamed index column if the rows have one.

    Raise InputError for any other row with more cells than the header, since its cells are probably shifted.
    """
    name_count = len(header.names)
    extra_cell_masks = [~is_blank(column) for column in columns[name_count:]]
    long_rows = np.flatnonzero(np.any(extra_cell_masks, axis=0))
    if not len(long_rows):
        return header
    first_cells = columns[0].iloc[:_INDEX_SAMPLE_ROW_COUNT].dropna().tolist()
    is_row_counter = len(first_cells) > 1 and any(
        first_cells == [str(start + step) for step in range(len(first_cells))] for start in (0, 1)
    )
    if len(extra_cell_masks) == 1 and is_row_counter and len(long_rows) == columns[0].count():
        return header.with_index_column()
    raise InputError(
        f"Row {header.data_start + long_rows[0] + 1} of {source} has more cells than the {name_count} of its "
        "header. Put quotes around a cell that contains the delimiter, or name the column, or give --delimiter, "
        "--header-row or --first-data-row."
    )


def _check_short_rows(raw_table: RawTable, row_lengths: np.ndarray, header: Header, dialect: Dialect) -> None:
    assert raw_table.row_numbers is not None
    name_count = max((index + 1 for index, name in enumerate(header.names) if name), default=0)
    short_rows = raw_table.row_numbers[row_lengths[raw_table.row_numbers - header.data_start - 1] < name_count]
    if len(short_rows) and dialect.delimiter == " ":
        raise InputError(
            f"Row {short_rows[0]} of {raw_table.source} has fewer cells than the {name_count} of its header, and "
            "spaces do not show which is missing. Write NA in empty cells and quotes around names with spaces, or "
            "save the table as CSV. If the row is above the data, give --header-row and --first-data-row."
        )
    if len(short_rows):
        count_text = format_count(len(short_rows), "row")
        raw_table.notes.append(f"{count_text} cut short, read with gaps at the end: row {format_list(short_rows)}")
