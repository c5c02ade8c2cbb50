"""A task, which a strategy proposes and a worker runs, and the context in which it runs."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from structsearch.data.dataset import Dataset
from structsearch.data.splits import Split
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.fitter import CandidateFitter
from structsearch.fitting.job import NOT_STARTED, FitFailure, FitJob, fit_and_score, score_network
from structsearch.metrics import RMS_ERROR
from structsearch.network.network import Network
from structsearch.selection.trial import Candidate
from structsearch.stored_keys import SerializedDict, from_stored_dict, to_stored_dict

TASK_KEYS = {
    "config": "recipe",
    "cost": "work",
    "max_trials": "most",
    "parent": "parent",
    "pruning_threshold": "hopeless",
    "arguments": "arguments",
    "strategy": "strategy",
}


@dataclass(frozen=True)
class Task:
    """Serializable data. A multi-trial task yields several candidates, each the child of the previous one."""

    config: CandidateConfig
    cost: float  # expected, in nominal seconds; a multi-trial task ends soon after it has spent this much
    max_trials: int = 1
    parent: int | None = None  # a trial number
    pruning_threshold: float = math.inf  # the check error, in the target's units, above which training is abandoned
    arguments: dict[str, Any] = field(default_factory=dict)  # JSON values, whose keys are stored
    strategy: str = ""

    def to_dict(self) -> SerializedDict:
        pruning_threshold = self.pruning_threshold if self.pruning_threshold < math.inf else None
        return to_stored_dict(self, TASK_KEYS) | {"recipe": self.config.to_dict(), "hopeless": pruning_threshold}

    @classmethod
    def from_dict(cls, document: SerializedDict) -> Task:
        arguments = from_stored_dict(document, TASK_KEYS)
        arguments["config"] = CandidateConfig.from_dict(document["recipe"])
        arguments["pruning_threshold"] = document["hopeless"] or math.inf
        return cls(**arguments)


@dataclass(eq=False)
class TaskContext:
    """A worker's data, screening split and random generator for one task, and the counts of its trials and cost."""

    task: Task
    dataset: Dataset
    split: Split
    rng: np.random.Generator
    deadline: float = math.inf  # a value of `time.time()`
    trial_count: int = field(default=0, init=False)
    cost: float = field(default=0.0, init=False)
    _trial_start_time: float = field(default_factory=time.perf_counter, init=False)

    @property
    def scaled_pruning_threshold(self) -> float:
        if self.dataset.metric != RMS_ERROR:  # the training loop measures only that error
            return math.inf
        return self.task.pruning_threshold / self.dataset.target_scale

    @property
    def is_exhausted(self) -> bool:
        """Whether a multi-trial task has reached its trial limit, its cost limit or the deadline."""
        return self.trial_count >= self.task.max_trials or self.cost >= self.task.cost or time.time() > self.deadline

    def make_fitter(self) -> CandidateFitter:
        return CandidateFitter(
            self.task.config,
            self.dataset,
            self.split,
            self.rng,
            self.deadline,
            pruning_threshold=self.scaled_pruning_threshold,
        )

    def score_network(
        self, fitter: CandidateFitter, network: Network, config: CandidateConfig | None = None
    ) -> Candidate:
        """Return `network` as a candidate. `config` would give it from new weights; the default is the fitter's."""
        return Candidate.from_result(config or fitter.config, score_network(fitter, network, config))

    def record_trial(self, fitter: CandidateFitter, candidate: Candidate, **attributes: Any) -> Candidate:
        """Count `candidate` as a trial of this task, and charge it the cost and time since the previous trial."""
        now = time.perf_counter()
        trial = replace(
            candidate.trial, seconds=now - self._trial_start_time, cost=fitter.loop.cost, attributes=attributes
        )
        self.trial_count += 1
        self.cost += trial.cost
        self._trial_start_time, fitter.loop.cost = now, 0.0
        return candidate._replace(trial=trial)

    def score_and_record(
        self, fitter: CandidateFitter, network: Network, config: CandidateConfig | None = None, **attributes: Any
    ) -> Candidate:
        return self.record_trial(fitter, self.score_network(fitter, network, config), **attributes)


def count_trials_since_best(validation_errors: list[float]) -> int:
    """Return the number of trials after the first one with the lowest error."""
    return len(validation_errors) - 1 - validation_errors.index(min(validation_errors))


def train_single_candidate(context: TaskContext) -> Iterator[Candidate]:
    """Train the task's configuration once. A failed trial is charged the task's expected cost."""
    task = context.task
    job = FitJob(
        task.config, context.split, context.rng, context.deadline, pruning_threshold=context.scaled_pruning_threshold
    )
    result = fit_and_score(context.dataset, job)
    if result is NOT_STARTED:  # the deadline has passed since the task began, which is no fault of the candidate
        return
    candidate = Candidate.from_result(task.config, result)
    cost = task.cost if isinstance(result, FitFailure) else result.cost
    has_raised = isinstance(result, FitFailure) and result.error is not None
    attributes = {} if has_raised else dict(task.arguments)
    yield candidate._replace(trial=replace(candidate.trial, cost=cost, attributes=attributes))
