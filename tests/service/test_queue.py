import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

import structsearch
from structsearch.api import studies as studies_api
from structsearch.errors import InputError
from structsearch.service.queue import MAX_CRASHES, SearchQueue
from structsearch.service.settings import ServiceSettings

LONG_SEARCH_OPTIONS = {"trials": 100_000, "strategy": "optuna", "max_weights": 40}


def wait_for_search_process(name, service_pid=None):
    """Return the child of `service_pid`, by default of this process, that runs the study `name`."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        for child in psutil.Process(service_pid).children():
            with suppress(psutil.Error):
                if child.cmdline()[-1:] == [name]:
                    return child
        time.sleep(0.05)
    pytest.fail(f"No search process started for the study {name!r}")


def test_searches_run_in_order_and_can_be_stopped_resumed_and_deleted(run_service, frame, create_storage):
    with run_service(create_storage(), max_queue=3) as client:
        response = client.start_study(frame, "first.csv", **LONG_SEARCH_OPTIONS)
        assert (response.status_code, response.json()) == (202, {"name": "first"})
        client.start_study(frame, "first.csv")
        client.start_study(frame, "third.csv", strategy="formulas", **{"no-refit": "true"})
        queue_states = [
            (summary["name"], summary["state"], summary["queued"]) for summary in client.get("studies").json()
        ]
        assert queue_states == [("first", "running", None), ("first-2", "running", 1), ("third", "running", 2)]
        assert client.start_study(frame).status_code == 429

        assert client.post("studies/first-2/stop").json()["state"] == "stopped"
        assert client.get_summary("third")["queued"] == 1
        client.wait_until("first", lambda summary: summary["trials"])
        for name in ("first", "third"):
            assert client.delete(f"studies/{name}").status_code == 409
            assert client.post(f"studies/{name}/resume").status_code == 409

        process = wait_for_search_process("first")
        assert client.post("studies/first/stop").json()["state"] == "stopped"
        assert not process.is_running()
        third_summary = client.wait_for_end("third")
        assert (third_summary["state"], third_summary["trials"], third_summary["refit"]) == ("finished", 3, False)

        assert client.post("studies/third/resume", data={"trials": 1}).status_code == 202
        assert client.wait_for_end("third")["trials"] == 4
        assert client.get_summary("first-2")["trials"] == 0
        assert client.delete("studies/first").status_code == 204
        assert [summary["name"] for summary in client.get("studies").json()] == ["first-2", "third"]


@pytest.fixture
def finished_study_storage(create_storage, frame):
    storage = create_storage()
    structsearch.search(frame, target="y", study="finished", storage=storage, trials=1, holdout=0.2, jobs=1)
    return storage


def test_reads_that_overlap_a_resume_never_report_stopped(finished_study_storage, monkeypatch):
    queue, states = SearchQueue(finished_study_storage, ServiceSettings()), []
    extend_study = studies_api.Study.extend

    def load_summaries():
        return studies_api.list_studies(finished_study_storage)

    def extend_and_read(study, **options):
        extend_study(study, **options)
        states.append(queue.annotate_summaries(load_summaries)[0]["state"])

    def resume_and_load():
        queue.resume_study("finished", {"trials": 1})
        return load_summaries()

    monkeypatch.setattr(studies_api.Study, "extend", extend_and_read)
    states.append(queue.annotate_summaries(resume_and_load)[0]["state"])
    assert states == ["running", "running"]


def test_refused_resume_leaves_the_queue_empty(finished_study_storage):
    with pytest.raises(InputError, match="trials"):
        SearchQueue(finished_study_storage, ServiceSettings()).resume_study("finished", {"trials": -1})
    assert studies_api.list_queued_studies(finished_study_storage) == []


def test_repeatedly_crashed_search_stays_failed_after_a_restart(run_service, frame, create_storage):
    storage = create_storage()
    with run_service(storage) as client:
        client.start_study(frame, study="crashing")
        for _ in range(MAX_CRASHES):
            process = wait_for_search_process("crashing")
            process.kill()
            while process.is_running():
                time.sleep(0.02)
        summary = client.wait_for_end("crashing")
        assert (summary["state"], "died" in summary["error"]) == ("failed", True)
        assert studies_api.list_queued_studies(storage) == []
    with run_service(storage) as client:
        assert client.get_summary("crashing") == summary


@contextmanager
def run_serve_command(directory, storage):
    command = [sys.executable, "-m", "structsearch", "serve", "--port", "0", "--jobs", "1"]
    environment = os.environ | {"STRUCTSEARCH_TOKEN": "set-by-the-user", "STRUCTSEARCH_STORAGE": storage}
    with subprocess.Popen(command, cwd=directory, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def test_searches_resume_after_the_service_is_killed_and_after_it_is_shut_down(
    run_service, client_class, frame, small_search_options, tmp_path, create_storage
):
    storage = create_storage()
    with run_serve_command(tmp_path, storage) as (process, page_url), client_class(page_url) as client:
        assert page_url.startswith("http://127.0.0.1:")
        assert page_url.endswith("/?token=set-by-the-user")
        client.start_study(frame, study="long", **LONG_SEARCH_OPTIONS)
        client.start_study(frame, study="short")
        client.wait_until("long", lambda summary: summary["trials"])
        search_process = wait_for_search_process("long", process.pid)
    with suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 60
        while search_process.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.1)
    trials_before_restart = studies_api.load_study("long", storage).trial_records()

    with run_service(storage) as client:
        client.wait_until("long", lambda summary: summary["trials"] > len(trials_before_restart))
    assert studies_api.load_study("long", storage).state == "stopped"

    with run_service(storage) as client:
        assert [summary["state"] for summary in client.get("studies").json()] == ["running", "running"]
        client.post("studies/long/stop")
        assert all(trial in client.get("studies/long/trials").json() for trial in trials_before_restart[:3])
        assert (
            client.wait_for_end("short")["best"]
            == structsearch.search(frame, target="y", **small_search_options).summary()["best"]
        )
