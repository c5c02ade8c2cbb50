"""Decides how a table is split and where its test score comes from, and partitions its rows accordingly."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from structsearch.data.fold_roles import supports_nested_cv
from structsearch.data.schema import Schema
from structsearch.data.splitters import SplitDecision, Splitter, TimeSplitter, UserFoldSplitter
from structsearch.io import Table
from structsearch.preparation.holdout import (
    HoldoutPartition,
    append_test_rows,
    choose_table_splitter,
    count_rows_with_target,
    partition_table,
    remove_leaked_rows,
)
from structsearch.preparation.timeseries.holdout import partition_series
from structsearch.preparation.user_folds import UserFolds
from structsearch.settings import Settings

MIN_HOLDOUT_ROW_COUNT = 300  # below this, outer folds give the test score
DEFAULT_HOLDOUT_FRACTION = 0.15

# The source of the test score: held-out rows, a separate test table, outer folds, or nothing.
type Scoring = Literal["holdout", "test", "folds", "none"]


class EvaluationPlan(NamedTuple):
    """The partitioned rows, with the decisions behind the partition."""

    partition: HoldoutPartition
    scoring: Scoring
    split: SplitDecision
    group_label_names: tuple[str, ...] = ()  # the inputs that are removed because they name the groups


def _choose_scoring(
    settings: Settings | None, has_test_table: bool, row_count: int, has_few_groups: bool = False
) -> tuple[Scoring, float]:
    """Return the source of the test score, and the fraction of the rows to hold out for it."""
    if has_test_table:
        return "test", 0.0
    if settings is None or settings.holdout == 0:
        return "none", 0.0
    is_small = row_count < MIN_HOLDOUT_ROW_COUNT or (has_few_groups and settings.split != "random")
    if settings.holdout is None and is_small:
        return "folds", 0.0
    return "holdout", settings.holdout or DEFAULT_HOLDOUT_FRACTION


def _choose_scoring_for_folds(folds: UserFolds, default_scoring: Scoring) -> Scoring:
    """Return the source of the test score under the user's own folds. A small table uses them as outer folds."""
    if folds.is_test.any():
        return "holdout"
    is_nested = default_scoring == "folds" and folds.roles is not None and supports_nested_cv(folds.roles)
    return default_scoring if is_nested or default_scoring == "test" else "none"


def plan_series_evaluation(
    table: Table, schema: Schema, settings: Settings, series_id_column: str | None, test_table: Table | None
) -> EvaluationPlan:
    scoring, holdout_fraction = _choose_scoring(settings, test_table is not None, count_rows_with_target(table, schema))
    partition = partition_series(table, schema, settings, series_id_column, holdout_fraction, test_table)
    reason = f"--time-column '{settings.time_column}': a series is always tested on later rows"
    return EvaluationPlan(partition, scoring, SplitDecision(TimeSplitter.kind, reason))


def plan_table_evaluation(
    table: Table, schema: Schema, settings: Settings | None, test_table: Table | None, folds: UserFolds | None = None
) -> EvaluationPlan:
    """`settings` is None if there is no search. Then no rows are held out."""
    if folds and folds.roles is not None and settings and settings.split != "group" and not settings.group:
        splitter: Splitter = UserFoldSplitter(folds.describe_folds())
    else:
        splitter = choose_table_splitter(table, schema, settings)
    is_declared_independent = settings is not None and settings.split == "random"
    test_indices, notes = (
        (np.arange(0), ())
        if test_table is None
        else remove_leaked_rows(table, schema, test_table, is_declared_independent)
    )
    requested_names = (*settings.input, *settings.categorical) if settings else ()
    label_names = tuple(
        column.name
        for column in schema.inputs
        if column.categories is not None and column.name in splitter.label_names and column.name not in requested_names
    )
    if len(label_names) == len(schema.inputs):
        label_names = ()
    schema = replace(schema, inputs=tuple(column for column in schema.inputs if column.name not in label_names))
    row_count = count_rows_with_target(table, schema)
    scoring, holdout_fraction = _choose_scoring(settings, len(test_indices) > 0, row_count, splitter.has_few_groups)
    if folds and settings and not settings.holdout:  # random test rows would cut across the user's folds
        holdout_fraction = 0.0
        scoring = _choose_scoring_for_folds(folds, scoring)
    partition = partition_table(table, schema, splitter, holdout_fraction, settings.seed if settings else 0)
    if folds and folds.is_test.any():
        partition = folds.hold_out_test_rows(partition)
    if folds and not isinstance(splitter, UserFoldSplitter):
        notes = (f"{folds.describe_folds()}.", *notes)
    if test_table is not None:
        partition = append_test_rows(partition, test_table, test_indices)
    notes = (splitter.describe_decision(), *notes) if settings else notes
    return EvaluationPlan(replace(partition, notes=notes), scoring, splitter.decision, label_names)
