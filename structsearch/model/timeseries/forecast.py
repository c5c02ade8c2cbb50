"""Forecasting: predicts the rows of a time series after its last observed target."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.panel_reading import mask_gross_errors, read_panel
from structsearch.data.timeseries.panel import TimeSeriesData
from structsearch.data.timeseries.spec import INPUT_KINDS, LAG_TOLERANCE, MIN_STEP_FRACTION, TIME_KINDS, TimeSeriesSpec
from structsearch.data.timeseries.time_axis import format_duration, format_times
from structsearch.errors import InputError
from structsearch.io import Table
from structsearch.model.model import Model
from structsearch.model.predicted_rows import PredictedRows
from structsearch.model.timeseries.future_rows import (
    append_future_rows,
    find_forecast_origin,
    has_rows_between_steps,
    select_forecast_rows,
)
from structsearch.model.timeseries.horizon_error import HorizonErrorModel
from structsearch.model.timeseries.missing_history import find_missing_inputs
from structsearch.model.timeseries.prediction import (
    build_feature_matrix,
    compute_aging_scales,
    compute_lead_time_scales,
    describe_short_history,
)
from structsearch.model.timeseries.shifts import ResidualProcess
from structsearch.model.timeseries.warnings import JUMP_LEVEL, describe_gross_errors, describe_jumps

MAX_STEPS = 100_000
JUMP_CHECK_ROW_COUNT = 3  # the last observations of each series, which are checked for a jump
MIN_SKIPPED_INTERVAL_STEPS = 1.5  # a longer interval between rows means that a date is skipped
MAX_LISTED_TIMES = 5


def compute_forecast(
    model: Model,
    spec: TimeSeriesSpec,
    horizon_error: HorizonErrorModel | None,
    processes: Sequence[ResidualProcess],
    table: Table,
    steps: int | None,
    interval: float | None,
) -> pd.DataFrame:
    """Return the forecast rows in time order, with `attrs["notes"]` and `attrs["warnings"]`."""
    if steps is not None and not (isinstance(steps, int | np.integer) and 1 <= steps <= MAX_STEPS):
        raise InputError(f"--steps is a whole number from 1 to {MAX_STEPS:,}; not {steps}.")
    schema, predictor = model.schema, model.predictor
    table.require_columns(model.targets)
    # Lags do not read a gross error, but the forecast still starts after its row.
    unmasked_spec = replace(spec, reading_limits=())
    unmasked_panel = read_panel(table, schema, unmasked_spec)
    if steps is not None:
        table = append_future_rows(schema, spec, table, unmasked_panel, steps)
        unmasked_panel = read_panel(table, schema, unmasked_spec)
    is_forecast = select_forecast_rows(spec, table, unmasked_panel, steps)
    panel = mask_gross_errors(unmasked_panel, schema, spec)
    _require_future_inputs(model, spec, table, unmasked_panel, is_forecast)

    x, outputs = _predict_with_correction(model, spec, horizon_error, panel)
    indices = np.flatnonzero(is_forecast)
    indices = indices[np.argsort(panel.times[indices], kind="stable")]
    source_indices, table_rows = panel.source_row_indices[indices], model.predict_rows(table)
    scales = compute_lead_time_scales(spec, horizon_error, panel, is_corrected=True)
    scales *= compute_aging_scales(schema, spec, predictor, processes, panel)
    forecast_rows = replace(
        table_rows.take(source_indices), x=x[indices], outputs=outputs[indices], interval_scales=scales[indices]
    )
    frame = model.build_prediction_frame(_take_table_rows(table, source_indices), forecast_rows, interval)
    frame = frame.drop(columns=[f"{name}_abnormal" for name in model.targets], errors="ignore")

    first_time, last_time = format_times(panel.local_times[indices[[0, -1]]], spec.has_dates)
    frame.attrs["notes"] = [
        f"{len(indices):,} forecast{'s' * (len(indices) > 1)} from {first_time} to {last_time}. "
        f"The step is {format_duration(spec.step, spec.has_dates)}.",
        *_describe_missing_values(model, spec, panel, is_forecast),
    ]
    frame.attrs["warnings"] = [
        *describe_gross_errors(panel),
        *_describe_recent_jumps(model, table, panel, table_rows),
        *describe_short_history(schema, spec, predictor, panel, is_forecast),
        *model.describe_target_drift(table, table_rows),
    ]
    return frame


def _take_table_rows(table: Table, row_indices: IndexArray) -> Table:
    original_frame = table.load_original_frame().iloc[row_indices].reset_index(drop=True)
    frame = table.frame.iloc[row_indices].reset_index(drop=True)
    return replace(table, frame=frame, original_loader=lambda: original_frame)


def _find_min_input_lags(model: Model) -> dict[int, float]:
    """Return the smallest lag at which the network reads each input, by input index."""
    min_lags: dict[int, float] = {}
    for column in model.predictor.encoding.columns:
        feature = model.schema.get_derived_feature(column)
        if feature is None or feature.kind in INPUT_KINDS:
            input_index, lag = (feature.source, feature.span * (feature.kind == "lag")) if feature else (column, 0.0)
            min_lags[input_index] = min(lag, min_lags.get(input_index, np.inf))
    return min_lags


def _require_future_inputs(
    model: Model, spec: TimeSeriesSpec, table: Table, panel: TimeSeriesData, is_forecast: BoolArray
) -> None:
    """Raise InputError if an input ends before the last time at which the forecast reads it.

    An input that is already missing at the forecast origin widens the intervals instead, as does a missing value that
    is followed by an observed one.
    """
    lacks_input, required_names = np.zeros(len(panel), bool), []
    is_missing = find_missing_inputs(model.schema, model.predictor, panel)
    for input_index, lag in sorted(_find_min_input_lags(model).items()):
        name = model.schema.inputs[input_index].name
        is_observed = table.frame[name].notna().to_numpy()[panel.source_row_indices]
        is_uncovered = np.zeros(len(panel), bool)
        for rows in panel.series_slices:
            last_observed_time = panel.times[rows][is_observed[rows]].max(initial=-np.inf)
            is_missing_at_origin = is_missing[find_forecast_origin(table, panel, rows), input_index]
            is_past_end = panel.times[rows] - lag >= last_observed_time + MIN_STEP_FRACTION * spec.row_interval
            is_uncovered[rows] = is_forecast[rows] & is_past_end & ~is_missing_at_origin
        if is_uncovered.any():
            lacks_input |= is_uncovered
            required_names.append(name)
    if required_names:
        first, last = format_times(np.sort(panel.local_times[lacks_input])[[0, -1]], spec.has_dates)
        subject = f"forecasts from {first} to {last} need" if first != last else f"forecast for {first} needs"
        raise InputError(
            f"The {subject} future values of {', '.join(map(repr, required_names))}, which {table.source} does not "
            "have. Add rows for those dates with these inputs and an empty target; or search with --ignore for them, "
            "to forecast from the past alone."
        )


def _predict_with_correction(
    model: Model, spec: TimeSeriesSpec, horizon_error: HorizonErrorModel | None, panel: TimeSeriesData
) -> tuple[FloatArray, FloatArray]:
    """Return the columns and the outputs. Forecasts below the horizon are corrected, then fed back to later ones."""
    schema, predictor = model.schema, model.predictor
    x = build_feature_matrix(schema, spec, predictor, panel)
    outputs = predictor.predict(x)
    if horizon_error is None or spec.horizon == 1:
        return x, outputs
    lead_times = panel.compute_lead_times(spec, 0.0)
    corrected = horizon_error.correct_panel_predictions(spec, panel, schema.targets.unscale_outputs(outputs), 0.0)
    has_target: BoolArray = np.any(~np.isnan(panel.targets), axis=1)
    is_after_origin = np.arange(len(panel)) > panel.find_latest(has_target, -np.inf)
    is_corrected = np.isnan(panel.targets) & (lead_times < spec.horizon - LAG_TOLERANCE) & is_after_origin[:, None]
    is_fed_back = is_corrected
    if has_rows_between_steps(spec):
        is_fed_back = is_corrected & (np.abs(lead_times - lead_times.round()) < 1 - MIN_STEP_FRACTION)
    filled_panel = panel.with_targets(np.where(is_fed_back, corrected, panel.targets))
    x = build_feature_matrix(schema, spec, predictor, filled_panel)
    return x, np.where(is_corrected, schema.targets.scale_values(corrected), predictor.predict(x))


def _describe_recent_jumps(
    model: Model, table: Table, panel: TimeSeriesData, table_rows: PredictedRows
) -> Iterator[str]:
    """Yield a warning for each jump among the last observations. `table_rows` covers the whole `table`."""
    if model.intervals is None:
        return
    boundaries = np.flatnonzero(np.diff(panel.series_ids[panel.observed_indices])) + 1
    indices_by_series = np.split(panel.observed_indices, boundaries)
    recent_panel = panel.take(np.concatenate([indices[-JUMP_CHECK_ROW_COUNT:] for indices in indices_by_series]))
    if len(recent_panel):
        indices = recent_panel.source_row_indices
        frame = model.build_prediction_frame(_take_table_rows(table, indices), table_rows.take(indices), JUMP_LEVEL)
        observed = model.schema.targets.decode_outputs(recent_panel.targets)
        yield from describe_jumps(frame, recent_panel, observed, model.targets)


def _describe_missing_values(
    model: Model, spec: TimeSeriesSpec, panel: TimeSeriesData, is_forecast: BoolArray
) -> Iterator[str]:
    """Yield a note on how missing values and skipped dates were filled, if the forecast reads any."""
    features = filter(None, map(model.schema.get_derived_feature, model.predictor.encoding.columns))
    max_lag = max((feature.span for feature in features if feature.kind not in (*TIME_KINDS, "smooth")), default=0.0)
    is_read = is_forecast | (panel.times >= panel.times[is_forecast].min() - max_lag - spec.step)
    has_missing = np.isnan(panel.inputs[:, list(_find_min_input_lags(model))]).any(1)
    if spec.horizon and not has_rows_between_steps(spec):
        has_missing |= np.isnan(panel.targets).any(1)
    is_long_interval = np.diff(panel.times) > MIN_SKIPPED_INTERVAL_STEPS * spec.step
    follows_skipped_date = np.append(False, is_long_interval & (np.diff(panel.series_ids) == 0))
    for mask, prefix in (
        (is_read & ~is_forecast & has_missing, "Cells are empty at"),
        (is_read & follows_skipped_date & bool(max_lag), "Dates are skipped before"),
    ):
        if mask.any():
            times = format_times(panel.local_times[mask][-MAX_LISTED_TIMES:], spec.has_dates)
            ellipsis = "…, " * bool(mask.sum() > MAX_LISTED_TIMES)
            feedback = ", and an empty target is replaced by its prediction" * bool(spec.horizon)
            yield f"{prefix} {ellipsis}{', '.join(times)}. A lag takes the latest value before a gap{feedback}."
