"""Interventional Shapley values of groups of columns, for any function of a network's outputs.

The value of a coalition of groups is the mean of f over the background rows, with the coalition's columns taken from
the explained row. Shapley values are linear in that mean, so each background row is a separate game:

- With at most MAX_EXACT_GROUPS groups, every coalition is evaluated.
- Otherwise each background row gets its own random order of the groups, and the reverse order. Such an antithetic pair
  is exact for main effects and pairwise interactions (Mitchell and others, 2022). The error from higher orders is
  independent between background rows, so it averages out at no further cost.

The increments along an order sum to f(row) − f(background row), so the values add up in both cases. A row's values
do not depend on the other explained rows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.model.explanation.coalitions import CoalitionNetwork

MAX_EXACT_GROUPS = 5
CHUNK_CELLS = 1 << 17


class CoalitionDesign(NamedTuple):
    coalitions: BoolArray  # (coalitions, groups), without the empty and the full coalition
    weights: FloatArray  # (groups, coalitions): maps the coalitions' gains over the empty one to Shapley values
    full_weights: FloatArray  # (groups,): the same for the full coalition


def count_coalitions(group_count: int) -> int:
    """Return the number of evaluations for one explained row and one background row."""
    return max(2**group_count - 2 if group_count <= MAX_EXACT_GROUPS else 2 * (group_count - 1), 1)


def _build_exact_design(group_count: int) -> CoalitionDesign:
    coalitions = (np.arange(1, 2**group_count - 1)[:, None] >> np.arange(group_count)) % 2 == 1
    size_weights = np.array([1 / (group_count * math.comb(group_count - 1, size)) for size in range(group_count)])
    sizes = coalitions.sum(1)
    weights = np.where(coalitions.T, size_weights[sizes - 1], -size_weights[sizes])
    return CoalitionDesign(coalitions, weights, np.full(group_count, 1 / group_count))


def _build_antithetic_design(ranks: IndexArray) -> CoalitionDesign:
    """`ranks` has each group's position in the order."""
    group_count = len(ranks)
    sizes, orders = np.arange(1, group_count)[:, None], (ranks, group_count - 1 - ranks)
    coalitions = np.vstack([order < sizes for order in orders])
    weights = np.vstack([0.5 * (order == sizes - 1) - 0.5 * (order == sizes) for order in orders])
    return CoalitionDesign(coalitions, weights.T, 0.5 * (ranks % (group_count - 1) == 0))


def compute_shapley_values(
    network: CoalitionNetwork, decode: Callable[[FloatArray], FloatArray], x: FloatArray, background: FloatArray
) -> FloatArray:
    """Return the Shapley values, (rows, groups, responses). They sum to a row's responses minus their background mean.

    Args:
        network: Evaluates the partial coalitions. Its rounding error cancels in the sum.
        decode: Converts the predictor's outputs to the responses to explain.
        x: The rows to explain.
        background: The rows that supply the columns outside a coalition. Columns of no group equal those of `x`.
    """
    group_count, responses = network.group_count, decode(network.predictor.predict(x))
    values = np.zeros((len(x), group_count, responses.shape[1]))
    if not values.size:
        return values
    rng = np.random.default_rng(0)
    exact_design = _build_exact_design(group_count) if group_count <= MAX_EXACT_GROUPS else None
    designs = [exact_design or _build_antithetic_design(rng.permutation(group_count)) for _ in background]
    coalitions, weights, full_weights = map(np.array, zip(*designs, strict=True))
    empty = decode(network.predictor.predict(background))[:, None]  # (background rows, 1, responses)
    # A chunk holds this many pairs of a row and a background row.
    pair_count = max(1, CHUNK_CELLS // (count_coalitions(group_count) * network.max_width))
    block_size, background_terms = max(1, pair_count // len(x)), network.compute_terms(background)
    for start in range(0, len(x), pair_count):
        rows = slice(start, start + pair_count)
        row_terms = network.compute_terms(x[rows])
        sums = np.tensordot(full_weights, responses[rows] - empty, (0, 0))
        for first in range(0, len(background) if coalitions.size else 0, block_size):
            block = slice(first, first + block_size)
            mixed = decode(network.predict_coalitions(coalitions[block], background_terms[..., block], row_terms))
            gains = mixed.reshape(-1, coalitions.shape[1], *responses[rows].shape) - empty[block, None]
            sums += np.tensordot(weights[block], gains, ((0, 2), (0, 1)))
        values[rows] = sums.swapaxes(0, 1)
    return values / len(background)
