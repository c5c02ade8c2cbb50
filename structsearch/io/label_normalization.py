"""Converts values to canonical labels, with helpers for Arrow string arrays."""

import datetime
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Whitespace, and the invisible characters that pasted text often contains.
PADDING_CHARACTERS = " \t\r\n\v\f\0\x1a\xa0\u2002\u2003\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"
_INTEGRAL_FLOAT_REGEX = re.compile(r"(-?[1-9][0-9]*|0)\.0+")
_BOOLEAN_LABELS = {"true": "True", "false": "False"}
_NON_CANONICAL_PATTERN = r"(?i)^(true|false)$|\.0+$|[^\x00-\x7f]"


def to_labels(series: pd.Series) -> np.ndarray:
    """Return `series` as an object array of str, with None for missing values.

    1, 1.0, "1" and "1.0" are all "1", and True, "true" and "TRUE" are all "True". Any other text, such as "007", "None"
    or "-", is only stripped and composed (NFC).
    """
    if series.dtype == object and pd.api.types.infer_dtype(series) not in ("string", "boolean", "integer", "floating"):
        return np.array([format_label(cell) for cell in series], dtype=object)  # True == 1, and a list has no hash
    codes, distinct_values = pd.factorize(series)
    if isinstance(distinct_values.dtype, pd.StringDtype):
        canonical_labels = format_label_array(to_arrow_strings(distinct_values)).to_numpy(zero_copy_only=False)
    else:
        canonical_labels = np.array([format_label(value) for value in distinct_values.tolist()], dtype=object)
    return np.append(canonical_labels, np.array([None]))[codes]


def format_label(value: Any) -> str | None:
    """Return the canonical label of `value`, or None if it is missing."""
    if isinstance(value, str):
        text = unicodedata.normalize("NFC", value.strip(PADDING_CHARACTERS))
        integer_match = _INTEGRAL_FLOAT_REGEX.fullmatch(text)
        return integer_match[1] if integer_match else _BOOLEAN_LABELS.get(text.lower(), text) or None
    if pd.isna(value) is True:
        return None
    if isinstance(value, float | np.floating | Decimal):
        number = float(value)
        return str(int(number)) if number.is_integer() and abs(number) < 1e21 else repr(number)
    if isinstance(value, datetime.datetime | np.datetime64):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        duration = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(".000000")
        return "-" * (value.total_seconds() < 0) + duration
    return format_label(value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value))


def format_label_array(texts: pa.Array) -> pa.Array:
    """Apply `format_label` to `texts`. Only the distinct texts that may need more than stripping go through Python."""
    texts = strip_padding(texts)
    return transform_matching(texts, _NON_CANONICAL_PATTERN, format_label)


def strip_padding(texts: pa.Array) -> pa.Array:
    """Return `texts` without padding, with null for those that become empty."""
    texts = pc.utf8_trim(texts, PADDING_CHARACTERS)
    return mask_texts(texts, pc.equal(texts, ""))


def mask_texts(texts: pa.Array, is_masked: pa.Array | np.ndarray) -> pa.Array:
    """Return `texts` with null where `is_masked` is true."""
    return pc.if_else(is_masked, pa.scalar(None, texts.type), texts)


def match_pattern(texts: pa.Array, pattern: str) -> np.ndarray:
    """Return a boolean mask of the `texts` that contain the regex `pattern`. It is false for nulls."""
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def transform_matching(texts: pa.Array, pattern: str, transform: Callable[[str], str | None]) -> pa.Array:
    """Apply `transform`, once for each distinct text, to the `texts` that contain the regex `pattern`."""
    is_match = match_pattern(texts, pattern)
    if not is_match.any():
        return texts
    encoded = texts.filter(is_match).dictionary_encode()
    replacements = pa.array([transform(text) for text in encoded.dictionary.to_pylist()], texts.type)
    return pc.replace_with_mask(texts, pa.array(is_match), replacements.take(encoded.indices))


def to_arrow_strings(texts: pd.Series | pd.Index) -> pa.Array:
    """Convert strings and missing values to one contiguous Arrow array."""
    array = pa.array(texts, pa.large_string(), from_pandas=True)
    if isinstance(array, pa.ChunkedArray):
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array


def to_pandas_strings(texts: pa.Array | pa.ChunkedArray) -> pd.api.extensions.ExtensionArray:
    """Convert Arrow strings to the pandas `str` dtype, without a copy."""
    return pd.arrays.ArrowStringArray(texts, dtype=pd.StringDtype("pyarrow", na_value=np.nan))
