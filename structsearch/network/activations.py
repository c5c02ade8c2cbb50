"""Activation functions. Each works in place, and gives its slope from its own output, so a pass keeps one array."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from structsearch.array_types import FloatArray

EXP_LIMIT = 12.0  # `exp` is flat beyond this argument, so an extreme input cannot overflow a prediction


@dataclass(frozen=True)
class Activation:
    apply: Callable[[FloatArray], object]
    compute_slope: Callable[[FloatArray], FloatArray | float]
    is_hidden: bool = True  # whether its units count as hidden units

    def with_temperature(self, temperature: float) -> Activation:
        """Return f(x / temperature)."""
        return Activation(
            lambda values: self.apply(np.divide(values, temperature, out=values)),
            lambda output: self.compute_slope(output) / temperature,
        )


def _apply_logistic(values: FloatArray) -> None:
    values *= 0.5
    np.tanh(values, out=values)
    values *= 0.5
    values += 0.5


def _compute_tanh_slope(output: FloatArray) -> FloatArray:
    slope = np.square(output)
    return np.subtract(1, slope, out=slope)


def _apply_linear_quadratic(values: FloatArray) -> None:
    """0.1x + 0.9(c − c|c|/4) with c = x clipped to ±2: a sigmoid whose slope never falls below 0.1."""
    clipped = np.clip(values, -2, 2)
    clipped *= 0.9 - 0.225 * np.abs(clipped)
    values *= 0.1
    values += clipped


def _reject_square_slope(output: FloatArray) -> FloatArray:
    raise TypeError("A square's output does not determine its slope. Use Propagator.backward.")


# relu clips, since `np.maximum` with a scalar misses NumPy's vector loop and takes three times as long.
ACTIVATIONS = {
    "tanh": Activation(lambda values: np.tanh(values, out=values), _compute_tanh_slope),
    "logistic": Activation(_apply_logistic, lambda output: output * (1 - output)),
    "relu": Activation(
        lambda values: values.clip(0, np.inf, out=values), lambda output: (output > 0).astype(output.dtype)
    ),
    "linear-quadratic": Activation(
        _apply_linear_quadratic, lambda output: np.sqrt(np.maximum(1 - 0.9 * abs(output), 0.01))
    ),
    "linear": Activation(lambda values: None, lambda output: 1.0, is_hidden=False),
    "exp": Activation(
        lambda values: np.exp(np.minimum(values, EXP_LIMIT, out=values), out=values),
        lambda output: output * (output < np.exp(EXP_LIMIT)),
        is_hidden=False,
    ),
    "square": Activation(lambda values: np.square(values, out=values), _reject_square_slope, is_hidden=False),
}

# What users may choose, and the activation of the blocks that it gives. The last two differ only while they train.
HIDDEN_ACTIVATIONS = {name: name for name, activation in ACTIVATIONS.items() if activation.is_hidden} | {
    "adaptive": "tanh",
    "changeable": "tanh",
}
