"""The table of `show --rows`: a model's prediction for each row of a finished study."""

import numpy as np
import pandas as pd

from structsearch.array_types import FloatArray
from structsearch.data.timeseries.time_axis import format_times
from structsearch.study.model_predictions import ModelPredictions

SIGNIFICANT_DIGITS = 13  # that survive scaling and unscaling
MAX_EXACT_POWER_OF_TEN = 22  # in float64


def _round_scaling_noise(values: FloatArray, magnitudes: FloatArray) -> FloatArray:
    """Remove the rounding error of scaling and unscaling: 79.99, not 79.99000000000001."""
    scales = np.maximum(np.abs(values), magnitudes)
    exponents = np.log10(scales)
    decimals = SIGNIFICANT_DIGITS - np.ceil(exponents)
    factors = 10.0 ** np.clip(decimals, 0, MAX_EXACT_POWER_OF_TEN)
    is_roundable = (decimals >= 0) & (decimals <= MAX_EXACT_POWER_OF_TEN)
    return np.where(is_roundable, np.round(values * factors) / factors, values)


def build_row_table(predictions: ModelPredictions) -> pd.DataFrame:
    """Return each row's number in its table (from 1), its role, its observation and the model's prediction.

    `prediction_kind` names the weights that gave the prediction: "held-out", those that were scored, before any refit;
    "out-of-fold", those of a fold that excluded the row; or "in-sample", the final weights, which were trained on it.
    `fitted` is always the prediction of the final weights.
    """
    storage, rows = predictions.storage, predictions.build_row_document()
    problem, schema = storage.load_problem_without_inputs(), predictions.schema
    targets = schema.targets
    columns = {"row": problem["rows"] + 1, "role": np.array(rows["role_names"])[rows["roles"]]}
    observed, predicted = targets.restore_observations(problem["y"]), targets.restore_predictions(rows["predicted"])
    if targets.classes is None:
        observed = _round_scaling_noise(observed, (np.abs(targets.centers) + targets.scales)[: len(targets.names)])
    for index, name in enumerate(targets.names):
        prefix = f"{name}_" if len(targets.names) > 1 else ""
        columns |= {f"{prefix}observed": observed[:, index], f"{prefix}predicted": predicted[:, index]}
    if schema.series_spec:
        columns["time"] = format_times(problem["times"], schema.series_spec.has_dates)
    is_held_out = np.arange(len(observed)) >= problem["searched"]
    columns["prediction_kind"] = np.select([is_held_out, rows["unseen"]], ["held-out", "out-of-fold"], "in-sample")
    for name, fitted in zip(targets.names, targets.restore_predictions(predictions.fitted).T, strict=True):
        columns[f"{name}_fitted" if len(targets.names) > 1 else "fitted"] = fitted
    is_from_test_table = is_held_out & (problem["scoring"] == "test")
    return pd.DataFrame(columns).iloc[np.lexsort([problem["rows"], is_from_test_table])].reset_index(drop=True)
