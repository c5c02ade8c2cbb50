"""Times the exports: python -m studies.benchmarks.exports [MODEL.json ...]

For each model: the CPU time to write each format, its size, and one row's prediction in C and in onnxruntime. Without
arguments it builds three random networks on the concrete table's columns: two of compact size, and a large ensemble.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

import structsearch
from structsearch.data.encoding import ColumnStatistics, Encoding
from structsearch.data.schema import Column, Schema
from structsearch.data.targets import Targets
from structsearch.export import FORMATS, export
from structsearch.model.model import Model
from structsearch.model.predictor import Predictor, build_ensemble
from structsearch.network.network import build_layered_network
from studies.benchmarks.timing import measure_min_seconds

ROW_COUNT = 256  # distinct rows, used cyclically
C_MAIN_TEMPLATE = """
#include <stdio.h>
#include <time.h>
#include "model.h"
int main(void)
{
    static double rows[%(rows)d][MODEL_INPUTS];
    double outputs[MODEL_OUTPUTS], min_seconds = 1e9;
    if (!fread(rows, sizeof rows, 1, stdin)) return 1;
    for (int repeat = 0; repeat < 5; repeat++) {
        clock_t start = clock();
        for (long call = 0; call < %(calls)d; call++) model_predict(rows[call %% %(rows)d], outputs);
        double seconds = (double)(clock() - start) / CLOCKS_PER_SEC / %(calls)d;
        if (seconds < min_seconds) min_seconds = seconds;
    }
    printf("%%g", min_seconds);
}
"""


def make_random_models() -> Iterator[Model]:
    rng, frame = np.random.default_rng(0), pd.read_csv(Path(__file__).parents[2] / "data" / "concrete.csv")
    columns = {name: values.to_numpy(float) for name, values in frame.iloc[:, :-1].items()}
    inputs = tuple(Column(str(name)).with_statistics(values) for name, values in columns.items())
    schema = Schema(inputs, Targets(("strength",), None, (35.8,), (16.7,)))

    def make_random_predictor(
        hidden_layer_sizes: tuple[int, ...], activation: str, encoding_name: str, bin_count: int = 0
    ) -> Predictor:
        encoding = Encoding.from_statistics(
            [ColumnStatistics.from_values(values) for values in columns.values()], encoding_name, bin_count
        )
        network = build_layered_network(len(encoding), hidden_layer_sizes, 1, activation)
        blocks = [
            replace(block, weights=rng.normal(0, len(block.sources) ** -0.5, block.weights.shape))
            for block in network.blocks
        ]
        structure = "-".join(map(str, (len(encoding), *hidden_layer_sizes, 1)))
        return Predictor(encoding, replace(network, blocks=tuple(blocks)), False, structure)

    yield Model(schema, make_random_predictor((9,), "tanh", "standard"))
    yield Model(schema, make_random_predictor((30, 20), "tanh", "compressed"))
    members = [
        make_random_predictor((96, 96), "relu", "piecewise", bin_count) for bin_count in (12, 16, 24, 32, 48) * 2
    ]
    yield Model(schema, build_ensemble(members, [0.1] * 10))


def make_random_rows(model: Model) -> np.ndarray:
    rng, inputs = np.random.default_rng(0), model.schema.inputs
    return np.column_stack(
        [
            rng.integers(len(column.categories), size=ROW_COUNT)
            if column.categories
            else rng.uniform(column.minimum, column.maximum, ROW_COUNT)
            for column in inputs
        ]
    ).astype(float)


def time_c_prediction(model: Model, directory: Path, precision: str) -> float:
    export(model, directory / "model.c", precision)
    (directory / "main.c").write_text(
        C_MAIN_TEMPLATE % {"rows": ROW_COUNT, "calls": 30_000_000 // (model.weights + 200)}
    )
    subprocess.run(["gcc", "-std=c99", "-O2", "main.c", "model.c", "-lm", "-o", "main"], cwd=directory, check=True)
    return float(subprocess.check_output([directory / "main"], input=make_random_rows(model).tobytes()))


def time_onnx_prediction(model: Model, directory: Path) -> tuple[float, float]:
    """Return the seconds for each row, in a call with one row and in a call with ROW_COUNT rows."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(directory / "model.onnx", options)
    batch_feed = {
        column.name: (np.array(column.categories, object)[values.astype(int)] if column.categories else values.copy())[
            :, None
        ]
        for column, values in zip(model.schema.inputs, make_random_rows(model).T, strict=True)
    }
    single_row_feed = {name: values[:1] for name, values in batch_feed.items()}
    return measure_min_seconds(partial(session.run, None, single_row_feed)), measure_min_seconds(
        partial(session.run, None, batch_feed)
    ) / ROW_COUNT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="models of tables, as .json")
    for model in [*map(structsearch.load, parser.parse_args().models)] or make_random_models():
        print(f"\n{model.structure}: {model.weights:,} weights, {len(model.predictor.encoding)} features")
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            for suffix in FORMATS:
                path = directory / f"model{suffix}"
                seconds = measure_min_seconds(partial(export, model, path), round_count=2)
                print(f"  {suffix:6}written in {seconds:6.3f} s, {path.stat().st_size / 1000:8,.0f} kB")
            single_row_seconds, batch_row_seconds = time_onnx_prediction(model, directory)
            times = {
                f"C, {precision}": time_c_prediction(model, directory, precision)
                for precision in ("float64", "float32")
            }
            for runtime, seconds in (
                times | {"onnxruntime": single_row_seconds, f"onnxruntime, {ROW_COUNT} at once": batch_row_seconds}
            ).items():
                print(f"  {runtime:26}{1e6 * seconds:8.2f} µs a row")


if __name__ == "__main__":
    main()
