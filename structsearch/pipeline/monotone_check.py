"""Tests whether the rows contradict `--monotone`.

The best configuration is trained again without the constraints. A column is contradicted if that network has a
significantly lower validation error than the constrained one, and if making it monotone in that column alone, by
isotonic regression along the column through each row, raises its error significantly.
"""

import math
from dataclasses import replace
from itertools import accumulate

import numpy as np
from scipy.optimize import isotonic_regression

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.dataset import Dataset
from structsearch.data.schema import Schema
from structsearch.fitting.job import FitJob, FitResult, fit_and_score
from structsearch.metrics import compute_autocorrelation_time, compute_residuals
from structsearch.model.predictor import Predictor
from structsearch.pipeline.candidates import ValidatedCandidate
from structsearch.pipeline.context import RandomStream, SearchContext
from structsearch.selection.limits import find_source_column
from structsearch.stored_keys import SerializedDict

CHECKED_ROW_COUNT = 800  # folds are used until they have this many validation rows, and none gives more
MAX_CHECKED_FOLDS = 5
GRID_SIZE = 17  # quantiles of a column
MIN_Z_SCORE = 2.5  # in each of the two comparisons
MIN_ERROR_RATIO = 1.01
TIME_FRACTION = 0.2  # under a time limit, of the time left


def compute_isotonic_shifts(predictor: Predictor, dataset: Dataset, x: FloatArray, column: int) -> FloatArray:
    """Return the change of each prediction, (rows, outputs), that makes `predictor` monotone in the input `column`."""
    grid = np.quantile(dataset.column_statistics[column].quantiles, np.linspace(0, 1, GRID_SIZE))
    is_moved = np.array([find_source_column(dataset, index) == column for index in range(x.shape[1])])
    values: FloatArray = x[:, column, None]
    differences = grid - values
    offsets = np.nan_to_num(differences)  # (rows, grid); a row without a value has a constant curve
    curves = np.stack([predictor.predict(x + offset[:, None] * is_moved) for offset in offsets.T], axis=2)
    shifts = np.zeros(curves.shape[:2])
    for row, output in np.ndindex(shifts.shape):
        curve = curves[row, output]
        isotonic = isotonic_regression(curve, increasing=dataset.monotone_signs[column] > 0).x
        shifts[row, output] = np.interp(0.0, offsets[row], isotonic - curve)
    return shifts


def _compute_losses(predicted: FloatArray, dataset: Dataset, row_indices: IndexArray) -> FloatArray:
    losses = np.square(compute_residuals(predicted, dataset.y[row_indices])).mean(1)
    weights = dataset.get_weights(row_indices)
    return losses if weights is None else losses * weights


def _is_significantly_higher(losses: FloatArray, reference: FloatArray, groups: IndexArray, is_ordered: bool) -> bool:
    """A paired test, whose standard error allows for groups and for autocorrelation."""
    differences = losses - reference
    centered = differences - differences.mean()
    variance = np.square(np.bincount(groups - groups.min(), centered)).sum()
    variance *= compute_autocorrelation_time(centered) if is_ordered else 1.0
    is_large = losses.sum() > MIN_ERROR_RATIO**2 * reference.sum()
    return bool(is_large and differences.sum() > MIN_Z_SCORE * math.sqrt(variance))


def check_monotone_columns(
    context: SearchContext, schema: Schema, candidates: list[ValidatedCandidate]
) -> list[SerializedDict]:
    """Return the "monotone" entry of the result. "contradicted" is None if no free network could be trained."""
    dataset = context.dataset
    singles = [candidate for candidate in candidates if candidate.trial.config]
    nonlinear = [candidate for candidate in singles if candidate.trial.hidden_layer_sizes]
    best = min(nonlinear or singles, key=lambda candidate: candidate.validation.errors.validation)
    assert best.trial.config is not None
    row_counts = accumulate(len(split.validation_indices) for split in best.splits)
    splits = best.splits[: min(MAX_CHECKED_FOLDS, 1 + sum(count < CHECKED_ROW_COUNT for count in row_counts))]
    deadline = context.budget.take_time_fraction(TIME_FRACTION).deadline
    calls = [
        (FitJob(best.trial.config, split, context.make_seed(RandomStream.CROSS_VALIDATION, index), deadline),)
        for index, split in enumerate(splits)
    ]
    results = context.executor.map(fit_and_score, replace(dataset, monotone_signs=()), calls)
    folds = [
        (split.validation_indices[:CHECKED_ROW_COUNT], result.predictor, constrained.predictor)
        for split, result, constrained in zip(splits, results, best.fold_results, strict=False)
        if isinstance(result, FitResult)
    ]
    entries: dict[int, SerializedDict] = {
        index: {
            "input": column.name,
            "direction": "increasing" if column.monotone_sign > 0 else "decreasing",
            "contradicted": None,
            "error_ratio": None,
        }
        for index, column in enumerate(schema.inputs)
        if column.monotone_sign
    }
    if not folds:
        return list(entries.values())
    row_indices = np.concatenate([rows for rows, _, _ in folds])
    free_predictions = np.concatenate([free.predict(dataset.x[rows]) for rows, free, _ in folds])
    predictions = np.concatenate([constrained.predict(dataset.x[rows]) for rows, _, constrained in folds])
    free_losses, groups = _compute_losses(free_predictions, dataset, row_indices), dataset.groups[row_indices]
    constrained_losses = _compute_losses(predictions, dataset, row_indices)
    is_worse = _is_significantly_higher(constrained_losses, free_losses, groups, dataset.is_ordered)
    for column, entry in entries.items():
        shifts = [compute_isotonic_shifts(free, dataset, dataset.x[rows], column) for rows, free, _ in folds]
        losses = _compute_losses(free_predictions + np.concatenate(shifts), dataset, row_indices)
        entry["contradicted"] = is_worse and _is_significantly_higher(losses, free_losses, groups, dataset.is_ordered)
        entry["error_ratio"] = math.sqrt(losses.sum() / max(float(free_losses.sum()), 1e-300))
    return list(entries.values())
