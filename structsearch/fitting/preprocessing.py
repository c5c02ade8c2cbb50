"""What lies between a dataset and a network in training: the encoding, a projection, and transforms of the targets.

After training these are folded into the network, so a predictor knows only an encoding.
"""

from dataclasses import dataclass, replace

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.dataset import Dataset
from structsearch.data.encoding import Encoding
from structsearch.errors import StructSearchError
from structsearch.fitting.category_effects import CategoryEffects
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.detrending import LinearTrend, fit_linear_trend
from structsearch.fitting.log_transform import LogTransform
from structsearch.model.predictor import Predictor, remove_unused_features
from structsearch.network.monotonicity import is_monotone, project_to_monotone
from structsearch.network.network import Network
from structsearch.network.transforms import fold_projection
from structsearch.training.objective import TrainingData

MAX_FIT_ROWS = 4000  # for a projection, a trend or a link


@dataclass(frozen=True, eq=False)
class Preprocessor:
    encoding: Encoding
    category_effects: CategoryEffects | None = None  # applied before the projection
    projection: FloatArray | None = None  # (components, features)
    trend: LinearTrend | None = None
    log_transform: LogTransform | None = None  # applied after the trend is removed

    def refit(self, dataset: Dataset, row_indices: IndexArray) -> Preprocessor:
        """Return the preprocessor for continuing on other rows, which update the category effects and the trend."""
        effects = self.category_effects and CategoryEffects.fit_effects(self.encoding, dataset, row_indices)
        updated = replace(self, category_effects=effects)
        trend = self.trend and updated.fit_trend(self.trend.encoding, dataset, row_indices, self.trend.scale)
        return replace(updated, trend=trend)

    def fit_trend(
        self, encoding: Encoding, dataset: Dataset, row_indices: IndexArray, scale: float | None = None
    ) -> LinearTrend:
        row_indices = _subsample(row_indices)
        network_inputs = self.make_training_data(dataset, row_indices).inputs
        return fit_linear_trend(encoding, dataset.take(row_indices), network_inputs, scale)

    def compute_features(self, x: FloatArray) -> FloatArray:
        """Return the features, (features, rows), that the projection reads."""
        features = self.encoding.apply(x)
        return self.category_effects.reduce_features(features) if self.category_effects else features

    def compute_feature_signs(self, dataset: Dataset) -> FloatArray:
        """Return the monotone sign of each feature that `compute_features` gives."""
        signs = _compute_encoding_signs(self.encoding, dataset)
        return self.category_effects.reduce_features(signs[:, None])[:, 0] if self.category_effects else signs

    def compute_input_signs(self, dataset: Dataset) -> FloatArray | None:
        """Return the monotone sign of each input of the network; None if `dataset` has no monotone column."""
        if not dataset.monotone_signs:
            return None
        signs = self.compute_feature_signs(dataset)
        return signs if self.projection is None else self.projection @ signs

    def detrend_targets(self, dataset: Dataset, row_indices: IndexArray) -> FloatArray:
        y = dataset.y[row_indices]
        return self.trend.remove(dataset.x[row_indices], y) if self.trend else y

    def make_training_data(self, dataset: Dataset, row_indices: IndexArray, is_minibatch: bool = False) -> TrainingData:
        """With `is_minibatch` the inputs are float32 and row-major, as those trainers read them, to spare a copy."""
        dtype = np.float32 if is_minibatch else np.float64
        if self.projection is None:
            inputs = self.encoding.apply(dataset.x[row_indices], dtype, is_minibatch)
        else:
            inputs = (self.projection @ self.compute_features(dataset.x[row_indices])).astype(dtype)
        targets = np.ascontiguousarray(self.detrend_targets(dataset, row_indices).T)
        if self.log_transform:
            targets = self.log_transform.apply(targets)
        data = TrainingData.from_partial_targets(inputs, targets, dataset.is_classification)
        metric, weights = dataset.metric, dataset.get_weights(row_indices)
        if self.log_transform:  # an error of the logarithm is relative already
            metric = replace(metric, compute_training_weights=None)
        if (cell_weights := metric.compute_cell_weights(dataset.y[row_indices], weights)) is not None:
            data = data.with_weights(np.ascontiguousarray(cell_weights.T))
        return replace(data, input_signs=self.compute_input_signs(dataset), default_loss=metric.training_loss)

    def make_predictor(
        self, config: CandidateConfig, network: Network, dataset: Dataset, row_indices: IndexArray
    ) -> Predictor:
        """Fold the preprocessing into `network`, which was trained on the rows `row_indices` of `dataset`."""
        if (input_signs := self.compute_input_signs(dataset)) is not None:
            network = project_to_monotone(network, input_signs)  # merging units can violate the signs
        if self.log_transform:
            row_indices = _subsample(row_indices)
            inputs = self.make_training_data(dataset, row_indices).inputs
            # The absolute loss fits the median, which the logarithm preserves. A mean needs a correction.
            y = None if dataset.metric.training_loss == "absolute" else self.detrend_targets(dataset, row_indices)
            network = self.log_transform.append_inverse(network, inputs, y, dataset.get_weights(row_indices))
        if self.projection is not None:
            network = fold_projection(network, self.projection)
        if self.category_effects:
            network = self.category_effects.prepend_blocks(network)
        encoding, network = remove_unused_features(self.encoding, network)
        if self.trend:
            encoding, network = self.trend.restore(encoding, network)
        if dataset.monotone_signs and not is_monotone(network, _compute_encoding_signs(encoding, dataset)):
            raise StructSearchError("the signs of its weights violate --monotone")
        return Predictor(encoding, network, dataset.is_classification, _describe_structure(config, network))


