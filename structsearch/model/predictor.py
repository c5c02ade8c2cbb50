"""An encoding with its network: from raw columns to scaled values or probabilities, with NumPy alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.encoding import FEATURE_KINDS, Encoding, Feature
from structsearch.metrics import compute_probabilities
from structsearch.model.inference import Inference
from structsearch.network.activations import ACTIVATIONS
from structsearch.network.network import Block, Network
from structsearch.network.transforms import find_feeding_nodes, keep_nodes, merge_networks
from structsearch.stored_keys import SerializedDict

ENSEMBLE_STRUCTURE_PREFIX = "committee of "  # the only stored record that a network is an ensemble


@dataclass(frozen=True, eq=False)
class Predictor:
    encoding: Encoding
    network: Network
    is_classification: bool
    structure: str  # as displayed to users, such as 8-9-1+direct

    @property
    def is_ensemble(self) -> bool:
        return self.structure.startswith(ENSEMBLE_STRUCTURE_PREFIX)

    @cached_property
    def _inference_by_dtype(self) -> dict[type, Inference]:
        return {}

    def predict(self, x: FloatArray, dtype: type = np.float64) -> FloatArray:
        """Return scaled values or probabilities, (rows, outputs), for the raw `x`, (rows, columns)."""
        if dtype not in self._inference_by_dtype:
            self._inference_by_dtype[dtype] = Inference(self.encoding, self.network, dtype)
        outputs = self._inference_by_dtype[dtype].compute_outputs(x)
        return compute_probabilities(outputs) if self.is_classification else outputs

    def validate(self, column_count: int, output_count: int) -> None:
        """Raise ValueError unless the encoding and the network are consistent, and match the two counts."""
        for feature in self.encoding.features:
            if not (feature.kind in FEATURE_KINDS and 0 <= feature.column < column_count and feature.width):
                raise ValueError("a feature has an invalid kind, column index or width")
        for block, start in zip(self.network.blocks, self.network.block_starts, strict=False):
            if block.activation not in ACTIVATIONS or ((block.sources < 0) | (block.sources >= start)).any():
                raise ValueError("a block of units has an invalid activation or source index")
        if self.network.output_count != output_count:
            raise ValueError("the network's output count does not match the targets")

    def to_dict(self) -> SerializedDict:
        return {
            "structure": self.structure,
            "logits": self.is_classification,
            "features": [list(feature) for feature in self.encoding.features],
            "blocks": list(map(_serialize_block, self.network.blocks)),
        }

    @classmethod
    def from_dict(cls, document: SerializedDict) -> Predictor:
        encoding = Encoding(tuple(Feature(*feature) for feature in document["features"]))
        network = Network(len(encoding), tuple(map(_parse_block, document["blocks"])))
        return cls(encoding, network, document["logits"], document["structure"])


def _serialize_block(block: Block) -> SerializedDict:
    """A block with a mask stores the flat indices of its connections, and their weights alone."""
    document = {"sources": block.sources, "bias": block.bias, "activation": block.activation, "mask": None}
    if block.mask is None:
        return document | {"weights": block.weights}
    return document | {"weights": block.weights[block.mask], "connections": np.flatnonzero(block.mask)}


def _parse_block(document: SerializedDict) -> Block:
    sources, bias = np.array(document["sources"], int), np.array(document["bias"], float)
    shape, weights = (len(bias), len(sources)), np.array(document["weights"], float)
    if "connections" in document:
        mask, dense_weights = np.zeros(shape, bool), np.zeros(shape)
        mask.flat[np.array(document["connections"], int)] = True
        dense_weights[mask] = weights
        return Block(sources, dense_weights, bias, document["activation"], mask)
    dense_mask = None if document["mask"] is None else np.array(document["mask"], bool).reshape(shape)  # of format 1
    return Block(sources, weights.reshape(shape), bias, document["activation"], dense_mask)


def remove_unused_features(encoding: Encoding, network: Network) -> tuple[Encoding, Network]:
    """Drop the features and units that have no path to an output, unless no feature would remain."""
    is_used = find_feeding_nodes(network)
    if is_used.all() or not is_used[: network.input_count].any():
        return encoding, network
    features = tuple(feature for feature, keep in zip(encoding.features, is_used, strict=False) if keep)
    return Encoding(features), keep_nodes(network, is_used)


def build_ensemble(members: Sequence[Predictor], ensemble_weights: Sequence[float]) -> Predictor:
    """Return the weighted mean of `members` as one network over the union of their features. It averages logits."""
    if len(members) == 1:
        return members[0]
    distinct_features = dict.fromkeys(feature for member in members for feature in member.encoding.features)
    features = tuple(sorted(distinct_features, key=lambda feature: FEATURE_KINDS.index(feature.kind)))
    indices = {feature: index for index, feature in enumerate(features)}
    input_indices = [np.array([indices[feature] for feature in member.encoding.features], int) for member in members]
    network = merge_networks([member.network for member in members], ensemble_weights, input_indices, len(features))
    structure = f"{ENSEMBLE_STRUCTURE_PREFIX}{len(members)}"
    return Predictor(Encoding(features), network, members[0].is_classification, structure)
