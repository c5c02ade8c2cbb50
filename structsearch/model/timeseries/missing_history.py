"""The error that missing input readings add to a series model's predictions, by multiple imputation.

A lag or a moving average holds its last value over missing values, and predictions that are fed back carry the error
on. So the missing readings are drawn from an autocorrelated process that starts at the last observed reading, each draw
is run through the derived features and the network, and the outputs are compared with the prediction.
"""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from structsearch.array_types import BoolArray, FloatArray
from structsearch.data.schema import Column, Schema
from structsearch.data.timeseries.panel import TimeSeriesData
from structsearch.data.timeseries.spec import INPUT_KINDS, MIN_STEP_FRACTION, InputProcess, TimeSeriesSpec
from structsearch.model.intervals import Intervals
from structsearch.model.predictor import Predictor
from structsearch.model.timeseries.recursive import feed_back_predictions

MIN_DRAWS, MAX_DRAWS = 4, 64
MAX_SIMULATED_ROWS = 40_000  # over all draws
MATCHED_LEVEL = 0.9
DEFAULT_CORRELATION = 0.9  # for a model file that stores no input processes


def find_missing_inputs(schema: Schema, predictor: Predictor, panel: TimeSeriesData) -> BoolArray:
    """Return the mask, (rows, inputs), of the NaN cells that the network reads and in which a reading was due.

    An input that was measured less often than the rows in training is not missing between its readings.
    """
    spec, is_missing = schema.series_spec, np.zeros(panel.inputs.shape, bool)
    assert spec is not None
    features = ((column, schema.get_derived_feature(column)) for column in predictor.encoding.columns)
    input_indices = {
        feature.source if feature else column
        for column, feature in features
        if not feature or feature.kind in INPUT_KINDS
    }
    for input_index in input_indices:
        if (is_nan := np.isnan(panel.inputs[:, input_index])).any():
            last_rows, min_interval = (
                panel.find_latest(~is_nan, 0.0),
                MIN_STEP_FRACTION * _get_process(spec, input_index)["step"],
            )
            is_due = (last_rows < 0) | (panel.times - panel.times[last_rows] >= min_interval)
            is_missing[:, input_index] = is_nan & (is_due | (min_interval <= spec.row_interval))
    return is_missing


def estimate_imputation_variance(
    schema: Schema, predictor: Predictor, intervals: Intervals | None, panel: TimeSeriesData, x: FloatArray
) -> FloatArray:
    """Return the variance, (rows, outputs) in scaled units, that missing inputs add to the predictions from `x`.

    The draws need not be centered on the prediction. So this is the variance of the centered normal error that has the
    same MATCHED_LEVEL quantile. `x` has the columns that the network reads for `panel`.
    """
    spec, is_missing = schema.series_spec, find_missing_inputs(schema, predictor, panel)
    assert spec is not None
    if not is_missing.any() or intervals is None:
        return np.zeros(panel.targets.shape)
    draw_count = int(np.clip(MAX_SIMULATED_ROWS // len(panel), MIN_DRAWS, MAX_DRAWS))
    draws = panel.take(np.tile(np.arange(len(panel)), draw_count))
    inputs = draws.inputs.reshape(draw_count, *panel.inputs.shape)
    for input_index in np.flatnonzero(is_missing.any(0)).tolist():
        _draw_readings(
            inputs[:, :, input_index],
            is_missing[:, input_index],
            panel,
            schema.inputs[input_index],
            _get_process(spec, input_index),
        )
    series_ids = draws.series_ids + (panel.series_ids.max() + 1) * np.repeat(np.arange(draw_count), len(panel))
    draws = replace(draws, series_ids=series_ids, inputs=inputs.reshape(draws.inputs.shape))
    drawn_x = draws.compute_columns(spec, predictor.encoding.columns)
    drawn_x = feed_back_predictions(schema, spec, predictor, draws, drawn_x)
    outputs = predictor.predict(drawn_x).reshape(draw_count, *panel.targets.shape)
    predicted, normal_quantile = predictor.predict(x), NormalDist().inv_cdf
    z_score, deviations = normal_quantile((1 + MATCHED_LEVEL) / 2), outputs - predicted
    noise = intervals.compute_half_widths(x, predicted, MATCHED_LEVEL) / z_score
    bias, std = np.abs(deviations.mean(0)), np.sqrt(deviations.var(0) + noise**2)
    # The quantile of a folded normal distribution, interpolated between its two-sided and its one-sided limit.
    one_sided_z_score = normal_quantile(MATCHED_LEVEL)
    half_widths = bias + std * (one_sided_z_score + (z_score - one_sided_z_score) * np.exp(-3 * bias / std))
    return np.maximum((half_widths / z_score) ** 2 - noise**2, 0)


def _get_process(spec: TimeSeriesSpec, input_index: int) -> InputProcess:
    if spec.input_processes:
        return spec.input_processes[input_index]
    return InputProcess(step=spec.row_interval, correlation=DEFAULT_CORRELATION, persistence=DEFAULT_CORRELATION)


def _draw_readings(
    values: FloatArray, is_missing: BoolArray, panel: TimeSeriesData, column: Column, process: InputProcess
) -> None:
    """Fill the missing rows of `values`, (draws, rows), in place."""
    rng, draw_count = np.random.default_rng(list(column.name.encode())), len(values)
    last_observed_rows = panel.find_latest(~np.isnan(values[0]), 0.0)
    z_scores, z_score_time = (
        np.zeros(draw_count),
        np.inf,
    )  # a standard normal process, and the time of its current values
    for row in np.flatnonzero(is_missing).tolist():
        time, last_row = panel.times[row], last_observed_rows[row]
        persistence = (
            process["persistence"] ** ((time - z_score_time) / process["step"]) if time >= z_score_time else 0.0
        )
        z_scores = persistence * z_scores + np.sqrt(1 - persistence**2) * rng.standard_normal(draw_count)
        z_score_time, last_value, correlation = time, column.mean, 0.0
        if last_row >= 0:
            age = (time - panel.times[last_row]) / process["step"]
            last_value, correlation = values[0, last_row], process["correlation"] ** age
        if column.categories is None:
            noise = column.std * np.sqrt(1 - correlation**2) * z_scores
            values[:, row] = column.mean + correlation * (last_value - column.mean) + noise
        else:
            codes = rng.integers(len(column.categories), size=draw_count)
            values[:, row] = np.where(rng.random(draw_count) < correlation, last_value, codes)
    if column.categories is None:
        # The range includes the table's own readings, which may have left the training range.
        range_values = np.append(values[0, ~is_missing], [column.minimum, column.maximum])
        values[:, is_missing] = np.clip(values[:, is_missing], np.nanmin(range_values), np.nanmax(range_values))
