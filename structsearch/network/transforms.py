"""Changes of a network's structure. Each returns a new network."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.network.activations import ACTIVATIONS
from structsearch.network.network import Block, Network


def add_units(network: Network, block_index: int, weights: FloatArray, bias: FloatArray) -> Network:
    """Add units to a hidden block. Its readers read them with zero weights, so the outputs stay the same."""
    start, end = network.block_starts[block_index : block_index + 2]
    blocks, added_count = list(network.blocks), len(bias)
    grown = blocks[block_index]
    mask = None if grown.mask is None else np.vstack([grown.mask, np.ones(weights.shape, bool)])
    blocks[block_index] = replace(
        grown, weights=np.vstack([grown.weights, weights]), bias=np.append(grown.bias, bias), mask=mask
    )
    for index, block in enumerate(blocks[block_index + 1 :], block_index + 1):
        blocks[index] = replace(block, sources=block.sources + added_count * (block.sources >= end))
        if ((block.sources >= start) & (block.sources < end)).any():
            blocks[index] = _add_sources(blocks[index], np.arange(end, end + added_count), is_connected=True)
    return Network(network.input_count, tuple(blocks))


def _add_sources(block: Block, nodes: IndexArray, *, is_connected: bool) -> Block:
    """Return `block` with `nodes` among its sources, which are sorted. New sources get zero weights."""
    sources = np.union1d(block.sources, nodes)
    old_columns, shape = np.searchsorted(sources, block.sources), (block.unit_count, len(sources))
    weights, mask = np.zeros(shape), np.full(shape, is_connected)
    weights[:, old_columns], mask[:, old_columns] = block.weights, block.connection_mask
    return Block(sources, weights, block.bias, block.activation, None if mask.all() else mask)


def substitute_unit(
    network: Network, node: int, other_nodes: Sequence[int], slopes: Sequence[float], offset: float
) -> Network:
    """Delete the hidden unit `node`, and give its readers `slopes · other_nodes + offset` instead.

    Without other nodes this folds a constant unit into the biases; with one it merges two correlated units.
    """
    blocks = []
    for block in network.blocks:
        if node in block.sources:
            block = _add_sources(block, np.array(other_nodes, int), is_connected=False)
            column, other_columns = np.searchsorted(block.sources, node), np.searchsorted(block.sources, other_nodes)
            weights, mask = block.weights.copy(), block.connection_mask.copy()
            weights[:, other_columns] += np.outer(weights[:, column], slopes)
            mask[:, other_columns] |= mask[:, [column]]
            block = replace(block, weights=weights, bias=block.bias + offset * weights[:, column], mask=mask)
        blocks.append(block)
    return keep_nodes(Network(network.input_count, tuple(blocks)), np.arange(network.block_starts[-1]) != node)


def keep_nodes(network: Network, keep_mask: BoolArray) -> Network:
    """Remove the nodes outside `keep_mask` with all their connections, and the blocks that become empty."""
    new_numbers = np.cumsum(keep_mask) - 1
    blocks = []
    for block, start in zip(network.blocks, network.block_starts, strict=False):
        unit_mask, source_mask = keep_mask[start : start + block.unit_count], keep_mask[block.sources]
        if unit_mask.any():
            cells, sources = np.ix_(unit_mask, source_mask), new_numbers[block.sources[source_mask]]
            mask = None if block.connection_mask[cells].all() else block.connection_mask[cells]
            blocks.append(Block(sources, block.weights[cells], block.bias[unit_mask], block.activation, mask))
    return Network(int(keep_mask[: network.input_count].sum()), tuple(blocks))


def keep_weights(network: Network, keep_mask: BoolArray) -> Network:
    """Remove the connections outside `keep_mask`, which has an entry for each parameter. Biases stay."""
    masks = [weights > 0 for weights, _ in network.unpack(keep_mask.astype(float))]
    blocks = (
        replace(block, weights=block.weights * mask, mask=mask)
        for block, mask in zip(network.blocks, masks, strict=True)
    )
    return Network(network.input_count, tuple(blocks))


def find_feeding_nodes(network: Network) -> BoolArray:
    """Return the mask of the nodes from which a path of connections reaches an output."""
    is_feeding = np.arange(network.block_starts[-1]) >= network.block_starts[-2]
    for block, start in zip(network.blocks[::-1], network.block_starts[-2::-1], strict=True):
        is_feeding[block.sources[block.connection_mask[is_feeding[start : start + block.unit_count]].any(0)]] = True
    return is_feeding


def fold_projection(network: Network, matrix: FloatArray) -> Network:
    """Return the network that takes x, given one that takes `matrix @ x`."""
    input_count = matrix.shape[1]
    blocks = []
    for block in network.blocks:
        is_input = block.sources < network.input_count
        sources = block.sources[~is_input] + input_count - network.input_count
        weights, mask = block.weights[:, ~is_input], block.connection_mask[:, ~is_input]
        if is_input.any():
            sources = np.append(np.arange(input_count), sources)
            weights = np.hstack([block.weights[:, is_input] @ matrix[block.sources[is_input]], weights])
            mask = np.hstack([np.ones((block.unit_count, input_count), bool), mask])
        blocks.append(Block(sources, weights, block.bias, block.activation, None if mask.all() else mask))
    return Network(input_count, tuple(blocks))


def append_link(network: Network, activation: str, scale: FloatArray, offset: FloatArray) -> Network:
    """Return the network whose outputs are scale · activation(output) + offset."""
    *hidden_blocks, output = network.blocks
    sources = np.arange(network.block_starts[-2], network.block_starts[-1])
    link = Block(sources, np.diag(scale), offset, "linear", np.eye(len(scale), dtype=bool) if len(scale) > 1 else None)
    return Network(network.input_count, (*hidden_blocks, replace(output, activation=activation), link))


def merge_networks(
    members: Sequence[Network], member_weights: Sequence[float], input_indices: Sequence[IndexArray], input_count: int
) -> Network:
    """Return one network that gives the weighted sum of the members' linear outputs.

    `input_indices` gives, for each member, the merged network's index of each of its inputs.
    """
    hidden_blocks: list[Block] = []
    output_blocks = []
    node_count = input_count
    for member, indices in zip(members, input_indices, strict=True):
        hidden_node_count = member.block_starts[-2] - member.input_count
        new_numbers = np.append(indices, np.arange(hidden_node_count) + node_count)
        *renumbered, output = (replace(block, sources=new_numbers[block.sources]) for block in member.blocks)
        hidden_blocks += renumbered
        output_blocks.append(output)
        node_count += hidden_node_count
    sources = np.unique(np.concatenate([block.sources for block in output_blocks]))
    output_blocks = [_add_sources(block, sources, is_connected=False) for block in output_blocks]
    weights = np.tensordot(member_weights, [block.weights for block in output_blocks], 1)
    bias = np.tensordot(member_weights, [block.bias for block in output_blocks], 1)
    mask = np.any([block.connection_mask for block in output_blocks], axis=0)
    return Network(input_count, (*hidden_blocks, Block(sources, weights, bias, "linear", None if mask.all() else mask)))


def remove_zero_weights(network: Network) -> Network:
    """Return the same function without its zero weights and the units that these make redundant.

    A unit without sources is a constant, and a linear unit with one source is a multiple of that source.
    """
    network = keep_weights(network, network.flatten_parameters() != 0)
    is_input = np.arange(network.block_starts[-1]) < network.input_count
    network = keep_nodes(network, find_feeding_nodes(network) | is_input)
    while redundant := _find_redundant_unit(network):
        network = substitute_unit(network, *redundant)
    return network


def _find_redundant_unit(network: Network) -> tuple[int, list[int], list[float], float] | None:
    """Return the arguments with which `substitute_unit` removes the first redundant unit."""
    for block, start in zip(network.blocks[:-1], network.block_starts, strict=False):
        for unit in np.flatnonzero(block.connection_mask.sum(1) <= (block.activation == "linear"))[:1].tolist():
            offset, is_connected = block.bias[[unit]], block.connection_mask[unit]
            ACTIVATIONS[block.activation].apply(offset)
            return (
                start + unit,
                block.sources[is_connected].tolist(),
                block.weights[unit, is_connected].tolist(),
                offset.item(),
            )
    return None
