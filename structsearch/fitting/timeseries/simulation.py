"""Simulation: a network reads its own outputs in place of the target's past, and is trained on the resulting error.

A network that is trained only on observed lags relies on them, and drifts once they are replaced by predictions. So
the rows are cut into windows. Each starts from observed values and then runs freely; all windows advance together.

With the output p(t) = f(z(t), θ) and inputs z(t) that are linear in earlier outputs, the sensitivities follow

    dp(t)/dθ = ∂f/∂θ + Σ ∂f/∂z · dz/dp(s) · dp(s)/dθ      over the earlier rows s of the window that z(t) reads.

Levenberg-Marquardt minimizes the logarithms of the free-run error and of the error from observed lags, plus weight
decay. The logarithms make the balance between the two independent of their sizes.

The hidden units are bounded, so a run diverges only through the skip connections from the target's past. Those are
fixed at a stable linear fit. If a network follows every window but not a longer run, training starts anew.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.dataset import Dataset
from structsearch.data.encoding import Encoding
from structsearch.data.timeseries.spec import find_latest_rows
from structsearch.metrics import compute_autocorrelation_time, compute_rms
from structsearch.model.predictor import Predictor, build_ensemble
from structsearch.network.network import Network, build_layered_network
from structsearch.training.least_squares import solve_ridge

MIN_WINDOW_ROWS, WINDOW_HORIZONS, MAX_WINDOW_ROWS = 100, 6, 400
MAX_TRAINING_ROWS = 3000  # the latest
MAX_ABSOLUTE_OUTPUT = 30.0  # in standard deviations; bounds a diverging run
OBSERVED_LAG_WEIGHT = 0.3  # of the error from observed lags, where the free-run error has weight 1
PRETRAINING_EPOCHS, FIRST_EPOCHS, WARM_START_EPOCHS = 10, 30, 10
MAX_WEIGHT_DECAY = 30.0
LONG_RUN_ROWS = 1000
MAX_LONG_RUN_RATIO = 1.5  # of the error in a long run to that in the windows; above this, a network is unstable
MAX_ATTEMPTS = 2
MAX_SPECTRAL_RADIUS, SHRINKAGE_FACTOR = 0.995, 0.97  # of the linear feedback; and of its slopes, until that holds
INITIAL_DAMPING, DAMPING_FACTOR, MAX_DAMPING = 1e-2, 5.0, 1e5
MIN_LOSS_GAIN = 2e-4  # for each row


@dataclass(frozen=True, eq=False)
class Feedback:
    """How the lag columns of one gauge's rows depend on its standardized outputs at earlier rows."""

    columns: IndexArray  # of the `past` and `change` features
    source_rows: IndexArray  # (rows, columns, 2): the row that is added and the one that is subtracted; -1 for none
    scale: float  # of the gauge, in the units of those columns
    window_size: int

    @classmethod
    def from_times(cls, dataset: Dataset, times: FloatArray, output_index: int, scale: float) -> Feedback:
        """`times` are those of one gauge's observations."""
        features = {
            column: feature
            for column, feature in enumerate(dataset.derived_features)
            if feature and feature.kind in ("past", "change") and feature.source == output_index
        }
        all_rows = np.arange(len(times))
        added_rows = [find_latest_rows(times, all_rows, times - feature.span) for feature in features.values()]
        latest_rows = added_rows[0]  # `past` precedes the changes
        subtracted_rows = [np.full(len(times), -1), *[latest_rows] * (len(features) - 1)]
        horizon_rows = int(np.median(all_rows - latest_rows))
        window_size = min(max(MIN_WINDOW_ROWS, WINDOW_HORIZONS * horizon_rows), MAX_WINDOW_ROWS)
        return cls(np.array(list(features)), np.array([added_rows, subtracted_rows]).T, scale, window_size)

    def keep_columns(self, columns: list[int]) -> Feedback:
        is_kept = np.isin(self.columns, columns)
        return replace(self, columns=self.columns[is_kept], source_rows=self.source_rows[:, is_kept])

    def iter_steps(self, start: int, stop: int) -> Iterator[tuple[IndexArray, IndexArray]]:
        """Yield the next row of every window of rows `start` to `stop`, and its `source_rows`, relative to `start`.

        A source that precedes its window is -1.
        """
        for offset in range(min(self.window_size, stop - start)):
            rows = np.arange(offset, stop - start, self.window_size)
            sources = self.source_rows[start + rows] - start
            yield rows, np.where(sources >= (rows - offset)[:, None, None], sources, -1)


