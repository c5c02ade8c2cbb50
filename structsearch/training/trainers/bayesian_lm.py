"""Levenberg-Marquardt with MacKay's evidence regularization.

The weights are divided into groups g, each with a Gaussian prior of precision α_g. The noise has precision β, which is
1 for classification. With the weight decay λ_g = α_g / β and A = JᵀJ + Λ, every few epochs:

    γ_g = n_g − λ_g · trace_g(A⁻¹)     the group's effective number of parameters
    α_g = γ_g / ‖w_g‖²                 β = (N − Σγ) / ‖r‖²

With automatic relevance determination each input has its own group, so the weights of an irrelevant input decay to 0.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from structsearch.array_types import FloatArray, IndexArray
from structsearch.network.network import Network
from structsearch.training.objective import Objective
from structsearch.training.options import TrainingOptions
from structsearch.training.trainers.base import Step
from structsearch.training.trainers.lm import factorize_cholesky, iter_damped_steps

ESTIMATION_INTERVAL_EPOCHS = 3  # an estimate costs two factorizations
MAX_DECAY_RATIO = 5.0  # between successive estimates, which are inaccurate far from a minimum


def assign_weight_groups(network: Network, use_ard: bool) -> IndexArray:
    """Return each parameter's group index.

    A block has groups for its biases (0), its weights from units (1) and its weights from inputs (2). With `use_ard`,
    a hidden block has one for each input (3 + the input's index) instead of the last.
    """
    block_indices, _, source_nodes = network.map_parameters()
    is_from_input = (source_nodes >= 0) & (source_nodes < network.input_count)
    is_per_input = use_ard & (block_indices < len(network.blocks) - 1)
    local_groups = np.where(is_from_input, np.where(is_per_input, 3 + source_nodes, 2), source_nodes >= 0)
    return np.unique(block_indices * (network.input_count + 3) + local_groups, return_inverse=True)[1]


class EvidenceRegularizer:
    """Re-estimates each group's weight decay during training. `options.weight_decay` multiplies the estimates."""

    def __init__(self, objective: Objective, options: TrainingOptions) -> None:
        self.group_indices = assign_weight_groups(objective.network, options.use_ard)
        self.group_sizes = np.bincount(self.group_indices)
        self.observation_count = objective.data.observation_count
        self.is_likelihood = objective.loss.is_likelihood
        self.decay_multiplier, self.warm_start = options.weight_decay or 1.0, options.warm_start
        self.interval_epochs = ESTIMATION_INTERVAL_EPOCHS if objective.network.hidden_layer_sizes else 1
        self.group_decays = np.ones(len(self.group_sizes))

    def __call__(self, epoch: int, parameters: FloatArray, loss: float, curvature: FloatArray) -> FloatArray:
        """Return each parameter's weight decay for `epoch`."""
        if epoch == 0:
            noise_variance = 0.1 if self.is_likelihood else min(2 * loss / self.observation_count, 0.05)
            self.group_decays *= self.decay_multiplier * max(noise_variance, 1e-12)
            if self.warm_start:
                self._infer_decays_from_weights(parameters, loss, curvature)
        elif epoch % self.interval_epochs == 0:
            self._update_decays(parameters, loss, curvature)
        return self.group_decays[self.group_indices]

    def _compute_squared_norms(self, parameters: FloatArray) -> FloatArray:
        """Return ‖w_g‖², plus a constant that keeps α_g finite."""
        return np.bincount(self.group_indices, parameters**2) + 0.001

    def _infer_decays_from_weights(self, parameters: FloatArray, loss: float, curvature: FloatArray) -> None:
        """Recover the decays under which `parameters` were trained. Weak initial decays would undo their effect."""
        noise_variance = 1.0 if self.is_likelihood else 2 * loss / self.observation_count
        squared_norms = self._compute_squared_norms(parameters)
        self.group_decays = self.decay_multiplier * noise_variance * 0.3 * self.group_sizes / squared_norms
        self._update_decays(parameters, loss, curvature)

    def _update_decays(self, parameters: FloatArray, loss: float, curvature: FloatArray) -> None:
        decays = self.group_decays[self.group_indices]
        factor = factorize_cholesky(curvature, decays)
        if factor is None:
            decays = decays + 1e-6 * curvature.diagonal()
            factor = factorize_cholesky(curvature, decays)
        if factor is None:
            return
        inverse_factor = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
        inverse_diagonal = np.einsum("ij,ij->j", inverse_factor, inverse_factor)
        effective_counts = np.bincount(self.group_indices, np.clip(1 - decays * inverse_diagonal, 0, 1))
        degrees_of_freedom = max(self.observation_count - effective_counts.sum(), 0.1 * self.observation_count)
        noise_variance = 1.0 if self.is_likelihood else 2 * loss / degrees_of_freedom
        precisions = (effective_counts + 0.1) / self._compute_squared_norms(parameters)
        self.group_decays = np.clip(
            self.decay_multiplier * precisions * noise_variance,
            self.group_decays / MAX_DECAY_RATIO,
            self.group_decays * MAX_DECAY_RATIO,
        )


def run_bayesian_lm(
    objective: Objective, parameters: FloatArray, options: TrainingOptions, rng: np.random.Generator
) -> Iterator[Step]:
    return iter_damped_steps(objective, parameters, EvidenceRegularizer(objective, options))
