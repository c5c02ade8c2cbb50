"""What selection knows about a candidate."""

import math
from dataclasses import dataclass

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.fitting.scoring import Errors
from structsearch.metrics import RMS_ERROR, compute_rms

MAX_STANDARD_ERRORS = 1.5


@dataclass(frozen=True, eq=False)
class ValidationResult:
    """A candidate's errors on rows that it was not trained on."""

    number: int  # of its trial; for a student, of its teacher's
    parameter_count: int
    errors: Errors
    residuals: FloatArray  # (validation rows, outputs)
    is_single: bool = True  # not an ensemble
    is_student: bool = False
    row_losses: FloatArray | None = None  # (validation rows,), by the metric; None unless it has all the rows


def estimate_error_ratio(result: ValidationResult, reference: ValidationResult, observed_weight: float) -> float:
    """Return the expected error of `result` over that of `reference`, from their residuals on the same rows.

    The observed ratio is noisy, and among several networks the luckiest would win. A network's deviation from the
    reference is measured far more precisely, and adds to the squared error unless it happens to cancel the reference's
    error. So the observed ratio counts only with `observed_weight`, and is lowered by at most its standard error.
    It is raised by at most MAX_STANDARD_ERRORS, so a network that is significantly better than the reference wins.
    """
    observed = result.errors.validation / max(reference.errors.validation, 1e-300)
    deviation = compute_rms(result.residuals - reference.residuals) / max(compute_rms(reference.residuals), 1e-300)
    blended = observed_weight * observed + (1 - observed_weight) * math.hypot(1, deviation)
    standard_error = RMS_ERROR.compute_paired_standard_error(
        np.mean(result.residuals**2, axis=1), np.mean(reference.residuals**2, axis=1)
    )
    estimate = max(blended, observed - deviation / math.sqrt(len(result.residuals)), 1.0)
    return min(estimate, observed + MAX_STANDARD_ERRORS * standard_error)
