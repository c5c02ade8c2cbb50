"""Conjugate gradients.

The direction is d ← −g + β·d, with Polak and Ribière's β = max(0, g·(g − g_previous) / ‖g_previous‖²). It restarts from
−g whenever it is not a descent direction. The line search minimizes the parabola through the objective's value, its
slope and one probe along d. That is exact on a quadratic, which therefore takes as many steps as it has parameters.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.training.objective import Objective
from structsearch.training.options import TrainingOptions
from structsearch.training.trainers.base import Step
from structsearch.training.trainers.classical.annealed import should_accept_step
from structsearch.training.trainers.classical.gradient_descent import RegularizedObjective

INITIAL_STEP_SIZE = 0.1
MAX_LINE_SEARCH_PROBES = 12


def _search_line(
    evaluate: Callable[[float], float],
    value: float,
    slope: float,
    probe_size: float,
    accept_increase: Callable[[float, float], bool],
) -> tuple[float, float] | None:
    """Return a step size and the objective's value there, or None if no probe gives an acceptable step.

    `evaluate` maps a step size to the objective. `value` and `slope` are those at step size 0.
    """
    for _ in range(MAX_LINE_SEARCH_PROBES):
        probe_value = evaluate(probe_size)
        if probe_value > value and accept_increase(value, probe_value):
            return probe_size, probe_value
        quadratic_term = probe_value - value - slope * probe_size
        step_size = -slope * probe_size**2 / (2 * quadratic_term) if quadratic_term > 0 else 4 * probe_size
        step_value = evaluate(step_size)
        if step_value < value and not probe_value < step_value:
            return step_size, step_value
        if probe_value < value:
            return probe_size, probe_value
        probe_size = max(0.01 * probe_size, min(0.3 * probe_size, step_size))
    return None


def _evaluate_on_line(
    objective: RegularizedObjective, parameters: FloatArray, direction: FloatArray, step_size: float
) -> float:
    return objective.compute_value(parameters + step_size * direction)


def _iter_conjugate_steps(
    objective: RegularizedObjective, accept_increase: Callable[[int, float, float], bool]
) -> Iterator[Step]:
    """`accept_increase` takes the epoch, and the objective's values before and after a probe."""
    parameters = objective.initial_parameters
    if not objective.unregularized.network.hidden_layer_sizes:
        objective.unregularized.switch_to_float64()  # rounding would spoil the conjugacy that solves a linear problem
    value, gradient = objective.compute_value(parameters), objective.compute_gradient(parameters)
    direction, step_size, is_restart = -gradient, INITIAL_STEP_SIZE, True
    for epoch in count():
        slope = float(gradient @ direction)
        evaluate = partial(_evaluate_on_line, objective, parameters, direction)
        step = (
            _search_line(evaluate, value, slope, 2 * step_size, partial(accept_increase, epoch)) if slope < 0 else None
        )
        if step is None:
            if is_restart and not objective.unregularized.switch_to_float64():
                return
            value, gradient = objective.compute_value(parameters), objective.compute_gradient(parameters)
            direction, step_size, is_restart = -gradient, INITIAL_STEP_SIZE, True
            continue
        step_size, value = step
        parameters = parameters + step_size * direction
        previous_gradient, gradient = gradient, objective.compute_gradient(parameters)
        beta = max(0.0, float(gradient @ (gradient - previous_gradient) / (previous_gradient @ previous_gradient)))
        direction, is_restart = beta * direction - gradient, beta == 0
        yield Step(parameters)


def run_cg(
    objective: Objective, parameters: FloatArray, options: TrainingOptions, rng: np.random.Generator
) -> Iterator[Step]:
    return _iter_conjugate_steps(RegularizedObjective(objective, parameters, options, rng), lambda *_: False)


def run_annealed_cg(
    objective: Objective, parameters: FloatArray, options: TrainingOptions, rng: np.random.Generator
) -> Iterator[Step]:
    """A probe that overshoots and raises the objective may be accepted, by the Metropolis criterion."""
    regularized = RegularizedObjective(objective, parameters, options, rng)
    return _iter_conjugate_steps(regularized, partial(should_accept_step, regularized))
