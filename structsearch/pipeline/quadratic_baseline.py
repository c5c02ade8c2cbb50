"""Scores the full response surface on the rows on which the selected models are tested."""

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.splits import Split
from structsearch.pipeline.context import SearchContext
from structsearch.pipeline.nested_cv import make_outer_folds
from structsearch.pipeline.response_surfaces import (
    fit_surface_predictor,
    is_designed_surface,
    is_saturated,
    predict_left_out_runs,
)
from structsearch.pipeline.row_scores import score_test_rows
from structsearch.preparation.problem import Problem
from structsearch.stored_keys import SerializedDict
from structsearch.strategies.response_surface import FULL_CONFIG, supports_response_surface

MAX_BASELINE_ROWS = 10_000


def score_quadratic_baseline(problem: Problem, context: SearchContext) -> SerializedDict:
    """Return the full surface's scores on the models' test rows, by name; nothing where no surface applies."""
    if not supports_response_surface(problem.full_dataset):
        return {}
    scores = score_test_rows(problem, *_predict_test_rows(problem, context))
    return {"quadratic": scores} if scores else {}


def _predict_test_rows(problem: Problem, context: SearchContext) -> tuple[IndexArray, FloatArray]:
    dataset, row_indices = problem.full_dataset, np.arange(len(problem.full_dataset))
    training_indices, test_indices = np.split(row_indices, [problem.search_row_count])
    splits = [Split(training_indices, test_indices, row_indices[:0])]
    if problem.scoring == "folds":
        if is_designed_surface(dataset, FULL_CONFIG):
            if is_saturated(dataset):
                return row_indices[:0], dataset.y[:0]
            return row_indices, predict_left_out_runs(dataset, FULL_CONFIG)
        splits = make_outer_folds(context)
    predictions = []
    for split in splits:
        stride = 1 + len(split.training_indices) // MAX_BASELINE_ROWS
        predictor = fit_surface_predictor(FULL_CONFIG, dataset.take(split.training_indices[::stride]))
        predictions.append(predictor.predict(dataset.x[split.validation_indices]))
    return np.concatenate([split.validation_indices for split in splits]), np.concatenate(predictions)
