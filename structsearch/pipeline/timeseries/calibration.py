"""Calibrates a series model's intervals and shift alarms, gauge by gauge, on forward blocks of its training rows.

The blocks are the validation folds, and the held-out rows if the model was refitted on them. Slow errors make the
rows of a block alike, so a later period is like one more block rather than like more rows. The residuals are widened
for that, and their noise is not modeled from the inputs, which would only identify the blocks.
"""

import math
from dataclasses import replace

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.encoding import Encoding, Feature
from structsearch.data.gauges import Gauge, find_gauge_rows, get_series_ids, get_series_labels
from structsearch.data.timeseries.spec import TimeSeriesSpec
from structsearch.data.timeseries.time_axis import DAYS_PER_YEAR
from structsearch.metrics import compute_autocorrelation_time, compute_rms
from structsearch.model.intervals import FOLD_COUNT, MIN_RESIDUAL, Calibration, Intervals
from structsearch.model.predictor import Predictor
from structsearch.model.timeseries.model import TimeSeriesModel
from structsearch.model.timeseries.shifts import ResidualProcess
from structsearch.network.network import Block, Network
from structsearch.pipeline.model_evaluation import ModelEvaluation
from structsearch.pipeline.timeseries.evaluation import compute_interval_scales, is_refitted_on_holdout
from structsearch.preparation.problem import Problem

BLOCK_COUNT, MIN_BLOCK_ROWS = 5, 5
SLOW_AUTOCORRELATION_TIME = 5.0  # in readings
MIN_RESIDUAL_COUNT = 5  # with fewer, a gauge's scale is at least that of all gauges together
UNDATED_READINGS_PER_YEAR = 100.0  # for the false-alarm rate, if the times are plain numbers
MAX_READINGS_PER_YEAR = 10_000.0
MIN_NOISE_MODEL_ROWS = 150  # with fewer residuals, a noise model that reads the inputs fits chance
AGING_FACTOR = 30.0  # over the root of the residual count: the growth of the error variance in one training period
MIN_AGING_RESIDUAL_COUNT = 25


def compute_small_sample_factor(residuals: FloatArray) -> float:
    """Return the widening for autocorrelated `residuals`, which are worth few independent ones.

    With n effective residuals, a 90% prediction interval is t(0.95, n) / z(0.95) * sqrt(1 + 1 / n) times as wide as
    with a known variance, which is 1 + 1.43 / n to first order.
    """
    return 1 + 1.43 / max(len(residuals) / compute_autocorrelation_time(residuals), 2)


