import sys
from dataclasses import replace
from itertools import combinations, islice

import numpy as np
import pytest
from scipy.optimize import least_squares

from structsearch.network.network import build_layered_network
from structsearch.network.propagation import compute_outputs
from structsearch.network.transforms import keep_weights
from structsearch.training.objective import TrainingData
from structsearch.training.options import TrainingOptions
from structsearch.training.trainers import TRAINERS
from structsearch.training.trainers.classical.annealed import should_accept_step
from structsearch.training.trainers.classical.balanced import compute_balance_factors
from structsearch.training.trainers.classical.coordinate import IncrementalForwardPass
from structsearch.training.trainers.classical.gradient_descent import RegularizedObjective
from structsearch.training.trainers.lm import factorize_cholesky


@pytest.fixture(scope="module")
def quadratic():
    """A linear network on correlated inputs: its error is a quadratic in six weights, with a known gradient."""
    rng = np.random.default_rng(1)
    x = 0.5 * rng.standard_normal((5, 5)) @ rng.standard_normal((5, 60))
    y = 0.3 * rng.standard_normal(5) @ x + 0.2 * rng.standard_normal(60)
    design = np.vstack([x, np.ones(60)]).T

    class Quadratic:
        data = TrainingData(x, y[None])
        matrix, minimum = design, np.linalg.lstsq(design, y)[0]
        compute_error = staticmethod(lambda w: np.mean((design @ w - y) ** 2) / 2)
        compute_gradient = staticmethod(lambda w: design.T @ (design @ w - y) / 60)

    return Quadratic


@pytest.fixture(scope="module")
def trace_parameters(initialize):
    """The parameters at the start and after each epoch of a trainer's optimizer, in float64."""

    def trace_parameters(data, trainer, step_count, layer_sizes=(), **fields):
        loop, network = initialize(data, layer_sizes)
        options = TrainingOptions(trainer=trainer, **{"max_epochs": step_count} | fields)
        objective = loop.make_objective(network, options)
        objective.switch_to_float64()
        optimizer_steps = (step for (step,) in TRAINERS[trainer].iter_steps([objective], options, loop.rng))
        return np.array(
            [network.flatten_parameters(), *(step.parameters.copy() for step in islice(optimizer_steps, step_count))]
        )

    return trace_parameters


@pytest.mark.parametrize(
    ("trainer", "coefficients"),
    [("gd", []), ("momentum", [0.8]), ("momentum2", [0.6, 0.2]), ("history", 0.8 * 0.5 ** np.arange(1, 9))],
)
def test_momentum_adds_the_past_updates_with_their_weights(quadratic, trace_parameters, trainer, coefficients):
    weights = trace_parameters(quadratic.data, trainer, 8, learning_rate=0.05, momentum=0.8)
    changes = np.diff(weights, axis=0)
    for epoch, change in enumerate(changes):
        momentum_term = sum(
            coefficient * past_change
            for coefficient, past_change in zip(coefficients, changes[:epoch][::-1], strict=False)
        )
        np.testing.assert_allclose(
            change, -0.05 * quadratic.compute_gradient(weights[epoch]) + momentum_term, atol=1e-12
        )


def test_gradient_momentum_adds_the_two_previous_gradients(quadratic, trace_parameters):
    weights = trace_parameters(quadratic.data, "momentum-gradients", 6, learning_rate=0.05, momentum=0.8)
    gradients = np.array([np.zeros(6), np.zeros(6), *map(quadratic.compute_gradient, weights[:-1])])
    expected = -0.05 * (gradients[2:] + 0.6 * gradients[1:-1] + 0.2 * gradients[:-2])
    np.testing.assert_allclose(np.diff(weights, axis=0), expected, atol=1e-12)


def test_gd_keeps_its_default_rate_in_every_epoch(smooth_data, initialize, trace_parameters):
    loop, network = initialize(smooth_data, (4,))
    objective = loop.make_objective(network, TrainingOptions())
    objective.switch_to_float64()
    weights = trace_parameters(smooth_data, "gd", 1500, (4,))
    gradient_norms = [np.linalg.norm(objective.compute_gradient(item)) for item in weights[:-1:50]]
    rates = np.linalg.norm(np.diff(weights, axis=0)[::50], axis=1) / gradient_norms
    np.testing.assert_allclose(rates, rates[0], rtol=1e-6)


