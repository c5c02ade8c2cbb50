"""Follows one network's training epoch by epoch: its error curve, the reason to stop, and the parameters to keep."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.network.network import Network
from structsearch.training.objective import Objective
from structsearch.training.options import TrainingOptions
from structsearch.training.stopping import StoppingCriterion, StopReason, check_termination
from structsearch.training.trainers import TRAINERS
from structsearch.training.trainers.base import Step

PRUNING_EPOCH_DIVISOR = 3  # `should_prune` is called once, after a third of `max_epochs`


@dataclass(eq=False)
class TrainingMonitor:
    objective: Objective
    options: TrainingOptions
    criterion: StoppingCriterion
    should_prune: Callable[[Network], bool]
    tracks_error: bool  # measure the training error after every epoch

    def __post_init__(self) -> None:
        self.epoch_count = 0
        self.error_curve: list[float] = []
        self.stop_reason: StopReason | None = None
        self._is_non_monotone = TRAINERS[self.options.trainer].is_non_monotone
        self._initial = self._best = self._latest = self.objective.network.flatten_parameters()
        self._best_score = math.inf
        self._improvements: list[float] = []

    def update(self, step: Step) -> None:
        """Record an epoch, and set `stop_reason` if it is the last."""
        if not np.isfinite(step.parameters).all():
            self.stop_reason = StopReason.DIVERGED
            return
        objective, parameters = self.objective, self.objective.project_parameters(step.parameters).copy()
        self._latest, self.epoch_count = parameters, self.epoch_count + 1
        self._improvements.append(math.inf if step.relative_improvement is None else step.relative_improvement)
        if self.tracks_error:
            self.error_curve.append(objective.compute_error(parameters))
            score = objective.compute_loss(parameters) if self._is_non_monotone else self.error_curve[-1]
            if score < self._best_score:
                self._best, self._best_score = parameters, score
        self.stop_reason = self.criterion.update(parameters) or check_termination(
            self.options, self.epoch_count, self.error_curve, self._improvements
        )
        is_pruning_epoch = self.epoch_count == self.options.max_epochs // PRUNING_EPOCH_DIVISOR
        if is_pruning_epoch and self.should_prune(objective.network.with_parameters(parameters)):
            self.stop_reason = StopReason.PRUNED

    def select_final_parameters(self) -> FloatArray:
        if self.stop_reason == StopReason.TARGET_ERROR:
            return self._latest
        parameters, compute_loss = self._latest, self.objective.compute_loss
        if self.stop_reason == StopReason.DIVERGED:
            has_improved = self.tracks_error and compute_loss(self._best) < compute_loss(self._initial)
            parameters = self._best if has_improved else self._initial
        elif self._is_non_monotone and self.tracks_error:
            parameters = self._best
        return self.criterion.get_best_parameters(parameters)
