"""Distillation: small networks learn from a teacher's predictions for many synthetic rows.

A small network that is trained on the table alone is limited by the number of rows. The teacher supplies as large a
sample as the network needs, nearly free of noise.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.dataset import Dataset
from structsearch.data.splits import Split
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.fitter import Checkpoint
from structsearch.fitting.job import FitJob, FitResult, fit_and_score, score_predictor
from structsearch.fitting.synthetic_rows import generate_synthetic_rows
from structsearch.model.predictor import Predictor
from structsearch.training.weight_pruning import compute_contributions

MAX_IMPORTANCE_ROWS = 400
REAL_ROW_FRACTION = 1 / 3  # of the labeled rows; the real rows are repeated to reach it
OBSERVED_TARGET_WEIGHT = 0.15  # in the target of a real row, beside the teacher's prediction


@dataclass(frozen=True, eq=False)
class DistillationJob:
    """Trains a sequence of students. Each starts from its entry in `checkpoints`, or else from the student before."""

    teacher: Predictor  # it must not have been trained on the validation rows of `split`
    configs: Sequence[CandidateConfig]
    split: Split
    row_count: int  # of the labeled sample
    seed: Sequence[int]
    deadline: float = math.inf
    checkpoints: Sequence[Checkpoint] = ()


def compute_column_importances(teacher: Predictor, x: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return the mean square of what each column of `x` contributes to the teacher's outputs."""
    feature_columns = np.array([feature.column for feature in teacher.encoding.features])
    features = teacher.encoding.apply(x[:: 1 + len(x) // MAX_IMPORTANCE_ROWS])
    contributions = compute_contributions(teacher.network, features, feature_columns, rng)
    return np.pad(contributions, (0, x.shape[1] - len(contributions)))


def label_rows(teacher: Predictor, dataset: Dataset, row_count: int, rng: np.random.Generator) -> Dataset:
    """Return `row_count` rows in random order, real ones of `dataset` and synthetic ones, labeled by `teacher`."""
    real_count = min(max(round(REAL_ROW_FRACTION * row_count), len(dataset)), row_count * 3 // 4)
    real = dataset.take(rng.permutation(len(dataset))[:real_count])
    predictions = teacher.predict(real.x, np.float32)
    real_targets = predictions + OBSERVED_TARGET_WEIGHT * np.nan_to_num(real.y - predictions)
    repeats = np.resize(np.arange(len(real)), real_count)
    if real.row_weights is not None:  # the labeled rows are drawn by weight, and then count equally
        repeats = rng.choice(len(real), real_count, p=real.row_weights / real.row_weights.sum())
    distance_weights = np.sqrt(compute_column_importances(teacher, real.x, rng))
    synthetic_x = generate_synthetic_rows(
        real.x, dataset.column_statistics, distance_weights, row_count - real_count, rng, real.row_weights
    )
    order = rng.permutation(row_count)
    x = np.vstack([real.x[repeats], synthetic_x])[order]
    y = np.vstack([real_targets[repeats], teacher.predict(synthetic_x, np.float32)])[order]
    return replace(dataset, x=x, y=y, groups=np.arange(row_count), row_weights=None, fold_roles=None)


@np.errstate(all="ignore")
def distill(dataset: Dataset, job: DistillationJob) -> list[FitResult]:
    """Return a result for each configuration of `job`, scored on the real rows, up to the first that fails."""
    rng = np.random.default_rng(job.seed)
    labeled = label_rows(job.teacher, dataset.take(job.split.training_indices), job.row_count, rng)
    all_rows = Split.from_training_rows(len(labeled))
    results: list[FitResult] = []
    for index, config in enumerate(job.configs):
        checkpoint = job.checkpoints[index] if job.checkpoints else results[-1].checkpoint if results else None
        result = fit_and_score(labeled, FitJob(config, all_rows, rng, job.deadline, checkpoint))
        if not isinstance(result, FitResult):
            break
        scored = score_predictor(result.predictor, dataset, job.split)
        results.append(replace(result, outputs=scored.outputs, errors=scored.errors))
    return results
