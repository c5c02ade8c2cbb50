"""Contributions against the definition of Shapley values, and interactions on known functions."""

from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import structsearch
from structsearch.data.dataset import Dataset, compute_column_statistics
from structsearch.data.encoding import Encoding, Feature
from structsearch.data.schema import Column, Schema
from structsearch.data.targets import Targets
from structsearch.model.explanation.coalitions import CoalitionNetwork
from structsearch.model.explanation.contributions import build_background
from structsearch.model.explanation.interactions import rank_interactions
from structsearch.model.explanation.shapley import compute_shapley_values
from structsearch.model.model import Model
from structsearch.model.predictor import Predictor
from structsearch.model.support_fitting import fit_support
from structsearch.network.network import Block, Network, build_layered_network
from tests.export.cases import make_random_case, make_table_cases

NUMBER = Targets(("y",), centers=(10.0,), scales=(3.0,))
BOUNDED_PAIR = Targets(("y", "z"), centers=(1.0, 5.0), scales=(3.0, 100.0), bounds=((0.0, 2.0), (None, None)))
ANGLE = Targets(("y",), centers=(0.0, 20.0), scales=(40.0, 40.0), bounds=((0.0, 360.0),), circular_indices=(0,))


def enumerate_shapley_values(function, row, background):
    """The mean marginal contribution over all orders of the columns."""
    orders, values = list(permutations(range(len(row)))), np.zeros(len(row))
    for order in orders:
        mixed = background.copy()
        previous = function(mixed).mean()
        for column in order:
            mixed[:, column] = row[column]
            current = function(mixed).mean()
            values[column] += (current - previous) / len(orders)
            previous = current
    return values


