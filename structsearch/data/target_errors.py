"""Gross errors in a numeric target: values far from what the row's inputs predict, which no similar row confirms.

The proxy model predicts each row without its own target, on a linear or a logarithmic scale, whichever fits better.
The residuals are divided by the noise at their predicted level, and `tails` distinguishes errors from a heavy tail.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.proxy_model import MAX_FIT_ROWS, predict_out_of_sample
from structsearch.data.tails import MIN_DEVIATION, find_tail_errors

MIN_ROWS = 12
MAX_ERROR_FRACTION = 0.1  # more errors are a second population, or a shift
MIN_NOISE = 0.04  # in standard deviations of the target
MIN_NOISE_WITH_UNKNOWN_INPUT = 0.3
MIN_CATEGORY_ROWS = 3
ROWS_PER_NOISE_BIN = 60
MAX_NOISE_BINS = 8
MAX_REGION_COLUMNS = 40
REGION_SIGNIFICANCE = 0.02


@dataclass(frozen=True, eq=False)
class Expectation:
    """Each row's predicted target and noise, on a linear or a logarithmic scale."""

    is_logarithmic: bool
    predicted: FloatArray
    noise: FloatArray

    def standardize(self, values: FloatArray, row_indices: IndexArray) -> tuple[FloatArray, FloatArray]:
        """The residuals of `values` in units of the noise, and their derivatives by `values`."""
        residuals = _transform(values, self.is_logarithmic) - self.predicted[row_indices]
        return residuals / self.noise[row_indices], 1 / self.noise[row_indices] / (values if self.is_logarithmic else 1)


def _transform(values: FloatArray, is_logarithmic: bool) -> FloatArray:
    return np.log(np.maximum(values, 1e-300)) if is_logarithmic else values


