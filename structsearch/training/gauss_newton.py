"""Accumulates JᵀJ and Jᵀr over chunks of a few hundred rows, so that J stays in the cache and is never held whole.

The residuals r are appended to J as one more column, so the same products give both results.
"""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from scipy.linalg import blas

from structsearch.array_types import FloatArray, IndexArray
from structsearch.network.network import Network
from structsearch.network.propagation import CACHE_CELLS, Propagator

MAX_PAIRWISE_PARAMETERS = 2000  # the pairwise method stores an index for every pair of parameters
UNIT_PAIRS_PER_PRODUCT = 512  # so many are still in the cache when the matrix product reads them
BLAS_VECTOR_LENGTH = 8
BLAS_TILE_ROWS = 12

# For each factor of the loss: every block's deltas, and the residuals.
type FactorDeltas = Iterable[tuple[list[FloatArray], FloatArray]]


def _add_gram_matrix(columns: FloatArray, total: FloatArray) -> None:
    """Add `columns @ columns.T` to the lower triangle of `total`, in place."""
    syrk = blas.ssyrk if total.dtype == np.float32 else blas.dsyrk
    syrk(1.0, columns.T, beta=1.0, c=total, trans=1, lower=1, overwrite_c=1)


def _get_matrix_view(buffer: FloatArray, height: int, width: int) -> FloatArray:
    return buffer[: height * width].reshape(height, width)


