"""Learned piecewise-linear embeddings (Gorishniy and others, 2022), as the first block of an ordinary network.

Each embedded column has a few linear units that read only that column's features: its scaled value and its ramps. So a
unit is a learned piecewise-linear function of one column, at the price of one weight for each segment.
"""

from dataclasses import replace

import numpy as np

from structsearch.array_types import IndexArray
from structsearch.network.network import Block, Network, build_layered_network

COSINE_COUNT, COSINE_AMPLITUDE = 4, 0.35


def build_embedding(feature_groups: list[IndexArray], size: int) -> Block:
    """Return a block of `size` units for each column, of which the first passes on the column's scaled value.

    Each of `feature_groups` has the index of a column's scaled value, then the ascending indices of its ramps.
    """
    sources = np.sort(np.concatenate(feature_groups))
    weights = np.zeros((len(feature_groups) * size, len(sources)))
    mask = np.zeros(weights.shape, bool)
    for index, group in enumerate(feature_groups):
        columns = np.searchsorted(sources, group)
        mask[index * size : (index + 1) * size, columns] = True
        weights[index * size, columns[0]] = 1.0
    return Block(sources, weights, np.zeros(len(weights)), "linear", mask)


def randomize_embedding(embedding: Block, frequency: float, rng: np.random.Generator) -> Block:
    """Add to each unit a sum of random cosines of its column's quantile.

    `frequency` is the standard deviation of their frequencies, in cycles over the column's range. High frequencies let
    a network resolve fine detail early in its training.
    """
    weights = embedding.weights.copy()
    for unit_weights, is_connected in zip(weights, embedding.connection_mask, strict=True):
        ramps = np.flatnonzero(is_connected)[1:]
        frequencies, phases = frequency * rng.standard_normal((COSINE_COUNT, 1)), rng.random((COSINE_COUNT, 1))
        cosines = np.cos(2 * np.pi * (frequencies * np.linspace(0, 1, len(ramps) + 1) + phases))
        unit_weights[ramps] = np.diff(COSINE_AMPLITUDE * cosines.sum(0))
    return replace(embedding, weights=weights)


def build_embedded_network(
    embedding: Block, input_count: int, hidden_layer_sizes: tuple[int, ...], output_count: int, activation: str
) -> Network:
    """Return `embedding`, followed by layers with zero weights that read it and the inputs that it does not read."""
    passed_nodes = np.setdiff1d(np.arange(input_count), embedding.sources)
    layers = build_layered_network(
        len(passed_nodes) + embedding.unit_count, hidden_layer_sizes, output_count, activation
    )
    nodes = np.append(passed_nodes, input_count + np.arange(layers.block_starts[-1] - len(passed_nodes)))
    return Network(input_count, (embedding, *(replace(block, sources=nodes[block.sources]) for block in layers.blocks)))
