"""Irregular user tables, through the command line."""

import io
import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import structsearch
from structsearch.cli import main

SMALL_SEARCH_OPTIONS = ("--jobs", 1, "--trials", 3, "--holdout", 0.2, "--max-weights", 60)


def invoke_cli(*arguments, exit_code=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == exit_code, result.stderr
    return result


class SearchOutput(NamedTuple):
    stdout: str
    stderr: str
    summary: dict
    rows: pd.DataFrame
    model_file: object

    @property
    def model(self):
        return structsearch.load(self.model_file)

    def predict(self, frame, exit_code=0):
        path = self.model_file.with_name("new.csv")
        frame.to_csv(path, index=False)
        result = invoke_cli("predict", self.model_file, path, exit_code=exit_code)
        return result.stderr if exit_code else pd.read_csv(io.StringIO(result.stdout))


@pytest.fixture(scope="module")
def search_table(tmp_path_factory):
    """Searches a frame or a file's bytes. With `expect_error`, returns the error message instead."""

    def run_search(table, *options, expect_error=False):
        directory = tmp_path_factory.mktemp("case")
        path, storage = directory / "lab.csv", ("--storage", directory / "studies.db")
        path.write_bytes(table if isinstance(table, bytes) else table.to_csv(index=False).encode())
        result = invoke_cli("run", path, *SMALL_SEARCH_OPTIONS, *options, *storage, exit_code=2 if expect_error else 0)
        if expect_error:
            return result.stderr
        structsearch.load_study("lab", storage=str(storage[1])).export(directory / "model.json")
        summary = json.loads(invoke_cli("show", "--json", *storage).stdout)
        rows = pd.read_csv(io.StringIO(invoke_cli("show", "--rows", *storage).stdout))
        return SearchOutput(result.stdout, result.stderr, summary, rows, directory / "model.json")

    return run_search


def make_measurements(row_count=80):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=row_count).round(4), "b": rng.uniform(500, 5000, row_count).round(2)})
    frame["rock"] = rng.choice(["clay", "sand", "béton"], row_count)
    frame["y"] = (3 * frame.a + frame.b / 1000 + 2 * (frame.rock == "sand") + rng.normal(0, 0.3, row_count)).round(3)
    return frame


@pytest.fixture(scope="module")
def messy_search(search_table):
    frame = make_measurements()
    frame.loc[::9, "a"] = np.nan
    frame.loc[[3, 4], "y"] = np.nan
    frame = frame.assign(half=[np.nan] + [0.5] * 79, nothing=np.nan, n=range(80), tag=[f"S{n}" for n in range(80)])
    return search_table(frame, "--target", "y")


def test_constant_empty_and_id_columns_are_reported_and_excluded(messy_search):
    reasons = {name: reason.split(":")[0] for name, reason in messy_search.summary["ignored"].items()}
    assert reasons == {"half": "constant", "nothing": "empty", "n": "an ID", "tag": "an ID"}
    assert messy_search.summary["inputs"] == ["a", "b", "rock"]
    assert all(f"'{name}'" in messy_search.stderr for name in reasons)
    assert np.isfinite(messy_search.rows["predicted"]).all()


def test_what_was_read_is_printed(messy_search):
    assert "80 rows × 8 columns" in messy_search.stderr
    assert "2 rows without a target" in messy_search.stderr
    assert "away" not in messy_search.stderr


def test_an_unseen_category_gets_a_prediction_and_is_flagged(messy_search):
    predictions = messy_search.predict(pd.DataFrame({"a": 0.0, "b": 2000.0, "rock": ["basalt", "clay", "NA"]}))
    assert np.isfinite(predictions["y_predicted"]).all()
    assert predictions["outside_range"].fillna("").tolist() == ["rock", "", ""]


def test_columns_are_found_by_name(messy_search):
    frame = make_measurements(10)
    expected = messy_search.predict(frame)["y_predicted"]
    assert messy_search.predict(frame.iloc[:, ::-1].assign(more="x"))["y_predicted"].equals(expected)
    assert "no column 'b'" in messy_search.predict(frame.drop(columns="b"), exit_code=2)


@pytest.mark.parametrize("column", ["a", "b", "rock"])
def test_a_missing_value_changes_no_other_rows_prediction(messy_search, column):
    frame = make_measurements(10)
    before = messy_search.predict(frame)["y_predicted"]
    frame.loc[0, column] = np.nan
    after = messy_search.predict(frame)["y_predicted"]
    assert after[1:].equals(before[1:])
    np.testing.assert_allclose(messy_search.model.predict(frame.head(1)), after[:1], rtol=1e-12, equal_nan=False)


def test_a_copy_of_the_target_is_reported_as_a_leak(search_table):
    frame = make_measurements()
    assert (
        "'fahrenheit' gives the target 'y' away"
        in search_table(frame.assign(fahrenheit=32 + 1.8 * frame.y), "--target", "y").stderr
    )


def test_text_classes_come_back_as_written_and_rare_ones_are_kept(search_table):
    frame = make_measurements()
    frame["y"] = np.where(frame.a > 0, "正常", "None")
    frame.loc[[5], "y"], frame.loc[[6, 7], "y"] = "007", "fissuré"
    study = search_table(frame, "--target", "y")
    assert study.model.classes == ["007", "None", "fissuré", "正常"]
    assert study.model.predict(pd.DataFrame({"a": [2, -2], "b": 2000, "rock": "clay"})).tolist() == ["正常", "None"]
    assert study.predict(frame).query("a > 1")["y_predicted"].mode()[0] == "正常"


