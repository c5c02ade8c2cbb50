"""Second-order terms that a design cannot tell apart, such as the squares of a factorial with center points.

Only the sum of their effects is known. Least squares would give it to whichever term comes first, so that the column
order would decide the predictions between the runs. Here squares share it equally, and products by the effects of their
inputs, since an interaction rarely occurs without them.
"""

from dataclasses import dataclass

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.network.quadratic import Term

# The fraction of a term's sum of squares that other terms must leave unexplained. It is higher for second-order terms,
# which measured settings separate only by their small deviations from the planned ones.
ALIAS_TOLERANCE, SECOND_ORDER_TOLERANCE = 1e-4, 3e-3
MIN_SQUARED_CORRELATION = 0.95  # of the terms of a group, apart from first-order terms
MIN_SHARE = 0.1  # of the largest in its group; a term with less gets none
ROUNDING_ERROR = 1e-12  # of a coefficient


@dataclass(frozen=True, eq=False)
class AliasGroup:
    indices: IndexArray  # of its terms
    # (terms in the design, terms in the group): coefficients that each give the same values on the runs, by using one
    # term of the group and first-order terms.
    alternatives: FloatArray

    def get_amounts(self, coefficients: FloatArray) -> FloatArray:
        """Return the multiple of each alternative that `coefficients` contain."""
        return coefficients[self.indices] / self.alternatives[self.indices].diagonal()

    def get_effect(self, coefficients: FloatArray) -> float:
        return float(self.get_amounts(coefficients).sum())

    def compute_shares(self, terms: list[Term], coefficients: FloatArray) -> FloatArray:
        """Return each alternative's probability."""
        effects = {term: value**2 + 1e-12 for term, value in zip(terms, coefficients, strict=True) if len(term) == 1}
        mean_effect = np.mean(list(effects.values()))
        pairs = [terms[index] for index in self.indices]
        weights = np.array([1.0 if i == j else effects[i,] * effects[j,] / mean_effect**2 for i, j in pairs])
        weights *= weights >= MIN_SHARE * weights.max()
        return weights / weights.sum()


def find_alias_groups(terms: list[Term], design: FloatArray, is_estimable: BoolArray) -> list[AliasGroup]:
    """Return the groups of terms whose columns of `design` are proportional, apart from first-order terms.

    An input that the others determine, as in a mixture, is ignored: its terms are aliased on any possible run.
    """
    is_first_order = is_estimable & np.array([len(term) < 2 for term in terms])
    inputs = {factor for term, is_used in zip(terms, is_first_order, strict=True) if is_used for factor in term}
    contrasts = np.eye(len(terms))
    contrasts[is_first_order] -= np.linalg.lstsq(design[:, is_first_order], design)[0]
    gram = (design @ contrasts).T @ (design @ contrasts)
    is_candidate = np.array([len(term) == 2 and inputs.issuperset(term) for term in terms])
    is_candidate &= gram.diagonal() > SECOND_ORDER_TOLERANCE * (design**2).sum(0)
    groups = []
    for index in np.flatnonzero(is_candidate & is_estimable):
        is_proportional = gram[index] ** 2 > MIN_SQUARED_CORRELATION * gram[index, index] * gram.diagonal()
        is_proportional &= is_candidate & (~is_estimable | (np.arange(len(terms)) == index))
        if len(indices := np.flatnonzero(is_proportional)) > 1:
            is_candidate[indices] = False
            groups.append(AliasGroup(indices, contrasts[:, indices] * gram[index, index] / gram[index, indices]))
    return groups


def share_effects(terms: list[Term], coefficients: FloatArray, groups: list[AliasGroup]) -> FloatArray:
    """Return coefficients with the same values on the runs, and each group's effect shared among its terms."""
    shared = coefficients.copy()
    for group in groups:
        amounts = group.get_amounts(coefficients)
        shared += group.alternatives @ (amounts.sum() * group.compute_shares(terms, coefficients) - amounts)
    return np.where(np.abs(shared) < ROUNDING_ERROR, 0.0, shared) if groups else shared


def estimate_alias_variance(
    terms: list[Term], coefficients: FloatArray, groups: list[AliasGroup], new_design: FloatArray
) -> float:
    """Return the expected squared error on the rows of `new_design`, if one term has each group's whole effect."""
    variance = 0.0
    for group in groups:
        values, shares = new_design @ group.alternatives, group.compute_shares(terms, coefficients)
        variance += group.get_effect(coefficients) ** 2 * float(np.mean(values**2 @ shares - (values @ shares) ** 2))
    return variance
