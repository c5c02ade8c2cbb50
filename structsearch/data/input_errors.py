"""Gross errors in an input column: values that are isolated from the others, and that no target confirms."""

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.sentinels import MIN_CONTINUOUS_VALUES
from structsearch.data.tails import SHIFT_PRIORS, find_tail_errors

MAX_ERROR_FRACTION = 0.05  # more isolated values are a second mode of the column
MIN_GAP = 0.5  # between an error and the true values, as a fraction of their range
MIN_DISTANCE = 1.0  # likewise, for an error that no slipped decimal point explains
MIN_DISTANCE_FROM_LEVELS = 8.0  # the same in a column with a few common levels
MIN_DISTANCE_IN_LONG_TAIL = 2.0  # the same on the long side of a skewed column
LONG_TAIL_RATIO = 1.2  # of that side's extent from the median to the other's
MAX_RARE_FRACTION = 0.01  # of the rows; a more frequent value is a level
SHIFT_FACTORS = 10.0 ** np.array(list(SHIFT_PRIORS))
EXTREME_TARGET_QUANTILE = 0.02
REPEAT_ROW_COUNT = 500  # for each, two typos may have one value
HILL_VALUE_COUNT = 10
SHIFT_SIGNIFICANCE = 0.001


def _compute_relative_distances(values: FloatArray, bulk: FloatArray) -> FloatArray:
    """How far each value lies beyond the sorted `bulk`, as a fraction of its range; negative inside it."""
    return np.maximum(values - bulk[-1], bulk[0] - values) / (bulk[-1] - bulk[0])


def _find_isolated_values(values: FloatArray, distinct_values: FloatArray) -> BoolArray:
    """A mask of the values beyond a gap of MIN_GAP in either tail of the sorted `distinct_values` values."""
    tail_count = max(1, int(2 * MAX_ERROR_FRACTION * len(distinct_values)))
    low, high = distinct_values[tail_count], distinct_values[-1 - tail_count]
    upper, lower = distinct_values[-1 - tail_count :], distinct_values[tail_count::-1]
    upper_gaps = np.flatnonzero(np.diff(upper) > MIN_GAP * (upper[:-1] - low))
    lower_gaps = np.flatnonzero(-np.diff(lower) > MIN_GAP * (high - lower[:-1]))
    high, low = upper[upper_gaps.min(initial=tail_count)], lower[lower_gaps.min(initial=tail_count)]
    return (values > high + MIN_GAP * (high - low)) | (values < low - MIN_GAP * (high - low))


def _find_confirmed_rows(
    values: FloatArray, y: FloatArray, is_suspect: BoolArray, is_reference: BoolArray
) -> BoolArray:
    """A mask of the rows with a target that is extreme too, in the direction in which the input moves it."""
    is_confirmed = np.zeros(len(values), bool)
    for target in y.T:
        is_usable = is_reference & ~is_suspect & ~np.isnan(target)
        if np.count_nonzero(is_usable) < 3:
            continue
        minimum, low, high, maximum = np.quantile(
            target[is_usable], [0, EXTREME_TARGET_QUANTILE, 1 - EXTREME_TARGET_QUANTILE, 1]
        )
        offsets = values - values[is_usable].mean()
        direction = offsets * np.mean(offsets[is_usable] * target[is_usable].clip(low, high))
        is_confirmed |= np.where(direction > 0, target > high, target < low) | (target > maximum) | (target < minimum)
    return is_confirmed


