import html
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest

import structsearch
from structsearch.api.studies import create_study
from structsearch.errors import MissingExtraError
from structsearch.report import render_notebook_html, render_report_html
from structsearch.report.confusion import UNKNOWN_CLASS_LABEL, compute_confusion_matrix
from structsearch.report.data import ReportData
from structsearch.report.figures import regression as regression_figures
from structsearch.report.figures import render_charts
from structsearch.report.figures import search as search_figures
from structsearch.report.figures.records import downsample_min_max
from structsearch.report.formatting import get_display_width, truncate_text
from structsearch.report.summary_text import describe_result, describe_study

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def extract_report_text(study):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", render_report_html(study.storage))).split())


def add_dates(frame):
    return frame.assign(date=pd.date_range("2020-01-01", periods=len(frame)))


def test_summary_gives_the_structure_and_compares_its_error_with_the_linear_model(regression_study):
    summary, (headline, error, *_) = regression_study.summary(), describe_study(ReportData(regression_study.storage))
    best, linear = (summary[name]["test"]["rmse"] for name in ("best", "linear"))
    assert summary["best"]["structure"] in headline
    assert error.startswith(f"On 32 rows that the search never saw, its RMS error is {best:#.3g} ")
    assert error.endswith(f"{1 - best / linear:.0%} below the linear network’s {linear:#.3g}.")


def test_selection_reason_follows_the_cross_validation_errors(regression_study):
    data = ReportData(regression_study.storage)
    best_number = data.model_results["best"].trial_number
    for other_error, reason in ((2.0, "the lowest validation error."), (0.99, "within one standard error")):
        results = data.cross_validation | {
            "finalists": [{"trial": best_number, "tested": 1.0}, {"trial": best_number + 1, "tested": other_error}]
        }
        with patch.object(ReportData, "cross_validation", results):
            assert reason in describe_result(data)[1]


def test_figures_plot_the_values_of_the_study(regression_study):
    data, rows = ReportData(regression_study.storage), regression_study.rows()
    sizes = regression_study.summary()["large_sample"]["sizes"]
    training_line, validation_line, _ = search_figures.plot_large_sample_errors(data).figure.axes[0].lines
    assert training_line.get_xydata().tolist() == [[size["hidden"], size["train"]] for size in sizes]
    assert validation_line.get_ydata().tolist() == [size["test"] for size in sizes]
    test_points = regression_figures.plot_predictions(data).figure.axes[0].lines[1]
    assert test_points.get_label() == "held out"
    np.testing.assert_allclose(test_points.get_xydata(), rows[rows.role == "test"][["observed", "predicted"]])


def test_histogram_counts_every_row(regression_study, monkeypatch):
    monkeypatch.setattr(regression_figures, "MAX_POINTS", 10)
    (image,) = regression_figures.plot_residuals(ReportData(regression_study.storage)).figure.axes[0].images
    assert np.exp(image.get_array()).sum() == pytest.approx(160)


def test_downsampling_keeps_extrema_and_marks_breaks():
    times = np.append(np.arange(50_000.0), 70_000 + np.arange(50_000.0))
    bin_times, minima, maxima = downsample_min_max(
        times, np.where(times == 31_234, 9.0, np.where(times == 99_999, -7.0, 0.0))
    )
    assert len(bin_times) < 510
    assert (np.nanmin(minima), np.nanmax(maxima), np.isnan(bin_times).sum()) == (-7, 9, 1)


def test_confusion_matrix_counts_rows_and_includes_an_unknown_class(make_table, run_search):
    training_frame, test_frame = (
        frame.assign(y=np.where(frame.y > 1, "high", "low")) for frame in (make_table(), make_table(30, seed=1))
    )
    test_frame.loc[:2, "y"] = "odd"
    study = run_search(training_frame, test=test_frame, holdout=None, trials=1)
    names, counts = compute_confusion_matrix(ReportData(study.storage))
    assert names == ["high", "low", UNKNOWN_CLASS_LABEL]
    expected = pd.crosstab(study.rows().observed, study.rows().predicted)
    assert counts.tolist() == np.roll(expected.to_numpy(), -1, axis=0).tolist()
    assert "On the 30 rows of the test table" in extract_report_text(study)


