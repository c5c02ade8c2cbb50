from dataclasses import replace

import numpy as np
import pytest

from structsearch.fitting.config import CandidateConfig
from structsearch.pipeline.policy import DEFAULT_POLICY
from structsearch.pipeline.screening import Screening
from structsearch.strategies.task import Task, TaskContext, train_single_candidate

SHORT_POLICY = replace(DEFAULT_POLICY, cost_for_1000_rows=0.0, min_cost=3.0)


@pytest.mark.parametrize(
    ("compute_error", "min_fraction", "max_fraction"),
    [(lambda count: 1.0, 0.55, 0.96), (lambda count: 1 / count**0.08, 0.96, 1.4), (lambda count: 1 / count, 1.6, 2.1)],
    ids=["level", "falling slowly", "falling fast"],
)
def test_the_default_screening_is_as_long_as_its_error_falls(
    make_context, monkeypatch, compute_error, min_fraction, max_fraction
):
    monkeypatch.setattr(
        "structsearch.selection.shortlist.Shortlister.select_members",
        lambda _, trials: ([], compute_error(len(trials))),
    )
    monkeypatch.setattr("structsearch.pipeline.screening.select_compact_candidates", lambda trials: [])
    context = make_context()
    context.budget.policy = SHORT_POLICY
    Screening(context).run()
    fraction = sum(trial.cost for trial in context.storage.trials) / context.allocate_stage("screening").cost
    assert min_fraction <= fraction < max_fraction


def test_a_deadline_that_passes_as_a_task_begins_gives_no_failed_trial(make_context):
    context = make_context()
    task = Task(CandidateConfig(hidden_layer_sizes=(2,)), cost=0.1)
    task_context = TaskContext(task, context.dataset, context.screening_split, np.random.default_rng(0), deadline=0.0)
    assert list(train_single_candidate(task_context)) == []
    assert len(list(train_single_candidate(replace(task_context, deadline=np.inf)))) == 1
