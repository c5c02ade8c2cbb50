"""Builds candidate configurations that satisfy the user's settings, the memory limits and the budget."""

import copy
import math
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from structsearch.data.dataset import Dataset
from structsearch.data.encoding import Encoding, compute_skewness
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.cost_model import estimate_fit_cost
from structsearch.fitting.timeseries.stepwise_selection import SeriesFeatureSelection, select_series_features
from structsearch.network.embedding import build_embedded_network, build_embedding
from structsearch.network.network import Network, build_layered_network
from structsearch.training.cost import MAX_SECOND_ORDER_PARAMETERS
from structsearch.training.options import choose_minibatch_learning_rate
from structsearch.training.trainers import TRAINERS

if TYPE_CHECKING:
    from structsearch.settings import Settings

SECOND_ORDER_CONFIG = CandidateConfig(trainer="bayes", max_epochs=60, tolerance=2e-3)
MINIBATCH_CONFIG = CandidateConfig(
    trainer="soap", activation="relu", encoding="compressed", max_epochs=60, learning_rate=0.02, weight_decay=0.1
)
# For a second-order configuration that exceeds the budget.
MINIBATCH_FALLBACK_FIELDS: dict[str, Any] = {
    "trainer": "soap",
    "max_epochs": 60,
    "tolerance": 0.0,
    "learning_rate": 0.03,
    "weight_decay": 0.1,
    "max_samples_seen": 0,
}

# Fractions of the search's budget that cross-validating one candidate may cost.
DEFAULT_BUDGET_FRACTION = 0.06
LARGE_BUDGET_FRACTION = 0.3  # for a candidate on which a strategy depends, or one derived from the best trial

LOG_TARGET_PARAMETER_COUNT = 2  # that inverting the logarithm adds to a network
MIN_LOG_TARGET_SKEWNESS = 1.0
MAX_SKEWNESS_ROWS = 50_000
MAX_FEATURE_CELLS = 50_000_000  # features times rows, in the piecewise-linear encoding
MAX_EMBEDDING_CELLS = 3_200_000
BIN_REDUCTION_FACTOR = 0.75
BATCH_SIZE_FACTOR = 3  # on the square root of the row count
MIN_BATCH_SIZE, MAX_BATCH_SIZE = 32, 1024

# Limits on shortening mini-batch training.
MIN_SCREENING_EPOCHS = 12
MIN_CV_EPOCHS = 2
MIN_MINIBATCH_STEPS = 150
SUFFICIENT_EPOCHS = 20  # so many are accepted even if they have fewer than MIN_MINIBATCH_STEPS

# Limits on shortening full-batch and second-order training.
MAX_TINY_PROBLEM_PARAMETERS = 200  # a full-batch trainer, which the user chose, is never rejected on a tiny problem
TINY_PROBLEM_ROW_LIMIT = 5000
TINY_PROBLEM_EPOCH_DIVISOR = 3
MIN_EPOCH_FRACTION = 0.5
MIN_SUBSAMPLE_ROWS = 3000
MIN_SUBSAMPLE_ROWS_PER_PARAMETER = 12
SUBSAMPLE_COST_FRACTION = 0.7  # the rest is for the final epochs on all rows
MAX_SUBSAMPLED_CV_COST_RATIO = 1.3
MAX_SUBSAMPLED_SCREENING_COST_RATIO = 0.4


