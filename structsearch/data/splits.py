"""Training and validation splits: stratified by class, with whole groups on one side, and forward for ordered rows."""

import math
from dataclasses import dataclass, replace

import numpy as np

from structsearch.array_types import IndexArray
from structsearch.data.dataset import Dataset
from structsearch.data.fold_roles import FoldRole, list_usable_splits, merge_for_screening
from structsearch.metrics import compute_consistency, expand_binary_probabilities

SCREENING_DRAW_COUNT = 6  # the most consistent of these random splits is used
MAX_REDRAW_ROWS = 5000  # with more rows, the first draw is consistent enough
MAX_CONSISTENCY_COLUMNS = 50
OUTER_FOLD_COUNT = 5
CV_FOLD_COUNT = 5
MIN_SINGLE_CV_ROWS = 150  # with fewer rows, cross-validation is run twice
SUFFICIENT_VALIDATION_ROWS = 2000  # enough to rank the shortlisted candidates, so no more folds are made


@dataclass(frozen=True, eq=False)
class Split:
    """Row indices. The validation rows have two halves, of which early stopping reads the check half."""

    training_indices: IndexArray
    check_indices: IndexArray
    forecast_indices: IndexArray  # empty if there is a single validation row

    @classmethod
    def from_training_rows(cls, row_count: int) -> Split:
        """Return the split that trains on all of `row_count` rows."""
        return cls(np.arange(row_count), np.arange(0), np.arange(0))

    @property
    def validation_indices(self) -> IndexArray:
        return np.concatenate([self.check_indices, self.forecast_indices])


def get_strata(dataset: Dataset) -> IndexArray:
    """Return each row's class index, or 0 for regression."""
    if dataset.is_classification:
        return expand_binary_probabilities(dataset.y).argmax(1)
    return np.zeros(len(dataset), int)


def shuffle_stratified_groups(groups: IndexArray, strata: IndexArray, rng: np.random.Generator) -> IndexArray:
    """Return a random order of the rows that keeps groups contiguous and distributes each stratum evenly.

    Each stratum has a group in the first half, so holding out the end of the order never removes a whole class.
    """
    _, first_rows, group_indices, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    sort_keys, group_strata = rng.random(len(groups))[first_rows], strata[first_rows]
    positions = np.empty(len(first_rows))  # of each group in the order, from 0 to 1
    for stratum in np.unique(group_strata):
        members = np.flatnonzero(group_strata == stratum)
        members = members[np.argsort(sort_keys[members])]
        positions[members] = (np.cumsum(sizes[members]) - sizes[members] * rng.uniform(0.5, 1)) / sizes[members].sum()
    return np.lexsort((group_indices, positions[group_indices]))


def split_at_fractions(order: IndexArray, groups: IndexArray, fractions: list[float]) -> list[IndexArray]:
    """Split `order` at the group boundaries nearest to the cumulative `fractions`.

    Groups are divided only if there are fewer groups than parts, and a part is empty only if there are fewer rows.
    """
    boundaries = np.flatnonzero(np.diff(groups[order])) + 1
    if len(boundaries) < len(fractions):
        boundaries = np.arange(1, len(order))
    split_points, start = [], 0
    for index, fraction in enumerate(fractions[: len(boundaries)]):
        candidates = boundaries[start : max(start + 1, len(boundaries) - (len(fractions) - 1 - index))]
        start += int(np.abs(candidates - fraction * len(order)).argmin()) + 1
        split_points.append(boundaries[start - 1])
    parts = np.split(order, split_points)
    return parts + [order[:0]] * (len(fractions) + 1 - len(parts))


def _draw_row_order(dataset: Dataset, rng: np.random.Generator) -> IndexArray:
    if dataset.is_ordered:
        return np.arange(len(dataset))
    return shuffle_stratified_groups(dataset.groups, get_strata(dataset), rng)


def _make_split(dataset: Dataset, training_indices: IndexArray, validation_indices: IndexArray) -> Split:
    check_indices, forecast_indices = split_at_fractions(validation_indices, dataset.groups, [0.5])
    return Split(np.sort(training_indices), check_indices, forecast_indices)


def _make_fold(dataset: Dataset, parts: list[IndexArray], index: int) -> Split:
    return _make_split(dataset, np.concatenate(parts[:index] + parts[index + 1 :]), parts[index])


