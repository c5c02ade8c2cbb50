import numpy as np
import pytest

from structsearch.network.network import build_layered_network
from structsearch.training.loop import TrainingLoop
from structsearch.training.objective import TrainingData
from structsearch.training.options import TrainingOptions


@pytest.fixture(scope="session")
def smooth_data():
    """200 standardized rows of a smooth function of three inputs, with a little noise."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (3, 200))
    y = np.sin(2 * x[0]) + x[1] ** 2 + 0.5 * x[2] + 0.03 * rng.standard_normal(200)
    return TrainingData(x / x.std(1, keepdims=True), ((y - y.mean()) / y.std())[None])


@pytest.fixture(scope="session")
def initialize():
    """Returns a function that makes a training loop and an initialized network."""

    def initialize(data, layer_sizes=(4,), seed=0, **fields):
        options, loop = TrainingOptions(**fields), TrainingLoop(data, np.random.default_rng(seed))
        network = build_layered_network(len(data.inputs), layer_sizes, len(data.targets), options.activation)
        return loop, loop.initialize(network, options)

    return initialize


@pytest.fixture(scope="session")
def train(initialize):
    def train(data, layer_sizes=(4,), seed=0, **fields):
        loop, network = initialize(data, layer_sizes, seed, **fields)
        return loop.train(network, TrainingOptions(**fields))

    return train
