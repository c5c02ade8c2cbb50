"""Distinguishes gross errors from the tail of a distribution.

Deviations from an expected value are modeled as a mixture: Student's t for true values, the same with a slipped
decimal point, and a log-uniform component for other errors. Each side of the distribution is fitted separately, on a
grid of degrees of freedom, scales and error rates, and a value's probability of being an error is averaged over the
grid's posterior. So a continuous heavy tail is kept, and an isolated value is not.
"""

import math
from collections.abc import Callable

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray

DEGREES_OF_FREEDOM_PRIORS = {0.6: 0.004, 1: 0.016, 1.4: 0.03, 2: 0.07, 3: 0.13, 4.5: 0.2, 8: 0.25, 30: 0.3}
ERROR_RATE_PRIORS = {0.0: 0.75, 0.005: 0.1, 0.02: 0.1, 0.08: 0.05}
SHIFT_PRIORS = {1: 0.3, -1: 0.3, 2: 0.1, -2: 0.1, 3: 0.08, -3: 0.08, 4: 0.02, 6: 0.02}  # by exponent of ten
SHIFT_FRACTION = 0.7  # of all errors
SCALE_FACTORS = np.geomspace(0.55, 2.2, 12)  # of the median absolute deviation
MIN_ERROR_ODDS = 4.0  # up to MAX_EFFECTIVE_VALUES values; it grows in proportion beyond that
MIN_DEVIATION = 4.0  # in standard deviations; no smaller deviation is examined
MIN_SHIFTED_DEVIATION = 6.0  # of an error that a slipped decimal point explains
MIN_UNEXPLAINED_DEVIATION = 10.0  # of any other error
MIN_FIT_VALUES = 3
MAX_FIT_VALUES = 1000
MAX_EFFECTIVE_VALUES = 500  # a real tail is no exact t, so the bulk of a larger sample says no more about it

# Maps values and their row indices to standardized deviations, and to the deviations' derivatives by the values.
type Standardizer = Callable[[FloatArray, IndexArray], tuple[FloatArray, FloatArray]]


def _compute_t_density(deviations: FloatArray, degrees: float) -> FloatArray:
    constant = math.exp(math.lgamma((degrees + 1) / 2) - math.lgamma(degrees / 2)) / math.sqrt(degrees * math.pi)
    return constant * (1 + deviations**2 / degrees) ** (-(degrees + 1) / 2)


def _compute_shift_density(values: FloatArray, row_indices: IndexArray, standardize: Standardizer) -> FloatArray:
    """The density of each value's deviation, given that its decimal point has slipped."""
    density = np.zeros(len(row_indices))
    for exponent, prior in SHIFT_PRIORS.items():
        deviations, derivatives = standardize(values[row_indices] / 10.0**exponent, row_indices)
        density += prior * np.nan_to_num(_compute_t_density(deviations, 10.0) * derivatives / 10.0**exponent)
    return np.where(
        values[row_indices] != 0, np.nan_to_num(density / standardize(values[row_indices], row_indices)[1]), 0
    )


def _compute_mixture(
    magnitudes: FloatArray, shift_density: FloatArray, scales: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The mixture's density at each magnitude, and the errors' fraction of it, as (degrees, scales, rates, values)."""
    scaled, rates = magnitudes / scales[:, None], np.array(list(ERROR_RATE_PRIORS))[:, None]
    true_density = np.array([2 * _compute_t_density(scaled, degrees) for degrees in DEGREES_OF_FREEDOM_PRIORS])
    other_density = (magnitudes > MIN_DEVIATION) / (7 * np.maximum(magnitudes, 1))  # over three decades
    error_density = rates * (SHIFT_FRACTION * shift_density + (1 - SHIFT_FRACTION) * other_density)
    density = (1 - rates) * (true_density / scales[:, None])[:, :, None] + error_density + 1e-300
    return density, error_density / density


def _compute_error_probabilities(
    magnitudes: FloatArray,
    reference_indices: IndexArray,
    suspect_indices: IndexArray,
    get_shift_density: Callable[[IndexArray], FloatArray],
) -> FloatArray:
    """For each of `suspect_indices`, the posterior probability of an error, given itself and `reference_indices`."""
    scales = SCALE_FACTORS * max(float(np.median(magnitudes[reference_indices])), 0.3)
    is_reference = np.isin(suspect_indices, reference_indices)
    priors = np.outer(list(DEGREES_OF_FREEDOM_PRIORS.values()), list(ERROR_RATE_PRIORS.values()))
    log_posterior = np.log(priors)[:, None]
    temperature = max(1.0, len(reference_indices) / MAX_EFFECTIVE_VALUES)
    for row_indices in (np.setdiff1d(reference_indices, suspect_indices), suspect_indices[is_reference]):
        if len(sample := row_indices[:: 1 + len(row_indices) // MAX_FIT_VALUES]):
            density = _compute_mixture(magnitudes[sample], get_shift_density(sample), scales)[0]
            log_posterior = log_posterior + np.log(density).mean(3) * len(row_indices) / temperature
    posterior = np.exp(log_posterior - log_posterior.max())[..., None]
    probabilities = np.empty(len(suspect_indices))
    for start in range(0, len(suspect_indices), MAX_FIT_VALUES):
        batch = slice(start, start + MAX_FIT_VALUES)
        density, fractions = _compute_mixture(
            magnitudes[suspect_indices[batch]], get_shift_density(suspect_indices[batch]), scales
        )
        weights = posterior * density ** (1 - is_reference[batch] / temperature)  # its own evidence counts once
        probabilities[batch] = (weights * fractions).sum((0, 1, 2)) / weights.sum((0, 1, 2))
    return probabilities


@np.errstate(all="ignore")  # a shifted value may lie outside the domain of `standardize`
def find_tail_errors(
    values: FloatArray, standardize: Standardizer, is_reference: BoolArray
) -> tuple[BoolArray, BoolArray]:
    """Masks of the errors among `values`, and of those that a slipped decimal point explains.

    The tails are fitted to the rows in `is_reference`.
    """
    deviations = standardize(values, np.arange(len(values)))[0].clip(-1e30, 1e30)
    is_error, is_shifted = np.zeros((2, len(values)), bool)
    for magnitudes in (deviations, -deviations):
        suspect_indices = np.flatnonzero(magnitudes > MIN_DEVIATION)
        reference_indices = np.flatnonzero(is_reference & (magnitudes > 0))
        if len(suspect_indices) and len(reference_indices) >= MIN_FIT_VALUES:
            probabilities = _compute_error_probabilities(
                magnitudes,
                reference_indices,
                suspect_indices,
                lambda row_indices: _compute_shift_density(values, row_indices, standardize),
            )
            is_shifted[suspect_indices] = (
                _compute_shift_density(values, suspect_indices, standardize) * magnitudes[suspect_indices] > 0.02
            )
            min_odds = MIN_ERROR_ODDS * max(1.0, len(reference_indices) / MAX_EFFECTIVE_VALUES)
            is_error[suspect_indices] = probabilities > min_odds / (1 + min_odds)
    is_error &= np.abs(deviations) > np.where(is_shifted, MIN_SHIFTED_DEVIATION, MIN_UNEXPLAINED_DEVIATION)
    return is_error, is_error & is_shifted
