"""When training stops: the conditions that always apply, and the stopping rules that users choose from."""

import math
from collections.abc import Callable
from enum import StrEnum

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.metrics import compute_composite_error
from structsearch.training.objective import Objective, TrainingData
from structsearch.training.options import TrainingOptions

NEGLIGIBLE_ERROR = 1e-13  # meets any `target_error`
DIVERGENCE_FACTOR = 1e6  # on the first epoch's error
CONVERGENCE_WINDOW_EPOCHS = 5
EARLY_STOPPING_EPOCH_FACTOR = 1.5  # on the best epoch
EARLY_STOPPING_EXTRA_EPOCHS = 20
WEIGHT_CHANGE_TOLERANCE = 1e-4  # relative to the norm of the parameters
WEIGHT_CHANGE_WINDOW_EPOCHS = 3
STALL_ERROR_RATIO = 0.99


class StopReason(StrEnum):
    """Why a training run ended. The values are stored, and printed as `outcome`."""

    TARGET_ERROR = "goal"
    MAX_EPOCHS = "epochs"
    CONVERGED = "converged"
    DEADLINE = "deadline"
    DIVERGED = "diverged"
    PRUNED = "hopeless"
    CHECK_ERROR = "check"
    COMPOSITE_ERROR = "composite"
    SMALL_WEIGHT_CHANGE = "weights"
    STALLED = "stalled"


def check_termination(
    options: TrainingOptions, epoch_count: int, training_errors: list[float], relative_improvements: list[float]
) -> StopReason | None:
    """Return the reason to stop after `epoch_count` epochs under any stopping rule, or None to continue."""
    if training_errors and training_errors[-1] <= max(options.target_error, NEGLIGIBLE_ERROR):
        return StopReason.TARGET_ERROR
    # The comparison is negated so that NaN counts as divergence.
    if training_errors and not training_errors[-1] < DIVERGENCE_FACTOR * max(training_errors[0], 1.0):
        return StopReason.DIVERGED
    if epoch_count >= options.max_epochs:
        return StopReason.MAX_EPOCHS
    recent_improvement = sum(relative_improvements[-CONVERGENCE_WINDOW_EPOCHS:])
    if epoch_count >= CONVERGENCE_WINDOW_EPOCHS and recent_improvement < options.tolerance:
        return StopReason.CONVERGED
    return None


class StoppingCriterion:
    """The state of a stopping rule in one training run. This base class never stops, and is the rule `train`."""

    def update(self, parameters: FloatArray) -> StopReason | None:
        """Record an epoch's parameters. Return the reason to stop, or None to continue."""
        return None

    def get_best_parameters(self, default: FloatArray) -> FloatArray:
        """Return the parameters that the rule selects, or `default` if it selects none."""
        return default


class EarlyStoppingCriterion(StoppingCriterion):
    """Selects the epoch with the lowest error, and stops when that is long past."""

    def __init__(self, compute_error: Callable[[FloatArray], float], stop_reason: StopReason) -> None:
        self.compute_error, self.stop_reason = compute_error, stop_reason
        self.lowest_error, self.epoch_count, self.best_epoch = math.inf, 0, 0
        self.best_parameters: FloatArray | None = None

    def update(self, parameters: FloatArray) -> StopReason | None:
        self.epoch_count += 1
        error = self.compute_error(parameters)
        if error < self.lowest_error:
            self.lowest_error, self.best_parameters, self.best_epoch = error, parameters, self.epoch_count
        max_epochs = EARLY_STOPPING_EPOCH_FACTOR * self.best_epoch + EARLY_STOPPING_EXTRA_EPOCHS
        return self.stop_reason if self.epoch_count > max_epochs else None

    def get_best_parameters(self, default: FloatArray) -> FloatArray:
        return default if self.best_parameters is None else self.best_parameters


class WeightChangeCriterion(StoppingCriterion):
    """Stops when several consecutive epochs each change the parameters by less than WEIGHT_CHANGE_TOLERANCE."""

    def __init__(self) -> None:
        self.previous_parameters: FloatArray | None = None
        self.small_change_count = 0

    def update(self, parameters: FloatArray) -> StopReason | None:
        previous_parameters, self.previous_parameters = self.previous_parameters, parameters
        change = math.inf if previous_parameters is None else np.linalg.norm(parameters - previous_parameters)
        is_small = change < WEIGHT_CHANGE_TOLERANCE * np.linalg.norm(parameters)
        self.small_change_count = self.small_change_count + 1 if is_small else 0
        return StopReason.SMALL_WEIGHT_CHANGE if self.small_change_count >= WEIGHT_CHANGE_WINDOW_EPOCHS else None


class StallCriterion(StoppingCriterion):
    """Stops when the last `window_epochs` epochs leave the training error above STALL_ERROR_RATIO of what it was."""

    def __init__(self, objective: Objective, window_epochs: int) -> None:
        self.compute_error, self.window_epochs = objective.compute_error, window_epochs
        self.running_minima: list[float] = []

    def update(self, parameters: FloatArray) -> StopReason | None:
        minima = self.running_minima
        minima.append(min([self.compute_error(parameters), *minima[-1:]]))
        earlier_error = minima[-1 - self.window_epochs] if len(minima) > self.window_epochs else math.inf
        return StopReason.STALLED if minima[-1] > STALL_ERROR_RATIO * earlier_error else None


def _make_error_function(objective: Objective, data: TrainingData) -> Callable[[FloatArray], float]:
    return Objective(objective.network, data, objective.loss).compute_error


def _make_check_criterion(
    objective: Objective, check_data: TrainingData | None, forecast_data: TrainingData | None
) -> StoppingCriterion:
    if check_data is None:
        return StoppingCriterion()
    return EarlyStoppingCriterion(_make_error_function(objective, check_data), StopReason.CHECK_ERROR)


def _make_composite_criterion(
    objective: Objective, check_data: TrainingData | None, forecast_data: TrainingData | None
) -> StoppingCriterion:
    if check_data is None or forecast_data is None:
        return StoppingCriterion()
    error_functions = (
        objective.compute_error,
        _make_error_function(objective, check_data),
        _make_error_function(objective, forecast_data),
    )
    return EarlyStoppingCriterion(
        lambda parameters: compute_composite_error(*(compute_error(parameters) for compute_error in error_functions)),
        StopReason.COMPOSITE_ERROR,
    )


# Makes a criterion from the training objective, the check data and the forecast data.
type StoppingRule = Callable[[Objective, TrainingData | None, TrainingData | None], StoppingCriterion]

STOPPING_RULES: dict[str, StoppingRule] = {
    "train": lambda *_: StoppingCriterion(),
    "check": _make_check_criterion,
    "weights": lambda *_: WeightChangeCriterion(),
    "composite": _make_composite_criterion,
}
VALIDATED_STOPPING_RULES = ("check", "composite")  # these require validation rows
