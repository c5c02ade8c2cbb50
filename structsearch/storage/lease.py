"""The lease, which gives one runner exclusive write access to a study.

Every write renews it, and fails if another runner has claimed it. So treating a live holder as dead can end a search,
but cannot interleave the trials of two searches.
"""

import os
import secrets
import socket

import psutil
from sqlalchemy import Connection, Double, Row, cast, extract, func, select

from structsearch.storage.base import make_status
from structsearch.storage.tables import studies
from structsearch.stored_keys import SerializedDict

LEASE_TTL_SECONDS = 60  # without a write, after which the holder counts as dead
DATABASE_TIME = cast(extract("epoch", func.current_timestamp()), Double)  # the same clock for all machines
SELECT_STUDIES = select(studies, (DATABASE_TIME - studies.c.renewed).label("seconds_since_heartbeat"))

active_tokens: set[str] = set()  # of the leases that this process holds


def claim_lease(connection: Connection, study_id: int) -> str:
    """Make this process the holder, clear the stop flag, and return the new token."""
    token = secrets.token_hex(8)
    active_tokens.add(token)
    values = {"holder": token, "host": socket.gethostname(), "process": os.getpid(), "renewed": DATABASE_TIME}
    connection.execute(studies.update().filter_by(id=study_id).values(values | {"stop": False}))
    return token


def is_held(study_row: Row) -> bool:
    """Take a row of SELECT_STUDIES. On the holder's machine, a dead process is detected before the lease expires."""
    if study_row.holder is None or study_row.seconds_since_heartbeat > LEASE_TTL_SECONDS:
        return False
    if study_row.host != socket.gethostname():
        return True
    if study_row.process == os.getpid():
        return study_row.holder in active_tokens
    try:
        return psutil.Process(study_row.process).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.AccessDenied)


def derive_status(study_row: Row) -> SerializedDict:
    """Return the document "status". A study is running if and only if its lease is held."""
    state = "running" if is_held(study_row) else "stopped" if study_row.state == "running" else study_row.state
    return make_status(state, study_row.seconds, study_row.error, study_row.stage, study_row.done)
