"""Estimates the `Support` of a table's inputs.

Subspaces are proposed by a chi-squared test of independence on each pair of inputs: the most dependent pairs, and the
connected components of all dependent pairs. A subspace is kept only if shuffling its columns moves rows outside it.
So independent inputs and factorial designs get no neighborhood. The radii come from the distances of held-out rows.
"""

import hashlib
import math
from statistics import NormalDist

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.dataset import Dataset
from structsearch.data.schema import Schema
from structsearch.model.microaggregation import draw_synthetic_rows, partition_rows
from structsearch.model.support import (
    MAX_Z_SCORE,
    Ellipsoid,
    Neighborhood,
    QuantizedRows,
    Support,
    compute_squared_distances,
)

MAX_ROWS, MAX_QUERY_ROWS, MIN_ROWS = 2000, 500, 8
MAX_COLUMNS = 100
MAX_REFERENCE_ROWS, MIN_REFERENCE_ROWS, MAX_REFERENCE_CELLS = 500, 150, 30_000
MAX_REFERENCE_CLUSTERS = 100
MAX_CATEGORIES = 12
CATEGORY_DISTANCE = 5.0  # between consecutive category codes, in standard deviations
MAX_MISSING_FRACTION = 0.2
FOLD_COUNT = 10

BIN_COUNT = 4
SIGNIFICANCE = 0.01  # for all pairs together
MAX_PAIRS, MAX_COMPONENTS = 8, 12
MAX_PROTOTYPES, MAX_PROTOTYPE_CELLS = 256, 4096
MIN_RADIUS = 0.05
MIN_INNER_FRACTION, MIN_OUTER_FRACTION = 0.25, 0.05  # of the shuffled rows; a neighborhood must exclude one of the two
INNER_QUANTILE, OUTER_QUANTILE = 0.9, 0.995  # of the distances to the nearest other row
OUTER_MARGIN = 1.25

ELLIPSOID_QUANTILE, ELLIPSOID_MARGIN = 0.99, 1.1
SMALL_SAMPLE_ROWS = 10
RIDGE = 1e-4
MAX_DESIGN_LEVELS = 7
MAX_FLAT_KURTOSIS = 2.3  # a uniform distribution has 1.8, and a normal one 3
CORNER_Z_SQUARED = 3.6  # the end of a uniform distribution has z² = 3; the rest allows for sampling error


def fit_support(schema: Schema, dataset: Dataset) -> Support:
    """Describe the rows of `dataset`. Groups, or blocks of ordered rows, are held out together to set the radii."""
    rng = np.random.default_rng(0)
    indices = rng.permutation(len(dataset))[:MAX_ROWS]
    x = dataset.x[indices]
    groups = indices * FOLD_COUNT // len(dataset) if dataset.is_ordered else dataset.groups[indices]
    columns = _select_columns(schema, x)
    is_category = np.array([schema.inputs[column].categories is not None for column in columns], bool)
    values = x[:, columns]
    scales = np.where(is_category, 1 / CATEGORY_DISTANCE, np.nanstd(values, 0))
    scaling = np.array([np.fmin.reduce(values), np.fmax.reduce(values), np.nanmean(values, 0), scales])
    z = (values - scaling[2]) / scales
    reference = QuantizedRows.from_rows(_synthesize_reference_rows(schema, x, np.nan_to_num(z)))
    if len(columns) < 2:
        return Support(reference, columns, scaling, None, ())
    subspaces = _propose_subspaces(z, is_category)
    neighborhoods = [neighborhood for axes in subspaces if (neighborhood := _fit_neighborhood(z, axes, groups, rng))]
    ellipsoid = _fit_ellipsoid(z, is_category, groups, is_correlated=bool(subspaces or schema.linear_constraints))
    return Support(reference, columns, scaling, ellipsoid, tuple(neighborhoods))


