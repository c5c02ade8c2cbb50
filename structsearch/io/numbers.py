"""Parses text as numbers, with either decimal mark, thousands separators and a unit."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from structsearch.io.label_normalization import mask_texts, match_pattern
from structsearch.io.tokens import CURRENCY_PATTERN, UNIT_PATTERN


def _build_number_pattern(mark: str, thousands_separator: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands_separator} ']\d{{3}})+"
    digits = rf"(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)"
    return rf"^(?:[-+]?(?:{digits}(?:[eE][-+]?\d+|[dD][-+]\d\d)?|(?i:inf|infinity)|∞)|{digits}-)$"


_NUMBER_PATTERN_BY_MARK = {".": _build_number_pattern(".", ","), ",": _build_number_pattern(",", ".")}
_DIGITS = r"[-+]?[\d.,][\d.,' ]*(?:[eE][-+]?\d+)?"
_QUANTITY_PATTERN = (
    rf"^(?P<before>{CURRENCY_PATTERN}?) ?(?P<number>{_DIGITS}?) ?(?P<after>{UNIT_PATTERN}|{CURRENCY_PATTERN}|)$"
)
_LABEL_SUFFIXES = frozenset("AJKLNSVWalt")  # 1A and 2A are labels; 1 A and 2 A are currents
_TIME_PATTERN = r"^(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?$"
_BRACKETED_PATTERN = r"^\(([\d.,][\d.,' ]*(?:[eE][-+]?\d+)?)\)$"
# A number with an annotation: <0.1, (3.2), 12.5*, 4 mm.
_ANNOTATED_NUMBER_PATTERN = (
    rf"^(?:[<>≤≥~≈(约]=?|-?{CURRENCY_PATTERN})? ?[-+]?\.?\d[\d.,' ]*(?:[eE][-+]?\d+)?"
    rf"(?:[^\d]{{0,8}}| ?{UNIT_PATTERN}| ?± ?[\d.,]+)$"
)


def try_cast_floats(texts: pa.Array) -> np.ndarray | None:
    """Return the correctly rounded numbers if every text is a float literal, and None otherwise."""
    try:
        pc.cast(texts[:16], pa.float64())  # fail early: a failing cast still processes every cell
        return pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def parse_numbers(texts: pa.Array, mark: str, is_percentage: bool = False) -> np.ndarray:
    """Parse `texts` with the decimal `mark`, with NaN for each text that is not a number."""
    texts = mask_texts(texts, ~match_pattern(texts, _NUMBER_PATTERN_BY_MARK[mark]))
    replacements = {"," if mark == "." else ".": "", " ": "", "'": "", ",": "" if mark == "." else "."}
    for old, new in (replacements | {"d": "e", "D": "e", "∞": "inf"}).items():
        if has_substring_in_buffer(texts, old):
            texts = pc.replace_substring(texts, old, new)
    if pc.any(pc.ends_with(texts, "-")).as_py():
        texts = pc.replace_substring_regex(texts, "^(.+)-$", r"-\1")
    if is_percentage:  # an exponent gives the 0.071 that a workbook stores, and 7.1 / 100 does not
        texts = pc.replace_substring_regex(mask_texts(texts, match_pattern(texts, "[a-zA-Z]")), "^(.+)$", r"\1e-2")
    return pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)


def has_substring_in_buffer(texts: pa.Array, *substrings: str) -> bool:
    """Return whether any of `substrings` occurs in the data buffer of `texts`.

    This is many times faster than testing each text. False means that no text contains one. True can be a false
    positive.
    """
    characters = buffer.to_pybytes() if (buffer := texts.buffers()[2]) else b""
    return any(substring.encode() in characters for substring in substrings)


def count_unambiguous_numbers(texts: pa.Array) -> dict[str, int]:
    """For each decimal mark, count the `texts` that are numbers only with that mark."""
    is_point_number, is_comma_number = (
        match_pattern(texts, _NUMBER_PATTERN_BY_MARK["."]),
        match_pattern(texts, _NUMBER_PATTERN_BY_MARK[","]),
    )
    return {".": int((is_point_number & ~is_comma_number).sum()), ",": int((is_comma_number & ~is_point_number).sum())}


def split_unit(texts: pa.Array) -> tuple[pa.Array, str]:
    """Return `texts` without the unit that all of them have, and that unit. Otherwise return `texts` and ''."""
    first_text = texts.drop_null()[0].as_py()
    match = re.match(_QUANTITY_PATTERN, first_text)
    if not match or bool(match["before"]) == bool(match["after"]):
        return texts, ""
    if match["after"] in _LABEL_SUFFIXES and first_text[:-1].isdigit():
        return texts, ""
    unit = match["before"] or match["after"]
    unit_pattern = rf"^{re.escape(unit)} ?({_DIGITS})$" if match["before"] else rf"^({_DIGITS}?) ?\Q{unit}\E$"
    if match_pattern(texts, unit_pattern).sum() < len(texts) - texts.null_count:
        return texts, ""
    return pc.utf8_trim(pc.replace_substring(texts, unit, ""), " "), unit


def convert_bracketed_negatives(texts: pa.Array, is_declared_numeric: bool) -> pa.Array | None:
    """Convert (3.2) to -3.2, as a spreadsheet does. Return None if no brackets denote a negative number.

    In a column with minus signs, brackets mark an uncertain value. (1), (2), (3) without any plain number are labels.
    """
    is_bracketed = match_pattern(texts, _BRACKETED_PATTERN)
    are_labels = not is_declared_numeric and match_pattern(texts, r"^\(\d+\)$").sum() == len(texts) - texts.null_count
    if not is_bracketed.any() or are_labels or match_pattern(texts, "^-|-$").any():
        return None
    return pc.replace_substring_regex(texts, _BRACKETED_PATTERN, r"-\1")


def is_annotated_measurement(texts: pa.Array) -> np.ndarray:
    """Return a mask of the `texts` that are annotated measurements, as opposed to labels that start with a digit."""
    return match_pattern(texts, _ANNOTATED_NUMBER_PATTERN) & match_pattern(
        texts, rf"\d[.,]\d|\d (?:{UNIT_PATTERN})$|\d%$|\d[mck][mg]$"
    )


def parse_hours(texts: pa.Array, is_declared_numeric: bool) -> np.ndarray | None:
    """Return times of day or durations in hours, or None unless every text is one.

    A column of only texts such as 1:20 contains ratios, unless `is_declared_numeric`.
    """
    if not has_substring_in_buffer(texts, ":"):
        return None
    captures = pc.extract_regex(texts, _TIME_PATTERN)
    if captures.null_count > texts.null_count or not (
        is_declared_numeric or match_pattern(texts, r"^\d\d:|:.*:|:0").any()
    ):
        return None
    hours, minutes, seconds = (parse_numbers(part, ".") for part in captures.flatten())
    return (hours * 3600 + minutes * 60 + np.nan_to_num(seconds)) / 3600


def parse_booleans(texts: pa.Array) -> np.ndarray | None:
    """Return 1 for 'true' and 0 for 'false', or None unless every text is one of the two."""
    codes = pc.index_in(pc.ascii_lower(texts), pa.array(["false", "true"], texts.type))
    return None if codes.null_count > texts.null_count else pc.cast(codes, pa.float64()).to_numpy(zero_copy_only=False)
