"""Reads the weights of --weight-column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from structsearch.array_types import FloatArray
from structsearch.errors import InputError
from structsearch.io import Table

MIN_RELATIVE_WEIGHT = 1e-30  # of the highest; a positive weight stays positive in float32


def extract_row_weights(table: Table, name: str, target_names: Sequence[str]) -> tuple[Table, FloatArray]:
    """Return `table` without the targets of the rows whose weight is zero, and each row's weight.

    Raises InputError unless every row with a target has a weight of zero or more.
    """
    table.require_columns([name, *target_names])
    column, has_target = table.frame[name], table.frame[list(target_names)].notna().any(axis=1).to_numpy()
    if column.dtype.kind != "f":
        raise InputError(f"--weight-column '{name}' must hold numbers.")
    weights = column.to_numpy(np.float64)
    if len(invalid_indices := np.flatnonzero(has_target & ~(np.isfinite(weights) & (weights >= 0)))):
        weight = weights[invalid_indices[0]]
        problem = f"the negative weight {weight:g}" if weight < 0 else "no finite weight"
        raise InputError(
            f"Row {invalid_indices[0] + 1} of {table.source} has {problem} in '{name}'. Every row with a target needs "
            "a weight of 0 or more."
        )
    is_zero = has_target & (weights == 0)
    if not is_zero.any():
        return table, weights
    if is_zero.sum() == has_target.sum():
        raise InputError(f"Every weight in '{name}' of {table.source} is zero. At least some must be positive.")
    frame = table.frame.copy(deep=False)
    for target_name in target_names:
        values = frame[target_name].mask(is_zero)
        is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
        frame[target_name] = values.cat.remove_unused_categories() if is_categorical else values
    note = f"A weight of zero in '{name}' counts as a missing target, in {is_zero.sum():,} of the rows"
    return replace(table, frame=frame, notes=(*table.notes, note)), weights


def scale_row_weights(weights: FloatArray) -> FloatArray:
    """Return positive `weights` with a maximum of 1, so that their sums and squares cannot overflow."""
    return np.maximum(weights / weights.max(), MIN_RELATIVE_WEIGHT)
