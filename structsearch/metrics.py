"""Errors, scores and the consistency of samples, as functions of arrays of shape (rows, columns)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray

MAX_AUTOCORRELATION = 0.99
MIN_PROBABILITY = 1e-15  # keeps the log loss finite


def compute_rms(residuals: FloatArray) -> float:
    """Return the root mean square over all rows and outputs."""
    return math.sqrt(np.mean(np.square(residuals, dtype=np.float64)))


def compute_residuals(predicted: FloatArray, observed: FloatArray) -> FloatArray:
    """Return residuals whose RMS is that of the observed cells: 0 where `observed` is NaN, and scaled up elsewhere."""
    is_missing = np.isnan(observed)
    if not is_missing.any():
        return predicted - observed
    return np.where(is_missing, 0.0, predicted - observed) / math.sqrt(max(1 - is_missing.mean(), 1e-12))


def _compute_squared_errors(predicted: FloatArray, observed: FloatArray, weights: FloatArray | None) -> FloatArray:
    is_missing = np.isnan(observed)
    if weights is None or not is_missing.any():
        return np.square(compute_residuals(predicted, observed), dtype=np.float64)
    observed_fraction = 1 - np.average(is_missing.mean(1), weights=weights)
    return np.where(is_missing, 0.0, predicted - observed) ** 2 / max(observed_fraction, 1e-12)


@dataclass(frozen=True)
class Metric:
    """The error that selection minimizes: (weighted mean of the losses) ** `exponent`.

    Attributes:
        loss_function: Maps predictions, observations and row weights to non-negative losses, (rows, any number of
            columns). The weights have mean 1 or are None; it does not multiply by them.
        exponent: 0.5 for a root mean square, 1 for a mean.
        training_loss: The name of the loss that suits the metric; None for the task's default.
        compute_training_weights: Maps targets to the weight of each in `training_loss`; None for equal weights.
    """

    loss_function: Callable[[FloatArray, FloatArray, FloatArray | None], FloatArray]
    exponent: float = 1.0
    training_loss: str | None = None
    compute_training_weights: Callable[[FloatArray], FloatArray] | None = None

    def compute_losses(
        self, predicted: FloatArray, observed: FloatArray, weights: FloatArray | None = None
    ) -> FloatArray:
        """Return the losses times the row `weights`, which are scaled to mean 1."""
        if weights is None:
            return self.loss_function(predicted, observed, None)
        weights = weights / weights.mean()
        return self.loss_function(predicted, observed, weights) * weights[:, None]

    def compute_error(self, predicted: FloatArray, observed: FloatArray, weights: FloatArray | None = None) -> float:
        return float(np.power(self.compute_losses(predicted, observed, weights).mean(), self.exponent))

    def compute_cell_weights(self, observed: FloatArray, weights: FloatArray | None) -> FloatArray | None:
        """Return each target's weight in training, (rows, outputs or 1), with mean 1; None if they are equal."""
        cell_weights = None if weights is None else weights[:, None]
        if self.compute_training_weights:
            cell_weights = self.compute_training_weights(observed) * (1 if cell_weights is None else cell_weights)
        return None if cell_weights is None else cell_weights / cell_weights.mean()

    def compute_paired_standard_error(self, row_losses: FloatArray, reference_row_losses: FloatArray) -> float:
        """Return the standard error of the difference of two errors on the same rows, relative to the reference's."""
        loss_error = (row_losses - reference_row_losses).std() / math.sqrt(len(row_losses))
        return float(self.exponent * loss_error / max(float(reference_row_losses.mean()), 1e-300))


RMS_ERROR = Metric(_compute_squared_errors, 0.5)


def compute_composite_error(train: float, check: float, forecast: float) -> float:
    """Return E = sqrt((E1² + E2² + E3²) / 3)."""
    return math.sqrt((train**2 + check**2 + forecast**2) / 3)


def compute_probabilities(logits: FloatArray, axis: int = 1) -> FloatArray:
    """Apply the softmax along `axis`. A single logit stands for two classes, and gives the second's probability."""
    if logits.shape[axis] == 1:
        return 0.5 + 0.5 * np.tanh(0.5 * logits)
    odds = np.exp(logits - logits.max(axis, keepdims=True))
    return odds / odds.sum(axis, keepdims=True)


