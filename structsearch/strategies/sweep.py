"""`sweep`: vary only the number of hidden units, and then only the number of layers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from structsearch.strategies.base import ProposalContext
from structsearch.strategies.config_factory import LARGE_BUDGET_FRACTION
from structsearch.strategies.task import Task

INITIAL_WIDTHS = (1, 2, 3, 4, 6, 8, 12, 16)
LATER_WIDTHS = (24, 32, 48, 64)
DEPTHS = (2, 3, 4)
SHARED_BUDGET_FRACTION = 0.1  # when other strategies run too
ALLOWED_COST_RATIO = 3  # to the first structure's cost, whatever the budget is


def _choose_widths(start: int | None, step: int | None) -> tuple[Sequence[int], Sequence[int]]:
    """Return the widths to try before and after the depths. They are evenly spaced if `start` or `step` is set."""
    if not (start or step):
        return INITIAL_WIDTHS, LATER_WIDTHS
    widths = [(start or 1) + (step or 1) * index for index in range(len(INITIAL_WIDTHS) + len(LATER_WIDTHS))]
    return widths[: len(INITIAL_WIDTHS)], widths[len(INITIAL_WIDTHS) :]


def propose_tasks(context: ProposalContext) -> Iterator[Task]:
    factory = context.factory
    budget_fraction = LARGE_BUDGET_FRACTION if context.is_only_strategy else SHARED_BUDGET_FRACTION
    initial_widths, later_widths = _choose_widths(context.settings.start, context.settings.step)
    tried_configs = [trial.config for trial in context.strategy_trials if trial.config]
    base_config = next(iter(tried_configs), None) or factory.make_second_order_config(
        (initial_widths[0],), budget_fraction, **context.preprocessing_fields
    )
    if base_config is None:
        return
    max_cost = max(budget_fraction * factory.budget, ALLOWED_COST_RATIO * factory.estimate_cv_cost(base_config))

    def make_tasks(structures: list[tuple[int, ...]]) -> list[Task]:
        """Skip a structure that exceeds `max_cost`: shortening its training would spoil the comparison."""
        configs = (replace(base_config, hidden_layer_sizes=layer_sizes) for layer_sizes in structures)
        return [
            context.make_task(config)
            for config in configs
            if config not in tried_configs
            and factory.is_allowed(config)
            and factory.estimate_cv_cost(config) <= max_cost
        ]

    if pending_tasks := make_tasks([(width,) for width in initial_widths]):
        yield from pending_tasks
        return
    structures = (
        config.hidden_layer_sizes for trial, config in context.ranked_trials if trial.strategy == context.name
    )
    if best_layer := next((sizes for sizes in structures if len(sizes) == 1 and sizes[0] in initial_widths), None):
        yield from make_tasks([best_layer * depth for depth in DEPTHS])
    yield from make_tasks([(width,) for width in later_widths])
