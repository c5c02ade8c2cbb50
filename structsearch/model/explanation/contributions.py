"""Each factor's contribution to each prediction, as arrays and as the columns that `explain` writes."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.schema import Schema
from structsearch.data.targets import Targets
from structsearch.errors import InputError, make_unknown_name_error
from structsearch.model.explanation.background import select_background
from structsearch.model.explanation.coalitions import CoalitionNetwork
from structsearch.model.explanation.factors import compute_responses, decode_responses, find_factors
from structsearch.model.explanation.shapley import compute_shapley_values, count_coalitions
from structsearch.model.gauge_network import restrict_to_series
from structsearch.model.importance import NODE_COST
from structsearch.model.predicted_rows import PredictedRows
from structsearch.model.predictor import Predictor
from structsearch.model.support import Support

ROW_BUDGET = 1e8  # multiplications for one explained row
MIN_BACKGROUND_ROWS, MAX_BACKGROUND_ROWS = 16, 100


class Contributions(NamedTuple):
    factor_names: list[str]
    bases: FloatArray  # (rows, responses); it differs between rows only by their series, or by an angle's period
    values: FloatArray  # (rows, factors, responses)


def build_background(schema: Schema, predictor: Predictor, support: Support | None) -> FloatArray:
    """Return as many background rows as ROW_BUDGET allows. They depend on the model alone."""
    network, group_count = predictor.network, len(find_factors(schema, predictor).used_indices)
    cost = count_coalitions(group_count) * (network.parameter_count + NODE_COST * network.block_starts[-1])
    row_count = int(np.clip(ROW_BUDGET / cost, MIN_BACKGROUND_ROWS, MAX_BACKGROUND_ROWS))
    return select_background(schema, predictor, support, row_count)


def compute_contributions(
    schema: Schema, predictor: Predictor, support: Support | None, x: FloatArray
) -> Contributions:
    """Split the responses for the predictor's rows `x`."""
    factors, function = find_factors(schema, predictor), partial(compute_responses, schema, predictor)
    is_unused = ~np.isin(np.arange(schema.column_count), predictor.encoding.columns)
    x, background, responses = np.where(is_unused, 0.0, x), build_background(schema, predictor, support), function(x)
    values = np.zeros((len(x), len(factors.names), responses.shape[1]))
    bases, is_fixed = np.empty_like(responses), factors.column_groups < 0
    id_column = schema.series_spec.series_id_index if schema.series_spec else None
    decode = partial(decode_responses, schema.targets)
    fixed_values, fixed_indices = np.unique(x[:, is_fixed], axis=0, return_inverse=True)
    for index, fixed_row in enumerate(fixed_values):  # one for each series
        rows, background[:, is_fixed] = np.flatnonzero(fixed_indices == index), fixed_row
        if id_column is None:
            network = CoalitionNetwork(predictor, factors.column_groups, np.float32)
        else:  # its gates add and subtract large terms, which single precision does not resolve
            own_predictor = restrict_to_series(predictor, id_column, x[rows[0], id_column])
            network = CoalitionNetwork(own_predictor, factors.column_groups, np.float64)
        cells = np.ix_(rows, np.array(factors.used_indices, int))
        values[cells] = compute_shapley_values(network, decode, x[rows], background)
        bases[rows] = function(background).mean(0)
    for angle in schema.targets.angles:
        unwrapped = responses[:, angle.sine_output]
        bases[:, angle.sine_output] += angle.period * np.round(
            (angle.wrap_values(unwrapped) - unwrapped) / angle.period
        )
    return Contributions(factors.names, bases, values)


def _find_explained_classes(targets: Targets, outputs: FloatArray, class_label: Any) -> IndexArray:
    if class_label is None:
        return targets.choose_classes(outputs)
    for labels in (targets.labels.tolist(), targets.label_texts, targets.classes or ()):
        if class_label in labels:
            return np.full(len(outputs), labels.index(class_label))
    raise make_unknown_name_error("class", str(class_label), targets.label_texts, f"'{targets.names[0]}'")


def build_explanation_columns(
    schema: Schema, predictor: Predictor, support: Support | None, rows: PredictedRows, class_label: Any
) -> dict[str, np.ndarray]:
    """Return each target's base and contributions, by column name."""
    targets = schema.targets
    if class_label is not None and not targets.classes:
        raise InputError(f"This model predicts numbers ({', '.join(targets.names)}), so it has no class to explain.")
    class_indices = _find_explained_classes(targets, rows.outputs, class_label) if targets.classes else None
    factor_names, bases, values = compute_contributions(schema, predictor, support, rows.x)
    columns: dict[str, np.ndarray] = {}
    if class_indices is not None:
        row_indices = np.arange(len(bases))
        bases, values = bases[row_indices, class_indices, None], values[row_indices, :, class_indices, None]
        columns[f"{targets.names[0]}_explained_class"] = np.array(targets.label_texts, object)[class_indices]
    for index, target in enumerate(targets.names):
        columns[f"{target}_base"] = bases[:, index]
        columns |= {f"{target}_from_{name}": values[:, factor, index] for factor, name in enumerate(factor_names)}
    return columns
