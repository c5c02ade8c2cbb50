"""Conjugate gradients from many starts (Zhou).

Published: fast convergence from each start; the text that survives breaks off before its task and its figures.
Here: the parity of three bits, a 3-4-1 network, a mean squared error of 0.001 within 2,000 epochs.
"""

from itertools import product

import numpy as np
import pandas as pd

from structsearch.training.objective import TrainingData
from studies.papers.repeated_training import train_to_target_error

BITS = np.array(list(product([-1.0, 1.0], repeat=3))).T
PARITY = TrainingData(BITS, BITS.prod(0, keepdims=True))


def run_experiment(run_count: int) -> pd.DataFrame:
    return pd.DataFrame(
        {"init": initializer, "trainer": trainer}
        | train_to_target_error(
            lambda rng: (PARITY, None), 4, 1e-3, run_count, trainer=trainer, initializer=initializer, max_epochs=2000
        )
        for initializer in ("small", "uniform")
        for trainer in ("gd", "momentum", "cg", "cg-annealed")
    )
