"""What each strategy of the default search finds by itself."""

import numpy as np
import pandas as pd
import pytest

import structsearch
from structsearch.strategies.size_heuristics import compute_heuristic_sizes
from studies.benchmarks.accuracy.true_size import generate_network_table


def run_strategy(frame, strategy, **options):
    return structsearch.search(frame, target="y", strategy=strategy, holdout=0, jobs=1, **options)


@pytest.fixture(scope="module")
def three_unit_table():
    return generate_network_table(3, 600, 0.1, seed=0)


@pytest.fixture(scope="module")
def sparse_table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1, 1, (400, 10))).add_prefix("x")
    return frame.assign(y=np.tanh(3 * frame.x2) * frame.x7 + 0.03 * rng.standard_normal(400))


def get_used_columns(model):
    return {model.inputs[column] for column in model.predictor.encoding.columns}


def test_the_heuristics_give_the_hand_computed_sizes():
    sizes = compute_heuristic_sizes(input_count=8, output_count=1, row_count=1024)
    assert (sizes["log₂N"], sizes["2m+1"], sizes["√(m+n)+1"], sizes["√(m+n)+10"]) == (10, 17, 4, 13)
    assert sizes["√(0.43mn+0.12n²+2.54m+0.77n+0.35)+0.51"] == 6


def test_formulas_tries_each_size_once(three_unit_table):
    sizes = [hidden[0] for hidden in run_strategy(three_unit_table, "formulas", trials=30).trials().hidden if hidden]
    assert sorted(sizes) == sorted(set(compute_heuristic_sizes(8, 1, 600).values()))


def test_the_large_sample_method_finds_the_size_of_the_network_that_made_the_rows(three_unit_table):
    verdict = run_strategy(three_unit_table, "large-sample").summary()["large_sample"]
    assert verdict["met"]
    assert verdict["hidden_after_pruning"] == 3


def test_the_large_sample_method_grows_from_start_by_step_and_says_when_the_goal_is_out_of_reach(three_unit_table):
    study = run_strategy(three_unit_table, "large-sample", start=2, step=3, goal=1e-4, trials=6)
    assert [hidden[0] for hidden in study.trials().sort_values("number").hidden[1:5]] == [2, 5, 8, 11]
    assert not study.summary()["large_sample"]["met"]


def test_pruning_brings_an_oversized_network_down_to_the_true_size(three_unit_table):
    assert run_strategy(three_unit_table, "prune", trials=20).compact.hidden == [3]


def test_a_cascade_adds_one_unit_at_a_time_and_its_training_error_falls(three_unit_table):
    trials = run_strategy(three_unit_table, "cascade", trials=7).trials().sort_values("number")
    assert [len(hidden) for hidden in trials.hidden] == list(range(7))
    assert trials.train.is_monotonic_decreasing


def test_inputs_drops_useless_columns(sparse_table):
    used_columns = get_used_columns(run_strategy(sparse_table, "inputs", trials=16).compact)
    assert {"x2", "x7"} <= used_columns
    assert len(used_columns) <= 5


def test_sparse_prunes_the_weights_of_useless_columns_first(sparse_table):
    study = run_strategy(sparse_table, "sparse", trials=16)
    assert {"x2", "x7"} <= get_used_columns(study.compact) != set(study.compact.inputs)
    trials = study.trials()
    assert trials.check[trials.structure.str.startswith("2-")].min() < 0.05


def test_the_default_search_gives_a_compact_network_of_the_true_size(three_unit_table):
    study = structsearch.search(three_unit_table, target="y", holdout=0, jobs=1, trials=35)
    assert study.compact.hidden in ([3], [4])


def test_a_skewed_target_is_tried_on_a_log_scale():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((300, 3)), columns=list("abc"))
    frame["y"] = np.exp(frame.a + 0.5 * frame.b + 0.05 * rng.standard_normal(300))
    assert run_strategy(frame, "starters", trials=10).trials().structure.str.endswith("+log").any()