def clip_to_bulk(values: FloatArray, is_reference: BoolArray) -> FloatArray:
    """`values` clipped a little beyond the central 90% of the distinct values in the rows `is_reference`."""
    distinct_values = np.unique(values[is_reference & ~np.isnan(values)])
    if len(distinct_values) < 3:
        return values
    low, high = distinct_values[[len(distinct_values) // 20 + 1, -2 - len(distinct_values) // 20]]
    return values.clip(low - 0.5 * (high - low), high + 0.5 * (high - low))


def _estimate_noise(predicted: FloatArray, target: FloatArray, is_reference: BoolArray) -> FloatArray:
    """A robust standard deviation of the residuals, interpolated between bins of the prediction."""
    row_indices = np.flatnonzero(is_reference)
    row_indices = row_indices[np.argsort(predicted[row_indices], kind="stable")]
    magnitudes = np.abs(target - predicted)
    bins = np.array_split(row_indices, np.clip(len(row_indices) // ROWS_PER_NOISE_BIN, 1, MAX_NOISE_BINS))
    levels = [np.median(predicted[members]) for members in bins]
    noises = [np.quantile(magnitudes[members], 0.68) for members in bins]
    resolution = float(np.median(np.diff(np.unique(target[row_indices]))))
    target_std = float(clip_to_bulk(target, is_reference)[row_indices].std())
    floor = max(0.7 * float(np.quantile(magnitudes[row_indices], 0.68)), MIN_NOISE * target_std, 0.3 * resolution)
    return np.maximum(np.interp(predicted, levels, noises), floor)


def _find_typical_rows(y: FloatArray, is_training: BoolArray) -> BoolArray:
    """The training rows without a point mass, such as the zeros of a zero-inflated target, which has no noise."""
    distinct_values, counts = np.unique(y[is_training], return_counts=True)
    is_typical = is_training & (y != distinct_values[counts.argmax()])
    return is_typical if counts.max() > 0.2 * counts.sum() and len(distinct_values) >= MIN_ROWS else is_training


def _fit_expectation(
    x: FloatArray, y: FloatArray, category_counts: Sequence[int], is_training: BoolArray, is_logarithmic: bool
) -> Expectation:
    """Fit on clipped targets; then, if any residual is large, again with those residuals clipped."""
    target, is_reference = _transform(y, is_logarithmic), _find_typical_rows(y, is_training)
    predicted = predict_out_of_sample(x, clip_to_bulk(target, is_training)[:, None], category_counts, is_training)[:, 0]
    noise = _estimate_noise(predicted, target, is_reference)
    is_large = np.abs(target - predicted) > MIN_DEVIATION * noise
    if (is_large & is_training).any():
        clipped = np.where(is_large, predicted + 2 * noise * np.sign(target - predicted), target)
        predicted = predict_out_of_sample(x, clipped[:, None], category_counts, is_training)[:, 0]
        noise = _estimate_noise(predicted, target, is_reference)
    return Expectation(is_logarithmic, predicted, noise)


def _fit_likeliest_expectation(
    x: FloatArray, y: FloatArray, category_counts: Sequence[int], is_training: BoolArray
) -> Expectation:
    """A positive, right-skewed target is also fitted on the logarithmic scale, and the higher likelihood decides."""
    row_indices = np.flatnonzero(is_training)
    values = y[row_indices]
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
    if values.min() <= 0 or high - median < 1.3 * (median - low) or len(np.unique(values)) < MIN_ROWS:
        return _fit_expectation(x, y, category_counts, is_training, is_logarithmic=False)
    if len(values) > MAX_FIT_ROWS:  # a sample chooses the scale, so that all rows are predicted on one only
        sample = row_indices[:: 1 + len(values) // MAX_FIT_ROWS]
        chosen = _fit_likeliest_expectation(x[sample], y[sample], category_counts, is_training[sample])
        return _fit_expectation(x, y, category_counts, is_training, chosen.is_logarithmic)

    def compute_loss(expectation: Expectation) -> float:
        deviations, derivatives = expectation.standardize(values, row_indices)
        return float(np.mean(2.5 * np.log1p(deviations**2 / 4) - np.log(derivatives)))  # Student's t, 4 degrees

    fits = (_fit_expectation(x, y, category_counts, is_training, is_logarithmic) for is_logarithmic in (False, True))
    return min(fits, key=compute_loss)


def _compute_input_uncertainty(x: FloatArray, category_counts: Sequence[int], is_training: BoolArray) -> FloatArray:
    """The minimum noise of each row's prediction, in standard deviations of the target.

    It is positive for a missing input or a rare category, and grows with an input's distance beyond the other rows.
    """
    uncertainty = MIN_NOISE_WITH_UNKNOWN_INPUT * np.isnan(x).any(1)
    for values, category_count in zip(x.T, category_counts, strict=True):
        reference = values[is_training & ~np.isnan(values)]
        if category_count:
            counts = np.bincount(reference.astype(int), minlength=category_count)
            is_rare = counts[np.nan_to_num(values).astype(int)] < MIN_CATEGORY_ROWS
            uncertainty = np.maximum(uncertainty, MIN_NOISE_WITH_UNKNOWN_INPUT * is_rare)
        elif len(reference) >= MIN_ROWS:
            low, high = np.partition(reference, [2, len(reference) - 3])[[2, -3]]
            distances = np.maximum(values - high, low - values)
            uncertainty = np.fmax(uncertainty, distances / (high - low) - 0.25 if low < high else 1e6 * (distances > 0))
    return uncertainty


def _find_supported_rows(
    x: FloatArray, category_counts: Sequence[int], deviations: FloatArray, is_error: BoolArray, is_visible: BoolArray
) -> BoolArray:
    """A mask of the rows in a region of the inputs where most rows in `is_visible` deviate alike.

    A region holds the rows that are at least as extreme as an error, or share its category, in one or two columns.
    """
    from scipy.special import bdtrc

    is_supported = np.zeros(len(x), bool)
    is_large = is_visible & (np.abs(deviations) > MIN_DEVIATION)
    stride = 1 + len(x) // (2 * MAX_FIT_ROWS)
    row_indices = np.flatnonzero(is_large | (is_visible & (np.arange(len(x)) % stride == 0)))
    weights = np.where(is_large[row_indices], 1, stride).astype(np.float32)
    sample, is_category = x[row_indices], np.array(category_counts) > 0
    centers = np.nan_to_num(sample).mean(0)
    for row in np.flatnonzero(is_error & is_visible):
        if is_supported[row]:
            continue
        is_beyond = np.where(x[row] > centers, sample >= x[row], sample <= x[row])
        members = np.where(is_category, sample == x[row], is_beyond) & (row_indices != row)[:, None]
        members = members[:, np.argsort(members.sum(0), kind="stable")[:MAX_REGION_COLUMNS]].astype(np.float32)
        is_alike = is_large[row_indices] & (deviations[row_indices] / deviations[row] > 0.1) & (row_indices != row)
        sizes, alike_counts = (members.T * weights) @ members, members[is_alike].T @ members[is_alike]
        hypothesis_count = np.count_nonzero(np.triu((sizes > 0) & (sizes <= 2 * is_alike.sum())))
        p_values = bdtrc(
            np.maximum(alike_counts - 1, 0), np.maximum(sizes, 1).astype(int), is_alike.sum() / weights.sum()
        )
        is_region = (
            (alike_counts > 0) & (2 * alike_counts >= sizes) & (p_values * hypothesis_count < REGION_SIGNIFICANCE)
        )
        if is_region.any():
            is_supported[row] = True
            is_supported[row_indices] |= is_alike & (((members @ is_region) * members).sum(1) > 0)
    for is_member in (is_large & (deviations > 0), is_large & (deviations < 0)):
        for candidates in (is_member, is_member & is_error):
            is_supported |= candidates & _is_corner_cluster(x, candidates, is_visible)
    return is_supported


def _is_corner_cluster(x: FloatArray, is_member: BoolArray, is_visible: BoolArray) -> bool:
    """Whether the rows `is_member` are most of a region that is bounded in two columns, too small for chance."""
    members, sample = x[is_member], x[is_visible]
    if len(members) < 2:
        return False
    is_beyond = np.hstack([sample >= members.min(0), sample <= members.max(0)])
    sizes = np.where(is_beyond.sum(0) >= len(members), is_beyond.sum(0), len(sample) + 1)
    size = max(int(np.count_nonzero(is_beyond[:, np.argsort(sizes)[:2]].all(1))), 1)
    expected = (size / len(sample)) ** len(members) * (1 + len(members) * np.log(len(sample) / size))
    return bool(len(members) <= size <= 3 * len(members) and expected * 2 * x.shape[1] ** 2 < REGION_SIGNIFICANCE)


def find_target_errors(
    x: FloatArray, y: FloatArray, category_counts: Sequence[int], is_training: BoolArray
) -> tuple[BoolArray, BoolArray]:
    """Masks of the gross errors in one target `y`, (rows,), and of those that are slipped decimal points.

    The decision on a row in `is_training` depends on no other row's target than those in `is_training`.
    """
    is_training = is_training & ~np.isnan(y)
    distinct_values, counts = np.unique(y[is_training], return_counts=True)
    if counts.sum() < MIN_ROWS or len(distinct_values) < 4:
        return np.zeros(len(y), bool), np.zeros(len(y), bool)
    fitted = _fit_likeliest_expectation(x, y, category_counts, is_training)
    target_std = clip_to_bulk(_transform(y, fitted.is_logarithmic), is_training)[is_training].std()
    noise = np.maximum(fitted.noise, target_std * _compute_input_uncertainty(x, category_counts, is_training))
    expectation = replace(fitted, noise=noise)
    is_error, is_shifted = find_tail_errors(y, expectation.standardize, _find_typical_rows(y, is_training))
    is_error &= ~np.isin(y, distinct_values[counts >= max(5, 0.03 * counts.sum())])
    deviations = expectation.standardize(y, np.arange(len(y)))[0]
    for part, is_visible in ((is_training, is_training), (~is_training & ~np.isnan(y), ~np.isnan(y))):
        if np.count_nonzero(is_error & part) > max(3, MAX_ERROR_FRACTION * np.count_nonzero(part)):
            is_error &= ~part
        elif (is_error & part).any():
            is_error &= ~(part & _find_supported_rows(x, category_counts, deviations, is_error, is_visible))
    return is_error, is_error & is_shifted
