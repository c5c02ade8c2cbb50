"""`sparse`: prune the least salient weights of one of the best networks, and the nodes that become disconnected."""

from collections.abc import Iterator
from dataclasses import replace

from structsearch.fitting.feature_selection import fit_with_feature_selection
from structsearch.fitting.fitter import PRUNING_KEEP_FRACTION
from structsearch.selection.trial import Candidate
from structsearch.strategies.base import ProposalContext
from structsearch.strategies.config_factory import LARGE_BUDGET_FRACTION
from structsearch.strategies.task import Task, TaskContext

MAX_STEPS = 8
MAX_ERROR_INCREASE = 0.15  # the task ends once the validation error exceeds its lowest by this fraction
MAX_PARENTS = 3
STANDALONE_UNIT_COUNTS = (8, 16, 3)  # of the networks to prune, if no other strategy trains any


def propose_tasks(context: ProposalContext) -> Iterator[Task]:
    """Skip networks on principal components: folding the projection into them would restore the pruned weights."""
    if context.settings.plain:
        return
    pruned_trial_numbers = {trial.parent for trial in context.strategy_trials}
    parents = [
        (trial, config)
        for trial, config in context.ranked_small_trials
        if not config.component_count and not config.is_minibatch
    ]
    for trial, parent_config in parents[:MAX_PARENTS]:
        if trial.number not in pruned_trial_numbers:
            yield context.make_multi_trial_task(parent_config, MAX_STEPS, trial)
    if context.is_only_strategy and not context.strategy_trials:
        for unit_count in STANDALONE_UNIT_COUNTS:
            if config := context.factory.make_second_order_config((unit_count,), LARGE_BUDGET_FRACTION):
                yield context.make_multi_trial_task(config, MAX_STEPS)


def run_task(context: TaskContext) -> Iterator[Candidate]:
    fitter, network = fit_with_feature_selection(context.make_fitter())
    lowest_error = context.score_network(fitter, network).trial.validation_error
    while not (context.trial_count and context.is_exhausted):
        previous_count = network.parameter_count
        target_count = int(PRUNING_KEEP_FRACTION * previous_count)
        network = fitter.prune_weights(network, target_count)
        if network.parameter_count == previous_count:
            return
        config = replace(fitter.config, target_parameter_count=target_count)
        candidate = context.score_and_record(fitter, network, config)
        yield candidate
        lowest_error = min(lowest_error, candidate.trial.validation_error)
        if candidate.trial.validation_error > (1 + MAX_ERROR_INCREASE) * lowest_error:
            return
