"""The common parts of the variants of full-batch gradient descent.

An update is a function from the optimizer's state to the next change of the parameters. Momentum, balancing, smoothing
and annealing each wrap another update, and `make_optimizer` turns the result into an optimizer.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.training.objective import Objective
from structsearch.training.options import TrainingOptions
from structsearch.training.trainers.base import Optimizer, Step

MAX_DEFAULT_LEARNING_RATE = 0.3
FIXED_RATE_FACTOR = 0.5  # a constant rate needs a margin, since the curvature grows as the weights do
POWER_ITERATION_COUNT = 6
FINITE_DIFFERENCE_STEP = 0.01
MAX_RATE_TIMES_CURVATURE = 1.5  # descent diverges from 2
RATE_DECREASE_FACTOR = 0.8
RATE_RECOVERY_FACTOR = 1.002


@dataclass(eq=False)
class RegularizedObjective:
    """E = (loss + weight_decay · ‖w‖² / 2) / row count, with the settings of the run that minimizes it."""

    unregularized: Objective
    initial_parameters: FloatArray
    options: TrainingOptions
    rng: np.random.Generator

    def compute_value(self, parameters: FloatArray) -> float:
        weight_decay = self.options.weight_decay
        penalty = 0.5 * weight_decay * float(parameters @ parameters) if weight_decay else 0.0
        return (self.unregularized.compute_loss(parameters) + penalty) / self.unregularized.data.row_count

    def compute_gradient(self, parameters: FloatArray) -> FloatArray:
        gradient = self.unregularized.compute_gradient(parameters)
        if self.options.weight_decay:
            gradient += self.options.weight_decay * parameters
        gradient /= self.unregularized.data.row_count
        return gradient

    @cached_property
    def learning_rate(self) -> float:
        """The user's rate, or one that is stable at the initial parameters: no constant suits both 4 units and 400.

        Descent diverges above 2/λ, where λ is the largest curvature. λ is estimated by power iteration on finite
        differences of the gradient.
        """
        if self.options.learning_rate:
            return self.options.learning_rate
        gradient = self.compute_gradient(self.initial_parameters)
        direction: FloatArray = np.cos(np.arange(len(gradient))) + 1
        for _ in range(POWER_ITERATION_COUNT):
            direction /= np.linalg.norm(direction) + 1e-30
            shifted_gradient = self.compute_gradient(self.initial_parameters + FINITE_DIFFERENCE_STEP * direction)
            direction = (shifted_gradient - gradient) / FINITE_DIFFERENCE_STEP
        return 0.5 / max(float(np.linalg.norm(direction)), 0.5 / MAX_DEFAULT_LEARNING_RATE)


class OptimizerState(NamedTuple):
    parameters: FloatArray
    gradient: FloatArray
    previous_change: FloatArray
    epoch: int


type Update = Callable[[OptimizerState], FloatArray]
type UpdateBuilder = Callable[[RegularizedObjective], Update]


def make_optimizer(build_update: UpdateBuilder) -> Optimizer:
    def run_descent(
        objective: Objective, parameters: FloatArray, options: TrainingOptions, rng: np.random.Generator
    ) -> Iterator[Step]:
        regularized = RegularizedObjective(objective, parameters, options, rng)
        update, change = build_update(regularized), np.zeros_like(parameters)
        for epoch in count():
            change = update(OptimizerState(parameters, regularized.compute_gradient(parameters), change, epoch))
            parameters = parameters + change
            yield Step(parameters)

    return run_descent


def build_fixed_rate_update(objective: RegularizedObjective) -> Update:
    """Standard back-propagation: Δw = −η·g, with the same η in every epoch."""
    learning_rate = objective.options.learning_rate or FIXED_RATE_FACTOR * objective.learning_rate
    return lambda state: -learning_rate * state.gradient


def build_gradient_update(objective: RegularizedObjective) -> Update:
    """The gradient term −η·g of the momentum trainers.

    A rate that the user sets is constant. The default rate is lowered while the curvature along the previous change
    would make it oscillate, since the curvature grows as the weights do.
    """
    learning_rate, previous_gradient = objective.learning_rate, np.zeros_like(objective.initial_parameters)

    def compute_change(state: OptimizerState) -> FloatArray:
        nonlocal learning_rate, previous_gradient
        if not objective.options.learning_rate:
            step = state.previous_change
            if learning_rate * ((state.gradient - previous_gradient) @ step) > MAX_RATE_TIMES_CURVATURE * (step @ step):
                learning_rate = RATE_DECREASE_FACTOR * learning_rate
            else:
                learning_rate = min(RATE_RECOVERY_FACTOR * learning_rate, objective.learning_rate)
            previous_gradient = state.gradient
        return -learning_rate * state.gradient

    return compute_change
