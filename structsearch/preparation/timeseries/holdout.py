"""Partitions a time series: fits its specification, derives its features and holds out its latest rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.gauges import get_series_labels
from structsearch.data.outliers import describe_outliers
from structsearch.data.panel_reading import mask_gross_errors, read_panel
from structsearch.data.schema import Schema
from structsearch.data.splits import split_at_fractions
from structsearch.data.timeseries.feature_candidates import build_candidate_features
from structsearch.data.timeseries.panel import REGULAR_STEP_TOLERANCE, TimeSeriesData
from structsearch.data.timeseries.spec import TimeSeriesSpec
from structsearch.data.timeseries.time_axis import (
    estimate_step,
    format_duration,
    format_times,
    is_business_daily,
    is_date_column,
)
from structsearch.data.timeseries.time_column import (
    compute_utc_offsets,
    get_date_notation,
    read_times,
    reject_encoded_dates,
)
from structsearch.errors import InputError
from structsearch.io import Table
from structsearch.preparation.holdout import (
    HoldoutPartition,
    encode_groups,
    find_rows_with_target,
    require_rows,
    require_search_rows,
)
from structsearch.preparation.timeseries.column_statistics import fit_column_limits, fit_input_processes
from structsearch.preparation.timeseries.gauge_readings import describe_sparse_series, extend_search_rows
from structsearch.settings import Settings

MIN_DUPLICATE_TIME_FRACTION = 0.2  # of the rows; from here on, a table may hold several series
MAX_DUPLICATE_KEY_FRACTION = 0.02  # of the rows, that repeat both a time and a series id
MAX_JUMP_RATIO = 0.5  # of the mean change within interleaved series to that between consecutive rows
MAX_REGULAR_FRACTION = 0.6  # of the intervals between the rows of interleaved series
MIN_ROWS_PER_SERIES = 5  # on average
MIN_INTERVAL_COUNT = 3
FEEDBACK_CLIP_FACTOR = 3.0  # times the target's range
MIN_DATE_LIKE_NUMBER = 1900  # a numeric time column that starts here or later may hold dates


def find_series_id_column(table: Table, settings: Settings) -> str | None:
    """Return the column that identifies the series in a table of several, or None.

    This is `settings.group` if its groups overlap in time. Otherwise it is a categorical column that explains duplicate
    times or, where gauges are read on different days, the jumps between consecutive readings.
    """
    time_column, targets = settings.time_column or "", list(settings.target)
    timed_frame = table.frame[table.frame[time_column].notna()]
    frame = timed_frame[timed_frame[targets].notna().any(axis=1)]
    if settings.group:
        time_ranges = frame.groupby(settings.group)[time_column].agg(["min", "max"]).sort_values("min").to_numpy()
        return settings.group if (time_ranges[1:, 0] < time_ranges[:-1, 1]).any() else None
    has_duplicates = frame[time_column].duplicated().mean() >= MIN_DUPLICATE_TIME_FRACTION
    id_columns = (
        name
        for name in frame
        if frame[name].dtype.kind not in "fM"
        and name not in (*settings.target, *settings.ignore)
        and frame[name].nunique() <= len(frame) / MIN_ROWS_PER_SERIES
        and frame.duplicated([time_column, name]).mean() < MAX_DUPLICATE_KEY_FRACTION
        and (has_duplicates or _has_interleaved_series(frame, timed_frame, time_column, name, targets[0]))
    )
    return min(id_columns, key=lambda name: frame[name].nunique(), default=None)


def _has_interleaved_series(
    frame: pd.DataFrame, timed_frame: pd.DataFrame, time_column: str, name: str, target: str
) -> bool:
    """Whether `name` identifies series that are read at different times. `frame` has the rows with a target.

    In one evenly spaced series, a column such as the weekday may also explain the jumps, so it never counts there.
    """
    duplicate_fraction, key_fraction = (
        timed_frame.duplicated(key).mean() for key in (time_column, [time_column, name])
    )
    if duplicate_fraction >= MIN_DUPLICATE_TIME_FRACTION and key_fraction < MAX_DUPLICATE_KEY_FRACTION:
        return True
    readings = frame[[time_column, name, target]].sort_values(time_column)
    intervals = readings[time_column].diff().dropna()
    median_interval = intervals.median()
    regular_fraction = ((intervals - median_interval).abs() < REGULAR_STEP_TOLERANCE * median_interval).mean()
    if frame[target].dtype.kind != "f" or (regular_fraction > MAX_REGULAR_FRACTION and not duplicate_fraction):
        return False
    own_jump, pooled_jump = readings.groupby(name)[target].diff().abs().mean(), readings[target].diff().abs().mean()
    return bool(own_jump < MAX_JUMP_RATIO * pooled_jump and readings[name].notna().all())


def partition_series(
    table: Table,
    schema: Schema,
    settings: Settings,
    series_id_column: str | None,
    holdout_fraction: float,
    test_table: Table | None,
) -> HoldoutPartition:
    """Return the rows in time order. The test rows are the latest `holdout_fraction`, or those of `test_table`."""
    panel, spec = _read_training_panel(table, schema, settings, series_id_column)
    row_indices = _find_trainable_rows(spec, panel)
    if spec.horizon:
        require_rows(table, len(row_indices), f"a target and another one {spec.horizon} steps (--horizon) before it")
    groups = encode_groups(table, None if series_id_column else settings.group, panel.source_row_indices[row_indices])
    groups = pd.factorize(panel.times[row_indices])[0] if groups is None else groups
    search_row_count = len(row_indices)
    if holdout_fraction:
        search_row_count = len(split_at_fractions(np.arange(len(row_indices)), groups, [1 - holdout_fraction])[0])
        search_row_count = extend_search_rows(schema, spec, panel.take(row_indices), groups, search_row_count)
    require_search_rows(search_row_count, holdout_fraction)

    if not settings.keep_outliers:
        search_panel = panel.take(np.flatnonzero(panel.times <= panel.times[row_indices[search_row_count - 1]]))
        series_count = max(len(get_series_labels(replace(schema, series_spec=spec))), 1)
        spec = replace(spec, reading_limits=fit_column_limits(schema, search_panel, series_count))
        panel = mask_gross_errors(panel, schema, spec)
        is_valid = np.isin(row_indices, _find_trainable_rows(spec, panel))
        row_indices, groups = row_indices[is_valid], groups[is_valid]
        search_row_count = int(is_valid[:search_row_count].sum())
        require_search_rows(search_row_count, holdout_fraction)
        if holdout_fraction and search_row_count == len(row_indices):
            raise InputError(f"Every held-out target of {table.source} is a sentinel code. Empty those cells.")

    spec = _fit_spec(spec, schema, panel, panel.times[row_indices[search_row_count - 1]])
    spec = replace(spec, end_time=float(panel.times[row_indices[-1 if settings.refit else search_row_count - 1]]))
    partition = HoldoutPartition(
        schema=replace(schema, series_spec=spec),
        x=panel.compute_columns(spec)[row_indices],
        y=_mask_targets_without_lags(spec, panel)[row_indices],
        groups=groups,
        source_row_indices=panel.source_row_indices[row_indices],
        search_row_count=search_row_count,
        times=panel.times[row_indices],
        series_indices=panel.series_ids[row_indices],
        notes=(
            *_describe_series(spec, panel, row_indices, series_id_column, len(table.frame)),
            *describe_sparse_series(schema, spec, panel.take(row_indices[:search_row_count])),
        ),
        outliers=panel.outliers,
    )
    return partition if test_table is None else _append_test_table(partition, spec, panel, test_table)


def _read_training_panel(
    table: Table, schema: Schema, settings: Settings, series_id_column: str | None
) -> tuple[TimeSeriesData, TimeSeriesSpec]:
    """Return the unmasked readings of `table`, and a specification that describes only its time column."""
    time_column = settings.time_column or ""
    has_dates, notation = is_date_column(table, time_column), get_date_notation(table, time_column)
    series_id_index = [column.name for column in schema.inputs].index(series_id_column) if series_id_column else None
    times = read_times(table, time_column, has_dates)
    if not has_dates:
        reject_encoded_dates(table, time_column, times)
    offsets = compute_utc_offsets(notation, times) if notation.has_offsets else None
    inputs, targets = schema.extract_inputs(table), schema.targets.extract_values(table)
    panel = TimeSeriesData.from_unsorted(times, inputs, targets, series_id_index, offsets)
    require_rows(table, len(panel.observed_indices), f"a target and a '{time_column}'")
    target_intervals = panel.compute_intervals(panel.observed_indices)
    if len(target_intervals) < MIN_INTERVAL_COUNT:
        raise InputError(
            f"The time column '{time_column}' of {table.source} has {len(target_intervals)} nonzero intervals between "
            f"rows with a target; at least {MIN_INTERVAL_COUNT} are required. Check --time-column."
        )
    step = estimate_step(target_intervals, has_dates)
    return panel, TimeSeriesSpec(
        time_column,
        has_dates,
        step,
        start_time=0.0,
        end_time=0.0,
        horizon=settings.horizon or 0,
        series_id_index=series_id_index,
        row_interval=min(estimate_step(panel.compute_intervals(), has_dates), step),
        uses_local_clock=notation.has_offsets,
        date_format=notation.date_format,
    )


def _mask_targets_without_lags(spec: TimeSeriesSpec, panel: TimeSeriesData) -> FloatArray:
    """Return the targets, with NaN where a lagged target is required and no observation is old enough."""
    if not spec.horizon:
        return panel.targets
    return np.where(np.isfinite(panel.compute_lead_times(spec, spec.min_target_age)), panel.targets, np.nan)


def _find_trainable_rows(spec: TimeSeriesSpec, panel: TimeSeriesData) -> IndexArray:
    """Return the indices of the rows with a target to train on, oldest first."""
    indices = np.flatnonzero(~np.isnan(_mask_targets_without_lags(spec, panel)).all(1))
    return indices[np.argsort(panel.times[indices], kind="stable")]


def _fit_spec(spec: TimeSeriesSpec, schema: Schema, panel: TimeSeriesData, end_time: float) -> TimeSeriesSpec:
    """Return `spec` with its data-dependent fields, fitted on the rows up to `end_time` so that no test row leaks."""
    search_panel = panel.take(np.flatnonzero(panel.times <= end_time))
    start_time = float(search_panel.times[search_panel.observed_indices].min())
    spec = replace(spec, start_time=start_time, end_time=float(end_time))
    if spec.end_time == spec.start_time:
        raise InputError(f"The rows to search on all have the same '{spec.time_column}'. Lower --holdout.")
    for name, values in zip(schema.targets.output_names, _mask_targets_without_lags(spec, search_panel).T, strict=True):
        if np.isnan(values).all():
            (end_text,) = format_times(np.array([end_time]), spec.has_dates)
            raise InputError(
                f"The target '{name}' has no value to learn up to {end_text}, and the later rows are held out. Lower "
                "--holdout, or run a study of this target alone."
            )
    numeric_indices = [index for index, column in enumerate(schema.inputs) if column.categories is None]
    features = build_candidate_features(spec, search_panel, numeric_indices, schema.targets.classes is not None)
    if not features and not schema.inputs:
        raise InputError("The series has no column to predict from. Use --horizon to predict from the target's past.")
    target_ranges = np.nanmax(search_panel.targets, axis=0) - np.nanmin(search_panel.targets, axis=0)
    return replace(
        spec,
        derived_features=features,
        feedback_clip=tuple((FEEDBACK_CLIP_FACTOR * target_ranges).tolist()),
        input_processes=fit_input_processes(schema, search_panel, spec.row_interval),
    )


def _append_test_table(
    partition: HoldoutPartition, spec: TimeSeriesSpec, training_panel: TimeSeriesData, test_table: Table
) -> HoldoutPartition:
    """Append the rows of `test_table`, with the earlier training rows as their history.

    If it has rows after `spec.end_time`, only those are scored, since the others may repeat training rows.
    """
    schema = partition.schema
    test_targets = schema.targets.extract_scoring_values(test_table)
    find_rows_with_target(test_table, test_targets)  # raises if there is none
    test_panel = read_panel(test_table, schema, spec)
    if schema.targets.classes:
        test_panel = test_panel.with_targets(test_targets[test_panel.source_row_indices])
    start_times = {
        int(test_panel.series_ids[rows.start]): test_panel.times[rows.start] for rows in test_panel.series_slices
    }
    is_earlier = training_panel.times < pd.Series(training_panel.series_ids).map(start_times).to_numpy()
    history = training_panel.take(np.flatnonzero(is_earlier))
    times = np.append(history.times, test_panel.times)
    joined_panel = TimeSeriesData.from_unsorted(
        times,
        np.vstack([history.inputs, test_panel.inputs]),
        np.vstack([history.targets, test_panel.targets]),
        spec.series_id_index,
        np.append(history.local_times, test_panel.local_times) - times,
    )
    row_indices = _find_trainable_rows(spec, joined_panel)
    row_indices = row_indices[joined_panel.source_row_indices[row_indices] >= len(history)]
    is_after_training = joined_panel.times[row_indices] > spec.end_time
    row_indices = row_indices[is_after_training] if is_after_training.any() else row_indices
    if not len(row_indices):
        raise InputError(f"{test_table.source} has no target with another one {spec.horizon} steps before it.")
    assert partition.times is not None and partition.series_indices is not None
    test_row_indices = test_panel.source_row_indices[joined_panel.source_row_indices[row_indices] - len(history)]
    # A test table within the training period is treated as separate series.
    series_id_offset = 0 if is_after_training.any() else partition.series_indices.max() + 1
    outlier_notes = (f"In {test_table.source}: {note}" for note in describe_outliers(test_panel.outliers))
    return replace(
        partition,
        x=np.vstack([partition.x, joined_panel.compute_columns(spec)[row_indices]]),
        y=np.vstack([partition.y, _mask_targets_without_lags(spec, joined_panel)[row_indices]]),
        notes=(*partition.notes, *outlier_notes),
        groups=np.append(partition.groups, np.full(len(row_indices), -1)),
        source_row_indices=np.append(partition.source_row_indices, test_row_indices),
        times=np.append(partition.times, joined_panel.times[row_indices]),
        series_indices=np.append(partition.series_indices, joined_panel.series_ids[row_indices] + series_id_offset),
    )


def _describe_series(
    spec: TimeSeriesSpec,
    panel: TimeSeriesData,
    row_indices: IndexArray,
    series_id_column: str | None,
    table_row_count: int,
) -> Iterator[str]:
    """Yield the study's notes on the time axis and on the rows that are not trained on."""
    times: FloatArray = panel.local_times[row_indices]
    first_time, last_time = format_times(times[[0, -1]], spec.has_dates)
    spacing = "with a step of" if panel.is_regular(spec.step) else "at irregular times; the usual step is"
    if is_business_daily(times, spec.step, spec.has_dates):
        spacing = "on working days; the usual step is"
    yield f"Series: {first_time} to {last_time}, {spacing} {format_duration(spec.step, spec.has_dates)}."
    if spec.uses_local_clock:
        yield f"'{spec.time_column}' has UTC offsets. Seasons follow its local clock, and lags follow the elapsed time."
    if not spec.has_dates and times[0] >= MIN_DATE_LIKE_NUMBER:
        yield f"'{spec.time_column}' is read as plain numbers. If it holds dates, give their format with --date-format."
    if series_id_column:
        yield (
            f"'{series_id_column}' tells {len(panel.series_slices)} series apart. Each has its own history, and splits "
            "follow time."
        )
    elif (duplicate_fraction := np.mean(np.diff(panel.times[row_indices]) == 0)) >= MIN_DUPLICATE_TIME_FRACTION:
        yield (
            f"{duplicate_fraction:.0%} of the rows repeat a time, and are read as repeated measurements of one series. "
            "If they are several series, name the column that tells them apart with --group."
        )
    if dropped_count := table_row_count - len(panel):
        yield f"Left out {dropped_count:,} row{'s' * (dropped_count > 1)} without a '{spec.time_column}'."
    if lag_only_count := len(panel.observed_indices) - len(row_indices):
        subject = f"{lag_only_count:,} targets serve" if lag_only_count > 1 else "target serves"
        yield f"The first {subject} only as history."
