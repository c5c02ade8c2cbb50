"""The Pareto front of validation error against size."""

import math
from collections.abc import Collection, Sequence

from structsearch.selection.validation import ValidationResult

MAX_FRONT_SIZE = 8
MIN_RELATIVE_GAIN = 0.003  # over every smaller network, for a point of the front


def select_front(results: Sequence[ValidationResult], named: Collection[ValidationResult]) -> list[ValidationResult]:
    """Return the results that are on the front and not among `named`, by ascending size.

    The named results count towards MAX_FRONT_SIZE, and the front ends at the largest of them. Where there are too many
    points, those that are closest in size to a neighbor are dropped.
    """
    max_size = max(result.parameter_count for result in named)
    front: list[ValidationResult] = []
    best_error = math.inf
    for result in sorted(
        results, key=lambda result: (result.parameter_count, result not in named, result.errors.validation)
    ):
        is_improvement = result.errors.validation < (1 - MIN_RELATIVE_GAIN) * best_error
        is_new_size = not front or result.parameter_count > front[-1].parameter_count
        if result in named or (
            is_improvement and is_new_size and result.is_single and result.parameter_count < max_size
        ):
            front.append(result)
            best_error = min(best_error, result.errors.validation)

    def compute_size_gap(index: int) -> float:
        return front[index + 1].parameter_count / (front[index - 1].parameter_count if index else 1)

    while len(front) > MAX_FRONT_SIZE:
        del front[min((index for index, result in enumerate(front) if result not in named), key=compute_size_gap)]
    return [result for result in front if result not in named]
