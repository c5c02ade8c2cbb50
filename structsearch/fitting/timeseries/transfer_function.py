"""A nonlinear transfer-function model of one gauge, as a sparse network with priors that the evidence selects.

    y = the season + a slope + a random walk + Σ (a filter and a curve of each input) + f(effects) + correlated noise

A filter is linear in an input's lags and moving averages. An effect is the output of another such filter, or a seasonal
cycle. f is a sum of fixed tanh units on single effects, on pairs and on their total, so it can express that a dam
responds less to its water level when it is warm, or that a well stops rising at a drain. The random walk is piecewise
linear in time and constant after the training rows, so later predictions start from the gauge's latest level.

The fit has three stages: without f, which gives the effects; with f on those effects; and Gauss-Newton steps on the
effects and the output weights together. Insignificant weights are then pruned.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise, product
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.dataset import Dataset
from structsearch.data.encoding import FEATURE_KINDS, Encoding, Feature
from structsearch.data.timeseries.spec import SEASONAL_KINDS
from structsearch.fitting.timeseries.evidence_regression import (
    CorrelatedNoise,
    EvidenceFit,
    compute_posterior,
    find_significant_coefficients,
    fit_by_evidence,
)
from structsearch.model.predictor import Predictor, remove_unused_features
from structsearch.network.network import Block, Network

MAX_TRAINING_ROWS = 2500  # evenly spaced, and ending with the latest
MIN_HALF_LIFE_COUNT = 30  # that the rows must span; a slower moving average would stand in for the date
WALK_KNOTS = tuple(np.linspace(0, 1, 9).tolist())  # fractions of the training period
CURVE_QUANTILES = np.linspace(0.15, 0.85, 5)  # of an input, at which its curve's units are centered
FIRST_POOLED_HARMONIC = 3  # it and the higher ones share a prior variance
NONLINEAR_EFFECT_COUNT = 3
MIN_EFFECT_FRACTION = 0.03  # of the largest effect's standard deviation
# Of the units, in standard deviations of their argument:
SINGLE_CENTERS, PAIR_CENTERS = (-2.0, -1.0, 0.0, 1.0, 2.0), (-0.85, 0.0, 0.85)
PAIR_DIRECTIONS = tuple((0.7 * math.cos(angle), 0.7 * math.sin(angle)) for angle in np.radians([30, 60, 120, 150]))
REFINEMENT_STEP_COUNT = 4
STEP_FRACTIONS = (1.0, 0.5, 0.2)
PRUNING_BACKOFF = np.array([1.0, 0.3, 0.1, 0.01])  # factors on a threshold, which are tried in turn
SEASON_SOURCE, NO_SOURCE = -1, -2


class Term(NamedTuple):
    feature: Feature
    group: Hashable  # of the terms that share a prior variance
    source: int = NO_SOURCE  # the input or the season whose effect it is part of


class Unit(NamedTuple):
    weights: FloatArray  # on the features for a curve's unit, and else on the effects
    bias: float
    group: Hashable


class UnitLayer(NamedTuple):
    weights: FloatArray  # (sources, units)
    biases: FloatArray

    @classmethod
    def from_units(cls, units: list[Unit], source_count: int) -> UnitLayer:
        weights = np.array([unit.weights for unit in units]).reshape(len(units), source_count)
        return cls(weights.T, np.array([unit.bias for unit in units]))

    def apply(self, values: FloatArray) -> FloatArray:
        return np.tanh(values @ self.weights + self.biases)

    def build_block(self, first_source: int) -> Block:
        sources = first_source + np.arange(len(self.weights))
        return Block(sources, self.weights.T, self.biases, "tanh", self.weights.T != 0)


def select_training_rows(row_count: int) -> IndexArray:
    return np.arange(row_count)[:: -math.ceil(row_count / MAX_TRAINING_ROWS)][::-1]


def find_time_column(dataset: Dataset) -> int:
    """Return the column of the straight trend, which is the time since the series' start."""
    return next(
        column for column, feature in enumerate(dataset.derived_features) if feature and feature.kind == "trend"
    )


