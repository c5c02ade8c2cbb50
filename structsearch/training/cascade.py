"""Cascade-correlation (Fahlman and Lebiere, 1990).

A pool of candidate units, each connected to the inputs and to all earlier units, is trained to maximize

    S = Σ_outputs | Σ_rows (V − mean V)(E − mean E) |

where V is the candidate's value and E the residual. The best unit is frozen, and only the output layer is retrained.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.network.activations import HIDDEN_ACTIVATIONS
from structsearch.network.network import Block, Network, build_layered_network
from structsearch.network.propagation import compute_node_values, compute_outputs
from structsearch.training.loop import TrainingLoop
from structsearch.training.losses import Loss
from structsearch.training.objective import TrainingData
from structsearch.training.options import TrainingOptions

POOL_SIZE = 8
POOL_OPTIONS = TrainingOptions(trainer="rprop", max_epochs=40, learning_rate=0.1, weight_decay=0.002)


def _compute_scores(values: FloatArray, residuals: FloatArray) -> FloatArray:
    """Return S for each candidate unit. `residuals` must be centered."""
    return np.abs(values @ residuals.T).sum(1)


CORRELATION_LOSS = Loss(
    compute_value=lambda values, residuals: -float(_compute_scores(values, residuals).sum()),
    compute_gradient=lambda values, residuals: -np.sign(values @ residuals.T) @ residuals,
    iter_factors=lambda values, residuals: iter(()),
)


def _initialize_pool(
    loop: TrainingLoop, features: FloatArray, residuals: FloatArray, options: TrainingOptions
) -> Block:
    """Return the untrained candidate units.

    The initializer `small` would make them too similar. Any other one initializes them as a hidden layer.
    """
    feature_count = len(features)
    if options.initializer == "small":
        weights = loop.rng.standard_normal((POOL_SIZE, feature_count)) / np.sqrt(feature_count)
        bias = loop.rng.standard_normal(POOL_SIZE)
        return Block(np.arange(feature_count), weights, bias, HIDDEN_ACTIVATIONS[options.activation])
    network = build_layered_network(feature_count, (POOL_SIZE,), len(residuals), options.activation)
    with loop.use_data(TrainingData(features, residuals)) as residual_loop:
        return residual_loop.initialize(network, options).blocks[0]


def _train_next_unit(
    loop: TrainingLoop, features: FloatArray, residuals: FloatArray, options: TrainingOptions
) -> Block:
    """Train a pool of candidate units, and return the one with the highest score."""
    centered = residuals - residuals.mean(1, keepdims=True)
    centered /= np.abs(centered).sum() + 1e-30
    pool = Network(len(features), (_initialize_pool(loop, features, residuals, options),))
    input_signs = loop.training_data.with_frozen_units(features).input_signs
    with loop.use_data(TrainingData(features, centered, input_signs=input_signs)) as pool_loop:
        pool = pool_loop.train(pool, options, CORRELATION_LOSS).network
    best_index = int(_compute_scores(compute_outputs(pool, features), centered).argmax())
    block = pool.blocks[0]
    return replace(block, weights=block.weights[[best_index]], bias=block.bias[[best_index]])


def iter_cascades(loop: TrainingLoop, options: TrainingOptions, activation: str) -> Iterator[Network]:
    """Yield networks of 0, 1, 2, ... frozen units.

    `options` apply to the training of the output layer, and name the pool's initializer and temperature.
    """
    data = loop.training_data
    pool_options = replace(
        POOL_OPTIONS, initializer=options.initializer, activation=activation, temperature=options.temperature
    )
    frozen_units: tuple[Block, ...] = ()
    features = data.inputs  # the inputs, then the frozen units' values
    output_layer = build_layered_network(len(features), (), len(data.targets))
    while True:
        with loop.use_data(data.with_frozen_units(features)) as output_loop:
            output_layer = output_loop.train(output_layer, options).network
        yield Network(len(data.inputs), (*frozen_units, *output_layer.blocks))
        residuals = data.compute_residuals(compute_outputs(output_layer, features))
        unit = _train_next_unit(loop, features, residuals, pool_options)
        frozen_units += (unit,)
        features = compute_node_values(Network(len(features), (unit,)), features)
        output_block = output_layer.blocks[0]
        weights = np.pad(output_block.weights, ((0, 0), (0, 1)))
        output_block = replace(output_block, sources=np.arange(len(features)), weights=weights)
        output_layer = Network(len(features), (output_block,))
