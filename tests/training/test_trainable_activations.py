from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit

from structsearch.errors import InputError
from structsearch.network.activations import ACTIVATIONS
from structsearch.network.network import build_layered_network
from structsearch.network.propagation import compute_outputs
from structsearch.network.transforms import keep_weights
from structsearch.training.objective import TrainingData
from structsearch.training.options import TrainingOptions
from structsearch.training.trainable_activations import expand_activation_parameters, merge_activation_parameters


def test_linear_quadratic_has_a_slope_that_never_vanishes():
    values = np.linspace(-50, 50, 2001)
    ACTIVATIONS["linear-quadratic"].apply(values)
    slopes = np.diff(values) / 0.05
    assert slopes.min() == pytest.approx(0.1) and slopes.max() > 0.98
    np.testing.assert_allclose(values[[1000, 1020, 1040, 1060]], [0, 0.775, 1.1, 1.2], atol=1e-12)


def test_a_temperature_divides_the_preactivation(smooth_data, initialize):
    baseline, tempered = (
        initialize(smooth_data, activation="logistic", temperature=temperature)[1] for temperature in (1.0, 3.0)
    )
    hidden_block, output = baseline.blocks
    expected = (
        output.weights @ expit((hidden_block.weights @ smooth_data.inputs + hidden_block.bias[:, None]) / 3)
        + output.bias
    )
    np.testing.assert_allclose(compute_outputs(tempered, smooth_data.inputs), expected)


def test_a_temperature_slows_the_hidden_weights_by_its_square(smooth_data, initialize):
    loop, network = initialize(smooth_data, activation="logistic")
    baseline, tempered = (
        loop.train(
            network, TrainingOptions(trainer="gd", learning_rate=0.1, max_epochs=1, temperature=temperature)
        ).network.flatten_parameters()
        - network.flatten_parameters()
        for temperature in (1.0, 3.0)
    )
    np.testing.assert_allclose(tempered, np.append(baseline[:16] / 9, baseline[16:]), rtol=1e-3, atol=1e-8)


@pytest.mark.parametrize(
    "options", [{"activation": "adaptive"}, {"temperature": 0.3}, {"activation": "adaptive", "temperature": 2}]
)
def test_expanding_and_merging_keep_the_function_and_the_structure(smooth_data, options):
    rng = np.random.default_rng(0)
    network = build_layered_network(3, (3, 2), 2, cascade=True)
    network = keep_weights(
        network.with_parameters(rng.normal(size=network.parameter_count)), rng.random(network.parameter_count) < 0.8
    )
    expanded = expand_activation_parameters(network, TrainingOptions(**options))
    np.testing.assert_allclose(
        compute_outputs(expanded, smooth_data.inputs), compute_outputs(network, smooth_data.inputs), atol=1e-12
    )
    result = expanded.with_parameters(rng.normal(size=expanded.parameter_count))
    baseline = merge_activation_parameters(result, network)
    np.testing.assert_allclose(
        compute_outputs(baseline, smooth_data.inputs), compute_outputs(result, smooth_data.inputs), atol=1e-12
    )
    assert (baseline.parameter_count, baseline.temperature, len(baseline.blocks)) == (network.parameter_count, 1, 3)


def test_an_adaptive_unit_learns_a_steep_edge_sooner(train):
    x = np.linspace(-1, 1, 100)[None]
    step_data = TrainingData(x, np.tanh(12 * (x - 0.2)))
    adaptive, fixed = (
        train(step_data, (1,), trainer="gd", activation=name, max_epochs=300, learning_rate=0.1)
        for name in ("adaptive", "tanh")
    )
    assert adaptive.network.blocks[0].activation == "tanh"
    assert step_data.compute_error(adaptive.network) < 0.7 * step_data.compute_error(fixed.network)


def test_a_changeable_output_stalls_as_a_sigmoid_and_then_fits_a_line_exactly(train):
    x = np.linspace(-1, 1, 50)[None]
    result = train(
        TrainingData(x, 3 * x + 1), (), trainer="momentum", activation="changeable", max_epochs=2000, target_error=1e-5
    )
    best_sigmoid_error = minimize_scalar(lambda gain: 3.75 * np.std(np.tanh(gain * x) - 0.8 * x), bounds=(0, 5)).fun
    assert np.isclose(result.error_curve, best_sigmoid_error, rtol=0.02).sum() >= 20
    assert len(result.error_curve) == result.epoch_count < 1000
    assert result.stop_reason == "goal" and result.network.blocks[-1].activation == "linear"
    np.testing.assert_allclose(result.network.flatten_parameters(), [3, 1], atol=1e-4)


def test_a_changeable_output_is_rejected_for_classification(smooth_data, train):
    with pytest.raises(InputError, match="must stay a probability"):
        train(
            replace(smooth_data, targets=1.0 * (smooth_data.targets > 0), is_classification=True),
            activation="changeable",
        )
