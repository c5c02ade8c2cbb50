"""A network's outputs for coalitions of column groups, without building or encoding the mixed rows.

A node is separable if it depends on one group only, as features and embeddings do. Each other unit's preactivation is
then a sum of one term for each group, plus what it reads from other joint units. The terms are computed once for a
row, and a coalition takes each of them from either the explained row or the background row.
"""

from typing import NamedTuple

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.metrics import compute_probabilities
from structsearch.model.predictor import Predictor
from structsearch.network.activations import ACTIVATIONS
from structsearch.network.network import Block
from structsearch.network.propagation import compute_node_values

JOINT = -2  # the group of a node in a block that is not separable


class _JointBlock(NamedTuple):
    term_slice: slice | None  # of the terms' first axis; None if it reads no separable node
    connections: list[tuple[int, FloatArray]]  # each earlier joint block that it reads, with weights (units, sources)
    bias: FloatArray
    activation: str


def _find_unit_groups(block: Block, node_groups: IndexArray) -> IndexArray:
    """Return each unit's group, which is -1 for a constant; or JOINT for all units, if any reads several groups."""
    source_groups, mask = node_groups[block.sources], block.connection_mask
    unit_groups = np.where(mask, source_groups, -1).max(1, initial=-1)
    return np.full_like(unit_groups, JOINT) if (mask & (source_groups != unit_groups[:, None])).any() else unit_groups


class CoalitionNetwork:
    """`column_groups` has each column's group, numbered from 0; or -1 for a column that is in every coalition."""

    def __init__(self, predictor: Predictor, column_groups: IndexArray, dtype: type) -> None:
        self.predictor, self.column_groups, self.dtype = predictor, column_groups, dtype
        self.group_count = int(column_groups.max(initial=-1)) + 1
        network = predictor.network
        node_groups = column_groups[[feature.column for feature in predictor.encoding.features]]
        self.blocks: list[_JointBlock] = []
        joint_starts: list[int] = []
        term_blocks, term_count = [], 0
        for block, start in zip(network.blocks, network.block_starts, strict=False):
            unit_groups = _find_unit_groups(block, node_groups)
            if block is network.blocks[-1]:
                unit_groups[:] = JOINT
            node_groups = np.append(node_groups, unit_groups)
            if JOINT not in unit_groups:
                continue
            is_joint, term_slice = node_groups[block.sources] == JOINT, None
            if not (is_joint.any() and is_joint.all()):
                term_slice = slice(term_count, term_count := term_count + block.unit_count)
                term_blocks.append((term_slice, block))
            connections = []
            source_blocks = np.where(is_joint, np.searchsorted(joint_starts, block.sources, "right") - 1, -1)
            for index in np.unique(source_blocks[is_joint]).tolist():
                is_read = source_blocks == index
                weights: FloatArray = np.zeros((block.unit_count, len(self.blocks[index].bias)), dtype)
                weights[:, block.sources[is_read] - joint_starts[index]] = block.weights[:, is_read]
                connections.append((index, weights))
            self.blocks.append(
                _JointBlock(term_slice, connections, block.bias[:, None].astype(dtype), block.activation)
            )
            joint_starts.append(start)
        term_weights = np.zeros((len(node_groups), term_count))
        for term_slice, block in term_blocks:
            term_weights[block.sources, term_slice] = block.weights.T
        group_nodes = [np.flatnonzero(node_groups == group) for group in (*range(self.group_count), -1)]
        self._group_weights = [(nodes, term_weights[nodes].T) for nodes in group_nodes]
        self.max_width = max(len(block.bias) for block in self.blocks)

    def compute_terms(self, x: FloatArray) -> FloatArray:
        """Return (units, groups + 1, rows). The last term is that of the columns that are in every coalition."""
        nodes = compute_node_values(self.predictor.network, self.predictor.encoding.apply(x))
        return np.stack([weights @ nodes[indices] for indices, weights in self._group_weights], 1, dtype=self.dtype)

    def predict_coalitions(
        self, coalitions: BoolArray, background_terms: FloatArray, row_terms: FloatArray
    ) -> FloatArray:
        """Return what `Predictor.predict` would, for each background row, each of its `coalitions` and each row.

        `coalitions` has the shape (background rows, coalitions, groups).
        """
        selectors = np.concatenate([coalitions, np.ones((*coalitions.shape[:2], 1))], axis=2, dtype=self.dtype)
        background_terms = background_terms[:, :-1].swapaxes(1, 2)[..., None]  # (units, background rows, groups, 1)
        values: list[FloatArray] = []
        for term_slice, connections, bias, activation in self.blocks:
            parts = (weights @ values[index] for index, weights in connections)
            if term_slice is None:
                sums = next(parts)
                sums += bias
            else:
                own_terms, other_terms = row_terms[term_slice, None], background_terms[term_slice]
                changes: FloatArray = np.empty((len(bias), len(selectors), *row_terms.shape[1:]), self.dtype)
                np.subtract(own_terms[:, :, :-1], other_terms, out=changes[:, :, :-1])
                changes[:, :, -1] = own_terms[:, :, -1] + other_terms.sum(2) + bias[:, None]
                sums = (selectors @ changes).reshape(len(bias), -1)
            for part in parts:
                sums += part
            ACTIVATIONS[activation].apply(sums)
            values.append(sums)
        outputs = values[-1].T.astype(np.float64)
        return compute_probabilities(outputs) if self.predictor.is_classification else outputs
