from dataclasses import replace

import numpy as np
import pytest

from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.scoring import Errors
from structsearch.metrics import compute_rms
from structsearch.selection.shortlist import Shortlister
from structsearch.selection.trial import Trial

NOISE = np.random.default_rng(0).standard_normal((3, 2000, 1))
# Trials 1 and 2 are nearly the same network. Trial 3 is worse alone, but its errors are its own.
RESIDUALS = {1: NOISE[0], 2: 1.01 * NOISE[0], 3: 1.2 * NOISE[1], 4: 3 * NOISE[2]}


def make_trials(parameter_counts=(2000, 2000, 2000, 2000)):
    return [
        Trial(
            number=number,
            state="complete",
            round_index=0,
            task_index=number,
            config=CandidateConfig(hidden_layer_sizes=(number,)),
            parameter_count=parameter_count,
            errors=Errors(*[compute_rms(residuals)] * 4),
        )
        for (number, residuals), parameter_count in zip(RESIDUALS.items(), parameter_counts, strict=True)
    ]


@pytest.mark.parametrize(("budget", "expected_numbers"), [(0.0, [1]), (2.0, [1, 3]), (9.0, [1, 3, 2])])
def test_a_network_with_its_own_errors_goes_before_a_copy_of_the_best(budget, expected_numbers):
    shortlister = Shortlister(lambda trial: RESIDUALS[trial.number], lambda trial: 1.0, 1.0)
    assert [trial.number for trial in shortlister.build_shortlist(make_trials(), budget)] == expected_numbers


def test_a_portfolio_entry_is_compared_even_behind_many_copies_of_the_best():
    best, _, diverse, _ = make_trials()
    copies = [replace(best, number=number, task_index=number) for number in range(10, 60)]
    shortlister = Shortlister(lambda trial: RESIDUALS.get(trial.number, RESIDUALS[1]), lambda trial: 1.0, 1.0)
    entry = replace(diverse, attributes={"starter": ["detailed", 0]})
    assert shortlister.select_members([*copies, entry])[0] == [copies[0], entry]


def test_the_best_small_network_is_shortlisted_whatever_its_error_and_cost():
    shortlister = Shortlister(lambda trial: RESIDUALS[trial.number], lambda trial: 1.0, 1.0)
    assert [trial.number for trial in shortlister.build_shortlist(make_trials((2000, 2000, 2000, 30)), 0.0)] == [1, 4]
