"""The shift alarm's detection and false-alarm rates, on arrays of residuals."""

import numpy as np
import pytest
from scipy.signal import lfilter

from structsearch.model.timeseries.shifts import ResidualProcess, find_shift_onsets

RUN_COUNT, CALIBRATION_SIZE = 400, 300
CASES = [(0.0, 12), (0.0, 52), (0.0, 365), (0.5, 12), (0.5, 52), (0.8, 52), (0.95, 52), (0.95, 365)]


def iter_runs(correlation, readings_per_year, reading_count):
    """Yield a process that is estimated from earlier residuals, and the z-scores of `reading_count` later ones."""
    noise = np.random.default_rng(0).normal(size=(RUN_COUNT, 100 + CALIBRATION_SIZE + reading_count))
    for residuals in lfilter([1], [1, -correlation], noise)[:, 100:]:
        process = ResidualProcess.from_residuals(residuals[:CALIBRATION_SIZE], readings_per_year)
        yield process, residuals[CALIBRATION_SIZE:] / process.rms


@pytest.mark.parametrize(("correlation", "readings_per_year"), CASES)
def test_a_shift_of_three_rms_errors_is_dated_within_five_readings(correlation, readings_per_year):
    onsets = np.array(
        [
            find_shift_onsets(z_scores - 3 * (np.arange(25) >= 20), process)[-1]
            for process, z_scores in iter_runs(correlation, readings_per_year, 25)
        ]
    )
    assert np.mean(onsets >= 0) >= 0.9
    assert np.mean(np.abs(onsets[onsets >= 0] - 20) <= 1) >= 0.9


@pytest.mark.parametrize(("correlation", "readings_per_year"), CASES)
def test_under_five_percent_of_healthy_years_report_a_shift(correlation, readings_per_year):
    runs = iter_runs(correlation, readings_per_year, readings_per_year)
    assert np.mean([(find_shift_onsets(z_scores, process) >= 0).any() for process, z_scores in runs]) < 0.05


@pytest.mark.parametrize(("persistence", "white_std"), [(0.5, 0.0), (0.85, 2.0)])
def test_persistence_is_estimated_apart_from_white_noise(persistence, white_std):
    slow_noise, white_noise = np.random.default_rng(0).normal(size=(2, 5000))
    process = ResidualProcess.from_residuals(lfilter([1], [1, -persistence], slow_noise) + white_std * white_noise, 52)
    assert process.correlation == pytest.approx(0.45, abs=0.1)
    assert process.persistence == pytest.approx(persistence, abs=0.05)


def test_a_spike_is_no_shift_and_a_shift_ends_when_the_readings_return():
    z_scores = np.zeros(80)
    z_scores[10], z_scores[30:50] = 50, 4
    onsets = find_shift_onsets(z_scores, ResidualProcess(1.0, 0.0, 52))
    assert (onsets[:30] == -1).all() and (onsets[34:50] == 30).all() and (onsets[60:] == -1).all()


def test_the_age_of_a_model_excuses_a_gradual_drift_but_no_step():
    process, drift = ResidualProcess(1.0, 0.9, 52), np.linspace(0, 7, 200)
    assert find_shift_onsets(drift, process)[-1] >= 0
    assert find_shift_onsets(drift, process, aging_scales=2.0)[-1] == -1
    assert find_shift_onsets(3.0 * (np.arange(200) >= 195), process, aging_scales=2.0)[-1] == 195
