import pytest

from structsearch.api.studies import load_study

OPTIONS = {"maximize": "y", "fix": {"kind": "砂"}, "bounds": {"b": [None, 1]}, "constraints": ["a + b <= 2"]}


def test_the_route_returns_what_the_model_does(client, storage):
    options = OPTIONS | {"interval": 0.8, "independent": True}
    response = client.post("studies/numbers/optimize", json=options | {"pick": "linear"}).raise_for_status()
    assert response.json() == load_study("numbers", storage).model("linear").optimize(**options).to_dict()


def test_a_pareto_front_of_class_probabilities(client):
    body = {"maximize": ["kind=clay"], "match": {"kind=砂": 0.9}, "pareto": 3}
    front = client.post("studies/classes/optimize", json=body).raise_for_status().json()["pareto_front"]
    assert len({point["predicted"] for point in front}) == 3


@pytest.mark.parametrize(
    ("study_name", "body", "message"),
    [
        ("numbers", {}, "at least one target"),
        ("numbers", {"maximise": "y"}, "maximize"),
        ("numbers", {"maximize": "y", "fix": ["a"]}, "cannot be"),
        ("numbers", {"maximize": "y", "bounds": {"a": []}}, "low and a high"),
        ("numbers", {"maximize": "y", "constraints": "a >= 100"}, "fails by"),
        ("series", {"maximize": "y"}, "series"),
    ],
)
def test_an_invalid_request_gets_one_error(client, study_name, body, message):
    response = client.post(f"studies/{study_name}/optimize", json=body)
    assert (response.status_code, message in response.json()["detail"]) == (400, True), response.text


def test_the_profiler_of_a_series_has_a_control_for_the_time(client):
    document = client.get("studies/series/profiler").raise_for_status().json()
    assert len(document["inputs"][document["series"]["time_index"]]["labels"]) > 1