def _synthesize_reference_rows(schema: Schema, x: FloatArray, z: FloatArray) -> FloatArray:
    """Return synthetic rows with the distribution of `x`, whose order is random. Clusters are formed in `z`."""
    row_count = min(max(MAX_REFERENCE_CELLS // max(x.shape[1], 1), MIN_REFERENCE_ROWS), MAX_REFERENCE_ROWS, len(x))
    # Seeded by the rows, so that a reader of the model cannot reproduce the draws and solve for the rows.
    rng = np.random.default_rng(list(hashlib.sha256(x.tobytes()).digest()))
    is_discrete = np.array([_count_distinct(values) <= MAX_DESIGN_LEVELS for values in x.T], bool)
    is_discrete |= np.array(schema.category_counts, bool)
    clusters = partition_rows(z, MAX_REFERENCE_CLUSTERS)
    rows = draw_synthetic_rows(x, clusters, is_discrete, row_count, rng).clip(np.fmin.reduce(x), np.fmax.reduce(x))
    is_integer = (np.isnan(x) | (x == x.round())).all(0)
    return np.where(is_integer, rows.round(), rows)


def _select_columns(schema: Schema, x: FloatArray) -> IndexArray:
    """Return the inputs that vary, are mostly present, and are numbers or have few categories."""
    inputs = x[:, : len(schema.inputs)]
    is_usable = (np.isnan(inputs).mean(0) <= MAX_MISSING_FRACTION) & (np.fmin.reduce(inputs) < np.fmax.reduce(inputs))
    is_usable &= np.array([len(column.categories or ()) <= MAX_CATEGORIES for column in schema.inputs], bool)
    return np.flatnonzero(is_usable)[:MAX_COLUMNS]


def _count_distinct(values: FloatArray) -> int:
    return len(np.unique(values[~np.isnan(values)]))


def _encode_bins(values: FloatArray, is_category: bool) -> BoolArray:
    """Return indicators, (bins, rows), of a column's distinct values or quantile bins."""
    observed_values = values[~np.isnan(values)]
    edges = np.unique(observed_values)
    if not is_category and len(edges) > BIN_COUNT:
        edges = np.unique(np.quantile(observed_values, np.arange(1, BIN_COUNT + 1) / BIN_COUNT, method="lower"))
    return np.searchsorted(edges, values) == np.arange(len(edges))[:, None]


def _propose_subspaces(z: FloatArray, is_category: BoolArray) -> list[IndexArray]:
    encoded = [_encode_bins(values, flag) for values, flag in zip(z.T, is_category, strict=True)]
    bin_counts = np.array([len(column_bins) for column_bins in encoded])
    indicators = np.vstack(encoded).astype(np.float32)
    bin_fractions = indicators.mean(1, keepdims=True)
    residuals = (indicators - bin_fractions) / np.sqrt(bin_fractions)
    starts = np.cumsum(bin_counts) - bin_counts
    chi_squared = np.add.reduceat(np.add.reduceat((residuals @ residuals.T) ** 2, starts, 0), starts, 1) / len(z)
    degrees = np.maximum(np.outer(bin_counts - 1, bin_counts - 1), 1)
    # The Wilson-Hilferty transform makes each statistic standard normal under independence.
    scores = (np.cbrt(chi_squared / degrees) - 1 + 2 / (9 * degrees)) / np.sqrt(2 / (9 * degrees))
    is_dependent = np.triu(scores > -NormalDist().inv_cdf(SIGNIFICANCE / math.comb(z.shape[1], 2)), 1)
    pairs = np.argwhere(is_dependent)[np.argsort(-scores[is_dependent], kind="stable")]
    labels = np.arange(z.shape[1])
    for first, second in pairs:
        labels[labels == labels[second]] = labels[first]
    component_labels = list(dict.fromkeys(labels[pairs[:, 0]].tolist()))[:MAX_COMPONENTS]
    subspaces = [*pairs[:MAX_PAIRS], *(np.flatnonzero(labels == label) for label in component_labels)]
    return [np.array(axes) for axes in dict.fromkeys(tuple(axes.tolist()) for axes in subspaces)]


def _fit_neighborhood(
    z: FloatArray, axes: IndexArray, groups: IndexArray, rng: np.random.Generator
) -> Neighborhood | None:
    is_complete = ~np.isnan(z[:, axes]).any(1)
    points, groups = z[is_complete][:, axes], groups[is_complete]
    if len(points) < MIN_ROWS or len(np.unique(groups)) < 2:
        return None
    squared_distances = compute_squared_distances(points[:MAX_QUERY_ROWS], points)
    is_other_group = groups[:MAX_QUERY_ROWS, None] != groups
    # Replicated settings are at distance 0, so the spacing of distinct settings is what permits interpolation.
    spacings = np.sqrt(squared_distances.min(1, where=squared_distances >= 1e-10, initial=np.inf))
    spacings = spacings[spacings < CATEGORY_DISTANCE - 1e-5]
    distances = np.sqrt(squared_distances.min(1, where=is_other_group, initial=np.inf))
    inner, outer = np.quantile(distances, [INNER_QUANTILE, OUTER_QUANTILE])
    inner = max(inner, float(np.median(spacings)) if len(spacings) else 0, MIN_RADIUS)
    outer = max(outer, inner)
    max_count = min(MAX_PROTOTYPES, MAX_PROTOTYPE_CELLS // len(axes))
    clusters = partition_rows(points, max_count, inner / 2)
    sizes = np.array([len(indices) for indices in clusters])
    prototypes = np.add.reduceat(points[np.concatenate(clusters)], sizes.cumsum() - sizes) / sizes[:, None]
    cover_distances = np.sqrt(compute_squared_distances(points, prototypes).min(1))
    inner_cover, outer_cover = np.quantile(cover_distances, [INNER_QUANTILE, OUTER_QUANTILE])
    outer = OUTER_MARGIN * math.hypot(outer, outer_cover)
    inner = max(math.hypot(inner, inner_cover), outer / 2)
    shuffled = rng.permuted(np.resize(points, (MAX_QUERY_ROWS, len(axes))), axis=0)
    shuffled_distances = np.sqrt(compute_squared_distances(shuffled, prototypes).min(1))
    if (
        np.mean(shuffled_distances > outer) < MIN_OUTER_FRACTION
        and np.mean(shuffled_distances > inner) < MIN_INNER_FRACTION
    ):
        return None
    return Neighborhood(axes, QuantizedRows.from_rows(_sort_by_coverage(prototypes, points, outer)), inner, outer)


def _sort_by_coverage(prototypes: FloatArray, points: FloatArray, radius: float) -> FloatArray:
    """Greedy set cover: each prototype is the one within `radius` of the most points not yet covered."""
    covers = compute_squared_distances(prototypes, points[:MAX_QUERY_ROWS]) <= radius**2
    order: list[int] = []
    while covers.any():
        order.append(int(covers.sum(1).argmax()))
        covers = covers[:, ~covers[order[-1]]]
    return prototypes[list(dict.fromkeys([*order, *range(len(prototypes))]))]


def _compute_whitening(z: FloatArray) -> FloatArray:
    """The second moments get a larger ridge if there are too few rows to estimate them."""
    ridge = RIDGE if len(z) >= 2 * z.shape[1] else 0.5
    return np.linalg.inv(np.linalg.cholesky(z.T @ z / len(z) + ridge * np.eye(z.shape[1]))).T


def _compute_corner_extent(values: FloatArray) -> float:
    """Return z² at the end of the interval that a column fills evenly. Axial levels and tails lie beyond it."""
    squares = values**2
    if _count_distinct(values) <= MAX_DESIGN_LEVELS:
        return min(float(np.quantile(squares, 0.75, method="higher")), CORNER_Z_SQUARED)
    return min(float(squares.max()), CORNER_Z_SQUARED) if np.mean(squares**2) < MAX_FLAT_KURTOSIS else 1.0


def _fit_ellipsoid(
    z: FloatArray, is_category: BoolArray, groups: IndexArray, *, is_correlated: bool
) -> Ellipsoid | None:
    """The ellipsoid always contains the box of independent uniform inputs, and a design's factorial cube."""
    axes = np.flatnonzero(~is_category & np.array([_count_distinct(values) > 2 for values in z.T]))
    is_complete = ~np.isnan(z[:, axes]).any(1)
    points = z[is_complete][:, axes].clip(-MAX_Z_SCORE, MAX_Z_SCORE)
    if len(axes) < 2 or len(points) < MIN_ROWS:
        return None
    whitening = _compute_whitening(points).round(5) if is_correlated else np.eye(len(axes))
    distances = np.linalg.norm(points @ whitening, axis=1)
    corner = math.sqrt(sum(map(_compute_corner_extent, points.T)))
    inner = 1.001 * max(corner, float(np.quantile(distances, ELLIPSOID_QUANTILE, method="higher")))
    folds = np.unique(groups[is_complete], return_inverse=True)[1] % FOLD_COUNT
    for fold in np.unique(folds) if is_correlated and folds.any() else ():
        distances[folds == fold] = np.linalg.norm(
            points[folds == fold] @ _compute_whitening(points[folds != fold]), axis=1
        )
    held_out = float(np.quantile(distances, OUTER_QUANTILE))
    if is_correlated:  # few rows rarely include a distance as large as the quantile
        held_out *= 1 + SMALL_SAMPLE_ROWS / len(points)
    single_extreme = math.sqrt((points**2).max() + len(axes))  # one extreme value is no unusual combination
    return Ellipsoid(axes, whitening, inner, max(ELLIPSOID_MARGIN * max(inner, held_out), single_extreme))
