"""Proportional against Nguyen-Widrow initial weights (Fan and Ye).

y = x1² + x2², a 2-5-1 network, 1,900 training and 100 test rows, a mean squared error of 3e-5 within 100 epochs.
Published, over 10 runs: proportional 27.2 epochs, nguyen-widrow 46.1.
The paper gives neither the range of x nor the trainer: here x is symmetric about 0, and the trainer is lm.
It used MATLAB. That set-up has an initial damping of 0.001, a factor of 10 and Nguyen-Widrow weights twice as long as
ours, and takes the paper's proportional formula as it stands, whatever the scaling.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from structsearch.training.objective import TrainingData
from studies.papers.repeated_training import scale_rows, train_to_target_error

MATLAB_OPTIONS = {"initial_damping": 1e-3, "damping_factor": 10.0}
METHODS: dict[tuple[str, str], dict[str, Any]] = {
    ("ours", "proportional"): {"initializer": "proportional"},
    ("ours", "nguyen-widrow"): {"initializer": "nguyen-widrow"},
    ("MATLAB", "proportional"): {"initializer": "uniform", "layer_scales": (1 / 3, 1), **MATLAB_OPTIONS},
    ("MATLAB", "nguyen-widrow"): {"initializer": "nguyen-widrow", "layer_scales": (2, 2), **MATLAB_OPTIONS},
}


def generate_paraboloid(low: float, rng: np.random.Generator) -> tuple[TrainingData, TrainingData]:
    x = rng.uniform(-1, 1, (2, 2000))
    x, y = scale_rows(x, low, 1), scale_rows(np.square(x).sum(0, keepdims=True), low, 1)
    return TrainingData(x[:, :1900], y[:, :1900]), TrainingData(x[:, 1900:], y[:, 1900:])


def run_experiment(run_count: int) -> pd.DataFrame:
    return pd.DataFrame(
        {"scaling": f"[{low}, 1]", "set-up": setup, "init": initializer}
        | train_to_target_error(
            partial(generate_paraboloid, low), 5, 3e-5, run_count, trainer="lm", max_epochs=100, **method
        )
        for low in (0, -1)
        for (setup, initializer), method in METHODS.items()
    )
