"""Parses a column as numbers, or reports the first cell that is not a valid number."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from structsearch.formatting import format_count
from structsearch.io import numbers
from structsearch.io.cell_types import is_not_null
from structsearch.io.decimal_mark import DecimalMarkResolver
from structsearch.io.label_normalization import match_pattern
from structsearch.io.parse_result import LABEL_COLUMN_HINT, CellParseError, ParsedColumn

_CENSORED_VALUE_PATTERN = r"^[<>≤≥]=? ?[-.\d]|(?i)^(n\.?d\.?|bdl|<lo[dq]|未检出)$"
_MIN_DISTINCT_MEASUREMENT_COUNT = 3
_MIN_MEASUREMENT_FRACTION = 0.8
_MIN_DISTINCT_NUMBER_COUNT = 5


def parse_number_column(
    texts: pa.Array, stored_numbers: np.ndarray | None, resolver: DecimalMarkResolver, is_declared_numeric: bool
) -> ParsedColumn | None:
    """Parse `texts` as numbers, or return None for a column of labels.

    Raise CellParseError for an invalid cell in a column that is mostly numeric or `is_declared_numeric`.
    """
    unit = ""
    if stored_numbers is None:
        if (hours := numbers.parse_hours(texts, is_declared_numeric)) is not None:
            return ParsedColumn(hours, ("Times read as hours",))
        if is_declared_numeric and (booleans := numbers.parse_booleans(texts)) is not None:
            return ParsedColumn(booleans)
        texts, unit = numbers.split_unit(texts)
    notes = []
    if (stored_numbers is None or not (stored_numbers < 0).any()) and (
        signed_texts := numbers.convert_bracketed_negatives(texts, is_declared_numeric)
    ) is not None:
        texts, notes = signed_texts, ["Numbers in brackets read as negative"]
    mark, values = resolver.parse_column(texts, is_percentage=unit == "%")
    if stored_numbers is not None:
        values = np.where(np.isnan(stored_numbers), values, stored_numbers)
    is_invalid = is_not_null(texts) & np.isnan(values)
    if is_invalid.any():
        if is_declared_numeric or _is_mostly_numeric(values, texts.filter(is_invalid)):
            raise CellParseError(
                is_invalid, _describe_invalid_cells(texts.filter(is_invalid), mark, is_declared_numeric)
            )
        return None
    if mark == "," and match_pattern(texts, ",").any():
        notes.append("Decimal commas")
    if unit == "%":
        return ParsedColumn(values, (*notes, "Percentages read as fractions"))
    return ParsedColumn(values, (*notes, f"Unit {unit} in the cells") if unit else tuple(notes), unit)


def _is_mostly_numeric(values: np.ndarray, invalid_texts: pa.Array) -> bool:
    """Return whether a column with the parsed `values` and the unparsed `invalid_texts` is a numeric column."""
    valid_values = values[~np.isnan(values)]
    distinct_texts = pc.unique(invalid_texts)
    if not len(valid_values):
        return (
            len(distinct_texts) >= _MIN_DISTINCT_MEASUREMENT_COUNT
            and numbers.is_annotated_measurement(distinct_texts).mean() > _MIN_MEASUREMENT_FRACTION
        )
    annotated_count = (
        match_pattern(invalid_texts, _CENSORED_VALUE_PATTERN) | numbers.is_annotated_measurement(invalid_texts)
    ).sum()
    has_numeric_majority = len(valid_values) + annotated_count >= len(invalid_texts) - annotated_count
    return bool(
        has_numeric_majority or len(np.unique(valid_values)) >= max(_MIN_DISTINCT_NUMBER_COUNT, 2 * len(distinct_texts))
    )


def _describe_invalid_cells(invalid_texts: pa.Array, mark: str, is_declared_numeric: bool) -> str:
    count_sentence = (
        f" The column has {format_count(len(invalid_texts), 'such cell')}." if len(invalid_texts) > 1 else ""
    )
    if any(numbers.count_unambiguous_numbers(invalid_texts[:1]).values()):
        return (
            f"is not a number when the decimal mark is '{mark}'.{count_sentence} "
            "Use one mark in the column, and give it with --decimal."
        )
    hint = "Write a plain number in the cell, or empty it to make it a missing value."
    if is_declared_numeric:
        return f"is not a number.{count_sentence} {hint}"
    return f"is not a number, in a column of numbers.{count_sentence} {hint} {LABEL_COLUMN_HINT}"
