"""The background rows that a prediction is compared with. They come from the model file, and are no real rows."""

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.schema import Schema
from structsearch.model.predictor import Predictor
from structsearch.model.support import Support

OUTPUT_WEIGHT = 3.0  # of each output in the matched moments, relative to a feature


def select_background(schema: Schema, predictor: Predictor, support: Support | None, row_count: int) -> FloatArray:
    """Return `row_count` rows, by herding (Welling, 2009) on the support's reference rows.

    Each step adds the row that best corrects the means of the features, their squares and the outputs. The error of
    these means falls as 1 / `row_count`, where that of a random sample falls as its square root.
    """
    if support is None:
        return np.tile(_build_mean_row(schema), (row_count, 1))
    rows = support.reference_rows
    features, outputs = predictor.encoding.apply(rows).T, predictor.predict(rows)
    moments = np.hstack([_standardize(features), _standardize(features**2) / 2, OUTPUT_WEIGHT * _standardize(outputs)])
    gram = moments @ moments.T
    costs, indices = gram.diagonal() / 2, []
    for _ in range(row_count):
        indices.append(int(costs.argmin()))
        costs = costs + gram[indices[-1]]
        costs[indices[-1]] += gram.diagonal().mean()  # discourages repeated rows
    return rows[indices]


def _standardize(values: FloatArray) -> FloatArray:
    return (values - values.mean(0)) / np.maximum(values.std(0), 1e-9)


def _build_mean_row(schema: Schema) -> FloatArray:
    """A derived feature is NaN, which is encoded as its training mean."""
    row = np.full(schema.column_count, np.nan)
    row[: len(schema.inputs)] = [
        column.mean if column.categories is None else column.median_or_mode for column in schema.inputs
    ]
    return row
