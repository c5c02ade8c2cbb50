"""Chooses between the decimal point and the decimal comma, since 1.234 and 1,234 are both ambiguous."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow as pa

from structsearch.io import numbers
from structsearch.io.cell_types import normalize_texts
from structsearch.io.label_normalization import match_pattern
from structsearch.io.parse_result import CellParseError

_MIN_MAJORITY_RATIO = 4  # a few mistyped cells must not outweigh the rest of the table


class DecimalMarkResolver:
    """Resolves the decimal mark from --decimal first, then from a column's cells, then from the rest of the table."""

    def __init__(self, sample_texts: Callable[[], list[str]], delimiter: str | None, explicit_mark: str | None) -> None:
        self._sample_texts, self._delimiter, self._explicit_mark = sample_texts, delimiter, explicit_mark

    @cached_property
    def _unambiguous_counts(self) -> dict[str, int]:
        """For each mark, the number of cells in a sample of all columns that are numbers only with that mark."""
        return numbers.count_unambiguous_numbers(normalize_texts(pa.array(self._sample_texts(), pa.large_string()))[0])

    @cached_property
    def table_mark(self) -> str | None:
        """The mark of --decimal, or of a clear majority of the cells. None if there is neither."""
        if self._explicit_mark:
            return self._explicit_mark
        point_count, comma_count = self._unambiguous_counts["."], self._unambiguous_counts[","]
        return (
            "."
            if point_count > _MIN_MAJORITY_RATIO * comma_count
            else ","
            if comma_count > _MIN_MAJORITY_RATIO * point_count
            else None
        )

    @cached_property
    def is_point_decimal(self) -> bool:
        """Whether the point in 1.234 is a decimal mark. Only decimal commas or semicolons make it ambiguous."""
        if self.table_mark:
            return self.table_mark == "."
        return not self._unambiguous_counts[","] and self._delimiter != ";"

    def parse_column(self, texts: pa.Array, is_percentage: bool) -> tuple[str, np.ndarray]:
        """Return the mark that parses the most `texts` of a column, and the numbers parsed with it."""
        mark = self.table_mark or "."
        values = numbers.parse_numbers(texts, mark, is_percentage)
        failure_count = np.isnan(values).sum() - texts.null_count
        if self._explicit_mark or (self.table_mark and not failure_count):
            return mark, values
        other_mark = "," if mark == "." else "."
        other_values = numbers.parse_numbers(texts, other_mark, is_percentage)
        other_failure_count = np.isnan(other_values).sum() - texts.null_count
        if other_failure_count < failure_count:
            return other_mark, other_values
        is_ambiguous = (values != other_values) & ~np.isnan(values)
        is_resolved = self.is_point_decimal and not match_pattern(texts, ",").any()
        if not other_failure_count and is_ambiguous.any() and not is_resolved:
            row_index = np.argmax(is_ambiguous)
            raise CellParseError(
                is_ambiguous,
                f"is {values[row_index]:.10g} with a decimal point and "
                f"{other_values[row_index]:.10g} with a decimal comma, and no other number determines the mark. "
                "Give --decimal '.' or --decimal ','.",
            )
        return mark, values
