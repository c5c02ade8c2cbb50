"""Running each job in a fresh process, pinned to one core with one thread. Needs Linux, for `taskset`."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from .results import Row
from .tables import TABLES, load_split

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class Job(NamedTuple):
    contender: str
    table: str
    split: int


class RunOptions(NamedTuple):
    directory: Path  # of the tables
    core_count: int
    max_rows: int | None  # for training
    checkout: Path | None  # whose structsearch the baseline contender imports


def run_jobs(jobs: list[Job], options: RunOptions) -> Iterator[tuple[Job, list[Row]]]:
    """Yield each job with its rows as it ends. A job that fails has no rows, and leaves its traceback on stderr."""
    idle_cores: SimpleQueue[int] = SimpleQueue()
    for core in sorted(os.sched_getaffinity(0))[: options.core_count]:
        idle_cores.put(core)

    def run_on_idle_core(job: Job) -> tuple[Job, list[Row]]:
        core = idle_cores.get()
        try:
            return job, _run_job(job, options, core)
        finally:
            idle_cores.put(core)

    pool = ThreadPoolExecutor(idle_cores.qsize())
    try:
        for future in as_completed([pool.submit(run_on_idle_core, job) for job in jobs]):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _run_job(job: Job, options: RunOptions, core: int) -> list[Row]:
    table = TABLES[job.table]
    train, test = load_split(job.table, options.directory, job.split, options.max_rows)
    with tempfile.TemporaryDirectory() as job_directory:
        inputs = (job.contender, train, test, list(table.targets), table.task, job.split, options.checkout)
        Path(job_directory, "job.pickle").write_bytes(pickle.dumps(inputs))
        worker_command = [sys.executable, "-m", f"{__package__}.worker", job_directory, str(time.time())]
        if subprocess.run(["taskset", "-c", str(core), *worker_command], env=os.environ | ONE_THREAD).returncode:
            return []
        rows = json.loads(Path(job_directory, "rows.json").read_text())
        return [job._asdict() | {"max_rows": options.max_rows} | row for row in rows]
