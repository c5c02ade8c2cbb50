"""Gradual pruning (Zhu and Gupta, 2017): connections are removed during training, on a cubic schedule.

A connection's saliency is w² times the running mean of its squared gradient, which estimates the rise of the loss
without it. A unit that no longer feeds an output has no gradient, so its connections are the next to go.
"""

import numpy as np

from structsearch.network.network import Network
from structsearch.training.trainers.minibatch.stack import NetworkStack

PRUNING_INTERVAL = 10  # steps
PRUNING_END = 0.45  # the fraction of the training by which the target is reached
SQUARED_GRADIENT_DECAY = 0.96
SQUARED_GRADIENT_INTERVAL = 2  # steps


class GradualPruner:
    """Prunes each network of `stack`, whose structure is that of `network`, to `target_count` parameters.

    The bias of a unit without connections is not counted, since it folds into the biases of the unit's readers.
    """

    def __init__(self, stack: NetworkStack, network: Network, target_count: int) -> None:
        self._stack, self._initial_count, self._target_count = stack, network.parameter_count, target_count
        self._squared_gradient = np.zeros_like(stack.parameters)
        _, self._fed_nodes, source_nodes = network.map_parameters()
        self._is_connection = source_nodes >= 0
        self._is_output = np.arange(network.block_starts[-1]) >= network.block_starts[-2]
        self._step_count, self._is_finished = 0, False

    def update(self, progress: float) -> None:
        """Call after each backward pass, with the fraction of the training that is done."""
        if self._is_finished:
            return
        if self._step_count % SQUARED_GRADIENT_INTERVAL == 0:
            self._squared_gradient *= SQUARED_GRADIENT_DECAY
            self._squared_gradient += np.square(self._stack.gradient) + 1e-30
        self._step_count += 1
        self._is_finished = progress >= PRUNING_END
        if self._is_finished or self._step_count % PRUNING_INTERVAL == 0:
            excess = (self._initial_count - self._target_count) * max(1 - progress / PRUNING_END, 0) ** 3
            self._prune(self._target_count + int(excess))

    def _prune(self, parameter_count: int) -> None:
        stack = self._stack
        saliencies = stack.unstack(np.square(stack.parameters) * self._squared_gradient)
        is_removed = np.tile(self._is_connection, (len(saliencies), 1))
        for network_saliencies, is_removed_here in zip(saliencies, is_removed, strict=True):
            ranking = np.flatnonzero(self._is_connection & (network_saliencies > 0))
            ranking = ranking[np.argsort(-network_saliencies[ranking])]
            nodes, first_indices = np.unique(self._fed_nodes[ranking], return_index=True)
            costs = np.ones(len(ranking), int)
            costs[first_indices[~self._is_output[nodes]]] += 1  # a hidden unit's first connection brings its bias
            is_removed_here[ranking[np.cumsum(costs) + self._is_output.sum() <= parameter_count]] = False
        stack.disconnect(is_removed)
