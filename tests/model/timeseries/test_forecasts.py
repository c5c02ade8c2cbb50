"""Monitoring series, from the search to the forecast."""

import numpy as np
import pandas as pd
import pytest

import structsearch
from structsearch import InputError
from structsearch.fitting.timeseries.stepwise_selection import select_series_features
from structsearch.preparation.problem import prepare_problem
from structsearch.settings import Settings


def make_dates(count, frequency="D"):
    return pd.date_range("2010-01-01", periods=count, freq=frequency)


def run_search(frame, **options):
    return structsearch.search(frame, **{"target": "y", "time_column": "date", "trials": 6, "jobs": 1} | options)


def prepare_series(frame, test=None, **options):
    settings = Settings.from_options({"target": "y", "time_column": "date"} | options)
    return prepare_problem(frame, settings, settings.read_options, test)


def mask_last_targets(frame, count):
    return frame.assign(y=frame.y.where(np.arange(len(frame)) < len(frame) - count))


def compute_rmse(observed, predicted):
    return np.sqrt(np.mean((np.asarray(observed) - np.asarray(predicted)) ** 2))


@pytest.fixture(scope="module")
def monthly_case():
    rng, month = np.random.default_rng(0), np.arange(132)
    rain = rng.normal(size=132)
    y = 0.1 * month + 3 * np.sin(2 * np.pi * month / 12) + 2 * np.roll(rain, 2) + 0.3 * rng.normal(size=132)
    frame = pd.DataFrame({"date": make_dates(132, "MS"), "rain": rain, "y": y})
    return frame, run_search(frame[:120], holdout=0.15)


@pytest.fixture(scope="module")
def autoregressive_case():
    rng = np.random.default_rng(1)
    forcing, y = rng.normal(size=600), np.zeros(600)
    for day in range(2, 600):
        y[day] = 1.2 * y[day - 1] - 0.5 * y[day - 2] + np.tanh(2 * forcing[day - 1]) + 0.05 * rng.normal()
    frame = pd.DataFrame({"date": make_dates(600), "forcing": forcing, "y": y})
    return frame, run_search(frame[:500], horizon=1)


@pytest.fixture(scope="module")
def random_walk_case():
    frame = pd.DataFrame({"date": make_dates(1600), "y": np.cumsum(np.random.default_rng(2).normal(size=1600))})
    return frame, run_search(frame[:600], horizon=5)


def test_inputs_for_132_dates_and_targets_for_120_give_12_forecasts_that_extrapolate_the_trend(monthly_case):
    frame, study = monthly_case
    forecast = study.best.forecast(mask_last_targets(frame, 12))
    assert forecast.date.tolist() == frame.date[120:].tolist()
    assert compute_rmse(frame.y[120:], forecast.y_predicted) < 0.5
    np.testing.assert_allclose(forecast.y_predicted, study.best.predict(frame.drop(columns="y"))[120:])


def test_a_forecast_without_future_inputs_names_those_it_needs(monthly_case):
    frame, study = monthly_case
    with pytest.raises(InputError, match=r"to 2020-12-01 need future values of 'rain'"):
        study.best.forecast(frame[:120], steps=12)


def test_a_forecast_needs_later_rows_or_steps(monthly_case):
    frame, study = monthly_case
    with pytest.raises(InputError, match="`steps`"):
        study.best.forecast(frame)


def test_the_result_lists_the_features_and_the_persistence_baseline(monthly_case):
    summary = monthly_case[1].summary()
    series = summary["series"]
    assert {"trend", "rain 2 months before", "season: sine of period 1 year"} <= set(series["terms"])
    assert series["beats_persistence"] and series["persistence"]["rmse"] > 3 * summary["best"]["test"]["rmse"]
    assert set(summary["importance"]) == {"date", "rain"}


def test_splits_run_forward_in_time_whatever_the_order_of_the_rows(monthly_case):
    problem = prepare_series(monthly_case[0].sample(frac=1, random_state=0), holdout=0.2)
    assert (np.diff(problem.times) > 0).all()
    rows = monthly_case[1].rows().sort_values("row")
    assert rows.role.drop_duplicates().tolist() == ["train", "check", "forecast", "test"]


