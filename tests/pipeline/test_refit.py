from dataclasses import replace

import numpy as np
import pytest

from structsearch.pipeline import refit
from structsearch.pipeline.cross_validation import cross_validate_candidates
from structsearch.pipeline.model_selection import select_models
from structsearch.pipeline.refit import EnsembleMember, Refitter, drop_underfit_members, refit_members
from structsearch.pipeline.screening import Screening


def test_an_underfit_network_passes_its_weight_to_the_others_of_its_trial():
    errors_by_trial = [(1, 0.25), (1, 0.26), (1, 0.40), (2, 0.45)]
    members = drop_underfit_members(
        [EnsembleMember(None, None, 0.25, trial, error) for trial, error in errors_by_trial], validation_error=0.3
    )
    assert [member.training_error for member in members] == [0.25, 0.26, 0.45]
    assert [member.weight for member in members] == pytest.approx([0.375, 0.375, 0.25])


def test_each_network_is_refitted_once_on_each_dataset_although_the_teacher_shares_it(make_context, monkeypatch):
    context, refitted = make_context(max_trials=8), []
    search_rows = context.dataset
    all_rows = search_rows.take(np.resize(np.arange(len(search_rows)), 230))

    def record_refit(dataset, members, *arguments):
        refitted.extend((len(dataset), member.predictor) for member in members)
        return refit_members(dataset, members, *arguments)

    monkeypatch.setattr(refit, "refit_members", record_refit)
    Screening(context).run()
    refitter = Refitter(context, [search_rows, all_rows])
    selection = select_models(context, cross_validate_candidates(context), refitter.refit_teacher)
    members = {f"member-{index}": member for index, (member, _) in enumerate(selection.teacher.weighted_members)}
    models = refitter.refit_selection(replace(selection, selected=selection.selected | members))
    assert len(set(refitted)) == len(refitted)
    assert {row_count for row_count, _ in refitted} == {200, 230}
    assert {len(versions) for versions in models.values()} == {2}