def _measure_long_run(predictor: Predictor, dataset: Dataset, feedback: Feedback, stop: int) -> float:
    """Return the RMS error of one free run over the LONG_RUN_ROWS rows before `stop`."""
    long_feedback = replace(feedback, window_size=LONG_RUN_ROWS)
    start = max(stop - LONG_RUN_ROWS, 0)
    return compute_rms(run_freely(lambda x: predictor.predict(x)[:, 0], dataset, long_feedback, start, stop))


def run_freely(
    predict: Callable[[FloatArray], FloatArray], dataset: Dataset, feedback: Feedback, start: int, stop: int
) -> FloatArray:
    """Return the free-run errors, predicted minus observed, of the rows `start` to `stop` of a gauge's `dataset`."""
    x, y = dataset.x[start:stop].copy(), dataset.y[start:stop, 0]
    errors = np.zeros(len(y) + 1)  # index -1 stays zero
    for rows, sources in feedback.iter_steps(start, stop):
        x[rows[:, None], feedback.columns] += feedback.scale * (errors[sources] @ [1, -1])
        errors[rows] = predict(x[rows]).clip(-MAX_ABSOLUTE_OUTPUT, MAX_ABSOLUTE_OUTPUT) - y[rows]
    return errors[:-1]


class Linearization(NamedTuple):
    errors: FloatArray  # (rows,)
    jacobian: FloatArray  # (rows, parameters)


