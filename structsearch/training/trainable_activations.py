"""Activations that have parameters of their own only during training.

The loop trains an expanded network, and merges the result into ordinary weights and biases. So every trainer supports
these activations, and no export has to.
"""

from dataclasses import replace

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.errors import InputError
from structsearch.network.activations import ACTIVATIONS
from structsearch.network.network import Block, Network
from structsearch.network.propagation import compute_outputs
from structsearch.training.objective import TrainingData
from structsearch.training.options import TrainingOptions

SIGMOID_RANGE_FRACTION = 0.8  # that the targets occupy


def _is_hidden(block: Block) -> bool:
    return ACTIVATIONS[block.activation].is_hidden


def _scale_block(block: Block, gain: FloatArray | float, shift: FloatArray | float = 0.0) -> Block:
    """Return the block whose preactivations are `gain` times those of `block`, plus `shift`."""
    return replace(block, weights=(block.weights.T * gain).T, bias=block.bias * gain + shift)


def _replace_output_block(network: Network, output_block: Block) -> Network:
    return Network(network.input_count, (*network.blocks[:-1], output_block))


def scale_preactivations(network: Network, gain: float) -> Network:
    """Return `network` with its hidden units' preactivations multiplied by `gain`."""
    if gain == 1:
        return network
    blocks = tuple(_scale_block(block, gain) if _is_hidden(block) else block for block in network.blocks)
    return Network(network.input_count, blocks)


def _split_hidden_blocks(network: Network) -> Network:
    """Split each hidden block into its preactivations n, and f(a·n + c) with a gain a and a shift c for each unit."""
    blocks: list[Block] = []
    new_node_indices, node_count = np.arange(network.input_count), network.input_count
    for block in network.blocks:
        block, unit_count = replace(block, sources=new_node_indices[block.sources]), block.unit_count
        if _is_hidden(block):
            blocks.append(replace(block, activation="linear"))
            block = Block(
                np.arange(node_count, node_count + unit_count),
                np.eye(unit_count),
                np.zeros(unit_count),
                block.activation,
                np.eye(unit_count, dtype=bool),
            )
            node_count += unit_count
        blocks.append(block)
        new_node_indices = np.append(new_node_indices, np.arange(node_count, node_count + unit_count))
        node_count += unit_count
    return Network(network.input_count, tuple(blocks))


def expand_activation_parameters(network: Network, options: TrainingOptions) -> Network:
    """Return the same function as `network`, in the parametrization in which it is trained."""
    if options.activation == "adaptive":
        network = _split_hidden_blocks(network)
    return replace(scale_preactivations(network, options.temperature), temperature=options.temperature)


def merge_activation_parameters(expanded: Network, original: Network) -> Network:
    """Return the same function as `expanded`, in the structure of `original`, from which it was expanded."""
    expanded = scale_preactivations(expanded, 1 / expanded.temperature)
    if len(expanded.blocks) == len(original.blocks):
        return expanded
    expanded_blocks, blocks = iter(expanded.blocks), []
    for block in original.blocks:
        merged_block = next(expanded_blocks)
        if _is_hidden(block):
            activation_block = next(expanded_blocks)
            merged_block = _scale_block(merged_block, activation_block.weights.diagonal(), activation_block.bias)
        blocks.append(replace(block, weights=merged_block.weights, bias=merged_block.bias))
    return Network(original.input_count, tuple(blocks))


def require_activation_support(activation: str | None, is_classification: bool) -> None:
    if is_classification and activation == "changeable":
        raise InputError(
            "--activation changeable turns a sigmoid output into a linear one, and the output for classes must stay "
            "a probability. Choose another activation."
        )


def with_sigmoid_output(network: Network, data: TrainingData) -> tuple[Network, TrainingData, float]:
    """Return `network` with a tanh output, `data` with its targets scaled into that range, and their divisor."""
    low, high = data.targets.min(1), data.targets.max(1)
    center, scale = (low + high) / 2, float((high - low).max()) / (2 * SIGMOID_RANGE_FRACTION) or 1.0
    output_block = replace(_scale_block(network.blocks[-1], 1 / scale, -center / scale), activation="tanh")
    scaled_data = replace(data, targets=(data.targets - center[:, None]) / scale)
    return _replace_output_block(network, output_block), scaled_data, scale


def with_linear_output(network: Network, data: TrainingData) -> Network:
    """Return `network` with each output's sigmoid replaced by the least-squares line to the targets."""
    output_block = replace(network.blocks[-1], activation="linear")
    preactivations = compute_outputs(_replace_output_block(network, output_block), data.inputs)
    centered = preactivations - preactivations.mean(1, keepdims=True)
    gain = (centered * data.targets).sum(1) / (np.square(centered).sum(1) + 1e-12)
    shift = data.targets.mean(1) - gain * preactivations.mean(1)
    return _replace_output_block(network, _scale_block(output_block, gain, shift))
