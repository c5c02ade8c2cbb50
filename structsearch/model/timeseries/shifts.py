"""Detects a lasting shift of a gauge's readings from their predictions, and estimates when it began.

Every reading is tested as the onset of a shift on the WINDOW_SIZE readings from it on. They must be large and agree in
sign, so a single spike is no shift. They must also be a step from the HISTORY_SIZE readings before, by a generalized
least-squares test, since slow errors reach the same size gradually. Healthy residuals are modeled as white noise, an
autoregressive process and an offset. No test reads a later row than the one that it marks.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from structsearch.array_types import FloatArray, IndexArray

WINDOW_SIZE, HISTORY_SIZE = 5, 50
FALSE_ALARM_RATE = 0.04  # of the step test alone, for each year
MAX_CORRELATION = 0.98
MIN_PERSISTENCE, MAX_PERSISTENCE = 0.5, 0.9  # of the autoregressive part, from one reading to the next
# In held-out RMS errors:
OFFSET_STD = 0.25
MAX_READING = 8.0  # a larger one is clipped, so that a spike does not dominate the history
MIN_STEP = 2.1
MIN_READING = 1.0  # of a window's median, and of all its readings but one beyond what the history predicts
GRADUAL_MEDIAN = 5.0  # of a window that is a shift without a step
RECOVERY_MEDIAN = 1.0  # of the last 2 · WINDOW_SIZE readings, below which a shift has ended


class ResidualProcess(NamedTuple):
    """A gauge's held-out residuals. It is stored as a list."""

    rms: float  # in the network's units; 0 if unknown
    correlation: float  # of consecutive readings
    readings_per_year: float
    end_time: float = 0.0  # of its last training reading
    aging_rate: float = 0.0  # the relative growth of its error variance in each unit of time after that
    persistence: float = 0.0  # the factor on the correlation with each further reading

    @classmethod
    def from_residuals(cls, residuals: FloatArray, readings_per_year: float) -> ResidualProcess:
        if len(residuals) < WINDOW_SIZE or not (variance := float(np.mean(residuals**2))):
            return cls(0.0, 0.0, readings_per_year)
        correlation = 1 - float(np.mean(np.diff(residuals) ** 2)) / (2 * variance)
        correlation = min(max(correlation, 0.0), MAX_CORRELATION)
        return cls(variance**0.5, correlation, readings_per_year, persistence=_estimate_persistence(residuals))


def _estimate_persistence(residuals: FloatArray) -> float:
    """Return the factor by which the autocovariance decays with each lag, over the lags of one window."""
    covariances = np.array([residuals[lag:] @ residuals[:-lag] for lag in range(1, WINDOW_SIZE + 1)])
    total = covariances[:-1].sum()
    return min(float(covariances[1:].sum() / total), MAX_PERSISTENCE) if total > 0 else 0.0


def _test_steps(z_scores: FloatArray, process: ResidualProcess) -> FloatArray:
    """Return for each window the sign of the lasting step with which it begins, or 0 if there is none."""
    positions = np.arange(HISTORY_SIZE + WINDOW_SIZE)
    persistence = max(process.persistence, process.correlation, MIN_PERSISTENCE)
    lags = np.abs(positions[:, None] - positions)
    covariance = np.where(lags, process.correlation * persistence ** (lags - 1.0), 1.0) + OFFSET_STD**2
    rows = sliding_window_view(np.pad(z_scores.clip(-MAX_READING, MAX_READING), (HISTORY_SIZE, 0)), len(positions))
    history, window = slice(HISTORY_SIZE), slice(HISTORY_SIZE, None)
    weights = np.linalg.solve(covariance, positions >= HISTORY_SIZE)
    precision = weights[window].sum()
    step_sizes = rows @ weights / precision
    signs = np.sign(step_sizes)
    expected = rows[:, history] @ np.linalg.solve(covariance[history, history], covariance[history, window])
    is_lasting = np.sum(signs[:, None] * (rows[:, window] - expected) < MIN_READING, axis=1) <= 1
    threshold = -NormalDist().inv_cdf(FALSE_ALARM_RATE / (2 * max(process.readings_per_year, 1.0)))
    return np.where(is_lasting & (np.abs(step_sizes) > max(MIN_STEP, threshold / np.sqrt(precision))), signs, 0.0)


def find_shift_onsets(
    z_scores: FloatArray, process: ResidualProcess, aging_scales: FloatArray | float = 1.0
) -> IndexArray:
    """Return for each reading the index at which its shift began, or -1.

    `z_scores` are residuals over their RMS. `aging_scales` excuse a gradual drift in an old model, but not a step.
    """
    onsets, correlation = np.full(len(z_scores), -1), process.correlation
    if len(z_scores) < WINDOW_SIZE:
        return onsets
    medians, aged_medians = (
        np.median(sliding_window_view(values, WINDOW_SIZE), axis=1) for values in (z_scores, z_scores / aging_scales)
    )
    signs, is_step = np.sign(medians), _test_steps(z_scores, process) * medians > MIN_READING

    end = 0
    for start in np.flatnonzero(is_step | (np.abs(aged_medians) > GRADUAL_MEDIAN)).tolist():
        if start < end:
            continue
        signed, detection_index = signs[start] * z_scores, start + WINDOW_SIZE - 1
        earliest, end = max(end, start - 2 * WINDOW_SIZE), _find_shift_end(signed, start)
        for index in range(detection_index, min(detection_index + WINDOW_SIZE, end)):  # further readings refine it
            onsets[index:end] = _estimate_onset(signed[: index + 1], earliest, correlation)
    return onsets


def _estimate_onset(z_scores: FloatArray, earliest: int, correlation: float) -> int:
    """Return the most likely index, from `earliest` on, of a positive step that lasts to the end of `z_scores`."""
    size = max(float(np.median(z_scores[-WINDOW_SIZE:])), MIN_STEP)
    values = np.append(z_scores[earliest - 1] if earliest else 0.0, z_scores[earliest:]).clip(-size, 1.5 * size)
    innovations = values[1:] - correlation * values[:-1]
    later_terms = (1 - correlation) * (innovations - (1 - correlation) * size / 2)
    later_sums = np.cumsum(later_terms[::-1])[::-1] - later_terms
    return earliest + int((innovations + later_sums).argmax())


def _find_shift_end(z_scores: FloatArray, start: int) -> int:
    """Return the index of the first reading after a positive shift that was detected in the window at `start`."""
    size = 2 * WINDOW_SIZE
    if len(z_scores) - start < size:
        return len(z_scores)
    has_recovered = np.median(sliding_window_view(z_scores[start:], size), axis=1) < RECOVERY_MEDIAN
    return start + size - 1 + int(has_recovered.argmax()) if has_recovered.any() else len(z_scores)
