"""Evaluation of a time-series model: against the persistence baseline, one step ahead, and in a recursive forecast."""

import math
from dataclasses import dataclass, replace

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.gauges import Gauge, get_series_labels
from structsearch.data.timeseries.panel import TimeSeriesData
from structsearch.data.timeseries.spec import LAG_TOLERANCE, TimeSeriesSpec
from structsearch.data.timeseries.time_axis import format_duration, format_times
from structsearch.fitting.timeseries.level_steps import LevelStep
from structsearch.metrics import compute_residuals, compute_rms
from structsearch.model.model import Model
from structsearch.model.predictor import Predictor
from structsearch.model.timeseries.horizon_error import HorizonErrorModel
from structsearch.model.timeseries.model import TimeSeriesModel
from structsearch.model.timeseries.recursive import feed_back_predictions
from structsearch.pipeline.model_evaluation import ModelEvaluation
from structsearch.pipeline.row_scores import score_rows
from structsearch.preparation.problem import Problem
from structsearch.stored_keys import SerializedDict, to_stored_dict

MAX_RECURSIVE_ROWS = 2000
TIME_BLOCK_COUNT = 10  # blocks of consecutive rows, whose errors are treated as independent
MIN_T_STATISTIC = 2.0
MAX_ERROR_RATIO = 0.99  # to the baseline's error; a model above it never counts as better
DECISIVE_ERROR_RATIO = 0.7  # a model below it counts as better without the significance test

SERIES_EVALUATION_KEYS = {
    "time_column": "time_column",
    "start_time": "first",
    "end_time": "last",
    "step": "step",
    "horizon": "horizon",
    "feature_names": "terms",
    "scored_on": "scored_on",
    "persistence_scores": "persistence",
    "beats_persistence": "beats_persistence",
    "previous_reading_scores": "previous_reading",
    "one_step_scores": "one_step",
    "recursive_scores": "free_run",
    "level_steps": "level_steps",
}


@dataclass(frozen=True)
class SeriesEvaluation:
    """The "series" entry of a study's result. Times are formatted for display."""

    time_column: str
    start_time: str
    end_time: str
    step: str
    horizon: int | None
    feature_names: list[str]
    scored_on: str  # "test" or "folds"
    persistence_scores: SerializedDict | None
    beats_persistence: bool
    previous_reading_scores: SerializedDict | None  # only without a horizon
    one_step_scores: SerializedDict | None  # only with a horizon
    recursive_scores: SerializedDict | None  # only with a horizon
    level_steps: list[SerializedDict]  # only without a horizon

    def to_dict(self) -> SerializedDict:
        return to_stored_dict(self, SERIES_EVALUATION_KEYS)


def build_panel(problem: Problem, row_count: int | None = None) -> TimeSeriesData:
    """Return the first `row_count` rows of `problem.full_dataset`, to which `source_row_indices` then refers."""
    assert problem.times is not None and problem.series_indices is not None
    dataset, input_count = problem.full_dataset, len(problem.schema.inputs)
    inputs, targets = dataset.x[:, :input_count], problem.schema.targets.unscale_outputs(dataset.y)
    panel = TimeSeriesData(np.arange(len(targets)), problem.series_indices, problem.times, inputs, targets)
    return panel.take(np.lexsort((problem.times[:row_count], problem.series_indices[:row_count])))


def fit_horizon_error_model(problem: Problem, evaluation: ModelEvaluation) -> HorizonErrorModel | None:
    """Fit on the search rows. Return None unless `problem` is a regression series with a horizon."""
    spec = problem.schema.series_spec
    if spec is None or not spec.horizon or problem.schema.targets.classes:
        return None
    panel = build_panel(problem, problem.search_row_count)
    x = problem.full_dataset.x[panel.source_row_indices]
    model = HorizonErrorModel.fit(problem.schema, spec, evaluation.predictor, panel, x)
    if not (is_refitted_on_holdout(problem) and evaluation.scored_predictor):
        return model
    # A free run is more accurate on the rows that it was trained on, so the held-out rows set a lower limit.
    panel = build_panel(problem)
    panel = panel.take(np.flatnonzero(panel.source_row_indices >= problem.search_row_count))
    x = problem.full_dataset.x[panel.source_row_indices]
    return model.raise_to(HorizonErrorModel.fit(problem.schema, spec, evaluation.scored_predictor, panel, x), spec)


