"""Resilient back-propagation (Riedmiller and Braun), without weight backtracking.

Each parameter has its own step size, which grows while the gradient keeps its sign and halves when the sign changes.
"""

from collections.abc import Iterator

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.training.objective import Objective
from structsearch.training.options import TrainingOptions
from structsearch.training.trainers.base import Step

INITIAL_STEP_SIZE = 0.05
MIN_STEP_SIZE = 1e-9
MAX_STEP_SIZE = 1.0
STEP_SIZE_FACTORS = np.array([0.5, 1.0, 1.2])  # for a product of successive signs of −1, 0 and 1


def run_rprop(
    objective: Objective, parameters: FloatArray, options: TrainingOptions, rng: np.random.Generator
) -> Iterator[Step]:
    step_sizes = np.full(len(parameters), options.learning_rate or INITIAL_STEP_SIZE)
    applied_signs = np.zeros(len(parameters))
    while True:
        signs = np.sign(objective.compute_gradient(parameters) + (options.weight_decay or 0.0) * parameters)
        agreement = np.nan_to_num(signs * applied_signs).astype(int)
        step_sizes = np.clip(step_sizes * STEP_SIZE_FACTORS[agreement + 1], MIN_STEP_SIZE, MAX_STEP_SIZE)
        applied_signs = np.where(agreement < 0, 0, signs)
        parameters = parameters - applied_signs * step_sizes
        yield Step(parameters)
