"""Bayesian linear regression on the readings of one gauge, whose noise is autocorrelated.

The noise is white noise plus an Ornstein-Uhlenbeck process, so the times may be irregular. With rᵢ = exp(−Δtᵢ / τ), the
differences eᵢ − rᵢ·eᵢ₋₁ have a tridiagonal covariance, whose Cholesky factor whitens the rows in linear time.

Each group of coefficients has its own prior variance, in units of the noise variance. These variances (MacKay, 1992)
and the noise parameters maximize the evidence. So a slow column gains little by drifting along with the target.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky_banded, lapack

from structsearch.array_types import BoolArray, FloatArray, IndexArray

TIME_CONSTANTS = (1.0, 3.0, 9.0, 27.0, 81.0)  # in median intervals between readings
MIN_TIME_CONSTANT_COUNT = 10  # that a record must span
WHITE_FRACTIONS = (0.002, 0.02, 0.1, 0.3, 0.6, 0.9)  # of the noise variance
INITIAL_GROUP_VARIANCE, MAX_VARIANCE = 10.0, 1e6  # the intercept always has the second
MIN_EFFECTIVE_PARAMETERS = 0.02  # a group with fewer, and with a falling variance, is removed
ITERATION_COUNT = 8
OUTLIER_THRESHOLD = 3.5  # in robust standard deviations


@dataclass(frozen=True, eq=False)
class CorrelatedNoise:
    times: FloatArray  # ascending
    row_scales: FloatArray  # the square roots of the row weights
    outlier_variances: FloatArray  # added to each row's white noise
    time_constant_index: int = 0
    white_fraction_index: int = 3

    @cached_property
    def _correlations(self) -> FloatArray:
        """Of each row but the first with the previous row."""
        intervals = np.diff(self.times)
        step = np.median(intervals[intervals > 0]) if intervals.any() else 1.0
        return np.exp(-intervals / (step * TIME_CONSTANTS[self.time_constant_index]))

    @cached_property
    def _cholesky_factor(self) -> FloatArray:
        fraction, correlations = WHITE_FRACTIONS[self.white_fraction_index], self._correlations
        white_variances = fraction + self.outlier_variances
        diagonal = 1 - fraction + white_variances
        diagonal[1:] += correlations**2 * (white_variances[:-1] - (1 - fraction))
        bands = np.array([diagonal, np.append(-correlations * white_variances[:-1], 0)])
        return cholesky_banded(bands, lower=True, check_finite=False)

    def whiten(self, columns: FloatArray) -> FloatArray:
        """Return `columns`, (rows, columns), transformed so that the noise is independent and has equal variance."""
        differences = np.multiply(columns, self.row_scales[:, None], order="F")
        differences[1:] -= self._correlations[:, None] * differences[:-1]
        whitened: FloatArray = lapack.dtbtrs(self._cholesky_factor, differences, uplo="L", overwrite_b=True)[0]
        return whitened

    def compute_gram(self, design: FloatArray, y: FloatArray) -> FloatArray:
        """Return the Gram matrix of the whitened `design`, with `y` as its last column."""
        whitened = self.whiten(np.column_stack([design, y]))
        return whitened.T @ whitened

    def compute_log_evidence(self, scaled_design: FloatArray, y: FloatArray) -> float:
        """Return the log marginal likelihood up to a constant, if each coefficient has the noise's variance."""
        gram = self.compute_gram(scaled_design, y)
        gram += np.diag(np.append(np.ones(len(gram) - 1), 1e-9 * gram[-1, -1] + 1e-300))
        log_pivots = np.log(np.linalg.cholesky(gram).diagonal())
        return -float(np.log(self._cholesky_factor[0]).sum() + log_pivots[:-1].sum() + len(y) * log_pivots[-1])

    def maximize_evidence(self, scaled_design: FloatArray, y: FloatArray) -> CorrelatedNoise:
        """Return the local maximum on the grid of TIME_CONSTANTS and WHITE_FRACTIONS."""
        last_index = int(np.count_nonzero(MIN_TIME_CONSTANT_COUNT * np.array(TIME_CONSTANTS[1:]) <= len(y)))

        @cache
        def score_point(point: tuple[int, int]) -> float:
            if not (0 <= point[0] <= last_index and 0 <= point[1] < len(WHITE_FRACTIONS)):
                return -np.inf
            return self._move_to(point).compute_log_evidence(scaled_design, y)

        point, previous_point = (self.time_constant_index, self.white_fraction_index), None
        while point != previous_point:
            neighbors = [(point[0] + row, point[1] + column) for row, column in ((1, 0), (-1, 0), (0, 1), (0, -1))]
            point, previous_point = max([point, *neighbors], key=score_point), point
        return self._move_to(point)

    def _move_to(self, point: tuple[int, int]) -> CorrelatedNoise:
        return replace(self, time_constant_index=point[0], white_fraction_index=point[1])

    def downweight_outliers(self, residuals: FloatArray) -> CorrelatedNoise:
        """An outlier is far from zero and from the median of the five residuals around it."""
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(residuals, 2, "reflect"), 5)
        deviations = np.minimum(np.abs(residuals), np.abs(residuals - np.median(windows, axis=1)))
        z_scores = deviations / max(1.4826 * float(np.median(np.abs(residuals))), 1e-3)
        return replace(self, outlier_variances=np.where(z_scores > OUTLIER_THRESHOLD, z_scores**2, 0.0))


