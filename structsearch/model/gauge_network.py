"""Merges the predictors of single gauges into one network, so that every export can write it.

Each gauge has one unit that sums its members. In a table of several series that unit is a ReLU with a gate: it gets
GATE_OFFSET as a bias, which keeps it linear in the rows of its own series, and −GATE_WEIGHT in all other rows.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from structsearch.data.encoding import FEATURE_KINDS, Encoding, Feature
from structsearch.data.gauges import Gauge
from structsearch.model.predictor import ENSEMBLE_STRUCTURE_PREFIX, Predictor, remove_unused_features
from structsearch.network.network import Block, Network

GATE_OFFSET, GATE_WEIGHT = 64.0, 2.0**20  # in standard deviations of the gauge


class GaugeMember(NamedTuple):
    predictor: Predictor
    output_index: int  # of `predictor`
    weight: float


class GaugeBlend(NamedTuple):
    """The gauge's output is `center` + `scale` · (`bias` + `steps` + the weighted sum of the members' outputs)."""

    members: list[GaugeMember]
    bias: float
    center: float
    scale: float
    steps: Predictor | None = None  # of the steps in the gauge's level

    @property
    def terms(self) -> list[GaugeMember]:
        return [*self.members, GaugeMember(self.steps, 0, 1.0)] if self.steps else self.members


def restrict_to_series(predictor: Predictor, series_id_column: int, series_id: float) -> Predictor:
    """Return a predictor for the rows of one series, without the gated units of the others, which are zero there."""
    network = predictor.network
    other_gates = [
        node
        for node, feature in enumerate(predictor.encoding.features)
        if feature == _build_gate(series_id_column, feature.center) and feature.center != series_id
    ]
    *hidden_blocks, output = network.blocks
    closed_nodes = [
        start
        for block, start in zip(hidden_blocks, network.block_starts, strict=False)
        if block.unit_count == 1 and np.isin(block.sources[block.weights[0] == GATE_WEIGHT], other_gates).any()
    ]
    mask = output.connection_mask & ~np.isin(output.sources, closed_nodes)
    network = replace(network, blocks=(*hidden_blocks, replace(output, weights=output.weights * mask, mask=mask)))
    encoding, network = remove_unused_features(predictor.encoding, network)
    return replace(predictor, encoding=encoding, network=network)


def _build_gate(series_id_column: int, series_id: float) -> Feature:
    """Return the feature that is 0 in the rows of the series, and -1 in all others."""
    return Feature(series_id_column, "level", float(series_id), offset=-1.0)


def merge_gauge_predictors(
    blends: Mapping[Gauge, GaugeBlend], output_count: int, series_id_column: int | None
) -> Predictor:
    """Return one predictor of all gauges. A predictor that several gauges use is included once."""
    predictors = list(dict.fromkeys(member.predictor for blend in blends.values() for member in blend.terms))
    gates = {gauge: _build_gate(series_id_column, gauge.series_id) for gauge in blends if series_id_column is not None}
    indicators = {gauge: gate._replace(offset=0.0) for gauge, gate in gates.items()}
    member_features = (feature for predictor in predictors for feature in predictor.encoding.features)
    distinct = dict.fromkeys([*member_features, *gates.values(), *indicators.values()])
    features = tuple(sorted(distinct, key=lambda feature: FEATURE_KINDS.index(feature.kind)))
    feature_nodes = {feature: node for node, feature in enumerate(features)}

    blocks: list[Block] = []
    node_count, output_blocks = len(features), {}
    for predictor in predictors:
        network = predictor.network
        hidden_nodes = range(node_count, node_count + network.block_starts[-2] - network.input_count)
        nodes = np.array([*map(feature_nodes.__getitem__, predictor.encoding.features), *hidden_nodes], int)
        *hidden_blocks, output_blocks[predictor] = (
            replace(block, sources=nodes[block.sources]) for block in network.blocks
        )
        blocks += hidden_blocks
        node_count = hidden_nodes.stop

    output_weights, output_bias = np.zeros((output_count, node_count + len(blends))), np.zeros(output_count)
    for unit_node, (gauge, blend) in enumerate(blends.items(), node_count):
        weights, bias = np.zeros(node_count), blend.bias
        for predictor, output_index, weight in blend.terms:
            block = output_blocks[predictor]
            weights[block.sources] += weight * block.weights[output_index]
            bias += weight * block.bias[output_index]
        if not gates:
            output_weights[gauge.output_index, :node_count] = blend.scale * weights
            output_bias[gauge.output_index] = blend.center + blend.scale * bias
            continue
        weights[feature_nodes[gates[gauge]]] += GATE_WEIGHT
        sources = np.flatnonzero(weights)
        blocks.append(Block(sources, weights[None, sources], np.array([bias + GATE_OFFSET]), "relu"))
        output_weights[gauge.output_index, unit_node] = blend.scale
        output_weights[gauge.output_index, feature_nodes[indicators[gauge]]] = blend.center - blend.scale * GATE_OFFSET

    sources = np.flatnonzero(output_weights.any(0))
    mask = output_weights[:, sources] != 0
    blocks.append(Block(sources, output_weights[:, sources], output_bias, "linear", None if mask.all() else mask))
    encoding, network = remove_unused_features(Encoding(features), Network(len(features), tuple(blocks)))
    member_count = len(predictors) - sum(blend.steps is not None for blend in blends.values())
    if len(predictors) == 1:
        structure = predictors[0].structure
    elif any(len(blend.members) > 1 or blend.members[0].predictor.is_ensemble for blend in blends.values()):
        structure = f"{ENSEMBLE_STRUCTURE_PREFIX}{member_count}"
    else:
        structure = f"{len(encoding)}-{sum(network.hidden_layer_sizes)}-{output_count}+gauges"
    return Predictor(encoding, network, False, structure)
