"""Chooses the trials to cross-validate.

The shortlist holds the trials that together make the best ensemble on the screening split, and for `compact` the
smallest networks that come close. A network that overfits is poor alone, but can be the most useful member, since
averaging cancels its errors.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.selection.rules import COMPACT_MAX_PARAMETERS
from structsearch.selection.trial import Trial, rank_trials

LEARNING_CURVE_EXPONENT = 0.04  # the power of (training error / validation error) gained from e times the rows
MIN_ERROR_RATIO = 0.3  # of training to validation error, in that extrapolation
LARGE_NETWORK_RATIO = 0.4  # a further factor on that ratio for a large network
LARGE_NETWORK_MIN_PARAMETERS = 3 * COMPACT_MAX_PARAMETERS
MAX_ERROR_RATIO = 1.6  # to the lowest validation error
MAX_COMPARED_TRIALS = 20
MIN_MEMBER_COUNT, MAX_MEMBER_COUNT = 4, 12  # in the default budget
MAX_ERROR_RISE = 0.01  # of the ensemble's squared error, for a member beyond MIN_MEMBER_COUNT
COMPACT_MARGINS = (0.0, 0.05, 0.02, 0.1)  # the smallest network within each of these of the best small network
COMPACT_BUDGET_FRACTION = 0.22


def select_compact_candidates(trials: Iterable[Trial]) -> list[Trial]:
    """Return the smallest trial within each of COMPACT_MARGINS of the best one that is small enough for `compact`."""
    small_trials = [
        trial
        for trial, _ in rank_trials(trials)
        if trial.parameter_count <= COMPACT_MAX_PARAMETERS and not trial.is_teacher_only
    ]
    selected: dict[int, Trial] = {}
    for margin in COMPACT_MARGINS if small_trials else ():
        max_error = (1 + margin) * small_trials[0].validation_error
        close_trials = (trial for trial in small_trials if trial.validation_error <= max_error)
        smallest = min(close_trials, key=lambda trial: trial.parameter_count)
        selected[smallest.number] = smallest
    return list(selected.values())


def _list_competitive_trials(trials: Iterable[Trial]) -> list[Trial]:
    """Return the trials near the lowest error. Of the similar networks of a multi-trial task, only the best.

    The best trials of a long search are near-copies of each other, so the portfolio's diverse entries are always kept.
    """
    best_by_task: dict[tuple[int, int], Trial] = {}
    for trial, _ in rank_trials(trials):
        best_by_task.setdefault((trial.round_index, trial.task_index), trial)
    ranked = [
        trial
        for rank, trial in enumerate(best_by_task.values())
        if rank < MAX_COMPARED_TRIALS or "starter" in trial.attributes
    ]
    return [trial for trial in ranked if trial.validation_error <= MAX_ERROR_RATIO * ranked[0].validation_error]


@dataclass(frozen=True)
class Shortlister:
    """Compares screened trials.

    Attributes:
        get_residuals: Gives a trial's residuals on the screening split's validation rows.
        estimate_cost: Gives the cost of cross-validating a trial.
        train_size_ratio: A fold's training rows over those of the screening split.
        count_factor: On MIN_MEMBER_COUNT and MAX_MEMBER_COUNT.
    """

    get_residuals: Callable[[Trial], FloatArray]
    estimate_cost: Callable[[Trial], float]
    train_size_ratio: float
    count_factor: int = 1

    def _extrapolate_residuals(self, trial: Trial) -> FloatArray:
        """Return the residuals to expect from a fold's rows. Overfitted and large networks gain most from more rows."""
        assert trial.errors is not None
        ratio = min(max(trial.errors.train / max(trial.validation_error, 1e-300), MIN_ERROR_RATIO), 1.0)
        ratio *= LARGE_NETWORK_RATIO if trial.parameter_count > LARGE_NETWORK_MIN_PARAMETERS else 1
        return self.get_residuals(trial) * ratio ** (LEARNING_CURVE_EXPONENT * math.log(self.train_size_ratio))

    def select_members(self, trials: Iterable[Trial], budget: float = math.inf) -> tuple[list[Trial], float]:
        """Return the members of an equally weighted ensemble, in the greedy order of their selection, and its error.

        `budget` limits their total cost. The first member is the best trial, and is taken whatever it costs.
        """
        pending = {
            trial.number: (trial, self._extrapolate_residuals(trial)) for trial in _list_competitive_trials(trials)
        }
        members: list[Trial] = []
        residual_sum: FloatArray | float = 0.0
        min_squared_error = math.inf
        while pending and len(members) < self.count_factor * MAX_MEMBER_COUNT:
            squared_errors = {
                number: float(np.mean(np.square(residual_sum + residuals))) / (len(members) + 1) ** 2
                for number, (_, residuals) in pending.items()
            }
            number = min(squared_errors, key=squared_errors.__getitem__)
            has_enough = len(members) >= self.count_factor * MIN_MEMBER_COUNT
            if has_enough and squared_errors[number] > (1 + MAX_ERROR_RISE) * min_squared_error:
                break
            trial, residuals = pending.pop(number)
            cost = self.estimate_cost(trial)
            if not members or (cost <= budget and all(trial.config != member.config for member in members)):
                members.append(trial)
                residual_sum, budget = residual_sum + residuals, budget - cost
                min_squared_error = min(min_squared_error, squared_errors[number])
        return members, math.sqrt(min_squared_error)

    def build_shortlist(self, trials: list[Trial], budget: float) -> list[Trial]:
        """Return the trials to cross-validate within `budget`, by descending priority.

        The best trial and the best small one are taken whatever they cost.
        """
        small: list[Trial] = []
        for trial in select_compact_candidates(trials):
            if not small or sum(map(self.estimate_cost, [*small, trial])) <= COMPACT_BUDGET_FRACTION * budget:
                small.append(trial)
        members, _ = self.select_members(trials, budget - sum(map(self.estimate_cost, small)))
        by_config: dict[object, Trial] = {}
        for trial in filter(None, chain.from_iterable(zip_longest(members, small))):
            by_config.setdefault(trial.config, trial)
        return list(by_config.values())
