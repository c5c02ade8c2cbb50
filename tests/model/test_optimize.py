from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from structsearch.data.encoding import Encoding, Feature
from structsearch.data.linear_constraints import find_linear_constraints
from structsearch.data.schema import Column, Schema
from structsearch.data.targets import Targets
from structsearch.errors import InputError
from structsearch.model.intervals import Intervals
from structsearch.model.model import Model
from structsearch.model.predictor import Predictor
from structsearch.network.network import Block, Network

INPUTS = (
    Column("heat", None, 100.0, 200.0, 180.0),
    Column("speed", None, 0.0, 10.0, 9.0),
    Column("bolts", None, 1.0, 400.0, 20.0, is_integer=True),
    Column("alloy", ("a", "b", "c"), 0.0, 2.0, 0.0),
    Column("oiled", None, 0.0, 0.5, 0.0, binary_values=(0.0, 0.5)),
    Column("shift", None, 1.0, 3.0, 2.0),
)


@pytest.fixture(scope="module")
def model():
    """A sum of bumps tanh(u + 1) − tanh(u − 1), each highest at u = 0.

    They lie at heat = 130, along the narrow ridge speed = (heat − 100) / 10, at bolts = 137.3 and at oiled = 0.3.
    Alloy c adds 1, and alloy b takes 1 away.
    """
    features = [Feature(0, "linear", 130, 30), Feature(1, "linear", 3, 1), Feature(2, "linear", 137.3, 50)]
    features += [Feature(4, "linear", 0.3, 1), Feature(3, "level", 1), Feature(3, "level", 2)]
    bumps = np.array([[1.0, 0, 0, 0], [-9, 3, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    hidden = Block(np.arange(4), np.vstack([bumps, bumps]), np.repeat([1.0, -1.0], 4), "tanh")
    output = Block(np.arange(4, 14), np.array([[-1.0, 1, *[1] * 4, *[-1] * 4]]), np.zeros(1), "linear")
    predictor = Predictor(Encoding(tuple(features)), Network(6, (hidden, output)), False, "bumps")
    return Model(Schema(INPUTS, Targets(("yield",), None, (50.0,), (2.0,))), predictor)


def test_a_known_optimum_is_found_among_continuous_integer_binary_and_categorical_inputs(model):
    best = model.optimize(maximize="yield")
    assert best.inputs == pytest.approx(
        {"heat": 130, "speed": 3, "bolts": 137, "alloy": "c", "oiled": 0.5, "shift": 2}, abs=0.01
    )
    assert best.predicted == pytest.approx(model.predict([best.inputs])[0])
    assert (best.at_limit, best.without_effect, best.lower) == ([], ["shift"], None)


def test_fixed_and_bounded_inputs_move_the_optimum(model):
    bounds = {"bolts": (150.5, 1e9), "alloy": ["a", "b"], "oiled": (None, 0.4)}
    best = model.optimize(maximize="yield", fix={"heat": "175", "shift": 3}, bounds=bounds)
    assert best.inputs == pytest.approx(
        {"heat": 175, "speed": 7.5, "bolts": 151, "alloy": "a", "oiled": 0, "shift": 3}, abs=0.001
    )
    assert best.at_limit == ["bolts"]


def test_a_minimum_stays_inside_the_observed_range_and_beats_random_settings(model):
    minimum = model.optimize(minimize="yield")
    assert [minimum.inputs[name] for name in ("heat", "bolts", "alloy", "oiled")] == [200, 400, "b", 0]
    assert {"heat", "bolts"} <= set(minimum.at_limit)
    rng = np.random.default_rng(1)
    random_rows = pd.DataFrame({column.name: rng.uniform(column.minimum, column.maximum, 20_000) for column in INPUTS})
    assert minimum.predicted <= model.predict(random_rows.assign(alloy="b")).min()


def test_with_everything_fixed_it_predicts(model):
    row = {"heat": 150, "speed": 1, "bolts": 2.5, "alloy": "b", "oiled": 0.5, "shift": 1}
    best = model.optimize(maximize="yield", fix=row)
    assert (best.inputs, best.predicted) == (row, pytest.approx(model.predict([row])[0]))


def test_the_interval_is_the_one_that_predict_gives(model):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.uniform(column.minimum, column.maximum, 200).round() for column in INPUTS])
    noise = rng.normal(0, 0.1, (200, 1))
    intervals = Intervals.fit(x, [0, 1], [0, 0, 0, 3, 0, 0], model.predictor.predict(x), noise, np.arange(200))
    calibrated = replace(model, intervals=intervals)
    best = calibrated.optimize(maximize="yield", interval=0.8)
    row = calibrated.predictions([best.inputs], interval=0.8).iloc[0]
    assert (best.lower, best.upper) == pytest.approx((row["yield_lower"], row["yield_upper"]))
    assert row["outside_range"] == ""


def test_the_probability_of_a_class_can_be_the_goal(model):
    schema = replace(model.schema, targets=Targets(("weld",), ("cracked", "sound")))
    classifier = Model(schema, replace(model.predictor, is_classification=True))
    best = classifier.optimize(minimize="weld=cracked")
    assert (best.inputs["heat"], best.inputs["alloy"]) == (pytest.approx(130, abs=0.1), "c")
    assert [best.predicted, best.others["weld=sound"]] == pytest.approx(classifier.predict_proba([best.inputs])[0])
    with pytest.raises(InputError, match="weld=sound"):
        classifier.optimize(maximize="weld")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"maximize": None}, "at least one target"),
        ({"minimize": "yield"}, "two goals"),
        ({"maximize": "yeild"}, "Did you mean 'yield'"),
        ({"fix": {"Heat": 150}}, "Did you mean 'heat'"),
        ({"fix": {"heat": 250}}, "'heat' cannot be fixed at 250: training saw 100 to 200"),
        ({"fix": {"heat": "nan"}}, "'heat' takes a number"),
        ({"fix": {"alloy": "d"}}, "no category 'd' in 'alloy'"),
        ({"fix": {"heat": 150}, "bounds": {"heat": (0, 160)}}, "both fixed and bounded"),
        ({"bounds": {"heat": (300, None)}}, "'heat' leave it no value"),
        ({"bounds": {"bolts": (2.2, 2.8)}}, "in whole numbers"),
        ({"bounds": {"heat": 150}}, "a low and a high value"),
        ({"bounds": {"alloy": []}}, "none of its categories"),
        ({"interval": 90}, "`interval`"),
    ],
)
def test_an_invalid_request_gets_an_error_that_names_it(arguments, message, model):
    with pytest.raises(InputError, match=message):
        model.optimize(**({"maximize": "yield"} | arguments))


