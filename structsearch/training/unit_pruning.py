"""Deleting and merging linearly dependent hidden units.

If h_j ≈ Σ a_i·h_i + b over the other units of its layer, then h_j can be removed: each unit k that reads it adds
a_i·w_kj to w_ki, and b·w_kj to its bias. A constant unit (all a_i zero) and two correlated units (one a_i) are the
simplest cases. The first unit to remove has the least residual variance times squared outgoing weights.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.network.network import Network
from structsearch.network.propagation import compute_node_values
from structsearch.network.transforms import substitute_unit

MAX_CORRELATION_ROWS = 4000


@dataclass(frozen=True, eq=False)
class UnitDependence:
    """The regression of one hidden unit's output on the other units of its layer. Units are node indices."""

    unit: int
    other_units: IndexArray
    slopes: FloatArray
    offset: float
    removal_cost: float  # residual variance times squared outgoing weights
    output_std: float
    correlations: FloatArray  # with each of `other_units`
    multiple_correlation: float

    def merge_unit(self, network: Network) -> Network:
        """Return `network` with the unit replaced by its regression."""
        return substitute_unit(network, self.unit, self.other_units.tolist(), self.slopes.tolist(), self.offset)


def _regress_cheapest_unit(nodes: FloatArray, units: IndexArray, squared_outgoing_norms: FloatArray) -> UnitDependence:
    covariance = np.cov(nodes[units])
    precision = np.linalg.inv(covariance + (1e-10 * covariance.trace() + 1e-30) * np.eye(len(units)))
    costs = squared_outgoing_norms[units] / precision.diagonal()
    index = int(costs.argmin())
    other_units, slopes = np.delete(units, index), -np.delete(precision[index], index) / precision[index, index]
    stds = np.sqrt(covariance.diagonal()) + 1e-100
    return UnitDependence(
        unit=int(units[index]),
        other_units=other_units,
        slopes=slopes,
        offset=nodes[units[index]].mean() - slopes @ nodes[other_units].mean(1),
        removal_cost=costs[index],
        output_std=float(stds[index]),
        correlations=np.delete(covariance[index] / (stds * stds[index]), index),
        multiple_correlation=math.sqrt(max(0.0, 1 - 1 / (precision[index, index] * stds[index] ** 2))),
    )


def find_dependent_unit(
    network: Network, inputs: FloatArray, blocks: Collection[int] | None = None
) -> UnitDependence | None:
    """Return the unit of `blocks` (default: all hidden ones) that is cheapest to remove; None if each has one unit."""
    nodes = compute_node_values(network, inputs[:, :: 1 + inputs.shape[1] // MAX_CORRELATION_ROWS].astype(np.float64))
    squared_outgoing_norms = np.zeros(len(nodes))
    for block in network.blocks:
        squared_outgoing_norms[block.sources] += np.square(block.weights).sum(0)
    layers = (
        np.arange(network.block_starts[index], network.block_starts[index + 1])
        for index in (range(len(network.blocks) - 1) if blocks is None else blocks)
    )
    dependences = (_regress_cheapest_unit(nodes, units, squared_outgoing_norms) for units in layers if len(units) > 1)
    return min(dependences, key=lambda dependence: dependence.removal_cost, default=None)


def remove_dependent_unit(
    network: Network, inputs: FloatArray, blocks: Collection[int] | None = None
) -> Network | None:
    """Return `network` without the unit that `find_dependent_unit` selects; None if there is no such unit."""
    dependence = find_dependent_unit(network, inputs, blocks)
    return dependence.merge_unit(network) if dependence else None


def prune_units_to(network: Network, inputs: FloatArray, hidden_layer_sizes: tuple[int, ...]) -> Network:
    """Remove dependent units until no layer is wider than in `hidden_layer_sizes`."""
    while oversized_blocks := [
        index for index, size in enumerate(network.hidden_layer_sizes) if size > hidden_layer_sizes[index]
    ]:
        pruned_network = remove_dependent_unit(network, inputs, oversized_blocks)
        assert pruned_network is not None
        network = pruned_network
    return network
