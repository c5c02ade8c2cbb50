"""Levenberg-Marquardt with a variable damping factor (Gao and others).

50 rows of 8 symptoms scale_rows to [0, 1], a mean squared error of 0.01 within 1,000 epochs.
Published: lm-variable 17 iterations, lm 29; gd with a rate of 0.1 not there after 61.
The paper's table is lost. Here four faults each shift the symptoms, under noise, and the network is 8-10-4.
"""

import numpy as np
import pandas as pd

from structsearch.training.objective import TrainingData
from studies.papers.repeated_training import scale_rows, train_to_target_error

METHODS = [
    {"trainer": "gd", "learning_rate": 0.1},
    *({"trainer": trainer, "damping_factor": theta} for theta in (1.5, 4.0, 10.0) for trainer in ("lm", "lm-variable")),
]


def generate_symptoms(rng: np.random.Generator) -> tuple[TrainingData, None]:
    faults = np.eye(4)[:, np.arange(50) % 4]
    return TrainingData(
        scale_rows(rng.standard_normal((8, 4)) @ faults + rng.standard_normal((8, 50)), 0, 1), faults
    ), None


def run_experiment(run_count: int) -> pd.DataFrame:
    return pd.DataFrame(
        {"trainer": method["trainer"], "theta": method.get("damping_factor", "")}
        | train_to_target_error(
            generate_symptoms, 10, 0.01, run_count, initializer="nguyen-widrow", max_epochs=1000, **method
        )
        for method in METHODS
    )
