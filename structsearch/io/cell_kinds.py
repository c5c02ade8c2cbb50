"""Classifies single cells by their text, for detecting the header and the footer of a table."""

import re
import unicodedata
from enum import StrEnum, auto
from typing import Any

from structsearch.io.dates.parsing import DATE_PREFIX_PATTERN
from structsearch.io.label_normalization import PADDING_CHARACTERS, format_label
from structsearch.io.tokens import CURRENCY_PATTERN, MISSING_TOKENS, UNIT_PATTERN, fold_to_ascii

_NUMBER_REGEX = re.compile(
    rf"(?:[<>≤≥]=?|{CURRENCY_PATTERN})? ?[-+]?[.,]?\d[\d.,': ]*(?:[eEdD][-+]?\d+)?"
    rf"( ?(?:{UNIT_PATTERN}|{CURRENCY_PATTERN}))?"
)
_DATE_REGEX = re.compile(DATE_PREFIX_PATTERN)


class CellKind(StrEnum):
    """The lexical class of a cell."""

    EMPTY = auto()
    MISSING = auto()  # a token for a missing value, such as 'n/a'
    NUMBER = auto()
    QUANTITY = auto()  # a number followed by a unit
    DATE = auto()
    TEXT = auto()


VALUE_KINDS = (CellKind.NUMBER, CellKind.DATE, CellKind.QUANTITY)


def classify_cell(cell: str) -> CellKind:
    """Return the lexical class of `cell`, which is a result of `clean_name`."""
    text = fold_to_ascii(cell)
    if not text or text.lower() in MISSING_TOKENS:
        return CellKind.MISSING if text else CellKind.EMPTY
    if _DATE_REGEX.match(text):
        return CellKind.DATE
    match = _NUMBER_REGEX.fullmatch(text)
    return CellKind.TEXT if match is None else CellKind.QUANTITY if match[1] else CellKind.NUMBER


def clean_name(cell: Any) -> str:
    """Return `cell` as single-line text in NFC, without padding."""
    text = cell if isinstance(cell, str) else format_label(cell) or ""
    return " ".join(unicodedata.normalize("NFC", text).strip(PADDING_CHARACTERS).split())


def is_value_cell(cell: Any) -> bool:
    """Return whether `cell`, of any type, is a number, a quantity or a date."""
    return classify_cell(clean_name(cell)) in VALUE_KINDS
