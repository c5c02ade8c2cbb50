"""How a time-series model's error depends on the lead time: the steps from the last observation to the predicted row.

Beyond the horizon H the model predicts recursively, and its error is measured by backtests from many forecast origins.
Below H it ignores the latest observations, so a forecast adds a correction from them. With the prediction p, the last
observation y₀ and its prediction p₀, the forecast is p + a · (y₀ − p₀) + b · (y₀ − p), with a and b fitted for each
lead time.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.schema import Schema
from structsearch.data.timeseries.panel import TimeSeriesData
from structsearch.data.timeseries.spec import TimeSeriesSpec
from structsearch.model.predictor import Predictor
from structsearch.model.timeseries.recursive import feed_back_predictions
from structsearch.stored_keys import SerializedDict, to_stored_dict

BACKTEST_ORIGIN_COUNT = 60
BACKTEST_STEPS = 100  # beyond the horizon
KNOT_COUNT = 12  # on either side of the horizon
KNOT_WINDOW_FRACTION = 0.1  # of a knot's lead time: errors at lead times this close to it are pooled
MIN_SAMPLES_PER_KNOT = 12
MIN_ERROR_RATIO, MAX_ERROR_RATIO = 1e-3, 1e6
RANDOM_WALK_EXPONENT = 0.5
HORIZON_ERROR_KEYS = {"lead_times": "leads", "error_ratios": "growth", "corrections": "corrections"}


class _Knot(NamedTuple):
    error_ratios: FloatArray  # (outputs,)
    corrections: FloatArray  # (outputs, 2)


@dataclass(frozen=True, eq=False)
class HorizonErrorModel:
    """Error growth and bias correction, as piecewise-linear functions of the lead time."""

    lead_times: FloatArray  # increasing; the horizon is one of them
    error_ratios: FloatArray  # (lead times, outputs): the RMS error over that at the horizon
    corrections: FloatArray  # (lead times, outputs, 2): a and b, which are zero from the horizon on

    @classmethod
    def fit(
        cls, schema: Schema, spec: TimeSeriesSpec, predictor: Predictor, panel: TimeSeriesData, x: FloatArray
    ) -> HorizonErrorModel:
        """Fit on `panel`, in which every row has an observed target, and its columns `x`."""
        predicted = schema.targets.unscale_outputs(predictor.predict(x))
        output_count = predicted.shape[1]
        knots = {spec.horizon: _Knot(np.ones(output_count), np.zeros((output_count, 2)))}
        knots |= _fit_knots_below_horizon(spec, panel, predicted)
        knots |= _fit_knots_beyond_horizon(schema, spec, predictor, panel, x, predicted)
        knots = dict(sorted(knots.items()))
        lead_times = np.array(list(knots), float)
        error_ratios = np.array([knot.error_ratios for knot in knots.values()])
        corrections = np.array([knot.corrections for knot in knots.values()])
        is_within_horizon = lead_times <= spec.horizon
        error_ratios[is_within_horizon] = np.minimum(np.maximum.accumulate(error_ratios[is_within_horizon]), 1)
        return cls(lead_times, np.maximum.accumulate(error_ratios), corrections)

    def raise_to(self, other: HorizonErrorModel, spec: TimeSeriesSpec) -> HorizonErrorModel:
        """Return a copy whose error ratios beyond the horizon are at least those of `other`."""
        lead_times = np.broadcast_to(self.lead_times[:, None], self.error_ratios.shape)
        lower_limits = other._interpolate(lead_times, other.error_ratios) * (lead_times > spec.horizon)
        return replace(self, error_ratios=np.maximum(self.error_ratios, lower_limits))

    def compute_interval_scales(self, lead_times: FloatArray) -> FloatArray:
        """Return the error ratio at `lead_times`, (rows, outputs).

        Beyond the last knot it follows the power law of the last doubling of the lead time, and is at most linear.
        """
        max_lead_time, columns = self.lead_times[-1], []
        covers_doubling = max_lead_time >= 2 * self.lead_times[0]
        for output_lead_times, ratios in zip(lead_times.T, self.error_ratios.T, strict=True):
            exponent = RANDOM_WALK_EXPONENT
            if covers_doubling:
                exponent = np.log2(ratios[-1] / np.interp(max_lead_time / 2, self.lead_times, ratios))
            extrapolation = np.maximum(output_lead_times / max_lead_time, 1) ** min(exponent, 1)
            columns.append(np.interp(output_lead_times, self.lead_times, ratios) * extrapolation)
        return np.column_stack(columns)

    def correct_predictions(
        self, predicted: FloatArray, lead_times: FloatArray, last_observed: FloatArray, last_predicted: FloatArray
    ) -> FloatArray:
        """Return p + a · (y₀ − p₀) + b · (y₀ − p). All arrays are (rows, outputs)."""
        a, b = (self._interpolate(lead_times, coefficients) for coefficients in np.moveaxis(self.corrections, 2, 0))
        return predicted + np.nan_to_num(a * (last_observed - last_predicted) + b * (last_observed - predicted))

    def correct_panel_predictions(
        self, spec: TimeSeriesSpec, panel: TimeSeriesData, predicted: FloatArray, min_age: float
    ) -> FloatArray:
        """Correct each row of `predicted` by the last observation in `panel` that is at least `min_age` older."""
        last_rows = panel.find_latest_targets(min_age)
        last_observed, last_predicted = (
            np.take_along_axis(array, last_rows, 0) for array in (panel.targets, predicted)
        )
        lead_times = panel.compute_lead_times(spec, min_age)
        return self.correct_predictions(predicted, lead_times, last_observed, last_predicted)

    def _interpolate(self, lead_times: FloatArray, knot_values: FloatArray) -> FloatArray:
        outputs = zip(lead_times.T, knot_values.T, strict=True)
        return np.column_stack([np.interp(queries, self.lead_times, values) for queries, values in outputs])

    def to_dict(self) -> SerializedDict:
        return to_stored_dict(self, HORIZON_ERROR_KEYS)

    @classmethod
    def from_dict(cls, document: SerializedDict) -> HorizonErrorModel:
        return cls(**{name: np.array(document[key], float) for name, key in HORIZON_ERROR_KEYS.items()})


def _choose_lead_times(first: int, last: int) -> list[int]:
    """Return up to KNOT_COUNT geometrically spaced integers from `first` to `last`."""
    return np.unique(np.geomspace(first, last, KNOT_COUNT).round()).astype(int).tolist() if last >= first else []


def _compute_rms_ratio(errors: FloatArray, reference_errors: FloatArray) -> FloatArray:
    """Return the ratio for each column, or 1 if it is all NaN. Both arrays are NaN in the same cells."""
    return np.sqrt((np.nansum(errors**2, 0) + 1e-300) / (np.nansum(reference_errors**2, 0) + 1e-300))


def _fit_knots_below_horizon(spec: TimeSeriesSpec, panel: TimeSeriesData, predicted: FloatArray) -> dict[int, _Knot]:
    """Fit a and b by least squares, for each lead time that has enough samples."""
    residuals, output_count = panel.targets - predicted, predicted.shape[1]
    knots = {}
    for lead_time in _choose_lead_times(1, spec.horizon - 1):
        error_ratios, corrections, is_fitted = np.ones(output_count), np.zeros((output_count, 2)), False
        for output, is_observed in enumerate(~np.isnan(panel.targets).T):
            last_rows = panel.find_latest(is_observed, replace(spec, horizon=lead_time).min_target_age)
            rows = np.flatnonzero((last_rows >= 0) & is_observed)
            if len(rows) < MIN_SAMPLES_PER_KNOT:
                continue
            errors, last_values = residuals[rows, output], panel.targets[last_rows[rows], output]
            regressors = np.column_stack([residuals[last_rows[rows], output], last_values - predicted[rows, output]])
            corrections[output] = np.linalg.lstsq(regressors, errors, rcond=1e-8)[0]
            corrected_errors = errors - regressors @ corrections[output]
            error_ratios[output] = np.maximum(_compute_rms_ratio(corrected_errors, errors), MIN_ERROR_RATIO)
            is_fitted = True
        if not is_fitted:
            break
        knots[lead_time] = _Knot(error_ratios, corrections)
    return knots


def _fit_knots_beyond_horizon(
    schema: Schema,
    spec: TimeSeriesSpec,
    predictor: Predictor,
    panel: TimeSeriesData,
    x: FloatArray,
    predicted: FloatArray,
) -> dict[int, _Knot]:
    """Measure the error ratios by backtests.

    Each backtest is a copy of a window of `panel` whose targets after the origin are NaN. All run as one panel.
    """
    horizon, max_series_length = spec.horizon, max(rows.stop - rows.start for rows in panel.series_slices)
    step_count = min(horizon + max(BACKTEST_STEPS, 2 * horizon), max_series_length // 3)
    origins = np.flatnonzero(panel.series_ids[: len(panel) - step_count] == panel.series_ids[step_count:])
    if step_count <= horizon or not len(origins):
        return {}
    positions = np.linspace(len(origins) // 10, len(origins) - 1, BACKTEST_ORIGIN_COUNT).round().astype(int)
    origins = np.unique(origins[positions])
    features = map(schema.get_derived_feature, predictor.encoding.columns)
    lags = [feature.span for feature in features if feature and feature.kind == "change"]
    starts = panel.find_latest(np.ones(len(panel), bool), max(lags, default=spec.min_target_age))[origins]
    starts = np.maximum(starts, np.searchsorted(panel.series_ids, panel.series_ids[origins]))
    stops = origins + step_count + 1
    rows = np.concatenate([np.arange(start, stop) for start, stop in zip(starts, stops, strict=True)])
    backtest_ids = np.repeat(np.arange(len(origins)), stops - starts)
    lead_times = ((panel.times[rows] - panel.times[origins[backtest_ids]]) / spec.step).round()
    masked_targets = np.where(lead_times[:, None] > 0, np.nan, panel.targets[rows])
    backtests = replace(panel.take(rows), series_ids=backtest_ids, targets=masked_targets)
    backtest_x = feed_back_predictions(schema, spec, predictor, backtests, x[rows])
    forecasts = schema.targets.unscale_outputs(predictor.predict(backtest_x))
    knots = {}
    for lead_time in _choose_lead_times(horizon + 1, step_count):
        is_pooled = (np.abs(lead_times - lead_time) <= KNOT_WINDOW_FRACTION * lead_time) & (lead_times > horizon)
        if is_pooled.sum() >= min(MIN_SAMPLES_PER_KNOT, len(origins)):
            observed = panel.targets[rows[is_pooled]]
            error_ratios = _compute_rms_ratio(observed - forecasts[is_pooled], observed - predicted[rows[is_pooled]])
            knots[lead_time] = _Knot(np.clip(error_ratios, 1, MAX_ERROR_RATIO), np.zeros((predicted.shape[1], 2)))
    return knots
