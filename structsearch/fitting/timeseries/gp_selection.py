"""Ranks the exogenous inputs of a slowly varying series, and selects the half-lives of their moving averages.

Linear regression ranks interacting inputs badly: rain, for example, has little effect in a dry summer. So a set of
inputs is scored by the marginal likelihood of an infinitely wide network with two ReLU layers. That is a Gaussian
process with the arc-cosine kernel (Cho and Saul, 2009), and needs no training. Its noise is autocorrelated, so an input
gains little by drifting along with the target, and much by explaining the target's changes.

The marginal likelihood favors slow averages, from which a network can infer the date. So the half-lives are selected by
forward-chaining validation instead.
"""

import math
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from structsearch.array_types import FloatArray

MAX_GP_ROWS = 350
TOP_INPUT_COUNT, MAX_RANKED_INPUTS = 3, 5
DEFAULT_HALF_LIFE_FRACTION = 0.7
HALF_LIFE_FRACTIONS = (DEFAULT_HALF_LIFE_FRACTION, 0.3, 0.5, 0.6, 0.8, 0.9, 1.0)
NON_DEFAULT_ERROR_RATIO = 0.93  # another fraction must bring the default's squared error below this ratio
NOISE_COMPONENTS = ((0.015, 0.0), (0.04, 0.7), (0.01, 0.97))  # (variance, lag-1 autocorrelation)
COLLINEAR_CORRELATION = 0.9
SLOPE_PRIOR_VARIANCE = 10.0  # of the columns that enter linearly
VALIDATION_BOUNDARIES = (0.4, 0.6, 0.8, 1.0)  # fractions of the rows; each block is predicted from all earlier rows
RELU_LAYER_COUNT = 2
BIAS_VARIANCE = 0.5


class _GaussianProcessScore(NamedTuple):
    log_likelihood: float  # marginal, up to a constant, maximized over the scale of the covariance
    validation_error: float  # the sum of squares over the validation blocks


def take_fastest_averages(average_columns: list[int], half_life_fraction: float) -> list[int]:
    """Return the first `half_life_fraction` of one input's moving averages, which are sorted by half-life."""
    return average_columns[: round(half_life_fraction * len(average_columns))]


def rank_inputs(
    x: FloatArray,
    y: FloatArray,
    columns_by_input: Mapping[int, list[int]],
    fixed_columns: list[int],
    linear_columns: list[int],
) -> tuple[list[int], float]:
    """Return up to MAX_RANKED_INPUTS keys of `columns_by_input`, the most relevant first, and the half-life fraction.

    Args:
        x: Standardized columns, with the rows in time order.
        y: The targets, (rows, outputs).
        columns_by_input: For each input, its column followed by those of its moving averages.
        fixed_columns: Columns that the kernel always reads.
        linear_columns: Columns that enter linearly.
    """
    x, y = (values[:: math.ceil(len(values) / MAX_GP_ROWS)] for values in (x, y))
    row_distances = np.abs(np.subtract.outer(*2 * [np.arange(len(x))]))
    noise_covariance = sum(variance * correlation**row_distances for variance, correlation in NOISE_COMPONENTS)
    base_covariance = SLOPE_PRIOR_VARIANCE * x[:, linear_columns] @ x[:, linear_columns].T + noise_covariance

    @cache
    def score_inputs(inputs: frozenset[int], fraction: float) -> _GaussianProcessScore:
        columns = list(fixed_columns)
        for input_column, *average_columns in (columns_by_input[index] for index in sorted(inputs)):
            columns += [input_column, *take_fastest_averages(average_columns, fraction)]
        return _score_covariance(base_covariance + _compute_arccosine_kernel(x[:, columns]), y)

    def select_next_input(ranking: list[int], fraction: float) -> int:
        """An input that is collinear with a ranked one comes last, since it would only add weight to that one."""
        remaining = [index for index in columns_by_input if index not in ranking]
        ranked_x = x[:, [columns_by_input[index][0] for index in ranking]]
        distinct = [index for index in remaining if not _is_collinear(x[:, columns_by_input[index][0]], ranked_x)]
        return max(
            distinct or remaining, key=lambda index: score_inputs(frozenset([*ranking, index]), fraction).log_likelihood
        )

    def rank_greedily(fraction: float) -> list[int]:
        """The first input is selected again given the second, since neither may be informative alone."""
        ranking: list[int] = []
        while len(ranking) < min(MAX_RANKED_INPUTS, len(columns_by_input)):
            ranking.append(select_next_input(ranking, fraction))
            if len(ranking) == 2:
                ranking[0] = select_next_input(ranking[1:], fraction)
        return ranking

    top_input_sets = [
        frozenset(rank_greedily(fraction)[:TOP_INPUT_COUNT])
        for fraction in (DEFAULT_HALF_LIFE_FRACTION, max(HALF_LIFE_FRACTIONS))
    ]
    errors = {
        fraction: min(score_inputs(inputs, fraction).validation_error for inputs in top_input_sets)
        for fraction in HALF_LIFE_FRACTIONS
    }
    errors[DEFAULT_HALF_LIFE_FRACTION] *= NON_DEFAULT_ERROR_RATIO
    best_fraction = min(errors, key=errors.__getitem__)
    return rank_greedily(best_fraction), best_fraction


def _is_collinear(column: FloatArray, other_columns: FloatArray) -> bool:
    """Whether `column` correlates strongly with any of `other_columns`. All must be centered."""
    limits = COLLINEAR_CORRELATION * np.linalg.norm(column) * np.linalg.norm(other_columns, axis=0)
    return bool((np.abs(column @ other_columns) > limits).any())


def _compute_arccosine_kernel(x: FloatArray) -> FloatArray:
    products = x @ x.T / x.shape[1] + BIAS_VARIANCE
    norms = np.sqrt(products.diagonal())
    scales = np.outer(norms, norms)
    cosines = products / scales
    for _ in range(RELU_LAYER_COUNT):
        cosines = np.clip(cosines, -1, 1)
        cosines = (np.sqrt(1 - cosines**2) + np.arccos(-cosines) * cosines) / np.pi
    return scales * cosines


def _score_covariance(covariance: FloatArray, y: FloatArray) -> _GaussianProcessScore:
    """With the Cholesky factor L and u = L⁻¹y, predicting block b from the rows before it has the error L_bb · u_b."""
    factor = cholesky(covariance, lower=True, check_finite=False)
    innovations = solve_triangular(factor, y, lower=True, check_finite=False)
    log_determinant_term = y.shape[1] * np.log(factor.diagonal()).sum()
    log_likelihood = -y.size / 2 * np.log(np.mean(innovations**2) + 1e-300) - log_determinant_term
    blocks = (slice(round(start * len(y)), round(stop * len(y))) for start, stop in pairwise(VALIDATION_BOUNDARIES))
    validation_error = sum(np.sum((factor[rows, rows] @ innovations[rows]) ** 2) for rows in blocks)
    return _GaussianProcessScore(log_likelihood, validation_error)
