"""One Levenberg-Marquardt step against plain float64 NumPy, on one thread: python -m studies.benchmarks.lm_step

structsearch's time is `seconds` over `epochs` as `train` reports them, so it includes the setup and every rejected
step. The reference is a single step: the full Jacobian, `J.T @ J`, `solve`, and the error at the new weights. The two
alternate, and the minimum time of each is reported.
"""

import time

import click
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import structsearch
from structsearch.array_types import FloatArray

# Rows, inputs and hidden units.
CASES = [
    (5000, 8, 20),
    (5000, 8, 60),
    (5000, 28, 20),
    (7373, 8, 30),
    (20_000, 16, 22),
    (41_157, 9, 50),
    (50_000, 8, 20),
]


def make_smooth_table(row_count: int, input_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((row_count, input_count))
    y = np.sin(x @ rng.standard_normal((input_count, 6)) * 1.4 / np.sqrt(input_count)).sum(
        1
    ) + 0.1 * rng.standard_normal(row_count)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def run_reference_step(x: FloatArray, y: FloatArray, hidden_weights: FloatArray, output_weights: FloatArray) -> float:
    """Return the squared error after one step. `x` ends in a column of ones, and `output_weights` in the bias."""
    values = np.tanh(x @ hidden_weights.T)
    residuals = values @ output_weights[:-1] + output_weights[-1] - y
    deltas = (1 - values**2) * output_weights[:-1]
    jacobian = np.hstack([(deltas[:, :, None] * x[:, None, :]).reshape(len(x), -1), values, x[:, -1:]])
    step = np.linalg.solve(jacobian.T @ jacobian + np.eye(jacobian.shape[1]), jacobian.T @ -residuals)
    hidden_weights, output_weights = (
        hidden_weights + step[: hidden_weights.size].reshape(hidden_weights.shape),
        output_weights + step[hidden_weights.size :],
    )
    return float(np.square(np.tanh(x @ hidden_weights.T) @ output_weights[:-1] + output_weights[-1] - y).sum())


def measure_step(row_count: int, input_count: int, unit_count: int, repeat_count: int) -> dict[str, object]:
    table, rng = make_smooth_table(row_count, input_count), np.random.default_rng(1)
    arrays = table.assign(y=1.0).to_numpy().copy(order="C"), table["y"].to_numpy()
    weights = rng.normal(0, 0.3, (unit_count, input_count + 1)), rng.normal(0, 0.3, unit_count + 1)
    reference_seconds, structsearch_seconds = [], []
    for _ in range(repeat_count):
        for _ in range(2):
            start_time = time.perf_counter()
            run_reference_step(*arrays, *weights)
            reference_seconds.append(time.perf_counter() - start_time)
        run = structsearch.train(table, target="y", hidden=unit_count, trainer="lm", epochs=10)
        structsearch_seconds.append(run.seconds / run.epochs)
    times = {
        "plain ms": 1000 * min(reference_seconds),
        "ours ms": 1000 * min(structsearch_seconds),
        "ratio": min(reference_seconds) / min(structsearch_seconds),
    }
    return {"rows": row_count, "structure": run.structure, "weights": run.weights} | times


@click.command(help=__doc__)
@click.option("--turns", "repeat_count", default=5, type=click.IntRange(1), show_default=True)
def main(repeat_count: int) -> None:
    with threadpool_limits(1):
        table = pd.DataFrame(measure_step(*case, repeat_count) for case in CASES)
    click.echo(table.to_string(index=False, float_format="{:.1f}".format))


if __name__ == "__main__":
    main()
