"""Reads a table as the panel data of a fitted schema, and masks its gross errors."""

from dataclasses import replace
from operator import attrgetter

import numpy as np

from structsearch.data.outliers import DECIMAL_SHIFT, GROSS_ERROR, SENTINEL, Outlier
from structsearch.data.schema import Schema
from structsearch.data.timeseries.gross_errors import ErrorKind, classify_readings
from structsearch.data.timeseries.panel import TimeSeriesData
from structsearch.data.timeseries.spec import TimeSeriesSpec
from structsearch.data.timeseries.time_column import compute_utc_offsets, get_date_notation, read_times
from structsearch.errors import InputError
from structsearch.io import Table

MAX_LISTED_SERIES = 20
_REASONS = {ErrorKind.SENTINEL: SENTINEL, ErrorKind.DECIMAL_SHIFT: DECIMAL_SHIFT, ErrorKind.SPIKE: GROSS_ERROR}


def read_panel(table: Table, schema: Schema, spec: TimeSeriesSpec) -> TimeSeriesData:
    """Return every row of `table`, with NaN for its gross errors.

    The target columns are required only if `spec` has a horizon, that is, if lagged targets are inputs.
    """
    times = read_times(table, spec.time_column, spec.has_dates)
    if np.isnan(times).any():
        raise InputError(
            f"Row {np.isnan(times).argmax() + 1} of {table.source} has no '{spec.time_column}'. Fill it in, or delete "
            "the row."
        )
    if spec.horizon:
        table.require_columns(schema.targets.names)
    offsets = compute_utc_offsets(get_date_notation(table, spec.time_column), times) if spec.uses_local_clock else None
    inputs, targets = schema.extract_inputs(table), schema.targets.extract_available_values(table)
    panel = TimeSeriesData.from_unsorted(times, inputs, targets, spec.series_id_index, offsets)
    if spec.series_id_index is not None and panel.series_ids[:1] < 0:
        id_column = schema.inputs[spec.series_id_index]
        raise InputError(
            f"Row {panel.source_row_indices[0] + 1} of {table.source} belongs to none of the series in "
            f"'{id_column.name}' that the model was trained on: "
            f"{', '.join((id_column.categories or ())[:MAX_LISTED_SERIES])}."
        )
    return mask_gross_errors(panel, schema, spec)


def mask_gross_errors(panel: TimeSeriesData, schema: Schema, spec: TimeSeriesSpec) -> TimeSeriesData:
    """Return `panel` with NaN for each gross error, and with the errors listed in `outliers`."""
    if not spec.reading_limits:
        return panel
    values, outliers = np.hstack([panel.inputs, panel.targets]), []
    names = [*(column.name for column in schema.inputs), *schema.targets.output_names]
    input_count, output_count = panel.inputs.shape[1], panel.targets.shape[1]
    for column_index, (name, column) in enumerate(zip(names, values.T, strict=True)):
        kinds = np.zeros(len(panel), int)
        for rows in panel.series_slices if len(panel) else ():
            offset = output_count * max(panel.series_ids[rows.start], 0) if column_index >= input_count else 0
            kinds[rows] = classify_readings(column[rows], spec.reading_limits[column_index + offset])
        outliers += [
            Outlier(int(panel.source_row_indices[index]) + 1, name, float(column[index]), _REASONS[kinds[index]])
            for index in np.flatnonzero(kinds)
        ]
        column[kinds != ErrorKind.NONE] = np.nan
    inputs, targets = np.hsplit(values, [len(schema.inputs)])
    return replace(panel, inputs=inputs, targets=targets, outliers=tuple(sorted(outliers, key=attrgetter("row"))))
