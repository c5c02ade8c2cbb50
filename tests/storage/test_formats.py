"""fixtures/format1.db was written by the first release and must always open, so it must never be regenerated.

format1.json holds that release's summaries and predictions. A format gets its fixture when it is released.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest

from structsearch import load_study
from structsearch.api import studies as api
from structsearch.storage.file_format import FORMAT_VERSION
from structsearch.storage.serialization import unpack
from tests.key_paths import collect_key_paths

FIXTURES = Path(__file__).with_name("fixtures")
EXPECTED = json.loads((FIXTURES / "format1.json").read_text("utf-8"))


@pytest.fixture
def database_copy(tmp_path):
    return shutil.copy(FIXTURES / "format1.db", tmp_path)


def read_format_version(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT version FROM structsearch_format").fetchone()[0]


def test_every_earlier_format_has_a_fixture():
    assert {path.stem for path in FIXTURES.glob("*.db")} >= {f"format{k}" for k in range(1, FORMAT_VERSION)}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_study_shows_and_predicts_what_it_did_when_it_was_written(database_copy, name):
    study, expected = load_study(name, database_copy), EXPECTED[name]
    summary, rows = study.summary(), pd.DataFrame(expected["rows"])
    assert (summary["state"], len(study.trials())) == (expected["summary"]["state"], expected["summary"]["trials"])
    for pick in ("best", "compact"):
        assert summary[pick].items() >= expected["summary"][pick].items()
    for pick, values in expected["predicted"].items():
        predict = study.model(pick).predict_proba if summary["classes"] else study.model(pick).predict
        np.testing.assert_allclose(np.asarray(predict(rows))[-len(values) :], values, rtol=1e-9, atol=1e-12)


def test_a_stored_study_has_its_rows_and_its_report_and_reading_keeps_the_format(database_copy, tmp_path):
    study = load_study("table", database_copy)
    assert len(study.rows()) == 60
    study.report(tmp_path / "report.html")
    assert "--max-weights 120" in (tmp_path / "report.html").read_text("utf-8")
    assert read_format_version(database_copy) == 1


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_study_resumes_without_repeating_a_task(database_copy, name):
    study = load_study(name, database_copy)
    before = list(study.storage.trials)
    after = study.resume(trials=1 if study.state == "finished" else None, jobs=1).storage.trials
    assert study.state == "finished" and after[: len(before)] == before and len(after) > len(before)
    assert not {trial.config for trial in before} & {trial.config for trial in after[len(before) :] if trial.config}
    assert read_format_version(database_copy) == FORMAT_VERSION
    copies = optuna.load_study(study_name=name, storage=f"sqlite:///{database_copy}").trials
    assert [optuna_trial.user_attrs["structure"] for optuna_trial in copies] == [trial.structure for trial in after]
    api.delete_study(name, database_copy)


def read_key_paths(path, name):
    """Return the key paths of the documents, trial records and networks of the study `name`."""
    query = """
        WITH selected AS (SELECT id FROM structsearch_studies WHERE name = ?)
        SELECT key, content FROM structsearch_documents WHERE study IN selected
        UNION ALL SELECT 'trial', record FROM structsearch_trials WHERE study IN selected
        UNION ALL SELECT 'network', network FROM structsearch_trials WHERE study IN selected
    """
    with closing(sqlite3.connect(path)) as connection:
        rows = connection.execute(query, [name]).fetchall()
    return collect_key_paths([{key: unpack(blob)} for key, blob in rows if blob is not None])


def test_the_keys_written_include_those_of_format_1(database_copy, tmp_path):
    original = load_study("table", database_copy)
    problem, schema = original.storage["problem"], original.best.schema
    frame = pd.DataFrame(problem["x"], columns=original.best.inputs).assign(y=problem["y"][:, 0])
    assert schema.targets.names == ("y",)
    options = original.storage["settings"] | {"jobs": 1}
    api.search(frame, storage=tmp_path / "new.db", **options)
    assert read_key_paths(database_copy, "table") - read_key_paths(tmp_path / "new.db", "table") == set()
