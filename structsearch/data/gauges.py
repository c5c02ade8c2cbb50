"""The gauges of a series. A gauge is one output of one series: a target column, a series id, or both."""

from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.schema import Schema

MIN_GAUGE_ROWS = 10  # search rows, with fewer of which a gauge cannot be fitted and validated on its own


class Gauge(NamedTuple):
    series_id: int  # the category code of the series; 0 in a table of one series
    output_index: int


def get_series_ids(schema: Schema, x: FloatArray) -> IndexArray:
    """Return the series id of each row of `x`, (rows, columns). A missing id is -1."""
    spec = schema.series_spec
    if spec is None or spec.series_id_index is None:
        return np.zeros(len(x), int)
    return np.nan_to_num(x[:, spec.series_id_index], nan=-1).astype(int)


def get_series_labels(schema: Schema) -> tuple[str, ...]:
    """Return the label of each series id. The result is empty for a table of one series."""
    spec = schema.series_spec
    return () if spec is None or spec.series_id_index is None else schema.inputs[spec.series_id_index].categories or ()


def find_gauge_rows(schema: Schema, x: FloatArray, y: FloatArray) -> dict[Gauge, IndexArray]:
    """Return, for every gauge of `schema`, the ascending indices of the rows in which `y` is not NaN."""
    series_ids, gauge_rows = get_series_ids(schema, x), {}
    for series_id in range(max(len(get_series_labels(schema)), 1)):
        row_indices = np.flatnonzero(series_ids == series_id)
        for output_index, values in enumerate(y[row_indices].T):
            gauge_rows[Gauge(series_id, output_index)] = row_indices[~np.isnan(values)]
    return gauge_rows
