"""The two search spaces that TPE samples, and the mapping between their parameters and configurations.

The parameters' names and order determine the seeded draws. A parameter that is a field of `CandidateConfig` is named by
that field's stored key.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from structsearch.fitting.config import CONFIG_KEYS, CandidateConfig
from structsearch.stored_keys import from_stored_dict
from structsearch.strategies.base import DEFAULT_COMPONENT_COUNT
from structsearch.strategies.config_factory import ConfigFactory

MIN_REGULARIZATION = 0.04  # a lower dropout or noise becomes 0, which is optimal for a table without noise
MAX_BINNED_FEATURES = 12  # second-order networks try bins up to this many features, and projections above it
MIN_MINIBATCH_UNITS, MAX_MINIBATCH_UNITS = 16, 256
MINIBATCH_UNIT_MULTIPLE = 8
MIN_ROWS_PER_BIN = 10
MAX_TOTAL_BINS = 500  # over all columns

type Params = dict[str, Any]


@dataclass(frozen=True)
class NumericDistribution:
    """Log-uniform, or uniform if `low` is 0. The values are integers if `high` is an int."""

    low: float
    high: float

    def to_optuna(self) -> Any:
        from optuna.distributions import FloatDistribution, IntDistribution

        if isinstance(self.high, int):
            return IntDistribution(int(self.low), self.high, log=self.low > 0)
        return FloatDistribution(self.low, self.high, log=self.low > 0)

    def clip(self, value: float) -> float:
        return type(self.high)(min(max(value, self.low), self.high))

    def sample(self, rng: np.random.Generator) -> float:
        value = self.low * (self.high / self.low) ** rng.random() if self.low else self.high * rng.random()
        return round(value) if isinstance(self.high, int) else value


@dataclass(frozen=True)
class CategoricalDistribution:
    choices: tuple[Any, ...]

    def to_optuna(self) -> Any:
        from optuna import distributions

        return distributions.CategoricalDistribution(self.choices)

    def clip(self, value: Any) -> Any:
        """Return `value` if it is a choice, and otherwise the first choice."""
        return value if value in self.choices else self.choices[0]

    def sample(self, rng: np.random.Generator) -> Any:
        return self.choices[rng.integers(len(self.choices))]


type Distributions = dict[str, NumericDistribution | CategoricalDistribution]

BOOLEAN = CategoricalDistribution((False, True))


@dataclass(frozen=True)
class SearchSpace:
    build_distributions: Callable[[ConfigFactory], Distributions]
    make_config: Callable[[ConfigFactory, Params], CandidateConfig | None]
    is_minibatch: bool

    def contains(self, config: CandidateConfig) -> bool:
        is_pruned = config.target_parameter_count or config.initial_layer_sizes
        selects_inputs = config.selected_column_count or config.selected_feature_count
        is_layered = bool(config.hidden_layer_sizes) and not config.cascade
        return is_layered and not (is_pruned or selects_inputs) and config.is_minibatch == self.is_minibatch


def extract_params(config: CandidateConfig) -> Params:
    """Return the parameters of both spaces for `config`. One that is unset or inactive gets a typical value."""
    return config.to_dict() | {
        "units": config.hidden_layer_sizes[0],
        "layers": len(config.hidden_layer_sizes),
        "decay": config.weight_decay or 1.0,
        "rate": config.learning_rate or 0.01,
        "ramps": config.bin_count > 0,
        "bins": config.bin_count or 8,
        "embedding_frequency": config.embedding_frequency or 1.0,
        "projection": "whitened" if config.whiten else "principal" if config.component_count else "none",
        "components": config.component_count or DEFAULT_COMPONENT_COUNT,
    }


def _convert_to_fields(params: Params) -> dict[str, Any]:
    """Return the configuration fields among `params`. Floats are rounded to two digits, which is all that matters."""
    rounded = {name: float(f"{value:.2g}") if isinstance(value, float) else value for name, value in params.items()}
    encoding_fields = {"encoding": "piecewise"} if params.get("ramps") else {"bin_count": 0, "embedding_size": 0}
    return from_stored_dict(rounded, CONFIG_KEYS) | encoding_fields


def _limit_unit_count(factory: ConfigFactory, unit_count: int) -> int:
    """Return `unit_count`, or the size of the widest single layer that `--max-weights` allows if that is lower."""
    max_parameters = factory.settings.max_weights or math.inf
    parameters_per_unit = factory.count_features() + 1 + factory.output_count
    return int(max(1, min(unit_count, (max_parameters - factory.output_count) / parameters_per_unit)))


def _build_log_target_distribution(factory: ConfigFactory) -> CategoricalDistribution:
    return BOOLEAN if factory.is_target_skewed else CategoricalDistribution((False,))


def _build_second_order_distributions(factory: ConfigFactory) -> Distributions:
    max_units = int(np.clip(1.5 * len(factory.dataset) ** 0.4, 12, 64))
    distributions: Distributions = {"units": NumericDistribution(1, _limit_unit_count(factory, max_units))}
    if factory.settings.plain:
        return distributions
    if factory.count_features() > MAX_BINNED_FEATURES:
        distributions["projection"] = CategoricalDistribution(("none", "principal", "whitened"))
        distributions["components"] = NumericDistribution(4, min(64, factory.count_features()))
    else:
        distributions["ramps"] = BOOLEAN
        distributions["bins"] = NumericDistribution(2, 6)
    return distributions | {
        "layers": NumericDistribution(1, 2),
        "direct": BOOLEAN,
        "encoding": CategoricalDistribution(("standard", "compressed")),
        "relevance": CategoricalDistribution((True, False)),
        "decay": NumericDistribution(0.3, 6.0),
        "log_target": _build_log_target_distribution(factory),
    }


def _make_second_order_config(factory: ConfigFactory, params: Params) -> CandidateConfig | None:
    unit_count, layer_count, projection = params["units"], params.get("layers", 1), params.get("projection", "none")
    fields = _convert_to_fields(params) | {"whiten": projection == "whitened"}
    if projection == "none":
        fields["component_count"] = 0
    return factory.make_second_order_config((unit_count, max(2, unit_count // 2))[:layer_count], **fields)


def _build_minibatch_distributions(factory: ConfigFactory) -> Distributions:
    max_units = _limit_unit_count(factory, MAX_MINIBATCH_UNITS)
    distributions: Distributions = {"units": NumericDistribution(min(MIN_MINIBATCH_UNITS, max_units), max_units)}
    if factory.settings.plain:
        return distributions
    max_bins = min(factory.screening_row_count // MIN_ROWS_PER_BIN, MAX_TOTAL_BINS // factory.column_count)
    return distributions | {
        "layers": NumericDistribution(1, 3),
        "ramps": BOOLEAN,
        "bins": NumericDistribution(2, int(np.clip(max_bins, 3, 64))),
        "embedding_size": NumericDistribution(0, 4),
        "embedding_frequency": NumericDistribution(0.3, 12.0),
        "epochs": NumericDistribution(15, 150),
        "rate": NumericDistribution(0.004, 0.04),
        "decay": NumericDistribution(0.02, 1.0),
        "dropout": NumericDistribution(0, 0.4),
        "noise": NumericDistribution(0, 0.2),
        "masking": NumericDistribution(0, 0.25),
        "sparsity": NumericDistribution(0, 0.5),
        "activation": CategoricalDistribution(("relu", "tanh")),
        "log_target": _build_log_target_distribution(factory),
    }


def _make_minibatch_config(factory: ConfigFactory, params: Params) -> CandidateConfig | None:
    if params["units"] < MIN_MINIBATCH_UNITS:
        return None
    fields = _convert_to_fields(params)
    for name in ("dropout", "input_noise", "input_dropout"):
        if name in fields and fields[name] < MIN_REGULARIZATION:
            fields[name] = 0.0
    unit_count = MINIBATCH_UNIT_MULTIPLE * round(params["units"] / MINIBATCH_UNIT_MULTIPLE)
    return factory.make_minibatch_config((unit_count,) * params.get("layers", 1), **fields)


SECOND_ORDER_SPACE = SearchSpace(_build_second_order_distributions, _make_second_order_config, is_minibatch=False)
MINIBATCH_SPACE = SearchSpace(_build_minibatch_distributions, _make_minibatch_config, is_minibatch=True)
