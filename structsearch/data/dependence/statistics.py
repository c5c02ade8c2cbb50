"""The proxy model and the correlation measures that the tests for dependent rows share. Arrays are (rows, columns)."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from structsearch.array_types import BoolArray, FloatArray, IndexArray

MAX_SAMPLE_ROWS = 4000
MAX_PROXY_COLUMNS = 40
MAX_ONE_HOT_CATEGORIES = 12
MIN_Z_SCORE = 4.0
FOLD_COUNT = 5
RIDGE_PENALTY = 1.0
CATEGORY_PENALTY = 0.2
BACKFITTING_ITERATIONS = 4


def standardize_columns(values: FloatArray) -> FloatArray:
    """Winsorize at 1% and 99%, so that a gross error decides no test, then standardize. A missing value becomes 0."""
    observed = np.where(np.isnan(values).all(0), 0.0, values)
    if not observed.size:
        return observed
    compute_quantiles = np.nanquantile if np.isnan(observed).any() else np.quantile  # the first loops over the columns
    clipped = np.clip(observed, *compute_quantiles(observed, [0.01, 0.99], axis=0))
    deviations = np.nanstd(clipped, axis=0)
    is_varying = np.nanmax(clipped, axis=0) > np.nanmin(clipped, axis=0)
    return np.nan_to_num((clipped - np.nanmean(clipped, axis=0)) / np.where(is_varying, deviations, np.inf))


def encode_values(values: FloatArray) -> IndexArray:
    """A code from 0 for each distinct value, in order of first occurrence. NaN is one value."""
    return pd.factorize(values, use_na_sentinel=False)[0]


def count_distinct(values: FloatArray | IndexArray) -> int:
    return len(pd.unique(values))


def encode_rows(values: FloatArray) -> IndexArray:
    """A code from 0 for each distinct row."""
    codes = np.zeros(len(values), np.int64)
    for column in values.T:
        column_codes = encode_values(column)
        codes = pd.factorize(codes * (column_codes.max() + 1) + column_codes)[0]
        if codes.max() == len(values) - 1:
            break
    return codes


def compute_group_means(values: FloatArray, groups: IndexArray) -> FloatArray:
    """(groups, columns), for group codes from 0 with none unused."""
    sizes = np.bincount(groups)
    sums = np.array([np.bincount(groups, column) for column in values.T]).reshape(-1, len(sizes))
    return sums.T / sizes[:, None]


def compute_within_variance(values: FloatArray, groups: IndexArray) -> FloatArray:
    """Each column's pooled variance within groups."""
    deviations = values - compute_group_means(values, groups)[groups]
    return (deviations**2).sum(0) / max(len(groups) - groups.max() - 1, 1)


def compute_intraclass_correlations(values: FloatArray, groups: IndexArray) -> FloatArray:
    """For each column, the fraction of its variance that the rows of a group share; NaN for a constant column."""
    variances = values.var(0, ddof=1)
    return 1 - compute_within_variance(values, groups) / np.where(variances > 0, variances, np.nan)


def is_shared_within_groups(values: FloatArray, groups: IndexArray, min_correlation: float) -> bool:
    """One-way analysis of variance, pooled over the columns: the intraclass correlation is significant, and at least
    `min_correlation`."""
    total, within = values.var(0, ddof=1).sum(), compute_within_variance(values, groups).sum()
    row_count, group_count = len(groups), int(groups.max()) + 1
    if total <= 0 or not 1 < group_count < row_count or within > (1 - min_correlation) * total:
        return False
    between = (total * (row_count - 1) - within * (row_count - group_count)) / (group_count - 1)
    # Paulson's normal approximation to the F distribution.
    root = (between / max(within, 1e-12 * total)) ** (1 / 3)
    first, second = 2 / (9 * (group_count - 1)), 2 / (9 * (row_count - group_count))
    return bool(((1 - second) * root - (1 - first)) / math.sqrt(first + second * root**2) >= MIN_Z_SCORE)


def compute_autocorrelation(values: FloatArray, lag: int = 1) -> float:
    """The autocorrelation of consecutive rows at `lag`, pooled over the columns."""
    centered = values - values.mean(0)
    return float((centered[lag:] * centered[:-lag]).sum() / max((centered**2).sum(), 1e-300))


def _expand_column(values: FloatArray, knot_count: int) -> FloatArray:
    """A piecewise-linear basis with knots at the quantiles."""
    knots = np.unique(np.quantile(values, np.linspace(0, 1, knot_count + 2)[1:-1]))
    hinges = np.maximum(values[:, None] - knots, 0)
    return np.column_stack([values, hinges])


class AdditiveModel:
    """The proxy model: ridge regression on a piecewise-linear function of each number and an effect for each category.

    Columns of many categories are fitted by backfitting, so that they cost no wide matrix.
    """

    def __init__(self, x: FloatArray, is_categorical: Sequence[bool] | BoolArray, knot_count: int) -> None:
        features: list[FloatArray] = [np.ones((len(x), 1))]
        self.category_codes: list[IndexArray] = []
        for raw, standardized, has_categories in zip(x.T, standardize_columns(x).T, is_categorical, strict=True):
            if not has_categories:
                features.append(_expand_column(standardized, knot_count))
            elif (codes := encode_values(raw)).max() < MAX_ONE_HOT_CATEGORIES:
                features.append(np.eye(codes.max() + 1)[codes])
            else:
                self.category_codes.append(codes)
        self.features = np.hstack(features)

    def compute_residuals(self, y: FloatArray, is_training: BoolArray | None = None) -> FloatArray:
        """The residuals of every row, from a fit to the rows of `is_training` (default: all)."""
        is_training = np.ones(len(y), bool) if is_training is None else is_training
        features = self.features[is_training]
        inverse = np.linalg.inv(features.T @ features + RIDGE_PENALTY * np.eye(features.shape[1]))
        effects = np.zeros((len(self.category_codes), *y.shape))
        for _ in range(BACKFITTING_ITERATIONS if self.category_codes else 1):
            remainder = y - effects.sum(0)
            residuals = remainder - self.features @ (inverse @ (features.T @ remainder[is_training]))
            for effect, codes in zip(effects, self.category_codes, strict=True):
                residuals += effect
                sums = np.array([np.bincount(codes, column * is_training) for column in residuals.T]).T
                effect[:] = (sums / (np.bincount(codes, is_training) + CATEGORY_PENALTY)[:, None])[codes]
                residuals -= effect
        return residuals

    def cross_validate_residuals(self, y: FloatArray, groups: IndexArray) -> FloatArray:
        """Each row's residual from a fit that leaves its group out."""
        residuals = np.empty_like(y)
        for fold in range(FOLD_COUNT):
            is_validation = groups % FOLD_COUNT == fold
            residuals[is_validation] = self.compute_residuals(y, ~is_validation)[is_validation]
        return residuals


def build_proxy_model(x: FloatArray, y: FloatArray, is_categorical: BoolArray) -> AdditiveModel:
    """The proxy model of `y`, on the columns that correlate most with it, sized to the number of rows."""
    relevance = np.abs(standardize_columns(x).T @ y).max(1)
    columns = np.argsort(-np.where(is_categorical, np.inf, relevance), kind="stable")
    columns = columns[: min(MAX_PROXY_COLUMNS, max(len(x) // 8, 1))]
    knot_count = int(np.clip(len(x) // (10 * max(len(columns), 1)) - 1, 0, 8))
    return AdditiveModel(x[:, columns], is_categorical[columns], knot_count)
