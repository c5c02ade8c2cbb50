"""Losses, on arrays of shape (outputs, rows).

Second-order trainers use a loss's factors: pairs (s, r) such that, in each row, the gradient with respect to the
outputs is the sum of s·r, and the Gauss-Newton curvature is the sum of s·sᵀ. Each s is a seed for back-propagation.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.errors import InputError
from structsearch.metrics import compute_probabilities

ABSOLUTE_LOSS_WIDTH = 0.02  # in standard deviations of the target; within it, the absolute loss is quadratic

type Factors = Iterator[tuple[FloatArray, FloatArray]]
type ElementwiseFunction = Callable[[FloatArray], FloatArray]


@dataclass(frozen=True)
class Loss:
    """Functions of the outputs and the targets."""

    compute_value: Callable[[FloatArray, FloatArray], float]  # summed over the rows
    compute_gradient: Callable[[FloatArray, FloatArray], FloatArray]
    iter_factors: Callable[[FloatArray, FloatArray], Factors]
    compute_terms: Callable[[FloatArray, FloatArray], FloatArray] | None = None  # the summands, if the value is a sum
    is_likelihood: bool = False  # of classes, given logits; it has no noise variance to estimate

    def with_weights(self, weights: FloatArray | None) -> Loss:
        """Return the loss with each term multiplied by `weights`: (outputs, rows), or (1, rows) for whole rows."""
        if weights is None:
            return self
        compute_terms, roots = self.compute_terms, np.sqrt(weights)
        assert compute_terms is not None

        def iter_factors(outputs: FloatArray, targets: FloatArray) -> Factors:
            for index, (seed, residuals) in enumerate(self.iter_factors(outputs, targets)):
                root = roots[index % len(roots)]
                yield seed * root, residuals * root

        return Loss(
            lambda outputs, targets: float((compute_terms(outputs, targets) * weights).sum(dtype=np.float64)),
            lambda outputs, targets: self.compute_gradient(outputs, targets) * weights,
            iter_factors,
            is_likelihood=self.is_likelihood,
        )


def _compute_squared_loss(outputs: FloatArray, targets: FloatArray) -> float:
    residuals = (outputs - targets).astype(np.float64, copy=False).ravel()
    return 0.5 * float(residuals @ residuals)


def _iter_diagonal_factors(roots: FloatArray, residuals: FloatArray) -> Factors:
    """Yield the factors of a loss with a diagonal curvature. `roots` holds the diagonal's square roots."""
    for index in range(len(residuals)):
        seed = np.zeros_like(residuals)
        seed[index] = roots[index]
        yield seed, residuals[index]


def _make_elementwise_loss(
    function: ElementwiseFunction, derivative: ElementwiseFunction, curvature: ElementwiseFunction
) -> Loss:
    """Return the loss that sums `function` of each residual."""

    def iter_factors(outputs: FloatArray, targets: FloatArray) -> Factors:
        roots = np.sqrt(curvature(outputs - targets))
        return _iter_diagonal_factors(roots, derivative(outputs - targets) / roots)

    return Loss(
        lambda outputs, targets: float(function(outputs - targets).sum(dtype=np.float64)),
        lambda outputs, targets: derivative(outputs - targets),
        iter_factors,
        lambda outputs, targets: function(outputs - targets),
    )


def _compute_gaussian(residuals: FloatArray) -> FloatArray:
    """Return exp(−e²), bounded below to avoid zero and the slow subnormal numbers."""
    return np.exp(-np.minimum(residuals * residuals, 30))


def _compute_absolute_loss_weights(residuals: FloatArray) -> FloatArray:
    """Return the pseudo-Huber loss's derivative divided by the residual."""
    return ABSOLUTE_LOSS_WIDTH / np.hypot(ABSOLUTE_LOSS_WIDTH, residuals)


def _compute_cross_entropies(logits: FloatArray, targets: FloatArray) -> FloatArray:
    if len(logits) == 1:
        return np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))) - targets * logits
    shifted_logits = logits - logits.max(0)
    return np.log(np.exp(shifted_logits).sum(0)) - (targets * shifted_logits).sum(0)


