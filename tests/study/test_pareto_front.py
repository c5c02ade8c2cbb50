"""Every point of the Pareto front can be picked, and is described by its own predictions."""

import html
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn import metrics

import structsearch
from structsearch import InputError
from structsearch.cli import main
from structsearch.report import render_report_html
from structsearch.report.data import ReportData
from structsearch.report.figures import render_charts
from structsearch.report.summary_text import describe_study

SKLEARN_METRICS = {
    "r2": metrics.r2_score,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "mape": lambda observed, predicted: 100 * metrics.mean_absolute_percentage_error(observed, predicted),
}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-2, 2, (400, 4)), columns=["noise", "a", "other", "b"])
    frame.insert(0, "kind", rng.choice(["p", "q"], 400))
    return frame.assign(y=20 + np.sin(2 * frame.a) * frame.b + frame.a + frame.b + 0.1 * rng.normal(size=400))


@pytest.fixture(scope="module")
def study(frame, tmp_path_factory):
    storage = tmp_path_factory.mktemp("front") / "studies.db"
    return structsearch.search(frame, target="y", trials=6, jobs=1, max_inputs=2, max_weights=80, storage=storage)


def test_each_point_stores_only_the_inputs_that_it_reads(study, frame, tmp_path):
    front = study.summary()["pareto_front"]
    assert any(point["distilled"] for point in front)
    for point in front:
        study.export(tmp_path / "model.json", point["name"])
        model = structsearch.load(tmp_path / "model.json")
        assert model.inputs == point["inputs"] == ["a", "b"]
        predictions = model.predictions(frame[model.inputs].to_numpy(), interval=0.9)
        np.testing.assert_allclose(predictions.y_predicted, study.rows(point["name"]).fitted)
        assert 0.8 < frame.y.between(predictions.y_lower, predictions.y_upper).mean() < 0.99


def test_the_scores_of_each_point_follow_from_its_rows(study):
    for name in study.pareto_front().index:
        rows, scores = study.rows(name), study.scores(name).set_index(["model", "subset"])
        for subset, subset_rows, column in (
            ("training", rows[rows.role != "test"], "fitted"),
            ("test", rows[rows.role == "test"], "predicted"),
        ):
            for key, compute_metric in SKLEARN_METRICS.items():
                expected = compute_metric(subset_rows.observed, subset_rows[column])
                assert scores.loc[(name, subset), key] == pytest.approx(expected)
        assert scores.loc[(name, "validation"), "row_count"] == (rows.prediction_kind == "out-of-fold").sum()
        assert ("linear", "test") in scores.index


def test_the_report_and_show_describe_a_student_and_not_its_teacher(study):
    front = study.pareto_front()
    name = front.index[front.distilled][0]
    page = html.unescape(render_report_html(study.storage, name))
    assert f"The {name} network is {front.structure[name]}, with {front.weights[name]} weights, distilled" in page
    assert all(name not in names for names in ReportData(study.storage).model_names_by_trial.values())
    assert all(f"<td>{point}</td>" in page for point in front.index)
    arguments = ["show", "--storage", str(study.database.path), "--pick", name]
    result = CliRunner().invoke(main, [*arguments, "--rows"])
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(result.stdout)), study.rows(name), check_dtype=False)
    equation = next(line for line in result.stderr.splitlines() if line.startswith("y = "))
    assert equation in page and "MAPE" in result.stderr
    assert json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)["scores"] == study.score_records(name)


def test_an_unknown_pick_lists_the_points(study, tmp_path):
    for call in (study.rows, study.scores, lambda pick: study.report(tmp_path / "report.html", pick=pick)):
        with pytest.raises(InputError, match="best, compact, linear"):
            call("size-0")


def test_a_study_of_format_1_has_scores_but_rows_only_for_best(tmp_path):
    storage = shutil.copy(Path(__file__).parents[1] / "storage" / "fixtures" / "format1.db", tmp_path)
    name = next(overview["name"] for overview in structsearch.list_studies(storage) if overview["state"] == "finished")
    study = structsearch.load_study(name, storage)
    assert set(study.scores("linear").subset) == {"training", "test"}
    assert "The Pareto front" in render_report_html(study.storage)
    with pytest.raises(InputError, match="for best only"):
        study.rows("linear")


def test_an_estimator_picks_the_largest_point_within_a_size(frame):
    estimator = structsearch.StructSearchRegressor(trials=3, pick="size-999", options={"strategy": "formulas"})
    sizes = estimator.fit(frame[["a", "b"]], frame.y).study_.pareto_front().weights
    assert estimator.model_.weights == sizes[sizes <= 999].max() > sizes["linear"]


def test_the_report_describes_a_model_that_was_merged_by_gauge():
    study = structsearch.search(Path(__file__).parents[2] / "studies" / "dam.toml", trials=3, jobs=1)
    assert study.summary()["best"]["merged_by_gauge"]
    data = ReportData(study.storage)
    assert "gauge by gauge" in " ".join(describe_study(data))
    assert "network-best" in render_charts(data, ["network-best"])
