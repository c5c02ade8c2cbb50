import pickle
import sqlite3
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from structsearch import InputError, load_study
from structsearch.api import studies as api
from structsearch.selection.trial import Candidate
from structsearch.storage import lease
from structsearch.storage.connection import Database, StorageError
from studies.benchmarks.kills import collect_deterministic_results, make_table
from tests.small_studies import SMALL_SEARCH_OPTIONS, make_interrupting_callback, run_small_search


def execute_sql(storage, statement):
    with Database(storage).open_writer() as connection:
        result = connection.exec_driver_sql(statement)
        return result.scalar() if result.returns_rows else None


def test_a_stored_study_equals_one_in_memory(storage):
    in_memory = run_small_search(seed=1)
    run_small_search(storage, seed=1, study="名前 'a'; --")
    loaded = load_study("名前 'a'; --", storage)
    assert collect_deterministic_results(loaded, make_table(1)) == collect_deterministic_results(
        in_memory, make_table(1)
    )
    assert loaded.rows().equals(in_memory.rows())
    assert (loaded.model(2).predict_proba(make_table(1)) == in_memory.model(2).predict_proba(make_table(1))).all()
    assert pickle.loads(pickle.dumps(loaded)).summary() == loaded.summary()


def test_a_study_is_never_overwritten(storage):
    names = [api.create_study(make_table(0), storage=storage, **SMALL_SEARCH_OPTIONS).name for _ in range(3)]
    assert names == ["study", "study-2", "study-3"]
    with pytest.raises(api.StudyStateError, match="already has a study 'study-2'"):
        run_small_search(storage, study="study-2")


def test_a_table_is_stored_once_and_is_deleted_with_its_last_study(storage):
    for seed in (0, 1):
        api.create_study(make_table(0), storage=storage, study=f"seed {seed}", seed=seed, **SMALL_SEARCH_OPTIONS)
    assert execute_sql(storage, "SELECT count(*) FROM structsearch_chunks") == 1
    api.delete_study("seed 0", storage)
    problem = load_study("seed 1", storage).resume().storage["problem"]
    np.testing.assert_array_equal(problem["x"][:, :2], make_table(0)[["a", "b"]].to_numpy()[problem["rows"]])
    api.delete_study("seed 1", storage)
    for name in ("structsearch_chunks", "structsearch_trials", "structsearch_documents", "studies", "trial_params"):
        assert execute_sql(storage, f"SELECT count(*) FROM {name}") == 0


def test_deleting_a_study_frees_its_space(file):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 30))).rename(columns=str)
    api.create_study(wide, storage=file, target="0")
    before = Path(file).stat().st_size
    api.delete_study("study", file)
    assert Path(file).stat().st_size < before / 4


def test_the_two_thousandth_trial_costs_what_the_first_did_and_no_network_stays_in_memory(file):
    study_storage = run_small_search(file, trials=2).storage
    trial, initial_size, steps, costs = study_storage.trials[1], Path(file).stat().st_size, count(), []
    network = study_storage.load_predictor(1)
    with study_storage.acquire_lease():
        study_storage._connection.connection.driver_connection.set_progress_handler(lambda: next(steps) < 0, 10)
        for first in range(2, 2002, 20):
            before = next(steps)
            study_storage.write({}, [Candidate(replace(trial, number=k), network) for k in range(first, first + 20)])
            costs.append(next(steps) - before)  # SQLite's own instructions
    weak_reference = weakref.ref(network)
    del network
    assert weak_reference() is None and 0 < sum(costs[-10:]) < 1.1 * sum(costs[:10])
    page = 4096  # a record of just over half a page has its page to itself
    assert Path(file).stat().st_size - initial_size < 2000 * 1.1 * page


def test_a_running_study_cannot_be_resumed_or_deleted(storage):
    errors = []

    def try_concurrent_write(study_storage, stage, fraction_done):
        if not errors:
            assert load_study("study", storage).state == "running"
            for action in (load_study("study", storage).resume, lambda: api.delete_study("study", storage)):
                with pytest.raises(api.StudyStateError, match="still running") as raised:
                    action()
                errors.append(raised)

    assert run_small_search(storage, progress=try_concurrent_write).state == "finished"
    assert len(errors) == 2


def test_an_expired_holder_on_another_machine_loses_its_lease_and_cannot_write(storage):
    def expire_lease(study_storage, stage, fraction_done):
        with study_storage._lock:  # keeps the heartbeat from renewing the lease meanwhile
            execute_sql(storage, "UPDATE structsearch_studies SET host = 'elsewhere'")
            assert load_study("study", storage).state == "running"
            execute_sql(storage, f"UPDATE structsearch_studies SET renewed = renewed - {lease.LEASE_TTL_SECONDS + 2}")
            load_study("study", storage).resume()

    with pytest.raises(StorageError, match="resumed or deleted elsewhere"):
        run_small_search(storage, progress=expire_lease)
    assert collect_deterministic_results(load_study("study", storage), make_table(0)) == collect_deterministic_results(
        run_small_search(), make_table(0)
    )


def test_sixteen_searches_at_once_on_a_new_database_lose_nothing(storage):
    with ThreadPoolExecutor(16) as threads:
        names = list(threads.map(lambda _: run_small_search(storage, trials=1).name, range(16)))
    assert len(set(names)) == 16
    assert [(entry["state"], entry["trials"]) for entry in api.list_studies(storage)] == [("finished", 1)] * 16


def test_readers_do_not_block_a_search_and_always_see_a_consistent_study(file):
    api.create_study(make_table(0), storage=file, **SMALL_SEARCH_OPTIONS)
    summaries = []
    with closing(sqlite3.connect(file, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM structsearch_studies").fetchall()
        load_study(None, file).resume(progress=lambda *_: summaries.append(load_study(None, file).summary()))
        assert reader.execute("SELECT count(*) FROM structsearch_trials").fetchone() == (0,)
    assert {summary["state"] for summary in summaries} == {"running"}
    assert (summaries[0]["trials"], summaries[0]["best"]) == (0, None)
    assert summaries[-1]["provisional"] and summaries[-1]["best"]["trial"] < summaries[-1]["trials"]


def test_the_revision_follows_the_result(file):
    run_small_search(file)
    first = load_study(None, file).revision
    assert load_study(None, file).revision == first
    api.delete_study("study", file)
    with pytest.raises(KeyboardInterrupt):
        run_small_search(file, progress=make_interrupting_callback(4))
    stopped = load_study(None, file).revision
    load_study(None, file).resume()
    assert len({first, stopped, load_study(None, file).revision}) == 3


def test_queued_studies_are_listed_in_queue_order(storage):
    first, second, third = (api.create_study(make_table(0), storage=storage, **SMALL_SEARCH_OPTIONS) for _ in range(3))
    for study in (third, first, second, third):
        study.set_queued(True)
    second.set_queued(False)
    assert api.list_queued_studies(storage) == [third.name, first.name]


def test_on_a_server_a_study_must_be_named(server):
    api.create_study(make_table(0), storage=server, **SMALL_SEARCH_OPTIONS)
    with pytest.raises(InputError, match="Name the study"):
        load_study(None, server)
