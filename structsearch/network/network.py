"""The network: an immutable, ordered list of blocks of units.

Nodes are numbered: first the inputs, then each block's units in order. A block reads any earlier nodes, and the last
block is the output. That covers layers, skip connections, cascades, pruned networks and merged ensembles.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.network.activations import ACTIVATIONS, HIDDEN_ACTIVATIONS


@dataclass(frozen=True, eq=False)
class Block:
    sources: IndexArray  # the nodes that it reads, each once
    weights: FloatArray  # (units, sources); zero wherever the mask is false
    bias: FloatArray  # (units,)
    activation: str
    mask: BoolArray | None = None  # (units, sources): the connections that exist; None for all

    @property
    def unit_count(self) -> int:
        return len(self.bias)

    @property
    def connection_mask(self) -> BoolArray:
        return np.ones(self.weights.shape, bool) if self.mask is None else self.mask


@dataclass(frozen=True, eq=False)
class Network:
    input_count: int
    blocks: tuple[Block, ...]
    temperature: float = 1.0  # divides the hidden units' preactivations; other than 1 only inside the training loop

    @cached_property
    def block_starts(self) -> tuple[int, ...]:
        """The first node of each block, then the number of nodes."""
        return tuple(np.cumsum([self.input_count, *(block.unit_count for block in self.blocks)]).tolist())

    @property
    def output_count(self) -> int:
        return self.blocks[-1].unit_count

    @property
    def hidden_layer_sizes(self) -> tuple[int, ...]:
        return tuple(block.unit_count for block in self.blocks[:-1] if ACTIVATIONS[block.activation].is_hidden)

    @cached_property
    def parameter_count(self) -> int:
        """The number of connections and biases."""
        return sum(
            block.unit_count + (block.weights.size if block.mask is None else int(block.mask.sum()))
            for block in self.blocks
        )

    @cached_property
    def parameter_mask(self) -> BoolArray | None:
        """Which entries of the dense layout of `split` are parameters; None if all are."""
        if all(block.mask is None for block in self.blocks):
            return None
        return np.concatenate(
            [np.append(block.connection_mask, np.ones(block.unit_count, bool)) for block in self.blocks]
        )

    def flatten_parameters(self) -> FloatArray:
        """Return the parameter vector: block by block, the weights unit by unit and then the biases."""
        return self.pack((block.weights, block.bias) for block in self.blocks)

    def pack(self, layers: Iterable[tuple[FloatArray, FloatArray]]) -> FloatArray:
        """Return a parameter vector from each block's weights and biases."""
        dense = np.concatenate([np.append(weights, bias) for weights, bias in layers], dtype=np.float64)
        return dense if self.parameter_mask is None else dense[self.parameter_mask]

    def split(self, dense: FloatArray) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield views of each block's weights and biases in `dense`, whose first axis includes masked weights."""
        start = 0
        for block in self.blocks:
            bias_start = start + block.weights.size
            end = bias_start + block.unit_count
            yield dense[start:bias_start].reshape(block.weights.shape + dense.shape[1:]), dense[bias_start:end]
            start = end

    def unpack(self, parameters: FloatArray) -> list[tuple[FloatArray, FloatArray]]:
        """Return each block's weights and biases from a parameter vector."""
        if self.parameter_mask is None:
            return list(self.split(parameters))
        dense = np.zeros(len(self.parameter_mask), parameters.dtype)
        dense[self.parameter_mask] = parameters
        return list(self.split(dense))

    def with_parameters(self, parameters: FloatArray) -> Network:
        pairs = zip(self.blocks, self.unpack(parameters.astype(np.float64)), strict=True)
        return replace(
            self, blocks=tuple(replace(block, weights=weights, bias=bias) for block, (weights, bias) in pairs)
        )

    def map_parameters(self) -> tuple[IndexArray, IndexArray, IndexArray]:
        """Return each parameter's block index, its destination node, and its source node (-1 for a bias)."""
        parts = []
        for index, (block, start) in enumerate(zip(self.blocks, self.block_starts, strict=False)):
            units = np.arange(start, start + block.unit_count)
            destinations = np.append(np.repeat(units, len(block.sources)), units)
            sources = np.append(np.tile(block.sources, block.unit_count), np.full(block.unit_count, -1))
            parts.append(np.stack([np.full(len(destinations), index), destinations, sources]))
        table = np.hstack(parts)
        block_indices, destinations, sources = table if self.parameter_mask is None else table[:, self.parameter_mask]
        return block_indices, destinations, sources


def build_layered_network(
    input_count: int,
    hidden_layer_sizes: tuple[int, ...],
    output_count: int,
    activation: str = "tanh",
    *,
    skip_connections: bool = False,
    cascade: bool = False,
) -> Network:
    """Return a network with zero weights.

    With `skip_connections` the output also reads the inputs. With `cascade` each block reads all earlier nodes.
    """
    blocks = []
    activation = HIDDEN_ACTIVATIONS.get(activation, activation)
    sources, node_count = np.arange(input_count), input_count
    for unit_count in hidden_layer_sizes:
        blocks.append(Block(sources, np.zeros((unit_count, len(sources))), np.zeros(unit_count), activation))
        sources = np.arange(0 if cascade else node_count, node_count + unit_count)
        node_count += unit_count
    if skip_connections:
        sources = np.union1d(np.arange(input_count), sources)
    blocks.append(Block(sources, np.zeros((output_count, len(sources))), np.zeros(output_count), "linear"))
    return Network(input_count, tuple(blocks))
