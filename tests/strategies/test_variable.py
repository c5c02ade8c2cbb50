import numpy as np
import pytest

from structsearch.data.dataset import Dataset, compute_column_statistics
from structsearch.data.splits import make_screening_split
from structsearch.fitting.config import CandidateConfig
from structsearch.network.propagation import compute_node_values, compute_outputs
from structsearch.strategies import grow_and_prune
from structsearch.strategies.task import Task, TaskContext


def make_context(layer_sizes, function, max_parameters=None):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 2))
    y = function(*x.T) + 0.05 * rng.standard_normal(300)
    dataset = Dataset(x, y[:, None], False, np.arange(300), compute_column_statistics(x, [0, 0]))
    config = CandidateConfig(hidden_layer_sizes=layer_sizes, trainer="lm", max_epochs=50)
    task = Task(config, 1e9, 12, arguments={"most_weights": max_parameters})
    return TaskContext(task, dataset, make_screening_split(dataset, 300, rng), rng)


def compute_sine_product(a, b):
    return np.sin(2 * a) * np.cos(b)


def test_variable_adds_units_while_they_help():
    trials = [candidate.trial for candidate in grow_and_prune.run_task(make_context((1, 1), compute_sine_product))]
    best = min(trials, key=lambda trial: trial.validation_error)
    assert best.validation_error < 0.4 * trials[0].validation_error


def test_variable_grows_a_later_layer_if_a_unit_in_the_first_exceeds_the_limit():
    candidates = grow_and_prune.run_task(make_context((1, 1), compute_sine_product, 10))
    assert (1, 2) in [candidate.trial.hidden_layer_sizes for candidate in candidates]


def test_variable_deletes_units_that_are_not_needed():
    trials = [candidate.trial for candidate in grow_and_prune.run_task(make_context((6,), lambda a, b: np.tanh(a - b)))]
    assert "delete" in [trial.attributes["move"] for trial in trials]
    assert min(trial.hidden_layer_sizes[0] for trial in trials) <= 4


def test_variable_never_grows_past_the_parameter_limit():
    candidates = grow_and_prune.run_task(make_context((1,), compute_sine_product, 15))
    assert max(candidate.trial.parameter_count for candidate in candidates) == 13


@pytest.mark.parametrize("layer_index", [0, 1])
def test_a_reset_reinitializes_a_saturated_unit_and_keeps_the_outputs(layer_index):
    fitter = make_context((3, 3), compute_sine_product).make_fitter()
    network, inputs = fitter.initialize_network((3, 3)), fitter.loop.training_data.inputs
    assert grow_and_prune.reset_constant_unit(fitter, network) is None
    network.blocks[layer_index].bias[1] = 40
    reset_network = grow_and_prune.reset_constant_unit(fitter, network)
    assert reset_network.hidden_layer_sizes == (3, 3)
    assert compute_node_values(reset_network, inputs)[2:-1].std(1).min() > grow_and_prune.MAX_CONSTANT_UNIT_STD
    np.testing.assert_allclose(compute_outputs(reset_network, inputs), compute_outputs(network, inputs), atol=1e-12)
