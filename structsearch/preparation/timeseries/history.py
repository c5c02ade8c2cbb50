"""A series' history: every row of its table, also those without a target, so that a forecast needs only new rows.

The document has "times" and "utc_offsets", in days, and "values", (rows, inputs + targets), where a label is its code.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.column_values import extract_numbers
from structsearch.data.schema import Schema
from structsearch.data.timeseries.spec import TimeSeriesSpec
from structsearch.data.timeseries.time_axis import format_times, to_dates
from structsearch.data.timeseries.time_column import compute_utc_offsets, get_date_notation, read_times
from structsearch.io import Table
from structsearch.io.dates.notation import DateNotation
from structsearch.io.dates.writing import format_dates_like
from structsearch.stored_keys import SerializedDict

SOURCE_NAME = "the study's history"
MINUTES_PER_DAY = 1440


def _get_spec(schema: Schema) -> TimeSeriesSpec:
    assert schema.series_spec is not None
    return schema.series_spec


def _extract_targets(schema: Schema, table: Table) -> FloatArray:
    """Return each target's values or class codes, (rows, targets); NaN for a target that `table` lacks."""
    targets = schema.targets
    table.require_columns(name for name in targets.names if name in table.frame)
    if targets.classes:
        codes = np.arange(len(targets.classes))[-targets.output_count :, None]
        return targets.extract_available_values(table) @ codes
    missing = np.full(len(table.frame), np.nan)
    return np.column_stack([extract_numbers(table, name) if name in table.frame else missing for name in targets.names])


def _extract_rows(schema: Schema, table: Table) -> SerializedDict:
    spec = _get_spec(schema)
    times = read_times(table, spec.time_column, spec.has_dates)
    offsets: FloatArray = np.zeros(len(times))
    if spec.has_dates:
        offsets = compute_utc_offsets(get_date_notation(table, spec.time_column), np.nan_to_num(times))
    missing = np.full(len(times), np.nan)
    inputs = [column.extract_values(table) if column.name in table.frame else missing for column in schema.inputs]
    values = np.column_stack([*inputs, _extract_targets(schema, table)])
    return {"times": times, "utc_offsets": offsets, "values": values}


def _get_row_keys(schema: Schema, rows: SerializedDict) -> pd.MultiIndex:
    id_index = _get_spec(schema).series_id_index
    series_ids = np.zeros(len(rows["times"])) if id_index is None else rows["values"][:, id_index]
    return pd.MultiIndex.from_arrays([series_ids, rows["times"]])


def _merge_rows(schema: Schema, history: SerializedDict, rows: SerializedDict) -> SerializedDict:
    """Return `rows`, then the rows of `history` at other times. An empty cell of `rows` keeps its stored value."""
    history_keys, keys = _get_row_keys(schema, history), _get_row_keys(schema, rows)
    is_last = ~history_keys.duplicated(keep="last")
    stored_values = pd.DataFrame(history["values"][is_last], history_keys[is_last]).reindex(keys).to_numpy()
    rows = rows | {"values": np.where(np.isnan(rows["values"]), stored_values, rows["values"])}
    is_kept = ~history_keys.isin(keys)
    return {key: np.concatenate([rows[key], history[key][is_kept]]) for key in rows}


def build_history(schema: Schema, table: Table, test_table: Table | None) -> SerializedDict:
    """Return the document of the rows that have a time, and a series id if one is required."""
    history = _extract_rows(schema, table)
    if test_table is not None:
        history = _merge_rows(schema, history, _extract_rows(schema, test_table))
    is_valid = _get_row_keys(schema, history).to_frame().notna().all(axis=1).to_numpy()
    return {key: array[is_valid] for key, array in history.items()}


def _decode_labels(codes: FloatArray, labels: Sequence[str]) -> pd.Series:
    indices: IndexArray = np.nan_to_num(codes, nan=-1).astype(int)
    return pd.Series(pd.array(labels, dtype="str").take(indices, allow_fill=True))


def restore_history(schema: Schema, history: SerializedDict) -> Table:
    """Return the document `history` as a table."""
    spec, targets, times = _get_spec(schema), schema.targets, history["times"]
    columns = {spec.time_column: pd.Series(to_dates(times) if spec.has_dates else times)}
    input_values, target_values = np.hsplit(history["values"], [len(schema.inputs)])
    for column, values in zip(schema.inputs, input_values.T, strict=True):
        numbers = pd.Series(to_dates(values) if column.is_date else values)
        columns[column.name] = numbers if column.categories is None else _decode_labels(values, column.categories)
    for name, values in zip(targets.names, target_values.T, strict=True):
        columns[name] = _decode_labels(values, targets.classes) if targets.classes else pd.Series(values)
    notations = {}
    if spec.has_dates:
        offsets = np.round(history["utc_offsets"] * MINUTES_PER_DAY).astype("timedelta64[m]")
        notations[spec.time_column] = DateNotation.from_offsets(to_dates(times).to_numpy(), offsets, spec.date_format)
    return Table(pd.DataFrame(columns), SOURCE_NAME, date_notations=notations)


def append_to_history(schema: Schema, history: SerializedDict, table: Table) -> Table:
    """Return the rows of `table`, then the other rows of `history` with their times in the format of `table`."""
    spec, rows = _get_spec(schema), _extract_rows(schema, table)
    merged = _merge_rows(schema, history, rows)
    restored = restore_history(schema, merged)
    name, row_count = spec.time_column, len(table.frame)
    notation = get_date_notation(table, name)
    if notation.time_zone is None:
        notation = replace(get_date_notation(restored, name), date_format=notation.date_format)

    def load_original_frame() -> pd.DataFrame:
        original, stored = table.load_original_frame(), restored.frame.iloc[row_count:].copy()
        if spec.has_dates:
            instants = restored.frame[name].to_numpy()
            stored[name] = format_dates_like(instants[row_count:], original[name], instants[:row_count], notation)
        elif original[name].dtype.kind not in "fi":
            stored[name] = format_times(merged["times"][row_count:], has_dates=False)
        # Cells as written are kept for the times, and for the columns that the model does not read.
        value_names = restored.frame.columns.drop(name)
        combined = pd.concat([original.drop(columns=value_names, errors="ignore"), stored[[name]]], ignore_index=True)
        column_names = dict.fromkeys([*original.columns, *value_names])
        return pd.concat([combined, restored.frame[value_names]], axis=1)[list(column_names)]

    return replace(table, frame=restored.frame, date_notations={name: notation}, original_loader=load_original_frame)
