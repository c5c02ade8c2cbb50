"""Trains the network of one configuration on the training rows of one split."""

import math
import operator
from dataclasses import dataclass, replace

import numpy as np

from structsearch.array_types import IndexArray
from structsearch.data.dataset import Dataset
from structsearch.data.splits import Split
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.preprocessing import Preprocessor, fit_preprocessor
from structsearch.model.predictor import Predictor
from structsearch.network.embedding import build_embedded_network, build_embedding, randomize_embedding
from structsearch.network.monotonicity import assign_initial_signs
from structsearch.network.network import Network, build_layered_network
from structsearch.network.propagation import compute_node_values
from structsearch.network.transforms import remove_zero_weights
from structsearch.training.cascade import iter_cascades
from structsearch.training.cost import estimate_preprocessing_cost
from structsearch.training.initializers.random import compute_initial_stds
from structsearch.training.least_squares import solve_ridge
from structsearch.training.loop import TrainingLoop, TrainingResult
from structsearch.training.response_surface import fit_response_surface
from structsearch.training.stopping import VALIDATED_STOPPING_RULES
from structsearch.training.unit_pruning import prune_units_to
from structsearch.training.weight_pruning import prune_weights

PRUNING_KEEP_FRACTION = 0.7  # of the parameters, in one round of weight pruning
SKIP_CONNECTION_RIDGE = 0.01  # for each row
EARLY_STOPPED_EPOCH_DIVISOR = 4


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A network with the preprocessing under which it was trained, so that training can continue."""

    config: CandidateConfig
    preprocessor: Preprocessor
    network: Network


class CandidateFitter:
    """Holds the preprocessed training rows, on which it trains one network or a sequence of them.

    Args:
        config: The candidate's configuration.
        dataset: The rows that `split` indexes.
        split: Its training rows are trained on; the others serve only early stopping and trial pruning.
        rng: The source of all random choices.
        deadline: The value of `time.time()` at which training ends.
        preprocessor: One to reuse instead of fitting a new one.
        pruning_threshold: The check error, on the scaled targets, above which training is abandoned.
    """

    def __init__(
        self,
        config: CandidateConfig,
        dataset: Dataset,
        split: Split,
        rng: np.random.Generator,
        deadline: float = math.inf,
        *,
        preprocessor: Preprocessor | None = None,
        pruning_threshold: float = math.inf,
    ) -> None:
        self.config, self.dataset, self.split = config, dataset, split
        row_indices = split.training_indices
        self.preprocessor = (
            preprocessor.refit(dataset, row_indices) if preprocessor else fit_preprocessor(config, dataset, row_indices)
        )
        training_data = self.preprocessor.make_training_data(dataset, row_indices, config.is_minibatch)
        self.loop = TrainingLoop(training_data, rng, deadline=deadline)
        self.loop.cost = estimate_preprocessing_cost(
            len(self.preprocessor.encoding), len(row_indices), bool(config.component_count)
        )
        # A transformed target has errors on another scale than the threshold.
        self.loop.pruning_threshold = math.inf if config.log_target or config.trend_columns else pruning_threshold
        if config.stopping_rule in VALIDATED_STOPPING_RULES or pruning_threshold < math.inf:
            self.loop.check_data, self.loop.forecast_data = (
                self.preprocessor.make_training_data(dataset, indices, config.is_minibatch) if len(indices) else None
                for indices in (split.check_indices, split.forecast_indices)
            )
        self.last_result: TrainingResult | None = None

    def train(self, network: Network, config: CandidateConfig) -> Network:
        """Train `network` from its present weights."""
        training_data = self.loop.training_data
        stride, epoch_count = config.plan_epochs(training_data.row_count)
        if stride:
            with self.loop.use_data(training_data.take(slice(None, None, stride))) as subsample_loop:
                network = subsample_loop.train(network, config).network
        config = replace(config, max_epochs=epoch_count, warm_start=config.warm_start or bool(stride))
        self.last_result = self.loop.train(network, config)
        return self.last_result.network

    def initialize_network(self, hidden_layer_sizes: tuple[int, ...]) -> Network:
        """Return an untrained network. Skip connections start from the linear fit, where that is cheap."""
        config, data = self.config, self.loop.training_data
        if config.embedding_size and (ramp_groups := self.preprocessor.encoding.find_ramp_groups()):
            return self._initialize_embedded_network(hidden_layer_sizes, ramp_groups)
        network = build_layered_network(
            len(data.inputs),
            hidden_layer_sizes,
            len(data.targets),
            config.activation,
            skip_connections=config.skip_connections,
        )
        network = self.loop.initialize(network, config)
        if not (config.skip_connections and hidden_layer_sizes) or data.is_classification or config.is_minibatch:
            return network
        *hidden_blocks, output_block = network.blocks
        weights, penalty = output_block.weights.copy(), SKIP_CONNECTION_RIDGE * data.row_count
        weights[:, : len(data.inputs)] = solve_ridge(data.inputs, data.targets, penalty, data.cell_weights)
        return Network(network.input_count, (*hidden_blocks, replace(output_block, weights=weights)))

    def _initialize_embedded_network(
        self, hidden_layer_sizes: tuple[int, ...], ramp_groups: list[IndexArray]
    ) -> Network:
        config, data, rng = self.config, self.loop.training_data, self.loop.rng
        embedding = build_embedding(ramp_groups, config.embedding_size)
        network = build_embedded_network(
            embedding, len(data.inputs), hidden_layer_sizes, len(data.targets), config.activation
        )
        network = network.with_parameters(rng.standard_normal(network.parameter_count) * compute_initial_stds(network))
        return replace(
            network, blocks=(randomize_embedding(embedding, config.embedding_frequency, rng), *network.blocks[1:])
        )

    def prepare_network(self, checkpoint: Checkpoint | None = None) -> Network:
        """Return the network to train: a new one, or that of `checkpoint` cut to the configuration's layer sizes."""
        config = self.config
        if checkpoint is None:
            layer_sizes = config.initial_layer_sizes or config.hidden_layer_sizes
            network, input_signs = self.initialize_network(layer_sizes), self.loop.training_data.input_signs
            if input_signs is not None and config.is_minibatch and len(layer_sizes) > 1:
                return assign_initial_signs(network, input_signs)
            return network
        if self._has_excess_units(checkpoint.network):
            return prune_units_to(checkpoint.network, self.loop.training_data.inputs, config.hidden_layer_sizes)
        return checkpoint.network

    def fit_network(self, checkpoint: Checkpoint | None = None) -> Network:
        """Train the configuration's network, from new weights or from `checkpoint`, and prune it as configured."""
        config = self.config
        if config.response_surface:
            return fit_response_surface(self.loop.training_data, config.response_surface).network
        if not config.cascade:
            return self.prune_network(self.train(self.prepare_network(checkpoint), config))
        if checkpoint:
            return self._retrain_cascade_output(checkpoint.network)
        return next(
            network
            for network in iter_cascades(self.loop, config, config.activation)
            if network.hidden_layer_sizes == config.hidden_layer_sizes or self.loop.is_past_deadline
        )

    def _has_excess_units(self, network: Network) -> bool:
        sizes, target_sizes = network.hidden_layer_sizes, self.config.hidden_layer_sizes
        return len(sizes) == len(target_sizes) and any(map(operator.gt, sizes, target_sizes, strict=True))

    def prune_network(self, network: Network) -> Network:
        """Prune a trained network to the configuration's size, in steps that are each followed by retraining."""
        config = self.config
        while self._has_excess_units(network):
            size_pairs = zip(network.hidden_layer_sizes, config.hidden_layer_sizes, strict=True)
            halfway_sizes = tuple(target + (current - target) // 2 for current, target in size_pairs)
            network = prune_units_to(network, self.loop.training_data.inputs, halfway_sizes)
            network = self.train(network, config.shorten_for_warm_start())
        while 0 < config.target_parameter_count < network.parameter_count:
            previous_count = network.parameter_count
            next_count = max(config.target_parameter_count, int(PRUNING_KEEP_FRACTION * previous_count))
            network = self.prune_weights(network, next_count)
            if network.parameter_count == previous_count:
                break
        return remove_zero_weights(network) if 0 < config.gradual_pruning_target < network.parameter_count else network

    def prune_weights(self, network: Network, parameter_count: int) -> Network:
        """Prune `network` to `parameter_count` parameters, and retrain it."""
        objective = self.loop.make_objective(network, self.config)
        objective.deadline = math.inf
        return self.train(prune_weights(objective, parameter_count), self.config.shorten_for_warm_start())

    def _retrain_cascade_output(self, network: Network) -> Network:
        """A cascade's hidden units are frozen."""
        data, (*frozen_blocks, output_block) = self.loop.training_data, network.blocks
        frozen_values = compute_node_values(network, data.inputs)[: network.block_starts[-2]]
        with self.loop.use_data(data.with_frozen_units(frozen_values)) as output_loop:
            output_layer = output_loop.train(Network(len(frozen_values), (output_block,)), self.config).network
        return Network(network.input_count, (*frozen_blocks, *output_layer.blocks))

    def make_checkpoint(self, network: Network, config: CandidateConfig) -> Checkpoint:
        """A network that was stopped early gets few further epochs, since a refit has no validation rows."""
        max_epochs = config.max_epochs
        if config.stopping_rule in VALIDATED_STOPPING_RULES and self.last_result:
            max_epochs = max(1, self.last_result.epoch_count // EARLY_STOPPED_EPOCH_DIVISOR)
        return Checkpoint(replace(config, max_epochs=max_epochs), self.preprocessor, network)

    def make_predictor(self, network: Network, config: CandidateConfig | None = None) -> Predictor:
        return self.preprocessor.make_predictor(
            config or self.config, network, self.dataset, self.split.training_indices
        )
