"""Reads the pickles of format 1, which hold the classes of that release by module path.

Each class is unpickled as a plain record. Its attribute names are the keys of format 1, so the record converts to a
document that the current loaders read.
"""

import bz2
import gzip
import io
import lzma
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from joblib.numpy_pickle import NumpyUnpickler

from structsearch.api.studies import Study
from structsearch.atomic_write import PathLike
from structsearch.errors import InputError, StructSearchError
from structsearch.model.serialization import model_from_dict
from structsearch.storage.base import InMemoryStorage
from structsearch.storage.connection import Database
from structsearch.storage.database import DatabaseStorage
from structsearch.storage.serialization import DECODING_ERRORS, pack, unpack
from structsearch.stored_keys import SerializedDict

DECOMPRESSORS: dict[bytes, Callable[[bytes], bytes]] = {  # by the first bytes of a file from `joblib.dump`
    b"\x78": zlib.decompress,
    b"\x1f\x8b": gzip.decompress,
    b"BZ": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
    b"\x5d\x00": lzma.decompress,
}
CURRENT_MODULES = ("structsearch.estimators", "structsearch.pickling")  # what they pickle loads without conversion
UNPICKLING_ERRORS = (*DECODING_ERRORS, pickle.UnpicklingError, lzma.LZMAError, OSError, AttributeError, ImportError)


class _Record:
    """Replaces a dataclass or another class with attributes."""


class _TupleRecord(tuple[Any, ...]):
    """Replaces a named tuple."""

    def __new__(cls, *values: Any) -> Any:
        return values


class _ModelRecord:
    def __setstate__(self, state: dict[str, Any]) -> None:
        _replace_in_place(self, model_from_dict(_convert_model(state)))


class _StudyRecord:
    def __setstate__(self, state: dict[str, Any]) -> None:
        storage = state["journal"]
        if isinstance(storage, _Record):
            storage = InMemoryStorage.from_dict(_convert_storage(vars(storage)))
        _replace_in_place(self, Study(storage))


REPLACEMENTS: dict[str, dict[str, Any]] = {  # by the module and the name in format 1
    "structsearch.api": {"Study": _StudyRecord},
    "structsearch.model.inference": {"Inference": _Record, "_Encoder": _Record, "_Step": _TupleRecord},
    "structsearch.model.intervals": {"Calibration": _Record, "Intervals": _Record},
    "structsearch.model.model": {"Model": _ModelRecord},
    "structsearch.model.outlook": {"Outlook": _Record},
    "structsearch.model.predictor": {"Predictor": _Record},
    "structsearch.model.recipe": {"Recipe": _Record},
    "structsearch.network.network": {"Block": _Record, "Network": _Record},
    "structsearch.selection.scoring": {"Errors": _Record},
    "structsearch.selection.trial": {"Trial": _Record},
    "structsearch.study.database.connection": {"Database": Database},
    "structsearch.study.database.stored": {"reopened": DatabaseStorage.reopen},
    "structsearch.study.journal": {"Journal": _Record},
    "structsearch.tables.encoding": {"Encoding": _Record, "Feature": _TupleRecord},
    "structsearch.tables.relations": {"Relation": _TupleRecord},
    "structsearch.tables.schema": {"Column": _Record, "Schema": _Record, "Targets": _Record},
    "structsearch.tables.series.history": {"History": _Record, "Term": _TupleRecord},
}


class _MigratingUnpickler(NumpyUnpickler):
    """joblib's unpickler reads plain pickles too."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] != "structsearch" or module in CURRENT_MODULES:
            return super().find_class(module, name)
        if name not in REPLACEMENTS.get(module, {}):
            raise pickle.UnpicklingError(f"{module}.{name} is no part of a study, a model or an estimator")
        return REPLACEMENTS[module][name]


def migrate_pickle(path: PathLike) -> Any:
    """Return the study, model or estimator that the first release pickled. Pickle the result to store it anew.

    Like `pickle.load`, this runs any code that the file contains, so use it only on files that you trust.

    Args:
        path: A file from `pickle.dump` or `joblib.dump`. The object may be nested, such as in a scikit-learn pipeline.
    """
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        return _MigratingUnpickler(str(path), io.BytesIO(_decompress(content)), ensure_native_byte_order=True).load()
    except StructSearchError:
        raise
    except UNPICKLING_ERRORS as error:
        cause = str(error) or type(error).__name__
        raise InputError(f"Cannot migrate {path}: it is damaged, or is no supported pickle ({cause}).") from error


def _decompress(content: bytes) -> bytes:
    for prefix, decompress in DECOMPRESSORS.items():
        if content.startswith(prefix):
            return decompress(content)
    return content


def _replace_in_place(record: object, instance: object) -> None:
    """Turn `record` into a copy of `instance`, in place because the unpickler's memo refers to it."""
    vars(record).update(vars(instance))
    record.__class__ = type(instance)


def _convert_record(record: _Record | None) -> SerializedDict | None:
    return None if record is None else vars(record)


def _convert_predictor(predictor: Any) -> SerializedDict:
    return {
        "structure": predictor.structure,
        "logits": predictor.classes,
        "features": predictor.encoding.features,
        "blocks": [vars(block) for block in predictor.network.blocks],
    }


def _convert_model(state: dict[str, Any]) -> SerializedDict:
    schema, intervals = state["schema"], state["intervals"]
    calibrations = intervals and [
        vars(calibration) | {"noise": _convert_predictor(calibration.noise)} for calibration in intervals.outputs
    ]
    document = {
        "inputs": [vars(column) for column in schema.inputs],
        "targets": vars(schema.targets),
        "history": _convert_record(schema.history),
        "relations": schema.relations,
        "intervals": calibrations,
        "error_rate": state["error_rate"],
        "outlook": _convert_record(state["outlook"]),
    }
    return unpack(pack(document | _convert_predictor(state["predictor"])))  # with lists, as when read from a file


def _convert_storage(state: dict[str, Any]) -> SerializedDict:
    trials = state["trials"]
    predictors = [state["_predictors"][trial.number] for trial in trials]
    return {
        "format_version": 1,
        "release": None,
        "name": state["name"],
        "documents": {key: pack(document) for key, document in state["_documents"].items() if document is not None},
        "trials": [
            pack(vars(trial) | {"recipe": _convert_record(trial.recipe), "errors": _convert_record(trial.errors)})
            for trial in trials
        ],
        "networks": [predictor and pack(_convert_predictor(predictor)) for predictor in predictors],
    }
