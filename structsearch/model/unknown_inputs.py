"""Widens prediction intervals for rows with missing inputs, unseen categories or unsupported combinations.

Missing inputs are calibrated by masking (compare Zaffran and others, 2023). For each pattern of missing columns, the
same columns are masked in the model's reference rows. The error of such a row is δ + ε, where δ = f(row) − f(masked
row) and ε is drawn from the conformal scores. With v the mean of δ² and σ the noise scale of a masked row, the
half-width is sqrt(σ² + v) times the quantile of |δ + ε| / sqrt(σ² + v). Correlated and interacting inputs need no
further treatment, since whole rows are masked. A column that was often missing in training is not masked, if the
conformal intervals cover those rows: its missing value may be informative, so that δ is no error.

No row can calibrate the error outside the support. There the effect of the inputs concerned is taken to be unknown in
proportion to the row's distance from the support.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.targets import Targets
from structsearch.model.drift import find_unique_rows
from structsearch.model.intervals import Intervals
from structsearch.model.predictor import Predictor
from structsearch.model.support import Violations

NOISE_DRAWS = 4000
MAX_MASKED_ROWS = 1_000_000  # with more patterns than this allows, each uses a subset of the reference rows
MIN_ROWS_PER_PATTERN = 24
CHUNK_CELLS = 1 << 20
UNKNOWN_FRACTION_PER_DISTANCE = 0.4  # of the inputs' effect, per standard deviation from the support


@dataclass(frozen=True, eq=False)
class UnknownInputs:
    """All values are in the network's units."""

    targets: Targets
    predictor: Predictor
    intervals: Intervals
    reference_rows: FloatArray

    @cached_property
    def _needs_masking(self) -> BoolArray:
        """For each column, whether it is read, and the calibration rows do not already cover its missing values."""
        covered = set.intersection(*(set(item.covered_missing_columns) for item in self.intervals.calibrations))
        return np.isin(np.arange(self.reference_rows.shape[1]), list(set(self.predictor.encoding.columns) - covered))

    @cached_property
    def _reference_outputs(self) -> FloatArray:
        return self.predictor.predict(self.reference_rows)

    @cached_property
    def _reference_noise(self) -> FloatArray:
        """Stratified draws of each reference row's noise, (rows, draws, outputs)."""
        shape = len(self.reference_rows), math.ceil(NOISE_DRAWS / len(self.reference_rows))
        levels = (np.random.default_rng(0).permutation(math.prod(shape)).reshape(shape) + 0.5) / math.prod(shape)
        scores = np.stack(
            [calibration.compute_signed_quantiles(levels) for calibration in self.intervals.calibrations], axis=-1
        )
        return scores * self.intervals.compute_noise_scales(self.reference_rows, self._reference_outputs)[:, None]

    def _mask_reference_rows(self, patterns: BoolArray) -> Iterator[tuple[IndexArray, FloatArray, FloatArray]]:
        """For chunks of `patterns`, yield the reference indices (patterns, rows), the masked rows and their outputs."""
        total, width = self.reference_rows.shape
        row_count = min(total, max(MAX_MASKED_ROWS // len(patterns), MIN_ROWS_PER_PATTERN))
        step = max(1, CHUNK_CELLS // (row_count * max(width, self._reference_noise[0].size)))
        for start in range(0, len(patterns), step):
            chunk = patterns[start : start + step]
            indices = (row_count * np.arange(start, start + len(chunk))[:, None] + np.arange(row_count)) % total
            masked = np.where(chunk[:, None], np.nan, self.reference_rows[indices]).reshape(-1, width)
            yield indices, masked, self.predictor.predict(masked)

    def _compute_masking_errors(self, indices: IndexArray, masked_outputs: FloatArray) -> FloatArray:
        """Return δ, (patterns, rows, outputs), scaled from the sample's deviations to the error of a new row."""
        errors = self.targets.compute_interval_residuals(self._reference_outputs[indices.ravel()], masked_outputs)
        return errors.reshape(*indices.shape, -1) * math.sqrt(1 + 2 / indices.shape[1])

    def _calibrate_patterns(self, patterns: BoolArray, level: float) -> tuple[FloatArray, FloatArray]:
        """Return v and the quantile, each (patterns, outputs)."""
        variances, quantiles = [], []
        for indices, masked, outputs in self._mask_reference_rows(patterns):
            errors = self._compute_masking_errors(indices, outputs)
            variances.append((errors**2).mean(1))
            noise_scales = self.intervals.compute_noise_scales(masked, outputs).reshape(errors.shape)
            total_variances = noise_scales**2 + variances[-1][:, None]
            scales = np.sqrt(total_variances)
            scores = np.abs(errors[:, :, None] + self._reference_noise[indices]) / scales[:, :, None]
            quantiles.append(np.quantile(scores.reshape(len(indices), -1, errors.shape[2]), level, axis=1))
        return np.vstack(variances), np.vstack(quantiles)

    def compute_missing_widths(self, x: FloatArray, outputs: FloatArray, level: float) -> FloatArray | float:
        """Return what missing inputs add to each squared half-width, (rows, outputs)."""
        is_missing = np.isnan(x) & self._needs_masking
        if not is_missing.any():
            return 0.0
        rows = np.flatnonzero(is_missing.any(1))
        patterns, pattern_indices = find_unique_rows(is_missing[rows])
        variances, quantiles = (values[pattern_indices] for values in self._calibrate_patterns(patterns, level))
        noise_scales = self.intervals.compute_noise_scales(x[rows], outputs[rows])
        complete_half_widths = noise_scales * self.intervals.compute_score_quantiles(level)
        added_squares = np.zeros_like(outputs)
        added_squares[rows] = np.maximum(quantiles**2 * (noise_scales**2 + variances) - complete_half_widths**2, 0)
        return added_squares

    def compute_unsupported_variances(self, x: FloatArray, outputs: FloatArray, violations: Violations) -> FloatArray:
        """Return the variance of the extrapolation error, (rows, outputs).

        The inputs' effect is the mean of δ², plus the square of δ in the row itself: that is large where the network
        extrapolates steeply.
        """
        masks = np.zeros((len(violations.row_indices), x.shape[1]), bool)
        masks[:, : violations.input_mask.shape[1]] = violations.input_mask
        patterns, pattern_indices = find_unique_rows(masks)
        chunks = self._mask_reference_rows(patterns)
        mean_squared_effects = np.vstack(
            [(self._compute_masking_errors(indices, values) ** 2).mean(1) for indices, _, values in chunks]
        )
        masked_outputs = self.predictor.predict(np.where(masks, np.nan, x[violations.row_indices]))
        row_effects = self.targets.compute_interval_residuals(outputs[violations.row_indices], masked_outputs)
        unknown_fractions = UNKNOWN_FRACTION_PER_DISTANCE * violations.distances[:, None]
        variances = np.zeros_like(outputs)
        variances[violations.row_indices] = unknown_fractions**2 * (
            mean_squared_effects[pattern_indices] + row_effects**2
        )
        return variances
