"""Fills a screening round by weighted fair scheduling: the strategy that has used least of its budget goes next."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from structsearch.pipeline.context import RandomStream, SearchContext
from structsearch.selection.shortlist import select_compact_candidates
from structsearch.selection.trial import rank_trials
from structsearch.strategies import STRATEGIES
from structsearch.strategies.base import ProposalContext
from structsearch.strategies.linear import make_linear_config
from structsearch.strategies.portfolio_configs import PORTFOLIO
from structsearch.strategies.task import Task

MIN_ROUND_TASKS = 2


class RoundScheduler:
    """Plans one round.

    Args:
        context: The search.
        round_index: Seeds the strategies' proposals.
        screening_budget: The cost of the whole screening.
        trial_slots: The number of trials that may still be screened; None for no limit.
    """

    def __init__(
        self, context: SearchContext, round_index: int, screening_budget: float, trial_slots: int | None
    ) -> None:
        self._context, self._round_index, self._screening_budget = context, round_index, screening_budget
        self._trial_slots = math.inf if trial_slots is None else trial_slots
        self._policy, self._trials = context.policy, context.storage.trials
        self._tasks: list[Task] = []
        self._tried_configs = {trial.config for trial in self._trials}
        self._spent_costs: dict[str, float] = defaultdict(float)
        for trial in self._trials:
            self._spent_costs[trial.strategy] += trial.cost
        self._budget_fractions = self._compute_budget_fractions()

    def _compute_budget_fractions(self) -> dict[str, float]:
        weights = {
            name: strategy.budget_fraction or self._policy.named_strategy_fraction
            for name, strategy in STRATEGIES.items()
            if self._context.uses_strategy(name)
        }
        incumbents = [trial for trial, _ in rank_trials(self._trials)[:1]] + select_compact_candidates(self._trials)[:2]
        for name in {trial.strategy for trial in incumbents} & set(weights):
            weights[name] *= self._policy.incumbent_reward
        return {name: weight / sum(weights.values()) for name, weight in weights.items()}

    def _is_slot_owed(self, name: str) -> bool:
        return STRATEGIES[name].has_guaranteed_slot and not self._spent_costs[name]

    def _iter_proposals(self, name: str) -> Iterator[Task]:
        """Yield a strategy's new tasks. Among other strategies, one that far exceeds its budget is skipped."""
        context, strategy = self._context, STRATEGIES[name]
        is_only_strategy, budget = (
            len(self._budget_fractions) == 1,
            self._budget_fractions[name] * self._screening_budget,
        )
        rng = context.make_rng(RandomStream.PROPOSAL, self._round_index, list(STRATEGIES).index(name))
        factory, trials = context.factory, context.eligible_trials
        if strategy.trains_teachers:
            factory, trials = context.teacher_factory, self._trials
        for task in strategy.propose(ProposalContext(name, factory, trials, rng, budget, is_only_strategy)):
            is_required = is_only_strategy or self._is_slot_owed(name) or bool(context.settings.strategy)
            is_new = strategy.is_multi_trial or task.config not in self._tried_configs
            if is_new and (is_required or task.cost <= self._policy.max_task_overrun * budget):
                yield replace(task, strategy=name)

    def _add_task(self, task: Task) -> None:
        self._tasks.append(task)
        self._tried_configs.add(task.config)
        self._spent_costs[task.strategy] += task.cost

    def _fill(self, names: list[str], task_slots: float, budget: float, trial_slots: float) -> None:
        """Add tasks of the strategies `names` until `task_slots`, `budget` or `trial_slots` is exhausted."""
        proposals = {name: self._iter_proposals(name) for name in names}
        max_task_trials = trial_slots
        if len(self._budget_fractions) > 1:
            max_task_trials = max(1, self._policy.multi_trial_slot_fraction * self._trial_slots)

        def compute_priority(name: str) -> tuple[float, bool]:
            return self._spent_costs[name] / self._budget_fractions[name], not STRATEGIES[name].has_guaranteed_slot

        while proposals and trial_slots >= 1 and task_slots >= 1:
            name = min(proposals, key=compute_priority)
            if budget <= 0 and len(self._tasks) >= MIN_ROUND_TASKS and not self._is_slot_owed(name):
                return
            if (task := next(proposals[name], None)) is None:
                del proposals[name]
                continue
            task = replace(task, max_trials=int(min(task.max_trials, trial_slots, max_task_trials)))
            self._add_task(task)
            task_slots, budget, trial_slots = task_slots - 1, budget - task.cost, trial_slots - task.max_trials

    def plan_tasks(self) -> list[Task]:
        """Return the tasks by descending cost. The first round samples each list of the portfolio."""
        factory, names, trial_slots = self._context.factory, list(self._budget_fractions), self._trial_slots
        if not self._trials:
            config = make_linear_config(factory)
            self._add_task(Task(config, factory.estimate_screening_cost(config), strategy="linear"))
            if "surface" in names:
                is_tiny = len(self._context.dataset) <= self._policy.tiny_row_count
                self._fill(["surface"], max((trial_slots - 1) / 3, is_tiny), math.inf, trial_slots - 1)
            trial_slots -= len(self._tasks)
        if not self._trials and "starters" in names and "history" not in names:
            task_slots = min(len(PORTFOLIO), trial_slots if trial_slots < 6 else trial_slots // 3)
            self._fill(["starters"], task_slots, self._screening_budget / 2, trial_slots)
        elif self._trial_slots < math.inf:
            half_of_trials = max(len(names), (self._context.budget.max_trials or 0) // 2)
            round_trial_slots = min(trial_slots, half_of_trials) if len(names) > 1 else trial_slots
            self._fill(names, self._round_size, math.inf, round_trial_slots)
        else:
            self._fill(names, self._round_size, self._screening_budget / self._policy.min_round_count, trial_slots)
        return sorted(self._tasks, key=lambda task: (task.strategy != "linear", -task.cost))

    @property
    def _round_size(self) -> int:
        """Rounds grow in a long search, where keeping the workers busy matters more than one more round of results."""
        growth = min(1 + len(self._trials) // self._policy.trials_per_round_growth, self._policy.max_round_growth)
        return self._context.settings.round_size * growth
