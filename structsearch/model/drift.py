"""Detects rows whose inputs or observed targets differ in distribution from the training rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.schema import Schema
from structsearch.io import Table, is_informative_label

MIN_ROWS, MAX_ROWS = 10, 50_000
MAX_STD_RATIO = 2.0
MIN_OUT_OF_RANGE_FRACTION = 0.05  # a larger std counts as drift only with this many values outside the training range
SAMPLING_STANDARD_ERRORS = 4  # added to the limits on the mean and the std
MAX_LISTED_COLUMNS = 4
INTERVAL_LEVEL = 0.9  # of the interval against which observations are checked
MAX_EXCESS_MISS_RATE = 0.3  # the fraction of the expected hits that may be misses


class DriftPolicy(NamedTuple):
    max_mean_shift: float  # in standard deviations, beyond the sampling error
    checks_last_quarter: bool


TABLE_DRIFT_POLICY = DriftPolicy(max_mean_shift=0.5, checks_last_quarter=False)
# A segment of a series covers one season or one regime, so it is not a sample of the whole training period.
SERIES_DRIFT_POLICY = DriftPolicy(max_mean_shift=2.0, checks_last_quarter=True)


def find_out_of_range(schema: Schema, x: FloatArray, table: Table | None) -> BoolArray:
    """Return (rows, inputs): numbers outside the training range, and labels in `table` that are unseen categories."""
    minimums, maximums = schema.input_limits
    is_outside = (x[:, : len(minimums)] < minimums) | (x[:, : len(minimums)] > maximums)
    for index, column in enumerate(schema.inputs if table else ()):
        if (
            table
            and column.categories is not None
            and column.name in table.frame
            and (has_no_code := np.isnan(x[:, index])).any()
        ):
            is_outside[:, index] = has_no_code & is_informative_label(table.frame[column.name])
    return is_outside


def find_unique_rows(mask: BoolArray) -> tuple[BoolArray, IndexArray]:
    """Return the distinct rows of `mask`, and each row's index among them."""
    packed = np.ascontiguousarray(np.packbits(mask, axis=1))
    _, first, inverse = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return mask[first], inverse


def format_flagged_inputs(schema: Schema, is_flagged: BoolArray) -> tuple[list[str], IndexArray]:
    """Return the input names of each distinct row of `is_flagged` as one text, and each row's index into the texts."""
    text_indices, texts = np.zeros(len(is_flagged), np.intp), [""]
    if is_flagged.any():
        row_indices = np.flatnonzero(is_flagged.any(1))
        patterns, pattern_indices = find_unique_rows(is_flagged[row_indices])
        names = np.array([column.name for column in schema.inputs], object)
        texts += [", ".join(names[pattern]) for pattern in patterns]
        text_indices[row_indices] = pattern_indices + 1
    return texts, text_indices


def describe_input_drift(schema: Schema, x: FloatArray, policy: DriftPolicy) -> Iterator[str]:
    """Yield a warning if the mean or the standard deviation of any column of `x` differs from that in training."""
    if len(x) < MIN_ROWS:
        return
    drifts = []  # (severity, description)
    for index, column in enumerate(schema.inputs):
        values = x[:, index]
        values = values[~np.isnan(values)]
        if not column.std or len(values) < MIN_ROWS:
            continue
        shift, std_ratio = abs((values.mean() - column.mean) / column.std), values.std() / column.std
        sampling_margin = SAMPLING_STANDARD_ERRORS / math.sqrt(len(values))
        out_of_range_fraction = np.mean((values < column.minimum) | (values > column.maximum))
        if shift > policy.max_mean_shift + sampling_margin:
            drifts.append((shift, f"'{column.name}' has the mean {values.mean():.4g} against {column.mean:.4g}"))
        elif std_ratio > MAX_STD_RATIO + sampling_margin and out_of_range_fraction > MIN_OUT_OF_RANGE_FRACTION:
            description = f"'{column.name}' has the standard deviation {values.std():.3g} against {column.std:.3g}"
            drifts.append((std_ratio - 1, description))
    if drifts:
        listed = "; ".join(description for _, description in sorted(drifts, reverse=True)[:MAX_LISTED_COLUMNS])
        remainder = f"; and {len(drifts) - MAX_LISTED_COLUMNS} more" if len(drifts) > MAX_LISTED_COLUMNS else ""
        yield f"The inputs have drifted from the training rows: {listed}{remainder}."


def is_miss_rate_excessive(is_miss: BoolArray, expected_rate: float, max_excess: float) -> bool:
    """Return whether the miss rate exceeds `expected_rate` by more than `max_excess` and the sampling error."""
    limit = expected_rate + max_excess * (1 - expected_rate)
    return len(is_miss) >= MIN_ROWS and bool(is_miss.mean() > limit + math.sqrt(limit * (1 - limit) / len(is_miss)))


def describe_value_drift(
    target_name: str, residuals: FloatArray, half_widths: FloatArray, policy: DriftPolicy
) -> Iterator[str]:
    """Yield a warning if too many `residuals` (observed − predicted, oldest first) exceed their `half_widths`."""
    windows = [(slice(None), MAX_EXCESS_MISS_RATE, "the")]
    if policy.checks_last_quarter:
        windows.append((slice(3 * len(residuals) // 4, None), 2 * MAX_EXCESS_MISS_RATE, "the last"))
    for window, max_excess, window_text in windows:
        window_residuals = residuals[window]
        is_miss = np.abs(window_residuals) > half_widths[window]
        if is_miss_rate_excessive(is_miss, 1 - INTERVAL_LEVEL, max_excess):
            bias, bias_text = float(window_residuals.mean()), ""
            if abs(bias) > window_residuals.std() / 2:
                bias_text = f", on average {abs(bias):.3g} {'above' if bias > 0 else 'below'} the prediction"
            yield (
                f"The observed '{target_name}' has drifted from the model: {is_miss.mean():.0%} of {window_text} "
                f"{len(is_miss):,} values lie outside their {INTERVAL_LEVEL:.0%} intervals{bias_text}. Check the "
                "measurements, or search again with these rows."
            )
            return


def describe_class_drift(target_name: str, is_misclassified: BoolArray, expected_rate: float) -> Iterator[str]:
    if is_miss_rate_excessive(is_misclassified, expected_rate, MAX_EXCESS_MISS_RATE / 2):
        yield (
            f"The observed '{target_name}' has drifted from the model: {is_misclassified.mean():.0%} of "
            f"{len(is_misclassified):,} rows are misclassified, against {expected_rate:.0%} in the search. Check the "
            "labels, or search again with these rows."
        )
