"""The bounds of each numeric target: those of --target-range, or else those that the search rows show."""

from dataclasses import replace
from functools import cache

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.gauges import get_series_ids
from structsearch.data.proxy_model import predict_out_of_sample
from structsearch.data.target_bounds import Bound, infer_bounds
from structsearch.data.targets import Targets
from structsearch.errors import InputError
from structsearch.preparation.holdout import HoldoutPartition
from structsearch.settings import ColumnSettings

MAX_TREND_CORRELATION = 0.6  # of a series' values with time; a stronger trend may cross any level
MAX_PROXY_ROWS = 1500

type Range = tuple[float | None, float | None]


def assign_target_bounds(partition: HoldoutPartition, settings: ColumnSettings) -> tuple[Targets, list[str]]:
    """Return the targets with their bounds, and a note for each bounded target."""
    targets = partition.schema.targets
    notes: list[str] = []
    if targets.classes is not None:
        return targets, notes
    bounds = list(targets.bounds or [(None, None)] * len(targets.names))
    for index, name in enumerate(targets.names):
        if index in targets.circular_indices:
            continue
        if name in settings.target_bounds:
            bounds[index] = settings.target_bounds[name]
            notes += _validate_requested_range(name, settings.target_bounds[name], partition.y[:, index])
            continue
        lower, upper = _infer_target_bounds(partition, index)
        bounds[index] = inferred_range = (lower.value if lower else None, upper.value if upper else None)
        if lower or upper:
            reasons = ", and ".join(f"{bound.reason} {bound.value:.10g}" for bound in (lower, upper) if bound)
            notes.append(
                f"'{name}' is bounded: {reasons}. Predictions and intervals stay {_format_range(inferred_range)}. "
                f"--target-range '{name}=:' turns that off."
            )
    is_bounded = any(limit is not None for limits in bounds for limit in limits)
    return replace(targets, bounds=tuple(bounds) if is_bounded else ()), notes


def _format_range(limits: Range) -> str:
    low, high = limits
    if low is None or high is None:
        return f"at or below {high:.10g}" if low is None else f"at or above {low:.10g}"
    return f"within {low:.10g} to {high:.10g}"


def _validate_requested_range(name: str, limits: Range, values: FloatArray) -> list[str]:
    low, high = limits
    if low is None and high is None:
        return []
    values = values[~np.isnan(values)]
    outside_count = np.count_nonzero(np.clip(values, low, high) != values)
    if outside_count > len(values) / 2:
        raise InputError(
            f"--target-range keeps '{name}' {_format_range(limits)}, but {outside_count:,} of its {len(values):,} "
            f"values are not: they run from {values.min():.6g} to {values.max():.6g}. Check the limits and their unit."
        )
    exceptions = f" {outside_count:,} of its {len(values):,} values lie outside." if outside_count else ""
    return [f"Predictions and intervals of '{name}' stay {_format_range(limits)} (--target-range).{exceptions}"]


def _infer_target_bounds(partition: HoldoutPartition, index: int) -> tuple[Bound | None, Bound | None]:
    """Return the bounds that every series shows, since pooled gauges of different scales seem to pile up at 0."""
    series_ids = get_series_ids(partition.schema, partition.x)
    is_observed = ~np.isnan(partition.y[:, index]) & (np.arange(len(series_ids)) < partition.search_row_count)
    common: list[Bound | None] | None = None
    for series_id in np.unique(series_ids[is_observed]):
        bounds = _infer_series_bounds(partition, index, np.flatnonzero(is_observed & (series_ids == series_id)))
        pairs = zip(common or bounds, bounds, strict=True)
        common = [first if first and second and first.value == second.value else None for first, second in pairs]
        if not any(common):
            break
    lower, upper = common or (None, None)
    return lower, upper


def _infer_series_bounds(
    partition: HoldoutPartition, index: int, row_indices: IndexArray
) -> tuple[Bound | None, Bound | None]:
    """Infer from the search rows `row_indices`. Another row's value can refute a bound, but is no evidence for one."""
    all_values = partition.y[:, index]
    if len(row_indices) < 2 or not np.ptp(all_values[row_indices]):
        return None, None
    if (
        partition.schema.series_spec
        and abs(np.corrcoef(row_indices, all_values[row_indices])[0, 1]) > MAX_TREND_CORRELATION
    ):
        return None, None
    row_indices = np.sort(np.random.default_rng(0).permutation(row_indices)[:MAX_PROXY_ROWS])

    @cache
    def predict() -> FloatArray:
        return predict_out_of_sample(
            partition.x[row_indices], all_values[row_indices, None], partition.schema.category_counts
        )[:, 0]

    lower, upper = infer_bounds(all_values[row_indices], predict)
    return (
        lower if lower and lower.value <= np.nanmin(all_values) else None,
        upper if upper and upper.value >= np.nanmax(all_values) else None,
    )
