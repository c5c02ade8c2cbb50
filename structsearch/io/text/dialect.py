"""Detects the delimiter and the quote character of delimited text."""

import csv
import io
import itertools
import re
from collections import defaultdict
from typing import NamedTuple

import pyarrow as pa

_SINGLE_COLUMN_DELIMITER = "\x1f"  # a control character that does not occur in text
_DELIMITER_NAMES = {
    ",": "commas",
    ";": "semicolons",
    "\t": "tabs",
    "|": "bars",
    " ": "spaces",
    "，": "full-width commas",
}
# csv.Sniffer counts single ASCII characters, so control characters stand for full-width commas and runs of spaces.
_FULL_WIDTH_COMMA, _SPACE_RUN = "\x01", "\x02"
_PLACEHOLDERS = {_FULL_WIDTH_COMMA: "，", _SPACE_RUN: " "}
# In increasing order of the probability of occurring inside a cell.
_DELIMITER_CANDIDATES = ("\t", ";", "|", ",", _FULL_WIDTH_COMMA, _SPACE_RUN, " ")
_SAMPLE_LINE_COUNT = 200
_MAX_LINE_LENGTH = 1000
_QUOTED_TEXT_REGEX = re.compile(r'(?<![^\s,;|，])"(?:[^"]|"")*+"(?![^\s,;|，])')
_DECIMAL_COMMA_REGEX = re.compile(r"(?<!\S)[-+]?\d+,\d+(?:[eE][-+]?\d+)?(?!\S)")
_IGNORED_TEXT_REGEX = re.compile(r"""(?<=[,;\t|，]) +| +(?=[,;\t|，])|(?<=[^,;\t|])'(?=[^,;\t|])|["\0]""")


class Dialect(NamedTuple):
    """The delimiter and the quote character of a file."""

    delimiter: str
    quote: str = '"'

    def describe(self) -> str:
        if self.delimiter == _SINGLE_COLUMN_DELIMITER:
            return "one column"
        return f"separated by {_DELIMITER_NAMES.get(self.delimiter, repr(self.delimiter))}"


def open_text_stream(data: pa.Buffer) -> io.TextIOWrapper:
    """Return a stream over the lines of the UTF-8 `data`, with their line endings preserved."""
    return io.TextIOWrapper(pa.BufferReader(data), "utf-8-sig", newline="")


def sniff_dialect(data: pa.Buffer, skipped_line_count: int) -> Dialect:
    """Return the dialect of a typical data row. Titles and ragged rows would make csv.Sniffer fail on all the lines."""
    lines = _read_sample_lines(data, skipped_line_count)
    if not lines:
        return Dialect(_SINGLE_COLUMN_DELIMITER)
    row_index = _find_typical_row(lines)
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(
        _DELIMITER_CANDIDATES, key=lambda delimiter: -_count_lines_above(lines, row_index, delimiter)
    )
    try:
        dialect = sniffer.sniff(lines[row_index], "".join(_DELIMITER_CANDIDATES))
    except csv.Error:
        return Dialect(_SINGLE_COLUMN_DELIMITER)
    return Dialect(_PLACEHOLDERS.get(dialect.delimiter, dialect.delimiter), dialect.quotechar or '"')


def _read_sample_lines(data: pa.Buffer, skipped_line_count: int) -> list[str]:
    """Return the first lines without comments, padding and the text inside double quotes."""
    head = itertools.islice(open_text_stream(data), skipped_line_count, skipped_line_count + _SAMPLE_LINE_COUNT)
    text = _QUOTED_TEXT_REGEX.sub("0", "\n".join(line[:_MAX_LINE_LENGTH].strip(" \r\n") for line in head))
    lines = [
        _IGNORED_TEXT_REGEX.sub("", line) for line in text.split("\n") if line.strip() and not line.startswith("# ")
    ]
    return [re.sub(" {2,}", _SPACE_RUN, line).replace("，", _FULL_WIDTH_COMMA) for line in lines]


def _find_typical_row(lines: list[str]) -> int:
    """Return the index of a line with the most common set of delimiters. Lines with digits count more than prose."""
    delimiter_sets = [frozenset(_DELIMITER_CANDIDATES).intersection(line) for line in lines]
    weights: defaultdict[frozenset[str], float] = defaultdict(float)
    for line, delimiter_set in zip(lines, delimiter_sets, strict=True):
        weights[delimiter_set] += 1 + 4 * len(re.findall(r"\d", line[:100])) / max(1, len(line[:100]))
    typical_set = max(weights, key=weights.__getitem__)
    indices = [index for index, delimiter_set in enumerate(delimiter_sets) if delimiter_set == typical_set]
    return max(indices, key=lambda index: ("'" in lines[index], index))


def _count_lines_above(lines: list[str], row_index: int, delimiter: str) -> int:
    """Count the consecutive lines up to a row that contain `delimiter`. Unlike a decimal comma, it is in the header."""
    if delimiter == " " and set(_DECIMAL_COMMA_REGEX.sub("", lines[row_index])).intersection(
        _DELIMITER_CANDIDATES[:-1]
    ):
        return 0  # every title contains spaces, so they compete only with what may be a decimal comma
    characters = {delimiter, " "} if delimiter == _SPACE_RUN else {delimiter}
    return sum(1 for _ in itertools.takewhile(characters.intersection, reversed(lines[: row_index + 1])))
