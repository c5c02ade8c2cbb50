"""Series with unusual time formats, gross errors and partly observed targets, from the search to the exports."""

import ctypes
import runpy

import numpy as np
import pandas as pd
import pytest

import structsearch
from structsearch import InputError
from structsearch.data.panel_reading import read_panel
from structsearch.export import export
from structsearch.pipeline.timeseries.baselines import list_baselines
from structsearch.preparation.problem import prepare_problem
from structsearch.settings import Settings
from tests.export import runtimes
from tests.export.cases import ExportCase

TRAINING_ROW_COUNT = 400


def run_search(data, **options):
    return structsearch.search(data, **{"target": "y", "time_column": "time", "trials": 2, "jobs": 1} | options)


def prepare_series(data, **options):
    settings = Settings.from_options({"target": "y", "time_column": "time"} | options)
    return prepare_problem(data, settings, settings.read_options)


def replace_cells(frame, column, row_indices, values):
    frame = frame.copy()
    frame.loc[row_indices, column] = values
    return frame


@pytest.fixture(scope="module")
def readings():
    """The target follows a moving average of `level`, so a failed sensor acts through a derived feature."""
    rng, level = np.random.default_rng(0), np.zeros(2400)
    for index in range(1, len(level)):
        level[index] = 0.8 * level[index - 1] + rng.normal()
    y = 30 + pd.Series(level).ewm(halflife=4).mean() + 0.1 * rng.normal(size=len(level))
    return pd.DataFrame({"time": pd.date_range("2010-01-01", periods=len(level)), "level": 100 + level, "y": y})


@pytest.fixture(scope="module")
def causal_study(readings):
    return run_search(readings[:TRAINING_ROW_COUNT])


@pytest.fixture(scope="module")
def autoregressive_study(readings):
    return run_search(readings[:TRAINING_ROW_COUNT], horizon=1)


@pytest.fixture(scope="module")
def local_readings():
    times = pd.date_range("2023-03-16", periods=400, freq="h", tz="Europe/Berlin")
    y = 20 + 5 * np.sin(2 * np.pi * times.hour / 24) + 0.05 * np.random.default_rng(1).normal(size=400)
    return pd.DataFrame({"time": [time.isoformat() for time in times], "y": y})


@pytest.fixture(scope="module")
def local_model(local_readings):
    return run_search(local_readings[:350]).best


@pytest.mark.parametrize(
    ("convert", "expected"),
    [
        (lambda months: months.strftime("%Y%m").astype(int), [202312, 202401]),
        (lambda months: months.strftime("%Y.%m").astype(float), [2023.12, 2024.01]),
        (lambda months: months.strftime("%Y-%m"), ["2023-12", "2024-01"]),
        (lambda months: months.to_period(), [pd.Period("2023-12"), pd.Period("2024-01")]),
    ],
)
def test_a_forecast_of_months_continues_in_their_format(convert, expected):
    months = pd.date_range(end="2023-11-01", periods=48, freq="MS")
    frame = pd.DataFrame({"t": convert(months), "y": np.sin(np.pi * months.month / 6)})
    model = run_search(frame, time_column="t", trials=1, holdout=0).best
    assert model.forecast(frame, steps=2).t.tolist() == expected


def test_digits_that_encode_dates_are_not_taken_for_numbers(readings):
    frame = readings[:500].assign(time=readings.time[:500].dt.strftime("%y%m%d").astype(int))
    with pytest.raises(InputError, match="%y%m%d"):
        prepare_series(frame)
    assert prepare_series(frame, date_format="%y%m%d").schema.series_spec.step == 1


@pytest.mark.parametrize("index_name", ["time", None])
def test_times_may_be_the_index(readings, causal_study, index_name):
    frame = readings[:TRAINING_ROW_COUNT]
    indexed = frame.set_index("time").rename_axis(index_name)
    np.testing.assert_array_equal(prepare_series(indexed).times, prepare_series(frame).times)
    predictions = causal_study.best.predictions(indexed)
    assert predictions.index.equals(indexed.index) and index_name not in predictions
    np.testing.assert_array_equal(predictions.y_predicted, causal_study.best.predict(frame))


def test_the_daily_cycle_follows_the_local_clock(local_readings, local_model):
    forecast = local_model.forecast(local_readings[:350], steps=50)
    assert forecast.time.tolist() == local_readings.time[350:].tolist()
    assert np.abs(local_model.predict(local_readings) - local_readings.y).max() < 0.3