def fit_preprocessor(config: CandidateConfig, dataset: Dataset, row_indices: IndexArray) -> Preprocessor:
    """Fit the preprocessing that `config` asks for on the training rows `row_indices`."""
    statistics = dataset.column_statistics
    preprocessor = Preprocessor(Encoding.from_statistics(statistics, config.encoding, config.bin_count, config.columns))
    if config.component_count:
        effects = CategoryEffects.fit_effects(preprocessor.encoding, dataset, row_indices)
        preprocessor = replace(preprocessor, category_effects=effects)
        features = preprocessor.compute_features(dataset.x[_subsample(row_indices)])
        projection = _fit_projection(features, preprocessor.compute_feature_signs(dataset), config)
        preprocessor = replace(preprocessor, projection=projection)
    if config.trend_columns:
        trend_encoding = Encoding.from_statistics(statistics, "standard", columns=config.trend_columns)
        preprocessor = replace(preprocessor, trend=preprocessor.fit_trend(trend_encoding, dataset, row_indices))
    if config.log_target:
        transform = LogTransform.from_targets(preprocessor.detrend_targets(dataset, row_indices))
        preprocessor = replace(preprocessor, log_transform=transform)
    return preprocessor


def _subsample(row_indices: IndexArray) -> IndexArray:
    return row_indices[:: 1 + len(row_indices) // MAX_FIT_ROWS]


def _compute_encoding_signs(encoding: Encoding, dataset: Dataset) -> FloatArray:
    """Every feature of a numeric column is non-decreasing in it, except the indicator of a missing value."""
    column_signs = dataset.monotone_signs or (0,) * dataset.x.shape[1]
    return np.array([column_signs[feature.column] * (feature.kind != "gap") for feature in encoding.features], float)


def _fit_projection(features: FloatArray, signs: FloatArray, config: CandidateConfig) -> FloatArray:
    """Return the principal axes of the unconstrained features, then a row that passes on each monotone feature."""
    if not signs.any():
        return _compute_principal_axes(features, config.component_count, config.whiten)
    is_free = signs == 0
    passing_rows = (np.flatnonzero(signs)[:, None] == np.arange(len(signs))).astype(float)
    if not is_free.any():
        return passing_rows
    free_axes = _compute_principal_axes(features[is_free], config.component_count, config.whiten)
    axes = np.zeros((len(free_axes), len(signs)))
    axes[:, is_free] = free_axes
    return np.vstack([axes, passing_rows])


def _compute_principal_axes(features: FloatArray, component_count: int, whiten: bool) -> FloatArray:
    """Return a matrix, (components, features), whose rows are the leading principal axes."""
    centered = features - features.mean(1, keepdims=True)
    if len(centered) <= centered.shape[1]:
        variances, axes = np.linalg.eigh(centered @ centered.T)
    else:
        variances, scores = np.linalg.eigh(centered.T @ centered)
        axes = centered @ scores / np.sqrt(np.maximum(variances, 1e-300))
    rank = int((variances > 1e-12 * variances.max()).sum())
    leading = np.argsort(-variances)[: max(1, min(component_count, rank))]
    stds = np.sqrt(np.maximum(variances[leading], 1e-30) / centered.shape[1])
    return axes[:, leading].T / (stds[:, None] if whiten else np.sqrt(np.mean(stds**2)))


def _describe_structure(config: CandidateConfig, network: Network) -> str:
    """Return the structure as users see it, such as 8-9-1+direct."""
    sizes = network.hidden_layer_sizes
    layers = [f"{len(sizes)}x1"] if config.cascade and sizes else map(str, sizes)
    suffixes = {
        "+cascade": config.cascade and sizes,
        "+direct": (config.skip_connections or config.trend_columns) and sizes and not config.cascade,
        "+embedding": config.embedding_size and sizes and network.blocks[0].activation == "linear",
        "+sparse": config.target_parameter_count or config.gradual_pruning_target,
        "+quadratic": any(block.activation == "square" for block in network.blocks),
        "+log": config.log_target,
    }
    shape = "-".join([str(network.input_count), *layers, str(network.output_count)])
    return shape + "".join(suffix for suffix, applies in suffixes.items() if applies)
