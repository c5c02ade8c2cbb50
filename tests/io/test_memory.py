import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from structsearch.errors import InputError
from structsearch.io import encode_small_input, list_categories, read_table, to_labels


def test_columns_of_every_type_become_numbers_dates_or_text():
    frame = pd.DataFrame(
        {
            0: pd.array([1, None], "Int64"),
            "strings": pd.Series(["1.5", None], dtype=object),
            "mixed": [1.234, "2,5"],
            "decimals": [Decimal("0.1"), None],
            "flag": pd.array([True, None], "boolean"),
            "kind": pd.Categorical(["a", None]),
            "day": [datetime.date(2020, 3, 4), None],
            "zoned": pd.to_datetime(["2020-03-04 08:00+08:00", None]),
            "wait": pd.to_timedelta(["90min", None]),
            "arrow": pd.array([2.5, None], "float64[pyarrow]"),
        }
    ).set_axis([9, 9])
    original = frame.copy()
    table = read_table(frame)
    day = pd.Timestamp("2020-03-04")
    assert table.frame.iloc[0].tolist() == [1, 1.5, 1.234, 0.1, "True", "a", day, day, 1.5, 2.5]
    assert table.frame.iloc[1].dropna().to_dict() == {"mixed": 2.5}
    assert (table.frame.columns[0], table.frame.index.tolist()) == ("0", [0, 1])
    pd.testing.assert_frame_equal(frame, original)


@pytest.mark.parametrize("extra_columns", [{}, {"kind": "a"}])
def test_the_result_shares_no_memory_with_the_source_frame(extra_columns):
    frame = pd.DataFrame({"a": [1.0, 2.0], **extra_columns})
    table = read_table(frame)
    table.frame.loc[0, "a"] = 9
    frame.loc[1, "a"] = 5
    assert (frame["a"].tolist(), table.frame["a"].tolist()) == ([1, 5], [9, 2])


@pytest.mark.parametrize(
    "source",
    [{"a": [1], "b": ["x"]}, {"a": 1, "b": "x"}, [{"a": 1, "b": "x"}], {"a": pd.Series([1], [5]), "b": ("x",)}],
)
def test_mappings_and_rows_are_tables(source):
    assert read_table(source).frame.to_dict("list") == {"a": [1], "b": ["x"]}


CODES_BY_COLUMN = {"a": None, "kind": {"x": 0, "2": 1}}


@pytest.mark.parametrize("convert", [list, pd.DataFrame])
def test_the_fast_path_encodes_rows_as_a_matrix(convert):
    rows = [{"kind": "x", "a": 1, "more": "?"}, {"kind": 2.0, "a": None}, {"kind": None, "a": 2.5}]
    np.testing.assert_array_equal(
        encode_small_input(convert(rows), CODES_BY_COLUMN), [[1, 0], [np.nan, 1], [2.5, np.nan]]
    )


@pytest.mark.parametrize("row", [{"a": np.inf}, {"a": "1,5"}, {"a": 10**400}, {"a": [1]}, {"kind": "new"}])
def test_the_fast_path_returns_none_for_a_row_that_needs_parsing(row):
    assert encode_small_input({"a": 1, "kind": "x"}, CODES_BY_COLUMN).tolist() == [[1, 0]]
    assert encode_small_input({"a": 1, "kind": "x"} | row, CODES_BY_COLUMN) is None


def test_the_fast_path_matches_array_columns_by_position():
    assert encode_small_input(np.array([[1.5, 2.0]]), CODES_BY_COLUMN).tolist() == [[1.5, 1]]
    assert encode_small_input(np.ones((1, 3)), CODES_BY_COLUMN) is None


def test_no_row_is_dropped():
    assert len(read_table([{"a": "Total"}, {}, {"a": None}]).frame) == 3
    assert read_table(pd.DataFrame({"a": [], "b": pd.array([], "str")})).frame.shape == (0, 2)


def test_long_integers_beside_a_missing_value_keep_their_digits():
    table = read_table({"id": [2**60 + 1, None]}, label_columns=["id"])
    assert table.frame["id"][0] == str(2**60 + 1)
    assert table.load_original_frame()["id"][0] == 2**60 + 1


@pytest.mark.parametrize("cell", [np.inf, pytest.param(10**400, id="huge"), [1, 2], {"b": 1}, "oops", 1j])
def test_a_cell_that_is_not_a_finite_number_is_reported(cell):
    assert "Column 'a' of the table, row 2" in read_table({"a": [1.0, cell]}, numeric_columns=["a"]).column_errors["a"]


@pytest.mark.parametrize("source", [{"a": [1, 2], "b": [1]}, [[1, 2]], 5, {"a": np.zeros((2, 2))}])
def test_a_source_that_is_not_a_table_is_rejected(source):
    with pytest.raises(InputError):
        read_table(source)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1.0, 2.5, np.nan], ["1", "2.5", None]),
        ([1, 2], ["1", "2"]),
        (["1", "1.0", " 007 ", "", None, "None"], ["1", "1", "007", None, None, "None"]),
        ([True, False], ["True", "False"]),
        (["TRUE", "false"], ["True", "False"]),
        ([True, 1, 1.0, "1", pd.NA], ["True", "1", "1", "1", None]),
        (["e\u0301", "é", "砂岩（Ａ）"], ["é", "é", "砂岩（Ａ）"]),
        (pd.Categorical([2.0, None]), ["2", None]),
        (pd.to_datetime(["2020-03-04", None]), ["2020-03-04", None]),
        ([None, None], [None, None]),
    ],
)
def test_equal_values_have_one_canonical_label(values, expected):
    assert to_labels(pd.Series(values)).tolist() == expected


def test_a_missing_token_is_a_category_except_among_numeric_codes():
    assert list_categories(pd.Series(["minor", "None", None, "minor"])) == ("None", "minor")
    assert list_categories(pd.Series(["10", "n/a", 2.0])) == ("2", "10")
