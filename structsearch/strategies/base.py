"""The interface of a strategy, and the context in which it proposes tasks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from structsearch.fitting.config import CandidateConfig
from structsearch.selection.trial import Candidate, Trial, rank_trials
from structsearch.strategies.config_factory import SECOND_ORDER_CONFIG, ConfigFactory
from structsearch.strategies.task import Task, TaskContext, train_single_candidate

if TYPE_CHECKING:
    from structsearch.settings import Settings

MAX_UNPROJECTED_FEATURES = 60  # with more, small networks train on principal components by default
DEFAULT_COMPONENT_COUNT = 24
MAX_SMALL_NETWORK_UNITS = 64
PREPROCESSING_FIELDS = ("encoding", "columns", "trend_columns", "component_count", "whiten", "log_target")

# The cost of a multi-trial task, relative to that of training its first network.
WARM_TRIAL_COST_RATIO = 0.3  # for each trial
MIN_MULTI_TRIAL_COST_RATIO = 1.5
MAX_TASK_BUDGET_FRACTION = 0.5  # of the strategy's budget, unless it is the only strategy


@dataclass(frozen=True, eq=False)
class ProposalContext:
    """The trials of the finished rounds and the budget, as one strategy sees them."""

    name: str  # of the strategy
    factory: ConfigFactory
    trials: list[Trial]
    rng: np.random.Generator
    budget: float  # the strategy's, for the whole screening, in nominal seconds
    is_only_strategy: bool  # if so, no other strategy trains networks that this one could start from

    @property
    def settings(self) -> Settings:
        return self.factory.settings

    @cached_property
    def strategy_trials(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.strategy == self.name]

    @cached_property
    def ranked_trials(self) -> list[tuple[Trial, CandidateConfig]]:
        """The complete trials of all strategies, by ascending validation error."""
        return rank_trials(self.trials)

    @cached_property
    def ranked_small_trials(self) -> list[tuple[Trial, CandidateConfig]]:
        """Those of `ranked_trials` with fully connected hidden layers of at most MAX_SMALL_NETWORK_UNITS in total."""
        return [
            (trial, config)
            for trial, config in self.ranked_trials
            if 0 < sum(config.hidden_layer_sizes) <= MAX_SMALL_NETWORK_UNITS
            and not (config.cascade or config.target_parameter_count or config.embedding_size)
        ]

    @property
    def default_component_count(self) -> int:
        return DEFAULT_COMPONENT_COUNT if self.factory.count_features() > MAX_UNPROJECTED_FEATURES else 0

    @cached_property
    def preprocessing_fields(self) -> dict[str, Any]:
        """The PREPROCESSING_FIELDS of the best small full-batch network so far that reads all its columns unbinned."""
        configs = (
            config
            for _, config in self.ranked_small_trials
            if not config.is_minibatch
            and not (config.selected_column_count or config.selected_feature_count or config.bin_count)
        )
        best_config = next(configs, replace(SECOND_ORDER_CONFIG, component_count=self.default_component_count))
        return {name: getattr(best_config, name) for name in PREPROCESSING_FIELDS}

    def make_task(self, config: CandidateConfig, parent: Trial | None = None, **arguments: Any) -> Task:
        """Return the task that trains `config` once. `arguments` become the trial's attributes."""
        cost = self.factory.estimate_screening_cost(config)
        return Task(config, cost, parent=parent.number if parent else None, arguments=arguments)

    def make_multi_trial_task(
        self, config: CandidateConfig, max_trials: int, parent: Trial | None = None, **arguments: Any
    ) -> Task:
        """Return a task that starts from `config`. `arguments` are passed to the strategy's `run`."""
        first_cost = self.factory.estimate_screening_cost(config)
        max_cost = self.budget if self.is_only_strategy else MAX_TASK_BUDGET_FRACTION * self.budget
        expected_cost = (1 + WARM_TRIAL_COST_RATIO * max_trials) * first_cost
        cost = max(min(max_cost, expected_cost), MIN_MULTI_TRIAL_COST_RATIO * first_cost)
        return Task(config, cost, max_trials, parent.number if parent else None, arguments=arguments)


@dataclass(frozen=True)
class Strategy:
    """`propose` yields tasks in order of priority, and the scheduler takes as many as fit into the round.

    The scheduler skips a single-trial task whose configuration has been tried, so a strategy need not track those.
    `run` executes one task in a worker.
    """

    propose: Callable[[ProposalContext], Iterator[Task]]
    run: Callable[[TaskContext], Iterator[Candidate]] = train_single_candidate
    budget_fraction: float = 0.0  # its weight in the default screening; 0 if it runs only when named
    has_guaranteed_slot: bool = False  # it gets one task, however small the budget is
    trains_teachers: bool = False  # it may exceed the user's limits on size, where students will meet them

    @property
    def is_multi_trial(self) -> bool:
        return self.run is not train_single_candidate
