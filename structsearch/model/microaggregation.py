"""Summaries of rows that can be stored in a model file without disclosing a row (microaggregation).

The rows are partitioned into disjoint clusters of at least MIN_CLUSTER_ROWS. What is stored depends on a cluster only
through its mean, its covariance and the frequencies of each discrete column's values.
"""

import math

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray

MIN_CLUSTER_ROWS = 5
MIN_SQUARED_RADIUS_RATIO = 0.25  # to the widest cluster's, of those that are bisected in one pass


def partition_rows(points: FloatArray, max_count: int, radius: float = 0.0) -> list[IndexArray]:
    """Return the row indices of each cluster. The widest are bisected until all are within `radius` of their means.

    A cluster is cut across its axis of largest variance, where the sum of squares between the two parts is largest.
    """
    order, starts = np.arange(len(points)), np.zeros(1, int)  # the rows by cluster, and where each cluster starts
    positions = np.arange(len(points))
    while len(starts) < max_count:
        sizes, members = np.diff(starts, append=len(points)), points[order]
        labels = np.repeat(np.arange(len(starts)), sizes)
        centered = members - (np.add.reduceat(members, starts) / sizes[:, None])[labels]
        squares = centered**2
        squared_radii = np.maximum.reduceat(squares.sum(1), starts) * (sizes >= 2 * MIN_CLUSTER_ROWS)
        widest = np.argsort(-squared_radii, kind="stable")[: max_count - len(starts)]
        widest = widest[squared_radii[widest] > max(radius**2, MIN_SQUARED_RADIUS_RATIO * squared_radii.max())]
        if not len(widest):
            break
        values = centered[positions, np.add.reduceat(squares, starts).argmax(1)[labels]]
        permutation = np.argsort(labels + values / (3 * np.abs(values).max()), kind="stable")
        order, left_sizes = order[permutation], positions + 1 - starts[labels]
        right_sizes = sizes[labels] - left_sizes
        gains = values[permutation].cumsum() ** 2 / np.maximum(left_sizes * right_sizes, 1)  # each cluster sums to 0
        gains[np.minimum(left_sizes, right_sizes) < MIN_CLUSTER_ROWS] = -1
        best_positions = np.flatnonzero(gains == np.maximum.reduceat(gains, starts)[labels])
        starts = np.union1d(starts, best_positions[np.searchsorted(best_positions, starts[widest])] + 1)
    return np.split(order, starts[1:])


def draw_synthetic_rows(
    x: FloatArray, clusters: list[IndexArray], is_discrete: BoolArray, row_count: int, rng: np.random.Generator
) -> FloatArray:
    """Return `row_count` rows: one from the cluster of each of the first `row_count` rows of `x`, in random order.

    Continuous columns are jointly normal with the cluster's mean and covariance, so linear relations among them hold.
    Discrete values and missing cells are drawn from the cluster for each column independently.
    """
    filled = _fill_missing_cells(x, rng)
    blocks = []
    for indices in clusters:
        count, means = np.count_nonzero(indices < row_count), filled[indices].mean(0)
        coefficients = rng.standard_normal((count, len(indices))) / math.sqrt(len(indices))
        continuous = means + coefficients @ (filled[indices] - means)
        resampled = np.take_along_axis(x, rng.choice(indices, continuous.shape), axis=0)
        blocks.append(np.where(is_discrete | np.isnan(resampled), resampled, continuous))
    rows = rng.permutation(np.vstack(blocks))
    rows[:, np.isfinite(x).sum(0) < MIN_CLUSTER_ROWS] = np.nan
    return rows


def _fill_missing_cells(x: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Draw from each column's normal distribution, so that no cluster's moments are those of one or two values."""
    filled, is_missing = x.copy(), np.isnan(x)
    for column in np.flatnonzero(is_missing.any(0) & ~is_missing.all(0)):
        rows = is_missing[:, column]
        observed = x[~rows, column]
        filled[rows, column] = rng.normal(observed.mean(), observed.std(), rows.sum())
    return filled
