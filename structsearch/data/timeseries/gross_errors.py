"""Gross errors among the readings of one column of a series.

A reading's reference is the median of the three observed readings before it, and its deviation is its distance from
that reference. A reading is a gross error if it is:

    a sentinel code          one of SENTINEL_CODES, outside the column's [low, high]
    a decimal shift          its deviation exceeds `max_deviation`, a power of ten brings it close to the reference,
                             and the series returns within two readings or ends before that
    an isolated spike        its deviation exceeds SPIKE_FACTOR · `max_deviation`, and the next two readings return

So a lasting step is never an error, and neither is a jump in the last reading that no power of ten explains. The rule
needs only four constants for each column, so the exports apply it too.
"""

from enum import IntEnum
from typing import TypedDict

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.outliers import find_decimal_shifts

SENTINEL_CODES = (
    *(sign * code for code in (99.0, 999.0, 9999.0, 99999.0, 999999.0, 9999999.0) for sign in (-1, 1)),
    *(sign * code for code in (99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 99999.9) for sign in (-1, 1)),
    *(sign * code for code in (6999.0, 7777.0, 7999.0, 8888.0, 32767.0, 1e20, 1e30, 9.9e37) for sign in (-1, 1)),
    *(-999.25, -32768.0, 65535.0),
)
SPIKE_FACTOR = 2.0
RETURN_FRACTION = 0.25  # of a reading's deviation: a later one this close, and within max_deviation, has returned
DECIMAL_TOLERANCE_FRACTION = 0.35  # of the reference; near zero, a power of ten would explain any jump
TAIL_GAP_FACTOR = 1.5  # the minimum ratio of an error's deviation to the largest deviation of a valid reading
MIN_DEVIATION_COUNT = 12
MAX_SPIKE_FRACTION = 0.01  # of the readings; more frequent spikes are a property of the series
NO_LIMIT = 1e300  # finite, since JSON has no infinity


class ErrorKind(IntEnum):
    NONE = 0
    SENTINEL = 1
    DECIMAL_SHIFT = 2
    SPIKE = 3


class ReadingLimits(TypedDict):
    low: float
    high: float
    tolerance: float  # the largest deviation that ordinary noise explains
    max_deviation: float


NO_LIMITS = ReadingLimits(low=-NO_LIMIT, high=NO_LIMIT, tolerance=0.0, max_deviation=NO_LIMIT)


def classify_readings(values: FloatArray, limits: ReadingLimits) -> IndexArray:
    """Return the ErrorKind of each of one series' `values`, which are in time order and NaN where missing."""
    kinds = np.zeros(len(values), int)
    kinds[_is_sentinel(values, limits["low"], limits["high"])] = ErrorKind.SENTINEL
    indices = np.flatnonzero(~np.isnan(values) & (kinds == ErrorKind.NONE))
    readings = values[indices]
    references = _compute_references(readings)
    deviations = np.abs(readings - references)
    if not (is_far := deviations > limits["max_deviation"]).any():
        return kinds
    padded = np.append(readings, [np.nan, np.nan])
    radius = np.minimum(RETURN_FRACTION * deviations, limits["max_deviation"])
    # A comparison with NaN is false, so past the end the next reading does not return, and the second one does.
    next_returns = np.abs(padded[1:-1] - references) < radius
    second_returns = ~(np.abs(padded[2:] - references) >= radius)
    tolerance = np.minimum(limits["tolerance"], DECIMAL_TOLERANCE_FRACTION * np.abs(references))
    is_shifted = is_far & (find_decimal_shifts(readings, references, tolerance) != 0) & (next_returns | second_returns)
    is_spike = next_returns & second_returns & (deviations > SPIKE_FACTOR * limits["max_deviation"])
    kinds[indices[is_spike]] = ErrorKind.SPIKE
    kinds[indices[is_shifted]] = ErrorKind.DECIMAL_SHIFT
    return kinds


def fit_reading_limits(series: list[FloatArray]) -> ReadingLimits:
    """Fit one column's limits to its training values, one array per series, which may contain errors."""
    values = np.concatenate(series)
    regular_values = values[~np.isnan(values) & ~np.isin(values, SENTINEL_CODES)]
    if len(regular_values) < MIN_DEVIATION_COUNT:
        return NO_LIMITS
    limits = NO_LIMITS | _fit_sentinel_range(regular_values)
    series = [array[~np.isnan(array) & ~_is_sentinel(array, limits["low"], limits["high"])] for array in series]
    deviations = np.nan_to_num(np.concatenate([np.abs(array - _compute_references(array)) for array in series]))
    if np.count_nonzero(deviations) < MIN_DEVIATION_COUNT:
        return limits
    # The ratio of two quantiles measures the tail's weight. The limit is about 4 standard deviations for a normal
    # distribution, 15 for an exponential one, and unattainable for a Cauchy distribution.
    central_quantile, upper_quantile = np.quantile(deviations[deviations > 0], [0.6, 0.9]).tolist()
    ratio = min(max(upper_quantile / central_quantile, 2.0), 20.0)
    limits["tolerance"], limits["max_deviation"] = upper_quantile * ratio, upper_quantile * ratio**ratio / 1.5
    kinds = np.concatenate([classify_readings(array, limits) for array in series])
    if np.count_nonzero(kinds == ErrorKind.SPIKE) > max(3, MAX_SPIKE_FRACTION * len(kinds)):
        kinds[kinds == ErrorKind.SPIKE] = ErrorKind.NONE
    while (min_limit := TAIL_GAP_FACTOR * float(deviations[kinds == ErrorKind.NONE].max())) > limits["max_deviation"]:
        limits["max_deviation"] = min_limit
        kinds = np.concatenate([classify_readings(array, limits) for array in series])
    return limits


def _fit_sentinel_range(regular_values: FloatArray) -> ReadingLimits:
    """Return the range in which a sentinel code may be a measurement, trimming extreme values as possible typos."""
    trimmed_count = 1 + len(regular_values) // 100
    sorted_values = np.sort(regular_values)
    low, high = float(sorted_values[trimmed_count]), float(sorted_values[-1 - trimmed_count])
    tail_length = high - float(np.median(sorted_values))
    lower_limit = min(low - (high - low), 0.0) if sorted_values[0] < 0 else 0.0
    return NO_LIMITS | {"low": lower_limit, "high": high + max(high - low, 4 * tail_length)}


def _is_sentinel(values: FloatArray, low: float, high: float) -> np.ndarray:
    return ((values < low) | (values > high)) & np.isin(values, SENTINEL_CODES)


def _compute_references(readings: FloatArray) -> FloatArray:
    """Return each reading's reference. The first three share their median; with fewer than three, all are NaN."""
    if len(readings) < 3:
        return np.full(len(readings), np.nan)
    first, second, third = readings[:-2], readings[1:-1], readings[2:]
    smaller, larger = np.minimum(first, second), np.maximum(first, second)
    medians: FloatArray = third.clip(smaller, larger)
    return medians[np.maximum(np.arange(len(readings)) - 3, 0)]
