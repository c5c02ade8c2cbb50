"""The settings that `optimize` may propose: the domain of every input, and the linear constraints among them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.optimize

from structsearch.array_types import FloatArray
from structsearch.data.linear_constraints import LinearConstraint
from structsearch.data.schema import Column
from structsearch.data.timeseries.time_axis import format_times, to_days
from structsearch.errors import InputError, make_unknown_name_error
from structsearch.io.label_matching import match_labels
from structsearch.model.optimization.constraints import UserConstraint, parse_number, split_range

GRID_SIZE = 17
CANDIDATE_COUNT = 4096
PROJECTION_COUNT = 40
USER_CONSTRAINT_PRIORITY = 1e4  # of a user's constraint over one that the training rows satisfy
FEASIBILITY_TOLERANCE = 1e-6
MAX_NODES = 200  # of the branch-and-bound search
LIMIT_TOLERANCE = 1e-5  # of an input's range: a solver that keeps linear constraints may stop this short of an end
ROUNDING_TOLERANCE = 1e-7  # in the inputs' standard deviations: the rounding error of a constraint that holds exactly


@dataclass(frozen=True, eq=False)
class InputDomain:
    """The values that one input may take."""

    grid: FloatArray  # ascending; all values, unless `is_interval`
    is_interval: bool = False
    is_integer: bool = False

    def project_values(self, values: FloatArray) -> FloatArray:
        if not self.is_interval:
            return self.grid[np.abs(self.grid - values[:, None]).argmin(1)]
        return np.clip(values.round() if self.is_integer else values, self.grid[0], self.grid[-1])

    def is_at_end(self, value: float) -> bool:
        low, high = self.grid[[0, -1]]
        return min(value - low, high - value) <= LIMIT_TOLERANCE * (high - low)

    def sample_values(self, rng: np.random.Generator, count: int) -> FloatArray:
        if not self.is_interval:
            return rng.choice(self.grid, count)
        values = rng.uniform(self.grid[0], self.grid[-1], count)
        return values.round() if self.is_integer else values


@dataclass(frozen=True, eq=False)
class FeasibleRegion:
    """The rows of allowed values for which low ≤ weights · row ≤ high."""

    domains: list[InputDomain]
    free_indices: list[int]  # the inputs that may move
    default_row: FloatArray  # the values of the other inputs
    weights: FloatArray  # (constraints, inputs)
    low: FloatArray
    high: FloatArray
    feasible_row: FloatArray  # satisfies every linear constraint

    @classmethod
    def build(
        cls,
        domains: list[InputDomain],
        relevant_indices: Collection[int],
        default_row: FloatArray,
        constraints: Sequence[UserConstraint],
        data_constraints: Sequence[LinearConstraint],
    ) -> FeasibleRegion:
        """Raise InputError if the user's `constraints` are infeasible.

        The `data_constraints`, which the training rows satisfy, are relaxed as little as needed.
        An input is free if it is among `relevant_indices` or appears in any constraint.
        """
        all_constraints: list[UserConstraint | LinearConstraint] = [*constraints, *data_constraints]
        weights = np.array([constraint.coefficients for constraint in all_constraints]).reshape(
            len(all_constraints), len(domains)
        )
        low, high = np.array([(constraint.low, constraint.high) for constraint in all_constraints]).reshape(-1, 2).T
        free_indices = [
            index
            for index, domain in enumerate(domains)
            if len(domain.grid) > 1 and (index in relevant_indices or weights[:, index].any())
        ]
        if not all_constraints:
            return cls(domains, free_indices, default_row, weights, low, high, default_row)
        # A data constraint is in standard deviations already; a user's is scaled by the range of its left side.
        count, scales = len(constraints), np.ones(len(all_constraints))
        spans = np.abs(weights[:count]) @ np.array([np.ptp(domain.grid) for domain in domains])
        scales[:count] = np.where(spans > 0, spans, np.abs(weights[:count]).sum(1))
        weights, low, high = weights / scales[:, None], low / scales, high / scales
        costs = np.where(np.arange(len(all_constraints)) < count, USER_CONSTRAINT_PRIORITY, 1.0)
        row = _minimize_violation(domains, weights, low, high, costs)
        sums = weights @ row
        violations = np.abs(sums - sums.clip(low, high))
        failures = [
            f"'{constraint.text}' fails by {violation * scale:.4g}"
            for constraint, violation, scale in zip(constraints, violations, scales, strict=False)
            if violation > FEASIBILITY_TOLERANCE
        ]
        if failures:
            raise InputError(
                "No setting within the inputs' ranges satisfies every constraint. At the closest one, "
                f"{' and '.join(failures)}."
            )
        return cls(domains, free_indices, default_row, weights, np.minimum(low, sums), np.maximum(high, sums), row)

    @cached_property
    def limits(self) -> FloatArray:
        """(2, inputs): the minimum and maximum of every input."""
        return np.array([domain.grid[[0, -1]] for domain in self.domains]).T

    def compute_excess(self, rows: FloatArray) -> FloatArray:
        """Return the signed violations, (rows, constraints)."""
        sums = rows @ self.weights.T
        return sums - sums.clip(self.low, self.high)

    def compute_violations(self, rows: FloatArray) -> FloatArray:
        return np.maximum(np.abs(self.compute_excess(rows)) - ROUNDING_TOLERANCE, 0)

    def project_rows(self, rows: FloatArray) -> FloatArray:
        return np.column_stack(
            [domain.project_values(values) for domain, values in zip(self.domains, rows.T, strict=True)]
        )

    def build_solver_constraints(self, origin: FloatArray, moving_indices: list[int]) -> list[Any]:
        """Return SciPy's form of the constraints, for the row `origin` + fractions · range along `moving_indices`."""
        slopes = self.weights[:, moving_indices] * np.ptp(self.limits[:, moving_indices], axis=0)
        base = self.weights @ origin
        # SLSQP fails on redundant equalities.
        slack = np.where(self.high - self.low < ROUNDING_TOLERANCE, ROUNDING_TOLERANCE / 2, 0)
        rows = slopes.any(1)
        low, high = (self.low - base - slack)[rows], (self.high - base + slack)[rows]
        return [scipy.optimize.LinearConstraint(slopes[rows], low, high)] if rows.any() else []

    def draw_candidates(self, reference_rows: FloatArray | None) -> FloatArray:
        """Return starting rows: uniform draws, and training rows with the fixed inputs replaced."""
        rng, rows = np.random.default_rng(0), np.tile(self.default_row, (CANDIDATE_COUNT, 1))
        for index in self.free_indices:
            rows[1:, index] = self.domains[index].sample_values(rng, CANDIDATE_COUNT - 1)
        if reference_rows is not None:
            reference_values = reference_rows[:, self.free_indices]
            reference_slice = slice(1, 1 + len(reference_values))
            rows[reference_slice, self.free_indices] = np.where(
                np.isnan(reference_values), rows[reference_slice, self.free_indices], reference_values
            )
        if len(self.weights):
            low, high = self.limits
            projection = np.linalg.pinv(self.weights * (high - low)).T * (high - low)
            for _ in range(PROJECTION_COUNT):  # alternately onto the constraints and into the ranges
                rows = np.clip(rows - self.compute_excess(rows) @ projection, low, high)
            rows[-1, self.free_indices] = self.feasible_row[self.free_indices]
        return np.asarray(self.project_rows(rows), np.float64)


