"""The intermediate representation: a model as five steps, which every writer translates.

1. Each input is a number; a category is its code. A missing value, a sentinel code or an unknown category is NaN. A
   date is its days since 1970-01-01. A time-series model appends its derived features as further inputs.
2. The first nodes are the features: gain · f((input − center) / width) + offset, or `missing` where the input is NaN.
3. Each layer appends nodes: activation(bias + weights · its source nodes).
4. The last layer's nodes are the outputs: center + scale · node, or the softmax that gives each class's probability.
5. A bounded target is clipped, and a circular target is the angle of its sine and cosine outputs.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.encoding import Feature
from structsearch.data.schema import Column
from structsearch.data.targets import Targets
from structsearch.data.timeseries.spec import TARGET_KINDS, DerivedFeature, TimeSeriesSpec
from structsearch.metrics import expand_binary_probabilities
from structsearch.model.model import Model
from structsearch.network.network import Block, Network

FEATURE_CONSTANT_NAMES = ("center", "width", "gain", "offset", "missing")
MIN_SPLIT_CELLS = 1000  # a smaller weight matrix is never split
MAX_SPLIT_FRACTION = 0.7  # of a matrix's cells that its two halves may keep


class UnsupportedModelError(Exception):
    """Raised by a writer whose format cannot represent the model. The message gives the reason."""


class FeatureGroup(NamedTuple):
    """Consecutive features of one kind."""

    kind: str
    start: int  # the first feature's node index
    input_indices: list[int]
    constants: FloatArray  # (features, 5), in the order of FEATURE_CONSTANT_NAMES

    @property
    def stop(self) -> int:
        return self.start + len(self.input_indices)


class Layer(NamedTuple):
    activation: str
    start: int  # the first unit's node index
    sources: IndexArray  # node indices: at least one, in ascending order
    weights: FloatArray  # (units, sources)
    bias: FloatArray

    @property
    def unit_count(self) -> int:
        return len(self.bias)

    @property
    def stop(self) -> int:
        return self.start + self.unit_count

    @property
    def source_ranges(self) -> list[tuple[int, int]]:
        """The sources as half-open ranges of node indices."""
        groups = np.split(self.sources, np.flatnonzero(np.diff(self.sources) > 1) + 1)
        return [(int(group[0]), int(group[-1]) + 1) for group in groups]


@dataclass(frozen=True, eq=False)
class ExportModel:
    model: Model
    name: str  # the output file's stem
    is_float32: bool = False  # applies to the layers; raw values and features are always float64

    @property
    def inputs(self) -> tuple[Column, ...]:
        return self.model.schema.inputs

    @property
    def has_categories(self) -> bool:
        return any(column.categories for column in self.inputs)

    @property
    def targets(self) -> Targets:
        return self.model.schema.targets

    @property
    def series_spec(self) -> TimeSeriesSpec | None:
        return self.model.schema.series_spec

    @property
    def lagged_target_columns(self) -> list[Column]:
        """The targets as input columns, if the model is autoregressive."""
        is_autoregressive = self.series_spec and self.series_spec.horizon
        return [Column(name, self.targets.classes) for name in self.targets.names] if is_autoregressive else []

    @cached_property
    def _column_indices(self) -> list[int]:
        """Indices among the model's columns of all the inputs, and of the derived features that the network reads."""
        return sorted({*range(len(self.inputs)), *self.model.predictor.encoding.columns})

    @cached_property
    def column_names(self) -> list[str]:
        names = self.model.get_column_names()
        return [names[index] for index in self._column_indices]

    @cached_property
    def derived_features(self) -> list[DerivedFeature]:
        """The derived features in use. If one reads a target, its `source` is an output index of step 4."""
        all_features = self.series_spec.derived_features if self.series_spec else ()
        input_count = len(self.inputs)
        features = [all_features[index - input_count] for index in self._column_indices[input_count:]]
        output_offset = self.network.output_count - self.model.predictor.network.output_count
        return [
            feature._replace(source=feature.source + output_offset) if feature.kind in TARGET_KINDS else feature
            for feature in features
        ]

    @property
    def feedback_clips(self) -> list[float]:
        """For each output of step 4, the maximum distance of a fed-back prediction from the last observation."""
        clips = self.series_spec.feedback_clip if self.series_spec else ()
        return np.resize(clips, self.network.output_count).astype(float).tolist()

    @cached_property
    def features(self) -> list[Feature]:
        """The encoding's features, whose `column` is an index into `column_names`."""
        exported_indices = {model_index: index for index, model_index in enumerate(self._column_indices)}
        features = self.model.predictor.encoding.features
        return [feature._replace(column=exported_indices[feature.column]) for feature in features]

    @cached_property
    def feature_groups(self) -> list[FeatureGroup]:
        groups, start = [], 0
        for kind, members in groupby(self.features, lambda feature: feature.kind):
            features = list(members)
            constants = np.array([_get_feature_constants(feature) for feature in features], float)
            groups.append(FeatureGroup(kind, start, [feature.column for feature in features], constants))
            start += len(features)
        return groups

    @cached_property
    def network(self) -> Network:
        """The model's network, with one output for each class."""
        network = self.model.predictor.network
        return _expand_binary_logit(network) if self.targets.classes and network.output_count == 1 else network

    @cached_property
    def layers(self) -> list[Layer]:
        blocks_and_starts = zip(self.network.blocks, self.network.block_starts, strict=False)
        *hidden_layers, output_layer = (_build_layer(block, start) for block, start in blocks_and_starts)
        return [*(part for layer in hidden_layers for part in _split_layer(layer)), output_layer]

    @property
    def result_count(self) -> int:
        """The number of values that step 5 returns for a row: one for each class, or for each numeric target."""
        return len(self.targets.classes or self.targets.names)

    @property
    def decision_weights(self) -> list[float]:
        """One for each class. The predicted class has the highest probability times weight."""
        return list(map(float, self.targets.decision_weights or [1] * self.result_count))

    @property
    def clipped_targets(self) -> list[tuple[int, float | None, float | None]]:
        """The (index, low, high) of each target that step 5 clips; None is unbounded."""
        return [
            (index, low, high)
            for index, (low, high) in enumerate(self.targets.bounds)
            if index not in self.targets.circular_indices and (low, high) != (None, None)
        ]

    @property
    def node_count(self) -> int:
        return self.network.block_starts[-1]

    @property
    def example_row(self) -> FloatArray:
        """The median or mode of each input."""
        return np.array([column.median_or_mode for column in self.inputs], float)

    def make_example_times(self, row_count: int) -> FloatArray:
        """Return `row_count` regular times that end at the last training time."""
        spec = self.series_spec
        return spec.end_time - spec.step * np.arange(row_count)[::-1] if spec else np.arange(float(row_count))

    def compute_results(self, x: FloatArray, targets: FloatArray | None = None) -> FloatArray:
        """Return the reference results of step 5. The rows of a time series are at `make_example_times`.

        `targets`, (rows, result_count), has no missing values; for classification it is one-hot.
        """
        if self.series_spec:
            encoded_targets = np.empty((len(x), 0)) if targets is None else self.targets.encode_values(targets)
            lagged_targets = encoded_targets[:, -self.model.predictor.network.output_count :]
            times = self.make_example_times(len(x))
            x = self.series_spec.compute_columns(times, x, lagged_targets, self._column_indices)
        outputs = self.model.predictor.predict(x, np.float32 if self.is_float32 else np.float64)
        if self.targets.classes:
            return expand_binary_probabilities(outputs)
        return self.targets.restore_predictions(outputs)


