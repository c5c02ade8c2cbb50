"""The tables of structsearch, which are in the same database as Optuna's. The column names are the stored format."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, MetaData, String, Table, Text

metadata = MetaData()

format_version = Table(
    "structsearch_format",
    metadata,
    Column("version", Integer, primary_key=True),
    Column("release", Text, nullable=False),
)
studies = Table(
    "structsearch_studies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", String(512), nullable=False, unique=True),
    Column("created", Double, nullable=False),
    Column("state", Text, nullable=False),
    Column("seconds", Double, nullable=False),
    Column("error", Text),
    Column("stage", Text, nullable=False),
    Column("done", Double, nullable=False),  # the progress, from 0 to 1
    Column("trials", Integer, nullable=False, default=0),
    Column("results", Integer, nullable=False, default=0),  # how many times it has finished
    Column("queued", Double),  # the POSIX time at which it was queued for a service
    # The lease: its token, the holder's host and process id, and the last write by the database's clock.
    Column("holder", Text),
    Column("host", Text),
    Column("process", BigInteger),
    Column("renewed", Double),
    Column("stop", Boolean, nullable=False, default=False),
    sqlite_autoincrement=True,  # a deleted study's id is never reused
)
documents = Table(
    "structsearch_documents",
    metadata,
    Column("study", Integer, primary_key=True),
    Column("key", String(200), primary_key=True),
    Column("content", LargeBinary, nullable=False),
)
trials = Table(
    "structsearch_trials",
    metadata,
    Column("study", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("record", LargeBinary, nullable=False),
    Column("network", LargeBinary),
)
chunks = Table(
    "structsearch_chunks",
    metadata,
    Column("digest", String(64), primary_key=True),
    Column("content", LargeBinary, nullable=False),
)
chunk_uses = Table(
    "structsearch_chunk_uses",
    metadata,
    Column("study", Integer, primary_key=True),
    Column("place", Integer, primary_key=True, key="chunk_index"),
    Column("digest", String(64), nullable=False),
)
