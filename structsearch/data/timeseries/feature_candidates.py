"""The candidate derived features of a time series, from which the search selects."""

import math
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.timeseries.panel import TimeSeriesData
from structsearch.data.timeseries.spec import LAG_TOLERANCE, SEASONAL_KINDS, DerivedFeature, TimeSeriesSpec
from structsearch.data.timeseries.time_axis import DAYS_PER_YEAR


class Seasonality(NamedTuple):
    period: float
    harmonic_count: int


MAX_INPUT_FEATURES, MAX_INPUT_FEATURE_CELLS = 400, 20_000_000  # over the features derived from all inputs
CONSECUTIVE_LAG_COUNT = 12
MAX_DETECTED_LAG = 120  # in rows
MAX_DETECTED_LAG_COUNT = 4  # for each input, over all gauges
DELAY_OFFSETS = (1, 2, 4, 7, 11, 16)  # from a detected lag; they resolve the response that begins there
MIN_LAG_Z_SCORE = 4.5  # of the cross-correlation at a detected lag
PREFERRED_HALF_LIFE_EXPONENT = 3.9  # half-lives near 2 to this power, in rows, come first
MIN_BRIDGED_INTERVALS = 1.5  # in median intervals between an input's readings
CHANGE_LAGS = (1, 2, 3, 4, 5, 6, 7, 9, 11, 15, 23)  # in steps past the horizon
MANY_OUTPUTS, MAX_FEATURES_PER_OUTPUT = 4, 4  # the second applies to a series with more outputs than the first
SETTLING_DIVISORS = (24, 12, 6, 3)  # of the series' duration, giving the half-lives
CALENDAR_SEASONALITIES = (Seasonality(DAYS_PER_YEAR, 6), Seasonality(7.0, 3), Seasonality(1.0, 6))
MIN_CALENDAR_CYCLES = 1.2
DETECTED_HARMONIC_COUNT = 4
MAX_DETECTED_PERIOD_COUNT, MAX_PERIODOGRAM_COUNT = 2, 24  # over all gauges
MIN_PERIOD_STEPS = {"sin": 2.05, "cos": 1.99}  # at two steps, the sine is zero except for rounding error
MAX_GRID_SIZE = 1 << 15
MIN_PERIODOGRAM_SIZE = 24
NOISE_WINDOW_RADIUS = 10  # in frequency bins
MIN_PEAK_TO_NOISE_RATIO = 25
REFINEMENT_INTERVAL_COUNT = 20  # of the finer frequency grid around the periodogram's peak


