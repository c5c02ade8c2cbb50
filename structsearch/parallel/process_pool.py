"""joblib's worker processes on this machine.

Each has an executor of its own and a dispatcher thread, because a pool abandons all of its tasks when one of its
processes dies. Here a death costs only the task that the process was working on.
"""

import os
import queue
import shutil
import signal
import tempfile
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from structsearch.blas import SINGLE_THREAD_ENVIRONMENT
from structsearch.data.dataset import Dataset
from structsearch.errors import StructSearchError
from structsearch.parallel import worker_process as worker
from structsearch.parallel.loky_adapter import close_worker_pipe_ends

MAX_ATTEMPTS = 3
POLL_INTERVAL_SECONDS = 0.05  # of `is_closed`
MIN_MEMORY_MAPPED_BYTES = 4_000_000  # of the inputs, from which the workers share a file instead of copies
WORKER_ENVIRONMENT = SINGLE_THREAD_ENVIRONMENT | {"PYTHONSAFEPATH": "1"}


@dataclass(eq=False)
class Job:
    function: Callable[..., Any]
    dataset: Dataset
    arguments: tuple[Any, ...]
    result: Future = field(default_factory=Future)


class ProcessPool:
    """The processes start in the background, and each takes jobs from the moment that it is ready."""

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        self.ready_pids: set[int] = set()  # of the processes that take jobs
        self.is_closed = False
        self.temporary_directory = Path(tempfile.gettempdir(), f"structsearch-{os.urandom(8).hex()}")
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._input_paths: WeakKeyDictionary[Dataset, Path] = WeakKeyDictionary()
        self._broadcast_lock = threading.Lock()
        self._dispatchers = [threading.Thread(target=self._dispatch_jobs, daemon=True) for _ in range(worker_count)]
        for dispatcher in self._dispatchers:
            dispatcher.start()

    def submit(self, function: Callable[..., Any], dataset: Dataset, calls: list[tuple[Any, ...]]) -> list[Future]:
        jobs = [Job(function, dataset, call) for call in calls]
        for job in jobs:
            self._jobs.put(job)
        return [job.result for job in jobs]

    @property
    def has_failed(self) -> bool:
        """Whether no worker process could be started."""
        return not any(dispatcher.is_alive() for dispatcher in self._dispatchers)

    def take_job_before_startup(self) -> Job | None:
        """Return a job for the caller to run itself, as long as no worker is ready."""
        with suppress(queue.Empty):
            return None if self.ready_pids else self._jobs.get_nowait()
        return None

    def close(self) -> None:
        self.is_closed = True
        for _ in self._dispatchers:
            self._jobs.put(None)
        for dispatcher in self._dispatchers:
            dispatcher.join()
        shutil.rmtree(self.temporary_directory, ignore_errors=True)

    def _dispatch_jobs(self) -> None:
        process = _WorkerProcess(self)
        try:
            process.start()
            while (job := self._jobs.get()) and not self.is_closed:
                try:
                    job.result.set_result(process.run_job(job))
                except Exception as error:
                    job.result.set_exception(error)
                process.start()
        except Exception as error:
            if not self.is_closed:
                warnings.warn(f"The search continues with fewer workers: {error}", stacklevel=1)
        finally:
            process.terminate()

    def make_dataset_handle(self, dataset: Dataset) -> worker.DatasetHandle:
        if dataset.x.nbytes < MIN_MEMORY_MAPPED_BYTES:
            return dataset, None
        with self._broadcast_lock:
            if dataset not in self._input_paths:
                path = self.temporary_directory / f"{os.urandom(8).hex()}.npy"
                try:
                    self.temporary_directory.mkdir(mode=0o700, exist_ok=True)
                    np.save(path, dataset.x)
                except OSError:
                    return dataset, None  # without disk space for the file, each worker gets a copy
                self._input_paths[dataset] = path
            return replace(dataset, x=dataset.x[:0]), self._input_paths[dataset]


def _block_interrupt_signal() -> None:
    """Make the processes that this thread starts ignore Ctrl-C from their first import on."""
    if os.name == "posix":
        resource_tracker.ensure_running()  # which would unblock the signal, if it started later
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


class _WorkerProcess:
    """One process, which is replaced when it dies."""

    def __init__(self, pool: ProcessPool) -> None:
        self._pool, self._pid = pool, 0
        self._executor: Any = None
        self._samples: Dataset | None = None

    def _run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        future = self._executor.submit(function, *arguments)
        while not wait([future], POLL_INTERVAL_SECONDS).done:
            if self._pool.is_closed and future.running():  # an executor cannot be shut down before it has sent the call
                raise StructSearchError("The workers have been closed.")
        return future.result()

    def start(self) -> None:
        if self._executor:
            return
        for _ in range(MAX_ATTEMPTS):
            initializer_options = {
                "initializer": worker.initialize_worker,
                "initargs": (os.getpid(), self._pool.temporary_directory),
            }
            self._executor = ProcessPoolExecutor(1, env=WORKER_ENVIRONMENT, **initializer_options)
            _block_interrupt_signal()
            try:
                self._pid = self._run(worker.preload_modules)
            except BrokenProcessPool:
                self.terminate()
            else:
                close_worker_pipe_ends(self._executor)
                self._pool.ready_pids.add(self._pid)
                return
        raise StructSearchError(f"A worker died {MAX_ATTEMPTS} times as it started.")

    def terminate(self) -> None:
        executor, self._executor, self._samples = self._executor, None, None
        self._pool.ready_pids.discard(self._pid)
        if executor:
            executor.shutdown(kill_workers=True)

    def run_job(self, job: Job) -> Any:
        for _ in range(MAX_ATTEMPTS):
            self.start()
            dataset_handle = None if job.dataset is self._samples else self._pool.make_dataset_handle(job.dataset)
            self._samples = None
            try:
                result = self._run(worker.call_with_dataset, job.function, job.arguments, dataset_handle)
            except BrokenProcessPool:
                self.terminate()
            else:
                self._samples = job.dataset
                return result
        raise StructSearchError(
            f"A worker died {MAX_ATTEMPTS} times on the same network, most likely for lack of memory. "
            "Continue with `structsearch resume --jobs 1`, or run again with --max-weights."
        )
