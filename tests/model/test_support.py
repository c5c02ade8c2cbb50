"""The support of the training rows, and the intervals of rows with unknown inputs."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist

import structsearch
from structsearch.data.dataset import Dataset
from structsearch.data.linear_constraints import find_linear_constraints
from structsearch.data.schema import Column, Schema
from structsearch.data.targets import Targets
from structsearch.model.importance import _measure_columns
from structsearch.model.intervals import Intervals
from structsearch.model.microaggregation import partition_rows
from structsearch.model.serialization import to_json
from structsearch.model.support import QuantizedRows
from structsearch.model.support_fitting import RIDGE, fit_support


def fit_rows(x, category_count=0):
    """With `category_count`, the first column is categorical."""
    categories = [tuple(map(str, range(category_count))) or None] + [None] * (x.shape[1] - 1)
    inputs = tuple(Column(f"x{index}", labels) for index, labels in enumerate(categories))
    schema = Schema(
        inputs,
        Targets(("y",)),
        linear_constraints=find_linear_constraints(x, list(range(bool(category_count), x.shape[1]))),
    )
    return fit_support(schema, Dataset(x, x[:, :1], False, np.arange(len(x)), ()))


def draw_rows(shape, row_count, seed):
    rng = np.random.default_rng(seed)
    a, b, c, d = rng.uniform(-1, 1, (4, row_count))
    noise = rng.normal(0, 0.02, row_count)
    pair = {
        "line": (a, a + noise),
        "parabola": (a, a**2 + noise),
        "ring": (np.cos(np.pi * a), np.sin(np.pi * a) + noise),
        "cross": (a * (b > 0), a * (b <= 0)),
        "category": (a > 0, a),
    }[shape]
    return np.column_stack([*pair, c, d])


@pytest.mark.parametrize(
    ("shape", "pair"),
    [("line", (0.5, 0)), ("parabola", (0, 0.8)), ("ring", (0, 0)), ("cross", (0.6, 0.6)), ("category", (0, 0.7))],
)
def test_an_unsupported_combination_is_named_and_new_rows_are_not(shape, pair):
    support = fit_rows(draw_rows(shape, 400, 0), 2 * (shape == "category"))
    violations = support.find_violations(np.array([[*pair, 0.0, 0.0], [np.nan, pair[1], 0, 0]]), 4)
    assert (violations.row_indices.tolist(), violations.input_mask.tolist()) == ([0], [[True, True, False, False]])
    false_alarms = support.find_violations(draw_rows(shape, 3000, 1), 4)
    assert false_alarms is None or len(false_alarms.row_indices) < 60


def test_a_row_with_a_missing_input_is_tested_on_the_other_axes():
    x = draw_rows("line", 400, 0)
    x[:, 2] += x[:, 0]
    support = replace(fit_rows(x), neighborhoods=())
    rows = np.array([[0.5, 0, np.nan, 0], [0.5, 0.5, np.nan, 0], [np.nan] * 4])
    violations = support.find_violations(rows, 4)
    assert (violations.row_indices.tolist(), violations.input_mask.tolist()) == ([0], [[True, True, False, False]])
    present = x[:, [0, 1, 3]]
    precision = np.linalg.inv(np.cov(present.T, ddof=0) + RIDGE * np.diag(present.var(0)))
    expected = cdist(rows[:2, [0, 1, 3]], [present.mean(0)], "mahalanobis", VI=precision)[:, 0]
    assert support.ellipsoid.compute_distances(support.standardize(rows)) == pytest.approx([*expected, 0], rel=1e-3)


def build_design(name):
    cube = np.array(list(itertools.product([-1.0, 1], repeat=5)))
    if name == "fraction":
        return cube[cube.prod(1) > 0]
    if name == "composite":
        return np.vstack([cube, 2.378 * np.eye(5), -2.378 * np.eye(5), np.zeros((10, 5))])
    if name == "box-behnken":
        grid = np.array(list(itertools.product([-1.0, 0, 1], repeat=5)))
        return np.vstack([grid[np.abs(grid).sum(1) == 2], np.zeros((6, 5))])
    return np.random.default_rng(0).permuted(np.tile(np.linspace(-1, 1, 40), (5, 1)), axis=1).T


@pytest.mark.parametrize("name", ["fraction", "composite", "box-behnken", "latin hypercube"])
def test_a_design_keeps_its_runs_and_its_whole_cube(name):
    design = build_design(name)
    rows = np.vstack([design, list(itertools.product([-1.0, -0.5, 0, 0.5, 1], repeat=5))])
    assert (fit_rows(design).compute_excess(rows) <= 0).all()


def test_a_composite_design_does_not_support_all_axial_levels_together():
    assert fit_rows(build_design("composite")).find_violations(np.full((1, 5), 2.378), 5).input_mask.all()


@settings(max_examples=30, derandomize=True, deadline=None)
@given(arrays(float, (6, 3), elements=st.floats(-1e9, 1e9, width=32) | st.just(np.nan)))
def test_quantized_rows_keep_missing_cells_and_sixteen_bits(rows):
    restored = QuantizedRows.from_dict(QuantizedRows.from_rows(rows).to_dict()).values
    assert (np.isnan(restored) == np.isnan(rows)).all()
    assert not (np.abs(restored - rows) > (np.fmax.reduce(rows) - np.fmin.reduce(rows)) / 65_000).any()


@pytest.mark.parametrize("row_count", [12, 400])
def test_the_stored_support_holds_no_training_row(row_count):
    x = np.column_stack([draw_rows("line", row_count, 0), np.full(row_count, np.nan)])
    x[0, :4], x[:3, 4] = 9, [1.5, 2.7, 4.1]  # an outlier, and a column that only three rows have
    support = fit_rows(x)
    assert cdist(support.reference_rows[:, :4], x[:, :4], "chebyshev").min() > 1e-3
    for neighborhood in support.neighborhoods:
        distances = cdist(neighborhood.prototypes.values, support.standardize(x)[:, neighborhood.axes])
        assert distances.min(0)[0] > 1
        assert (distances.min(1) > 1e-4).all()
    assert np.isnan(support.reference_rows[:, 4]).all()


@settings(max_examples=30, derandomize=True, deadline=None)
@given(arrays(float, st.tuples(st.integers(5, 60), st.integers(0, 3)), elements=st.floats(-9, 9, width=16)))
def test_clusters_are_disjoint_and_have_at_least_five_rows(points):
    clusters = partition_rows(points, 8)
    assert sorted(np.concatenate(clusters)) == list(range(len(points)))
    assert min(map(len, clusters)) >= 5
    assert len(clusters) <= 8


def test_reference_rows_keep_the_moments_the_categories_and_the_missing_fraction():
    x = draw_rows("category", 2000, 0)
    rows = fit_rows(x, 2).reference_rows
    assert set(rows[:, 0]) == {0, 1}
    assert np.cov(rows.T) == pytest.approx(np.cov(x.T), abs=0.05)
    x[::7, 3] = np.nan
    assert np.isnan(fit_rows(x[:500], 2).reference_rows[:, 3]).mean() == pytest.approx(1 / 7, abs=0.04)


def draw_table(row_count, seed):
    rng = np.random.default_rng(seed)
    a, c, d = rng.uniform(-1, 1, (3, row_count))
    b, kind = a**2 + rng.normal(0, 0.03, row_count), rng.integers(0, 8, row_count)
    y = 2 * a + 3 * b + 3 * c * d + 0.4 * kind + rng.normal(0, 0.2, row_count)
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "kind": np.array(list("stuvwxyz"))[kind], "y": y})


@pytest.fixture(scope="module")
def study():
    return structsearch.search(draw_table(600, 0), target="y", trials=4, strategy="formulas", jobs=1)


@pytest.mark.parametrize("pick", ["best", "compact"])
@pytest.mark.parametrize("names", [["a"], ["b"], ["c", "d"], ["kind"], ["a", "b", "c", "d", "kind"]])
def test_missing_inputs_are_named_and_their_intervals_cover(study, pick, names):
    predictions = study.model(pick).predictions(
        draw_table(2000, 1).assign(**dict.fromkeys(names, np.nan)), interval=0.9
    )
    assert set(predictions.missing_inputs) == {", ".join(names)}
    assert 0.05 < predictions.y_abnormal.mean() < 0.15


def test_intervals_cover_with_an_unseen_category(study):
    predictions = study.best.predictions(draw_table(2000, 1).assign(kind="new"), interval=0.9)
    assert set(predictions.missing_inputs) == {""}
    assert predictions.outside_range.str.contains("kind").all()
    assert 0.05 < predictions.y_abnormal.mean() < 0.15


def test_intervals_cover_when_patterns_must_share_the_reference_rows(study, monkeypatch):
    monkeypatch.setattr("structsearch.model.unknown_inputs.MAX_MASKED_ROWS", 1)
    table = draw_table(3000, 1)
    is_missing = np.random.default_rng(0).random(table.shape) < [0.5] * 5 + [0]
    assert 0.05 < study.best.predictions(table.mask(is_missing), interval=0.9).y_abnormal.mean() < 0.15


def test_every_interface_and_a_saved_model_give_the_same_wider_interval(study, tmp_path):
    supported_row = {"a": 0.0, "b": 0.0, "c": 0.1, "d": 0.1, "kind": "v"}
    rows = [supported_row, supported_row | {"b": 0.9}, supported_row | {"a": None}]
    predictions = study.best.predictions(rows, interval=0.9)
    assert predictions.outside_range.tolist() == ["", "a, b", ""]
    assert predictions.missing_inputs.tolist() == ["", "", "a"]
    widths = (predictions.y_upper - predictions.y_lower).to_numpy()
    assert (widths[1:] > 2 * widths[0]).all()
    (tmp_path / "model.json").write_text(to_json(study.best), encoding="utf-8")
    loaded = structsearch.load(tmp_path / "model.json")
    expected = predictions.astype(object).where(predictions.notna(), None).to_dict("records")
    assert loaded.predict_records(rows, 0.9) == [pytest.approx(row) for row in expected]


def test_optimize_stays_near_the_rows_unless_inputs_are_independent(study):
    supported = study.best.optimize(minimize="y")
    assert abs(supported.inputs["b"] - supported.inputs["a"] ** 2) < 0.15
    assert study.best.predictions([supported.inputs]).outside_range.tolist() == [""]
    independent = study.best.optimize(minimize="y", independent=True)
    assert independent.predicted < supported.predicted - 0.5
    assert "combines" in independent.warnings[0]


def test_a_request_outside_the_support_gets_the_nearest_setting_and_a_warning(study):
    best = study.best.optimize(maximize="y", fix={"a": 0}, bounds={"b": (0.5, None)})
    assert best.inputs["b"] < 0.65
    assert "combines" in best.warnings[0]


def test_the_noise_model_reads_a_bounded_number_of_categories():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 150, (3000, 30)).astype(float)
    x[:1000, 0] = 0
    residuals = rng.normal(size=(3000, 1)) * np.where(x[:, :1] == 0, 5, 1)
    predicted = rng.normal(size=(3000, 1))
    intervals = Intervals.fit(x, list(range(30)), [150] * 30, predicted, residuals, np.arange(3000))
    assert len(intervals.calibrations[0].noise_model.encoding) < 120
    widths = intervals.compute_half_widths(x, predicted, 0.9)
    assert widths[:1000].mean() > 3 * widths[1000:].mean()


def test_importance_finds_the_leading_columns_within_its_evaluation_budget():
    effects = dict.fromkeys(map(str, range(2000)), 0.01) | {"7": 5.0, "1234": 2.0}
    groups = []

    def measure_change(group):
        groups.append(group)
        return np.linalg.norm([effects[name] for name in group])

    assert _measure_columns(measure_change, list(effects), 100) == pytest.approx(effects)
    assert len(groups) == 100
