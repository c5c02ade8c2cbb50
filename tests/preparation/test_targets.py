"""A target's range, wrap-around and labels: what is inferred from the rows, and what the model then returns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import structsearch
from structsearch import InputError
from structsearch.data.targets import Targets
from structsearch.preparation.problem import prepare_problem
from structsearch.settings import Settings


def make_table(compute_target, row_count=400, seed=0):
    """`compute_target` takes a signal in [-1, 1] and standard normal noise."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((row_count, 3)), columns=["a", "b", "c"])
    return table.assign(y=compute_target(table["a"] + table["b"] - 1, rng.normal(size=row_count)))


def prepare_table(table, **options):
    run_settings = Settings.from_options({"target": "y", **options})
    return prepare_problem(table, run_settings, run_settings.read_options)


def compute_excess(signal, noise):
    return np.maximum(5 * signal + 0.3 * noise, 0)


def compute_heading(signal, noise):
    return (150 * signal + 5 * noise) % 360


@pytest.mark.parametrize(
    ("compute_target", "expected"),
    [
        (compute_excess, ((0, None),)),
        (lambda signal, noise: np.minimum(20 + 9 * signal + noise, 23.5), ((None, 23.5),)),
        (lambda signal, noise: 100 / (1 + np.exp(-4 * signal - 0.4 * noise)), ((0, 100),)),
        (lambda signal, noise: -np.exp(2 * signal + 0.3 * noise), ((None, 0),)),
        (lambda signal, noise: 25 + 5 * signal + noise, ()),
        (lambda signal, noise: np.round(25 + 15 * signal + noise), ()),
        (lambda signal, noise: 25 + 5 * signal + (1.2 + signal) * noise, ()),
        (lambda signal, noise: 13 + 10 * signal + noise, ()),
    ],
    ids=["zeros", "saturation", "percentage", "negative", "temperature", "rounded", "far_from_zero", "merely_positive"],
)
def test_a_bound_is_inferred_only_from_evidence(compute_target, expected):
    problem = prepare_table(make_table(compute_target))
    assert problem.schema.targets.bounds == expected
    assert any("--target-range 'y=:'" in note for note in problem.notes) == bool(expected)


def test_a_series_that_trends_towards_zero_is_not_bounded():
    table = make_table(lambda signal, noise: np.linspace(40, 1, len(noise)) * (1 + 0.05 * noise)).assign(t=range(400))
    assert prepare_table(table, time_column="t").schema.targets.bounds == ()


@pytest.mark.parametrize(
    ("target_range", "expected"),
    [("y=:", ()), ("y=-1:9.5", ((-1, 9.5),)), ({"y": (None, 7)}, ((None, 7),)), ({"y": None}, ())],
)
def test_target_range_overrides_the_inferred_bounds(target_range, expected):
    assert prepare_table(make_table(compute_excess), target_range=target_range).schema.targets.bounds == expected


@pytest.mark.parametrize("target_range", ["y", "y=1", "y=a:b", "y=2:1", "y=nan:", "a=0:", ["y=0:", "y=:9"], "y=50:"])
def test_an_invalid_target_range_is_rejected(target_range):
    with pytest.raises(InputError, match="--target-range"):
        prepare_table(make_table(compute_excess), target_range=target_range)


@pytest.mark.parametrize(
    ("compute_target", "expected"),
    [
        (compute_heading, ((0, 360),)),
        (lambda signal, noise: (compute_heading(signal, noise) / 45).round() % 8 * 45, ((0, 360),)),
        (lambda signal, noise: np.radians(compute_heading(signal, noise) - 180), ((-np.pi, np.pi),)),
        (lambda signal, noise: np.clip(180 + 200 * signal + 5 * noise, 0, 360), None),
    ],
    ids=["degrees", "compass_points", "radians", "not_circular"],
)
def test_validation_decides_whether_a_target_is_circular(compute_target, expected):
    targets = prepare_table(make_table(compute_target)).schema.targets
    assert (targets.bounds if targets.circular_indices else None) == expected


