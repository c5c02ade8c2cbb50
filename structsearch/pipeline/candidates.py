"""A candidate after cross-validation: a trial's configuration, an ensemble of those, or a student."""

from dataclasses import dataclass

import numpy as np

from structsearch.array_types import IndexArray
from structsearch.data.dataset import Dataset
from structsearch.data.splits import Split
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.distillation import DistillationJob
from structsearch.fitting.job import FitResult
from structsearch.fitting.scoring import (
    SplitArrays,
    SplitTargets,
    compute_errors,
    compute_weighted_residuals,
    get_split_targets,
    to_predictions,
)
from structsearch.model.predictor import Predictor, build_ensemble
from structsearch.selection.trial import Trial
from structsearch.selection.validation import ValidationResult

type WeightedMembers = list[tuple[ValidatedCandidate, float]]


@dataclass(frozen=True, eq=False)
class ValidatedCandidate:
    trial: Trial  # for a student, its teacher's
    splits: list[Split]  # on which it was validated; a student has only the first few
    fold_results: list[FitResult]  # one for each split; empty for an ensemble
    members: WeightedMembers  # empty for a single network
    outputs: SplitArrays  # pooled over the splits
    validation: ValidationResult
    distillation_job: DistillationJob | None = None  # for a student: that of the first split, up to its configuration

    @property
    def weighted_members(self) -> WeightedMembers:
        """The members of an ensemble; a single network is its own only member."""
        return self.members or [(self, 1.0)]

    @property
    def own_config(self) -> CandidateConfig | None:
        """The configuration of a directly trained network; None for an ensemble or a student."""
        return None if self.distillation_job else self.trial.config

    @property
    def validation_indices(self) -> IndexArray:
        """The dataset's rows, in the order of `outputs.validation`."""
        check_parts = [split.check_indices for split in self.splits]
        return np.concatenate(check_parts + [split.forecast_indices for split in self.splits])

    def build_fold_predictor(self, fold_index: int) -> Predictor:
        members, weights = zip(*self.weighted_members, strict=True)
        return build_ensemble([member.fold_results[fold_index].predictor for member in members], weights)


def _pool_member_outputs(members: WeightedMembers, fold_count: int) -> SplitArrays:
    candidates, weights = zip(*members, strict=True)
    pooled = (
        SplitArrays.concatenate(fold.outputs for fold in member.fold_results[:fold_count]) for member in candidates
    )
    return SplitArrays(*(np.tensordot(weights, part, 1) for part in zip(*pooled, strict=True)))


def pool_targets(dataset: Dataset, splits: list[Split]) -> SplitTargets:
    return SplitTargets.concatenate(get_split_targets(dataset, split) for split in splits)


def validate_candidate(
    dataset: Dataset, trial: Trial, splits: list[Split], fold_results: list[FitResult], members: WeightedMembers
) -> ValidatedCandidate:
    """Pool the outputs of `fold_results`, or for an ensemble those of its `members`, and compute their errors."""
    if members:
        outputs = _pool_member_outputs(members, len(splits))
    else:
        outputs = SplitArrays.concatenate(result.outputs for result in fold_results)
    targets, predictions = pool_targets(dataset, splits), to_predictions(outputs.validation, dataset)
    observed, weights = targets.values.validation, targets.validation_weights
    sizes = (result.predictor.network.parameter_count for result in fold_results)
    validation = ValidationResult(
        trial.number,
        max(sizes, default=trial.parameter_count),
        compute_errors(outputs, targets, dataset),
        compute_weighted_residuals(predictions, observed, weights, dataset),
        is_single=not members,
        row_losses=dataset.metric.compute_losses(predictions, observed, weights).mean(1),
    )
    return ValidatedCandidate(trial, splits, fold_results, members, outputs, validation)
