"""The test error of a small table, by nested cross-validation: the search is repeated on each outer fold."""

import math
import time
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.dataset import Dataset
from structsearch.data.splits import OUTER_FOLD_COUNT, Split, make_folds
from structsearch.parallel.executor import Executor
from structsearch.pipeline.budget import Budget
from structsearch.pipeline.candidates import ValidatedCandidate
from structsearch.pipeline.context import RandomStream, SearchContext
from structsearch.pipeline.cross_validation import cross_validate_candidates
from structsearch.pipeline.model_selection import select_models
from structsearch.pipeline.refit import Refitter
from structsearch.pipeline.response_surfaces import is_designed_surface, predict_left_out_runs
from structsearch.pipeline.screening import Screening
from structsearch.selection.rules import MODEL_NAMES
from structsearch.storage.base import InMemoryStorage

if TYPE_CHECKING:
    from structsearch.settings import Settings


def search_outer_fold(
    dataset: Dataset, settings: Settings, split: Split, budget: Budget, max_seconds: float, sizes: dict[str, int]
) -> dict[str, FloatArray]:
    """Run in a worker: search the training rows of `split`, and return each model's predictions for the others.

    `sizes` gives the parameter count of each model that the search of all rows has selected.
    """
    now = time.time()
    budget = replace(budget, start_time=now, deadline=min(budget.deadline, now + max_seconds))
    training_dataset = dataset.take(split.training_indices).with_own_statistics()
    context = SearchContext(training_dataset, settings, InMemoryStorage(""), Executor(), budget)
    Screening(context).run()
    refitter = Refitter(context, [training_dataset])
    selection = select_models(context, cross_validate_candidates(context), refitter.refit_teacher)
    counterparts = {
        name: selection.selected[name] if name in MODEL_NAMES else _find_counterpart(selection.selected, size)
        for name, size in sizes.items()
    }
    models = refitter.refit_selection(replace(selection, selected=counterparts))
    return {name: models[name][0].predictor.predict(dataset.x[split.validation_indices]) for name in sizes}


def _find_counterpart(front: dict[str, ValidatedCandidate], parameter_count: int) -> ValidatedCandidate:
    """Return the point of an outer fold's Pareto front whose size is nearest to `parameter_count`, by their ratio."""
    return min(front.values(), key=lambda point: abs(math.log(point.validation.parameter_count / parameter_count)))


def make_outer_folds(context: SearchContext) -> list[Split]:
    return make_folds(context.dataset, OUTER_FOLD_COUNT, context.make_rng(RandomStream.OUTER_FOLDS))


def predict_outer_folds(
    context: SearchContext, budget: Budget, selected: dict[str, ValidatedCandidate]
) -> tuple[IndexArray, dict[str, FloatArray]]:
    """Return the test rows, and each model's predictions for them. `budget` is for all folds together."""
    splits = make_outer_folds(context)
    max_seconds = (budget.deadline - time.time()) / math.ceil(len(splits) / budget.worker_count)
    fold_budget = replace(budget, worker_count=1, scale=context.policy.outer_fold_scale * budget.scale, prior_cost=0.0)
    fold_budget.policy = replace(budget.policy, max_student_folds=1)  # the further folds serve only the intervals
    sizes = {name: candidate.validation.parameter_count for name, candidate in selected.items()}
    calls = [(context.settings, split, fold_budget, max_seconds, sizes) for split in splits]
    results = []
    for result in context.executor.map(search_outer_fold, context.dataset, calls):
        results.append(result)
        context.progress_callback("outer folds", len(results) / len(calls))
    row_indices = np.concatenate([split.validation_indices for split in splits])
    predictions = {name: np.concatenate([result[name] for result in results]) for name in sizes}
    for name, candidate in selected.items():
        if (config := candidate.own_config) and is_designed_surface(context.dataset, config):
            predictions[name] = predict_left_out_runs(context.dataset, config)[row_indices]
    return row_indices, predictions
