"""Validates the option `monotone`, and records it in the schema."""

from dataclasses import replace

from structsearch.data.schema import Schema
from structsearch.data.timeseries.spec import INPUT_KINDS
from structsearch.errors import InputError
from structsearch.io import Table
from structsearch.preparation.input_columns import Exclusions
from structsearch.settings import Settings


def assign_monotone_signs(schema: Schema, settings: Settings, table: Table, exclusions: Exclusions) -> Schema:
    """Return `schema` with each input's `monotone_sign`. Raise InputError if a column or the target has no order."""
    signs, targets = settings.monotone_signs, schema.targets
    if not signs:
        return schema
    table.require_columns(signs)
    for name in signs:
        if name not in schema.input_codes:
            reason = f" ({exclusions[name].text})" if name in exclusions else ""
            raise InputError(f"--monotone names '{name}', which is not an input{reason}.")
        if schema.input_codes[name] is not None:
            raise InputError(f"--monotone needs a numeric column, but '{name}' holds categories, which have no order.")
    if targets.classes and len(targets.classes) > 2:
        raise InputError(
            f"--monotone needs a numeric target or two classes, but '{targets.names[0]}' has {len(targets.classes)}."
        )
    if targets.circular_indices:
        name = targets.names[targets.circular_indices[0]]
        raise InputError(f"--monotone cannot apply to '{name}', which is an angle and wraps around.")
    inputs = tuple(replace(column, monotone_sign=signs.get(column.name, 0)) for column in schema.inputs)
    return replace(schema, inputs=inputs)


def list_monotone_signs(schema: Schema) -> tuple[int, ...]:
    """Return `Dataset.monotone_signs`. In a series, an input's lags and moving averages have the input's sign."""
    signs = [column.monotone_sign for column in schema.inputs]
    features = schema.series_spec.derived_features if schema.series_spec else ()
    derived_signs = [signs[feature.source] if feature.kind in INPUT_KINDS else 0 for feature in features]
    return (*signs, *derived_signs) if any(signs) else ()
