"""Sign constraints on the weights that make every output monotone in some inputs, for all input values.

Each node has a sign: 1 if it never decreases as the constrained inputs move in their directions, -1 if it never
increases, and 0 if it does not depend on them. Every activation is non-decreasing. So a unit has the sign s if each of
its weights from a node with the sign t ≠ 0 has the sign s · t or is zero. The outputs must have the sign 1.

Hidden units of both signs give convex and concave shapes, also with relu. Their signs are derived from the present
weights, so the constraints follow a network through pruning, merging and growth.
"""

from dataclasses import replace

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.network.activations import ACTIVATIONS
from structsearch.network.network import Network

type Bounds = tuple[FloatArray, FloatArray]  # the lower and the upper bound of each parameter

INITIAL_UNIT_SIGNS = (1.0, -1.0, 0.0)  # repeated along a layer
MAX_INITIAL_GAIN = 3.0  # of a unit's constrained weights together, relative to that of weights with random signs


def compute_parameter_bounds(network: Network, input_signs: FloatArray) -> Bounds:
    """Return bounds within which `network` is monotone. A hidden unit gets the sign of its signed weights' sum."""
    node_signs, lower_layers, upper_layers = np.asarray(input_signs, float), [], []
    for block in network.blocks:
        source_signs = node_signs[block.sources]
        is_output = block is network.blocks[-1]
        unit_signs = np.ones(block.unit_count) if is_output else np.sign(block.weights @ source_signs)
        weight_signs, is_free = np.outer(unit_signs, source_signs), source_signs == 0
        unbounded = np.full(block.unit_count, np.inf)
        lower_layers.append((np.where(is_free | (weight_signs < 0), -np.inf, 0.0), -unbounded))
        upper_layers.append((np.where(is_free | (weight_signs > 0), np.inf, 0.0), unbounded))
        node_signs = np.append(node_signs, unit_signs)
    return network.pack(lower_layers), network.pack(upper_layers)


def assign_initial_signs(network: Network, input_signs: FloatArray) -> Network:
    """Return the untrained `network` with INITIAL_UNIT_SIGNS in its hidden layers, and the same weight magnitudes.

    The units with the sign 0 give a deep network features of the other inputs that it may read with either sign.
    """
    node_signs, blocks = np.asarray(input_signs, float), []
    for block in network.blocks:
        source_signs, is_output = node_signs[block.sources], block is network.blocks[-1]
        if is_output or ACTIVATIONS[block.activation].is_hidden:
            unit_signs = np.resize(1.0 if is_output else INITIAL_UNIT_SIGNS, block.unit_count)
            gain = min(1.0, MAX_INITIAL_GAIN / max(1, int(np.count_nonzero(source_signs))) ** 0.5)
            signed_weights = gain * np.abs(block.weights) * np.outer(unit_signs, source_signs)
            block = replace(block, weights=np.where(source_signs == 0, block.weights, signed_weights))
        blocks.append(block)
        node_signs = np.append(node_signs, np.sign(block.weights @ source_signs))
    return replace(network, blocks=tuple(blocks))


def project_to_monotone(network: Network, input_signs: FloatArray) -> Network:
    """Return `network` with the weights that violate `compute_parameter_bounds` set to zero."""
    return network.with_parameters(network.flatten_parameters().clip(*compute_parameter_bounds(network, input_signs)))


def is_monotone(network: Network, input_signs: FloatArray) -> bool:
    """Return whether the signs of the weights prove that `network` is monotone."""
    lower, upper = compute_parameter_bounds(network, input_signs)
    parameters = network.flatten_parameters()
    return not ((parameters < lower) | (parameters > upper)).any()
