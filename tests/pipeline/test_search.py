"""The search as a whole: what its result may and may not depend on, and how it ends."""

import re
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import structsearch
from structsearch.fitting.fitter import CandidateFitter
from structsearch.fitting.job import FitFailure, FitJob, fit_and_score_stack
from structsearch.metrics import compute_rms
from structsearch.strategies import STRATEGIES

CONCRETE = Path(__file__).parents[2] / "data" / "concrete.csv"


def make_sine_table(row_count, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-1, 1, (row_count, 3)), columns=["a", "b", "c"])
    return frame.assign(y=np.sin(3 * frame.a) + frame.b**2 + noise * rng.standard_normal(row_count))


def get_trials_without_times(study):
    return study.trials().drop(columns="seconds")


@pytest.fixture(scope="module")
def concrete_tables():
    frame = pd.read_csv(CONCRETE).drop_duplicates().sample(frac=1, random_state=0)
    return frame.iloc[:850], frame.iloc[850:]


@pytest.fixture(scope="module")
def concrete(concrete_tables):
    training, test = concrete_tables
    return structsearch.search(training, target="compressive_strength", test=test, trials=40, jobs=1)


def test_the_default_portfolio_runs_every_strategy_of_the_main_job(concrete):
    trials = concrete.trials()
    assert {"linear", "large-sample", "cascade", "prune", "optuna", "formulas"} <= set(trials.strategy)
    assert sorted(trials.number) == list(range(40))
    assert np.allclose(trials.E**2, (trials[["train", "check", "forecast"]] ** 2).mean(axis=1))


def test_best_has_under_half_the_error_of_the_linear_network_and_compact_is_small(concrete):
    summary = concrete.summary()
    assert summary["best"]["test"]["rmse"] < 0.5 * summary["linear"]["test"]["rmse"]
    assert summary["compact"]["test"]["rmse"] < 0.7 * summary["linear"]["test"]["rmse"]
    assert summary["compact"]["weights"] <= 1000


@pytest.mark.parametrize("pick", ["best", "compact"])
def test_the_exported_model_gives_the_reported_test_error(concrete, concrete_tables, tmp_path, pick):
    test = concrete_tables[1]
    concrete.export(tmp_path / "model.json", pick=pick)
    error = compute_rms(structsearch.load(tmp_path / "model.json").predict(test) - test.compressive_strength.to_numpy())
    assert error == pytest.approx(concrete.summary()[pick]["test"]["rmse"], rel=1e-9)


def test_scrambling_the_held_out_targets_changes_no_trial_and_no_choice():
    frame, options = make_sine_table(320), {"target": "y", "trials": 12, "jobs": 1, "refit": False}
    first = structsearch.search(frame, **options)
    rows = first.rows()
    test_row_indices = rows.row[rows.role == "test"].to_numpy() - 1
    assert np.allclose(frame.y[test_row_indices], rows.observed[rows.role == "test"])
    scrambled = frame.copy()
    scrambled.loc[test_row_indices, "y"] = 50 * np.random.default_rng(1).permutation(frame.y[test_row_indices])
    second = structsearch.search(scrambled, **options)
    pd.testing.assert_frame_equal(get_trials_without_times(first), get_trials_without_times(second), check_exact=True)
    first_front, second_front = first.summary()["pareto_front"], second.summary()["pareto_front"]
    assert any(point["distilled"] for point in first_front)
    assert [point | {"test": None} for point in first_front] == [point | {"test": None} for point in second_front]
    for point in first_front:
        assert np.array_equal(first.model(point["name"]).predict(frame), second.model(point["name"]).predict(frame))
    assert second.summary()["best"]["test"]["rmse"] > 10 * first.summary()["best"]["test"]["rmse"]


def test_one_and_three_workers_give_the_same_trials_and_the_same_weights():
    def wait_for_the_workers(storage, stage, done):
        time.sleep(0 if storage.trials else 1)

    frame, options = make_sine_table(320), {"target": "y", "trials": 25, "seed": 3}
    one_worker_study = structsearch.search(frame, jobs=1, **options)
    three_worker_study = structsearch.search(frame, jobs=3, progress=wait_for_the_workers, **options)
    pd.testing.assert_frame_equal(
        get_trials_without_times(one_worker_study), get_trials_without_times(three_worker_study), check_exact=True
    )
    assert np.array_equal(one_worker_study.best.predict(frame), three_worker_study.best.predict(frame))


def test_a_space_of_twelve_structures_is_used_up_and_none_is_trained_twice():
    study = structsearch.search(
        make_sine_table(100), target="y", strategy="optuna", plain=True, max_weights=61, trials=30, holdout=0, jobs=1
    )
    structures = study.trials().structure
    assert structures.is_unique
    assert 10 <= len(structures) <= 13
    assert study.trials().weights.max() <= 61
    assert study.storage["finals"]["used_up"]


def test_a_time_limit_ends_a_fit_that_would_never_end_and_leaves_a_model(monkeypatch):
    def make_endless(config):
        return replace(config, max_epochs=10**9) if config.hidden_layer_sizes else config

    monkeypatch.setattr(
        "structsearch.strategies.task.FitJob",
        lambda config, *arguments, **options: FitJob(make_endless(config), *arguments, **options),
    )
    frame = make_sine_table(400)
    study = structsearch.search(frame, target="y", trainer="adam", strategy="formulas", time_limit=2, jobs=1)
    assert study.state == "finished"
    assert np.isfinite(study.best.predict(frame)).all()


