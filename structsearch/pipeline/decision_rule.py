"""Fits a classifier's decision weights to its out-of-fold probabilities.

With true probabilities p, the class with the highest p·c has the lowest expected cost, where c is the cost of missing
it. A network's probabilities are only nearly true. So the model softmax(a·ln p + b) is fitted to the out-of-fold rows,
each counted by the cost of its class, with a prior at a = 1 and b = ln c. Its most probable class is that with the
highest p·exp(b / a). This uses every row, and so varies far less than the threshold with the lowest counted cost.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from structsearch.array_types import FloatArray
from structsearch.data.schema import Schema
from structsearch.metrics import choose_classes, expand_binary_probabilities
from structsearch.pipeline.model_evaluation import ModelEvaluation
from structsearch.preparation.problem import Problem

MIN_PROBABILITY = 1e-6  # limits the influence of one confident error
PRIOR_PRECISION = 20.0  # of a and of each b, in effective rows
SLOPE_BOUNDS = (0.2, 5.0)


def fit_decision_weights(
    observed: FloatArray, predicted: FloatArray, costs: FloatArray, row_weights: FloatArray | None = None
) -> tuple[float, ...]:
    """Return each class's decision weight; the lowest is 1. `observed` is one-hot, and `predicted` probabilities."""
    indicators = expand_binary_probabilities(observed)
    log_probabilities = np.log(np.maximum(expand_binary_probabilities(predicted), MIN_PROBABILITY))
    weights = costs[choose_classes(observed)] * (1 if row_weights is None else row_weights)
    weights = weights * weights.sum() / np.square(weights).sum()  # they sum to the effective row count
    prior_scores = log_probabilities + np.log(costs)

    def compute_objective(parameters: FloatArray) -> tuple[float, FloatArray]:
        """`parameters` are the deviations from the prior: of the slope, then of each class's offset."""
        log_fitted = log_softmax((1 + parameters[0]) * prior_scores + parameters[1:], axis=1)
        residuals = weights[:, None] * (np.exp(log_fitted) - indicators)
        value = -weights @ (indicators * log_fitted).sum(1) + PRIOR_PRECISION * parameters @ parameters / 2
        return value, np.append(np.vdot(residuals, prior_scores), residuals.sum(0)) + PRIOR_PRECISION * parameters

    bounds = [(SLOPE_BOUNDS[0] - 1, SLOPE_BOUNDS[1] - 1), *[(None, None)] * len(costs)]
    parameters = minimize(compute_objective, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
    decision_weights = costs * np.exp(parameters[1:] / (1 + parameters[0]))
    return tuple((decision_weights / decision_weights.min()).tolist())


def fit_decision_rule(problem: Problem, evaluation: ModelEvaluation) -> Schema:
    """Return the problem's schema, with decision weights for the model of `evaluation` if the classes have any."""
    schema, dataset = problem.schema, problem.full_dataset
    if not schema.targets.decision_weights:
        return schema
    row_indices, first_indices = np.unique(evaluation.fold_row_indices, return_index=True)
    decision_weights = fit_decision_weights(
        dataset.y[row_indices],
        evaluation.fold_predictions[first_indices],
        np.array(schema.targets.class_costs or schema.targets.decision_weights),
        dataset.get_weights(row_indices),
    )
    return replace(schema, targets=replace(schema.targets, decision_weights=decision_weights))
