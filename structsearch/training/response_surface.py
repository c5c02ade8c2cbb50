"""Fits the second-order response surface by least squares: in full, reduced to the supported terms, or regularized.

Reduction is stepwise regression that keeps the hierarchy: an input stays while its square or one of its products does.
It starts from the full surface if the rows leave degrees of freedom to test that, and otherwise from the mean.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import fdtrc, softmax

from structsearch.array_types import BoolArray, FloatArray
from structsearch.network.network import Network
from structsearch.network.quadratic import Term, build_quadratic_network
from structsearch.training.aliased_terms import (
    ALIAS_TOLERANCE,
    SECOND_ORDER_TOLERANCE,
    estimate_alias_variance,
    find_alias_groups,
    share_effects,
)
from structsearch.training.objective import TrainingData

MIN_RESIDUAL_DEGREES = 2  # of freedom
REMOVAL_P_VALUE = 0.25  # lenient, since omitting a real term harms predictions more than keeping a spurious one
LOOKAHEAD_STEPS = 5  # of forward selection, beyond the best so far
NEW_RUN_COUNT = 500  # at which the error from aliased terms is averaged
PRIOR_VARIANCES = np.geomspace(1e-2, 1e16, 73)  # of a second-order coefficient, in units of the noise variance
ROUNDING_ERROR = 1e-20  # a sum of squares, as a fraction of the target's


def list_terms(input_count: int) -> list[Term]:
    """Return the constant, the inputs, their products and their squares."""
    indices = range(input_count)
    return [(), *((index,) for index in indices), *combinations(indices, 2), *((index, index) for index in indices)]


def _find_estimable_terms(terms: list[Term], design: FloatArray) -> BoolArray:
    """Return which columns are linearly independent of those before them, by Gram-Schmidt orthogonalization."""
    remainder, is_estimable = design.copy(), np.zeros(design.shape[1], bool)
    for index, total in enumerate((design**2).sum(0)):
        column = remainder[:, index].copy()
        if column @ column > total * (SECOND_ORDER_TOLERANCE if len(terms[index]) == 2 else ALIAS_TOLERANCE):
            is_estimable[index] = True
            remainder -= np.outer(column, column @ remainder / (column @ column))
    return is_estimable


@dataclass(frozen=True, eq=False)
class _Regression:
    """One output's weighted least-squares problem."""

    terms: list[Term]
    design: FloatArray  # (rows, terms)
    target: FloatArray

    def solve_terms(self, is_included: BoolArray) -> tuple[FloatArray, float]:
        """Return the coefficients, which are 0 for the excluded terms, and the residual sum of squares."""
        coefficients = np.zeros(len(self.terms))
        coefficients[is_included] = np.linalg.lstsq(self.design[:, is_included], self.target)[0]
        residuals = self.target - self.design @ coefficients
        return coefficients, float(residuals @ residuals + ROUNDING_ERROR * (self.target @ self.target)) or 1e-300

    def solve_with_ridge(self, is_included: BoolArray) -> FloatArray:
        """Return the coefficients of a ridge regression that penalizes only the second-order terms.

        The result is the average over PRIOR_VARIANCES, weighted by their marginal likelihoods.
        """
        is_penalized = is_included & np.array([len(term) == 2 for term in self.terms])
        is_free = is_included & ~is_penalized
        columns = np.column_stack([self.design[:, is_penalized], self.target])
        free_coefficients = np.linalg.lstsq(self.design[:, is_free], columns)[0]
        remainders = columns - self.design[:, is_free] @ free_coefficients
        left, singular_values, right = np.linalg.svd(remainders[:, :-1], full_matrices=False)
        projections = left.T @ remainders[:, -1]
        shrinkages = 1 / (1 + PRIOR_VARIANCES[:, None] * singular_values**2)
        squared_sums = self.solve_terms(is_included)[1] + shrinkages @ projections**2
        log_likelihoods = (np.log(shrinkages).sum(1) - self.count_residual_degrees(is_free) * np.log(squared_sums)) / 2
        coefficients = np.zeros(len(self.terms))
        coefficients[is_penalized] = (1 - softmax(log_likelihoods) @ shrinkages) * projections / singular_values @ right
        coefficients[is_free] = free_coefficients @ np.append(-coefficients[is_penalized], 1)
        return coefficients

    def count_residual_degrees(self, is_included: BoolArray) -> int:
        return len(self.target) - int(is_included.sum())

    def estimate_squared_error(self, is_included: BoolArray, residual_sum: float) -> float:
        """Return Akaike's final prediction error, as a sum; inf for a saturated fit."""
        degrees = self.count_residual_degrees(is_included)
        if degrees < MIN_RESIDUAL_DEGREES:
            return math.inf
        return max(residual_sum * (degrees + 2 * int(is_included.sum())) / degrees, 1e-100)

    def can_test_all_terms(self, is_estimable: BoolArray) -> bool:
        """Whether backward elimination applies. If too few distinct runs limit the terms, the omitted may matter."""
        is_limited = len(np.unique(self.design, axis=0)) <= is_estimable.sum() < len(self.terms)
        return self.count_residual_degrees(is_estimable) >= MIN_RESIDUAL_DEGREES and not is_limited

    def _compute_aicc(self, is_included: BoolArray) -> float:
        """Return Akaike's information criterion, corrected for small samples, up to a constant."""
        row_count, parameter_count = len(self.target), int(is_included.sum()) + 1
        penalty = 2 * parameter_count / max(row_count - parameter_count - 1, 1e-3)
        return math.log(self.solve_terms(is_included)[1]) + penalty

    @cached_property
    def _is_nonlinear(self) -> BoolArray:
        """For each term, whether it differs from every linear function on these runs. If not, the inputs go first."""
        linear = self.design[:, [len(term) < 2 for term in self.terms]]
        remainders = self.design - linear @ np.linalg.lstsq(linear, self.design)[0]
        is_saturated = np.linalg.matrix_rank(linear) == len(self.target)
        return is_saturated | ((remainders**2).sum(0) > SECOND_ORDER_TOLERANCE * (self.design**2).sum(0))

    def _add_best_term(self, is_included: BoolArray) -> BoolArray | None:
        """A square or a product may enter once one of its inputs has, and brings the other."""
        error, options = self.solve_terms(is_included)[1], []
        for index, term in enumerate(self.terms):
            input_indices = [1 + factor for factor in term]
            if is_included[index] or (
                len(term) == 2 and not (is_included[input_indices].any() and self._is_nonlinear[index])
            ):
                continue
            extended = is_included.copy()
            extended[[index, *input_indices]] = True
            degrees, added_count = self.count_residual_degrees(extended), extended.sum() - is_included.sum()
            if degrees >= MIN_RESIDUAL_DEGREES:
                f_statistic = max(error / self.solve_terms(extended)[1] - 1, 0) * degrees / added_count
                options.append((fdtrc(added_count, degrees, f_statistic), extended))
        return min(options, key=lambda option: option[0])[1] if options else None

    def add_terms(self) -> BoolArray:
        """Forward selection. It looks past an insignificant step, since omitted effects inflate that test's error."""
        path = [np.array([not term for term in self.terms])]
        criteria = [self._compute_aicc(path[0])]
        while (extended := self._add_best_term(path[-1])) is not None:
            path.append(extended)
            criteria.append(self._compute_aicc(extended))
            if len(path) - int(np.argmin(criteria)) > LOOKAHEAD_STEPS:
                break
        return _find_estimable_terms(self.terms, self.design * path[int(np.argmin(criteria))])

    def remove_terms(self, is_included: BoolArray) -> BoolArray:
        """Backward elimination, against the residual variance of the initial terms."""
        is_included, degrees = is_included.copy(), self.count_residual_degrees(is_included)
        variance = self.solve_terms(is_included)[1] / degrees
        while is_included.sum() > 1:
            indices = np.flatnonzero(is_included)
            inverse = np.linalg.pinv(self.design[:, indices])
            f_statistics = (inverse @ self.target) ** 2 / (variance * (inverse**2).sum(1))
            required = {(factor,) for index in indices if len(self.terms[index]) == 2 for factor in self.terms[index]}
            f_statistics[[self.terms[index] in {(), *required} for index in indices]] = np.inf
            if fdtrc(1, degrees, f_statistics.min()) <= REMOVAL_P_VALUE:
                break
            is_included[indices[f_statistics.argmin()]] = False
        return is_included


