"""The initial selection among a time series' derived features, on which every strategy builds.

Stepwise regression selects the columns. Each input's square is a candidate too, since a nonlinear response could mask a
trend. With few effective samples, a Gaussian process ranks the inputs instead.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from structsearch.data.dataset import Dataset
from structsearch.data.timeseries.spec import (
    INPUT_KINDS,
    SEASONAL_KINDS,
    TARGET_KINDS,
    TIME_KINDS,
    TREND_KINDS,
    DerivedFeature,
)
from structsearch.fitting.timeseries.gp_selection import (
    DEFAULT_HALF_LIFE_FRACTION,
    TOP_INPUT_COUNT,
    rank_inputs,
    take_fastest_averages,
)
from structsearch.fitting.timeseries.stepwise_regression import ForwardChainingRegression, select_stepwise
from structsearch.metrics import compute_autocorrelation_time

MAX_REGRESSION_ROWS, MAX_CANDIDATE_COLUMNS, MAX_SQUARED_INPUTS = 20_000, 600, 40
MAX_UNSELECTED_INPUTS = 12  # up to this many inputs are all used, without selection
RESELECTION_AUTOCORRELATION_TIME = 1.5  # above this, the selection is repeated with higher penalties
LONG_AUTOCORRELATION_TIME, FEW_EFFECTIVE_SAMPLES = 5, 300


@dataclass(frozen=True)
class SeriesFeatureSelection:
    selected_columns: tuple[int, ...]  # without the trend columns
    trend_columns: tuple[int, ...]  # enter only linearly: trends, and the latest target values
    ranked_inputs: tuple[int, ...]  # the relevant inputs, the most relevant first
    half_life_fraction: float  # of their moving averages, the fastest first
    default_columns: tuple[int, ...]  # read by the networks of the other strategies
    autocorrelation_time: float  # of the residuals: rows per effective sample
    has_few_effective_samples: bool  # so a fine selection among the features would fit noise
    exogenous_only: SeriesFeatureSelection | None = None  # the selection without lagged targets, if there are any

    def compute_weight_decay(self, regularization_exponent: float = 0.6) -> float:
        """Return a factor on the evidence framework's weight decay, which assumes independent rows."""
        return float(f"{self.autocorrelation_time**regularization_exponent:.2g}")


def select_series_features(dataset: Dataset) -> SeriesFeatureSelection:
    features = [feature or DerivedFeature("input", column) for column, feature in enumerate(dataset.derived_features)]
    candidates = [
        column
        for column, statistics in enumerate(dataset.column_statistics)
        if statistics.category_fractions is None and statistics.std
    ]
    candidates.sort(key=lambda column: features[column].kind not in (*TIME_KINDS, *TARGET_KINDS, "input"))
    candidates = candidates[:MAX_CANDIDATE_COLUMNS]
    selection = _select_features(dataset, features, candidates)
    exogenous_candidates = [column for column in candidates if features[column].kind not in TARGET_KINDS]
    if 0 < len(exogenous_candidates) < len(candidates):
        return replace(selection, exogenous_only=_select_features(dataset, features, exogenous_candidates))
    return selection


