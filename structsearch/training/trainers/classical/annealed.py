"""Simulated annealing around another update.

A step that raises the objective by the fraction r is accepted with probability exp(−r / T), and the temperature T falls
geometrically over the epochs.
"""

import math

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.training.trainers.classical.gradient_descent import OptimizerState, RegularizedObjective, Update
from structsearch.training.trainers.classical.momentum import build_momentum_update

INITIAL_TEMPERATURE = 0.1
FINAL_TEMPERATURE = 1e-6
NOISE_SCALE = 0.1  # the norm of a step's random part, divided by √T


def compute_temperature(objective: RegularizedObjective, epoch: int) -> float:
    return INITIAL_TEMPERATURE * (FINAL_TEMPERATURE / INITIAL_TEMPERATURE) ** (epoch / objective.options.max_epochs)


def should_accept_step(objective: RegularizedObjective, epoch: int, value: float, new_value: float) -> bool:
    """Apply the Metropolis criterion: compare r / T with an exponential variate."""
    return new_value - value <= value * compute_temperature(objective, epoch) * objective.rng.standard_exponential()


def with_annealing(update: Update, objective: RegularizedObjective) -> Update:
    parameter_count = len(objective.initial_parameters)

    def compute_change(state: OptimizerState) -> FloatArray:
        value = objective.compute_value(state.parameters)
        noise_std = NOISE_SCALE * math.sqrt(compute_temperature(objective, state.epoch) / parameter_count)
        noise = objective.rng.normal(0, noise_std, parameter_count)
        change = update(state) + noise
        if should_accept_step(objective, state.epoch, value, objective.compute_value(state.parameters + change)):
            return change
        return np.zeros(parameter_count)

    return compute_change


def build_annealed_update(objective: RegularizedObjective) -> Update:
    return with_annealing(build_momentum_update(objective), objective)
