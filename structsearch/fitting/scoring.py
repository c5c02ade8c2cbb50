"""A network's errors on the training, check and forecast rows, of one split or pooled over folds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.dataset import Dataset
from structsearch.data.splits import Split
from structsearch.metrics import compute_composite_error, compute_probabilities, compute_residuals
from structsearch.model.predictor import Predictor
from structsearch.stored_keys import SerializedDict, from_stored_dict, to_stored_dict

MAX_SCORED_TRAINING_ROWS = 10_000
ERRORS_KEYS = {"train": "train", "check": "check", "forecast": "forecast", "validation": "tested"}


@dataclass(frozen=True)
class Errors:
    """Errors in the units that users see. `validation` is that of the check and forecast rows together."""

    train: float
    check: float
    forecast: float
    validation: float

    @property
    def composite(self) -> float:
        """The criterion E."""
        return compute_composite_error(self.train, self.check, self.forecast)

    def to_dict(self) -> SerializedDict:
        return to_stored_dict(self, ERRORS_KEYS)

    @classmethod
    def from_dict(cls, document: SerializedDict) -> Errors:
        return cls(**from_stored_dict(document, ERRORS_KEYS))


class SplitArrays(NamedTuple):
    """An array of shape (rows, outputs) for each part of a split."""

    training: FloatArray
    check: FloatArray
    forecast: FloatArray

    @property
    def validation(self) -> FloatArray:
        return np.concatenate([self.check, self.forecast])

    @classmethod
    def concatenate(cls, folds: Iterable[SplitArrays]) -> SplitArrays:
        return cls(*map(np.concatenate, zip(*folds, strict=True)))


class SplitTargets(NamedTuple):
    """The targets of each part of a split, and the weights of their rows as arrays of shape (rows,)."""

    values: SplitArrays
    weights: SplitArrays | None = None

    @property
    def validation_weights(self) -> FloatArray | None:
        return None if self.weights is None else self.weights.validation

    @classmethod
    def concatenate(cls, folds: Iterable[SplitTargets]) -> SplitTargets:
        values, weights = zip(*folds, strict=True)
        return cls(SplitArrays.concatenate(values), None if weights[0] is None else SplitArrays.concatenate(weights))


def _select_scored_rows(split: Split) -> tuple[IndexArray, IndexArray, IndexArray]:
    stride = math.ceil(len(split.training_indices) / MAX_SCORED_TRAINING_ROWS)
    return split.training_indices[::stride], split.check_indices, split.forecast_indices


def get_split_targets(dataset: Dataset, split: Split) -> SplitTargets:
    parts, weights = _select_scored_rows(split), dataset.row_weights
    return SplitTargets(
        SplitArrays(*(dataset.y[row_indices] for row_indices in parts)),
        None if weights is None else SplitArrays(*(weights[row_indices] for row_indices in parts)),
    )


def compute_split_outputs(
    predictor: Predictor, dataset: Dataset, split: Split, dtype: type = np.float64
) -> SplitArrays:
    """Return the network's raw outputs. For classes these are logits, which is what an ensemble averages."""
    parts = _select_scored_rows(split)
    outputs = replace(predictor, is_classification=False).predict(dataset.x[np.concatenate(parts)], dtype)
    return SplitArrays(*np.split(outputs, np.cumsum([len(part) for part in parts[:2]])))


def to_predictions(outputs: FloatArray, dataset: Dataset) -> FloatArray:
    return compute_probabilities(outputs) if dataset.is_classification else outputs


def compute_weighted_residuals(
    predictions: FloatArray, observed: FloatArray, row_weights: FloatArray | None, dataset: Dataset
) -> FloatArray:
    """Return residuals whose squares count as the rows and the dataset's metric weight them."""
    residuals, cell_weights = (
        compute_residuals(predictions, observed),
        dataset.metric.compute_cell_weights(observed, row_weights),
    )
    return residuals if cell_weights is None else residuals * np.sqrt(cell_weights)


def compute_errors(outputs: SplitArrays, targets: SplitTargets, dataset: Dataset) -> Errors:
    """Return the errors by the dataset's metric. A part without rows takes the error of the part before it."""

    def compute_error(part: str, default: float) -> float:
        observed, weights = getattr(targets.values, part), targets.weights and getattr(targets.weights, part)
        if not len(observed):
            return default
        predicted = to_predictions(getattr(outputs, part), dataset)
        return dataset.target_scale * dataset.metric.compute_error(predicted, observed, weights)

    train = compute_error("training", math.nan)
    check = compute_error("check", train)
    return Errors(train, check, compute_error("forecast", check), compute_error("validation", train))
