"""Derives an ensemble and its students from the cross-validated candidates, and selects the models to return."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from structsearch.data.splits import Split
from structsearch.errors import StructSearchError
from structsearch.fitting.job import score_predictor
from structsearch.model.predictor import Predictor, build_ensemble
from structsearch.pipeline.candidates import ValidatedCandidate, validate_candidate
from structsearch.pipeline.context import RandomStream, SearchContext
from structsearch.pipeline.cross_validation import CrossValidationResults
from structsearch.pipeline.response_surfaces import cross_validate_surfaces, list_contenders
from structsearch.pipeline.students import plan_students, validate_students
from structsearch.selection.ensemble import fit_ensemble_weights
from structsearch.selection.rules import name_front, select_best, select_compact
from structsearch.selection.trial import LINEAR_TRIAL_NUMBER, Candidate, Trial
from structsearch.strategies.large_sample import find_answer

MIN_ENSEMBLE_MEMBER_CAPACITY = 3  # the limit on an ensemble's size admits this many of the largest candidate


@dataclass(frozen=True, eq=False)
class ModelSelection:
    candidates: list[ValidatedCandidate]  # those that are trials
    selected: dict[str, ValidatedCandidate]  # by model name: best, compact, linear and the rest of the Pareto front
    teacher: ValidatedCandidate | None  # of the students
    derived_trials: list[Candidate]  # made from the candidates, and not yet stored


def select_models(
    context: SearchContext, cv_results: CrossValidationResults, refit_teacher: Callable[[ValidatedCandidate], None]
) -> ModelSelection:
    """`refit_teacher` runs on the workers that the validation of the students leaves idle."""
    if LINEAR_TRIAL_NUMBER not in cv_results.fold_results:
        raise StructSearchError("Not even the linear network could be trained on the folds.")
    cv_results = cross_validate_surfaces(context, cv_results)
    candidates = [
        validate_candidate(context.dataset, context.storage.trials[number], cv_results.splits, fold_results, [])
        for number, fold_results in cv_results.fold_results.items()
    ]
    linear = candidates[0]
    eligible = [linear, *(candidate for candidate in candidates[1:] if _is_within_limits(context, candidate))]
    ensembles, derived_trials = [], []
    if context.builds_ensemble and (built := _build_ensemble(context, eligible, context.limits.max_parameters)):
        ensembles, derived_trials = [built[0]], [built[1]]
    teacher = _choose_teacher(context, candidates, ensembles) if context.distills else None
    students: list[ValidatedCandidate] = []
    if teacher and (student_jobs := plan_students(context, teacher, eligible)):
        students, _ = context.executor.run_concurrently(
            partial(validate_students, context, teacher, student_jobs), partial(refit_teacher, teacher)
        )

    by_result = {candidate.validation: candidate for candidate in (*eligible, *ensembles, *students)}
    results, dataset = list(by_result), context.dataset
    contenders = list_contenders(context, by_result.values())
    named = {
        "best": select_best(contenders, context.settings.selection_margin, dataset.target_scale, dataset.metric),
        "compact": select_compact(contenders, dataset.target_scale),
        "linear": linear.validation,
    }
    if answer := find_answer(context.settings, context.storage.trials):
        named |= {name: result for result in results if result.number == answer.number for name in ("best", "compact")}
    selected = {name: by_result[result] for name, result in name_front(results, named).items()}
    return ModelSelection([*candidates, *ensembles], selected, teacher, derived_trials)


def _is_within_limits(context: SearchContext, candidate: ValidatedCandidate) -> bool:
    config = candidate.trial.config
    assert config is not None
    return all(context.limits.allows(config, fold.predictor, context.dataset) for fold in candidate.fold_results)


def _choose_teacher(
    context: SearchContext, candidates: list[ValidatedCandidate], ensembles: list[ValidatedCandidate]
) -> ValidatedCandidate:
    """Return an ensemble of `candidates` that is free of the user's limits."""
    if ensembles and not context.limits.is_restrictive:
        return ensembles[0]
    best = min(candidates, key=lambda candidate: candidate.validation.errors.validation)
    built = _build_ensemble(context, candidates, math.inf)
    return replace(built[0], trial=best.trial) if built else best  # this ensemble is not stored as a trial


def make_ensemble_trial(
    context: SearchContext, number: int, predictor: Predictor, weights: dict[int, float], split: Split
) -> Trial:
    """Return the trial of the ensemble `predictor`, scored on `split`. `weights` are by its members' trial numbers."""
    return Trial(
        number=number,
        strategy="committee",
        parent=max(weights, key=weights.__getitem__),
        structure=predictor.structure,
        hidden_layer_sizes=predictor.network.hidden_layer_sizes,
        parameter_count=predictor.network.parameter_count,
        errors=score_predictor(predictor, context.dataset, split, np.float32).errors,
        attributes={"members": [{"trial": member, "share": weight} for member, weight in weights.items()]},
    )


def _build_ensemble(
    context: SearchContext, candidates: list[ValidatedCandidate], max_parameters: float
) -> tuple[ValidatedCandidate, Candidate] | None:
    """Even one candidate makes an ensemble, since the refit takes its networks from several folds."""
    start_time, validations = time.perf_counter(), [candidate.validation for candidate in candidates]
    if max_parameters == math.inf:
        largest_size = max(validation.parameter_count for validation in validations)
        max_parameters = max(context.max_ensemble_parameters, MIN_ENSEMBLE_MEMBER_CAPACITY * largest_size)
    weights = fit_ensemble_weights(validations, max_parameters, context.make_rng(RandomStream.ENSEMBLE))
    members = [(member, weights[member.trial.number]) for member in candidates if member.trial.number in weights]
    if not members:
        return None
    screened = [context.storage.load_predictor(member.trial.number) for member, _ in members]
    predictor = build_ensemble(list(filter(None, screened)), [weight for _, weight in members])
    trial = make_ensemble_trial(context, len(context.storage.trials), predictor, weights, context.screening_split)
    ensemble = validate_candidate(context.dataset, trial, candidates[0].splits, [], members)
    return ensemble, Candidate(replace(trial, seconds=time.perf_counter() - start_time), predictor)
