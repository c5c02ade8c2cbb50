"""Prediction intervals by normalized conformal prediction (Papadopoulos and others, 2002; Lei and others, 2018).

A log-linear model gives the noise σ of a row from its inputs and its prediction. Each out-of-fold residual r gets the
score |r| / σ, with a σ that was fitted without it. Of n scores, the ⌈(n + 1) · level⌉-th times σ is the half-width.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.encoding import ColumnStatistics, Encoding
from structsearch.errors import InputError
from structsearch.metrics import compute_rms
from structsearch.model.predictor import Predictor, remove_unused_features
from structsearch.network.network import Block, Network
from structsearch.stored_keys import SerializedDict

MAX_ROWS = 5000
MAX_ROWS_OF_ALL_OUTPUTS, MIN_ROWS = 40_000, 1000
MAX_COLUMNS = 16  # that the noise may depend on
MAX_COLUMNS_OF_ALL_OUTPUTS, MIN_COLUMNS = 64, 2
CATEGORIES_PER_COLUMN = 6  # on average; the fit costs the cube of the feature count
MAX_STORED_SCORES = 400
BIN_COUNT = 4
FOLD_COUNT = 5
FOLD_TRAINING_FRACTION = 0.8  # of the refitted network's rows, on which a fold's network is usually trained
RIDGE_PENALTIES = (100.0, 15.0, 2.0)
EXCLUSION_PENALTY = 1e12  # forces a feature's coefficient to zero
INTERCEPT_PENALTY = 1e-9
MIN_RESIDUAL = 1e-12  # in standard deviations of the target; smaller residuals are raised to this
FISHER_ITERATIONS, FISHER_STEP_SIZE = 8, 0.8
MAX_WORKING_RESIDUAL = 5  # limits the influence of outliers on the gamma regression
REFIT_QUANTILE = 0.9
MIN_MISSING_ROWS, CHECKED_LEVEL, MIN_MISSING_COVERAGE = 40, 0.9, 0.87  # see `_find_covered_columns`


def validate_level(level: float) -> None:
    if isinstance(level, bool) or not isinstance(level, int | float | np.floating) or not 0 < level < 1:
        raise InputError(f"--interval is a fraction between 0 and 1, such as 0.9 for 90%; not {level}.")


@dataclass(frozen=True, eq=False)
class Calibration:
    """The noise model and the conformal scores of one output, in the network's units."""

    noise_model: Predictor  # gives ln σ from the columns, with the prediction as one more column
    log_scale_limits: tuple[float, float]  # of ln σ on the calibration rows
    score_count: int
    ranks: IndexArray  # of the stored scores, counted from 1; all the highest are among them
    scores: FloatArray
    covered_missing_columns: tuple[int, ...] = ()  # often missing, in rows that these intervals cover without widening

    @classmethod
    def fit(
        cls,
        x: FloatArray,
        column_indices: list[int],
        category_counts: list[int],
        residuals: FloatArray,
        fold_ids: IndexArray,
        max_columns: int,
    ) -> Calibration:
        """The last column of `x` is the prediction. The noise may depend on it and on `column_indices`."""
        magnitudes, prediction_index = np.maximum(np.abs(residuals), MIN_RESIDUAL), x.shape[1] - 1
        column_indices = [*_select_noise_columns(x, column_indices, magnitudes, max_columns), prediction_index]
        statistics: Any = {
            index: ColumnStatistics.from_values(x[:, index], category_counts[index]) for index in column_indices
        }
        encoding = Encoding.from_statistics(statistics, "piecewise", BIN_COUNT, column_indices)
        encoding = _drop_rare_categories(encoding, statistics, CATEGORIES_PER_COLUMN * max_columns)
        features = np.vstack([encoding.apply(x), np.ones(len(x))])
        penalties = _build_penalty_grid(np.array([feature.column for feature in encoding.features]), prediction_index)
        log_scales = _cross_fit_log_scales(features, magnitudes, penalties, fold_ids)
        best_index = _select_noise_model(log_scales + magnitudes * np.exp(-log_scales), fold_ids)
        coefficients = _fit_gamma_regression(features, magnitudes, penalties[[best_index]])[0]
        is_used = penalties[best_index, :-1] < EXCLUSION_PENALTY
        weights, bias = coefficients[None, :-1] * is_used, coefficients[-1:]
        network = Network(len(is_used), (Block(np.arange(len(is_used)), weights, bias, "linear", is_used[None, :]),))
        noise_model = Predictor(*remove_unused_features(encoding, network), False, "noise")
        fitted_log_scales = coefficients @ features
        limits = float(fitted_log_scales.min()), float(fitted_log_scales.max())
        ranks = np.unique(len(x) + 1 - np.geomspace(1, len(x), MAX_STORED_SCORES).round().astype(int))
        scores = magnitudes * np.exp(-log_scales[best_index])
        return cls(noise_model, limits, len(x), ranks, np.sort(scores)[ranks - 1], _find_covered_columns(x, scores))

    def compute_score_quantile(self, level: float) -> float:
        """If `level` needs a rank above `score_count`, the highest score is extrapolated along a normal tail."""
        rank = math.ceil((self.score_count + 1) * level - 1e-9)
        if rank <= self.score_count:
            return float(np.interp(rank, self.ranks, self.scores))
        quantile = NormalDist().inv_cdf
        return float(self.scores[-1] * -quantile((1 - level) / 2) / -quantile(0.5 / (self.score_count + 1)))

    def compute_signed_quantiles(self, levels: FloatArray) -> FloatArray:
        """Return quantiles of the residual divided by σ, whose distribution is assumed to be symmetric."""
        signed = 2 * levels - 1
        return np.sign(signed) * np.interp(np.abs(signed) * (self.score_count + 1), self.ranks, self.scores)

    def compute_noise_scales(self, x: FloatArray) -> FloatArray:
        log_scales: FloatArray = self.noise_model.predict(x)[:, 0].clip(*self.log_scale_limits)
        return np.exp(log_scales)

    def to_dict(self) -> SerializedDict:
        return {
            "noise": self.noise_model.to_dict(),
            "limits": list(self.log_scale_limits),
            "count": self.score_count,
            "ranks": self.ranks,
            "scores": self.scores,
            "covered_missing_columns": list(self.covered_missing_columns),
        }

    @classmethod
    def from_dict(cls, document: SerializedDict) -> Calibration:
        return cls(
            Predictor.from_dict(document["noise"]),
            (document["limits"][0], document["limits"][1]),
            document["count"],
            np.array(document["ranks"], int),
            np.array(document["scores"], float),
            tuple(document.get("covered_missing_columns", ())),  # absent in format 1
        )


