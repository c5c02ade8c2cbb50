"""Recursive prediction: where a target is missing, later lags read the model's prediction instead.

A prediction is fed back if an observation precedes it, and a step has passed since the last observed or fed-back value.
It is clipped to within `TimeSeriesSpec.feedback_clip` of that observation, so that the recursion cannot diverge.
"""

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.schema import Schema
from structsearch.data.timeseries.panel import TimeSeriesData
from structsearch.data.timeseries.spec import MIN_STEP_FRACTION, TARGET_KINDS, TimeSeriesSpec
from structsearch.model.predictor import Predictor


def feed_back_predictions(
    schema: Schema, spec: TimeSeriesSpec, predictor: Predictor, panel: TimeSeriesData, x: FloatArray
) -> FloatArray:
    """Update the lagged targets in `x`, the result of `panel.compute_columns`, in place, and return `x`."""
    features = {
        column: feature
        for column in predictor.encoding.columns
        if (feature := schema.get_derived_feature(column)) and feature.kind in TARGET_KINDS
    }
    if not features or not np.isnan(panel.targets).any():
        return x
    row_count, output_count = panel.targets.shape
    last_observed_rows = panel.find_latest_targets(0.0)
    is_fed_back = np.column_stack(
        [_find_feedback_rows(panel, spec, output, last_observed_rows[:, output]) for output in range(output_count)]
    )
    is_available = is_fed_back | ~np.isnan(panel.targets)

    # A feature is values[added_indices] − values[subtracted_indices].
    # `values` holds the targets row by row, then each feature's initial value, then zero.
    columns = [column for column, feature in features.items() if feature.kind != "age"]
    values = np.concatenate([panel.targets.ravel(), [features[column].initial_value for column in columns], [0.0]])
    added_indices, subtracted_indices = np.full((2, row_count, len(columns)), len(values) - 1)
    for column, feature in features.items():
        lagged_rows = panel.find_latest(is_available[:, feature.source], feature.span)
        if feature.kind == "age":
            x[:, column] = np.where(lagged_rows < 0, feature.span, panel.times - panel.times[lagged_rows])
            continue
        index = columns.index(column)
        initial_index = row_count * output_count + index
        added_indices[:, index] = np.where(lagged_rows < 0, initial_index, lagged_rows * output_count + feature.source)
        if feature.kind == "change":
            base_rows = panel.find_latest(is_available[:, feature.source], spec.min_target_age)
            base_indices = base_rows * output_count + feature.source
            subtracted_indices[:, index] = np.where(base_rows < 0, initial_index, base_indices)

    targets = values[: row_count * output_count].reshape(row_count, output_count)  # a view
    last_observed = np.take_along_axis(panel.targets, last_observed_rows, 0)
    lower, upper = last_observed - spec.feedback_clip, last_observed + spec.feedback_clip
    dependency_rows = np.hstack([added_indices, subtracted_indices]) // output_count
    for batch in _group_by_dependency_depth(np.flatnonzero(is_fed_back.any(1)), dependency_rows):
        inputs = x[batch]
        inputs[:, columns] = values[added_indices[batch]] - values[subtracted_indices[batch]]
        predicted = schema.targets.constrain_outputs(schema.targets.unscale_outputs(predictor.predict(inputs)))
        targets[batch] = np.where(is_fed_back[batch], np.clip(predicted, lower[batch], upper[batch]), targets[batch])
    x[:, columns] = values[added_indices] - values[subtracted_indices]
    return x


def _find_feedback_rows(
    panel: TimeSeriesData, spec: TimeSeriesSpec, output_index: int, last_observed_rows: IndexArray
) -> BoolArray:
    """Return the mask of the rows whose prediction is fed back. Each depends on the previous one, hence the loop."""
    missing_rows = np.flatnonzero(np.isnan(panel.targets[:, output_index]) & (last_observed_rows >= 0))
    is_fed_back, last_fed_row, times = np.zeros(len(panel), bool), -1, panel.times.tolist()
    for row, observed_row in zip(missing_rows.tolist(), last_observed_rows[missing_rows].tolist(), strict=True):
        if times[row] - times[max(last_fed_row, observed_row)] >= MIN_STEP_FRACTION * spec.step:
            is_fed_back[row], last_fed_row = True, row
    return is_fed_back


def _group_by_dependency_depth(row_indices: IndexArray, dependency_rows: IndexArray) -> list[IndexArray]:
    """Split `row_indices` into batches in topological order, so that a batch depends only on earlier batches."""
    depth_by_row: dict[int, int] = {}
    for row, dependencies in zip(row_indices.tolist(), dependency_rows[row_indices].tolist(), strict=True):
        depth_by_row[row] = 1 + max((depth_by_row.get(dependency, 0) for dependency in dependencies), default=0)
    depths = np.array(list(depth_by_row.values()), int)
    order = np.argsort(depths, kind="stable")
    return np.split(row_indices[order], np.flatnonzero(np.diff(depths[order])) + 1)
