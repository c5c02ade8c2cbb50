"""Typed views of a study's stored documents: its status, its limits and the entries of its result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

from structsearch.storage.base import StudyStorage, make_status
from structsearch.stored_keys import SerializedDict, from_stored_dict, to_stored_dict

type Scores = dict[str, Any]  # by metric name, such as "rmse" or "accuracy"

_MODEL_RESULT_KEYS = {
    "trial_number": "trial",
    "structure": "structure",
    "hidden_layer_sizes": "hidden",
    "parameter_count": "weights",
    "train_error": "train",
    "check_error": "check",
    "forecast_error": "forecast",
    "composite_error": "E",
    "test_scores": "test",
    "random_split_scores": "random_split",
    "is_student": "distilled",
    "is_merged_by_gauge": "merged_by_gauge",
    "is_leave_one_out": "leave_one_out",
    "aliased_terms": "aliased_terms",
    "validation_error": "validation_error",
}


class StudyState(StrEnum):
    RUNNING = "running"
    STOPPED = "stopped"
    FINISHED = "finished"
    FAILED = "failed"


@dataclass(frozen=True)
class StudyStatus:
    """The document "status"."""

    state: StudyState
    seconds: float  # elapsed in all runs of the study
    error: str | None = None
    stage: str = ""
    fraction_done: float = 0.0

    def to_dict(self) -> SerializedDict:
        return make_status(self.state.value, self.seconds, self.error, self.stage, self.fraction_done)

    @classmethod
    def from_dict(cls, document: SerializedDict) -> Self:
        state = StudyState(document["state"])
        return cls(state, document["seconds"], document["error"], document["stage"], document["done"])


@dataclass(frozen=True)
class BudgetExtension:
    """The limit options of one `run` or `resume`."""

    trials: int | None
    time_limit: float | None
    finish: bool = False

    def to_dict(self) -> SerializedDict:
        return {"trials": self.trials, "time_limit": self.time_limit} | ({"finish": True} if self.finish else {})

    @classmethod
    def from_dict(cls, document: SerializedDict) -> Self:
        return cls(document["trials"], document["time_limit"], document.get("finish", False))


@dataclass(frozen=True)
class StudyLimits:
    """The document "limits"."""

    max_trials: int | None  # including the trials of earlier runs
    time_limit: float | None  # in seconds, counted from `prior_seconds`
    prior_cost: float  # of the trials that were recorded when these limits were set
    prior_seconds: float
    extensions: tuple[BudgetExtension, ...]  # the first holds the options of `run`
    should_finish: bool = False  # screening ends at the recorded trials

    def to_dict(self) -> SerializedDict:
        document: SerializedDict = {
            "trials": self.max_trials,
            "time": self.time_limit,
            "work_before": self.prior_cost,
            "time_before": self.prior_seconds,
            "grants": [extension.to_dict() for extension in self.extensions],
        }
        if len(self.extensions) > 1:  # only `resume` has the option
            document["finish"] = self.should_finish
        return document

    @classmethod
    def from_dict(cls, document: SerializedDict) -> Self:
        return cls(
            max_trials=document["trials"],
            time_limit=document["time"],
            prior_cost=document["work_before"],
            prior_seconds=document["time_before"],
            extensions=tuple(map(BudgetExtension.from_dict, document["grants"])),
            should_finish=document.get("finish", False),
        )


@dataclass(frozen=True)
class ModelResult:
    """A selected model's entry in the document "result". Errors are in the target's units."""

    trial_number: int
    structure: str
    hidden_layer_sizes: tuple[int, ...]
    parameter_count: int
    train_error: float
    check_error: float
    forecast_error: float
    composite_error: float
    test_scores: Scores | None = None  # None in a provisional result, or without test rows
    random_split_scores: Scores | None = None  # None unless the rows are dependent
    is_student: bool = False  # then `trial_number` is its teacher's
    is_merged_by_gauge: bool = False  # then `trial_number` is that of the network that the gauges shared
    is_leave_one_out: bool = False  # a response surface whose runs are left out singly, instead of by folds
    aliased_terms: Sequence[Sequence[str]] = ()  # of a response surface: the groups that its runs cannot tell apart
    validation_error: float = math.nan

    @property
    def is_trial(self) -> bool:
        """Whether the trial `trial_number` has this model's structure and configuration."""
        return not (self.is_student or self.is_merged_by_gauge)

    def to_dict(self) -> SerializedDict:
        return to_stored_dict(self, _MODEL_RESULT_KEYS)

    @classmethod
    def from_dict(cls, document: SerializedDict) -> Self:
        if "validation_error" not in document:  # it is the RMS over the check and the forecast rows
            validation_error = math.hypot(document["check"], document["forecast"]) / math.sqrt(2)
            document = document | {"validation_error": validation_error}
        return cls(**from_stored_dict(document, _MODEL_RESULT_KEYS))


def sort_by_size(results: dict[str, ModelResult]) -> dict[str, ModelResult]:
    """Return `results` in the order of the Pareto front: by ascending size, and `best` last among equals."""
    return dict(sorted(results.items(), key=lambda item: (item[1].parameter_count, -list(results).index(item[0]))))


def get_status(storage: StudyStorage) -> StudyStatus:
    return StudyStatus.from_dict(storage["status"])


def get_limits(storage: StudyStorage) -> StudyLimits:
    return StudyLimits.from_dict(storage["limits"])
