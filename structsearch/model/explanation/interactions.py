"""Ranks pairwise interactions by the total interaction index of Liu and Owen (2006).

For a row x and a donor row z, the second difference f(x) − f(x with z's i) − f(x with z's j) + f(x with both) is zero
if the factors i and j act additively. A quarter of its mean square is the variance of all terms that contain both.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.schema import Schema
from structsearch.model.explanation.factors import compute_responses, find_factors
from structsearch.model.importance import NODE_COST
from structsearch.model.predictor import Predictor

MAX_FACTORS = 12  # those with the largest total effects; a factor's total effect bounds its interactions
BUDGET = 2e9  # multiplications
MIN_ROWS, MAX_ROWS = 64, 1000


class Interaction(NamedTuple):
    factor_indices: tuple[int, int]  # an input's factor index is its column index
    names: tuple[str, str]
    response_index: int  # the target or class for which the pair is strongest
    strength: float  # the interaction's standard deviation, as a fraction of the prediction's


def rank_interactions(schema: Schema, predictor: Predictor, x: FloatArray) -> list[Interaction]:
    """Return the pairs of factors in descending order of their strength on the rows `x`."""
    factors, network = find_factors(schema, predictor), predictor.network
    group_count = len(factors.used_indices)
    evaluation_count = 1 + group_count + min(group_count, MAX_FACTORS) ** 2 / 2
    row_cost = evaluation_count * (network.parameter_count + NODE_COST * network.block_starts[-1])
    row_count, rng = int(np.clip(BUDGET / row_cost, MIN_ROWS, MAX_ROWS)), np.random.default_rng(0)
    sample, donors = x[rng.integers(len(x), size=(2, row_count))]

    def predict_with_donors(*groups: int) -> FloatArray:
        is_replaced = np.isin(factors.column_groups, groups)
        return compute_responses(schema, predictor, np.where(is_replaced, donors, sample), np.float32)

    responses = predict_with_donors()
    deviations = responses.std(0)
    if schema.targets.classes:  # probabilities share a unit, and a rare class must not dominate
        deviations[:] = deviations.max()
    deviations[np.ptp(responses, axis=0) == 0] = np.inf
    changes = [(predict_with_donors(group) - responses) / deviations for group in range(group_count)]
    total_effects = np.array([(change**2).mean(0).max() for change in changes])
    interactions = []
    for first, second in combinations(sorted(np.argsort(-total_effects)[:MAX_FACTORS].tolist()), 2):
        differences = (predict_with_donors(first, second) - responses) / deviations - changes[first] - changes[second]
        strengths = np.sqrt((differences**2).mean(0)) / 2
        indices = factors.used_indices[first], factors.used_indices[second]
        names = factors.names[indices[0]], factors.names[indices[1]]
        interactions.append(Interaction(indices, names, int(strengths.argmax()), float(strengths.max())))
    return sorted(interactions, key=lambda interaction: -interaction.strength)
