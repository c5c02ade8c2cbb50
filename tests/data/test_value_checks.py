import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

import structsearch
from structsearch.data.input_errors import find_input_errors
from structsearch.data.outliers import find_decimal_shifts
from structsearch.data.proxy_model import predict_out_of_sample
from structsearch.data.sentinels import find_sentinels, find_table_sentinels
from structsearch.data.target_errors import find_target_errors
from structsearch.io import ReadOptions
from structsearch.preparation.problem import prepare_problem
from structsearch.settings import Settings

ROW_COUNT = 400
ALL_ROWS = np.ones(ROW_COUNT, bool)


def make_friedman(seed=0, row_count=ROW_COUNT):
    """The inputs, the noiseless target, and a generator for further draws."""
    rng = np.random.default_rng(seed)
    x = rng.random((row_count, 5))
    return x, 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4], rng


def make_frame(seed=0, row_count=ROW_COUNT):
    x, signal, rng = make_friedman(seed, row_count)
    return pd.DataFrame(x, columns=list("abcde")).assign(y=signal + rng.normal(size=row_count))


def prepare_frame(frame, test=None, target=("y",), **options):
    return prepare_problem(frame, Settings(target=target, **options), ReadOptions(), test)


def list_cells(problem):
    return [(outlier.row, outlier.column, outlier.reason) for outlier in problem.outliers]


def list_target_errors(x, y):
    return np.flatnonzero(find_target_errors(x, y, [0] * x.shape[1], ALL_ROWS)[0]).tolist()


def test_proxy_model_predicts_a_row_without_its_own_target():
    x, signal, rng = make_friedman()
    noise = rng.normal(size=(ROW_COUNT, 1))
    assert (predict_out_of_sample(x, signal[:, None] + noise, [0] * 5)[:, 0] - signal).std() < 0.8
    assert (predict_out_of_sample(x, noise, [0] * 5) - noise).std() > 0.98 * noise.std()


def test_decimal_shifts_are_found_in_both_directions():
    assert find_decimal_shifts(np.array([152.0, 0.151, 15.0, 40.0, -152.0]), 15.2, 1.0).tolist() == [1, -2, 0, 0, 0]


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (np.linspace(0, 30, 100), [999.0]),
        (np.linspace(-5, 30, 100), [-9999.0, 9999.0]),
        (np.linspace(0, 5000, 100) + 0.5, [-999.25]),
        (np.arange(20.0, 70), [-1.0] * 4),
        (np.linspace(0, 12, 100), [-200.0] * 5),
        (np.tile([1.0, 2, 3, 4, 5], 20), [99.0] * 3),
        (np.append(np.linspace(0, 30, 100), 2222), [999.0]),
    ],
)
def test_isolated_codes_are_sentinels(values, codes):
    assert find_sentinels(np.append(values, codes)) == tuple(sorted(set(codes)))


@pytest.mark.parametrize(
    "values",
    [
        np.arange(1.0, 1000),
        np.tile([-1.0, 0, 1], 20),
        np.tile([1.0, 9, 99, 999], 10),
        np.append(np.zeros(50), np.linspace(1000, 1020, 50)),
        np.append(np.linspace(0, 99, 80), np.full(20, 99.9)),
        np.full(20, -999.0),
        np.full(20, np.nan),
    ],
)
def test_levels_zeros_and_limits_are_no_sentinels(values):
    assert find_sentinels(values) == ()


def test_a_sentinel_of_one_column_applies_where_it_would_be_isolated():
    columns = {"a": np.append(np.arange(30.0), 999), "b": np.arange(31.0), "c": np.linspace(0, 2000, 31)}
    assert find_table_sentinels(columns) == {"a": (999.0,), "b": (999.0,)}


@pytest.mark.parametrize("factor", [10, 1000, 0.1, 0.01, -1, 3])
def test_gross_errors_in_the_target_are_found(factor):
    x, signal, rng = make_friedman()
    y, rows = signal + rng.normal(size=ROW_COUNT), np.flatnonzero(signal > 17)[:4].tolist()
    y[rows] *= factor
    assert list_target_errors(x, y) == rows


def test_a_typo_in_a_log_normal_target_is_found():
    x, signal, rng = make_friedman()
    y = np.exp(signal / 5 + 0.3 * rng.normal(size=ROW_COUNT))
    y[7] *= 1000
    assert list_target_errors(x, y) == [7]


TRUE_EXTREMES = {
    "normal noise": lambda x, signal, rng: signal + rng.normal(size=ROW_COUNT),
    "t noise": lambda x, signal, rng: signal + rng.standard_t(2, ROW_COUNT),
    "skewed noise": lambda x, signal, rng: signal + rng.lognormal(0, 1.2, ROW_COUNT),
    "log-normal target": lambda x, signal, rng: np.exp(signal / 5 + 0.5 * rng.normal(size=ROW_COUNT)),
    "rare regime": lambda x, signal, rng: signal + 100 * (x[:, 0] >= np.sort(x[:, 0])[-4]) + rng.normal(size=ROW_COUNT),
    "mostly zero": lambda x, signal, rng: rng.lognormal(size=ROW_COUNT) * (rng.random(ROW_COUNT) < 0.1),
}


