"""The record of each gauge of a series: its readings, predictions, intervals and alarms, as arrays to draw."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.column_values import extract_numbers
from structsearch.data.schema import Schema
from structsearch.data.timeseries.time_column import read_times
from structsearch.errors import InputError
from structsearch.io import Table
from structsearch.metrics import expand_binary_probabilities
from structsearch.model.model import Model

DEFAULT_LEVEL = 0.9


class Record(NamedTuple):
    """One target of one series, oldest first. For classes, the values are the last class's probability."""

    series_id: int
    target_index: int
    times: FloatArray
    observed: FloatArray  # NaN where there is no reading
    predicted: FloatArray
    lower: FloatArray  # NaN without an interval
    upper: FloatArray
    is_abnormal: BoolArray
    has_shift: BoolArray  # a lasting shift is reported

    def take(self, rows: IndexArray | BoolArray) -> Record:
        return Record._make([*self[:2], *(array[rows] for array in self[2:])])

    def extend(self, later: Record) -> Record:
        """Return this record up to the start of `later`, and then `later`."""
        earlier = self.take(self.times < later.times.min(initial=np.inf))
        arrays = map(np.concatenate, zip(earlier[2:], later[2:], strict=True))
        return Record._make([*self[:2], *arrays])

    @property
    def is_forecast(self) -> BoolArray:
        """The rows after the last reading; none if the record has no reading."""
        reading_times = self.times[~np.isnan(self.observed)]
        return self.times > (reading_times.max() if len(reading_times) else np.inf)


def get_series_title(schema: Schema, series_id: int) -> str:
    """Return text such as "gauge P3", or "" if the table holds one series."""
    if schema.series_spec is None or schema.series_spec.series_id_index is None:
        return ""
    column = schema.inputs[schema.series_spec.series_id_index]
    return f"{column.name} {column.categories[series_id % len(column.categories)]}" if column.categories else ""


def get_value_label(schema: Schema, target_index: int) -> str:
    targets = schema.targets
    return f"P({targets.classes[-1]})" if targets.classes else targets.names[target_index]


def _split_frame(model: Model, frame: pd.DataFrame) -> dict[tuple[int, int], Record]:
    """Return the records in a typed table of predictions, by series id and target index."""
    schema, spec, table = model.schema, model.schema.series_spec, Table(frame)
    assert spec is not None
    times = read_times(table, spec.time_column, spec.has_dates)
    series_ids: FloatArray = np.zeros(len(frame))
    if spec.series_id_index is not None:
        series_ids = schema.inputs[spec.series_id_index].extract_values(table)
    missing = pd.Series(np.nan, frame.index)
    order = np.lexsort((times, series_ids))
    series_rows = np.split(order, np.flatnonzero(np.diff(series_ids[order])) + 1)
    records = {}
    for index, name in enumerate(model.targets):
        if classes := schema.targets.classes:
            observed = expand_binary_probabilities(schema.targets.extract_available_values(table))[:, -1]
            predicted = frame[f"{name}_p_{classes[-1]}"]
        else:
            observed = extract_numbers(table, name) if name in frame else missing.to_numpy()
            predicted = frame[f"{name}_predicted"]
        lower, upper, abnormal, shift = (
            frame.get(f"{name}_{suffix}", missing) for suffix in ("lower", "upper", "abnormal", "shift_since")
        )
        values = predicted.to_numpy(float), lower.to_numpy(float), upper.to_numpy(float)
        is_abnormal, has_shift = abnormal.eq(True).fillna(False), shift.notna() & shift.astype(str).ne("")
        record = Record(0, index, times, observed, *values, is_abnormal.to_numpy(bool), has_shift.to_numpy(bool))
        for rows in series_rows:
            series_id = int(series_ids[rows[0]])
            records[series_id, index] = record._replace(series_id=series_id).take(rows)
    return dict(sorted(records.items()))


def get_interval_level(model: Model, interval: float | None) -> float | None:
    """A plot has a band whenever the model has intervals."""
    return DEFAULT_LEVEL if interval is None and model.intervals else interval


def build_records(
    model: Model, table: Table, level: float | None, *, with_forecast: bool = False, steps: int | None = None
) -> list[Record]:
    """Return the records of `model.predictions`. If `with_forecast`, they end with the rows of `model.forecast`."""
    if model.schema.series_spec is None:
        raise InputError("A plot is drawn over time, and this model is of a table. The report draws its predictions.")
    # Without a loader, the output has the typed columns instead of the cells as written.
    typed_table = replace(table, original_loader=None)
    records = _split_frame(model, _convert_to_utc(model, model.predictions(typed_table, level)))
    if with_forecast:
        forecasts = _split_frame(model, _convert_to_utc(model, model.forecast(typed_table, steps, level)))
        records |= {key: records[key].extend(forecast) for key, forecast in forecasts.items()}
    return list(records.values())


def build_history_records(model: Model, history: Table, level: float | None) -> list[Record]:
    """Return the records of a study's own rows, with a forecast if those rows allow one."""
    try:
        return build_records(model, history, level, with_forecast=True)
    except InputError:  # no row follows the last reading, or the later rows lack an input
        return build_records(model, history, level)


def _convert_to_utc(model: Model, frame: pd.DataFrame) -> pd.DataFrame:
    spec = model.schema.series_spec
    if spec is None or not spec.has_dates or frame[spec.time_column].dtype.kind == "f":
        return frame
    return frame.assign(**{spec.time_column: pd.to_datetime(frame[spec.time_column], utc=True).dt.tz_localize(None)})
