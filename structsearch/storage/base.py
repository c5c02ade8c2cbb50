"""The storage of one study: its documents and trials. The runner has no other state, so it resumes by running again.

The keys of the documents:
    settings, origin  the options of `run`; the provenance: creation time, source files and versions
    problem, outline  the dataset as arrays, and its metadata
    sample            a sample of the input rows
    history           every row of a series' table (absent in format 1)
    limits            the trial and time limits, their extensions, and "finish" (absent in format 1: False)
    status            state, seconds, error, stage and done
    round, round/done the plan of the round that is being screened, and how many of its tasks are recorded
    single_split      only in a study that began under a short time limit, and so screens on a fold's rows
    refit_plan        only in a study that `refit` created: the structures to train, and the study that they are from
    result, finals, rows, model/NAME    written together, each time that the study finishes
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, override

from structsearch.errors import InputError
from structsearch.model.predictor import Predictor
from structsearch.pickling import restore_object
from structsearch.selection.trial import Candidate, Trial
from structsearch.storage.file_format import FORMAT_VERSION, require_supported_version
from structsearch.storage.serialization import pack, unpack
from structsearch.stored_keys import SerializedDict
from structsearch.version import __version__


def make_status(
    state: str, seconds: float, error: str | None = None, stage: str = "", progress: float = 0.0
) -> SerializedDict:
    """Return the document "status". `progress` is a fraction from 0 to 1."""
    return {"state": state, "seconds": seconds, "error": error, "stage": stage, "done": progress}


class NoSuchStudyError(InputError):
    """The database has no study of that name."""


class StudyStateError(InputError):
    """The operation is invalid in the study's state: it is running, has no result yet, or exists already."""


def make_still_running_error(name: str) -> StudyStateError:
    return StudyStateError(f"The study '{name}' is still running. Wait for it, or end it with `structsearch stop`.")


class StudyStorage(ABC):
    name: str
    trials: list[Trial]  # ordered by number, from 0

    @abstractmethod
    def get(self, key: str) -> SerializedDict | None:
        """Return the document `key`, or None if there is none."""

    def __getitem__(self, key: str) -> SerializedDict:
        """Return the document `key`, which must exist."""
        document = self.get(key)
        if document is None:
            raise KeyError(key)
        return document

    def load_problem_without_inputs(self) -> SerializedDict:
        """Return the document "problem". Its "x", which is nearly all of its size, need not hold the inputs."""
        return self["problem"]

    @abstractmethod
    def load_predictor(self, number: int) -> Predictor | None:
        """Return the network of trial `number` as it was trained; None if the trial failed."""

    @abstractmethod
    def write(self, documents: Mapping[str, SerializedDict | None], candidates: Sequence[Candidate] = ()) -> None:
        """Store `documents` and append `candidates`, atomically. A document of None deletes its key."""

    @property
    def trial_count(self) -> int:
        return len(self.trials)

    @property
    def files(self) -> list[str]:
        """The user's files that this study was read from or is stored in."""
        return list(self["origin"]["files"])

    @abstractmethod
    def acquire_lease(self) -> AbstractContextManager[None]:
        """Hold exclusive write access within the block. Raises StudyStateError if the study is running."""

    def publish_trials(self) -> AbstractContextManager[None]:
        """Copy the trials that are written within the block to Optuna's tables, if this storage has any."""
        return nullcontext()

    @abstractmethod
    def request_stop(self) -> bool:
        """Set the stop flag, and return whether the study is running."""

    @abstractmethod
    def is_stop_requested(self) -> bool: ...


class InMemoryStorage(StudyStorage):
    def __init__(self, name: str) -> None:
        self.name = name
        self.trials = []
        self._documents: dict[str, SerializedDict | None] = {}
        self._predictors: dict[int, Predictor | None] = {}
        self._is_stop_requested = False

    @override
    def get(self, key: str) -> SerializedDict | None:
        return self._documents.get(key)

    @override
    def load_predictor(self, number: int) -> Predictor | None:
        return self._predictors[number]

    @override
    def write(self, documents: Mapping[str, SerializedDict | None], candidates: Sequence[Candidate] = ()) -> None:
        predictors = {trial.number: predictor for trial, predictor, _ in candidates}
        trials = [candidate.trial for candidate in candidates]
        # Python raises KeyboardInterrupt only at calls and loops, and these three lines have neither.
        self._documents |= documents
        self._predictors |= predictors
        self.trials += trials

    @override
    @contextmanager
    def acquire_lease(self) -> Iterator[None]:
        if self["status"]["state"] == "running":
            raise make_still_running_error(self.name)
        self._is_stop_requested = False
        yield

    @override
    def request_stop(self) -> bool:
        self._is_stop_requested = True
        return self["status"]["state"] == "running"

    @override
    def is_stop_requested(self) -> bool:
        return self._is_stop_requested

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_object, ("in_memory_storage", self.to_dict())

    def to_dict(self) -> SerializedDict:
        """Return the format version and the records, each encoded as a database stores it."""
        predictors = [self._predictors[trial.number] for trial in self.trials]
        return {
            "format_version": FORMAT_VERSION,
            "release": __version__,
            "name": self.name,
            "documents": {key: pack(document) for key, document in self._documents.items() if document is not None},
            "trials": [pack(trial.to_dict()) for trial in self.trials],
            "networks": [predictor and pack(predictor.to_dict()) for predictor in predictors],
        }

    @classmethod
    def from_dict(cls, document: SerializedDict) -> InMemoryStorage:
        require_supported_version("The pickled study", document["format_version"], document["release"])
        candidates = [
            Candidate(Trial.from_dict(unpack(trial)), network and Predictor.from_dict(unpack(network)))
            for trial, network in zip(document["trials"], document["networks"], strict=True)
        ]
        storage = cls(document["name"])
        storage.write({key: unpack(blob) for key, blob in document["documents"].items()}, candidates)
        return storage
