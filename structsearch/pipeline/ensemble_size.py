"""Decides from how many folds an ensemble takes each member's network.

Averaging n networks of one member, whose ensemble weight is w, leaves the variance w² · v / n. Its variance v is taken
as half the gap between its squared validation error and its squared training error.
"""

from structsearch.fitting.config import WARM_START_FRACTION
from structsearch.pipeline.candidates import ValidatedCandidate
from structsearch.pipeline.context import SearchContext


def allocate_networks(context: SearchContext, ensemble: ValidatedCandidate, budget: float) -> list[int]:
    """Return each member's number of networks. One is added only while that helps, and cost and size allow it."""
    policy, (members, weights) = context.policy, zip(*ensemble.members, strict=True)
    cost_factor = policy.refit_cost_factor * WARM_START_FRACTION
    costs = [cost_factor * context.estimate_cv_cost(member.trial) / len(context.cv_splits) for member in members]
    sizes = [member.validation.parameter_count for member in members]
    variances = [(member.validation.errors.validation**2 - member.validation.errors.train**2) / 2 for member in members]
    counts, budget = [1] * len(members), budget - sum(costs)
    is_returned = ensemble.trial.strategy == "committee"  # and not only a teacher
    free_parameters = (is_returned and context.settings.max_weights) or context.max_ensemble_parameters
    free_parameters -= sum(sizes)
    min_gain = policy.min_network_gain * (ensemble.validation.errors.validation / context.ensemble_multiplier) ** 2

    def estimate_gain(index: int) -> float:
        return weights[index] ** 2 * variances[index] / (counts[index] * (counts[index] + 1))

    while sum(counts) < context.ensemble_multiplier * policy.max_ensemble_size:
        eligible = [
            index
            for index, member in enumerate(members)
            if member.trial.hidden_layer_sizes
            and counts[index] < len(member.fold_results)
            and costs[index] <= budget
            and sizes[index] <= free_parameters
            and estimate_gain(index) >= min_gain
        ]
        if not eligible:
            break
        index = max(eligible, key=estimate_gain)
        counts[index] += 1
        budget, free_parameters = budget - costs[index], free_parameters - sizes[index]
    return counts
