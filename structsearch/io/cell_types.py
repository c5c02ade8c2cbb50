"""Separates the cells of a column that are stored as numbers from those that are stored as text."""

import contextlib
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from structsearch.io.label_normalization import (
    format_label,
    mask_texts,
    strip_padding,
    to_arrow_strings,
    transform_matching,
)
from structsearch.io.tokens import MISSING_TOKENS, fold_to_ascii

SAMPLE_SIZE = 2000  # the number of cells that are inspected before a whole column is parsed
_NUMERIC_INFERRED_TYPES = ("floating", "integer", "mixed-integer-float", "decimal", "empty")
_MISSING_TOKEN_ARRAY = pa.array(sorted(MISSING_TOKENS), pa.large_string())


class ColumnCells(NamedTuple):
    """The cells of a column by storage type. A stored number has no decimal mark, so it is never converted to text."""

    stored_numbers: np.ndarray | None  # NaN where the cell is not stored as a number; None if no cell is
    texts: pa.Array | None  # null where the cell is not text; None if no cell is


def split_by_storage_type(column: pd.Series) -> ColumnCells:
    """Split `column`, of any dtype except datetime64, into stored numbers and texts."""
    if isinstance(column.dtype, pd.StringDtype):
        return ColumnCells(None, to_arrow_strings(column))
    if column.dtype.kind in "iuf":
        return ColumnCells(column.to_numpy(np.float64, na_value=np.nan), None)
    values = column.to_numpy(object, na_value=None)
    inferred_type = pd.api.types.infer_dtype(values)
    if inferred_type in _NUMERIC_INFERRED_TYPES:
        with contextlib.suppress(OverflowError):
            return ColumnCells(values.astype(np.float64), None)
    if inferred_type == "string":
        return ColumnCells(None, pa.array(values, pa.large_string()))
    is_number = np.array([_is_number(value) for value in values], bool)
    texts = pa.array([format_label(value) for value in np.where(is_number, np.nan, values)], pa.large_string())
    return ColumnCells(np.where(is_number, values, np.nan).astype(np.float64) if is_number.any() else None, texts)


def _is_number(value: object) -> bool:
    if isinstance(value, int):
        return not isinstance(value, bool) and value.bit_length() < 1024
    return isinstance(value, float | np.integer | np.floating | Decimal) and not isinstance(value, np.timedelta64)


def normalize_texts(texts: pa.Array) -> tuple[pa.Array, list[str]]:
    """Prepare `texts` for parsing as numbers or dates.

    Return the stripped and folded texts, with null for missing values, and the token of each cell that had one for a
    missing value.
    """
    texts = strip_padding(texts)
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = transform_matching(texts, r"[\x{a0}\x{2009}-\x{2212}\x{3000}\x{3002}\x{ff01}-\x{ff5e}]", fold_to_ascii)
    is_missing = pc.is_in(pc.ascii_lower(texts), _MISSING_TOKEN_ARRAY)
    if not is_missing.true_count:
        return texts, []
    return mask_texts(texts, is_missing), texts.filter(is_missing).to_pylist()


def is_not_null(texts: pa.Array) -> np.ndarray:
    """Return a boolean mask of the non-null `texts`."""
    return texts.is_valid().to_numpy(zero_copy_only=False)


def sample_evenly(texts: pa.Array) -> pa.Array:
    """Return at most SAMPLE_SIZE evenly spaced elements of `texts`."""
    return (
        texts if len(texts) <= SAMPLE_SIZE else texts.take(np.linspace(0, len(texts) - 1, SAMPLE_SIZE).astype(np.int64))
    )
