"""Chooses the model class for a schema."""

from structsearch.data.schema import Schema
from structsearch.model.intervals import Intervals
from structsearch.model.model import Model
from structsearch.model.predictor import Predictor
from structsearch.model.support import Support
from structsearch.model.timeseries.horizon_error import HorizonErrorModel
from structsearch.model.timeseries.model import TimeSeriesModel
from structsearch.model.timeseries.shifts import ResidualProcess


def build_model(
    schema: Schema,
    predictor: Predictor,
    *,
    intervals: Intervals | None = None,
    error_rate: float | None = None,
    horizon_error: HorizonErrorModel | None = None,
    support: Support | None = None,
    residual_processes: tuple[ResidualProcess, ...] = (),
) -> Model:
    """Return a `TimeSeriesModel` if `schema` has a series spec, and otherwise a `Model`."""
    schema = schema.with_used_columns(predictor.encoding.columns)
    if schema.series_spec is None:
        return Model(schema, predictor, intervals, error_rate, support)
    return TimeSeriesModel(schema, predictor, intervals, error_rate, support, horizon_error, residual_processes)
