"""Natural bounds of a numeric target, inferred from its values.

There are two kinds of evidence: the values pile up at the bound, or the noise shrinks towards it. Values that are
merely positive are no evidence. Each test is written for a lower bound; an upper bound is the lower bound of -y.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from structsearch.array_types import FloatArray

SIGNIFICANCE_LEVEL = 1e-3
MIN_Z_SCORE = 3.1  # one-sided, at SIGNIFICANCE_LEVEL
MIN_TIED_ROWS = 5
MIN_TIED_FRACTION = 0.01
NEIGHBOUR_COUNT = 3  # the distinct values whose frequencies are compared with the extreme value's
EDGE_FRACTION = 0.05  # of the distance from a bound to the 90th percentile: the band in which values can pile up
MAX_RELATIVE_DISTANCE = 0.3  # of the nearest value from a bound, over the median's; further away, noise is no evidence
MIN_NOISE_ROWS = 40
MAX_NOISE_RATIO = 0.75  # the noise in the rows nearest to a bound, over that in the middle rows
SCALE_ENDS = (1.0, 100.0)  # of fractions and percentages


class Bound(NamedTuple):
    value: float
    reason: str


def _is_binomial_excess(count: int, total: int, probability: float) -> bool:
    return bool(bdtrc(count - 1, total, probability) < SIGNIFICANCE_LEVEL)


def _count_tied_minimum(values: FloatArray, is_conventional: bool) -> int:
    """Return the number of rows at the minimum if they form a point mass there, and else 0.

    Replicates and rounding tie the other values too, so the minimum must be significantly more frequent than its
    neighbors. At a conventional bound, such as 0 for counts, a frequency of the same order is sufficient.
    """
    counts = np.unique(values, return_counts=True)[1]
    if len(counts) < 2 or counts[0] < max(MIN_TIED_ROWS, MIN_TIED_FRACTION * len(values)):
        return 0
    count, neighbor_count = int(counts[0]), int(counts[1 : 1 + NEIGHBOUR_COUNT].max())
    if is_conventional:
        return count if 5 * count >= counts[1] else 0
    return count if _is_binomial_excess(count, count + neighbor_count, 0.6) else 0


def _is_dense_at_bound(distances: FloatArray) -> bool:
    """Whether the density is highest next to the bound, as that of an exponential distribution is."""
    band_width = EDGE_FRACTION * np.quantile(distances, 0.9)
    near_count = int(np.count_nonzero(distances < band_width))
    is_reached = distances.min() < 0.2 * band_width
    return bool(is_reached) and _is_binomial_excess(near_count, len(distances), 1.5 * EDGE_FRACTION)


def _is_noise_shrinking(distances: FloatArray, predicted_distances: FloatArray) -> bool:
    """Test the rank correlation of the absolute residuals with the predictions, in the rows on the bound's side."""
    order = np.argsort(predicted_distances, kind="stable")[: int(0.7 * len(distances))]
    residual_sizes = np.abs(distances - predicted_distances)[order]
    ranks = np.argsort(np.argsort(residual_sizes))
    z_score = np.corrcoef(np.arange(len(order)), ranks)[0, 1] * np.sqrt(len(order) - 1)
    nearest, _, _, middle = np.array_split(residual_sizes, 4)
    return bool(z_score > MIN_Z_SCORE and nearest.mean() < MAX_NOISE_RATIO * middle.mean())


def _infer_lower_bound(
    values: FloatArray, conventional_bound: float | None, predict: Callable[[], FloatArray]
) -> Bound | None:
    """`conventional_bound` is the nearest conventional bound at or below the values, if there is one."""
    minimum = float(values.min())
    if tied_count := _count_tied_minimum(values, minimum == conventional_bound):
        return Bound(minimum, f"{tied_count:,} of {len(values):,} rows are at")
    if conventional_bound is None:
        return None
    distances = values - conventional_bound
    if not distances.min() < MAX_RELATIVE_DISTANCE * np.median(distances):
        return None
    if _is_dense_at_bound(distances):
        return Bound(conventional_bound, "the values pile up towards")
    if len(values) >= MIN_NOISE_ROWS and _is_noise_shrinking(distances, predict() - conventional_bound):
        return Bound(conventional_bound, "the noise shrinks towards")
    return None


def infer_bounds(values: FloatArray, predict: Callable[[], FloatArray]) -> tuple[Bound | None, Bound | None]:
    """Return the lower and the upper bound of `values`, which hold no NaN; None where there is no evidence.

    `predict` returns an out-of-sample prediction of each value. It is called only if the noise must be tested.
    """
    minimum, maximum = values.min(), values.max()
    low, high = (0.0 if minimum >= 0 else None), (0.0 if maximum <= 0 else None)
    if minimum >= 0:
        high = next((end for end in SCALE_ENDS if maximum <= end), None)
    lower = _infer_lower_bound(values, low, predict)
    upper = _infer_lower_bound(-values, None if high is None else -high, lambda: -predict())
    return lower, upper and upper._replace(value=0.0 - upper.value)
