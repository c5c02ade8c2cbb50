"""Training on the logarithm of a skewed target."""

from dataclasses import dataclass, replace

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.encoding import compute_skewness
from structsearch.network.network import Network
from structsearch.network.propagation import compute_outputs
from structsearch.network.transforms import append_link

FLOOR_OFFSETS = (0.03, 0.1, 0.3, 1.0)  # below the least value, in standard deviations
MIN_LOG_ARGUMENT = 0.01


@dataclass(frozen=True)
class LogTransform:
    """Maps one target y to (ln(y − floor) − center) / scale."""

    floor: float
    center: float
    scale: float

    @classmethod
    def from_targets(cls, y: FloatArray) -> LogTransform:
        """Choose the floor that leaves the logarithm least skewed."""
        floors = y.min() - (y.std() or 1.0) * np.array(FLOOR_OFFSETS)
        floor = min(floors, key=lambda floor: abs(compute_skewness(np.log(y - floor))))
        return cls(float(floor), float(np.log(y - floor).mean()), float(np.log(y - floor).std()) or 1.0)

    def apply(self, y: FloatArray) -> FloatArray:
        return (np.log(np.maximum(y - self.floor, MIN_LOG_ARGUMENT)) - self.center) / self.scale

    def append_inverse(
        self, network: Network, inputs: FloatArray, y: FloatArray | None, weights: FloatArray | None = None
    ) -> Network:
        """Append an `exp` unit, scaled so that its predictions for `inputs` have the weighted mean of `y`, if given."""
        *hidden_blocks, output = network.blocks
        output = replace(output, weights=output.weights * self.scale, bias=output.bias * self.scale + self.center)
        log_network = Network(network.input_count, (*hidden_blocks, output))
        factor = 1.0
        if y is not None:
            unscaled = compute_outputs(append_link(log_network, "exp", np.ones(1), np.zeros(1)), inputs)
            unscaled_mean = float(np.average(unscaled.ravel(), weights=weights))
            factor = float(np.average(y.ravel(), weights=weights) - self.floor) / max(unscaled_mean, 1e-30)
        return append_link(log_network, "exp", np.array([factor]), np.array([self.floor]))
