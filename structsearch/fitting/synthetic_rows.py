"""Synthetic input rows near the real ones, for a teacher to label.

Each comes from a real row and one of its nearest neighbors, as in MUNGE (Buciluă and others, 2006). Its continuous
values are either interpolated between the two rows, or swapped and jittered; its discrete values are swapped.
"""

from collections.abc import Sequence

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.encoding import ColumnStatistics, Encoding

NEIGHBOR_COUNT = 20
SEARCH_BLOCK_ROWS = 1500  # neighbors are found within random blocks of rows, so that the cost is linear
MAX_SOURCE_ROWS = 12_000
MAX_DISCRETE_VALUES = 10
SWAP_PROBABILITY = 0.3
INTERPOLATION_RANGE = (-0.3, 0.9)  # as a fraction of the way to the neighbor
JITTER = 0.5  # its standard deviation, as a fraction of the difference to the neighbor


def _find_neighbors(points: FloatArray) -> IndexArray:
    """Return the indices, (rows, neighbors), of each row's nearest rows in its block, itself included."""
    block_count = -(-len(points) // SEARCH_BLOCK_ROWS)
    count = min(NEIGHBOR_COUNT + 1, len(points) // block_count)
    neighbors = []
    for indices in np.array_split(np.arange(len(points)), block_count):
        block = points[indices]
        distances = block @ (-2 * block.T) + np.square(block).sum(1)
        neighbors.append(indices[np.argpartition(distances, count - 1, axis=1)[:, :count]])
    return np.concatenate(neighbors)


def generate_synthetic_rows(
    x: FloatArray,
    statistics: Sequence[ColumnStatistics],
    importances: FloatArray,
    row_count: int,
    rng: np.random.Generator,
    row_weights: FloatArray | None = None,
) -> FloatArray:
    """Return `row_count` rows like those of `x`, within each column's range.

    Args:
        x: The real rows, (rows, columns).
        statistics: Of each column.
        importances: Each column's weight in the squared distance between rows.
        row_count: The number of rows to generate.
        rng: The source of all random choices.
        row_weights: How often each real row is the origin of a synthetic one; None for equally often.
    """
    source_indices = rng.permutation(len(x))[:MAX_SOURCE_ROWS]
    x = x[source_indices]
    probabilities = None if row_weights is None else row_weights[source_indices] / row_weights[source_indices].sum()
    used = np.flatnonzero(importances).tolist()
    encoding = Encoding.from_statistics(statistics, "compressed", columns=used)
    scales = np.sqrt(importances[[feature.column for feature in encoding.features]]).astype(np.float32)
    neighbors = _find_neighbors(encoding.apply(x, np.float32).T * scales)
    origins = rng.choice(len(x), row_count, p=probabilities)
    first, second = x[origins], x[neighbors[origins, rng.integers(neighbors.shape[1], size=row_count)]]
    swapped = np.where(rng.random(first.shape, np.float32) < SWAP_PROBABILITY, second, first)
    difference, half = second - first, row_count // 2
    moved = np.concatenate(
        [
            first[:half] + rng.uniform(*INTERPOLATION_RANGE, (half, 1)) * difference[:half],
            swapped[half:] + JITTER * rng.standard_normal(first[half:].shape, np.float32) * difference[half:],
        ]
    )
    moved.clip(np.fmin.reduce(x), np.fmax.reduce(x), out=moved)
    is_discrete = [
        column.category_fractions is not None or len(np.unique(column.quantiles)) <= MAX_DISCRETE_VALUES
        for column in statistics
    ]
    return np.where(is_discrete | np.isnan(moved), swapped, moved)
