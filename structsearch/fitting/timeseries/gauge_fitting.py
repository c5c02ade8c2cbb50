"""Fits the candidates of one gauge on its own rows, with its own scaling, features, trend and forward folds."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.dataset import Dataset
from structsearch.data.splits import CV_FOLD_COUNT, Split, make_folds
from structsearch.data.timeseries.spec import SEASONAL_KINDS, TARGET_KINDS
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.fitter import Checkpoint
from structsearch.fitting.job import FitJob, FitResult, fit_and_score
from structsearch.fitting.timeseries.additive_regression import (
    HST_DEGREE,
    AdditiveRegression,
    AdditiveTerms,
    choose_hst_terms,
    choose_terms,
)
from structsearch.fitting.timeseries.gauge_series import GaugeSeries
from structsearch.fitting.timeseries.gp_selection import TOP_INPUT_COUNT
from structsearch.fitting.timeseries.level_steps import LevelStep
from structsearch.fitting.timeseries.simulation import Feedback, SimulatorConfig, run_freely, train_averaged_simulators
from structsearch.fitting.timeseries.stepwise_selection import (
    SeriesFeatureSelection,
)
from structsearch.fitting.timeseries.transfer_function import TransferFunction
from structsearch.metrics import compute_rms
from structsearch.model.predictor import Predictor

MIN_SELECTION_ROWS = 30  # with fewer search rows, a gauge gets only the HST regression
MIN_NETWORK_ROWS = 60
MAX_EXPLAINED_ERROR_RATIO = 0.85  # to the deviation from a quadratic trend
FAST_AVERAGES = slice(0, 6, 2)  # the half-lives of 1, 4 and 16 rows
SIMULATOR_UNIT_COUNT, MAX_SIMULATOR_LAGS, MAX_SIMULATOR_SELECTED_COLUMNS = 5, 12, 5
PRUNING_THRESHOLDS = (0.05, 1.0, 6.0)  # squared z-scores, each of which gives a transfer function
NETWORK_CONFIG = CandidateConfig(
    trainer="bayes", max_epochs=40, tolerance=2e-3, hidden_layer_sizes=(3,), skip_connections=True
)

# Maps ascending row counts to a predictor trained on each such prefix of the gauge's rows; None if training failed.
type PrefixTrainer = Callable[[list[int]], list[Predictor] | None]


class GaugeJob(NamedTuple):
    row_indices: IndexArray  # of the gauge's observations in the full dataset, oldest first
    times: FloatArray  # of those rows
    output_index: int
    output_scale: float  # converts an error of that output to the target's units
    search_row_count: int  # the first of `row_indices`; the final weights are trained on all
    trains_networks: bool  # on observed lags; the shared search already does that for a single gauge
    seed: tuple[int, ...]
    deadline: float  # a value of `time.time()`, after which only the HST regression is fitted


class GaugeCandidate(NamedTuple):
    """Its predictors and errors are of the standardized target. Errors are predicted minus observed values."""

    scored_predictor: Predictor  # trained on the search rows
    final_predictor: Predictor
    fold_errors: FloatArray  # of the search rows from `GaugeFit.first_fold_row` on
    free_run_errors: FloatArray  # likewise; equal to `fold_errors` if it does not read the target's past
    is_transfer_function: bool
    is_simulator: bool

    @property
    def parameter_count(self) -> int:
        return self.final_predictor.network.parameter_count

    @property
    def is_exogenous(self) -> bool:
        return np.array_equal(self.fold_errors, self.free_run_errors, equal_nan=True)


@dataclass(frozen=True, eq=False)
class GaugeFit:
    """An output of the full dataset is `center` + `scale` times the output of a candidate."""

    center: float
    scale: float
    first_fold_row: int  # among the gauge's rows
    candidates: list[GaugeCandidate]
    feedback: Feedback | None  # None without a horizon
    is_explained: bool  # whether an exogenous candidate predicts more than a trend; for a random walk, none does
    scored_steps: list[LevelStep]  # found in the search rows; the candidates predict the gauge without its steps
    final_steps: list[LevelStep]  # those, and the later ones


def extract_gauge_dataset(
    dataset: Dataset, row_indices: IndexArray, output_index: int, search_row_count: int
) -> tuple[Dataset, float, float]:
    """Return one gauge's rows with a standardized target, and the center and scale of that target.

    The statistics come from the first `search_row_count` rows. Other outputs' lags count as constant columns.
    """
    rows = dataset.take(row_indices)
    values = rows.y[:, [output_index]]
    center, scale = float(values[:search_row_count].mean()), float(values[:search_row_count].std()) or 1.0
    statistics = tuple(
        replace(column, std=0.0)
        if np.ptp(column.quantiles) == 0
        or (feature and feature.kind in TARGET_KINDS and feature.source != output_index)
        else column
        for column, feature in zip(
            rows.take(slice(search_row_count)).with_own_statistics().column_statistics,
            dataset.derived_features,
            strict=True,
        )
    )
    return replace(rows, y=(values - center) / scale, column_statistics=statistics), center, scale


@np.errstate(all="ignore")
def fit_gauge(full_dataset: Dataset, job: GaugeJob) -> GaugeFit:
    """Run in a worker. `job.search_row_count` must be at least MIN_GAUGE_ROWS."""
    dataset, center, scale = extract_gauge_dataset(
        full_dataset, job.row_indices, job.output_index, job.search_row_count
    )
    dataset = replace(dataset, target_scale=scale * job.output_scale)
    search_dataset = dataset.take(slice(job.search_row_count))
    folds = make_folds(search_dataset, CV_FOLD_COUNT, np.random.default_rng(job.seed))[::-1]
    row_counts = [*(len(fold.training_indices) for fold in folds), job.search_row_count, len(dataset)]
    distinct_counts, candidates, feedback = sorted(set(row_counts)), [], None
    if any(feature and feature.kind == "past" for feature in dataset.derived_features):
        feedback = Feedback.from_times(dataset, job.times, job.output_index, dataset.target_scale)
    series = _prepare_series(dataset, job, finds_steps=feedback is None)
    dataset, search_dataset = series.dataset, series.dataset.take(slice(job.search_row_count))
    for train_prefixes in _iter_trainers(series, feedback, job):
        if not (predictors := train_prefixes(distinct_counts)):
            continue
        is_transfer_function = isinstance(train_prefixes, TransferFunctionTrainer)
        is_simulator = isinstance(train_prefixes, SimulatorTrainer)
        *fold_predictors, scored, final = (predictors[distinct_counts.index(count)] for count in row_counts)
        blocks = zip(fold_predictors, row_counts, row_counts[1:], strict=False)
        fold_errors, free_run_errors = np.hstack([_compute_errors(dataset, feedback, *block) for block in blocks])
        candidates.append(
            GaugeCandidate(scored, final, fold_errors, free_run_errors, is_transfer_function, is_simulator)
        )
    times, values = job.times[: job.search_row_count], search_dataset.y[:, 0]
    trend_basis = np.vander((times - times.mean()) / (times.std() or 1.0), 3)
    detrended_error = compute_rms(values - trend_basis @ np.linalg.lstsq(trend_basis, values)[0])
    exogenous_error = min(compute_rms(candidate.fold_errors) for candidate in candidates if candidate.is_exogenous)
    is_explained = exogenous_error < MAX_EXPLAINED_ERROR_RATIO * detrended_error
    return GaugeFit(
        center, scale, row_counts[0], candidates, feedback, is_explained, series.scored_steps, series.final_steps
    )


def _compute_errors(
    dataset: Dataset, feedback: Feedback | None, predictor: Predictor, start: int, stop: int
) -> FloatArray:
    """Return (2, rows): the errors of the rows `start` to `stop` from observed lags, and in a free run."""
    errors = predictor.predict(dataset.x[start:stop])[:, 0] - dataset.y[start:stop, 0]
    if feedback is None or not np.isin(feedback.columns, predictor.encoding.columns).any():
        return np.array([errors, errors])
    return np.array([errors, run_freely(lambda x: predictor.predict(x)[:, 0], dataset, feedback, start, stop)])


def _prepare_series(dataset: Dataset, job: GaugeJob, *, finds_steps: bool) -> GaugeSeries:
    """A model that reads the target's past follows a step by itself, so `finds_steps` is false with a horizon."""
    series, search_row_count = GaugeSeries(dataset, job.times, job.search_row_count), job.search_row_count
    if not finds_steps or search_row_count < MIN_SELECTION_ROWS or time.time() > job.deadline:
        return series
    with suppress(np.linalg.LinAlgError):  # see TransferFunctionTrainer
        series = series.remove_search_steps()
        series = series.remove_later_steps()
    return series


