"""Creates, loads, lists and deletes the studies in a database."""

import time
from collections.abc import Mapping
from itertools import chain, count

from sqlalchemy import Connection, Row, select

from structsearch.errors import InputError, make_unknown_name_error
from structsearch.storage import dataset_store, lease, migrations, optuna_sync, tables
from structsearch.storage.base import NoSuchStudyError, StudyStateError, make_still_running_error
from structsearch.storage.connection import Database, insert_row
from structsearch.storage.database import DatabaseStorage, write_documents
from structsearch.stored_keys import SerializedDict


def _list_names(connection: Connection) -> set[str]:
    return set(connection.scalars(select(tables.studies.c.name)))


def _make_duplicate_name_error(database: Database, name: str) -> StudyStateError:
    return StudyStateError(
        f"{database.label} already has a study '{name}'. Choose another --study, or resume or delete it."
    )


def require_available_name(database: Database, name: str | None) -> None:
    """Raise the error that `create_study` would raise, so that it comes before the table is read."""
    database.require_writable()
    if not database.is_absent:
        with database.open_reader() as connection:
            names = _list_names(connection) if migrations.is_initialized(database, connection) else set()
        if name is not None and name in names | optuna_sync.list_study_names(database):
            raise _make_duplicate_name_error(database, name)


def create_study(
    database: Database,
    name: str,
    documents: Mapping[str, SerializedDict],
    *,
    deduplicate_name: bool,
    acquire_lease: bool,
) -> DatabaseStorage:
    """Add a study atomically. With `deduplicate_name`, a `name` that exists gets a numeric suffix, not an error."""
    optuna_names = optuna_sync.list_study_names(database)
    with database.open_writer(create=True) as connection:
        migrations.ensure_current_schema(database, connection)
        existing_names = _list_names(connection) | optuna_names
        if name in existing_names and not deduplicate_name:
            raise _make_duplicate_name_error(database, name)
        candidate_names = chain([name], (f"{name}-{suffix}" for suffix in count(2)))
        unique_name = next(candidate for candidate in candidate_names if candidate not in existing_names)
        row = {"name": unique_name, "created": time.time()} | documents["status"]
        study_id = insert_row(connection, tables.studies, row)
        write_documents(connection, study_id, documents)
        lease_token = lease.claim_lease(connection, study_id) if acquire_lease else None
        storage = DatabaseStorage(database, study_id, unique_name, lease_token)
        storage.refresh(connection)
    return storage


def _read_study_rows(database: Database, connection: Connection) -> list[Row]:
    if not migrations.is_initialized(database, connection):
        return []
    return list(connection.execute(lease.SELECT_STUDIES.order_by(tables.studies.c.id)))


def _find_study_row(database: Database, connection: Connection, name: str | None) -> Row:
    rows = {row.name: row for row in _read_study_rows(database, connection)}
    if name is not None and name not in rows:
        raise NoSuchStudyError(make_unknown_name_error("study", name, reversed(rows), database.label))
    if not rows:
        raise NoSuchStudyError(f"{database.label} holds no study. Start one with `structsearch run`.")
    if name is None and database.path is None:
        raise InputError("Name the study: on a server the latest may be someone else's. See `structsearch list`.")
    return rows[next(reversed(rows)) if name is None else name]


def _require_database_exists(database: Database) -> None:
    if database.is_absent:
        raise NoSuchStudyError(
            f"There is no database {database.label}. Start a study with `structsearch run`, or give --storage."
        )


def _load_storage(database: Database, connection: Connection, row: Row) -> DatabaseStorage:
    storage = DatabaseStorage(database, row.id, row.name)
    storage.refresh(connection)
    return storage


def load_study(database: Database, name: str | None) -> DatabaseStorage:
    """In a SQLite file, a `name` of None means the latest study."""
    _require_database_exists(database)
    with database.open_reader() as connection:
        return _load_storage(database, connection, _find_study_row(database, connection, name))


def list_studies(database: Database) -> list[DatabaseStorage]:
    """Return every study, oldest first."""
    if database.is_absent:
        return []
    with database.open_reader() as connection:
        return [_load_storage(database, connection, row) for row in _read_study_rows(database, connection)]


def list_queued_names(database: Database) -> list[str]:
    """Return the names of the studies that wait for a service, in the order in which they were queued."""
    if database.is_absent:
        return []
    with database.open_reader() as connection:
        queued_rows = [row for row in _read_study_rows(database, connection) if row.queued is not None]
    return [row.name for row in sorted(queued_rows, key=lambda row: row.queued)]


def delete_study(database: Database, name: str) -> None:
    _require_database_exists(database)
    with database.open_writer() as connection:
        row = _find_study_row(database, connection, name)
        if lease.is_held(row):
            raise make_still_running_error(name)
        connection.execute(tables.studies.delete().filter_by(id=row.id))
        for table in (tables.documents, tables.trials, tables.chunk_uses):
            connection.execute(table.delete().filter_by(study=row.id))
        dataset_store.delete_unused_chunks(connection)
    optuna_sync.delete_copy(database, name)