def test_an_empty_target_range_reads_an_angle_as_a_number():
    assert prepare_table(make_table(compute_heading), target_range="y=:").schema.targets.output_count == 1


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(center=st.integers(0, 359), half_width=st.integers(0, 200), value=st.integers(0, 360))
def test_an_interval_of_an_angle_holds_the_values_within_its_half_width(center, half_width, value):
    targets = Targets(("y",), None, (0.0, 0.0), (1.0, 1.0), bounds=((0.0, 360.0),), circular_indices=(0,))
    outputs = targets.encode_values(np.array([[float(center)]]))
    lower, upper = targets.compute_interval(outputs, np.full((1, 2), half_width + 0.5))
    distance = min(abs(value - center), 360 - abs(value - center))
    assert targets.is_outside_interval("y", np.array([value]), lower[0], upper[0]).item() == (distance > half_width)


def test_an_output_far_beyond_a_bound_keeps_its_half_width():
    targets = Targets(("y",), centers=(0.0,), scales=(1.0,), bounds=((0, 100),))
    ends = targets.compute_interval(np.array([[-50.0], [1], [150]]), np.full((3, 1), 2.0))
    assert np.hstack(ends).tolist() == [[0, 2], [0, 3], [98, 100]]


def test_predictions_scores_and_intervals_keep_a_bound_and_wrap_an_angle(tmp_path):
    def make_wind_table(row_count, seed):
        table = make_table(compute_heading, row_count, seed)
        return table.assign(speed=compute_excess(table["c"] - 0.4, np.random.default_rng(9).normal(size=row_count)))

    study = structsearch.search(make_wind_table(320, 0), target=["y", "speed"], trials=4, jobs=1)
    assert study.summary()["best"]["test"]["by_target"]["y"]["rmse"] < 8
    study.export(tmp_path / "model.json", pick="compact")
    fresh = make_wind_table(1000, 1)
    for model in (study.best, structsearch.load(tmp_path / "model.json")):
        predictions = model.predictions(fresh, interval=0.9)
        assert predictions[["speed_predicted", "speed_lower"]].min().tolist() == [0, 0]
        assert predictions[["y_predicted", "y_lower", "y_upper"]].stack().between(0, 360).all()
        assert (((predictions["y_predicted"] - fresh["y"] + 180) % 360 - 180).abs() > 30).mean() < 0.01
        assert 0.05 < predictions["y_abnormal"].mean() < 0.15


def test_integer_codes_are_classes_only_if_they_show_no_order():
    grades = make_table(lambda signal, noise: np.digitize(signal + 0.1 * noise, [-0.3, 0, 0.3]))
    problem = prepare_table(grades)
    assert problem.schema.task == "regression"
    assert any("--task classification" in note for note in problem.notes)

    codes = grades.assign(y=np.array([2, 0, 3, 1])[grades["y"]])
    problem = prepare_table(codes)
    assert problem.schema.targets.labels.tolist() == [0, 1, 2, 3]
    assert any("--task regression" in note for note in problem.notes)
    assert prepare_table(codes, task="regression").schema.task == "regression"


@pytest.mark.parametrize("labels", [[3, 10], [False, True], [0.5, 1.0], ["1", "2"], ["01", "02"], ["no", "yes"]])
def test_labels_from_memory_keep_their_type(labels):
    table = make_table(lambda signal, noise: [labels[int(value > 0)] for value in signal], 60)
    model = structsearch.train(table, target="y", hidden=[2], epochs=10).model
    assert repr(model.classes) == repr(labels)
    assert repr(model.predict(table)[:5].tolist()) == repr(table["y"][:5].tolist())


@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        (["01", "02"], ["01", "02"]),
        (["0", "1"], [0, 1]),
        (["FALSE", "TRUE"], [False, True]),
        (["1.50", "2.00"], [1.5, 2.0]),
    ],
)
def test_labels_from_a_file_are_written_as_they_were_read(texts, labels, tmp_path):
    table = make_table(lambda signal, noise: [texts[int(value > 0)] for value in signal], 60)
    table.to_csv(tmp_path / "table.csv", index=False)
    model = structsearch.train(tmp_path / "table.csv", target="y", hidden=[2], epochs=10).model
    assert repr(model.classes) == repr(labels)
    assert set(map(str, model.predictions(tmp_path / "table.csv")["y_predicted"])) == set(texts)
