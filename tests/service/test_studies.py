import json

import pytest
from click.testing import CliRunner

from structsearch.api import studies as studies_api
from structsearch.cli import main
from structsearch.export import FORMATS


def run_command(storage, *arguments):
    return CliRunner().invoke(main, [*map(str, arguments), "--storage", str(storage)])


def test_study_routes_match_the_json_output_of_the_commands(client, storage):
    def read_json_output(*arguments):
        return json.loads(run_command(storage, *arguments, "--json").stdout)

    assert client.get("studies").json() == [entry | {"queued": None} for entry in read_json_output("list")]
    assert client.get_summary("numbers") == read_json_output("show", "numbers") | {"queued": None}
    assert client.get("studies/numbers/trials").json() == read_json_output("trials", "numbers")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("target", "yy"),
        ("trials", "0"),
        ("time-limit", "soon"),
        ("trainer", "lmm"),
        ("strategy", "x"),
        ("study", "a/b"),
    ],
)
def test_invalid_option_returns_the_command_line_message_and_creates_no_study(
    client, storage, frame, tmp_path, field, value
):
    frame.to_csv(tmp_path / "table.csv", index=False)
    options = {"target": "y", "jobs": 1, field: value}
    result = run_command(
        storage, "run", tmp_path / "table.csv", *(f"--{name}={option_value}" for name, option_value in options.items())
    )
    initial_studies = client.get("studies").json()
    response = client.start_study(frame, **{field: value})
    assert (response.status_code, result.exit_code) == (400, 2)
    assert result.stderr == f"Error: {response.json()['detail']}\n"
    assert client.get("studies").json() == initial_studies


@pytest.mark.parametrize("content", [b"", b"\x00\x01\x02\xff" * 50, b"PK\x03\x04 no workbook", b"a,y\n1,2\n"])
def test_invalid_table_is_rejected_with_its_uploaded_file_name(client, content):
    response = client.post("studies", data={"target": "y"}, files={"file": ("../../数据.csv", content)})
    assert response.status_code == 400
    assert "数据.csv" in response.json()["detail"]
    assert "structsearch-" not in response.json()["detail"]


@pytest.mark.parametrize("field", ["storage", "--storage", "dask", "test", "file", "data"])
def test_request_cannot_name_a_path_a_database_or_a_cluster(client, frame, tmp_path, field):
    frame.to_csv(tmp_path / "table.csv", index=False)
    response = client.start_study(frame, **{field: str(tmp_path / "table.csv")})
    assert response.status_code == 400
    assert field in response.json()["detail"]
    assert client.post("studies/numbers/resume", json={field: str(tmp_path / "table.csv")}).status_code == 400


def test_uploaded_study_file_is_rejected(client, frame, tmp_path):
    frame.to_csv(tmp_path / "table.csv", index=False)
    study_file = f"data = '{tmp_path / 'table.csv'}'\ntarget = 'y'\n"
    assert (
        client.post("studies", data={"target": "y"}, files={"file": ("s.toml", study_file.encode())}).status_code == 400
    )


def test_oversized_upload_is_rejected_with_or_without_content_length(client):
    request = client.build_request("POST", "studies", data={"target": "y"}, files={"file": b"1,2\n" * 30_000})
    body, headers = request.read(), {"content-type": request.headers["content-type"]}
    for content in (body, iter([body])):
        response = client.post("studies", content=content, headers=headers)
        assert response.status_code == 413
        assert "0.1 MB" in response.json()["detail"]


@pytest.mark.parametrize(
    "body",
    [{"json": {"target": "y"}}, {"content": b"x", "headers": {"content-type": "multipart/form-data; boundary=b"}}],
)
def test_request_without_a_table_is_rejected(client, body):
    assert client.post("studies", **body).status_code == 400


def test_duplicate_name_returns_409_and_unknown_name_returns_404(client, frame):
    assert client.start_study(frame, study="numbers").status_code == 409
    for method, path_suffix in [
        ("GET", ""),
        ("DELETE", ""),
        ("POST", "/stop"),
        ("POST", "/resume"),
        ("GET", "/export"),
    ]:
        response = client.request(method, f"studies/number{path_suffix}")
        assert response.status_code == 404
        assert "Did you mean 'numbers'" in response.json()["detail"]


def test_preview_describes_how_each_column_was_parsed(client):
    rows = "".join(
        f"{index};{index % 7},5;2020-01-{index:02};{'<0,1' if index == 9 else index % 5};{'砂' * (index % 2)}\n"
        for index in range(1, 31)
    )
    response = client.post(
        "preview", files={"file": f"id;深度;day;lead;soil\n{rows}".encode("gbk")}, data={"encoding": "gbk"}
    )
    id_column, depth, day, lead, soil = response.json()["columns"]
    assert (depth["name"], depth["kind"], depth["first"][:2]) == ("深度", "numbers", ["1.5", "2.5"])
    assert (day["kind"], soil["gaps"], soil["first"][:2]) == ("dates", 15, ["砂", ""])
    assert "ID" in id_column["left_out"]
    assert "<0,1" in lead["problem"]


@pytest.mark.parametrize("suffix", [".json", ".onnx", ".py", ".c", ".h", ".m", ".txt"])
def test_export_matches_the_file_that_python_writes(client, storage, tmp_path, suffix):
    path = tmp_path / f"model{suffix}"
    studies_api.load_study("numbers", storage).export(path if suffix in FORMATS else path.with_suffix(".c"), "compact")
    response = client.get("studies/numbers/export", params={"format": suffix[1:], "pick": "compact"})
    assert response.content == path.read_bytes()
    assert response.headers["content-disposition"] == f'attachment; filename="{path.name}"'


@pytest.mark.parametrize(
    ("precision", "function"), [("float32", "predict_float(const"), ("int16", "predict(const int32_t")]
)
def test_rounded_export_reports_its_memory_and_deviation(client, precision, function):
    response = client.get(f"studies/numbers/export?format=c&precision={precision}")
    notes = " ".join(json.loads(response.headers["structsearch-notes"]))
    assert "bytes of flash" in notes
    assert f"{precision}: the worst deviation" in notes
    assert function in response.text


@pytest.mark.parametrize("query", ["numbers/export?format=../x", "numbers/export?pick=99", "series/export?format=onnx"])
def test_invalid_export_request_is_rejected(client, query):
    assert client.get(f"studies/{query}").status_code == 400


def test_openapi_lists_the_options_of_run_except_server_only_options(client):
    form = client.get("openapi.json").json()["paths"]["/studies"]["post"]["requestBody"]["content"]
    fields = form["multipart/form-data"]["schema"]["properties"]
    assert {"file", "test", "target", "time_limit", "max_weights"} <= set(fields)
    assert "lm" in fields["trainer"]["enum"]
    assert not {"dask", "storage"} & set(fields)


def test_serve_reports_a_port_in_use_and_an_invalid_database(client, storage, tmp_path):
    result = run_command(storage, "serve", "--port", client.service_port)
    assert (result.exit_code, "--port" in result.stderr) == (2, True)
    (tmp_path / "notes.txt").write_text("not a database, but long enough to be looked at" * 10)
    result = run_command(tmp_path / "notes.txt", "serve", "--port", 0)
    assert (result.exit_code, "notes.txt" in result.stderr) == (2, True)
