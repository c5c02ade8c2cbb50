"""A study's storage that writes through to a database."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NoReturn, override

from sqlalchemy import Connection, Row, bindparam, func, select

from structsearch.errors import StructSearchError
from structsearch.model.predictor import Predictor
from structsearch.pickling import restore_object
from structsearch.selection.trial import Candidate, Trial
from structsearch.storage import dataset_store, lease, migrations, tables
from structsearch.storage.base import NoSuchStudyError, StudyStorage, make_still_running_error
from structsearch.storage.connection import Database, StorageError
from structsearch.storage.interrupts import defer_interrupt
from structsearch.storage.optuna_sync import OptunaSync, TimedTrials
from structsearch.storage.serialization import DECODING_ERRORS, pack, unpack
from structsearch.stored_keys import SerializedDict

_studies, _documents, _trials = tables.studies, tables.documents, tables.trials
_RENEW_LEASE = (
    _studies.update()
    .where(_studies.c.id == bindparam("study"), _studies.c.holder == bindparam("lease_token"))
    .values(
        renewed=lease.DATABASE_TIME,
        trials=_studies.c.trials + bindparam("new_trials"),
        results=_studies.c.results + bindparam("new_results"),
    )
)
_DELETE_DOCUMENT = _documents.delete().where(
    _documents.c.study == bindparam("study"), _documents.c.key == bindparam("key")
)
_SELECT_DOCUMENTS = select(_documents.c.key, _documents.c.content).where(
    _documents.c.study == bindparam("study"), _documents.c.key.in_(bindparam("keys", expanding=True))
)
# The first two must be consistent with the trials while another process writes. A listing needs the other two.
_EAGER_KEYS = ("result", "finals", "outline", "origin")


def write_documents(connection: Connection, study_id: int, documents: Mapping[str, SerializedDict | None]) -> None:
    """Replace `documents`, except "status", which is stored in the columns of the study's row."""
    for key, document in documents.items():
        if key == "status":
            continue
        connection.execute(_DELETE_DOCUMENT, {"study": study_id, "key": key})
        if key == "problem" and document is not None:
            dataset_store.save_inputs(connection, study_id, document["x"], document["rows"])
            document = document | {"x": document["x"].shape[1]}
        if document is not None:
            connection.execute(_documents.insert(), {"study": study_id, "key": key, "content": pack(document)})


