"""Samples a Pareto front with achievement scalarizing functions (Wierzbicki, 1980).

Each goal is first maximized alone. Reference points are spread evenly between these anchors, and each gives the row
that maximizes its smallest gain over the reference point. Unlike a weighted sum, this also reaches concave parts.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from structsearch.array_types import FloatArray

SHARPNESS = 100.0  # of the soft minimum
TIE_BREAK = 1e-4  # the weight of the sum of all goals, which excludes weakly dominated rows
DUPLICATE_DISTANCE = 1e-4  # in desirability
SIMPLEX_DRAWS = 2000
ANCHOR_STARTS, REFERENCE_STARTS = 4, 1

# From a scalarizing function of the desirabilities and a number of starts to the best row.
type Solver = Callable[[Callable[[FloatArray], FloatArray], int], FloatArray]


def sample_pareto_front(
    solve: Solver, compute_desirabilities: Callable[[FloatArray], FloatArray], goal_count: int, point_count: int
) -> FloatArray:
    """Return up to `point_count` distinct, non-dominated rows, the best for the first goal first."""
    rows = [solve(partial(np.dot, b=weights + TIE_BREAK), ANCHOR_STARTS) for weights in np.eye(goal_count)]
    anchors = compute_desirabilities(np.array(rows))
    spans = np.maximum(np.ptp(anchors, axis=0), DUPLICATE_DISTANCE)
    for weights in _spread_weights(goal_count, point_count)[goal_count:]:
        rows.append(solve(partial(_compute_achievement, weights @ anchors, spans), REFERENCE_STARTS))
    values = compute_desirabilities(np.array(rows))
    front_indices: list[int] = []
    for index, point in enumerate(values):
        is_dominated = ((values >= point).all(1) & (values > point).any(1)).any()
        if not is_dominated and not (np.abs(values[front_indices] - point).max(1) < DUPLICATE_DISTANCE).any():
            front_indices.append(index)
    return np.array(rows)[sorted(front_indices[:point_count], key=lambda index: -values[index, 0])]


def _compute_achievement(reference: FloatArray, spans: FloatArray, desirabilities: FloatArray) -> FloatArray:
    gains = (desirabilities - reference) / spans
    return TIE_BREAK * gains.sum(1) - np.logaddexp.reduce(-SHARPNESS * gains, axis=1) / SHARPNESS


def _spread_weights(goal_count: int, point_count: int) -> FloatArray:
    """Return points of the simplex, its vertices first; beyond two goals, by farthest-point sampling."""
    weights = np.eye(goal_count)
    if goal_count == 2:
        fractions = np.linspace(0, 1, point_count)[1:-1]
        return np.vstack([weights, np.column_stack([fractions, 1 - fractions])])
    draws = np.random.default_rng(0).dirichlet(np.ones(goal_count), SIMPLEX_DRAWS)
    distances = np.linalg.norm(draws[:, None] - weights, axis=2).min(1)
    while len(weights) < point_count:
        weights = np.vstack([weights, draws[distances.argmax()]])
        distances = np.minimum(distances, np.linalg.norm(draws - weights[-1], axis=1))
    return weights
