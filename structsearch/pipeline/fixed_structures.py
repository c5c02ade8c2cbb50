"""Cross-validates the structures of a `RefitPlan`. This replaces the screening and the selection of a search.

Every network starts from new weights, since the old ones were trained on rows that may now be validation or test rows.
Nothing is selected, so a few folds suffice, and on a small table the folds' predictions are the test predictions.
"""

from dataclasses import replace

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.splits import OUTER_FOLD_COUNT, Split
from structsearch.errors import InputError, StructSearchError
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.distillation import DistillationJob
from structsearch.fitting.job import FitFailure, FitJob, FitResult, score_predictor
from structsearch.fitting.scoring import to_predictions
from structsearch.model.predictor import build_ensemble
from structsearch.pipeline.candidates import ValidatedCandidate, validate_candidate
from structsearch.pipeline.context import RandomStream, SearchContext
from structsearch.pipeline.cross_validation import fit_folds
from structsearch.pipeline.model_selection import ModelSelection, make_ensemble_trial
from structsearch.pipeline.nested_cv import make_outer_folds
from structsearch.pipeline.refit_plan import MemberWeights, RefitPlan, StudentPlan
from structsearch.pipeline.response_surfaces import validate_by_leaving_out
from structsearch.pipeline.students import count_folds, validate_students
from structsearch.selection.rules import MODEL_NAMES
from structsearch.selection.trial import LINEAR_TRIAL_NUMBER, TEACHER_ONLY_ATTRIBUTE, Candidate
from structsearch.storage.base import StudyStorage
from structsearch.training.stopping import VALIDATED_STOPPING_RULES

MIN_FOLD_COUNT = 2  # an ensemble takes its networks from these
VALIDATION_ROW_COUNT = 400  # more folds are used until they have this many rows, for the intervals
STUDENT_VALIDATION_ROW_COUNT = 100  # likewise
EARLY_STOPPING_STRIDE = 6  # through the training rows, for the rows that stop a training whose fold is a test


def load_refit_plan(storage: StudyStorage) -> RefitPlan | None:
    """Return the plan of a study that `refit` created. More trials or time from `resume` make it a search."""
    document = storage.get("refit_plan")
    if document is None or any(grant["trials"] or grant["time_limit"] for grant in storage["limits"]["grants"]):
        return None
    return RefitPlan.from_dict(document)


def validate_structures(context: SearchContext, plan: RefitPlan, are_folds_test: bool) -> ModelSelection:
    """Return the models of `plan` under their names. With `are_folds_test`, all are validated on the outer folds."""
    if are_folds_test:
        splits = make_outer_folds(context)
    else:
        fold_count = max(MIN_FOLD_COUNT, count_folds(context.cv_splits, VALIDATION_ROW_COUNT))
        splits = context.cv_splits[: min(fold_count, OUTER_FOLD_COUNT)]
    networks = _validate_networks(context, plan.configs, splits, are_folds_test)
    selected = {name: networks[index] for name, index in plan.networks.items()}
    ensembles: dict[tuple[tuple[int, float], ...], ValidatedCandidate] = {}
    for name, weights in plan.ensembles.items():
        if (key := tuple(weights.items())) not in ensembles:
            ensembles[key] = _build_ensemble(context, networks, weights, len(networks) + len(ensembles))
        selected[name] = ensembles[key]
    teacher = None
    if plan.students:
        teacher = ensembles.get(tuple(plan.teacher.items()))
        if teacher is None:  # it is not returned, and so not stored as a trial
            main_trial = networks[max(plan.teacher, key=plan.teacher.__getitem__)].trial
            teacher = replace(_build_ensemble(context, networks, plan.teacher, main_trial.number), trial=main_trial)
        fold_count = len(splits) if are_folds_test else count_folds(splits, STUDENT_VALIDATION_ROW_COUNT)
        selected |= _validate_students(context, teacher, plan.students, fold_count)
    for name in plan.networks:
        if selected[name].trial.is_teacher_only:
            raise _make_limit_error(name)
    candidates = [*networks, *ensembles.values()]
    trials = [Candidate(candidate.trial, candidate.build_fold_predictor(0)) for candidate in candidates]
    return ModelSelection(candidates, {name: selected[name] for name in MODEL_NAMES} | selected, teacher, trials)


def collect_fold_predictions(
    context: SearchContext, selection: ModelSelection
) -> tuple[IndexArray, dict[str, FloatArray]]:
    """Return the rows of the outer folds, and each model's out-of-fold predictions for them."""
    predictions = {
        name: to_predictions(candidate.outputs.validation, context.dataset)
        for name, candidate in selection.selected.items()
    }
    return selection.selected["best"].validation_indices, predictions


