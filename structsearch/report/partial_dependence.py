"""Friedman's partial dependence: the mean prediction over a sample of rows, with one input set to each grid value.

In a time series the input's lags and moving averages shift with it, so the curve shows the effect of a permanent
change.
"""

from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.schema import Column, Schema
from structsearch.data.timeseries.spec import INPUT_KINDS
from structsearch.model.predictor import Predictor

GRID_SIZE = 21
MAX_CATEGORIES = 8
TAIL_FRACTION = 0.01  # of the input's values, excluded from the grid at each end
MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 16, 300
CURVE_BUDGET = 5e7  # grid values × rows × the cost of a row
COST_PER_PARAMETER, COST_PER_NODE = 1 / 8, 10


class PartialDependence(NamedTuple):
    input_name: str
    grid: FloatArray  # the input's values or category codes; in a time series, offsets to its values
    labels: list[str] | None  # for a categorical or binary input
    outputs: FloatArray  # (grid values, outputs): scaled values or probabilities
    deciles: FloatArray  # of the input; empty unless `grid` holds continuous values of it


def build_discrete_grid(column: Column, observed_values: FloatArray) -> tuple[FloatArray, list[str]] | None:
    """Return the values and labels of a binary column or of the most frequent categories; None if it is continuous."""
    if column.categories is None:
        binary_values = column.binary_values
        return (np.array(binary_values), [f"{value:g}" for value in binary_values]) if binary_values else None
    codes = np.sort(np.argsort(-np.bincount(observed_values.astype(int)), kind="stable")[:MAX_CATEGORIES])
    return codes * 1.0, [column.categories[code] for code in codes]


def _find_dependent_columns(schema: Schema, column_index: int) -> list[int]:
    """Return `column_index` and the indices of the time-series features that are derived from that input."""
    derived_indices = (
        index
        for index in range(schema.column_count)
        if (feature := schema.get_derived_feature(index))
        and feature.kind in INPUT_KINDS
        and feature.source == column_index
    )
    return [column_index, *derived_indices]


def compute_partial_dependence(
    schema: Schema, predictor: Predictor, x: FloatArray, column_index: int
) -> PartialDependence | None:
    """`x` is a random sample of the rows. Return None if the input is missing in all of them."""
    network, column = predictor.network, schema.inputs[column_index]
    if not len(observed_values := x[~np.isnan(x[:, column_index]), column_index]):
        return None
    row_cost = COST_PER_PARAMETER * network.parameter_count + COST_PER_NODE * network.block_starts[-1]
    sample = x[: int(np.clip(CURVE_BUDGET / GRID_SIZE / row_cost, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))]
    varied_columns = _find_dependent_columns(schema, column_index)
    discrete_grid = build_discrete_grid(column, observed_values)
    is_offset_grid = schema.series_spec is not None and not discrete_grid
    labels, deciles = None, np.empty(0)
    if discrete_grid:
        grid, labels = discrete_grid
    elif is_offset_grid:
        used_columns = [index for index in varied_columns if index in predictor.encoding.columns] or varied_columns
        grid = np.linspace(-1, 1, GRID_SIZE) * np.nanstd(x[:, used_columns], axis=0).min()
    else:
        lower, upper = np.quantile(observed_values, [TAIL_FRACTION, 1 - TAIL_FRACTION])
        if not lower < upper:
            lower, upper = observed_values.min(), observed_values.max()
        grid = np.linspace(lower, upper, GRID_SIZE)
        deciles = np.quantile(observed_values, np.linspace(0.1, 0.9, 9))
    grid_rows = np.tile(sample, (len(grid), 1))
    base_values = grid_rows[:, varied_columns] if is_offset_grid else 0
    grid_rows[:, varied_columns] = grid.repeat(len(sample))[:, None] + base_values
    outputs = predictor.predict(grid_rows, np.float32).reshape(len(grid), len(sample), -1).mean(1)
    return PartialDependence(column.name, grid, labels, outputs, deciles)
