"""Compares C exports with emlearn on an emulated ATmega: python -m studies.benchmarks.microcontroller [--trials N]

It searches four fifths of the concrete table, and scores on the rest. Beside each network of the Pareto front is the
smallest scikit-learn MLP whose test error is as low, or the most accurate MLP if there is none. The MLPs are selected
on the test rows, which favors them. It needs avr-gcc, avr-libc and simavr.
"""

import argparse
import itertools
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import emlearn
import numpy as np
import pandas as pd
from emlearn.net import c_generate_net_loadable
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor

import structsearch
from structsearch.export import write_export
from structsearch.model.model import Model
from studies.benchmarks.avr import AvrRun, run_on_avr

TARGET = "compressive_strength"
EMULATED_ROW_COUNT = 20
# emlearn keeps its weights in RAM, of which the microcontroller has 16 kB.
HIDDEN_LAYER_SIZES = [(2,), (4,), (8,), (16,), (32,), (16, 16), (32, 16), (48, 32)]
ACTIVATIONS, PENALTIES = ("relu", "tanh"), (0.1, 1.0)
EMLEARN_ENTRY_POINT = """
void predict(const float *inputs, float *outputs) { outputs[0] = mlp_regress1(inputs, %d); }
"""


class FittedMlp(NamedTuple):
    weight_count: int
    test_error: float
    estimator: MLPRegressor


def fit_mlps(train: pd.DataFrame, test: pd.DataFrame) -> list[FittedMlp]:
    """Fit MLPs to the standardized `train`. Their errors on the standardized `test` are in standard deviations."""
    x, test_x, mlps = train.drop(columns=TARGET).to_numpy(), test.drop(columns=TARGET).to_numpy(), []
    for sizes, activation, penalty in itertools.product(HIDDEN_LAYER_SIZES, ACTIVATIONS, PENALTIES):
        estimator = MLPRegressor(
            hidden_layer_sizes=sizes, activation=activation, solver="lbfgs", alpha=penalty, max_iter=600, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            estimator.fit(x, train[TARGET])
        weight_count = sum(array.size for array in (*estimator.coefs_, *estimator.intercepts_))
        mlps.append(
            FittedMlp(weight_count, root_mean_squared_error(test[TARGET], estimator.predict(test_x)), estimator)
        )
    return mlps


def select_mlp(mlps: list[FittedMlp], max_error: float) -> FittedMlp:
    return min(mlps, key=lambda mlp: (max(mlp.test_error, max_error), mlp.weight_count, mlp.test_error))


def run_emlearn(estimator: MLPRegressor, x: np.ndarray, directory: Path) -> AvrRun:
    """`x` is standardized already, so emlearn's cycles do not include that."""
    activations = [estimator.activation] * (len(estimator.coefs_) - 1) + ["identity"]
    source = c_generate_net_loadable(activations, estimator.coefs_, estimator.intercepts_, "mlp")
    (directory / "mlp.c").write_text(source + EMLEARN_ENTRY_POINT % x.shape[1])
    inputs = x[:EMULATED_ROW_COUNT].astype(np.float32, order="C")
    run = run_on_avr(directory / "mlp.c", "predict", inputs, 1, f"-I{emlearn.includedir}")
    np.testing.assert_allclose(run.outputs[:, 0], estimator.predict(inputs), atol=1e-3)
    return run


def run_exports(model: Model, x: np.ndarray, directory: Path) -> tuple[AvrRun, AvrRun, np.ndarray]:
    """Return the runs in float32 and in int16, and the int16 predictions for all of `x`."""
    path = directory / "net.c"
    write_export(model, path, "float32")
    float_run = run_on_avr(path, "net_predict_float", x[:EMULATED_ROW_COUNT].astype(np.float32, order="C"), 1)
    np.testing.assert_allclose(float_run.outputs[:, 0], model.predict(x[:EMULATED_ROW_COUNT]), atol=1e-2)
    summary = write_export(model, path, "int16").summary
    integer_run = run_on_avr(path, "net_predict", np.rint(x * summary["input_scales"]).astype(np.int32, order="C"), 1)
    return float_run, integer_run, integer_run.outputs[:, 0] / summary["output_scales"][0]


def print_row(label: str, weight_count: int, error: float, run: AvrRun) -> None:
    costs = f"{run.cycle_count:,.0f} | {run.flash_bytes:,} | {run.ram_bytes:,}"
    print(f"| {label} | {weight_count:,} | {error:.3f} | {costs} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=12)
    trial_count = parser.parse_args().trials
    frame = pd.read_csv(Path(__file__).parents[2] / "data" / "concrete.csv")
    train, test = train_test_split(frame, test_size=0.2, random_state=0)
    scaled_train, scaled_test = ((rows - train.mean()) / train.std() for rows in (train, test))
    mlps, spread = fit_mlps(scaled_train, scaled_test), train[TARGET].std()
    x = test.drop(columns=TARGET).to_numpy(float)
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        study = structsearch.search(
            train,
            target=TARGET,
            split="random",
            max_weights=1000,
            trials=trial_count,
            jobs=1,
            storage=directory / "studies.db",
        )
        print("| network | weights | test RMSE | cycles | flash | RAM |\n" + "| --- " * 6 + "|")
        for point in study.summary()["pareto_front"]:
            model = study.model(point["name"])
            error = root_mean_squared_error(test[TARGET], model.predict(x))
            float_run, integer_run, predictions = run_exports(model, x, directory)
            integer_error = root_mean_squared_error(test[TARGET], predictions)
            print_row(f"{point['name']}, int16", model.weights, integer_error, integer_run)
            print_row(f"{point['name']}, float32", model.weights, error, float_run)
            weight_count, mlp_error, estimator = select_mlp(mlps, error / spread)
            run = run_emlearn(estimator, scaled_test.drop(columns=TARGET).to_numpy(), directory)
            label = f"emlearn, {estimator.activation} {'-'.join(map(str, estimator.hidden_layer_sizes))}"
            print_row(label, weight_count, mlp_error * spread, run)


if __name__ == "__main__":
    main()
