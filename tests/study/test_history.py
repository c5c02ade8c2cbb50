"""Forecasts from a study's stored rows, plots, and the explanation of a generated record whose parts are known."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import structsearch
from structsearch.cli import main
from structsearch.report.records import build_records

STORED_ROW_COUNT = 1800


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture(scope="module")
def parts():
    rng, days = np.random.default_rng(0), np.arange(1860)
    return pd.DataFrame(
        {
            "level": 2 * pd.Series(rng.normal(0, 4, len(days))).ewm(halflife=4).mean(),
            "rain": rng.normal(size=len(days)),
            "season": 1.5 * np.sin(2 * np.pi * days / 365.25),
            "trend": 0.002 * days,
        }
    )


@pytest.fixture(scope="module")
def record(parts):
    """Daily inputs and weekly readings, so that most rows are only history. The last 30 rows have no reading."""
    readings = parts.sum(axis=1) + np.random.default_rng(1).normal(0, 0.1, len(parts))
    return pd.DataFrame(
        {
            "date": pd.date_range("2018-01-01", periods=len(parts)).strftime("%d.%m.%Y"),
            "level": 100 + parts.level / 2,
            "rain": 5 + parts.rain,
            "y": readings.where((parts.index % 7 == 0) & (parts.index < 1830)),
        }
    ).round(4)


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    return tmp_path_factory.mktemp("history") / "studies.db"


@pytest.fixture(scope="module")
def study(record, storage):
    options = {"target": "y", "time_column": "date", "study": "dam", "trials": 2, "jobs": 1}
    return structsearch.search(record[:STORED_ROW_COUNT], storage=storage, **options)


def test_the_explanation_recovers_the_known_parts(study, record, parts):
    explained = study.best.explain(record)
    for name, expected in parts.items():
        assert (explained[f"y_from_{name}"] - expected).std() < 0.1 * expected.std(), name
    total = explained.y_base + explained.filter(like="y_from_").sum(axis=1)
    np.testing.assert_allclose(total, explained.y_predicted, atol=1e-9)


@pytest.mark.parametrize("first_row", [STORED_ROW_COUNT, STORED_ROW_COUNT - 20])
def test_a_forecast_from_new_rows_equals_one_from_the_whole_table(study, record, first_row):
    expected = study.best.forecast(record, interval=0.9)
    pd.testing.assert_frame_equal(study.forecast(record[first_row:], interval=0.9), expected)


def test_new_rows_need_no_target_column_but_every_input(study, record):
    new_rows = record[STORED_ROW_COUNT:]
    expected = study.best.forecast(record.assign(y=record.y.where(record.index < STORED_ROW_COUNT)))
    pd.testing.assert_frame_equal(study.forecast(new_rows.drop(columns="y")), expected)
    with pytest.raises(structsearch.InputError, match="no column 'level'"):
        study.forecast(new_rows.drop(columns="level"))


def test_a_new_value_replaces_the_stored_one_and_an_empty_cell_does_not(study, record):
    history = study.history(record[7:8].assign(level=1.0, y=np.nan)).frame
    assert len(history) == STORED_ROW_COUNT
    assert history.loc[history.date == "2018-01-08", ["level", "y"]].to_numpy().tolist() == [[1.0, record.y[7]]]


def test_the_commands_write_the_tables_and_the_plots(study, record, storage, tmp_path):
    new_path, table_path, model_path = (tmp_path / name for name in ("new.csv", "all.csv", "model.json"))
    record[STORED_ROW_COUNT:].to_csv(new_path, index=False)
    record.to_csv(table_path, index=False)
    study.export(model_path)
    result = invoke("forecast", "--study", "dam", "--storage", storage, new_path, "--plot", tmp_path / "forecast.svg")
    assert result.stdout == invoke("forecast", model_path, table_path).stdout != ""
    assert {"forecast", "90% interval", "observed"} <= set(
        re.findall(r">([^<]+)</text>", (tmp_path / "forecast.svg").read_text())
    )
    assert invoke("predict", model_path, table_path, "--plot", tmp_path / "record.png").exit_code == 0
    assert (tmp_path / "record.png").read_bytes().startswith(b"\x89PNG")
    explained = pd.read_csv(io.StringIO(invoke("explain", model_path, new_path).stdout))
    assert list(explained)[-5:] == ["y_base", "y_from_level", "y_from_rain", "y_from_season", "y_from_trend"]
    for arguments in (["predict", model_path, table_path, "--plot", "plot.pdf"], ["forecast", model_path]):
        assert invoke(*arguments).exit_code == 2


def test_the_record_marks_an_abnormal_reading_and_the_forecast(study, record):
    table = study.best.read(record.assign(y=record.y + 2.0 * (record.index == 1827)))
    (drawn,) = build_records(study.best, table, 0.999, with_forecast=True)
    assert drawn.is_abnormal[1827] and drawn.is_abnormal.sum() < 5
    assert np.flatnonzero(drawn.is_forecast).tolist() == list(range(1828, 1860))


def test_the_report_draws_the_parts(study, tmp_path):
    study.report(tmp_path / "report.html", tmp_path)
    labels = set(re.findall(r">([^<]+)</text>", (tmp_path / "decomposition.svg").read_text()))
    assert {"level", "rain", "season", "trend"} <= labels
