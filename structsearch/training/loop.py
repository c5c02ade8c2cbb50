"""The training loop. It handles stopping, the deadline, the error curve and the cost; an optimizer only makes steps."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from structsearch.cancellation import raise_if_cancelled
from structsearch.network.network import Network
from structsearch.training.cost import check_memory_limit, estimate_epoch_cost
from structsearch.training.initializers import INITIALIZERS
from structsearch.training.losses import Loss, get_loss
from structsearch.training.monitor import TrainingMonitor
from structsearch.training.objective import DeadlineExceededError, Objective, TrainingData
from structsearch.training.options import TrainingOptions
from structsearch.training.stopping import STOPPING_RULES, StallCriterion, StoppingRule, StopReason
from structsearch.training.trainable_activations import (
    expand_activation_parameters,
    merge_activation_parameters,
    require_activation_support,
    scale_preactivations,
    with_linear_output,
    with_sigmoid_output,
)
from structsearch.training.trainers import TRAINERS

MIN_STALL_WINDOW_EPOCHS = 5
STALL_WINDOW_DIVISOR = 20  # of `max_epochs`


@dataclass(frozen=True, eq=False)
class TrainingResult:
    network: Network
    epoch_count: int
    stop_reason: StopReason
    error_curve: tuple[float, ...]  # the training error after each epoch; empty if it was not measured


@dataclass(eq=False)
class TrainingLoop:
    """The data, deadline, random generator and cost counter of one candidate, which may be trained several times."""

    training_data: TrainingData
    rng: np.random.Generator
    check_data: TrainingData | None = None
    forecast_data: TrainingData | None = None
    deadline: float = math.inf  # a value of `time.time()`
    pruning_threshold: float = math.inf  # the check error above which training is abandoned
    record_curve: bool = False  # measure the training error after every epoch, even where that costs a forward pass
    cost: float = field(default=0.0, init=False)  # so far, in nominal seconds

    @property
    def is_past_deadline(self) -> bool:
        raise_if_cancelled()
        return time.time() > self.deadline

    def make_objective(self, network: Network, options: TrainingOptions, loss: Loss | None = None) -> Objective:
        loss = loss or get_loss(options.loss or self.training_data.default_loss, self.training_data.is_classification)
        return Objective(network, self.training_data, loss, self.deadline)

    @contextmanager
    def use_data(self, training_data: TrainingData) -> Iterator[TrainingLoop]:
        """Yield a loop on other rows or features, and add its cost to this loop's."""
        nested_loop = TrainingLoop(training_data, self.rng, deadline=self.deadline)
        yield nested_loop
        self.cost += nested_loop.cost

    def initialize(self, network: Network, options: TrainingOptions) -> Network:
        """Return `network` with parameters from `options.initializer`."""
        check_memory_limit(options.trainer, network.parameter_count)
        objective = self.make_objective(replace(network, temperature=options.temperature), options)
        parameters = INITIALIZERS[options.initializer](objective, self.rng)
        return scale_preactivations(network.with_parameters(parameters), 1 / options.temperature)

    def train(self, network: Network, options: TrainingOptions, loss: Loss | None = None) -> TrainingResult:
        """Train `network` from its current parameters. Pass `loss` to optimize something other than the error."""
        if options.activation == "changeable" and loss is None and options.max_epochs > 1:
            return self._train_changeable(network, options)
        return train_stack([self], [network], options, STOPPING_RULES[options.stopping_rule], loss)[0]

    def _train_changeable(self, network: Network, options: TrainingOptions) -> TrainingResult:
        """Train with a sigmoid output until it stalls, for at most half of `max_epochs`, and then with a linear one."""
        require_activation_support(options.activation, self.training_data.is_classification)
        sigmoid_network, scaled_data, target_scale = with_sigmoid_output(network, self.training_data)
        sigmoid_options = replace(
            options, max_epochs=options.max_epochs // 2, target_error=options.target_error / target_scale
        )
        window_epochs = max(MIN_STALL_WINDOW_EPOCHS, options.max_epochs // STALL_WINDOW_DIVISOR)
        with self.use_data(scaled_data) as sigmoid_loop:
            sigmoid_loop.record_curve = self.record_curve
            (sigmoid_result,) = train_stack(
                [sigmoid_loop],
                [sigmoid_network],
                sigmoid_options,
                lambda objective, *_: StallCriterion(objective, window_epochs),
            )
        (result,) = train_stack(
            [self],
            [with_linear_output(sigmoid_result.network, self.training_data)],
            replace(options, max_epochs=options.max_epochs - sigmoid_result.epoch_count),
            STOPPING_RULES[options.stopping_rule],
        )
        error_curve = (*(target_scale * error for error in sigmoid_result.error_curve), *result.error_curve)
        return replace(result, epoch_count=sigmoid_result.epoch_count + result.epoch_count, error_curve=error_curve)

    def should_prune(self, network: Network) -> bool:
        if self.check_data is None or self.pruning_threshold == math.inf:
            return False
        return self.check_data.compute_error(network) > self.pruning_threshold


def train_stack(
    loops: Sequence[TrainingLoop],
    networks: Sequence[Network],
    options: TrainingOptions,
    stopping_rule: StoppingRule,
    loss: Loss | None = None,
) -> list[TrainingResult]:
    """Train each of `networks` on the data of its loop. Several need a mini-batch trainer, and one structure."""
    trainer, monitors = TRAINERS[options.trainer], []
    for loop, initial_network in zip(loops, networks, strict=True):
        network = expand_activation_parameters(initial_network, options)
        check_memory_limit(options.trainer, network.parameter_count)
        objective = loop.make_objective(network, options, loss)
        objective.constrain_signs()
        criterion = stopping_rule(objective, loop.check_data, loop.forecast_data)
        tracks_error = loss is None and (loop.record_curve or options.target_error > 0 or trainer.kind != "mini-batch")
        monitors.append(TrainingMonitor(objective, options, criterion, loop.should_prune, tracks_error))
    default_reason = StopReason.CONVERGED
    with np.errstate(all="ignore"):  # a step that overflows is rejected by its optimizer, or ends the training
        try:
            for steps in trainer.iter_steps([monitor.objective for monitor in monitors], options, loops[0].rng):
                for monitor, step in zip(monitors, steps, strict=True):
                    if not monitor.stop_reason:
                        monitor.update(step)
                if all(monitor.stop_reason for monitor in monitors):
                    break
                monitors[0].objective.check_deadline()
        except DeadlineExceededError:
            default_reason = StopReason.DEADLINE
    results = []
    for loop, initial_network, monitor in zip(loops, networks, monitors, strict=True):
        network, epoch_count = monitor.objective.network, monitor.epoch_count
        loop.cost += max(epoch_count, 1) * estimate_epoch_cost(
            options, network, loop.training_data.row_count, len(loops)
        )
        network = merge_activation_parameters(
            network.with_parameters(monitor.select_final_parameters()), initial_network
        )
        stop_reason = monitor.stop_reason or default_reason
        results.append(TrainingResult(network, epoch_count, stop_reason, tuple(monitor.error_curve)))
    return results