@pytest.mark.parametrize(("factor", "reason"), [(10, "slipped decimal point"), (None, "sentinel code")])
def test_a_wrong_last_reading_is_named_and_does_not_affect_the_forecast(readings, autoregressive_study, factor, reason):
    clean = replace_cells(readings[:451], "y", 450, np.nan)
    faulty = replace_cells(clean, "y", 449, clean.y[449] * factor if factor else -9999)
    forecast = autoregressive_study.best.forecast(faulty)
    assert forecast.time.tolist() == [readings.time[450]]
    assert forecast.y_predicted[0] == pytest.approx(readings.y[450], abs=0.5)
    assert "row 450" in forecast.attrs["warnings"][0] and reason in forecast.attrs["warnings"][0]
    assert autoregressive_study.best.predictions(faulty, interval=0.9).y_abnormal[449]


def test_a_jump_in_the_last_reading_is_abnormal_and_kept(readings, autoregressive_study):
    clean = replace_cells(readings[:451], "y", 450, np.nan)
    jumped, masked = (replace_cells(clean, "y", 449, value) for value in (clean.y[449] + 15, np.nan))
    forecast = autoregressive_study.best.forecast(jumped)
    assert "abnormal in row 450" in forecast.attrs["warnings"][0]
    assert forecast.y_predicted[0] != autoregressive_study.best.predict(masked)[-1]


def test_errors_inside_the_series_are_listed_and_equal_empty_cells(readings):
    clean = readings[:TRAINING_ROW_COUNT]
    faulty = replace_cells(replace_cells(clean, "y", [50, 200], [-999, clean.y[200] / 10]), "level", 120, 1e4)
    masked = replace_cells(replace_cells(clean, "y", [50, 200], np.nan), "level", 120, np.nan)
    actual, expected = (prepare_series(frame, horizon=1, holdout=0) for frame in (faulty, masked))
    assert [(outlier.row, outlier.column) for outlier in actual.outliers] == [(51, "y"), (121, "level"), (201, "y")]
    np.testing.assert_array_equal(actual.full_dataset.x, expected.full_dataset.x)
    np.testing.assert_array_equal(actual.full_dataset.y, expected.full_dataset.y)
    assert prepare_series(faulty, keep_outliers=True).outliers == ()


def test_a_failed_sensor_raises_alarms_at_the_nominal_rate(readings, causal_study):
    alarms = []
    for start in range(TRAINING_ROW_COUNT, 2300, 25):
        window = readings[start : start + 100].assign(time=readings.time[300:400].to_numpy()).reset_index(drop=True)
        predictions = causal_study.best.predictions(
            replace_cells(window, "level", slice(75, None), np.nan), interval=0.9
        )
        assert set(predictions.missing_inputs[75:]) == {"level"}
        alarms += predictions.y_abnormal[75:].tolist()
    assert 0.05 < np.mean(alarms) < 0.15


def test_a_forecast_widens_as_a_failed_sensor_ages(readings, causal_study):
    clean = replace_cells(readings[:430], "y", slice(410, None), np.nan)
    forecasts = [
        causal_study.best.forecast(frame, interval=0.9)
        for frame in (clean, replace_cells(clean, "level", slice(408, None), np.nan))
    ]
    clean_widths, widths = (forecast.y_upper - forecast.y_lower for forecast in forecasts)
    assert set(forecasts[1].missing_inputs) == {"level"}
    assert widths.iloc[-1] > widths.iloc[0] > clean_widths.iloc[0]


def test_every_observed_value_of_several_targets_is_used(readings):
    frame = readings[:TRAINING_ROW_COUNT].assign(z=lambda frame: 2 * frame.level)
    frame = replace_cells(replace_cells(frame, "y", slice(1, None, 2), np.nan), "z", slice(0, None, 2), np.nan)
    study = run_search(frame, target=["y", "z"], horizon=2)
    summary = study.summary()
    assert summary["rows"]["total"] == TRAINING_ROW_COUNT - 2
    assert summary["best"]["test"]["by_target"]["y"]["rmse"] < 0.3
    assert summary["series"]["persistence"]["rmse"] > summary["best"]["test"]["rmse"]


def test_both_baselines_are_scored_without_a_horizon(readings, causal_study):
    y, test_count = readings.y[:TRAINING_ROW_COUNT].to_numpy(), causal_study.summary()["rows"]["test"]
    baselines = {name: scores["rmse"] for name, scores in list_baselines(causal_study.summary()["series"])}
    assert baselines == {
        "the last training value, held": pytest.approx(np.sqrt(np.mean((y[-test_count:] - y[-test_count - 1]) ** 2))),
        "the previous reading": pytest.approx(np.sqrt(np.mean(np.diff(y)[-test_count:] ** 2))),
    }


@pytest.mark.parametrize("keeps_empty_rows", [False, True])
def test_gauges_that_are_read_on_different_days_are_detected(keeps_empty_rows):
    rng, days = np.random.default_rng(0), np.arange(1500)
    gauges = [
        pd.DataFrame({"time": days, "gauge": name, "y": np.where(rng.random(1500) < 0.07, level + days / 900, np.nan)})
        for name, level in (("crest", 20), ("toe", 3))
    ]
    frame = pd.concat(gauges, ignore_index=True)
    assert prepare_series(frame if keeps_empty_rows else frame.dropna()).schema.series_spec.series_id_index == 0


