"""The predict and forecast commands, on the model files in the serialization tests' fixtures."""

import codecs
import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from structsearch.cli import main

FIXTURES = Path(__file__).parents[1] / "model" / "fixtures"
TABLE_MODEL, SERIES_MODEL = (str(FIXTURES / f"format1_{name}.json") for name in ("table", "series"))


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def table_path(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("code,kind,x,y,remark\n007,砂,0.50,1.0,=1+1\n008,peat,9,,fine\n", encoding="utf-8")
    return path


def test_the_input_comes_back_as_written_with_the_predictions_after_it(table_path):
    result = invoke("predict", TABLE_MODEL, table_path, "--interval", 0.9)
    header, first, second = (line.split(",") for line in result.stdout.splitlines()[:3])
    assert header[5:] == ["y_predicted", "y_lower", "y_upper", "y_abnormal", "outside_range", "missing_inputs"]
    assert first[:5] == ["007", "砂", "0.50", "1.0", "'=1+1"]
    assert float(first[6]) < float(first[5]) < float(first[7])
    assert second[8:] == ["", '"x', ' kind"', ""]
    assert "outside the data trained on" in result.stderr


def test_a_file_with_chinese_text_is_marked_for_excel(table_path, tmp_path):
    assert invoke("predict", TABLE_MODEL, table_path, "-o", tmp_path / "out.csv").exit_code == 0
    assert (tmp_path / "out.csv").read_bytes() == codecs.BOM_UTF8 + invoke(
        "predict", TABLE_MODEL, table_path
    ).stdout_bytes


@pytest.mark.parametrize(
    ("delimiter", "decimal", "encoding"),
    [(";", ",", "utf-8"), (";", ".", "utf-8"), ("\t", ",", "utf-16"), ("|", ".", "utf-8")],
)
def test_predictions_are_written_in_the_dialect_of_the_input(tmp_path, delimiter, decimal, encoding):
    frame, dialect = pd.DataFrame({"x": [0.25, 0.5], "kind": "clay"}), {"sep": delimiter, "decimal": decimal}
    frame.to_csv(tmp_path / "plain.csv", index=False)
    frame.to_csv(tmp_path / "rows.csv", index=False, encoding=encoding, **dialect)
    invoke("predict", TABLE_MODEL, tmp_path / "rows.csv", "-o", tmp_path / "out.csv")
    expected = pd.read_csv(io.StringIO(invoke("predict", TABLE_MODEL, tmp_path / "plain.csv").stdout))
    assert pd.read_csv(tmp_path / "out.csv", encoding=encoding, **dialect).equals(expected)


def test_a_forecast_is_written_in_the_dialect_of_the_input(tmp_path):
    pd.read_csv(FIXTURES / "format1_series.csv").to_csv(tmp_path / "rows.csv", sep=";", decimal=",", index=False)
    expected = invoke("forecast", SERIES_MODEL, FIXTURES / "format1_series.csv", "--steps", 2).stdout
    actual = invoke("forecast", SERIES_MODEL, tmp_path / "rows.csv", "--steps", 2).stdout
    assert pd.read_csv(io.StringIO(actual), sep=";", decimal=",").equals(pd.read_csv(io.StringIO(expected)))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("X,KIND\n0.25,Clay.\n0.5,ｃｌａｙ\n", []),
        ("x,0.25,0.5\nkind,clay,clay\n", ["--transpose"]),
        ("x,kind\n1,gain\n0.25,clay\n0.5,clay\n", ["--first-data-row", 3]),
    ],
)
def test_other_spellings_and_layouts_give_the_same_predictions(tmp_path, content, options):
    (tmp_path / "plain.csv").write_text("x,kind\n0.25,clay\n0.5,clay\n")
    (tmp_path / "rows.csv").write_text(content, encoding="utf-8")
    expected = pd.read_csv(io.StringIO(invoke("predict", TABLE_MODEL, tmp_path / "plain.csv").stdout))
    actual = pd.read_csv(io.StringIO(invoke("predict", TABLE_MODEL, tmp_path / "rows.csv", *options).stdout))
    assert actual.iloc[:, 2:].equals(expected.iloc[:, 2:])


def test_the_input_is_never_overwritten(table_path):
    original_bytes = table_path.read_bytes()
    result = invoke("predict", TABLE_MODEL, table_path, "-o", table_path.parent / "." / table_path.name)
    assert result.exit_code == 2 and "overwrite" in result.stderr
    assert table_path.read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("predict", SERIES_MODEL), "no column 'date'"),
        (("forecast", TABLE_MODEL), "--time-column"),
        (("predict", TABLE_MODEL, "--interval", 90), "0.9"),
        (("predict", TABLE_MODEL, "-o", "out.xlsx"), "out.csv"),
        (("forecast", SERIES_MODEL, "--steps", 0), "--steps"),
        (("predict", "absent.json"), "absent.json"),
    ],
)
def test_wrong_input_gets_one_message(table_path, arguments, message):
    result = invoke(*arguments[:2], table_path, *arguments[2:])
    assert result.exit_code == 2 and message in result.stderr and not result.stdout


def test_a_forecast_writes_the_later_rows_and_says_its_step():
    result = invoke("forecast", SERIES_MODEL, FIXTURES / "format1_series.csv", "--steps", 3, "--interval", 0.9)
    forecast = pd.read_csv(io.StringIO(result.stdout))
    assert forecast.date.tolist() == ["2020-02-08", "2020-02-09", "2020-02-10"]
    assert (forecast.y_lower < forecast.y_predicted).all()
    assert "The step is 1 day" in result.stderr


def test_predict_imports_nothing_that_only_a_search_needs(table_path):
    code = (
        "import sys; from structsearch.cli import main; main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    command = [sys.executable, "-X", "utf8", "-c", code, "predict", TABLE_MODEL, str(table_path)]
    imported = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout.split()
    assert "pandas" in imported
    assert not {"scipy", "optuna", "sqlalchemy", "pydantic", "joblib", "sklearn"} & set(imported)
