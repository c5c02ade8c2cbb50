"""The rules that select `best`, `compact` and the other points of the Pareto front from the validation results."""

import math
from collections.abc import Sequence

from structsearch.metrics import RMS_ERROR, Metric
from structsearch.selection.pareto_front import select_front
from structsearch.selection.validation import ValidationResult, estimate_error_ratio

MODEL_NAMES = ("best", "compact", "linear")  # that every study has
MAX_MARGIN = 0.02
MAX_ENSEMBLE_MARGIN = 0.01  # lower, since an ensemble gains from further folds' networks after it is validated
COMPACT_MAX_PARAMETERS = 1000
COMPACT_MARGIN = 0.015
OBSERVED_RATIO_WEIGHT = 0.5
NEGLIGIBLE_ERROR = 1e-7  # as a fraction of the target's standard deviation; smaller errors count as equal


def filter_within_margin(
    results: Sequence[ValidationResult], margin: float | None, metric: Metric = RMS_ERROR
) -> list[ValidationResult]:
    """Return the results whose validation error is within the relative `margin` of the lowest.

    A `margin` of None stands for one paired standard error, at most MAX_MARGIN or MAX_ENSEMBLE_MARGIN.
    """
    incumbent = min(results, key=lambda result: (result.errors.validation, result.is_single))
    max_margin = MAX_MARGIN if incumbent.is_single else MAX_ENSEMBLE_MARGIN

    def compute_margin(result: ValidationResult) -> float:
        if margin is not None:
            return margin
        if result.row_losses is None or incumbent.row_losses is None:
            return max_margin
        return min(metric.compute_paired_standard_error(result.row_losses, incumbent.row_losses), max_margin)

    return [
        result
        for result in results
        if margin == math.inf or result.errors.validation <= (1 + compute_margin(result)) * incumbent.errors.validation
    ]


def select_best(
    results: Sequence[ValidationResult], margin: float | None, target_scale: float, metric: Metric = RMS_ERROR
) -> ValidationResult:
    """Return the result with the lowest E among those within the margin; or the smallest exact one.

    Under the default margin a directly trained network is preferred, then the smallest student, then an ensemble. But
    a student goes before a trained network that is within the margin only by luck; see `estimate_errors`.
    E does not rank students, whose training error is inherited from their teacher.
    """
    if exact := [result for result in results if result.errors.validation <= NEGLIGIBLE_ERROR * target_scale]:
        return min(exact, key=lambda result: result.parameter_count)
    eligible = filter_within_margin(results, margin, metric)
    if margin is None:
        students = sorted(
            (result for result in eligible if result.is_student), key=lambda result: result.parameter_count
        )
        trained = [result for result in eligible if result.is_single and not result.is_student]
        errors = estimate_errors(results)
        max_error = (1 + MAX_MARGIN) * min(errors.values())
        reliable = [result for result in trained if errors[result] <= max_error]
        eligible = reliable or students[:1] or trained or eligible
    return min(eligible, key=lambda result: (result.errors.composite, result.parameter_count))


def estimate_errors(results: Sequence[ValidationResult]) -> dict[ValidationResult, float]:
    """Return the validation errors, corrected for luck by `estimate_error_ratio`; a student's is corrected already."""
    errors = {result: result.errors.validation for result in results}
    if complete := [result for result in results if result.row_losses is not None and not result.is_student]:
        reference = min(complete, key=errors.__getitem__)
        for result in complete:
            ratio = estimate_error_ratio(result, reference, OBSERVED_RATIO_WEIGHT)
            errors[result] = ratio * reference.errors.validation
    return errors


def select_compact(results: Sequence[ValidationResult], target_scale: float) -> ValidationResult:
    """Return the smallest network of at most COMPACT_MAX_PARAMETERS that is within COMPACT_MARGIN of the lowest error.

    If none comes that close, return the closest. If no network is that small, the smallest one's size is the limit.
    """
    singles = [result for result in results if result.is_single]
    max_parameters = max(COMPACT_MAX_PARAMETERS, min(result.parameter_count for result in singles))
    errors = estimate_errors(results)
    small = [result for result in singles if result.parameter_count <= max_parameters]
    max_error = max(
        (1 + COMPACT_MARGIN) * min(errors.values()),
        min(errors[result] for result in small),
        NEGLIGIBLE_ERROR * target_scale,
    )
    eligible = [result for result in small if errors[result] <= max_error]
    return min(eligible, key=lambda result: (result.parameter_count, errors[result]))


def name_front(results: Sequence[ValidationResult], named: dict[str, ValidationResult]) -> dict[str, ValidationResult]:
    """Return `named`, and the other points of the Pareto front as `size-N`, where N is the number of parameters."""
    return named | {f"size-{result.parameter_count}": result for result in select_front(results, set(named.values()))}


def rename_front(sizes: dict[str, int], errors: dict[str, float]) -> dict[str, str]:
    """Map the names from `name_front` to those for the final `sizes`, since the refit may prune a few more weights.

    A point that has become dominated is omitted.
    """
    new_names, best_error = {}, math.inf
    for name in sorted(sizes, key=lambda name: (sizes[name], errors[name], name not in MODEL_NAMES)):
        if name in MODEL_NAMES or errors[name] < best_error:
            new_names[name] = name if name in MODEL_NAMES else f"size-{sizes[name]}"
        best_error = min(best_error, errors[name])
    return {name: new_names[name] for name in sizes if name in new_names}