class SimulationTrainer:
    """Trains a network of one tanh layer with skip connections on the first `row_count` rows of a gauge."""

    def __init__(
        self, dataset: Dataset, feedback: Feedback, encoding: Encoding, is_hidden_input: np.ndarray, row_count: int
    ) -> None:
        start = max(0, row_count - MAX_TRAINING_ROWS)
        feedback = feedback.keep_columns(encoding.columns)
        self.features, self.y = encoding.apply(dataset.x[start:row_count]).T, dataset.y[start:row_count, 0]
        linear_columns = [feature.column if feature.kind == "linear" else -1 for feature in encoding.features]
        self.lag_indices = np.array([linear_columns.index(column) for column in feedback.columns.tolist()])
        self.lag_gains = np.array([feedback.scale / encoding.features[index].width for index in self.lag_indices])
        self.steps, self.is_hidden_input = list(feedback.iter_steps(start, row_count)), is_hidden_input
        distances = np.arange(start, row_count)[:, None, None] - feedback.source_rows[start:row_count]
        # (lag columns, 2): the usual distance in rows to each source; 0 where nothing is subtracted
        self.lags = np.median(distances * (feedback.source_rows[start:row_count] >= 0), axis=0).round().astype(int)

    def _compute_spectral_radius(self, slopes: FloatArray) -> float:
        """Return the factor by which a disturbance grows in each row, if the outputs are linear with these `slopes`."""
        gains = (slopes[self.lag_indices] * self.lag_gains)[:, None] * [1, -1]
        polynomial = np.append(1.0, -np.bincount(self.lags.ravel(), gains.ravel())[1:])
        return float(np.abs(np.roots(polynomial)).max(initial=0))

    def initialize_network(self, unit_count: int, rng: np.random.Generator) -> Network:
        """Start from a stable linear fit, with hidden units that contribute little."""
        feature_count = self.features.shape[1]
        hidden, output = build_layered_network(feature_count, (unit_count,), 1, skip_connections=True).blocks
        mask = np.tile(self.is_hidden_input, (unit_count, 1))
        weights = mask * rng.standard_normal(mask.shape) / np.sqrt(feature_count)
        hidden = replace(hidden, weights=weights, bias=rng.normal(0, 0.5, unit_count), mask=mask)
        slopes = solve_ridge(self.features.T, self.y[None, :], 1.0)
        while self._compute_spectral_radius(slopes[0]) > MAX_SPECTRAL_RADIUS:
            slopes[0, self.lag_indices] *= SHRINKAGE_FACTOR
        output = replace(output, weights=np.hstack([slopes, rng.normal(0, 0.02, (1, unit_count))]))
        return Network(feature_count, (hidden, output))

    def linearize(self, network: Network, is_free_run: bool) -> Linearization:
        (hidden, output), features = network.blocks, self.features.copy()
        skip_weights, unit_weights = np.split(output.weights[0], [network.input_count])
        errors = np.zeros(len(self.y) + 1)  # index -1 stays zero
        for rows, sources in self.steps if is_free_run else [(np.arange(len(self.y)), None)]:
            if sources is not None:
                features[rows[:, None], self.lag_indices] += self.lag_gains * (errors[sources] @ [1, -1])
            inputs = features[rows]
            outputs = np.tanh(inputs @ hidden.weights.T + hidden.bias) @ unit_weights + inputs @ skip_weights
            errors[rows] = (outputs + output.bias).clip(-MAX_ABSOLUTE_OUTPUT, MAX_ABSOLUTE_OUTPUT) - self.y[rows]

        units = np.tanh(features @ hidden.weights.T + hidden.bias)
        slopes = (1 - units**2) * unit_weights
        hidden_columns = (slopes[:, :, None] * features[:, None, self.is_hidden_input]).reshape(len(units), -1)
        jacobian = np.column_stack([hidden_columns, slopes, features, units, np.ones(len(units))])
        if not is_free_run:
            return Linearization(errors[:-1], jacobian)
        jacobian = np.pad(jacobian, ((0, 1), (0, 0)))
        lag_slopes = (slopes @ hidden.weights + skip_weights)[:, self.lag_indices] * self.lag_gains
        source_slopes = (lag_slopes[:, :, None] * [1, -1]).reshape(len(units), 1, -1)
        for rows, sources in self.steps:
            jacobian[rows] += (source_slopes[rows] @ jacobian[sources.reshape(len(rows), -1)])[:, 0]
        return Linearization(errors[:-1], jacobian[:-1])

    def train(self, network: Network, epoch_count: int, *, is_free_run: bool = True) -> Network:
        """Without `is_free_run`, only the error from observed lags is minimized."""
        term_weights = {False: OBSERVED_LAG_WEIGHT, True: 1.0} if is_free_run else {False: 1.0}
        row_count, damping = len(self.y), INITIAL_DAMPING
        terms = {mode: self.linearize(network, mode) for mode in term_weights}
        decay = min(compute_autocorrelation_time(terms[is_free_run].errors), MAX_WEIGHT_DECAY)

        def compute_loss(candidate_terms: dict[bool, Linearization], parameters: FloatArray) -> float:
            errors = (term_weights[mode] * np.log(_compute_variance(term)) for mode, term in candidate_terms.items())
            return float(row_count * sum(errors) + decay * parameters @ parameters)

        parameters = network.flatten_parameters()
        is_free = np.ones(len(parameters), bool)
        first_skip_index = len(parameters) - network.blocks[-1].weights.size - 1
        is_free[first_skip_index + self.lag_indices] = False
        for _ in range(epoch_count):
            hessian, gradient = decay * np.eye(len(parameters)), decay * parameters
            for mode, term in terms.items():
                weight = term_weights[mode] / _compute_variance(term)
                hessian += weight * (term.jacobian.T @ term.jacobian)
                gradient += weight * (term.errors @ term.jacobian)
            if not np.isfinite(hessian).all():
                break
            loss, gain = compute_loss(terms, parameters), 0.0
            while not gain > 0 and damping < MAX_DAMPING:
                damped = hessian + damping * np.diag(hessian.diagonal())
                next_parameters = parameters.copy()
                next_parameters[is_free] -= np.linalg.solve(damped[np.ix_(is_free, is_free)], gradient[is_free])
                next_network = network.with_parameters(next_parameters)
                next_terms = {mode: self.linearize(next_network, mode) for mode in term_weights}
                gain = loss - compute_loss(next_terms, next_parameters)
                damping = max(damping / DAMPING_FACTOR, 1e-12) if gain > 0 else damping * DAMPING_FACTOR
            if not gain > 0:
                break
            network, parameters, terms = next_network, next_parameters, next_terms
            if gain < MIN_LOSS_GAIN * row_count and damping < INITIAL_DAMPING**2:
                break
        return network


