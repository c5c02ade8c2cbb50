"""Screening: rounds of candidates, each trained on one half of the rows and validated on the other.

A round's plan is stored before it runs, and its trials are stored in the plan's order. So the trials do not depend on
the number of workers, and an interrupted search continues with the first task that is missing.
"""

import math
import time
from dataclasses import replace

import numpy as np

from structsearch.data.dataset import Dataset
from structsearch.data.splits import Split
from structsearch.errors import StructSearchError
from structsearch.fitting.job import FitFailure
from structsearch.pipeline.context import RandomStream, SearchContext
from structsearch.pipeline.scheduler import RoundScheduler
from structsearch.selection.rules import NEGLIGIBLE_ERROR
from structsearch.selection.shortlist import select_compact_candidates
from structsearch.selection.trial import LINEAR_TRIAL_NUMBER, TEACHER_ONLY_ATTRIBUTE, Candidate
from structsearch.strategies import STRATEGIES
from structsearch.strategies.task import Task, TaskContext, train_single_candidate


@np.errstate(all="ignore")  # an overflow shows as a failed trial
def run_task(dataset: Dataset, task: Task, split: Split, seed: tuple[int, ...], deadline: float) -> list[Candidate]:
    """Run `task` in a worker. An exception gives a failed trial, after those that the task has completed."""
    if time.time() > deadline:
        return []
    run = STRATEGIES[task.strategy].run if task.strategy in STRATEGIES else train_single_candidate
    candidates: list[Candidate] = []
    try:
        for candidate in run(TaskContext(task, dataset, split, np.random.default_rng(seed), deadline)):
            candidates.append(candidate)
    except Exception as error:
        failed = Candidate.from_result(task.config, FitFailure.from_exception(error, task.config))
        candidates.append(Candidate(replace(failed.trial, cost=task.cost), None))
    return candidates[: task.max_trials]


