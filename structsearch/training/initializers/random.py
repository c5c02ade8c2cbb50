"""Initializers that draw the parameters at random, without reading the targets."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.network.network import Block, Network
from structsearch.network.propagation import compute_node_values
from structsearch.training.objective import Objective

MAX_DESIGN_COUNT = 50
MAX_DESIGN_OPERATIONS = 1_000_000  # of all the discrepancies of one layer
MAX_DISCREPANCY_DIMENSIONS = 500  # from this many, the discrepancy's products overflow

type WeightsAndBias = tuple[FloatArray, FloatArray]


def compute_initial_stds(network: Network) -> FloatArray:
    """Return a standard deviation for each parameter that keeps preactivations below 1 and the outputs near 0."""
    block_indices, _, source_nodes = network.map_parameters()
    weight_stds = np.array([0.7 / np.sqrt(max(len(block.sources), 1)) for block in network.blocks])
    weight_stds[-1] *= 0.3
    bias_stds = np.array([0.1 if block.activation == "relu" else 0.5 for block in network.blocks])
    return np.where(source_nodes < 0, bias_stds[block_indices], weight_stds[block_indices])


def initialize_small(objective: Objective, rng: np.random.Generator) -> FloatArray:
    """Draw small normal weights. Skip connections and output biases start at zero."""
    network = objective.network
    block_indices, _, source_nodes = network.map_parameters()
    starts_at_zero = (block_indices == len(network.blocks) - 1) & (source_nodes < network.input_count)
    return rng.standard_normal(len(block_indices)) * (compute_initial_stds(network) * ~starts_at_zero)


def initialize_uniform(objective: Objective, rng: np.random.Generator) -> FloatArray:
    """Draw every weight and bias from [0, 1)."""
    return rng.random(objective.network.parameter_count)


def _initialize_hidden_blocks(
    objective: Objective, parameters: FloatArray, initialize_block: Callable[[Block, FloatArray], WeightsAndBias]
) -> FloatArray:
    """Return `parameters` with those of each hidden block replaced by `initialize_block(block, source_values)`."""
    network = objective.network.with_parameters(parameters)
    blocks, nodes = list(network.blocks), objective.data.inputs
    for index, block in enumerate(blocks[:-1]):
        weights, bias = initialize_block(block, nodes[block.sources])
        blocks[index] = replace(block, weights=weights * block.connection_mask, bias=bias)
        if index < len(blocks) - 2:
            nodes = compute_node_values(Network(len(nodes), (blocks[index],)), nodes)
    return Network(network.input_count, tuple(blocks)).flatten_parameters()


def _fold_scaling(weights: FloatArray, bias: FloatArray, center: FloatArray, scale: FloatArray) -> WeightsAndBias:
    """Convert the weights and bias for (x − center) / scale into those for x."""
    weights = weights / np.where(scale > 1e-6, scale, 1.0)
    return weights, bias - weights @ center


def initialize_proportional(objective: Objective, rng: np.random.Generator) -> FloatArray:
    """With R sources in [0, 1], draw hidden parameters from [0, 1 / (R + 1)), so each preactivation is in [0, 1).

    Sources that exceed [0, 1] are first mapped into it. The output layer's parameters are drawn from [0, 1).
    """

    def initialize_block(block: Block, sources: FloatArray) -> WeightsAndBias:
        low, high = sources.min(1, initial=0), sources.max(1, initial=1)
        return _fold_scaling(block.weights / (len(sources) + 1), block.bias / (len(sources) + 1), low, high - low)

    return _initialize_hidden_blocks(objective, initialize_uniform(objective, rng), initialize_block)


def initialize_nguyen_widrow(objective: Objective, rng: np.random.Generator) -> FloatArray:
    """Distribute the S units' linear regions over the R sources, each mapped to [−1, 1].

    A unit's weights have a random direction and the norm β = 0.7·S^(1/R), and the biases are evenly spaced in ±β.
    """

    def initialize_block(block: Block, sources: FloatArray) -> WeightsAndBias:
        unit_count = block.unit_count
        norm = 0.7 * unit_count ** (1 / max(len(sources), 1)) * (2 if block.activation == "logistic" else 1)
        weights = block.weights * norm / (np.linalg.norm(block.weights, axis=1, keepdims=True) + 1e-30)
        bias = norm * np.linspace(-1, 1, unit_count) * np.sign(weights[:, :1].sum(1)) * (unit_count > 1)
        low, high = sources.min(1), sources.max(1)
        return _fold_scaling(weights, bias, (low + high) / 2, (high - low) / 2)

    return _initialize_hidden_blocks(objective, initialize_uniform(objective, rng) - 0.5, initialize_block)


def initialize_receptive_field(objective: Objective, rng: np.random.Generator) -> FloatArray:
    """Give each unit positive weights from the sources near its center index, and negative ones from those around.

    The profile is (1 − d²)·exp(−d²/2), where the distance d is relative to the spacing of the fields. A little noise
    keeps the units distinct where they outnumber the sources.
    """

    def initialize_block(block: Block, sources: FloatArray) -> WeightsAndBias:
        spacing = len(sources) / block.unit_count
        centers = (np.arange(block.unit_count) + 0.5) * spacing - 0.5
        squared_distances = np.square((np.arange(len(sources)) - centers[:, None]) / max(spacing / 2, 0.7))
        fields = (1 - squared_distances) * np.exp(-squared_distances / 2)
        return 0.7 * fields / np.linalg.norm(fields, axis=1, keepdims=True) + 0.2 * block.weights, block.bias

    return _initialize_hidden_blocks(objective, initialize_small(objective, rng), initialize_block)


def _compute_discrepancy(points: FloatArray) -> float:
    """Return Hickernell's centered L2 discrepancy of points in the unit cube, squared and without its constant term."""
    offsets = np.abs(points - 0.5)
    pair_terms = 1 + (offsets[:, None] + offsets - np.abs(points[:, None] - points)) / 2
    return float(pair_terms.prod(2).mean() - 2 * (1 + offsets / 2 - offsets**2 / 2).prod(1).mean())


def _draw_latin_hypercube(point_count: int, dimension_count: int, rng: np.random.Generator) -> FloatArray:
    levels = rng.permuted(np.tile(np.arange(point_count), (dimension_count, 1)), axis=1).T
    return (levels + rng.uniform(0.25, 0.75, dimension_count)) / point_count


def initialize_uniform_design(objective: Objective, rng: np.random.Generator) -> FloatArray:
    """Treat the units as points, and distribute them evenly over the cube of their weights and bias.

    Of several Latin hypercube designs, the one with the lowest discrepancy is used.
    """

    def initialize_block(block: Block, sources: FloatArray) -> WeightsAndBias:
        point_count, dimension_count = block.unit_count, len(sources) + 1
        design_count = min(MAX_DESIGN_COUNT, MAX_DESIGN_OPERATIONS // (point_count**2 * dimension_count))
        if design_count and dimension_count < MAX_DISCREPANCY_DIMENSIONS:
            designs = (_draw_latin_hypercube(point_count, dimension_count, rng) for _ in range(design_count))
            design = min(designs, key=_compute_discrepancy)
        else:
            design = _draw_latin_hypercube(point_count, dimension_count, rng)
        return (2 * design[:, 1:] - 1) * 1.2 / np.sqrt(dimension_count), 2 * design[:, 0] - 1

    return _initialize_hidden_blocks(objective, initialize_small(objective, rng), initialize_block)
