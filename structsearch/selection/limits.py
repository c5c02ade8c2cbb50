"""The user's limits on the networks that a study returns. Larger networks may still be trained, as teachers."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from structsearch.data.dataset import Dataset
from structsearch.data.timeseries.spec import INPUT_KINDS
from structsearch.fitting.config import CandidateConfig
from structsearch.model.predictor import Predictor

if TYPE_CHECKING:
    from structsearch.settings import Settings

PLAIN_ENCODINGS = ("standard", "range")


def find_source_column(dataset: Dataset, column: int) -> int | None:
    """Return the user's input from which a column of `dataset` comes; None for a feature of time or of the target."""
    derived = dataset.derived_features[column] if dataset.derived_features else None
    if derived is None:
        return column
    return derived.source if derived.kind in INPUT_KINDS else None


def is_plain_config(config: CandidateConfig) -> bool:
    """Whether `config` gives a textbook network: at most one full hidden layer, on scaled inputs."""
    has_extras = config.skip_connections or config.cascade or config.log_target or config.trend_columns
    is_pruned = config.target_parameter_count or config.gradual_pruning_target or config.selected_feature_count
    return len(config.hidden_layer_sizes) <= 1 and config.encoding in PLAIN_ENCODINGS and not (has_extras or is_pruned)


@dataclass(frozen=True)
class SizeLimits:
    max_parameters: float = math.inf
    max_inputs: float = math.inf
    is_plain: bool = False

    @classmethod
    def from_settings(cls, settings: Settings) -> SizeLimits:
        return cls(settings.max_weights or math.inf, settings.max_inputs or math.inf, settings.plain)

    @property
    def is_restrictive(self) -> bool:
        return self != SizeLimits()

    def allows(self, config: CandidateConfig, predictor: Predictor, dataset: Dataset) -> bool:
        inputs = {find_source_column(dataset, column) for column in predictor.encoding.columns} - {None}
        is_small_enough = predictor.network.parameter_count <= self.max_parameters and len(inputs) <= self.max_inputs
        return is_small_enough and (not self.is_plain or is_plain_config(config))
