import math
from dataclasses import replace

import numpy as np
import pytest

from structsearch.fitting.scoring import Errors
from structsearch.metrics import compute_rms
from structsearch.selection.ensemble import fit_ensemble_weights
from structsearch.selection.rules import filter_within_margin, name_front, rename_front, select_best, select_compact
from structsearch.selection.validation import ValidationResult


def make_residuals(seed, row_count=400):
    values = np.random.default_rng(seed).standard_normal((row_count, 1))
    return values / compute_rms(values)


def make_result(number, residuals, train=1.0, parameter_count=100, is_single=True):
    validation_error = compute_rms(residuals)
    return ValidationResult(
        number,
        parameter_count,
        Errors(train, validation_error, validation_error, validation_error),
        residuals,
        is_single,
        row_losses=residuals[:, 0] ** 2,
    )


def test_memorising_does_not_win_unless_the_margin_is_infinite():
    regular, memorising = make_result(0, make_residuals(0)), make_result(1, 1.1 * make_residuals(1), train=0.0)
    assert select_best([regular, memorising], None, 1.0) is regular
    assert select_best([regular, memorising], math.inf, 1.0) is memorising


def test_the_margin_is_a_paired_standard_error_and_at_most_two_percent():
    incumbent = make_result(0, make_residuals(0))
    surely_worse, maybe_worse, too_far = 1.01 * make_residuals(0), 1.01 * make_residuals(1), 1.03 * make_residuals(2)
    others = [make_result(number, item) for number, item in enumerate([surely_worse, maybe_worse, too_far], 1)]
    assert [item.number for item in filter_within_margin([incumbent, *others], None)] == [0, 2]


def test_an_ensemble_is_best_only_where_it_beats_every_single_network_beyond_noise():
    ensemble = make_result(0, make_residuals(0), train=0.5, is_single=False)
    within_noise, surely_worse = make_result(1, 1.005 * make_residuals(1)), make_result(2, 1.005 * make_residuals(0))
    assert select_best([within_noise, ensemble], None, 1.0) is within_noise
    assert select_best([surely_worse, ensemble], None, 1.0) is ensemble
    assert select_best([within_noise, ensemble], 0.02, 1.0) is ensemble  # the user's margin ranks by E alone


def test_a_student_is_best_only_without_a_trained_network_and_then_by_size():
    trained = make_result(0, 1.005 * make_residuals(0), parameter_count=5000)
    small = replace(make_result(1, 1.004 * make_residuals(1), parameter_count=50), is_student=True)
    large = replace(make_result(2, make_residuals(2), train=0.1, parameter_count=900), is_student=True)
    assert select_best([trained, small, large], None, 1.0) is trained
    assert select_best([small, large], None, 1.0) is small


def make_sized_results(sizes_and_errors):
    return [
        make_result(index, error * make_residuals(index), parameter_count=size)
        for index, (size, error) in enumerate(sizes_and_errors)
    ]


def test_compact_is_the_smallest_network_that_comes_close_to_the_best_small_one():
    results = make_sized_results([(50_000, 0.5), (900, 1.0), (200, 1.01), (50, 1.02)])
    ensemble = make_result(9, 0.6 * make_residuals(9), parameter_count=150, is_single=False)
    assert select_compact([*results, ensemble], 1.0).parameter_count == 200


def test_compact_is_not_a_network_that_is_close_to_the_best_only_by_luck():
    best = make_result(0, make_residuals(0), parameter_count=5000)
    faithful = make_result(1, 1.01 * make_residuals(0), parameter_count=200)
    deviating = 0.9 * make_residuals(0) + 0.44 * make_residuals(1)
    lucky = make_result(2, 1.005 * deviating / compute_rms(deviating), parameter_count=20)
    assert select_compact([best, faithful, lucky], 1.0) is faithful


def test_the_front_leaves_out_dominated_networks_and_those_larger_than_best():
    results = make_sized_results([(5, 3.0), (20, 2.0), (30, 2.1), (100, 1.5), (100, 1.4), (900, 1.0), (5000, 0.99)])
    front = name_front(results, {"linear": results[0], "best": results[5]})
    assert {name: result.number for name, result in front.items()} == {
        "linear": 0,
        "best": 5,
        "size-20": 1,
        "size-100": 4,
    }


def test_points_are_renamed_by_their_final_size_and_dropped_if_that_dominates_them():
    sizes = {"best": 40, "linear": 6, "size-8": 8, "size-10": 8, "size-20": 19}
    errors = {"best": 0.1, "linear": 1.4, "size-8": 0.9, "size-10": 0.3, "size-20": 0.2}
    assert rename_front(sizes, errors) == {
        "best": "best",
        "linear": "linear",
        "size-10": "size-8",
        "size-20": "size-19",
    }


def test_a_crowded_front_is_thinned_where_sizes_are_closest():
    sizes = [5, 10, 20, 21, 22, 40, 80, 160, 320, 640]
    results = make_sized_results((size, 100 / size) for size in sizes)
    front = name_front(results, {"linear": results[0], "best": results[-1]})
    assert len(front) == 8 and {"size-10", "size-40", "size-320"} <= set(front)


def test_an_ensemble_has_no_member_that_adds_nothing():
    results = [make_result(index, make_residuals(0) + 1e-3 * make_residuals(index + 1)) for index in range(4)]
    assert len(fit_ensemble_weights(results, 10**6, np.random.default_rng(0))) == 1


def test_an_ensemble_weights_equally_independent_members_and_leaves_out_a_poor_one():
    results = [make_result(k, scale * make_residuals(k, 4000)) for k, scale in enumerate([1, 1, 1, 6])]
    ensemble_weights = fit_ensemble_weights(results, 10**6, np.random.default_rng(0))
    assert ensemble_weights == pytest.approx({0: 1 / 3, 1: 1 / 3, 2: 1 / 3}, abs=0.05)


def test_an_ensemble_keeps_within_its_parameter_limit():
    results = [make_result(k, make_residuals(k), parameter_count=100) for k in range(5)]
    assert len(fit_ensemble_weights(results, 250, np.random.default_rng(0))) == 2