def _select_features(dataset: Dataset, features: list[DerivedFeature], candidates: list[int]) -> SeriesFeatureSelection:
    """Select among the dataset's columns `candidates`. `features` describes every column of the dataset."""
    sample = dataset.take(slice(None, None, math.ceil(len(dataset) / MAX_REGRESSION_ROWS)))
    means = np.array([dataset.column_statistics[column].mean for column in candidates])
    stds = np.array([dataset.column_statistics[column].std for column in candidates])
    x, regressors = np.nan_to_num((sample.x[:, candidates] - means) / stds), [features[column] for column in candidates]
    squared_indices = [index for index, feature in enumerate(regressors) if feature.kind == "input"]
    squared_indices = squared_indices[:MAX_SQUARED_INPUTS]
    regression = ForwardChainingRegression(np.hstack([x, x[:, squared_indices] ** 2 - 1]), sample.y)
    regressors += [DerivedFeature("square")] * len(squared_indices)
    regressor_columns = candidates + [candidates[index] for index in squared_indices]

    kinds = [feature.kind for feature in regressors]
    selected_indices = select_stepwise(regression, kinds, 1.0)
    autocorrelation_time = compute_autocorrelation_time(regression.compute_residuals(selected_indices))
    has_few_effective_samples = (
        autocorrelation_time > LONG_AUTOCORRELATION_TIME and len(sample) / autocorrelation_time < FEW_EFFECTIVE_SAMPLES
    )
    if autocorrelation_time > RESELECTION_AUTOCORRELATION_TIME:
        selected_indices = select_stepwise(regression, kinds, autocorrelation_time)

    columns = list(dict.fromkeys(regressor_columns[index] for index in selected_indices))
    linear_kinds = () if dataset.is_classification else (*TREND_KINDS, "past")
    trend_columns = [column for column in columns if features[column].kind in linear_kinds]
    columns = [column for column in columns if column not in trend_columns]
    ranked_inputs, fraction = _list_source_inputs(features[column] for column in columns), DEFAULT_HALF_LIFE_FRACTION
    top_input_columns = []
    if has_few_effective_samples:
        if _list_source_inputs(regressors):
            ranked_inputs, fraction = _rank_inputs_by_gp(regression, regressors, selected_indices)
        top_input_columns = _find_inputs_with_averages(features, ranked_inputs[:TOP_INPUT_COUNT], fraction)
    default_columns = (
        _choose_default_columns(dataset, features, top_input_columns, columns)
        or [column for column in candidates if features[column].kind == "change"][:1]
        or trend_columns
        or [0]
    )
    return SeriesFeatureSelection(
        selected_columns=tuple(columns),
        trend_columns=tuple(sorted(trend_columns)),
        ranked_inputs=tuple(ranked_inputs),
        half_life_fraction=fraction,
        default_columns=tuple(default_columns),
        autocorrelation_time=autocorrelation_time,
        has_few_effective_samples=has_few_effective_samples,
    )


def _list_source_inputs(features: Iterable[DerivedFeature]) -> list[int]:
    """Return the distinct inputs that `features` read, in order of appearance."""
    return list(dict.fromkeys(feature.source for feature in features if feature.kind in ("input", *INPUT_KINDS)))


def _find_inputs_with_averages(
    features: list[DerivedFeature], inputs: list[int], half_life_fraction: float = 1.0
) -> list[int]:
    """Return the indices in `features` of each of `inputs`, followed by its fastest moving averages."""
    indices = []
    for source in inputs:
        source_indices = [
            index
            for index, feature in enumerate(features)
            if feature.kind in ("input", "smooth") and feature.source == source
        ]
        indices += source_indices[:1] + take_fastest_averages(source_indices[1:], half_life_fraction)
    return indices


def _choose_default_columns(
    dataset: Dataset, features: list[DerivedFeature], top_input_columns: list[int], selected_columns: list[int]
) -> list[int]:
    """Return the categorical inputs and `selected_columns`, with all other inputs if they are few.

    If there are `top_input_columns`, they replace every numeric input and every feature derived from one.
    """
    inputs = [column for column, feature in enumerate(features) if feature.kind == "input"]
    categorical = [column for column in inputs if dataset.column_statistics[column].category_fractions is not None]
    if top_input_columns:
        non_input_columns = (column for column in selected_columns if not _list_source_inputs([features[column]]))
        return sorted({*categorical, *top_input_columns, *non_input_columns})
    return sorted({*selected_columns, *(inputs if len(inputs) <= MAX_UNSELECTED_INPUTS else categorical)})


def _rank_inputs_by_gp(
    regression: ForwardChainingRegression, regressors: list[DerivedFeature], selected_indices: list[int]
) -> tuple[list[int], float]:
    """Rank up to MAX_UNSELECTED_INPUTS inputs, preferring those that stepwise regression selected."""
    inputs = _list_source_inputs([*(regressors[index] for index in selected_indices), *regressors])
    columns_by_input = {
        source: _find_inputs_with_averages(regressors, [source]) for source in inputs[:MAX_UNSELECTED_INPUTS]
    }
    linear_indices = [index for index in selected_indices if regressors[index].kind in (*TREND_KINDS, *TARGET_KINDS)]
    seasonal_indices = [index for index in selected_indices if regressors[index].kind in SEASONAL_KINDS]
    targets = regression.impute_targets(selected_indices)
    return rank_inputs(regression.matrix, targets, columns_by_input, seasonal_indices, linear_indices)
