"""Permutation importance of the user's columns, for any network.

A column is permuted together with all features that a series derives from it. Its importance is the RMS change of the
outputs, as a fraction of the sum over all columns, so it does not depend on the column's unit.
"""

import heapq
import math
from collections.abc import Callable

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.feature_names import get_source_column_names
from structsearch.data.gauges import get_series_ids, get_series_labels
from structsearch.data.schema import Schema
from structsearch.metrics import compute_rms
from structsearch.model.predictor import Predictor

TARGET_COST = 3e8  # columns × rows × the cost of a row
MAX_COST, MIN_EVALUATIONS = 2e9, 160  # bound the time on a very wide table
NODE_COST = 40  # of an activation or an encoded feature, in multiplications
MIN_ROWS, MAX_ROWS = 48, 2000


def compute_importance(schema: Schema, predictor: Predictor, x: FloatArray) -> dict[str, float]:
    """Return each source column's importance on the rows `x`, in descending order."""
    source_names = get_source_column_names(schema)
    indices_by_name: dict[str, list[int]] = {name: [] for name in source_names}
    for column_index in predictor.encoding.columns:
        indices_by_name[source_names[column_index]].append(column_index)
    used_names = [name for name, column_indices in indices_by_name.items() if column_indices]
    row_cost = predictor.network.parameter_count + NODE_COST * predictor.network.block_starts[-1]
    row_count = int(np.clip(TARGET_COST / max(len(used_names) * row_cost, 1), MIN_ROWS, MAX_ROWS))
    rng = np.random.default_rng(0)
    row_indices, donor_indices = (np.resize(rng.permutation(len(x)), row_count) for _ in range(2))
    donor_indices = rng.permutation(donor_indices)
    if get_series_labels(schema):  # a donor from another series would give the series id all the importance
        row_indices = row_indices[np.argsort(get_series_ids(schema, x[row_indices]), kind="stable")]
        donor_indices = row_indices[np.lexsort((rng.random(row_count), get_series_ids(schema, x[row_indices])))]
    sample, donors = x[row_indices], x[donor_indices]
    baseline_outputs = predictor.predict(sample)

    def measure_change(group: list[str]) -> float:
        column_indices = [index for name in group for index in indices_by_name[name]]
        sample[:, column_indices] = donors[:, column_indices]
        change = compute_rms(predictor.predict(sample) - baseline_outputs)
        sample[:, column_indices] = x[row_indices[:, None], column_indices]
        return change

    max_evaluations = max(MIN_EVALUATIONS, int(MAX_COST / (row_count * row_cost)))
    changes = dict.fromkeys(indices_by_name, 0.0) | _measure_columns(measure_change, used_names, max_evaluations)
    total = sum(changes.values()) or 1.0
    return {name: change / total for name, change in sorted(changes.items(), key=lambda pair: -pair[1])}


def _measure_columns(
    measure_change: Callable[[list[str]], float], names: list[str], max_evaluations: int
) -> dict[str, float]:
    """With more columns than evaluations, bisect the group with the largest change until the budget is spent.

    The columns of a group that remains undivided get equal parts of its squared change.
    """
    if len(names) <= max_evaluations:
        return {name: measure_change([name]) for name in names}
    changes: dict[str, float] = {}
    heap = [(0.0, names)]
    for _ in range(max_evaluations // 2):
        group = heapq.heappop(heap)[1]
        for half in (group[: len(group) // 2], group[len(group) // 2 :]):
            change = measure_change(half)
            changes |= dict.fromkeys(half, change / math.sqrt(len(half)))
            if len(half) > 1:
                heapq.heappush(heap, (-change, half))
    return changes
