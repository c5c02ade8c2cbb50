import json
import math

import numpy as np
import pytest

from structsearch.data.dataset import Dataset, compute_column_statistics
from structsearch.data.splits import make_screening_split
from structsearch.fitting.config import CandidateConfig
from structsearch.strategies.task import Task, TaskContext, train_single_candidate


def run_single_trial(layer_sizes):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((60, 2))
    dataset = Dataset(x, np.tanh(x[:, :1]), False, np.arange(60), compute_column_statistics(x, [0, 0]))
    task = Task(CandidateConfig(hidden_layer_sizes=layer_sizes, max_epochs=3), 7.0, arguments={"rule": "2m+1"})
    (candidate,) = train_single_candidate(TaskContext(task, dataset, make_screening_split(dataset, 60, rng), rng))
    return candidate.trial


@pytest.mark.parametrize("pruning_threshold", [math.inf, 2.5])
def test_a_task_round_trips_through_json_under_its_stored_keys(pruning_threshold):
    task = Task(CandidateConfig(hidden_layer_sizes=(3,)), 0.5, 4, 2, pruning_threshold, {"step": 1}, "prune")
    document = json.loads(json.dumps(task.to_dict(), allow_nan=False))
    assert list(document) == ["recipe", "work", "most", "parent", "hopeless", "arguments", "strategy"]
    assert Task.from_dict(document) == task


def test_a_complete_trial_has_its_counted_cost_and_the_task_arguments():
    trial = run_single_trial((2,))
    assert (trial.state, trial.stop_reason, trial.attributes) == ("complete", "epochs", {"rule": "2m+1"})
    assert 0 < trial.cost < 0.1


def test_an_exception_gives_a_failed_trial_with_the_expected_cost():
    trial = run_single_trial((5000,))
    assert (trial.state, trial.cost) == ("failed", 7.0)
    assert "GiB of memory" in trial.stop_reason
