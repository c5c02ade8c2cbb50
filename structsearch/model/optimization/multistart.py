"""Maximizes an objective over a region, subject to nonlinear constraints.

A network has many local optima, kinks, and inputs that take only some values. So the best of many candidate rows are
improved in rounds: by a coordinate search across each input's whole range, and by SciPy's gradient methods along the
continuous inputs. Only the better half goes on to the next round. Rows are compared by an exact penalty function.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import scipy.optimize

from structsearch.array_types import FloatArray
from structsearch.model.optimization.feasible_region import FeasibleRegion

START_COUNT = 10  # fewer beyond MANY_INPUTS, which bounds the cost
MANY_INPUTS = 40
MAX_ROUNDS = 4
MAX_REFINED_ROWS = 3  # while more rows compete, each gets only a short ascent
SHORT_ITERATIONS, FULL_ITERATIONS = 10, 30  # of SLSQP
FINITE_DIFFERENCE_STEP = 1e-6  # of an input's range, for the gradient
CONSTRAINT_MARGIN = 1e-6  # by which SLSQP is asked to satisfy each nonlinear constraint
PENALTY = 1e4
LINEAR_PRIORITY = 100.0  # linear constraints outweigh the nonlinear ones
CANDIDATE_PENALTY = 10.0  # milder, since a nearly feasible candidate is as good a start

# From rows to the objective, (rows,), and the constraints' excess, (rows, constraints). A feasible row has no positive
# excess. Both are on a scale of about 1.
type Evaluation = Callable[[FloatArray], tuple[FloatArray, FloatArray]]


@dataclass(frozen=True, eq=False)
class MultiStartOptimizer:
    evaluate: Evaluation
    region: FeasibleRegion

    def find_maximum(self, candidates: FloatArray, start_count: int = START_COUNT) -> FloatArray:
        domains, free_indices = self.region.domains, self.region.free_indices
        interval_indices = [index for index in free_indices if domains[index].is_interval]
        continuous_indices = [index for index in interval_indices if not domains[index].is_integer]
        rows = self._select_starts(candidates, max(1, start_count * MANY_INPUTS // max(len(free_indices), MANY_INPUTS)))
        for _ in range(MAX_ROUNDS):
            previous_merit = self.compute_merit(rows).max()
            is_refined = len(rows) <= MAX_REFINED_ROWS
            iterations = FULL_ITERATIONS if is_refined else SHORT_ITERATIONS
            rows = np.array(
                [self._ascend_gradient(row, interval_indices, iterations) for row in self._search_coordinates(rows)]
            )
            if is_refined and len(continuous_indices) < len(interval_indices):
                # The continuous inputs must adapt to the rounded integers.
                rows = np.array([self._ascend_gradient(row, continuous_indices, iterations) for row in rows])
            merit = self.compute_merit(rows)
            rows = rows[np.argsort(-merit, kind="stable")[: (len(rows) + 1) // 2]]
            if is_refined and merit.max() < previous_merit + 1e-6:
                break
        return rows[0]

    def compute_merit(self, rows: FloatArray, penalty: float = PENALTY) -> FloatArray:
        objective, excess = self.evaluate(rows)
        violation = np.maximum(excess, 0).sum(1)
        return objective - penalty * (violation + LINEAR_PRIORITY * self.region.compute_violations(rows).sum(1))

    def _select_starts(self, candidates: FloatArray, count: int) -> FloatArray:
        """The best candidate under the full penalty is included, so the result is feasible if any candidate is."""
        objective, excess = self.evaluate(candidates)
        nonlinear, linear = np.maximum(excess, 0).sum(1), self.region.compute_violations(candidates).sum(1)
        best = (objective - PENALTY * (nonlinear + LINEAR_PRIORITY * linear)).argmax()
        order = np.argsort(CANDIDATE_PENALTY * (nonlinear + linear) - objective, kind="stable")
        others: list[int] = order[order != best].tolist()
        return candidates[[int(best), *others[: count - 1]]]

    def _search_coordinates(self, rows: FloatArray) -> FloatArray:
        """Move each input in turn to the best value on its grid. Ties go to the median or mode."""
        for index in self.region.free_indices:
            domain = self.region.domains[index]
            nearby = rows[:, [index]] + ([0, -1, 1] if domain.is_integer and domain.is_interval else [0])
            default_values = np.full((len(rows), 1), self.region.default_row[index])
            values = np.hstack([default_values, nearby, np.tile(domain.grid, (len(rows), 1))])
            trials = np.repeat(rows, values.shape[1], axis=0)
            trials[:, index] = values.clip(domain.grid[0], domain.grid[-1]).ravel()
            best = self.compute_merit(trials).reshape(values.shape).argmax(1)
            rows = trials[best + values.shape[1] * np.arange(len(rows))]
        return rows

    def _ascend_gradient(self, row: FloatArray, moving_indices: list[int], iterations: int) -> FloatArray:
        """Return the nearest local maximum along the inputs `moving_indices`, each scaled to [0, 1]."""
        if not moving_indices:
            return row
        region = self.region
        low, high = region.limits[:, moving_indices]
        offsets = FINITE_DIFFERENCE_STEP * np.vstack([np.zeros(len(moving_indices)), np.eye(len(moving_indices))])

        def build_rows(fractions: FloatArray) -> FloatArray:
            rows = np.tile(row, (len(fractions), 1))
            rows[:, moving_indices] = low * (1 - fractions) + high * fractions
            return rows

        @lru_cache(1)  # SciPy asks separately for the objective, the constraints and their gradients
        def linearize_at(point: bytes) -> tuple[FloatArray, FloatArray]:
            fractions = np.frombuffer(point)
            # Step inwards, since the support is constant beyond an input's range.
            signs = np.where(fractions + FINITE_DIFFERENCE_STEP > 1, -1.0, 1.0)
            values = -np.column_stack(self.evaluate(build_rows(fractions + offsets * signs)))
            return values[0], np.ascontiguousarray((values[1:] - values[0]).T * signs / FINITE_DIFFERENCE_STEP)

        start = (row[moving_indices] - low) / (high - low)
        constraints = region.build_solver_constraints(build_rows(offsets[:1])[0], moving_indices)
        if len(linearize_at(start.tobytes())[0]) > 1:
            constraints.append(
                {
                    "type": "ineq",
                    "fun": lambda fractions: linearize_at(fractions.tobytes())[0][1:] - CONSTRAINT_MARGIN,
                    "jac": lambda fractions: linearize_at(fractions.tobytes())[1][1:],
                }
            )
        method: dict[str, Any] = {"method": "L-BFGS-B", "options": {"maxfun": 100, "ftol": 1e-12}}
        if constraints:
            method = {"method": "SLSQP", "constraints": constraints, "options": {"maxiter": iterations, "ftol": 1e-9}}
        fractions = scipy.optimize.minimize(
            lambda fractions: linearize_at(fractions.tobytes())[0][0],
            start,
            jac=lambda fractions: linearize_at(fractions.tobytes())[1][0].copy(),
            bounds=scipy.optimize.Bounds(0, 1),
            **method,
        ).x
        fractions = np.where(np.abs(fractions - fractions.round()) < 1e-9, fractions.round(), fractions)
        # The solver may stop just outside a constraint, and rounding may cross one, so nearby rows compete too.
        steps = np.append(1.0, 1 - np.geomspace(1e-6, 0.5, 12))[:, None] if constraints else np.ones((1, 1))
        rows = np.vstack([row, region.project_rows(build_rows(fractions - (1 - steps) * (fractions - start)))])
        integers = np.eye(len(row))[[index for index in moving_indices if region.domains[index].is_integer]]
        if constraints and len(integers):
            rows = np.vstack([rows, region.project_rows(rows[1] + np.vstack([integers, -integers]))])
        return rows[self.compute_merit(rows).argmax()]