@dataclass(frozen=True, eq=False)
class Intervals:
    calibrations: tuple[Calibration, ...]  # one for each output

    @classmethod
    def fit(
        cls,
        x: FloatArray,
        column_indices: list[int],
        category_counts: list[int],
        predicted: FloatArray,
        residuals: FloatArray,
        groups: IndexArray,
    ) -> Intervals:
        """Calibrate on out-of-fold predictions and residuals. Rows of one group stay together in cross-fitting."""
        max_rows = min(max(MAX_ROWS_OF_ALL_OUTPUTS // predicted.shape[1], MIN_ROWS), MAX_ROWS)
        max_columns = min(max(MAX_COLUMNS_OF_ALL_OUTPUTS // predicted.shape[1], MIN_COLUMNS), MAX_COLUMNS)
        calibrations = []
        for output_predictions, output_residuals in zip(predicted.T, residuals.T, strict=True):
            observed_indices = np.flatnonzero(~np.isnan(output_residuals))
            row_indices = observed_indices[:: max(1, math.ceil(len(observed_indices) / max_rows))]
            fold_ids = np.unique(groups[row_indices], return_inverse=True)[1] % FOLD_COUNT
            columns = np.column_stack([x[row_indices], output_predictions[row_indices]])
            calibration = Calibration.fit(
                columns, column_indices, [*category_counts, 0], output_residuals[row_indices], fold_ids, max_columns
            )
            calibrations.append(calibration)
        return cls(tuple(calibrations))

    def compute_noise_scales(self, x: FloatArray, predicted: FloatArray) -> FloatArray:
        """Return σ, (rows, outputs), in the network's units."""
        pairs = zip(self.calibrations, predicted.T, strict=True)
        return np.column_stack(
            [calibration.compute_noise_scales(np.column_stack([x, values])) for calibration, values in pairs]
        )

    def compute_score_quantiles(self, level: float) -> list[float]:
        return [calibration.compute_score_quantile(level) for calibration in self.calibrations]

    def compute_half_widths(self, x: FloatArray, predicted: FloatArray, level: float) -> FloatArray:
        """Return (rows, outputs), in the network's units."""
        validate_level(level)
        return self.compute_noise_scales(x, predicted) * self.compute_score_quantiles(level)

    def to_dicts(self) -> list[SerializedDict]:
        return [calibration.to_dict() for calibration in self.calibrations]

    @classmethod
    def from_dicts(cls, documents: list[SerializedDict]) -> Intervals:
        return cls(tuple(map(Calibration.from_dict, documents)))


def estimate_refit_error_ratio(fold_residuals: FloatArray, refit_residuals: FloatArray, train_ratio: float) -> float:
    """Return the refitted network's error as a fraction of the folds'. On nearly noiseless data it is well below 1.

    `fold_residuals` are out of fold, and `refit_residuals` those of the refitted network, which was trained on the
    same rows. `train_ratio` is the folds' training error divided by their validation error. The squared error is the
    refit's training error plus the folds' generalization gap, which shrinks as rows are added. The result is at least
    the ratio of the residuals' REFIT_QUANTILE quantiles, since a few outliers can dominate a mean square.
    """
    if not (fold_quantile := np.quantile(np.abs(fold_residuals), REFIT_QUANTILE)):
        return 1.0
    rms_ratio = compute_rms(refit_residuals) / compute_rms(fold_residuals)
    expected_ratio = math.sqrt(FOLD_TRAINING_FRACTION * max(1 - train_ratio**2, 0) + rms_ratio**2)
    return min(max(expected_ratio, float(np.quantile(np.abs(refit_residuals), REFIT_QUANTILE) / fold_quantile)), 1.0)


def _find_covered_columns(x: FloatArray, scores: FloatArray) -> tuple[int, ...]:
    """Return the columns that are missing in many rows of `x`, of which enough are inside their intervals."""
    is_missing = np.isnan(x)
    counts, covered_counts = is_missing.sum(0), is_missing[scores <= np.quantile(scores, CHECKED_LEVEL)].sum(0)
    is_covered = (counts >= MIN_MISSING_ROWS) & (covered_counts >= MIN_MISSING_COVERAGE * counts)
    return tuple(np.flatnonzero(is_covered).tolist())


def _drop_rare_categories(encoding: Encoding, statistics: Any, max_count: int) -> Encoding:
    """Keep the indicator features of the `max_count` most frequent categories of all columns together."""
    indicators = [feature for feature in encoding.features if feature.kind == "level"]
    indicators.sort(key=lambda feature: -statistics[feature.column].category_fractions[int(feature.center)])
    dropped = set(indicators[max_count:])
    return Encoding(tuple(feature for feature in encoding.features if feature not in dropped))


def _select_noise_columns(
    x: FloatArray, column_indices: list[int], magnitudes: FloatArray, max_columns: int
) -> list[int]:
    """Return the columns whose values, or distances from their median, have the highest rank correlation with |r|."""
    if len(column_indices) <= max_columns:
        return column_indices
    ranks = np.argsort(np.argsort(x[:, column_indices], axis=0), axis=0) / len(x) - 0.5
    magnitude_ranks = np.argsort(np.argsort(magnitudes)) / len(x) - 0.5
    correlations = np.maximum(np.abs(magnitude_ranks @ ranks), 2 * np.abs(magnitude_ranks @ (np.abs(ranks) - 0.25)))
    return sorted(column_indices[index] for index in np.argsort(-correlations, kind="stable")[:max_columns])


def _build_penalty_grid(feature_columns: IndexArray, prediction_index: int) -> FloatArray:
    """Return (candidates, features + 1): a constant, then models of the prediction alone, then of all features."""
    count = len(feature_columns)
    feature_masks = [np.zeros(count, bool), feature_columns == prediction_index, np.ones(count, bool)]
    return np.array(
        [
            np.append(np.where(is_included, penalty, EXCLUSION_PENALTY), INTERCEPT_PENALTY)
            for is_included in feature_masks
            for penalty in (RIDGE_PENALTIES if is_included.any() else RIDGE_PENALTIES[:1])
        ]
    )


def _fit_gamma_regression(features: FloatArray, magnitudes: FloatArray, penalties: FloatArray) -> FloatArray:
    """Return the coefficients for each row of `penalties`, by Fisher scoring with a log link."""
    inverses = np.linalg.inv(features @ features.T + penalties[:, :, None] * np.eye(len(features)))
    coefficients = np.zeros_like(penalties)
    coefficients[:, -1] = np.log(magnitudes.mean())
    for _ in range(FISHER_ITERATIONS):
        working_residuals = np.minimum(magnitudes * np.exp(-coefficients @ features) - 1, MAX_WORKING_RESIDUAL)
        gradients = working_residuals @ features.T - penalties * coefficients
        coefficients += FISHER_STEP_SIZE * (inverses @ gradients[:, :, None])[:, :, 0]
    return coefficients


def _cross_fit_log_scales(
    features: FloatArray, magnitudes: FloatArray, penalties: FloatArray, fold_ids: IndexArray
) -> FloatArray:
    """Return ln σ, (candidates, rows), with each row's value fitted on the other folds."""
    log_scales = np.full((len(penalties), len(magnitudes)), np.log(magnitudes.mean()))
    for fold_id in range(FOLD_COUNT if fold_ids.any() else 0):
        is_held_out = fold_ids == fold_id
        fitted = _fit_gamma_regression(features[:, ~is_held_out], magnitudes[~is_held_out], penalties) @ features
        low, high = (extreme(fitted[:, ~is_held_out], axis=1, keepdims=True) for extreme in (np.min, np.max))
        log_scales[:, is_held_out] = np.clip(fitted[:, is_held_out], low, high)
    return log_scales


def _select_noise_model(deviances: FloatArray, fold_ids: IndexArray) -> int:
    """Return the candidate with the lowest deviance, or 0 if that constant model is within one standard error."""
    best_index = int(deviances.mean(1).argmin())
    improvements = deviances[0] - deviances[best_index]
    fold_sums = np.bincount(fold_ids, improvements)
    standard_error = max(improvements.std() * math.sqrt(len(improvements)), fold_sums.std() * math.sqrt(len(fold_sums)))
    return best_index if improvements.sum() > standard_error else 0
