"""What the stages of one search share: the dataset, splits, random streams, storage, executor and budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.dataset import Dataset
from structsearch.data.splits import CV_FOLD_COUNT, Split, compute_fold_fraction, make_cv_splits, make_screening_split
from structsearch.errors import InputError, make_unknown_name_error
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.fitter import Checkpoint
from structsearch.fitting.scoring import compute_weighted_residuals
from structsearch.parallel.executor import Executor
from structsearch.pipeline.budget import Budget, StageBudget
from structsearch.pipeline.policy import SearchPolicy
from structsearch.selection.limits import SizeLimits
from structsearch.selection.shortlist import Shortlister
from structsearch.selection.trial import Trial
from structsearch.storage.base import StudyStorage
from structsearch.strategies import STRATEGIES, STRATEGY_NAMES
from structsearch.strategies.config_factory import ConfigFactory
from structsearch.strategies.response_surface import require_surface_support, uses_response_surface
from structsearch.training.option_checks import require_task_support

if TYPE_CHECKING:
    from structsearch.settings import Settings

type ProgressCallback = Callable[[str, float], None]  # takes the stage's name and the completed fraction of the search


class RandomStream(IntEnum):
    """Each use of random numbers has its own stream, so that none depends on how many another has drawn."""

    SCREENING_SPLIT = 0
    CV_SPLITS = 1
    PROPOSAL = 2
    SCREENING = 3
    CROSS_VALIDATION = 4
    ENSEMBLE = 5
    REFIT = 6
    OUTER_FOLDS = 7
    RANDOM_SPLIT = 8
    DISTILLATION = 9
    STUDENT_REFIT = 10


def validate_search_settings(settings: Settings, dataset: Dataset) -> None:
    """Raise InputError if no search of `dataset` can satisfy `settings`."""
    if "history" in settings.strategy and not dataset.derived_features:
        raise InputError("--strategy history is for a series. Name its --time-column.")
    require_surface_support(dataset, settings)
    for name in settings.strategy:
        if name not in STRATEGY_NAMES:
            raise make_unknown_name_error("--strategy", name, STRATEGY_NAMES)
        if settings.plain and name in ("cascade", "sparse", "committee"):
            raise InputError(f"--plain allows only one full hidden layer, which --strategy {name} does not make.")
    if settings.strategy and not set(settings.strategy) & set(STRATEGIES):
        raise InputError(
            f"--strategy {settings.strategy[0]} works on other strategies' networks. Name one of those too."
        )
    require_task_support(settings.loss, settings.activation, dataset.is_classification)
    min_parameters = 2 * dataset.y.shape[1]
    if settings.max_weights and settings.max_weights < min_parameters:
        raise InputError(
            f"--max-weights {settings.max_weights} is too small. The smallest possible network has {min_parameters:,} "
            "weights: one input and one bias for each output."
        )


@dataclass(eq=False)
class SearchContext:
    dataset: Dataset  # without the test rows
    settings: Settings
    storage: StudyStorage
    executor: Executor
    budget: Budget
    progress_callback: ProgressCallback = lambda stage, fraction: None
    refit_count: int = 1  # on the search's rows, and possibly again with the test rows
    _screening_residuals: dict[int, FloatArray] = field(default_factory=dict, init=False)  # by trial number
    checkpoints: dict[int, Checkpoint] = field(default_factory=dict, init=False)  # likewise, if `is_single_split`

    @property
    def policy(self) -> SearchPolicy:
        return self.budget.policy

    def make_seed(self, stream: RandomStream, *indices: int) -> tuple[int, ...]:
        return (int(stream), *indices, self.settings.seed)

    def make_rng(self, stream: RandomStream, *indices: int) -> np.random.Generator:
        return np.random.default_rng(self.make_seed(stream, *indices))

    @cached_property
    def is_single_split(self) -> bool:
        """Whether the screening trains on as many rows as a fold, and replaces the cross-validation.

        A short time limit affords so few candidates that all would be shortlisted, and so be trained twice.
        A resumed study is cross-validated, since its earlier trials have no checkpoints for the refit.
        """
        dataset, policy = self.dataset, self.policy
        max_cost = policy.single_split_cost_fraction * policy.compute_table_cost(dataset)
        max_cost = min(max_cost, policy.max_single_split_cost)
        is_short = self.budget.is_timed and self.budget.compute_total_cost(dataset) < max_cost
        has_fixed_splits = dataset.fold_roles is not None or dataset.derived_features or self.settings.strategy
        min_rows, max_rows = policy.single_split_row_range
        return is_short and min_rows <= len(dataset) <= max_rows and not (has_fixed_splits or self.storage.trials)

    @cached_property
    def screening_split(self) -> Split:
        """A large table is screened on a subsample, so that a trial costs far less than its cross-validation.

        A study keeps its first split when it is resumed, so that all its trials are validated on the same rows.
        """
        dataset, rng = self.dataset, self.make_rng(RandomStream.SCREENING_SPLIT)
        if self.is_single_split or self.storage.get("single_split") is not None:
            return make_screening_split(dataset, 2 * len(dataset), rng, 1 - compute_fold_fraction(len(dataset)))
        return make_screening_split(dataset, 2 * int(np.clip(len(dataset) / 8, *self.policy.screening_half_range)), rng)

    @cached_property
    def ensemble_multiplier(self) -> int:
        """The factor on the folds and on an ensemble's limits. Beyond the default budget, more networks help most."""
        ratio = self.budget.compute_total_cost(self.dataset) / self.policy.compute_default_cost(self.dataset)
        return int(np.clip(math.sqrt(ratio), 1, self.policy.max_ensemble_multiplier))

    @property
    def max_ensemble_parameters(self) -> int:
        return self.ensemble_multiplier * self.policy.max_ensemble_parameters

    @cached_property
    def cv_splits(self) -> list[Split]:
        """Under a short time limit, a few networks that are trained fully are better than five that are cut short."""
        if self.is_single_split:
            return [self.screening_split]
        cost, policy = self.budget.compute_total_cost(self.dataset), self.policy
        max_count = CV_FOLD_COUNT * (2 if cost > policy.repeated_cv_min_cost else 1)
        full_cv_cost = policy.full_cv_cost_fraction * policy.compute_table_cost(self.dataset)
        if self.budget.is_timed and cost < full_cv_cost:
            max_count = max(1, round(CV_FOLD_COUNT * cost / full_cv_cost))
        return make_cv_splits(self.dataset, max_count, self.make_rng(RandomStream.CV_SPLITS), self.ensemble_multiplier)

    @cached_property
    def _factory(self) -> ConfigFactory:
        fold_row_counts = tuple(len(split.training_indices) for split in self.cv_splits)
        screening_row_count = len(self.screening_split.training_indices)
        stack_size = len(fold_row_counts) if len(self.dataset) <= self.policy.max_stacked_rows else 1
        return ConfigFactory(
            self.dataset, self.settings, screening_row_count, fold_row_counts, 0.0, stack_size, self.is_single_split
        )

    @property
    def factory(self) -> ConfigFactory:
        """The factory with the present budget, which under a time limit follows the measured throughput."""
        self._factory.budget = self.budget.compute_total_cost(self.dataset)
        return self._factory

    @property
    def teacher_factory(self) -> ConfigFactory:
        """The factory without the user's limits on size, where students will meet those limits."""
        if not (self.distills and self.limits.is_restrictive):
            return self.factory
        return self.factory.with_settings(max_weights=None, max_inputs=None, plain=False)

    @cached_property
    def limits(self) -> SizeLimits:
        return SizeLimits.from_settings(self.settings)

    @property
    def eligible_trials(self) -> list[Trial]:
        """The trials that are within the user's limits."""
        return [trial for trial in self.storage.trials if not trial.is_teacher_only]

    @cached_property
    def distills(self) -> bool:
        """Students have their own training method, so a method that the user has fixed excludes them."""
        if self.settings.strategy:
            return "distill" in self.settings.strategy
        stage_cost = self.policy.distillation_fraction * self.budget.compute_total_cost(self.dataset)
        if self.budget.is_timed and stage_cost < self.policy.min_student_fold_cost and not self.limits.is_restrictive:
            return False
        return not set(self.settings.config_overrides) - {"activation"}

    @cached_property
    def distillation_fraction(self) -> float:
        """The students' steps are limited, so they get less than their fraction of a long search."""
        policy, total_cost = self.policy, self.budget.compute_total_cost(self.dataset)
        default_cost = policy.distillation_fraction * policy.compute_default_cost(self.dataset)
        max_cost = policy.max_distillation_cost_factor * max(default_cost, policy.small_table_distillation_cost)
        return self.distills * min(policy.distillation_fraction, max_cost / total_cost)

    def is_stacked(self, config: CandidateConfig) -> bool:
        """Whether the folds of `config` share one job. On a large table that saves nothing, and idles workers."""
        return config.is_stackable and len(self.dataset) <= self.policy.max_stacked_rows

    def uses_strategy(self, name: str) -> bool:
        if name == "history" and not self.dataset.derived_features:
            return False
        if self.is_single_split and name in ("optuna", "large-sample"):  # one is slow to load, and one needs halves
            return False
        if name == "surface":
            return uses_response_surface(self.dataset, self.settings)
        if self.settings.strategy:
            return name in self.settings.strategy
        return name not in STRATEGIES or STRATEGIES[name].budget_fraction > 0

    @property
    def builds_ensemble(self) -> bool:
        """The ensemble takes the last slot of --trials, so with that option it must be certain to exist."""
        max_trials, settings = self.budget.max_trials, self.settings
        has_slot = max_trials is None or (
            max_trials >= self.policy.min_trials_for_ensemble and not settings.max_weights
        )
        return self.uses_strategy("committee") and not (settings.plain or settings.max_inputs) and has_slot

    @property
    def reserved_trial_count(self) -> int:
        """The number of trials that are derived after the screening."""
        return int(self.builds_ensemble)

    @cached_property
    def stage_ranges(self) -> dict[str, tuple[float, float]]:
        return self.policy.compute_stage_ranges(
            len(self.dataset), self.refit_count, self.distillation_fraction, not self.is_single_split
        )

    def allocate_stage(self, stage: str) -> StageBudget:
        return self.budget.allocate_stage(self.dataset, *self.stage_ranges[stage])

    @property
    def train_size_ratio(self) -> float:
        """A fold's training rows over those of the screening split."""
        return max(1.0, len(self.cv_splits[0].training_indices) / len(self.screening_split.training_indices))

    def estimate_cv_cost(self, trial: Trial) -> float:
        assert trial.config is not None
        return self.factory.estimate_cv_cost(trial.config)

    def _get_screening_residuals(self, trial: Trial) -> FloatArray:
        if trial.number not in self._screening_residuals:
            row_indices, dataset = self.screening_split.validation_indices, self.dataset
            row_indices = row_indices[:: math.ceil(len(row_indices) / self.policy.max_residual_rows)]
            predictor = self.storage.load_predictor(trial.number)
            assert trial.config is not None and predictor is not None
            predictions = predictor.predict(dataset.x[row_indices], trial.config.dtype)
            self._screening_residuals[trial.number] = compute_weighted_residuals(
                predictions, dataset.y[row_indices], dataset.get_weights(row_indices), dataset
            )
        return self._screening_residuals[trial.number]

    @property
    def shortlister(self) -> Shortlister:
        count_factor = self.ensemble_multiplier**2
        return Shortlister(self._get_screening_residuals, self.estimate_cv_cost, self.train_size_ratio, count_factor)

    def shortlist_trials(self, budget: float) -> list[Trial]:
        """Return the linear trial, then the trials that are worth cross-validating within `budget`."""
        linear, *others = self.storage.trials
        return [linear, *self.shortlister.build_shortlist(others, budget - self.estimate_cv_cost(linear))]

    def report_progress(self, stage: str, stage_fraction: float) -> None:
        start, end = self.stage_ranges[stage]
        self.progress_callback(stage, start + min(stage_fraction, 1.0) * (end - start))
