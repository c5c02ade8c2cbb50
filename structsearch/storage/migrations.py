"""Creates or upgrades a database's schema, and checks that this release can use it."""

from sqlalchemy import Connection, inspect, select

from structsearch.errors import InputError
from structsearch.storage import tables
from structsearch.storage.connection import Database
from structsearch.storage.file_format import FORMAT_VERSION, require_supported_version
from structsearch.version import __version__

OPTUNA_VERSION_TABLE = "version_info"
OPTUNA_COMMON_TABLES = {"alembic_version", "studies", "trials"}  # names that another program on a server may use too


def is_initialized(database: Database, connection: Connection) -> bool:
    """Return False if the database is empty or has only Optuna's tables. Reject newer formats and foreign tables."""
    names = set(inspect(connection).get_table_names())
    if tables.format_version.name not in names:
        if OPTUNA_VERSION_TABLE not in names and (names & OPTUNA_COMMON_TABLES or (names and database.path)):
            raise InputError(f"{database.label} is another program's database. Choose another --storage.")
        return False
    row = connection.execute(select(tables.format_version)).first()
    if row is None:
        raise database.make_damage_error("it has lost its format version")
    require_supported_version(database.label, row.version, row.release)
    return True


def ensure_current_schema(database: Database, connection: Connection) -> None:
    """Create our tables, or mark a database of an earlier format as current: that release cannot read new records."""
    version = {"version": FORMAT_VERSION, "release": __version__}
    if is_initialized(database, connection):
        is_earlier = tables.format_version.c.version < FORMAT_VERSION
        connection.execute(tables.format_version.update().where(is_earlier).values(version))
    else:
        tables.metadata.create_all(connection)
        connection.execute(tables.format_version.insert(), version)
