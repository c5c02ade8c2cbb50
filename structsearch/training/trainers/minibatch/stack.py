"""The forward and backward passes of several networks of one structure, as stacked float32 arrays.

A step of a small network is mostly interpreter overhead. With the networks along a leading axis and every array
preallocated, that overhead is paid once for all of them.

Values are (networks, units, rows). A block's parameters are one matrix for each network, with the bias as its last
column, and all these matrices are views of one flat vector.
"""

import math
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.network.activations import ACTIVATIONS, Activation
from structsearch.network.network import Block, Network

type DropoutMask = Callable[[FloatArray], FloatArray]  # a random array like its argument, of zeros and 1 / (1 − rate)

MAX_GROUPED_DENSITY = 0.34  # of a block that reads only inputs, up to which each unit gathers its own sources
INPUTS = -1  # stands for the inputs where a block's index is expected


class _Segment(NamedTuple):
    """The columns of a block's matrix that read the inputs, or all the units of one earlier block."""

    source_block: int
    columns: slice
    input_indices: IndexArray | None = None  # None for all inputs; (groups, fan-in) for a grouped block


class _Layout(NamedTuple):
    segments: list[_Segment]
    parameter_indices: IndexArray  # each matrix entry's index in the network's parameter vector; -1 for no connection


def _find_groups(connections: BoolArray) -> IndexArray | None:
    """Return the source columns, (groups, fan-in) and padded with -1, of runs of units that read the same sources."""
    group_size = math.gcd(*(len(list(run)) for _, run in groupby(row.tobytes() for row in connections)))
    fan_in = int(connections.sum(1).max())
    if not 0 < fan_in <= MAX_GROUPED_DENSITY * connections.shape[1]:
        return None
    group_connections = connections[::group_size]
    columns = np.argsort(~group_connections, axis=1, kind="stable")[:, :fan_in]
    return np.where(np.take_along_axis(group_connections, columns, 1), columns, -1)


