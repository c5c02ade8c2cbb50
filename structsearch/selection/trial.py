"""The record of one candidate, as trained and validated on the screening split."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.scoring import Errors
from structsearch.model.predictor import Predictor
from structsearch.stored_keys import SerializedDict, from_stored_dict, to_stored_dict

if TYPE_CHECKING:
    from structsearch.fitting.fitter import Checkpoint
    from structsearch.fitting.job import FitFailure, FitResult

LINEAR_TRIAL_NUMBER = 0  # every search starts with the network without hidden units
TEACHER_ONLY_ATTRIBUTE = "teacher_only"

TRIAL_KEYS = {
    "number": "number",
    "strategy": "strategy",
    "parent": "parent",
    "round_index": "round",
    "task_index": "task",
    "state": "state",
    "config": "recipe",
    "structure": "structure",
    "hidden_layer_sizes": "hidden",
    "parameter_count": "weights",
    "errors": "errors",
    "seconds": "seconds",
    "cost": "work",
    "stop_reason": "outcome",
    "attributes": "note",
}


@dataclass(frozen=True, kw_only=True)
class Trial:
    number: int = -1  # the screening assigns the number, strategy, parent, round and task
    strategy: str = ""
    parent: int | None = None
    round_index: int = -1  # -1 for a trial that is derived from cross-validated candidates
    task_index: int = -1  # within its round
    state: str = "complete"  # or "pruned", or "failed"
    config: CandidateConfig | None = None  # None for an ensemble
    structure: str = ""
    hidden_layer_sizes: tuple[int, ...] = ()
    parameter_count: int = 0
    errors: Errors | None = None  # None if it failed
    seconds: float = 0.0
    cost: float = 0.0  # counted, in nominal seconds
    stop_reason: str = ""  # or the message of its failure
    attributes: dict[str, Any] = field(default_factory=dict)  # JSON values that its strategy adds

    @property
    def validation_error(self) -> float:
        return math.inf if self.errors is None else self.errors.validation

    @property
    def is_teacher_only(self) -> bool:
        """Whether it exceeds the user's limits on size, and so can never be returned."""
        return self.attributes.get(TEACHER_ONLY_ATTRIBUTE, False)

    def to_dict(self) -> SerializedDict:
        nested = {"recipe": self.config and self.config.to_dict(), "errors": self.errors and self.errors.to_dict()}
        return to_stored_dict(self, TRIAL_KEYS) | nested

    @classmethod
    def from_dict(cls, document: SerializedDict) -> Trial:
        arguments = from_stored_dict(document, TRIAL_KEYS)
        arguments["config"] = document["recipe"] and CandidateConfig.from_dict(document["recipe"])
        arguments["errors"] = document["errors"] and Errors.from_dict(document["errors"])
        return cls(**arguments)


class Candidate(NamedTuple):
    trial: Trial
    predictor: Predictor | None  # None if it failed
    checkpoint: Checkpoint | None = None  # not stored

    @classmethod
    def from_result(cls, config: CandidateConfig, result: FitResult | FitFailure) -> Candidate:
        """Return the candidate, not yet numbered, that training `config` has given."""
        # These load SciPy, which reading a study must not.
        from structsearch.fitting.job import FitFailure
        from structsearch.training.stopping import StopReason

        if isinstance(result, FitFailure):
            return cls(Trial(state="failed", config=config, stop_reason=result.message), None)
        trial = Trial(
            state="pruned" if result.stop_reason == StopReason.PRUNED else "complete",
            config=config,
            structure=result.predictor.structure,
            hidden_layer_sizes=result.predictor.network.hidden_layer_sizes,
            parameter_count=result.predictor.network.parameter_count,
            errors=result.errors,
            seconds=result.seconds,
            cost=result.cost,
            stop_reason=result.stop_reason,
        )
        return cls(trial, result.predictor, result.checkpoint)


def rank_trials(trials: Iterable[Trial]) -> list[tuple[Trial, CandidateConfig]]:
    """Return the complete screening trials with their configurations, by ascending validation error.

    Response surfaces are omitted: no strategy can vary them, and they are cross-validated whatever their rank.
    """
    complete = [
        (trial, trial.config)
        for trial in trials
        if trial.state == "complete" and trial.config is not None and trial.round_index >= 0
    ]
    networks = [(trial, config) for trial, config in complete if not config.response_surface]
    return sorted(networks, key=lambda pair: pair[0].validation_error)
