import numpy as np
import pandas as pd
import pytest

import structsearch
from structsearch.io import ReadOptions
from structsearch.preparation.problem import prepare_problem
from structsearch.settings import Settings


def make_frame(row_count):
    rng = np.random.default_rng(0)
    a = rng.random(row_count)
    return pd.DataFrame({"a": a, "y": 2 * np.sin(4 * a) + 0.3 * rng.normal(size=row_count)}), rng


def prepare_frame(frame):
    return prepare_problem(frame, Settings(target=("y",)), ReadOptions())


@pytest.mark.parametrize(("row_count", "is_shuffled"), [(14, False), (60, False), (400, True)])
def test_a_counter_is_kept_only_if_validation_is_worse_without_it(row_count, is_shuffled):
    frame, rng = make_frame(row_count)
    frame["n"] = (rng.permutation(row_count) if is_shuffled else np.arange(row_count)) + 1
    assert prepare_frame(frame).excluded_columns == {
        "n": "an ID: it counts the rows, and validation is no worse without it"
    }
    problem = prepare_frame(frame.assign(y=frame.y + 12 * frame.n / row_count))
    assert [column.name for column in problem.schema.inputs] == ["a", "n"]
    assert any(note.startswith("Kept 'n'") and "--ignore" in note for note in problem.notes)


@pytest.mark.parametrize("is_classification", [False, True])
def test_the_row_number_of_a_table_sorted_by_its_target_is_excluded(is_classification):
    frame = make_frame(100)[0].sort_values("y").assign(n=np.arange(100))
    frame = frame.assign(y=np.where(frame.y > 1, "high", "low")) if is_classification else frame
    assert "sorted by the target" in prepare_frame(frame).excluded_columns["n"]


def test_a_counter_is_kept_if_it_is_the_only_input():
    frame = make_frame(30)[0].assign(a=np.arange(30))
    assert [column.name for column in prepare_frame(frame).schema.inputs] == ["a"]


def test_a_date_named_as_an_input_is_used(tmp_path):
    frame, rng = make_frame(400)
    days = rng.integers(0, 1000, 400)
    frame = frame.assign(date=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"), y=frame.y + days / 100)
    study = structsearch.search(frame[:320], target="y", input=["a", "date"], trials=5, jobs=1)
    fresh = frame[320:]
    fresh.to_csv(tmp_path / "fresh.csv", index=False)
    predicted = study.compact.predict(tmp_path / "fresh.csv")
    assert (predicted - fresh.y).std() < 0.45
    assert study.compact.predict({"a": fresh.a.iloc[0], "date": str(fresh.date.iloc[0])}) == pytest.approx(predicted[0])
    with pytest.raises(structsearch.InputError, match="must hold dates"):
        study.compact.predict(fresh.assign(date=3.0))


def test_every_one_of_many_sites_is_learned_by_a_compact_network():
    frame, rng = make_frame(300 * 14)
    sites = np.tile(np.arange(300), 14)
    frame = frame.assign(site=[f"S{site}" for site in sites], y=frame.y + 3 * rng.normal(size=300)[sites])
    study = structsearch.search(frame[300:].sample(frac=1, random_state=0), target="y", trials=6, jobs=1)
    assert study.compact.weights < 1000
    for model in (study.best, study.compact):
        assert (model.predict(frame[:300]) - frame.y[:300]).std() < 0.38


def test_merged_categories_are_reported():
    frame, rng = make_frame(1000)
    frame["site"] = [f"S{site}" for site in rng.permutation(np.append(np.arange(900) % 100, np.arange(100, 200)))]
    assert not any("learned as one" in note for note in prepare_frame(frame).notes)
    frame["site"] = [f"S{site}" for site in rng.permutation(np.append(np.arange(700) % 100, np.arange(100, 400)))]
    assert any("'site' has 400 categories" in note for note in prepare_frame(frame).notes)