def build_model(targets, input_count=4, network=None):
    """Return a random network on standard normal inputs, and its rows."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, input_count))
    frame = pd.DataFrame(x, columns=[f"x{index}" for index in range(input_count)])
    schema = Schema(tuple(Column(name).with_statistics(frame[name].to_numpy()) for name in frame), targets)
    if network is None:
        network = build_layered_network(input_count, (5,), targets.output_count)
        network = network.with_parameters(0.7 * rng.normal(size=network.parameter_count))
    encoding = Encoding(tuple(Feature(index, "linear") for index in range(network.input_count)))
    statistics = compute_column_statistics(x, schema.category_counts)
    support = fit_support(schema, Dataset(x, x[:, :1], False, np.arange(len(x)), statistics))
    return Model(schema, Predictor(encoding, network, targets.classes is not None, "test"), support=support), frame


def sum_parts(frame, target):
    return frame[f"{target}_base"] + frame.filter(like=f"{target}_from_").sum(axis=1)


@pytest.mark.parametrize(("input_count", "tolerance"), [(1, 1e-5), (4, 1e-5), (6, 0.05)])
def test_contributions_match_exact_shapley_values(input_count, tolerance):
    model, frame = build_model(NUMBER, input_count)
    background = build_background(model.schema, model.predictor, model.support)

    def predict(x):
        return 10 + 3 * model.predictor.predict(x)

    expected = np.array([enumerate_shapley_values(predict, row, background) for row in frame.to_numpy()[:2]])
    actual = model.explain(frame[:2]).filter(like="y_from_").to_numpy()
    assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


@given(st.integers(1, 12), st.integers(0, 1000))
def test_quadratic_functions_have_their_closed_form_values(column_count, seed):
    rng = np.random.default_rng(seed)
    x, background = rng.normal(size=(2, 3, column_count))
    matrix = rng.normal(size=(column_count, column_count))
    matrix += matrix.T
    expected = np.mean([(x - row) * ((x + row) @ matrix) for row in background], axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    indices = np.arange(column_count)
    squares = Block(indices, eigenvectors.T, np.zeros(column_count), "square")
    network = Network(column_count, (squares, Block(column_count + indices, eigenvalues[None], np.zeros(1), "linear")))
    predictor = Predictor(Encoding(tuple(Feature(index, "linear") for index in indices)), network, False, "test")
    actual = compute_shapley_values(CoalitionNetwork(predictor, indices, np.float64), np.copy, x, background)
    np.testing.assert_allclose(actual[:, :, 0], expected, atol=1e-9)


def test_coalitions_match_the_predictions_of_mixed_rows():
    rng, cases = np.random.default_rng(0), make_table_cases() | {seed: make_random_case(seed) for seed in range(20)}
    for name, (model, frame) in cases.items():
        x = model.schema.extract_inputs(model.read(frame))
        rows, background, groups = x[:3], x[-2:], rng.integers(-1, 3, x.shape[1])
        network = CoalitionNetwork(model.predictor, groups, np.float64)
        coalitions = rng.random((2, 5, network.group_count)) < 0.5
        is_own = np.dstack([coalitions, np.ones((2, 5), bool)])[:, :, None, groups]
        expected = model.predictor.predict(np.where(is_own, rows, background[:, None, None]).reshape(-1, x.shape[1]))
        actual = network.predict_coalitions(coalitions, *map(network.compute_terms, (background, rows)))
        np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-7, err_msg=str(name))


@pytest.mark.parametrize("targets", [NUMBER, BOUNDED_PAIR, ANGLE])
@pytest.mark.parametrize("input_count", [3, 9])
def test_parts_add_up_to_the_prediction(targets, input_count):
    model, frame = build_model(targets, input_count)
    frame = frame[:40].set_axis(range(100, 140))
    frame.iloc[0, 1] = np.nan
    explained = model.explain(frame)
    assert explained.index.equals(frame.index)
    for name, predicted in zip(targets.names, model.predict(frame).reshape(40, -1).T, strict=True):
        np.testing.assert_allclose(sum_parts(explained, name), predicted, atol=1e-9)
    pd.testing.assert_frame_equal(model.explain(frame[5:7]), explained[5:7], atol=1e-3)


@pytest.mark.parametrize("classes", [("a", "b"), ("a", "b", "c")])
def test_parts_add_up_to_the_probability_of_the_explained_class(classes):
    model, frame = build_model(Targets(("y",), classes))
    explained, probabilities = model.explain(frame[:30]), model.predict_proba(frame[:30])
    assert explained.y_explained_class.tolist() == explained.y_predicted.tolist()
    np.testing.assert_allclose(sum_parts(explained, "y"), probabilities.max(1), atol=1e-12)
    np.testing.assert_allclose(sum_parts(model.explain(frame[:30], "b"), "y"), probabilities[:, 1], atol=1e-12)
    with pytest.raises(structsearch.InputError, match="no class 'd'"):
        model.explain(frame, "d")


def test_the_base_is_near_the_mean_and_an_unused_input_contributes_nothing():
    model, frame = build_model(NUMBER, 3, Network(2, (Block(np.arange(2), np.ones((1, 2)), np.zeros(1), "linear"),)))
    for candidate in (model, replace(model, support=None)):
        explained = candidate.explain(frame)
        assert (explained.y_from_x2 == 0).all()
        np.testing.assert_allclose(explained.y_from_x0, 3 * (frame.x0 - frame.x0.mean()), atol=0.3)


def test_a_model_file_of_format_1_is_explained():
    model = structsearch.load(Path(__file__).parent / "fixtures" / "format1_table.json")
    explained = model.explain([{"kind": "砂", "x": 0.5}, {"kind": "unseen", "x": None}])
    np.testing.assert_allclose(sum_parts(explained, "y"), explained.y_predicted, atol=1e-9)


def test_interactions_have_their_known_strengths():
    # y = 2·x0·x1 + x2·x3 + x4², since (a + b)² − (a − b)² = 4ab. Its variance is 4 + 1 + 2.
    weights = np.array([[1, 1, 0, 0, 0], [1, -1, 0, 0, 0], [0, 0, 1, 1, 0], [0, 0, 1, -1, 0], [0, 0, 0, 0, 1.0]])
    output = Block(np.arange(5, 10), np.array([[0.5, -0.5, 0.25, -0.25, 1]]), np.zeros(1), "linear")
    model, frame = build_model(NUMBER, 5, Network(5, (Block(np.arange(5), weights, np.zeros(5), "square"), output)))
    first, second, *others = rank_interactions(model.schema, model.predictor, frame.to_numpy())
    assert (first.names, second.names) == (("x0", "x1"), ("x2", "x3"))
    np.testing.assert_allclose([first.strength, second.strength], np.array([2, 1]) / 7**0.5, rtol=0.15)
    assert max(other.strength for other in others) < 1e-5


def test_an_estimator_explains_the_columns_of_an_array():
    x = np.random.default_rng(0).normal(size=(60, 2))
    estimator = structsearch.StructSearchRegressor(trials=1, n_jobs=1).fit(x, x @ [2.0, -1.0])
    explained = estimator.explain(x[:5])
    np.testing.assert_allclose(sum_parts(explained, estimator.model_.targets[0]), estimator.predict(x[:5]), atol=1e-9)
