"""A polynomial of second degree as an ordinary network.

Its first block squares single inputs and sums of two, since x · y = ((x + y)² − x² − y²) / 2.
"""

from collections.abc import Sequence

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.network.network import Block, Network

type Term = tuple[int, ...]  # the inputs that it multiplies, in ascending order: (), (i,), (i, i) or (i, j)


def _build_masked_block(weights: FloatArray, bias: FloatArray, activation: str) -> Block:
    mask = weights != 0
    return Block(np.arange(weights.shape[1]), weights, bias, activation, None if mask.all() else mask)


def build_quadratic_network(input_count: int, terms: Sequence[Term], coefficients: FloatArray) -> Network:
    """Return the network that sums `terms` times `coefficients`, (outputs, terms). Zeros cost no weights."""
    output_count = len(coefficients)
    bias, slopes = np.zeros(output_count), np.zeros((output_count, input_count))
    square_weights: dict[Term, FloatArray] = {}  # by the inputs whose sum a unit squares
    for term, values in zip(terms, coefficients.T, strict=True):
        if not term:
            bias += values
        elif len(term) == 1:
            slopes[:, term[0]] += values
        elif values.any():
            first, second = term
            parts = {(first,): 1.0} if first == second else {term: 0.5, (first,): -0.5, (second,): -0.5}
            for unit, factor in parts.items():
                square_weights[unit] = square_weights.get(unit, 0.0) + factor * values
    output_block = _build_masked_block(np.column_stack([slopes, *square_weights.values()]), bias, "linear")
    if not square_weights:
        return Network(input_count, (output_block,))
    sums = np.array([np.isin(np.arange(input_count), unit) for unit in square_weights], float)
    return Network(input_count, (_build_masked_block(sums, np.zeros(len(sums)), "square"), output_block))
