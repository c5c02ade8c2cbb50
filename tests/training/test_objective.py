import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from structsearch.network.activations import HIDDEN_ACTIVATIONS
from structsearch.network.embedding import build_embedded_network, build_embedding
from structsearch.network.network import build_layered_network
from structsearch.network.propagation import compute_outputs
from structsearch.network.transforms import append_link, keep_weights, merge_networks
from structsearch.training import gauss_newton
from structsearch.training.losses import LOSSES, get_loss
from structsearch.training.objective import Objective, TrainingData
from structsearch.training.options import TrainingOptions
from structsearch.training.trainable_activations import expand_activation_parameters
from structsearch.training.trainers.minibatch.stack import NetworkStack


def prune_every_third_weight(network):
    return keep_weights(network, np.arange(network.parameter_count) % 3 > 0)


NETWORKS = {
    "linear": build_layered_network(3, (), 2),
    "one unit": build_layered_network(3, (1,), 1),
    "one layer": build_layered_network(3, (4,), 1),
    "wide": build_layered_network(2, (35,), 2),
    "three layers": build_layered_network(3, (4, 3, 2), 3),
    "skip connections": build_layered_network(3, (4, 2), 2, skip_connections=True),
    "cascade": build_layered_network(3, (1, 1, 1), 2, cascade=True),
    "pruned": prune_every_third_weight(build_layered_network(3, (4, 3), 2, skip_connections=True)),
    "ensemble": merge_networks(
        [build_layered_network(3, (2,), 2), build_layered_network(2, (3, 2), 2, "logistic")],
        [1, 1],
        [np.arange(3), [2, 0]],
        3,
    ),
    "embedding": build_embedded_network(
        build_embedding([np.array([0, 4]), np.array([1, 5, 6]), np.array([2, 7]), np.array([8, 9])], 2),
        10,
        (4,),
        2,
        "relu",
    ),
    "exp link": append_link(build_layered_network(3, (3,), 2), "exp", np.ones(2), np.zeros(2)),
    "temperature": replace(build_layered_network(3, (4, 2), 1, "logistic"), temperature=0.4),
    **{
        name: expand_activation_parameters(build_layered_network(3, (3, 2), 2, name), TrainingOptions(activation=name))
        for name in HIDDEN_ACTIVATIONS
        if name != "changeable"
    },
}


def make_problem(network, loss="squared", is_classification=False, row_count=30):
    rng = np.random.default_rng(0)
    targets = rng.standard_normal((network.output_count, row_count))
    if is_classification:
        targets = 1.0 * (targets > 0 if network.output_count == 1 else targets == targets.max(0))
    data = TrainingData(1.5 * rng.standard_normal((network.input_count, row_count)), targets, is_classification)
    objective = Objective(network, data, get_loss(loss, is_classification))
    objective.switch_to_float64()
    return objective, 0.7 * rng.standard_normal(network.parameter_count)


def compute_finite_differences(function, parameters):
    steps = 1e-6 * np.eye(len(parameters))
    return np.array([(function(parameters + step) - function(parameters - step)) / 2e-6 for step in steps])


@pytest.mark.parametrize("network_name", NETWORKS)
def test_gradient_and_jacobian_match_finite_differences(network_name):
    objective, parameters = make_problem(NETWORKS[network_name])
    jacobian = compute_finite_differences(lambda point: objective.compute_outputs(point).flatten(), parameters)
    gradient = compute_finite_differences(objective.compute_loss, parameters)
    product, normal_gradient = objective.compute_normal_equations(parameters)
    tolerances = {"rtol": 1e-6, "atol": 1e-7 * np.abs(gradient).max()}
    np.testing.assert_allclose(objective.compute_gradient(parameters), gradient, **tolerances)
    np.testing.assert_allclose(normal_gradient, gradient, **tolerances)
    np.testing.assert_allclose(np.tril(product), np.tril(jacobian @ jacobian.T), **tolerances)


