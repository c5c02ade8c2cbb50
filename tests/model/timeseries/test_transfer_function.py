"""The evidence regression and the transfer function, on arrays."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import multivariate_normal

from structsearch.data.dataset import Dataset, compute_column_statistics
from structsearch.data.timeseries.spec import DerivedFeature, TimeSeriesSpec
from structsearch.fitting.timeseries.evidence_regression import TIME_CONSTANTS, WHITE_FRACTIONS, CorrelatedNoise
from structsearch.fitting.timeseries.transfer_function import TransferFunction
from structsearch.metrics import compute_rms

TRAINING_ROWS, ROW_COUNT, NOISE_STD = 400, 500, 0.05


def make_noise_with_covariance(index):
    rng = np.random.default_rng(0)
    times, outlier_variances = np.cumsum(rng.integers(0, 6, 40)).astype(float), 9.0 * (np.arange(40) == 7)
    intervals, fraction = np.diff(times), WHITE_FRACTIONS[index]
    time_constant = TIME_CONSTANTS[index] * np.median(intervals[intervals > 0])
    covariance = (1 - fraction) * np.exp(-np.abs(times[:, None] - times) / time_constant)
    noise = CorrelatedNoise(times, np.ones(40), outlier_variances, index, index)
    return noise, covariance + np.diag(fraction + outlier_variances)


def test_whitening_inverts_the_covariance_at_irregular_and_repeated_times():
    noise, covariance = make_noise_with_covariance(2)
    matrix = noise.whiten(np.eye(40))
    np.testing.assert_allclose(matrix @ covariance @ matrix.T, np.eye(40), atol=1e-10)


def test_the_log_evidence_matches_the_normal_density_up_to_a_constant():
    rng, differences = np.random.default_rng(1), []
    design, y = rng.normal(size=(40, 3)), rng.normal(size=40)
    for noise, covariance in map(make_noise_with_covariance, (1, 3)):
        covariance = covariance + design @ design.T
        variance = y @ np.linalg.solve(covariance, y) / len(y)
        density = multivariate_normal(cov=variance * covariance).logpdf(y)
        differences.append(noise.compute_log_evidence(design, y) - density)
    assert differences[0] == pytest.approx(differences[1], abs=1e-5)


@pytest.fixture(scope="module")
def gauge():
    """The response to the first input depends on a moving average of the second. The third input has no effect."""
    rng, times = np.random.default_rng(0), np.arange(float(ROW_COUNT))
    inputs = lfilter([0.6], [1, -0.8], rng.normal(size=(3, ROW_COUNT))).T
    averages = [DerivedFeature("smooth", source, span) for source in range(3) for span in (1.0, 2.0, 4.0, 8.0)]
    spec = TimeSeriesSpec("t", False, 1.0, 0.0, times[-1], (DerivedFeature("trend"), *averages))
    x = spec.compute_columns(times, inputs, np.empty((ROW_COUNT, 0)))
    y = x[:, 0] * (1 + 0.5 * np.tanh(x[:, 10])) + x[:, 10] + NOISE_STD * rng.normal(size=ROW_COUNT)
    statistics, features = compute_column_statistics(x, [0] * x.shape[1]), (None, None, None, *spec.derived_features)
    return Dataset(x, y[:, None], False, np.arange(ROW_COUNT), statistics, derived_features=features)


def fit_predictor(dataset, pruning_threshold=1.0):
    model = TransferFunction.fit(dataset.take(slice(TRAINING_ROWS)), dataset.x[:, 3], [0, 1, 2], ())
    return model.prune(pruning_threshold).build_predictor()


def compute_test_error(predictor, dataset):
    return compute_rms((predictor.predict(dataset.x) - dataset.y)[TRAINING_ROWS:])


def test_an_interaction_with_a_moving_average_is_learned_and_pruning_shrinks_the_network(gauge):
    full, pruned = fit_predictor(gauge, 0.0), fit_predictor(gauge, 6.0)
    assert compute_test_error(full, gauge) < 1.3 * NOISE_STD
    assert compute_test_error(pruned, gauge) < 1.6 * NOISE_STD
    assert pruned.network.parameter_count < full.network.parameter_count / 2


def test_outliers_among_the_training_rows_do_little_harm(gauge):
    y = gauge.y + 3.0 * (np.arange(ROW_COUNT) % 41 == 20)[:, None]
    assert compute_test_error(fit_predictor(replace(gauge, y=y)), gauge) < 1.6 * NOISE_STD


def test_later_predictions_continue_from_the_latest_level(gauge):
    drifted = replace(gauge, y=gauge.y + np.interp(gauge.x[:, [3]], [150, 250], [0, 1]))
    assert compute_test_error(fit_predictor(drifted), drifted) < 1.6 * NOISE_STD


def test_a_constant_gauge_is_predicted_exactly(gauge):
    constant = replace(gauge, y=np.zeros_like(gauge.y))
    assert compute_test_error(fit_predictor(constant), constant) < 1e-9
