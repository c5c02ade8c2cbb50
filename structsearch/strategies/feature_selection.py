"""`inputs`: retrain one of the best configurations on only the columns that contribute most to its output."""

from collections.abc import Iterator
from dataclasses import replace

from structsearch.fitting.config import CandidateConfig
from structsearch.selection.trial import Trial
from structsearch.strategies.base import ProposalContext
from structsearch.strategies.config_factory import LARGE_BUDGET_FRACTION
from structsearch.strategies.task import Task

COLUMN_COUNT_FACTORS = (0.5, 0.75, 0.25, 1.4)  # on the parent's column count, in order of priority
STANDALONE_LAYER_SIZES = (8,)  # of the parent, if no other strategy trains one

# Small networks on a few columns of a wide table.
COMPACT_COLUMN_COUNTS = (16, 6, 40)
COMPACT_LAYER_SIZES = (6,)
MAX_COMPACT_COLUMN_FRACTION = 0.5
MAX_NARROW_TABLE_FEATURES = 40


def _choose_column_counts(config: CandidateConfig, table_column_count: int) -> list[int]:
    """Return the distinct values of `selected_column_count` to try for the parent `config`."""
    available_count = len(config.columns or range(table_column_count))
    parent_count = config.selected_column_count or available_count
    counts = dict.fromkeys(round(factor * parent_count) for factor in COLUMN_COUNT_FACTORS)
    return [count for count in counts if 0 < count < available_count]


def _can_select_columns(config: CandidateConfig) -> bool:
    is_pruned = config.target_parameter_count or config.initial_layer_sizes
    is_reduced = config.component_count or config.selected_feature_count
    return bool(config.hidden_layer_sizes) and not (config.cascade or is_pruned or is_reduced)


def _choose_parents(context: ProposalContext) -> list[tuple[Trial | None, CandidateConfig]]:
    """Return the best mini-batch trial and the best other trial, by ascending validation error."""
    best_by_family = {
        config.is_minibatch: (trial, config)
        for trial, config in reversed(context.ranked_trials)
        if _can_select_columns(config)
    }
    if context.is_only_strategy and not best_by_family:
        config = context.factory.make_second_order_config(STANDALONE_LAYER_SIZES, LARGE_BUDGET_FRACTION)
        return [(None, config)] if config else []
    return [*sorted(best_by_family.values(), key=lambda pair: pair[0].validation_error)]


def propose_tasks(context: ProposalContext) -> Iterator[Task]:
    factory = context.factory
    is_wide_table = factory.count_features() > MAX_NARROW_TABLE_FEATURES
    for count in COMPACT_COLUMN_COUNTS:
        if is_wide_table and count < MAX_COMPACT_COLUMN_FRACTION * factory.column_count:
            config = factory.make_second_order_config(
                COMPACT_LAYER_SIZES,
                selected_column_count=count,
                encoding="compressed",
                log_target=context.preprocessing_fields["log_target"],
            )
            if config:
                yield context.make_task(config)
    parents = _choose_parents(context)
    for index in range(len(COLUMN_COUNT_FACTORS)):
        for parent, parent_config in parents:
            counts = _choose_column_counts(parent_config, factory.column_count)
            if index < len(counts):
                yield context.make_task(replace(parent_config, selected_column_count=counts[index]), parent)
