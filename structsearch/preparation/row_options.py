"""What the user says about each row beside its values: its weight and its fold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.column_checks import Exclusion
from structsearch.errors import InputError
from structsearch.io import Table
from structsearch.preparation.holdout import HoldoutPartition
from structsearch.preparation.input_columns import ColumnExclusion, Exclusions
from structsearch.preparation.row_weights import extract_row_weights, scale_row_weights
from structsearch.preparation.user_folds import UserFolds, read_user_folds
from structsearch.settings import Settings


@dataclass(frozen=True, eq=False)
class RowOptions:
    weight_column: str | None = None
    weights: FloatArray | None = None  # of the training table's rows
    test_weights: FloatArray | None = None  # of the test table's rows
    folds: UserFolds | None = None
    removed_columns: tuple[tuple[str, Exclusion], ...] = ()

    @property
    def exclusions(self) -> Exclusions:
        return {name: ColumnExclusion(reason) for name, reason in self.removed_columns}

    def read_test_table(self, table: Table, target_names: tuple[str, ...]) -> tuple[Table, RowOptions]:
        """Return the test `table` and these options with its weights. Without the column its rows count equally."""
        if not self.weight_column:
            return table, self
        if self.weight_column not in table.frame:
            return table, replace(self, test_weights=np.ones(len(table.frame)))
        table, weights = extract_row_weights(table, self.weight_column, target_names)
        return table, replace(self, test_weights=weights)

    def select_weights(self, partition: HoldoutPartition, has_test_table: bool) -> FloatArray | None:
        """Return the weights of the rows of `partition`; None if they are equal."""
        if self.weights is None:
            return None
        test_weights = self.test_weights if has_test_table and self.test_weights is not None else self.weights
        search_indices, test_indices = np.split(partition.source_row_indices, [partition.search_row_count])
        weights = np.concatenate([self.weights[search_indices], test_weights[test_indices]])
        return scale_row_weights(weights) if np.ptp(weights) else None

    def select_fold_roles(self, partition: HoldoutPartition) -> IndexArray | None:
        return self.folds.select_roles(partition) if self.folds else None


def read_row_options(
    table: Table, settings: Settings | None, cv: Any, has_test_table: bool
) -> tuple[Table, RowOptions]:
    """Return `table` without the weight and fold columns, unless --input lists them, and what those hold."""
    if settings is None:
        return table, RowOptions()
    weight_column, weights, removed_columns = settings.weight_column, None, {}
    other_roles = (*settings.target, settings.time_column)
    for option, name, reason in (
        ("--weight-column", weight_column, Exclusion.WEIGHT_COLUMN),
        ("--fold-column", settings.fold_column, Exclusion.FOLD_COLUMN),
    ):
        if name and (name in other_roles or name in removed_columns):
            raise InputError(f"'{name}' is the {option}, so it cannot also be a target, the time or the weights.")
        if name and name not in (*settings.input, settings.group):
            removed_columns[name] = reason
    if weight_column:
        table, weights = extract_row_weights(table, weight_column, settings.target)
    folds = read_user_folds(table, settings, cv, has_test_table)
    if removed_columns:
        table = replace(table, frame=table.frame.drop(columns=list(removed_columns)))
    return table, RowOptions(weight_column, weights, None, folds, tuple(removed_columns.items()))
