from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import structsearch
from structsearch.data.dataset import compute_column_statistics
from structsearch.fitting.distillation import distill
from structsearch.fitting.scoring import Errors
from structsearch.fitting.synthetic_rows import generate_synthetic_rows
from structsearch.metrics import compute_rms
from structsearch.network.network import build_layered_network
from structsearch.network.propagation import compute_outputs
from structsearch.network.transforms import remove_zero_weights
from structsearch.pipeline import students
from structsearch.pipeline.cross_validation import cross_validate_candidates
from structsearch.pipeline.model_selection import select_models
from structsearch.pipeline.screening import Screening
from structsearch.selection.validation import ValidationResult, estimate_error_ratio
from structsearch.strategies.distillation import StudentPlanner


def test_no_student_is_scored_on_rows_that_its_teacher_was_trained_on(make_context, monkeypatch):
    context, jobs = make_context(max_trials=10), []
    monkeypatch.setattr(students, "distill", lambda dataset, job: jobs.append(job) or distill(dataset, job))
    Screening(context).run()
    teacher = select_models(context, cross_validate_candidates(context), lambda teacher: None).teacher
    assert jobs
    for job in jobs:
        fold_index = teacher.splits.index(job.split)
        out_of_fold = sum(
            weight * member.fold_results[fold_index].outputs.validation for member, weight in teacher.weighted_members
        )
        np.testing.assert_allclose(
            job.teacher.predict(context.dataset.x[job.split.validation_indices]), out_of_fold, atol=1e-4
        )


def test_the_sparse_path_meets_each_size_and_stays_close_to_its_teacher(make_context, monkeypatch):
    context, jobs = make_context(max_trials=10), []
    monkeypatch.setattr(students, "distill", lambda dataset, job: jobs.append(job) or [])
    Screening(context).run()
    select_models(context, cross_validate_candidates(context), lambda teacher: None)
    planner = StudentPlanner(context.factory, context.limits, np.ones(2), 0.01, "relu", False, ())
    path = planner.plan_sparse_path(200, budget=0.3)
    job = replace(jobs[0], configs=path.configs, row_count=path.row_count)
    _, *pruned = distill(context.dataset, job)
    assert len(pruned) == 2
    for result, max_parameters in zip(pruned, (200, 100), strict=True):
        assert 0.5 * max_parameters < result.predictor.network.parameter_count <= max_parameters
        assert compute_rms(result.predictor.predict(context.dataset.x) - job.teacher.predict(context.dataset.x)) < 0.05


def test_a_low_weight_limit_is_met_by_a_sparse_network_where_no_dense_one_fits():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 6)), columns=list("abcdef"))
    frame["y"] = frame.a * frame.b + frame.c + frame.d - frame.e + frame.f + rng.normal(0, 0.1, 400)
    study = structsearch.search(frame, target="y", max_weights=22, jobs=1, strategy=["starters", "distill"])
    assert study.best.weights <= 22
    assert study.summary()["best"]["test"]["rmse"] < 0.2


def test_a_student_that_deviates_is_credited_with_a_low_error_only_beyond_noise():
    def make_result(residuals):
        return ValidationResult(0, 1, Errors(*[compute_rms(residuals)] * 4), residuals)

    teacher, noise = np.random.default_rng(0).standard_normal((2, 10_000, 1))
    lucky = 0.8 * teacher + 0.6 * noise
    lucky_on_few_rows = lucky[:50] * compute_rms(teacher[:50]) / compute_rms(lucky[:50])
    ratio = estimate_error_ratio(make_result(lucky_on_few_rows), make_result(teacher[:50]), 0.5)
    assert ratio == pytest.approx(1.09, abs=0.03)
    assert estimate_error_ratio(make_result(lucky), make_result(teacher), 0.5) == pytest.approx(1.0, abs=0.02)
    assert estimate_error_ratio(make_result(1.3 * teacher), make_result(teacher), 0.5) == pytest.approx(1.297)
    assert estimate_error_ratio(make_result(0.9 * lucky), make_result(teacher), 0.5) < 0.92
    close = teacher[:50] + 0.1 * noise[:50]
    close *= 0.99 * compute_rms(teacher[:50]) / compute_rms(close)
    assert estimate_error_ratio(make_result(close), make_result(teacher[:50]), 0.5) == 1.0


def test_synthetic_rows_keep_categories_ranges_and_relations():
    rng = np.random.default_rng(0)
    a = rng.uniform(0, 1, 300)
    x = np.column_stack([a, a**2, rng.integers(3, size=300), np.where(a > 0.9, np.nan, a)])
    rows = generate_synthetic_rows(x, compute_column_statistics(x, [0, 0, 3, 0]), np.ones(4), 2000, rng)
    assert set(rows[:, 2]) == {0, 1, 2}
    assert a.min() <= rows[:, 0].min() and rows[:, 0].max() <= a.max()
    assert len(np.unique(rows[:, 0])) > 1500
    assert compute_rms(rows[:, 1] - rows[:, 0] ** 2) < 0.06
    assert 0.05 < np.isnan(rows[:, 3]).mean() < 0.2


@given(st.integers(0, 999), st.floats(0.3, 0.95))
def test_removing_zero_weights_keeps_the_function(seed, zero_fraction):
    rng, network = np.random.default_rng(seed), build_layered_network(4, (5, 3, 3), 2)
    network = replace(network, blocks=(replace(network.blocks[0], activation="linear"), *network.blocks[1:]))
    is_zero = (rng.random(network.parameter_count) < zero_fraction) & (network.map_parameters()[2] >= 0)
    network, inputs = network.with_parameters(rng.standard_normal(len(is_zero)) * ~is_zero), rng.standard_normal((4, 9))
    reduced = remove_zero_weights(network)
    assert reduced.parameter_count <= np.count_nonzero(~is_zero)
    np.testing.assert_allclose(compute_outputs(reduced, inputs), compute_outputs(network, inputs), atol=1e-12)
