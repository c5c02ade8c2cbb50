"""`explain` against the model-agnostic explainers of the `shap` package, at the same accuracy.

    python -m studies.benchmarks.explaining MODEL.json DATA

Both get the same background rows and the same single-precision network. The error is the RMS deviation from the exact
Shapley values, as a fraction of their RMS. Each explainer's budget doubles until it is as accurate as `explain`.
Times are CPU times with one BLAS thread, after a first call that compiles shap's loops.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import shap
from threadpoolctl import threadpool_limits

import structsearch
from structsearch.array_types import FloatArray
from structsearch.metrics import compute_rms
from structsearch.model.explanation.contributions import build_background, compute_contributions
from structsearch.model.explanation.factors import compute_responses
from studies.benchmarks.timing import measure_min_seconds

MAX_DOUBLINGS = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a model file of a table with at most 14 inputs")
    parser.add_argument("data")
    parser.add_argument("--rows", type=int, default=30)
    arguments = parser.parse_args()
    model = structsearch.load(arguments.model)
    x = model.schema.extract_inputs(model.read(arguments.data))
    x = x[np.random.default_rng(0).choice(len(x), arguments.rows, replace=False)]
    parts = model.schema, model.predictor, model.support
    background = build_background(*parts)
    masker = shap.maskers.Independent(background, max_samples=len(background))

    def predict(rows: FloatArray) -> FloatArray:
        return compute_responses(model.schema, model.predictor, rows, np.float32)[:, 0]

    def run_exact() -> FloatArray:
        return shap.ExactExplainer(predict, masker)(x, silent=True).values

    def run_permutation(budget: int) -> FloatArray:
        explainer = shap.PermutationExplainer(predict, masker, seed=0)
        return explainer(x, max_evals=budget * (2 * x.shape[1] + 1), silent=True).values

    def run_kernel(budget: int) -> FloatArray:
        explainer = shap.KernelExplainer(predict, background)
        return explainer.shap_values(x, nsamples=budget * 4 * x.shape[1], l1_reg=0, silent=True)

    exact_values = run_exact()

    def measure(name: str, explain: Callable[[], FloatArray]) -> float:
        error = compute_rms(explain() - exact_values) / compute_rms(exact_values)
        print(f"{name:22} error {error:7.2%} {1000 * measure_min_seconds(explain, round_count=1) / len(x):9.2f} ms/row")
        return error

    print(f"{model}: {x.shape[1]} inputs, {len(background)} background rows")
    own_error = measure("explain", lambda: compute_contributions(*parts, x).values[:, :, 0])
    measure("shap exact", run_exact)
    for name, run in (("permutation", run_permutation), ("kernel", run_kernel)):
        for doubling in range(MAX_DOUBLINGS):
            if measure(f"shap {name} ×{2**doubling}", partial(run, 2**doubling)) <= max(own_error, 1e-5):
                break


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