def _compute_variance(term: Linearization) -> float:
    return float(np.mean(term.errors**2)) + 1e-12


class SimulatorConfig(NamedTuple):
    columns: tuple[int, ...]  # must include the gauge's `past` column
    trend_columns: tuple[int, ...]  # read by the skip connections only
    unit_count: int


def train_averaged_simulators(
    dataset: Dataset,
    feedback: Feedback,
    configs: list[SimulatorConfig],
    seed: tuple[int, ...],
    deadline: float,
    row_counts: list[int],
) -> list[Predictor] | None:
    """Return for each of `row_counts` one network with the hidden units of all `configs`, whose mean it feeds back.

    That is far more reliable in a long run than any one of them.
    """
    members = [_train_simulators(dataset, feedback, config, seed, deadline, row_counts) for config in configs]
    if not all(members):
        return None
    averages = (
        build_ensemble(predictors, [1 / len(configs)] * len(configs))
        for predictors in zip(*filter(None, members), strict=True)
    )
    unit_count = sum(config.unit_count for config in configs)
    return [replace(average, structure=f"{len(average.encoding)}-{unit_count}-1+direct") for average in averages]


def _train_simulators(
    dataset: Dataset,
    feedback: Feedback,
    config: SimulatorConfig,
    seed: tuple[int, ...],
    deadline: float,
    row_counts: list[int],
) -> list[Predictor] | None:
    """Return a predictor for each of the ascending `row_counts`, or None if `deadline` passes first."""
    columns = sorted({*config.columns, *config.trend_columns})
    encoding = Encoding.from_statistics(dataset.column_statistics, "standard", columns=columns)
    is_hidden_input = np.array([feature.column in config.columns for feature in encoding.features])
    rng, structure = np.random.default_rng(seed), f"{len(encoding)}-{config.unit_count}-1+direct"
    predictors: list[Predictor] = []
    for row_count in row_counts:
        trainer = SimulationTrainer(dataset, feedback, encoding, is_hidden_input, row_count)
        long_run_errors: dict[Predictor, float] = {}
        for attempt in range(MAX_ATTEMPTS):
            if time.time() > deadline:
                return None
            if predictors and not attempt:
                network = trainer.train(predictors[-1].network, WARM_START_EPOCHS)
            else:
                network = trainer.initialize_network(config.unit_count, rng)
                network = trainer.train(trainer.train(network, PRETRAINING_EPOCHS, is_free_run=False), FIRST_EPOCHS)
            predictor = Predictor(encoding, network, False, structure)
            long_run_errors[predictor] = _measure_long_run(predictor, dataset, feedback, row_count)
            window_error = compute_rms(trainer.linearize(network, True).errors[-LONG_RUN_ROWS:])
            if long_run_errors[predictor] <= MAX_LONG_RUN_RATIO * window_error:
                break
        predictors.append(min(long_run_errors, key=long_run_errors.__getitem__))
    return predictors
