import numpy as np
import pandas as pd
import pytest

import structsearch
from structsearch import InputError

OPTIONS = {"target": "y", "trials": 5, "holdout": 0.2, "jobs": 1}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(0, 1, (300, 3)), columns=["age", "load", "mix"])
    frame["site"] = rng.choice(["north", "south", "east"], len(frame))
    return frame.assign(y=np.log1p(9 * frame.age) + np.sin(6 * frame.mix) - frame.load + rng.normal(0, 0.1, 300))


@pytest.fixture(scope="module")
def study(frame):
    directions = {"age": "increasing", "load": "decreasing", "mix": "increasing"}
    return structsearch.search(frame, monotone=directions, **OPTIONS)


def test_every_point_of_the_front_is_monotone_far_outside_the_range(study, frame):
    for point in study.summary()["pareto_front"]:
        model = study.model(point["name"])
        for column, sign in (("age", 1), ("load", -1), ("mix", 1)):
            curves = [model.predict(frame[:40].assign(**{column: value})) for value in (-99.0, 0.1, 0.4, 0.7, 99.0)]
            assert (sign * np.diff(curves, axis=0)).min() >= -1e-9


def test_only_the_contradicted_column_is_reported(study):
    summary = study.summary()
    assert [entry["contradicted"] for entry in summary["monotone"]] == [False, False, True]
    (remark,) = (remark for remark in summary["remarks"] if "contradict" in remark)
    assert "increasing in 'mix'" in remark


def test_two_classes_constrain_the_probability_of_the_second(frame):
    classes = frame.assign(y=np.where(frame.y > frame.y.median(), "sound", "cracked"))
    study = structsearch.search(classes, monotone="mix=decreasing", strategy="formulas", **OPTIONS | {"trials": 3})
    curves = [study.best.predict_proba(frame[:40].assign(mix=value))[:, 1] for value in np.linspace(-1, 2, 13)]
    assert np.diff(curves, axis=0).max() <= 1e-12 < -np.diff(curves, axis=0).min()
    assert any("the probability of 'sound' is decreasing in 'mix'" in remark for remark in study.summary()["remarks"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": "site=increasing"}, "'site' holds categories"),
        ({"monotone": "age=up"}, "COL=increasing or COL=decreasing"),
        ({"monotone": ["age=increasing", "age=decreasing"]}, "twice"),
        ({"monotone": "agee=increasing"}, "agee"),
        ({"monotone": "y=increasing"}, "not an input"),
        ({"monotone": "age=increasing", "ignore": "age"}, "not an input"),
        ({"monotone": "age=increasing", "target": "site"}, "two classes"),
    ],
)
def test_an_invalid_constraint_leaves_no_study(frame, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        structsearch.search(frame, storage=tmp_path / "studies.db", **OPTIONS | options)
    assert not (tmp_path / "studies.db").exists()
