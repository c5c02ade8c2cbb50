"""The user's own folds as a matrix, (rows, splits), of each row's role in each split."""

from enum import IntEnum

import numpy as np

from structsearch.array_types import IndexArray

MIN_SCREENING_TRAINING_FRACTION = 0.4
MIN_OUTER_FOLDS, MAX_OUTER_FOLDS = 3, 10


class FoldRole(IntEnum):
    """In this order, the maximum over splits merges them: it trains only on the rows that all of them train on."""

    TRAINING = 0
    UNUSED = 1
    VALIDATION = 2


def list_usable_splits(fold_roles: IndexArray | None) -> list[IndexArray]:
    """Return the roles, (rows,), of each split that has rows on both sides. A subset of the rows may have none."""
    columns = () if fold_roles is None else fold_roles.T
    return [roles for roles in columns if (roles == FoldRole.TRAINING).any() and (roles == FoldRole.VALIDATION).any()]


def merge_for_screening(splits: list[IndexArray]) -> IndexArray:
    """Merge the last of `splits` into one split that trains on about half of the rows."""
    merged = splits[-1]
    for roles in reversed(splits[:-1]):
        candidate = np.maximum(merged, roles)
        if np.mean(candidate == FoldRole.TRAINING) < MIN_SCREENING_TRAINING_FRACTION:
            break
        merged = candidate
    return merged


def supports_nested_cv(fold_roles: IndexArray) -> bool:
    """Whether the splits are a few disjoint folds, so that the others remain when one is held out."""
    is_partition = ((fold_roles == FoldRole.VALIDATION).sum(1) <= 1).all() and FoldRole.UNUSED not in fold_roles
    return bool(is_partition) and MIN_OUTER_FOLDS <= fold_roles.shape[1] <= MAX_OUTER_FOLDS
