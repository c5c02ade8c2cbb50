"""A cheap regression model with closed-form validation, for the checks that run before a search.

It is ridge regression on the standardized inputs and on random Fourier features of them (Rahimi and Recht, 2007).
Each round rescales the inputs by the RMS gradient of the previous fit, so that irrelevant inputs shrink (Radhakrishnan
and others, 2024). The round, and the penalty, with the lowest leave-one-out error is kept; the first round is linear.
The result depends on the arrays alone: the random features have a fixed seed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from structsearch.array_types import FloatArray, IndexArray

MAX_FIT_ROWS = 2000
MAX_FEATURES = 120  # after encoding; beyond that, those most correlated with the target are kept
MAX_ONE_HOT_CATEGORIES = 24  # a column with more categories is encoded by its mean target in the other folds
RANDOM_FEATURE_COUNT = 160
ROUND_COUNT = 3
PENALTIES = 10.0 ** np.arange(-7, 2.5, 0.5)  # per row
BATCH_ROWS = 8192
CLIP_DEVIATIONS = 6.0


@dataclass(frozen=True, eq=False)
class Ridge:
    """A ridge regression whose design matrix is the features, then cos(features @ frequencies + phases)."""

    scales: FloatArray  # (features,)
    frequencies: FloatArray  # (features, random features)
    phases: FloatArray
    coefficients: FloatArray  # (design columns, outputs)
    intercept: FloatArray
    residuals: FloatArray  # (rows, outputs), leave-one-out

    def predict(self, features: FloatArray) -> FloatArray:
        return _build_design(features * self.scales, self.frequencies, self.phases) @ self.coefficients + self.intercept

    def compute_sensitivities(self, features: FloatArray) -> FloatArray:
        """The RMS gradient of the outputs with respect to each feature."""
        linear, periodic = np.split(self.coefficients, [len(self.scales)])
        sines = np.sin(((features * self.scales) @ self.frequencies + self.phases).astype(np.float32))
        gradients = linear.T[:, None] - (sines * periodic.T[:, None]) @ self.frequencies.T
        return np.sqrt(np.mean(gradients**2, (0, 1))) * self.scales


def _build_design(scaled: FloatArray, frequencies: FloatArray, phases: FloatArray) -> FloatArray:
    return np.hstack([scaled, np.cos((scaled @ frequencies + phases).astype(np.float32))])


def _fit_ridge(
    features: FloatArray, y: FloatArray, scales: FloatArray, frequencies: FloatArray, phases: FloatArray
) -> Ridge:
    design = _build_design(features * scales, frequencies, phases)
    design_mean, y_mean = design.mean(0), y.mean(0)
    design -= design_mean
    eigenvalues, eigenvectors = np.linalg.eigh(design.T @ design)
    rotated = design @ eigenvectors
    projections = rotated.T @ (y - y_mean)
    inverses = 1 / (np.maximum(eigenvalues, 0)[:, None] + len(y) * PENALTIES)  # (design columns, penalties)
    leverages = rotated**2 @ inverses + 1 / len(y)
    fitted = np.tensordot(rotated, inverses[:, :, None] * projections[:, None], 1)  # (rows, penalties, outputs)
    residuals = ((y - y_mean)[:, None] - fitted) / np.maximum(1 - leverages, 1e-9)[:, :, None]
    best = int(np.mean(residuals**2, (0, 2)).argmin())
    coefficients = eigenvectors @ (inverses[:, [best]] * projections)
    return Ridge(scales, frequencies, phases, coefficients, y_mean - design_mean @ coefficients, residuals[:, best])


def _fit_rounds(features: FloatArray, y: FloatArray) -> Ridge:
    rng, feature_count = np.random.default_rng(0), features.shape[1]
    scales = np.full(feature_count, max(feature_count, 1) ** -0.5)
    fits = [_fit_ridge(features, y, scales, np.empty((feature_count, 0)), np.empty(0))]
    random_count = min(RANDOM_FEATURE_COUNT, 2 * len(y))
    bandwidths = np.geomspace(0.4, 2.5 if feature_count > 2 else 8.0, random_count)
    frequencies = rng.standard_normal((feature_count, random_count)) * bandwidths
    phases = rng.uniform(0, 2 * np.pi, random_count)
    for _ in range(ROUND_COUNT if feature_count else 0):
        fits.append(_fit_ridge(features, y, scales, frequencies, phases))
        sensitivities = fits[-1].compute_sensitivities(features[:300])
        scales = sensitivities / (np.linalg.norm(sensitivities) or 1.0)
    return min(fits, key=lambda fit: float(np.mean(fit.residuals**2)))


def _encode_by_target(codes: IndexArray, y: FloatArray, is_training: np.ndarray, fold_count: int = 10) -> FloatArray:
    """Each row's shrunken mean target among the training rows of its category in the other folds."""
    folds = np.random.default_rng(0).integers(fold_count, size=len(codes))
    shape = (codes.max() + 1, fold_count)
    sums, counts = np.zeros((*shape, y.shape[1])), np.zeros((*shape, 1))
    np.add.at(sums, (codes[is_training], folds[is_training]), y[is_training] - y[is_training].mean(0))
    np.add.at(counts, (codes[is_training], folds[is_training]), 1)
    return ((sums.sum(1, keepdims=True) - sums) / (counts.sum(1, keepdims=True) - counts + 0.5))[codes, folds]


