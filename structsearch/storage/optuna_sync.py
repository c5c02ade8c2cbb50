"""Optuna's copy of a study, kept up to date through Optuna's public interface.

The copy is derived data. A sync adds the trials that it lacks, so it can be repeated or interrupted at any point, and
a failure never affects the study itself. Optuna is imported only by the commands that write a study.
"""

import random
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from sqlalchemy import inspect

from structsearch.selection.trial import Trial
from structsearch.storage.connection import Database

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution
    from optuna.storages import RDBStorage

SYNC_INTERVAL_SECONDS = 1.0
TRIAL_INTERVAL_SECONDS = 0.025  # in which the search can take SQLite's write lock, which is not fair, and the GIL
RETRY_DELAY_RANGE_SECONDS = (0.02, 0.2)
MAX_ATTEMPTS = 5  # processes that create Optuna's tables at the same time make each other fail
VERSION_TABLES = {"version_info", "alembic_version"}  # Optuna creates the second after all its other tables

type TimedTrials = Sequence[tuple[Trial, float]]  # each with the POSIX time at which it was recorded


def _has_optuna_tables(database: Database) -> bool:
    if database.is_absent:
        return False
    with database.open_reader() as connection:
        return set(inspect(connection).get_table_names()) >= VERSION_TABLES


@contextmanager
def _open_storage(database: Database, *, check_schema: bool = True) -> Iterator[RDBStorage]:
    """With `check_schema`, raises RuntimeError if the installed Optuna cannot use the existing tables.

    The check executes all of Optuna's migration scripts as modules, so it is omitted for new tables.
    """
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    url, engine_options = database.get_engine_arguments()
    has_tables = _has_optuna_tables(database)
    storage = optuna.storages.RDBStorage(
        url, engine_options, skip_compatibility_check=not (check_schema and has_tables), skip_table_creation=has_tables
    )
    storage.remove_session()
    storage.scoped_session.configure(autoflush=False)  # one INSERT for a trial's parameters, not one for each
    try:
        yield storage
    finally:
        storage.remove_session()
        storage.engine.dispose()


def list_study_names(database: Database) -> set[str]:
    """Return the names of Optuna's studies, or none if they cannot be read: no copy can be written there either."""
    if _has_optuna_tables(database):
        with suppress(Exception), _open_storage(database, check_schema=False) as storage:
            return {study.study_name for study in storage.get_all_studies()}
    return set()


def delete_copy(database: Database, name: str) -> None:
    if not _has_optuna_tables(database):
        return
    try:
        with _open_storage(database) as storage, suppress(KeyError):
            storage.delete_study(storage.get_study_id_from_name(name))
    except Exception as error:
        _warn_of_failure(database, name, error)


def _warn_of_failure(database: Database, name: str, error: Exception) -> None:
    cause = database.describe_error(getattr(error, "orig", error))
    warnings.warn(f"Optuna's copy of the study '{name}' was not updated: {cause}.", stacklevel=1)


class OptunaSync:
    """Copies a study's trials in a background thread, so that the search does not wait for Optuna."""

    def __init__(self, database: Database, name: str, get_trials: Callable[[], TimedTrials]) -> None:
        self._database, self._name, self._get_trials = database, name, get_trials
        self._is_closing = threading.Event()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run_with_retries, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Copy the remaining trials, and warn if that is not possible."""
        self._is_closing.set()
        self._thread.join()
        if self._error:
            _warn_of_failure(self._database, self._name, self._error)

    def _run_with_retries(self) -> None:
        for _ in range(MAX_ATTEMPTS):
            try:
                with _open_storage(self._database) as storage:
                    self._copy_until_closed(storage)
            except Exception as error:
                self._error = error
                time.sleep(random.uniform(*RETRY_DELAY_RANGE_SECONDS))
            else:
                self._error = None
                return

    def _copy_until_closed(self, storage: RDBStorage) -> None:
        import optuna

        from structsearch.storage.optuna_trials import build_frozen_trial, get_source_number

        study = optuna.create_study(storage=storage, study_name=self._name, load_if_exists=True)
        if study.metric_names is None:
            _set_metric_name(study)
        existing = study.get_trials(deepcopy=False)
        copied_numbers = set(map(get_source_number, existing))
        distributions: dict[str, BaseDistribution] = {}
        for copy in existing:
            distributions = copy.distributions | distributions
        is_last_pass = False
        while not is_last_pass:
            is_last_pass = self._is_closing.is_set()
            for trial, completed_at in self._get_trials():
                if trial.number not in copied_numbers:
                    study.add_trial(build_frozen_trial(trial, completed_at, distributions))
                    copied_numbers.add(trial.number)
                    self._is_closing.wait(TRIAL_INTERVAL_SECONDS)
            self._is_closing.wait(SYNC_INTERVAL_SECONDS)


def _set_metric_name(study: Any) -> None:
    from optuna.exceptions import ExperimentalWarning

    warnings.filterwarnings("ignore", ".*set_metric_names", ExperimentalWarning)
    study.set_metric_names(["E"])
