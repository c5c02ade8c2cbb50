"""Panel data: one or more time series as arrays, sorted by series and time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.outliers import Outlier
from structsearch.data.timeseries.spec import TimeSeriesSpec, find_latest_rows

REGULAR_STEP_TOLERANCE = 0.15  # relative deviation from the step, below which an interval is regular
MIN_REGULAR_FRACTION = 0.8


@dataclass(frozen=True, eq=False)
class TimeSeriesData:
    """The rows of each series are contiguous, oldest first."""

    source_row_indices: IndexArray  # each row's index in its table
    series_ids: IndexArray
    times: FloatArray
    inputs: FloatArray
    targets: FloatArray  # in the user's units, or class indicators; NaN where missing
    utc_offsets: FloatArray | None = None  # in days, if Fourier terms follow the local clock
    outliers: tuple[Outlier, ...] = ()  # the table's readings that were replaced by NaN

    @classmethod
    def from_unsorted(
        cls,
        times: FloatArray,
        inputs: FloatArray,
        targets: FloatArray,
        series_id_index: int | None,
        utc_offsets: FloatArray | None = None,
    ) -> TimeSeriesData:
        """Sort the rows, and drop those without a time. A missing series id becomes -1."""
        if series_id_index is None:
            series_ids = np.zeros(len(times), int)
        else:
            series_ids = np.nan_to_num(inputs[:, series_id_index], nan=-1).astype(int)
        order = np.lexsort((times, series_ids))
        unsorted = cls(np.arange(len(times)), series_ids, times, inputs, targets, utc_offsets)
        return unsorted.take(order[~np.isnan(times[order])])

    def __len__(self) -> int:
        return len(self.source_row_indices)

    def take(self, row_indices: IndexArray | slice) -> TimeSeriesData:
        return TimeSeriesData(
            self.source_row_indices[row_indices],
            self.series_ids[row_indices],
            self.times[row_indices],
            self.inputs[row_indices],
            self.targets[row_indices],
            None if self.utc_offsets is None else self.utc_offsets[row_indices],
            self.outliers,
        )

    def with_targets(self, targets: FloatArray) -> TimeSeriesData:
        return replace(self, targets=targets)

    @property
    def local_times(self) -> FloatArray:
        return self.times if self.utc_offsets is None else self.times + self.utc_offsets

    @cached_property
    def series_slices(self) -> list[slice]:
        """The rows of each series."""
        boundaries = [0, *(np.flatnonzero(np.diff(self.series_ids)) + 1).tolist(), len(self)]
        return [slice(start, stop) for start, stop in pairwise(boundaries)]

    @cached_property
    def observed_indices(self) -> IndexArray:
        """The rows with at least one observed target."""
        return np.flatnonzero(~np.isnan(self.targets).all(1))

    def compute_intervals(self, row_indices: IndexArray | slice = slice(None)) -> FloatArray:
        """Return the positive time differences between consecutive `row_indices` of the same series."""
        intervals = np.diff(self.times[row_indices])
        return intervals[(intervals > 0) & (np.diff(self.series_ids[row_indices]) == 0)]

    def is_regular(self, step: float, output_index: int | None = None) -> bool:
        """Whether most observations, of any target or of output `output_index`, are one `step` apart."""
        if output_index is None:
            intervals = self.compute_intervals(self.observed_indices)
        else:
            intervals = self.compute_intervals(np.flatnonzero(~np.isnan(self.targets[:, output_index])))
        regular_count = np.count_nonzero(np.abs(intervals / step - 1) < REGULAR_STEP_TOLERANCE)
        return bool(regular_count > MIN_REGULAR_FRACTION * len(intervals))

    def compute_columns(self, spec: TimeSeriesSpec, column_indices: Sequence[int] | None = None) -> FloatArray:
        """Return the inputs and the derived features, (rows, columns). No prediction is fed back."""
        offsets = np.zeros(len(self)) if self.utc_offsets is None else self.utc_offsets
        blocks = [
            spec.compute_columns(self.times[rows], self.inputs[rows], self.targets[rows], column_indices, offsets[rows])
            for rows in self.series_slices
        ]
        return blocks[0] if len(blocks) == 1 else np.vstack(blocks)

    def find_latest(self, is_observed: BoolArray, min_age: float) -> IndexArray:
        """Return for each row the last row of its series that `is_observed` and is at least `min_age` older, or -1."""
        blocks = []
        for rows in self.series_slices:
            indices = find_latest_rows(self.times[rows], np.flatnonzero(is_observed[rows]), self.times[rows] - min_age)
            blocks.append(np.where(indices < 0, -1, indices + rows.start))
        return np.concatenate(blocks)

    def find_latest_targets(self, min_age: float) -> IndexArray:
        """Return `find_latest` for the observations of each output, (rows, outputs)."""
        return np.column_stack([self.find_latest(~np.isnan(column), min_age) for column in self.targets.T])

    def compute_lead_times(self, spec: TimeSeriesSpec, min_age: float) -> FloatArray:
        """Return the steps since the last observation that is at least `min_age` old, (rows, outputs); inf if none."""
        indices = self.find_latest_targets(min_age)
        return np.where(indices < 0, np.inf, (self.times[:, None] - self.times[indices]) / spec.step)
