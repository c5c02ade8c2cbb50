import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from sqlalchemy import make_url

from structsearch import InputError, __version__, load_study
from structsearch.api import studies as api
from structsearch.cli import main
from structsearch.storage import connection
from structsearch.storage.connection import Database, StorageError
from studies.benchmarks.kills import KILL_POINTS, collect_deterministic_results, make_table, run_crash_test
from tests.small_studies import SMALL_SEARCH_OPTIONS, make_cli_arguments, run_small_search


def execute_sql(file, statement):
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(statement)


@pytest.mark.skipif(os.name == "nt", reason="the runners are forked")
def test_a_study_that_is_killed_and_resumed_equals_an_undisturbed_one(storage):
    kill_counts = run_crash_test(storage, seed=1, kill_points=[*KILL_POINTS[::-1], KILL_POINTS[1]], trials=10)
    assert kill_counts.total() >= 2


def test_a_full_disk_loses_no_recorded_trial(file):
    def fill_disk(study_storage, stage, fraction_done):
        if len(study_storage.trials) == 2:
            with study_storage._lock:
                study_storage._connection.connection.driver_connection.execute("PRAGMA max_page_count = 1")

    with pytest.raises(StorageError, match=r"disk is full.*resume"):
        run_small_search(file, progress=fill_disk)
    study = load_study(None, file)
    assert study.state in ("stopped", "failed") and len(study.trials()) >= 2
    assert collect_deterministic_results(study.resume(), make_table(0)) == collect_deterministic_results(
        run_small_search(), make_table(0)
    )


def test_a_lost_connection_loses_no_recorded_trial(server):
    other_backends = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"

    def terminate_connections(study_storage, stage, fraction_done):
        if len(study_storage.trials) == 2:
            with study_storage._lock, Database(server).open_reader() as admin_connection:
                admin_connection.exec_driver_sql(f"SELECT pg_terminate_backend(pid, 5000) {other_backends}").all()
                study_storage.write({})

    with pytest.raises(StorageError, match=r"failed.*resume"):
        run_small_search(server, progress=terminate_connections)
    study = load_study("study", server)
    assert study.state != "running" and len(study.trials()) == 2
    assert collect_deterministic_results(study.resume(), make_table(0)) == collect_deterministic_results(
        run_small_search(), make_table(0)
    )


def test_a_read_only_study_can_be_read_and_refuses_writing(file, monkeypatch):
    expected_summary = run_small_search(file).summary()
    monkeypatch.setattr(connection.os, "access", lambda path, mode: False)  # permissions do not bind the superuser
    study = load_study(None, file)
    assert study.summary() == expected_summary
    for action in (
        lambda: run_small_search(file),
        lambda: study.resume(trials=1),
        lambda: api.delete_study("study", file),
    ):
        with pytest.raises(InputError, match="read-only"):
            action()


def test_a_foreign_file_is_rejected_and_unchanged(tmp_path):
    text, other = tmp_path / "notes.txt", tmp_path / "other.db"
    text.write_text("a,b\n" * 100)
    execute_sql(other, "CREATE TABLE trials (patient)")
    for path, message in ((text, "not a database"), (other, "another program's")):
        before = path.read_bytes()
        for action in (run_small_search, api.list_studies, lambda storage: api.delete_study("a", storage)):
            with pytest.raises(InputError, match=message):
                action(path)
        assert path.read_bytes() == before
    for path, message in ((tmp_path, "not a file"), (tmp_path / "no" / "a.db", "no such directory")):
        with pytest.raises(InputError, match=message):
            run_small_search(path)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE structsearch_trials SET record = substr(record, 9)",
        "UPDATE structsearch_trials SET network = zeroblob(200)",
        "UPDATE structsearch_documents SET content = 'text' WHERE key = 'result'",
        "UPDATE structsearch_chunks SET content = substr(content, 1, 300)",
        "DELETE FROM structsearch_trials WHERE number = 1",
        "DELETE FROM structsearch_documents WHERE key = 'outline'",
        "DROP TABLE structsearch_trials",
    ],
)
def test_a_damaged_study_raises_an_input_error(file, statement):
    run_small_search(file, trials=2)
    execute_sql(file, statement)
    with pytest.raises(InputError, match="is damaged"):
        study = load_study(None, file)
        study.summary(), study.model(1), study.storage["problem"]


def test_a_truncated_file_raises_an_input_error(file):
    api.create_study(make_table(0), storage=file, **SMALL_SEARCH_OPTIONS)
    os.truncate(file, Path(file).stat().st_size // 2)
    with pytest.raises(InputError, match="is damaged"):
        load_study(None, file)


def test_a_newer_format_is_rejected_with_both_versions(file):
    api.create_study(make_table(0), storage=file, **SMALL_SEARCH_OPTIONS)
    execute_sql(file, "UPDATE structsearch_format SET version = 99, release = '7.1'")
    for action in (api.list_studies, run_small_search):
        with pytest.raises(InputError, match=rf"format 99 \(structsearch 7.1\).*{__version__}.*format 2"):
            action(file)


def test_no_password_is_printed_or_stored(server, tmp_path):
    url = make_url(server)
    url = url.set(password=url.password or "not-asked-for")
    address, data = url.render_as_string(hide_password=False), tmp_path / "table.csv"
    make_table(0).to_csv(data, index=False)
    absent = url.set(database="absent")
    in_query = absent._replace(password=None).update_query_dict({"password": url.password})
    commands = [
        (0, "run", str(data), *make_cli_arguments(), "--storage", address),
        (0, "show", "table", "--json", "--storage", address),
        (0, "report", "table", "-o", str(tmp_path / "report.html"), "--storage", address),
        (2, "show", "nothing", "--storage", address),
        *((2, "list", "--storage", bad_url.render_as_string(hide_password=False)) for bad_url in (absent, in_query)),
        (2, "list", "--storage", f"postgresql://user:a@{url.password}@127.0.0.1/absent"),
    ]
    for status, *arguments in commands:
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == status, result.output
        assert url.password not in result.output
    study_storage = load_study("table", address).storage
    documents = [study_storage[key] for key in ("settings", "origin", "outline", "status")]
    assert url.password not in f"{documents}{(tmp_path / 'report.html').read_text('utf-8')}"
