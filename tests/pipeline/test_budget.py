import math
from dataclasses import replace

import numpy as np
import pytest

from structsearch.data.dataset import Dataset
from structsearch.pipeline.budget import Budget
from structsearch.pipeline.policy import DEFAULT_POLICY


def make_dataset(row_count, column_count=5):
    return Dataset(np.zeros((row_count, column_count)), np.zeros((row_count, 1)), False, np.arange(row_count), ())


def test_the_default_cost_grows_sublinearly_with_rows_and_columns():
    compute_cost = DEFAULT_POLICY.compute_default_cost
    base_cost = compute_cost(make_dataset(1000))
    assert base_cost < compute_cost(make_dataset(10_000)) < 10 * base_cost
    assert base_cost < compute_cost(make_dataset(1000, 500)) < 10 * base_cost
    assert compute_cost(make_dataset(10)) == compute_cost(make_dataset(20)) > 0


@pytest.mark.parametrize("refit_count", [1, 2])
def test_the_stages_partition_the_budget(refit_count):
    dataset, budget = make_dataset(1000), Budget()
    ranges = DEFAULT_POLICY.compute_stage_ranges(len(dataset), refit_count, distillation_fraction=0.25).values()
    stages = [budget.allocate_stage(dataset, *stage_range) for stage_range in ranges]
    assert sum(stage.cost for stage in stages) == pytest.approx(budget.compute_total_cost(dataset))
    assert all(stage.cost > 0 and stage.deadline == math.inf for stage in stages)


def test_without_a_time_limit_neither_workers_nor_timings_change_the_budget():
    dataset, budget = make_dataset(1000), Budget(max_trials=30)
    other = replace(budget, worker_count=16)
    other.update_throughput(cost=1.0, seconds=100.0)
    assert other.allocate_stage(dataset, 0, 0.5) == budget.allocate_stage(dataset, 0, 0.5)


def test_under_a_time_limit_a_stage_gets_its_part_of_the_remaining_time(monkeypatch):
    monkeypatch.setattr("time.time", lambda: 60.0)
    budget = Budget(deadline=100.0, start_time=0.0, worker_count=2)
    fast = budget.allocate_stage(make_dataset(1000), 0.2, 0.6)
    assert fast.deadline == pytest.approx(80.0)
    for _ in range(100):
        budget.update_throughput(cost=1.0, seconds=4.0)
    assert budget.allocate_stage(make_dataset(1000), 0.2, 0.6).cost == pytest.approx(fast.cost / 4, rel=0.01)
