from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import circulant

from structsearch.network.propagation import Propagator, compute_node_values, compute_outputs
from structsearch.network.quadratic import build_quadratic_network
from structsearch.training.objective import TrainingData
from structsearch.training.response_surface import fit_response_surface, list_terms

CUBE = np.array(list(product([-1.0, 1.0], repeat=3))).T
CENTRAL_COMPOSITE = np.hstack([CUBE, 1.68 * np.eye(3), -1.68 * np.eye(3), np.zeros((3, 6))])
NEW_INPUTS = np.random.default_rng(0).uniform(-1, 1, (3, 200))


def build_design(inputs):
    return np.array([inputs[list(term)].prod(0) for term in list_terms(len(inputs))])


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32 - 1))
def test_the_network_is_the_polynomial_and_has_its_gradient(seed):
    rng = np.random.default_rng(seed)
    coefficients = rng.normal(size=(2, 10)) * (rng.random((2, 10)) < rng.random())
    network = build_quadratic_network(3, list_terms(3), coefficients)
    np.testing.assert_allclose(
        compute_outputs(network, NEW_INPUTS), coefficients @ build_design(NEW_INPUTS), atol=1e-12
    )

    propagator, parameters = Propagator(network), network.flatten_parameters()
    nodes, step = compute_node_values(network, NEW_INPUTS), 1e-6 * rng.normal(size=len(parameters))
    deltas = propagator.backward(network.unpack(parameters), nodes, np.ones((2, 200)))
    above, below = (compute_outputs(network.with_parameters(parameters + sign * step), NEW_INPUTS) for sign in (1, -1))
    assert propagator.compute_gradient(nodes, deltas) @ step == pytest.approx((above - below).sum() / 2, abs=1e-10)


def test_the_full_surface_is_least_squares_on_each_outputs_observed_rows():
    targets = np.random.default_rng(0).normal(size=(2, 20))
    targets[1, [3, 17]] = np.nan
    surface = fit_response_surface(TrainingData.from_partial_targets(CENTRAL_COMPOSITE, targets, False), "full")
    for target, outputs in zip(targets, compute_outputs(surface.network, NEW_INPUTS), strict=True):
        is_observed = ~np.isnan(target)
        coefficients = np.linalg.lstsq(build_design(CENTRAL_COMPOSITE).T[is_observed], target[is_observed])[0]
        np.testing.assert_allclose(outputs, coefficients @ build_design(NEW_INPUTS), atol=1e-10)
    assert surface.residual_degrees == [10, 8]


@pytest.mark.parametrize(
    ("kind", "active_fraction", "max_ratio"),
    [("reduced", 1.0, 1.05), ("reduced", 0.2, 1.0), ("ridge", 1.0, 1.02), ("ridge", 0.0, 0.85)],
)
def test_a_regularized_surface_is_about_as_accurate_as_the_full_one(kind, active_fraction, max_ratio):
    rng, errors = np.random.default_rng(0), []
    for _ in range(60):
        coefficients = rng.normal(size=10) * np.append(np.ones(4), rng.random(6) < active_fraction)
        data = TrainingData(
            CENTRAL_COMPOSITE, coefficients @ build_design(CENTRAL_COMPOSITE) + rng.normal(0, 0.5, (1, 20))
        )
        outputs = [compute_outputs(fit_response_surface(data, name).network, NEW_INPUTS)[0] for name in (kind, "full")]
        errors.append(np.sqrt(np.mean((outputs - coefficients @ build_design(NEW_INPUTS)) ** 2, axis=1)))
    error, full_error = np.mean(errors, 0)
    assert error < max_ratio * full_error


@pytest.mark.parametrize(("row_count", "active_count"), [(20, 10), (20, 1), (20, 0), (3, 1), (1, 1)])
def test_the_ridge_surface_reproduces_noiseless_runs(row_count, active_count):
    inputs, coefficients = CENTRAL_COMPOSITE[:, :row_count], 1.0 * (np.arange(10) < active_count)
    targets = coefficients[None, :] @ build_design(inputs)
    network = fit_response_surface(TrainingData(inputs, targets), "ridge").network
    np.testing.assert_allclose(compute_outputs(network, inputs), targets, atol=1e-10)


@pytest.mark.parametrize("curved_input", range(3))
def test_aliased_squares_share_their_effect_whatever_the_column_order(curved_input):
    inputs = np.column_stack([*2 * [CENTRAL_COMPOSITE[:, :8]], np.zeros((3, 4))])
    assert set(inputs.ravel()) == {-1, 0, 1}
    targets = 2 * inputs[:1] - 6 * inputs[[curved_input]] ** 2
    surface = fit_response_surface(TrainingData(inputs, targets), "reduced")
    np.testing.assert_allclose(compute_outputs(surface.network, inputs), targets, atol=1e-9)
    np.testing.assert_allclose(compute_outputs(surface.network, np.eye(3)), [[0, -2, -2]], atol=1e-9)
    assert surface.aliased_terms == [((0, 0), (1, 1), (2, 2))]
    assert surface.replicate_errors[0] == pytest.approx(6 * np.sqrt(2 / 3 * 4 / 45), rel=0.1)


def test_aliased_products_go_to_the_inputs_with_effects():
    inputs = np.tile(np.vstack([CENTRAL_COMPOSITE[:, :8], CENTRAL_COMPOSITE[:, :8].prod(0)]), 2)  # ab = cd
    x = np.random.default_rng(0).uniform(-1, 1, (4, 50))
    targets, expected = (3 * values[2:3] + 2 * values[3] + values[2] * values[3] for values in (inputs, x))
    surface = fit_response_surface(TrainingData(inputs, targets), "full")
    np.testing.assert_allclose(compute_outputs(surface.network, x), expected, atol=1e-9)


def test_a_definitive_screening_design_finds_its_square_and_product():
    conference = np.pad(circulant([0, 1, -1, -1, 1.0]), (1, 0), constant_values=1) * (1 - np.eye(6))
    inputs, x = np.hstack([conference, -conference, np.zeros((6, 3))]), np.random.default_rng(0).uniform(-1, 1, (6, 50))
    targets, expected = (5 * v[:1] + 4 * v[1] - 3 * v[2] + 3 * v[0] * v[1] - 4 * v[2] ** 2 for v in (inputs, x))
    network = fit_response_surface(TrainingData(inputs, targets), "reduced").network
    np.testing.assert_allclose(compute_outputs(network, x), expected, atol=1e-9)


def test_a_screening_design_with_more_terms_than_runs_finds_its_interaction():
    generator = np.array([1, 1, -1, 1, 1, 1, -1, -1, -1, 1, -1.0])
    inputs = np.vstack([[np.roll(generator, shift) for shift in range(11)], -np.ones(11)]).T[:6]  # Plackett-Burman
    data = TrainingData(inputs, (3 * inputs[0] + inputs[2] + 1.5 * inputs[0] * inputs[2])[None])
    x = np.random.default_rng(0).uniform(-1, 1, (6, 50))
    outputs = compute_outputs(fit_response_surface(data, "reduced").network, x)[0]
    np.testing.assert_allclose(outputs, 3 * x[0] + x[2] + 1.5 * x[0] * x[2], atol=1e-9)
    assert np.isinf(fit_response_surface(data, "full").replicate_errors).all()
