"""Reads the user's own folds, from --fold-column or from a scikit-learn splitter."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from structsearch.array_types import BoolArray, IndexArray
from structsearch.data.fold_roles import FoldRole, list_usable_splits
from structsearch.errors import InputError, import_extra
from structsearch.io import Table
from structsearch.preparation.holdout import MIN_SEARCH_ROWS, HoldoutPartition
from structsearch.settings import Settings

MAX_SPLITS = 20  # more are merged with their neighbors, since every shortlisted candidate is trained on each
MAX_SPLITTER_SPLITS = 2000
MIN_TRAINING_ROWS = 4
TEST_LABELS = ("test",)
TRAINING_LABELS = ("train", "training")


@dataclass(frozen=True, eq=False)
class UserFolds:
    """The rows are those of the table."""

    source: str  # the option that gave the folds
    names: tuple[str, ...]  # of each fold; none if the rows are only marked as training and test rows
    validation_indices: tuple[IndexArray, ...]  # of each fold
    roles: IndexArray | None  # (rows, splits); it has fewer splits than `names` if folds were merged
    is_test: BoolArray

    def describe_folds(self) -> str:
        if self.roles is None:
            return f"{self.source} marks the test rows"
        merge = f", merged into {MAX_SPLITS}" * (len(self.names) > MAX_SPLITS)
        folds = f"{len(self.names):,} folds{merge}" if len(self.names) > 1 else "the validation rows"
        return f"{self.source} gives {folds}" + " and the test rows" * bool(self.is_test.any())

    def hold_out_test_rows(self, partition: HoldoutPartition) -> HoldoutPartition:
        """Return `partition`, which has only search rows, with those that are marked as test rows at its end."""
        is_test = self.is_test[partition.source_row_indices]
        search_row_count = int(np.count_nonzero(~is_test))
        if not is_test.any():
            raise InputError(f"The fold 'test' of {self.source} is empty: none of its rows has a target.")
        if search_row_count < MIN_SEARCH_ROWS:
            raise InputError(
                f"{self.source} leaves {search_row_count} rows that are not marked test, but a search needs at least "
                f"{MIN_SEARCH_ROWS}."
            )
        order = np.argsort(is_test, kind="stable")
        return replace(
            partition,
            x=partition.x[order],
            y=partition.y[order],
            groups=partition.groups[order],
            source_row_indices=partition.source_row_indices[order],
            search_row_count=search_row_count,
        )

    def select_roles(self, partition: HoldoutPartition) -> IndexArray | None:
        """Return the roles of the rows of `partition`. Raises InputError if a fold has none of its search rows."""
        if self.roles is None:
            return None
        row_indices = partition.source_row_indices[: partition.search_row_count]
        is_searched = np.zeros(len(self.roles), bool)
        is_searched[row_indices] = True
        for name, indices in zip(self.names, self.validation_indices, strict=True):
            if not is_searched[indices].any():
                raise InputError(f"The fold {name} of {self.source} is empty: it has no row with a usable target.")
        roles = np.full((len(partition.y), self.roles.shape[1]), FoldRole.UNUSED, np.int8)
        roles[: len(row_indices)] = self.roles[row_indices]
        if (row_count := (roles == FoldRole.TRAINING).sum(0).min()) < MIN_TRAINING_ROWS:
            raise InputError(
                f"A fold of {self.source} leaves {row_count} rows to train on, but at least {MIN_TRAINING_ROWS} are "
                "required. Give at least two folds, or mark rows as train."
            )
        return roles


def _build_roles(splits: list[tuple[IndexArray, IndexArray]], row_count: int) -> IndexArray:
    """Return the roles of the (training, validation) `splits`, merged into at most MAX_SPLITS."""
    column_count = min(len(splits), MAX_SPLITS)
    merged = np.full((row_count, column_count), FoldRole.TRAINING, np.int8)
    for index, (training_indices, validation_indices) in enumerate(splits):
        roles = np.full(row_count, FoldRole.UNUSED, np.int8)
        roles[training_indices], roles[validation_indices] = FoldRole.TRAINING, FoldRole.VALIDATION
        column = merged[:, index * column_count // len(splits)]
        np.maximum(column, roles, out=column)
    return merged


def _read_fold_column(table: Table, name: str, settings: Settings) -> UserFolds:
    replace(table, column_errors={}).require_columns([name])  # it may mix numbers and text
    source, column = f"--fold-column '{name}'", table.frame[name]
    is_unassigned = column.isna() & table.frame[list(settings.target)].notna().any(axis=1)
    if is_unassigned.any():
        raise InputError(
            f"Row {is_unassigned.to_numpy().argmax() + 1} of {table.source} has an empty fold in '{name}'. Give every "
            "row with a target a fold, or mark it as train or test."
        )
    codes, values = pd.factorize(column)
    labels = [f"{value:g}" if isinstance(value, float) else str(value) for value in values]
    is_test = np.isin(codes, [code for code, label in enumerate(labels) if label.lower() in TEST_LABELS])
    fold_codes = [code for code, label in enumerate(labels) if label.lower() not in TEST_LABELS + TRAINING_LABELS]
    if not fold_codes and not is_test.any():
        raise InputError(f"{source} marks every row as train. Name at least one fold, or mark rows as test.")
    if len(fold_codes) == 1 and len(labels) == 2 and is_test.any():  # one value for all rows that are not test rows
        fold_codes = []
    indices_by_code = pd.Series(codes).groupby(codes).indices
    validation_indices = tuple(indices_by_code[code] for code in fold_codes)
    roles = np.full((len(codes), min(len(fold_codes), MAX_SPLITS)), FoldRole.TRAINING, np.int8)
    for index, indices in enumerate(validation_indices):
        roles[indices, index * roles.shape[1] // len(fold_codes)] = FoldRole.VALIDATION
    names = tuple(f"'{labels[code]}'" for code in fold_codes)
    return UserFolds(source, names, validation_indices, roles if names else None, is_test)


def _list_splits(table: Table, cv: Any, settings: Settings) -> list[tuple[IndexArray, IndexArray]]:
    """Return the (training, validation) row indices that `cv` gives, as scikit-learn's own `cv` parameters do."""
    frame = table.frame
    labels = frame[settings.target[0]]
    is_classification = settings.task == "classification" or (
        settings.task is None and (labels.dtype.kind != "f" or labels.nunique() == 2)
    )
    y = pd.factorize(labels)[0] if is_classification else labels.to_numpy()
    table.require_columns(filter(None, [settings.group]))
    groups = pd.factorize(frame[settings.group])[0] if settings.group else None
    all_indices, splits = np.arange(len(frame)), []
    try:
        if isinstance(cv, Integral):
            import_extra("sklearn", "sklearn")
            from sklearn.model_selection import GroupKFold, check_cv

            cv = GroupKFold(cv) if settings.group else check_cv(cv, y, classifier=is_classification)
        for training, validation in cv.split(frame, y, groups) if hasattr(cv, "get_n_splits") else cv:
            splits.append((all_indices[training], all_indices[validation]))
            if len(splits) > MAX_SPLITTER_SPLITS:
                raise ValueError(f"it gives more than {MAX_SPLITTER_SPLITS:,} splits")
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"cv cannot split {table.source}: {str(error).rstrip('.')}. Pass a scikit-learn splitter, a number of "
            "folds, or (training, validation) pairs of row indices."
        ) from error
    return splits


