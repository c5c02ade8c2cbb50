"""Groups of rows that their inputs suggest: equal in most columns, or nearly equal."""

from collections.abc import Iterator

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.dependence.statistics import MAX_SAMPLE_ROWS, count_distinct, encode_rows, standardize_columns

ANCHOR_COUNT = 3
MIN_AGREEMENT = 0.6  # of a key column, among the pairs of rows that share the anchor's value
MIN_AGREEMENT_GAIN = 0.3  # over the pairs with adjacent values of the anchor
MIN_JUMP = 0.3  # in standard deviations
MIN_ANCHOR_VALUES_PER_GROUP = 0.25
MIN_CONTINUOUS_VALUES = 20
MAX_DISTANCE_COLUMNS = 24
MAX_PROBE_DISTANCES = 20_000_000
MAX_NEIGHBOR_COUNT = 256
MIN_CLUSTERED_FRACTION = 0.35
GAP_RADIUS_FACTOR = 1.5
MAX_GAP_GROWTH = 1.15  # of the neighbor count over that factor; on a line it is 1.5, and in d dimensions 1.5^d
MAX_RADIUS = 0.5  # in standard deviations, as the RMS over the columns
MAX_DIFFERENCE_RATIO = 2.5


def _count_sample_values(x: FloatArray) -> IndexArray:
    sample = x[np.random.default_rng(0).permutation(len(x))[:MAX_SAMPLE_ROWS]]
    return np.array([count_distinct(column) for column in sample.T])


