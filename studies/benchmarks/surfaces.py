"""Default searches of small designed experiments on known surfaces, beside the least-squares quadratic.

    python -m studies.benchmarks.surfaces [--draws 5]

Errors are RMS deviations from the true surface, at random settings within the design's sphere or cube. Coverage is that
of the 90% intervals, for new noisy runs at those settings.
"""

import argparse
from collections.abc import Callable
from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pandas as pd
from scipy.stats import qmc

import structsearch
from structsearch.array_types import FloatArray
from structsearch.metrics import compute_rms

NOISE_FRACTION = 0.1  # of the true surface's standard deviation
NEW_RUN_COUNT = 500

type Surface = Callable[[FloatArray], FloatArray]


def make_central_composite(input_count: int, center_count: int) -> FloatArray:
    axial = 2 ** (input_count / 4) * np.vstack([np.eye(input_count), -np.eye(input_count)])
    return np.vstack([list(product([-1, 1], repeat=input_count)), axial, np.zeros((center_count, input_count))])


def make_box_behnken() -> FloatArray:
    edges = [np.insert(corner, axis, 0) for axis in range(3) for corner in product([-1.0, 1.0], repeat=2)]
    return np.vstack([edges, np.zeros((3, 3))])


DESIGNS = {
    "central composite, 13 runs": make_central_composite(2, 5),
    "Box-Behnken, 15 runs": make_box_behnken(),
    "central composite, 20 runs": make_central_composite(3, 6),
    "central composite, 30 runs": make_central_composite(4, 6),
    "Latin hypercube, 50 runs": 2 * qmc.LatinHypercube(3, rng=0).random(50) - 1,
}


def expand_terms(x: FloatArray) -> FloatArray:
    products = [left * right for left, right in combinations_with_replacement(x.T, 2)]
    return np.column_stack([np.ones(len(x)), x, *products])


def draw_quadratic(input_count: int, rng: np.random.Generator, density: float = 1.0) -> Surface:
    term_count = 1 + 2 * input_count + len(list(combinations(range(input_count), 2)))
    coefficients = rng.normal(size=term_count) * (rng.random(term_count) < density)
    coefficients[1] = 1
    return lambda x: expand_terms(x) @ coefficients


def draw_ridge(input_count: int, rng: np.random.Generator, transform: Surface) -> Surface:
    direction = rng.normal(size=input_count)
    return lambda x: transform(x @ direction / np.linalg.norm(direction))


SURFACES: dict[str, Callable[[int, np.random.Generator], Surface]] = {
    "quadratic": draw_quadratic,
    "quadratic with half of the terms": lambda count, rng: draw_quadratic(count, rng, 0.5),
    "saturation": lambda count, rng: draw_ridge(count, rng, lambda position: np.tanh(2 * position + 0.5)),
    "exponential": lambda count, rng: draw_ridge(count, rng, lambda position: np.exp(1.5 * position)),
}


def draw_experiment(design: FloatArray, name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, FloatArray]:
    """Return the design's runs, new runs, and the true values of the new runs."""
    rng, input_count = np.random.default_rng([seed, len(design)]), design.shape[1]
    surface, settings = SURFACES[name](input_count, rng), rng.uniform(-1, 1, (4 * NEW_RUN_COUNT, input_count))
    settings = settings[np.linalg.norm(settings, axis=1) <= np.linalg.norm(design, axis=1).max()][:NEW_RUN_COUNT]
    noise = NOISE_FRACTION * surface(design).std()
    runs, new_runs = (
        pd.DataFrame(x).add_prefix("x").assign(y=surface(x) + rng.normal(0, noise, len(x)))
        for x in (rng.permutation(design), settings)
    )
    return runs, new_runs, surface(settings)


def measure_search(design: FloatArray, name: str, seed: int) -> dict[str, float]:
    runs, new_runs, true_values = draw_experiment(design, name, seed)
    study = structsearch.search(runs, target="y", seed=seed, jobs=1)
    terms, new_terms = (expand_terms(frame.drop(columns="y").to_numpy()) for frame in (runs, new_runs))
    quadratic_error = compute_rms(new_terms @ np.linalg.lstsq(terms, runs.y)[0] - true_values)
    predictions = study.best.predictions(new_runs, interval=0.9)
    return {
        "error / quadratic's": compute_rms(predictions.y_predicted.to_numpy() - true_values) / quadratic_error,
        "test RMSE / true RMSE": study.summary()["best"]["test"]["rmse"]
        / compute_rms((predictions.y_predicted - new_runs.y).to_numpy()),
        "coverage": 1 - predictions.y_abnormal.mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=5, help="of the surface and the noise, for each design")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.draws)
    for name in SURFACES:
        results = pd.DataFrame([measure_search(design, name, seed) for design in DESIGNS.values() for seed in seeds])
        ratios = np.exp(np.log(results.drop(columns="coverage")).mean())
        figures = ", ".join(f"{label} {value:.2f}" for label, value in ratios.items())
        print(f"{name}: {figures} (geometric means), coverage {results.coverage.mean():.1%}", flush=True)


if __name__ == "__main__":
    main()
