"""The unit costs of preprocessing, training and scoring, and the limits on a network's size.

Costs are computed from array sizes and never timed, so that a search plans the same on every run. They are in nominal
seconds: about what one core of a 2025 server takes. The coefficients are empirical.
"""

import math

from structsearch.errors import InputError
from structsearch.network.network import Network
from structsearch.training.options import TrainingOptions
from structsearch.training.trainers import TRAINERS
from structsearch.training.trainers.minibatch.soap import MAX_ROTATION_SIZE

FLOPS = 9e10
MAX_SECOND_ORDER_PARAMETERS = 8000
MAX_PARAMETERS = 20_000_000
BYTES_PER_CURVATURE_ENTRY = 20  # over all the copies of JᵀJ that a second-order trainer holds
MAX_PROJECTION_ROWS = 4000  # that count toward the cost of the principal components' covariance


def estimate_preprocessing_cost(feature_count: int, row_count: int, uses_projection: bool) -> float:
    """Return the cost of encoding the rows and, if `uses_projection`, of finding the principal components."""
    encoding_cost = 2e-3 + 6e-9 * feature_count * row_count + 1e-5 * feature_count
    rank = min(feature_count, row_count) if uses_projection else 0
    return encoding_cost + rank * (1e-9 * rank**2 + 4e-11 * feature_count * min(row_count, MAX_PROJECTION_ROWS))


def estimate_scoring_cost(network: Network, row_count: int) -> float:
    """Return the cost of predicting `row_count` rows and computing their errors."""
    return 5e-4 + row_count * (5e-11 * network.parameter_count + 8e-9 * network.block_starts[-1])


def estimate_epoch_cost(options: TrainingOptions, network: Network, row_count: int, stack_size: int = 1) -> float:
    """Return the cost of one epoch of `options.trainer` on `row_count` rows, for one of `stack_size` networks."""
    parameter_count, output_count = network.parameter_count, network.output_count
    node_count, block_count = network.block_starts[-1], len(network.blocks)
    propagation_cost = row_count * (6 * parameter_count / FLOPS + 1.5e-9 * node_count)
    trainer = TRAINERS[options.trainer]
    if trainer.kind == "second-order":
        jacobian_cost = row_count * output_count * (parameter_count**2 / FLOPS + 1e-9 * parameter_count)
        factorization_cost = 1.6 * parameter_count**3 / FLOPS
        copying_cost = 4e-9 * parameter_count**2
        call_overhead = 3e-5 * block_count * (1 + output_count)
        return propagation_cost + jacobian_cost + factorization_cost + copying_cost + call_overhead
    if trainer.is_coordinate_wise:
        updated_node_count = output_count + sum(network.hidden_layer_sizes[1:]) + 2
        return parameter_count * (2e-5 * block_count + 4e-9 * row_count * updated_node_count)
    if trainer.kind == "full-batch":
        return trainer.gradients_per_epoch * (propagation_cost + 3e-5 * block_count)
    return _estimate_minibatch_epoch_cost(options, network, row_count, stack_size)


def _estimate_minibatch_epoch_cost(
    options: TrainingOptions, network: Network, row_count: int, stack_size: int
) -> float:
    """Pruned weights are still multiplied, except in an embedding. The networks of a stack share the overhead."""
    row_cost, step_cost, overhead = 1.5e-9 * network.input_count, 0.0, 2.5e-5
    for index, block in enumerate(network.blocks):
        if index == 0 and block.activation == "linear" and block.mask is not None:
            row_cost += 4e-10 * len(block.sources) + 2e-10 * int(block.mask.sum())
            overhead += 2e-5
            continue
        row_cost += (
            7 * block.weights.size / FLOPS + (3.5e-9 if block.activation == "tanh" else 1.2e-9) * block.unit_count
        )
        step_cost += 2e-9 * block.weights.size
        overhead += 1.2e-5
        if options.trainer == "soap":
            rotation_sizes = [size for size in block.weights.shape if 1 < size <= MAX_ROTATION_SIZE]
            step_cost += sum(5 * block.weights.size * size + 0.6 * size**3 for size in rotation_sizes) / FLOPS + 4e-6
            overhead += 1e-5
    return row_count * row_cost + (step_cost + overhead / stack_size) * math.ceil(row_count / options.batch_size)


def check_memory_limit(trainer: str, parameter_count: int) -> None:
    """Raise InputError, before anything is allocated, if `parameter_count` is too large for `trainer`."""
    if TRAINERS[trainer].kind == "second-order" and parameter_count > MAX_SECOND_ORDER_PARAMETERS:
        gibibytes = BYTES_PER_CURVATURE_ENTRY * parameter_count**2 / 2**30
        raise InputError(
            f"The trainer '{trainer}' would need {gibibytes:,.1f} GiB of memory for {parameter_count:,} weights; "
            f"its limit is {MAX_SECOND_ORDER_PARAMETERS:,} weights. Use --trainer adam, or fewer hidden units."
        )
    if parameter_count > MAX_PARAMETERS:
        raise InputError(
            f"A network of {parameter_count:,} weights exceeds the limit of {MAX_PARAMETERS:,}. Use fewer units."
        )