def test_relaxed_smoothing_moves_the_odd_weights_from_the_updated_even_ones(quadratic, trace_parameters):
    weights, result = trace_parameters(quadratic.data, "smoothed-relaxed", 1, learning_rate=0.2)
    for indices in ([0, 2, 4], [1, 3, 5]):
        step = -0.2 * quadratic.compute_gradient(weights)
        step[:5] += 0.2 * 3e-4 * np.diff(np.pad((weights + step)[:5], 1, mode="edge"), 2)
        weights[indices] += 1.25 * step[indices]
    np.testing.assert_allclose(result, weights, atol=1e-12)
    assert np.abs(result - trace_parameters(quadratic.data, "smoothed", 1, learning_rate=1.25 * 0.2)[1]).max() > 1e-3


def test_the_balance_factor_trains_like_that_factor_inside_the_activation(smooth_data, initialize):
    loop, network = initialize(smooth_data, (4,))
    options = TrainingOptions(trainer="balanced-activation", learning_rate=0.02, max_epochs=30)
    objective = RegularizedObjective(
        loop.make_objective(network, options), network.flatten_parameters(), options, loop.rng
    )
    hidden_factor, output_factor = compute_balance_factors(objective)
    assert output_factor == 1 and abs(np.log(hidden_factor)) > 0.2
    explicit = replace(options, trainer="momentum", temperature=1 / hidden_factor)
    actual, expected = (loop.train(network, item).network.flatten_parameters() for item in (options, explicit))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_the_default_rate_is_stable_where_a_fixed_one_diverges(smooth_data, train):
    assert (
        train(smooth_data, (300,), trainer="gd", initializer="uniform", max_epochs=50, learning_rate=0.1).stop_reason
        == "diverged"
    )
    error_curve = train(smooth_data, (300,), trainer="gd", initializer="uniform", max_epochs=50).error_curve
    assert (np.diff(error_curve) < 0).all()


def test_the_default_rate_of_momentum_does_not_end_in_oscillation_as_the_curvature_grows(train):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 3))
    y = np.sin(0.8 * x @ rng.standard_normal((3, 6))).sum(1)
    sine_data = TrainingData(x.T, ((y - y.mean()) / y.std())[None])
    adaptive_curve, fixed_curve = (
        train(sine_data, trainer="momentum", max_epochs=1500, learning_rate=learning_rate).error_curve
        for learning_rate in (None, 0.3)
    )
    assert adaptive_curve[-1] < 1.02 * min(adaptive_curve) and adaptive_curve[-1] < fixed_curve[-1] - 0.03


def test_adaptive_rate_recovers_from_a_rate_far_too_high_or_low(quadratic, trace_parameters):
    for learning_rate in (100.0, 1e-5):
        errors = [
            quadratic.compute_error(w)
            for w in trace_parameters(quadratic.data, "adaptive-rate", 400, learning_rate=learning_rate)
        ]
        assert (np.diff(errors) <= 1e-15).all()
        assert errors[-1] < 1.01 * quadratic.compute_error(quadratic.minimum)


def test_multi_rate_gives_a_flat_direction_a_higher_rate_than_a_steep_one(trace_parameters):
    x = np.array([[3, -3, 3, -3], [0.1, 0.1, -0.1, -0.1]])
    weights = trace_parameters(TrainingData(x, (x[0] + x[1])[None]), "multi-rate", 30, learning_rate=0.2)[:, :2]
    steep, flat = -np.diff(weights, axis=0)[-1] / ((weights[-2] - 1) * [9, 0.01])
    assert flat > 0.6 and steep < 2 / 9


def test_polyak_steps_by_the_error_over_the_squared_gradient(quadratic, trace_parameters):
    first, second = trace_parameters(quadratic.data, "polyak", 1)
    gradient = quadratic.compute_gradient(first)
    np.testing.assert_allclose(second, first - quadratic.compute_error(first) / (gradient @ gradient) * gradient)


def test_rprop_reads_only_the_sign_of_the_gradient(quadratic, trace_parameters):
    weights = trace_parameters(quadratic.data, "rprop", 2, learning_rate=1e-5)
    sign = np.sign(quadratic.compute_gradient(weights[0]))
    np.testing.assert_allclose(np.diff(weights, axis=0), [-1e-5 * sign, -1.2e-5 * sign])


def test_coordinate_on_a_quadratic_is_gauss_seidel(quadratic, trace_parameters):
    weights, updated = trace_parameters(quadratic.data, "coordinate", 1)
    for index, column in enumerate(quadratic.matrix.T):
        weights[index] -= quadratic.compute_gradient(weights)[index] / np.mean(column**2)
    np.testing.assert_allclose(updated, weights, atol=1e-3)


