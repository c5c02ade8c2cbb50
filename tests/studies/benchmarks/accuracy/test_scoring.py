import numpy as np
import pandas as pd
import pytest

from studies.benchmarks.accuracy.scoring import score_classes, score_values


def test_one_target_is_scored_in_its_own_units():
    actual = pd.DataFrame({"y": [10.0, 20.0]})
    assert score_values(np.array([13.0, 17.0]), actual, actual)["error"] == pytest.approx(3)


def test_several_targets_are_scored_in_training_deviations():
    train = pd.DataFrame({"a": [-1.0, 0, 1], "b": [-100.0, 0, 100]})
    actual = pd.DataFrame({"a": [0.0], "b": [0.0]})
    assert score_values(np.array([[2.0, 200.0]]), actual, train)["error"] == pytest.approx(2)


def test_a_class_unseen_in_training_counts_as_an_error():
    scores = score_classes(np.array([[1.0, 0.0], [0.0, 1.0]]), ["b", "a"], pd.Series(["b", "c"]))
    assert scores == pytest.approx({"error": 0.75, "error_rate": 0.5, "probability_rmse": np.sqrt(2 / 6)})