class DatabaseStorage(StudyStorage):
    """A snapshot of the study at the time of loading, plus this process's writes since then.

    Large documents are read on demand. Networks and the dataset's inputs are never cached.
    """

    def __init__(self, database: Database, study_id: int, name: str, lease_token: str | None = None) -> None:
        self.database, self.name = database, name
        self.revision = ""  # at the time of loading; it changes whenever the trials or the result do
        self._study_id, self._lease_token = study_id, lease_token
        self._loaded_trial_count = 0
        self._documents: dict[str, SerializedDict | None] = {}
        self._completion_times: dict[int, float] = {}  # by trial number; in format 1, the study's creation time
        self._created_at = 0.0
        self._connection: Connection | None = None  # open while the lease is held
        self._lock = threading.RLock()  # the runner and its heartbeat thread use the same connection

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_object, ("database_storage", self.database, self._study_id, self.name)

    @classmethod
    def reopen(cls, database: Database, study_id: int, name: str) -> DatabaseStorage:
        """Load the current state of a study whose reference was pickled."""
        storage = cls(database, study_id, name)
        with database.open_reader() as connection:
            storage.refresh(connection)
        return storage

    @cached_property
    def trials(self) -> list[Trial]:  # type: ignore[override]
        with self._open_reader() as connection:
            return self._read_trials(connection)

    def _read_trials(self, connection: Connection) -> list[Trial]:
        is_loaded = _trials.c.number < self._loaded_trial_count
        query = select(_trials.c.record).filter_by(study=self._study_id).where(is_loaded).order_by(_trials.c.number)
        records = connection.scalars(query).all()
        if len(records) < self._loaded_trial_count:
            self._require_study_row(connection)
            raise self.database.make_damage_error(f"the study '{self.name}' has lost trials")
        with self._translate_decoding_errors():
            documents = [unpack(record) for record in records]
            for number, document in enumerate(documents):
                self._completion_times[number] = document.pop("completed_at", self._created_at)
            return [Trial.from_dict(document) for document in documents]

    @property
    @override
    def trial_count(self) -> int:
        return len(self.trials) if "trials" in vars(self) else self._loaded_trial_count

    @property
    @override
    def files(self) -> list[str]:
        return super().files + ([str(self.database.path)] if self.database.path else [])

    @contextmanager
    def _translate_decoding_errors(self) -> Iterator[None]:
        try:
            yield
        except StructSearchError:
            raise
        except DECODING_ERRORS as error:
            raise self.database.make_damage_error(f"a record of the study '{self.name}' cannot be read") from error

    @contextmanager
    def _open_reader(self) -> Iterator[Connection]:
        with self._lock, self._translate_decoding_errors():
            if self._connection:
                transaction = self.database.run_transaction(self._connection, is_write=False)
            else:
                transaction = self.database.open_reader()
            with transaction as connection:
                yield connection

    def _require_study_row(self, connection: Connection) -> Row:
        row = connection.execute(lease.SELECT_STUDIES.where(_studies.c.id == self._study_id)).first()
        if row is None:
            raise NoSuchStudyError(f"The study '{self.name}' has been deleted from {self.database.label}.")
        return row

    def refresh(self, connection: Connection) -> None:
        """Replace the snapshot with the state that `connection` sees."""
        row = self._require_study_row(connection)
        with self._translate_decoding_errors():
            self._documents = self._read_documents(connection, _EAGER_KEYS)
        self._documents["status"] = lease.derive_status(row)
        self._loaded_trial_count, self.revision = row.trials, f"{row.created!r}-{row.trials}-{row.results}"
        self._created_at = row.created
        vars(self).pop("trials", None)

    def _read_documents(self, connection: Connection, keys: Sequence[str]) -> dict[str, SerializedDict | None]:
        rows = connection.execute(_SELECT_DOCUMENTS, {"study": self._study_id, "keys": keys})
        return dict.fromkeys(keys) | {key: unpack(blob) for key, blob in rows}

    @override
    def get(self, key: str) -> SerializedDict | None:
        if key != "problem":
            return self._load_document(key)
        problem = self.load_problem_without_inputs()
        with self._open_reader() as connection:
            self._require_study_row(connection)
            return problem | {"x": dataset_store.load_inputs(connection, self._study_id, problem["x"], problem["rows"])}

    @override
    def load_problem_without_inputs(self) -> SerializedDict:
        return self._load_document("problem") or self._raise_missing_document("problem")

    def _load_document(self, key: str) -> SerializedDict | None:
        if key not in self._documents:
            with self._open_reader() as connection:
                self._require_study_row(connection)
                self._documents |= self._read_documents(connection, [key])
        return self._documents[key]

    @override
    def __getitem__(self, key: str) -> SerializedDict:
        return self.get(key) or self._raise_missing_document(key)

    def _raise_missing_document(self, key: str) -> NoReturn:
        raise self.database.make_damage_error(f"the study '{self.name}' has lost its record '{key}'")

    @override
    def load_predictor(self, number: int) -> Predictor | None:
        with self._open_reader() as connection:
            self._require_study_row(connection)
            blob = connection.scalar(select(_trials.c.network).filter_by(study=self._study_id, number=number))
            return None if blob is None else Predictor.from_dict(unpack(blob))

    @override
    @defer_interrupt()
    def write(self, documents: Mapping[str, SerializedDict | None], candidates: Sequence[Candidate] = ()) -> None:
        assert self._connection is not None, "writing a study requires its lease"
        trials, completed_at = [candidate.trial for candidate in candidates], time.time()
        rows = [
            {
                "study": self._study_id,
                "number": trial.number,
                "record": pack(trial.to_dict() | {"completed_at": completed_at}),
                "network": predictor and pack(predictor.to_dict()),
            }
            for trial, predictor, _ in candidates
        ]
        with self._lock, self.database.run_transaction(self._connection, is_write=True) as connection:
            increments = {"new_trials": len(trials), "new_results": int("result" in documents)}
            self._renew_lease(connection, increments | (documents.get("status") or {}))
            write_documents(connection, self._study_id, documents)
            if rows:
                connection.execute(_trials.insert(), rows)
        self._completion_times |= {trial.number: completed_at for trial in trials}
        self._documents |= documents
        self.trials += trials

    def _renew_lease(self, connection: Connection, changes: SerializedDict) -> None:
        parameters = {"study": self._study_id, "lease_token": self._lease_token} | changes
        if not connection.execute(_RENEW_LEASE, parameters).rowcount:
            raise StorageError(f"The study '{self.name}' was resumed or deleted elsewhere, so this run has ended.")

    def _get_timed_trials(self) -> TimedTrials:
        return [(trial, self._completion_times[trial.number]) for trial in list(self.trials)]

    @override
    @contextmanager
    def publish_trials(self) -> Iterator[None]:
        sync = OptunaSync(self.database, self.name, self._get_timed_trials)
        try:
            yield
        finally:
            sync.close()

    def _claim_lease(self) -> None:
        with self.database.open_writer() as connection:
            if lease.is_held(self._require_study_row(connection)):
                raise make_still_running_error(self.name)
            migrations.ensure_current_schema(self.database, connection)
            self.refresh(connection)
            self._lease_token = lease.claim_lease(connection, self._study_id)

    @override
    @contextmanager
    def acquire_lease(self) -> Iterator[None]:
        if self._connection is not None:
            raise make_still_running_error(self.name)
        try:
            if self._lease_token is None:
                self._claim_lease()
            self._connection = self.database.connect()
            with self._open_reader() as connection:
                self.trials = self._read_trials(connection)
            yield
        finally:
            self._release_lease()

    def _release_lease(self) -> None:
        """If the database is unreachable, the lease ends with this process or after LEASE_TTL_SECONDS."""
        connection, token = self._connection, self._lease_token
        lease.active_tokens.discard(token or "")
        with self._lock:
            self._connection = self._lease_token = None
        if connection is not None:
            with suppress(StructSearchError), connection, self.database.run_transaction(connection, is_write=True):
                connection.execute(_studies.update().filter_by(id=self._study_id, holder=token).values(holder=None))

    @override
    def request_stop(self) -> bool:
        with self.database.open_writer() as connection:
            connection.execute(_studies.update().filter_by(id=self._study_id).values(stop=True))
            return lease.is_held(self._require_study_row(connection))

    @override
    def is_stop_requested(self) -> bool:
        with self._open_reader() as connection:
            return bool(connection.scalar(select(_studies.c.stop).filter_by(id=self._study_id)))

    def set_queued(self, queued: bool) -> None:
        """Mark the study as waiting for a service to run it, or remove the mark. This needs no lease."""
        queued_at = func.coalesce(_studies.c.queued, time.time()) if queued else None
        with self.database.open_writer() as connection:
            connection.execute(_studies.update().filter_by(id=self._study_id).values(queued=queued_at))
