"""Coordinate descent: updates one parameter at a time, and recomputes only its unit and the nodes downstream.

Each parameter takes a one-dimensional Gauss-Newton step, which is accepted if the objective falls. An epoch visits
every parameter once, from the output layer backward.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.training.objective import Objective
from structsearch.training.options import TrainingOptions
from structsearch.training.trainers.base import Step

# For each block after a unit: its weights from that unit, and from each block in between.
type DownstreamWeights = list[list[FloatArray]]


class BlockUpdate(NamedTuple):
    """New preactivations and values of some units of one block."""

    block_index: int
    units: slice
    preactivations: FloatArray
    values: FloatArray


def _propagate_changes(weights: list[FloatArray], changes: list[FloatArray]) -> FloatArray:
    """Return the change of a block's preactivations, from the changes of one unit and of the blocks in between."""
    total = weights[0] * changes[0]
    for block_weights, change in zip(weights[1:], changes[1:], strict=True):
        total += block_weights @ change
    return total


class IncrementalForwardPass:
    """Every unit's preactivation and value, in the objective's dtype, updated as single parameters change."""

    def __init__(self, objective: Objective, parameters: FloatArray) -> None:
        network, self.propagator = objective.network, objective.propagator
        self.layers = network.unpack(parameters.astype(objective.dtype))
        self.nodes = self.propagator.allocate_nodes(objective.data.inputs, objective.dtype)
        self.targets: FloatArray = objective.data.targets.astype(objective.dtype)
        self.outputs = self.propagator.forward(self.layers, self.nodes)
        self.preactivations = [
            weights @ self.nodes[sources] + bias[:, None]
            for (weights, bias), sources in zip(self.layers, self.propagator.source_indices, strict=True)
        ]
        self.values = [self.nodes[node_slice] for node_slice in self.propagator.unit_slices]

    def collect_downstream_weights(self, block_index: int, unit_index: int) -> DownstreamWeights:
        network, node_slices = self.propagator.network, self.propagator.unit_slices
        node_index = node_slices[block_index].start + unit_index
        downstream: DownstreamWeights = []
        for later_index in range(block_index + 1, len(self.layers)):
            shape = network.blocks[later_index].unit_count, network.block_starts[later_index]
            dense = np.zeros(shape, self.nodes.dtype)
            dense[:, self.propagator.source_indices[later_index]] = self.layers[later_index][0]
            intermediate_weights = (dense[:, node_slice] for node_slice in node_slices[block_index + 1 : later_index])
            downstream.append([dense[:, node_index : node_index + 1], *intermediate_weights])
        return downstream

    def differentiate_outputs(self, block_index: int, unit_index: int, downstream: DownstreamWeights) -> FloatArray:
        """Return the derivative of the outputs with respect to the unit's preactivation, in forward mode."""
        activations, unit_values = self.propagator.activations, self.values[block_index][unit_index : unit_index + 1]
        unit_slopes = activations[block_index].compute_slope(unit_values)
        tangents = [np.broadcast_to(unit_slopes, unit_values.shape).astype(unit_values.dtype)]
        for later_index, weights in enumerate(downstream, block_index + 1):
            slopes = activations[later_index].compute_slope(self.values[later_index])
            tangents.append(_propagate_changes(weights, tangents) * slopes)
        if downstream:
            return tangents[-1]
        derivatives = np.zeros_like(self.outputs)
        derivatives[unit_index] = tangents[0]
        return derivatives

    def evaluate_shift(
        self, block_index: int, unit_index: int, downstream: DownstreamWeights, shift: FloatArray
    ) -> tuple[list[BlockUpdate], FloatArray]:
        """Return the updates and the outputs that adding `shift` to the unit's preactivation would give."""
        units = slice(unit_index, unit_index + 1)
        updates = [self._make_update(block_index, units, self.preactivations[block_index][units] + shift)]
        changes: list[FloatArray] = []
        for later_index, weights in enumerate(downstream, block_index + 1):
            previous = updates[-1]
            changes.append(previous.values - self.values[previous.block_index][previous.units])
            preactivations = self.preactivations[later_index] + _propagate_changes(weights, changes)
            updates.append(self._make_update(later_index, slice(None), preactivations))
        if downstream:
            return updates, updates[-1].values
        outputs = self.outputs.copy()
        outputs[units] = updates[0].values
        return updates, outputs

    def _make_update(self, block_index: int, units: slice, preactivations: FloatArray) -> BlockUpdate:
        values = preactivations.copy()
        self.propagator.activations[block_index].apply(values)
        return BlockUpdate(block_index, units, preactivations, values)

    def apply_updates(self, updates: list[BlockUpdate]) -> None:
        for block_index, units, preactivations, values in updates:
            self.preactivations[block_index][units], self.values[block_index][units] = preactivations, values


def _optimize_unit(
    state: IncrementalForwardPass, objective: Objective, block_index: int, unit_index: int, weight_decay: float
) -> None:
    """Update each of the unit's weights, and then its bias."""
    loss, targets, block = objective.weighted_loss, state.targets, objective.network.blocks[block_index]
    downstream = state.collect_downstream_weights(block_index, unit_index)
    derivatives = state.differentiate_outputs(block_index, unit_index, downstream)
    factors = loss.iter_factors(state.outputs, targets)
    projections = ((seed * derivatives).sum(0) for seed, _ in factors)
    row_curvatures = np.asarray(sum(projection**2 for projection in projections))
    damping = weight_decay + 1e-4 * len(derivatives[0])  # limits the step of a saturated unit
    weights, bias = state.layers[block_index]
    # For each parameter: its array, its index there, and the values that it multiplies.
    coordinates: list[tuple[FloatArray, int, FloatArray]] = [
        (weights[unit_index], column, state.nodes[block.sources[column]])
        for column in np.flatnonzero(block.connection_mask[unit_index]).tolist()
    ]
    coordinates.append((bias, unit_index, np.ones_like(derivatives[0])))
    loss_value, row_gradients = loss.compute_value(state.outputs, targets), None
    for array, index, source_values in coordinates:
        if row_gradients is None:
            row_gradients = np.einsum("or,or->r", loss.compute_gradient(state.outputs, targets), derivatives)
        parameter = float(array[index])
        gradient = float(row_gradients @ source_values) + weight_decay * parameter
        full_step = -gradient / (float(row_curvatures @ np.square(source_values)) + damping)
        for step in (full_step, full_step / 4):
            updates, outputs = state.evaluate_shift(block_index, unit_index, downstream, step * source_values)
            new_loss_value = loss.compute_value(outputs, targets)
            if new_loss_value + weight_decay * step * (parameter + step / 2) < loss_value:
                state.apply_updates(updates)
                array[index] += step
                loss_value, row_gradients = new_loss_value, None
                break


def run_coordinate_descent(
    objective: Objective, parameters: FloatArray, options: TrainingOptions, rng: np.random.Generator
) -> Iterator[Step]:
    network = objective.network
    while True:
        state = IncrementalForwardPass(objective, parameters)  # recomputed, so that rounding errors do not accumulate
        previous_parameters = network.pack(state.layers)
        for block_index in reversed(range(len(network.blocks))):
            for unit_index in range(network.blocks[block_index].unit_count):
                objective.check_deadline()
                _optimize_unit(state, objective, block_index, unit_index, options.weight_decay or 0.0)
        parameters = network.pack(state.layers)
        if not np.array_equal(previous_parameters, parameters):
            yield Step(parameters)
        elif not objective.switch_to_float64():
            return
