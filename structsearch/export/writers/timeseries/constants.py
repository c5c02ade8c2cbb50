"""The literals of a derived feature, which are the same in every exported language."""

from structsearch.data.timeseries.spec import DerivedFeature


def format_feature_constants(feature: DerivedFeature) -> str:
    """Return `span`, `initial_value`, `initial_weight` and `max_interval`, separated by commas."""
    return ", ".join(
        repr(float(value))
        for value in (feature.span, feature.initial_value, feature.initial_weight, feature.max_interval)
    )
