"""The two spirals by cascade-correlation (Fahlman and Lebiere).

194 points, a pool of 8 candidates, units added until every point is classified correctly.
Published: solved in 100 of 100 runs, with 12 to 19 units, 15.2 on average.
Here rprop trains the pool and lm the output, where the paper has quickprop. A run fails at 30 units.
bayes, which trains the output in a search, is tried on a tenth of the seeds.
"""

from itertools import islice

import numpy as np
import pandas as pd

from structsearch.network.propagation import compute_outputs
from structsearch.training.cascade import iter_cascades
from structsearch.training.loop import TrainingLoop
from structsearch.training.objective import TrainingData
from structsearch.training.options import TrainingOptions

MAX_UNITS = 30


def make_two_spirals() -> TrainingData:
    steps = np.arange(97)
    angles, radii = steps * np.pi / 16, 6.5 * (104 - steps) / 104
    arm = radii * np.array([np.sin(angles), np.cos(angles)])
    points = np.hstack([arm, -arm])
    return TrainingData(
        points / points.std(1, keepdims=True), np.repeat([[1.0, 0.0]], 97, axis=1), is_classification=True
    )


def count_required_units(seed: int, trainer: str = "lm") -> int | None:
    spirals, options = make_two_spirals(), TrainingOptions(trainer=trainer, max_epochs=15, tolerance=1e-3)
    networks = iter_cascades(TrainingLoop(spirals, np.random.default_rng(seed)), options, "tanh")
    for network in islice(networks, MAX_UNITS + 1):
        if ((compute_outputs(network, spirals.inputs) > 0) == spirals.targets).all():
            return len(network.hidden_layer_sizes)
    return None


def _summarize_runs(trainer: str, run_count: int) -> dict[str, object]:
    unit_counts = pd.Series([count_required_units(seed, trainer) for seed in range(run_count)], dtype=float)
    sizes = {"min units": unit_counts.min(), "mean units": unit_counts.mean(), "max units": unit_counts.max()}
    return {"output trainer": trainer, "runs": run_count, "solved": unit_counts.count()} | sizes


def run_experiment(run_count: int) -> pd.DataFrame:
    return pd.DataFrame([_summarize_runs("lm", run_count), _summarize_runs("bayes", max(1, run_count // 10))])
