"""Encodes columns as the features that a network reads.

With u = (x − center) / width, a feature is scale · f(u) + offset, where f depends on its kind:

    linear   u                       level    1 if x is the category whose code is `center`, else 0
    log      sign(u) · ln(1 + |u|)   gap      1 if x is missing, else 0
    ramp     u, clipped to [0, 1]

Where x is missing, or a category that training never saw, every kind but `gap` gives 0, which is the feature's mean.
The kinds' names are stored in model files.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray

ENCODINGS = ("standard", "range", "compressed", "piecewise")
FEATURE_KINDS = ("linear", "log", "ramp", "level", "gap")
MIN_CATEGORY_LIMIT = 200  # this many categories of a column always get a feature each
MIN_CATEGORY_ROWS = 3  # for each further category
MAX_CATEGORY_CELLS = 50_000_000  # a column's features times the rows, which are held in memory
QUANTILE_COUNT = 513
LOG_WIDTH_FACTORS = (0.03, 0.1, 0.3, 1.0)  # the widths tried for a signed logarithm, in standard deviations
MIN_NORMALITY_GAIN = 0.5  # the reduction in skewness² + excess kurtosis² / 4 that justifies a logarithm
BINARY_CATEGORY_SCALE = 2.0
ONE_HOT_SCALE = 1.5
BATCH_CELLS = 1 << 16  # encoded at a time, to stay in the cache
MIN_BATCH_ROWS = 256


class Feature(NamedTuple):
    """It is stored by position."""

    column: int
    kind: str
    center: float = 0.0
    width: float = 1.0
    scale: float = 1.0
    offset: float = 0.0


def count_encoded_categories(codes: FloatArray, category_count: int) -> IndexArray:
    """Return the number of rows of each category in `codes`, or 0 if the category is encoded like an unseen one."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=category_count)
    limit = min(int(np.count_nonzero(counts >= MIN_CATEGORY_ROWS)), MAX_CATEGORY_CELLS // max(int(counts.sum()), 1))
    counts[np.argsort(-counts, kind="stable")[max(MIN_CATEGORY_LIMIT, limit) :]] = 0
    return counts


@dataclass(frozen=True, eq=False)
class ColumnStatistics:
    """The statistics of a column from which its features are built."""

    quantiles: FloatArray  # evenly spaced, from the minimum to the maximum
    mean: float
    std: float
    missing_fraction: float
    is_binary: bool
    category_fractions: FloatArray | None = None  # by code, 0 for a category without a feature; None for numbers
    _feature_cache: dict[tuple[int, str, int], list[Feature]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_values(cls, values: FloatArray, category_count: int = 0) -> ColumnStatistics:
        observed = np.sort(values[~np.isnan(values)])
        missing_fraction = 1 - len(observed) / len(values)
        observed = observed if len(observed) else np.zeros(1)
        quantiles = observed[np.linspace(0, len(observed) - 1, min(len(observed), QUANTILE_COUNT)).round().astype(int)]
        fractions = count_encoded_categories(observed, category_count) / len(observed) if category_count else None
        is_binary = bool(np.count_nonzero(np.diff(observed)) <= 1)
        return cls(quantiles, float(observed.mean()), float(observed.std()), missing_fraction, is_binary, fractions)

    @cached_property
    def compressed_feature(self) -> Feature:
        """The column's feature in the `compressed` encoding, with the column index 0."""
        return _build_compressed_feature(0, self)

    def get_features(self, column: int, encoding: str, bin_count: int) -> list[Feature]:
        """Return the features for the column index `column`. They are cached, since every candidate needs them."""
        key = column, encoding, bin_count
        if key not in self._feature_cache:
            self._feature_cache[key] = _build_features(column, self, encoding, bin_count)
        return self._feature_cache[key]


def _compute_signed_log(values: FloatArray) -> FloatArray:
    return np.copysign(np.log1p(np.abs(values)), values)


def compute_skewness(values: FloatArray) -> float:
    return float(np.mean((values - values.mean()) ** 3) / max(float(values.std() ** 3), 1e-300))


def _build_standard_feature(column: int, statistics: ColumnStatistics) -> Feature:
    """A binary column is scaled by its range, so that a rare value does not get a large magnitude."""
    width = np.ptp(statistics.quantiles) / 2 if statistics.is_binary else statistics.std
    return Feature(column, "linear", statistics.mean, float(width) or 1.0)


def _build_compressed_feature(column: int, statistics: ColumnStatistics) -> Feature:
    """Return the signed logarithm that is closest to normal, or the standard feature if that is nearly as close."""
    values = statistics.quantiles
    standard_feature = _build_standard_feature(column, statistics)
    if statistics.is_binary or not statistics.std:
        return standard_feature
    centers = np.repeat([values[0], values[len(values) // 2], values[-1]], len(LOG_WIDTH_FACTORS))[:, None]
    widths = np.tile(statistics.std * np.array(LOG_WIDTH_FACTORS), 3)[:, None]
    # (1 + logarithms, quantiles): the first row is the standard feature.
    transformed = np.vstack(
        [(values - statistics.mean) / statistics.std, _compute_signed_log((values - centers) / widths)]
    )
    means, stds = transformed.mean(1, keepdims=True), transformed.std(1, keepdims=True)
    z_scores = (transformed - means) / stds
    squares = z_scores * z_scores  # higher powers by ** are many times slower
    non_normality = np.mean(squares * z_scores, 1) ** 2 + 0.25 * (np.mean(squares * squares, 1) - 3) ** 2
    best = int(non_normality[1:].argmin())
    if non_normality[best + 1] > non_normality[0] - MIN_NORMALITY_GAIN:
        return standard_feature
    scale = 1 / stds.item(best + 1)
    return Feature(column, "log", centers.item(best), widths.item(best), scale, -scale * means.item(best + 1))


def _build_piecewise_features(column: int, statistics: ColumnStatistics, bin_count: int) -> list[Feature]:
    """Return a piecewise-linear encoding, with one `ramp` feature between each pair of adjacent quantiles."""
    values = statistics.quantiles
    edges = np.unique(values[np.linspace(0, len(values) - 1, bin_count + 1).round().astype(int)])
    if len(edges) < 3:
        return []
    means = np.clip((values - edges[:-1, None]) / np.diff(edges)[:, None], 0, 1).mean(1).tolist()
    return [
        Feature(column, "ramp", low, high - low, 1.0, -mean)
        for (low, high), mean in zip(pairwise(edges.tolist()), means, strict=True)
    ]


def _build_one_hot_features(column: int, fractions: FloatArray) -> list[Feature]:
    """Two categories share one feature, which indicates the rarer."""
    codes = [int(code) for code in np.argsort(-fractions, kind="stable") if fractions[code] > 0]
    codes, scale = (codes[-1:], BINARY_CATEGORY_SCALE) if len(codes) <= 2 else (sorted(codes), ONE_HOT_SCALE)
    return [Feature(column, "level", float(code), 1.0, scale, -scale * float(fractions[code])) for code in codes]


def _build_features(column: int, statistics: ColumnStatistics, encoding: str, bin_count: int) -> list[Feature]:
    if statistics.category_fractions is not None:
        features = _build_one_hot_features(column, statistics.category_fractions)
    elif encoding == "range":
        low, high = float(statistics.quantiles[0]), float(statistics.quantiles[-1])
        features = [Feature(column, "linear", low, (high - low) or 1.0, 0.8, 0.1)]
    elif encoding == "standard":
        features = [_build_standard_feature(column, statistics)]
    else:
        features = [statistics.compressed_feature._replace(column=column)]
        if encoding == "piecewise":
            features += _build_piecewise_features(column, statistics, bin_count)
    if statistics.missing_fraction:
        features.append(Feature(column, "gap", offset=-statistics.missing_fraction))
    return features


@dataclass(frozen=True)
class Encoding:
    features: tuple[Feature, ...]

    @classmethod
    def from_statistics(
        cls,
        column_statistics: Sequence[ColumnStatistics],
        name: str,
        bin_count: int = 0,
        columns: Iterable[int] | None = None,
    ) -> Encoding:
        """Build the encoding `name` of the indices `columns` (default: all).

        `standard` standardizes; `range` maps to [0.1, 0.9]; `compressed` takes a signed logarithm of a long-tailed
        column; `piecewise` adds `bin_count` piecewise-linear features to that.
        """
        columns = range(len(column_statistics)) if columns is None else columns
        features = [
            feature for column in columns for feature in column_statistics[column].get_features(column, name, bin_count)
        ]
        return cls(tuple(sorted(features, key=lambda feature: FEATURE_KINDS.index(feature.kind))))

    def __len__(self) -> int:
        return len(self.features)

    def find_ramp_groups(self) -> list[IndexArray]:
        """Return, for each column that has a scaled value and ramps, the indices of those features, the value first."""
        groups = {}
        for index, feature in enumerate(self.features):
            if feature.kind in ("linear", "log"):
                groups[feature.column] = [index]
            elif feature.kind == "ramp" and feature.column in groups:
                groups[feature.column].append(index)
        return [np.array(group) for group in groups.values() if len(group) > 1]

    @property
    def columns(self) -> list[int]:
        return sorted({feature.column for feature in self.features})

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, FloatArray, list[tuple[str, slice]]]:
        """The features' columns; their constants, (4, features, 1); and a slice for each run of one kind."""
        kinds = [feature.kind for feature in self.features]
        boundaries = [0, *(index for index in range(1, len(kinds)) if kinds[index] != kinds[index - 1]), len(kinds)]
        constants = np.array([feature[2:] for feature in self.features], float).reshape(-1, 4).T[:, :, None]
        kind_slices = [(kinds[start], slice(start, end)) for start, end in pairwise(boundaries) if end > start]
        return np.array([feature.column for feature in self.features], int), constants, kind_slices

    def apply(self, x: FloatArray, dtype: type = np.float64, is_row_major: bool = False) -> FloatArray:
        """Encode `x`, (rows, columns), as (features, rows). With `is_row_major`, a row's features are contiguous."""
        columns, (center, width, scale, offset), kind_slices = self._arrays
        features: FloatArray = np.empty((len(columns), len(x)), dtype, "F" if is_row_major else "C")
        batch_size = max(MIN_BATCH_ROWS, BATCH_CELLS // max(len(columns), 1))
        for start in range(0, len(x), batch_size):
            batch = np.ascontiguousarray(x[start : start + batch_size].T)
            values = batch[columns]
            is_missing = np.isnan(values) if np.isnan(batch).any() else None
            values -= center
            values /= width
            for kind, kind_slice in kind_slices:
                if kind == "log":
                    values[kind_slice] = _compute_signed_log(values[kind_slice])
                elif kind == "ramp":
                    np.clip(values[kind_slice], 0, 1, out=values[kind_slice])
                elif kind == "level":
                    values[kind_slice] = values[kind_slice] == 0
                elif kind == "gap":
                    values[kind_slice] = np.isnan(values[kind_slice])
                    if is_missing is not None:
                        is_missing[kind_slice] = False
            values *= scale
            values += offset
            if is_missing is not None:
                values[is_missing] = 0
            features[:, start : start + batch_size] = values
        return features
