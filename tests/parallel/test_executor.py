import os
import struct
import threading
import time
from functools import partial
from multiprocessing.connection import Connection

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info

from structsearch import StructSearchError, blas
from structsearch.cancellation import SearchCancelled, raise_if_cancelled
from structsearch.network.network import build_layered_network
from structsearch.parallel import process_pool
from structsearch.parallel import worker_process as worker
from structsearch.parallel.executor import Executor
from structsearch.training.loop import TrainingLoop
from structsearch.training.objective import TrainingData
from structsearch.training.options import TrainingOptions
from studies.benchmarks.kills import collect_deterministic_results, is_alive, make_table
from tests.small_studies import TINY_DATASET, find_worker_processes, run_small_search, wait_until

ALLOCATIONS = []


def wait_until_ready(executor):
    wait_until(lambda: len(executor.pool.ready_pids) == executor.worker_count)
    return executor


@pytest.fixture(scope="module")
def shared_executor():
    with Executor(2) as executor:
        yield wait_until_ready(executor)


@pytest.fixture
def two_worker_executor(shared_executor):
    """A killed worker is replaced in the background, which must be over before another test counts processes."""
    yield shared_executor
    wait_until_ready(shared_executor)


def sum_inputs(dataset, delay_seconds):
    time.sleep(delay_seconds)
    return delay_seconds, dataset.x.sum(), dataset.x.flags.writeable


def get_process_info(dataset):
    return os.getpid(), {library["num_threads"] for library in threadpool_info()}


def raise_error(dataset):
    raise ArithmeticError("the worker's own words")


def log_call_and_die(dataset, log, death_count):
    """Dies the first `death_count` times that it is called; with none, it outlasts the other's death."""
    with log.open("a") as file:
        file.write("x")
    if len(log.read_text()) <= death_count:
        psutil.Process().kill()
    time.sleep(0 if death_count else 0.5)
    return len(log.read_text())