def _plan_layout(network: Network, block: Block, weight_indices: IndexArray, bias_indices: IndexArray) -> _Layout:
    """`weight_indices` and `bias_indices` give each of the block's parameters its index in the network's vector."""
    padded = np.column_stack([weight_indices, np.full(block.unit_count, -1)])
    reads_inputs_only = block.sources.max(initial=0) < network.input_count
    if reads_inputs_only and block.mask is not None and (groups := _find_groups(block.mask)) is not None:
        columns = np.repeat(groups, block.unit_count // len(groups), axis=0)
        indices = np.column_stack([np.take_along_axis(padded, columns, 1), bias_indices])
        segment = _Segment(INPUTS, slice(-1), block.sources[groups])
        return _Layout([segment], indices.reshape(len(groups), -1, indices.shape[1]))
    column_of_node = np.full(network.block_starts[-1], -1)
    column_of_node[block.sources] = np.arange(len(block.sources))
    segments, node_lists, width = [], [], 0
    for source_block in (np.unique(np.searchsorted(network.block_starts, block.sources, "right")) - 1).tolist():
        if source_block == INPUTS:
            nodes = np.sort(block.sources[block.sources < network.input_count])
        else:
            nodes = np.arange(network.block_starts[source_block], network.block_starts[source_block + 1])
        subset = nodes if source_block == INPUTS and len(nodes) < network.input_count else None
        segments.append(_Segment(source_block, slice(width, width + len(nodes)), subset))
        node_lists.append(column_of_node[nodes])
        width += len(nodes)
    return _Layout(segments, np.column_stack([*(padded[:, columns] for columns in node_lists), bias_indices]))


class _StackedBlock:
    """One block of every network, with its buffers. A grouped block has an axis of groups after that of networks."""

    def __init__(
        self, layout: _Layout, activation: Activation, matrix: FloatArray, gradient: FloatArray, batch_size: int
    ) -> None:
        self.segments, self.activation = layout.segments, activation
        self.is_linear = activation is ACTIVATIONS["linear"]
        self.bias, self.bias_gradient = matrix[..., -1:], gradient[..., -1]
        self.weights = [matrix[..., segment.columns] for segment in self.segments]
        self.weight_gradients = [gradient[..., segment.columns] for segment in self.segments]
        self.grouped_values: FloatArray = np.zeros((*matrix.shape[:-1], batch_size), np.float32)
        self.grouped_delta = np.zeros_like(self.grouped_values)
        self.values, self.delta = (
            array.reshape(len(matrix), -1, batch_size) for array in (self.grouped_values, self.grouped_delta)
        )
        self.sources: list[FloatArray] = []  # of each segment, in the last forward pass
        self.dropout_mask: FloatArray | None = None


class NetworkStack:
    """Networks that differ only in their parameters.

    Args:
        network: Their structure.
        parameters: (networks, parameters), each row as `Network.flatten_parameters` gives it.
        batch_size: The number of rows in each network's mini-batch.
    """

    def __init__(self, network: Network, parameters: FloatArray, batch_size: int) -> None:
        stack_size, parameter_count = parameters.shape
        numbered = network.unpack(np.arange(1, parameter_count + 1))
        layouts = [
            _plan_layout(network, block, weights.astype(int) - 1, bias.astype(int) - 1)
            for block, (weights, bias) in zip(network.blocks, numbered, strict=True)
        ]
        self._shapes = [(stack_size, *layout.parameter_indices.shape) for layout in layouts]
        indices = np.concatenate([np.tile(layout.parameter_indices.ravel(), stack_size) for layout in layouts])
        network_indices = np.concatenate(
            [np.repeat(np.arange(stack_size), math.prod(shape[1:])) for shape in self._shapes]
        )
        is_connected = indices >= 0
        self._flat_indices = np.empty(parameters.shape, np.intp)
        self._flat_indices[network_indices[is_connected], indices[is_connected]] = np.flatnonzero(is_connected)
        self.parameters: FloatArray = np.zeros(len(indices), np.float32)
        self.parameters[self._flat_indices] = parameters
        self.gradient = np.zeros_like(self.parameters)
        self.mask: FloatArray | None = None if is_connected.all() else is_connected.astype(np.float32)
        self._ones = np.ones(batch_size, np.float32)
        activations = [ACTIVATIONS[block.activation] for block in network.blocks]
        if network.temperature != 1:
            activations = [
                item.with_temperature(network.temperature) if item.is_hidden else item for item in activations
            ]
        parts = zip(layouts, activations, self.split(self.parameters), self.split(self.gradient), strict=True)
        self._blocks = [_StackedBlock(*part, batch_size) for part in parts]

    def split(self, flat: FloatArray) -> list[FloatArray]:
        """Return each block's matrices as a view of `flat`, which is laid out like `parameters`."""
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in self._shapes[:-1]]))
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def unstack(self, flat: FloatArray) -> FloatArray:
        """Return `flat`, which is laid out like `parameters`, as (networks, parameters)."""
        return flat[self._flat_indices]

    def restack(self, values: FloatArray) -> FloatArray:
        """The inverse of `unstack`. The entries that are no parameters are zero."""
        flat = np.zeros_like(self.parameters)
        flat[self._flat_indices] = values
        return flat

    def disconnect(self, is_removed: BoolArray) -> None:
        """Set the parameters that `is_removed`, (networks, parameters), marks to zero, and keep them there."""
        if self.mask is None:
            self.mask = np.ones_like(self.parameters)
        self.mask[self._flat_indices[is_removed]] = 0
        self.parameters *= self.mask

    def _get_sources(self, segment: _Segment, batch: FloatArray) -> FloatArray:
        if segment.source_block != INPUTS:
            return self._blocks[segment.source_block].values
        if segment.input_indices is None:
            return batch.mT
        return batch.mT.take(segment.input_indices, axis=1)

    def forward(self, batch: FloatArray, draw_dropout_mask: DropoutMask | None = None) -> FloatArray:
        """Return the outputs, (networks, outputs, rows), of `batch`, which is (networks, rows, inputs)."""
        for block in self._blocks:
            values = block.grouped_values
            block.sources = [self._get_sources(segment, batch) for segment in block.segments]
            if block.sources:
                np.matmul(block.weights[0], block.sources[0], out=values)
                values += block.bias
            else:
                values[:] = block.bias
            for weights, sources in zip(block.weights[1:], block.sources[1:], strict=True):
                values += weights @ sources
            block.activation.apply(values)
            if draw_dropout_mask and block.activation.is_hidden:
                block.dropout_mask = draw_dropout_mask(block.values)
                block.values *= block.dropout_mask
        return block.values

    def backward(self, output_gradient: FloatArray) -> FloatArray:
        """Return the gradient by `parameters`, given that by the outputs of the last forward pass."""
        self._blocks[-1].delta[:] = output_gradient
        has_delta = [False] * len(self._blocks)
        for block in reversed(self._blocks):
            if block.dropout_mask is not None:
                block.delta *= block.dropout_mask
            if not block.is_linear:
                block.delta *= block.activation.compute_slope(block.values)
            delta = block.grouped_delta
            np.matmul(delta, self._ones, out=block.bias_gradient)
            for segment, weights, gradient, sources in zip(
                block.segments, block.weights, block.weight_gradients, block.sources, strict=True
            ):
                np.matmul(delta, sources.mT, out=gradient)
                if segment.source_block != INPUTS:
                    source_delta = self._blocks[segment.source_block].delta
                    multiply = np.multiply if weights.shape[1] == 1 else np.matmul
                    if has_delta[segment.source_block]:
                        source_delta += multiply(weights.mT, delta)
                    else:
                        multiply(weights.mT, delta, out=source_delta)
                        has_delta[segment.source_block] = True
        if self.mask is not None:
            self.gradient *= self.mask
        return self.gradient
