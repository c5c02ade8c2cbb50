"""The speed-up from more workers: measured for two, and simulated from measured costs for 16, 128 and 1,000.

    python -m studies.benchmarks.scaling [--trials N] [--workers 16 128 1000]

One search of the concrete table runs on one worker, and the CPU time of each step is recorded: the controller's work
before each batch of tasks, each task, and recording each result. Dask's cost for a task is measured on a local cluster.
These steps are then simulated on more workers: a batch waits for its plan, a task takes the first free worker, and
results are recorded in the plan's order. Neither the network between machines nor the overlap of the last stages is
modelled.
"""

import argparse
import heapq
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from structsearch.api import studies as api
from structsearch.cancellation import SearchCancelled
from structsearch.data.dataset import Dataset
from structsearch.parallel.executor import Executor
from structsearch.pipeline.screening import run_task
from structsearch.preparation.problem import Problem
from structsearch.settings import Settings
from structsearch.study.runner import StudyRunner
from studies.benchmarks.size import make_friedman_table

TABLE_PATH, TARGET = Path(__file__).parents[2] / "data" / "concrete.csv", "compressive_strength"
TASKS_PER_WORKER = 10  # in a simulated round
GENERATED_ROW_COUNTS = (5000, 20_000)
TASK_TIME_FACTORS = (1, 10, 100)  # multiply the measured task times, as on larger tables


@dataclass
class Batch:
    """The tasks that are submitted together. Times are CPU seconds."""

    function: Callable[..., Any]
    calls: Sequence[tuple[Any, ...]]
    planning_seconds: float
    training_seconds: list[float] = field(default_factory=list)
    recording_seconds: list[float] = field(default_factory=list)


class TimingExecutor(Executor):
    """A one-worker executor that times each step. Unless `should_train`, it cancels the search at the first batch."""

    def __init__(self, should_train: bool) -> None:
        super().__init__()
        self.should_train, self.batches, self._previous_time = should_train, list[Batch](), time.thread_time()

    def measure_interval(self) -> float:
        previous_time, self._previous_time = self._previous_time, time.thread_time()
        return self._previous_time - previous_time

    def map(self, function: Callable[..., Any], dataset: Dataset, calls: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        self.batches.append(batch := Batch(function, calls, self.measure_interval()))
        if not self.should_train:
            raise SearchCancelled
        for result in super().map(function, dataset, calls):
            batch.training_seconds.append(self.measure_interval())
            yield result
            batch.recording_seconds.append(self.measure_interval())


def profile_study(database_path: Path, should_train: bool, **overrides: Any) -> tuple[list[Batch], float, float]:
    """Run the stored study. Return its batches, the controller's time after the last, and the time of its writes."""
    storage, write_seconds = api.load_study(None, database_path).storage, 0.0
    write = storage.write

    def write_with_timing(*content: Any) -> None:
        nonlocal write_seconds
        start_time = time.thread_time()
        write(*content)
        write_seconds += time.thread_time() - start_time

    storage.write = write_with_timing
    problem, settings = Problem.from_dict(storage["problem"]), Settings.from_options(storage["settings"] | overrides)
    with storage.acquire_lease(), TimingExecutor(should_train) as executor:
        StudyRunner(storage, executor, time.time()).run(problem, settings)
        return executor.batches, executor.measure_interval(), write_seconds


def simulate_batch(batch: Batch, worker_count: int, transport_seconds: float) -> float:
    """Return the batch's duration. The controller spends `transport_seconds` on every task before it records any."""
    worker_free_times, recording_end_time = [0.0] * worker_count, len(batch.training_seconds) * transport_seconds
    for index, (training, recording) in enumerate(zip(batch.training_seconds, batch.recording_seconds, strict=True)):
        training_end_time = max(heapq.heappop(worker_free_times), (index + 1) * transport_seconds) + training
        heapq.heappush(worker_free_times, training_end_time)
        recording_end_time = max(recording_end_time, training_end_time) + recording
    return batch.planning_seconds + recording_end_time


def plan_large_round(finished_database_path: Path, round_size: int, screening_batches: list[Batch]) -> Batch:
    """Plan a round of `round_size` tasks. Each takes its estimated cost times a measured ratio of time to cost."""
    database_path = Path(shutil.copy(finished_database_path, finished_database_path.with_stem(str(round_size))))
    api.load_study(None, database_path).extend(trials=10 * round_size)
    [batch], _, _ = profile_study(database_path, should_train=False, round_size=round_size)
    measurements = [
        (training / call[0].cost, recording)
        for measured_batch in screening_batches
        for call, training, recording in zip(
            measured_batch.calls, measured_batch.training_seconds, measured_batch.recording_seconds, strict=True
        )
    ]
    ratios, recording = np.random.default_rng(0).choice(measurements, len(batch.calls)).T
    return replace(
        batch, training_seconds=list(ratios * [call[0].cost for call in batch.calls]), recording_seconds=list(recording)
    )


def get_sample_rows(dataset: Dataset, *call: Any) -> Any:
    return dataset.x[:100]


def measure_dask_transport(dataset: Dataset, calls: Sequence[tuple[Any, ...]]) -> float:
    """Return Dask's seconds for a task. The scheduler runs in this process, so its time counts as the controller's."""
    import dask
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(n_workers=1, threads_per_worker=1, silence_logs=50, **loopback) as cluster,
        Executor(dask=cluster.scheduler_address) as executor,
    ):
        list(executor.map(get_sample_rows, dataset, calls[:2]))
        start_time = time.process_time()
        list(executor.map(get_sample_rows, dataset, calls))
        return (time.process_time() - start_time) / len(calls)


