from itertools import combinations

import numpy as np
import pytest
from scipy.stats import qmc

from structsearch.network.network import build_layered_network
from structsearch.network.propagation import compute_node_values
from structsearch.network.transforms import keep_weights
from structsearch.training.initializers import INITIALIZERS
from structsearch.training.objective import TrainingData
from structsearch.training.options import TrainingOptions


def make_bounded_data(input_count, low, high):
    x = np.random.default_rng(0).uniform(low, high, (input_count, 100))
    x[:, 0], x[:, 1] = low, high
    return TrainingData(x, x[:1])


@pytest.mark.parametrize("bounds", [(0, 1), (-40, 300)])
def test_proportional_starts_every_unit_unsaturated(initialize, bounds):
    data = make_bounded_data(30, *bounds)
    values = compute_node_values(initialize(data, (12, 5), initializer="proportional")[1], data.inputs)[30:-1]
    assert values.min() >= 0 and values.max() < np.tanh(1)


def test_proportional_is_uniform_with_hidden_weights_over_r_plus_one(initialize):
    uniform, scaled = (
        initialize(make_bounded_data(7, 0, 1), (5,), initializer=name)[1].flatten_parameters()
        for name in ("uniform", "proportional")
    )
    assert uniform.min() >= 0 and 0.9 < uniform.max() < 1
    np.testing.assert_allclose(scaled, np.append(uniform[:40] / 8, uniform[40:]))


def test_nguyen_widrow_gives_every_unit_the_published_norm_and_spaces_the_biases(initialize):
    block = initialize(make_bounded_data(2, -1, 1), (9,), initializer="nguyen-widrow")[1].blocks[0]
    np.testing.assert_allclose(np.linalg.norm(block.weights, axis=1), 0.7 * 3)
    np.testing.assert_allclose(block.bias * np.sign(block.weights[:, 0]), np.linspace(-2.1, 2.1, 9), atol=1e-12)


def test_receptive_fields_tile_the_inputs_with_a_center_and_a_surround(initialize):
    weights = initialize(make_bounded_data(35, -1, 1), (5,), initializer="receptive-field")[1].blocks[0].weights
    assert np.abs(weights.argmax(1) - [3, 10, 17, 24, 31]).max() <= 1
    assert (weights[np.arange(4), [9, 16, 23, 30]] < -0.05).all()


def test_a_uniform_design_is_more_even_than_random_latin_ones(initialize):
    block = initialize(make_bounded_data(3, -1, 1), (12,), initializer="uniform-design")[1].blocks[0]
    points = (np.column_stack([block.bias, block.weights / 0.6]) + 1) / 2
    assert (np.arange(12) == np.sort((12 * points).astype(int), axis=0).T).all()
    random_discrepancies = [
        qmc.discrepancy(qmc.LatinHypercube(4, scramble=False, rng=seed).random(12)) for seed in range(20)
    ]
    assert qmc.discrepancy(points) < np.quantile(random_discrepancies, 0.15)


@pytest.mark.parametrize("initializer", ["genetic", "swarm", "ant-colony"])
def test_a_population_search_beats_as_many_random_draws(smooth_data, initialize, initializer):
    loop, network = initialize(smooth_data, initializer=initializer)
    best_random_error = min(smooth_data.compute_error(loop.initialize(network, TrainingOptions())) for _ in range(500))
    assert smooth_data.compute_error(network) < 0.8 * best_random_error


def test_all_initializers_give_distinct_parameters(smooth_data, initialize):
    parameter_vectors = [initialize(smooth_data, initializer=name)[1].flatten_parameters() for name in INITIALIZERS]
    assert not any(np.allclose(*pair) for pair in combinations(parameter_vectors, 2))


@pytest.mark.parametrize("initializer", INITIALIZERS)
def test_each_initializer_supports_every_structure_and_a_constant_input(smooth_data, initialize, initializer):
    loop, _ = initialize(TrainingData(np.vstack([smooth_data.inputs[:2], np.ones(200)]), smooth_data.targets))
    pruned_network = keep_weights(build_layered_network(3, (3, 2), 1, skip_connections=True), np.arange(26) % 3 > 0)
    for structure in (
        build_layered_network(3, (), 1),
        build_layered_network(3, (1, 1), 1, cascade=True),
        pruned_network,
    ):
        network = loop.initialize(structure, TrainingOptions(initializer=initializer))
        assert network.parameter_count == structure.parameter_count
        assert np.abs(network.flatten_parameters()).max() < 50