class Screening:
    def __init__(self, context: SearchContext) -> None:
        self._context, self._storage, self._budget = context, context.storage, context.budget
        self._stage_cost, self._deadline = context.allocate_stage("screening")
        self._start_time = time.time()

    def run(self) -> bool:
        """Screen until a limit is reached. Return False if the strategies were exhausted before that."""
        storage = self._storage
        if self._context.is_single_split:
            storage.write({"single_split": {"is_used": True}})
        stored_round = storage.get("round") or {"number": -1, "tasks": []}
        round_index, tasks = stored_round["number"], [Task.from_dict(task) for task in stored_round["tasks"]]
        self._run_round(round_index, tasks, (storage.get("round/done") or {"tasks": 0})["tasks"])
        while True:
            round_index += 1
            self._raise_if_failed()
            if self._is_over and not self._extend_deadline():
                return True
            tasks = RoundScheduler(
                self._context, round_index, self._estimate_stage_cost(), self._trial_slots
            ).plan_tasks()
            empty_round_count = round_index - max((trial.round_index for trial in storage.trials), default=-1)
            if (not tasks and round_index > 1) or empty_round_count > self._context.policy.max_empty_rounds:
                return False
            stored_round = {"number": round_index, "tasks": [task.to_dict() for task in tasks]}
            storage.write({"round": stored_round, "round/done": {"tasks": 0}})
            self._run_round(round_index, tasks, 0)

    @property
    def _trial_slots(self) -> int | None:
        """The number of trials that may still be screened; None for no limit."""
        if (self._storage.get("limits") or {}).get("finish", False):
            return 0 if self._storage.trials else 1  # a result requires the linear trial
        max_trials = self._budget.max_trials
        return (
            None if max_trials is None else max_trials - len(self._storage.trials) - self._context.reserved_trial_count
        )

    @property
    def _completed_fraction(self) -> float:
        """Of the screening, by the limit that is nearest."""
        trials, budget, fractions = self._storage.trials, self._budget, [0.0]
        if budget.is_timed:
            fractions.append((time.time() - self._start_time) / max(self._deadline - self._start_time, 1e-9))
        if self._trial_slots is not None:
            fractions.append(len(trials) / max(len(trials) + self._trial_slots, 1))
        elif not budget.is_timed:
            fractions.append((sum(trial.cost for trial in trials) - budget.prior_cost) / self._stage_cost)
        return max(fractions)

    @property
    def _is_complete(self) -> bool:
        """Whether all requested trials are done, or the linear network leaves no error to lower."""
        if self._trial_slots is not None:
            return self._trial_slots <= 0
        linear_error = self._storage.trials[LINEAR_TRIAL_NUMBER].validation_error
        return linear_error <= NEGLIGIBLE_ERROR * self._context.dataset.target_scale

    @property
    def _is_over(self) -> bool:
        if not self._storage.trials:
            return False
        if self._trial_slots is not None:
            return time.time() > self._deadline or self._is_complete
        if self._budget.is_timed:
            policy, seconds = self._context.policy, [trial.seconds for trial in self._storage.trials]
            has_no_time = self._deadline - time.time() < policy.min_round_time_ratio * float(np.mean(seconds))
            return has_no_time or self._completed_fraction >= policy.screening_done_fraction or self._is_complete
        return self._is_complete or not self._needs_more_trials()

    def _needs_more_trials(self) -> bool:
        """Whether a screening without limits goes on, judged by what the later half of its rounds has gained.

        Within `screening_fraction_range` of its budget, it stops early if neither the ensemble nor `compact` has
        improved, and exceeds the budget if the ensemble's error still falls fast. That is what `gain_range` bounds.
        """
        context, policy, fraction = self._context, self._context.policy, self._completed_fraction
        (min_fraction, max_fraction), (min_gain, high_gain) = policy.screening_fraction_range, policy.gain_range
        trials = self._storage.trials
        spent_costs = np.cumsum([trial.cost for trial in trials])
        middle_round = trials[np.searchsorted(spent_costs, spent_costs[-1] / 2)].round_index
        earlier = [trial for trial in trials if trial.round_index < middle_round]
        if not (min_fraction <= fraction < max_fraction and earlier) or context.settings.strategy:
            return fraction < policy.screening_done_fraction
        earlier_error, error = (context.shortlister.select_members(part)[1] for part in (earlier, trials))
        if fraction >= policy.screening_done_fraction:
            return earlier_error > (1 + high_gain) * error
        has_new_compact = any(trial.number >= len(earlier) for trial in select_compact_candidates(trials))
        return has_new_compact or earlier_error > (1 + min_gain) * error

    def _extend_deadline(self) -> bool:
        """Under a long time limit the later stages need less than their fraction, so the screening takes more."""
        context, budget, policy = self._context, self._budget, self._context.policy
        if not budget.is_timed or self._is_complete or context.is_single_split:
            return False
        cv_cost = sum(map(context.estimate_cv_cost, context.shortlist_trials(math.inf)))
        cv_seconds = cv_cost / (budget.worker_count * budget.throughput)
        total_seconds = budget.deadline - budget.start_time
        distillation_seconds = context.distillation_fraction * total_seconds
        spare_seconds = budget.deadline - time.time() - policy.cv_reserve_factor * cv_seconds - distillation_seconds
        if spare_seconds < policy.min_spare_time_fraction * total_seconds:
            return False
        self._deadline = time.time() + policy.screening_extension_fraction * spare_seconds
        return True

    def _estimate_stage_cost(self) -> float:
        budget = self._budget
        if budget.is_timed and budget.max_trials is None:
            return (self._deadline - self._start_time) * budget.worker_count * budget.throughput
        return self._stage_cost

    def _run_round(self, round_index: int, tasks: list[Task], completed_count: int) -> None:
        context = self._context
        pending = self._truncate_to_limit(list(enumerate(tasks))[completed_count:])
        calls = [
            (
                task,
                context.screening_split,
                context.make_seed(RandomStream.SCREENING, round_index, task_index),
                math.inf if task.strategy == "linear" else self._deadline,  # a result requires the linear trial
            )
            for task_index, task in pending
        ]
        results = context.executor.map(run_task, context.dataset, calls) if calls else iter(())
        for (task_index, task), candidates in zip(pending, results, strict=True):
            numbered, parent = [], task.parent
            for number, (trial, predictor, checkpoint) in enumerate(candidates, len(self._storage.trials)):
                trial = replace(trial, strategy=task.strategy, round_index=round_index, task_index=task_index)
                if predictor and trial.config and not context.limits.allows(trial.config, predictor, context.dataset):
                    is_teacher_only = task.strategy != "linear"
                    trial = replace(trial, attributes=trial.attributes | {TEACHER_ONLY_ATTRIBUTE: is_teacher_only})
                numbered.append(Candidate(replace(trial, number=number, parent=parent), predictor))
                if checkpoint and context.is_single_split:
                    context.checkpoints[number] = checkpoint
                parent = number
                self._budget.update_throughput(trial.cost, trial.seconds)
            self._storage.write({"round/done": {"tasks": task_index + 1}}, numbered)
            context.report_progress("screening", self._completed_fraction)

    def _truncate_to_limit(self, tasks: list[tuple[int, Task]]) -> list[tuple[int, Task]]:
        """Return the indexed tasks that fit the trial limit, which may have been lowered since they were planned."""
        trial_slots = self._trial_slots
        if trial_slots is None:
            return tasks
        truncated = []
        for index, task in tasks:
            if trial_slots > 0 or task.strategy == "linear":
                truncated.append((index, replace(task, max_trials=min(task.max_trials, max(trial_slots, 1)))))
                trial_slots -= task.max_trials
        return truncated

    def _raise_if_failed(self) -> None:
        if not self._storage.trials:
            return
        linear, *others = self._storage.trials
        if linear.state == "failed":
            raise StructSearchError(f"Not even the linear network could be trained: {linear.stop_reason}")
        have_all_failed = bool(others) and all(trial.state == "failed" for trial in others)
        if have_all_failed and (len(others) > self._context.policy.max_initial_failures or self._is_over):
            raise StructSearchError(f"Every candidate failed, the last one with: {others[-1].stop_reason}")
