"""Distills the teacher into small students, and validates them.

On each fold the teacher consists of that fold's networks, so no student is scored on rows that its teacher was
trained on. Students are costly, and use only the first few folds.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, batched

import numpy as np

from structsearch.data.splits import Split
from structsearch.fitting.distillation import DistillationJob, compute_column_importances, distill
from structsearch.fitting.job import FitResult
from structsearch.fitting.scoring import Errors
from structsearch.model.predictor import Predictor
from structsearch.pipeline.candidates import ValidatedCandidate, validate_candidate
from structsearch.pipeline.context import RandomStream, SearchContext
from structsearch.selection.rules import COMPACT_MARGIN, COMPACT_MAX_PARAMETERS, NEGLIGIBLE_ERROR, estimate_errors
from structsearch.selection.validation import ValidationResult, estimate_error_ratio
from structsearch.strategies.distillation import MIN_SPARSE_PARAMETERS, StudentPath, StudentPlanner


def plan_students(
    context: SearchContext, teacher: ValidatedCandidate, eligible: list[ValidatedCandidate]
) -> list[list[DistillationJob]]:
    """Return each path's jobs, one for each fold. `eligible` are the candidates that the students compete with."""
    budget, deadline = context.allocate_stage("distillation")
    sufficient_size = _find_sufficient_size(context, teacher, eligible)
    if sufficient_size <= eligible[0].validation.parameter_count:  # the linear network is as good as the teacher
        return []
    fold_count = count_folds(teacher.splits, context.policy.student_validation_rows)
    fold_count = min(fold_count, context.policy.max_student_folds)
    if context.budget.is_timed:
        fold_count = min(fold_count, max(1, round(budget / context.policy.min_student_fold_cost)))
    else:
        budget *= _estimate_effort(context, teacher.validation, eligible[0].validation, fold_count)
    jobs_by_fold = []
    for fold_index, split in enumerate(teacher.splits[:fold_count]):
        predictor = teacher.build_fold_predictor(fold_index)
        paths = _plan_paths(context, teacher, predictor, fold_index, sufficient_size, budget / fold_count)
        seeds = (context.make_seed(RandomStream.DISTILLATION, fold_index, index) for index in range(len(paths)))
        jobs_by_fold.append(
            [
                path and DistillationJob(predictor, path.configs, split, path.row_count, seed, deadline)
                for path, seed in zip(paths, seeds, strict=True)
            ]
        )
    return [[job for job in jobs if job] for jobs in zip(*jobs_by_fold, strict=True) if all(jobs)]


def validate_students(
    context: SearchContext, teacher: ValidatedCandidate, jobs_by_path: list[list[DistillationJob]]
) -> list[ValidatedCandidate]:
    """Run the jobs, and return the students that are within the user's limits."""
    calls, results = [(job,) for jobs in jobs_by_path for job in jobs], []
    for path_results in context.executor.map(distill, context.dataset, calls):
        results.append(path_results)
        context.report_progress("distillation", len(results) / len(calls))
    return [
        student
        for jobs, fold_results in zip(jobs_by_path, batched(results, len(jobs_by_path[0]), strict=True), strict=True)
        for student in _collect_students(context, teacher, jobs, fold_results)
    ]


def _estimate_effort(
    context: SearchContext, teacher: ValidationResult, linear: ValidationResult, fold_count: int
) -> float:
    """Return the factor on the stage's budget: the part of the signal that is not linear, over the teacher's error.

    A student must reproduce that part to within a fraction of the error, which takes fewer steps on a noisy table.
    The steps do not depend on the row count, so a small table needs more than its fraction of the budget.
    """
    policy, error_ratio = context.policy, linear.errors.validation / max(teacher.errors.validation, 1e-300)
    effort = np.clip(math.sqrt(max(error_ratio - 1, 0) * (error_ratio + 1)), *policy.student_effort_range)
    default_cost = policy.distillation_fraction * max(policy.compute_default_cost(context.dataset), policy.min_cost)
    return max(float(effort), fold_count * policy.min_student_fold_cost / default_cost)


def count_folds(splits: list[Split], row_count: int) -> int:
    """Return the number of leading `splits` that validate on `row_count` rows in all."""
    totals = accumulate(len(split.validation_indices) for split in splits)
    return min(len(splits), 1 + sum(total < row_count for total in totals))