class DenseAccumulator:
    """Calls `syrk` on the whole Jacobian of each chunk."""

    def __init__(self, propagator: Propagator, dtype: type) -> None:
        self.propagator, self.parameter_count = propagator, propagator.network.parameter_count
        self.max_chunk_rows = max(256, CACHE_CELLS // self.parameter_count)
        self.jacobian_buffer: FloatArray = np.empty((self.parameter_count + 1) * self.max_chunk_rows, dtype)

    def clear(self) -> None:
        size = self.parameter_count + 1
        self.total: FloatArray = np.zeros((size, size), self.jacobian_buffer.dtype, order="F")

    def add_chunk(self, nodes: FloatArray, factors: FactorDeltas) -> None:
        jacobian = _get_matrix_view(self.jacobian_buffer, self.parameter_count + 1, nodes.shape[1])
        for deltas, residuals in factors:
            self.propagator.write_jacobian(nodes, deltas, jacobian[:-1])
            jacobian[-1] = residuals
            _add_gram_matrix(jacobian, self.total)

    def assemble_equations(self) -> tuple[FloatArray, FloatArray]:
        """Return JᵀJ and Jᵀr."""
        return self.total[:-1, :-1].astype(np.float64, order="F"), self.total[-1, :-1].astype(np.float64)


def _count_pairs(count: int) -> int:
    """Return the number of products that `_multiply_pairs` makes of `count` rows."""
    return count * (count // 2 + 1)


def _pad_to_vector_length(count: int) -> int:
    """The product is faster for a multiple of BLAS's vector length, although the padding is never read."""
    return -(-count // BLAS_VECTOR_LENGTH) * BLAS_VECTOR_LENGTH


def _make_cyclic_shifts(values: FloatArray) -> FloatArray:
    """Return a view whose row k is `values`, rolled up by k rows and flattened, for k up to half the row count."""
    ring = np.concatenate([values, values[: len(values) // 2]])
    return np.ndarray((len(values) // 2 + 1, values.size), ring.dtype, ring, strides=ring.strides)


def _multiply_pairs(shifted_terms: list[FloatArray], shifts: slice, buffer: FloatArray) -> FloatArray:
    """Write row i times row i + k, for each k in `shifts` and summed over the terms, to the start of `buffer`.

    Each of `shifted_terms` is a result of `_make_cyclic_shifts`.
    """
    first_term, *other_terms = shifted_terms
    products = np.multiply(first_term[shifts], first_term[0], out=_get_matrix_view(buffer, *first_term[shifts].shape))
    for term in other_terms:
        products += term[shifts] * term[0]
    return products


def _compute_pair_indices(count: int, members: IndexArray) -> IndexArray:
    """Return the index at which `_multiply_pairs` stores the product of each two of `members`, out of `count` rows."""
    row_indices = np.arange(count, dtype=np.int32)
    shifts = (row_indices - row_indices[:, None]) % count
    indices = shifts * count + row_indices[:, None]
    return np.minimum(indices, indices.T)[members][:, members]


@lru_cache(maxsize=2)
def _compute_gather_indices(unit_count: int, source_count: int) -> IndexArray:
    """Return, for each two parameters of a block, their flat index in an array of shape (unit pairs, source pairs)."""
    units = np.append(np.repeat(np.arange(unit_count), source_count), np.arange(unit_count))
    sources = np.append(np.tile(np.arange(source_count), unit_count), np.full(unit_count, source_count))
    row_length = _pad_to_vector_length(_count_pairs(source_count + 1))
    indices = _compute_pair_indices(unit_count, units) * row_length + _compute_pair_indices(source_count + 1, sources)
    return indices.astype(np.intp)


class PairwiseAccumulator:
    """Uses the form δ_u·x_s of the first block's columns, which in most networks are most of J.

    The sum Σ δ_u·δ_v·x_s·x_t is symmetric in (u, v) and also in (s, t), so it is one product of the pairs of δ with
    the pairs of x. That takes half the operations of `syrk`, and several outputs share it.
    """

    def __init__(self, propagator: Propagator, dtype: type) -> None:
        parameter_count = propagator.network.parameter_count
        self.propagator, self.parameter_count = propagator, parameter_count
        self.unit_count, self.source_count = propagator.network.blocks[0].weights.shape
        self.first_block_size = self.unit_count * (self.source_count + 1)
        remainder_size = parameter_count + 1 - self.first_block_size  # the later blocks' columns, and the residuals
        pair_counts = _count_pairs(self.unit_count), _pad_to_vector_length(_count_pairs(self.source_count + 1))
        self.max_chunk_rows = max(384, 2 * CACHE_CELLS // (parameter_count + sum(pair_counts)))
        # Groups of pairs that fill BLAS's tiles round as one undivided product would.
        group_size = math.lcm(self.unit_count, BLAS_TILE_ROWS)
        self.shifts_per_product = max(1, UNIT_PAIRS_PER_PRODUCT // group_size) * group_size // self.unit_count
        self.curvature = np.zeros((parameter_count, parameter_count), order="F")
        self.first_block_sums: FloatArray = np.zeros(pair_counts, dtype)
        self.cross_sums: FloatArray = np.zeros((remainder_size, self.first_block_size), dtype)
        self.remainder_sums: FloatArray = np.zeros((remainder_size, remainder_size), dtype, order="F")
        self.jacobian_buffer: FloatArray = np.empty((parameter_count + 1) * self.max_chunk_rows, dtype)
        self.unit_buffer: FloatArray = np.empty(self.shifts_per_product * self.unit_count * self.max_chunk_rows, dtype)
        self.source_buffer: FloatArray = np.zeros(pair_counts[1] * self.max_chunk_rows, dtype)

    def clear(self) -> None:
        self.first_block_sums[:] = self.cross_sums[:] = self.remainder_sums[:] = 0

    def add_chunk(self, nodes: FloatArray, factors: FactorDeltas) -> None:
        row_count, shifted_deltas = nodes.shape[1], []
        jacobian = _get_matrix_view(self.jacobian_buffer, self.parameter_count + 1, row_count)
        for deltas, residuals in factors:
            self.propagator.write_jacobian(nodes, deltas, jacobian[:-1])
            jacobian[-1] = residuals
            self.cross_sums += jacobian[self.first_block_size :] @ jacobian[: self.first_block_size].T
            _add_gram_matrix(jacobian[self.first_block_size :], self.remainder_sums)
            shifted_deltas.append(_make_cyclic_shifts(deltas[0]))
        sources = np.concatenate([nodes[self.propagator.source_indices[0]], np.ones_like(nodes[:1])])
        _multiply_pairs([_make_cyclic_shifts(sources)], slice(None), self.source_buffer)
        source_pairs = _get_matrix_view(self.source_buffer, self.first_block_sums.shape[1], row_count)
        for first_shift in range(0, len(shifted_deltas[0]), self.shifts_per_product):
            shifts = slice(first_shift, first_shift + self.shifts_per_product)
            unit_pairs = _multiply_pairs(shifted_deltas, shifts, self.unit_buffer).reshape(-1, row_count)
            self.first_block_sums[first_shift * self.unit_count :][: len(unit_pairs)] += unit_pairs @ source_pairs.T

    def assemble_equations(self) -> tuple[FloatArray, FloatArray]:
        """Return JᵀJ and Jᵀr."""
        boundary, curvature = self.first_block_size, self.curvature
        indices = _compute_gather_indices(self.unit_count, self.source_count)
        curvature[:boundary, :boundary] = self.first_block_sums.take(indices, mode="clip").T
        curvature[boundary:, :boundary] = self.cross_sums[:-1]
        curvature[boundary:, boundary:] = self.remainder_sums[:-1, :-1]
        return curvature, np.concatenate([self.cross_sums[-1], self.remainder_sums[-1, :-1]], dtype=np.float64)


type Accumulator = DenseAccumulator | PairwiseAccumulator


def _is_pairwise_faster(network: Network, row_count: int) -> bool:
    """Compare the two accumulators' costs per row, in operations of `syrk`. The constants were fitted to timings."""
    block, parameter_count, output_count = network.blocks[0], network.parameter_count, network.output_count
    if block.mask is not None or parameter_count > MAX_PAIRWISE_PARAMETERS:
        return False
    first_block_size = block.weights.size + block.unit_count
    remainder_size = parameter_count + 1 - first_block_size
    unit_pairs, source_pairs = _count_pairs(block.unit_count), _count_pairs(len(block.sources) + 1)
    # A thin product runs below the peak rate.
    product_cost = 1.6 * unit_pairs * source_pairs * (1 + 12 / min(unit_pairs, source_pairs))
    pairing_cost = 25 * (output_count * unit_pairs + source_pairs)
    remainder_cost = output_count * remainder_size * (2.2 * first_block_size + remainder_size)
    assembly_cost = 150 * parameter_count**2 / row_count
    return product_cost + pairing_cost + remainder_cost + assembly_cost < output_count * parameter_count**2


def make_accumulator(propagator: Propagator, row_count: int, dtype: type) -> Accumulator:
    """Return the faster accumulator for the propagator's network on `row_count` rows."""
    if _is_pairwise_faster(propagator.network, row_count):
        return PairwiseAccumulator(propagator, dtype)
    return DenseAccumulator(propagator, dtype)
