import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import structsearch
from structsearch.cli import main
from structsearch.export import FORMATS
from tests.export.cases import make_series_case, make_table_case
from tests.export.runtimes import load_python_module


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A study of a yield that peaks, at 84, for temperature = 130, a=b = 0.6 and the catalyst B."""
    directory, rng = tmp_path_factory.mktemp("reactor"), np.random.default_rng(0)
    rows = pd.DataFrame(
        {"temperature": rng.uniform(100, 200, 150), "a=b": rng.random(150), "catalyst": rng.choice([*"ABC"], 150)}
    )
    rows["yield"] = (
        80 - ((rows["temperature"] - 130) / 20) ** 2 - 30 * (rows["a=b"] - 0.6) ** 2 + 4 * (rows["catalyst"] == "B")
    )
    rows["yield"] += rng.normal(0, 0.05, 150)
    rows.to_csv(directory / "reactor.txt", index=False)
    options = {"target": "yield", "trials": 4, "holdout": 0, "jobs": 1, "max_weights": 80}
    structsearch.search(directory / "reactor.txt", storage=directory / "studies.db", **options).export(
        directory / "model.json"
    )
    return directory


def invoke_export(directory, name, *options):
    return invoke("export", "--storage", directory / "studies.db", "-o", directory / name, *options)


@pytest.mark.parametrize(
    ("pick", "model_label"), [("best", "the best network"), ("compact", "the compact network"), ("1", "trial 1")]
)
def test_export_writes_the_network_that_was_picked_and_says_which(pick, model_label, directory):
    result = invoke_export(directory, "picked.py", *(["--pick", pick] if pick != "best" else []))
    model, rows = (
        structsearch.load_study(storage=directory / "studies.db").model(pick),
        pd.read_csv(directory / "reactor.txt"),
    )
    assert f"{model_label} of 'reactor' ({model.structure}," in result.stdout
    assert load_python_module(directory / "picked.py")["predict"](rows) == pytest.approx(model.predict(rows), abs=1e-9)


def test_export_prints_the_deviation_of_float32(directory):
    assert "worst deviation" in invoke_export(directory, "small.c", "--precision", "float32").stdout


def test_export_prints_its_figures_as_json(directory):
    model = structsearch.load_study(storage=directory / "studies.db").model("compact")
    summary = json.loads(invoke_export(directory, "net.py", "--pick", "compact", "--json").stdout)
    assert summary == {
        "path": str(directory / "net.py"),
        "weights": model.weights,
        "inputs": model.inputs,
        "max_deviation": 0,
    }
    options = ["--pick", "compact", "--precision", "int16", "--json"]
    summary = json.loads(invoke_export(directory, "net.c", *options).stdout)
    assert 0 < summary["max_deviation"] < 0.02 * model.schema.targets.scales[0]
    assert summary["ram_bytes"] < summary["flash_bytes"] < 6000
    assert (len(summary["input_scales"]), len(summary["output_scales"])) == (len(model.inputs), 1)


def test_export_never_overwrites_the_table_that_was_searched(directory):
    original_bytes = (directory / "reactor.txt").read_bytes()
    assert invoke_export(directory, "reactor.txt").exit_code == 2
    assert (directory / "reactor.txt").read_bytes() == original_bytes


def test_the_help_of_export_names_every_format():
    assert all(f"{suffix:7}" in invoke("export", "--help").stdout for suffix in FORMATS)


def test_optimize_finds_the_true_optimum_from_data(directory):
    best = json.loads(invoke("optimize", directory / "model.json", "--maximize", "yield", "--json").stdout)
    assert best["inputs"] == {
        "temperature": pytest.approx(130, abs=4),
        "a=b": pytest.approx(0.6, abs=0.04),
        "catalyst": "B",
    }
    assert best["lower"] < best["predicted"] < best["upper"]
    assert best["predicted"] == pytest.approx(84, abs=0.3)


def test_optimize_prints_fixed_and_bounded_inputs(directory):
    options = ["--fix", "a=b=0.25", "--bound", "temperature=150:", "--bound", "catalyst=A,C"]
    lines = invoke("optimize", directory / "model.json", "--maximize", "yield", *options).stdout.splitlines()
    assert lines[0].startswith("Highest yield: 75.")
    assert "90% interval" in lines[0]
    temperature, ratio, catalyst = (line.split() for line in lines[-3:])
    assert (temperature[1], temperature[-1], ratio[1], ratio[-1]) == ("150", "limit", "0.25", "fixed")
    assert catalyst[1] in "AC"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fix", "temperature"], "--fix takes"),
        (["--fix", "temprature=120"], "Did you mean 'temperature'"),
        (["--fix", "temperature=120", "--fix", "temperature=130"], "twice"),
        (["--fix", "temperature=20"], "training saw"),
        (["--bound", "temperature=120"], "--bound takes a range"),
    ],
)
def test_a_wrong_option_of_optimize_gets_one_message(options, message, directory):
    result = invoke("optimize", directory / "model.json", "--minimize", "yield", *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_optimize_refuses_a_series(tmp_path):
    structsearch.export_model(make_series_case().model, tmp_path / "model.json")
    assert "forecast" in invoke("optimize", tmp_path / "model.json", "--maximize", "strength").stderr


def test_special_names_and_cells_stay_text_in_the_csv_of_predict(tmp_path):
    model, frame = make_table_case({"skip_connections": True}, class_count=4, use_special_names=True)
    structsearch.export_model(model, tmp_path / "model.json")
    frame.assign(comment="@SUM(1,2)", change=-1.5).to_parquet(tmp_path / "rows.parquet")
    names, *rows = csv.reader(io.StringIO(invoke("predict", tmp_path / "model.json", tmp_path / "rows.parquet").stdout))
    assert not [cell for row in (names, *rows) for cell in row if cell.startswith(("=", "@", "+"))]
    columns = {name.removeprefix("'"): cells for name, *cells in zip(names, *rows, strict=True)}
    assert list(columns)[:6] == model.inputs
    assert set(columns["change"]) == {"-1.5"}
    assert [cell.removeprefix("'") for cell in columns[f"{model.targets[0]}_predicted"]] == model.predict(
        frame
    ).tolist()