def _find_sufficient_size(
    context: SearchContext, teacher: ValidatedCandidate, eligible: list[ValidatedCandidate]
) -> float:
    """Return the size of the smallest candidate that matches the teacher already. No student needs to be larger."""
    results = [candidate.validation for candidate in eligible]
    errors = estimate_errors([teacher.validation, *results])
    max_error = max((1 + COMPACT_MARGIN) * min(errors.values()), NEGLIGIBLE_ERROR * context.dataset.target_scale)
    return min((result.parameter_count for result in results if errors[result] <= max_error), default=math.inf)


def _plan_paths(
    context: SearchContext,
    teacher: ValidatedCandidate,
    predictor: Predictor,
    fold_index: int,
    sufficient_size: float,
    budget: float,
) -> tuple[StudentPath | None, ...]:
    """Return the sparse, the plain and the pruned path for one fold, whose teacher is `predictor`."""
    dataset, limits = context.dataset, context.limits
    members = [(member.trial.config, weight) for member, weight in teacher.weighted_members if member.trial.config]
    x = dataset.x[teacher.splits[fold_index].training_indices[: context.policy.max_student_importance_rows]]
    importances = compute_column_importances(predictor, x, context.make_rng(RandomStream.DISTILLATION, fold_index))
    if all(config.columns is not None for config, _ in members):  # a trend must not be read by hidden units
        importances *= np.isin(
            np.arange(len(importances)), [column for config, _ in members for column in config.columns or ()]
        )
    planner = StudentPlanner(
        context.factory,
        limits,
        importances,
        float(np.mean(teacher.validation.residuals**2)),
        "relu" if sum(weight for config, weight in members if config.activation == "relu") > 0.5 else "tanh",
        sum(weight for config, weight in members if config.bin_count) > 0.5,
        max(members, key=lambda member: member[1])[0].trend_columns,
    )
    if limits.is_plain:
        return None, planner.plan_plain_path(budget)
    plain_path = planner.plan_plain_path(context.policy.plain_student_fraction * budget)
    pruned_path = planner.plan_pruned_path(context.policy.pruned_student_fraction * budget)
    max_parameters = limits.max_parameters if limits.max_parameters < math.inf else COMPACT_MAX_PARAMETERS
    max_parameters = min(max_parameters, context.policy.max_student_parameters)
    if sufficient_size / 2 < MIN_SPARSE_PARAMETERS:
        return None, plain_path, pruned_path
    sparse_budget = budget - sum(path.cost for path in (plain_path, pruned_path) if path)
    return planner.plan_sparse_path(min(max_parameters, sufficient_size / 2), sparse_budget), plain_path, pruned_path


def _collect_students(
    context: SearchContext, teacher: ValidatedCandidate, jobs: list[DistillationJob], results: Sequence[list[FitResult]]
) -> list[ValidatedCandidate]:
    """Return a candidate for each step of a path that every fold has completed. Paths are aligned at their ends."""
    dataset, splits = context.dataset, teacher.splits[: len(jobs)]
    fold_teacher = validate_candidate(dataset, teacher.trial, splits, [], teacher.weighted_members).validation
    step_count = min(len(job.configs) for job in jobs)
    aligned = [fold_results[len(job.configs) - step_count :] for job, fold_results in zip(jobs, results, strict=True)]
    students = []
    for step, fold_results in enumerate(zip(*aligned, strict=False), len(jobs[0].configs) - step_count):
        job = replace(jobs[0], configs=jobs[0].configs[: step + 1])
        config = job.configs[-1]
        is_unpruned = config.is_minibatch and not config.gradual_pruning_target
        if not is_unpruned and all(context.limits.allows(config, fold.predictor, dataset) for fold in fold_results):
            student = validate_candidate(dataset, teacher.trial, splits, list(fold_results), [])
            ratio = estimate_error_ratio(student.validation, fold_teacher, context.policy.observed_student_ratio_weight)
            errors = teacher.validation.errors
            errors = Errors(
                student.validation.errors.train,
                ratio * errors.check,
                ratio * errors.forecast,
                ratio * errors.validation,
            )
            validation = replace(student.validation, errors=errors, row_losses=None, is_student=True)
            students.append(replace(student, validation=validation, distillation_job=job))
    return students