def expand_binary_probabilities(probabilities: FloatArray) -> FloatArray:
    """Return probabilities with a column for every class, also where one column stands for two classes."""
    return np.hstack([1 - probabilities, probabilities]) if probabilities.shape[1] == 1 else probabilities


def choose_classes(probabilities: FloatArray, decision_weights: Sequence[float] = ()) -> IndexArray:
    """Return each row's class index with the highest probability times decision weight."""
    expanded = expand_binary_probabilities(probabilities)
    return (expanded * np.array(decision_weights) if len(decision_weights) else expanded).argmax(1)


def compute_class_fractions(observed: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Return each class's fraction of the total weight of the rows, whose classes `observed` indicates."""
    totals = np.bincount(choose_classes(observed), weights, max(observed.shape[1], 2))
    return totals / totals.sum()


def linearize_weighted_mean(values: FloatArray, weights: FloatArray | None) -> FloatArray:
    """Return values whose plain mean, and the standard error of that, are those of the weighted mean of `values`."""
    if weights is None:
        return values
    mean = np.average(values, weights=weights)
    return mean + weights / weights.mean() * (values - mean)


def compute_regression_scores(
    observed: FloatArray, predicted: FloatArray, is_ordered: bool = False, weights: FloatArray | None = None
) -> dict[str, Any]:
    """Return the scores under their JSON keys. MAPE is in percent, over the observations that are not zero.

    With `is_ordered` the rows are in time order, and their autocorrelation widens `rmse_range`. Cells of `observed`
    that are NaN are left out; if all are NaN, so is every score. `weights` has one entry for each row.
    """
    is_observed = ~np.isnan(observed)
    if not is_observed.any():
        return dict.fromkeys(("rmse", "mae", "mape", "max_error", "r2"), math.nan) | {"rmse_range": [math.nan] * 2}
    has_target = is_observed.any(1)
    row_weights = None if weights is None else weights[has_target]
    squared_errors = _compute_squared_errors(predicted[has_target], observed[has_target], row_weights).mean(1)
    all_weights = is_observed * (1.0 if weights is None else weights[:, None])
    weight_sums = np.maximum(all_weights.sum(0), 1e-300)
    column_means = np.nansum(observed * all_weights, 0) / weight_sums
    deviations, cell_weights = (observed - column_means)[is_observed], all_weights[is_observed]
    residuals, observed = np.abs(predicted - observed)[is_observed], observed[is_observed]
    rmse, observed_std = (math.sqrt(np.average(values**2, weights=cell_weights)) for values in (residuals, deviations))
    is_nonzero, mape = observed != 0, None
    if is_nonzero.any():
        relative_errors = residuals[is_nonzero] / np.abs(observed[is_nonzero])
        mape = float(100 * np.average(relative_errors, weights=cell_weights[is_nonzero]))
    return {
        "rmse": rmse,
        "rmse_range": _compute_rmse_range(linearize_weighted_mean(squared_errors, row_weights), is_ordered),
        "mae": float(np.average(residuals, weights=cell_weights)),
        "mape": mape,
        "max_error": float(residuals.max()),
        "r2": 1 - (rmse / observed_std) ** 2 if observed_std > 0 else None,
    }


def _compute_rmse_range(squared_errors: FloatArray, is_ordered: bool) -> list[float]:
    """Return a 95% confidence interval of the RMSE, symmetric on the log scale so that it stays positive."""
    mean = float(squared_errors.mean())
    autocorrelation_time = compute_autocorrelation_time(squared_errors - mean) if is_ordered else 1
    effective_row_count = max(len(squared_errors) / autocorrelation_time, 1)
    factor = math.exp(0.98 * squared_errors.std() / (mean * math.sqrt(effective_row_count))) if mean > 0 else 1.0
    return [math.sqrt(mean) / factor, math.sqrt(mean) * factor]


def compute_classification_scores(
    observed: FloatArray,
    predicted: FloatArray,
    classes: Sequence[str],
    weights: FloatArray | None = None,
    decision_weights: Sequence[float] = (),
    class_costs: Sequence[float] = (),
) -> dict[str, Any]:
    """Return the scores of probabilities against one-hot observations. ROC AUC is the mean of one versus the rest.

    Every score uses the row `weights`, except "counts". With `class_costs`, "cost" is the mean cost of a row.
    """
    is_member, probabilities = expand_binary_probabilities(observed) > 0.5, expand_binary_probabilities(predicted)
    is_chosen = choose_classes(predicted, decision_weights)[:, None] == np.arange(len(classes))
    is_hit = is_member & is_chosen
    is_correct, row_weights = is_hit.any(1), np.ones(len(observed)) if weights is None else weights

    def average(values: np.ndarray, is_included: BoolArray | slice = slice(None)) -> float | None:
        included_weights = row_weights[is_included]
        return float(np.average(values[is_included], weights=included_weights)) if len(included_weights) else None

    areas = [
        np.average(compute_rank_fractions(is_positive, scores, weights), weights=row_weights[is_positive])
        for is_positive, scores in zip(is_member.T, probabilities.T, strict=True)
        if is_positive.any() and not is_positive.all()
    ]
    recalls = {name: average(is_correct, mask) for name, mask in zip(classes, is_member.T, strict=True)}
    known_recalls = [recall for recall in recalls.values() if recall is not None]
    counts = np.array([is_member.sum(0), is_chosen.sum(0), is_hit.sum(0)]).T.tolist()
    observed_probabilities = np.maximum((probabilities * is_member).sum(1), MIN_PROBABILITY)
    scores = {
        "accuracy": average(is_correct),
        "balanced_accuracy": float(np.mean(known_recalls)) if known_recalls else None,
        "log_loss": average(-np.log(observed_probabilities)),
        "roc_auc": float(np.mean(areas)) if areas else None,
        "recall": recalls,
        "precision": {name: average(is_correct, mask) for name, mask in zip(classes, is_chosen.T, strict=True)},
        "counts": {
            name: dict(zip(("observed", "predicted", "correct"), values, strict=True))
            for name, values in zip(classes, counts, strict=True)
        },
    }
    if len(class_costs):  # a class that training never saw costs 1
        scores["cost"] = average(~is_correct * np.where(is_member.any(1), is_member @ np.array(class_costs), 1))
    return scores


def compute_rank_fractions(is_positive: BoolArray, scores: FloatArray, weights: FloatArray | None) -> FloatArray:
    """Return, for each positive row, the weighted fraction of the negative rows with a lower score. A tie counts half.

    The weighted mean of these is the area under the ROC curve.
    """
    order = np.flatnonzero(~is_positive)[np.argsort(scores[~is_positive])]
    totals = np.arange(len(order) + 1.0) if weights is None else np.append(0, weights[order].cumsum())
    lower, upper = (totals[np.searchsorted(scores[order], scores[is_positive], side)] for side in ("left", "right"))
    return (lower + upper) / (2 * totals[-1])


def compute_autocorrelation_time(residuals: FloatArray) -> float:
    """Return (1 + ρ) / (1 − ρ): the number of adjacent rows that carry the information of one independent row."""
    autocorrelation = (residuals[1:] * residuals[:-1]).sum() / max(float((residuals**2).sum()), 1e-300)
    autocorrelation = np.clip(autocorrelation, 0, MAX_AUTOCORRELATION)
    return float((1 + autocorrelation) / (1 - autocorrelation))


@np.errstate(divide="ignore", invalid="ignore")
def compute_consistency(training: FloatArray, other: FloatArray) -> dict[str, float]:
    """Return the distances between two samples' means and deviations: the RMS over columns, in pooled deviations."""
    first, second, pooled = map(_compute_column_moments, (training, other, np.vstack([training, other])))
    distances = np.nan_to_num((first - second) / pooled[1], posinf=0.0, neginf=0.0)
    return {"mean": compute_rms(distances[0]), "variance": compute_rms(distances[1])}


def _compute_column_moments(values: FloatArray) -> FloatArray:
    """Return the means and the standard deviations, (2, columns), of the finite values; NaN without any."""
    is_finite = np.isfinite(values)
    counts = is_finite.sum(0)
    means = np.where(is_finite, values, 0).sum(0) / counts
    return np.array([means, np.sqrt(np.square(np.where(is_finite, values - means, 0)).sum(0) / counts)])
