"""The routes for explanations, plots and forecasts from the stored history."""

import io

import numpy as np
import pandas as pd

import structsearch


def test_rows_and_uploads_are_explained_as_in_python(client, storage, frame):
    expected = structsearch.load_study("numbers", storage).best.explain(frame[:3]).filter(regex="base|from")
    rows = client.post("studies/numbers/explain", json={"rows": frame[:3].to_dict("records")}).json()["rows"]
    upload = client.post("studies/numbers/explain", files={"file": ("a.csv", frame[:3].to_csv(index=False).encode())})
    for actual in (pd.DataFrame(rows), pd.read_csv(io.BytesIO(upload.content))):
        np.testing.assert_allclose(actual[expected.columns], expected, atol=1e-9)
    body = {"rows": frame[:1].to_dict("records"), "class_label": "clay"}
    assert client.post("studies/classes/explain", json=body).json()["rows"][0]["kind_explained_class"] == "clay"
    assert client.post("studies/numbers/explain", json=body).status_code in (400, 422)


def test_a_forecast_takes_its_history_from_the_study(client, storage, series):
    expected = structsearch.load_study("series", storage).best.forecast(series)
    body = {"rows": series[76:].drop(columns="y").to_dict("records"), "stored_history": True}
    actual = pd.DataFrame(client.post("studies/series/forecast", json=body).json()["rows"])
    pd.testing.assert_frame_equal(actual[["date", "y_predicted"]], expected[["date", "y_predicted"]])
    image = client.post("studies/series/forecast", json=body | {"plot": "svg"})
    assert image.headers["content-type"] == "image/svg+xml" and ">forecast</text>" in image.text


def test_only_a_series_has_an_image_of_its_records(client):
    assert client.get("studies/series/records", params={"plot": "png"}).content.startswith(b"\x89PNG")
    assert "not of a series" in client.get("studies/numbers/records").json()["detail"]
