"""Initializers that return the best member of a short population-based search.

A search is a generator: it yields a population of shape (members, parameters), and is sent each member's loss. It works
in units of each parameter's initial standard deviation, so that one set of constants suits every layer.
"""

import math
import time
from collections.abc import Callable, Generator

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.training.initializers.random import compute_initial_stds
from structsearch.training.objective import Objective

POPULATION_SIZE = 20
GENERATION_COUNT = 25
MAX_RANKING_ROWS = 500

TOURNAMENT_SIZE = 3
BLEND_RANGE = (-0.3, 1.3)  # of a child's position between its parents
MUTATION_PROBABILITY = 0.1
MUTATION_STD = 0.7

SWARM_ACCELERATION = 2.05
SWARM_CONSTRICTION = 0.73

ANT_VALUE_COUNT = 10  # for each parameter
ANT_VALUE_STD = 1.5
PHEROMONE_RETENTION = 0.7
PHEROMONE_DEPOSITS = (1.5, 1.0, 0.5)  # by the best ants of a generation

type Populations = Generator[FloatArray, FloatArray]
type PopulationSearch = Callable[[int, np.random.Generator], Populations]


def initialize_by_search(search: PopulationSearch, objective: Objective, rng: np.random.Generator) -> FloatArray:
    """Return the parameters with the lowest loss that `search` finds on a sample of the rows."""
    data, stds = objective.data, compute_initial_stds(objective.network)
    row_indices = rng.permutation(data.row_count)[:MAX_RANKING_ROWS]
    sample_objective = Objective(objective.network, data.take(row_indices), objective.loss)
    populations = search(len(stds), rng)
    members = next(populations)
    best_member, lowest_loss = members[0], math.inf
    for _ in range(GENERATION_COUNT):
        if time.time() > objective.deadline:
            break
        losses = np.array([sample_objective.compute_loss(member * stds) for member in members])
        if losses.min() < lowest_loss:
            best_member, lowest_loss = members[losses.argmin()].copy(), losses.min()
        members = populations.send(losses)
    return best_member * stds


def iter_genetic_populations(parameter_count: int, rng: np.random.Generator) -> Populations:
    """A genetic algorithm with tournament selection, blend crossover, Gaussian mutation and one elite member."""
    members = rng.standard_normal((POPULATION_SIZE, parameter_count))
    while True:
        losses = yield members
        ranked_members = members[np.argsort(losses)]
        winner_ranks = rng.integers(POPULATION_SIZE, size=(2, POPULATION_SIZE, TOURNAMENT_SIZE)).min(2)
        first_parents, second_parents = ranked_members[winner_ranks]
        members = first_parents + rng.uniform(*BLEND_RANGE, members.shape) * (second_parents - first_parents)
        members += rng.normal(0, MUTATION_STD, members.shape) * (rng.random(members.shape) < MUTATION_PROBABILITY)
        members[0] = ranked_members[0]


def iter_swarm_populations(parameter_count: int, rng: np.random.Generator) -> Populations:
    """Particle swarm optimization, with Clerc and Kennedy's constriction."""
    shape = POPULATION_SIZE, parameter_count
    positions, velocities = rng.standard_normal(shape), np.zeros(shape)
    best_positions, best_losses = positions.copy(), np.full(POPULATION_SIZE, np.inf)
    while True:
        losses = yield positions
        is_improved = losses < best_losses
        best_positions[is_improved], best_losses[is_improved] = positions[is_improved], losses[is_improved]
        cognitive, social = SWARM_ACCELERATION * rng.random((2, *shape))
        global_best = best_positions[best_losses.argmin()]
        accelerations = cognitive * (best_positions - positions) + social * (global_best - positions)
        velocities = np.clip(SWARM_CONSTRICTION * (velocities + accelerations), -1, 1)
        positions = positions + velocities


def iter_ant_colony_populations(parameter_count: int, rng: np.random.Generator) -> Populations:
    """Ant colony optimization: for each parameter, an ant picks one of a few values in proportion to its pheromone."""
    shape = parameter_count, ANT_VALUE_COUNT
    values, pheromone = ANT_VALUE_STD * rng.standard_normal(shape), np.ones(shape)
    parameter_indices = np.arange(parameter_count)
    while True:
        cumulative = pheromone.cumsum(1)
        choices = (rng.random((POPULATION_SIZE, parameter_count, 1)) * cumulative[:, -1:] > cumulative).sum(2)
        losses = yield values[parameter_indices, choices]
        pheromone *= PHEROMONE_RETENTION
        for deposit, ant_index in zip(PHEROMONE_DEPOSITS, np.argsort(losses), strict=False):
            pheromone[parameter_indices, choices[ant_index]] += deposit
