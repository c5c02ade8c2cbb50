"""Warnings about individual readings in the table that a time-series model predicts from."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from structsearch.data.outliers import format_rows
from structsearch.data.timeseries.panel import TimeSeriesData

JUMP_LEVEL = 0.9
JUMP_FACTOR = 2.2  # half-widths at JUMP_LEVEL; 3.6 standard deviations of normal noise


def describe_gross_errors(panel: TimeSeriesData) -> Iterator[str]:
    """Yield one message for each column and reason."""
    row_labels: dict[tuple[str, str], list[str]] = {}
    for outlier in panel.outliers:
        row_labels.setdefault((outlier.column, outlier.reason), []).append(f"{outlier.row} ({outlier.value:.10g})")
    for (column, reason), rows in row_labels.items():
        yield f"'{column}' is abnormal in {format_rows(rows)}: a {reason}. It is read as missing, and is not history."


def describe_jumps(
    predictions: pd.DataFrame, panel: TimeSeriesData, observed: np.ndarray, target_names: list[str]
) -> Iterator[str]:
    """Yield a message for each reading of `panel` far outside its JUMP_LEVEL interval in `predictions`.

    `observed`, (rows, targets), is NaN for a gross error.
    """
    for name, values in zip(target_names, observed.T, strict=True):
        predicted, lower, upper = (
            predictions[f"{name}_{suffix}"].to_numpy() for suffix in ("predicted", "lower", "upper")
        )
        is_jump = np.abs(values - predicted) > JUMP_FACTOR * np.maximum(upper - predicted, predicted - lower)
        for index in np.flatnonzero(is_jump & predictions[f"{name}_abnormal"].to_numpy(bool, na_value=False)):
            yield (
                f"'{name}' is abnormal in row {panel.source_row_indices[index] + 1} ({values[index]:.10g}), where "
                f"{predicted[index]:.4g} was expected. The jump may be real, so the reading is kept as history. If it "
                "is an error, empty the cell."
            )
