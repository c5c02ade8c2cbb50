"""Per-column statistics of a time series: the limits of valid readings, and each input's autocorrelation."""

from itertools import product

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.schema import Schema
from structsearch.data.timeseries.gross_errors import NO_LIMITS, ReadingLimits, fit_reading_limits
from structsearch.data.timeseries.panel import TimeSeriesData
from structsearch.data.timeseries.spec import InputProcess

MAX_CORRELATION = 0.9999
AUTOCORRELATION_LAGS = (1, 2, 4, 8, 16, 32)  # in readings
MIN_SIGNIFICANT_CORRELATION = 0.3


def fit_column_limits(schema: Schema, panel: TimeSeriesData, series_count: int) -> tuple[ReadingLimits, ...]:
    """Return the limits of each input, then of each output of each series id. Categories, classes and angles have none.

    Gauges differ in scale, so each has its own limits, unless it has too few readings for them.
    """
    targets, rows_by_id = schema.targets, {int(panel.series_ids[rows.start]): rows for rows in panel.series_slices}

    def fit_pooled_limits(values: FloatArray) -> ReadingLimits:
        return fit_reading_limits([values[rows] for rows in panel.series_slices])

    limits = [
        fit_pooled_limits(values) if column.categories is None else NO_LIMITS
        for column, values in zip(schema.inputs, panel.inputs.T, strict=True)
    ]
    is_numeric = [targets.classes is None and targets.output_names.count(name) == 1 for name in targets.output_names]
    pooled_limits = list(map(fit_pooled_limits, panel.targets.T))
    for series_id, output_index in product(range(series_count), range(len(is_numeric))):
        own_limits = fit_reading_limits([panel.targets[rows_by_id.get(series_id, slice(0)), output_index]])
        gauge_limits = pooled_limits[output_index] if own_limits == NO_LIMITS else own_limits
        limits.append(gauge_limits if is_numeric[output_index] else NO_LIMITS)
    return tuple(limits)


def fit_input_processes(schema: Schema, panel: TimeSeriesData, default_step: float) -> tuple[InputProcess, ...]:
    return tuple(
        _fit_input_process(panel, values, column.categories is not None, default_step)
        for column, values in zip(schema.inputs, panel.inputs.T, strict=True)
    )


def _fit_input_process(
    panel: TimeSeriesData, values: FloatArray, is_categorical: bool, default_step: float
) -> InputProcess:
    """Estimate each autocorrelation as 1 minus the dissimilarity of lagged pairs over that of random pairs."""
    indices = np.flatnonzero(~np.isnan(values))
    intervals, readings, series_ids = panel.compute_intervals(indices), values[indices], panel.series_ids[indices]
    if not len(intervals) or not np.ptp(readings):
        return InputProcess(step=default_step, correlation=0.0, persistence=0.0)
    step_correlations = []
    for lag in AUTOCORRELATION_LAGS:
        changes = (readings[lag:] - readings[:-lag])[series_ids[lag:] == series_ids[:-lag]]
        if not len(changes):
            break
        if is_categorical:
            fractions = np.bincount(readings.astype(int)) / len(readings)
            ratio = float(np.mean(changes != 0) / (1 - np.sum(fractions**2)))
        else:
            ratio = float(np.mean(changes**2) / (2 * readings.var()))
        correlation = float(np.clip(1 - ratio, 0 if lag == 1 else MIN_SIGNIFICANT_CORRELATION, MAX_CORRELATION))
        step_correlations.append(correlation ** (1 / lag))
        if correlation <= MIN_SIGNIFICANT_CORRELATION:
            break
    persistence = max(
        step_correlations[: -1 if correlation <= MIN_SIGNIFICANT_CORRELATION else None], default=step_correlations[0]
    )
    return InputProcess(step=float(np.median(intervals)), correlation=min(step_correlations), persistence=persistence)
