"""Rows on which an export's rounding is calibrated and measured, and the model's own error to compare it with."""

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.export.ir import ExportModel
from structsearch.model.model import Model

SAMPLE_ROW_COUNT = 2000
ONE_SIGMA_LEVEL = 0.68
DEFAULT_ERROR = 0.1  # assumed for a model without intervals, in target standard deviations or in probability


def draw_uniform_rows(ir: ExportModel) -> tuple[FloatArray, FloatArray]:
    """Return inputs that are uniform within their training ranges, and random targets for a series to read."""
    rng, targets = np.random.default_rng(0), ir.targets
    columns = [
        rng.integers(len(column.categories), size=SAMPLE_ROW_COUNT)
        if column.categories
        else rng.uniform(column.minimum, column.maximum, SAMPLE_ROW_COUNT)
        for column in ir.inputs
    ]
    if targets.classes:
        lagged_targets = np.eye(len(targets.classes))[rng.integers(len(targets.classes), size=SAMPLE_ROW_COUNT)]
    else:
        lagged_targets = targets.restore_predictions(rng.normal(size=(SAMPLE_ROW_COUNT, targets.output_count)))
    return np.column_stack(columns).astype(float), lagged_targets


def get_typical_rows(ir: ExportModel) -> FloatArray:
    """Return rows for the predictor that resemble its training rows, or uniform rows if the model has no support."""
    if ir.model.support:
        return ir.model.support.reference_rows
    x, lagged_targets = draw_uniform_rows(ir)
    if not ir.series_spec:
        return x
    encoded_targets = ir.targets.encode_values(lagged_targets)[:, -ir.targets.output_count :]
    return ir.series_spec.compute_columns(ir.make_example_times(len(x)), x, encoded_targets)


def estimate_errors(model: Model, x: FloatArray) -> FloatArray:
    """Return the RMS prediction error of each output on the rows `x`, in standard deviations of its target."""
    if model.intervals is None:
        return np.array([DEFAULT_ERROR])
    half_widths = model.intervals.compute_half_widths(x, model.predictor.predict(x), ONE_SIGMA_LEVEL)
    return np.sqrt((half_widths**2).mean(0))
