"""Gradient descent with an adaptive learning rate."""

import math

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.training.trainers.classical.gradient_descent import OptimizerState, RegularizedObjective, Update

MAX_STEP_NORM = 1.0  # where the gradient vanishes, an adaptive rate would otherwise give huge steps


def _clip_norm(change: FloatArray) -> FloatArray:
    return change * (MAX_STEP_NORM / max(math.sqrt(change @ change), MAX_STEP_NORM))


class AdaptiveRateUpdate:
    """Adapts the rate η to r, the relative change of the objective that a step causes.

    r ≤ 0: the step is accepted, η is multiplied by 1.05 − r, and the momentum moves halfway back to its full value.
    r > 0: the step is rejected, η is multiplied by 0.7 / (1 + min(r, 1)), and the momentum is set to zero.
    """

    def __init__(self, objective: RegularizedObjective) -> None:
        self.objective, self.learning_rate, self.momentum = objective, objective.learning_rate, 0.0

    def __call__(self, state: OptimizerState) -> FloatArray:
        value = self.objective.compute_value(state.parameters)
        change = _clip_norm(self.momentum * state.previous_change - self.learning_rate * state.gradient)
        relative_change = (self.objective.compute_value(state.parameters + change) - value) / max(value, 1e-300)
        if relative_change <= 0:
            self.learning_rate = min(self.learning_rate * (1.05 - relative_change), 1e6)
            self.momentum = (self.momentum + self.objective.options.momentum) / 2
            return change
        self.learning_rate = max(self.learning_rate * 0.7 / (1 + min(1.0, relative_change)), 1e-12)
        self.momentum = 0.0
        return np.zeros_like(change)


def build_delta_bar_delta_update(objective: RegularizedObjective) -> Update:
    """Delta-bar-delta (Jacobs), with a learning rate for each parameter.

    A rate grows additively while the gradient has the sign of its running mean, and shrinks multiplicatively otherwise.
    """
    rates = np.full(len(objective.initial_parameters), objective.learning_rate)
    mean_gradient = np.zeros_like(objective.initial_parameters)

    def compute_change(state: OptimizerState) -> FloatArray:
        agreement = mean_gradient * state.gradient
        rates[:] = np.where(agreement < 0, 0.7 * rates, rates + 0.1 * objective.learning_rate * (agreement > 0))
        mean_gradient[:] = 0.7 * mean_gradient + 0.3 * state.gradient
        return _clip_norm(-rates * state.gradient)

    return compute_change


def build_polyak_update(objective: RegularizedObjective) -> Update:
    """Polyak's step size, η = (E − E*) / ‖g‖².

    The minimum E* is unknown. Its estimate starts at 0, and approaches the lowest value so far.
    """
    lowest_value = math.inf

    def compute_change(state: OptimizerState) -> FloatArray:
        nonlocal lowest_value
        value = objective.compute_value(state.parameters)
        lowest_value = min(lowest_value, value)
        estimated_minimum = lowest_value * state.epoch / (state.epoch + 10)
        return _clip_norm(-(value - estimated_minimum) / (state.gradient @ state.gradient + 1e-300) * state.gradient)

    return compute_change
