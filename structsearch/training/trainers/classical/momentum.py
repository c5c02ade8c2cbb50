"""Updates that add past changes or gradients. The coefficients of those sum to the option `momentum`, m."""

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.training.trainers.classical.gradient_descent import (
    OptimizerState,
    RegularizedObjective,
    Update,
    build_gradient_update,
)

CHANGE_DECAY = 0.5  # of a past change's coefficient, per epoch


def with_momentum(update: Update, objective: RegularizedObjective) -> Update:
    return lambda state: update(state) + objective.options.momentum * state.previous_change


def build_momentum_update(objective: RegularizedObjective) -> Update:
    """Δw(t) = −η·g + m·Δw(t−1)."""
    return with_momentum(build_gradient_update(objective), objective)


def build_two_step_momentum_update(objective: RegularizedObjective) -> Update:
    """Δw(t) = −η·g + m·(¾·Δw(t−1) + ¼·Δw(t−2))."""
    update, second_previous_change = build_gradient_update(objective), np.zeros_like(objective.initial_parameters)

    def compute_change(state: OptimizerState) -> FloatArray:
        mean_change = 0.75 * state.previous_change + 0.25 * second_previous_change
        second_previous_change[:] = state.previous_change
        return update(state) + objective.options.momentum * mean_change

    return compute_change


def build_gradient_momentum_update(objective: RegularizedObjective) -> Update:
    """Δw(t) = −η·g(t) − m·η·(¾·g(t−1) + ¼·g(t−2)). Unlike a past change, a gradient has no effect after two epochs."""
    update = build_gradient_update(objective)
    previous_term = second_previous_term = np.zeros_like(objective.initial_parameters)

    def compute_change(state: OptimizerState) -> FloatArray:
        nonlocal previous_term, second_previous_term
        past_terms = 0.75 * previous_term + 0.25 * second_previous_term
        previous_term, second_previous_term = update(state), previous_term
        return previous_term + objective.options.momentum * past_terms

    return compute_change


def build_exponential_momentum_update(objective: RegularizedObjective) -> Update:
    """Δw(t) = −η·g + m·Σ_k 2⁻ᵏ·Δw(t−k)."""
    update, mean_change = build_gradient_update(objective), np.zeros_like(objective.initial_parameters)

    def compute_change(state: OptimizerState) -> FloatArray:
        mean_change[:] = CHANGE_DECAY * mean_change + (1 - CHANGE_DECAY) * state.previous_change
        return update(state) + objective.options.momentum * mean_change

    return compute_change
