"""The values of --metric, each as an error to minimize and a training loss that suits it.

A score that is better when higher becomes one minus the score. Each loss function takes the predictions, the
observations and the row weights (mean 1, or None), and returns losses whose weighted mean is the error.
"""

from functools import partial

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.targets import Targets
from structsearch.errors import InputError
from structsearch.metrics import (
    MIN_PROBABILITY,
    RMS_ERROR,
    Metric,
    choose_classes,
    compute_class_fractions,
    compute_rank_fractions,
    expand_binary_probabilities,
)

CLASSIFICATION_METRICS = ("log-loss", "roc-auc", "balanced-accuracy")
ZERO_TOLERANCE = 1e-12  # in standard deviations of the target, for the rounding of its scaling
MIN_MAGNITUDE_QUANTILE = 0.01  # values that are nearer to zero get the same training weight as this quantile


def _compute_absolute_errors(predicted: FloatArray, observed: FloatArray, weights: FloatArray | None) -> FloatArray:
    is_observed = ~np.isnan(observed)
    observed_fraction = np.average(is_observed.mean(1), weights=weights)
    return np.where(is_observed, np.abs(predicted - observed), 0.0) / max(observed_fraction, 1e-12)


def _compute_percentage_errors(
    zero_values: FloatArray, factor: float, predicted: FloatArray, observed: FloatArray, weights: FloatArray | None
) -> FloatArray:
    magnitudes = np.fmax(np.abs(observed - zero_values), ZERO_TOLERANCE)
    return factor * _compute_absolute_errors(predicted, observed, weights) / magnitudes


def _compute_inverse_magnitudes(zero_values: FloatArray, min_magnitudes: FloatArray, y: FloatArray) -> FloatArray:
    return 1 / np.fmax(np.abs(y - zero_values), min_magnitudes)


def _compute_log_losses(predicted: FloatArray, observed: FloatArray, weights: FloatArray | None) -> FloatArray:
    probabilities = np.maximum(expand_binary_probabilities(predicted), MIN_PROBABILITY)
    return -(expand_binary_probabilities(observed) * np.log(probabilities)).sum(1, keepdims=True)


def _balance_classes(losses: FloatArray, observed: FloatArray, weights: FloatArray | None) -> FloatArray:
    """Scale `losses`, (rows,), so that each class that occurs contributes equally to their mean."""
    fractions = compute_class_fractions(observed, weights)
    return (losses / fractions[choose_classes(observed)] / np.count_nonzero(fractions))[:, None]


def _compute_ranking_errors(predicted: FloatArray, observed: FloatArray, weights: FloatArray | None) -> FloatArray:
    """A row's loss is the fraction of the other classes' rows that get a higher probability of its class."""
    class_indices, probabilities = choose_classes(observed), expand_binary_probabilities(predicted)
    losses = np.full(len(observed), 0.5)
    for index in np.unique(class_indices):
        if not (is_member := class_indices == index).all():
            losses[is_member] = 1 - compute_rank_fractions(is_member, probabilities[:, index], weights)
    return _balance_classes(np.maximum(losses, 0), observed, weights)


def _compute_balanced_errors(
    decision_weights: tuple[float, ...], predicted: FloatArray, observed: FloatArray, weights: FloatArray | None
) -> FloatArray:
    is_wrong = choose_classes(predicted, decision_weights) != choose_classes(observed)
    return _balance_classes(is_wrong * 1.0, observed, weights)


def _build_percentage_metric(targets: Targets, y: FloatArray) -> Metric:
    zero_values = -np.array(targets.centers) / targets.scales
    magnitudes = np.abs(y - zero_values)
    for name, zero_count in zip(targets.names, (magnitudes <= ZERO_TOLERANCE).sum(0), strict=True):
        if zero_count:
            raise InputError(
                f"--metric mape divides by the target, but '{name}' is 0 in {zero_count:,} of the rows. Use mae."
            )
    min_magnitudes = np.nanquantile(magnitudes, MIN_MAGNITUDE_QUANTILE, axis=0)
    return Metric(
        partial(_compute_percentage_errors, zero_values, 100 / targets.target_scale),  # errors are multiplied by it
        training_loss="absolute",
        compute_training_weights=partial(_compute_inverse_magnitudes, zero_values, min_magnitudes),
    )


def build_metric(name: str | None, targets: Targets, y: FloatArray) -> Metric:
    """Return the metric `name` for the scaled targets `y`. Raises InputError if it does not apply to them."""
    if name is None:
        return RMS_ERROR
    if (name in CLASSIFICATION_METRICS) != (targets.classes is not None):
        kind, choices = ("classes", CLASSIFICATION_METRICS) if targets.classes else ("numbers", ("rmse", "mae", "mape"))
        raise InputError(
            f"--metric {name} does not apply, since '{targets.names[0]}' holds {kind}. "
            f"Choose from {', '.join(choices)}, or set --task."
        )
    if name == "rmse":
        return RMS_ERROR
    if targets.angles:
        raise InputError(f"--metric {name} does not apply to an angle. Use rmse, or --target-range COL=: for a number.")
    if name == "mape":
        return _build_percentage_metric(targets, y)
    return {
        "mae": Metric(_compute_absolute_errors, training_loss="absolute"),
        "log-loss": Metric(_compute_log_losses),
        "roc-auc": Metric(_compute_ranking_errors),
        "balanced-accuracy": Metric(partial(_compute_balanced_errors, targets.decision_weights)),
    }[name]