def _iter_terms(dataset: Dataset, inputs: Collection[int], trend_columns: Collection[int]) -> Iterator[Term]:
    features, statistics = dataset.derived_features, dataset.column_statistics
    time_column = find_time_column(dataset)
    start, duration = float(dataset.x[0, time_column]), float(np.ptp(dataset.x[:, time_column]))
    for column, derived in enumerate(features):
        if not statistics[column].std:
            continue
        encoded = statistics[column].get_features(column, "standard", 0)
        if derived is None:
            yield from (Term(feature, column, column) for feature in encoded if column in inputs)
        elif derived.kind in SEASONAL_KINDS:
            period, harmonic = round(derived.span * derived.source, 6), min(derived.source, FIRST_POOLED_HARMONIC)
            yield Term(encoded[0], ("season", period, harmonic), SEASON_SOURCE)
        elif derived.kind == "lag" and derived.source in inputs:
            yield Term(encoded[0], ("lags", derived.source), derived.source)
        elif derived.kind == "smooth" and derived.source in inputs and MIN_HALF_LIFE_COUNT * derived.span <= duration:
            yield Term(encoded[0], column, derived.source)
        elif derived.kind == "trend" or column in trend_columns:
            yield Term(encoded[0], column)
    for low, high in pairwise(WALK_KNOTS if duration else ()):
        yield Term(Feature(time_column, "ramp", start + low * duration, (high - low) * duration), "walk")


def _iter_curve_units(dataset: Dataset, terms: list[Term], features: FloatArray) -> Iterator[Unit]:
    for index, term in enumerate(terms):
        is_numeric_input = term.feature.kind == "linear" and term.source == term.feature.column
        if is_numeric_input and not dataset.column_statistics[term.source].is_binary:
            for center in np.unique(np.quantile(features[:, index], CURVE_QUANTILES)).tolist():
                yield Unit(np.eye(1, len(terms), index)[0], -center, ("curve", term.source))


def _iter_effect_units(effects: FloatArray) -> Iterator[Unit]:
    """`effects` is (rows, effects). Its last column is the sum of the minor ones."""
    stds, means = effects.std(0), effects.mean(0)
    axes = list(np.diag(1 / np.maximum(stds, 1e-12))[:-1])
    totals = [np.ones(len(stds)) / max(float(effects.sum(1).std()), 1e-12)] if len(axes) > 1 else []
    for (index, weights), center in product(enumerate([*axes, *totals]), SINGLE_CENTERS):
        yield Unit(weights, -center - means @ weights, ("effect", index))
    for pair, direction, center in product(combinations(range(len(axes)), 2), PAIR_DIRECTIONS, PAIR_CENTERS):
        weights = direction[0] * axes[pair[0]] + direction[1] * axes[pair[1]]
        yield Unit(weights, -center - means @ weights, ("pair", pair))


def _assign_effects(terms: list[Term], contributions: FloatArray) -> FloatArray:
    """Return (features, effects): 1 where a feature is part of an effect. The last effect has the minor sources."""
    sources = np.array([term.source for term in terms])
    stds = {source: contributions[:, sources == source].sum(1).std() for source in {*sources.tolist()} - {NO_SOURCE}}
    ranked = sorted(stds, key=lambda source: (-stds[source], source))[:NONLINEAR_EFFECT_COUNT]
    major = [source for source in ranked if stds[source] > max(MIN_EFFECT_FRACTION * stds[ranked[0]], 1e-6)]
    masks = [*(sources == source for source in major), ~np.isin(sources, [*major, NO_SOURCE])]
    return np.column_stack(masks).astype(float)


def _number_groups(members: list[Term | Unit]) -> IndexArray:
    """Return the group of the intercept, 0, and then that of each of `members`."""
    numbers: defaultdict[Hashable, int] = defaultdict(lambda: len(numbers) + 1)
    return np.array([0, *(numbers[member.group] for member in members)])


