"""Linear constraints that the inputs satisfy in every row, such as the parts of a mixture summing to a constant.

The inputs' separate ranges do not express them, and a network is not valid for rows that violate them. They are the
principal axes along which the rows vary far less than independent inputs would. By chance alone, the smallest variance
of p standardized columns in n rows is about (1 − sqrt(p / n))² (Marchenko and Pastur).
"""

from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray

DATA_CONSTRAINT_TOLERANCE = 1e-3  # in the inputs' standard deviations: `optimize` reports a larger violation
MAX_VARIANCE_RATIO = 0.5  # of a constraint's variance to the smallest variance by chance
MAX_COLUMNS = 100
MAX_SAMPLE_ROWS = 20_000
MAX_EXACT_VARIANCE = 1e-5
MAX_MISSING_FRACTION = 0.2
MIN_ROWS_PER_COLUMN = 5  # a shorter table, such as a mixture design, shows only exact constraints


class LinearConstraint(NamedTuple):
    """low ≤ coefficients · inputs ≤ high. It is stored by position.

    The coefficients have length 1 when the inputs are measured in standard deviations.
    """

    coefficients: list[float]
    low: float
    high: float


def find_linear_constraints(x: FloatArray, numeric_columns: list[int]) -> tuple[LinearConstraint, ...]:
    """Return the constraints among the `numeric_columns` of `x`; none if there are too many columns or too few rows."""
    if len(numeric_columns) > MAX_COLUMNS:
        return ()
    sample = x[:: 1 + len(x) // MAX_SAMPLE_ROWS]
    columns = np.array(
        [column for column in numeric_columns if np.isnan(sample[:, column]).mean() <= MAX_MISSING_FRACTION], int
    )
    complete_rows = sample[~np.isnan(sample[:, columns]).any(1)]
    if len(complete_rows) <= len(columns) + 1:
        return ()
    columns = columns[np.ptp(complete_rows[:, columns], axis=0) > 0]
    values = complete_rows[:, columns]
    if len(columns) < 2:
        return ()
    variances, axes = np.linalg.eigh(np.corrcoef(values.T))
    is_constraint = variances < MAX_VARIANCE_RATIO * (1 - np.sqrt(len(columns) / len(values))) ** 2
    if len(values) < MIN_ROWS_PER_COLUMN * len(columns):
        is_constraint &= (variances < MAX_EXACT_VARIANCE) & (len(np.unique(values, axis=0)) > len(columns) + 1)
    coefficients = np.zeros((is_constraint.sum(), x.shape[1]))
    coefficients[:, columns] = axes[:, is_constraint].T / values.std(0)
    sums = coefficients[:, columns] @ values.T
    return tuple(map(LinearConstraint, coefficients.tolist(), sums.min(1).tolist(), sums.max(1).tolist(), strict=True))