def _encode_column(
    values: FloatArray, category_count: int, y: FloatArray, is_training: np.ndarray, row_indices: IndexArray
) -> FloatArray:
    """The standardized features of one column, (rows, features), with statistics from `row_indices`."""
    is_missing = np.isnan(values)
    if category_count > MAX_ONE_HOT_CATEGORIES:
        encoded = _encode_by_target(np.where(is_missing, category_count, values).astype(int), y[:, :3], is_training)
        return (
            (encoded / (encoded[row_indices].std(0) + 1e-300))
            .clip(-CLIP_DEVIATIONS, CLIP_DEVIATIONS)
            .astype(np.float32)
        )
    if category_count:
        return (values[:, None] == np.arange(category_count)).astype(np.float32) * 1.5
    observed = values[row_indices][~is_missing[row_indices]]
    if not len(observed) or not np.ptp(observed):
        return np.empty((len(values), 0), np.float32)
    low, high = np.quantile(observed, [0.02, 0.98])
    width = observed.clip(low, high).std() if low < high else np.ptp(observed) / 2
    standardized = np.nan_to_num((values - np.median(observed)) / width)
    compressed = CLIP_DEVIATIONS * np.tanh(standardized / CLIP_DEVIATIONS)
    return np.column_stack([compressed, *([is_missing] if len(observed) < len(row_indices) else [])]).astype(np.float32)


def _select_features(features: FloatArray, y: FloatArray) -> IndexArray:
    if features.shape[1] <= MAX_FEATURES:
        return np.arange(features.shape[1])
    correlations = np.linalg.norm(features.T @ (y - y.mean(0)), axis=1) / (features.std(0) + 1e-12)
    return np.sort(np.argsort(-correlations, kind="stable")[:MAX_FEATURES])


def predict_out_of_sample(
    x: FloatArray, y: FloatArray, category_counts: Sequence[int], is_training: np.ndarray | None = None
) -> FloatArray:
    """Predict each row of `y`, (rows, outputs), without that row's own target.

    `x` holds raw inputs: NaN is a missing value, and column j holds category codes if `category_counts[j]` is positive.
    For classes, `y` holds indicators. Only rows where the mask `is_training` is true (default: all) and `y` has no NaN
    are learned from, at most MAX_FIT_ROWS of them. They get leave-one-out predictions, and the others ordinary ones.
    So a mask gives a hold-out validation by group or by time.
    """
    is_training = ~np.isnan(y).any(1) & (True if is_training is None else is_training)
    row_indices = np.flatnonzero(is_training)
    if len(row_indices) < 3:
        return np.zeros_like(y) + (y[row_indices].mean(0) if len(row_indices) else 0)
    if len(row_indices) > MAX_FIT_ROWS:
        row_indices = np.sort(np.random.default_rng(0).choice(row_indices, MAX_FIT_ROWS, replace=False))
    columns = [_encode_column(x[:, j], count, y, is_training, row_indices) for j, count in enumerate(category_counts)]
    features = np.hstack([np.empty((len(y), 0), np.float32), *columns])
    features = features[:, _select_features(features[row_indices], y[row_indices])]
    fit = _fit_rounds(features[row_indices].astype(float), y[row_indices])
    predicted = np.vstack([fit.predict(features[start : start + BATCH_ROWS]) for start in range(0, len(y), BATCH_ROWS)])
    predicted[row_indices] = y[row_indices] - fit.residuals
    return predicted
