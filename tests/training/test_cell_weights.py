import numpy as np
import pytest

from structsearch.network.network import build_layered_network
from structsearch.network.propagation import compute_outputs
from structsearch.training.losses import LOSSES, get_loss
from structsearch.training.objective import Objective, TrainingData


@pytest.mark.parametrize("loss_name", LOSSES)
@pytest.mark.parametrize("output_count", [1, 3])
def test_an_integer_row_weight_equals_repeating_the_row(loss_name, output_count):
    rng, is_classification = np.random.default_rng(0), loss_name == "cross-entropy"
    network = build_layered_network(2, (3,), output_count)
    inputs, targets = rng.standard_normal((2, 12)), rng.standard_normal((output_count, 12))
    if is_classification:
        targets = 1.0 * (targets > 0 if output_count == 1 else targets == targets.max(0))
    counts, parameters = np.arange(12) % 3, rng.standard_normal(network.parameter_count)
    weighted = TrainingData(inputs, targets, is_classification, 1.0 * counts[None])
    repeated = TrainingData(inputs, targets, is_classification).take(np.repeat(np.arange(12), counts))
    results = []
    for data in (weighted, repeated):
        objective = Objective(network, data, get_loss(loss_name, is_classification))
        objective.switch_to_float64()
        curvature, gradient = objective.compute_normal_equations(parameters)
        results.append(
            (objective.compute_loss(parameters), objective.compute_gradient(parameters), np.tril(curvature), gradient)
        )
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("trainer", ["lm", "adam", "cg", "coordinate"])
def test_missing_target_cells_do_not_affect_the_fit(train, trainer):
    x = np.linspace(-1, 1, 200)[None]
    truth = np.vstack([2 * x + 1, -x + 2])
    targets = np.where(np.arange(200) % 2 == np.arange(2)[:, None], np.nan, truth)
    data = TrainingData.from_partial_targets(x, targets, is_classification=False)
    fields = {"learning_rate": 0.1, "weight_decay": 0.0} if trainer == "adam" else {}
    network = train(data, (), trainer=trainer, max_epochs=150, **fields).network
    np.testing.assert_allclose(compute_outputs(network, x), truth, atol=0.02)
    assert data.compute_error(network) < 0.02