def build_candidate_features(
    spec: TimeSeriesSpec, panel: TimeSeriesData, numeric_input_indices: list[int], is_classification: bool
) -> tuple[DerivedFeature, ...]:
    """Return the Fourier terms, trends, target lags and input features. `panel` must hold no test row."""
    duration = spec.end_time - spec.start_time
    gauges = _split_gauges(panel)
    seasonalities = _find_seasonalities(spec, gauges)
    features = [
        DerivedFeature(kind, harmonic, period / harmonic)
        for period, harmonic_count in seasonalities
        for harmonic in range(1, harmonic_count + 1)
        for kind in SEASONAL_KINDS
        if period / harmonic >= MIN_PERIOD_STEPS[kind] * spec.step
    ]
    if not is_classification:
        features += [DerivedFeature("trend"), *(DerivedFeature("log", 0, span) for span in (spec.step, duration / 20))]
        features += [DerivedFeature("settling", 0, duration / divisor) for divisor in SETTLING_DIVISORS]
    if spec.horizon:
        output_count, periods = panel.targets.shape[1], [period for period, _ in seasonalities]
        max_per_output = MAX_FEATURES_PER_OUTPUT if output_count > MANY_OUTPUTS else None
        for output_index in range(output_count):
            features += islice(_iter_target_features(spec, panel, output_index, periods), max_per_output)
    max_feature_count = min(MAX_INPUT_FEATURES, MAX_INPUT_FEATURE_CELLS // len(panel))
    max_per_input = max(max_feature_count // max(len(numeric_input_indices), 1), 1)
    for input_index in numeric_input_indices:
        if not np.isnan(values := panel.inputs[:, input_index]).all():
            input_features = _iter_input_features(spec, gauges, input_index, float(np.nanmean(values)))
            features += sorted(islice(input_features, max_per_input))
    return tuple(features)


def _split_gauges(panel: TimeSeriesData) -> list[TimeSeriesData]:
    """Return each output of each series as a panel of its own, those with the most readings first."""
    series = [panel.take(rows) for rows in panel.series_slices]
    gauges = [rows.with_targets(values[:, None]) for rows in series for values in rows.targets.T]
    return sorted(gauges, key=lambda gauge: -len(gauge.observed_indices))


def _iter_input_features(
    spec: TimeSeriesSpec, gauges: list[TimeSeriesData], input_index: int, mean: float
) -> Iterator[DerivedFeature]:
    """Yield moving averages and lags alternately, the most useful first, since the caller may truncate them."""
    duration, interval = spec.end_time - spec.start_time, spec.row_interval
    exponents = range(int(math.log2(max(duration / interval / 6, 2))) + 1)
    max_interval = _estimate_max_interval(spec, gauges[0], input_index)
    moving_averages = (
        DerivedFeature("smooth", input_index, interval * 2**exponent, mean, max_interval=max_interval)
        for exponent in sorted(exponents, key=lambda value: (value % 2, abs(value - PREFERRED_HALF_LIFE_EXPONENT)))
    )
    max_lag = int(min(MAX_DETECTED_LAG, duration / interval / 4))
    consecutive_lags = range(2, min(CONSECUTIVE_LAG_COUNT, max_lag) + 1)
    peaks = sorted(filter(None, (_detect_lag(spec, gauge, input_index, max_lag) for gauge in gauges)), reverse=True)
    delays = list(dict.fromkeys(lag for _, lag in peaks if lag not in (1, *consecutive_lags)))[:MAX_DETECTED_LAG_COUNT]
    later_lags = (delay + offset for offset in DELAY_OFFSETS for delay in delays if delay + offset <= max_lag)
    lags = dict.fromkeys([1, *(lag for _, lag in peaks[:1]), *delays, *consecutive_lags, *later_lags])
    lag_features = (DerivedFeature("lag", input_index, (lag - LAG_TOLERANCE) * interval, mean) for lag in lags)
    return filter(None, chain.from_iterable(zip_longest(moving_averages, lag_features)))


def _iter_target_features(
    spec: TimeSeriesSpec, panel: TimeSeriesData, output_index: int, periods: list[float]
) -> Iterator[DerivedFeature]:
    """Yield the latest target value that the horizon allows, then its differences from earlier and seasonal lags."""
    horizon, step_count = spec.horizon, (spec.end_time - spec.start_time) / spec.step
    mean = float(np.nanmean(panel.targets[:, output_index]))
    yield DerivedFeature("past", output_index, spec.min_target_age, mean)
    lags = [horizon + offset for offset in CHANGE_LAGS]
    for period_steps in (round(period / spec.step) for period in periods):
        seasonal_lag = period_steps * math.ceil(horizon / period_steps)
        lags += [seasonal_lag, seasonal_lag + horizon]
    for lag in dict.fromkeys(lags):
        if lag > horizon and lag - horizon <= max(step_count / 5, 1):
            yield DerivedFeature("change", output_index, (lag - LAG_TOLERANCE) * spec.step, mean)
    # In a regular series the age is nearly constant, so any missing value would put it far outside its training range.
    if not panel.is_regular(spec.step, output_index):
        yield DerivedFeature("age", output_index, spec.min_target_age)


def _resample_uniformly(times: FloatArray, values: FloatArray, start_time: float, step: float) -> FloatArray:
    is_observed = ~np.isnan(values)
    grid = start_time + step * np.arange(min(round((times[-1] - start_time) / step) + 1, MAX_GRID_SIZE))
    return np.interp(grid, times[is_observed], values[is_observed]) if is_observed.any() else np.zeros(len(grid))


def _estimate_max_interval(spec: TimeSeriesSpec, panel: TimeSeriesData, input_index: int) -> float:
    """Return the longest gap in an input that a line may bridge: until its autocorrelation falls to a half."""
    values, interval = panel.inputs[:, input_index], spec.row_interval
    reading_intervals = panel.compute_intervals(np.flatnonzero(~np.isnan(values)))
    min_interval = MIN_BRIDGED_INTERVALS * (float(np.median(reading_intervals)) if len(reading_intervals) else interval)
    series = _resample_uniformly(panel.times, values, panel.times[0], interval)
    covariances = np.fft.irfft(np.abs(np.fft.rfft(series - series.mean(), 2 * len(series))) ** 2)
    return max(min_interval, interval * int(np.argmax(covariances <= covariances[0] / 2)))


def _detect_lag(
    spec: TimeSeriesSpec, panel: TimeSeriesData, input_index: int, max_lag: int
) -> tuple[float, int] | None:
    """Return the z-score and the lag of the peak cross-correlation of the differenced input and target, if any."""
    start_time = max(spec.start_time, panel.times[0])
    input_changes, target_changes = (
        np.diff(_resample_uniformly(panel.times, values, start_time, spec.row_interval))
        for values in (panel.inputs[:, input_index], panel.targets[:, 0])
    )
    max_lag = min(max_lag, len(input_changes) - 2)
    if max_lag < 2 or not input_changes.std() or not target_changes.std():
        return None
    input_changes = (input_changes - input_changes.mean()) / input_changes.std()
    target_changes = (target_changes - target_changes.mean()) / target_changes.std()
    products = [input_changes[:-lag] @ target_changes[lag:] for lag in range(1, max_lag + 1)]
    z_scores = np.abs(products) / math.sqrt(len(input_changes))
    return (float(z_scores.max()), int(z_scores.argmax()) + 1) if z_scores.max() > MIN_LAG_Z_SCORE else None


def _find_seasonalities(spec: TimeSeriesSpec, gauges: list[TimeSeriesData]) -> list[Seasonality]:
    """Return the calendar periods that the series covers and resolves, and the distinct periods of the gauges."""
    duration = spec.end_time - spec.start_time
    seasonalities = [
        seasonality
        for seasonality in (CALENDAR_SEASONALITIES if spec.has_dates else ())
        if 3 * spec.step <= seasonality.period <= duration / MIN_CALENDAR_CYCLES
    ]
    max_count = len(seasonalities) + MAX_DETECTED_PERIOD_COUNT
    for detected_period in filter(None, (_detect_period(spec, gauge) for gauge in gauges[:MAX_PERIODOGRAM_COUNT])):
        if not any(
            abs(duration / detected_period - duration * harmonic / period) < 1
            for period, harmonic_count in seasonalities
            for harmonic in range(1, harmonic_count + 1)
        ):
            seasonalities.append(Seasonality(detected_period, DETECTED_HARMONIC_COUNT))
    return seasonalities[:max_count]


def _detect_period(spec: TimeSeriesSpec, panel: TimeSeriesData) -> float | None:
    """Return the period of the highest periodogram peak that is far above its local noise floor, or None."""
    values = _resample_uniformly(panel.times, panel.targets[:, 0], max(spec.start_time, panel.times[0]), spec.step)
    size = len(values)
    if size < MIN_PERIODOGRAM_SIZE or not np.ptp(values):
        return None
    positions = np.linspace(-1, 1, size)
    values = (values - np.polyval(np.polyfit(positions, values, 2), positions)) * np.hanning(size + 2)[1:-1]
    power = np.abs(np.fft.rfft(values)) ** 2
    padded_power = np.pad(power[1:], NOISE_WINDOW_RADIUS, "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded_power, 2 * NOISE_WINDOW_RADIUS + 1)
    noise_floor = np.append(np.inf, np.median(windows, axis=1)) + 1e-9 * power.max()
    is_local_maximum = (power >= np.roll(power, 1)) & (power >= np.roll(power, -1))
    is_peak = is_local_maximum & (power > MIN_PEAK_TO_NOISE_RATIO * noise_floor)
    is_peak[:3] = False  # fewer than three cycles cannot be distinguished from a trend
    if not is_peak.any():
        return None
    peak_bin = np.flatnonzero(is_peak)[power[is_peak].argmax()]
    cycle_count = _refine_frequency(values, int(peak_bin))
    # An integer period is preferred if it is within this uncertainty, in cycles.
    uncertainty = 0.01 + 2 * math.sqrt(noise_floor[peak_bin] / power[peak_bin])
    integer_period = max(round(size / cycle_count), 2)
    is_integer = abs(size / integer_period - cycle_count) < uncertainty
    return spec.step * float(integer_period if is_integer else size / cycle_count)


def _refine_frequency(values: FloatArray, peak_bin: int) -> float:
    """Return the peak's frequency, in cycles over `values`, by parabolic interpolation on a finer grid."""
    frequencies = peak_bin + np.linspace(-1, 1, REFINEMENT_INTERVAL_COUNT + 1)
    basis = np.exp(-2j * np.pi / len(values) * np.outer(frequencies, np.arange(len(values))))
    amplitudes = np.abs(basis @ values)
    best_index = int(np.clip(amplitudes.argmax(), 1, REFINEMENT_INTERVAL_COUNT - 1))
    neighbors = slice(best_index - 1, best_index + 2)
    curvature, slope, _ = np.polyfit(frequencies[neighbors] - frequencies[best_index], amplitudes[neighbors], 2)
    return float(frequencies[best_index] + np.clip(-slope / (2 * curvature), -1, 1))