CASES = {
    "several targets": (
        lambda frame: frame.assign(z=frame.a * frame.b),
        {"target": ["y", "z"]},
        "standard deviations of the targets",
    ),
    "missing target values": (
        lambda frame: frame.assign(z=(100 * frame.b).mask(frame.index % 2 == 0), y=frame.y.mask(frame.index % 4 == 1)),
        {"target": ["y", "z"]},
        " for y and ",
    ),
    "groups": (
        lambda frame: frame.assign(batch=frame.index // 4),
        {"group": "batch"},
        "from groups that the search never saw",
    ),
    "a range": (lambda frame: frame, {"target_range": "y=-9:"}, "Predictions of y are never below -9."),
    "an outlier": (
        lambda frame: frame.assign(b=frame.b.mask(frame.index == 7, -9999)),
        {},
        "row column value why 8 b -9999",
    ),
    "no score": (lambda frame: frame, {"holdout": 0}, "there is no independent score"),
    "outer folds": (lambda frame: frame[:40], {"holdout": None}, "In repeats of the whole search"),
    "constant target": (lambda frame: frame.assign(y=3.0), {"task": "regression"}, "whose error is only rounding"),
    "a copy of the target": (lambda frame: frame.assign(c=frame.y), {}, "'c' gives the target 'y' away"),
    "many classes": (lambda frame: frame.assign(y=[f"k{index % 45}" for index in range(160)]), {}, "45 classes"),
    "a cascade": (
        lambda frame: frame,
        {"strategy": "cascade", "trials": 4},
        "Each unit reads the inputs and all earlier",
    ),
    "a series": (add_dates, {"time_column": "date"}, "90% interval"),
    "no inputs": (
        lambda frame: add_dates(frame[["y"]]),
        {"time_column": "date", "horizon": 2},
        "One step ahead it has",
    ),
    "two series": (
        lambda frame: frame.assign(day=np.arange(160) // 2, well=["p", "q"] * 80),
        {"time_column": "day"},
        "well q",
    ),
    "a series of classes": (
        lambda frame: add_dates(frame.assign(y=np.where(frame.y > 0, "wet", "dry"))),
        {"time_column": "date"},
        "P(wet)",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_report_describes_each_kind_of_study(case, make_table, run_search):
    transform_frame, options, expected = CASES[case]
    text = extract_report_text(run_search(transform_frame(make_table()), **{"trials": 1} | options))
    assert expected in text
    assert not re.search(r"\b(nan|None|inf)\b", text)


def test_series_report_names_both_baselines_with_their_errors(make_table, run_search):
    study = run_search(add_dates(make_table()), time_column="date", trials=1)
    series, text = study.summary()["series"], " ".join(describe_study(ReportData(study.storage)))
    assert f"the last training value, held, which has an RMS error of {series['persistence']['rmse']:#.3g}" in text
    assert f"The previous reading has an RMS error of {series['previous_reading']['rmse']:#.3g}" in text


def test_report_of_an_unfinished_study_gives_its_state(make_table, tmp_path):
    study = create_study(make_table(), target="y", jobs=1, trials=20, storage=tmp_path / "s.db")
    assert "This study is stopped, after 0 trials." in extract_report_text(study)
    with pytest.raises(KeyboardInterrupt):
        study.resume(progress=lambda storage, stage, fraction_done: _interrupt_after_first_trial(storage))
    text = extract_report_text(structsearch.load_study(storage=tmp_path / "s.db"))
    assert "The best trial so far is" in text
    assert "All trials" in text
    assert 'class="headline"' not in render_report_html(study.storage)


def _interrupt_after_first_trial(storage):
    if storage.trials:
        raise KeyboardInterrupt


def test_every_figure_is_well_formed_xml_with_markup_in_names(classification_study):
    charts = render_charts(ReportData(classification_study.storage))
    assert {"confusion", "calibration", "importance", "responses", "network-best"} <= set(charts)
    for chart in charts.values():
        assert ElementTree.fromstring(chart.svg).tag.endswith("svg")


def test_report_is_independent_of_threads_and_user_rc_params(classification_study):
    expected = render_report_html(classification_study.storage)
    with matplotlib.rc_context({"text.usetex": True, "figure.autolayout": True}), ThreadPoolExecutor(2) as pool:
        assert set(pool.map(render_report_html, [classification_study.storage] * 2)) == {expected}
        assert matplotlib.rcParams["text.usetex"]


def test_without_the_extra_the_notebook_view_is_text_and_the_report_raises(classification_study, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    monkeypatch.delitem(sys.modules, "structsearch.report.page", raising=False)
    summary = render_notebook_html(classification_study.storage)
    assert classification_study.summary()["best"]["structure"] in summary
    assert set(re.findall(r"<[^>]*>", summary)) == {"<p>", "</p>"}
    with pytest.raises(MissingExtraError, match="extra 'report'"):
        render_report_html(classification_study.storage)


def test_package_import_loads_neither_jinja2_nor_matplotlib():
    script = "import sys, structsearch.report; sys.exit(bool({'jinja2', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("name", ["sensor " * 40 + "17", "传感器" * 9 + "17"])
def test_truncation_keeps_both_ends_within_the_maximum_width(name):
    label = truncate_text(name, 20)
    assert (label[0], label[-2:]) == (name[0], "17")
    assert 17 <= get_display_width(label) <= 20
