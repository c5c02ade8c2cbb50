"""Cross-validates the shortlisted configurations."""

import math
from dataclasses import replace
from typing import NamedTuple

from structsearch.data.splits import Split
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.job import FitFailure, FitJob, FitResult, fit_and_score_stack, score_predictor
from structsearch.pipeline.context import RandomStream, SearchContext
from structsearch.selection.trial import LINEAR_TRIAL_NUMBER, Trial
from structsearch.strategies.large_sample import find_answer
from structsearch.training.stopping import StopReason

MIN_DEADLINE_FRACTION = 0.01  # of a configuration's training, to which a deadline may shorten it

type FoldResults = dict[int, list[FitResult]]  # by trial number, the linear trial first; one result for each fold


class CrossValidationResults(NamedTuple):
    splits: list[Split]
    fold_results: FoldResults


def cross_validate_candidates(context: SearchContext) -> CrossValidationResults:
    """Return the results of the shortlisted trials that completed every fold.

    Under a time limit the best trials start first. Otherwise the costliest do, so that the workers finish together.
    """
    if context.is_single_split:
        return reuse_screening_results(context, context.shortlist_trials(math.inf))
    budget, deadline = context.allocate_stage("finals")
    trials = context.shortlist_trials(budget)
    if answer := find_answer(context.settings, context.storage.trials):
        trials = [trials[0], answer]
    queue = trials if context.budget.is_timed else sorted(trials, key=context.estimate_cv_cost, reverse=True)
    jobs = {trial.number: _make_fold_jobs(context, trial, deadline) for trial in queue}
    outcomes = fit_folds(context, jobs)
    fold_results: FoldResults = {}
    for trial in trials:
        results = [outcome for outcome in outcomes[trial.number] if isinstance(outcome, FitResult)]
        if len(results) == len(context.cv_splits) and not _is_undertrained(
            context, trial, jobs[trial.number][0], results
        ):
            fold_results[trial.number] = results
    if len(fold_results) < len(trials) and _is_best_candidate_missing(context, trials[:3], fold_results):
        return reuse_screening_results(context, trials)
    return CrossValidationResults(context.cv_splits, fold_results)


def fit_folds(
    context: SearchContext, jobs_by_number: dict[int, list[FitJob]]
) -> dict[int, list[FitResult | FitFailure]]:
    """Run each trial's jobs, as one stack where that is faster, and report the stage's progress."""
    stacks = [
        (number, stack)
        for number, jobs in jobs_by_number.items()
        for stack in ([jobs] if context.is_stacked(jobs[0].config) else [[job] for job in jobs])
    ]
    outcomes: dict[int, list[FitResult | FitFailure]] = {number: [] for number in jobs_by_number}
    calls = [(jobs,) for _, jobs in stacks]
    for index, stack_outcomes in enumerate(context.executor.map(fit_and_score_stack, context.dataset, calls)):
        context.report_progress("finals", (index + 1) / len(calls))
        outcomes[stacks[index][0]] += stack_outcomes
        for outcome in stack_outcomes:
            if isinstance(outcome, FitResult):
                context.budget.update_throughput(outcome.cost, outcome.seconds)
    return outcomes


def _make_fold_jobs(context: SearchContext, trial: Trial, deadline: float) -> list[FitJob]:
    """The linear trial has no deadline, since a result requires it."""
    config = _shorten_for_deadline(context, trial, deadline)
    return [
        FitJob(
            config,
            split,
            context.make_seed(RandomStream.CROSS_VALIDATION, trial.number, index),
            math.inf if trial.number == LINEAR_TRIAL_NUMBER else deadline,
            restart_threshold=context.policy.restart_error_ratio * trial.validation_error,
        )
        for index, split in enumerate(context.cv_splits)
    ]


def _shorten_for_deadline(context: SearchContext, trial: Trial, deadline: float) -> CandidateConfig:
    """Return the trial's configuration, shortened if its folds would take most of the time left."""
    config = trial.config
    assert config is not None
    available_cost = context.policy.max_candidate_time_fraction * context.budget.compute_cost_until(deadline)
    fraction = available_cost / context.estimate_cv_cost(trial)
    if fraction >= 1 or not trial.hidden_layer_sizes:
        return config
    row_count = len(context.cv_splits[0].training_indices)
    samples_seen = min(config.max_samples_seen or math.inf, config.max_epochs * row_count)
    return replace(config, max_samples_seen=math.ceil(max(fraction, MIN_DEADLINE_FRACTION) * samples_seen))


def _is_undertrained(context: SearchContext, trial: Trial, job: FitJob, results: list[FitResult]) -> bool:
    """Whether a deadline has left every fold's training error above the screening's validation error."""
    max_error = context.policy.restart_error_ratio * trial.validation_error
    is_cut_short = job.config != trial.config or any(result.stop_reason == StopReason.DEADLINE for result in results)
    return is_cut_short and all(result.errors.train > max_error for result in results)


def _is_best_candidate_missing(context: SearchContext, candidates: list[Trial], fold_results: FoldResults) -> bool:
    """Whether a deadline or a failure has left only candidates that are clearly worse than the best one."""
    completed_errors = (trial.validation_error for trial in candidates if trial.number in fold_results)
    max_error = context.policy.max_fallback_error_ratio * min(trial.validation_error for trial in candidates)
    return LINEAR_TRIAL_NUMBER not in fold_results or min(completed_errors, default=math.inf) > max_error


def reuse_screening_results(context: SearchContext, candidates: list[Trial]) -> CrossValidationResults:
    """Without time for folds, treat the screening split as the only one."""
    split = context.screening_split
    fold_results = {
        trial.number: [
            replace(
                score_predictor(predictor, context.dataset, split), checkpoint=context.checkpoints.get(trial.number)
            )
        ]
        for trial in candidates
        if (predictor := context.storage.load_predictor(trial.number))
    }
    return CrossValidationResults([split], fold_results)
