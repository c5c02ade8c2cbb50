"""The predictions that a search has collected for a selected model, and their scores."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.gauges import Gauge
from structsearch.data.schema import Schema
from structsearch.fitting.scoring import Errors
from structsearch.fitting.timeseries.level_steps import LevelStep
from structsearch.metrics import (
    compute_classification_scores,
    compute_regression_scores,
    compute_residuals,
    linearize_weighted_mean,
)
from structsearch.model.predictor import Predictor
from structsearch.selection.trial import Trial


@dataclass(frozen=True, eq=False)
class ModelEvaluation:
    """Row indices refer to `Problem.full_dataset`. Predictions are scaled values, or probabilities."""

    trial: Trial
    errors: Errors  # pooled over the folds
    predictor: Predictor  # with the final weights
    fold_row_indices: IndexArray  # a row occurs twice under repeated cross-validation
    fold_predictions: FloatArray  # out of fold
    test_row_indices: IndexArray  # empty if there is no test score
    test_predictions: FloatArray  # before any refit on those rows
    scored_predictor: Predictor | None = None  # that gave `test_predictions`; None if outer folds did
    random_split: tuple[IndexArray, FloatArray] | None = None  # for dependent rows: random rows and their predictions
    is_student: bool = False  # then `trial` is its teacher's
    fold_predictors: tuple[tuple[IndexArray, Predictor], ...] = ()  # for a series: with each fold's validation rows
    forward_predictions: FloatArray | None = None  # (all rows, outputs) on each gauge's own folds; NaN elsewhere
    level_steps: tuple[tuple[Gauge, LevelStep], ...] = ()  # that `predictor` has learned


def _compute_grouped_rmse_range(
    residuals: FloatArray, groups: IndexArray, weights: FloatArray | None = None
) -> list[float]:
    """Return a 95% confidence interval of the RMSE from the cluster-robust standard error, on the log scale."""
    squared_errors = linearize_weighted_mean(np.mean(residuals**2, axis=1), weights)
    mean = float(squared_errors.mean())
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], squared_errors - mean)
    standard_error = math.sqrt((totals**2).sum() * len(totals) / max(len(totals) - 1, 1)) / len(squared_errors)
    factor = math.exp(0.98 * standard_error / mean) if mean > 0 else 1.0
    return [math.sqrt(mean) / factor, math.sqrt(mean) * factor]


def _compute_series_means(values: FloatArray, series_ids: IndexArray) -> FloatArray:
    """Return for each cell of `values`, (rows, columns), the mean of its series' observed values in that column."""
    codes = np.unique(series_ids, return_inverse=True)[1]
    sums, counts = np.zeros((2, codes.max() + 1, values.shape[1]))
    np.add.at(sums, codes, np.nan_to_num(values))
    np.add.at(counts, codes, ~np.isnan(values))
    return (sums / np.maximum(counts, 1))[codes]


def compute_scores(
    schema: Schema,
    observed: FloatArray,
    predicted: FloatArray,
    groups: IndexArray | None = None,
    is_ordered: bool = False,
    weights: FloatArray | None = None,
    series_ids: IndexArray | None = None,
) -> dict[str, Any] | None:
    """Return the scores under their JSON keys, or None without rows.

    Rows that share a code of `groups`, or are adjacent and `is_ordered`, have correlated errors, which widens
    `rmse_range`. `weights` has one entry for each row. With `series_ids`, R² is that within the series.
    """
    targets = schema.targets
    if not len(observed):
        return None
    if targets.classes is not None:
        return compute_classification_scores(
            observed, predicted, targets.classes, weights, targets.decision_weights, targets.class_costs
        )

    def score_columns(true_values: FloatArray, predicted_values: FloatArray) -> dict[str, Any]:
        scores = compute_regression_scores(
            true_values, predicted_values, is_ordered or schema.series_spec is not None, weights
        )
        if series_ids is not None and scores["r2"] is not None:
            means = _compute_series_means(true_values, series_ids)
            scores["r2"] = compute_regression_scores(true_values - means, predicted_values - means, False, weights)[
                "r2"
            ]
        if groups is not None and not np.isnan(true_values).all():
            scores["rmse_range"] = _compute_grouped_rmse_range(
                compute_residuals(predicted_values, true_values), groups, weights
            )
        return scores

    true_values, predicted_values = targets.restore_pairs(observed, predicted)
    if len(targets.names) == 1:
        return score_columns(true_values, predicted_values)
    by_target = {
        name: score_columns(true_values[:, [index]], predicted_values[:, [index]])
        for index, name in enumerate(targets.names)
    }
    constrained = targets.scale_values(targets.constrain_outputs(targets.unscale_outputs(predicted)))
    return score_columns(observed, constrained) | {"by_target": by_target}