def time_search_command(table_path: Path, target: str, jobs: int) -> float:
    with tempfile.TemporaryDirectory() as directory:
        options = ["--target", target, "--jobs", jobs, "--storage", Path(directory, "search.db")]
        start_time = time.perf_counter()
        command = [sys.executable, "-m", "structsearch", "run", table_path, *map(str, options)]
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start_time


def print_speed_ups(directory: Path) -> None:
    """Cores may share caches or a physical core. Two separate searches at once show what the machine allows."""
    tables = {"concrete": (TABLE_PATH, TARGET)}
    for row_count in GENERATED_ROW_COUNTS:
        make_friedman_table(row_count, 10).to_csv(path := directory / f"{row_count}.csv", index=False)
        tables[f"{row_count:,} generated rows"] = path, "y"
    print("\n| table | seconds on one worker | speed-up of two workers | of two separate runs | ratio |")
    print("| --- " * 5 + "|")
    for name, table in tables.items():
        time_search = partial(time_search_command, *table)
        serial_seconds, parallel_seconds = time_search(1), time_search(2)
        with ThreadPoolExecutor(2) as pool:
            max_speed_up = 2 * serial_seconds / max(pool.map(time_search, [1, 1]))
        speed_up = serial_seconds / parallel_seconds
        print(
            f"| {name} | {serial_seconds:.1f} | {speed_up:.2f} | {max_speed_up:.2f} | {speed_up / max_speed_up:.0%} |"
        )


def print_simulations(database_path: Path, worker_counts: list[int]) -> None:
    batches, closing_seconds, write_seconds = profile_study(database_path, should_train=True)
    training = sum(sum(batch.training_seconds) for batch in batches)
    serial_seconds = (
        training + closing_seconds + sum(batch.planning_seconds + sum(batch.recording_seconds) for batch in batches)
    )
    print(
        f"On one worker: {serial_seconds:.1f} CPU s, of which the controller {1 - training / serial_seconds:.1%} "
        f"and, within that, the database {write_seconds / serial_seconds:.1%}."
    )
    screening_batches = [batch for batch in batches if batch.function is run_task]
    rounds = {
        worker_count: plan_large_round(database_path, TASKS_PER_WORKER * worker_count, screening_batches)
        for worker_count in worker_counts
    }
    dataset = Problem.from_dict(api.load_study(None, database_path).storage["problem"]).search_dataset
    transport_seconds = measure_dask_transport(dataset, rounds[max(worker_counts)].calls[:512])
    print(f"Dask: {1e3 * transport_seconds:.1f} ms for each task.")
    efficiency_headers = " | ".join(f"efficiency, tasks × {factor}" for factor in TASK_TIME_FACTORS)
    print(
        "\n| workers | speed-up of that search | round size | ms to plan, train, record a task |",
        efficiency_headers,
        "|",
    )
    print("| --- " * (4 + len(TASK_TIME_FACTORS)) + "|")
    for worker_count, large_round in rounds.items():
        simulate = partial(simulate_batch, worker_count=worker_count, transport_seconds=transport_seconds)
        speed_up = serial_seconds / (closing_seconds + sum(map(simulate, batches)))
        round_size = len(large_round.calls)
        totals = large_round.planning_seconds, sum(large_round.training_seconds), sum(large_round.recording_seconds)
        milliseconds = ", ".join(f"{1e3 * total / round_size:.1f}" for total in totals)
        scaled_rounds = (
            replace(large_round, training_seconds=[factor * seconds for seconds in large_round.training_seconds])
            for factor in TASK_TIME_FACTORS
        )
        efficiencies = " | ".join(
            f"{sum(batch.training_seconds) / worker_count / simulate(batch):.0%}" for batch in scaled_rounds
        )
        print(f"| {worker_count:,} | {speed_up:.1f} | {round_size:,} | {milliseconds} | {efficiencies} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, help="default: the default search")
    parser.add_argument("--workers", type=int, nargs="+", default=[16, 128, 1000])
    parser.add_argument("--models-only", action="store_true", help="skip the runs that need two idle cores")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        database_path = Path(directory, "search.db")
        api.create_study(TABLE_PATH, target=TARGET, trials=arguments.trials, storage=database_path)
        if not arguments.models_only:  # first: Dask sets MALLOC_TRIM_THRESHOLD_, which would slow these commands
            print_speed_ups(Path(directory))
        print_simulations(database_path, arguments.workers)


if __name__ == "__main__":
    main()