@dataclass(eq=False)
class ConfigFactory:
    dataset: Dataset
    settings: Settings
    screening_row_count: int  # the training rows of the screening split
    fold_row_counts: tuple[int, ...]  # the training rows of each fold
    budget: float  # for the whole search, in nominal seconds
    stack_size: int = 1  # the typical number of folds that are trained at once
    is_single_split: bool = False  # the screening replaces the cross-validation
    _encodings: dict[object, Encoding] = field(default_factory=dict, init=False)

    def with_settings(self, **changes: Any) -> ConfigFactory:
        """Return a factory for other settings, which shares the caches of this one."""
        factory = copy.copy(self)
        factory.settings = self.settings.model_copy(update=changes)
        return factory

    @property
    def column_count(self) -> int:
        return self.dataset.x.shape[1]

    @property
    def output_count(self) -> int:
        return self.dataset.y.shape[1]

    @cached_property
    def is_target_skewed(self) -> bool:
        """Whether `log_target` is worth trying."""
        if self.dataset.is_classification or self.output_count != 1:
            return False
        return compute_skewness(self.dataset.y[:MAX_SKEWNESS_ROWS]) > MIN_LOG_TARGET_SKEWNESS

    @cached_property
    def batch_size(self) -> int:
        power_of_two = 2 ** round(math.log2(BATCH_SIZE_FACTOR * math.sqrt(self.fold_row_counts[0])))
        return int(np.clip(power_of_two, MIN_BATCH_SIZE, MAX_BATCH_SIZE))

    @cached_property
    def linear_selection(self) -> SeriesFeatureSelection:
        """The features of a time series that stepwise linear regression selects."""
        return select_series_features(self.dataset)

    def apply_linear_selection(self, config: CandidateConfig) -> CandidateConfig:
        """For a time series, give a configuration without `columns` those of `linear_selection`."""
        if self.dataset.derived_features and config.columns is None:
            selection = self.linear_selection
            if config.trainer == "bayes" and config.weight_decay is None and selection.has_few_effective_samples:
                config = replace(config, weight_decay=selection.compute_weight_decay())  # rows are autocorrelated
            config = replace(config, columns=selection.default_columns, trend_columns=selection.trend_columns)
        if config.trend_columns and (self.settings.plain or self.settings.max_weights):  # a trend adds skip connections
            columns = tuple(sorted({*(config.columns or ()), *config.trend_columns}))
            config = replace(config, columns=columns, trend_columns=())
        return config

    def _get_encoding(self, config: CandidateConfig) -> Encoding:
        config = self.apply_linear_selection(config)
        bin_count = config.bin_count if config.encoding == "piecewise" else 0
        key = bin_count, config.columns
        if key not in self._encodings:
            name = "piecewise" if bin_count else "standard"
            statistics = self.dataset.column_statistics
            self._encodings[key] = Encoding.from_statistics(statistics, name, config.bin_count, config.columns)
        return self._encodings[key]

    def count_features(self, config: CandidateConfig = SECOND_ORDER_CONFIG) -> int:
        """Return the number of encoded features, before any selection or projection."""
        return len(self._get_encoding(config))

    def build_network(self, config: CandidateConfig, input_count: int | None = None) -> Network:
        """Return the largest network that fitting `config` can give."""
        feature_count = self.count_features(config)
        if config.embedding_size and not input_count and (ramp_groups := self._get_encoding(config).find_ramp_groups()):
            embedding = build_embedding(ramp_groups, config.embedding_size)
            return build_embedded_network(
                embedding, feature_count, config.hidden_layer_sizes, self.output_count, config.activation
            )
        return build_layered_network(
            input_count or min(feature_count, config.selected_feature_count or feature_count),
            config.initial_layer_sizes or config.hidden_layer_sizes,
            self.output_count,
            config.activation,
            skip_connections=config.skip_connections,
            cascade=config.cascade,
        )

    def build_trained_network(self, config: CandidateConfig) -> Network:
        """As `build_network`, but with the principal components as inputs if `config` trains on those."""
        return self.build_network(config, min(self.count_features(config), config.component_count))

    def estimate_screening_cost(self, config: CandidateConfig) -> float:
        network, feature_count = self.build_trained_network(config), self.count_features(config)
        return estimate_fit_cost(config, network, feature_count, self.screening_row_count)

    def estimate_cv_cost(self, config: CandidateConfig) -> float:
        """Return the cost of fitting `config` on all folds."""
        network, feature_count = self.build_trained_network(config), self.count_features(config)
        fold_cost = estimate_fit_cost(config, network, feature_count, self.fold_row_counts[0], self.stack_size)
        return len(self.fold_row_counts) * fold_cost

    def make_second_order_config(
        self, hidden_layer_sizes: tuple[int, ...], budget_fraction: float = DEFAULT_BUDGET_FRACTION, **fields: Any
    ) -> CandidateConfig | None:
        """Return `adapt_config` of SECOND_ORDER_CONFIG with these layers and `fields`."""
        config = replace(SECOND_ORDER_CONFIG, hidden_layer_sizes=hidden_layer_sizes, **fields)
        return self.adapt_config(config, budget_fraction)

    def make_minibatch_config(
        self, hidden_layer_sizes: tuple[int, ...], budget_fraction: float = DEFAULT_BUDGET_FRACTION, **fields: Any
    ) -> CandidateConfig | None:
        """Return `adapt_config` of MINIBATCH_CONFIG with these layers and `fields`."""
        config = replace(MINIBATCH_CONFIG, hidden_layer_sizes=hidden_layer_sizes, batch_size=self.batch_size, **fields)
        return self.adapt_config(config, budget_fraction)

    def adapt_config(
        self, config: CandidateConfig, budget_fraction: float = DEFAULT_BUDGET_FRACTION
    ) -> CandidateConfig | None:
        """Return the nearest allowed configuration whose cross-validation fits `budget_fraction`, or None."""
        config = self._reduce_bins_to_memory(self.apply_user_overrides(config))
        if not self.is_allowed(config):
            return None
        max_cost = budget_fraction * self.budget
        reduced_config = self._reduce_to_budget(config, max_cost)
        if reduced_config is None and not config.is_minibatch and not self.settings.trainer:
            fallback_config = replace(config, batch_size=self.batch_size, **MINIBATCH_FALLBACK_FIELDS)
            return self._reduce_to_budget(fallback_config, max_cost)
        return reduced_config

    def apply_user_overrides(self, config: CandidateConfig) -> CandidateConfig:
        """Return `config` with the values that the user's settings fix."""
        settings, config = self.settings, self.apply_linear_selection(config)
        if settings.trainer and settings.trainer != config.trainer:
            trainer = TRAINERS[settings.trainer]
            if trainer.kind != TRAINERS[config.trainer].kind:
                config = replace(
                    config,
                    max_epochs=trainer.default_epochs,
                    tolerance=SECOND_ORDER_CONFIG.tolerance if trainer.kind == "second-order" else 0.0,
                    batch_size=self.batch_size,
                    max_samples_seen=0,
                )
            is_minibatch = trainer.kind == "mini-batch"
            learning_rate = choose_minibatch_learning_rate(config.hidden_layer_sizes) if is_minibatch else None
            config = replace(config, learning_rate=learning_rate, weight_decay=None)
        if settings.plain:
            config = replace(
                config,
                skip_connections=False,
                encoding="range" if config.encoding == "range" else "standard",
                bin_count=0,
                log_target=False,
                target_parameter_count=0,
                selected_feature_count=0,
            )
        if settings.max_inputs and settings.max_inputs < len(config.columns or range(self.column_count)):
            column_count = min(config.selected_column_count or settings.max_inputs, settings.max_inputs)
            config = replace(config, selected_column_count=column_count, selected_feature_count=0, component_count=0)
        if set(settings.config_overrides) - {"activation", "loss"}:  # an embedding has its own initializer and trainers
            config = replace(config, embedding_size=0)
        return replace(config, **settings.config_overrides)

    def count_parameters(self, config: CandidateConfig) -> int:
        """Return the most parameters that a model fitted from `config` can have."""
        input_count = None
        if config.selected_column_count and not config.embedding_size:
            feature_counts = Counter(feature.column for feature in self._get_encoding(config).features)
            input_count = sum(count for _, count in feature_counts.most_common(config.selected_column_count))
        return self.build_network(config, input_count).parameter_count + LOG_TARGET_PARAMETER_COUNT * config.log_target

    def is_allowed(self, config: CandidateConfig) -> bool:
        """Return whether the structure satisfies `--plain` and `--max-weights`."""
        if self.settings.plain and (len(config.hidden_layer_sizes) > 1 or config.cascade):
            return False
        return self.settings.max_weights is None or self.count_parameters(config) <= self.settings.max_weights

    def _reduce_bins_to_memory(self, config: CandidateConfig) -> CandidateConfig:
        """Use fewer bins, or none, until a worker's feature matrix has at most MAX_FEATURE_CELLS.

        An embedding is held as a dense matrix, which grows with the square of the columns, so its size is limited.
        """
        if config.embedding_size:
            max_size = MAX_EMBEDDING_CELLS // max(self.column_count * self.count_features(config), 1)
            config = replace(config, embedding_size=min(config.embedding_size, max_size))
        while config.bin_count and self.count_features(config) * len(self.dataset) > MAX_FEATURE_CELLS:
            bin_count = int(BIN_REDUCTION_FACTOR * config.bin_count)
            if bin_count <= 1:
                return replace(config, bin_count=0, encoding="compressed")
            config = replace(config, bin_count=bin_count)
        return config

    def _reduce_to_budget(self, config: CandidateConfig, max_cost: float) -> CandidateConfig | None:
        """Fit the cross-validation into `max_cost` with fewer epochs or a subsample, or return None."""
        parameter_count, row_count = self.build_trained_network(config).parameter_count, self.fold_row_counts[0]
        trainer = TRAINERS[config.trainer]
        if trainer.kind == "second-order" and parameter_count > MAX_SECOND_ORDER_PARAMETERS:
            return None
        cost = self.estimate_cv_cost(config)
        if cost <= max_cost:
            return config
        affordable_epochs = config.max_epochs * max_cost / cost
        if trainer.kind == "mini-batch":
            return _shorten_minibatch_training(config, affordable_epochs, row_count)
        is_tiny_problem = parameter_count <= MAX_TINY_PROBLEM_PARAMETERS and row_count < TINY_PROBLEM_ROW_LIMIT
        if trainer.kind == "full-batch" and is_tiny_problem:
            min_epochs = config.max_epochs // TINY_PROBLEM_EPOCH_DIVISOR
            return replace(config, max_epochs=max(int(affordable_epochs), min_epochs))
        min_subsample_rows = max(MIN_SUBSAMPLE_ROWS, MIN_SUBSAMPLE_ROWS_PER_PARAMETER * parameter_count)
        if min_subsample_rows < row_count / 2:
            subsample_rows = max(min_subsample_rows, int(SUBSAMPLE_COST_FRACTION * row_count * max_cost / cost))
            config = replace(config, max_samples_seen=config.max_epochs * subsample_rows)
            is_affordable = (
                self.estimate_cv_cost(config) <= MAX_SUBSAMPLED_CV_COST_RATIO * max_cost
                and self.estimate_screening_cost(config) <= MAX_SUBSAMPLED_SCREENING_COST_RATIO * max_cost
            )
            return config if is_affordable else None
        if affordable_epochs >= MIN_EPOCH_FRACTION * min(config.max_epochs, trainer.default_epochs):
            return replace(config, max_epochs=int(affordable_epochs))
        return None


def _shorten_minibatch_training(
    config: CandidateConfig, affordable_epochs: float, fold_row_count: int
) -> CandidateConfig | None:
    """Limit `config` to `affordable_epochs` on a fold's rows. Return None if those are too few to train."""
    samples_seen = affordable_epochs * fold_row_count
    min_samples_seen = min(MIN_MINIBATCH_STEPS * config.batch_size, SUFFICIENT_EPOCHS * fold_row_count)
    if affordable_epochs < MIN_CV_EPOCHS or samples_seen < min_samples_seen:
        return None
    if affordable_epochs < MIN_SCREENING_EPOCHS:
        return replace(config, max_epochs=MIN_SCREENING_EPOCHS, max_samples_seen=int(samples_seen))
    return replace(config, max_epochs=int(affordable_epochs), max_samples_seen=0)
