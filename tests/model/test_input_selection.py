"""An input that a model does not read may be absent, and can be removed from its schema."""

import numpy as np
import pandas as pd
import pytest

import structsearch
from structsearch import InputError
from structsearch.data.encoding import Encoding, Feature
from structsearch.data.schema import Column, Schema
from structsearch.data.targets import Targets
from structsearch.model.factory import build_model
from structsearch.model.input_selection import remove_unused_inputs
from structsearch.model.predictor import Predictor
from structsearch.network.network import build_layered_network
from structsearch.preparation.problem import Problem


def make_sum_predictor(column_indices):
    network = build_layered_network(len(column_indices), (), 1).with_parameters(np.ones(len(column_indices) + 1))
    return Predictor(Encoding(tuple(Feature(index, "linear") for index in column_indices)), network, False, "")


@pytest.mark.parametrize("row_count", [1, 100])
def test_an_unused_input_may_be_absent_by_name_but_not_from_an_array(row_count):
    inputs = (Column("kind", ("p", "q")), Column("a", maximum=9.0), Column("b", maximum=9.0))
    model = build_model(Schema(inputs, Targets(("y",), None, (0.0,), (1.0,))), make_sum_predictor([1]))
    records = [{"a": 2.0}] * row_count
    assert model.required_inputs == ["a"]
    assert model.predict(records).tolist() == [3.0] * row_count
    expected = {"a": 2.0, "y_predicted": 3.0, "outside_range": "", "missing_inputs": ""}
    assert model.predictions(pd.DataFrame(records)).to_dict("records") == [expected] * row_count
    assert model.predict_records(records[:1]) == [expected]
    with pytest.raises(InputError, match="'a'"):
        model.predict([{"b": 2.0}] * row_count)
    with pytest.raises(InputError, match="kind, a, b"):
        model.predict(np.ones((row_count, 1)))


def test_a_series_forecasts_the_same_without_its_unused_inputs():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=300), "noise": rng.normal(size=300)})
    frame["rain"] = rng.normal(size=300)
    frame["y"] = frame.rain.shift(1).fillna(0) + 0.1 * rng.normal(size=300)
    study = structsearch.search(frame, target="y", time_column="day", horizon=1, trials=2, jobs=1, strategy="formulas")
    schema = study.best.schema
    derived = [
        index
        for index in range(2, schema.column_count)
        if schema.get_derived_feature(index)[:2] in (("lag", 1), ("past", 0))
    ]
    assert derived
    model = build_model(schema, make_sum_predictor([1, *derived]))
    reduced = remove_unused_inputs(model, Problem.from_dict(study.storage["problem"]).full_dataset)
    assert (model.inputs, reduced.inputs) == (["noise", "rain"], ["rain"])
    frame.loc[295:, "y"] = np.nan
    expected = model.forecast(frame).y_predicted
    for candidate in (model, reduced):
        pd.testing.assert_series_equal(candidate.forecast(frame.drop(columns="noise")).y_predicted, expected)
