"""One training run of a given structure: what `train` does, and what `compare` repeats in its workers."""

from dataclasses import dataclass, field

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.dataset import Dataset
from structsearch.data.splits import Split, make_folds
from structsearch.errors import StructSearchError
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.job import FitFailure, FitJob, fit_and_score
from structsearch.metrics import compute_residuals, compute_rms, expand_binary_probabilities
from structsearch.model.predictor import Predictor
from structsearch.stored_keys import SerializedDict
from structsearch.training.stopping import VALIDATED_STOPPING_RULES

VALIDATION_FOLD_COUNT = 4  # a stopping rule that needs validation rows gets one of this many folds
MAX_CURVE_CELLS = 10**8  # rows times units; beyond this, mini-batch training does not record the error of each epoch


@dataclass(frozen=True, eq=False)
class RunResult:
    """The result of one training run. Errors are RMS errors in the target's units, or of the probabilities.

    Attributes:
        structure: The layer sizes, such as "8-10-1".
        weights: The number of parameters.
        epochs: The number of epochs trained.
        train: The error on the training rows.
        outcome: The reason why training stopped.
        seconds: The wall time of the training job.
        seed: The random seed.
        rows: The number of training rows.
        check: The error on the stopping rule's check rows; None if it has none.
        accuracy: The accuracy on the training rows; None for regression.
        history: The training error after each epoch.
    """

    structure: str
    weights: int
    epochs: int
    train: float
    outcome: str
    seconds: float
    seed: int
    rows: int
    check: float | None
    accuracy: float | None
    history: FloatArray = field(repr=False)

    def to_dict(self) -> SerializedDict:
        """Return what `train --json` prints."""
        document = {
            "structure": self.structure,
            "weights": self.weights,
            "epochs": self.epochs,
            "train": self.train,
            "outcome": self.outcome,
            "seconds": self.seconds,
            "seed": self.seed,
            "rows": self.rows,
            "check": self.check,
            "accuracy": self.accuracy,
        }
        return {key: value for key, value in document.items() if value is not None}


def _make_stopping_split(dataset: Dataset, stopping_rule: str, seed: int) -> Split:
    """Return a split that holds out only the rows that `stopping_rule` reads."""
    no_rows = np.arange(0)
    if stopping_rule not in VALIDATED_STOPPING_RULES:
        return Split(np.arange(len(dataset)), no_rows, no_rows)
    split = make_folds(dataset, VALIDATION_FOLD_COUNT, np.random.default_rng([seed, 1]))[0]
    return Split(split.training_indices, split.validation_indices, no_rows) if stopping_rule == "check" else split


def train_network(dataset: Dataset, config: CandidateConfig, seed: int) -> tuple[RunResult, Predictor]:
    """Train `config` on `dataset`. The error of a failed job is raised, since there is no other candidate."""
    split = _make_stopping_split(dataset, config.stopping_rule, seed)
    training_indices, check_indices = split.training_indices, split.check_indices
    record_curve = len(training_indices) * sum(config.hidden_layer_sizes) <= MAX_CURVE_CELLS
    result = fit_and_score(dataset, FitJob(config, split, seed, record_curve=record_curve))
    if isinstance(result, FitFailure):
        raise result.error or StructSearchError(f"The network could not be trained: {result.message}.")
    assert result.training is not None
    outputs = result.predictor.predict(dataset.x)  # the job scores a mini-batch network in float32 only
    residuals = compute_residuals(outputs, dataset.y) * dataset.target_scale
    is_correct = expand_binary_probabilities(outputs).argmax(1) == expand_binary_probabilities(dataset.y).argmax(1)
    run = RunResult(
        structure=result.predictor.structure,
        weights=result.predictor.network.parameter_count,
        epochs=result.training.epoch_count,
        train=compute_rms(residuals[training_indices]),
        outcome=str(result.stop_reason),
        seconds=result.seconds,
        seed=seed,
        rows=len(training_indices),
        check=compute_rms(residuals[check_indices]) if len(check_indices) else None,
        accuracy=float(is_correct[training_indices].mean()) if dataset.is_classification else None,
        history=np.array(result.training.error_curve) * dataset.target_scale,
    )
    return run, result.predictor


def evaluate_config(dataset: Dataset, config: CandidateConfig, seed: int) -> RunResult:
    """Like `train_network`, without the predictor, which a worker then need not send back."""
    return train_network(dataset, config, seed)[0]
