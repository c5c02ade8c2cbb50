"""Connections to a database, its transactions, and the translation of driver errors into messages."""

import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from sqlalchemy import URL, Connection, Engine, NullPool, QueuePool, Table, create_engine
from sqlalchemy.exc import ArgumentError, DBAPIError

from structsearch.atomic_write import PathLike
from structsearch.credentials import redact_passwords
from structsearch.errors import InputError, StructSearchError, import_extra
from structsearch.pickling import restore_object
from structsearch.storage.address import collect_secrets, format_label, parse_storage, remove_secrets
from structsearch.storage.interrupts import defer_interrupt

DEFAULT_FILE = "structsearch.db"
LOCK_TIMEOUT_SECONDS = 120  # of waiting for another writer
RETRY_INTERVAL_SECONDS = 0.01
SERVER_OPTIONS = {  # without these, a call to an unreachable server blocks for minutes
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}

type StorageLocation = PathLike | None

_pickled_urls: dict[str, str] = {}  # full URLs by their public form, so that a copy in this process can connect


class StorageError(StructSearchError):
    """The database failed, through no fault in the user's input."""


def insert_row(connection: Connection, table: Table, row: Mapping[str, Any]) -> int:
    """Insert a row, and return its id."""
    key = connection.execute(table.insert(), row).inserted_primary_key
    assert key is not None
    return key[0]


def _connect_to_file(path: Path, isolation_level: Literal["IMMEDIATE"] | None = None) -> sqlite3.Connection:
    # Reading in WAL mode creates files in the database's directory, unless the database is opened as immutable.
    is_immutable = path.exists() and not _is_writable(path) and not Path(f"{path}-wal").exists()
    mode = "immutable=1" if is_immutable else "mode=rw"
    address = path.as_uri() if path.as_uri().startswith("file:///") else "file://" + path.as_uri().removeprefix("file:")
    connection = sqlite3.connect(
        f"{address}?{mode}",
        timeout=LOCK_TIMEOUT_SECONDS,
        isolation_level=isolation_level,
        check_same_thread=False,
        uri=True,
    )
    try:
        connection.execute("PRAGMA synchronous = NORMAL")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


@lru_cache(maxsize=16)
def _get_file_engine(path: Path) -> Engine:
    return create_engine("sqlite://", creator=lambda: _connect_to_file(path), poolclass=NullPool)


@lru_cache(maxsize=16)
def _get_server_engine(address: URL) -> Engine:
    try:
        return create_engine(address, poolclass=NullPool, hide_parameters=True)
    except ArgumentError, ValueError:
        raise InputError("The hosts and ports in --storage are not valid.") from None


def _is_writable(path: Path) -> bool:
    return os.access(path.parent, os.W_OK) and (not path.exists() or os.access(path, os.W_OK))


