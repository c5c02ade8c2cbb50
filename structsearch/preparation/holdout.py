"""Divides a table's rows into search rows and test rows, with the study's splitter."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.dataset import Dataset
from structsearch.data.dependence.groups import Grouping
from structsearch.data.dependence.observations import Observations
from structsearch.data.dependence.overlap import find_leaked_rows
from structsearch.data.outliers import Outlier
from structsearch.data.schema import Schema
from structsearch.data.splits import get_strata
from structsearch.data.splitters import Splitter, choose_splitter
from structsearch.errors import InputError
from structsearch.io import Table
from structsearch.settings import Settings

MIN_ROWS = 10
MIN_SEARCH_ROWS = 8  # after the test rows are held out


@dataclass(frozen=True, eq=False)
class HoldoutPartition:
    """The rows that have a target: the search rows, then the test rows."""

    schema: Schema
    x: FloatArray
    y: FloatArray  # in the user's units, or each class's indicator
    groups: IndexArray
    source_row_indices: IndexArray  # each row's index in its table
    search_row_count: int
    times: FloatArray | None = None
    series_indices: IndexArray | None = None  # the series that each row belongs to
    notes: tuple[str, ...] = ()
    outliers: tuple[Outlier, ...] = ()


def require_rows(table: Table, row_count: int, description: str = "a target") -> None:
    """Raise InputError if `row_count`, the number of rows of `table` with `description`, is below MIN_ROWS."""
    if row_count < MIN_ROWS:
        raise InputError(
            f"{table.source} has {row_count} rows with {description}, and a search needs at least {MIN_ROWS}."
        )


def require_search_rows(row_count: int, holdout_fraction: float) -> None:
    if row_count < MIN_SEARCH_ROWS:
        raise InputError(
            f"--holdout {holdout_fraction} leaves {row_count} rows to search on, which is too few: at least "
            f"{MIN_SEARCH_ROWS} are required. Lower it."
        )


def find_rows_with_target(table: Table, target_values: FloatArray) -> IndexArray:
    """Return the indices of the rows of `target_values` that are not all NaN. Raise InputError if there is none."""
    row_indices = np.flatnonzero(~np.isnan(target_values).all(1))
    if not len(row_indices):
        raise InputError(f"{table.source} has no row with a target, so it cannot give a score.")
    return row_indices


def count_rows_with_target(table: Table, schema: Schema) -> int:
    return len(find_rows_with_target(table, schema.targets.extract_values(table)))


def encode_groups(table: Table, group_column: str | None, row_indices: IndexArray) -> IndexArray | None:
    """Return a code for each value of `group_column` at `row_indices`, or None if there is no such column."""
    if not group_column:
        return None
    return pd.factorize(table.frame[group_column].iloc[row_indices], use_na_sentinel=False)[0]


def _extract_rows_with_target(table: Table, schema: Schema) -> tuple[IndexArray, FloatArray, FloatArray]:
    """Return the indices, inputs and targets of the rows of `table` that have a target."""
    target_values = schema.targets.extract_values(table)
    row_indices = find_rows_with_target(table, target_values)
    return row_indices, schema.extract_inputs(table)[row_indices], target_values[row_indices]


def choose_table_splitter(table: Table, schema: Schema, settings: Settings | None) -> Splitter:
    """Return the splitter for the rows of `table` that have a target. It is random if `settings` is None."""
    if settings is None:
        return Splitter("no search")
    row_indices, x, y = _extract_rows_with_target(table, schema)
    observations = Observations.from_table(table, schema, row_indices, x, y)
    codes = encode_groups(table, settings.group, row_indices)
    named_grouping = None if codes is None else Grouping(codes, f"the same '{settings.group}'")
    return choose_splitter(observations, settings.split, named_grouping)


def remove_leaked_rows(
    table: Table, schema: Schema, test_table: Table, is_declared_independent: bool
) -> tuple[IndexArray, tuple[str, ...]]:
    """Return the indices of the rows of `test_table` to score, and a note on those that are also in `table`."""
    target_values = schema.targets.extract_scoring_values(test_table)
    row_indices = find_rows_with_target(test_table, target_values)
    training_rows = np.hstack([schema.targets.extract_values(table), schema.extract_inputs(table)])
    test_rows = np.hstack([target_values, schema.extract_inputs(test_table)])[row_indices]
    is_repeated, is_by_chance = find_leaked_rows(training_rows, test_rows, is_declared_independent)
    if not is_repeated.any():
        return row_indices, ()
    overlap = f"{is_repeated.sum():,} of the {len(row_indices):,} rows of the test table are also in the training table"
    if is_by_chance:
        return row_indices, (
            f"{overlap}. They count in the score, since the training rows repeat each other as often.",
        )
    if is_repeated.all():
        return row_indices[:0], (f"{overlap}, so it cannot give a score, and the search runs as without --test.",)
    return row_indices[~is_repeated], (f"{overlap}, and are left out of the score.",)


def partition_table(
    table: Table, schema: Schema, splitter: Splitter, holdout_fraction: float, seed: int
) -> HoldoutPartition:
    """Hold out about `holdout_fraction` of the rows of `table` that have a target."""
    row_indices, x, y = _extract_rows_with_target(table, schema)
    groups = splitter.assign_groups(x, y)
    strata = get_strata(Dataset(x, y, schema.targets.classes is not None, groups, ()))
    search_indices, test_indices = splitter.split_holdout(groups, strata, holdout_fraction, seed)
    require_search_rows(len(search_indices), holdout_fraction)
    order = np.concatenate([search_indices, test_indices])
    return HoldoutPartition(schema, x[order], y[order], groups[order], row_indices[order], len(search_indices))


def append_test_rows(partition: HoldoutPartition, test_table: Table, row_indices: IndexArray) -> HoldoutPartition:
    """Return `partition` with the rows `row_indices` of `test_table` as its test rows."""
    schema = partition.schema
    return replace(
        partition,
        x=np.vstack([partition.x, schema.extract_inputs(test_table)[row_indices]]),
        y=np.vstack([partition.y, schema.targets.extract_scoring_values(test_table)[row_indices]]),
        groups=np.append(partition.groups, np.full(len(row_indices), -1)),
        source_row_indices=np.append(partition.source_row_indices, row_indices),
    )