def compute_widening(residuals: FloatArray) -> float:
    """Return the small-sample factor, or exp(s / 2) if that is more, where s is the spread of the blocks' log RMS."""
    factor, block_count = compute_small_sample_factor(residuals), min(BLOCK_COUNT, len(residuals) // MIN_BLOCK_ROWS)
    if block_count < 2 or compute_autocorrelation_time(residuals) < SLOW_AUTOCORRELATION_TIME:
        return factor
    log_errors = np.log([max(compute_rms(block), MIN_RESIDUAL) for block in np.array_split(residuals, block_count)])
    return max(factor, math.exp(min(float(log_errors.std(ddof=1)), 1.0) / 2))


def _fit_aging(
    process: ResidualProcess, spec: TimeSeriesSpec, times: FloatArray, residual_count: int
) -> ResidualProcess:
    """`times` are those of the gauge's readings. The fewer they are, the less certain is its trend."""
    growth = AGING_FACTOR / math.sqrt(max(residual_count, MIN_AGING_RESIDUAL_COUNT))
    end_time = float(times[times <= spec.end_time].max(initial=spec.start_time))
    return process._replace(end_time=end_time, aging_rate=growth / (spec.end_time - spec.start_time))


def calibrate_series_model(
    problem: Problem, evaluation: ModelEvaluation, model: TimeSeriesModel, *, may_use_holdout: bool = True
) -> TimeSeriesModel:
    """Return `model` with its intervals and its residual processes."""
    schema, dataset, spec = problem.schema, problem.full_dataset, model.spec
    assert problem.times is not None
    predicted = _collect_forward_predictions(problem, evaluation, may_use_holdout)
    is_missing, predicted = np.isnan(predicted), np.nan_to_num(predicted)
    residuals = schema.targets.compute_interval_residuals(dataset.y, predicted)
    residuals = np.where(is_missing, np.nan, residuals / compute_interval_scales(problem, model))
    gauge_rows = find_gauge_rows(schema, dataset.x, dataset.y)
    for gauge, rows in gauge_rows.items():
        validated = np.flatnonzero(~np.isnan(residuals[rows, gauge.output_index]))
        if len(validated) > BLOCK_COUNT * MIN_BLOCK_ROWS:  # the earliest folds have too few rows to be typical
            residuals[rows[: validated[-1] // 2], gauge.output_index] = np.nan
    pooled_errors = [_compute_pooled_error(column) for column in residuals.T]

    processes, constant_outputs = [], set()
    gauge_scales = np.ones((max(len(get_series_labels(schema)), 1), dataset.y.shape[1]))
    for gauge, rows in find_gauge_rows(schema, dataset.x, residuals).items():
        values, times = residuals[rows, gauge.output_index], problem.times[rows]
        frequency = UNDATED_READINGS_PER_YEAR
        if spec.has_dates and len(rows) and np.ptp(times):
            frequency = min(float(DAYS_PER_YEAR * len(rows) / np.ptp(times)), MAX_READINGS_PER_YEAR)
        process = ResidualProcess.from_residuals(values, frequency)
        processes.append(_fit_aging(process, spec, problem.times[gauge_rows[gauge]], len(values)))
        error = max(compute_rms(values), MIN_RESIDUAL) if len(values) else 0.0
        if len(values) < MIN_RESIDUAL_COUNT:
            error = max(error, pooled_errors[gauge.output_index], _compute_training_error(problem, model, gauge))
        gauge_scales[gauge] = error * compute_widening(values)
        residuals[rows, gauge.output_index] /= error
        if len(values) < MIN_NOISE_MODEL_ROWS or compute_autocorrelation_time(values) >= SLOW_AUTOCORRELATION_TIME:
            constant_outputs.add(gauge.output_index)
    for output_index in np.flatnonzero(np.isnan(residuals).all(0)):
        residuals[-1, output_index] = 1.0  # an output that no fold validated: its scale is all that is known

    rows = np.flatnonzero(~np.isnan(residuals).all(1))
    x, row_indices = dataset.x[rows], np.arange(len(rows))

    def fit_constant_noise(values: FloatArray) -> tuple[Calibration, ...]:
        """Its folds are interleaved: a scale that is fitted without a poor block would count that block twice."""
        return Intervals.fit(x, [], schema.category_counts, np.zeros_like(values), values, row_indices).calibrations

    if spec.series_id_index is None:
        widened, columns = residuals[rows] * gauge_scales, model.predictor.encoding.columns
        block_ids = row_indices * FOLD_COUNT // len(rows)
        intervals = Intervals.fit(x, columns, schema.category_counts, predicted[rows], widened, block_ids)
        calibrations = list(intervals.calibrations)
        for index in constant_outputs:
            (calibrations[index],) = fit_constant_noise(widened[:, [index]])
    else:
        pairs = zip(fit_constant_noise(residuals[rows]), gauge_scales.T, strict=True)
        calibrations = [_scale_by_series(calibration, scales, spec.series_id_index) for calibration, scales in pairs]
    return replace(model, intervals=Intervals(tuple(calibrations)), residual_processes=tuple(processes))


def _collect_forward_predictions(problem: Problem, evaluation: ModelEvaluation, may_use_holdout: bool) -> FloatArray:
    """Return (rows, outputs): each cell's prediction from earlier rows, or NaN. A test table is never included."""
    predicted = np.full_like(problem.full_dataset.y, np.nan)
    if evaluation.forward_predictions is None:
        predicted[evaluation.test_row_indices] = evaluation.test_predictions
        predicted[evaluation.fold_row_indices] = evaluation.fold_predictions
    else:
        predicted[:] = evaluation.forward_predictions
    if not (may_use_holdout and is_refitted_on_holdout(problem)):
        predicted[problem.search_row_count :] = np.nan
    return predicted


def _compute_pooled_error(residuals: FloatArray) -> float:
    observed = residuals[~np.isnan(residuals)]
    return max(compute_rms(observed), MIN_RESIDUAL) if len(observed) else 1.0


def _compute_training_error(problem: Problem, model: TimeSeriesModel, gauge: Gauge) -> float:
    dataset = problem.search_dataset
    rows: IndexArray = np.flatnonzero(get_series_ids(problem.schema, dataset.x) == gauge.series_id)
    return _compute_pooled_error((model.predictor.predict(dataset.x[rows]) - dataset.y[rows])[:, gauge.output_index])


def _scale_by_series(calibration: Calibration, scales: FloatArray, series_id_column: int) -> Calibration:
    """Return `calibration`, whose noise is constant, with that noise multiplied by each series' scale."""
    log_scales = np.log(scales) + calibration.log_scale_limits[0]
    encoding = Encoding(tuple(Feature(series_id_column, "level", float(code)) for code in range(len(scales))))
    low, high = float(log_scales.min()), float(log_scales.max())
    block = Block(np.arange(len(scales)), log_scales[None, :] - high, np.array([high]), "linear")
    noise_model = Predictor(encoding, Network(len(scales), (block,)), False, "noise")
    return replace(calibration, noise_model=noise_model, log_scale_limits=(low, high))