def die_while_sending(dataset, log):
    """The first time, the worker dies with half of its answer sent."""
    if not log.exists():
        log.touch()

        def send_half(connection, content):
            connection._send(struct.pack("!i", len(content)) + content[: len(content) // 2])
            psutil.Process().kill()

        Connection._send_bytes = send_half
    return "whole"


def allocate_memory(dataset):
    ALLOCATIONS.append(np.ones(45_000_000))
    time.sleep(1.1)  # joblib looks at the memory once a second
    return os.getpid()


def loop_until_cancelled(dataset):
    while True:
        raise_if_cancelled()


def test_results_come_in_the_order_of_the_calls(two_worker_executor):
    assert [
        delay_seconds
        for delay_seconds, *_ in two_worker_executor.map(sum_inputs, TINY_DATASET, [(0.2,), (0,), (0.01,)])
    ] == [0.2, 0, 0.01]


def create_file_and_wait(dataset, own_path, other_path):
    own_path.touch()
    wait_until(other_path.exists)
    return own_path.name


def test_concurrent_stages_share_the_workers(two_worker_executor, tmp_path):
    def run_stage(own_name, other_name):
        calls = [(tmp_path / own_name, tmp_path / other_name)]
        return list(two_worker_executor.map(create_file_and_wait, TINY_DATASET, calls))

    stages = partial(run_stage, "first", "second"), partial(run_stage, "second", "first")
    assert two_worker_executor.run_concurrently(*stages) == (["first"], ["second"])


def test_a_failed_stage_cancels_the_concurrent_one():
    with Executor(2) as executor, pytest.raises(ArithmeticError):
        executor.run_concurrently(
            partial(raise_error, TINY_DATASET), lambda: list(executor.map(loop_until_cancelled, TINY_DATASET, [()]))
        )


def test_workers_are_other_processes_with_one_thread_each(two_worker_executor):
    for process, threads in two_worker_executor.map(get_process_info, TINY_DATASET, [()] * 4):
        assert process in two_worker_executor.pool.ready_pids and threads == {1}


def test_large_inputs_are_shared_through_a_file(two_worker_executor, monkeypatch):
    monkeypatch.setattr(process_pool, "MIN_MEMORY_MAPPED_BYTES", 1)
    assert list(two_worker_executor.map(sum_inputs, TINY_DATASET.take(slice(2)), [(0,)] * 3)) == [(0, 6.0, False)] * 3


def test_an_error_in_a_worker_reaches_the_caller(two_worker_executor):
    with pytest.raises(ArithmeticError, match="own words"):
        list(two_worker_executor.map(raise_error, TINY_DATASET, [()]))


def test_a_killed_worker_costs_only_its_own_task(two_worker_executor, tmp_path):
    assert list(
        two_worker_executor.map(log_call_and_die, TINY_DATASET, [(tmp_path / "bystander", 0), (tmp_path / "victim", 1)])
    ) == [1, 2]


@pytest.mark.skipif(os.name == "nt", reason="pipes carry whole messages there")
def test_a_worker_that_dies_half_way_through_its_answer_is_not_waited_for(two_worker_executor, tmp_path):
    assert list(two_worker_executor.map(die_while_sending, TINY_DATASET, [(tmp_path / "log",)])) == ["whole"]


def test_a_worker_whose_memory_has_grown_is_kept(two_worker_executor):
    before = set(two_worker_executor.pool.ready_pids)
    assert set(two_worker_executor.map(allocate_memory, TINY_DATASET, [()])) < before
    assert (
        {process for process, _ in two_worker_executor.map(get_process_info, TINY_DATASET, [()] * 6)}
        <= before
        == two_worker_executor.pool.ready_pids
    )


def test_a_task_that_kills_every_worker_ends_the_search_with_advice(two_worker_executor, tmp_path, monkeypatch):
    monkeypatch.setattr(process_pool, "MAX_ATTEMPTS", 1)
    with pytest.raises(StructSearchError, match="lack of memory"):
        list(two_worker_executor.map(log_call_and_die, TINY_DATASET, [(tmp_path / "log", 99)]))


def test_work_does_not_wait_for_workers_and_none_outlives_the_search(monkeypatch):
    monkeypatch.setattr(worker, "preload_modules", partial(time.sleep, 600))
    before = find_worker_processes(psutil.Process())
    with Executor(2) as executor:
        assert list(executor.map(get_process_info, TINY_DATASET, [()] * 3)) == [(os.getpid(), {1})] * 3
        wait_until(lambda: len(find_worker_processes(psutil.Process()) - before) == 2)
        started = find_worker_processes(psutil.Process()) - before
    assert not any(map(is_alive, started))


def test_a_stop_breaks_into_training_in_this_process():
    with Executor(1) as executor, pytest.raises(SearchCancelled):
        threading.Timer(0.05, executor.stop).start()
        list(executor.map(loop_until_cancelled, TINY_DATASET, [()]))


def train_without_end(dataset):
    training_data, rng = TrainingData(dataset.x.T, dataset.x.T[:1] ** 2), np.random.default_rng(0)
    loop, options = TrainingLoop(training_data, rng), TrainingOptions(trainer="adam", max_epochs=10**9)
    loop.train(loop.initialize(build_layered_network(2, (2,), 1), options), options)


def test_the_training_loop_checks_the_stop_flag():
    with Executor(1) as executor, pytest.raises(SearchCancelled):
        threading.Timer(0.05, executor.stop).start()
        list(executor.map(train_without_end, TINY_DATASET, [()]))


def test_where_accelerate_cannot_be_limited_even_one_job_trains_in_a_worker(monkeypatch):
    expected = collect_deterministic_results(run_small_search(), make_table(0))
    monkeypatch.setattr(blas, "uses_accelerate", lambda: True)
    monkeypatch.setenv(blas.ACCELERATE_VARIABLE, "1")
    with Executor(1) as executor:
        assert executor.pool is None
    monkeypatch.delenv(blas.ACCELERATE_VARIABLE)
    with Executor(1) as executor:
        [(process, variable)] = executor.map(
            lambda _: (os.getpid(), os.getenv(blas.ACCELERATE_VARIABLE)), TINY_DATASET, [()]
        )
    assert process != os.getpid() and variable == "1"
    assert collect_deterministic_results(run_small_search(), make_table(0)) == expected
