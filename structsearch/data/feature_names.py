"""Display names of the columns that a network may read: the inputs, then a time series' derived features."""

from structsearch.data.schema import Schema
from structsearch.data.timeseries.spec import INPUT_KINDS, LAG_TOLERANCE, TIME_KINDS, DerivedFeature, TimeSeriesSpec
from structsearch.data.timeseries.time_axis import format_duration


def get_source_column_names(schema: Schema) -> list[str]:
    """Return for each column the name of the user's column that it is computed from."""
    spec = schema.series_spec
    derived_names = [_get_source_name(schema, spec, feature) for feature in spec.derived_features] if spec else []
    return [*(column.name for column in schema.inputs), *derived_names]


def build_column_names(schema: Schema) -> list[str]:
    """Return each column's name, such as "rain" or "rain 2 days before"."""
    spec = schema.series_spec
    derived_names = [_build_feature_name(schema, spec, feature) for feature in spec.derived_features] if spec else []
    return [*(column.name for column in schema.inputs), *derived_names]


def _get_source_name(schema: Schema, spec: TimeSeriesSpec, feature: DerivedFeature) -> str:
    if feature.kind in TIME_KINDS:
        return spec.time_column
    if feature.kind in INPUT_KINDS:
        return schema.inputs[feature.source].name
    return schema.targets.output_names[feature.source]


def _build_feature_name(schema: Schema, spec: TimeSeriesSpec, feature: DerivedFeature) -> str:
    source, targets = _get_source_name(schema, spec, feature), schema.targets
    if targets.classes and source in targets.names:
        source = f"{source} = {targets.classes[feature.source - targets.output_count]}"
    lag_step = spec.row_interval if feature.kind == "lag" else spec.step
    lag = format_duration(feature.span + LAG_TOLERANCE * lag_step, spec.has_dates)
    span = format_duration(feature.span, spec.has_dates)
    return {
        "sin": f"season: sine of period {span}",
        "cos": f"season: cosine of period {span}",
        "trend": "trend",
        "log": f"logarithmic trend on the scale of {span}",
        "settling": f"settling with a half-life of {span}",
        "smooth": f"{source} smoothed with a half-life of {span}",
        "lag": f"{source} {lag} before",
        "past": f"{source} {lag} before",
        "change": f"{source} {lag} before, less its latest value",
        "age": f"age of the latest {source}",
    }[feature.kind]
