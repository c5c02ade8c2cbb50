"""The mini-batch loop: shuffled batches, dropout, input noise, penalties and the schedule of the learning rate."""

import math
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.training.objective import Objective
from structsearch.training.options import DEFAULT_MINIBATCH_LEARNING_RATE, TrainingOptions
from structsearch.training.trainers.base import Step
from structsearch.training.trainers.minibatch.adam import Adam
from structsearch.training.trainers.minibatch.gradual_pruning import GradualPruner
from structsearch.training.trainers.minibatch.stack import NetworkStack

DEFAULT_WEIGHT_DECAY = 0.01
WARM_UP_FRACTION = 0.05  # of the training, in which the learning rate rises

type RandomSource = Callable[[FloatArray], FloatArray]  # gives random values in the shape of its argument


def _make_random_source(pool: FloatArray, rng: np.random.Generator) -> RandomSource:
    """Return random windows of `pool`, since drawing new values would cost as much as the forward pass."""

    def draw_window(like: FloatArray) -> FloatArray:
        start = int(rng.random() * (len(pool) - like.size))
        return pool[start : start + like.size].reshape(like.shape)

    return draw_window


def _make_dropout_source(rate: float, cell_count: int, rng: np.random.Generator) -> RandomSource | None:
    if not rate:
        return None
    return _make_random_source((rng.random(2 * cell_count + 999, np.float32) >= rate) / np.float32(1 - rate), rng)


class _BatchLoader:
    """Gives each network a batch of its own training rows, with input dropout and noise."""

    def __init__(self, objectives: Sequence[Objective], options: TrainingOptions, rng: np.random.Generator) -> None:
        datasets = [objective.data for objective in objectives]
        self._rng, self._loss = rng, objectives[0].loss
        self._inputs = [np.ascontiguousarray(data.inputs.T, np.float32) for data in datasets]
        self._targets = np.hstack([data.targets for data in datasets], dtype=np.float32)
        self._cell_weights = None
        if any(data.cell_weights is not None for data in datasets):
            weights = [np.ones_like(data.targets) * (1 if (w := data.cell_weights) is None else w) for data in datasets]
            self._cell_weights = np.hstack(weights, dtype=np.float32)
        row_counts = np.array([data.row_count for data in datasets])
        self._offsets = (np.cumsum(row_counts) - row_counts)[:, None]
        self.batch_count = max(1, round(row_counts.mean() / options.batch_size))
        self.batch_size = math.ceil(row_counts.mean() / self.batch_count)
        self._batch = np.empty((len(datasets), self.batch_size, self._inputs[0].shape[1]), np.float32)
        self._draw_input_mask = _make_dropout_source(options.input_dropout, self._batch.size, rng)
        self._draw_noise = None
        if options.input_noise:
            noise = options.input_noise * rng.standard_normal(2 * self._batch.size + 999, np.float32)
            self._draw_noise = _make_random_source(noise, rng)

    def shuffle_rows(self) -> IndexArray:
        """Return the row indices of one epoch, as (batches, networks, rows)."""
        shape = self.batch_count, self.batch_size
        return np.stack([np.resize(self._rng.permutation(len(inputs)), shape) for inputs in self._inputs], axis=1)

    def load_inputs(self, row_indices: IndexArray) -> FloatArray:
        batch = self._batch
        for inputs, indices, part in zip(self._inputs, row_indices, batch, strict=True):
            inputs.take(indices, axis=0, out=part, mode="clip")  # the default mode would buffer `out`
        if self._draw_input_mask:
            batch *= self._draw_input_mask(batch)
        if self._draw_noise:
            batch += self._draw_noise(batch)
        return batch

    def compute_output_gradient(self, outputs: FloatArray, row_indices: IndexArray) -> FloatArray:
        """Return the gradient of each network's mean loss by `outputs`, which is (networks, outputs, rows)."""
        columns = row_indices + self._offsets
        gradient = self._loss.compute_gradient(outputs.swapaxes(0, 1), self._targets.take(columns, axis=1))
        gradient *= 1 / self.batch_size
        if self._cell_weights is not None:
            gradient *= self._cell_weights.take(columns, axis=1)
        return gradient.swapaxes(0, 1)


def _apply_group_lasso(matrices: FloatArray, amount: float) -> None:
    """Lower the root mean square of each source's weights by `amount`."""
    weights = matrices[..., :-1]
    norms = np.sqrt(np.einsum("...us,...us->...s", weights, weights) / weights.shape[-2])
    weights *= np.maximum(1 - amount / (norms + 1e-12), 1e-3)[..., None, :]


def descend(
    objectives: Sequence[Objective],
    options: TrainingOptions,
    rng: np.random.Generator,
    make_optimizer: Callable[[NetworkStack], Adam],
) -> Iterator[list[Step]]:
    """Train one network for each objective, and yield their steps after each epoch.

    Under a deadline the schedule follows the clock if that runs ahead, so the learning rate still ends at zero.
    """
    network, deadline = objectives[0].network, objectives[0].deadline
    loader = _BatchLoader(objectives, options, rng)
    parameters = np.array([objective.network.flatten_parameters() for objective in objectives])
    stack = NetworkStack(network, parameters, loader.batch_size)
    optimizer = make_optimizer(stack)
    network_bounds = [objective.bounds for objective in objectives if objective.bounds]
    bounds = [stack.restack(np.array(side)) for side in zip(*network_bounds, strict=True)]
    is_pruned = 0 < options.gradual_pruning_target < network.parameter_count
    pruner = GradualPruner(stack, network, options.gradual_pruning_target) if is_pruned else None
    is_relu = {block.activation for block in network.blocks} == {"relu", "linear"}
    cell_count = len(objectives) * loader.batch_size * max(network.hidden_layer_sizes, default=0)
    draw_dropout_mask = _make_dropout_source(options.dropout * is_relu, cell_count, rng)
    first_dense_matrices = next((matrices for matrices in stack.split(stack.parameters) if matrices.ndim == 3), None)
    group_lasso = options.group_lasso / math.sqrt(loader.batch_count)  # the drift that gradient noise alone would give
    weight_decay = DEFAULT_WEIGHT_DECAY if options.weight_decay is None else options.weight_decay
    step_count, start_time = options.max_epochs * loader.batch_count, time.time()
    for epoch in range(options.max_epochs):
        for step_index, row_indices in enumerate(loader.shuffle_rows(), epoch * loader.batch_count):
            outputs = stack.forward(loader.load_inputs(row_indices), draw_dropout_mask)
            stack.backward(loader.compute_output_gradient(outputs, row_indices))
            progress = max((step_index + 0.5) / step_count, (time.time() - start_time) / (deadline - start_time))
            schedule = max(0.0, min(progress / WARM_UP_FRACTION, 1.0, (1 - progress) / options.cool_down_fraction))
            learning_rate = (options.learning_rate or DEFAULT_MINIBATCH_LEARNING_RATE) * schedule
            if pruner:
                pruner.update(progress)
            stack.parameters *= 1 - learning_rate * weight_decay
            stack.parameters -= optimizer.compute_step(learning_rate)
            if options.lasso:
                threshold = learning_rate * options.lasso
                stack.parameters -= stack.parameters.clip(-threshold, threshold)
            if group_lasso and first_dense_matrices is not None:
                _apply_group_lasso(first_dense_matrices, learning_rate * group_lasso)
            if bounds:
                stack.parameters.clip(*bounds, out=stack.parameters)
            if stack.mask is not None:
                stack.parameters *= stack.mask
            if progress >= 1:
                break
        yield list(map(Step, stack.unstack(stack.parameters)))
