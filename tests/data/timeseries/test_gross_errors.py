"""Gross errors are found among one column's readings, and real extremes are kept."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structsearch.data.timeseries.gross_errors import ErrorKind, classify_readings, fit_reading_limits

ROW_COUNT = 500
STEPS = np.arange(ROW_COUNT)
GENERATORS = {
    "seasonal": lambda rng: 30 + 5 * np.sin(STEPS / 8) + 0.4 * rng.normal(size=ROW_COUNT),
    "trend": lambda rng: 20.0 + 2 * STEPS + rng.normal(size=ROW_COUNT),
    "rain": lambda rng: rng.gamma(0.6, 20, ROW_COUNT) * (rng.random(ROW_COUNT) < 0.4),
    "log_normal": lambda rng: rng.lognormal(size=ROW_COUNT),
    "on_off": lambda rng: np.repeat(rng.choice([10.0, 100.0], 20), 25) + 0.3 * rng.normal(size=ROW_COUNT),
    "floods": lambda rng: 5 + rng.normal(0, 0.2, ROW_COUNT) + (rng.random(ROW_COUNT) < 0.04) * rng.uniform(5, 90, 500),
}


def find_errors(values):
    kinds = classify_readings(values, fit_reading_limits([values]))
    return {int(index): ErrorKind(kinds[index]) for index in np.flatnonzero(kinds)}


@pytest.mark.parametrize("name", GENERATORS)
def test_real_series_rarely_lose_a_reading(name):
    assert sum(bool(find_errors(GENERATORS[name](np.random.default_rng(seed)))) for seed in range(40)) <= 2


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(["seasonal", "trend"]), st.integers(20, ROW_COUNT - 1), st.sampled_from([0.1, 10, 100]))
def test_a_decimal_shift_is_found_in_any_row(name, index, factor):
    values = GENERATORS[name](np.random.default_rng(0))
    values[index] *= factor
    assert find_errors(values) == {index: ErrorKind.DECIMAL_SHIFT}


@pytest.mark.parametrize("name", ["seasonal", "rain"])
def test_a_run_of_sentinel_codes_is_found(name):
    values = GENERATORS[name](np.random.default_rng(0))
    values[300:] = -9999
    assert find_errors(values) == dict.fromkeys(range(300, ROW_COUNT), ErrorKind.SENTINEL)


def test_a_spike_is_an_error_only_once_the_series_has_returned():
    values = GENERATORS["seasonal"](np.random.default_rng(0))
    values[[100, -1]] += 90
    limits = fit_reading_limits([values[:400]])
    assert np.flatnonzero(classify_readings(values, limits)).tolist() == [100]


def test_a_code_within_the_range_is_a_measurement():
    assert find_errors(np.arange(900.0, 1100.0)) == {}
