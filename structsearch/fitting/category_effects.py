"""Reduces each categorical column with many categories to its effect on the targets.

Principal components of one-hot features say nothing about the target, and a small network has no weights to spare for
every category in every unit. So the network reads one number per category and output: its mean residual, shrunk by
empirical Bayes. The effects are fitted by backfitting against the proxy model of the other columns, and become a
block of linear units in the trained network.
"""

from dataclasses import dataclass, replace

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.dataset import Dataset
from structsearch.data.encoding import Encoding
from structsearch.data.proxy_model import predict_out_of_sample
from structsearch.network.network import Block, Network

MIN_CATEGORY_COUNT = 40
MAX_EFFECT_OUTPUTS = 8
MAX_FIT_ROWS = 100_000
PROXY_ROUND_COUNT = 2
SWEEP_COUNT = 3  # over the categorical columns, between two fits of the proxy model


def _estimate_effects(codes: IndexArray, residuals: FloatArray, category_count: int) -> FloatArray:
    """The shrunken mean of `residuals`, (rows, outputs), for each code, as (categories, outputs)."""
    centered = residuals - residuals.mean(0)
    counts = np.bincount(codes, minlength=category_count)[:, None]
    sums = np.column_stack([np.bincount(codes, output, category_count) for output in centered.T])
    seen_count, between_squares = np.count_nonzero(counts), (sums**2 / np.maximum(counts, 1)).sum(0)
    noise_variance = np.maximum((centered**2).sum(0) - between_squares, 0) / max(len(codes) - seen_count, 1)
    effect_variance = np.maximum(between_squares - seen_count * noise_variance, 0) / len(codes)
    return sums * effect_variance / (counts * effect_variance + noise_variance + 1e-300)


def _backfit_effects(dataset: Dataset, columns: list[int], other_columns: list[int]) -> list[FloatArray]:
    """For each of `columns`, (categories + 1, outputs); the last category stands for a missing value."""
    category_counts = [
        0 if statistics.category_fractions is None else len(statistics.category_fractions)
        for statistics in dataset.column_statistics
    ]
    y = np.nan_to_num(dataset.y[:, :MAX_EFFECT_OUTPUTS])
    codes = [np.nan_to_num(dataset.x[:, column], nan=category_counts[column]).astype(int) for column in columns]
    effects: list[FloatArray] = [np.zeros((category_counts[column] + 1, y.shape[1])) for column in columns]
    residuals, other_fit = y.copy(), np.zeros_like(y)
    for round_index in range(1 + PROXY_ROUND_COUNT * bool(other_columns)):
        if round_index:
            residuals += other_fit
            other_counts = [category_counts[column] for column in other_columns]
            other_fit = predict_out_of_sample(dataset.x[:, other_columns], residuals, other_counts)
            residuals -= other_fit
        for index in list(range(len(columns))) * SWEEP_COUNT:
            residuals += effects[index][codes[index]]
            effects[index] = _estimate_effects(codes[index], residuals, len(effects[index]))
            residuals -= effects[index][codes[index]]
    return effects


@dataclass(frozen=True, eq=False)
class CategoryEffects:
    """Maps the features of an encoding to those that are passed through, followed by the effects."""

    passed_indices: IndexArray
    blocks: tuple[Block, ...]  # for each column, the linear units that give its effects

    @classmethod
    def fit_effects(cls, encoding: Encoding, dataset: Dataset, rows: IndexArray) -> CategoryEffects | None:
        """Fit on the training `rows`. None if no column of `encoding` has MIN_CATEGORY_COUNT categories."""
        features = encoding.features
        feature_columns = np.array([feature.column if feature.kind == "level" else -1 for feature in features], int)
        columns = np.flatnonzero(np.bincount(feature_columns[feature_columns >= 0]) >= MIN_CATEGORY_COUNT).tolist()
        if not columns:
            return None
        training = dataset.take(rows[:: 1 + len(rows) // MAX_FIT_ROWS])
        effects = _backfit_effects(training, columns, sorted(set(encoding.columns) - set(columns)))
        blocks = []
        for column, category_effects in zip(columns, effects, strict=True):
            sources = np.flatnonzero(feature_columns == column)
            weights = np.array(
                [category_effects[int(features[index].center)] / features[index].scale for index in sources]
            )
            blocks.append(Block(sources, weights.T.copy(), np.zeros(weights.shape[1]), "linear"))
        return cls(np.flatnonzero(~np.isin(feature_columns, columns)), tuple(blocks))

    def reduce_features(self, features: FloatArray) -> FloatArray:
        """The network's inputs from `features`; both are (features, rows)."""
        effects = [block.weights @ features[block.sources] for block in self.blocks]
        return np.vstack([features[self.passed_indices], *effects])

    def prepend_blocks(self, network: Network) -> Network:
        """The network that reads the encoding's features, given one that reads the result of `reduce_features`."""
        passed_count = len(self.passed_indices)
        feature_count = passed_count + sum(len(block.sources) for block in self.blocks)
        nodes = np.append(self.passed_indices, feature_count + np.arange(network.block_starts[-1] - passed_count))
        renumbered = (replace(block, sources=nodes[block.sources]) for block in network.blocks)
        return Network(feature_count, (*self.blocks, *renumbered))