def _find_key_columns(x: FloatArray, anchor: int) -> IndexArray | None:
    """The columns in which rows with equal values of `anchor` agree; None if rounding explains those equal values.

    Then rows with adjacent values of the anchor are as alike as rows with equal ones. Between specimens, some other
    column jumps.
    """
    order = np.argsort(x[:, anchor], kind="stable")
    gaps = np.diff(x[order, anchor])
    if not (gaps > 0).any():
        return None
    differences = []
    for pairs in (np.flatnonzero(gaps == 0), np.flatnonzero(gaps > 0)):
        sample = pairs[:: 1 + len(pairs) // MAX_SAMPLE_ROWS]
        first, second = np.split(standardize_columns(x[order[np.append(sample, sample + 1)]]), 2)
        differences.append(np.abs(first - second))
    equal_agreement, adjacent_agreement = ((difference == 0).mean(0) for difference in differences)
    is_key = equal_agreement >= MIN_AGREEMENT
    equal_distance, adjacent_distance = (difference.mean(0) for difference in differences)
    has_jump = is_key & (adjacent_distance >= np.maximum(MIN_JUMP, 2.5 * equal_distance))
    has_jump &= equal_agreement - adjacent_agreement >= MIN_AGREEMENT_GAIN
    has_jump[anchor] = False
    return np.flatnonzero(is_key) if has_jump.any() else None


def find_equal_inputs(x: FloatArray, is_categorical: BoolArray) -> Iterator[tuple[IndexArray, IndexArray]]:
    """Yield group codes, each with the key columns in which the rows of a group are equal.

    A specimen's own columns take many values, and rows that share the value of one (the anchor) share the others too.
    A design's factors take few values, so a key that splits the anchor's values into many groups is no specimen.
    """
    value_counts = _count_sample_values(x)
    anchor_count, tried_keys = 0, set()
    for anchor in np.argsort(-value_counts, kind="stable")[:MAX_DISTANCE_COLUMNS]:
        if is_categorical[anchor]:
            continue
        ordered_values = np.sort(x[:, anchor])
        if np.mean(ordered_values[1:] == ordered_values[:-1]) < MIN_CLUSTERED_FRACTION / 2:
            continue
        key = _find_key_columns(x, anchor)
        if key is not None and tuple(key) not in tried_keys:
            tried_keys.add(tuple(key))
            groups = encode_rows(x[:, key])
            if count_distinct(x[:, anchor]) >= MIN_ANCHOR_VALUES_PER_GROUP * (groups.max() + 1):
                yield groups, key
        anchor_count += 1
        if anchor_count == ANCHOR_COUNT:
            return


def _scale_by_quantiles(x: FloatArray) -> FloatArray:
    """Divide by a robust estimate of the standard deviation. A missing value becomes the median."""
    low, median, high = np.nanquantile(x[:: 1 + len(x) // MAX_SAMPLE_ROWS], [0.02, 0.5, 0.98], axis=0)
    return np.clip(np.nan_to_num((x - median) * (3.7 / np.where(high > low, high - low, np.inf))), -1e3, 1e3)


def _find_probe_neighbors(points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """For a sample of rows: the sorted distances to their nearest neighbors, and the differences from the nearest."""
    probe_count = int(np.clip(MAX_PROBE_DISTANCES // len(points), 32, 200))
    probes = np.random.default_rng(0).permutation(len(points))[:probe_count]
    neighbor_count = min(MAX_NEIGHBOR_COUNT, len(points) // 4)
    norms, distances, nearest = (points**2).sum(1), [], []
    for batch in np.array_split(probes, max(len(probes) // 16, 1)):
        for probe, squares in zip(batch, -2 * points[batch] @ points.T + norms, strict=True):
            squares[probe] = np.inf
            nearest.append(squares.argmin())
            distances.append(np.sort(np.partition(squares, neighbor_count)[:neighbor_count]) + norms[probe])
    return np.sqrt(np.maximum(distances, 0)), np.abs(points[probes] - points[nearest])


def _estimate_resolution(points: FloatArray) -> float:
    """The step to which a typical column is rounded."""
    gaps = np.diff(np.sort(points[:: 1 + len(points) // MAX_SAMPLE_ROWS], axis=0), axis=0)
    steps = [np.quantile(column[column > 0], 0.1) if column.any() else 0.0 for column in gaps.T]
    return float(np.quantile(steps, 0.5, method="higher"))


def _find_gap_radius(distances: FloatArray, points: FloatArray) -> float | None:
    """A radius that holds neighbors of many rows, and beyond which hardly any more follow; None without such a gap."""
    best_radius, best_count = None, 0
    radii = np.geomspace(1e-4, MAX_RADIUS * np.sqrt(points.shape[1]), 60)
    for radius in radii[radii >= 2 * _estimate_resolution(points)]:  # rounding leaves gaps at smaller radii
        is_neighbor = distances <= radius
        if is_neighbor[:, -1].mean() > 0.1:
            break
        count = int(is_neighbor.sum())
        is_gap = (distances <= GAP_RADIUS_FACTOR * radius).sum() <= MAX_GAP_GROWTH * count
        if is_gap and is_neighbor[:, 0].mean() >= MIN_CLUSTERED_FRACTION and count > 1.02 * best_count:
            best_radius, best_count = float(radius), count
    return best_radius


def _find_linked_clusters(points: FloatArray, radius: float) -> IndexArray:
    """Single-linkage clusters of the points that lie within `radius` of each other."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    codes = encode_rows(points)
    distinct = points[np.unique(codes, return_index=True)[1]]
    _, neighbors = KDTree(distinct, balanced_tree=False).query(distinct, k=12, eps=0.5, distance_upper_bound=radius)
    sources, ranks = np.nonzero(neighbors < len(distinct))
    links = coo_array((np.ones(len(sources), bool), (sources, neighbors[sources, ranks])), shape=(len(distinct),) * 2)
    return connected_components(links, directed=False)[1][codes]


def find_near_duplicates(x: FloatArray, is_categorical: BoolArray) -> tuple[IndexArray, IndexArray] | None:
    """Group codes of tight clusters in the continuous inputs, with the columns in which they are tight.

    Where all those columns show no clusters, the ones in which nearest neighbors differ most are left out, since a
    specimen may be measured under several conditions.
    """
    is_continuous = ~is_categorical & (_count_sample_values(x) >= MIN_CONTINUOUS_VALUES)
    columns = np.flatnonzero(is_continuous)[:MAX_DISTANCE_COLUMNS]
    while len(columns) > 1:
        points = _scale_by_quantiles(x[:, columns])
        distances, differences = _find_probe_neighbors(points)
        if radius := _find_gap_radius(distances, points):
            return _find_linked_clusters(points, 1.2 * radius), columns
        typical_differences = np.quantile(differences, 0.4, axis=0)
        is_tight = typical_differences <= MAX_DIFFERENCE_RATIO * np.sort(typical_differences)[1]
        if is_tight.all():
            break
        columns = columns[is_tight]
    return None
