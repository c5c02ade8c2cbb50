"""The hyperparameters of one training run."""

from dataclasses import dataclass

DEFAULT_MINIBATCH_LEARNING_RATE = 0.01
MAX_NARROW_LAYER_SIZE = 32
NARROW_NETWORK_LEARNING_RATE = 0.03


def choose_minibatch_learning_rate(hidden_layer_sizes: tuple[int, ...]) -> float | None:
    """Return a higher rate for narrow layers, which need larger weights; None (the trainer's default) for wide ones."""
    return NARROW_NETWORK_LEARNING_RATE if max(hidden_layer_sizes, default=0) <= MAX_NARROW_LAYER_SIZE else None


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    trainer: str = "bayes"
    initializer: str = "small"
    activation: str = "tanh"
    loss: str | None = None  # None: squared for regression, cross-entropy for classification
    stopping_rule: str = "train"
    max_epochs: int = 100
    target_error: float = 0.0  # the training RMS error, on the scaled targets, at which to stop
    tolerance: float = 0.0  # stop when five epochs together lower the objective by less than this fraction
    learning_rate: float | None = None  # None: the trainer's default
    weight_decay: float | None = None  # None: the trainer's default
    use_ard: bool = True  # `bayes`: automatic relevance determination, a weight decay for each input
    warm_start: bool = False  # the network is already trained, so a trainer may derive its state from the weights
    batch_size: int = 128
    dropout: float = 0.0  # the probability, for relu units
    input_noise: float = 0.0  # mini-batch: the standard deviation of the noise added to the inputs
    input_dropout: float = 0.0  # mini-batch: the probability that an input is set to zero
    group_lasso: float = 0.0  # mini-batch: the penalty on the norm of each input's weights
    lasso: float = 0.0  # mini-batch: the penalty on the absolute value of each parameter
    cool_down_fraction: float = 0.95  # mini-batch: the last part of the training, in which the rate falls to zero
    gradual_pruning_target: int = 0  # mini-batch: set weights to zero until this many parameters are left; 0 for none
    momentum: float = 0.9  # the sum of the coefficients of all past updates
    temperature: float = 1.0  # hidden units compute f(x / temperature)
    initial_damping: float | None = None  # Levenberg-Marquardt's μ; None: proportional to the row count
    damping_factor: float = 4.0  # Levenberg-Marquardt's θ
    damping_exponent: float = 0.5  # `lm-variable`: α in the factor 2^(k − α)·θ of the k-th attempt