def test_the_weekday_of_a_daily_series_is_no_series_id():
    times = pd.date_range("2020-01-01", periods=200)
    frame = pd.DataFrame({"time": times, "weekday": times.day_name(), "y": times.day_of_week + np.arange(200) / 500})
    assert prepare_series(frame).schema.series_spec.series_id_index is None


def run_export(model, frame, path):
    export(model, path)
    ((values, _),) = runtimes.RUNTIMES[path.suffix]([(path, ExportCase(model, frame))])
    return values.ravel()


@pytest.mark.parametrize("suffix", [".py", ".c", ".m"])
def test_exports_mask_the_same_readings(readings, autoregressive_study, tmp_path, suffix):
    model, y = autoregressive_study.best, readings.y
    values = [y[0] * 10, -9999, y[20] / 10, 77, np.nan, y[40] * 10, y[41] * 10, y[58] * 100]
    frame = replace_cells(readings[:60], "y", [0, 10, 20, 30, 31, 40, 41, 58], values)
    frame = replace_cells(frame, "level", [5, 6, 25, 59], [9999, -999, 250, 10])
    assert len(read_panel(model.read(frame), model.schema, model.spec).outliers) == 11
    np.testing.assert_allclose(run_export(model, frame, tmp_path / f"net{suffix}"), model.predict(frame), atol=1e-9)


@pytest.fixture(scope="module")
def two_scale_readings(readings):
    small, large = readings[:150].assign(gauge="small"), readings[:150].assign(gauge="large", y=1000 * readings.y)
    return pd.concat([large, small], ignore_index=True)


@pytest.fixture(scope="module")
def two_scale_model(two_scale_readings):
    return run_search(two_scale_readings, horizon=1, trials=1, strategy="starters").best


@pytest.mark.parametrize("suffix", [".py", ".m", ".c"])
def test_each_series_has_its_own_gross_error_limits(two_scale_readings, two_scale_model, tmp_path, suffix):
    model, y = two_scale_model, two_scale_readings.y
    frame = replace_cells(two_scale_readings, "y", [40, 190], [y[40] * 10, y[190] * 10])
    assert [outlier.row for outlier in read_panel(model.read(frame), model.schema, model.spec).outliers] == [41, 191]
    series = frame[150:].reset_index(drop=True)
    np.testing.assert_allclose(run_export(model, series, tmp_path / f"net{suffix}"), model.predict(series), rtol=1e-7)


@pytest.mark.parametrize("suffix", [".py", ".m"])
def test_exports_read_utc_offsets_and_months(local_readings, local_model, tmp_path, suffix):
    months = pd.DataFrame({"time": [202301, 202302, 202303], "y": 0.0})
    basic_dates = pd.DataFrame({"time": ["20230326T0130+0100", "20230326T0330+0200", "20230327T0000-0330"], "y": 0.0})
    for frame in (local_readings[230:260], months, basic_dates):
        values = run_export(local_model, frame, tmp_path / f"net{suffix}")
        np.testing.assert_allclose(values, local_model.predict(frame), atol=1e-7)


def test_the_python_export_and_the_model_remember_the_date_format(readings, tmp_path):
    frame = readings[:80].assign(time=pd.date_range("2020-01-06", periods=80, freq="7D").strftime("%G-W%V"))
    model = run_search(frame, date_format="%G-W%V", trials=1, holdout=0).best
    export(model, tmp_path / "net.py")
    np.testing.assert_allclose(runpy.run_path(tmp_path / "net.py")["predict"](frame), model.predict(frame), atol=1e-9)


def test_the_c_export_takes_utc_offsets(local_readings, local_model, tmp_path):
    runtimes.require_program("gcc")
    export(local_model, tmp_path / "net.c")
    runtimes.run_command(
        *runtimes.GCC_COMMAND, "-shared", "-fPIC", tmp_path / "net.c", "-o", tmp_path / "net.so", "-lm"
    )
    timestamps = [pd.Timestamp(time) for time in local_readings.time]
    times = np.array([timestamp.timestamp() / 86400 for timestamp in timestamps])
    offsets = np.array([timestamp.utcoffset().total_seconds() / 86400 for timestamp in timestamps])
    outputs = np.empty(len(times))
    pointers = (array.ctypes.data_as(ctypes.c_void_p) for array in (times, offsets, np.zeros(1), outputs))
    ctypes.CDLL(str(tmp_path / "net.so")).net_predict(ctypes.c_long(len(times)), *pointers)
    np.testing.assert_allclose(outputs, local_model.predict(local_readings), atol=1e-7)
