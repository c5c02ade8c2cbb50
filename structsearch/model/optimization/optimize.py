"""Finds the inputs that best meet goals for the responses, where the training rows support the model.

Requirements rank in this order: the user's limits on the inputs, the support, and the bounds on responses. If the first
exclude the support, it is enlarged as little as needed and the result has a warning. Other conflicts are errors.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.linear_constraints import DATA_CONSTRAINT_TOLERANCE
from structsearch.data.schema import Column, Schema
from structsearch.errors import InputError
from structsearch.model.intervals import Intervals, validate_level
from structsearch.model.optimization.constraints import parse_constraint
from structsearch.model.optimization.feasible_region import FeasibleRegion, build_input_domains, format_value
from structsearch.model.optimization.goals import (
    Names,
    Responses,
    compute_log_desirability,
    parse_goals,
    parse_response_bounds,
)
from structsearch.model.optimization.multistart import START_COUNT, MultiStartOptimizer
from structsearch.model.optimization.pareto import sample_pareto_front
from structsearch.model.optimization.results import Optimum, ResponseResult
from structsearch.model.predictor import Predictor
from structsearch.model.support import Support, Violations

BOUND_TOLERANCE = 1e-5  # of a response's observed range
MATCH_TOLERANCE = 1e-3  # of desirability
SUPPORT_MARGIN = 0.02  # of a radius; an enlarged support keeps this much interior
MAX_PARETO_POINTS = 200


class OptimizableModel(Protocol):
    """The part of `Model` that optimization uses."""

    @property
    def schema(self) -> Schema: ...
    @property
    def predictor(self) -> Predictor: ...
    @property
    def intervals(self) -> Intervals | None: ...
    @property
    def support(self) -> Support | None: ...
    def compute_interval(self, x: FloatArray, level: float) -> tuple[FloatArray, FloatArray]: ...
    def find_violations(self, x: FloatArray) -> Violations | None: ...


class OptimizationProblem:
    """A validated request; `Model.optimize` documents the parameters."""

    def __init__(
        self,
        model: OptimizableModel,
        *,
        maximize: Names,
        minimize: Names,
        match: Mapping[str, Any],
        fix: Mapping[str, Any],
        bounds: Mapping[str, Any],
        constraints: Names,
        interval: float,
        independent: bool,
    ) -> None:
        schema, columns = model.schema, model.schema.inputs
        validate_level(interval)
        self.model, self.interval, self.responses = model, interval, Responses(schema.targets)
        response_bounds = {
            name: bounds[name] for name in bounds if name in (*self.responses.names, *schema.targets.names)
        }
        input_bounds = {name: bound for name, bound in bounds.items() if name not in response_bounds}
        self.bounds = parse_response_bounds(self.responses, response_bounds)
        self.goals = parse_goals(self.responses, maximize, minimize, match, self.bounds)
        self.support = None if independent else model.support
        self.used_columns = set(model.predictor.encoding.columns)

        domains = build_input_domains(columns, fix, input_bounds)
        default_row = np.array(
            [
                domain.project_values(np.array([column.median_or_mode]))[0]
                for domain, column in zip(domains, columns, strict=True)
            ]
        )
        texts = [constraints] if isinstance(constraints, str) else constraints or []
        parsed = [constraint for text in texts for constraint in parse_constraint(text, columns)]
        relevant_indices = self.used_columns | set(self.support.columns.tolist() if self.support else ())
        self.region = FeasibleRegion.build(
            domains, relevant_indices, default_row, parsed, () if independent else schema.linear_constraints
        )
        self.candidates = self.region.draw_candidates(model.support.reference_rows if model.support else None)
        self.support_allowance: FloatArray | float = 0.0
        self._enlarge_support()
        if self.bounds:
            self._check_bounds()

    def find_compromise(self) -> Optimum:
        objective = compute_log_desirability if len(self.goals) > 1 else np.ravel
        return self._describe_row(self._solve_objective(objective, START_COUNT))

    def find_pareto_front(self, point_count: int) -> list[Optimum]:
        if not isinstance(point_count, int | np.integer) or not 2 <= point_count <= MAX_PARETO_POINTS:
            raise InputError(f"--pareto is a whole number from 2 to {MAX_PARETO_POINTS}; not {point_count}.")
        if len(self.goals) < 2:
            raise InputError("--pareto needs at least two goals, from --maximize, --minimize or --match.")
        rows = sample_pareto_front(
            self._solve_objective,
            lambda rows: self._compute_desirabilities(self._predict_responses(rows)),
            len(self.goals),
            point_count,
        )
        return [self._describe_row(row) for row in rows]

    def _predict_responses(self, rows: FloatArray) -> FloatArray:
        return self.responses.compute_values(self.model.predictor.predict(rows))

    def _compute_desirabilities(self, values: FloatArray) -> FloatArray:
        return np.column_stack([goal.compute_desirability(values) for goal in self.goals])

    def _compute_support_excess(self, rows: FloatArray) -> FloatArray:
        return self.support.compute_excess(rows) - self.support_allowance if self.support else rows[:, :0]

    def _compute_bound_excess(self, values: FloatArray) -> FloatArray:
        return np.column_stack([values[:, :0], *(end for bound in self.bounds for end in bound.compute_excess(values))])

    def _enlarge_support(self) -> None:
        """Make sure that some candidate satisfies both the user's limits on the inputs and the support."""

        def evaluate_rows(rows: FloatArray) -> tuple[FloatArray, FloatArray]:
            return -np.maximum(self._compute_support_excess(rows) + SUPPORT_MARGIN, 0).sum(1), rows[:, :0]

        maximizer = MultiStartOptimizer(evaluate_rows, self.region)
        if self.support and maximizer.compute_merit(self.candidates).max() < 0:
            row = maximizer.find_maximum(self.candidates, START_COUNT // 2)
            self.support_allowance = np.maximum(self._compute_support_excess(row[None])[0] + SUPPORT_MARGIN, 0)
            self.candidates = np.vstack([self.candidates, row])

    def _maximize_objective(
        self, objective: Callable[[FloatArray], FloatArray], start_count: int, *, enforce_bounds: bool
    ) -> FloatArray:
        """`objective` takes the responses. The result becomes a candidate for later calls."""

        def evaluate_rows(rows: FloatArray) -> tuple[FloatArray, FloatArray]:
            values, excess = self._predict_responses(rows), self._compute_support_excess(rows)
            return objective(values), np.hstack(
                [excess, self._compute_bound_excess(values)]
            ) if enforce_bounds else excess

        row = MultiStartOptimizer(evaluate_rows, self.region).find_maximum(self.candidates, start_count)
        self.candidates = np.vstack([self.candidates, row])
        return row

    def _solve_objective(self, objective: Callable[[FloatArray], FloatArray], start_count: int) -> FloatArray:
        """`objective` takes the desirabilities, (rows, goals)."""
        return self._maximize_objective(
            lambda values: objective(self._compute_desirabilities(values)), start_count, enforce_bounds=True
        )

    def _check_bounds(self) -> None:
        """Make sure that some candidate meets the bounds on responses, or raise InputError with the shortfalls."""

        def compute_closeness(values: FloatArray) -> FloatArray:
            return -np.maximum(self._compute_bound_excess(values) + BOUND_TOLERANCE / 2, 0).sum(1)

        closest = self._maximize_objective(compute_closeness, START_COUNT // 2, enforce_bounds=False)
        if failures := self._describe_failures(closest):
            scope = "that the training rows support" if self.support else "within the inputs' ranges"
            raise InputError(f"No setting {scope} meets every bound. At the closest one, {' and '.join(failures)}.")

    def _describe_failures(self, row: FloatArray) -> list[str]:
        values, failures = self._predict_responses(row[None])[0], []
        for bound in self.bounds:
            value = values[bound.index]
            limit = min(max(value, bound.low), bound.high)
            if abs(value - limit) > BOUND_TOLERANCE * bound.scale:
                failures.append(
                    f"'{self.responses.names[bound.index]}' is {value:.6g}, which is {abs(value - limit):.4g} "
                    f"{'below' if value < limit else 'above'} its bound of {limit:.6g}"
                )
        return failures

    def _describe_responses(self, row: FloatArray) -> dict[str, ResponseResult]:
        model, values = self.model, self._predict_responses(row[None])
        values = values if model.schema.targets.classes else model.schema.targets.clip_values(values)
        lowers = uppers = [None] * values.shape[1]
        if model.intervals:
            lowers, uppers = (ends[0].tolist() for ends in model.compute_interval(row[None], self.interval))
        goals = {goal.index: (goal.kind, goal.compute_desirability(values).clip(0, 1).item()) for goal in self.goals}
        return {
            name: ResponseResult(values.item(index), lowers[index], uppers[index], *goals.get(index, (None, None)))
            for index, name in enumerate(self.responses.names)
        }

    def _describe_row(self, row: FloatArray) -> Optimum:
        columns, domains = self.model.schema.inputs, self.region.domains
        responses, target = self._describe_responses(row), self.responses.names[self.goals[0].index]
        desirabilities = [result.desirability for result in responses.values() if result.desirability is not None]
        unfixed_indices = [index for index, domain in enumerate(domains) if len(domain.grid) > 1]
        numeric_indices = [
            i
            for i in unfixed_indices
            if i in self.used_columns and not (columns[i].categories or columns[i].binary_values)
        ]
        return Optimum(
            inputs={
                column.name: _decode_value(column, value) for column, value in zip(columns, row.tolist(), strict=True)
            },
            predicted=responses[target].predicted,
            lower=responses[target].lower,
            upper=responses[target].upper,
            target=target,
            at_limit=[columns[index].name for index in numeric_indices if domains[index].is_at_end(row[index])],
            without_effect=[columns[index].name for index in unfixed_indices if index not in self.used_columns],
            others={name: result.predicted for name, result in responses.items() if name != target},
            warnings=list(self._list_warnings(row, responses)),
            responses=responses,
            desirability=float(np.prod(desirabilities) ** (1 / len(desirabilities))),
            at_support_limit=bool((self._compute_support_excess(row[None]) > -BOUND_TOLERANCE).any()),
        )

    def _list_warnings(self, row: FloatArray, responses: dict[str, ResponseResult]) -> Iterator[str]:
        schema = self.model.schema
        if self.model.find_violations(row[None]) or any(
            not low - DATA_CONSTRAINT_TOLERANCE <= row @ coefficients <= high + DATA_CONSTRAINT_TOLERANCE
            for coefficients, low, high in schema.linear_constraints
        ):
            yield "No row of the data combines its inputs like this, so the prediction and its interval may be far off."
        for goal in self.goals:
            name = self.responses.names[goal.index]
            result, (low, high) = responses[name], self.responses.get_range(goal.index)
            if schema.targets.ranges and not low <= result.predicted <= high:
                yield (
                    f"The prediction lies beyond every observed '{name}' ({low:.6g} to {high:.6g}). "
                    "Confirm it by a trial."
                )
            if len(self.goals) == 1 and goal.kind == "match" and (result.desirability or 0) < 1 - MATCH_TOLERANCE:
                yield f"'{name}' is {result.predicted:.6g} instead of the requested {goal.value:.6g}."


def _decode_value(column: Column, value: float) -> Any:
    if column.categories:
        return column.categories[int(value)]
    if column.is_date:
        return format_value(column, value)
    return int(value) if column.is_integer and value.is_integer() else value
