"""The saliency of a trained network's weights and inputs, and pruning by it."""

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.network.network import Network
from structsearch.network.propagation import Propagator
from structsearch.network.transforms import find_feeding_nodes, keep_nodes, keep_weights
from structsearch.training.objective import Objective

MAX_CONTRIBUTION_ROWS = 4000


def prune_weights(objective: Objective, parameter_count: int) -> Network:
    """Prune the objective's network to `parameter_count` by Optimal Brain Surgeon (Hassibi and Stork).

    With H the curvature, the weight with the lowest w² / (H⁻¹)_ii is removed, and the others are updated to compensate.
    Units that no longer reach an output are removed too.
    """
    network = objective.network
    parameters = network.flatten_parameters()
    lower = np.tril(objective.compute_normal_equations(parameters)[0])
    # The first term exceeds the rounding error of a curvature summed in float32, so the matrix stays positive definite.
    ridge = 3e-7 * lower.trace() + objective.compute_loss(parameters) / objective.data.targets.size + 1e-12
    inverse = np.linalg.inv(lower + np.tril(lower, -1).T + ridge * np.eye(len(lower)))
    is_connection = network.map_parameters()[2] >= 0
    keep_mask = np.ones(len(parameters), bool)
    removal_count = max(0, min(len(parameters) - parameter_count, int(is_connection.sum()) - 1))
    variances = inverse.diagonal().copy()
    downdates = np.zeros((removal_count, len(parameters)))  # the current H⁻¹ is inverse − downdatesᵀ·downdates
    for step in range(removal_count):
        saliencies = np.where(keep_mask & is_connection, parameters**2 / np.where(keep_mask, variances, 1), np.inf)
        index = int(saliencies.argmin())
        column = inverse[index] - downdates[:step, index] @ downdates[:step]
        pivot = column[index]
        parameters = parameters - column * (parameters[index] / pivot)
        downdates[step] = column / np.sqrt(pivot)
        variances -= downdates[step] ** 2
        keep_mask[index] = False
    network = keep_weights(network.with_parameters(parameters), keep_mask)
    is_input = np.arange(network.block_starts[-1]) < network.input_count
    return keep_nodes(network, find_feeding_nodes(network) | is_input)


def compute_contributions(
    network: Network, inputs: FloatArray, group_indices: IndexArray, rng: np.random.Generator
) -> FloatArray:
    """Return, for each group of inputs, the mean square of Σ centered input × the outputs' derivative by that input.

    `group_indices` gives each input's group. Several outputs are summed with random signs.
    """
    inputs = inputs[:, :: 1 + inputs.shape[1] // MAX_CONTRIBUTION_ROWS]
    propagator, layers = Propagator(network), network.unpack(network.flatten_parameters())
    nodes = propagator.allocate_nodes(inputs, np.float64)
    seed = rng.choice([-1.0, 1.0], propagator.forward(layers, nodes).shape)
    derivatives = np.zeros_like(nodes)
    for block, delta in zip(network.blocks, propagator.backward(layers, nodes, seed), strict=True):
        derivatives[block.sources] += block.weights.T @ delta
    contributions = np.zeros((group_indices.max() + 1, inputs.shape[1]))
    centered_inputs = inputs - inputs.mean(1, keepdims=True)
    np.add.at(contributions, group_indices, derivatives[: network.input_count] * centered_inputs)
    return np.square(contributions).mean(1)
