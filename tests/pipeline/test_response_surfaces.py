from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import structsearch
from structsearch.errors import InputError
from structsearch.export.assembled_equation import assemble_equation

CODED_RUNS = np.vstack([list(product([-1, 1], repeat=2)), 1.414 * np.eye(2), -1.414 * np.eye(2), np.zeros((5, 2))])
NEW_POINTS = np.random.default_rng(1).uniform(-1, 1, (100, 2))


def build_design(points):
    return np.column_stack([np.ones(len(points)), points, points**2, points.prod(1)])


def make_frame(points, y):
    return pd.DataFrame({"time": 1e6 + 5 * points[:, 0], "heat": 175 + 20 * points[:, 1], "y": y})


def test_a_central_composite_design_gets_its_surface_interval_and_baseline(tmp_path):
    coefficients = np.array([80, 2, 3, -4, -3, 2.5])
    y = build_design(CODED_RUNS) @ coefficients + np.random.default_rng(0).normal(0, 0.3, 13)
    test = make_frame(NEW_POINTS, build_design(NEW_POINTS) @ coefficients)
    study = structsearch.search(
        make_frame(CODED_RUNS, y), target="y", test=test, trials=10, jobs=1, storage=str(tmp_path / "s.db")
    )
    fitted, (squared_error,), *_ = np.linalg.lstsq(build_design(CODED_RUNS), y)
    expected, model = build_design(NEW_POINTS) @ fitted, study.model()
    assert model.structure == study.model("compact").structure == "2-1+quadratic"
    np.testing.assert_allclose(model.predict(test), expected, rtol=1e-9)
    assert study.summary()["baselines"]["quadratic"]["rmse"] == pytest.approx(
        np.sqrt(np.mean((expected - test.y) ** 2))
    )

    center = model.predictions(make_frame(np.zeros((1, 2)), 0.0), 0.9).iloc[0]
    half_width = stats.t.ppf(0.95, 7) * np.sqrt(squared_error / 7 * (1 + 6 / 13))
    assert center.y_upper - center.y_predicted == pytest.approx(half_width, rel=1e-3)

    (equation,) = assemble_equation(model).equations
    assert equation.count("(heat - 175) * (time - 1000000)") == 1
    np.testing.assert_allclose(eval(equation.removeprefix("y = "), dict(test)), expected, atol=0.05)


def test_a_design_is_scored_by_leaving_out_each_run():
    design = build_design(CODED_RUNS)
    y = design @ [80, 2, 3, -4, -3, 2.5] + np.random.default_rng(0).normal(0, 0.3, 13)
    hat_matrix = design @ np.linalg.pinv(design)
    press_error = np.sqrt(np.mean(((y - hat_matrix @ y) / (1 - np.diag(hat_matrix))) ** 2))
    study = structsearch.search(make_frame(CODED_RUNS, y), target="y", strategy="surface", jobs=1)
    for summary in (study.summary(), study.refit(make_frame(CODED_RUNS, y)).summary()):
        assert summary["best"]["test"]["rmse"] == pytest.approx(press_error)
        assert summary["baselines"]["quadratic"]["rmse"] == pytest.approx(press_error)
        assert "leaving out each run" in summary["headline"][0]


def test_noisy_targets_without_curvature_get_the_ridge_surface():
    noise = np.random.default_rng(0).normal(0, 1, (4, 13))
    frame = make_frame(CODED_RUNS, 0.0).drop(columns="y")
    targets = {f"y{index}": CODED_RUNS @ [2, 3] + values for index, values in enumerate(noise)}
    summary = structsearch.search(frame.assign(**targets), target=[*targets], strategy="surface", jobs=1).summary()
    assert summary["best"]["trial"] == 3  # after the linear network and the other two surfaces
    assert summary["best"]["test"]["rmse"] < 0.9 * summary["baselines"]["quadratic"]["rmse"]


def test_the_result_names_the_terms_that_the_runs_cannot_tell_apart():
    points = np.array([*2 * [[-1, -1], [-1, 1], [1, -1], [1, 1]], *4 * [[0, 0]]], float)
    y = 2 * points[:, 0] - 6 * points[:, 1] ** 2 + np.random.default_rng(0).normal(0, 0.1, 12)
    summary = structsearch.search(make_frame(points, y), target="y", strategy="surface", jobs=1).summary()
    assert any("apart: time², heat²." in sentence for sentence in summary["headline"])


def test_a_network_wins_where_the_truth_is_not_quadratic(tmp_path):
    points = np.array(list(product(np.linspace(-1, 1, 6), repeat=2)))
    frame, test = (make_frame(x, np.tanh(3 * x[:, 0] + 2 * x[:, 1])) for x in (points, NEW_POINTS))
    frame["y"] += np.random.default_rng(0).normal(0, 0.05, len(frame))
    summary = structsearch.search(
        frame, target="y", test=test, trials=12, jobs=1, storage=str(tmp_path / "s.db")
    ).summary()
    assert summary["best"]["test"]["rmse"] < 0.5 * summary["baselines"]["quadratic"]["rmse"]


def test_the_strategy_rejects_an_option_that_a_surface_cannot_follow(tmp_path):
    frame = make_frame(NEW_POINTS, NEW_POINTS.prod(1))
    with pytest.raises(InputError, match="surface"):
        structsearch.search(frame, target="y", strategy="surface", plain=True, storage=str(tmp_path / "s.db"))


def test_no_surface_is_returned_under_a_limit_that_its_refit_could_exceed(tmp_path):
    frame = make_frame(NEW_POINTS, NEW_POINTS[:, 0] ** 2)
    options = {"strategy": "surface", "max_weights": 10, "holdout": 0.2, "jobs": 1, "storage": str(tmp_path / "s.db")}
    assert structsearch.search(frame, target="y", **options).model().structure == "2-1"
