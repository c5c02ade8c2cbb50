"""Regular expressions that match a category's labels as `predict` does, since ONNX cannot trim or fold a string.

One expression for each category would take a node for each. Instead, each expression gives one bit of code + 1.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import batched

from structsearch.data.schema import Column
from structsearch.export.labels import (
    INTEGER_PATTERN,
    PADDING_CHARACTERS,
    build_character_folds,
    build_folded_spellings,
    build_spellings,
)

MAX_ALTERNATIVES = 256  # in one expression, which keeps it within RE2's memory limit
MAX_FOLD_LENGTH = 3  # of one character's replacement, as of the ligature ffi
MAX_SEGMENT_LENGTH = 6  # the alternatives of a segment grow exponentially with its length


def _escape_characters(characters: Iterable[str]) -> str:
    return "".join(char if char.isalnum() or not char.isascii() else f"\\x{ord(char):02x}" for char in characters)


def _build_segment_pattern(segment: str, characters_by_fold: dict[str, list[str]]) -> str:
    """Match each way to write `segment` with characters that fold to one or more of its characters."""
    alternatives = []
    for length in range(1, min(len(segment), MAX_FOLD_LENGTH) + 1):
        head, tail = segment[:length], segment[length:]
        if characters := [*[head] * (length == 1), *characters_by_fold.get(head, ())]:
            alternatives.append(f"[{_escape_characters(characters)}]{_build_segment_pattern(tail, characters_by_fold)}")
    return f"(?:{'|'.join(alternatives)})" if len(alternatives) > 1 else "".join(alternatives)


def _build_folded_pattern(text: str, characters_by_fold: dict[str, list[str]]) -> str:
    """Match every string that folds to `text`. Segments end where no multi-character replacement spans the boundary."""
    pattern, start, end = "", 0, 0
    for index in range(len(text)):
        lengths = [
            length for length in range(2, MAX_FOLD_LENGTH + 1) if text[index : index + length] in characters_by_fold
        ]
        end = min(max(end, index + max(lengths, default=1)), start + MAX_SEGMENT_LENGTH, len(text))
        if end == index + 1:
            pattern, start = pattern + _build_segment_pattern(text[start:end], characters_by_fold), end
    return pattern


def build_bit_patterns(column: Column) -> Iterator[tuple[int, str]]:
    """Yield (weight, pattern) pairs. The weights of the patterns that match a label sum to its code + 1, or to 0."""
    characters_by_fold = defaultdict(list)
    for character, folded in build_character_folds([column]).items():
        characters_by_fold[folded].append(character)
    patterns = [
        (code, _build_folded_pattern(text, characters_by_fold)) for text, code in build_folded_spellings(column).items()
    ]
    folded_codes = {code for code, _ in patterns}
    for text, code in build_spellings(column).items():
        if re.fullmatch(INTEGER_PATTERN, text):
            patterns.append((code, rf"{text}\.0+"))
        if code not in folded_codes:
            patterns.append((code, _escape_characters(text)))
    padding = f"[{_escape_characters(PADDING_CHARACTERS)}]*"
    for bit in range(len(column.categories or ()).bit_length()):
        patterns_by_code = defaultdict(list)
        for code, pattern in patterns:
            if code + 1 >> bit & 1:
                patterns_by_code[code].append(pattern)
        for batch in batched(map("|".join, patterns_by_code.values()), MAX_ALTERNATIVES, strict=False):
            yield 1 << bit, f"{padding}(?:{'|'.join(batch)}){padding}"
