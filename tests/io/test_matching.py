"""Names and labels that differ in case or width, and tables from other libraries."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from structsearch.io import read_table
from structsearch.io.column_matching import match_column_names
from structsearch.io.label_matching import match_labels, merge_label_variants
from structsearch.preparation.problem import prepare_problem
from structsearch.settings import Settings


@pytest.mark.parametrize(
    ("requested", "available", "expected"),
    [
        (["age", "p (kPa)"], ["AGE", "P (KPA)"], {"age": "AGE", "p (kPa)": "P (KPA)"}),
        (["Max T"], ["max T", "max t"], {}),
        (["Water T"], ["water T", "water t"], {"Water T": "water T"}),
        (["T", "t"], ["t"], {}),
        (["ph"], ["pH", "PH"], {}),
        (["p (MPa)"], ["p (mPa)"], {}),
    ],
)
def test_a_name_is_matched_only_if_unambiguous(requested, available, expected):
    assert match_column_names(requested, available) == expected


def test_a_label_is_matched_only_if_unambiguous():
    values = pd.Series(["NORTH", "ｎｏｒｔｈ.", "AA", "Aa", "aa", "south", None])
    assert match_labels(values, ["North", "AA", "Aa"]).tolist() == [0, 0, 1, 2, -1, -1, -1]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"North": 20, "north": 2, "NORTH.": 1}, {"North": 23}),
        ({">50K": 6, ">50K.": 4}, {">50K": 10}),
        ({"AA": 10, "Aa": 20, "aa": 1}, {"AA": 10, "Aa": 20, "aa": 1}),
    ],
)
def test_only_rare_spellings_are_merged_for_training(counts, expected):
    table = merge_label_variants(read_table({"x": np.repeat(list(counts), list(counts.values())).tolist()}))
    assert table.frame["x"].value_counts().to_dict() == expected
    assert len(table.notes) == 2


def test_options_in_another_case_select_columns_without_renaming_them():
    index = np.arange(40)
    data = {
        "Load": np.sin(index),
        "Code": index % 3,
        "Note": index % 5,
        "Site": ["north"] * 19 + ["North."] + ["s"] * 20,
    }
    settings = Settings.from_options({"target": "LOAD", "categorical": "code", "ignore": "note", "split": "random"})
    schema = prepare_problem(data, settings, settings.read_options).schema
    assert schema.targets.names == ("Load",)
    assert {column.name: column.categories for column in schema.inputs} == {
        "Code": ("0", "1", "2"),
        "Site": ("north", "s"),
    }


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, lambda frame: pa.table(frame).to_reader()])
def test_an_arrow_stream_is_read_like_a_dataframe(convert):
    frame = pd.DataFrame(
        {
            "x": [1.5, None, 3],
            "count": pd.array([1, None, 2], "Int64"),
            "text": ["a", None, "b"],
            "category": pd.Categorical(["u", None, "v"]),
            "flag": [True, False, True],
            "time": pd.date_range("2020-01-01", periods=3),
        }
    )
    assert read_table(convert(frame)).frame.equals(read_table(frame).frame)
