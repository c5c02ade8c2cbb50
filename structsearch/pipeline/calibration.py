"""Turns a selected predictor into the model that users hold, calibrated on its out-of-fold predictions."""

from dataclasses import replace

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.metrics import expand_binary_probabilities
from structsearch.model.factory import build_model
from structsearch.model.intervals import FOLD_COUNT, Intervals, estimate_refit_error_ratio
from structsearch.model.model import Model
from structsearch.model.timeseries.model import TimeSeriesModel
from structsearch.pipeline.decision_rule import fit_decision_rule
from structsearch.pipeline.model_evaluation import ModelEvaluation
from structsearch.pipeline.response_surfaces import build_surface_intervals
from structsearch.pipeline.timeseries.calibration import calibrate_series_model, compute_small_sample_factor
from structsearch.pipeline.timeseries.evaluation import fit_horizon_error_model
from structsearch.preparation.problem import Problem

MAX_REFIT_RATIO_ROWS = 5000
MIN_WEIGHTED_SAMPLE_ROWS = 20


def build_calibrated_model(problem: Problem, evaluation: ModelEvaluation) -> Model:
    """Return the model with its prediction intervals, or for classes with its error rate."""
    schema, dataset, predictor, errors = problem.schema, problem.full_dataset, evaluation.predictor, evaluation.errors
    model = build_model(
        fit_decision_rule(problem, evaluation), predictor, horizon_error=fit_horizon_error_model(problem, evaluation)
    )
    order = np.argsort(evaluation.fold_row_indices, kind="stable")
    row_indices, predicted = evaluation.fold_row_indices[order], evaluation.fold_predictions[order]
    observed = dataset.y[row_indices]
    if dataset.is_classification:
        is_wrong = expand_binary_probabilities(observed).argmax(1) != model.schema.targets.choose_classes(predicted)
        return replace(model, error_rate=float(is_wrong.mean()))
    if isinstance(model, TimeSeriesModel):
        return calibrate_series_model(problem, evaluation, model)
    if surface_intervals := build_surface_intervals(problem.search_dataset, evaluation):
        return replace(model, intervals=surface_intervals)
    residuals = schema.targets.compute_interval_residuals(observed, predicted)
    # A closer fit to the training rows says nothing of new specimens or later rows.
    if residuals.shape[1] == 1 and not (dataset.is_ordered or problem.has_dependent_rows) and errors.validation:
        subsample = slice(None, None, 1 + len(row_indices) // MAX_REFIT_RATIO_ROWS)
        final_residuals = observed[subsample] - predictor.predict(dataset.x[row_indices[subsample]])
        residuals *= estimate_refit_error_ratio(residuals[subsample], final_residuals, errors.train / errors.validation)
    if dataset.is_ordered and problem.has_dependent_rows:
        residuals *= [compute_small_sample_factor(column[~np.isnan(column)]) for column in residuals.T]
    groups = dataset.groups[row_indices]
    if dataset.is_ordered:
        groups = np.arange(len(row_indices)) * FOLD_COUNT // len(row_indices)
    sample = _sample_by_weight(dataset.get_weights(row_indices), residuals)
    x, columns = dataset.x[row_indices[sample]], predictor.encoding.columns
    intervals = Intervals.fit(x, columns, schema.category_counts, predicted[sample], residuals[sample], groups[sample])
    return replace(model, intervals=intervals)


def _sample_by_weight(weights: FloatArray | None, residuals: FloatArray) -> IndexArray | slice:
    """Return a systematic sample in which each row occurs in proportion to its weight.

    Its size is the effective row count (Kish), so that the intervals allow for how few rows carry the weight.
    """
    if weights is None:
        return slice(None)
    effective_count = round(weights.sum() ** 2 / np.square(weights).sum())
    sample_size = max(effective_count, min(len(weights), MIN_WEIGHTED_SAMPLE_ROWS))
    order = np.argsort(np.nansum(residuals**2, axis=1), kind="stable")  # so that the sample keeps their quantiles
    positions = (np.arange(sample_size) + 0.5) * weights.sum() / sample_size
    sample = np.sort(order[np.searchsorted(weights[order].cumsum(), positions)])
    return slice(None) if np.isnan(residuals[sample]).all(0).any() else sample  # each target needs a residual