def _iter_trainers(series: GaugeSeries, feedback: Feedback | None, job: GaugeJob) -> Iterator[PrefixTrainer]:
    """Yield the HST regression, then transfer functions, regressions and networks on the gauge's own selection."""
    dataset, search_dataset = series.dataset, series.dataset.take(slice(job.search_row_count))
    yield partial(_train_regressions, dataset, choose_hst_terms(search_dataset))
    if len(search_dataset) < MIN_SELECTION_ROWS or time.time() > job.deadline:
        return
    selection = series.selection
    if exogenous := series.exogenous_selection:
        for threshold in PRUNING_THRESHOLDS:
            yield TransferFunctionTrainer(series.fit_prefix, threshold)
        columns = [*exogenous.trend_columns, *exogenous.selected_columns]
        for terms in dict.fromkeys(choose_terms(search_dataset, columns, degree) for degree in (1, 2, HST_DEGREE)):
            yield partial(_train_regressions, dataset, terms)
    configs = _list_network_configs(dataset, selection) if job.trains_networks else []
    if feedback and configs:  # unlike a regression, the linear network keeps a unit root
        yield partial(_train_networks, dataset, replace(configs[0], hidden_layer_sizes=()), job)
    if len(search_dataset) < MIN_NETWORK_ROWS:
        return
    for config in configs:
        yield partial(_train_networks, dataset, config, job)
    if feedback and exogenous and (simulators := _list_simulator_configs(dataset, exogenous, feedback)):
        yield SimulatorTrainer(dataset, feedback, simulators, job)