def build_mixture_model(is_integer):
    """Three parts that add up to 100, each between 10 and 70. Every part helps: the first most, the last least."""
    x = 10 + 70 * np.random.default_rng(0).dirichlet([1, 1, 1], 300)
    inputs = tuple(Column(name, None, 10.0, 70.0, 33.0, is_integer=is_integer) for name in ("resin", "fibre", "filler"))
    encoding = Encoding(tuple(Feature(index, "linear", 0, 100) for index in range(3)))
    network = Network(3, (Block(np.arange(3), np.array([[3.0, 2.0, 1.0]]), np.zeros(1), "linear"),))
    targets = Targets(("strength",), None, (0.0,), (100.0,), ((130.0, 270.0),))
    schema = Schema(inputs, targets, linear_constraints=find_linear_constraints(x, [0, 1, 2]))
    return Model(schema, Predictor(encoding, network, False, "3-1"))


@pytest.mark.parametrize("is_integer", [False, True])
def test_the_parts_of_a_mixture_still_add_up(is_integer):
    best = build_mixture_model(is_integer).optimize(maximize="strength")
    assert best.inputs == pytest.approx({"resin": 70, "fibre": 20, "filler": 10}, abs=1e-4)
    assert best.warnings == []
    fixed = build_mixture_model(is_integer).optimize(minimize="strength", fix={"filler": 25})
    assert fixed.inputs == pytest.approx({"resin": 10, "fibre": 65, "filler": 25}, abs=1e-4)


def test_a_request_that_violates_a_data_constraint_has_warnings():
    independent = build_mixture_model(False).optimize(maximize="strength", independent=True)
    assert list(independent.inputs.values()) == [70, 70, 70]
    assert ["combines" in independent.warnings[0], "130 to 270" in independent.warnings[1]] == [True, True]
    infeasible = build_mixture_model(False).optimize(maximize="strength", fix={"resin": 60, "fibre": 60})
    assert infeasible.inputs["filler"] == pytest.approx(10, abs=1e-4)
    assert "combines" in infeasible.warnings[0]
