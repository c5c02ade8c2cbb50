"""Gives the selected models their final weights, by continuing to train the folds' networks on all rows.

A student is trained further on rows that its refitted teacher labels.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, zip_longest
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from structsearch.data.dataset import Dataset
from structsearch.data.splits import Split
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.distillation import DistillationJob, distill
from structsearch.fitting.fitter import Checkpoint
from structsearch.fitting.job import FitJob, FitResult, fit_and_score_stack
from structsearch.model.predictor import Predictor, build_ensemble
from structsearch.pipeline.candidates import ValidatedCandidate
from structsearch.pipeline.context import RandomStream, SearchContext
from structsearch.pipeline.ensemble_size import allocate_networks
from structsearch.pipeline.policy import DEFAULT_POLICY
from structsearch.selection.rules import MODEL_NAMES

if TYPE_CHECKING:  # it loads pandas, which a worker does not need
    from structsearch.pipeline.model_selection import ModelSelection

MAX_SCORED_ROWS = 2000


class EnsembleMember(NamedTuple):
    """One network of a selected model."""

    checkpoint: Checkpoint | None
    predictor: Predictor
    weight: float
    trial_number: int
    training_error: float = 0.0  # on the rows of its last refit, with scaled targets


@dataclass(frozen=True, eq=False)
class SelectedModel:
    candidate: ValidatedCandidate
    members: list[EnsembleMember]  # one for a single network

    @property
    def predictor(self) -> Predictor:
        return build_ensemble([member.predictor for member in self.members], [member.weight for member in self.members])


type ModelVersions = list[SelectedModel]  # of one candidate, after its refit on each of the datasets


class Refitter:
    """Refits models on each of `datasets` in turn: the search's rows, and possibly those with the test rows."""

    def __init__(self, context: SearchContext, datasets: list[Dataset]) -> None:
        self._context, self._datasets = context, datasets
        self._versions: dict[ValidatedCandidate, ModelVersions] = {}
        self._replacements: dict[Dataset, dict[Predictor, EnsembleMember]] = defaultdict(dict)  # of refitted networks

    def refit_teacher(self, teacher: ValidatedCandidate) -> None:
        """The teacher does not depend on the selection, so it can be refitted while its students are validated."""
        self._refit_directly([teacher], has_students=True)

    def refit_selection(self, selection: ModelSelection) -> dict[str, ModelVersions]:
        """Return the selected models by name. A model that has several names is trained once."""
        context, candidates = self._context, list(dict.fromkeys(selection.selected.values()))
        context.report_progress("refit", 0.0)
        students = [candidate for candidate in candidates if candidate.distillation_job]
        if students and selection.teacher:
            self.refit_teacher(selection.teacher)
        others = [candidate for candidate in candidates if candidate not in students]
        context.executor.run_concurrently(
            partial(self._refit_directly, others, has_students=bool(students)),
            partial(self._refit_students, students, selection),
        )
        return {name: self._versions[candidate] for name, candidate in selection.selected.items()}

    def _refit_directly(self, candidates: list[ValidatedCandidate], *, has_students: bool) -> None:
        """Under a time limit, `has_students` reserves time for them, and half of the workers if there are several."""
        context, candidates = self._context, [candidate for candidate in candidates if candidate not in self._versions]
        (budget, deadline), now = context.allocate_stage("refit"), time.time()
        if has_students and context.budget.is_timed:
            deadline = now + context.policy.teacher_refit_time_fraction * (deadline - now)
            budget /= min(context.budget.worker_count, 2)
        budget *= context.policy.refit_planned_fraction / len(self._datasets)
        models = [SelectedModel(candidate, _choose_members(context, candidate, budget)) for candidate in candidates]
        for index, dataset in enumerate(self._datasets):
            now = time.time()
            dataset_deadline = now + (deadline - now) / (len(self._datasets) - index)
            models = self._continue_training(models, dataset, dataset_deadline)
            for model in models:
                self._versions.setdefault(model.candidate, []).append(model)

    def _continue_training(self, models: list[SelectedModel], dataset: Dataset, deadline: float) -> list[SelectedModel]:
        """The networks of one trial are refitted as a stack, and one that several models share is refitted once."""
        context, replacements = self._context, self._replacements[dataset]
        stacks: dict[tuple[int, int], dict[Predictor, EnsembleMember]] = defaultdict(dict)
        for member in {member.predictor: member for model in models for member in model.members}.values():
            if member.predictor not in replacements:
                is_stacked = member.checkpoint is not None and context.is_stacked(member.checkpoint.config)
                stacks[member.trial_number, -1 if is_stacked else len(stacks)][member.predictor] = member
        queue = sorted(stacks.values(), key=lambda stack: -sum(key.network.parameter_count for key in stack))
        seeds = (context.make_seed(RandomStream.REFIT, len(dataset), len(replacements) + index) for index in count())
        calls = [(list(stack.values()), next(seeds), deadline, context.policy.max_refit_error_ratio) for stack in queue]
        for stack, members in zip(queue, context.executor.map(refit_members, dataset, calls), strict=True):
            replacements |= zip(stack, members, strict=True)
        refitted = []
        for model in models:
            members = [replacements[member.predictor]._replace(weight=member.weight) for member in model.members]
            validation_error = model.candidate.validation.errors.validation / dataset.target_scale
            members = drop_underfit_members(members, validation_error, context.policy.underfit_excess)
            refitted.append(replace(model, members=members))
        return refitted

    def _refit_students(self, students: list[ValidatedCandidate], selection: ModelSelection) -> None:
        """The students of one path share a job on each dataset, and so their labeled rows. The largest goes first.

        Each job starts from the folds' networks, so that the jobs are independent.
        """
        context, paths = self._context, defaultdict(list)
        for student in sorted(students, key=lambda student: -student.validation.parameter_count):
            assert student.distillation_job is not None
            paths[student.distillation_job.row_count].append(SelectedModel(student, _choose_members(context, student)))
        named = [selection.selected[name] for name in MODEL_NAMES if name in selection.selected]
        now, job_models, calls = time.time(), [], []
        for index, dataset in enumerate(self._datasets if students else ()):
            assert selection.teacher is not None
            teacher, split = self._versions[selection.teacher][index].predictor, Split.from_training_rows(len(dataset))
            time_fraction = (index + 1) / len(self._datasets) if context.budget.worker_count == 1 else 1
            deadline = now + time_fraction * (context.budget.deadline - now)
            for row_count, models in paths.items():
                checkpoints = [member.checkpoint for model in models for member in model.members if member.checkpoint]
                configs = [_plan_student_refit(model, is_named=model.candidate in named) for model in models]
                seed = context.make_seed(RandomStream.STUDENT_REFIT, len(dataset), row_count)
                calls.append((DistillationJob(teacher, configs, split, row_count, seed, deadline, checkpoints),))
                job_models.append(models)
        # The search's rows are the first of the last dataset, so that one serves all jobs.
        for models, results in zip(job_models, context.executor.map(distill, self._datasets[-1], calls), strict=True):
            for model, result in zip_longest(models, results):
                versions = self._versions.setdefault(model.candidate, [])
                refitted = result and replace(model, members=[_update_member(model.members[0], result)])
                versions.append(refitted or [model, *versions][-1])


