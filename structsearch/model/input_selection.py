"""Restricts a model to a subset of its schema's inputs, which renumbers every column index that it holds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from structsearch.data.dataset import Dataset
from structsearch.data.encoding import Encoding
from structsearch.data.linear_constraints import find_linear_constraints
from structsearch.data.schema import Schema
from structsearch.data.timeseries.spec import INPUT_KINDS, TimeSeriesSpec
from structsearch.model.intervals import Calibration, Intervals
from structsearch.model.model import Model
from structsearch.model.predictor import Predictor
from structsearch.model.support_fitting import fit_support


def list_column_indices(schema: Schema, input_names: Collection[str]) -> list[int]:
    """Return the indices of the inputs in `input_names`, then of the derived features that need no other input."""
    input_indices = [index for index, column in enumerate(schema.inputs) if column.name in input_names]
    derived_features = schema.series_spec.derived_features if schema.series_spec else ()
    return input_indices + [
        index
        for index, feature in enumerate(derived_features, len(schema.inputs))
        if feature.kind not in INPUT_KINDS or feature.source in input_indices
    ]


def renumber_columns(predictor: Predictor, new_indices: Mapping[int, int] | Sequence[int]) -> Predictor:
    """Return `predictor`, reading the column `new_indices[index]` in place of each column `index`."""
    features = tuple(feature._replace(column=new_indices[feature.column]) for feature in predictor.encoding.features)
    return replace(predictor, encoding=Encoding(features))


def _renumber_calibration(calibration: Calibration, new_indices: Mapping[int, int]) -> Calibration:
    covered = tuple(new_indices[index] for index in calibration.covered_missing_columns if index in new_indices)
    noise_model = renumber_columns(calibration.noise_model, new_indices)
    return replace(calibration, noise_model=noise_model, covered_missing_columns=covered)


def remove_unused_inputs(model: Model, dataset: Dataset) -> Model:
    """Return `model` without its schema's `unused_inputs`, and with the support of the other columns of `dataset`."""
    schema = model.schema
    inputs = tuple(column for column in schema.inputs if column.name not in schema.unused_inputs)
    column_indices = list_column_indices(schema, {column.name for column in inputs})
    new_indices = {index: new_index for new_index, index in enumerate(column_indices)}
    dataset = replace(dataset, x=dataset.x[:, column_indices])
    numeric_indices = [index for index, column in enumerate(inputs) if column.categories is None]
    new_schema = replace(
        schema,
        inputs=inputs,
        series_spec=schema.series_spec and _renumber_series_spec(schema.series_spec, len(schema.inputs), new_indices),
        linear_constraints=schema.linear_constraints and find_linear_constraints(dataset.x, numeric_indices),
        unused_inputs=frozenset(),
    )
    noise_indices = new_indices | {schema.column_count: len(new_indices)}  # the prediction is its last column
    intervals = model.intervals and Intervals(
        tuple(_renumber_calibration(calibration, noise_indices) for calibration in model.intervals.calibrations)
    )
    predictor, support = renumber_columns(model.predictor, new_indices), fit_support(new_schema, dataset)
    return replace(model, schema=new_schema, predictor=predictor, intervals=intervals, support=support)


def _renumber_series_spec(spec: TimeSeriesSpec, input_count: int, new_indices: dict[int, int]) -> TimeSeriesSpec:
    derived_features = tuple(
        feature._replace(source=new_indices[feature.source]) if feature.kind in INPUT_KINDS else feature
        for index, feature in enumerate(spec.derived_features, input_count)
        if index in new_indices
    )
    return replace(
        spec,
        derived_features=derived_features,
        series_id_index=None if spec.series_id_index is None else new_indices[spec.series_id_index],
        reading_limits=tuple(
            limits for index, limits in enumerate(spec.reading_limits) if index >= input_count or index in new_indices
        ),
        input_processes=tuple(process for index, process in enumerate(spec.input_processes) if index in new_indices),
    )