def test_a_rare_one_among_zeros_is_a_class_on_both_sides_of_the_split(search_table):
    frame = make_measurements(500)
    frame["y"] = (frame.a.rank() > 490).astype(int)
    study = search_table(frame, "--target", "y")
    assert study.summary["task"] == "classification"
    assert study.rows.query("observed == 1")["role"].eq("test").sum() == 2
    assert list(study.summary["best"]["test"]["recall"]) == ["0", "1"]
    assert "recall" in study.stdout.lower()
    assert "always" in study.stdout.lower()


def test_targets_on_very_different_scales_are_all_fitted(search_table):
    frame = make_measurements().assign(tiny=lambda f: f.a * 1e-6 + f.b * 1e-9, huge=lambda f: f.b * 1e6 - f.a * 1e9)
    study = search_table(frame, "--target", "tiny", "--target", "huge", "--ignore", "y")
    errors = study.model.predict(frame) - frame[["tiny", "huge"]]
    assert (np.sqrt((errors**2).mean()) < 0.05 * frame[["tiny", "huge"]].std()).all()


@pytest.mark.parametrize("column", ["a", "y"])
def test_a_detection_limit_among_numbers_is_an_error_that_names_the_cell(search_table, column):
    frame = make_measurements().astype(object)
    frame.loc[5, column] = "<0.1"
    assert f"Column '{column}' of lab.csv, row 7: '<0.1'" in search_table(frame, "--target", "y", expect_error=True)


def test_ambiguous_dates_name_the_option(search_table):
    frame = make_measurements().assign(day=[f"{1 + n % 12:02}/{1 + n // 12:02}/2020" for n in range(80)])
    assert "--date-order dmy" in search_table(frame, "--target", "y", "--time-column", "day", expect_error=True)


def test_groups_stay_together_and_columns_are_used_as_asked(search_table):
    frame = make_measurements().assign(batch=[f"{n // 5}" if n < 75 else "14a" for n in range(80)], n=range(80))
    frame["mix"] = ["n/a", *(np.arange(79) % 3 * 5)]
    options = ("--group", "batch", "--categorical", "mix", "--input", "mix", "--input", "a", "--input", "n")
    study = search_table(frame, "--target", "y", *options)
    assert study.summary["inputs"] == ["a", "n", "mix"]
    assert study.model.schema.inputs[2].categories == ("0", "5", "10")
    is_test = study.rows.sort_values("row")["role"].eq("test").to_numpy().reshape(16, 5)
    assert is_test.any()
    assert (is_test.all(1) == is_test.any(1)).all()


def test_an_ignored_column_may_hold_anything(search_table):
    frame = make_measurements().astype(object)
    frame.loc[5, "b"] = "<0.1"
    assert search_table(frame, "--target", "y", "--ignore", "b").summary["inputs"] == ["a", "rock"]


@pytest.mark.parametrize("option", ["--target", "--input", "--ignore", "--categorical", "--group"])
def test_a_misspelled_column_is_named_with_the_nearest(search_table, option):
    message = search_table(make_measurements(), "--target", "y", option, "Rocks", expect_error=True)
    assert "'Rocks'" in message
    assert "Did you mean 'rock'" in message


TABLE = make_measurements(40).assign(b=lambda f: f.b.mask(f.index == 2), y=lambda f: f.y / 3)


def format_with_title():
    header, rows = TABLE.to_csv(index=False, na_rep="n/a").split("\n", 1)
    return f"沉降观测\n\n{header}\nmm,kN,,mm\n{rows}\n".replace("\n", ",\n")


def encode_with_thousands_separators():
    frame = TABLE.assign(b=TABLE.b.map("{:,}".format, na_action="ignore"))
    return frame.to_csv(index=False, sep="\t").encode("utf-16")


FILE_FORMATS = {
    "title, units, n/a and trailing commas": lambda: format_with_title().encode(),
    "UTF-16, tabs and thousands separators": encode_with_thousands_separators,
    "Windows-1252, semicolons and decimal commas": lambda: TABLE.to_csv(index=False, sep=";", decimal=",").encode(
        "cp1252"
    ),
    "BOM and aligned spaces": lambda: TABLE.to_string(index=False, float_format=str).encode("utf-8-sig"),
    "Parquet": TABLE.to_parquet,
}


@pytest.fixture(scope="module")
def csv_search(search_table):
    return search_table(TABLE, "--target", "y")


@pytest.mark.parametrize("file_format", FILE_FORMATS)
def test_the_same_table_in_another_format_gives_the_same_model(search_table, csv_search, file_format):
    study = search_table(FILE_FORMATS[file_format](), "--target", "y")
    assert study.summary["best"]["E"] == csv_search.summary["best"]["E"]
    np.testing.assert_array_equal(study.model.predict(TABLE), csv_search.model.predict(TABLE))


def test_gbk_with_too_few_letters_gets_a_note_and_the_option_gives_the_same_model(search_table, csv_search):
    content = format_with_title().encode("gbk")
    detected = search_table(content, "--target", "y")
    assert "if the letters are wrong, give --encoding" in " ".join(detected.stderr.split())
    assert detected.summary["best"]["E"] == csv_search.summary["best"]["E"]
    specified = search_table(content, "--target", "y", "--encoding", "gbk")
    np.testing.assert_array_equal(specified.model.predict(TABLE), csv_search.model.predict(TABLE))


def test_a_workbook_gives_the_same_model_as_its_text(search_table):
    frame, content = make_measurements(40), io.BytesIO()
    frame.to_excel(content, index=False, startrow=2, startcol=1)
    workbook_search, csv_search = (
        search_table(content.getvalue(), "--target", "y"),
        search_table(frame, "--target", "y"),
    )
    np.testing.assert_array_equal(workbook_search.model.predict(frame), csv_search.model.predict(frame))