def _minimize_violation(
    domains: list[InputDomain], weights: FloatArray, low: FloatArray, high: FloatArray, costs: FloatArray
) -> FloatArray:
    """Solve a mixed-integer linear program for the row with the lowest total cost of violations."""
    minimums, maximums = np.array([domain.grid[[0, -1]] for domain in domains]).T
    is_binary = np.array([len(domain.grid) == 2 for domain in domains])
    is_integer = is_binary | np.array([domain.is_integer for domain in domains])
    steps = np.where((is_integer & ~is_binary) | (maximums == minimums), 1.0, maximums - minimums)
    base, identity = weights @ minimums, np.eye(len(costs))
    solution = scipy.optimize.milp(
        np.concatenate([np.zeros(len(domains)), costs, costs]),
        constraints=scipy.optimize.LinearConstraint(
            np.hstack([weights * steps, identity, -identity]), low - base, high - base
        ),
        integrality=np.append(is_integer, np.zeros(2 * len(costs))),
        bounds=scipy.optimize.Bounds(0, np.append((maximums - minimums) / steps, np.full(2 * len(costs), np.inf))),
        options={"node_limit": MAX_NODES},
    ).x[: len(domains)]
    return minimums + steps * np.where(is_integer, solution.round(), solution)


def build_input_domains(
    columns: tuple[Column, ...], fix: Mapping[str, Any], bounds: Mapping[str, Any]
) -> list[InputDomain]:
    names = [column.name for column in columns]
    for name in (*fix, *bounds):
        if name not in names:
            raise make_unknown_name_error("input", str(name), names, "this model")
        if name in fix and name in bounds:
            raise InputError(f"'{name}' is both fixed and bounded. Remove one of the two.")
    return [
        _build_fixed_domain(column, fix[column.name])
        if column.name in fix
        else _build_bounded_domain(column, bounds.get(column.name))
        for column in columns
    ]


