"""The exponential moving average m of readings at irregular times, which are measured from its initial value.

It averages the line that joins the readings, so it hardly depends on how often they are taken. At the first row's time,
m and the previous reading p are 0. With τ = half-life / ln 2, a reading v that comes d after p gives:

    m ← m · e^(−d / τ) + v − p · e^(−x) − (v − p) · (1 − e^(−x)) / x,    where x = min(d, max_interval) / τ

So the earlier part of a long gap counts as the initial value, and one storm's rain does not stand for all of it.
A model of format 1 has no `max_interval`, and averages the readings themselves, with a weight w:

    w ← w · e^(−d / τ) + 1,    m ← m + (v − m) / w

In both, a missing value changes nothing.
"""

import math

import numpy as np

from structsearch.array_types import FloatArray

MAX_BLOCK_EXPONENT = 300.0  # e to this power times any measurement does not overflow float64


def compute_moving_average(
    times: FloatArray,
    values: FloatArray,
    half_life: float,
    initial_value: float,
    initial_weight: float,
    max_interval: float,
) -> FloatArray:
    """Return m after each row. `times` are ascending, and `values` are NaN where they are missing."""
    is_observed = ~np.isnan(values)
    deviations = values[is_observed] - initial_value
    rate = math.log(2) / half_life
    exponents = rate * (times[is_observed] - times[0])
    if max_interval:
        steps, previous = np.diff(exponents, prepend=0).clip(1e-300, rate * max_interval), np.append(0, deviations)[:-1]
        terms = deviations - previous * np.exp(-steps) + (deviations - previous) * (np.expm1(-steps) / steps)
        means = _accumulate_with_decay(terms, exponents)
    else:
        weights = initial_weight * np.exp(-exponents) + _accumulate_with_decay(np.ones(len(exponents)), exponents)
        means = _accumulate_with_decay(deviations, exponents) / weights
    return initial_value + np.append(0, means)[np.cumsum(is_observed)]


def _accumulate_with_decay(terms: FloatArray, exponents: FloatArray) -> FloatArray:
    """Return for each i the sum over j ≤ i of terms[j] · exp(exponents[j] − exponents[i]). `exponents` ascend."""
    sums, start = np.empty(len(terms)), 0
    while start < len(terms):
        stop = int(np.searchsorted(exponents, exponents[start] + MAX_BLOCK_EXPONENT, "right"))
        growth = np.exp(exponents[start:stop] - exponents[start])
        carried = sums[start - 1] * math.exp(exponents[start - 1] - exponents[start]) if start else 0.0
        sums[start:stop] = (carried + np.cumsum(growth * terms[start:stop])) / growth
        start = stop
    return sums
