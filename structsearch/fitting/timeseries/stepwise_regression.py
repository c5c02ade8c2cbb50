"""Stepwise linear regression with forward-chaining validation: later blocks of rows are predicted from earlier ones.

So a trend is selected only if it extrapolated well in the past.
"""

import math
from collections import defaultdict
from itertools import repeat

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.timeseries.spec import TREND_KINDS

type ColumnGroup = tuple[int, ...]  # columns that are added and removed together

BLOCK_BOUNDARIES = (0.4, 0.55, 0.7, 0.85)  # fractions of the rows
RIDGE_PENALTY = 1e-3
MAX_SELECTED_COLUMNS = 20
MIN_ROWS_PER_COLUMN = 5
MAX_INITIAL_GROUPS = 12
MIN_COLUMN_PENALTY, MAX_COLUMN_PENALTY = 0.01, 0.1  # the relative gain in squared error that a column must bring
MIN_TREND_PENALTY = 0.1  # higher, since the harm of a spurious trend grows for as long as the model is used


class ForwardChainingRegression:
    """Gram matrices of the standardized columns, an intercept and the targets, from which any subset is scored.

    Targets that are observed in the same rows share their Gram matrices. In `matrix`, a missing target is 0.
    """

    def __init__(self, x: FloatArray, y: FloatArray) -> None:
        self.matrix = np.hstack([x, np.ones((len(x), 1)), np.nan_to_num(y)])
        self.intercept_column, self.target_columns = x.shape[1], np.arange(x.shape[1] + 1, self.matrix.shape[1])
        self.is_observed = ~np.isnan(y)
        outputs_by_pattern: defaultdict[bytes, list[int]] = defaultdict(list)
        for output, is_observed in enumerate(self.is_observed.T):
            outputs_by_pattern[is_observed.tobytes()].append(output)
        self.splits: list[tuple[FloatArray, FloatArray, IndexArray]] = []  # training Gram, validation Gram, targets
        for outputs in outputs_by_pattern.values():
            rows = self.matrix[self.is_observed[:, outputs[0]]]
            blocks = np.split(rows, [round(fraction * len(rows)) for fraction in BLOCK_BOUNDARIES])
            grams = np.array([block.T @ block for block in blocks])
            self.splits += zip(np.cumsum(grams, 0)[:-1], grams[1:], repeat(self.target_columns[outputs]))

    def compute_errors(self, columns: list[int], groups: list[ColumnGroup]) -> FloatArray:
        """Return the squared validation error of `columns` plus each of `groups`, which must have equal sizes."""
        subsets = np.array([[self.intercept_column, *columns, *group] for group in groups])
        xx_index, errors = (subsets[:, :, None], subsets[:, None, :]), np.zeros(len(subsets))
        for training_gram, validation_gram, targets in self.splits:
            xy_index = subsets[:, :, None], targets
            ridge = RIDGE_PENALTY * np.eye(subsets.shape[1])
            weights = np.linalg.solve(training_gram[xx_index] + ridge, training_gram[xy_index])
            errors += (weights * (validation_gram[xx_index] @ weights - 2 * validation_gram[xy_index])).sum((1, 2))
            errors += validation_gram[targets, targets].sum()
        return np.maximum(errors, 1e-10 * len(self.matrix))

    def impute_targets(self, columns: list[int]) -> FloatArray:
        """Return the targets, with each missing value predicted by a linear regression on `columns`."""
        x, y = self.matrix[:, [self.intercept_column, *columns]], self.matrix[:, self.target_columns]
        for values, is_observed in zip(y.T, self.is_observed.T, strict=True):
            if not is_observed.all():
                values[~is_observed] = x[~is_observed] @ np.linalg.lstsq(x[is_observed], values[is_observed])[0]
        return y

    def compute_residuals(self, columns: list[int]) -> FloatArray:
        x, y = self.matrix[:, [self.intercept_column, *columns]], self.impute_targets(columns)
        return y - x @ np.linalg.lstsq(x, y)[0]


def select_stepwise(regression: ForwardChainingRegression, kinds: list[str], autocorrelation_time: float) -> list[int]:
    """Select columns by adding, removing and swapping groups while the penalized validation error falls.

    `kinds` has each column's feature kind. A sine and its cosine form one group, and the latest target values are
    always selected. A group's penalty is at least the gain that the best of so many groups would bring by chance.
    """
    row_count = len(regression.matrix)
    forced_columns = [column for column, kind in enumerate(kinds) if kind == "past"]
    pairs = [(column, column + 1) for column in range(len(kinds) - 1) if kinds[column : column + 2] == ["sin", "cos"]]
    assigned_columns = {*forced_columns, *(column for pair in pairs for column in pair)}
    groups: list[ColumnGroup] = [*pairs, *((column,) for column in range(len(kinds)) if column not in assigned_columns)]
    chance_gain = 2 * math.log(len(groups) + 2) / row_count
    penalty = max(MIN_COLUMN_PENALTY, chance_gain, min(chance_gain * autocorrelation_time, MAX_COLUMN_PENALTY))
    penalty_factors = {
        group: 1 + (max(MIN_TREND_PENALTY, 3 * penalty) if kinds[group[0]] in TREND_KINDS else penalty * len(group))
        for group in groups
    }
    max_columns = min(MAX_SELECTED_COLUMNS, row_count // MIN_ROWS_PER_COLUMN)

    def list_columns(selection: list[ColumnGroup]) -> list[int]:
        return [*forced_columns, *(column for group in selection for column in group)]

    def compute_penalized_error(selection: list[ColumnGroup]) -> float:
        error = float(regression.compute_errors(list_columns(selection), [()])[0])
        return error * math.prod(penalty_factors[group] for group in selection)

    def list_additions(selection: list[ColumnGroup]) -> list[list[ColumnGroup]]:
        """Return `selection` plus the best unused group of each size."""
        additions = []
        for size in (1, 2):
            if candidates := [group for group in groups if len(group) == size and group not in selection]:
                errors = regression.compute_errors(list_columns(selection), candidates)
                best_index = int((errors * [penalty_factors[group] for group in candidates]).argmin())
                additions.append([*selection, candidates[best_index]])
        return additions

    def run_local_search(selection: list[ColumnGroup]) -> list[ColumnGroup]:
        for _ in range(2 * MAX_SELECTED_COLUMNS):
            removals = [[other for other in selection if other != group] for group in selection]
            additions = list_additions(selection) if len(list_columns(selection)) < max_columns else []
            best = min([selection, *removals, *additions], key=compute_penalized_error)
            if best is selection:
                swaps = (swap for removal in removals for swap in list_additions(removal) if {*swap} != {*selection})
                best = min([selection, *swaps], key=compute_penalized_error)
            if best is selection:
                break
            selection = best
        return selection

    # Features can mask each other, so that none gains alone. A second start includes the most probable ones together.
    probable_groups = [group for kind in ("trend", "input") for group in groups if kinds[group[0]] == kind]
    second_start = [*pairs[:1], *probable_groups][: min(max_columns, MAX_INITIAL_GROUPS)]
    return list_columns(min(map(run_local_search, ([], second_start)), key=compute_penalized_error))