def test_coordinate_lowers_the_true_error_of_a_pruned_cascade_with_every_epoch(smooth_data, initialize):
    loop, _ = initialize(
        TrainingData(smooth_data.inputs, np.vstack([smooth_data.targets, smooth_data.inputs[:1] ** 2]))
    )
    options = TrainingOptions(trainer="coordinate", max_epochs=8)
    network = loop.initialize(build_layered_network(3, (3, 2), 2, cascade=True), options)
    error_curve = loop.train(keep_weights(network, np.arange(network.parameter_count) % 4 > 0), options).error_curve
    assert (np.diff(error_curve) < 0).all() and len(error_curve) == 8


@pytest.mark.parametrize("block", [0, 1, 2])
def test_coordinate_has_the_slopes_that_finite_differences_give(smooth_data, initialize, block):
    loop, _ = initialize(TrainingData(smooth_data.inputs, smooth_data.inputs[:2]))
    network = loop.initialize(build_layered_network(3, (3, 2), 2, cascade=True), TrainingOptions(initializer="uniform"))
    objective = loop.make_objective(network, TrainingOptions())
    objective.switch_to_float64()
    state = IncrementalForwardPass(objective, network.flatten_parameters())
    _, units, sources = network.map_parameters()
    offset = 1e-6 * ((units == network.block_starts[block] + 1) & (sources < 0))
    upper, lower = (objective.compute_outputs(network.flatten_parameters() + sign * offset).copy() for sign in (1, -1))
    np.testing.assert_allclose(
        state.differentiate_outputs(block, 1, state.collect_downstream_weights(block, 1)),
        (upper - lower) / 2e-6,
        atol=1e-8,
    )


def test_balanced_equalizes_the_contributions_of_the_layers(smooth_data, trace_parameters):
    def compute_imbalance(trainer):
        change, baseline = (
            np.diff(trace_parameters(smooth_data, name, 1, (4,), learning_rate=0.01), axis=0)[0]
            for name in (trainer, "gd")
        )
        return abs(np.log((change * baseline)[:16].sum() / (change * baseline)[16:].sum()))

    assert compute_imbalance("balanced") == pytest.approx(max(0, compute_imbalance("gd") - 2 * np.log(1.5)), abs=1e-9)
    assert compute_imbalance("gd") > 0.5


def test_smoothing_equalizes_the_weights_of_duplicate_inputs(smooth_data, train):
    duplicated_data = TrainingData(np.repeat(smooth_data.inputs[:1], 4, axis=0), smooth_data.targets)

    def compute_roughness(trainer):
        return np.abs(
            np.diff(
                train(duplicated_data, trainer=trainer, max_epochs=400, learning_rate=0.1).network.blocks[0].weights
            )
        ).mean()

    annealed, relaxed, baseline, unsmoothed = map(
        compute_roughness, ["smoothed-annealed", "smoothed-relaxed", "smoothed", "momentum"]
    )
    assert annealed < relaxed < baseline < 0.85 * unsmoothed


def test_annealing_accepts_an_increase_with_the_metropolis_probability(smooth_data, initialize):
    loop, network = initialize(smooth_data)
    options = TrainingOptions(max_epochs=100)
    objective = RegularizedObjective(
        loop.make_objective(network, options), network.flatten_parameters(), options, loop.rng
    )
    early, late = (np.mean([should_accept_step(objective, epoch, 1.0, 1.1) for _ in range(2000)]) for epoch in (0, 50))
    assert early == pytest.approx(np.exp(-1), abs=0.04)
    assert late == 0


@pytest.mark.parametrize("trainer", ["annealed", "cg-annealed"])
def test_annealed_trainers_accept_increases_early_and_return_their_best_epoch(smooth_data, train, trainer):
    result = train(smooth_data, trainer=trainer, max_epochs=300)
    rises = np.diff(result.error_curve) / result.error_curve[:-1]
    assert rises[:150].max() > 1e-3 > rises[-30:].max()
    assert smooth_data.compute_error(result.network) == pytest.approx(min(result.error_curve), rel=1e-4)


def test_cg_ends_a_quadratic_in_as_many_steps_as_it_has_weights(quadratic, train):
    def compute_distance(max_epochs):
        result = train(quadratic.data, (), trainer="cg", max_epochs=max_epochs)
        return np.abs(result.network.flatten_parameters() - quadratic.minimum).max()

    assert compute_distance(6) < 1e-5 < 1e-3 < compute_distance(5)


@pytest.mark.parametrize("trainer", ["cg", "lm", "momentum", "coordinate"])
def test_a_weight_penalty_gives_ridge_regression(quadratic, train, trainer):
    matrix = quadratic.matrix
    ridge = np.linalg.solve(matrix.T @ matrix + 30 * np.eye(6), matrix.T @ quadratic.data.targets[0])
    result = train(quadratic.data, (), trainer=trainer, weight_decay=30.0, max_epochs=300)
    np.testing.assert_allclose(result.network.flatten_parameters(), ridge, atol=1e-4)