def _make_limit_error(name: str) -> InputError:
    return InputError(
        f"On the new rows, '{name}' cannot be trained within the study's limits on size. Search again with these rows."
    )


def _reserve_stopping_rows(split: Split) -> Split:
    """Return a split of the training rows of `split` alone."""
    rows, stride = split.training_indices, EARLY_STOPPING_STRIDE
    check_indices, forecast_indices = rows[:: 2 * stride], rows[stride :: 2 * stride]
    return Split(np.delete(rows, slice(None, None, stride)), check_indices, forecast_indices)


def _validate_networks(
    context: SearchContext, configs: tuple[CandidateConfig, ...], splits: list[Split], are_folds_test: bool
) -> list[ValidatedCandidate]:
    """Return a candidate for each of `configs`. Its trial holds the network of the first fold."""
    dataset, jobs_by_number = context.dataset, {}
    for number, config in sorted(enumerate(configs), key=lambda item: -context.factory.estimate_cv_cost(item[1])):
        reserves_rows = are_folds_test and config.stopping_rule in VALIDATED_STOPPING_RULES
        jobs_by_number[number] = [
            FitJob(
                config,
                _reserve_stopping_rows(split) if reserves_rows else split,
                context.make_seed(RandomStream.CROSS_VALIDATION, number, index),
            )
            for index, split in enumerate(splits)
        ]
    fold_results: list[list[FitResult]] = [[] for _ in configs]
    for number, outcomes in fit_folds(context, jobs_by_number).items():
        for job, split, result in zip(jobs_by_number[number], splits, outcomes, strict=True):
            if isinstance(result, FitFailure):
                raise StructSearchError(f"A network could not be trained on the new rows: {result.message}")
            if job.split is not split:
                scored = score_predictor(result.predictor, dataset, split)
                result = replace(result, outputs=scored.outputs, errors=scored.errors)
            fold_results[number].append(result)
    candidates = []
    for number, (config, results) in enumerate(zip(configs, fold_results, strict=True)):
        is_linear = number == LINEAR_TRIAL_NUMBER
        is_allowed = is_linear or all(context.limits.allows(config, result.predictor, dataset) for result in results)
        trial = replace(
            Candidate.from_result(config, results[0]).trial,
            number=number,
            strategy="linear" if is_linear else "refit",
            round_index=0,
            task_index=number,
            attributes={} if is_allowed else {TEACHER_ONLY_ATTRIBUTE: True},
        )
        candidates.append(
            validate_candidate(dataset, trial, splits, validate_by_leaving_out(dataset, config, splits, results), [])
        )
    return candidates


def _build_ensemble(
    context: SearchContext, networks: list[ValidatedCandidate], weights: MemberWeights, trial_number: int
) -> ValidatedCandidate:
    members, splits = [(networks[index], weight) for index, weight in weights.items()], networks[0].splits
    predictor = build_ensemble([member.build_fold_predictor(0) for member, _ in members], list(weights.values()))
    trial = make_ensemble_trial(context, trial_number, predictor, weights, splits[0])
    return validate_candidate(context.dataset, trial, splits, [], members)


def _validate_students(
    context: SearchContext, teacher: ValidatedCandidate, plans: dict[str, StudentPlan], fold_count: int
) -> dict[str, ValidatedCandidate]:
    """Students whose configurations begin alike lie on one path, which is trained once on each fold."""
    paths: list[StudentPlan] = []
    for plan in sorted(plans.values(), key=lambda plan: -len(plan.configs)):
        if all(path.configs[: len(plan.configs)] != plan.configs for path in paths):
            paths.append(plan)
    fold_teachers = [teacher.build_fold_predictor(index) for index in range(fold_count)]
    jobs_by_path = [
        [
            DistillationJob(
                predictor,
                path.configs,
                teacher.splits[fold_index],
                path.row_count,
                context.make_seed(RandomStream.DISTILLATION, fold_index, path_index),
            )
            for fold_index, predictor in enumerate(fold_teachers)
        ]
        for path_index, path in enumerate(paths)
    ]
    students = {
        tuple(student.distillation_job.configs): student
        for student in validate_students(context, teacher, jobs_by_path)
        if student.distillation_job
    }
    for name, plan in plans.items():
        if plan.configs not in students:
            raise _make_limit_error(name)
    return {name: students[plan.configs] for name, plan in plans.items()}
