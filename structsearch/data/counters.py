"""Whether a column that counts the rows is a measured quantity, such as a load step or a dose, or a mere ID."""

from collections.abc import Sequence

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.proxy_model import MAX_FIT_ROWS, predict_out_of_sample
from structsearch.data.target_errors import clip_to_bulk

MIN_T_STATISTIC = 1.65  # one-sided, 5%
MIN_IMPROVEMENT = 0.02  # as a fraction of the squared error
MIN_IMPROVEMENT_IN_FILE_ORDER = 0.1
BLOCK_COUNT = 12
FOLD_COUNT = 3
MIN_SORTED_FRACTION = 0.99  # of a sorted target's steps, in one direction
MIN_STEP_IRREGULARITY = 0.7  # the median change between its steps, over the median step
MIN_FILE_ORDER_FRACTION = 0.9  # of a counter's steps, in one direction


def is_sorted_by_target(counter: FloatArray, y: FloatArray, is_classification: bool) -> bool:
    """Whether `counter` numbers rows that were sorted by a target, so that it would leak that target.

    A sorted sample rises in irregular steps, unlike a smooth response to the counter.
    """
    y = y[np.argsort(counter)]
    if is_classification:
        return int(np.count_nonzero(np.diff(y, axis=0).any(1))) < len(np.unique(y, axis=0))
    for target in y.T:
        steps = np.diff(target[~np.isnan(target)])
        is_monotone = len(steps) > 2 and max(np.mean(steps >= 0), np.mean(steps <= 0)) >= MIN_SORTED_FRACTION
        if is_monotone and np.median(np.abs(np.diff(steps))) >= MIN_STEP_IRREGULARITY * np.median(np.abs(steps)):
            return True
    return False


def _compute_row_errors(
    x: FloatArray, y: FloatArray, category_counts: Sequence[int], folds: np.ndarray | None
) -> FloatArray:
    """Each row's squared error: leave-one-out, or with its fold held out."""
    if folds is None:
        return np.sum((predict_out_of_sample(x, y, category_counts) - y) ** 2, 1)
    errors = np.empty(len(y))
    for fold in range(FOLD_COUNT):
        is_held_out = folds == fold
        errors[is_held_out] = np.sum((predict_out_of_sample(x, y, category_counts, ~is_held_out) - y) ** 2, 1)[
            is_held_out
        ]
    return errors


def is_useful_counter(
    counter: FloatArray, x: FloatArray, y: FloatArray, category_counts: Sequence[int], is_classification: bool
) -> bool:
    """Whether validation is worse without `counter`, and with a shuffled copy of it, beside the inputs `x`.

    The rows are in file order. A counter that follows that order is validated on whole blocks of rows, since it could
    otherwise lower the error by memorizing the neighboring rows.
    """
    rng = np.random.default_rng(0)
    steps = np.diff(counter[~np.isnan(counter)])
    is_in_file_order = bool(max(np.mean(steps > 0), np.mean(steps < 0)) > MIN_FILE_ORDER_FRACTION)
    if is_in_file_order and is_sorted_by_target(counter, y, is_classification):
        return False
    row_indices = np.sort(rng.permutation(len(y))[:MAX_FIT_ROWS])
    counter, x, y = counter[row_indices], x[row_indices], y[row_indices]
    if not is_classification:
        y = np.column_stack([clip_to_bulk(target, np.ones(len(y), bool)) for target in y.T])
        y = np.nan_to_num((y - np.nanmean(y, 0)) / (np.nanstd(y, 0) + 1e-300))
    folds = np.arange(len(y)) * min(BLOCK_COUNT, len(y)) // len(y) % FOLD_COUNT if is_in_file_order else None
    errors = _compute_row_errors(np.column_stack([x, counter]), y, [*category_counts, 0], folds)
    min_improvement = MIN_IMPROVEMENT_IN_FILE_ORDER if is_in_file_order else MIN_IMPROVEMENT
    for control, counts in (
        (x, category_counts),
        (np.column_stack([x, rng.permutation(counter)]), [*category_counts, 0]),
    ):
        control_errors = _compute_row_errors(control, y, counts, folds)
        improvements = control_errors - errors
        if improvements.mean() <= max(
            min_improvement * control_errors.mean(), MIN_T_STATISTIC * improvements.std() / len(y) ** 0.5
        ):
            return False
    return True
