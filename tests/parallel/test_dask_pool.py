import socket
import threading
import time

import psutil
import pytest

from structsearch import InputError, StructSearchError
from structsearch.cancellation import SearchCancelled
from structsearch.parallel import dask_pool
from structsearch.parallel.executor import Executor
from studies.benchmarks.kills import collect_deterministic_results, make_table
from tests.small_studies import TINY_DATASET, run_small_search

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def local_cluster():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **loopback) as cluster:
        yield cluster


def test_a_cluster_gives_the_local_result_also_after_losing_a_worker(local_cluster):
    options = {"trials": 8, "strategy": None}
    pids_to_kill, copy_counts = [next(iter(local_cluster.workers.values())).pid], []

    def kill_one_worker(storage, stage, fraction):
        copy_counts.append(sum(key.startswith("Dataset") for key in list(local_cluster.scheduler.tasks)))
        if len(storage.trials) > 3 and pids_to_kill:
            psutil.Process(pids_to_kill.pop()).kill()

    study = run_small_search(dask=local_cluster.scheduler_address, progress=kill_one_worker, **options)
    assert not pids_to_kill and copy_counts[1] == 1  # one copy of the table served every task
    assert collect_deterministic_results(study, make_table(0)) == collect_deterministic_results(
        run_small_search(**options), make_table(0)
    )


def test_a_stop_does_not_wait_for_the_cluster(local_cluster, tmp_path):
    def wait_for_release(dataset):
        while not (tmp_path / "released").exists():
            time.sleep(0.05)

    with Executor(dask=local_cluster.scheduler_address) as executor, pytest.raises(SearchCancelled):
        threading.Timer(0.5, executor.stop).start()
        list(executor.map(wait_for_release, TINY_DATASET, [()]))
    (tmp_path / "released").touch()


def test_a_task_that_kills_its_workers_is_an_error_and_no_hang(local_cluster):
    local_cluster.scheduler.allowed_failures = 0
    with (
        Executor(dask=local_cluster.scheduler_address) as executor,
        pytest.raises(StructSearchError, match=r"cluster.*resume"),
    ):
        list(executor.map(lambda dataset: psutil.Process().kill(), TINY_DATASET, [()]))


def test_a_scheduler_that_does_not_answer_leaves_no_study(tmp_path, monkeypatch):
    monkeypatch.setattr(dask_pool, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as closed, pytest.raises(InputError, match="No Dask scheduler answers"):
        closed.bind(("127.0.0.1", 0))
        run_small_search(tmp_path / "a.db", dask=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert not list(tmp_path.iterdir())
