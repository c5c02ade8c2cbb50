"""Runs a study in one process: enforces its limits, writes the heartbeat and records the final state."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from structsearch.cancellation import SearchCancelled
from structsearch.credentials import redact_passwords
from structsearch.errors import StructSearchError
from structsearch.parallel.executor import Executor
from structsearch.pipeline.budget import Budget
from structsearch.pipeline.search import run_search
from structsearch.preparation.problem import Problem
from structsearch.settings import RunSettings, Settings
from structsearch.storage.base import StudyStorage
from structsearch.stored_keys import SerializedDict
from structsearch.study.records import BudgetExtension, StudyLimits, StudyState, StudyStatus, get_limits, get_status

HEARTBEAT_INTERVAL_SECONDS = 0.5
MIN_TIME_LIMIT_FRACTION = 0.25  # a resumed study gets at least this fraction of its time limit, so that it can finish

type StudyCallback = Callable[[StudyStorage, str, float], None]  # (storage, stage name, fraction of the search done)


def extend_limits(storage: StudyStorage, run_settings: RunSettings, finish: bool = False) -> None:
    """Replace the study's limits with the additional trials or time in `run_settings`.

    With `finish`, screening ends at the recorded trials. The remaining time limit holds unless `run_settings` has one.
    """
    previous_limits, elapsed_seconds = get_limits(storage), get_status(storage).seconds
    extension = BudgetExtension(run_settings.trials, run_settings.time_limit, finish)
    limits = StudyLimits(
        max_trials=extension.trials and len(storage.trials) + extension.trials,
        time_limit=extension.time_limit,
        prior_cost=sum(trial.cost for trial in storage.trials),
        prior_seconds=elapsed_seconds,
        extensions=(*previous_limits.extensions, extension),
        should_finish=finish,
    )
    if finish:
        # The trial limit sizes the later stages. The additional trial is the ensemble.
        limits = replace(limits, max_trials=len(storage.trials) + 1)
        if not extension.time_limit:
            limits = replace(limits, time_limit=previous_limits.time_limit, prior_seconds=previous_limits.prior_seconds)
    storage.write({"limits": limits.to_dict(), "status": StudyStatus(StudyState.STOPPED, elapsed_seconds).to_dict()})


@dataclass(eq=False)
class StudyRunner:
    """Runs a study until it finishes, is stopped or fails. The caller must hold the study's lease."""

    storage: StudyStorage
    executor: Executor
    start_time: float  # a value of time.time()
    progress_callback: StudyCallback | None = None

    def __post_init__(self) -> None:
        self._previous_run_seconds = get_status(self.storage).seconds
        self._stage, self._fraction_done = "screening", 0.0
        self._run_ended = threading.Event()
        self._heartbeat_thread = threading.Thread(target=self._write_heartbeats, daemon=True)

    def run(self, problem: Problem, settings: Settings) -> None:
        storage = self.storage
        try:
            storage.write(self._make_status_documents(StudyState.RUNNING))
            self._heartbeat_thread.start()
            self._report_progress(self._stage, self._fraction_done)
            with storage.publish_trials():
                budget, finish_run = self._make_budget(), partial(self._finalize, StudyState.FINISHED)
                run_search(problem, settings, storage, self.executor, budget, self._report_progress, finish_run)
        except SearchCancelled:
            storage.write(self._finalize(StudyState.STOPPED))
        except BaseException as error:
            message = redact_passwords(str(error) or type(error).__name__) if isinstance(error, Exception) else None
            with suppress(StructSearchError):  # the original error may be a failure of the database
                storage.write(self._finalize(StudyState.FAILED if message else StudyState.STOPPED, message))
            raise

    def _make_budget(self) -> Budget:
        limits, deadline = get_limits(self.storage), math.inf
        if limits.time_limit:
            remaining_seconds = limits.time_limit - (self._previous_run_seconds - limits.prior_seconds)
            deadline = self.start_time + max(remaining_seconds, MIN_TIME_LIMIT_FRACTION * limits.time_limit)
        return Budget(limits.max_trials, deadline, self.executor.worker_count, prior_cost=limits.prior_cost)

    def _report_progress(self, stage: str, fraction_done: float) -> None:
        self._stage, self._fraction_done = stage, fraction_done
        if self.progress_callback:
            self.progress_callback(self.storage, stage, fraction_done)

    def _make_status_documents(self, state: StudyState, error: str | None = None) -> dict[str, SerializedDict | None]:
        stage, fraction_done = ("", 1.0) if state is StudyState.FINISHED else (self._stage, float(self._fraction_done))
        elapsed_seconds = self._previous_run_seconds + time.time() - self.start_time
        return {"status": StudyStatus(state, elapsed_seconds, error, stage, fraction_done).to_dict()}

    def _write_heartbeats(self) -> None:
        while not self._run_ended.wait(HEARTBEAT_INTERVAL_SECONDS):
            with suppress(StructSearchError):  # the search's next write raises the same error, and reports it
                self.storage.write(self._make_status_documents(StudyState.RUNNING))
                if self.storage.is_stop_requested():
                    self.executor.stop()

    def _finalize(self, state: StudyState, error: str | None = None) -> dict[str, SerializedDict | None]:
        """Stop the heartbeat, which would overwrite the final status, and return that status for writing."""
        self._run_ended.set()
        if self._heartbeat_thread.is_alive():
            self._heartbeat_thread.join()
        return self._make_status_documents(state, error)
