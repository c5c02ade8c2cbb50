"""Training to a target error from many seeds."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.network.network import build_layered_network
from structsearch.training.loop import TrainingLoop
from structsearch.training.objective import TrainingData
from structsearch.training.options import TrainingOptions
from structsearch.training.stopping import StopReason

type DataGenerator = Callable[[np.random.Generator], tuple[TrainingData, TrainingData | None]]  # training, test


def scale_rows(values: FloatArray, low: float, high: float) -> FloatArray:
    """Map each row of `values` from its range to [low, high]."""
    return low + (high - low) * (values - values.min(1, keepdims=True)) / np.ptp(values, axis=1, keepdims=True)


def train_to_target_error(
    generate_data: DataGenerator,
    unit_count: int,
    target_mse: float,
    run_count: int,
    layer_scales: tuple[float, float] = (1, 1),
    **option_values: Any,
) -> dict[str, float]:
    """Return a row of statistics. A seed gives every method the same data, and a failed run counts all its epochs.

    `layer_scales` multiply the initial weights of the hidden layer and of the output layer.
    """
    options = TrainingOptions(target_error=math.sqrt(target_mse), **option_values)
    epoch_counts, success_count, test_errors = [], 0, []
    for seed in range(run_count):
        rng = np.random.default_rng(seed)
        training, test = generate_data(rng)
        loop = TrainingLoop(training, rng)
        network = build_layered_network(len(training.inputs), (unit_count,), len(training.targets), options.activation)
        scales = np.take(layer_scales, network.map_parameters()[0])
        initial_parameters = loop.initialize(network, options).flatten_parameters() * scales
        result = loop.train(network.with_parameters(initial_parameters), options)
        is_success = result.stop_reason == StopReason.TARGET_ERROR
        success_count += is_success
        epoch_counts.append(result.epoch_count if is_success else options.max_epochs)
        test_errors += [test.compute_error(result.network) ** 2] if test else []
    summary = {
        "reached": success_count / run_count,
        "mean epochs": np.mean(epoch_counts),
        "standard error": np.std(epoch_counts) / math.sqrt(run_count),
        "median epochs": np.median(epoch_counts),
    }
    return summary | ({"median test MSE": np.median(test_errors)} if test_errors else {})
