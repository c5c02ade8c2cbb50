"""How much a search may do.

Without a time limit only counted cost matters, so the plan is the same on any machine and any number of workers.
Under a time limit the clock ends each stage, and the measured throughput converts the remaining time into cost.
"""

import math
import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from structsearch.data.dataset import Dataset
from structsearch.pipeline.policy import DEFAULT_POLICY, SearchPolicy

MIN_TIME_LIMIT_SECONDS = 0.05
THROUGHPUT_WINDOW_FRACTION = 0.04  # of all workers' time, over which the throughput is averaged


class StageBudget(NamedTuple):
    cost: float
    deadline: float


@dataclass
class Budget:
    max_trials: int | None = None  # in the whole study
    deadline: float = math.inf  # a value of `time.time()`
    worker_count: int = 1
    scale: float = 1.0  # a factor on the default cost
    prior_cost: float = 0.0  # of the trials from before this budget was given
    throughput: float = 1.0  # nominal seconds that one worker completes in a second
    start_time: float = field(default_factory=time.time)
    policy: SearchPolicy = DEFAULT_POLICY

    @property
    def is_timed(self) -> bool:
        return self.deadline < math.inf

    def _compute_counted_cost(self, dataset: Dataset) -> float:
        policy, cost = self.policy, self.policy.compute_default_cost(dataset)
        if self.max_trials is not None:
            min_scale, max_scale = policy.trial_scale_range
            trial_scale = min(max(self.max_trials / policy.reference_trial_count, min_scale), max_scale)
            cost = max(cost, policy.min_cost) * trial_scale  # a fraction of `tiny_cost` would afford no candidate
        return cost * self.scale

    def compute_total_cost(self, dataset: Dataset) -> float:
        """Return the cost of the whole search, by which its candidates are sized."""
        seconds = max(self.deadline - self.start_time, MIN_TIME_LIMIT_SECONDS)
        timed_cost = seconds * self.throughput * min(self.worker_count, self.policy.max_sizing_workers)
        if self.is_timed and self.max_trials is None:
            return timed_cost
        return min(timed_cost, self._compute_counted_cost(dataset))

    def allocate_stage(self, dataset: Dataset, start_fraction: float, end_fraction: float) -> StageBudget:
        """Return the budget of a stage between these fractions. Under a time limit, it is a part of the time left."""
        counted_cost = (end_fraction - start_fraction) * self._compute_counted_cost(dataset)
        if not self.is_timed:
            return StageBudget(counted_cost, math.inf)
        now = time.time()
        deadline = now + (end_fraction - start_fraction) / (1 - start_fraction) * (self.deadline - now)
        timed_cost = self.compute_cost_until(deadline)
        return StageBudget(timed_cost if self.max_trials is None else min(timed_cost, counted_cost), deadline)

    def compute_cost_until(self, deadline: float) -> float:
        seconds = max(deadline - time.time(), 0.0)
        return seconds * self.worker_count * self.throughput * self.policy.planned_time_fraction

    def take_time_fraction(self, fraction: float) -> Budget:
        """Return a budget that ends when `fraction` of the remaining time has passed."""
        now = time.time()
        return replace(self, start_time=now, deadline=now + fraction * (self.deadline - now))

    def update_throughput(self, cost: float, seconds: float) -> None:
        """Record that one worker took `seconds` for a job of this `cost`."""
        if self.is_timed and seconds > 0:
            window = THROUGHPUT_WINDOW_FRACTION * self.worker_count * (self.deadline - self.start_time)
            weight = seconds / (seconds + window + 1e-9)
            self.throughput = 1 / ((1 - weight) / self.throughput + weight * seconds / max(cost, 1e-3))
