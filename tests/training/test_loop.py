import time
import tracemalloc

import numpy as np
import pytest

from structsearch.errors import InputError
from structsearch.metrics import compute_composite_error
from structsearch.training.objective import TrainingData
from structsearch.training.options import TrainingOptions
from structsearch.training.trainers import TRAINERS


@pytest.mark.parametrize("trainer", TRAINERS)
def test_duplicate_columns_with_15_rows_and_20_units_end_with_finite_weights(train, trainer):
    for seed in range(20 if TRAINERS[trainer].kind == "second-order" else 1):
        x, y = np.random.default_rng(seed).standard_normal((2, 1, 15))
        data = TrainingData(np.vstack([x, x]), y)
        result = train(data, (20,), seed, trainer=trainer, max_epochs=20 if trainer == "coordinate" else 100)
        assert np.isfinite(result.network.flatten_parameters()).all()
        assert result.stop_reason != "diverged" and data.compute_error(result.network) < 1.1 * np.sqrt(np.mean(y**2))


@pytest.mark.parametrize("slope", [0, 1])
@pytest.mark.parametrize("layer_sizes", [(), (3,)])
@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_constant_or_linear_target_with_a_target_error_of_zero_gives_a_stop_reason(
    smooth_data, train, trainer, layer_sizes, slope
):
    data = TrainingData(smooth_data.inputs[:, :30], slope * smooth_data.inputs[:1, :30])
    result = train(data, layer_sizes, trainer=trainer, target_error=0.0, max_epochs=60)
    exact = not layer_sizes and trainer in ("lm", "lm-variable", "bayes", "cg")
    assert result.stop_reason in (("goal", "converged") if exact else ("goal", "converged", "epochs"))
    assert data.compute_error(result.network) < (1e-6 if exact else 0.9)


def test_lm_on_5000_inputs_and_50_units_is_rejected_with_its_memory_estimate_before_allocating(train):
    data = TrainingData(np.zeros((5000, 10)), np.zeros((1, 10)))
    tracemalloc.start()
    with pytest.raises(InputError, match=r"would need 1,1\d\d\.\d GiB"):
        train(data, (50,), trainer="lm")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_training_stops_at_the_first_epoch_that_meets_the_target_error(smooth_data, train):
    result = train(smooth_data, trainer="lm", target_error=0.1)
    assert result.stop_reason == "goal"
    assert result.error_curve[-1] <= 0.1 < result.error_curve[-2]


@pytest.mark.parametrize("trainer", ["lm", "cg", "coordinate", "gd", "adam"])
def test_a_deadline_that_has_passed_ends_training_within_an_epoch(smooth_data, initialize, trainer):
    loop, network = initialize(smooth_data)
    loop.deadline = time.time() - 1
    result = loop.train(network, TrainingOptions(trainer=trainer))
    assert result.stop_reason == "deadline" and result.epoch_count <= 1


def test_a_run_that_diverges_restores_its_best_parameters(smooth_data, train):
    result = train(smooth_data, trainer="gd", learning_rate=3.0, max_epochs=1000)
    assert result.stop_reason == "diverged"
    assert smooth_data.compute_error(result.network) == pytest.approx(min(result.error_curve), rel=1e-4)


@pytest.mark.parametrize("stopping_rule", ["check", "composite"])
def test_early_stopping_restores_the_epoch_with_the_lowest_error(smooth_data, initialize, stopping_rule):
    noisy_targets = smooth_data.targets + 0.5 * np.random.default_rng(1).standard_normal(200)
    datasets = [
        TrainingData(smooth_data.inputs[:, row_indices], noisy_targets[:, row_indices])
        for row_indices in np.split(np.arange(200), [40, 120])
    ]
    loop, network = initialize(datasets[0], (8,))
    loop.check_data, loop.forecast_data = datasets[1:]
    result = loop.train(network, TrainingOptions(trainer="lm", stopping_rule=stopping_rule))
    reruns = [
        loop.train(network, TrainingOptions(trainer="lm", max_epochs=k + 1)).network for k in range(result.epoch_count)
    ]
    compute_error = (
        datasets[1].compute_error
        if stopping_rule == "check"
        else lambda network: compute_composite_error(*(data.compute_error(network) for data in datasets))
    )
    assert result.stop_reason == stopping_rule
    np.testing.assert_array_equal(
        result.network.flatten_parameters(), min(reruns, key=compute_error).flatten_parameters()
    )


def test_the_weights_rule_stops_at_a_small_parameter_change(smooth_data, train):
    result = train(smooth_data, (), trainer="gd", stopping_rule="weights", max_epochs=1000)
    assert result.stop_reason == "weights" and result.epoch_count < 100
    exact = np.linalg.lstsq(np.vstack([smooth_data.inputs, np.ones(200)]).T, smooth_data.targets[0])[0]
    np.testing.assert_allclose(result.network.flatten_parameters(), exact, atol=1e-3)


def test_a_run_that_diverges_immediately_restores_its_initial_parameters(smooth_data, initialize, train):
    result = train(smooth_data, trainer="gd", learning_rate=1000.0)
    assert result.stop_reason == "diverged"
    np.testing.assert_array_equal(result.network.flatten_parameters(), initialize(smooth_data)[1].flatten_parameters())