def _make_user_split(dataset: Dataset, roles: IndexArray, max_rows: float = math.inf) -> Split:
    """Return the split that `roles` describe, with at most half of `max_rows` rows on each side."""
    parts = [np.flatnonzero(roles == role) for role in (FoldRole.TRAINING, FoldRole.VALIDATION)]
    training_indices, validation_indices = (part[:: max(1, math.ceil(2 * len(part) / max_rows))] for part in parts)
    # A fixed shuffle, so that the check and forecast halves are alike even in a sorted table.
    subset = replace(dataset, x=dataset.x[:, :0]).take(validation_indices)
    order = _draw_row_order(subset, np.random.default_rng(0))
    return _make_split(dataset, training_indices, validation_indices[order])


def _make_user_splits(dataset: Dataset) -> list[Split]:
    return [_make_user_split(dataset, roles) for roles in list_usable_splits(dataset.fold_roles)]


def make_screening_split(
    dataset: Dataset, max_rows: int, rng: np.random.Generator, training_fraction: float = 0.5
) -> Split:
    """Return two parts that agree in mean and variance. Each has at most half of `max_rows` rows."""
    if user_splits := list_usable_splits(dataset.fold_roles):
        return _make_user_split(dataset, merge_for_screening(user_splits), max_rows)

    def draw_split() -> Split:
        parts = split_at_fractions(_draw_row_order(dataset, rng), dataset.groups, [training_fraction])
        training_indices, validation_indices = (part[:: math.ceil(2 * len(part) / max_rows)] for part in parts)
        return _make_split(dataset, training_indices, validation_indices)

    if dataset.is_ordered or len(dataset) > MAX_REDRAW_ROWS:
        return draw_split()
    values = np.hstack([dataset.x[:, :MAX_CONSISTENCY_COLUMNS], dataset.y])

    def measure_discrepancy(split: Split) -> float:
        return sum(compute_consistency(values[split.training_indices], values[split.validation_indices]).values())

    return min([draw_split() for _ in range(SCREENING_DRAW_COUNT)], key=measure_discrepancy)


def make_folds(dataset: Dataset, fold_count: int, rng: np.random.Generator) -> list[Split]:
    """Return up to `fold_count` folds. Ordered rows get expanding windows over their second half, the latest first.

    The user's own folds are returned whatever their number.
    """
    if user_splits := _make_user_splits(dataset):
        return user_splits
    fold_count = min(fold_count, max(2, len(np.unique(dataset.groups))))
    order = _draw_row_order(dataset, rng)
    if dataset.is_ordered:
        parts = split_at_fractions(order, dataset.groups, np.linspace(0.5, 1, fold_count + 1)[:-1].tolist())
        return [
            _make_split(dataset, np.concatenate(parts[:index]), parts[index])
            for index in range(fold_count, 0, -1)
            if len(parts[index])
        ]
    parts = split_at_fractions(order, dataset.groups, np.linspace(0, 1, fold_count + 1)[1:-1].tolist())
    return [_make_fold(dataset, parts, index) for index in range(fold_count)]


def compute_fold_fraction(row_count: int) -> float:
    """A fold validates on a fifth of the rows, up to 1,000; or on 8%, up to 10,000, if that is more."""
    return max(min(0.2, 1000 / row_count), min(0.08, 10_000 / row_count))


def make_cv_splits(dataset: Dataset, max_splits: int, rng: np.random.Generator, multiplier: int = 1) -> list[Split]:
    """Return at most `max_splits` folds for the shortlisted candidates. A large table gets a few small folds.

    `multiplier` asks for so many times the folds that suffice. The user's own folds are returned whatever their number.
    """
    if user_splits := _make_user_splits(dataset):
        return user_splits
    row_count = len(dataset)
    if row_count <= SUFFICIENT_VALIDATION_ROWS or dataset.is_ordered:
        repeat_count = 2 if (row_count < MIN_SINGLE_CV_ROWS or multiplier > 1) and not dataset.is_ordered else 1
        return [fold for _ in range(repeat_count) for fold in make_folds(dataset, CV_FOLD_COUNT, rng)][:max_splits]
    fraction = compute_fold_fraction(row_count)
    sufficient_count = max(1, round(SUFFICIENT_VALIDATION_ROWS / (fraction * row_count)))
    fold_count = min(max_splits, multiplier * sufficient_count, CV_FOLD_COUNT - 1)
    fractions = [1 - fraction * index for index in range(fold_count, 0, -1)]
    parts = split_at_fractions(_draw_row_order(dataset, rng), dataset.groups, fractions)
    return [_make_fold(dataset, parts, index) for index in range(1, fold_count + 1)]