def test_a_limit_that_has_passed_before_the_search_starts_still_gives_a_model():
    study = structsearch.search(make_sine_table(60), target="y", time_limit=0.001, jobs=1)
    assert study.summary()["best"]["test"]["rmse"] < 1


def test_with_no_time_for_the_folds_the_best_screened_trial_still_wins(monkeypatch):
    def fit_only_the_linear_network(dataset, jobs):
        return [FitFailure("timeout")] if jobs[0].config.hidden_layer_sizes else fit_and_score_stack(dataset, jobs)

    monkeypatch.setattr("structsearch.pipeline.cross_validation.fit_and_score_stack", fit_only_the_linear_network)
    summary = structsearch.search(make_sine_table(400), target="y", trials=6, jobs=1).summary()
    assert summary["best"]["test"]["rmse"] < 0.4 * summary["linear"]["test"]["rmse"]


def test_a_longer_search_of_noisy_rows_is_no_worse_on_fresh_rows():
    new_rows = make_sine_table(3000, seed=99, noise=0)

    def compute_error(seed, trials):
        study = structsearch.search(
            make_sine_table(150, seed, noise=0.5), target="y", trials=trials, holdout=0, jobs=1, seed=seed
        )
        return compute_rms(study.best.predict(new_rows) - new_rows.y.to_numpy())

    assert np.mean([compute_error(seed, 60) / compute_error(seed, 10) for seed in range(2)]) < 1.1


def test_when_every_trial_raises_the_search_fails_with_that_error(monkeypatch):
    def fail(self, checkpoint):
        raise FloatingPointError("injected fault")

    monkeypatch.setattr(CandidateFitter, "prepare_network", fail)
    with pytest.raises(structsearch.StructSearchError, match="FloatingPointError: injected fault"):
        structsearch.search(make_sine_table(60), target="y", trials=8, jobs=1)


def test_a_strategy_that_raises_costs_only_its_own_trials(monkeypatch):
    def fail(context):
        raise ZeroDivisionError("no")

    monkeypatch.setitem(STRATEGIES, "cascade", replace(STRATEGIES["cascade"], run=fail, budget_fraction=0.1))
    trials = structsearch.search(make_sine_table(100), target="y", trials=16, holdout=0, jobs=1).trials()
    assert set(trials.strategy[trials.state == "failed"]) == {"cascade"}
    assert len(trials) == 16


@pytest.mark.parametrize("target", [lambda frame: 3 * frame.a - frame.b, lambda frame: 7.0])
def test_an_exactly_linear_or_constant_target_ends_with_the_linear_network(target):
    frame = make_sine_table(80)
    frame["y"] = target(frame)
    study = structsearch.search(frame, target="y", goal=0, holdout=0, jobs=1)
    assert study.best.hidden == []
    assert max(trial.round_index for trial in study.storage.trials) == 0
    assert np.allclose(study.best.predict(frame), frame.y, atol=1e-6)


def search_within_limits(**limits):
    """Return the models of a search's Pareto front, and the summary."""
    study = structsearch.search(make_sine_table(200), target="y", trials=14, holdout=0, jobs=1, **limits)
    summary = study.summary()
    return [study.model(point["name"]) for point in summary["pareto_front"]], summary


@pytest.mark.parametrize("max_weights", [2, 30])
def test_no_network_above_max_weights_is_returned(max_weights):
    models, summary = search_within_limits(max_weights=max_weights)
    assert max(model.weights for model in models) <= max_weights
    assert summary["linear"]["weights"] == min(max_weights, 4)


def test_a_limit_that_no_network_can_meet_names_the_smallest_possible_one():
    with pytest.raises(structsearch.InputError, match="smallest possible network has 2 weights"):
        search_within_limits(max_weights=1)


def test_max_inputs_keeps_the_columns_that_matter():
    _, summary = search_within_limits(max_inputs=2)
    assert all(len(point["inputs"]) <= 2 for point in summary["pareto_front"])
    assert summary["pareto_front"][-1]["inputs"] == ["a", "b"]


def test_plain_returns_only_one_full_hidden_layer_on_the_inputs_themselves():
    models, summary = search_within_limits(plain=True)
    assert all(re.fullmatch(r"[123](-\d+)?-1", model.structure) for model in models)
    assert len(summary["best"]["hidden"]) == 1


def test_the_pareto_front_runs_from_linear_to_best_and_each_point_is_complete(concrete, concrete_tables):
    front, test = concrete.summary()["pareto_front"], concrete_tables[1]
    assert len({point["weights"] for point in front}) >= 5
    assert {"linear", "compact"} <= {point["name"] for point in front} and front[-1]["name"] == "best"
    assert [point["weights"] for point in front] == sorted(point["weights"] for point in front)
    for point in front:
        model = concrete.model(point["name"])
        predictions = model.predictions(test, interval=0.9)
        residuals = predictions.compressive_strength_predicted - test.compressive_strength
        assert model.weights == point["weights"]
        assert compute_rms(residuals) == pytest.approx(point["test"]["rmse"])
        assert predictions.compressive_strength_abnormal.mean() < 0.2


def test_a_small_table_is_scored_on_outer_folds_that_match_fresh_rows():
    study = structsearch.search(make_sine_table(150, noise=0.3), target="y", trials=5, jobs=1)
    new_rows, summary = make_sine_table(3000, seed=5, noise=0.3), study.summary()
    assert summary["rows"] == {"total": 150, "test": 150}
    assert summary["best"]["test"]["rmse"] == pytest.approx(
        compute_rms(study.best.predict(new_rows) - new_rows.y.to_numpy()), rel=0.2
    )
