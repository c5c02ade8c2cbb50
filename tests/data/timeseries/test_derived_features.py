from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structsearch.data.timeseries.feature_candidates import build_candidate_features
from structsearch.data.timeseries.panel import TimeSeriesData
from structsearch.data.timeseries.spec import DerivedFeature, TimeSeriesSpec
from structsearch.data.timeseries.time_axis import (
    compute_future_times,
    estimate_step,
    format_duration,
    to_dates,
    to_days,
)

FEATURES = (
    *(DerivedFeature(kind, 1, 9.0) for kind in ("sin", "cos", "trend", "log", "settling")),
    DerivedFeature("smooth", 0, 0.01, 2.0, 1.0),
    DerivedFeature("smooth", 0, 8.0, 2.0, 11.0),
    DerivedFeature("smooth", 0, 0.01, 2.0, max_interval=5.0),
    DerivedFeature("smooth", 0, 8.0, 2.0, max_interval=5.0),
    DerivedFeature("lag", 0, 2.55, 2.0),
    DerivedFeature("past", 0, 2.55, 5.0),
    DerivedFeature("change", 0, 6.55, 5.0),
    DerivedFeature("age", 0, 2.55),
)
SPEC = TimeSeriesSpec("t", False, 1.0, 0.0, 50.0, FEATURES, horizon=3, row_interval=1.0)


def make_irregular_series(seed, row_count=80):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((row_count, 2)) < 0.2, np.nan, rng.normal(size=(row_count, 2)))
    return np.cumsum(rng.choice([0.0, 1, 1, 1, 2, 17], row_count)), values[:, :1], values[:, 1:]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 79))
def test_no_derived_feature_changes_with_later_rows(seed, prefix_length):
    times, inputs, targets = make_irregular_series(seed)
    expected = SPEC.compute_columns(times, inputs, targets)[:prefix_length]
    np.testing.assert_array_equal(
        expected, SPEC.compute_columns(times[:prefix_length], inputs[:prefix_length], targets[:prefix_length])
    )


def test_no_derived_feature_reads_a_target_within_the_horizon():
    times, inputs, targets = make_irregular_series(1)
    changed = np.where(times[:, None] > times[60] - 3, 99.0, targets)
    before, after = (SPEC.compute_columns(times, inputs, values) for values in (targets, changed))
    np.testing.assert_array_equal(before[:61], after[:61])
    assert not np.array_equal(before[61:, 1:], after[61:, 1:])


@pytest.mark.parametrize("half_life", [0.7, 8.0])
def test_the_moving_average_of_format_1_agrees_with_pandas_on_irregular_times(half_life):
    rng = np.random.default_rng(0)
    times, values = np.cumsum(rng.integers(1, 9, 3000)).astype(float), rng.normal(1e4, 1, 3000)
    spec = TimeSeriesSpec("t", False, 1.0, 0.0, 1.0, (DerivedFeature("smooth", 0, half_life, 1e4),))
    expected = pd.Series(values).ewm(halflife=pd.Timedelta(days=half_life), times=to_dates(times)).mean()
    np.testing.assert_allclose(
        spec.compute_columns(times, values[:, None], values[:, None])[:, 1], expected, atol=1e-8, rtol=0
    )


@pytest.mark.parametrize("interval", [1, 7, 14])
def test_the_moving_average_is_the_continuous_filter_at_any_reading_interval(interval):
    times, frequency, time_constant = np.arange(0.0, 30_000, interval), 2 * np.pi / 365, 14 / np.log(2)
    spec = TimeSeriesSpec("t", False, 1.0, 0.0, 1.0, (DerivedFeature("smooth", 0, 14.0, max_interval=20.0),))
    values = np.sin(frequency * times)[:, None]
    expected = (np.exp(1j * frequency * times) / (1 + 1j * frequency * time_constant)).imag
    np.testing.assert_allclose(spec.compute_columns(times, values, values)[200:, 1], expected[200:], atol=0.006)


def test_a_gap_is_bridged_in_a_smooth_input_but_not_in_a_spiky_one():
    rng, times = np.random.default_rng(0), np.arange(2000.0)
    inputs = np.column_stack([np.sin(times / 58), rng.gamma(0.2, 10, 2000)])
    inputs[1530, 1] = 50
    spec = TimeSeriesSpec("t", False, 1.0, 0.0, 1999.0, row_interval=1.0)
    features = build_candidate_features(spec, TimeSeriesData.from_unsorted(times, inputs, inputs, None), [0, 1], False)
    spec = replace(spec, derived_features=tuple(item for item in features if item.kind == "smooth" and item.span == 32))
    with_gap = np.where(((times > 1500) & (times < 1530))[:, None], np.nan, inputs)
    errors = (
        spec.compute_columns(times, with_gap, inputs)[1530, 2:] - spec.compute_columns(times, inputs, inputs)[1530, 2:]
    )
    assert (np.abs(errors) < [0.02, 2.0]).all()


def test_a_lag_takes_the_latest_value_before_a_missing_value():
    times, values = np.array([0.0, 1, 2, 5, 6]), np.array([[10.0], [11], [np.nan], [15], [16]])
    spec = TimeSeriesSpec("t", False, 1.0, 0.0, 6.0, (DerivedFeature("lag", 0, 0.55, -1.0),))
    assert spec.compute_columns(times, values, values)[:, 1].tolist() == [-1, 10, 11, 11, 15]


def test_the_spec_is_stored_under_the_keys_of_format_1():
    document = SPEC.to_dict()
    assert {"time", "dates", "step", "origin", "end", "terms", "horizon", "reach", "by", "pace"} <= set(document)
    assert document["terms"][-1] == ["age", 0, 2.55, 0.0, 0.0, 0.0]
    assert TimeSeriesSpec.from_dict(document) == SPEC


@pytest.mark.parametrize(
    ("frequency", "expected_step"),
    [
        ("MS", "1 month"),
        ("ME", "1 month"),
        ("QS", "3 months"),
        ("YE", "1 year"),
        ("7D", "7 days"),
        ("30D", "30 days"),
        ("B", "1 day"),
        ("10min", "10 minutes"),
        ("s", "1 second"),
    ],
)
def test_future_dates_follow_the_calendar(frequency, expected_step):
    dates = pd.date_range("1990-01-01", periods=45, freq=frequency)
    times = to_days(dates.to_numpy())
    step = estimate_step(np.diff(times[:30]), True)
    assert format_duration(step, True) == expected_step
    assert to_dates(compute_future_times(times[:30], step, 15, True)).tolist() == dates[30:].tolist()
