"""Monotone networks, checked by their predictions: the tests never rely on the weights' signs."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structsearch.data.dataset import Dataset, compute_column_statistics
from structsearch.data.splits import Split
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.job import FitJob, FitResult, fit_and_score, fit_and_score_stack
from structsearch.network.monotonicity import is_monotone, project_to_monotone
from structsearch.network.network import build_layered_network
from structsearch.network.propagation import compute_outputs
from structsearch.training.trainers import TRAINERS

SIGNS = (1, -1, 0)
MINIBATCH = {"trainer": "soap", "activation": "relu", "hidden_layer_sizes": (12, 9), "batch_size": 32}
CONFIG_FIELDS = {
    "linear": {"hidden_layer_sizes": ()},
    "skip": {"skip_connections": True},
    "ramps": {"encoding": "piecewise", "bin_count": 4},
    "projection": {"component_count": 1, "whiten": True},
    "log_target": {"log_target": True, "encoding": "compressed"},
    "cascade": {"cascade": True, "hidden_layer_sizes": (1, 1)},
    "merged": {"initial_layer_sizes": (8,)},
    "pruned": {"target_parameter_count": 14},
    "adaptive": {"activation": "adaptive", "temperature": 2.0},
    "changeable": {"activation": "changeable"},
    "embedding": MINIBATCH | {"encoding": "piecewise", "bin_count": 4, "embedding_size": 2, "embedding_frequency": 3},
    "gradual": MINIBATCH | {"gradual_pruning_target": 60},
} | {name: {"trainer": name} for name in TRAINERS}


def make_dataset(function, row_count=120):
    x = np.random.default_rng(0).uniform(-1, 1, (row_count, 3))
    y = function(*x.T)[:, None]
    statistics = compute_column_statistics(x, [0] * 3)
    return Dataset(x, (y - y.mean()) / y.std(), False, np.arange(row_count), statistics, monotone_signs=SIGNS)


def compute_worst_change(predict):
    """Return the most negative change in a constrained direction, within the training range and far outside it."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(400, 3)) * rng.choice([0.5, 30], (400, 1))
    steps = [rng.exponential(0.3, (400, 1)) * SIGNS * np.eye(3)[column] for column in (0, 1)]
    return min((predict(x + step) - predict(x)).min() for step in steps)


@pytest.fixture(scope="module")
def contradicting_dataset():
    return make_dataset(lambda a, b, c: np.sin(4 * a) + a + b * c - b * b)


@given(st.integers(0, 10_000), st.sampled_from(["tanh", "relu", "logistic", "linear-quadratic"]), st.booleans())
def test_projection_makes_any_network_monotone_and_is_idempotent(seed, activation, cascade):
    network = build_layered_network(3, (5, 4), 2, activation, skip_connections=True, cascade=cascade)
    network = network.with_parameters(np.random.default_rng(seed).normal(size=network.parameter_count))
    signs = np.array(SIGNS, float)
    projected = project_to_monotone(network, signs)
    assert is_monotone(projected, signs) and not is_monotone(network, signs)
    assert compute_worst_change(lambda x: compute_outputs(projected, x.T)) >= -1e-9
    np.testing.assert_array_equal(
        project_to_monotone(projected, signs).flatten_parameters(), projected.flatten_parameters()
    )


@pytest.mark.parametrize("name", CONFIG_FIELDS)
def test_every_configuration_is_monotone_on_rows_that_are_not(name, contradicting_dataset):
    config = CandidateConfig(**{"hidden_layer_sizes": (4,), "max_epochs": 12} | CONFIG_FIELDS[name])
    jobs = [FitJob(config, Split.from_training_rows(120), seed) for seed in (0, 1)]
    for result in fit_and_score_stack(contradicting_dataset, jobs):
        assert isinstance(result, FitResult), result
        assert compute_worst_change(result.predictor.predict) >= -1e-9


def test_the_same_rows_give_a_violation_without_the_constraint(contradicting_dataset):
    job = FitJob(CandidateConfig(hidden_layer_sizes=(4,), max_epochs=12), Split.from_training_rows(120), 0)
    result = fit_and_score(replace(contradicting_dataset, monotone_signs=()), job)
    assert compute_worst_change(result.predictor.predict) < -0.1


@pytest.mark.parametrize("fields", [{"hidden_layer_sizes": (8,)}, MINIBATCH | {"learning_rate": 0.03}])
def test_concave_convex_and_free_shapes_are_fitted(fields):
    dataset = make_dataset(lambda a, b, c: -np.exp(-2 * a) + np.exp(-2 * b) + 3 * c * c, 300)
    result = fit_and_score(dataset, FitJob(CandidateConfig(max_epochs=60, **fields), Split.from_training_rows(300), 0))
    assert result.errors.train < 0.1
