"""The part of a series that extrapolates: a trend, or the target's last value.

Hidden units saturate outside the range that they were trained on. So these columns enter linearly, fitted by least
squares beside the other features. The network learns the remainder, and gets the linear part as skip connections.
A trend is also fitted beside the features' squares, since an omitted curved response would bias its slope.
"""

import math
from dataclasses import dataclass

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.dataset import Dataset
from structsearch.data.encoding import Encoding
from structsearch.data.timeseries.spec import TREND_KINDS
from structsearch.metrics import compute_autocorrelation_time
from structsearch.network.network import Block, Network
from structsearch.network.transforms import merge_networks
from structsearch.training.least_squares import solve_ridge
from structsearch.training.objective import TrainingData

NEGLIGIBLE_RIDGE, FEATURE_RIDGE, SQUARE_RIDGE = 1e-9, 0.1, 3.0
MAX_SQUARED_FEATURES = 100
DICKEY_FULLER_CRITICAL_VALUE = 2.86  # in standard errors, at the 5% level
MIN_UNIT_ROOT_FRACTION = 0.8


@dataclass(frozen=True, eq=False)
class LinearTrend:
    """y = slopes · features + center + scale · (the network's output)."""

    encoding: Encoding
    slopes: FloatArray  # (outputs, features)
    center: FloatArray
    scale: float

    def remove(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """Return the targets of the network: `y` without the trend, standardized."""
        return (y - (self.slopes @ self.encoding.apply(x)).T - self.center) / self.scale

    def restore(self, encoding: Encoding, network: Network) -> tuple[Encoding, Network]:
        """Return the encoding and the network that predict y itself."""
        trend_block = Block(np.arange(len(self.encoding)), self.slopes, self.center, "linear")
        features = tuple(dict.fromkeys(self.encoding.features + encoding.features))
        input_indices = [
            np.array([features.index(feature) for feature in part.features], int) for part in (encoding, self.encoding)
        ]
        parts = [network, Network(len(self.encoding), (trend_block,))]
        return Encoding(features), merge_networks(parts, [self.scale, 1.0], input_indices, len(features))


def fit_linear_trend(
    encoding: Encoding, dataset: Dataset, network_inputs: FloatArray, scale: float | None = None
) -> LinearTrend:
    """Fit the slopes of the features of `encoding`, adjusting for `network_inputs`, which are (inputs, rows).

    Pass `scale` to keep the output scale of a network that is already trained.
    """
    trend_features = encoding.apply(dataset.x)
    kinds = [derived.kind for feature in encoding.features if (derived := dataset.derived_features[feature.column])]
    uses_squares = len(network_inputs) <= MAX_SQUARED_FEATURES and any(kind in TREND_KINDS for kind in kinds)
    parts = [trend_features, network_inputs, network_inputs**2 if uses_squares else network_inputs[:0]]
    features = np.vstack([*parts, np.ones(len(dataset))])
    penalties = np.repeat([NEGLIGIBLE_RIDGE, FEATURE_RIDGE, SQUARE_RIDGE, NEGLIGIBLE_RIDGE], [*map(len, parts), 1])
    data = TrainingData.from_partial_targets(features, dataset.y.T, False)
    data = data.with_weights(None if dataset.row_weights is None else dataset.row_weights[None])
    coefficients = solve_ridge(features, data.targets, penalties, data.cell_weights)
    slopes = coefficients[:, : len(trend_features)]
    if slopes.size == 1 and kinds == ["past"]:
        unit_root_slope = encoding.features[0].width / dataset.target_scale
        gram = features @ features.T + np.diag(penalties)
        if _has_unit_root(slopes.item(), unit_root_slope, gram, data.compute_residuals(coefficients @ features).T):
            slopes = np.full((1, 1), unit_root_slope)
    remainder = np.ma.masked_invalid(dataset.y - (slopes @ trend_features).T)
    scale = scale or max(float(remainder.std(0).max()), 1e-12)
    return LinearTrend(encoding, slopes, remainder.mean(0).filled(0), scale)


def _has_unit_root(slope: float, unit_root_slope: float, gram: FloatArray, residuals: FloatArray) -> bool:
    """Least squares biases a random walk towards its mean, so a unit root is assumed unless the data reject it."""
    variance_factor = np.linalg.solve(gram, np.eye(len(gram))[0])[0] * compute_autocorrelation_time(residuals)
    standard_error = residuals.std() * math.sqrt(variance_factor)
    is_close = abs(unit_root_slope - slope) < DICKEY_FULLER_CRITICAL_VALUE * standard_error
    return bool(slope > MIN_UNIT_ROOT_FRACTION * unit_root_slope and is_close)
