"""The subgraph of a network that a diagram shows: the nodes with the largest outgoing weights, and their edges."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.feature_names import build_column_names
from structsearch.data.schema import Schema
from structsearch.fitting.config import CandidateConfig
from structsearch.model.predictor import Predictor
from structsearch.network.activations import ACTIVATIONS
from structsearch.network.network import Block, Network

MAX_LAYER_NODES = 20
TRUNCATED_LAYER_NODES = 14  # drawn of a layer with more than MAX_LAYER_NODES
MAX_PRUNED_EDGES = 40


class DiagramLayer(NamedTuple):
    node_indices: IndexArray  # into the diagram's matrices
    size: int  # including the nodes that are not drawn
    activation: str
    pruned_unit_count: int = 0
    is_embedding: bool = False


@dataclass(frozen=True, eq=False)
class NetworkDiagram:
    """An input node is a column, not an encoded feature. The matrices have shape (destination node, source node)."""

    layers: list[DiagramLayer]  # from the inputs to the outputs
    input_names: list[str]
    output_names: list[str]
    unused_input_names: list[str]
    weights: FloatArray  # for a column with several features, the norm of their weights
    has_signed_weights: BoolArray  # (nodes,): False where the outgoing weights are norms
    is_connected: BoolArray
    is_pruned: BoolArray  # all False if `is_sparse`
    is_sparse: bool = False  # the pruned edges are so many that they would hide the others


def _select_nodes(squared_norms: FloatArray) -> IndexArray:
    node_count = len(squared_norms) if len(squared_norms) <= MAX_LAYER_NODES else TRUNCATED_LAYER_NODES
    return np.sort(np.argsort(-squared_norms, kind="stable")[:node_count])


def _is_embedding(network: Network, block: Block) -> bool:
    """The mask of an embedding assigns its units to columns, and is not a result of pruning."""
    return block is network.blocks[0] and len(network.blocks) > 2 and block.activation == "linear"


def _collect_incoming_edges(
    network: Network, units_by_block: list[IndexArray]
) -> tuple[FloatArray, BoolArray, BoolArray]:
    """Return the weights, connected edges and pruned edges, each with shape (selected units, all nodes)."""
    shape = sum(map(len, units_by_block)), network.block_starts[-1]
    weights, is_connected, is_pruned = np.zeros(shape), np.zeros(shape, bool), np.zeros(shape, bool)
    row_offsets = np.cumsum([0, *map(len, units_by_block)])
    for block, unit_indices, row_offset in zip(network.blocks, units_by_block, row_offsets, strict=False):
        cells = np.ix_(row_offset + np.arange(len(unit_indices)), block.sources)
        connection_mask = block.connection_mask[unit_indices]
        weights[cells] = block.weights[unit_indices]
        is_connected[cells], is_pruned[cells] = connection_mask, ~connection_mask & (not _is_embedding(network, block))
    return weights, is_connected, is_pruned


def _count_pruned_units(network: Network, config: CandidateConfig | None) -> list[int]:
    """Return the number of units that pruning removed from each block."""
    if not config or len(config.hidden_layer_sizes) != len(network.hidden_layer_sizes):
        return [0] * len(network.blocks)
    initial_sizes = iter(config.initial_layer_sizes or config.hidden_layer_sizes)
    return [
        max(next(initial_sizes, 0) - block.unit_count, 0) if ACTIVATIONS[block.activation].is_hidden else 0
        for block in network.blocks
    ]


def _list_output_names(schema: Schema) -> list[str]:
    targets = schema.targets
    if targets.classes and targets.output_count == 1:
        return [f"{targets.names[0]} = {targets.classes[1]}"]
    return list(targets.classes or targets.output_names)


def build_network_diagram(predictor: Predictor, schema: Schema, config: CandidateConfig | None) -> NetworkDiagram:
    network, column_names = predictor.network, build_column_names(schema)
    feature_nodes = slice(network.input_count)
    squared_norms = np.zeros(network.block_starts[-1])  # of each node's outgoing weights
    for block in network.blocks:
        squared_norms[block.sources] += np.square(block.weights).sum(0)
    used_columns, column_by_feature = np.unique(
        [feature.column for feature in predictor.encoding.features], return_inverse=True
    )
    drawn_columns = _select_nodes(np.bincount(column_by_feature, squared_norms[feature_nodes]).astype(float))
    units_by_block = [
        _select_nodes(squared_norms[start : start + block.unit_count])
        for block, start in zip(network.blocks, network.block_starts, strict=False)
    ]
    unit_nodes = np.concatenate(
        [start + unit_indices for start, unit_indices in zip(network.block_starts, units_by_block, strict=False)]
    )
    weights, is_connected, is_pruned = _collect_incoming_edges(network, units_by_block)

    # The edges from all features of a column are merged into one.
    membership = (column_by_feature[:, None] == drawn_columns) * 1.0  # (features, drawn columns)
    has_one_feature = membership.sum(0) == 1
    feature_weights = weights[:, feature_nodes]
    column_weights = np.where(has_one_feature, feature_weights @ membership, np.sqrt(feature_weights**2 @ membership))
    is_column_connected = is_connected[:, feature_nodes] @ membership > 0
    is_column_pruned = (is_pruned[:, feature_nodes] @ membership > 0) & ~is_column_connected

    def build_square_matrix(column_edges: np.ndarray, node_edges: np.ndarray) -> np.ndarray:
        return np.pad(np.hstack([column_edges, node_edges[:, unit_nodes]]), ((len(drawn_columns), 0), (0, 0)))

    input_nodes, *nodes_by_block = np.split(
        np.arange(len(drawn_columns) + len(unit_nodes)), np.cumsum([len(drawn_columns), *map(len, units_by_block[:-1])])
    )
    layers = [DiagramLayer(input_nodes, len(used_columns), "")]
    for nodes, block, pruned_count in zip(
        nodes_by_block, network.blocks, _count_pruned_units(network, config), strict=True
    ):
        layers.append(
            DiagramLayer(nodes, block.unit_count, block.activation, pruned_count, _is_embedding(network, block))
        )
    is_pruned = build_square_matrix(is_column_pruned, is_pruned)
    is_sparse = bool(is_pruned.sum() > MAX_PRUNED_EDGES)
    unused_columns = np.setdiff1d(np.arange(len(column_names)), used_columns)
    return NetworkDiagram(
        layers=layers,
        input_names=[column_names[index] for index in used_columns[drawn_columns]],
        output_names=[_list_output_names(schema)[index] for index in units_by_block[-1]],
        unused_input_names=[] if schema.series_spec else [column_names[index] for index in unused_columns],
        weights=build_square_matrix(column_weights, weights),
        has_signed_weights=np.append(has_one_feature, np.ones(len(unit_nodes), bool)),
        is_connected=build_square_matrix(is_column_connected, is_connected),
        is_pruned=is_pruned & (not is_sparse),
        is_sparse=is_sparse,
    )