def _compute_tail_probabilities(values: FloatArray, bulk: FloatArray) -> FloatArray:
    """For `values` beyond the sorted distinct `bulk`: the chance of so large a gap under its Pareto tail (Hill)."""
    center, count = np.median(bulk), min(HILL_VALUE_COUNT, len(bulk) // 4)
    probabilities = np.ones(len(values))
    for sign, tail in ((1, bulk[-1 - count :] - center), (-1, center - bulk[count::-1])):
        ratios = sign * (values - center) / tail[-1]
        excess = np.log(ratios.clip(1))
        probabilities = np.minimum(probabilities, (1 + excess / np.log(tail[1:] / tail[0]).sum()) ** -count)
    return probabilities


def _find_continuous_errors(
    values: FloatArray, is_reference: BoolArray, distinct_values: FloatArray, counts: IndexArray
) -> tuple[BoolArray, BoolArray]:
    """Masks of the errors in a column with many `distinct_values` values, and of the slipped decimal points."""
    is_suspect = _find_isolated_values(values, distinct_values)
    if not is_suspect.any():
        return is_suspect, is_suspect
    center = np.median(values[is_reference])
    scale = 1.5 * np.median(np.abs(values[is_reference & (values != center)] - center))

    def standardize(candidates: FloatArray, row_indices: IndexArray) -> tuple[FloatArray, FloatArray]:
        return (candidates - center) / scale, np.full(len(row_indices), 1 / scale)

    is_error, is_shifted = find_tail_errors(values, standardize, is_reference)
    bulk, suspects = np.unique(values[is_reference & ~is_suspect]), values[is_suspect]
    shifted = suspects[:, None] / SHIFT_FACTORS
    fits_bulk = ((shifted >= bulk[0]) & (shifted <= bulk[-1])).any(1)
    probabilities = _compute_tail_probabilities(suspects, bulk)
    is_shifted[is_suspect] |= fits_bulk & (probabilities < SHIFT_SIGNIFICANCE)
    is_suspect[is_suspect.copy()] = probabilities < max(SHIFT_SIGNIFICANCE, 0.5 / len(bulk))
    is_distant = _compute_relative_distances(values, bulk) > MIN_DISTANCE
    extents = np.abs(bulk[[0, -1]] - center)
    is_upper_long, is_lower_long = extents[::-1] > LONG_TAIL_RATIO * extents
    is_in_long_tail = np.where(values > center, is_upper_long, is_lower_long)
    accepted_values = np.sort(values[is_reference & ~is_suspect])  # a long tail goes on beyond its first gap
    is_suspect &= ~is_in_long_tail | (_compute_relative_distances(values, accepted_values) > MIN_DISTANCE_IN_LONG_TAIL)
    is_repeated = np.isin(
        values, distinct_values[counts > 1 + counts.sum() // REPEAT_ROW_COUNT]
    )  # typos rarely coincide
    return is_suspect & ~is_repeated & (is_shifted | (is_error & is_distant)), is_shifted


def _find_discrete_errors(
    values: FloatArray, distinct_values: FloatArray, counts: IndexArray
) -> tuple[BoolArray, BoolArray]:
    """Masks of the errors and of the slipped decimal points, in a column with a few levels, such as a design's factor.

    An error is a rare value far from the levels, with no rare true value in between, as the tail of a count has.
    """
    is_level = counts > max(1, MAX_RARE_FRACTION * counts.sum())
    levels = distinct_values[is_level]
    if len(levels) < 2 or counts[~is_level].sum() > max(1, MAX_ERROR_FRACTION * counts.sum()):
        return np.zeros(len(values), bool), np.zeros(len(values), bool)
    distances = _compute_relative_distances(values, levels)
    is_shifted = distances > np.where(values > levels[-1], MIN_DISTANCE, MIN_GAP)
    shifted = values[is_shifted, None, None] / SHIFT_FACTORS[:, None]
    is_shifted[is_shifted] = np.isclose(shifted, levels, rtol=1e-9, atol=0).any((1, 2))
    is_error = is_shifted | (distances > MIN_DISTANCE_FROM_LEVELS)
    is_stray = (distances > 0) & ~is_error & np.isin(values, distinct_values)
    return is_error & ~(is_stray.any() & (distances < MIN_DISTANCE_FROM_LEVELS)), is_shifted


def find_input_errors(values: FloatArray, y: FloatArray, is_training: BoolArray) -> tuple[BoolArray, BoolArray]:
    """Masks of the gross errors among one input's `values`, and of those that are slipped decimal points.

    `y`, (rows, targets), holds the numeric targets. Only the rows in `is_training` shape the decision on other rows.
    """
    is_reference = is_training & ~np.isnan(values)
    distinct_values, counts = np.unique(values[is_reference], return_counts=True)
    is_error, is_shifted = _find_discrete_errors(values, distinct_values, counts)
    if len(distinct_values) >= MIN_CONTINUOUS_VALUES:
        masks = _find_continuous_errors(values, is_reference, distinct_values, counts)
        is_error, is_shifted = is_error | masks[0], is_shifted | masks[1]
    if is_error.any():
        is_error = is_error & (values != 0) & ~_find_confirmed_rows(values, y, is_error, is_reference)
        is_error &= is_training | ~np.isin(values, values[is_training & ~is_error])
        for part in (is_training, ~is_training):
            if np.count_nonzero(is_error & part) > max(3, MAX_ERROR_FRACTION * np.count_nonzero(part)):
                is_error &= ~part
    return is_error, is_error & is_shifted
