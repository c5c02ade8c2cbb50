"""Trains the networks of several fitters together, where their trainer and their structures allow it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.fitter import CandidateFitter
from structsearch.network.network import Network
from structsearch.training.loop import train_stack
from structsearch.training.stopping import STOPPING_RULES


def _get_structure_key(network: Network) -> tuple[object, ...]:
    blocks = ((block.sources.tobytes(), block.connection_mask.tobytes(), block.activation) for block in network.blocks)
    return network.input_count, *blocks


def train_stacked(
    fitters: Sequence[CandidateFitter], networks: Sequence[Network], config: CandidateConfig
) -> list[Network]:
    """Train each of `networks` on the rows of its fitter. `config` must be stackable.

    Feature selection can give the folds of one configuration different structures; each structure gets its own stack.
    """
    stacks = defaultdict(list)
    for index, network in enumerate(networks):
        stacks[_get_structure_key(network)].append(index)
    trained = list(networks)
    for indices in stacks.values():
        loops = [fitters[index].loop for index in indices]
        _, epoch_count = config.plan_epochs(loops[0].training_data.row_count)
        options, make_criterion = replace(config, max_epochs=epoch_count), STOPPING_RULES[config.stopping_rule]
        results = train_stack(loops, [networks[index] for index in indices], options, make_criterion)
        for index, result in zip(indices, results, strict=True):
            fitters[index].last_result, trained[index] = result, result.network
    return trained