@pytest.mark.parametrize("name", TRUE_EXTREMES)
@pytest.mark.parametrize("seed", range(3))
def test_true_extremes_of_the_target_are_kept(name, seed):
    x, signal, rng = make_friedman(seed)
    assert list_target_errors(x, TRUE_EXTREMES[name](x, signal, rng)) == []


@pytest.mark.parametrize(
    ("values", "typo"),
    [
        (np.linspace(0, 1, ROW_COUNT), 6.3),
        (np.linspace(900, 1000, ROW_COUNT), 95.0),
        (np.linspace(0, 1, ROW_COUNT), -40.0),
        (np.tile([3.5, 7.0], ROW_COUNT // 2), 35.0),
    ],
)
def test_gross_errors_in_an_input_are_found(values, typo):
    values = np.where(np.arange(ROW_COUNT) == 200, typo, values)
    assert np.flatnonzero(find_input_errors(values, np.empty((ROW_COUNT, 0)), ALL_ROWS)[0]).tolist() == [200]


@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_of_an_input_are_kept(seed):
    rng = np.random.default_rng(seed)
    for values in (rng.lognormal(0, 1.5, ROW_COUNT), rng.standard_t(2, ROW_COUNT), rng.geometric(0.4, ROW_COUNT) * 1.0):
        assert not find_input_errors(values, np.empty((ROW_COUNT, 0)), ALL_ROWS)[0].any()


def test_an_extreme_input_that_the_target_confirms_is_kept():
    frame = make_frame()
    frame.loc[[3, 4], ["d", "y"]] += np.array([[8, 80], [15, 150]])
    assert prepare_frame(frame).outliers == ()


@hypothesis_settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([0.0, 1.0, -999.0, 1e30, np.nan]) | st.floats(-1e6, 1e6, width=32), max_size=40))
def test_checks_accept_any_column_and_never_flag_a_missing_value(cells):
    values, is_training = np.array(cells, float), np.arange(len(cells)) % 7 > 0
    x = np.arange(len(cells), dtype=float)[:, None] % 5
    assert set(find_sentinels(values)) <= set(cells)
    assert not find_input_errors(values, x, is_training)[0][np.isnan(values)].any()
    assert not find_target_errors(x, values, [0], is_training)[0][np.isnan(values)].any()


def test_errors_are_named_by_row_and_not_learned():
    frame, fresh = make_frame(), make_frame(1)
    frame.loc[5, "y"] *= 100
    frame.loc[9, "y"] = 999
    frame.loc[20, "d"] = -9999
    frame.loc[30, "a"] = 55
    study = structsearch.search(frame, target="y", trials=6, jobs=1)
    assert study.summary()["outliers"] == [
        {"row": 6, "column": "y", "value": frame.y[5], "reason": "slipped decimal point"},
        {"row": 10, "column": "y", "value": 999, "reason": "sentinel code"},
        {"row": 21, "column": "d", "value": -9999, "reason": "sentinel code"},
        {"row": 31, "column": "a", "value": 55, "reason": "slipped decimal point"},
    ]
    assert not {6, 10, 31} & set(study.rows().row)
    for model in (study.best, study.compact):
        assert (model.predict(fresh) - fresh.y).std() < 1.3
        for rows in (fresh, fresh[:1]):
            assert np.array_equal(model.predict(rows.assign(d=-9999.0)), model.predict(rows.assign(d=np.nan)))


def test_keep_outliers_trains_on_every_value():
    frame = make_frame()
    frame.loc[[5, 9], "y"] = [1500, -999]
    problem = prepare_frame(frame, keep_outliers=True)
    assert (problem.outliers, len(problem.full_dataset)) == ((), ROW_COUNT)


def test_a_held_out_typo_is_excluded_from_the_score_and_changes_no_search_row():
    frame = make_frame()
    clean = prepare_frame(frame)
    row = clean.source_row_indices[-1]
    frame.loc[row, "y"] *= 100
    problem = prepare_frame(frame)
    assert np.array_equal(problem.search_dataset.y, clean.search_dataset.y)
    assert np.array_equal(problem.source_row_indices, clean.source_row_indices[:-1])
    assert f"The score leaves out row {row + 1}, because of a gross error." in problem.notes


def test_errors_in_the_test_table_are_named_as_such():
    test = make_frame(1, 50)
    test.loc[2, "y"] *= 100
    problem = prepare_frame(make_frame(), test)
    assert list_cells(problem) == [(3, "y", "slipped decimal point in the test table")]
    assert len(problem.test_dataset) == 49


def test_a_row_keeps_its_other_targets():
    frame = make_frame().assign(z=lambda frame: frame.a + frame.b)
    frame.loc[5, "y"] *= 100
    problem = prepare_frame(frame, target=("y", "z"))
    assert np.isnan(problem.full_dataset.y[problem.source_row_indices == 5]).tolist() == [[True, False]]
