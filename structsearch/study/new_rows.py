"""Tests an earlier study's best model on the rows of a table that the study did not have."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.outliers import Outlier
from structsearch.data.schema import Schema
from structsearch.formatting import format_number
from structsearch.io import Table
from structsearch.metrics import compute_autocorrelation_time, compute_rms
from structsearch.model import drift
from structsearch.model.model import Model
from structsearch.stored_keys import SerializedDict

MIN_EXCESS_STANDARD_ERRORS = 3
MIN_MISS_RATE_RATIO = 2.0  # to the rate that the intervals promise
MIN_ERROR_RATE_RATIO = 1.5  # to the rate of misclassified rows in the earlier study


def _index_rows(rows: FloatArray) -> pd.MultiIndex:
    """Return each row's hash, with the number of equal rows before it."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(np.nan_to_num(rows, nan=np.inf)), index=False)
    return pd.MultiIndex.from_arrays([hashes, hashes.groupby(hashes).cumcount()])


def find_new_rows(schema: Schema, old_problem: SerializedDict, table: Table) -> IndexArray:
    """Return the indices of the rows of `table` that have a target and are not in the document `old_problem`.

    The values that the earlier study removed as gross errors do not make their rows new.
    """
    y = schema.targets.extract_scaled_values(table)
    rows = np.hstack([schema.extract_inputs(table), y])
    old_rows = np.hstack([old_problem["x"][:, : len(schema.inputs)], old_problem["y"]])
    is_new = ~_index_rows(rows).isin(_index_rows(old_rows)) & ~np.isnan(y).all(1)
    for outlier in map(Outlier.from_dict, old_problem.get("outliers", ())):
        is_present = outlier.row <= len(rows) and outlier.column in table.frame
        if is_present and table.frame[outlier.column].iloc[outlier.row - 1] == outlier.value:
            is_new[outlier.row - 1] = False
    return np.flatnonzero(is_new)


def _is_rate_excessive(is_miss: BoolArray, expected_rate: float, min_ratio: float, is_ordered: bool) -> bool:
    if len(is_miss) < drift.MIN_ROWS:
        return False
    is_varying = is_ordered and not (is_miss == is_miss[0]).all()
    sample_size = len(is_miss) / (compute_autocorrelation_time(is_miss - is_miss.mean()) if is_varying else 1)
    standard_error = math.sqrt(max(expected_rate * (1 - expected_rate), 1 / sample_size) / sample_size)
    limit = max(min_ratio * expected_rate, expected_rate + MIN_EXCESS_STANDARD_ERRORS * standard_error)
    return bool(is_miss.mean() > min(limit, (1 + expected_rate) / 2))


def describe_disagreements(model: Model, study_name: str, table: Table, row_indices: IndexArray) -> Iterator[str]:
    """Yield a warning for each target that `model` mispredicts significantly often in the rows `row_indices`."""
    if len(row_indices) < drift.MIN_ROWS:
        return
    targets, is_ordered = model.schema.targets, model.schema.series_spec is not None
    rows = model.predict_rows(table)
    observed = targets.extract_scaled_values(table)[row_indices]
    values = targets.restore_observations(observed)
    prefix = f"The new rows disagree with the best model of '{study_name}'"
    advice = "Check them. If the process has changed, leave out the old rows or search again."
    if model.error_rate is not None:
        is_wrong = (values != targets.restore_predictions(rows.outputs[row_indices]))[:, 0]
        if _is_rate_excessive(is_wrong, model.error_rate, MIN_ERROR_RATE_RATIO, is_ordered):
            rates = f"{is_wrong.mean():.0%} of {len(is_wrong):,}, against {model.error_rate:.0%} in its search"
            yield f"{prefix}: it misclassifies {rates}. {advice}"
        return
    frame = model.build_prediction_frame(table, rows, drift.INTERVAL_LEVEL).iloc[row_indices]
    residuals = np.subtract(*targets.restore_pairs(observed, rows.outputs[row_indices]))
    for name, target_residuals in zip(targets.names, residuals.T, strict=True):
        is_miss = frame[f"{name}_abnormal"].dropna().to_numpy(bool)
        if _is_rate_excessive(is_miss, 1 - drift.INTERVAL_LEVEL, MIN_MISS_RATE_RATIO, is_ordered):
            errors = target_residuals[~np.isnan(target_residuals)]
            yield (
                f"{prefix}: {is_miss.mean():.0%} of {len(is_miss):,} values of '{name}' lie outside its "
                f"{drift.INTERVAL_LEVEL:.0%} intervals, with an RMSE of {format_number(compute_rms(errors))} and a "
                f"mean difference of {errors.mean():+.3g}. {advice}"
            )
