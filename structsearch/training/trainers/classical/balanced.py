"""Balanced updates: each layer's is scaled so that all layers lower the objective by the same amount.

To first order, layer l lowers it by c_l = −g_l·Δw_l. The layer's update is multiplied by (geometric mean of c) / c_l.
"""

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.training.trainers.classical.gradient_descent import (
    OptimizerState,
    RegularizedObjective,
    Update,
    build_gradient_update,
)
from structsearch.training.trainers.classical.momentum import with_momentum

MAX_BALANCE_FACTOR = 1.5  # a layer at its minimum cannot lower the objective, however long its step


def with_balance(update: Update, objective: RegularizedObjective) -> Update:
    layer_indices = objective.unregularized.network.map_parameters()[0]

    def compute_change(state: OptimizerState) -> FloatArray:
        change = update(state)
        log_decreases = np.log(np.abs(np.bincount(layer_indices, change * state.gradient)) + 1e-300)
        factors = np.exp(log_decreases.sum() / len(log_decreases) - log_decreases)
        return change * np.minimum(np.maximum(factors, 1 / MAX_BALANCE_FACTOR), MAX_BALANCE_FACTOR)[layer_indices]

    return compute_change


def build_balanced_update(objective: RegularizedObjective) -> Update:
    return with_momentum(with_balance(build_gradient_update(objective), objective), objective)


def compute_balance_factors(objective: RegularizedObjective) -> FloatArray:
    """Return each layer's β, for which β²·‖g_l‖² equals the output layer's ‖g‖² at the start, within the bounds."""
    layer_indices = objective.unregularized.network.map_parameters()[0]
    gradient = objective.compute_gradient(objective.initial_parameters)
    squared_norms = np.bincount(layer_indices, np.square(gradient)) + 1e-100
    return np.clip(np.sqrt(squared_norms[-1] / squared_norms), 1 / MAX_BALANCE_FACTOR, MAX_BALANCE_FACTOR)


def build_balanced_activation_update(objective: RegularizedObjective) -> Update:
    """The balance factor inside the activation: the hidden units of a layer compute f(β·v·x).

    The parameters here are the folded weights w = β·v. Since ∂E/∂v = β·∂E/∂w, a gradient step in v changes w by
    −η·β²·∂E/∂w, so the network needs no separate factor.
    """
    layer_indices = objective.unregularized.network.map_parameters()[0]
    update = build_gradient_update(objective)
    squared_factors = np.square(compute_balance_factors(objective))[layer_indices]
    return with_momentum(lambda state: squared_factors * update(state), objective)
