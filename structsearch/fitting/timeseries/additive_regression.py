"""Least squares on linear terms and on a polynomial of each of some columns.

The hydrostatic-season-time (HST) regression is the case with polynomials of the inputs, and with two harmonics and a
straight trend as the linear terms. As a network, each polynomial is a linear term plus a few tanh units. They match it
over the column's range and a margin, and do not diverge beyond that.
"""

from dataclasses import dataclass

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.dataset import Dataset
from structsearch.data.encoding import Encoding, Feature
from structsearch.data.timeseries.spec import SEASONAL_KINDS
from structsearch.model.predictor import Predictor
from structsearch.network.network import Block, Network
from structsearch.training.least_squares import solve_ridge

HST_DEGREE, HST_HARMONIC_COUNT = 4, 2
MIN_ROWS_PER_COEFFICIENT = 4
RIDGE_PENALTY = 1e-4  # on columns scaled to [-1, 1]; it only resolves collinearity
APPROXIMATION_GRID = np.linspace(-1.3, 1.3, 53)  # in half-ranges from the middle of a column's range
TANH_SLOPE, MAX_TANH_CENTER = 0.35, 2.0


@dataclass(frozen=True)
class AdditiveTerms:
    polynomial_columns: tuple[int, ...]
    linear_columns: tuple[int, ...]
    degree: int


@dataclass(frozen=True, eq=False)
class AdditiveRegression:
    """A regression of one output. The encoding's first features are those of `terms.polynomial_columns`."""

    terms: AdditiveTerms
    encoding: Encoding
    coefficients: FloatArray  # the intercept, one for each feature, then degree by degree those of the powers

    @classmethod
    def fit(cls, terms: AdditiveTerms, dataset: Dataset) -> AdditiveRegression:
        """Fit the first output of `dataset`, which must have no NaN."""
        features = []
        for column in (*terms.polynomial_columns, *terms.linear_columns):
            statistics = dataset.column_statistics[column]
            if statistics.category_fractions is None:
                low, high = statistics.quantiles[[0, -1]].tolist()
                features.append(Feature(column, "linear", (low + high) / 2, (high - low) / 2 or 1.0))
            else:
                features += statistics.get_features(column, "standard", 0)
        encoding = Encoding(tuple(features))
        design = _build_design(terms, encoding, dataset.x)
        return cls(terms, encoding, solve_ridge(design, dataset.y.T, RIDGE_PENALTY, dataset.get_weights())[0])

    def predict(self, x: FloatArray) -> FloatArray:
        return self.coefficients @ _build_design(self.terms, self.encoding, x)

    def build_predictor(self) -> Predictor:
        feature_count, polynomial_count = len(self.encoding), len(self.terms.polynomial_columns)
        bias, weights, power_coefficients = np.split(self.coefficients.copy(), [1, 1 + feature_count])
        blocks, unit_count = [], 0
        if len(power_coefficients):
            offsets = TANH_SLOPE * np.linspace(-MAX_TANH_CENTER, MAX_TANH_CENTER, self.terms.degree + 1)
            unit_values = np.tanh(TANH_SLOPE * APPROXIMATION_GRID[:, None] + offsets)
            basis = np.column_stack([np.ones(len(APPROXIMATION_GRID)), APPROXIMATION_GRID, unit_values])
            powers = APPROXIMATION_GRID[:, None] ** np.arange(2, self.terms.degree + 1)
            solution = np.linalg.lstsq(basis, powers @ power_coefficients.reshape(-1, polynomial_count))[0]
            bias += solution[0].sum()
            weights[:polynomial_count] += solution[1]
            weights = np.append(weights, solution[2:].T)
            mask = np.eye(polynomial_count, dtype=bool).repeat(len(offsets), 0)
            unit_biases, unit_count = np.tile(offsets, polynomial_count), len(mask)
            blocks.append(Block(np.arange(polynomial_count), TANH_SLOPE * mask, unit_biases, "tanh", mask))
        blocks.append(Block(np.arange(len(weights)), weights[None, :], bias, "linear"))
        structure = f"{feature_count}-{unit_count}-1+direct" if unit_count else f"{feature_count}-1"
        return Predictor(self.encoding, Network(feature_count, tuple(blocks)), False, structure)


def _build_design(terms: AdditiveTerms, encoding: Encoding, x: FloatArray) -> FloatArray:
    features = encoding.apply(x)
    powers = [features[: len(terms.polynomial_columns)] ** degree for degree in range(2, terms.degree + 1)]
    return np.vstack([np.ones(len(x)), features, *powers])


def choose_terms(dataset: Dataset, columns: list[int], max_degree: int) -> AdditiveTerms:
    """Return polynomials of the numeric inputs among `columns`, and linear terms of the other varying columns.

    With few rows the degree is lowered first, and then the last of `columns` are omitted.
    """
    statistics, max_count = dataset.column_statistics, len(dataset) // MIN_ROWS_PER_COEFFICIENT
    columns = [column for column in dict.fromkeys(columns) if statistics[column].std][:max_count]
    polynomial_columns = [
        column
        for column in columns
        if dataset.derived_features[column] is None
        and statistics[column].category_fractions is None
        and not statistics[column].is_binary
    ]
    degree = min(max_degree, 1 + (max_count - len(columns)) // max(len(polynomial_columns), 1))
    linear_columns = [column for column in columns if column not in polynomial_columns]
    return AdditiveTerms(tuple(polynomial_columns), tuple(linear_columns), degree)


def choose_hst_terms(dataset: Dataset) -> AdditiveTerms:
    columns = [
        column
        for column, feature in enumerate(dataset.derived_features)
        if feature is None
        or feature.kind == "trend"
        or (feature.kind in SEASONAL_KINDS and feature.source <= HST_HARMONIC_COUNT)
    ]
    return choose_terms(dataset, columns, HST_DEGREE)
