"""The command `refit`: an earlier study's structures, trained on another table."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import structsearch
from structsearch import InputError
from structsearch.api.studies import create_study
from structsearch.cli import main

OPTIONS = {"target": "y", "trials": 3, "strategy": "formulas", "jobs": 1}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1, 1, (450, 2)).round(4), columns=["a", "b"])
    frame["site"] = rng.choice(["north", "south"], len(frame))
    return frame.assign(y=(np.sin(3 * frame.a) + frame.b + (frame.site == "north") + rng.normal(0, 0.1, 450)).round(4))


@pytest.fixture(scope="module")
def study(frame):
    return structsearch.search(frame[:320], **OPTIONS | {"trials": 4, "strategy": ["formulas", "committee", "distill"]})


def list_layers(study):
    summary = study.summary()
    return {
        point["name"]: point["hidden"] for point in summary["pareto_front"] if "committee" not in point["structure"]
    }


def test_a_grown_table_keeps_the_front_and_the_old_study(study, frame):
    stored = pickle.dumps(study)
    refitted = study.refit(frame[["y", "site", "b", "a"]].assign(leak=frame.y))
    summary = refitted.summary()
    assert pickle.dumps(study) == stored
    assert summary["source_study"] == {"name": study.name, "new_rows": 130, "warnings": []}
    assert summary["rows"]["total"] == 450 and "leak" not in summary["inputs"]
    assert list_layers(refitted) == list_layers(study)
    assert summary["compact"]["test"]["rmse"] < 0.15
    assert 0.8 < 1 - refitted.best.predictions(frame, 0.9).y_abnormal.mean() < 0.98


def test_test_rows_do_not_influence_the_scored_weights(study, frame):
    predictions = [
        study.refit(frame[:100], test=frame[100:200].assign(y=frame.y + shift)).compact.predict(frame)
        for shift in (0, 0.2)
    ]
    np.testing.assert_array_equal(*predictions)


def test_new_rows_that_disagree_are_reported(study, frame):
    summary = study.refit(frame.assign(y=frame.y + 0.2 * (frame.index >= 320))).summary()
    (warning,) = summary["source_study"]["warnings"]
    assert "of 130 values of 'y'" in warning and warning in summary["remarks"]


def test_a_small_table_is_scored_on_outer_folds(study, frame):
    summary = study.refit(frame[:90]).summary()
    assert (summary["scoring"], summary["rows"]["test"]) == ("folds", 90)
    assert 0.07 < summary["best"]["test"]["rmse"] < 0.25


def test_changed_classes_are_reported(frame):
    classes = frame.assign(y=np.where(frame.y > 0.5, "high", "low"))
    study = structsearch.search(classes[:320], **OPTIONS)
    assert study.refit(classes).summary()["source_study"]["warnings"] == []
    classes.loc[320:380, "y"] = "low"
    assert "misclassifies" in study.refit(classes).summary()["source_study"]["warnings"][0]


def test_a_series_is_forecast_from_its_new_end(frame):
    dates = pd.date_range("2020-01-01", periods=len(frame))
    series = pd.DataFrame({"date": dates, "a": frame.a, "y": frame.a.shift(2).fillna(0) + 0.05 * frame.b})
    study = structsearch.search(series[:200], time_column="date", horizon=1, holdout=0.2, **OPTIONS)
    summary = study.refit(series).summary()
    assert summary["series"]["last"].startswith("2021-03-25") and summary["source_study"]["new_rows"] == 250
    assert summary["best"]["test"]["rmse"] < 0.04


def test_a_study_of_format_1_is_refitted():
    study = structsearch.migrate_pickle(Path(__file__).parents[1] / "fixtures" / "format1_study.pickle")
    schema, x = study.best.schema, study.storage["problem"]["x"]
    table = pd.DataFrame(x, columns=study.best.inputs)
    for column in schema.inputs:
        if column.categories:
            table[column.name] = table[column.name].map(dict(enumerate(column.categories)))
    table[schema.targets.names[0]] = schema.targets.restore_observations(study.storage["problem"]["y"])[:, 0]
    assert study.refit(table, jobs=1).compact.hidden == study.compact.hidden


def test_the_command_stores_a_new_study_and_rejects_bad_input_without_one(frame, tmp_path):
    storage = tmp_path / "studies.db"
    structsearch.search(frame[:320], study="old", storage=storage, **OPTIONS)
    create_study(frame, study="waiting", storage=storage, **OPTIONS)

    def run_refit(name, table, *options):
        table.to_csv(tmp_path / "new.csv", index=False)
        return CliRunner().invoke(main, ["refit", name, str(tmp_path / "new.csv"), "--storage", str(storage), *options])

    assert json.loads(run_refit("old", frame, "--json").stdout)["name"] == "old-2"
    for arguments, message in [
        (("old", frame.drop(columns="b")), "'b'"),
        (("old", frame, "--study", "old"), "already has a study"),
        (("waiting", frame), "has not selected its structures"),
    ]:
        result = run_refit(*arguments)
        assert result.exit_code == 2 and message in result.stderr
    assert [overview["name"] for overview in structsearch.list_studies(storage)] == ["old", "waiting", "old-2"]


def test_more_trials_turn_a_refit_into_a_search(study, frame):
    refitted = study.refit(frame)
    trial_count = len(refitted.trials())
    assert "source_study" not in refitted.resume(trials=2).summary()
    assert len(refitted.trials()) > trial_count
    with pytest.raises(InputError, match="trials"):
        study.refit(frame, trials=5)


def test_an_estimator_with_warm_start_refits(frame):
    inputs, options = frame.drop(columns="y"), {"strategy": "formulas", "monotone": {"b": "increasing"}}
    estimator = structsearch.StructSearchRegressor(trials=2, options=options, warm_start=True)
    estimator.fit(inputs[:100], frame.y[:100]).fit(inputs, frame.y)
    assert estimator.study_.summary()["source_study"]["new_rows"] == 350
    assert (estimator.predict(inputs.assign(b=frame.b + 5)) >= estimator.predict(inputs)).all()
    with pytest.raises(InputError, match="sample_weight"):
        estimator.fit(inputs, frame.y, sample_weight=1 + frame.a**2)
