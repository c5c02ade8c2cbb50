"""A series in the profiler: the prediction at one time, after the inputs have had their values for a long while."""

import math
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.schema import Column
from structsearch.data.timeseries.spec import INPUT_KINDS, SEASONAL_KINDS, TARGET_KINDS, TimeSeriesSpec
from structsearch.data.timeseries.time_axis import format_times
from structsearch.errors import InputError
from structsearch.model.model import Model
from structsearch.model.optimization.goals import Responses
from structsearch.stored_keys import SerializedDict

MAX_TIME_INTERVALS = 53  # the weeks of a year


class SteadyState(NamedTuple):
    controls: list[Column]  # after the inputs: the time, as labels, and the earlier readings of targets
    # Each derived feature is the value of the input or control `source`, or that value's entry in `values`.
    derived_columns: list[SerializedDict]


def _list_times(spec: TimeSeriesSpec, periods: list[float]) -> FloatArray:
    """Return times through the last cycle of the longest period, or without one through the training rows."""
    span = min(max(periods, default=math.inf), spec.end_time - spec.start_time)
    interval = spec.step * math.ceil(span / spec.step / MAX_TIME_INTERVALS)
    interval = math.ceil(interval) if spec.has_dates and interval > 1 else interval  # so as not to alias a daily cycle
    return spec.end_time - interval * np.arange(int(span / interval + 1e-9), -1, -1)


def build_steady_state(model: Model, spec: TimeSeriesSpec) -> SteadyState:
    schema, targets, time_index = model.schema, model.schema.targets, len(model.schema.inputs)
    used_features = list(filter(None, map(schema.get_derived_feature, model.predictor.encoding.columns)))
    target_indices = sorted({feature.source for feature in used_features if feature.kind in TARGET_KINDS})
    if target_indices and (targets.classes or targets.angles):
        raise InputError("A series that reads its own earlier classes or directions has no profiler.")
    times = _list_times(spec, [feature.span for feature in used_features if feature.kind in SEASONAL_KINDS])
    controls = [Column(spec.time_column, tuple(format_times(times, spec.has_dates)), median_or_mode=len(times) - 1)]
    for index in target_indices:
        low, high = Responses(targets).get_range(index)
        controls.append(Column(f"earlier {targets.names[index]}", None, low, high, targets.centers[index]))

    zeros = np.zeros((len(times), time_index + targets.output_count))
    time_columns = spec.compute_columns(times, zeros[:, :time_index], zeros[:, time_index:])[:, time_index:]
    derived_columns: list[SerializedDict] = []
    for feature, values in zip(spec.derived_features, time_columns.T, strict=True):
        if feature.kind in INPUT_KINDS:
            derived_columns.append({"source": feature.source})
        elif feature.kind == "past" and feature.source in target_indices:
            derived_columns.append({"source": time_index + 1 + target_indices.index(feature.source)})
        else:
            age = math.ceil(feature.span / spec.step) * spec.step
            derived_columns.append(
                {"source": time_index, "values": [age] * len(times) if feature.kind == "age" else values.tolist()}
            )
    return SteadyState(controls, derived_columns)
