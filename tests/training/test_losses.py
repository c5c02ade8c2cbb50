import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from structsearch.errors import InputError
from structsearch.network.propagation import compute_outputs
from structsearch.training.losses import get_loss
from structsearch.training.objective import TrainingData


@pytest.mark.parametrize("trainer", ["lm", "momentum"])
def test_exponential_resists_outliers_that_squared_follows(train, trainer):
    x = np.linspace(-1, 1, 100)[None]
    contaminated_data = TrainingData(x, x + 6.0 * (np.arange(100) % 10 == 0))
    robust, squared = (
        train(contaminated_data, (), trainer=trainer, loss=loss, max_epochs=200) for loss in ("exponential", "squared")
    )
    assert TrainingData(x, x).compute_error(robust.network) < 0.01
    assert TrainingData(x, x).compute_error(squared.network) > 0.5


def test_power_minimizes_its_higher_terms_and_so_lowers_the_largest_error(train):
    x = np.linspace(-1, 1, 50)[None]
    y = 4 * x**4
    power, squared = (train(TrainingData(x, y), (), trainer="lm", loss=loss).network for loss in ("power", "squared"))
    reference = minimize(lambda w: np.sum((e := w[0] * x + w[1] - y) ** 2 / 2 + e**4 / 4), [0, 0])
    np.testing.assert_allclose(power.flatten_parameters(), reference.x, atol=1e-3)
    assert np.abs(compute_outputs(power, x) - y).max() < np.abs(compute_outputs(squared, x) - y).max() - 0.2


def test_for_classes_the_losses_are_the_log_loss_and_the_brier_score():
    logits, targets = np.random.default_rng(0).standard_normal((3, 6)), np.eye(3)[:, [0, 1, 2, 2, 1, 0]]
    assert get_loss(None, True).compute_value(logits, targets) == pytest.approx(
        -(targets * log_softmax(logits, 0)).sum()
    )
    assert get_loss("squared", True).compute_value(logits, targets) == pytest.approx(
        ((softmax(logits, 0) - targets) ** 2).sum() / 2
    )


def test_cross_entropy_is_rejected_for_regression():
    with pytest.raises(InputError, match="probabilities of classes"):
        get_loss("cross-entropy", False)
