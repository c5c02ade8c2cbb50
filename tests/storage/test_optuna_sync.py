import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from wsgiref.util import setup_testing_defaults

import optuna
import pytest

from structsearch import load_study
from structsearch.api import studies as api
from structsearch.storage import optuna_sync, optuna_trials
from structsearch.storage.connection import Database
from tests.small_studies import run_small_search, wait_until


def open_optuna_storage(storage):
    url = storage.replace("postgresql:", "postgresql+psycopg:") if "://" in storage else f"sqlite:///{storage}"
    return optuna.storages.RDBStorage(url)


def execute_sql(storage, statement):
    with Database(storage).open_writer() as connection:
        result = connection.exec_driver_sql(statement)
        return result.scalars().all() if result.returns_rows else None


@pytest.mark.skipif(os.name == "nt", reason="time.tzset is not available")
def test_times_are_stored_in_utc_and_kept_when_the_copy_is_rebuilt(file, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CST-8")
        time.tzset()
        try:
            run_small_search(file, trials=2)
            times = execute_sql(file, "SELECT datetime_complete FROM trials ORDER BY number")
        finally:
            patch.undo()
            time.tzset()
    assert abs(datetime.fromisoformat(times[-1]).replace(tzinfo=UTC) - datetime.now(UTC)) < timedelta(hours=1)
    optuna.delete_study(study_name="study", storage=open_optuna_storage(file))
    load_study(None, file).resume(trials=1)
    assert execute_sql(file, "SELECT datetime_complete FROM trials ORDER BY number")[:2] == times


def test_trials_that_optuna_adds_do_not_collide_with_ours(storage):
    run_small_search(storage, trials=2)
    copy = optuna.load_study(study_name="study", storage=open_optuna_storage(storage))
    copy.optimize(lambda trial: trial.suggest_categorical("rate", [7.0]), n_trials=2)
    assert list(load_study("study", storage).resume(trials=2).trials()["number"].sort_values()) == [0, 1, 2, 3]
    trials = optuna.load_study(study_name="study", storage=open_optuna_storage(storage)).trials
    assert [trial.number for trial in trials] == list(range(6))
    assert [trial.user_attrs.get("structsearch_trial") for trial in trials] == [0, 1, None, None, 2, 3]


def test_a_value_outside_the_existing_choices_becomes_an_attribute():
    trial = run_small_search(trials=2).storage.trials[1]
    existing = {"trainer": optuna.distributions.CategoricalDistribution(["gd"])}
    copy = optuna_trials.build_frozen_trial(trial, 1e9, existing)
    assert "trainer" not in copy.params and copy.user_attrs["trainer"] == trial.config.trainer


def test_a_newer_optuna_schema_leaves_our_studies_usable(file):
    run_small_search(file, trials=2)
    execute_sql(file, "UPDATE alembic_version SET version_num = 'v9.0.0.a'")
    execute_sql(file, "ALTER TABLE trials RENAME COLUMN number TO ordinal")
    with pytest.warns(UserWarning, match="copy of the study 'study' was not updated.*optuna"):
        assert len(load_study(None, file).resume(trials=1).trials()) == 3
    with pytest.warns(UserWarning, match="not updated"):
        assert run_small_search(file, trials=1).state == "finished"
        api.delete_study("study", file)
    assert [entry["name"] for entry in api.list_studies(file)] == ["study-2"]


def test_the_copy_follows_a_running_search(file, monkeypatch):
    monkeypatch.setattr(optuna_sync, "SYNC_INTERVAL_SECONDS", 0.02)

    def wait_for_copy(study_storage, stage, fraction_done):
        if len(study_storage.trials) == 1:
            wait_until(lambda: "study" in optuna_sync.list_study_names(Database(file)))
            wait_until(lambda: execute_sql(file, "SELECT number FROM trials") == [0])

    assert run_small_search(file, trials=2, progress=wait_for_copy).state == "finished"


def test_reading_a_study_does_not_import_optuna(file):
    run_small_search(file, trials=1)
    script = "import sys, structsearch; s = structsearch.load_study(None, sys.argv[1]); s.summary(); s.best"
    subprocess.run([sys.executable, "-c", f"{script}; assert 'optuna' not in sys.modules", file], check=True)


def test_optuna_sees_each_trial_with_its_number_config_and_error(storage):
    trials = run_small_search(storage, trials=8, strategy=None).storage.trials
    optuna_study = optuna.load_study(study_name="study", storage=open_optuna_storage(storage))
    assert [trial.number for trial in optuna_study.trials] == [trial.number for trial in trials]
    for trial, optuna_trial in zip(trials, optuna_study.trials, strict=True):
        assert optuna_trial.value == trial.errors.composite
        assert (optuna_trial.params["strategy"], optuna_trial.params["hidden_units"]) == (
            trial.strategy,
            sum(trial.hidden_layer_sizes),
        )
        assert optuna_trial.params.get("trainer") == (trial.config and trial.config.trainer)
        assert optuna_trial.user_attrs["structure"] == trial.structure
    optuna.create_study().add_trials(optuna_study.trials)  # checks each value against its distribution


def test_a_database_can_be_shared_with_optunas_own_studies(storage):
    optuna_study = optuna.create_study(study_name="study", storage=open_optuna_storage(storage))
    optuna_study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=1)
    assert run_small_search(storage, trials=2).name == "study-2"
    optuna.delete_study(study_name="study-2", storage=open_optuna_storage(storage))
    load_study("study-2", storage).resume(trials=1)
    counts = {
        summary.study_name: summary.n_trials for summary in optuna.get_all_study_summaries(open_optuna_storage(storage))
    }
    assert counts == {"study": 1, "study-2": 3}


def test_the_dashboard_shows_a_study_with_its_parameters(file):
    dashboard = pytest.importorskip("optuna_dashboard")
    run_small_search(file)
    application = dashboard.wsgi(open_optuna_storage(file))

    def get_json(path):
        request, statuses = {"PATH_INFO": path}, []
        setup_testing_defaults(request)
        body = b"".join(application(request, lambda status, *others: statuses.append(status)))
        assert statuses == ["200 OK"], body
        return json.loads(body)

    [listed] = get_json("/api/studies")["study_summaries"]
    summary = get_json(f"/api/studies/{listed['study_id']}")
    assert (summary["name"], len(summary["trials"]), summary["objective_names"]) == ("study", 4, ["E"])
    assert {"hidden_units", "trainer", "strategy"} <= {
        parameter["name"] for parameter in summary["intersection_search_space"]
    }