@dataclass(frozen=True, eq=False)
class TransferFunction:
    """The parameters are the output's weights on `basis`, those on the effects' units, and the effects' own weights."""

    encoding: Encoding
    basis: FloatArray  # (rows, columns): ones, the features, and the curves' units
    y: FloatArray
    curves: UnitLayer
    effect_masks: FloatArray  # (features, effects)
    units: UnitLayer
    noise: CorrelatedNoise
    parameters: FloatArray
    prior_variances: FloatArray  # 0 for a parameter that is fixed at 0

    @classmethod
    def fit(
        cls,
        dataset: Dataset,
        times: FloatArray,
        inputs: Collection[int],
        trend_columns: Collection[int],
        steps: Collection[Feature] = (),
    ) -> TransferFunction:
        """Fit the first output of `dataset` on the raw `inputs` and their features, the season, and `trend_columns`.

        `steps` are further features, each with a prior variance of its own.
        """
        rows = select_training_rows(len(dataset))
        dataset, y = dataset.take(rows), dataset.y[rows, 0]
        terms = [*_iter_terms(dataset, inputs, trend_columns), *(Term(step, step) for step in steps)]
        terms.sort(key=lambda term: FEATURE_KINDS.index(term.feature.kind))
        encoding = Encoding(tuple(term.feature for term in terms))
        features, row_weights = encoding.apply(dataset.x).T, dataset.get_weights()
        curve_units = list(_iter_curve_units(dataset, terms, features))
        curves = UnitLayer.from_units(curve_units, len(terms))
        basis = np.column_stack([np.ones(len(y)), features, curves.apply(features)])
        row_scales = np.ones(len(y)) if row_weights is None else np.sqrt(row_weights)
        noise = CorrelatedNoise(times[rows], row_scales, np.zeros(len(y)))

        groups = _number_groups([*terms, *curve_units])
        additive = fit_by_evidence(basis, y, groups, noise)
        slopes = _linearize_curves(additive, curves, basis[:, 1 + len(terms) :])
        effect_masks = _assign_effects(terms, features * slopes)
        effects = features * slopes @ effect_masks
        effect_units = list(_iter_effect_units(effects))
        units = UnitLayer.from_units(effect_units, effect_masks.shape[1])
        design = np.column_stack([basis, units.apply(effects)])
        full = fit_by_evidence(design, y, _number_groups([*terms, *curve_units, *effect_units]), additive.noise)

        feature_groups, slopes = groups[1 : 1 + len(terms)], slopes * effect_masks.any(1)
        mean_squares = np.bincount(feature_groups, slopes**2)[feature_groups] / np.bincount(groups)[feature_groups]
        noise_variance = np.mean(full.noise.whiten((y - design @ full.coefficients)[:, None]) ** 2) + 1e-9
        parameters = np.append(full.coefficients, slopes)
        variances = np.append(full.prior_variances, mean_squares / noise_variance)
        model = cls(encoding, basis, y, curves, effect_masks, units, full.noise, parameters, variances)
        return model._refine(REFINEMENT_STEP_COUNT)

    def prune(self, min_squared_z_score: float) -> TransferFunction:
        """Return a model without the weights whose posterior has a lower squared z-score, with the others refitted.

        The z-scores are those of a linearization. If the loss rises by more than they predict, less is pruned.
        """
        gram, loss = self._compute_gram(), self._compute_loss()
        for threshold in min_squared_z_score * PRUNING_BACKOFF:
            is_kept = find_significant_coefficients(gram, len(self.y), self.prior_variances, threshold)
            variances, removed_count = self.prior_variances * is_kept, np.count_nonzero(self.prior_variances * ~is_kept)
            model = replace(self, parameters=compute_posterior(gram, variances)[0], prior_variances=variances)._refine(
                2
            )
            if model._compute_loss() <= loss * (1 + threshold * removed_count / len(self.y)) + 1e-9:
                return model
        return self

    def get_coefficient(self, feature: Feature) -> float:
        return float(self.parameters[1 + self.encoding.features.index(feature)])

    def compute_walk_residuals(self, steps: Collection[Feature]) -> FloatArray:
        """Return the residuals of the training rows plus the random walk: what no input, season or step explains."""
        is_walk = [feature.kind == "ramp" and feature not in steps for feature in self.encoding.features]
        indices = 1 + np.flatnonzero(is_walk)
        return self._propagate()[0] + self.basis[:, indices] @ self.parameters[indices]

    @cached_property
    def _covariance(self) -> FloatArray:
        """The posterior covariance of the free parameters, in units of the noise variance."""
        return compute_posterior(self._compute_gram(), self.prior_variances)[1]

    def compute_z_score(self, feature: Feature) -> float:
        """Return the magnitude of a feature's coefficient, in posterior standard deviations."""
        if not self.prior_variances[index := 1 + self.encoding.features.index(feature)]:
            return 0.0
        variances = self._covariance.diagonal()
        variance = variances[np.count_nonzero(self.prior_variances[:index])] * self._compute_loss() / len(self.y)
        return abs(self.parameters[index]) / math.sqrt(max(variance, 1e-300))

    def test_columns(self, columns: FloatArray) -> FloatArray:
        """Return the F statistic of adding each of `columns`, (training rows, columns), with the others refitted."""
        jacobian, targets = self._linearize()
        whitened = self.noise.whiten(np.column_stack([columns, targets]))
        design = self.noise.whiten(jacobian[:, self.prior_variances > 0])
        projections = design.T @ whitened
        coefficients = self._covariance @ projections
        products = whitened[:, -1] @ whitened - projections[:, -1] @ coefficients
        squares = np.sum(whitened**2, 0) - np.sum(projections * coefficients, 0)
        gains = products[:-1] ** 2 / np.maximum(squares[:-1], 1e-12)
        return len(self.y) * gains / np.maximum(squares[-1] - gains, 1e-9)

    def _split_parameters(self) -> list[FloatArray]:
        return np.split(self.parameters, [self.basis.shape[1], len(self.parameters) - len(self.encoding)])

    def _propagate(self) -> tuple[FloatArray, FloatArray]:
        """Return the residuals of the training rows, and the outputs of the effects' units."""
        basis_weights, unit_weights, slopes = self._split_parameters()
        units = self.units.apply(self.basis[:, 1 : 1 + len(slopes)] @ (slopes[:, None] * self.effect_masks))
        return self.y - self.basis @ basis_weights - units @ unit_weights, units

    def _compute_loss(self) -> float:
        is_free = self.prior_variances > 0
        penalty = np.sum(self.parameters[is_free] ** 2 / self.prior_variances[is_free])
        return float(np.sum(self.noise.whiten(self._propagate()[0][:, None]) ** 2) + penalty)

    def _linearize(self) -> tuple[FloatArray, FloatArray]:
        """Return the design and the targets of the linear regression that approximates the model."""
        (residuals, units), (_, unit_weights, slopes) = self._propagate(), self._split_parameters()
        gains = ((1 - units**2) * unit_weights) @ self.units.weights.T @ self.effect_masks.T
        jacobian = np.column_stack([self.basis, units, self.basis[:, 1 : 1 + len(slopes)] * gains])
        return jacobian, residuals + jacobian @ self.parameters

    def _compute_gram(self) -> FloatArray:
        jacobian, targets = self._linearize()
        indices, gram = np.flatnonzero(np.append(self.prior_variances, 1)), np.zeros(2 * [len(self.parameters) + 1])
        gram[np.ix_(indices, indices)] = self.noise.compute_gram(jacobian[:, indices[:-1]], targets)
        return gram

    def _refine(self, step_count: int) -> TransferFunction:
        model, loss = self, self._compute_loss()
        for _ in range(step_count):
            step = compute_posterior(model._compute_gram(), model.prior_variances)[0] - model.parameters
            for fraction in STEP_FRACTIONS:
                candidate = replace(model, parameters=model.parameters + fraction * step)
                if (candidate_loss := candidate._compute_loss()) < loss:
                    model, loss = candidate, candidate_loss
                    break
            else:
                break
        return model

    def build_predictor(self) -> Predictor:
        (basis_weights, unit_weights, slopes), feature_count = self._split_parameters(), len(self.encoding)
        filters = self.effect_masks.T * slopes
        units = self.units._replace(weights=self.units.weights * filters.any(1)[:, None])
        is_constant = ~units.weights.any(0)
        bias = basis_weights[:1] + unit_weights[is_constant] @ np.tanh(units.biases[is_constant])
        blocks = [
            self.curves.build_block(0),
            Block(np.arange(feature_count), filters, np.zeros(len(filters)), "linear", filters != 0),
            units.build_block(feature_count + len(self.curves.biases)),
        ]
        weights = np.concatenate([basis_weights[1:], np.zeros(len(filters)), unit_weights * ~is_constant])[None, :]
        mask = weights != 0
        mask[0, 0] |= not mask[0, : len(basis_weights) - 1].any()  # a network must read a feature
        blocks.append(Block(np.arange(weights.size), weights, bias, "linear", mask))
        network = Network(feature_count, tuple(block for block in blocks if block.unit_count))
        encoding, network = remove_unused_features(self.encoding, network)
        unit_count = sum(network.hidden_layer_sizes)
        structure = f"{len(encoding)}-{unit_count}-1+direct" if unit_count else f"{len(encoding)}-1"
        return Predictor(encoding, network, False, structure)


def _linearize_curves(fit: EvidenceFit, curves: UnitLayer, unit_outputs: FloatArray) -> FloatArray:
    """Return each feature's coefficient, plus the mean slope of its curve."""
    slopes, unit_weights = np.split(fit.coefficients[1:], [len(curves.weights)])
    return slopes + curves.weights @ (unit_weights * (1 - unit_outputs**2).mean(0))
