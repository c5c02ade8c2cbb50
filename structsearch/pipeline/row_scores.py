"""Scores predictions for given rows of a problem's full dataset, with those rows' weights, groups and series."""

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.gauges import get_series_ids, get_series_labels
from structsearch.pipeline.model_evaluation import compute_scores
from structsearch.preparation.problem import Problem
from structsearch.stored_keys import SerializedDict


def score_rows(
    problem: Problem,
    row_indices: IndexArray,
    predicted: FloatArray,
    groups: IndexArray | None = None,
    is_ordered: bool = False,
) -> SerializedDict | None:
    dataset, series_ids = problem.full_dataset, _get_series_ids(problem, row_indices)
    weights = dataset.get_weights(row_indices)
    return compute_scores(problem.schema, dataset.y[row_indices], predicted, groups, is_ordered, weights, series_ids)


def score_test_rows(problem: Problem, row_indices: IndexArray, predicted: FloatArray) -> SerializedDict | None:
    """Unlike `score_rows`, allow for dependent rows in `rmse_range`, and score each series too."""
    dataset, order = problem.full_dataset, np.argsort(row_indices, kind="stable")
    row_indices, predicted = row_indices[order], predicted[order]
    are_dependent = problem.has_dependent_rows and problem.scoring != "test"
    groups = dataset.groups[row_indices] if are_dependent and not dataset.is_ordered else None
    scores = score_rows(problem, row_indices, predicted, groups, are_dependent and dataset.is_ordered)
    if scores and (series_ids := _get_series_ids(problem, row_indices)) is not None:
        labels = get_series_labels(problem.schema)
        masks = {labels[series_id]: series_ids == series_id for series_id in np.unique(series_ids).tolist()}
        scores["by_series"] = {
            label: score_rows(problem, row_indices[mask], predicted[mask]) for label, mask in masks.items()
        }
    return scores


def _get_series_ids(problem: Problem, row_indices: IndexArray) -> IndexArray | None:
    """Return None for a table that is not in the long layout."""
    if not get_series_labels(problem.schema):
        return None
    return get_series_ids(problem.schema, problem.full_dataset.x[row_indices])