@dataclass(frozen=True, eq=False)
class ResponseSurface:
    network: Network
    replicate_errors: FloatArray  # (outputs,): the RMS error to expect of new runs
    residual_degrees: list[int]  # of freedom, of each output
    aliased_terms: list[tuple[Term, ...]]  # the groups of terms that share an effect of some output


def _build_design(terms: list[Term], inputs: FloatArray) -> FloatArray:
    return np.column_stack([inputs[list(term)].prod(0) for term in terms])


def fit_response_surface(data: TrainingData, kind: str) -> ResponseSurface:
    """Fit the "full", "reduced" or "ridge" surface to each output."""
    terms = list_terms(len(data.inputs))
    limits = data.inputs.min(1, keepdims=True), data.inputs.max(1, keepdims=True)
    new_inputs = np.random.default_rng(0).uniform(*limits, (len(data.inputs), NEW_RUN_COUNT))
    design, new_design = _build_design(terms, data.inputs), _build_design(terms, new_inputs)
    cell_weights = np.broadcast_to(1.0 if data.cell_weights is None else data.cell_weights, data.targets.shape)
    coefficients, squared_errors, residual_degrees, aliased_terms = [], [], [], set()
    for target, weights in zip(data.targets, cell_weights, strict=True):
        is_observed = weights > 0
        factors = np.sqrt(weights[is_observed])
        regression = _Regression(terms, design[is_observed] * factors[:, None], target[is_observed] * factors)
        is_included = _find_estimable_terms(terms, regression.design)
        groups = find_alias_groups(terms, regression.design, is_included)
        if kind == "reduced":
            is_testable = regression.can_test_all_terms(is_included)
            is_included = regression.remove_terms(is_included) if is_testable else regression.add_terms()
        output_coefficients, residual_sum = regression.solve_terms(is_included)
        if kind == "ridge":
            output_coefficients = regression.solve_with_ridge(is_included)
        groups = [group for group in groups if group.get_effect(output_coefficients)]
        aliased_terms |= {tuple(terms[index] for index in group.indices) for group in groups}
        coefficients.append(share_effects(terms, output_coefficients, groups))
        squared_errors.append(
            regression.estimate_squared_error(is_included, residual_sum) / weights.sum()
            + estimate_alias_variance(terms, output_coefficients, groups, new_design)
        )
        residual_degrees.append(regression.count_residual_degrees(is_included))
    network = build_quadratic_network(len(data.inputs), terms, np.array(coefficients))
    return ResponseSurface(network, np.sqrt(squared_errors), residual_degrees, sorted(aliased_terms))
