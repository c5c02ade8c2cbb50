"""The configuration of a candidate: plain data from which it can be trained on any rows."""

import math
from dataclasses import dataclass, replace

import numpy as np

from structsearch.stored_keys import SerializedDict, from_stored_dict, to_stored_dict
from structsearch.training.options import DEFAULT_MINIBATCH_LEARNING_RATE, TrainingOptions

WARM_START_FRACTION = 0.3  # of a configuration's epochs, for a network that is already trained
REFIT_RATE_FACTOR = 0.4  # on a mini-batch learning rate, so that training on more rows keeps what was learned
STUDENT_REFIT_FRACTION = 0.5  # of a student's epochs
FINISHING_EPOCHS = 3  # on all rows, after training on a subsample

CONFIG_KEYS = {
    "trainer": "trainer",
    "initializer": "init",
    "activation": "activation",
    "loss": "loss",
    "stopping_rule": "stop",
    "max_epochs": "epochs",
    "target_error": "goal",
    "tolerance": "patience",
    "learning_rate": "rate",
    "weight_decay": "decay",
    "use_ard": "relevance",
    "warm_start": "warm",
    "batch_size": "batch",
    "dropout": "dropout",
    "input_noise": "noise",
    "input_dropout": "masking",
    "group_lasso": "sparsity",
    "lasso": "lasso",
    "cool_down_fraction": "cool_down_fraction",
    "gradual_pruning_target": "gradual_pruning_target",
    "momentum": "momentum",
    "temperature": "temperature",
    "initial_damping": "damping",
    "damping_factor": "theta",
    "damping_exponent": "alpha",
    "hidden_layer_sizes": "hidden",
    "skip_connections": "direct",
    "cascade": "cascade",
    "response_surface": "response_surface",
    "encoding": "encoding",
    "bin_count": "bins",
    "embedding_size": "embedding_size",
    "embedding_frequency": "embedding_frequency",
    "columns": "columns",
    "trend_columns": "carried",
    "component_count": "components",
    "whiten": "whiten",
    "log_target": "log_target",
    "selected_column_count": "inputs",
    "selected_feature_count": "features",
    "initial_layer_sizes": "origin",
    "target_parameter_count": "keep",
    "max_samples_seen": "visits",
}


@dataclass(frozen=True, kw_only=True)
class CandidateConfig(TrainingOptions):
    hidden_layer_sizes: tuple[int, ...] = ()
    skip_connections: bool = False  # from the inputs to the outputs
    cascade: bool = False
    response_surface: str = ""  # "full", "reduced" or "ridge" for a quadratic, which is solved without the trainer
    encoding: str = "standard"
    bin_count: int = 0  # for each column, in the piecewise-linear encoding
    embedding_size: int = 0  # learned functions of each binned column; 0 to read the bins themselves
    embedding_frequency: float = 0.0  # of their initial random shapes; see `network.embedding`
    columns: tuple[int, ...] | None = None  # that the network may read; None for all
    trend_columns: tuple[int, ...] = ()  # enter linearly, and so extrapolate beyond their range
    component_count: int = 0  # train on this many principal components of the features; 0 for the features
    whiten: bool = False  # scale the components to equal variance
    log_target: bool = False  # train on the logarithm of a skewed target
    selected_column_count: int = 0  # read only this many columns, as ranked by a proxy model; 0 for all
    selected_feature_count: int = 0  # or only this many single features; 0 for all
    initial_layer_sizes: tuple[int, ...] = ()  # train these wider layers first, then prune to `hidden_layer_sizes`
    target_parameter_count: int = 0  # then prune connections down to this many parameters; 0 for no pruning
    max_samples_seen: int = 0  # the limit on rows times epochs in one training; 0 for none

    @property
    def is_minibatch(self) -> bool:
        from structsearch.training.trainers import TRAINERS  # loads SciPy, which reading a study must not

        return TRAINERS[self.trainer].kind == "mini-batch"

    @property
    def is_stackable(self) -> bool:
        """Whether several networks of this configuration can be trained at once."""
        return self.is_minibatch and not self.cascade and self.activation != "changeable"

    @property
    def dtype(self) -> type:
        """The precision in which this configuration's networks are trained and scored."""
        return np.float32 if self.is_minibatch else np.float64

    def shorten_for_warm_start(self, fraction: float = WARM_START_FRACTION) -> CandidateConfig:
        """Return the configuration for training a network that is already trained."""
        return replace(
            self,
            max_epochs=math.ceil(fraction * self.max_epochs),
            max_samples_seen=math.ceil(fraction * self.max_samples_seen),
            warm_start=True,
        )

    def adapt_for_refit(self) -> CandidateConfig:
        """Return the configuration for continuing a fold's network on more rows."""
        config = self.shorten_for_warm_start()
        if not self.is_minibatch:
            return config
        return replace(
            config, learning_rate=REFIT_RATE_FACTOR * (self.learning_rate or DEFAULT_MINIBATCH_LEARNING_RATE)
        )

    def adapt_for_student_refit(self) -> CandidateConfig:
        """Return the configuration for continuing a student under a teacher that has seen more rows."""
        return replace(self, cool_down_fraction=TrainingOptions.cool_down_fraction).shorten_for_warm_start(
            STUDENT_REFIT_FRACTION
        )

    def plan_epochs(self, row_count: int) -> tuple[int, int]:
        """Fit the training on `row_count` rows into `max_samples_seen`.

        Returns the stride of the subsample for a first training (0 for none), and the epochs on all rows after it.
        """
        if not self.max_samples_seen or self.max_epochs * row_count <= self.max_samples_seen:
            return 0, self.max_epochs
        if self.is_minibatch:
            return 0, max(1, round(self.max_samples_seen / row_count))
        stride = round(self.max_epochs * row_count / self.max_samples_seen)
        return (stride, FINISHING_EPOCHS) if stride > 1 else (0, self.max_epochs)

    def to_dict(self) -> SerializedDict:
        return to_stored_dict(self, CONFIG_KEYS)

    @classmethod
    def from_dict(cls, document: SerializedDict) -> CandidateConfig:
        return cls(**from_stored_dict(document, CONFIG_KEYS))
