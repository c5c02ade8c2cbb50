"""The forward pass alone, optimized for speed: each block is one matrix product and its activation.

A row of ones follows the inputs and each block, so a bias is one more weight and needs no separate pass. A block whose
sources are nearly contiguous reads the whole slice, with zero weights for the other nodes, which avoids a copy. A large
block whose units read few of its sources, such as an embedding, is split into bands that gather their own sources.
"""

import math
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.encoding import Encoding
from structsearch.network.activations import ACTIVATIONS
from structsearch.network.network import Block, Network

BATCH_CELLS = 1 << 19  # nodes × rows in one batch: fewer cost more calls, and more exceed the CPU cache
MIN_BATCH_ROWS = 256
COPY_COST = 12  # of gathering one source, in multiplications
BAND_UNIT_COUNT = 16
MIN_BANDED_WEIGHTS = 20_000  # a smaller block gains less than the further calls cost


class _BlockStep(NamedTuple):
    weights: FloatArray  # (units, sources), with the bias as the weight of a row of ones
    sources: slice | IndexArray
    output_slice: slice
    activation: str


class _Encoder:
    """`Encoding.apply` into a preallocated array. The leading features that are only standardized take two passes."""

    def __init__(self, encoding: Encoding) -> None:
        linear = list(takewhile(lambda feature: feature.kind == "linear" and not feature.offset, encoding.features))
        column_indices = [feature.column for feature in linear]
        is_prefix = column_indices == list(range(len(linear)))
        self.linear_columns = slice(len(linear)) if is_prefix else np.array(column_indices)
        self.centers = np.array([feature.center for feature in linear])[:, None]
        self.factors = np.array([feature.scale / feature.width for feature in linear])[:, None]
        self.remaining_encoding = Encoding(encoding.features[len(linear) :])

    def fill_features(self, features: FloatArray, x: FloatArray) -> None:
        linear, remaining = features[: len(self.centers)], features[len(self.centers) :]
        buffer = linear if linear.dtype == np.float64 else None
        columns: FloatArray = x.T[self.linear_columns]
        centered = np.subtract(columns, self.centers, out=buffer)
        np.multiply(centered, self.factors, out=linear)
        if math.isnan(linear.max(initial=0)):
            linear[np.isnan(linear)] = 0
        if len(remaining):
            remaining[:] = self.remaining_encoding.apply(x, features.dtype.type)


class Inference:
    def __init__(self, encoding: Encoding, network: Network, dtype: type) -> None:
        self.encoder = _Encoder(encoding)
        block_starts = np.array(network.block_starts)
        self.input_count, self.output_count, self.dtype = network.input_count, network.output_count, dtype
        self.bias_indices = block_starts + np.arange(len(block_starts))  # of the rows of ones
        self.steps = []
        for block, bias_index in zip(network.blocks, self.bias_indices.tolist(), strict=False):
            start = bias_index + 1
            for band in _split_into_bands(block):
                segments = np.searchsorted(block_starts, band.sources, "right")
                sources = np.append(band.sources + segments, self.bias_indices[segments.max(initial=0)])
                weights: FloatArray = np.column_stack([band.weights, band.bias]).astype(dtype)
                output_slice = slice(start, start := start + band.unit_count)
                self.steps.append(_BlockStep(*_expand_to_slice(weights, sources), output_slice, band.activation))
        relu_sizes = (block.unit_count for block in network.blocks if block.activation == "relu")
        self.max_relu_units = max(relu_sizes, default=0)

    def compute_outputs(self, x: FloatArray) -> FloatArray:
        """Return (rows, outputs). Rows are encoded and propagated in batches, so that they stay in the CPU cache."""
        outputs = np.empty((len(x), self.output_count))
        nodes = zeros = np.empty((0, 0))
        batch_size = max(MIN_BATCH_ROWS, BATCH_CELLS // int(self.bias_indices[-1]))
        for start in range(0, len(x), batch_size):
            batch = x[start : start + batch_size]
            if len(batch) != nodes.shape[1]:
                nodes = np.empty((self.bias_indices[-1] + 1, len(batch)), self.dtype)
                nodes[self.bias_indices] = 1
                zeros = np.zeros((self.max_relu_units, len(batch)), self.dtype)
            self.encoder.fill_features(nodes[: self.input_count], batch)
            for weights, sources, output_slice, activation in self.steps:
                values = np.matmul(weights, nodes[sources], out=nodes[output_slice])
                if activation == "relu":
                    np.maximum(values, zeros[: len(values)], out=values)  # NumPy is four times slower with a scalar
                elif activation == "tanh" and self.dtype is np.float64:
                    _apply_tanh(values)
                else:
                    ACTIVATIONS[activation].apply(values)
            outputs[start : start + batch_size] = nodes[-1 - self.output_count : -1].T
        return outputs


@np.errstate(over="ignore")  # an infinite exponential gives exactly 1
def _apply_tanh(values: FloatArray) -> None:
    """Compute 1 − 2 / (1 + exp(2x)) in place, within 4e-16. Without AVX-512, np.tanh takes twice as long in float64."""
    values *= 2.0
    np.exp(values, out=values)
    values += 1.0
    np.divide(-2.0, values, out=values)
    values += 1.0


def _split_into_bands(block: Block) -> list[Block]:
    """Return consecutive groups of the block's units with the sources that they read, if that halves the cost."""
    if block.mask is None or block.weights.size < MIN_BANDED_WEIGHTS:
        return [block]
    bands = []
    for start in range(0, block.unit_count, BAND_UNIT_COUNT):
        units = slice(start, start + BAND_UNIT_COUNT)
        is_read = block.mask[units].any(0)
        bands.append(Block(block.sources[is_read], block.weights[units, is_read], block.bias[units], block.activation))
    cost = sum((band.unit_count + COPY_COST) * len(band.sources) for band in bands)
    return bands if 2 * cost < block.weights.size else [block]


def _expand_to_slice(weights: FloatArray, sources: IndexArray) -> tuple[FloatArray, slice | IndexArray]:
    """Pad `weights` with zeros to a contiguous slice of sources, unless gathering `sources` costs less."""
    start, stop = int(sources.min()), int(sources.max()) + 1
    if (stop - start - len(sources)) * len(weights) > COPY_COST * len(sources):
        return weights, sources
    dense = np.zeros((len(weights), stop - start), weights.dtype)
    dense[:, sources - start] = weights
    return dense, slice(start, stop)