@pytest.mark.parametrize("shape", NETWORKS)
def test_a_stack_gives_each_network_the_outputs_and_the_gradient_that_it_has_alone(shape):
    objective, parameters = make_problem(NETWORKS[shape])
    data, stacked_parameters = objective.data, np.array([parameters, -0.5 * parameters])
    stack = NetworkStack(objective.network, stacked_parameters, data.row_count)
    outputs = stack.forward(np.array([data.inputs.T] * 2, np.float32))
    gradients = stack.unstack(stack.backward(outputs - data.targets))
    for index, network_parameters in enumerate(stacked_parameters):
        np.testing.assert_allclose(outputs[index], objective.compute_outputs(network_parameters), rtol=1e-4, atol=1e-4)
        expected = objective.compute_gradient(network_parameters)
        np.testing.assert_allclose(gradients[index], expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("output_count", [1, 3])
@pytest.mark.parametrize(
    ("loss", "is_classification"),
    [
        (name, is_classification)
        for name in LOSSES
        for is_classification in (False, True)
        if is_classification or not LOSSES[name].is_likelihood
    ],
)
def test_each_loss_has_the_gradient_that_finite_differences_give(loss, is_classification, output_count):
    objective, parameters = make_problem(build_layered_network(3, (4,), output_count), loss, is_classification)
    gradient = compute_finite_differences(objective.compute_loss, parameters)
    np.testing.assert_allclose(objective.compute_gradient(parameters), gradient, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(objective.compute_normal_equations(parameters)[1], gradient, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("loss", "is_classification", "output_count"),
    [("cross-entropy", True, 1), ("cross-entropy", True, 3), ("power", False, 2)],
)
def test_the_curvature_of_a_linear_network_is_its_hessian(loss, is_classification, output_count):
    objective, parameters = make_problem(build_layered_network(3, (), output_count), loss, is_classification)
    hessian = compute_finite_differences(objective.compute_gradient, parameters)
    np.testing.assert_allclose(np.tril(objective.compute_normal_equations(parameters)[0]), np.tril(hessian), atol=1e-5)


@pytest.mark.parametrize("network_name", [name for name, network in NETWORKS.items() if network.blocks[0].mask is None])
def test_the_pairwise_accumulator_equals_the_dense_one(network_name, monkeypatch):
    objective, parameters = make_problem(NETWORKS[network_name], row_count=50)
    product, gradient = objective.compute_normal_equations(parameters)
    monkeypatch.setattr(gauss_newton, "_is_pairwise_faster", lambda *_: True)
    objective, _ = make_problem(NETWORKS[network_name], row_count=50)
    objective.compute_normal_equations(-parameters)
    pairwise = objective.compute_normal_equations(parameters)
    np.testing.assert_allclose(np.tril(pairwise[0]), np.tril(product), rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(pairwise[1], gradient, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("input_count", "unit_count", "pairwise"), [(14, 16, True), (2, 60, False)])
def test_sums_over_many_chunks_in_float32_equal_the_whole_product(input_count, unit_count, pairwise):
    objective, parameters = make_problem(build_layered_network(input_count, (unit_count,), 1), row_count=2001)
    assert (
        isinstance(
            gauss_newton.make_accumulator(objective.propagator, 2001, np.float32), gauss_newton.PairwiseAccumulator
        )
        == pairwise
    )
    hidden_block, output = objective.network.with_parameters(parameters).blocks
    x = objective.data.inputs
    h = np.tanh(hidden_block.weights @ x + hidden_block.bias[:, None])
    delta = output.weights.T * (1 - h**2)
    jacobian = np.vstack([(delta[:, None] * x).reshape(-1, 2001), delta, h, np.ones(2001)])
    product, _ = Objective(objective.network, objective.data, objective.loss).compute_normal_equations(parameters)
    np.testing.assert_allclose(np.tril(product), np.tril(jacobian @ jacobian.T), atol=1e-5 * product.max())


def test_the_whole_jacobian_of_200_000_rows_and_300_weights_is_never_held(train):
    inputs = np.random.default_rng(0).standard_normal((8, 200_000), np.float32)
    data = TrainingData(inputs, np.sin(inputs[:1]))
    tracemalloc.start()
    result = train(data, (30,), trainer="lm", max_epochs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.epoch_count == 1
    assert peak < 60e6  # the Jacobian is 480 MB, or half that in float32


def test_the_objective_evaluates_what_the_stored_network_predicts():
    objective, parameters = make_problem(NETWORKS["pruned"])
    stored = compute_outputs(objective.network.with_parameters(parameters), objective.data.inputs)
    np.testing.assert_allclose(objective.compute_outputs(parameters), stored)
