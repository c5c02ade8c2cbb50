"""The queue of searches, each of which runs in its own process.

The queue is persisted as a flag on each study in the database. The flag is cleared only when the search ends or a user
stops it, so a restarted service resumes its searches without any recovery step.
"""

import logging
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from structsearch.api.processes import count_usable_cores
from structsearch.api.studies import (
    NoSuchStudyError,
    Study,
    StudyStateError,
    delete_study,
    list_queued_studies,
    load_study,
    make_still_running_error,
)
from structsearch.api.summaries import StudyState, Summary
from structsearch.blas import ACCELERATE_VARIABLE
from structsearch.errors import InputError, StructSearchError
from structsearch.service.settings import TOKEN_VARIABLE, ServiceSettings

MAX_CRASHES = 3  # of a search's process, before its study is marked as failed
STOP_TIMEOUT_SECONDS = 5.0
STOP_POLL_INTERVAL_SECONDS = 0.1
RETRY_INTERVAL_SECONDS = 1.0  # while the queue is blocked by an error or by another process

_logger = logging.getLogger(__name__)


class QueueFullError(InputError):
    pass


class SearchQueue:
    def __init__(self, storage: str | None, settings: ServiceSettings) -> None:
        self._storage, self._settings = storage, settings
        self._max_jobs = settings.jobs or max(1, count_usable_cores() // settings.searches)
        self._processes: dict[str, subprocess.Popen] = {}
        self._crash_counts: Counter[str] = Counter()
        self._reserved_slot_count = 0  # for the studies whose tables are still being parsed
        self._lock, self._change_event = threading.RLock(), threading.Event()
        self._is_closed = False

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        """Schedule searches in a thread. On exit, terminate the running searches, which stay queued."""
        threading.Thread(target=self._run_scheduler, daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                self._is_closed = True
                self._change_event.set()
                for name in list(self._processes):
                    self._terminate_process(name)

    def annotate_summaries(self, load_summaries: Callable[[], list[Summary]]) -> list[Summary]:
        """Report each queued study as running, and add "queued": its position among the waiting studies, from 1."""
        # With one read of the queue, a study that left or joined it during `load_summaries` would appear stopped.
        names_before = list_queued_studies(self._storage)
        summaries = load_summaries()
        names_after = list_queued_studies(self._storage)
        queued_names, waiting_names = {*names_before, *names_after}, names_after[self._settings.searches :]
        for summary in summaries:
            name, state = summary["name"], summary["state"]
            is_waiting = name in waiting_names and state != StudyState.RUNNING
            summary["queued"] = waiting_names.index(name) + 1 if is_waiting else None
            if name in queued_names and state != StudyState.FINISHED:
                summary |= {"state": StudyState.RUNNING} | ({"error": None} if "error" in summary else {})
        return summaries

    def require_free_slot(self) -> None:
        if len(list_queued_studies(self._storage)) + self._reserved_slot_count >= self._settings.max_queue:
            raise QueueFullError(
                f"The queue is full: its limit is {self._settings.max_queue}. Wait for a search, or stop one."
            )

    def enqueue_study(self, prepare_study: Callable[[], Study]) -> Study:
        """Reserve a slot, and then call `prepare_study`, which may be slow, without acquiring the lock."""
        with self._lock:
            self.require_free_slot()
            self._reserved_slot_count += 1
        try:
            study = prepare_study()
            study.set_queued(True)
        finally:
            with self._lock:
                self._reserved_slot_count -= 1
        self._crash_counts.pop(study.name, None)
        self._change_event.set()
        return study

    def resume_study(self, name: str, resume_options: dict[str, Any]) -> None:
        def extend_study() -> Study:
            study.set_queued(True)  # first, because `extend` stores the state "stopped"
            try:
                study.extend(**resume_options)
            except BaseException:
                study.set_queued(False)
                raise
            return study

        with self._lock:
            study = self._load_idle_study(name)
            if study.state != StudyState.FINISHED or (resume_options and not resume_options.get("finish")):
                self.enqueue_study(extend_study)

    def stop_study(self, name: str) -> None:
        """Block until the search has stopped; for at most STOP_TIMEOUT_SECONDS if another process started it."""
        with self._lock:
            study = self._load_study(name)
            study.set_queued(False)
            if name in self._processes:
                self._terminate_process(name)
            self._change_event.set()
        deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
        while study.stop() and time.monotonic() < deadline:
            time.sleep(STOP_POLL_INTERVAL_SECONDS)

    def delete_study(self, name: str) -> None:
        with self._lock:
            delete_study(self._load_idle_study(name).name, self._storage)
            self._crash_counts.pop(name, None)

    def _load_study(self, name: str) -> Study:
        return load_study(name, self._storage)

    def _load_idle_study(self, name: str) -> Study:
        """Raise StudyStateError if the study is running or waiting."""
        study = self._load_study(name)
        is_finished = study.state == StudyState.FINISHED
        if is_finished and name in self._processes:  # the process is about to exit
            self._terminate_process(name)
            study.set_queued(False)
        if study.state == StudyState.RUNNING or (not is_finished and name in list_queued_studies(self._storage)):
            raise make_still_running_error(name)
        return study

    def _terminate_process(self, name: str) -> None:
        """Request a stop before the kill. The database tolerates a kill, but a stop lets the search clean up."""
        process = self._processes.pop(name)
        with suppress(StructSearchError, subprocess.TimeoutExpired):
            study = self._load_study(name)
            if study.stop() or study.state == StudyState.FINISHED:
                process.wait(STOP_TIMEOUT_SECONDS)
        process.kill()
        process.wait()

    def _run_scheduler(self) -> None:
        while True:
            with self._lock:
                if self._is_closed:
                    return
                self._change_event.clear()
                try:
                    self._collect_exited_processes()
                    is_blocked = self._start_due_searches()
                except (StructSearchError, OSError) as error:
                    _logger.warning("Scheduling the queue failed and will be retried: %s", error)
                    is_blocked = True
            self._change_event.wait(RETRY_INTERVAL_SECONDS if is_blocked else None)

    def _collect_exited_processes(self) -> None:
        for name, process in list(self._processes.items()):
            if process.returncode is None:
                continue
            del self._processes[name]
            self._crash_counts[name] = self._crash_counts[name] + 1 if process.returncode else 0
            if self._crash_counts[name] in (0, MAX_CRASHES):
                with suppress(NoSuchStudyError):
                    self._remove_from_queue(self._load_study(name), has_crashed=bool(self._crash_counts[name]))

    def _remove_from_queue(self, study: Study, *, has_crashed: bool) -> None:
        """A crash is stored as the study's state, so that it is still reported after a restart of the service."""
        try:
            if has_crashed:
                with suppress(StudyStateError):  # another process has resumed the study
                    study.record_failure(f"Its process died {MAX_CRASHES} times, most likely for lack of memory.")
        finally:
            study.set_queued(False)

    def _start_due_searches(self) -> bool:
        """Start the searches at the head of the queue. Return True if another process, such as the CLI, runs one."""
        due_names = list_queued_studies(self._storage)[: self._settings.searches]
        for name in due_names:
            if name not in self._processes and self._load_study(name).state != StudyState.RUNNING:
                self._processes[name] = process = self._start_process(name)
                threading.Thread(target=self._notify_on_process_exit, args=(process,), daemon=True).start()
        return any(name not in self._processes for name in due_names)

    def _start_process(self, name: str) -> subprocess.Popen:
        """The database URL may contain a password, so it goes in the environment, which other users cannot read."""
        environment = {key: value for key, value in os.environ.items() if key != TOKEN_VARIABLE}
        environment |= {"STRUCTSEARCH_STORAGE": self._storage} if self._storage else {}
        environment[ACCELERATE_VARIABLE] = "1"  # threadpoolctl cannot limit the BLAS of macOS
        arguments = str(os.getpid()), str(self._max_jobs), name
        command = [sys.executable, "-P", "-m", "structsearch.service.search_process", *arguments]
        return subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL)

    def _notify_on_process_exit(self, process: subprocess.Popen) -> None:
        process.wait()
        self._change_event.set()
