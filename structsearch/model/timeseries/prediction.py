"""The steps that prediction and forecasting of a series have in common."""

from collections.abc import Iterator, Sequence

import numpy as np

from structsearch.array_types import BoolArray, FloatArray
from structsearch.data.feature_names import get_source_column_names
from structsearch.data.schema import Schema
from structsearch.data.timeseries.panel import TimeSeriesData
from structsearch.data.timeseries.spec import TARGET_KINDS, TIME_KINDS, TimeSeriesSpec
from structsearch.data.timeseries.time_axis import format_duration
from structsearch.model.predictor import Predictor
from structsearch.model.timeseries.horizon_error import HorizonErrorModel
from structsearch.model.timeseries.recursive import feed_back_predictions
from structsearch.model.timeseries.shifts import ResidualProcess

WARM_UP_HALF_LIVES = 2  # after which an exponential moving average depends little on its initial value
MAX_INTERVAL_RATIO, MIN_INTERVAL_COUNT = 2.5, 5  # of the new rows' median interval to the training rows'


def build_feature_matrix(
    schema: Schema, spec: TimeSeriesSpec, predictor: Predictor, panel: TimeSeriesData
) -> FloatArray:
    """Return the columns that `predictor` reads, in the row order of `panel`. Predictions replace missing targets."""
    x = panel.compute_columns(spec, predictor.encoding.columns)
    return feed_back_predictions(schema, spec, predictor, panel, x)


def compute_aging_scales(
    schema: Schema,
    spec: TimeSeriesSpec,
    predictor: Predictor,
    processes: Sequence[ResidualProcess],
    panel: TimeSeriesData,
) -> FloatArray:
    """Return the factors on the half-widths, (rows, outputs), for the time since each gauge's last training reading.

    A network that reads the target's past does not age, since it follows the gauge's level.
    """
    features = map(schema.get_derived_feature, predictor.encoding.columns)
    if any(feature and feature.kind in TARGET_KINDS for feature in features):
        return np.ones(panel.targets.shape)
    end_times, rates = np.full(panel.targets.shape, spec.end_time), 1 / (spec.end_time - spec.start_time)
    if processes:  # absent in format 1
        fields = np.array([(process.end_time, process.aging_rate) for process in processes])
        end_times, rates = fields.T.reshape(2, -1, panel.targets.shape[1])[:, panel.series_ids]
    return np.sqrt(1 + rates * np.maximum(panel.times[:, None] - end_times, 0))


def compute_lead_time_scales(
    spec: TimeSeriesSpec, horizon_error: HorizonErrorModel | None, panel: TimeSeriesData, *, is_corrected: bool = False
) -> FloatArray:
    """Return the factors on the half-widths, (rows, outputs), for the time since the last observation.

    `is_corrected` is for forecasts, which also use the observations that are more recent than the horizon.
    """
    if horizon_error is None:
        return np.ones(panel.targets.shape)
    if is_corrected:
        lead_times = panel.compute_lead_times(spec, 0.0)
    else:
        lead_times = np.maximum(panel.compute_lead_times(spec, spec.min_target_age), spec.horizon)
    training_steps = (spec.end_time - spec.start_time) / spec.step
    return horizon_error.compute_interval_scales(np.where(np.isinf(lead_times), training_steps, lead_times))


def find_longest_window(schema: Schema, predictor: Predictor) -> tuple[float, str]:
    """Return the longest history that a feature of `predictor` reads, and the name of its column."""
    source_names, windows = get_source_column_names(schema), [(0.0, "")]
    for column_index in predictor.encoding.columns:
        if (feature := schema.get_derived_feature(column_index)) and feature.kind not in TIME_KINDS:
            window = feature.span * (WARM_UP_HALF_LIVES if feature.kind == "smooth" else 1)
            windows.append((window, source_names[column_index]))
    return max(windows)


def describe_sparse_history(
    schema: Schema, spec: TimeSeriesSpec, predictor: Predictor, panel: TimeSeriesData
) -> Iterator[str]:
    """Yield a warning if the rows after the training period are too far apart for the features of `predictor`."""
    intervals = panel.compute_intervals(np.flatnonzero(panel.times > spec.end_time))
    if len(intervals) < MIN_INTERVAL_COUNT or not find_longest_window(schema, predictor)[0]:
        return
    if (interval := float(np.median(intervals))) > MAX_INTERVAL_RATIO * spec.row_interval:
        new, trained = (format_duration(value, spec.has_dates) for value in (interval, spec.row_interval))
        yield (
            f"The new rows are {new} apart, and the training rows {trained}, so the inputs' lags and moving averages "
            "are less accurate. Include the inputs of the times in between, with empty targets."
        )


def describe_short_history(
    schema: Schema, spec: TimeSeriesSpec, predictor: Predictor, panel: TimeSeriesData, row_mask: BoolArray | None = None
) -> Iterator[str]:
    """Yield a warning if any row in `row_mask` has less history than the longest window that `predictor` reads.

    A series that starts no later than the training period is exempt, since training had the same initial rows.
    """
    window, source_name = find_longest_window(schema, predictor)
    is_short = np.zeros(len(panel), bool)
    for series_slice in panel.series_slices if len(panel) else ():
        if (first_time := panel.times[series_slice.start]) > spec.start_time:
            is_short[series_slice] = panel.times[series_slice] < first_time + window
    if row_count := int((is_short if row_mask is None else is_short & row_mask).sum()):
        duration = format_duration(np.ceil(window / spec.row_interval) * spec.row_interval, spec.has_dates)
        yield (
            f"{row_count:,} row{'s have' if row_count > 1 else ' has'} too little history, and so a less accurate "
            f"prediction: the model reads '{source_name}' over {duration}. Include the earlier rows in the table."
        )