def test_the_search_learns_nothing_from_the_held_out_rows(autoregressive_case):
    frame = autoregressive_case[0]
    changed = frame.copy()
    changed.loc[520:, ["forcing", "y"]] *= 50
    before, after = (prepare_series(data, horizon=2) for data in (frame, changed))
    assert before.schema.series_spec.derived_features == after.schema.series_spec.derived_features
    np.testing.assert_array_equal(before.search_dataset.x, after.search_dataset.x)


def test_a_prediction_does_not_change_with_later_rows_or_its_own_target(autoregressive_case):
    frame, study = autoregressive_case
    changed = frame.copy()
    changed.loc[300:, "y"], changed.loc[301:, "forcing"] = 9.0, 9.0
    before, after = study.best.predict(frame), study.best.predict(changed)
    np.testing.assert_array_equal(before[:301], after[:301])
    assert before[301] != after[301]


def test_rows_in_any_order_are_predicted_in_that_order(autoregressive_case):
    frame, study = autoregressive_case
    shuffled = frame.sample(frac=1, random_state=0)
    np.testing.assert_allclose(study.best.predictions(shuffled).sort_index().y_predicted, study.best.predict(frame))


def test_a_100_step_recursive_forecast_of_a_stable_system_beats_the_mean(autoregressive_case):
    frame, study = autoregressive_case
    forecast = study.best.forecast(mask_last_targets(frame, 100), interval=0.9)
    assert compute_rmse(frame.y[500:], forecast.y_predicted) < 0.4 * frame.y.std()
    widths = forecast.y_upper - forecast.y_lower
    assert widths[10:].mean() > 1.3 * widths[0]
    series = study.summary()["series"]
    assert series["one_step"]["rmse"] < series["free_run"]["rmse"] < 0.4 * frame.y.std()


def test_a_missing_target_is_replaced_by_its_own_prediction(autoregressive_case):
    frame, study = autoregressive_case
    incomplete = frame[:60].assign(y=frame.y[:60].mask(np.isin(np.arange(60), [30, 31, 32, 40, 58])))
    filled = incomplete.copy()
    for row in np.flatnonzero(incomplete.y.isna()):
        filled.loc[row, "y"] = study.best.predict(filled[: row + 1])[-1]
    np.testing.assert_allclose(study.best.predict(incomplete), study.best.predict(filled), atol=1e-12)


def test_skipped_dates_and_a_recent_missing_target_give_a_forecast_with_a_note(autoregressive_case):
    frame, study = autoregressive_case
    incomplete = mask_last_targets(frame[:505], 5).drop(index=[100, 101, 497])
    incomplete.loc[498, "y"] = np.nan
    forecast = study.best.forecast(incomplete)
    assert compute_rmse(frame.y[500:505], forecast.y_predicted) < frame.y.std()
    assert any("2011-05-14" in note and "latest value before a gap" in note for note in forecast.attrs["notes"])


def test_too_little_history_gives_a_warning(autoregressive_case):
    frame, study = autoregressive_case
    assert "too little history" in study.best.predictions(frame[550:]).attrs["warnings"][0]
    assert study.best.predictions(frame).attrs["warnings"] == []


def test_new_rows_that_are_too_far_apart_give_a_warning(autoregressive_case):
    frame, study = autoregressive_case
    sparse_frame = pd.concat([frame[:500], frame[500::4]])
    assert any("4 days apart" in warning for warning in study.best.predictions(sparse_frame).attrs["warnings"])


def test_a_level_that_shifts_after_training_is_reported_as_drift(autoregressive_case, monthly_case):
    frame, study = monthly_case
    shifted = frame.assign(y=frame.y + 3 * (frame.index >= 120))
    (warning,) = study.best.predictions(shifted).attrs["warnings"]
    assert "'y' has drifted" in warning and "above" in warning


def test_persistence_is_not_beaten_on_a_random_walk(random_walk_case):
    series = random_walk_case[1].summary()["series"]
    assert not series["beats_persistence"]
    assert series["persistence"]["rmse"] == pytest.approx(np.sqrt(5), rel=0.25)