@pytest.mark.parametrize("trainer", ["lm", "lm-variable"])
def test_lm_ends_where_scipy_ends(initialize, trainer):
    rng = np.random.default_rng(3)
    x = rng.standard_normal((2, 80))
    y = np.tanh(2 * x[0] - 1) - np.tanh(x[0] + 2 * x[1]) + 0.05 * rng.standard_normal(80)
    loop, network = initialize(TrainingData(x, y[None]), (2,))
    reference = least_squares(
        lambda w: compute_outputs(network.with_parameters(w), x)[0] - y,
        network.flatten_parameters(),
        method="lm",
        ftol=1e-13,
    )
    result = loop.train(network, TrainingOptions(trainer=trainer))
    assert result.stop_reason == "converged"
    np.testing.assert_allclose(compute_outputs(result.network, x)[0] - y, reference.fun, atol=1e-4)


@pytest.mark.parametrize(
    ("trainer", "factors"), [("lm", [3, 3, 3]), ("lm-variable", 3 * 2 ** np.array([0.75, 1.75, 2.75]))]
)
def test_the_damping_grows_by_its_factor_with_each_failed_attempt(smooth_data, train, monkeypatch, trainer, factors):
    dampings = []

    def fail_three_factorizations(curvature, diagonal, buffer):
        dampings.append(diagonal[0])
        return factorize_cholesky(curvature, diagonal, buffer) if len(dampings) > 3 else None

    monkeypatch.setattr(sys.modules[factorize_cholesky.__module__], "factorize_cholesky", fail_three_factorizations)
    train(smooth_data, trainer=trainer, damping_factor=3.0, damping_exponent=0.25, max_epochs=1)
    np.testing.assert_allclose(np.array(dampings[1:4]) / dampings[:3], factors)


@pytest.mark.parametrize("trainer", ["lm", "lm-variable"])
def test_the_first_step_solves_the_system_with_the_initial_damping(quadratic, trace_parameters, trainer):
    first, second = trace_parameters(quadratic.data, trainer, 1, initial_damping=7.0)
    system = quadratic.matrix.T @ quadratic.matrix + 7 * np.eye(6)
    np.testing.assert_allclose(system @ (first - second), 60 * quadratic.compute_gradient(first))


def test_a_damping_far_too_low_with_a_small_factor_is_not_taken_for_convergence(smooth_data, train):
    result = train(smooth_data, (8,), trainer="lm", initial_damping=1e-9, damping_factor=1.2, max_epochs=5)
    assert (result.stop_reason, result.epoch_count) == ("epochs", 5)


def test_bayes_shrinks_the_weights_of_an_irrelevant_input(smooth_data, train):
    noisy_data = TrainingData(
        np.vstack([smooth_data.inputs, np.random.default_rng(5).standard_normal(200)]), smooth_data.targets
    )
    bayes_weight, lm_weight = (
        np.abs(train(noisy_data, (8,), trainer=name).network.blocks[0].weights[:, 3]).max() for name in ("bayes", "lm")
    )
    assert bayes_weight < 0.02 < 0.1 < lm_weight


def test_adam_moves_every_weight_equally_far_in_its_first_step(quadratic, trace_parameters):
    first, second = trace_parameters(quadratic.data, "adam", 1, weight_decay=0.0)
    assert np.ptp(np.abs(second - first)) < 1e-3 * np.abs(second - first).max()
    assert (np.sign(first - second) == np.sign(quadratic.compute_gradient(first))).all()


def test_all_trainers_give_distinct_parameters(smooth_data, train):
    final_parameters = {
        name: train(smooth_data, trainer=name, max_epochs=80).network.flatten_parameters() for name in TRAINERS
    }
    assert [
        pair
        for pair in combinations(final_parameters, 2)
        if np.allclose(final_parameters[pair[0]], final_parameters[pair[1]], atol=1e-4)
    ] == []


@pytest.mark.parametrize("trainer", TRAINERS)
def test_each_trainer_learns_classes(smooth_data, train, trainer):
    scores = np.vstack([smooth_data.inputs[0], smooth_data.inputs[1], np.zeros(200)])
    data = TrainingData(smooth_data.inputs, 1.0 * (scores == scores.max(0)), is_classification=True)
    result = train(data, trainer=trainer, max_epochs=TRAINERS[trainer].default_epochs // 5, batch_size=16)
    assert (compute_outputs(result.network, smooth_data.inputs).argmax(0) == scores.argmax(0)).mean() > 0.9
