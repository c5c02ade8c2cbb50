"""Whether a numeric target is an angle that wraps around, decided by validating both representations."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.proxy_model import predict_out_of_sample
from structsearch.metrics import compute_rms

CIRCULAR_RANGES = ((0.0, 360.0), (-180.0, 180.0), (0.0, math.tau), (-math.pi, math.pi))
ROUNDING_TOLERANCE = 1e-3  # of the period: π may be written as 3.142
MAX_WRAP_GAP = 1 / 7  # of the period, between the maximum and the minimum; eight compass points leave 1/8
MAX_ERROR_RATIO = 0.85
MIN_Z_SCORE = 3.0


class CircularRange(NamedTuple):
    start: float
    end: float
    angular_error: float  # the validation RMSE of the model of the sine and cosine
    numeric_error: float  # that of the model of the number itself, also measured along the shorter arc


def find_candidate_range(values: FloatArray) -> tuple[float, float] | None:
    """Return the conventional range of angles whose two ends `values` both approach."""
    minimum, maximum = np.nanmin(values), np.nanmax(values)
    for start, end in CIRCULAR_RANGES:
        tolerance = ROUNDING_TOLERANCE * (end - start)
        is_within = start - tolerance <= minimum and maximum <= end + tolerance
        if is_within and maximum - minimum >= (1 - MAX_WRAP_GAP) * (end - start):
            return start, end
    return None


def detect_circular_range(x: FloatArray, values: FloatArray, category_counts: Sequence[int]) -> CircularRange | None:
    """Return the range of `values`, which hold no NaN, if their sine and cosine validate significantly better.

    Both models are scored along the shorter arc, so the model of the number loses only by its jump at the range's end.
    """
    if (candidate := find_candidate_range(values)) is None:
        return None
    radius = (candidate[1] - candidate[0]) / math.tau
    radians = values / radius
    sines, cosines = predict_out_of_sample(x, np.column_stack([np.sin(radians), np.cos(radians)]), category_counts).T
    predictions = np.array(
        [np.arctan2(sines, cosines), predict_out_of_sample(x, radians[:, None], category_counts)[:, 0]]
    )
    angular_errors, numeric_errors = np.abs((predictions - radians + math.pi) % math.tau - math.pi)
    improvements = numeric_errors - angular_errors
    is_significant = improvements.mean() * math.sqrt(len(improvements)) > MIN_Z_SCORE * improvements.std()
    if not (is_significant and angular_errors.mean() < MAX_ERROR_RATIO * numeric_errors.mean()):
        return None
    return CircularRange(*candidate, radius * compute_rms(angular_errors), radius * compute_rms(numeric_errors))