def is_refitted_on_holdout(problem: Problem) -> bool:
    """Whether the held-out rows of a series are among the final training rows."""
    assert problem.times is not None and problem.schema.series_spec is not None
    return bool(problem.scoring == "holdout" and problem.times[-1] <= problem.schema.series_spec.end_time)


def compute_interval_scales(problem: Problem, model: Model) -> FloatArray:
    """Return the factor on each row's interval, (rows, outputs). With no earlier row, the lead time is the horizon."""
    scales = np.ones_like(problem.full_dataset.y)
    if (spec := problem.schema.series_spec) and (horizon_error := _get_horizon_error(model)):
        panel = build_panel(problem)
        lead_times = np.nan_to_num(panel.compute_lead_times(spec, spec.min_target_age), posinf=0)
        scales[panel.source_row_indices] = horizon_error.compute_interval_scales(np.maximum(lead_times, spec.horizon))
    return scales


def evaluate_series(
    problem: Problem, spec: TimeSeriesSpec, model: Model, evaluation: ModelEvaluation
) -> SerializedDict:
    """Return the stored SeriesEvaluation, scored on the test rows, or on the out-of-fold rows if there are none."""
    has_test_rows = len(evaluation.test_row_indices) > 0
    if has_test_rows:
        row_indices, predicted = evaluation.test_row_indices, evaluation.test_predictions
    else:
        row_indices, predicted = evaluation.fold_row_indices, evaluation.fold_predictions
    order = np.argsort(row_indices)
    row_indices, predicted = row_indices[order], predicted[order]
    problem, observed = replace(problem, schema=model.schema), problem.full_dataset.y[row_indices]

    previous_reading_scores = one_step_scores = recursive_scores = None
    if spec.horizon:
        predictor = evaluation.scored_predictor or model.predictor
        one_step = _predict_one_step(problem, spec, _get_horizon_error(model), predictor, row_indices, predicted)
        one_step_scores = score_rows(problem, row_indices, one_step)
        is_out_of_sample = has_test_rows and bool(evaluation.scored_predictor)
        recursive_scores = _score_recursive_forecast(
            problem, spec, predictor, row_indices[:MAX_RECURSIVE_ROWS], is_out_of_sample
        )
    else:
        previous_readings = find_previous_readings(problem, spec, row_indices)
        previous_reading_scores = score_rows(problem, row_indices, previous_readings)

    persistence, column_names = _predict_persistence(problem, spec, row_indices), model.get_column_names()
    start_time, end_time = format_times(np.array([spec.start_time, spec.end_time]), spec.has_dates)
    zone_suffix = " UTC" * spec.uses_local_clock
    return SeriesEvaluation(
        time_column=spec.time_column,
        start_time=start_time + zone_suffix,
        end_time=end_time + zone_suffix,
        step=format_duration(spec.step, spec.has_dates),
        horizon=spec.horizon or None,
        feature_names=[column_names[column] for column in model.predictor.encoding.columns],
        scored_on="test" if has_test_rows else "folds",
        persistence_scores=score_rows(problem, row_indices, persistence),
        beats_persistence=_is_significantly_better(observed, predicted, persistence),
        previous_reading_scores=previous_reading_scores,
        one_step_scores=one_step_scores,
        recursive_scores=recursive_scores,
        level_steps=[_describe_level_step(problem, spec, gauge, step) for gauge, step in evaluation.level_steps],
    ).to_dict()


def _describe_level_step(problem: Problem, spec: TimeSeriesSpec, gauge: Gauge, step: LevelStep) -> SerializedDict:
    labels, targets = get_series_labels(problem.schema), problem.schema.targets
    (time,) = format_times(np.array([spec.start_time + step.ramp.center + step.ramp.width]), spec.has_dates)
    return {
        "target": targets.output_names[gauge.output_index],
        "series": labels[gauge.series_id] if labels else None,
        "since": time,
        "size": step.size * targets.scales[gauge.output_index],
    }


def find_previous_readings(problem: Problem, spec: TimeSeriesSpec, row_indices: IndexArray) -> FloatArray:
    """Return each gauge's reading before each of the ascending `row_indices`."""
    return _find_last_observations(problem, row_indices, len(problem.full_dataset), LAG_TOLERANCE * spec.row_interval)