def test_forecasts_of_a_random_walk_start_from_its_last_value_and_widen_with_the_square_root_of_time(random_walk_case):
    frame, study = random_walk_case
    ends = range(600, 1570, 25)
    forecasts = [study.best.forecast(frame[:end], steps=20, interval=0.9) for end in ends]
    assert forecasts[0].date.tolist() == frame.date[600:620].tolist()
    assert compute_rmse(frame.y[np.array(ends) - 1], [forecast.y_predicted[0] for forecast in forecasts]) < 0.5
    widths = np.mean([forecast.y_upper - forecast.y_lower for forecast in forecasts], axis=0)
    np.testing.assert_allclose(widths[[0, 4, 19]], 2 * 1.645 * np.sqrt([1, 5, 20]), rtol=0.3)


@pytest.mark.parametrize(
    ("dates", "spacing"),
    [
        (make_dates(60), "with a step of 1 day"),
        (make_dates(60, "B").delete([9, 30]), "on working days"),
        (make_dates(90)[np.arange(90) % 3 > 0], "at irregular times"),
    ],
)
def test_the_spacing_of_the_dates_is_described(dates, spacing):
    frame = pd.DataFrame({"date": dates, "y": np.sin(np.arange(len(dates)))})
    assert spacing in " ".join(prepare_series(frame).notes)


def test_settlement_read_at_irregular_dates_keeps_slowing_down():
    rng = np.random.default_rng(3)
    day = np.sort(rng.choice(1500, 200, replace=False))
    frame = pd.DataFrame({"date": make_dates(1500)[day], "y": 40 * -np.expm1(-day / 500) + 0.2 * rng.normal(size=200)})
    forecast = run_search(frame[:160], holdout=0).best.forecast(mask_last_targets(frame, 40))
    assert compute_rmse(frame.y[160:], forecast.y_predicted) < 0.5 * compute_rmse(frame.y[160:], frame.y[159])


def test_a_nonlinear_response_does_not_bias_the_trend():
    rng, day = np.random.default_rng(10), np.arange(500)
    level = np.sin(day / 8) * (1 + 0.6 * np.sin(day / 130)) + 0.2 * rng.normal(size=500)
    frame = pd.DataFrame({"date": make_dates(500), "level": level, "y": np.exp(level) + day / 500})
    model = run_search(frame.assign(y=frame.y + 0.05 * rng.normal(size=500)), strategy="history").best
    later = frame.assign(date=frame.date + pd.Timedelta(days=500))
    assert np.mean(model.predict(later) - model.predict(frame)) == pytest.approx(1, abs=0.05)


def test_a_period_is_found_where_time_is_a_plain_number():
    step = np.arange(400)
    frame = pd.DataFrame({"date": step, "y": np.sin(step / 5.3) + 0.05 * np.random.default_rng(4).normal(size=400)})
    forecast = run_search(frame[:350], trials=2).best.forecast(frame[:350], steps=50)
    assert forecast.date.tolist() == step[350:].tolist()
    assert compute_rmse(frame.y[350:], forecast.y_predicted) < 0.1


def test_rounding_in_decimal_years_does_not_affect_a_forecast():
    month = np.arange(144)
    y = (100 + month) * (1 + 0.2 * np.sin(np.pi * month / 6)) + np.random.default_rng(7).normal(size=144)
    frame = pd.DataFrame({"date": (1990 + month / 12).round(11), "y": y})
    problem = prepare_series(frame[:132], horizon=12)
    assert min(statistics.std for statistics in problem.search_dataset.column_statistics) > 1e-3
    forecast = run_search(frame[:132], horizon=12, holdout=0, trials=3).best.forecast(frame[:132], steps=12)
    assert compute_rmse(y[132:], forecast.y_predicted) < 4


def test_lagged_targets_are_ignored_if_the_inputs_are_more_informative():
    rng, day = np.random.default_rng(8), np.arange(400)
    level = np.sin(day / 9) + 0.5 * np.sin(day / 3.7)
    frame = pd.DataFrame({"date": make_dates(400), "level": level, "y": level**2 + 0.05 * rng.normal(size=400)})
    assert run_search(frame, horizon=20, strategy="history").summary()["importance"]["y"] < 0.02