def _encode_category(column: Column, value: Any) -> float:
    categories = column.categories or ()
    code = match_labels(pd.Series([value]), categories)[0]
    if code < 0:
        raise make_unknown_name_error("category", str(value), categories, f"'{column.name}'")
    return float(code)


def _parse_value(column: Column, value: Any) -> float:
    if not column.is_date:
        return parse_number(column.name, value)
    date = pd.to_datetime(str(value), format="ISO8601", errors="coerce")
    if pd.isna(date):
        raise InputError(f"'{column.name}' takes a date, such as 2021-03-31; not {value!r}.")
    return to_days(np.array([date.tz_localize(None).to_datetime64()])).item()


def format_value(column: Column, value: float, digits: int = 10) -> str:
    return format_times(np.array([value]), True)[0] if column.is_date else f"{value:.{digits}g}"


def _describe_training_range(column: Column) -> str:
    low, high = format_value(column, column.minimum), format_value(column, column.maximum)
    return f"training saw {low} {'and' if column.binary_values else 'to'} {high}"


def _build_fixed_domain(column: Column, value: Any) -> InputDomain:
    if column.categories:
        return InputDomain(np.array([_encode_category(column, value)]))
    number = _parse_value(column, value)
    if not column.minimum <= number <= column.maximum:
        raise InputError(
            f"'{column.name}' cannot be fixed at {format_value(column, number)}: {_describe_training_range(column)}. "
            "Choose a value within that."
        )
    return InputDomain(np.array([number]))


def _build_bounded_domain(column: Column, bound: Any) -> InputDomain:
    if column.categories:
        labels = column.categories if bound is None else bound if isinstance(bound, list | tuple | set) else [bound]
        if not labels:
            raise InputError(f"The bounds of '{column.name}' allow none of its categories. Name at least one.")
        return InputDomain(np.unique([_encode_category(column, label) for label in labels]))
    low, high = split_range(column.name, bound)
    low = column.minimum if low is None else max(_parse_value(column, low), column.minimum)
    high = column.maximum if high is None else min(_parse_value(column, high), column.maximum)
    if column.is_integer:
        low, high = float(np.ceil(low)), float(np.floor(high))
    if column.binary_values:
        grid = np.array([value for value in column.binary_values if low <= value <= high])
    else:
        grid = np.linspace(low, high, GRID_SIZE) if low <= high else np.empty(0)
        grid = np.unique(grid.round() if column.is_integer else grid)
    if not len(grid):
        qualifier = ", in whole numbers" if column.is_integer else ""
        raise InputError(
            f"The bounds of '{column.name}' leave it no value: {_describe_training_range(column)}{qualifier}. "
            "Widen them."
        )
    is_enumerated = bool(column.binary_values) or len(grid) == 1 or (column.is_integer and high - low < GRID_SIZE)
    return InputDomain(grid, not is_enumerated, column.is_integer)
