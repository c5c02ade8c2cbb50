"""The factors that a prediction is split into, and the responses that they explain, both in the user's terms."""

from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.schema import Schema
from structsearch.data.targets import Targets
from structsearch.data.timeseries.spec import INPUT_KINDS, SEASONAL_KINDS, TREND_KINDS
from structsearch.metrics import expand_binary_probabilities
from structsearch.model.predictor import Predictor

SEASON, TREND, PAST = "season", "trend", "past"


class Factors(NamedTuple):
    """An input with its lags and moving averages; or a series' season, trend or past target values."""

    names: list[str]  # the inputs first
    used_indices: list[int]  # into `names`: the factors that the network reads
    column_groups: IndexArray  # each column's index into `used_indices`; -1 if it is unused or is the series id


def _get_factor_index(schema: Schema, column_index: int) -> int:
    feature = schema.get_derived_feature(column_index)
    if feature is None:
        return column_index
    if feature.kind in INPUT_KINDS:
        return feature.source
    return len(schema.inputs) + (0 if feature.kind in SEASONAL_KINDS else 1 if feature.kind in TREND_KINDS else 2)


def find_factors(schema: Schema, predictor: Predictor) -> Factors:
    """The series id is never varied, so that each series is explained by its own response to the other factors."""
    spec, input_names = schema.series_spec, [column.name for column in schema.inputs]
    series_names = [SEASON, TREND, *[PAST] * bool(spec.horizon)] if spec else []
    names: list[str] = []
    for name in input_names:
        unique_name = name
        while unique_name in series_names or (unique_name != name and unique_name in input_names):
            unique_name += "_input"
        names.append(unique_name)
    columns = [index for index in predictor.encoding.columns if not spec or index != spec.series_id_index]
    factor_indices = np.array([_get_factor_index(schema, index) for index in columns], int)
    used_indices, groups = np.unique(factor_indices, return_inverse=True)
    column_groups = np.full(schema.column_count, -1)
    column_groups[columns] = groups
    return Factors(names + series_names, used_indices.tolist(), column_groups)


def compute_responses(schema: Schema, predictor: Predictor, x: FloatArray, dtype: type = np.float64) -> FloatArray:
    return decode_responses(schema.targets, predictor.predict(x, dtype))


def decode_responses(targets: Targets, outputs: FloatArray) -> FloatArray:
    """Return each target's prediction within its bounds, or each class's probability, (rows, responses).

    An angle is unwrapped around its training mean, so that it has no discontinuity where its values are frequent.
    """
    if targets.classes:
        return expand_binary_probabilities(outputs)
    responses = targets.restore_predictions(outputs)
    for angle in targets.angles:
        mean = targets.decode_outputs(np.array([targets.centers])).item(angle.sine_output)
        responses[:, angle.sine_output] = mean + angle.subtract_values(responses[:, angle.sine_output], mean)
    return responses