class Database:
    """A SQLite file or a PostgreSQL server. It keeps no connection open."""

    def __init__(self, storage: StorageLocation = None) -> None:
        location = os.fspath(storage or os.environ.get("STRUCTSEARCH_STORAGE") or DEFAULT_FILE)
        self.is_default = not storage
        self._url = url = parse_storage(location)
        self.path: Path | None = None
        if url.get_backend_name() == "sqlite":
            if url.database in (None, "", ":memory:"):
                raise InputError("--storage needs the name of a file.")
            self.label, path = str(url.database), Path(str(url.database)).expanduser().resolve()
            self.path = path
            self._engine = _get_file_engine(path)
        else:
            import_extra("psycopg", "postgres")
            self.label = format_label(url)
            address = url.set(drivername="postgresql+psycopg", query=SERVER_OPTIONS | dict(url.query))
            self._engine = _get_server_engine(address)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds no password: see `reopen_database`."""
        if self.path:
            return restore_object, ("database", f"sqlite:///{quote(str(self.path))}")
        public_url = remove_secrets(self._url).render_as_string()
        _pickled_urls[public_url] = self._url.render_as_string(hide_password=False)
        return restore_object, ("database", public_url)

    def get_engine_arguments(self) -> tuple[str, dict[str, Any]]:
        """Return the URL and the `create_engine` keywords with which another library reaches this database."""
        if self.path:
            return "sqlite://", {"creator": partial(_connect_to_file, self.path, "IMMEDIATE"), "poolclass": QueuePool}
        connect_arguments = self._engine.dialect.create_connect_args(self._engine.url)[1]
        return "postgresql+psycopg://", {"connect_args": connect_arguments, "hide_parameters": True}

    def describe_error(self, error: BaseException | None) -> str:
        """Return the first line of a driver's message, without any password."""
        message = redact_passwords(str(error), collect_secrets(self._url))
        return (message.strip().splitlines() or ["no reason location"])[0].rstrip(".")

    @property
    def is_absent(self) -> bool:
        return self.path is not None and not self.path.exists()

    def require_writable(self) -> None:
        if self.path is None:
            return
        if not self.path.parent.is_dir():
            raise InputError(f"Cannot write {self.label}: there is no such directory. Choose another --storage.")
        if not _is_writable(self.path):
            raise InputError(
                f"Cannot write {self.label}: the file or its directory is read-only. Choose another --storage."
            )

    def connect(self) -> Connection:
        if self.path and self.path.exists() and not self.path.is_file():
            raise InputError(f"{self.label} is not a file. Give --storage a file, such as {DEFAULT_FILE}.")
        try:
            return self._engine.connect()
        except DBAPIError as error:
            raise self._translate_error(error.orig, is_connecting=True) from None

    @contextmanager
    def run_transaction(self, connection: Connection, is_write: bool) -> Iterator[Connection]:
        """A reader sees one snapshot. A writer takes the lock at the start, so it never fails midway on a lock."""
        try:
            with defer_interrupt(), connection.begin():
                if self.path:
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if is_write else "BEGIN")
                elif not is_write:
                    connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                yield connection
        except DBAPIError as error:
            raise self._translate_error(error.orig) from None

    @contextmanager
    def open_reader(self) -> Iterator[Connection]:
        with self.connect() as connection, self.run_transaction(connection, is_write=False):
            yield connection

    @contextmanager
    def open_writer(self, create: bool = False) -> Iterator[Connection]:
        """For the rare writes that create, claim or delete a study. They are serialized, on a server too."""
        self.require_writable()
        if self.path and create and not self.path.exists():
            self._create_file(self.path)
        with self.connect() as connection:
            if self.path and create:
                self._enable_wal_mode(connection)
            with self.run_transaction(connection, is_write=True):
                if not self.path:
                    connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('structsearch'))")
                yield connection

    def _create_file(self, path: Path) -> None:
        """Avoids `Path.touch`, since closing a file releases the locks that this process's other threads hold on it."""
        try:
            sqlite3.connect(path).close()
        except sqlite3.Error as error:
            raise self._translate_error(error) from None

    def _enable_wal_mode(self, connection: Connection) -> None:
        """In WAL mode readers never block a search. SQLite applies no timeout to this change, so it is retried."""
        driver_connection: Any = connection.connection.driver_connection
        deadline = time.time() + LOCK_TIMEOUT_SECONDS
        while True:
            try:
                driver_connection.execute("PRAGMA auto_vacuum = FULL")  # so that deleting a study frees its space
                driver_connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.Error as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.time() > deadline:
                    raise self._translate_error(error) from None
                time.sleep(RETRY_INTERVAL_SECONDS)

    def make_damage_error(self, cause: object) -> InputError:
        return InputError(f"{self.label} is damaged: {cause}. Restore it from a copy, or use another --storage.")

    def _translate_error(self, error: BaseException | None, is_connecting: bool = False) -> StructSearchError:
        code = getattr(error, "sqlite_errorname", "")
        cause = self.describe_error(error)
        if code.startswith("SQLITE_NOTADB"):
            return InputError(f"{self.label} is not a database. Give --storage another file.")
        if code.startswith(("SQLITE_CORRUPT", "SQLITE_ERROR")) or (self.path and not code):
            return self.make_damage_error(cause)
        if code.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")) or (is_connecting and not self.path):
            return InputError(f"Cannot open {self.label}: {cause}. Check --storage.")
        hint = " Is the disk full?" if code.startswith("SQLITE_IOERR") else ""
        return StorageError(
            f"The database {self.label} failed: {cause}.{hint} "
            "The trials that it recorded are kept, and `structsearch resume` continues from them."
        )


def reopen_database(public_url: str) -> Database:
    """Unpickle a database. A server's password comes from this process, STRUCTSEARCH_STORAGE or libpq's sources."""
    configured = os.environ.get("STRUCTSEARCH_STORAGE", "")
    with suppress(InputError):
        if remove_secrets(parse_storage(configured)).render_as_string() == public_url:
            return Database(configured)
    return Database(_pickled_urls.get(public_url, public_url))
