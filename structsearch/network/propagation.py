"""The forward pass, back-propagation and the Jacobian.

Arrays here are (nodes, rows): a unit's values lie together in memory, which keeps every elementwise step contiguous.
"""

from itertools import pairwise

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.network.activations import ACTIVATIONS
from structsearch.network.network import Network

type LayerParameters = list[tuple[FloatArray, FloatArray]]  # each block's weights and biases
CACHE_CELLS = 1 << 17  # the size of array that stays in a core's cache


def _to_slice(indices: IndexArray) -> slice | IndexArray:
    """Return a slice if the indices are consecutive, so that indexing makes no copy."""
    if len(indices) and (np.diff(indices) == 1).all():
        return slice(int(indices[0]), int(indices[-1]) + 1)
    return indices


class Propagator:
    """Runs the forward and backward passes of one structure, for any weights and in their precision."""

    def __init__(self, network: Network) -> None:
        self.network = network
        block_starts = network.block_starts
        self.unit_slices = [slice(start, end) for start, end in pairwise(block_starts)]
        self.source_indices = [_to_slice(block.sources) for block in network.blocks]
        self.activations = [ACTIVATIONS[block.activation] for block in network.blocks]
        if network.temperature != 1:
            self.activations = [
                activation.with_temperature(network.temperature) if activation.is_hidden else activation
                for activation in self.activations
            ]
        self.dense_size = sum(block.weights.size + block.unit_count for block in network.blocks)
        self._readers = [self._find_readers(index) for index in range(len(network.blocks) - 1)]

    def _find_readers(self, index: int) -> list[tuple[int, slice | IndexArray, slice | IndexArray | None]]:
        """Return each reader of block `index`, its columns that read it, and the units read (None for all)."""
        unit_slice = self.unit_slices[index]
        readers = []
        for reader_index, block in enumerate(self.network.blocks[index + 1 :], index + 1):
            columns = np.flatnonzero((block.sources >= unit_slice.start) & (block.sources < unit_slice.stop))
            if len(columns):
                units = block.sources[columns] - unit_slice.start
                reads_all_units = np.array_equal(units, np.arange(unit_slice.stop - unit_slice.start))
                readers.append((reader_index, _to_slice(columns), None if reads_all_units else _to_slice(units)))
        return readers

    def allocate_nodes(self, inputs: FloatArray, dtype: type | np.dtype) -> FloatArray:
        """Return a buffer for every node's values, with the inputs filled in."""
        nodes = np.empty((self.network.block_starts[-1], inputs.shape[1]), dtype)
        nodes[: self.network.input_count] = inputs
        return nodes

    def forward(self, layers: LayerParameters, nodes: FloatArray) -> FloatArray:
        """Fill in the units' values, and return the outputs."""
        for (weights, bias), sources, unit_slice, activation in zip(
            layers, self.source_indices, self.unit_slices, self.activations, strict=True
        ):
            values = nodes[unit_slice]
            np.matmul(weights, nodes[sources], out=values)
            values += bias[:, None]
            activation.apply(values)
        return values

    def backward(self, layers: LayerParameters, nodes: FloatArray, output_gradient: FloatArray) -> list[FloatArray]:
        """Return, for each block, the derivative of sum(output_gradient * outputs) by its units' preactivations."""
        deltas = [output_gradient] * len(layers)
        if self.network.blocks[-1].activation != "linear":
            deltas[-1] = output_gradient * self.activations[-1].compute_slope(nodes[self.unit_slices[-1]])
        for index in reversed(range(len(layers) - 1)):
            values = nodes[self.unit_slices[index]]
            deltas[index] = self._sum_reader_gradients(index, layers, deltas, values)
            deltas[index] *= self._compute_slopes(index, layers, nodes)
        return deltas

    def _compute_slopes(self, index: int, layers: LayerParameters, nodes: FloatArray) -> FloatArray | float:
        if self.network.blocks[index].activation == "square":  # its output has lost the preactivation's sign
            weights, bias = layers[index]
            return 2 * (weights @ nodes[self.source_indices[index]] + bias[:, None])
        return self.activations[index].compute_slope(nodes[self.unit_slices[index]])

    def _sum_reader_gradients(
        self, index: int, layers: LayerParameters, deltas: list[FloatArray], values: FloatArray
    ) -> FloatArray:
        """Return the derivative by a block's values, summed over its readers."""
        total: FloatArray | None = None
        for reader_index, columns, units in self._readers[index]:
            weights = layers[reader_index][0][:, columns].T
            part = weights * deltas[reader_index] if weights.shape[1] == 1 else weights @ deltas[reader_index]
            if total is None and units is None:
                total = part
            else:
                summed: FloatArray = np.zeros_like(values) if total is None else total
                summed[slice(None) if units is None else units] += part
                total = summed
        return np.zeros_like(values) if total is None else total

    def compute_gradient(self, nodes: FloatArray, deltas: list[FloatArray]) -> FloatArray:
        """Return the derivative by each parameter, summed over the rows."""
        dense = np.empty(self.dense_size, nodes.dtype)
        ones = np.ones(nodes.shape[1], nodes.dtype)
        for (weights, bias), sources, delta in zip(self.network.split(dense), self.source_indices, deltas, strict=True):
            np.matmul(delta, nodes[sources].T, out=weights)
            np.matmul(delta, ones, out=bias)
        return dense if self.network.parameter_mask is None else dense[self.network.parameter_mask]

    def write_jacobian(self, nodes: FloatArray, deltas: list[FloatArray], out: FloatArray) -> None:
        """Write the derivative by each parameter, row by row, into `out` of shape (parameters, rows)."""
        parameter_mask = self.network.parameter_mask
        dense = out if parameter_mask is None else np.empty((self.dense_size, nodes.shape[1]), nodes.dtype)
        for (weights, bias), sources, delta in zip(self.network.split(dense), self.source_indices, deltas, strict=True):
            np.einsum("ur,sr->usr", delta, nodes[sources], out=weights)
            bias[:] = delta
        if parameter_mask is not None:
            np.compress(parameter_mask, dense, axis=0, out=out)


def compute_node_values(network: Network, inputs: FloatArray) -> FloatArray:
    """Return every node's values, (nodes, rows), for inputs of shape (inputs, rows) and in their precision."""
    propagator = Propagator(network)
    nodes = propagator.allocate_nodes(inputs, inputs.dtype)
    propagator.forward(network.unpack(network.flatten_parameters().astype(inputs.dtype)), nodes)
    return nodes


def compute_outputs(network: Network, inputs: FloatArray) -> FloatArray:
    """Return the outputs, (outputs, rows)."""
    return compute_node_values(network, inputs)[-network.output_count :]
