"""The results of `Model.optimize`. Their field names are public, and are the keys of `optimize --json`."""

from dataclasses import dataclass, field
from typing import Any

from structsearch.stored_keys import SerializedDict


@dataclass(frozen=True)
class ResponseResult:
    predicted: float
    lower: float | None  # None for a class's probability, or a model without intervals
    upper: float | None
    goal: str | None  # "maximize", "minimize" or "match"
    desirability: float | None  # from 0 to 1; None without a goal

    def to_dict(self) -> SerializedDict:
        return {
            "predicted": self.predicted,
            "lower": self.lower,
            "upper": self.upper,
            "goal": self.goal,
            "desirability": self.desirability,
        }


@dataclass(frozen=True)
class Optimum:
    inputs: dict[str, Any]
    predicted: float
    lower: float | None
    upper: float | None
    target: str  # the response of the first goal, which `predicted`, `lower` and `upper` describe
    at_limit: list[str]  # the free inputs that ended at an end of their range
    without_effect: list[str]  # the free inputs that the network does not read
    others: dict[str, float]  # the other targets' predictions, or the other classes' probabilities
    warnings: list[str]  # the reasons to doubt the prediction
    responses: dict[str, ResponseResult] = field(default_factory=dict)
    desirability: float = 1.0  # the geometric mean over the goals
    at_support_limit: bool = False  # the setting lies on the boundary of the support

    def to_dict(self) -> SerializedDict:
        return {
            "inputs": dict(self.inputs),
            "predicted": self.predicted,
            "lower": self.lower,
            "upper": self.upper,
            "target": self.target,
            "at_limit": list(self.at_limit),
            "without_effect": list(self.without_effect),
            "others": dict(self.others),
            "warnings": list(self.warnings),
            "responses": {name: response.to_dict() for name, response in self.responses.items()},
            "desirability": self.desirability,
            "at_support_limit": self.at_support_limit,
        }
