"""The initializers, by name. Each takes the objective and a random generator, and returns the initial parameters."""

from collections.abc import Callable
from functools import partial

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.training.initializers import population, random
from structsearch.training.objective import Objective

type Initializer = Callable[[Objective, np.random.Generator], FloatArray]

INITIALIZERS: dict[str, Initializer] = {
    "small": random.initialize_small,
    "uniform": random.initialize_uniform,
    "proportional": random.initialize_proportional,
    "nguyen-widrow": random.initialize_nguyen_widrow,
    "receptive-field": random.initialize_receptive_field,
    "uniform-design": random.initialize_uniform_design,
    "genetic": partial(population.initialize_by_search, population.iter_genetic_populations),
    "swarm": partial(population.initialize_by_search, population.iter_swarm_populations),
    "ant-colony": partial(population.initialize_by_search, population.iter_ant_colony_populations),
}
