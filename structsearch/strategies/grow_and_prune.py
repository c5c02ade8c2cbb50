"""`variable`: Levenberg-Marquardt training that changes the structure as it proceeds.

After each training run it makes the first of these moves that applies, in any layer:

    reset    reinitialize a unit whose output is nearly constant, unless the previous move was a reset too
    delete   remove the most dependent unit, if after retraining the training error has hardly risen
    add      try one more unit in each layer, and keep the network with the lowest training error

Each move gives a trial. The task ends when the validation error has stopped falling.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from structsearch.fitting.fitter import CandidateFitter
from structsearch.network.network import Network
from structsearch.network.propagation import compute_node_values
from structsearch.network.transforms import add_units, substitute_unit
from structsearch.selection.trial import Candidate
from structsearch.strategies.base import ProposalContext
from structsearch.strategies.config_factory import LARGE_BUDGET_FRACTION
from structsearch.strategies.task import Task, TaskContext, count_trials_since_best
from structsearch.training.unit_pruning import remove_dependent_unit

INITIAL_STRUCTURES = ((4,), (3, 2), (1,))  # one task for each
MAX_MOVES = 30
MAX_STEPS_WITHOUT_IMPROVEMENT = 6
MAX_CONSTANT_UNIT_STD = 0.02
DELETION_TOLERANCE = 0.03  # the fraction by which a deletion may raise the training error


class Move(NamedTuple):
    name: Literal["start", "reset", "delete", "add"]  # stored as the trial's attribute "move"
    network: Network  # after the move and retraining


def propose_tasks(context: ProposalContext) -> Iterator[Task]:
    settings = context.settings
    structures = ((settings.start,), (settings.start,) * 2) if settings.start else INITIAL_STRUCTURES
    first_configs = {(trial.round_index, trial.task_index): trial.config for trial in reversed(context.strategy_trials)}
    tried_structures = {config.hidden_layer_sizes for config in first_configs.values() if config}
    for layer_sizes in structures:
        if layer_sizes in tried_structures:
            continue
        config = context.factory.make_second_order_config(
            layer_sizes, LARGE_BUDGET_FRACTION, trainer="lm", **context.preprocessing_fields
        )
        if config:
            yield context.make_multi_trial_task(config, MAX_MOVES, most_weights=settings.max_weights)


def _add_random_unit(fitter: CandidateFitter, network: Network, layer_index: int) -> Network:
    block = fitter.initialize_network(network.hidden_layer_sizes).blocks[layer_index]
    unit_indices = [fitter.loop.rng.integers(block.unit_count)]
    return add_units(network, layer_index, block.weights[unit_indices], block.bias[unit_indices])


def reset_constant_unit(fitter: CandidateFitter, network: Network) -> Network | None:
    """Fold the unit of least variance into the biases and add a new one. Return None if no unit is nearly constant."""
    nodes = compute_node_values(network, fitter.loop.training_data.inputs)
    hidden_values = nodes[network.input_count : network.block_starts[-2]]
    stds = hidden_values.std(1)
    unit_index = int(stds.argmin())
    if stds[unit_index] > MAX_CONSTANT_UNIT_STD:
        return None
    node_index = network.input_count + unit_index
    layer_index = int(np.searchsorted(network.block_starts, node_index, "right")) - 1
    grown_network = _add_random_unit(fitter, network, layer_index)
    return substitute_unit(grown_network, node_index, [], [], float(hidden_values[unit_index].mean()))


def _make_next_move(fitter: CandidateFitter, previous: Move, max_parameters: int | None) -> Move | None:
    """Return the move after `previous`, or None if only an addition applies and none fits `max_parameters`."""
    data, network = fitter.loop.training_data, previous.network
    retrain = partial(fitter.train, config=fitter.config.shorten_for_warm_start())
    if previous.name != "reset" and (reset_network := reset_constant_unit(fitter, network)):
        return Move("reset", retrain(reset_network))
    if pruned_network := remove_dependent_unit(network, data.inputs):
        pruned_network = retrain(pruned_network)
        if data.compute_error(pruned_network) <= (1 + DELETION_TOLERANCE) * data.compute_error(network):
            return Move("delete", pruned_network)
    grown_networks = (_add_random_unit(fitter, network, index) for index in range(len(network.hidden_layer_sizes)))
    retrained_networks = (
        retrain(grown_network)
        for grown_network in grown_networks
        if not max_parameters or fitter.make_predictor(grown_network).network.parameter_count <= max_parameters
    )
    best_network = min(retrained_networks, key=data.compute_error, default=None)
    return None if best_network is None else Move("add", best_network)


def run_task(context: TaskContext) -> Iterator[Candidate]:
    fitter = context.make_fitter()
    move: Move | None = Move("start", fitter.fit_network())
    validation_errors = []
    while move:
        config = replace(fitter.config, hidden_layer_sizes=move.network.hidden_layer_sizes)
        candidate = context.score_and_record(fitter, move.network, config, move=move.name)
        yield candidate
        validation_errors.append(candidate.trial.validation_error)
        if context.is_exhausted or count_trials_since_best(validation_errors) >= MAX_STEPS_WITHOUT_IMPROVEMENT:
            return
        move = _make_next_move(fitter, move, context.task.arguments["most_weights"])
