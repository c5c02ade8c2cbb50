import numpy as np
import pandas as pd
import pytest

from structsearch.data.splits import make_cv_splits, make_screening_split
from structsearch.errors import InputError
from structsearch.preparation.problem import Problem, prepare_problem
from structsearch.settings import Settings
from tests.data import generated_tables as tables

CASES = [
    pytest.param(kind, make_table, id=f"{kind}: {name}")
    for kind, generators in (
        ("group", tables.GROUPED_TABLES),
        ("time", tables.ORDERED_TABLES),
        ("random", tables.INDEPENDENT_TABLES),
    )
    for name, make_table in generators.items()
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def prepare_frame(frame, test=None, **options):
    settings = Settings.from_options({"target": "y", "keep_outliers": True} | options)
    return prepare_problem(frame, settings, settings.read_options, test)


def list_splits(problem, rng):
    return [make_screening_split(problem.search_dataset, 10**6, rng), *make_cv_splits(problem.search_dataset, 10, rng)]


@pytest.mark.parametrize(("expected_kind", "make_table"), CASES)
def test_the_split_follows_the_dependence_between_rows(expected_kind, make_table, rng):
    assert prepare_frame(make_table(rng)).split.kind == expected_kind


def test_no_specimen_is_on_both_sides_of_any_split(rng):
    frame = tables.make_specimens(rng, 250, 3)
    problem = prepare_frame(frame)
    specimens = problem.source_row_indices // 3
    assert problem.scoring == "holdout"
    assert set(specimens[: problem.search_row_count]).isdisjoint(specimens[problem.search_row_count :])
    for split in list_splits(problem, rng):
        assert set(specimens[split.training_indices]).isdisjoint(specimens[split.validation_indices])


def test_a_stored_time_split_validates_and_tests_on_later_rows(rng):
    frame = tables.shuffle_rows(tables.add_dates(tables.make_slow_series(rng)), rng)
    problem = Problem.from_dict(prepare_frame(frame).to_dict())
    dates = frame.when.to_numpy()[problem.source_row_indices]
    assert dates[: problem.search_row_count].max() < dates[problem.search_row_count :].min()
    for split in list_splits(problem, rng):
        assert dates[split.training_indices].max() < dates[split.validation_indices].min()


def test_few_specimens_are_scored_on_folds_without_their_label(rng):
    frame = tables.make_specimens(rng, label="S{}".format)
    problem = prepare_frame(frame)
    assert (problem.scoring, list(problem.excluded_columns)) == ("folds", ["tag"])
    assert any("80 groups" in note and "--split random" in note for note in problem.notes)
    assert not prepare_frame(frame, input=["x0", "x1", "tag"]).excluded_columns.get("tag")


def test_split_overrides_the_detected_kind(rng):
    specimens = prepare_frame(tables.make_specimens(rng, label="S{}".format), split="random")
    assert (specimens.split.kind, specimens.scoring, specimens.excluded_columns) == ("random", "holdout", {})
    assert len(set(specimens.full_dataset.groups)) == 400
    ordered = prepare_frame(tables.make_independent(rng), split="time")
    assert ordered.source_row_indices[ordered.search_row_count :].tolist() == list(range(340, 400))
    sites = prepare_frame(tables.make_sites(rng), split="group")
    assert len(set(sites.full_dataset.groups)) == 100
    with pytest.raises(InputError, match="--group"):
        prepare_frame(tables.make_independent(rng), split="group")


def test_test_rows_that_are_in_the_training_table_are_counted_and_not_scored(rng):
    training, fresh = tables.make_independent(rng), tables.make_independent(rng, 50)
    problem = prepare_frame(training, pd.concat([training[:30], fresh]))
    assert problem.source_row_indices[problem.search_row_count :].tolist() == list(range(30, 80))
    assert any(note.startswith("30 of the 80 rows") for note in problem.notes)
    assert prepare_frame(training, training).scoring == "holdout"


def test_split_random_scores_copies_only_at_the_rate_of_the_training_table(rng):
    training, fresh = tables.make_independent(rng), tables.make_independent(rng, 50)
    training = pd.concat([training, training[:10]])
    few_copies, many_copies = (pd.concat([training[:count], fresh]) for count in (2, 40))
    assert len(prepare_frame(training, few_copies).test_dataset) == 50
    assert len(prepare_frame(training, few_copies, split="random").test_dataset) == 52
    assert len(prepare_frame(training, many_copies, split="random").test_dataset) == 50


def test_test_rows_that_repeat_by_chance_are_scored(rng):
    frame = tables.make_frame(rng.integers(0, 3, (500, 4)), rng.choice(["a", "b"], 500))
    assert len(prepare_frame(frame[:400], frame[400:]).test_dataset) == 100
