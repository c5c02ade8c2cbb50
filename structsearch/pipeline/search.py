"""A whole search: screening, cross-validation, distillation, selection, refit, test and evaluation."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from structsearch.fitting.scoring import to_predictions
from structsearch.model.support_fitting import fit_support
from structsearch.parallel.executor import Executor
from structsearch.pipeline.budget import Budget
from structsearch.pipeline.candidates import ValidatedCandidate
from structsearch.pipeline.context import ProgressCallback, SearchContext
from structsearch.pipeline.cross_validation import cross_validate_candidates
from structsearch.pipeline.evaluation import build_result_documents
from structsearch.pipeline.fixed_structures import collect_fold_predictions, load_refit_plan, validate_structures
from structsearch.pipeline.model_evaluation import ModelEvaluation
from structsearch.pipeline.model_selection import ModelSelection, select_models
from structsearch.pipeline.monotone_check import check_monotone_columns
from structsearch.pipeline.nested_cv import predict_outer_folds
from structsearch.pipeline.quadratic_baseline import score_quadratic_baseline
from structsearch.pipeline.random_split import predict_random_split
from structsearch.pipeline.refit import Refitter
from structsearch.pipeline.refit_plan import serialize_distillation
from structsearch.pipeline.screening import Screening
from structsearch.pipeline.timeseries.gauge_selection import (
    get_shared_time_fraction,
    list_fold_predictors,
    select_by_gauge,
)
from structsearch.preparation.problem import Problem
from structsearch.selection.rules import rename_front
from structsearch.settings import Settings
from structsearch.storage.base import StudyStorage
from structsearch.stored_keys import SerializedDict
from structsearch.training.trainers import TRAINERS


def run_search(
    problem: Problem,
    settings: Settings,
    storage: StudyStorage,
    executor: Executor,
    budget: Budget,
    report_progress: ProgressCallback,
    make_final_documents: Callable[[], dict[str, SerializedDict | None]],
) -> None:
    """Continue from what `storage` holds. The result is written in one transaction with the final documents."""
    policy, uses_outer_folds = budget.policy, problem.scoring == "folds"
    refits_with_test_rows = settings.refit and problem.scoring == "holdout"
    support = fit_support(problem.schema, problem.full_dataset)  # first, so that a time limit allows for it
    budget = _reserve_evaluation_time(problem, budget)
    if settings.trainer and TRAINERS[settings.trainer].kind == "full-batch":
        budget.scale *= policy.full_batch_scale
    final_deadline = budget.deadline
    budget = budget.take_time_fraction(get_shared_time_fraction(problem, settings))
    if problem.has_dependent_rows:
        budget = budget.take_time_fraction(1 - policy.random_split_time_fraction)
    search_budget = budget.take_time_fraction(policy.time_fraction_before_outer_folds if uses_outer_folds else 1)
    context = SearchContext(
        problem.search_dataset, settings, storage, executor, search_budget, report_progress, 1 + refits_with_test_rows
    )

    refitter = Refitter(context, [context.dataset, problem.full_dataset][: context.refit_count])
    if refit_plan := load_refit_plan(storage):
        is_exhausted, selection = False, validate_structures(context, refit_plan, uses_outer_folds)
    else:
        is_exhausted = not Screening(context).run()
        selection = select_models(context, cross_validate_candidates(context), refitter.refit_teacher)
    is_constrained = bool(context.dataset.monotone_signs)
    monotone_columns = check_monotone_columns(context, problem.schema, selection.candidates) if is_constrained else []
    models, random_splits = executor.run_concurrently(
        partial(refitter.refit_selection, selection),
        lambda: predict_random_split(context, selection, final_deadline) if problem.has_dependent_rows else {},
    )

    scored_predictors = {} if uses_outer_folds else {name: models[name][0].predictor for name in selection.selected}
    if uses_outer_folds and refit_plan:
        test_row_indices, test_predictions = collect_fold_predictions(context, selection)
    elif uses_outer_folds:
        budget.throughput = search_budget.throughput
        test_row_indices, test_predictions = predict_outer_folds(context, budget, selection.selected)
    else:
        test_row_indices, test_x = (
            np.arange(problem.search_row_count, len(problem.full_dataset)),
            problem.test_dataset.x,
        )
        test_predictions = {name: predictor.predict(test_x) for name, predictor in scored_predictors.items()}

    evaluations = {
        name: ModelEvaluation(
            candidate.trial,
            candidate.validation.errors,
            models[name][-1].predictor,
            candidate.validation_indices,
            to_predictions(candidate.outputs.validation, context.dataset),
            test_row_indices,
            test_predictions[name],
            scored_predictors.get(name),
            random_splits.get(name),
            is_student=candidate.distillation_job is not None,
            fold_predictors=list_fold_predictors(candidate) if problem.schema.series_spec else (),
        )
        for name, candidate in selection.selected.items()
    }
    first_names = {candidate: name for name, candidate in reversed(selection.selected.items())}
    evaluations = {name: evaluations[first_names[candidate]] for name, candidate in selection.selected.items()}
    if not refit_plan:  # a refit keeps the names of its source study
        selection, evaluations = _rename_by_final_size(selection, evaluations)
    evaluations = select_by_gauge(context, problem, evaluations, final_deadline)
    documents = build_result_documents(
        problem, context.screening_split, evaluations, support, bool(settings.max_inputs)
    )
    documents["result"].setdefault("baselines", {}).update(score_quadratic_baseline(problem, context))
    documents["finals"] = {"finalists": list(map(_serialize_candidate, selection.candidates)), "used_up": is_exhausted}
    documents["finals"] |= serialize_distillation(selection)
    if monotone_columns:
        documents["result"]["monotone"] = monotone_columns
    if refit_plan:
        documents["result"]["source_study"] = storage["refit_plan"]["source_study"]
    earlier_names = {point["name"] for point in (storage.get("result") or {}).get("pareto_front", ())}
    removed = {f"{kind}/{name}": None for kind in ("model", "predictions") for name in earlier_names}
    storage.write({**removed, **documents, **make_final_documents()}, selection.derived_trials)


def _rename_by_final_size(
    selection: ModelSelection, evaluations: dict[str, ModelEvaluation]
) -> tuple[ModelSelection, dict[str, ModelEvaluation]]:
    new_names = rename_front(
        {name: evaluation.predictor.network.parameter_count for name, evaluation in evaluations.items()},
        {name: evaluation.errors.validation for name, evaluation in evaluations.items()},
    )
    selected = {new_name: selection.selected[name] for name, new_name in new_names.items()}
    return replace(selection, selected=selected), {new_name: evaluations[name] for name, new_name in new_names.items()}


def _reserve_evaluation_time(problem: Problem, budget: Budget) -> Budget:
    policy, now = budget.policy, time.time()
    remaining_seconds = max(budget.deadline - now, policy.min_search_seconds)
    budget = replace(budget, deadline=now + remaining_seconds)
    seconds = policy.calibration_seconds + policy.importance_seconds_per_column * len(problem.schema.inputs)
    return budget.take_time_fraction(
        max(policy.search_time_fraction - seconds / remaining_seconds, policy.min_search_time_fraction)
    )


def _serialize_candidate(candidate: ValidatedCandidate) -> SerializedDict:
    validation = candidate.validation
    entry = {"trial": validation.number, "weights": validation.parameter_count, "E": validation.errors.composite}
    return entry | validation.errors.to_dict()
