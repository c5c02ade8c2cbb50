"""Every attribute is stored, under the key that format 1 gave it."""

from dataclasses import fields

import numpy as np
import pytest

from structsearch.data.schema import COLUMN_KEYS, Column, Schema
from structsearch.data.targets import TARGETS_KEYS, Targets
from structsearch.preparation.problem import Problem, prepare_problem
from structsearch.settings import Settings
from tests.data.generated_tables import make_specimens

FORMAT_1_COLUMN = {
    "name": "a",
    "levels": None,
    "low": 1.0,
    "high": 5.0,
    "typical": 5.0,
    "unit": "mm",
    "mean": 4.0,
    "spread": 1.7,
    "whole": True,
    "choices": [1.0, 5.0],
}
FORMAT_1_TARGETS = {"names": ["y"], "classes": None, "centres": [2.0], "scales": [3.0], "ranges": [[0.0, 9.0]]}


@pytest.mark.parametrize(("record_type", "keys"), [(Column, COLUMN_KEYS), (Targets, TARGETS_KEYS)])
def test_every_field_has_a_stored_key(record_type, keys):
    assert list(keys) == [field.name for field in fields(record_type)]


def test_a_format_1_schema_is_read_into_the_right_attributes():
    schema = Schema.from_dict(
        {"inputs": [FORMAT_1_COLUMN], "targets": FORMAT_1_TARGETS, "history": None, "relations": [[[1.0], 0.0, 6.0]]}
    )
    expected_column = Column("a", unit="mm").with_statistics(np.array([1.0, 5.0, 5.0, 5.0]))
    assert schema.inputs[0].std == 1.7
    assert schema.inputs[0].to_dict() == expected_column.to_dict() | {"spread": 1.7}
    assert schema.targets.unscale_outputs(np.array([[1.0]])).item() == 5
    assert schema.linear_constraints[0].high == 6


def test_a_problem_survives_a_round_trip():
    settings = Settings(target=("y",))
    table = make_specimens(np.random.default_rng(0), label="S{}".format)
    document = prepare_problem(table, settings, settings.read_options).to_dict()
    assert document["split"]["kind"] == "group"
    assert list(document["ignored"]) == ["tag"]
    np.testing.assert_equal(Problem.from_dict(document).to_dict(), document)
