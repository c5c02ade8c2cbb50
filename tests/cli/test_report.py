import html
import json
import re
import shlex
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from structsearch.cli import main


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def storage(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=["a", "it's b", "c"])
    frame.assign(y=np.tanh(2 * frame.a)).to_csv(directory / "my table.csv", index=False)
    options = [
        "--target",
        "y",
        "--holdout",
        "0.25",
        "--no-refit",
        "--plain",
        "--trials",
        "2",
        "--seed",
        "3",
        "--jobs",
        "1",
        "--strategy",
        "formulas",
    ]
    assert (
        invoke(
            "run", directory / "my table.csv", *options, "--ignore", "it's b", "--storage", directory / "s.db"
        ).exit_code
        == 0
    )
    assert invoke("resume", "--trials", 1, "--storage", directory / "s.db").exit_code == 0
    return directory / "s.db"


@pytest.fixture(scope="module")
def report_directory(storage):
    directory = storage.parent
    result = invoke(
        "report", "--storage", storage, "-o", directory / "r.html", "--figures", directory / "paper" / "figures"
    )
    assert (result.exit_code, result.stdout) == (0, "")
    return directory


def test_each_figure_of_the_page_is_saved_as_svg(report_directory):
    page, files = (
        (report_directory / "r.html").read_text(encoding="utf-8"),
        list((report_directory / "paper" / "figures").iterdir()),
    )
    assert len(files) == page.count("<figure ") >= 7
    for file in files:
        assert file.read_text(encoding="utf-8") in page
        assert ElementTree.parse(file).getroot().get("width") in ("252pt", "518.4pt")


def test_the_commands_in_the_report_repeat_the_study(storage, report_directory, tmp_path):
    commands = re.search(r"<pre>(.*?)</pre>", (report_directory / "r.html").read_text(encoding="utf-8"), re.S)[1]
    for command in html.unescape(commands).splitlines():
        assert invoke(*shlex.split(command)[1:], "--jobs", 1, "--storage", tmp_path / "again.db").exit_code == 0
    original, repeated = (
        json.loads(invoke("show", "--json", "--storage", path).stdout) for path in (storage, tmp_path / "again.db")
    )
    assert [repeated[key] for key in ("trials", "inputs", "refit", "best")] == [3, ["a", "c"], False, original["best"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "s.db"], "must end in .html"),
        (["-o", "nowhere/r.html"], "Cannot write nowhere"),
        (["--figures", "s.db"], "directory s.db"),
        (["other"], "no study 'other'"),
    ],
)
def test_a_bad_request_is_one_message_and_harms_nothing(options, message, storage, monkeypatch):
    monkeypatch.chdir(storage.parent)
    original_bytes = storage.read_bytes()
    result = invoke("report", "--storage", storage, *options)
    assert result.exit_code == 2
    assert message in result.stderr
    assert storage.read_bytes() == original_bytes
    assert not (storage.parent / "report.html").exists()
