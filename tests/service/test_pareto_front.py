import io

import pandas as pd

import structsearch


def test_the_routes_describe_the_picked_network(client, storage):
    study = structsearch.load_study("numbers", storage)
    assert client.get("studies/numbers/scores?pick=linear").json() == study.score_records("linear")
    rows = pd.read_csv(io.BytesIO(client.get("studies/numbers/rows?pick=linear").content))
    pd.testing.assert_frame_equal(rows, study.rows("linear"), check_dtype=False)
    assert "The linear network is" in client.get("studies/numbers/report?pick=linear").text
    for route in ("scores", "rows", "report"):
        assert "--pick" in client.get(f"studies/numbers/{route}?pick=worst").text
