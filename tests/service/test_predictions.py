import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import structsearch
from structsearch.api import studies as studies_api
from structsearch.cli import main
from structsearch.service.model_cache import CACHE_TTL_SECONDS, ModelCache

ROW = {"a": 1.0, "b": 0.5, "kind": "砂"}


def to_records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def request_predictions(client, name, rows, **options):
    return client.post(f"studies/{name}/predict", json={"rows": rows, **options}).raise_for_status().json()["rows"]


@pytest.mark.parametrize("row_count", [1, 3, 80])
@pytest.mark.parametrize(("name", "interval"), [("numbers", None), ("numbers", 0.9), ("classes", None)])
def test_json_predictions_match_the_model(client, storage, frame, name, interval, row_count):
    rows = to_records(frame.assign(a=frame.a.where(frame.index != 1), b=frame.b * 3)[:row_count])
    expected = to_records(studies_api.load_study(name, storage).best.predictions(rows, interval))
    assert request_predictions(client, name, rows, interval=interval) == [
        pytest.approx(row, abs=1e-12) for row in expected
    ]


def test_unknown_category_and_numeric_string_are_accepted(client):
    (row,) = request_predictions(client, "numbers", [{"a": "1.0", "b": 0.5, "kind": "peat"}])
    assert row["outside_range"] == "kind"
    assert isinstance(row["y_predicted"], float)


@pytest.mark.parametrize(
    ("body", "expected_text"),
    [
        ({"rows": [{"a": 1, "kind": "clay"}]}, "'b'"),
        ({"rows": [ROW | {"a": "many"}]}, "'a'"),
        ({"rows": [ROW], "interval": 90}, "--interval"),
        ({"rows": [ROW], "pick": "worst"}, "--pick"),
        ({"rows": [ROW], "intreval": 0.9}, "'interval'"),
        ({"rows": "data/concrete.csv"}, "rows"),
        ({"rows": []}, "rows"),
        ({"rows": [{}] * 100_001}, "100,000"),
        ([ROW], "JSON object"),
    ],
)
def test_invalid_request_is_rejected_with_its_cause(client, body, expected_text):
    response = client.post("studies/numbers/predict", json=body)
    assert response.status_code == 400
    assert expected_text in response.json()["detail"]


CELLS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5)
)


@settings(max_examples=15)
@given(
    st.lists(
        st.fixed_dictionaries(dict.fromkeys(ROW, CELLS | st.lists(CELLS, max_size=2)), optional={"y": CELLS}),
        max_size=2,
    )
)
def test_no_cell_value_causes_a_server_error(client, rows):
    assert client.post("studies/numbers/predict?interval=0.9", json={"rows": rows}).status_code in (200, 400)


@pytest.mark.parametrize(("route", "name"), [("predict", "numbers"), ("forecast", "series")])
def test_uploaded_table_returns_the_file_that_the_command_writes(client, frame, series, tmp_path, route, name):
    model_path, table_path, output_path = (tmp_path / file_name for file_name in ("model.json", "table.csv", "out.csv"))
    model_path.write_bytes(client.get(f"studies/{name}/export").content)
    (series if name == "series" else frame).assign(remark="=1+1").to_csv(table_path, index=False)
    CliRunner().invoke(main, [route, str(model_path), str(table_path), "--interval", "0.8", "-o", str(output_path)])
    response = client.post(f"studies/{name}/{route}", files={"file": table_path.read_bytes()}, data={"interval": 0.8})
    assert response.content == output_path.read_bytes()


def test_json_forecast_returns_the_rows_after_the_last_observed_target(client, series):
    response = client.post("studies/series/forecast", json={"rows": to_records(series)}).json()
    assert [row["date"] for row in response["rows"]] == series.date[-4:].tolist()
    assert "4 forecasts" in response["notes"][0]


def test_concurrent_clients_get_their_own_predictions(client, frame):
    rows = to_records(frame[:50])
    with ThreadPoolExecutor(50) as pool:
        predictions = list(pool.map(lambda row: request_predictions(client, "numbers", [row], pick="linear")[0], rows))
    assert predictions == [pytest.approx(row) for row in request_predictions(client, "numbers", rows, pick="linear")]


def test_background_refresh_evicts_the_model_of_a_deleted_study(frame, small_search_options, tmp_path):
    storage = tmp_path / "studies.db"
    structsearch.search(frame, target="y", study="watched", storage=storage, **small_search_options | {"trials": 1})

    async def use_cache(cache):
        async with cache.refresh_in_background(), asyncio.timeout(60):
            await cache.get_model("watched", "best")
            studies_api.delete_study("watched", storage)
            while cache._entries:
                await asyncio.sleep(0.05)
            with pytest.raises(studies_api.NoSuchStudyError):
                await cache.get_model("watched", "best")

    asyncio.run(use_cache(ModelCache(str(storage))))


def test_cache_is_invalidated_when_a_study_is_replaced_or_deleted(client, storage, frame, small_search_options):
    def search_and_predict(table):
        study = structsearch.search(
            table, target="y", study="again", storage=storage, **small_search_options | {"trials": 1}
        )
        time.sleep(CACHE_TTL_SECONDS)
        prediction = request_predictions(client, "again", [ROW])[0]["y_predicted"]
        assert prediction == pytest.approx(study.best.predict([ROW])[0], abs=1e-9)
        return prediction

    first_prediction = search_and_predict(frame)
    studies_api.delete_study("again", storage)
    assert search_and_predict(frame.assign(y=frame.y + 100)) > first_prediction + 50
    assert client.delete("studies/again").status_code == 204
    assert client.post("studies/again/predict", json={"rows": [ROW]}).status_code == 404
