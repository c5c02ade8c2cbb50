"""Greedy ensemble selection (Caruana and others, 2004).

Members are added one at a time, with replacement, each time the one that lowers the out-of-fold squared error most.
That is repeated on resampled rows and averaged, so that no weight depends on a few rows.
"""

from collections.abc import Sequence

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.selection.validation import ValidationResult

RESAMPLE_COUNT = 24
MAX_RESAMPLED_BLOCKS = 200
GREEDY_STEP_COUNT = 12
MIN_MEMBER_WEIGHT = 0.04
MAX_MEMBERS = 8
MIN_MEMBER_GAIN = 0.002  # of the squared error, without which a member is dropped


def _select_greedily(residual_products: FloatArray) -> FloatArray:
    """Return ensemble weights from the matrix of inner products of the candidates' residuals."""
    counts = np.zeros(len(residual_products))
    for _ in range(GREEDY_STEP_COUNT):
        counts[(2 * residual_products @ counts + residual_products.diagonal()).argmin()] += 1
    return counts / GREEDY_STEP_COUNT


def _drop_redundant_members(weights: FloatArray, residual_products: FloatArray) -> FloatArray:
    """Set the smallest weights to zero, as long as the squared error rises by less than MIN_MEMBER_GAIN in all."""

    def compute_squared_error(member_weights: FloatArray) -> float:
        return float(member_weights @ residual_products @ member_weights / member_weights.sum() ** 2)

    max_squared_error = (1 + MIN_MEMBER_GAIN) * compute_squared_error(weights)
    for index in np.argsort(weights, kind="stable")[:-1]:
        reduced = weights * (np.arange(len(weights)) != index)
        if compute_squared_error(reduced) <= max_squared_error:
            weights = reduced
    return weights


def fit_ensemble_weights(
    results: Sequence[ValidationResult], max_parameters: float, rng: np.random.Generator
) -> dict[int, float]:
    """Return the members' weights by trial number, in descending order. They have `max_parameters` at most in all."""
    residuals = np.stack([result.residuals for result in results])  # (candidates, rows, outputs)
    blocks = np.array_split(residuals, min(residuals.shape[1], MAX_RESAMPLED_BLOCKS), axis=1)
    block_products = np.array([np.tensordot(block, block, axes=([1, 2], [1, 2])) for block in blocks])
    block_weights = rng.exponential(size=(RESAMPLE_COUNT, len(blocks)))
    weights = np.mean([_select_greedily(products) for products in np.tensordot(block_weights, block_products, 1)], 0)
    weights = _drop_redundant_members(weights * (weights >= MIN_MEMBER_WEIGHT), block_products.sum(0))
    members: dict[int, float] = {}
    for index in np.argsort(-weights, kind="stable")[:MAX_MEMBERS]:
        if weights[index] and results[index].parameter_count <= max_parameters:
            members[results[index].number] = float(weights[index])
            max_parameters -= results[index].parameter_count
    return {number: weight / sum(members.values()) for number, weight in members.items()}
