import numpy as np
import pandas as pd
import pytest

from structsearch.errors import InputError

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " 2.5 ", "+3", "1e-3", ".5", "1.5D+02"], [1, 2.5, 3, 0.001, 0.5, 150]),
        (["1,234.5", "12,345,678"], [1234.5, 12345678]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1\xa0234,5", "2 000"], [1234.5, 2000]),
        (["1'234.5", "2"], [1234.5, 2]),
        (["１２．５", "−3", "－４", "5.5-"], [12.5, -3, -4, -5.5]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1", "n/a", "—", "#DIV/0!", "缺测", "", "NaN"], [1, NAN, NAN, NAN, NAN, NAN, NAN]),
        (["(1,234.5)", "2", "(3)"], [-1234.5, 2, -3]),
        (["7.1%", "100%"], [0.071, 1]),
        (["12.5 mm", "3mm"], [12.5, 3]),
        (["$1,200.50", "$3"], [1200.5, 3]),
        (["08:30", "10:15:36"], [8.5, 10.26]),
        (["", "NA"], [NAN, NAN]),
    ],
)
def test_number_formats_are_parsed(read_column, cells, expected):
    table = read_column(cells)
    np.testing.assert_array_equal(table.frame["x"].to_numpy(), np.array(expected, float), strict=True)


def test_a_fraction_after_many_integers_is_not_rounded(read_column):
    assert read_column([*["3"] * 40_000, "2.6"]).frame["x"].iloc[-1] == 2.6


@pytest.mark.parametrize("invalid_cell", ["<0.1", "about 3", "未检出", "10²", "1.2.3", "3 cm", "inf", "-1e999", "2,5"])
def test_invalid_text_in_a_numeric_column_is_reported_with_its_location(read_column, invalid_cell):
    table = read_column(["1.5", "2.5", invalid_cell, "4.5"])
    table.require_columns(["n"])
    with pytest.raises(InputError) as error:
        table.require_columns(["x"])
    assert f"Column 'x' of lab.csv, row 4: '{invalid_cell}'" in str(error.value)
    assert table.frame["x"].tolist() == ["1.5", "2.5", invalid_cell, "4.5"]


@pytest.mark.parametrize("cells", [["<0.1"] * 9 + ["0.4"], ["1.5 mm", "2 cm", "3.5 mm"], ["1.5", "2.5", "x"] * 2000])
def test_measurements_never_become_categories_silently(read_column, cells):
    assert "x" in read_column(cells).column_errors


@pytest.mark.parametrize(
    "cells",
    [
        ["1A", "2A", "3A"],
        ["1号", "2号", "3号"],
        ["1:20", "1:30"],
        ["(1)", "(2)"],
        ["a", "b", "c", "1"],
        ["<5", "5-10", ">10"],
        ["1.2.3"],
    ],
)
def test_labels_with_digits_stay_labels(read_column, cells):
    table = read_column(cells)
    assert (table.frame["x"].tolist(), table.column_errors) == (cells, {})


@pytest.mark.parametrize(("cell", "delimiter"), [("1,234", "\t"), ("1.234", ";")])
def test_an_ambiguous_decimal_mark_requires_the_option(read_column, cell, delimiter):
    assert "--decimal" in read_column([cell, "5"], delimiter=delimiter).column_errors["x"]
    assert read_column([cell, "5"], delimiter=delimiter, decimal=cell[1]).frame["x"][0] == 1.234
    assert read_column([cell, "5"], delimiter=delimiter, decimal=",."[cell[1] == ","]).frame["x"][0] == 1234


def test_other_columns_determine_the_decimal_mark(read_content):
    assert read_content("a;b\n1.234;0,5\n2.000;1,5\n").frame["a"].tolist() == [1234, 2000]
    assert read_content("a;b\n1.234;0.5\n2.000;1.5\n").frame["a"].tolist() == [1.234, 2]
    assert read_content('a,b\n"1,234",0.5\n').frame["a"].tolist() == [1234]


def test_missing_tokens_remain_labels_in_a_label_column(read_column):
    table = read_column(["None", "minor", "NA", "-", "", "#N/A"])
    assert table.frame["x"].fillna("missing").tolist() == ["None", "minor", "NA", "-", "missing", "missing"]
    assert any("'NA' is kept as a label" in note for note in table.notes)


def test_na_in_a_numeric_column_makes_it_missing_in_label_columns(read_content):
    content = "kind,x\nNA,1.5\na,NA\n"
    assert read_content(content).frame["kind"].isna().tolist() == [True, False]
    assert read_content(content, label_columns=["kind"]).frame["kind"].tolist() == ["NA", "a"]


def test_brackets_beside_minus_signs_are_not_read_as_negative(read_column):
    assert "row 3: '(3.2)'" in read_column(["-1.5", "(3.2)", "4"]).column_errors["x"]


