"""A model as versioned JSON data: the `.json` file. Loading it runs no code.

The file has a checksum of its values, since a changed digit would leave it well formed and its predictions wrong.
The checksum does not depend on whitespace, on the order of keys or on the notation of a number.
"""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from structsearch.atomic_write import PathLike
from structsearch.data.schema import Schema
from structsearch.errors import InputError
from structsearch.messages import translate_messages
from structsearch.model.factory import build_model
from structsearch.model.file_format import FORMAT, require_supported_version
from structsearch.model.intervals import Intervals
from structsearch.model.model import Model
from structsearch.model.predictor import Predictor
from structsearch.model.support import Support
from structsearch.model.timeseries.horizon_error import HorizonErrorModel
from structsearch.model.timeseries.shifts import ResidualProcess
from structsearch.stored_keys import SerializedDict


def model_to_dict(model: Model) -> SerializedDict:
    return model.to_dict()


def model_from_dict(document: SerializedDict) -> Model:
    schema, predictor = Schema.from_dict(document), Predictor.from_dict(document)
    predictor.validate(schema.column_count, schema.targets.output_count)
    intervals, horizon_error = document["intervals"], document["outlook"]
    support = document.get("support")  # absent in format 1
    return build_model(
        schema,
        predictor,
        intervals=intervals and Intervals.from_dicts(intervals),
        error_rate=document["error_rate"],
        horizon_error=horizon_error and HorizonErrorModel.from_dict(horizon_error),
        residual_processes=tuple(ResidualProcess(*fields) for fields in document.get("residual_processes", ())),
        support=support and Support.from_dict(support),
    )


def restore_model(document: SerializedDict) -> Model:
    """Return the model that `Model.__reduce__` pickled as `document`."""
    require_supported_version(document, "The pickled model")
    return model_from_dict(document)


def to_json(model: Model) -> str:
    document = model.to_dict()
    document["checksum"] = compute_checksum(document)
    return json.dumps(document, ensure_ascii=False, allow_nan=False, default=lambda array: array.tolist())


def compute_checksum(document: SerializedDict) -> str:
    return hashlib.sha256(b"".join(_iter_canonical_bytes(document))).hexdigest()


def _iter_canonical_bytes(value: Any) -> Iterator[bytes]:
    if isinstance(value, dict):
        for key in sorted(value):
            yield json.dumps(key).encode()
            yield from _iter_canonical_bytes(value[key])
    elif value is None or isinstance(value, str):
        yield json.dumps(value).encode()
    elif (isinstance(value, np.ndarray) and value.ndim > 1) or (
        isinstance(value, list | tuple) and not set(map(type, value)) <= {float, int, bool}
    ):
        for item in value:
            yield from _iter_canonical_bytes(item)
    else:
        yield (np.asarray(value, "<f8") + 0.0).tobytes()  # adding zero turns −0 into 0


@translate_messages
def load(path: PathLike) -> Model:
    """Read a model file.

    Args:
        path: A `.json` file that `export` wrote, in this release or an earlier one.
    """
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is no model: it is not valid JSON. Export the model again as .json."
        ) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is no structsearch model. Make one with: structsearch export -o model.json")
    try:
        require_supported_version(document, path)
        if document.pop("checksum", None) != compute_checksum(document):
            raise ValueError("its contents do not match its checksum")
        return model_from_dict(document)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged or was edited: {cause}. Export the model again.") from error