def _plan_student_refit(student: SelectedModel, *, is_named: bool) -> CandidateConfig:
    """The teacher has changed, so a named student, which most users take, gets as long as its path's longest step."""
    checkpoint, job = student.members[0].checkpoint, student.candidate.distillation_job
    assert checkpoint is not None and job is not None
    max_epochs = max(step.max_epochs for step in job.configs) if is_named else checkpoint.config.max_epochs
    return replace(checkpoint.config, max_epochs=max_epochs).adapt_for_student_refit()


def refit_members(
    dataset: Dataset, members: list[EnsembleMember], seed: tuple[int, ...], deadline: float, max_error_ratio: float
) -> list[EnsembleMember]:
    """Run in a worker. A network stays as it is if its training fails, or raises its error by `max_error_ratio`."""
    members = [member._replace(training_error=_compute_training_error(member.predictor, dataset)) for member in members]
    split, rng = Split.from_training_rows(len(dataset)), np.random.default_rng(seed)
    checkpoints = [member.checkpoint for member in members if member.checkpoint]
    jobs = [FitJob(checkpoint.config.adapt_for_refit(), split, rng, deadline, checkpoint) for checkpoint in checkpoints]
    for index, result in enumerate(fit_and_score_stack(dataset, jobs) if jobs else ()):
        if isinstance(result, FitResult):
            error = _compute_training_error(result.predictor, dataset)
            if error <= max_error_ratio * members[index].training_error:
                members[index] = _update_member(members[index], result)._replace(training_error=error)
    return members


def _update_member(member: EnsembleMember, result: FitResult) -> EnsembleMember:
    """The checkpoint keeps its configuration, so that a second refit is as long as the first."""
    assert member.checkpoint is not None and result.checkpoint is not None
    return member._replace(
        checkpoint=replace(result.checkpoint, config=member.checkpoint.config), predictor=result.predictor
    )


def drop_underfit_members(
    members: list[EnsembleMember], validation_error: float, max_excess: float = DEFAULT_POLICY.underfit_excess
) -> list[EnsembleMember]:
    """Give the weight of an underfit network to the others of its trial. More training cannot revive a dead unit.

    A network is underfit if its squared training error exceeds theirs by `max_excess` times `validation_error` squared.
    """
    remaining = []
    for trial_number in dict.fromkeys(member.trial_number for member in members):
        siblings = [member for member in members if member.trial_number == trial_number]
        max_squared_error = min(member.training_error for member in siblings) ** 2 + max_excess * validation_error**2
        accepted = [member for member in siblings if member.training_error**2 <= max_squared_error]
        weight = sum(member.weight for member in siblings) / len(accepted)
        remaining += [member._replace(weight=weight) for member in accepted]
    return remaining


@np.errstate(all="ignore")
def _compute_training_error(predictor: Predictor, dataset: Dataset) -> float:
    subsample = slice(None, None, 1 + len(dataset) // MAX_SCORED_ROWS)
    predicted = predictor.predict(dataset.x[subsample])
    return dataset.metric.compute_error(predicted, dataset.y[subsample], dataset.get_weights(subsample))


def _choose_members(context: SearchContext, candidate: ValidatedCandidate, budget: float = 0.0) -> list[EnsembleMember]:
    """A single network is the best of its folds'. An ensemble takes each candidate's networks from several folds."""
    if not candidate.members:
        best = min(candidate.fold_results, key=lambda fold: _compute_training_error(fold.predictor, context.dataset))
        return [EnsembleMember(best.checkpoint, best.predictor, 1.0, candidate.trial.number)]
    network_counts, members = allocate_networks(context, candidate, budget), []
    for index, ((member, weight), network_count) in enumerate(zip(candidate.members, network_counts, strict=True)):
        first_fold = index % len(member.fold_results)  # so that the folds are used evenly
        for fold in (2 * member.fold_results)[first_fold : first_fold + network_count]:
            members.append(EnsembleMember(fold.checkpoint, fold.predictor, weight / network_count, member.trial.number))
    return members