def make_well_series(half_life):
    """Rain counts only in the cold. `dew` is nearly the temperature, and `wind` follows the season and does nothing."""
    rng, season = np.random.default_rng(9), np.sin(2 * np.pi * np.arange(4000) / 365.25)
    temperature, wind = season + 0.7 * rng.normal(size=(2, 4000))
    rain, dew = rng.exponential(size=4000), temperature + 0.1 * rng.normal(size=4000)
    head, noise = (
        pd.Series(values).ewm(halflife=span).mean()[1000:]
        for values, span in ((rain * np.exp(-temperature / 2), half_life), (rng.normal(size=4000), 10))
    )
    y = head / head.std() + 0.2 * noise / noise.std()
    return pd.DataFrame(
        {"date": make_dates(4000), "wind": wind, "rain": rain, "temperature": temperature, "dew": dew}
    ).assign(y=y)


def test_causal_inputs_of_a_slow_series_rank_above_collinear_ones():
    ranked_inputs = select_series_features(prepare_series(make_well_series(16)).search_dataset).ranked_inputs
    assert set(ranked_inputs[:2]) in ({1, 2}, {1, 3})
    assert ranked_inputs[2] == 0


def test_a_slower_series_gets_longer_half_lives():
    fast, slow = (
        select_series_features(prepare_series(make_well_series(half_life)).search_dataset).half_life_fraction
        for half_life in (16, 300)
    )
    assert fast < slow


def test_wells_in_one_table_each_have_their_own_history():
    rng = np.random.default_rng(5)
    wells = []
    for level, name in enumerate(["north", "south"]):
        rain = rng.normal(size=200)
        y = 5 * level + np.roll(rain, 1) + 0.05 * rng.normal(size=200)
        wells.append(pd.DataFrame({"date": make_dates(200), "well": name, "rain": rain, "y": y}))
    frame = pd.concat(wells).sort_values("date").reset_index(drop=True)
    forecast = run_search(frame[:380], trials=2).best.forecast(mask_last_targets(frame, 20))
    assert forecast.well.tolist().count("north") == 10
    merged = forecast.drop(columns="y").merge(frame, on=["date", "well"])
    assert compute_rmse(merged.y, merged.y_predicted) < 0.15


def test_a_series_of_classes_is_predicted_from_lagged_inputs():
    load = np.random.default_rng(6).normal(size=400)
    frame = pd.DataFrame(
        {"date": make_dates(400, "h"), "load": load, "y": np.where(np.roll(load, 2) > 0.5, "fault", "ok")}
    )
    study = run_search(frame[:350], horizon=1, trials=3)
    assert (study.best.forecast(mask_last_targets(frame, 50)).y_predicted == frame.y[350:].to_numpy()).mean() > 0.9


@pytest.mark.parametrize("first_row", [0, 450, 500])
def test_a_test_table_gets_the_same_history_whether_or_not_it_repeats_the_training_rows(autoregressive_case, first_row):
    frame = autoregressive_case[0]
    problem = prepare_series(frame[:500], frame[first_row:], horizon=2)
    spec = problem.schema.series_spec
    expected = spec.compute_columns(
        np.arange(600) + spec.start_time, frame[["forcing"]].to_numpy(), frame[["y"]].to_numpy()
    )
    np.testing.assert_allclose(problem.test_dataset.x, expected[500:], atol=1e-9)
    assert (problem.source_row_indices[problem.search_row_count :] == np.arange(500, 600) - first_row).all()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"date": "spring"}, {}, "must hold dates or numbers"),
        ({"date": 1.0}, {}, "at least 3 are required"),
        ({}, {"horizon": 130}, "--horizon"),
        ({}, {"time_column": "y"}, "cannot also be"),
    ],
)
def test_a_series_that_cannot_be_searched_is_rejected(monthly_case, change, options, message):
    with pytest.raises(InputError, match=message):
        prepare_series(monthly_case[0].assign(**change), **options)
