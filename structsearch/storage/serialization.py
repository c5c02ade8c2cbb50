"""A document as bytes: an .npz archive of its JSON and its arrays. Reading one runs no code.

Arrays are concatenated into one member for each dtype, since a member costs more than a small network's weights.
A document without arrays is its compressed JSON alone, which is much faster to read. Either has a checksum.
"""

import io
import json
import math
import zipfile
import zlib
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from structsearch.stored_keys import SerializedDict

ARRAY_KEY = "\0array"  # no column or class can have this name
DECODING_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, RuntimeError)


def _downcast_losslessly(values: np.ndarray) -> np.ndarray:
    """Return `values` in the smallest dtype that holds them exactly."""
    if values.dtype.kind == "i" and values.size and values.min() >= 0:
        return values.astype(np.min_scalar_type(values.max()))
    if values.dtype != np.float64:
        return values
    with np.errstate(over="ignore"):
        as_float32 = values.astype(np.float32)
    return as_float32 if ((as_float32 == values) | (values != values)).all() else values


def pack(document: SerializedDict) -> bytes:
    members: dict[str, list[np.ndarray]] = defaultdict(list)
    lengths: Counter[str] = Counter()

    def encode_array(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        order: Any = "F" if value.flags.fnc else "C"  # the memory layout determines the order of summation
        flat = _downcast_losslessly(value.ravel(order))
        member, start = flat.dtype.char, lengths[flat.dtype.char]
        members[member].append(flat)
        lengths[member] += len(flat)
        return {ARRAY_KEY: [member, start, value.shape, order, value.dtype.str]}

    compressed_json = zlib.compress(json.dumps(document, default=encode_array, separators=(",", ":")).encode(), 1)
    if not members:
        return compressed_json
    arrays: dict[str, Any] = {member: np.concatenate(parts) for member, parts in members.items()}
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, json=np.frombuffer(compressed_json, np.uint8), **arrays)
    return archive.getvalue()


def unpack(blob: bytes) -> SerializedDict:
    """Raises one of DECODING_ERRORS if `blob` is not a result of `pack`."""
    if blob[:2] != b"PK":
        return json.loads(zlib.decompress(blob))
    with np.lib.npyio.NpzFile(io.BytesIO(blob), allow_pickle=False) as archive:
        members = dict(archive)

    def decode_array(fields: dict[str, Any]) -> Any:
        if ARRAY_KEY not in fields:
            return fields
        member, start, shape, order, dtype = fields[ARRAY_KEY]
        return members[member][start : start + math.prod(shape)].astype(dtype).reshape(shape, order=order)

    return json.loads(zlib.decompress(members["json"].data), object_hook=decode_array)
