"""The model file. The fixtures are in format 1, and must never be regenerated."""

import json
import pickle
import random
from pathlib import Path

import pandas as pd
import pytest

import structsearch
from structsearch import InputError
from structsearch.model.serialization import compute_checksum, to_json
from structsearch.model.timeseries.model import TimeSeriesModel
from tests.key_paths import collect_key_paths

FIXTURES = Path(__file__).parent / "fixtures"
KINDS = ["table", "classes", "series"]


def write_model_file(tmp_path, text):
    path = tmp_path / "model.json"
    path.write_text(text, encoding="utf-8")
    return path


def read_fixture(kind):
    return (FIXTURES / f"format1_{kind}.json").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_of_format_1_gives_its_original_predictions(kind, tmp_path):
    expected = pd.read_csv(FIXTURES / f"format1_{kind}.csv", dtype={"outside_range": "str"}).fillna(
        {"outside_range": ""}
    )
    rows = expected.iloc[:, : expected.columns.get_loc("y_predicted")]
    model = structsearch.load(FIXTURES / f"format1_{kind}.json")
    for loaded_model in (model, structsearch.load(write_model_file(tmp_path, to_json(model)))):
        predictions = loaded_model.predictions(rows, interval=None if kind == "classes" else 0.9)
        predictions = predictions.drop(columns="y_abnormal", errors="ignore").drop(columns="missing_inputs")
        pd.testing.assert_frame_equal(predictions, expected, check_dtype=False, rtol=1e-11)


def test_a_reformatted_file_still_loads(tmp_path):
    document = json.loads(
        read_fixture("series"), parse_float=lambda text: int(float(text)) if text.endswith(".0") else float(text)
    )
    assert structsearch.load(write_model_file(tmp_path, json.dumps(document, indent=2, sort_keys=True))).targets == [
        "y"
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_file_is_rejected_or_unchanged(kind, tmp_path):
    text, rng = read_fixture(kind), random.Random(0)
    original, rejected_count = to_json(structsearch.load(write_model_file(tmp_path, text))), 0
    for _ in range(100):
        index = rng.randrange(len(text))
        damaged = (
            text[:index] + rng.choice(["", "7", "-", "x", "e999", '"', "]"]) + text[index + rng.choice([1, 1, 20]) :]
        )
        try:
            assert to_json(structsearch.load(write_model_file(tmp_path, damaged))) == original
        except InputError as error:
            rejected_count += "model.json" in str(error)
    assert rejected_count > 75


def test_an_inconsistent_network_is_rejected_despite_a_valid_checksum(tmp_path):
    document = json.loads(read_fixture("table"))
    del document["checksum"]
    document["blocks"][-1]["sources"][0] = 999
    with pytest.raises(InputError, match="invalid activation or source index"):
        structsearch.load(write_model_file(tmp_path, json.dumps(document | {"checksum": compute_checksum(document)})))


def test_a_model_of_a_newer_release_names_both_versions(tmp_path):
    document = json.loads(read_fixture("table")) | {"format_version": 99, "release": "9.0"}
    with pytest.raises(InputError, match=r"format 99 \(structsearch 9.0\).*up to format"):
        structsearch.load(write_model_file(tmp_path, json.dumps(document)))


@pytest.mark.parametrize("kind", KINDS)
def test_the_keys_written_include_those_of_format_1(kind):
    written = json.loads(to_json(structsearch.load(FIXTURES / f"format1_{kind}.json")))
    assert collect_key_paths(written) >= collect_key_paths(json.loads(read_fixture(kind)))


@pytest.mark.parametrize("kind", KINDS)
def test_only_a_series_loads_as_a_time_series_model(kind):
    model = structsearch.load(FIXTURES / f"format1_{kind}.json")
    assert type(model) is (TimeSeriesModel if kind == "series" else structsearch.Model)
    assert to_json(pickle.loads(pickle.dumps(model))) == to_json(model)
    with pytest.raises(InputError, match="no best settings" if kind == "series" else "not of a series"):
        model.optimize(maximize="y") if kind == "series" else model.forecast([])
