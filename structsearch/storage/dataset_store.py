"""Content-addressed storage of a dataset's inputs, so that studies of the same table store them once.

A problem's row order depends on its seed, so the rows are stored in the order of the source table.
"""

import hashlib
from collections.abc import Iterator

import numpy as np
from sqlalchemy import Connection, select

from structsearch.array_types import FloatArray, IndexArray
from structsearch.storage.serialization import pack, unpack
from structsearch.storage.tables import chunk_uses, chunks

MAX_CHUNK_CELLS = 1_000_000  # far below any database's size limit for a value


def _iter_chunk_rows(source_row_indices: IndexArray, column_count: int) -> Iterator[IndexArray]:
    order, chunk_size = np.argsort(source_row_indices, kind="stable"), max(1, MAX_CHUNK_CELLS // max(column_count, 1))
    return (order[start : start + chunk_size] for start in range(0, len(order), chunk_size))


def save_inputs(connection: Connection, study_id: int, x: FloatArray, source_row_indices: IndexArray) -> None:
    for chunk_index, row_indices in enumerate(_iter_chunk_rows(source_row_indices, x.shape[1])):
        values = np.ascontiguousarray(x[row_indices])
        hasher = hashlib.sha256(repr(values.shape).encode())
        hasher.update(values.data)
        digest = hasher.hexdigest()
        if connection.scalar(select(chunks.c.digest).where(chunks.c.digest == digest)) is None:
            connection.execute(chunks.insert(), {"digest": digest, "content": pack({"x": values})})
        connection.execute(chunk_uses.insert(), {"study": study_id, "chunk_index": chunk_index, "digest": digest})


def load_inputs(connection: Connection, study_id: int, column_count: int, source_row_indices: IndexArray) -> FloatArray:
    x = np.empty((len(source_row_indices), column_count))
    query = select(chunks.c.content).where(chunks.c.digest == chunk_uses.c.digest, chunk_uses.c.study == study_id)
    for chunk_index, row_indices in enumerate(_iter_chunk_rows(source_row_indices, column_count)):
        x[row_indices] = unpack(connection.scalar(query.where(chunk_uses.c.chunk_index == chunk_index)) or b"")["x"]
    return x


def delete_unused_chunks(connection: Connection) -> None:
    connection.execute(chunks.delete().where(chunks.c.digest.not_in(select(chunk_uses.c.digest))))
