"""Ridge regression with a weight for each target cell."""

import numpy as np

from structsearch.array_types import FloatArray


def solve_ridge(
    features: FloatArray, targets: FloatArray, penalty: FloatArray | float, cell_weights: FloatArray | None = None
) -> FloatArray:
    """Return the coefficients, (outputs, features), that minimize the weighted squared error plus the penalty.

    `features` is (features, rows), `targets` is (outputs, rows), and `cell_weights` is (outputs or 1, rows).
    `penalty` is one number, or one for each feature.
    """
    ridge = penalty * np.eye(len(features))
    if cell_weights is None:
        return np.linalg.solve(features @ features.T + ridge, features @ targets.T).T
    pairs = zip(targets, np.broadcast_to(cell_weights, targets.shape), strict=True)
    return np.array(
        [np.linalg.solve(features * weights @ features.T + ridge, features @ (weights * y)) for y, weights in pairs]
    )