def _find_columns(dataset: Dataset, kinds: tuple[str, ...], source: int) -> list[int]:
    return [
        column
        for column, feature in enumerate(dataset.derived_features)
        if feature and feature.kind in kinds and feature.source == source
    ]


def _keep_varying_columns(dataset: Dataset, columns: Iterable[int]) -> tuple[int, ...]:
    return tuple(column for column in sorted(set(columns)) if dataset.column_statistics[column].std)


def _list_network_configs(dataset: Dataset, selection: SeriesFeatureSelection) -> list[CandidateConfig]:
    """One network reads the selected columns. Another also reads the season and the top inputs' moving averages."""
    extended_columns = [*selection.default_columns, *_find_columns(dataset, SEASONAL_KINDS, 1)]
    for source in selection.ranked_inputs[:TOP_INPUT_COUNT]:
        extended_columns += _find_columns(dataset, ("smooth",), source)[FAST_AVERAGES]
    column_sets = (_keep_varying_columns(dataset, columns) for columns in (selection.default_columns, extended_columns))
    decay = selection.compute_weight_decay()
    return [
        replace(NETWORK_CONFIG, columns=columns, trend_columns=selection.trend_columns, weight_decay=decay)
        for columns in dict.fromkeys(column_sets)
        if columns
    ]


def _list_simulator_configs(
    dataset: Dataset, exogenous: SeriesFeatureSelection, feedback: Feedback
) -> list[SimulatorConfig]:
    """A simulator reads the inputs since the latest target value that the horizon allows. It needs an input."""
    inputs, past_column = exogenous.ranked_inputs[:TOP_INPUT_COUNT], int(feedback.columns[0])
    if not inputs or not dataset.column_statistics[past_column].std:
        return []
    horizon_rows = len(dataset) - 1 - int(feedback.source_rows[-1, 0, 0])
    lag_count = min(horizon_rows + 1, MAX_SIMULATOR_LAGS // len(inputs))
    minimal_columns, extra_columns = [*inputs, *feedback.columns[:2].tolist()], feedback.columns[2:3].tolist()
    for source in inputs:
        minimal_columns += _find_columns(dataset, ("lag",), source)[:lag_count]
        averages = _find_columns(dataset, ("smooth",), source)
        minimal_columns += averages[1:4:2]
        extra_columns += averages[FAST_AVERAGES]
    extended_columns = [*minimal_columns, *extra_columns, *exogenous.selected_columns[:MAX_SIMULATOR_SELECTED_COLUMNS]]
    return [
        SimulatorConfig(_keep_varying_columns(dataset, minimal_columns), (), SIMULATOR_UNIT_COUNT),
        SimulatorConfig(
            _keep_varying_columns(dataset, extended_columns), exogenous.trend_columns, SIMULATOR_UNIT_COUNT
        ),
    ]


@dataclass(frozen=True)
class TransferFunctionTrainer:
    """A PrefixTrainer. Those of one gauge share the cached `fit_prefix`, and differ in how far they prune it."""

    fit_prefix: Callable[[int], TransferFunction]
    pruning_threshold: float

    def __call__(self, row_counts: list[int]) -> list[Predictor] | None:
        try:
            return [self.fit_prefix(count).prune(self.pruning_threshold).build_predictor() for count in row_counts]
        except np.linalg.LinAlgError:  # rounding errors, where collinear columns fit the gauge exactly
            return None


@dataclass(frozen=True)
class SimulatorTrainer:
    """A PrefixTrainer."""

    dataset: Dataset
    feedback: Feedback
    configs: list[SimulatorConfig]
    job: GaugeJob

    def __call__(self, row_counts: list[int]) -> list[Predictor] | None:
        job = self.job
        return train_averaged_simulators(self.dataset, self.feedback, self.configs, job.seed, job.deadline, row_counts)


def _train_regressions(dataset: Dataset, terms: AdditiveTerms, row_counts: list[int]) -> list[Predictor]:
    return [AdditiveRegression.fit(terms, dataset.take(slice(count))).build_predictor() for count in row_counts]


def _train_networks(
    dataset: Dataset, config: CandidateConfig, job: GaugeJob, row_counts: list[int]
) -> list[Predictor] | None:
    """Each network continues from the previous one, which has seen only earlier rows."""
    predictors: list[Predictor] = []
    checkpoint: Checkpoint | None = None
    for row_count in row_counts:
        stage_config = config.adapt_for_refit() if checkpoint else config
        split = Split.from_training_rows(row_count)
        result = fit_and_score(dataset, FitJob(stage_config, split, job.seed, job.deadline, checkpoint))
        if not isinstance(result, FitResult):
            return None
        predictors.append(result.predictor)
        checkpoint = result.checkpoint
    return predictors