def _iter_cross_entropy_factors(logits: FloatArray, targets: FloatArray) -> Factors:
    probabilities = compute_probabilities(logits, axis=0)
    if len(logits) == 1:
        root = np.sqrt(np.maximum(probabilities * (1 - probabilities), 1e-10))
        yield root, ((probabilities - targets) / root)[0]
        return
    for index, root in enumerate(np.sqrt(np.maximum(probabilities, 1e-10))):
        seed = -probabilities * root
        seed[index] += root
        yield seed, (probabilities[index] - targets[index]) / root


def _backpropagate_softmax(probabilities: FloatArray, gradient: FloatArray) -> FloatArray:
    """Convert a gradient with respect to the probabilities into one with respect to the logits."""
    return probabilities * (gradient - (probabilities * gradient).sum(0))


def _apply_to_probabilities(loss: Loss) -> Loss:
    """Return the regression loss `loss` of the probabilities, as a function of the logits."""

    def compute_value(logits: FloatArray, targets: FloatArray) -> float:
        return loss.compute_value(compute_probabilities(logits, axis=0), targets)

    def compute_gradient(logits: FloatArray, targets: FloatArray) -> FloatArray:
        probabilities = compute_probabilities(logits, axis=0)
        return _backpropagate_softmax(probabilities, loss.compute_gradient(probabilities, targets))

    def iter_factors(logits: FloatArray, targets: FloatArray) -> Factors:
        probabilities = compute_probabilities(logits, axis=0)
        for seed, residuals in loss.iter_factors(probabilities, targets):
            yield _backpropagate_softmax(probabilities, seed), residuals

    def compute_terms(logits: FloatArray, targets: FloatArray) -> FloatArray:
        assert loss.compute_terms is not None
        return loss.compute_terms(compute_probabilities(logits, axis=0), targets)

    return Loss(compute_value, compute_gradient, iter_factors, compute_terms)


# Each regression loss is e²/2 near zero, so that learning rates and weight decays mean the same for all. The curvature
# of `exponential` and `absolute` is the weight of iteratively reweighted least squares: for large residuals the true
# one is negative or vanishes.
LOSSES = {
    "squared": Loss(
        _compute_squared_loss,
        np.subtract,
        lambda outputs, targets: _iter_diagonal_factors(np.ones(len(outputs)), outputs - targets),
        lambda outputs, targets: 0.5 * np.square(outputs - targets),
    ),
    "exponential": _make_elementwise_loss(
        lambda e: -0.5 * np.expm1(-e * e), lambda e: e * _compute_gaussian(e), _compute_gaussian
    ),
    "power": _make_elementwise_loss(
        lambda e: e * e * (0.5 + 0.25 * e * e), lambda e: e * (1 + e * e), lambda e: 1 + 3 * e * e
    ),
    "absolute": _make_elementwise_loss(
        lambda e: ABSOLUTE_LOSS_WIDTH * e * e / (np.hypot(ABSOLUTE_LOSS_WIDTH, e) + ABSOLUTE_LOSS_WIDTH),
        lambda e: e * _compute_absolute_loss_weights(e),
        _compute_absolute_loss_weights,
    ),
    "cross-entropy": Loss(
        lambda logits, targets: float(_compute_cross_entropies(logits, targets).sum(dtype=np.float64)),
        lambda logits, targets: compute_probabilities(logits, axis=0) - targets,
        _iter_cross_entropy_factors,
        _compute_cross_entropies,
        is_likelihood=True,
    ),
}


def get_loss(name: str | None, is_classification: bool) -> Loss:
    """Return the loss `name`, or the task's default, as a function of the network's raw outputs."""
    loss = LOSSES[name or ("cross-entropy" if is_classification else "squared")]
    if loss.is_likelihood and not is_classification:
        raise InputError(
            f"--loss {name} compares probabilities of classes, but the target is numeric. "
            "Choose another loss, or add --task classification."
        )
    return _apply_to_probabilities(loss) if is_classification and not loss.is_likelihood else loss
