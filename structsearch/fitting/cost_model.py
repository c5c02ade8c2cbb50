"""Estimates the cost of fitting a configuration, in nominal seconds, from the unit costs in `training.cost`."""

import math

from structsearch.fitting.config import WARM_START_FRACTION, CandidateConfig
from structsearch.fitting.feature_selection import make_proxy_config
from structsearch.network.network import Network, build_layered_network
from structsearch.training.cascade import POOL_OPTIONS, POOL_SIZE
from structsearch.training.cost import estimate_epoch_cost, estimate_preprocessing_cost

EXPECTED_EPOCH_FRACTION = 0.75  # of `max_epochs`, that a training with a tolerance uses
FEATURES_PER_COLUMN = 1.5  # of a selected column, besides its bins
RETRAININGS_PER_PRUNING = 1.5


def _estimate_training_cost(config: CandidateConfig, network: Network, row_count: int, stack_size: int = 1) -> float:
    stride, epoch_count = config.plan_epochs(row_count)
    subsample_cost = config.max_epochs * estimate_epoch_cost(config, network, row_count // stride) if stride else 0.0
    cost = subsample_cost + epoch_count * estimate_epoch_cost(config, network, row_count, stack_size)
    return cost * (EXPECTED_EPOCH_FRACTION if config.tolerance else 1.0)


def estimate_fit_cost(
    config: CandidateConfig, network: Network, feature_count: int, row_count: int, stack_size: int = 1
) -> float:
    """Return the expected cost of one fit.

    Args:
        config: The candidate's configuration.
        network: The largest network that the fit trains.
        feature_count: The number of features before any selection or projection.
        row_count: The number of training rows.
        stack_size: The number of such networks that are trained at once.
    """
    cost, output_count = (
        estimate_preprocessing_cost(feature_count, row_count, bool(config.component_count)),
        network.output_count,
    )
    if config.cascade:
        output_layer = build_layered_network(network.block_starts[-2], (), output_count)
        pool = build_layered_network(network.block_starts[-2], (), POOL_SIZE)
        pool_cost = estimate_epoch_cost(POOL_OPTIONS, pool, row_count) * POOL_OPTIONS.max_epochs
        unit_cost = _estimate_training_cost(config, output_layer, row_count) + pool_cost
        return cost + len(config.hidden_layer_sizes) * unit_cost
    if config.selected_column_count or 0 < config.selected_feature_count < feature_count:
        proxy_config = make_proxy_config(config, row_count)
        proxy = build_layered_network(feature_count, proxy_config.hidden_layer_sizes, output_count)
        cost += cost + _estimate_training_cost(proxy_config, proxy, row_count)
    if config.selected_column_count:
        selected_count = math.ceil(config.selected_column_count * (FEATURES_PER_COLUMN + config.bin_count))
        network = build_layered_network(
            min(network.input_count, selected_count),
            network.hidden_layer_sizes,
            output_count,
            skip_connections=config.skip_connections,
        )
    pruning_count = bool(config.initial_layer_sizes) + 2 * bool(config.target_parameter_count)
    pruning_factor = 1 + RETRAININGS_PER_PRUNING * WARM_START_FRACTION * pruning_count
    return cost + _estimate_training_cost(config, network, row_count, stack_size) * pruning_factor
