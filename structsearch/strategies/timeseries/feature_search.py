"""The strategy `history`: a random search over a time series' lags, moving averages, Fourier terms and trends.

Neighboring rows are autocorrelated, so the effective sample size is far below the row count. Networks on few columns
with strong weight decay do best, and slow moving averages are a risk, since a network can infer the date from them. The
first candidates are fixed; later ones are new samples, or mutations of a top-ranked trial's parameters.

Where the inputs explain the target well, lagged targets predict poorly several steps ahead. So some candidates omit
them.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from structsearch.data.timeseries.spec import TREND_KINDS
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.timeseries.gp_selection import TOP_INPUT_COUNT, take_fastest_averages
from structsearch.fitting.timeseries.stepwise_selection import SeriesFeatureSelection
from structsearch.strategies.base import ProposalContext
from structsearch.strategies.config_factory import ConfigFactory
from structsearch.strategies.task import Task

# The keys of SEARCH_SPACE, plus "inputs" and "trends", which are lists of column indices. It is stored as the trial
# attribute "plan", and sampled in key order, so neither the keys nor their order may change.
type FeatureSetParams = dict[str, Any]

EXPLORATION_PROBABILITY = 0.35  # that a later candidate is a new sample rather than a mutation
FEW_SAMPLES_EXPLORATION_PROBABILITY = 0.9
EXOGENOUS_ONLY_PROBABILITY = 0.25  # that a new sample omits the lagged targets, if there are any
TREND_PROBABILITY = 0.7  # that a new sample has the trends that linear regression selected
UNRANKED_INPUT_PROBABILITY = 0.7  # that a new sample has a given input, if no input is ranked
INPUT_REMOVAL_PROBABILITY = 0.4  # that an input mutation is drawn from the inputs in use
MAX_PARENT_COUNT = 10
MAX_CONSECUTIVE_REJECTIONS = 30  # of duplicate or empty candidates
MAX_COLUMNS = 60  # with more, a proxy model selects among them
MAX_SECOND_ORDER_UNITS = 32  # a network with more hidden units is trained on mini-batches
SECOND_ORDER_EPOCHS, MINIBATCH_EPOCHS = 40, 30

SEARCH_SPACE: dict[str, tuple[Any, ...]] = {
    "chosen": (False, True),  # also read the columns that stepwise regression selected
    "lags": (0, 0, 0, 1, 3, 6, 12),  # the lag count of each input
    "memory": (0.0, 0.3, 0.5, 0.6, 0.6, 0.7, 0.7, 0.8, 1.0),  # the half-life fraction; see take_fastest_averages
    "stride": (1, 2),  # through the half-lives
    "harmonics": (0, 0, 1, 1, 2, 3, 6),
    "changes": (1, 2, 3, 5, 8, 20),  # the count of lagged differences of each target
    "level": (False, True),  # whether hidden units also read the latest target value
    "hidden": ((), (2,), (3,), (3,), (5,), (5,), (8,), (12,), (6, 3), (64, 64), (64, 64)),  # hidden layer sizes
    "caution": (0.0, 0.3, 0.45, 0.6, 0.6, 0.75, 0.9),  # the regularization exponent; see compute_weight_decay
    "direct": (False, False, True),  # skip connections
    "relevance": (False, True),  # automatic relevance determination
    "encoding": ("compressed", "compressed", "standard"),
    "log": (False, True),  # log-transform a skewed target
}
# With few effective samples, a diverse ensemble generalizes better than a finely selected feature set.
FEW_SAMPLES_SEARCH_SPACE: dict[str, tuple[Any, ...]] = {
    "chosen": (False,),
    "lags": (0, 0, 0, 0, 0, 1, 3),
    "stride": (1, 1, 2),
    "harmonics": (0, 0, 1, 1, 2),
    "hidden": ((3,), (3,), (4,), (5,), (6, 3), (64,), (64,), (48, 48), (48, 48)),
    "caution": (0.45, 0.6, 0.6, 0.75),
    "relevance": (False, False, False, True),
}
DEFAULT_PARAMS: FeatureSetParams = {
    "chosen": False,
    "lags": 0,
    "memory": 0.7,
    "stride": 1,
    "harmonics": 1,
    "changes": 3,
    "level": True,
    "hidden": (4,),
    "caution": 0.6,
    "direct": False,
    "relevance": False,
    "encoding": "compressed",
    "log": False,
}


class FeatureSetSampler:
    """Samples and mutates FeatureSetParams around one feature selection, and turns them into configurations."""

    def __init__(self, factory: ConfigFactory, selection: SeriesFeatureSelection, rng: np.random.Generator) -> None:
        self.factory, self.selection, self.rng = factory, selection, rng
        self.features, statistics = factory.dataset.derived_features, factory.dataset.column_statistics
        self.input_columns = [column for column, feature in enumerate(self.features) if feature is None]
        self.categorical_columns = [
            column for column in self.input_columns if statistics[column].category_fractions is not None
        ]
        self.candidate_trend_columns = [column for kind in TREND_KINDS for column in self._find_columns(kind)]
        self.trend_columns = [column for column in selection.trend_columns if column in self.candidate_trend_columns]
        self.latest_target_columns = self._find_columns("past") if selection is factory.linear_selection else []
        self.ranked_inputs = list(selection.ranked_inputs)
        self.search_space = SEARCH_SPACE
        if selection.has_few_effective_samples:
            fraction, default_fraction = selection.half_life_fraction, DEFAULT_PARAMS["memory"]
            fractions = (*[fraction] * 3, round(fraction - 0.1, 1), *[default_fraction] * 2)
            self.search_space = SEARCH_SPACE | FEW_SAMPLES_SEARCH_SPACE | {"memory": fractions}

    def _find_columns(self, kind: str, source: int | None = None) -> list[int]:
        return [
            column
            for column, feature in enumerate(self.features)
            if feature and feature.kind == kind and source in (None, feature.source)
        ]

    def _choose[T](self, choices: Sequence[T]) -> T:
        return choices[int(self.rng.integers(len(choices)))]

    def iter_initial_params(self) -> Iterator[FeatureSetParams]:
        all_inputs = DEFAULT_PARAMS | {"inputs": self.input_columns, "trends": self.trend_columns}
        top_inputs = all_inputs | {"memory": self.selection.half_life_fraction}
        if self.ranked_inputs:
            top_inputs["inputs"] = sorted(self.ranked_inputs[:TOP_INPUT_COUNT] + self.categorical_columns)
        yield top_inputs
        if self.selection.has_few_effective_samples:
            yield top_inputs | {"hidden": (48, 48), "log": True}
            yield top_inputs | {"hidden": (64,), "memory": DEFAULT_PARAMS["memory"], "harmonics": 0}
        yield all_inputs | {"chosen": True, "memory": 0.0, "harmonics": 0, "direct": True, "hidden": (3,)}
        yield all_inputs | {"lags": 3, "memory": 0.0, "changes": 5, "hidden": (8,), "caution": 0.3}
        yield top_inputs | {"hidden": (64, 64), "memory": 0.6}
        yield all_inputs | {"stride": 2, "hidden": (3,), "trends": []}
        yield all_inputs | {"lags": 12, "memory": 0.3, "changes": 20, "harmonics": 3}
        yield top_inputs | {"hidden": (), "chosen": True, "harmonics": 3, "changes": 20, "encoding": "standard"}

    def _sample_inputs(self) -> list[int]:
        """Return some top-ranked inputs, all categorical ones, and a random subset of the others."""
        top_inputs = self.ranked_inputs[: self._choose((2, 3, 3, 4, 20))]
        expected_extra_count = self._choose((0, 0, 1, 2, 3 if self.selection.has_few_effective_samples else 1000))
        probability = UNRANKED_INPUT_PROBABILITY
        if self.ranked_inputs:
            probability = expected_extra_count / max(len(self.input_columns), 1)
        return [
            column
            for column in self.input_columns
            if column in top_inputs or column in self.categorical_columns or self.rng.random() < probability
        ]

    def sample_params(self) -> FeatureSetParams:
        params: FeatureSetParams = {name: self._choose(choices) for name, choices in self.search_space.items()}
        params["inputs"] = self._sample_inputs()
        params["trends"] = self.trend_columns if self.rng.random() < TREND_PROBABILITY else []
        return params

    def mutate_params(self, params: FeatureSetParams) -> FeatureSetParams:
        """Return `params` with one to three values resampled. Trends change only if linear regression selected one."""
        # A name is repeated to raise its probability.
        names = [*SEARCH_SPACE, "hidden", "memory", *["inputs"] * min(len(self.input_columns), 6)]
        names += ["trends"] * (3 if self.trend_columns else 0)
        params = dict(params)
        for _ in range(self.rng.integers(1, 4)):
            name = self._choose(names)
            if name == "inputs":
                is_removal = params[name] and self.rng.random() < INPUT_REMOVAL_PROBABILITY
                toggled_column = self._choose(params[name] if is_removal else self.input_columns)
                params[name] = sorted({*params[name]} ^ {toggled_column})
            elif name == "trends":
                trend_count = self._choose((0, 1, 1, 2))
                params[name] = sorted({self._choose(self.candidate_trend_columns) for _ in range(trend_count)})
            else:
                params[name] = self._choose(self.search_space[name])
        return params

    def select_columns(self, params: FeatureSetParams) -> tuple[int, ...]:
        """Return the non-constant columns that the hidden units read."""
        dataset = self.factory.dataset
        columns = {*params["inputs"], *(self.selection.selected_columns if params["chosen"] else ())}
        for source in params["inputs"]:
            averages = take_fastest_averages(self._find_columns("smooth", source), params["memory"])
            columns.update(averages[:: -params["stride"]])
            columns.update(self._find_columns("lag", source)[: params["lags"]])
        for harmonic in range(1, params["harmonics"] + 1):
            columns.update(self._find_columns("sin", harmonic) + self._find_columns("cos", harmonic))
        for output in range(len(self.latest_target_columns)):
            columns.update(self._find_columns("change", output)[: params["changes"]])
            columns.update(self._find_columns("age", output))
        if params["level"] or dataset.is_classification:
            columns.update(self.latest_target_columns)
        return tuple(sorted(column for column in columns if dataset.column_statistics[column].std))

    def build_config(self, params: FeatureSetParams) -> CandidateConfig | None:
        """Return the configuration for `params`, or None if they select no column."""
        factory, layer_sizes, columns = self.factory, tuple(params["hidden"]), self.select_columns(params)
        if not columns:
            return None
        trend_columns: tuple[int, ...] = ()
        if not factory.dataset.is_classification:
            trend_columns = tuple(sorted(params["trends"] + self.latest_target_columns))
        fields = {
            "columns": columns,
            "trend_columns": trend_columns,
            "encoding": params["encoding"],
            "log_target": params["log"] and factory.is_target_skewed and bool(layer_sizes) and not trend_columns,
        }
        if sum(layer_sizes) > MAX_SECOND_ORDER_UNITS:
            strength = params["caution"] * min(1, self.selection.autocorrelation_time / 10)
            return factory.make_minibatch_config(
                layer_sizes,
                max_epochs=MINIBATCH_EPOCHS,
                input_noise=round(0.2 * strength, 2),
                dropout=round(0.15 * strength, 2),
                weight_decay=round(max(0.1, strength), 2),
                **fields,
            )
        if layer_sizes:
            fields |= {"skip_connections": params["direct"], "use_ard": params["relevance"]}
        return factory.make_second_order_config(
            layer_sizes,
            max_epochs=SECOND_ORDER_EPOCHS,
            weight_decay=self.selection.compute_weight_decay(params["caution"]),
            selected_column_count=MAX_COLUMNS // 3 if layer_sizes and len(columns) > MAX_COLUMNS else 0,
            **fields,
        )


def propose_tasks(context: ProposalContext) -> Iterator[Task]:
    """Yield the fixed candidates, then samples and mutations. The attribute "planner" is the sampler's index."""
    factory, rng = context.factory, context.rng
    if not factory.dataset.derived_features:
        return
    selections = (factory.linear_selection, factory.linear_selection.exogenous_only)
    samplers = [FeatureSetSampler(factory, selection, rng) for selection in selections if selection]
    initial_params = (
        [(index, params) for params in sampler.iter_initial_params()] for index, sampler in enumerate(samplers)
    )
    for sampler_index, params in filter(None, chain.from_iterable(zip_longest(*initial_params))):
        if config := samplers[sampler_index].build_config(params):
            yield context.make_task(config, plan=params, planner=sampler_index)

    parents = [trial for trial, _ in context.ranked_trials if "planner" in trial.attributes][:MAX_PARENT_COUNT]
    tried_configs, rejection_count = {trial.config for trial in context.trials}, 0
    has_few_samples = factory.linear_selection.has_few_effective_samples
    exploration_probability = FEW_SAMPLES_EXPLORATION_PROBABILITY if has_few_samples else EXPLORATION_PROBABILITY
    while rejection_count < MAX_CONSECUTIVE_REJECTIONS:
        parent = None
        if parents and rng.random() > exploration_probability:
            parent = parents[int(len(parents) * rng.random() ** 2)]  # squaring favors the best ranks
            sampler_index = parent.attributes["planner"]
            params = samplers[sampler_index].mutate_params(parent.attributes["plan"])
        else:
            sampler_index = len(samplers) - 1 if rng.random() < EXOGENOUS_ONLY_PROBABILITY else 0
            params = samplers[sampler_index].sample_params()
        config = samplers[sampler_index].build_config(params)
        if config is None or config in tried_configs:
            rejection_count += 1
            continue
        rejection_count = 0
        tried_configs.add(config)
        yield context.make_task(config, parent, plan=params, planner=sampler_index)