class EvidenceFit(NamedTuple):
    coefficients: FloatArray
    prior_variances: FloatArray  # of each coefficient; 0 if its group was removed
    noise: CorrelatedNoise


def fit_by_evidence(design: FloatArray, y: FloatArray, groups: IndexArray, noise: CorrelatedNoise) -> EvidenceFit:
    """Fit `y` on `design`, (rows, columns). `groups` numbers each column's group; group 0 is the intercept."""
    initial_variances: FloatArray = INITIAL_GROUP_VARIANCE / np.bincount(groups).astype(float)
    coefficients, variances = _update_variances(noise.compute_gram(design, y), len(y), groups, initial_variances.copy())
    is_active = variances[groups] > 0
    noise = noise.downweight_outliers(y - design @ coefficients)
    noise = noise.maximize_evidence(design[:, is_active] * np.sqrt(variances[groups[is_active]]), y)
    # A removed group gets another chance under the new noise model.
    variances = np.maximum(variances, 1e-3 * initial_variances)
    coefficients, variances = _update_variances(noise.compute_gram(design, y), len(y), groups, variances)
    return EvidenceFit(coefficients, variances[groups], noise)


def _update_variances(
    gram: FloatArray, row_count: int, groups: IndexArray, variances: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the posterior mean, and each group's variance after ITERATION_COUNT fixed-point updates."""
    for _ in range(ITERATION_COUNT):
        variances[0] = MAX_VARIANCE
        coefficients, covariance = compute_posterior(gram, variances[groups])
        is_active = variances[groups] > 0
        noise_variance = max((gram[-1, -1] - coefficients @ gram[:-1, -1]) / row_count, 1e-12)
        shrinkages = 1 - covariance.diagonal() / variances[groups[is_active]]
        effective_counts = np.bincount(groups[is_active], shrinkages, len(variances))
        updated = np.bincount(groups, coefficients**2) / (noise_variance * np.maximum(effective_counts, 1e-12))
        is_removed = (effective_counts < MIN_EFFECTIVE_PARAMETERS) & (updated <= variances)
        variances = np.where(is_removed, 0.0, np.minimum(updated, MAX_VARIANCE))
    variances[0] = MAX_VARIANCE
    return compute_posterior(gram, variances[groups])[0], variances


def compute_posterior(gram: FloatArray, prior_variances: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean of all coefficients, and the covariance of those whose prior variance is positive."""
    indices = np.flatnonzero(prior_variances)
    scales = np.sqrt(prior_variances[indices])
    precision = gram[np.ix_(indices, indices)] * np.outer(scales, scales) + np.eye(len(indices))
    root = lapack.dtrtri(np.linalg.cholesky(precision), lower=True)[0] * scales
    mean = np.zeros(len(prior_variances))
    mean[indices] = root.T @ (root @ gram[indices, -1])
    return mean, root.T @ root


def find_significant_coefficients(
    gram: FloatArray, row_count: int, prior_variances: FloatArray, min_squared_z_score: float
) -> BoolArray:
    """Eliminate coefficients backwards, adjusting the others each time. The first, the intercept, is always kept."""
    mean, covariance = compute_posterior(gram, prior_variances)
    threshold = min_squared_z_score * max((gram[-1, -1] - mean @ gram[:-1, -1]) / row_count, 1e-12)
    indices = np.flatnonzero(prior_variances)
    mean, is_protected = mean[indices], indices == 0
    is_kept = prior_variances > 0
    while not is_protected.all():
        saliencies = np.where(is_protected, np.inf, mean**2 / np.maximum(covariance.diagonal(), 1e-300))
        if not saliencies[index := int(saliencies.argmin())] < threshold:
            break
        regression = covariance[index] / covariance[index, index]
        mean -= mean[index] * regression
        covariance -= np.outer(regression, covariance[index])
        is_protected[index], is_kept[indices[index]] = True, False
    return is_kept
