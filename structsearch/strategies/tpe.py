"""`optuna`: Optuna's TPE sampler over depth, width, activation, skip connections, encoding and regularization.

Small second-order networks and wide mini-batch networks have separate search spaces, since few parameters mean the
same in both. Each round creates a new seeded sampler and adds the finished trials to it, so a resumed search proposes
what an uninterrupted one would.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from structsearch.fitting.config import CandidateConfig
from structsearch.strategies.base import ProposalContext
from structsearch.strategies.search_spaces import (
    MINIBATCH_SPACE,
    SECOND_ORDER_SPACE,
    Distributions,
    Params,
    SearchSpace,
    extract_params,
)
from structsearch.strategies.task import Task

if TYPE_CHECKING:
    import optuna

OBSERVED_TRIAL_COUNT = 60  # of the best trials, and as many of the latest, so that the sampler's cost is bounded
STARTUP_TRIAL_COUNT = 4
MAX_TPE_SAMPLES = 32  # in one round, since TPE is slow; a larger round recombines those
MUTATION_PROBABILITY = 0.2

# A sample is rejected if it is not allowed or not new. These count consecutive rejections.
REJECTIONS_BEFORE_RANDOM_SAMPLING = 2
MAX_REJECTIONS = 12  # then the space counts as exhausted

# A trial's pruning threshold is the best validation error times PRUNING_ERROR_RATIO times its family's margin.
PRUNING_ERROR_RATIO = 1.6
MINIBATCH_PRUNING_MARGIN = 1.5
SECOND_ORDER_PRUNING_MARGIN = 2


def _recombine_samples(samples: list[Params], distributions: Distributions, rng: np.random.Generator) -> Params:
    """Return the uniform crossover of two of `samples`, with mutation."""
    parents = [samples[index] for index in rng.integers(len(samples), size=2)]
    return {
        name: distribution.sample(rng) if rng.random() < MUTATION_PROBABILITY else parents[rng.integers(2)][name]
        for name, distribution in distributions.items()
    }


def _convert_distributions(distributions: Distributions) -> dict[str, optuna.distributions.BaseDistribution]:
    return {name: distribution.to_optuna() for name, distribution in distributions.items()}


def _create_study(context: ProposalContext, space: SearchSpace, distributions: Distributions) -> optuna.Study:
    """Return an in-memory Optuna study with the best and the latest trials of `space`."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    ranked_trials = [(trial, config) for trial, config in context.ranked_trials if space.contains(config)]
    other_trials = sorted(ranked_trials[OBSERVED_TRIAL_COUNT:], key=lambda pair: -pair[0].number)
    seed = int(context.rng.integers(2**31))
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=STARTUP_TRIAL_COUNT, multivariate=True)
    study = optuna.create_study(sampler=sampler)
    optuna_distributions = _convert_distributions(distributions)
    for trial, config in ranked_trials[:OBSERVED_TRIAL_COUNT] + other_trials[:OBSERVED_TRIAL_COUNT]:
        values = extract_params(config)
        params: Params = {name: distribution.clip(values[name]) for name, distribution in distributions.items()}
        study.add_trial(
            optuna.trial.create_trial(params=params, distributions=optuna_distributions, value=trial.validation_error)
        )
    return study


def _iter_new_configs(context: ProposalContext, space: SearchSpace) -> Iterator[CandidateConfig]:
    distributions = space.build_distributions(context.factory)
    study = _create_study(context, space, distributions)
    tried_configs = {trial.config for trial in context.trials}
    tpe_samples: list[Params] = []
    rejection_count = 0
    while rejection_count < MAX_REJECTIONS:
        if rejection_count >= REJECTIONS_BEFORE_RANDOM_SAMPLING:
            params = {name: distribution.sample(context.rng) for name, distribution in distributions.items()}
        elif len(tpe_samples) < MAX_TPE_SAMPLES:
            params = study.ask(_convert_distributions(distributions)).params
            tpe_samples.append(params)
        else:
            params = _recombine_samples(tpe_samples, distributions, context.rng)
        config = space.make_config(context.factory, params)
        if config is None or config in tried_configs:
            rejection_count += 1
            continue
        rejection_count = 0
        tried_configs.add(config)
        yield config


def propose_tasks(context: ProposalContext) -> Iterator[Task]:
    """Take two of every three samples from the space of the best network with hidden units."""
    best_config = next((config for _, config in context.ranked_trials if config.hidden_layer_sizes), None)
    primary_space, secondary_space = SECOND_ORDER_SPACE, MINIBATCH_SPACE
    if best_config and best_config.is_minibatch:
        primary_space, secondary_space = secondary_space, primary_space
    config_iterators = {space: _iter_new_configs(context, space) for space in (primary_space, secondary_space)}
    base_threshold = PRUNING_ERROR_RATIO * context.ranked_trials[0][0].validation_error if best_config else math.inf
    schedule = [primary_space, secondary_space, primary_space]
    offset = len(context.strategy_trials) % len(schedule)
    for space in cycle(schedule[offset:] + schedule[:offset]):
        if space in config_iterators and (config := next(config_iterators[space], None)):
            margin = MINIBATCH_PRUNING_MARGIN if config.is_minibatch else SECOND_ORDER_PRUNING_MARGIN
            yield replace(context.make_task(config), pruning_threshold=base_threshold * margin or math.inf)
            continue
        config_iterators.pop(space, None)
        if not config_iterators:
            return
