"""The rows that a forecast covers: selects those after the last observed target, and appends any that are missing."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from structsearch.array_types import BoolArray
from structsearch.data.schema import Schema
from structsearch.data.timeseries.panel import TimeSeriesData
from structsearch.data.timeseries.spec import LAG_TOLERANCE, MIN_STEP_FRACTION, TimeSeriesSpec
from structsearch.data.timeseries.time_axis import compute_future_times, format_times, to_dates
from structsearch.data.timeseries.time_column import compute_utc_offsets, get_date_notation
from structsearch.errors import InputError
from structsearch.io import Table
from structsearch.io.dates.notation import DateNotation
from structsearch.io.dates.writing import format_dates_like


def has_rows_between_steps(spec: TimeSeriesSpec) -> bool:
    """Whether rows are more frequent than observations of the target."""
    return spec.row_interval < MIN_STEP_FRACTION * spec.step


def find_forecast_origin(table: Table, panel: TimeSeriesData, series_rows: slice) -> int:
    """Return the index in `panel` of the last of `series_rows` that has an observed target."""
    observed_indices = np.flatnonzero(~np.isnan(panel.targets[series_rows]).all(1))
    if not len(observed_indices):
        raise InputError(
            f"{table.source} has no known target{' in one of its series' * (len(panel.series_slices) > 1)}, and a "
            "forecast starts from the last one. Include the history, or use predict."
        )
    return series_rows.start + int(observed_indices[-1])


def select_forecast_rows(spec: TimeSeriesSpec, table: Table, panel: TimeSeriesData, steps: int | None) -> BoolArray:
    """Return the mask of the rows of `panel` up to `steps` after each series' origin; all of them if it is None."""
    is_forecast = np.zeros(len(panel), bool)
    for series_rows in panel.series_slices:
        origin = find_forecast_origin(table, panel, series_rows)
        later_rows = np.arange(origin + 1, series_rows.stop)
        if has_rows_between_steps(spec):
            max_time = np.inf if steps is None else panel.times[origin] + (steps + LAG_TOLERANCE) * spec.step
            is_forecast[later_rows[panel.times[later_rows] <= max_time]] = True
        else:
            is_forecast[later_rows[:steps]] = True
    if not is_forecast.any():
        raise InputError(
            f"{table.source} has no rows past its last known target. Add rows with later dates and an empty target, or "
            "give --steps."
        )
    return is_forecast


def append_future_rows(schema: Schema, spec: TimeSeriesSpec, table: Table, panel: TimeSeriesData, steps: int) -> Table:
    """Return `table` with empty rows appended, so that each series extends `steps` past its origin."""
    original_frame = table.load_original_frame()
    typed_frames, original_frames = [table.frame], [original_frame]
    for series_rows in panel.series_slices:
        origin, last_row = find_forecast_origin(table, panel, series_rows), series_rows.stop - 1
        existing_steps = min(last_row - origin, round((panel.times[last_row] - panel.times[origin]) / spec.step))
        if existing_steps >= steps:
            continue
        series = panel.take(series_rows)
        typed_times, original_times = _build_time_cells(spec, table, series, original_frame, steps - existing_steps)
        typed_columns, original_columns = {spec.time_column: typed_times}, {spec.time_column: original_times}
        if spec.series_id_index is not None:
            name, source_row = schema.inputs[spec.series_id_index].name, panel.source_row_indices[origin]
            typed_columns[name] = table.frame[name].iloc[source_row]
            original_columns[name] = original_frame[name].iloc[source_row]
        typed_frames.append(pd.DataFrame(typed_columns))
        original_frames.append(pd.DataFrame(original_columns))
    extended_original = pd.concat(original_frames, ignore_index=True)
    return replace(table, frame=pd.concat(typed_frames, ignore_index=True), original_loader=lambda: extended_original)


def _build_time_cells(
    spec: TimeSeriesSpec, table: Table, series: TimeSeriesData, original_frame: pd.DataFrame, step_count: int
) -> tuple[Any, Any]:
    """Return the `step_count` times after `series`, formatted as in `table.frame` and as in `original_frame`."""
    name, notation = spec.time_column, get_date_notation(table, spec.time_column)
    if not spec.has_dates:
        times = compute_future_times(series.times, spec.step, step_count, has_dates=False)
        return times, times if original_frame[name].dtype.kind in "fi" else format_times(times, has_dates=False)
    if spec.step < 1:
        times = compute_future_times(series.times, spec.step, step_count, has_dates=True)
    else:  # daily and monthly steps keep their local time of day across a change of the UTC offset
        local_times = series.times + compute_utc_offsets(notation, series.times)
        local_times = compute_future_times(local_times, spec.step, step_count, has_dates=True)
        times = local_times - compute_utc_offsets(notation, local_times - compute_utc_offsets(notation, local_times))
    instants, past_instants = to_dates(times).to_numpy(), to_dates(series.times).to_numpy()
    typed_cells, original_cells = (
        format_dates_like(instants, frame[name].iloc[series.source_row_indices], past_instants, frame_notation)
        for frame, frame_notation in ((table.frame, DateNotation()), (original_frame, notation))
    )
    return typed_cells, original_cells
