"""Levenberg-Marquardt.

Each epoch solves (JᵀJ + Λ + μI) δ = −(Jᵀr + Λw) by Cholesky factorization, where Λ is an optional weight decay. A step
that lowers the objective is accepted and the damping μ is divided by θ; otherwise μ is multiplied by θ and the system
is solved again.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import lapack

from structsearch.array_types import FloatArray
from structsearch.training.objective import Objective
from structsearch.training.options import TrainingOptions
from structsearch.training.trainers.base import Step

INITIAL_DAMPING_PER_ROW = 1e-2
INITIAL_LINEAR_DAMPING = 1e-3  # for a network without hidden units
MIN_DAMPING = 1e-12
MAX_DAMPING_GROWTH = 4.0**24  # within an epoch
MAX_ATTEMPTS = 1000  # within an epoch; a small θ needs many to reach MAX_DAMPING_GROWTH
FLOAT32_LOSS_LIMIT = 1e-4  # below this loss per target cell, rounding in float32 can limit progress

# Returns each parameter's weight decay from the epoch, the parameters, the loss and JᵀJ.
type Regularizer = Callable[[int, FloatArray, float, FloatArray], FloatArray]


def factorize_cholesky(
    curvature: FloatArray, diagonal: FloatArray, buffer: FloatArray | None = None
) -> FloatArray | None:
    """Return the lower Cholesky factor of curvature + diag(diagonal), or None if that is not positive definite."""
    system = np.empty_like(curvature, order="F") if buffer is None else buffer
    system[:] = curvature
    system.ravel(order="F")[:: len(system) + 1] += diagonal
    factor, error_code = lapack.dpotrf(system, lower=1, clean=0, overwrite_a=1)
    return None if error_code else factor


def iter_damped_steps(
    objective: Objective,
    parameters: FloatArray,
    regularizer: Regularizer,
    get_damping_factor: Callable[[int], float] = lambda attempt: TrainingOptions.damping_factor,
    initial_damping: float | None = None,
) -> Iterator[Step]:
    """Yield each accepted step. `get_damping_factor` returns θ from the attempt's number within its epoch, from 1."""
    loss = objective.compute_loss(parameters)
    if not initial_damping:
        is_linear = not objective.network.hidden_layer_sizes
        initial_damping = INITIAL_LINEAR_DAMPING if is_linear else INITIAL_DAMPING_PER_ROW * objective.data.row_count
    damping, epoch = initial_damping, 0
    buffer = np.empty((len(parameters), len(parameters)), order="F")
    while True:
        curvature, gradient = objective.compute_normal_equations(parameters)
        decays = regularizer(epoch, parameters, loss, curvature)
        gradient += decays * parameters
        penalized_loss = loss + 0.5 * decays @ parameters**2
        was_indefinite, max_damping = False, MAX_DAMPING_GROWTH * damping
        for attempt in range(1, MAX_ATTEMPTS + 1):
            factor = factorize_cholesky(curvature, decays + damping, buffer)
            was_indefinite |= factor is None  # only rounding can cause this
            if factor is not None:
                new_parameters = objective.project_parameters(parameters - lapack.dpotrs(factor, gradient, lower=1)[0])
                new_loss = objective.compute_loss(new_parameters)
                new_penalized_loss = new_loss + 0.5 * decays @ new_parameters**2
                if new_penalized_loss - penalized_loss <= 1e-9 * penalized_loss:  # a decrease, or a negligible step
                    break
            objective.check_deadline()
            damping *= get_damping_factor(attempt)
            if damping >= max_damping:
                break
        if factor is None or not new_penalized_loss < penalized_loss:
            if not objective.switch_to_float64():
                return
            loss, damping = objective.compute_loss(parameters), min(damping, initial_damping)
            continue
        parameters, loss, damping = new_parameters, new_loss, max(damping / get_damping_factor(attempt), MIN_DAMPING)
        if was_indefinite and loss < FLOAT32_LOSS_LIMIT * objective.data.targets.size and objective.switch_to_float64():
            loss = objective.compute_loss(parameters)
        epoch += 1
        yield Step(parameters, 1 - new_penalized_loss / penalized_loss)


def _make_constant_regularizer(parameter_count: int, options: TrainingOptions) -> Regularizer:
    decays = np.full(parameter_count, options.weight_decay or 0.0)
    return lambda *_: decays


def run_lm(
    objective: Objective, parameters: FloatArray, options: TrainingOptions, rng: np.random.Generator
) -> Iterator[Step]:
    regularizer = _make_constant_regularizer(len(parameters), options)
    return iter_damped_steps(
        objective, parameters, regularizer, lambda attempt: options.damping_factor, options.initial_damping
    )


def run_variable_lm(
    objective: Objective, parameters: FloatArray, options: TrainingOptions, rng: np.random.Generator
) -> Iterator[Step]:
    """Use the factor θ′ = 2^(k − α)·θ at an epoch's k-th attempt, so that fewer steps are rejected in a row."""
    return iter_damped_steps(
        objective,
        parameters,
        _make_constant_regularizer(len(parameters), options),
        lambda attempt: 2 ** (attempt - options.damping_exponent) * options.damping_factor,
        options.initial_damping,
    )
