"""The goals of `optimize`, and the desirability that makes different responses comparable.

A response's desirability d is linear: 0 at its least acceptable value and 1 at its ideal (Derringer and Suich, 1980).
These are the ends of its observed range, unless a bound or a value to match replaces one. The best compromise
maximizes the geometric mean of all d. A value of d above 1 still counts, so a goal is never indifferent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.targets import Targets
from structsearch.errors import InputError, make_unknown_name_error
from structsearch.metrics import expand_binary_probabilities
from structsearch.model.optimization.constraints import parse_number, parse_range

type Names = str | Sequence[str] | None
type GoalKind = Literal["maximize", "minimize", "match"]

MATCH_SMOOTHING = 1e-3  # rounds the peak of a match's desirability, for the gradient method
MIN_DESIRABILITY = 0.01  # below this, the logarithm continues along its tangent


@dataclass(frozen=True, eq=False)
class Responses:
    """What a goal or a bound may name: the numeric targets, or the probability of each class."""

    targets: Targets

    @property
    def names(self) -> list[str]:
        targets = self.targets
        return [f"{targets.names[0]}={label}" for label in targets.classes] if targets.classes else list(targets.names)

    def get_index(self, name: str) -> int:
        names = self.names
        if name in names:
            return names.index(name)
        if self.targets.classes and name == self.targets.names[0]:
            raise InputError(f"'{name}' holds classes. Name the one whose probability you mean, as in {names[-1]}.")
        raise make_unknown_name_error("target", name, names, "this model")

    def get_range(self, index: int) -> tuple[float, float]:
        targets = self.targets
        if targets.classes:
            return 0.0, 1.0
        if targets.ranges and targets.ranges[index][0] < targets.ranges[index][1]:
            return targets.ranges[index][0], targets.ranges[index][1]
        return targets.centers[index] - 3 * targets.scales[index], targets.centers[index] + 3 * targets.scales[index]

    def compute_values(self, outputs: FloatArray) -> FloatArray:
        """Return (rows, responses). The values are not clipped to the targets' bounds, so they keep a gradient."""
        targets = self.targets
        return (
            expand_binary_probabilities(outputs)
            if targets.classes
            else targets.decode_outputs(targets.unscale_outputs(outputs))
        )


@dataclass(frozen=True)
class ResponseBound:
    index: int
    low: float
    high: float
    scale: float  # the width of the observed range

    def compute_excess(self, values: FloatArray) -> list[FloatArray]:
        """Return, for each finite end, how far each row is beyond it as a fraction of `scale`."""
        response_values = values[:, self.index]
        ends = ((-1, self.low), (1, self.high))
        return [sign * (response_values - end) / self.scale for sign, end in ends if np.isfinite(end)]


@dataclass(frozen=True)
class Goal:
    index: int  # of the response
    kind: GoalKind
    low: float
    high: float
    value: float = 0.0  # to match
    period: float = 0.0  # of a circular response

    def compute_desirability(self, values: FloatArray) -> FloatArray:
        response_values = values[:, self.index]
        if self.kind != "match":
            return (response_values - self.low if self.kind == "maximize" else self.high - response_values) / (
                self.high - self.low
            )
        errors = response_values - self.value
        if self.period:
            relative_errors = (errors / self.period + 0.5) % 1 * 2 - 1
        else:
            widths = self.value - self.low, self.high - self.value
            below, above = (width if width > 0 else max(widths) for width in widths)
            relative_errors = errors / np.where(errors < 0, below, above)
        return 1 + MATCH_SMOOTHING - np.hypot(relative_errors, MATCH_SMOOTHING)


def compute_log_desirability(desirabilities: FloatArray) -> FloatArray:
    """Return the logarithm of each row's geometric mean. It stays finite and increasing where some d ≤ 0."""
    floored = np.maximum(desirabilities, MIN_DESIRABILITY)
    return (np.log(floored) + (desirabilities - floored) / MIN_DESIRABILITY).mean(1)


def parse_response_bounds(responses: Responses, bounds: Mapping[str, Any]) -> list[ResponseBound]:
    parsed = []
    for name, bound in bounds.items():
        index, (low, high) = responses.get_index(name), parse_range(name, bound)
        if low > high:
            raise InputError(f"The low bound of '{name}', {low:g}, exceeds its high bound, {high:g}.")
        parsed.append(ResponseBound(index, low, high, float(np.ptp(responses.get_range(index)))))
    return parsed


def parse_goals(
    responses: Responses, maximize: Names, minimize: Names, match: Mapping[str, Any], bounds: list[ResponseBound]
) -> list[Goal]:
    def list_names(names: Names) -> Sequence[str]:
        return [] if names is None else [names] if isinstance(names, str | int) else names

    requests: list[tuple[GoalKind, str]] = [("maximize", name) for name in list_names(maximize)]
    requests += [("minimize", name) for name in list_names(minimize)]
    requests += [("match", name) for name in match]
    if not requests:
        raise InputError("Name at least one target, with --maximize, --minimize or --match.")
    periods = {angle.sine_output: angle.period for angle in responses.targets.angles}
    goals: dict[int, Goal] = {}
    for kind, name in requests:
        index = responses.get_index(str(name))
        if index in goals:
            raise InputError(f"'{name}' has two goals. Give it one, and use --bound for a limit.")
        if index in periods and kind != "match":
            raise InputError(f"'{name}' is a direction, so it has no highest or lowest value. Use --match.")
        value = parse_number(name, match[name]) if kind == "match" else 0.0
        if not np.isfinite(value):
            raise InputError(f"The value to match for '{name}' must be finite; not {value}.")
        low, high = responses.get_range(index)
        width = high - low
        for bound in (bound for bound in bounds if bound.index == index):
            low, high = (
                (bound.low if np.isfinite(bound.low) else low),
                (bound.high if np.isfinite(bound.high) else high),
            )
        if high <= low:  # a bound lies beyond the observed range
            low, high = (high - width, high) if kind == "minimize" else (low, low + width)
        goals[index] = Goal(index, kind, low, high, value, periods.get(index, 0.0))
    return list(goals.values())
