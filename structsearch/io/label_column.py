"""Parses a column as labels."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from structsearch.io.cell_types import SAMPLE_SIZE, normalize_texts, sample_evenly
from structsearch.io.dates import parsing
from structsearch.io.label_normalization import format_label_array, match_pattern, to_arrow_strings, to_labels
from structsearch.io.message_text import quote_cell
from structsearch.io.tokens import MISSING_TOKENS

_NUMERIC_CODE_REGEX = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")


def parse_label_column(column: pd.Series) -> pa.Array:
    """Return the canonical label of each cell."""
    if isinstance(column.dtype, pd.StringDtype):
        texts = to_arrow_strings(column)
        encoded = texts.dictionary_encode()
        canonical_labels = format_label_array(encoded.dictionary)
        return texts if canonical_labels.equals(encoded.dictionary) else canonical_labels.take(encoded.indices)
    return pa.array(to_labels(column), pa.large_string())


def is_clearly_label_column(texts: pa.Array) -> bool:
    """Return whether a sample of a long column has nothing like a number or a date, so that parsing can be skipped."""
    if len(texts) <= SAMPLE_SIZE:
        return False
    sample = normalize_texts(sample_evenly(texts))[0].drop_null()
    return (
        len(sample) > SAMPLE_SIZE // 2
        and not match_pattern(sample, rf"^[^\pL]{{0,3}}\d|{parsing.DATE_PREFIX_PATTERN}").any()
    )


def are_decimal_comma_numbers(texts: pa.Array) -> bool:
    """Return whether every text could be a number with a decimal comma."""
    return match_pattern(texts, r"^-?\d+(,\d+)?$").sum() == len(texts) - texts.null_count


def list_categories(column: pd.Series) -> tuple[str, ...]:
    """Return the sorted categories of `column`, in numeric order if all are numbers."""
    names = sorted(_drop_missing_tokens_among_codes(set(to_labels(column).tolist()) - {None}))
    return tuple(sorted(names, key=float) if all(map(_NUMERIC_CODE_REGEX.fullmatch, names)) else names)


def _drop_missing_tokens_among_codes(distinct_labels: Collection[str]) -> list[str]:
    """Drop tokens such as n/a if all other labels are numeric codes."""
    informative_labels = [label for label in distinct_labels if label.lower() not in MISSING_TOKENS]
    return (
        informative_labels
        if informative_labels and all(map(_NUMERIC_CODE_REGEX.fullmatch, informative_labels))
        else list(distinct_labels)
    )


def is_informative_label(column: pd.Series) -> np.ndarray:
    """Return a mask of the cells that are neither missing nor a missing-value token. Only these can be unseen."""
    distinct_labels = column.dropna().unique()
    return column.isin([label for label in distinct_labels if str(label).lower() not in MISSING_TOKENS]).to_numpy()


def describe_retained_missing_tokens(texts: pa.Array) -> list[str]:
    """Return a note for each missing-value token that remains a label, or [] for a column of names or free text."""
    if len(pc.unique(texts[:SAMPLE_SIZE])) > SAMPLE_SIZE // 4:
        return []
    distinct_labels = pc.unique(texts).drop_null()[:SAMPLE_SIZE].to_pylist()
    return [
        f"{quote_cell(label)} is kept as a label (empty those cells if it marks a gap)"
        for label in _drop_missing_tokens_among_codes(distinct_labels)
        if label.lower() in MISSING_TOKENS
    ]
