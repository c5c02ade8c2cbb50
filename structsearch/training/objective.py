"""The loss of one network structure on some rows, as a function of the parameters: an optimizer's only interface."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.cancellation import raise_if_cancelled
from structsearch.metrics import compute_probabilities, compute_rms
from structsearch.network.monotonicity import Bounds, compute_parameter_bounds
from structsearch.network.network import Network
from structsearch.network.propagation import Propagator, compute_outputs
from structsearch.training.gauss_newton import Accumulator, make_accumulator
from structsearch.training.losses import Loss


class DeadlineExceededError(Exception):
    """The deadline passed in the middle of an epoch. `TrainingLoop` catches this."""


@dataclass(frozen=True, eq=False)
class TrainingData:
    inputs: FloatArray  # (inputs, rows)
    targets: FloatArray  # (outputs, rows): scaled values, or class probabilities; two classes have one output
    is_classification: bool = False
    cell_weights: FloatArray | None = None  # (outputs or 1, rows), with mean 1; 0 where the target is missing
    input_signs: FloatArray | None = None  # (inputs,): see `network.monotonicity`; None without constraints
    default_loss: str | None = None  # where the options name none; None for the task's own

    @classmethod
    def from_partial_targets(cls, inputs: FloatArray, targets: FloatArray, is_classification: bool) -> TrainingData:
        """Give each NaN in `targets` a weight of zero."""
        is_missing = np.isnan(targets)
        if not is_missing.any():
            return cls(inputs, targets, is_classification)
        cell_weights = ~is_missing / max(1 - is_missing.mean(), 1e-12)
        return cls(inputs, np.where(is_missing, 0.0, targets), is_classification, cell_weights)

    def with_weights(self, weights: FloatArray | None) -> TrainingData:
        """Return the data with its cell weights multiplied by `weights`, (outputs or 1, rows)."""
        if weights is None:
            return self
        cell_weights = weights if self.cell_weights is None else weights * self.cell_weights
        return replace(self, cell_weights=cell_weights / max(float(cell_weights.mean()), 1e-300))

    def take(self, row_indices: IndexArray | slice) -> TrainingData:
        cell_weights = None if self.cell_weights is None else self.cell_weights[:, row_indices]
        inputs, targets = (np.ascontiguousarray(array[:, row_indices]) for array in (self.inputs, self.targets))
        return replace(self, inputs=inputs, targets=targets, cell_weights=cell_weights)

    def with_frozen_units(self, nodes: FloatArray) -> TrainingData:
        """Return the data whose inputs are `nodes`: its own inputs, then units that were trained as outputs."""
        if self.input_signs is None:
            return replace(self, inputs=nodes)
        unit_signs = np.ones(len(nodes) - len(self.inputs))
        return replace(self, inputs=nodes, input_signs=np.append(self.input_signs, unit_signs))

    @property
    def observation_count(self) -> int:
        """The number of target cells with a weight above zero."""
        if self.cell_weights is None:
            return self.targets.size
        return int(np.count_nonzero(np.broadcast_to(self.cell_weights, self.targets.shape)))

    @property
    def row_count(self) -> int:
        return self.inputs.shape[1]

    def compute_residuals(self, outputs: FloatArray) -> FloatArray:
        """Return each residual times the square root of its cell weight, so that their RMS is the weighted error."""
        residuals = (compute_probabilities(outputs, axis=0) if self.is_classification else outputs) - self.targets
        return residuals if self.cell_weights is None else residuals * np.sqrt(self.cell_weights)

    def compute_error(self, network: Network) -> float:
        """Return the RMS error of the predicted values or probabilities."""
        return compute_rms(self.compute_residuals(compute_outputs(network, self.inputs)))


class Objective:
    """Computes in float32, which is twice as fast, until an optimizer calls `switch_to_float64`."""

    def __init__(self, network: Network, data: TrainingData, loss: Loss, deadline: float = math.inf) -> None:
        self.network, self.data, self.loss, self.deadline = network, data, loss, deadline
        self.propagator = Propagator(network)
        self.bounds: Bounds | None = None
        self._set_dtype(np.float32)

    def constrain_signs(self) -> None:
        """Apply the data's `input_signs`. From now on, parameters are evaluated at their projection onto `bounds`."""
        if self.data.input_signs is not None:
            self.bounds = compute_parameter_bounds(self.network, self.data.input_signs)
            self.network = self.network.with_parameters(self.project_parameters(self.network.flatten_parameters()))

    def project_parameters(self, parameters: FloatArray) -> FloatArray:
        return parameters if self.bounds is None else parameters.clip(*self.bounds)

    def _find_active_bounds(self, parameters: FloatArray, gradient: FloatArray) -> IndexArray:
        """Return the indices of the parameters that are at a bound, and that a descent step would move beyond it."""
        if self.bounds is None:
            return np.arange(0)
        lower, upper = self.bounds
        return np.flatnonzero(((parameters <= lower) & (gradient > 0)) | ((parameters >= upper) & (gradient < 0)))

    def _set_dtype(self, dtype: type) -> None:
        self.dtype = dtype
        self._targets: FloatArray = self.data.targets.astype(dtype)
        cell_weights = self.data.cell_weights
        self._cell_weights: FloatArray | None = None if cell_weights is None else cell_weights.astype(dtype)
        self.weighted_loss = self.loss.with_weights(self._cell_weights)
        self._nodes: FloatArray | None = None
        self._cached_parameters: FloatArray | None = None
        self._accumulator: Accumulator | None = None  # reused, since new memory costs a page fault for every page

    def switch_to_float64(self) -> bool:
        """Compute in float64 from now on. Return False if the precision was float64 already."""
        is_float32 = self.dtype is np.float32
        if is_float32:
            self._set_dtype(np.float64)
        return is_float32

    def _get_loss(self, row_indices: IndexArray | slice) -> Loss:
        return self.loss if self._cell_weights is None else self.loss.with_weights(self._cell_weights[:, row_indices])

    def check_deadline(self) -> None:
        raise_if_cancelled()
        if time.time() > self.deadline:
            raise DeadlineExceededError

    def _compute_nodes(self, parameters: FloatArray) -> FloatArray:
        """Return every node's values. The last pass is cached: optimizers differentiate where they just evaluated."""
        if self._nodes is None:
            self._nodes = self.propagator.allocate_nodes(self.data.inputs, self.dtype)
        if self._cached_parameters is None or not np.array_equal(self._cached_parameters, parameters):
            self._cached_parameters = parameters.copy()
            self._layers = self.network.unpack(self.project_parameters(parameters).astype(self.dtype))
            self.propagator.forward(self._layers, self._nodes)
        return self._nodes

    def compute_outputs(self, parameters: FloatArray) -> FloatArray:
        return self._compute_nodes(parameters)[-self.network.output_count :]

    def compute_loss(self, parameters: FloatArray) -> float:
        """Return the loss, summed over the rows."""
        return self.weighted_loss.compute_value(self.compute_outputs(parameters), self._targets)

    def compute_error(self, parameters: FloatArray) -> float:
        """Return the RMS error of the predicted values or probabilities."""
        return compute_rms(self.data.compute_residuals(self.compute_outputs(parameters)))

    def compute_gradient(self, parameters: FloatArray) -> FloatArray:
        """Return the gradient of `compute_loss`, as float64."""
        nodes = self._compute_nodes(parameters)
        seed = self.weighted_loss.compute_gradient(nodes[-self.network.output_count :], self._targets)
        deltas = self.propagator.backward(self._layers, nodes, seed)
        gradient = self.propagator.compute_gradient(nodes, deltas).astype(np.float64)
        gradient[self._find_active_bounds(parameters, gradient)] = 0
        return gradient

    def compute_normal_equations(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return JᵀJ in Fortran order, of which only the lower triangle is valid, and the gradient Jᵀr.

        The next call may overwrite JᵀJ.
        """
        nodes, row_count = self._compute_nodes(parameters), self.data.row_count
        accumulator = self._accumulator = self._accumulator or make_accumulator(self.propagator, row_count, self.dtype)
        accumulator.clear()
        chunk_size = math.ceil(row_count / math.ceil(row_count / accumulator.max_chunk_rows))
        for start in range(0, row_count, chunk_size):
            self.check_deadline()
            chunk = slice(start, start + chunk_size)
            chunk_nodes = np.ascontiguousarray(nodes[:, chunk])
            outputs = chunk_nodes[-self.network.output_count :]
            factor_deltas = (
                (self.propagator.backward(self._layers, chunk_nodes, seed), residuals)
                for seed, residuals in self._get_loss(chunk).iter_factors(outputs, self._targets[:, chunk])
            )
            accumulator.add_chunk(chunk_nodes, factor_deltas)
        curvature, gradient = accumulator.assemble_equations()
        active = self._find_active_bounds(parameters, gradient)
        curvature[active] = curvature[:, active] = gradient[active] = 0
        return curvature, gradient
