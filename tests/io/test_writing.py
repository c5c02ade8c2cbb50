import csv
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from structsearch.io import read_table
from structsearch.io.csv_format import CsvFormat
from structsearch.io.writing import encode_csv


def write_and_parse(frame):
    return list(csv.reader(io.StringIO(encode_csv(frame).decode(), newline="")))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.text('a水 ,"\r\n0'), st.floats(allow_nan=False, allow_infinity=False)), min_size=1))
def test_text_and_numbers_round_trip_exactly(rows):
    header, *parsed_rows = write_and_parse(pd.DataFrame(rows, columns=["a,b", "x"]))
    assert header == ["a,b", "x"]
    assert [(text, float(number)) for text, number in parsed_rows] == rows


FORMULAS = ["=1+1", "@SUM(A1)", "-2+cmd|' /C calc'!A0", " =A1", "+ve", "-2+3", "-2,5+3", "-A1"]
LITERALS = ["-", "--", "-1.5", "-1,5", "+1e-3", "-7.1%", "-12.5 mm", "<=50K", "007", "a(b)", "a-b", "a;-5"]


def test_only_text_that_a_spreadsheet_would_evaluate_is_escaped():
    parsed_rows = write_and_parse(pd.DataFrame({"=name": FORMULAS + LITERALS, "empty": np.nan}))
    assert [row[0] for row in parsed_rows] == ["'=name", *(f"'{text}" for text in FORMULAS), *LITERALS]


@pytest.mark.parametrize("delimiter", ",;\t")
@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text('a=+;,\t\n"', min_size=1, max_size=6))
def test_no_cell_is_a_formula_under_any_list_separator(delimiter, text):
    content = encode_csv(pd.DataFrame({"x": [1], "text": [f"{text}=a"], "y": [2]}), CsvFormat(delimiter)).decode()
    for list_separator in ",;\t":
        for row in csv.reader(io.StringIO(content, newline=""), delimiter=list_separator):
            assert not any(re.match("[=+]+a", cell) for cell in row)


def test_escaped_text_is_read_back(tmp_path):
    frame = pd.DataFrame({"+x": [1.5, 2.5, 3.5, 4.5], "result": ["+ve", "-ve", "a;=1+1;b", "=1+1"]})
    (tmp_path / "out.csv").write_bytes(encode_csv(frame))
    assert read_table(tmp_path / "out.csv").frame.equals(frame)


def test_a_first_column_named_id_is_not_the_sylk_signature():
    assert encode_csv(pd.DataFrame({"ID": [1], "IDs": [2]})) == b'"ID",IDs\n1,2\n'


def test_every_kind_of_column_gets_the_decimal_comma():
    frame = pd.DataFrame({"x": [0.5, np.nan], "mixed": pd.Series(["1,5", 2.5], dtype=object), "text": ["a.b", "c;d"]})
    assert encode_csv(frame, CsvFormat(";", ",")) == b'x;mixed;text\n0,5;1,5;a.b\n;2,5;"c;d"\n'