def test_label_columns_keep_their_text(read_column):
    cells = ["007", "12345678901234567891", "1.10", "None", "2020/1/2"]
    assert read_column(cells, label_columns=["x", "absent"]).frame["x"].tolist() == cells


def test_number_labels_do_not_depend_on_the_decimal_mark(read_content):
    assert read_content("a;b\n0,5;1,5\n1,0;2,5\n", label_columns=["a"]).frame["a"].tolist() == ["0.5", "1"]


def test_declared_numeric_columns_are_never_labels_or_dates(read_content):
    table = read_content("a,b,date,c\noops,,20200304,TRUE\n", numeric_columns=["a", "b", "date", "c"])
    assert list(table.column_errors) == ["a"]
    assert "row 2: 'oops'" in table.column_errors["a"]
    np.testing.assert_array_equal(table.frame[["b", "date", "c"]], [[NAN, 20200304, 1]])


def test_a_requested_name_matches_in_another_width_or_case(read_content):
    table = read_content("温度（℃）,T,Water Level\n1,2,3\n", numeric_columns=["温度(℃)", "t", "water_level"])
    assert list(table.frame) == ["温度(℃)", "t", "water_level"]


def test_a_missing_column_error_suggests_the_closest_name(read_content):
    with pytest.raises(InputError, match=r"no column 'Depth' in lab.csv. Did you mean 'depth'"):
        read_content("depth,b\n1,2\n").require_columns(["Depth"])


def test_the_original_has_the_cells_as_written(read_content):
    original = read_content(
        "Title\nid,day,x\n007,4.3.2020,1.50\n\n12345678901234567891,5.3.2020,2\n"
    ).load_original_frame()
    assert original.to_csv(index=False, lineterminator="\n") == (
        "id,day,x\n007,4.3.2020,1.50\n12345678901234567891,5.3.2020,2\n"
    )


@pytest.mark.parametrize(
    "cell",
    [
        *("2020-03-14", "2020/3/14", "2020.03.14", "2020年3月14日", "２０２０年３月１４日", "14/03/2020", "3/14/2020"),
        *("14.03.2020", "14 Mar 2020", "14-MAR-20", "March 14th, 2020", "Sat, 14 Mar 2020", "20200314", "43904"),
        *("2020-03-13 24:00", "2020-03-14T08:00:00+08:00", "3/14/2020 12:00 AM", "2020年3月14日0时", "1584144000"),
        "2020年3月14日 星期六",
    ],
)
def test_a_date_is_the_same_in_every_format(read_column, cell):
    dates = read_column([cell, ""], name="date").frame["date"]
    assert dates.dtype == "datetime64[us]"
    assert dates[0] == pd.Timestamp("2020-03-14")
    assert pd.isna(dates[1])


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2020/3/4 下午 2:05:09", "2020-03-04 14:05:09"),
        ("2020年3月4日14时5分", "2020-03-04 14:05"),
        ("13/3/2020 2:05:09.25 pm", "2020-03-13 14:05:09.25"),
        ("2020年3月", "2020-03-01"),
        ("2020-03", "2020-03-01"),
        ("03.04.2020", "2020-04-03"),
    ],
)
def test_times_and_months_are_read(read_column, cell, expected):
    assert read_column([cell]).frame["x"][0] == pd.Timestamp(expected)


def test_ambiguous_dates_need_the_option(read_column):
    cells = ["03/04/2020", "05/04/2020"]
    message = read_column(cells).column_errors["x"]
    assert "row 2: '03/04/2020'" in message
    assert "--date-order dmy or --date-order mdy" in message
    assert read_column(cells, date_order="dmy").frame["x"][0] == pd.Timestamp("2020-04-03")
    assert read_column(cells, date_order="mdy").frame["x"][0] == pd.Timestamp("2020-03-04")


def test_one_day_above_12_determines_the_date_order(read_column):
    assert read_column(["03/04/2020"] * 3000 + ["13/04/2020"]).frame["x"][0] == pd.Timestamp("2020-04-03")


@pytest.mark.parametrize("invalid_cell", ["2020-02-30", "soon", "04/13/2020"])
def test_an_invalid_date_is_reported_with_its_row(read_column, invalid_cell):
    assert f"row 4: '{invalid_cell}'" in read_column(["13/04/2020", "14/04/2020", invalid_cell]).column_errors["x"]


def test_day_numbers_under_a_time_of_observation_are_dates(read_column):
    assert read_column(["43904.5"], name="观测时间").frame["观测时间"][0] == pd.Timestamp("2020-03-14 12:00")


def test_numbers_in_the_range_of_dates_stay_numbers_under_another_name(read_content):
    frame = read_content("load,time,update\n20200314,43904,43904\n").frame
    assert frame.to_numpy().tolist() == [[20200314, 43904, 43904]]
