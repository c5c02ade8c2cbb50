"""Weight smoothing: after each update, a unit's weights from adjacent inputs diffuse into each other.

    w_i ← w_i + s · (w_{i−1} − 2·w_i + w_{i+1})

That helps where the inputs are ordered, as the channels of a spectrum are.
"""

from collections.abc import Callable

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.training.trainers.classical.gradient_descent import (
    OptimizerState,
    RegularizedObjective,
    Update,
    build_gradient_update,
)
from structsearch.training.trainers.classical.momentum import with_momentum

ROUGHNESS_PENALTY = 3e-4  # s divided by the learning rate
MAX_DIFFUSION_COEFFICIENT = 0.25  # of s
RELAXATION_FACTOR = 1.25
ANNEALING_RATIO = 30  # of the initial penalty to ROUGHNESS_PENALTY, and of that to the final one


def with_smoothing(
    update: Update,
    objective: RegularizedObjective,
    get_penalty: Callable[[int], float] = lambda epoch: ROUGHNESS_PENALTY,
) -> Update:
    network = objective.unregularized.network
    _, units, sources = network.map_parameters()
    is_same_unit = units[:-1] == units[1:]
    has_adjacent_inputs = (sources[:-1] >= 0) & (sources[1:] == sources[:-1] + 1) & (sources[1:] < network.input_count)
    left_indices = np.flatnonzero(is_same_unit & has_adjacent_inputs)
    right_indices = left_indices + 1

    def compute_change(state: OptimizerState) -> FloatArray:
        change = update(state)
        new_parameters = state.parameters + change
        coefficient = min(MAX_DIFFUSION_COEFFICIENT, objective.learning_rate * get_penalty(state.epoch))
        flux = coefficient * (new_parameters[right_indices] - new_parameters[left_indices])
        change[left_indices] += flux
        change[right_indices] -= flux
        return change

    return compute_change


def build_smoothed_update(objective: RegularizedObjective) -> Update:
    return with_momentum(with_smoothing(build_gradient_update(objective), objective), objective)


def build_relaxed_smoothed_update(objective: RegularizedObjective) -> Update:
    """Successive over-relaxation in red-black order, with RELAXATION_FACTOR.

    The weights from even-numbered nodes are updated first. The others then use the gradient and the adjacent weights
    at that new point. The fixed points are those of `build_smoothed_update`.
    """
    is_even = objective.unregularized.network.map_parameters()[2] % 2 == 0
    even_update, odd_update = (with_smoothing(build_gradient_update(objective), objective) for _ in range(2))

    def compute_change(state: OptimizerState) -> FloatArray:
        even_change = RELAXATION_FACTOR * even_update(state) * is_even
        midpoint = state.parameters + even_change
        odd_change = odd_update(state._replace(parameters=midpoint, gradient=objective.compute_gradient(midpoint)))
        return even_change + RELAXATION_FACTOR * odd_change * ~is_even

    return with_momentum(compute_change, objective)


def build_annealed_smoothed_update(objective: RegularizedObjective) -> Update:
    """Lower the penalty geometrically over the epochs, so that the coarse shape is fitted before the detail."""

    def compute_penalty(epoch: int) -> float:
        return ROUGHNESS_PENALTY * ANNEALING_RATIO ** (1 - 2 * epoch / objective.options.max_epochs)

    return with_momentum(with_smoothing(build_gradient_update(objective), objective, compute_penalty), objective)
