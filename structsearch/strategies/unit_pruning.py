"""`prune`: merge the most dependent hidden units of one of the best networks, until its validation error rises."""

from collections.abc import Iterator
from dataclasses import replace

from structsearch.fitting.feature_selection import fit_with_feature_selection
from structsearch.fitting.fitter import CandidateFitter
from structsearch.network.network import Network
from structsearch.selection.rules import COMPACT_MAX_PARAMETERS
from structsearch.selection.trial import Candidate
from structsearch.strategies.base import MAX_TASK_BUDGET_FRACTION, ProposalContext
from structsearch.strategies.config_factory import LARGE_BUDGET_FRACTION
from structsearch.strategies.task import Task, TaskContext
from structsearch.training.unit_pruning import UnitDependence, find_dependent_unit

MAX_STEPS = 16
MERGED_UNIT_DIVISOR = 6  # a step merges a sixth of the units, and at least one
MAX_ERROR_INCREASE = 0.15  # the task ends once the validation error exceeds its lowest by this fraction
MAX_PARENTS = 4
MAX_PREFERRED_PARENT_PARAMETERS = 2 * COMPACT_MAX_PARAMETERS
STANDALONE_UNIT_COUNTS = (16, 8, 32, 4, 2)  # of the networks to prune, if no other strategy trains any


def propose_tasks(context: ProposalContext) -> Iterator[Task]:
    pruned_trial_numbers = {trial.parent for trial in context.strategy_trials}
    affordable_parents = [
        (trial, config)
        for trial, config in context.ranked_small_trials
        if trial.strategy != context.name and trial.cost <= MAX_TASK_BUDGET_FRACTION * context.budget
    ]
    preferred_parents = [
        (trial, config)
        for trial, config in affordable_parents
        if trial.parameter_count <= MAX_PREFERRED_PARENT_PARAMETERS
    ]
    for trial, config in preferred_parents[:MAX_PARENTS] or affordable_parents[:1]:
        if trial.number not in pruned_trial_numbers and max(config.hidden_layer_sizes) > 1:
            layer_sizes = config.initial_layer_sizes or config.hidden_layer_sizes
            unpruned_config = replace(config, hidden_layer_sizes=layer_sizes, initial_layer_sizes=())
            yield context.make_multi_trial_task(unpruned_config, MAX_STEPS, trial)
    if context.is_only_strategy:
        yield from _propose_standalone_tasks(context)


def _propose_standalone_tasks(context: ProposalContext) -> Iterator[Task]:
    tried_structures = {trial.config.initial_layer_sizes for trial in context.strategy_trials if trial.config}
    for unit_count in STANDALONE_UNIT_COUNTS:
        if (unit_count,) in tried_structures:
            continue
        fields = context.preprocessing_fields
        if config := context.factory.make_second_order_config((unit_count,), LARGE_BUDGET_FRACTION, **fields):
            yield context.make_multi_trial_task(config, MAX_STEPS)


def iter_pruning_steps(
    context: TaskContext, fitter: CandidateFitter, network: Network
) -> Iterator[tuple[Candidate, list[UnitDependence]]]:
    """Yield successively smaller networks, each retrained and scored, with the units merged in that step."""
    initial_layer_sizes, inputs = network.hidden_layer_sizes, fitter.loop.training_data.inputs
    while not fitter.loop.is_past_deadline:
        dependences: list[UnitDependence] = []
        merge_count = max(1, sum(network.hidden_layer_sizes) // MERGED_UNIT_DIVISOR)
        while len(dependences) < merge_count and (dependence := find_dependent_unit(network, inputs)):
            dependences.append(dependence)
            network = dependence.merge_unit(network)
        if not dependences:
            return
        network = fitter.train(network, fitter.config.shorten_for_warm_start())
        config = replace(
            fitter.config, hidden_layer_sizes=network.hidden_layer_sizes, initial_layer_sizes=initial_layer_sizes
        )
        yield context.score_network(fitter, network, config), dependences


def run_task(context: TaskContext) -> Iterator[Candidate]:
    fitter, network = fit_with_feature_selection(context.make_fitter())
    lowest_error = context.score_network(fitter, network).trial.validation_error
    for candidate, _ in iter_pruning_steps(context, fitter, network):
        yield context.record_trial(fitter, candidate)
        lowest_error = min(lowest_error, candidate.trial.validation_error)
        if context.is_exhausted or candidate.trial.validation_error > (1 + MAX_ERROR_INCREASE) * lowest_error:
            return
