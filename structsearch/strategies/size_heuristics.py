"""`formulas`: the published heuristics for the number of hidden units, with m inputs, n outputs and N rows."""

import math
from collections.abc import Iterator

from structsearch.strategies.base import ProposalContext
from structsearch.strategies.config_factory import DEFAULT_BUDGET_FRACTION, LARGE_BUDGET_FRACTION
from structsearch.strategies.task import Task

SIZE_OFFSETS = (1, 10, 5, 3, 7, 2, 9, 4, 6, 8)  # a in √(m+n)+a, in an order that covers the range early


def compute_heuristic_sizes(input_count: int, output_count: int, row_count: int) -> dict[str, int]:
    """Return each formula's unit count, in order of priority."""
    m, n = input_count, output_count
    fitted_size = math.sqrt(0.43 * m * n + 0.12 * n**2 + 2.54 * m + 0.77 * n + 0.35) + 0.51
    sizes = {
        "log₂N": math.log2(row_count),
        "2m+1": 2 * m + 1,
        "√(0.43mn+0.12n²+2.54m+0.77n+0.35)+0.51": fitted_size,
        **{f"√(m+n)+{offset}": math.sqrt(m + n) + offset for offset in SIZE_OFFSETS},
    }
    return {formula: round(size) for formula, size in sizes.items()}


def propose_tasks(context: ProposalContext) -> Iterator[Task]:
    factory = context.factory
    budget_fraction = LARGE_BUDGET_FRACTION if context.is_only_strategy else DEFAULT_BUDGET_FRACTION
    tried_structures = {trial.config.hidden_layer_sizes for trial in context.strategy_trials if trial.config}
    sizes = compute_heuristic_sizes(factory.count_features(), factory.output_count, len(factory.dataset))
    for formula, unit_count in sizes.items():
        if (unit_count,) in tried_structures:
            continue
        if config := factory.make_second_order_config((unit_count,), budget_fraction, **context.preprocessing_fields):
            tried_structures.add((unit_count,))
            yield context.make_task(config, rule=formula)
