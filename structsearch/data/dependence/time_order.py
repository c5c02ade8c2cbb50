"""Detecting time order: the residuals of a proxy model are autocorrelated along a date column or the file.

Sorting a table also makes adjacent rows alike. So an order that sorts the target is no evidence. An order that sorts
or cycles through an input is evidence only if another input varies slowly in a way that the sort does not explain.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.dependence.duplicates import MIN_CONTINUOUS_VALUES
from structsearch.data.dependence.groups import Grouping, is_contiguous
from structsearch.data.dependence.observations import Observations
from structsearch.data.dependence.statistics import (
    MAX_PROXY_COLUMNS,
    MAX_SAMPLE_ROWS,
    MIN_Z_SCORE,
    AdditiveModel,
    build_proxy_model,
    compute_autocorrelation,
    compute_group_means,
    compute_within_variance,
    count_distinct,
    encode_values,
    standardize_columns,
)

MIN_STEP_COUNT = 20
MIN_AUTOCORRELATION = 0.3
MIN_GROUP_AUTOCORRELATION = 0.6  # of the groups' mean residuals: with less, the grouped split removes the leak
MIN_INPUT_AUTOCORRELATION = 0.5
MIN_UNEXPLAINED_VARIANCE = 0.02
MIN_SYSTEMATIC_FRACTION = 0.9
MAX_MISSING_DATE_FRACTION = 0.1
MIN_LEVEL_GAP = 0.15  # in standard deviations
MAX_INTERACTING_KEYS = 5
MIN_BOUNDARY_CORRELATION = 0.7
SEGMENT_COUNT = 20
MAX_ROWS_PER_STEP = 20  # that are sampled from one time


@dataclass(frozen=True, eq=False)
class TimeOrder:
    steps: IndexArray  # (rows,): the rank of each row's time, from 0; rows of one time or one specimen share it
    date_name: str | None  # None for the file's order
    grouping: Grouping | None = None  # the specimens, if they are the steps
    autocorrelation: float = 0.0  # of the residuals, from one step to the next


def list_time_orders(observations: Observations, grouping: Grouping | None) -> Iterator[TimeOrder]:
    """The order of each date column, then the file's. Undated rows come first, so they are never the test rows."""
    times: dict[str | None, FloatArray] = {
        name: np.nan_to_num(dates, nan=-1.0)
        for name, dates in observations.dates.items()
        if np.isnan(dates).mean() <= MAX_MISSING_DATE_FRACTION
    }
    for name, values in (times | {None: np.arange(len(observations), dtype=float)}).items():
        if grouping:
            first_times = np.full(grouping.group_count, np.inf)
            np.minimum.at(first_times, grouping.codes, values)
            values = first_times[grouping.codes]
        steps = np.unique(values, return_inverse=True)[1]
        if name is None or steps.max() + 1 >= min(MIN_STEP_COUNT, len(steps) // 2):
            yield TimeOrder(steps, name, grouping)


def _sample_segments(steps: IndexArray) -> IndexArray:
    """About `MAX_SAMPLE_ROWS` rows, as runs of consecutive steps, in time order."""
    order = np.argsort(steps, kind="stable")
    if len(order) <= MAX_SAMPLE_ROWS:
        return order
    order = order[np.random.default_rng(0).random(len(order)) < MAX_ROWS_PER_STEP / np.bincount(steps)[steps[order]]]
    return np.concatenate([part[: MAX_SAMPLE_ROWS // SEGMENT_COUNT] for part in np.array_split(order, SEGMENT_COUNT)])


def _is_sorted(values: FloatArray) -> bool:
    """Whether nearly all changes have one sign, which also holds for a column that is sorted within blocks."""
    changes = np.diff(values[~np.isnan(values)])
    rises, falls = np.count_nonzero(changes > 0), np.count_nonzero(changes < 0)
    return bool(max(rises, falls) >= MIN_SYSTEMATIC_FRACTION * (rises + falls))


def _is_cyclic(values: FloatArray) -> bool:
    """Whether values recur, and each is nearly always followed by the same other one, as in a design or a sweep."""
    codes = encode_values(values)
    value_count, changes = codes.max() + 1, np.flatnonzero(np.diff(codes))
    transitions, counts = np.unique(codes[changes] * value_count + codes[changes + 1], return_counts=True)
    largest_counts = np.zeros(value_count, int)
    np.maximum.at(largest_counts, transitions // value_count, counts)
    return bool(len(changes) >= 1.5 * value_count and largest_counts.sum() >= MIN_SYSTEMATIC_FRACTION * len(changes))


def _is_discrete(values: FloatArray) -> bool:
    """Whether the values lie at a few levels, up to a small measurement noise."""
    if count_distinct(values) < MIN_CONTINUOUS_VALUES:
        return True
    ordered = np.sort(standardize_columns(values[:, None]), axis=0)
    levels = np.append(0, np.cumsum(np.diff(ordered[:, 0]) > MIN_LEVEL_GAP))
    return bool(
        levels[-1] < MIN_CONTINUOUS_VALUES and compute_within_variance(ordered, levels)[0] < (MIN_LEVEL_GAP / 2) ** 2
    )


def _is_sorted_by_target(y: FloatArray, is_classification: bool) -> bool:
    if is_classification:
        return bool(np.diff(y, axis=0).any(1).sum() <= 3 * max(y.shape[1], 2))
    return any(_is_sorted(column) or _is_cyclic(column) for column in y.T)


def _is_explained_by_sorting(x: FloatArray, is_categorical: BoolArray) -> bool:
    """Whether the order follows some inputs, and no other input varies slowly apart from them."""
    standardized = standardize_columns(x)
    is_slow = np.array([compute_autocorrelation(column[:, None]) >= MIN_AUTOCORRELATION for column in standardized.T])
    is_systematic = is_categorical | [
        _is_discrete(column) or _is_sorted(column) or _is_cyclic(column) for column in x.T
    ]
    is_key = is_systematic & is_slow
    if not is_key.any():
        return False
    keys = np.flatnonzero(is_systematic)[:MAX_PROXY_COLUMNS]
    pairs = combinations(keys[~is_categorical[keys]][:MAX_INTERACTING_KEYS], 2)
    key_values = np.column_stack([x[:, keys], *(standardized[:, pair].prod(1) for pair in pairs)])
    knot_count = int(np.clip(len(x) // (30 * key_values.shape[1]), 1, 10))
    model = AdditiveModel(key_values, np.pad(is_categorical[keys], (0, key_values.shape[1] - len(keys))), knot_count)
    return not any(
        column.var() >= MIN_UNEXPLAINED_VARIANCE
        and compute_autocorrelation(column[:, None]) >= MIN_INPUT_AUTOCORRELATION
        for column in model.compute_residuals(standardized[:, ~is_systematic]).T
    )


def _measure_autocorrelation(observations: Observations, order: TimeOrder, min_autocorrelation: float) -> float | None:
    """The autocorrelation of the steps' mean residuals, if it is significant and not an artifact of sorting."""
    row_indices = _sample_segments(order.steps)
    steps = np.unique(order.steps[row_indices], return_inverse=True)[1]
    x, y = observations.x[row_indices], standardize_columns(observations.y[row_indices])
    residuals = build_proxy_model(x, y, observations.is_categorical).compute_residuals(y)
    autocorrelation = compute_autocorrelation(compute_group_means(residuals, steps))
    if autocorrelation < max(min_autocorrelation, MIN_Z_SCORE / math.sqrt(steps.max() + 1)):
        return None
    if order.date_name is None and _is_sorted_by_target(observations.y[row_indices], observations.is_classification):
        return None
    return None if _is_explained_by_sorting(x, observations.is_categorical) else autocorrelation


def _is_continuous_across_groups(observations: Observations, order: TimeOrder, grouping: Grouping) -> bool:
    """Whether the inputs run on smoothly from one group to the next: then the groups are slices of one record."""
    row_indices = _sample_segments(order.steps)
    boundaries = np.flatnonzero(np.diff(grouping.codes[row_indices]))
    values = standardize_columns(observations.x[row_indices][:, ~observations.is_categorical])
    mean_square_jump = ((values[boundaries + 1] - values[boundaries]) ** 2).sum() / max(len(boundaries), 1)
    return bool(mean_square_jump < 2 * (1 - MIN_BOUNDARY_CORRELATION) * values.var(0).sum())


def detect_time_order(observations: Observations, grouping: Grouping | None) -> TimeOrder | None:
    """The first order in which rows depend on their predecessors, or in which the specimens of `grouping` do."""
    for order in list_time_orders(observations, None):
        if (not grouping or _is_continuous_across_groups(observations, order, grouping)) and (
            autocorrelation := _measure_autocorrelation(observations, order, MIN_AUTOCORRELATION)
        ):
            return replace(order, autocorrelation=autocorrelation)
    for order in list_time_orders(observations, grouping) if grouping else ():
        if (order.date_name or is_contiguous(order.steps)) and (
            autocorrelation := _measure_autocorrelation(observations, order, MIN_GROUP_AUTOCORRELATION)
        ):
            return replace(order, autocorrelation=autocorrelation)
    return None
