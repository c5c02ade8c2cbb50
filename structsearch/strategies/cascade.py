"""`cascade`: cascade-correlation, with a trial for each size until the validation error stops falling."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from structsearch.selection.trial import Candidate
from structsearch.strategies.base import ProposalContext
from structsearch.strategies.task import Task, TaskContext, count_trials_since_best
from structsearch.training.cascade import iter_cascades

MAX_UNITS = 40
MAX_STEPS_WITHOUT_IMPROVEMENT = 5
MAX_TASKS = 3
BUDGET_FRACTION = 0.2
OUTPUT_LAYER_EPOCHS = 8


def propose_tasks(context: ProposalContext) -> Iterator[Task]:
    """Among other strategies, propose a further task only while a cascade is the best trial."""
    factory = context.factory
    task_count = len({(trial.round_index, trial.task_index) for trial in context.strategy_trials})
    has_best_trial = bool(context.ranked_trials) and context.ranked_trials[0][0].strategy == context.name
    should_repeat = task_count < MAX_TASKS and (context.is_only_strategy or has_best_trial)
    config = factory.make_second_order_config(
        (1,), BUDGET_FRACTION, cascade=True, max_epochs=OUTPUT_LAYER_EPOCHS, **context.preprocessing_fields
    )
    if config and (not task_count or should_repeat):
        max_units = max(
            unit_count
            for unit_count in range(1, MAX_UNITS + 1)
            if factory.is_allowed(replace(config, hidden_layer_sizes=(1,) * unit_count))
        )
        yield replace(context.make_multi_trial_task(config, max_units), cost=context.budget)


def run_task(context: TaskContext) -> Iterator[Candidate]:
    fitter = context.make_fitter()
    validation_errors = []
    for network in islice(iter_cascades(fitter.loop, fitter.config, fitter.config.activation), 1, None):
        config = replace(fitter.config, hidden_layer_sizes=network.hidden_layer_sizes)
        candidate = context.score_and_record(fitter, network, config)
        yield candidate
        validation_errors.append(candidate.trial.validation_error)
        if context.is_exhausted or count_trials_since_best(validation_errors) >= MAX_STEPS_WITHOUT_IMPROVEMENT:
            return
