from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structsearch.network.network import Network, build_layered_network
from structsearch.network.propagation import compute_node_values, compute_outputs
from structsearch.network.transforms import add_units, fold_projection, keep_weights, merge_networks, substitute_unit
from structsearch.training.unit_pruning import remove_dependent_unit

INPUTS = np.random.default_rng(0).standard_normal((3, 40))
few_examples = settings(max_examples=25, derandomize=True, deadline=None)


@st.composite
def draw_network(draw):
    layer_sizes = tuple(draw(st.lists(st.integers(2, 4), min_size=1, max_size=3)))
    network = build_layered_network(
        3, layer_sizes, 2, skip_connections=draw(st.booleans()), cascade=draw(st.booleans())
    )
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    network = network.with_parameters(rng.standard_normal(network.parameter_count))
    return keep_weights(network, rng.random(network.parameter_count) < 0.8) if draw(st.booleans()) else network


def make_second_unit_dependent(network, layer, scale, bias):
    """The network whose layer has, as its second unit, the first one's weights times `scale`."""
    block = network.blocks[layer]
    weights, biases = block.weights.copy(), block.bias.copy()
    weights[1], biases[1] = scale * weights[0], scale * biases[0] + bias
    blocks = list(network.blocks)
    blocks[layer] = replace(block, weights=weights, bias=biases, mask=None)
    return Network(network.input_count, tuple(blocks))


@few_examples
@given(draw_network(), st.data())
def test_merging_two_exactly_dependent_units_leaves_the_outputs_unchanged(network, data):
    layer = data.draw(st.integers(0, len(network.hidden_layer_sizes) - 1))
    network, first = make_second_unit_dependent(network, layer, -1, 0), network.block_starts[layer]
    merged = substitute_unit(network, first + 1, [first], [-1.0], 0.0)
    assert sum(merged.hidden_layer_sizes) == sum(network.hidden_layer_sizes) - 1
    np.testing.assert_allclose(compute_outputs(merged, INPUTS), compute_outputs(network, INPUTS), atol=1e-12)


@few_examples
@given(draw_network())
def test_a_constant_unit_folds_into_the_biases(network):
    network = make_second_unit_dependent(network, 0, 0, 0.7)
    folded = substitute_unit(network, 4, [], [], np.tanh(0.7))
    np.testing.assert_allclose(compute_outputs(folded, INPUTS), compute_outputs(network, INPUTS), atol=1e-12)


@pytest.mark.parametrize("activation", ["tanh", "logistic"])
def test_pruning_finds_the_dependent_unit_by_itself(activation):
    network = build_layered_network(3, (5,), 2, activation)
    network = make_second_unit_dependent(
        network.with_parameters(np.random.default_rng(1).normal(size=network.parameter_count)), 0, -1, 0
    )
    pruned = remove_dependent_unit(network, INPUTS)
    assert pruned.hidden_layer_sizes == (4,)
    np.testing.assert_allclose(compute_outputs(pruned, INPUTS), compute_outputs(network, INPUTS), atol=1e-6)


@few_examples
@given(draw_network(), st.data())
def test_added_units_leave_the_outputs_unchanged(network, data):
    layer = data.draw(st.integers(0, len(network.hidden_layer_sizes) - 1))
    grown = add_units(network, layer, np.ones((2, len(network.blocks[layer].sources))), np.ones(2))
    assert grown.hidden_layer_sizes[layer] == network.hidden_layer_sizes[layer] + 2
    np.testing.assert_allclose(compute_outputs(grown, INPUTS), compute_outputs(network, INPUTS), atol=1e-12)


@few_examples
@given(draw_network(), draw_network())
def test_a_merged_ensemble_gives_its_members_weighted_sum(first, second):
    merged = merge_networks([first, second], [0.3, 0.7], [np.arange(3), np.array([2, 0, 1])], 3)
    expected = 0.3 * compute_outputs(first, INPUTS) + 0.7 * compute_outputs(second, INPUTS[[2, 0, 1]])
    np.testing.assert_allclose(compute_outputs(merged, INPUTS), expected, atol=1e-12)


@few_examples
@given(draw_network())
def test_a_projection_folds_into_the_weights(network):
    matrix, raw = np.arange(15).reshape(3, 5) / 10, np.random.default_rng(2).standard_normal((5, 9))
    folded = compute_node_values(fold_projection(network, matrix), raw)[5:]
    np.testing.assert_allclose(folded, compute_node_values(network, matrix @ raw)[3:], atol=1e-12)
