"""Whether a target of a few consecutive integers holds ordered grades or the codes of unordered classes.

A proxy model predicts each code's indicator out of sample. Grades lie along a curve in the space of those predictions,
so a row's nearest other class is an adjacent grade, and the predicted grade alone classifies as well as all the
predictions do. The codes are unordered only if both statements fail.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtrc, log_softmax

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.proxy_model import predict_out_of_sample

MIN_CODES = 3
MAX_CODES = 30
MIN_MEAN_ROWS_PER_CODE = 4
SIGNIFICANCE_LEVEL = 1e-3
MIN_NONADJACENT_RATIO = 0.3  # the fraction of nearest other classes that are not adjacent, over that by chance
MAX_LOSS_RATIO = 0.8  # the log-loss from all the predictions, over that from the predicted grade alone
COVARIANCE_SHRINKAGE = 0.05


def is_code_like(values: FloatArray) -> bool:
    """Whether `values`, which hold no NaN, are a few repeated integers that are consecutive or nearly so."""
    distinct_values = np.unique(values)
    return bool(
        MIN_CODES <= len(distinct_values) <= min(MAX_CODES, len(values) / MIN_MEAN_ROWS_PER_CODE)
        and (distinct_values == distinct_values.round()).all()
        and np.ptp(distinct_values) < 2 * len(distinct_values)
    )


def _compute_log_likelihoods(scores: FloatArray, indicators: FloatArray) -> FloatArray:
    """Linear discriminant analysis: each row's log-likelihood under each class, up to a constant."""
    means = indicators.T @ scores / indicators.sum(0)[:, None]
    deviations = scores - indicators @ means
    covariance = deviations.T @ deviations / len(scores)
    covariance += (COVARIANCE_SHRINKAGE * np.diag(covariance).mean() + 1e-12) * np.eye(len(covariance))
    weights = np.linalg.solve(covariance, means.T)
    return scores @ weights - 0.5 * np.sum(means.T * weights, 0)


def _compute_log_loss(log_likelihoods: FloatArray, indicators: FloatArray) -> float:
    log_probabilities = log_softmax(log_likelihoods + np.log(indicators.mean(0)), axis=1)
    return float(-np.maximum(log_probabilities[indicators > 0], -8.0).mean())


def _compute_nonadjacent_ratio(log_likelihoods: FloatArray, class_indices: IndexArray) -> float:
    """Return 0 if each correctly classified row's second likeliest class is adjacent, and 1 at the rate of chance."""
    class_count = log_likelihoods.shape[1]
    second, first = np.argsort(log_likelihoods, axis=1)[:, -2:].T
    is_correct = first == class_indices
    adjacent_counts = np.where((first == 0) | (first == class_count - 1), 1, 2)
    expected_count = np.sum(1 - adjacent_counts[is_correct] / (class_count - 1))
    return float(np.count_nonzero(np.abs(first - second)[is_correct] > 1) / max(expected_count, 1))


def has_unordered_codes(x: FloatArray, values: FloatArray, category_counts: Sequence[int]) -> bool:
    """Whether the inputs `x` predict the code-like `values` as classes, and show no order among them."""
    distinct_values, class_indices = np.unique(values, return_inverse=True)
    indicators = np.eye(len(distinct_values))[class_indices]
    scores = predict_out_of_sample(x, indicators, category_counts)
    correct_count = np.count_nonzero(scores.argmax(1) == class_indices)
    if bdtrc(correct_count - 1, len(values), indicators.mean(0).max()) >= SIGNIFICANCE_LEVEL:
        return False
    nominal = _compute_log_likelihoods(scores, indicators)
    if _compute_nonadjacent_ratio(nominal, class_indices) < MIN_NONADJACENT_RATIO:
        return False
    ordinal = _compute_log_likelihoods(predict_out_of_sample(x, values[:, None], category_counts), indicators)
    return _compute_log_loss(nominal, indicators) < MAX_LOSS_RATIO * _compute_log_loss(ordinal, indicators) + 0.01
