"""The specification of a time series, and the features derived from it. No feature reads a later row.

Rows are sorted by their time t: days since 1970 for dates, else the time column's values. With t₀ = `start_time`, the
kinds of derived feature are:

    sin, cos   of 2π · (t + u − t₀) / span, where u is the row's UTC offset if `uses_local_clock`, and else 0
    trend      t − t₀
    log        ln(1 + max(t − t₀, 0) / span)
    settling   1 − 2^(−max(t − t₀, 0) / span)
    smooth     the exponential moving average of input `source`, with half-life `span`; see `moving_average`
    lag        the latest observed value of input `source` at or before t − span; `initial_value` if there is none
    past       the same for target `source`
    change     that `past`, minus the `past` at t − `min_target_age`
    age        t minus the time at which the `past` at t − span was observed; `span` if there is none
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.timeseries.gross_errors import ReadingLimits
from structsearch.data.timeseries.moving_average import compute_moving_average
from structsearch.stored_keys import SerializedDict, from_stored_dict, to_stored_dict

TIME_KINDS = ("sin", "cos", "trend", "log", "settling")
INPUT_KINDS = ("smooth", "lag")
TARGET_KINDS = ("past", "change", "age")
SEASONAL_KINDS = ("sin", "cos")
TREND_KINDS = ("trend", "log", "settling")
MIN_STEP_FRACTION = 0.9  # an interval of this fraction of a step counts as a full step
LAG_TOLERANCE = 0.45  # in steps: a reading this much late still counts as k steps back, since months differ in length

SPEC_KEYS = {
    "time_column": "time",
    "has_dates": "dates",
    "step": "step",
    "start_time": "origin",
    "end_time": "end",
    "derived_features": "terms",
    "horizon": "horizon",
    "feedback_clip": "reach",
    "series_id_index": "by",
    "row_interval": "pace",
    "uses_local_clock": "local_clock",
    "date_format": "date_format",
    "reading_limits": "reading_limits",
    "input_processes": "input_processes",
}


class DerivedFeature(NamedTuple):
    """A lag, moving average, Fourier term or trend. It is stored as a list, so the order of the fields is fixed."""

    kind: str
    source: int = 0  # the index of an input or an output; for a Fourier term, its harmonic
    span: float = 0.0  # a period, a half-life or a lag, in units of the time axis
    initial_value: float = 0.0
    initial_weight: float = 0.0  # of a moving average of format 1
    max_interval: float = 0.0  # that one reading represents in a moving average; 0 in format 1


class InputProcess(TypedDict):
    """How an input changes between readings. Both correlations are per `step`, and decay exponentially."""

    step: float  # the median interval between its readings
    correlation: float  # with an earlier reading: the fastest decay in the training rows at any lag
    persistence: float  # of the part that the earlier reading does not explain: the slowest such decay


@dataclass(frozen=True)
class TimeSeriesSpec:
    """The time axis of a series, its horizon and its derived features."""

    time_column: str
    has_dates: bool  # if false, the time column holds plain numbers
    step: float  # the median interval between observed targets
    start_time: float  # of the first training row
    end_time: float  # of the last training row
    derived_features: tuple[DerivedFeature, ...] = ()  # a network's columns are the inputs, then these
    horizon: int = 0  # in steps; 0 if lagged targets are not inputs
    feedback_clip: tuple[float, ...] = ()  # per output: a fed-back value's maximum distance from the last observation
    series_id_index: int | None = None  # of the input that identifies the series, in a table of several
    row_interval: float = 0.0  # the median interval between rows, with or without a target
    uses_local_clock: bool = False  # times have UTC offsets, and Fourier terms follow the local clock
    date_format: str | None = None  # the --date-format that the time column was read with
    reading_limits: tuple[ReadingLimits, ...] = ()  # per input, then per output of each series id; empty to mask none
    input_processes: tuple[InputProcess, ...] = ()  # per input

    @property
    def min_target_age(self) -> float:
        """The minimum age of a target value that a prediction may read."""
        return (self.horizon - LAG_TOLERANCE) * self.step

    def to_dict(self) -> SerializedDict:
        return to_stored_dict(self, SPEC_KEYS) | {"terms": [list(feature) for feature in self.derived_features]}

    @classmethod
    def from_dict(cls, document: SerializedDict) -> TimeSeriesSpec:
        features = [DerivedFeature(*fields) for fields in document["terms"]]
        return cls(**from_stored_dict(document | {"terms": features}, SPEC_KEYS))

    def compute_columns(
        self,
        times: FloatArray,
        inputs: FloatArray,
        targets: FloatArray,
        column_indices: Sequence[int] | None = None,
        utc_offsets: FloatArray | float = 0.0,
    ) -> FloatArray:
        """Return one series' inputs and derived features, (rows, columns).

        If `column_indices` is given, the derived features that it does not list are zero.
        """
        input_count = inputs.shape[1]
        columns = np.zeros((input_count + len(self.derived_features), len(times)))
        columns[:input_count] = inputs.T
        for index in range(len(columns)) if column_indices is None else column_indices:
            if index >= input_count and len(times):
                feature = self.derived_features[index - input_count]
                feature_times = times + utc_offsets if feature.kind in SEASONAL_KINDS else times
                columns[index] = self._compute_feature(feature, feature_times, inputs, targets)
        return columns.T

    def _compute_feature(
        self, feature: DerivedFeature, times: FloatArray, inputs: FloatArray, targets: FloatArray
    ) -> FloatArray:
        if feature.kind in TIME_KINDS:
            return _compute_time_feature(feature, times - self.start_time)
        values = (inputs if feature.kind in INPUT_KINDS else targets)[:, feature.source]
        if feature.kind == "smooth":
            return compute_moving_average(
                times, values, feature.span, feature.initial_value, feature.initial_weight, feature.max_interval
            )
        observed_rows = np.flatnonzero(~np.isnan(values))
        lagged_rows = find_latest_rows(times, observed_rows, times - feature.span)
        if feature.kind == "age":
            return np.where(lagged_rows < 0, feature.span, times - times[lagged_rows])
        padded = np.append(values, feature.initial_value)  # row index -1 selects the initial value
        if feature.kind == "change":
            return padded[lagged_rows] - padded[find_latest_rows(times, observed_rows, times - self.min_target_age)]
        return padded[lagged_rows]


def find_latest_rows(times: FloatArray, row_indices: IndexArray, query_times: FloatArray) -> IndexArray:
    """Return the last of `row_indices` at or before each of `query_times`, or -1 if there is none."""
    return np.append(-1, row_indices)[np.searchsorted(times[row_indices], query_times, "right")]


def _compute_time_feature(feature: DerivedFeature, elapsed: FloatArray) -> FloatArray:
    if feature.kind == "trend":
        return elapsed
    if feature.kind in SEASONAL_KINDS:
        return (np.sin if feature.kind == "sin" else np.cos)(2 * np.pi * elapsed / feature.span)
    scaled_time = np.maximum(elapsed, 0) / feature.span
    return np.log1p(scaled_time) if feature.kind == "log" else 1 - np.exp2(-scaled_time)
