"""Searches of dependent rows: the score and the intervals hold for new cases, and the result says so."""

import numpy as np
import pytest

import structsearch
from structsearch.cli.result import format_result
from structsearch.metrics import compute_rms
from tests.data import generated_tables as tables


@pytest.fixture(scope="module")
def specimen_study(tmp_path_factory):
    frame = tables.make_specimens(np.random.default_rng(0), 70, label="S{}".format)
    return structsearch.search(
        frame, target="y", trials=4, jobs=1, storage=tmp_path_factory.mktemp("rows") / "study.db"
    )


@pytest.fixture(scope="module")
def ordered_study():
    return structsearch.search(tables.make_slow_series(np.random.default_rng(0)), target="y", trials=4, jobs=1)


@pytest.mark.parametrize("model_name", ["best", "compact"])
def test_the_score_and_the_intervals_hold_for_new_specimens(specimen_study, model_name):
    fresh, model = tables.make_specimens(np.random.default_rng(1), 2000, 1), specimen_study.model(model_name)
    score = specimen_study.summary()[model_name]["test"]["rmse"]
    assert compute_rms(model.predict(fresh) - fresh.y.to_numpy()) == pytest.approx(score, rel=0.25)
    lower, upper = model.compute_interval(fresh[model.inputs].to_numpy(), 0.9)
    assert fresh.y.between(lower[:, 0], upper[:, 0]).mean() > 0.8


def test_the_optimistic_figure_is_labeled_beside_the_score(specimen_study):
    best, text = specimen_study.summary()["best"], format_result(specimen_study)
    assert best["random_split"]["rmse"] < best["test"]["rmse"]
    assert "random split (optimistic)" in text
    assert "are for new groups" in text


def test_unrelated_slow_series_show_no_skill(ordered_study):
    summary = ordered_study.summary()
    assert summary["split"]["kind"] == "time"
    assert summary["best"]["test"]["r2"] < 0.1
    assert not summary["series"]


def test_each_row_says_which_kind_of_prediction_it_has(ordered_study):
    rows = ordered_study.rows("linear")  # which, unlike a student, is validated on every fold
    assert rows.prediction_kind.tolist() == ["in-sample"] * 255 + ["out-of-fold"] * 255 + ["held-out"] * 90
    frame = tables.make_slow_series(np.random.default_rng(0))
    is_final = np.isclose(rows.predicted, ordered_study.model("linear").predict(frame), rtol=1e-4)
    assert is_final[:255].all()
    assert is_final[255:].mean() < 0.1