def _read_splitter(table: Table, cv: Any, settings: Settings) -> UserFolds:
    splits, row_count = _list_splits(table, cv, settings), len(table.frame)
    if not splits:
        raise InputError("cv gives no split. Pass a splitter, or a list of (training, validation) row indices.")
    for number, (training_indices, validation_indices) in enumerate(splits, 1):
        if np.isin(validation_indices, training_indices).any():
            raise InputError(f"The fold {number} of cv has rows that are both trained on and validated on.")
    validation_indices_by_split = tuple(indices for _, indices in splits)
    if len(splits) > MAX_SPLITS and np.bincount(np.concatenate(validation_indices_by_split)).max(initial=0) > 1:
        raise InputError(f"cv gives {len(splits):,} splits that share validation rows; the limit is {MAX_SPLITS}.")
    names = tuple(str(number) for number in range(1, len(splits) + 1))
    roles = _build_roles(splits, row_count)
    return UserFolds("cv", names, validation_indices_by_split, roles, np.zeros(row_count, bool))


def _require_whole_groups(folds: UserFolds, table: Table, group_column: str) -> None:
    table.require_columns([group_column])
    groups = pd.factorize(table.frame[group_column], use_na_sentinel=False)[0]
    sides = [(~folds.is_test, folds.is_test)]
    sides += [(roles == FoldRole.TRAINING, roles == FoldRole.VALIDATION) for roles in list_usable_splits(folds.roles)]
    if any(np.isin(groups[is_trained], groups[is_scored]).any() for is_trained, is_scored in sides):
        raise InputError(
            f"{folds.source} separates rows with the same '{group_column}', which --group keeps together. Change the "
            "folds, or remove --group."
        )


def read_user_folds(table: Table, settings: Settings, cv: Any, has_test_table: bool) -> UserFolds | None:
    """Return the folds of --fold-column or of `cv`, or None without either."""
    if cv is None and not settings.fold_column:
        return None
    if cv is not None and settings.fold_column:
        raise InputError("cv and --fold-column both give the folds. Remove one of them.")
    if settings.time_column:
        raise InputError("A series is always validated on later rows, so --time-column excludes --fold-column and cv.")
    if not settings.fold_column:
        folds = _read_splitter(table, cv, settings)
    else:
        folds = _read_fold_column(table, settings.fold_column, settings)
    if folds.roles is not None and settings.split == "time":
        raise InputError(f"{folds.source} and --split time both give the folds. Remove one of them.")
    if folds.is_test.any() and (has_test_table or settings.holdout):
        option = "--test" if has_test_table else "--holdout"
        raise InputError(f"{folds.source} marks the test rows, so it cannot be combined with {option}.")
    if settings.group:
        _require_whole_groups(folds, table, settings.group)
    return folds
