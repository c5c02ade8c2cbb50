import numpy as np
import pytest

import structsearch
from structsearch.fitting.scoring import Errors
from structsearch.network.network import build_layered_network
from structsearch.network.propagation import compute_node_values
from structsearch.strategies.large_sample import GrowthCriteria, SizeResult
from structsearch.study.large_sample_text import describe_merges, describe_setup, describe_verdict
from structsearch.training.unit_pruning import find_dependent_unit
from studies.benchmarks.accuracy.true_size import generate_network_table


def run_large_sample_search(row_count, **options):
    table = generate_network_table(3, row_count, 0.1, seed=0)
    return structsearch.search(table, target="y", strategy="large-sample", plain=True, holdout=0, jobs=1, **options)


def make_sizes(error_pairs):
    return [
        SizeResult(
            build_layered_network(2, (units,), 1),
            Errors(train=train, check=validation, forecast=validation, validation=validation),
        )
        for units, (train, validation) in enumerate(error_pairs, 1)
    ]


@pytest.mark.parametrize(
    ("goal", "sampling_gap", "error_pairs", "expected_stop", "expected_verdict"),
    [
        (None, 0.1, [(9, 9)], None, "goal_not_reached"),
        (None, 0.1, [(9, 9), (5, 6), (5, 6), (5, 6), (5, 6)], "plateau", "met"),
        (None, 0.1, [(9, 9), (3, 6), (3, 6), (3, 6), (3, 6)], "plateau", "not_met"),
        (None, 0.7, [(8.76, 19.9)] * 4, "plateau", "too_few_rows"),
        (6, 0.1, [(9, 9), (6, 7)], "agreement", "met"),
        (6, 0.1, [(9, 9)] * 6, None, "goal_not_reached"),
        (6, 0.1, [(9, 9), (5, 8)], None, "incomplete"),
        (6, 0.1, [(9, 9), *[(5, 8)] * 4], "plateau", "not_met"),
    ],
)
def test_the_verdict_follows_the_evidence(goal, sampling_gap, error_pairs, expected_stop, expected_verdict):
    criteria, sizes = GrowthCriteria(goal, 0.1, sampling_gap, 0.0), make_sizes(error_pairs)
    assert criteria.check_termination(sizes) == expected_stop
    assert criteria.decide_verdict(sizes, expected_stop or "budget") == expected_verdict


def test_the_recorded_correlations_are_those_of_numpy():
    rng = np.random.default_rng(0)
    network, inputs = build_layered_network(2, (5,), 1), rng.normal(size=(2, 200))
    network = network.with_parameters(rng.normal(size=network.parameter_count))
    dependence, nodes = find_dependent_unit(network, inputs), compute_node_values(network, inputs)
    output, other_outputs = nodes[dependence.unit], nodes[dependence.other_units]
    np.testing.assert_allclose(dependence.correlations, np.corrcoef(output, other_outputs)[0, 1:])
    design = np.vstack([other_outputs, np.ones(200)]).T
    fitted = design @ np.linalg.lstsq(design, output)[0]
    assert dependence.multiple_correlation == pytest.approx(np.corrcoef(output, fitted)[0, 1])


def test_run_alone_it_returns_its_answer_and_shows_each_merge():
    study = run_large_sample_search(600, start=7, step=2)
    record = study.summary()["large_sample"]
    pruned_unit_count = record["hidden_after_pruning"]
    assert study.best.hidden == study.compact.hidden == [pruned_unit_count] and pruned_unit_count < record["hidden"]
    merged = [unit["unit"] for merge in record["merges"] if merge["accepted"] for unit in merge["units"]]
    assert len(set(merged)) == record["hidden"] - pruned_unit_count
    text = "\n".join([*describe_setup(record), *describe_merges(record)])
    for part in ("300 training rows", "L0 = 7", "d = 2", *(f"Merged unit {unit} (" for unit in merged)):
        assert part in text


def test_one_size_gives_no_verdict_and_names_the_limit():
    record = run_large_sample_search(200, trials=2).summary()["large_sample"]
    assert "no verdict" in describe_verdict(record) and "after 1 size: its share of the trials" in describe_verdict(
        record
    )
