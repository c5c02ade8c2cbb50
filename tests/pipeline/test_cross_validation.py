import logging
import time
from dataclasses import replace

import numpy as np
import pytest

from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.fitter import CandidateFitter
from structsearch.fitting.job import FitFailure, FitJob, fit_and_score
from structsearch.pipeline import cross_validation
from structsearch.pipeline.budget import Budget
from structsearch.pipeline.cross_validation import cross_validate_candidates
from structsearch.pipeline.policy import DEFAULT_POLICY
from structsearch.pipeline.screening import Screening


def test_shortlisted_candidates_complete_every_fold_and_each_row_is_validated_once(make_context):
    context = make_context(max_trials=12)
    Screening(context).run()
    results = cross_validate_candidates(context)
    assert next(iter(results.fold_results)) == 0
    assert len(results.fold_results) > 2
    assert {len(folds) for folds in results.fold_results.values()} == {len(context.cv_splits)}
    assert np.array_equal(
        np.sort(np.concatenate([split.validation_indices for split in results.splits])), np.arange(len(context.dataset))
    )


def test_a_short_time_limit_has_fewer_folds_and_no_distillation_and_a_long_one_has_more_folds(make_context):
    short, long = make_context(), make_context()
    short.budget, long.budget = Budget(deadline=time.time() + 0.4), Budget(deadline=time.time() + 60)
    assert len(short.cv_splits) < 5 < len(long.cv_splits)
    assert long.distills and not short.distills


def make_single_split_context(make_context):
    """The budget is small because its throughput is, so no deadline passes on a slow machine."""
    context = make_context(max_trials=5, row_count=900)
    context.budget = Budget(5, deadline=time.time() + 600, throughput=1e-3)
    context.budget.update_throughput = lambda cost, seconds: None
    return context


def test_a_short_time_limit_trains_each_candidate_once_and_keeps_its_checkpoint_for_the_refit(make_context):
    context = make_single_split_context(make_context)
    Screening(context).run()
    (split,), fold_results = cross_validate_candidates(context)
    assert (len(split.training_indices), len(split.validation_indices)) == (720, 180)
    assert len(fold_results) > 1
    for number, (result,) in fold_results.items():
        assert result.predictor is context.storage.load_predictor(number)
        assert result.checkpoint.config == context.storage.trials[number].config


def test_a_single_split_that_the_user_fixed_is_not_treated_as_a_short_time_limit(make_context):
    context = make_context(row_count=900)
    context.cv_splits = [context.screening_split]
    assert not context.factory.is_single_split
    assert make_single_split_context(make_context).factory.is_single_split


def test_a_resumed_study_keeps_the_screening_split_on_which_it_began(make_context):
    short, default = make_single_split_context(make_context), make_context(max_trials=3, row_count=900)
    for context, other in ((short, default), (default, short)):
        Screening(context).run()
        resumed = replace(context, budget=other.budget)
        assert not resumed.is_single_split
        assert np.array_equal(resumed.screening_split.training_indices, context.screening_split.training_indices)
    assert len(replace(short, budget=default.budget).cv_splits) == 5


def test_students_get_a_smaller_fraction_of_a_long_search(make_context):
    default, long = make_context(), make_context()
    long.budget = Budget(deadline=time.time() + 600)
    assert default.distillation_fraction == DEFAULT_POLICY.distillation_fraction
    assert 0 < long.distillation_fraction < 0.1 * default.distillation_fraction


def test_screened_networks_replace_folds_that_a_deadline_has_left_untrained(make_context, monkeypatch):
    context = make_context(max_trials=4)
    Screening(context).run()

    def shorten_to_one_epoch(context, trial, deadline):
        return replace(trial.config, max_epochs=1) if trial.number else trial.config

    monkeypatch.setattr(cross_validation, "_shorten_for_deadline", shorten_to_one_epoch)
    assert cross_validate_candidates(context).splits == [context.screening_split]


def test_a_fit_above_the_restart_threshold_is_repeated_and_the_closest_fit_is_kept(make_context):
    context = make_context()
    job = FitJob(CandidateConfig(hidden_layer_sizes=(3,), max_epochs=2), context.screening_split, 1)
    single = fit_and_score(context.dataset, job)
    restarted = fit_and_score(context.dataset, replace(job, restart_threshold=0.0))
    assert restarted.cost == pytest.approx(3 * single.cost)
    assert restarted.errors.train < single.errors.train


def test_a_job_that_raises_is_returned_as_a_failure_and_logged_with_its_traceback(make_context, monkeypatch, caplog):
    monkeypatch.setattr(CandidateFitter, "fit_network", lambda *_: 1 / 0)
    context = make_context()
    with caplog.at_level(logging.INFO):
        result = fit_and_score(context.dataset, FitJob(CandidateConfig(), context.screening_split, 0))
    assert isinstance(result, FitFailure) and result.message.startswith("ZeroDivisionError")
    assert "Traceback" in caplog.text
