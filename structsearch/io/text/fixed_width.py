"""Splits lines whose cells are separated by spaces or aligned at fixed offsets."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

_TOKEN_REGEX = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\d{1,4}[-/.]\d\d?[-/.]\d{1,4} \d\d?:\d\d\S*(?: [AP]M\b)?|\S+)')
_HORIZONTAL_RULE_REGEX = re.compile(r"\s*[-=]{3,}[-=+\s]*")
_TWO_NUMBERS_REGEX = re.compile(r"(?<!\S)[-+]?[.,]?\d[-+.,\deE]* +[-+]?[.,]?\d[-+.,\deE]*(?!\S)")
_SAMPLE_LINE_COUNT = 200
_WIDE_CHARACTER_FILLER = "\0"


def iter_rows(lines: list[str], preamble_line_count: int = 0) -> Iterator[list[str]]:
    """Yield the cells of each line, using the simplest splitter that gives the most lines the same cell count."""
    lines = ["" if _HORIZONTAL_RULE_REGEX.fullmatch(line) else re.sub(r"^#(?= )", " ", line).rstrip() for line in lines]
    table_lines = lines[preamble_line_count : preamble_line_count + 10 * _SAMPLE_LINE_COUNT]
    sample = [line for line in table_lines[:_SAMPLE_LINE_COUNT] if line]
    if not sample or (all(len(line.split()) == 1 for line in sample[1:]) and "  " not in sample[0].strip()):
        return ([line] for line in lines)  # one column, with a space in its name
    splitters: list[Callable[[str], list[str]]] = [_split_at_spaces, _split_into_tokens, _split_at_space_runs]
    splitters += [
        partial(_split_at_offsets, _find_column_offsets(table_lines, min_space_count)) for min_space_count in (2, 1)
    ]
    if any('"' in line for line in sample):
        splitters.remove(_split_at_spaces)
    return map(max(splitters, key=lambda splitter: _count_consistent_lines(splitter, sample)), lines)


def _count_consistent_lines(splitter: Callable[[str], list[str]], sample: list[str]) -> int:
    rows = list(map(splitter, sample))
    if not any(len(cells) - cells.count("") > 1 for cells in rows[len(rows) // 2 :]):
        return 0  # the splitter fits a title, and puts all the data in one column
    # A label before the names, as in 'Data: y x', is not a cell.
    length_counts = Counter(len(cells) - cells[0].endswith(":") for cells in rows if len(cells) > 1)
    return max(length_counts.values(), default=0)


def _split_at_spaces(line: str) -> list[str]:
    return line.split()


def _split_into_tokens(line: str) -> list[str]:
    """Split at spaces, except inside quotes and between a date and its time."""
    return [unquoted or quoted.replace('""', '"') for quoted, unquoted in _TOKEN_REGEX.findall(line)]


def _split_at_space_runs(line: str) -> list[str]:
    return re.split(r"\s{2,}|\t", line.strip())


def _split_at_offsets(column_offsets: list[int], line: str) -> list[str]:
    """Split `line` at `column_offsets`. This is the only splitter that preserves empty cells."""
    line = _expand_wide_characters(line)
    cells = [line[start:end] for start, end in zip(column_offsets, [*column_offsets[1:], None], strict=True)]
    if any(line[start - 1 : start].strip() for start in column_offsets[1:]) or any(
        map(_TWO_NUMBERS_REGEX.search, cells)
    ):
        cells = [line]  # a title, or lines that are not aligned
    return [cell.replace(_WIDE_CHARACTER_FILLER, "").strip() for cell in cells]


def _find_column_offsets(lines: list[str], min_space_count: int) -> list[int]:
    """Return the offsets that follow `min_space_count` spaces in every line, ignoring titles that span columns."""
    expanded_lines = [_expand_wide_characters(line) for line in lines if line]
    is_occupied = np.zeros(max(map(len, expanded_lines)) + 1, bool)
    max_title_line_count = min(len(expanded_lines) // 2, 20)
    for index, line in reversed(list(enumerate(expanded_lines))):
        merged_mask = is_occupied.copy()
        merged_mask[: len(line)] |= np.frombuffer(line.encode("utf-32-le"), np.uint32) != ord(" ")
        column_count = len(_find_run_starts(merged_mask, min_space_count))
        if (
            index >= max_title_line_count
            or column_count >= len(_find_run_starts(is_occupied, min_space_count))
            or len(_split_at_space_runs(line)) == column_count > 1
        ):
            is_occupied = merged_mask
    return [0, *_find_run_starts(is_occupied, min_space_count)[1:]]


def _find_run_starts(is_occupied: np.ndarray, min_space_count: int) -> list[int]:
    offsets = np.flatnonzero(is_occupied)
    return offsets[np.diff(offsets, prepend=-min_space_count - 1) > min_space_count].tolist()


def _expand_wide_characters(line: str) -> str:
    """Return `line` with one character for each display column. An East Asian wide character occupies two."""
    if line.isascii():
        return line
    return "".join(
        character + _WIDE_CHARACTER_FILLER * (unicodedata.east_asian_width(character) in "WF") for character in line
    )