def _get_feature_constants(feature: Feature) -> tuple[float, ...]:
    value_if_missing = feature.scale + feature.offset if feature.kind == "gap" else 0
    return feature.center, feature.width, feature.scale, feature.offset, value_if_missing


def _build_layer(block: Block, start: int) -> Layer:
    """Convert `block`, without the sources whose weights are all zero."""
    used_indices = np.flatnonzero(block.weights.any(0))
    if not len(used_indices):
        return Layer(block.activation, start, np.zeros(1, int), np.zeros((block.unit_count, 1)), block.bias)
    used_indices = used_indices[np.argsort(block.sources[used_indices])]
    return Layer(block.activation, start, block.sources[used_indices], block.weights[:, used_indices], block.bias)


def _split_layer(layer: Layer) -> list[Layer]:
    """Halve `layer` while its halves read different sources, as in an embedding, so that few zeros are written."""
    if layer.weights.size < MIN_SPLIT_CELLS or layer.unit_count < 2:
        return [layer]
    middle = layer.unit_count // 2
    halves = [
        _build_layer(
            Block(layer.sources, layer.weights[units], layer.bias[units], layer.activation), layer.start + units.start
        )
        for units in (slice(0, middle), slice(middle, None))
    ]
    if sum(half.weights.size for half in halves) > MAX_SPLIT_FRACTION * layer.weights.size:
        return [layer]
    return [part for half in halves for part in _split_layer(half)]


def _expand_binary_logit(network: Network) -> Network:
    """Replace the single logit z by the two classes' logits 0 and z."""
    blocks = list(network.blocks)
    if blocks[-1].activation != "linear":
        blocks.append(Block(np.array([network.block_starts[-2]]), np.ones((1, 1)), np.zeros(1), "linear"))
    output_block = blocks.pop()
    weights, bias = np.pad(output_block.weights, ((1, 0), (0, 0))), np.append(0.0, output_block.bias)
    return Network(network.input_count, (*blocks, Block(output_block.sources, weights, bias, "linear")))