def _get_horizon_error(model: Model) -> HorizonErrorModel | None:
    return model.horizon_error if isinstance(model, TimeSeriesModel) else None


def _predict_persistence(problem: Problem, spec: TimeSeriesSpec, row_indices: IndexArray) -> FloatArray:
    """Return the last target available to the model: one horizon earlier, or else the last before `row_indices`."""
    dataset = problem.full_dataset
    if spec.horizon:
        features = enumerate(dataset.derived_features)
        lag_columns = [column for column, feature in features if feature and feature.kind == "past"]
        return problem.schema.targets.scale_values(dataset.x[row_indices[:, None], lag_columns])
    return _find_last_observations(problem, row_indices, int(row_indices[0]), 0.0)


def _find_last_observations(problem: Problem, row_indices: IndexArray, row_count: int, min_age: float) -> FloatArray:
    """Return for each of `row_indices` its series' last targets in the first `row_count` rows, at least `min_age` old.

    A series that has none gets the last observation of any series before `row_indices`.
    """
    panel, y = build_panel(problem), problem.full_dataset.y
    dataset_rows, first_row = panel.source_row_indices, row_indices[0]
    observations = np.empty_like(y)
    for output, values in enumerate(y.T):
        is_observed = ~np.isnan(values)
        indices = panel.find_latest((dataset_rows < row_count) & is_observed[dataset_rows], min_age)
        fallback = np.append(0.0, values[:first_row][is_observed[:first_row]])[-1]
        observations[dataset_rows, output] = np.where(indices < 0, fallback, values[dataset_rows[indices]])
    return observations[row_indices]


def _is_significantly_better(observed: FloatArray, predicted: FloatArray, baseline: FloatArray) -> bool:
    """Run a paired t-test on the squared errors, averaged over blocks of time because they are autocorrelated."""
    residuals, baseline_residuals = compute_residuals(predicted, observed), compute_residuals(baseline, observed)
    blocks = np.array_split(baseline_residuals**2 - residuals**2, min(TIME_BLOCK_COUNT, len(residuals)))
    improvements = np.array([block.mean() for block in blocks])
    threshold = MIN_T_STATISTIC * improvements.std() / math.sqrt(max(len(improvements) - 1, 1))
    error, baseline_error = compute_rms(residuals), compute_rms(baseline_residuals)
    is_significant = improvements.mean() > threshold or error < DECISIVE_ERROR_RATIO * baseline_error
    return bool(error < MAX_ERROR_RATIO * baseline_error and is_significant)


def _predict_one_step(
    problem: Problem,
    spec: TimeSeriesSpec,
    horizon_error: HorizonErrorModel | None,
    predictor: Predictor,
    row_indices: IndexArray,
    predicted: FloatArray,
) -> FloatArray:
    """Return the one-step-ahead forecasts of `row_indices`: `predicted`, corrected by the previous observation."""
    if spec.horizon == 1 or horizon_error is None:
        return predicted
    targets, panel = problem.schema.targets, build_panel(problem)
    outputs = predictor.predict(problem.full_dataset.x)
    outputs[row_indices] = predicted
    values = targets.unscale_outputs(outputs[panel.source_row_indices])
    min_age = replace(spec, horizon=1).min_target_age
    outputs[panel.source_row_indices] = horizon_error.correct_panel_predictions(spec, panel, values, min_age)
    return targets.scale_values(outputs[row_indices])


def _score_recursive_forecast(
    problem: Problem, spec: TimeSeriesSpec, predictor: Predictor, row_indices: IndexArray, is_out_of_sample: bool
) -> SerializedDict:
    """Score one forecast over all `row_indices`, which reads none of their observed targets."""
    dataset, panel = problem.full_dataset, build_panel(problem, int(row_indices[-1]) + 1)
    is_forecast = np.isin(panel.source_row_indices, row_indices)
    panel = panel.with_targets(np.where(is_forecast[:, None], np.nan, panel.targets))
    x = feed_back_predictions(problem.schema, spec, predictor, panel, dataset.x[panel.source_row_indices])
    scores = score_rows(problem, panel.source_row_indices[is_forecast], predictor.predict(x[is_forecast]))
    return (scores or {}) | {"steps": len(np.unique(panel.times[is_forecast])), "held_out": is_out_of_sample}
