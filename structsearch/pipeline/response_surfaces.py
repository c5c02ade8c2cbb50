"""Validates and calibrates the response surfaces.

A designed experiment has just the runs that its surface needs. A half or a fold of them does not determine the surface,
so those errors far exceed that of the surface fitted to all runs. Hence a surface is not shortlisted by its screening
error, and it is validated and tested by leaving out one run at a time. Its residuals give its intervals.
"""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from structsearch.array_types import FloatArray
from structsearch.data.dataset import Dataset
from structsearch.data.encoding import Encoding
from structsearch.data.schema import Schema
from structsearch.data.splits import Split
from structsearch.fitting.config import CandidateConfig
from structsearch.fitting.fitter import CandidateFitter
from structsearch.fitting.job import FitJob, FitResult, fit_and_score
from structsearch.fitting.scoring import SplitArrays, compute_errors, get_split_targets
from structsearch.model.intervals import MAX_STORED_SCORES, Calibration, Intervals
from structsearch.model.predictor import Predictor
from structsearch.network.network import Block, Network
from structsearch.pipeline.candidates import ValidatedCandidate
from structsearch.pipeline.context import SearchContext
from structsearch.pipeline.cross_validation import CrossValidationResults
from structsearch.pipeline.model_evaluation import ModelEvaluation
from structsearch.selection.rules import MAX_MARGIN, NEGLIGIBLE_ERROR
from structsearch.selection.validation import ValidationResult
from structsearch.strategies.response_surface import FULL_CONFIG, MAX_DEFAULT_ROWS
from structsearch.training.response_surface import fit_response_surface

QUANTILE_COUNT = 9999
MAX_LEAVE_OUT_FOLDS = 20  # with more runs, each fold leaves out a twentieth of them
# A network must be better by this / rows. The lowest of many noisy errors is optimistic, and in a design a left-out run
# has to be extrapolated.
NETWORK_MARGIN_FACTOR = 9


def cross_validate_surfaces(context: SearchContext, cv_results: CrossValidationResults) -> CrossValidationResults:
    """Return `cv_results` with the folds of every screened surface. They take milliseconds, so no worker is used.

    A refit selects the terms anew, so the user's limits on size must admit the full surface.
    """
    fold_results = dict(cv_results.fold_results)
    if context.limits.is_restrictive and context.uses_strategy("surface"):
        fitter = make_surface_fitter(FULL_CONFIG, context.dataset)
        if not context.limits.allows(FULL_CONFIG, fitter.make_predictor(fitter.fit_network()), context.dataset):
            return cv_results
    for trial in context.eligible_trials:
        if trial.config and trial.config.response_surface and trial.state == "complete":
            results = [fit_and_score(context.dataset, FitJob(trial.config, split, 0)) for split in cv_results.splits]
            if len(fitted := [result for result in results if isinstance(result, FitResult)]) == len(results):
                fold_results[trial.number] = validate_by_leaving_out(
                    context.dataset, trial.config, cv_results.splits, fitted
                )
    return CrossValidationResults(cv_results.splits, fold_results)


def make_surface_fitter(config: CandidateConfig, dataset: Dataset) -> CandidateFitter:
    return CandidateFitter(config, dataset, Split.from_training_rows(len(dataset)), np.random.default_rng(0))


def fit_surface_predictor(config: CandidateConfig, dataset: Dataset) -> Predictor:
    fitter = make_surface_fitter(config, dataset)
    return fitter.make_predictor(fitter.fit_network())


def _has_independent_runs(dataset: Dataset) -> bool:
    """Whether residuals describe new rows: no time order, no folds of the user, and no groups but replicates."""
    if dataset.is_ordered or dataset.fold_roles is not None:
        return False
    return len(np.unique(dataset.groups)) >= len(np.unique(np.nan_to_num(dataset.x), axis=0))


def is_designed_surface(dataset: Dataset, config: CandidateConfig | None) -> bool:
    """Whether `config` is a response surface, and `dataset` may be a designed experiment."""
    return (
        bool(config and config.response_surface) and len(dataset) <= MAX_DEFAULT_ROWS and _has_independent_runs(dataset)
    )


def is_saturated(dataset: Dataset) -> bool:
    """Whether the full surface needs every run, so that none can be left out to test it."""
    data = make_surface_fitter(FULL_CONFIG, dataset).loop.training_data
    return not any(fit_response_surface(data, "full").residual_degrees)


def predict_left_out_runs(dataset: Dataset, config: CandidateConfig) -> FloatArray:
    """Return each row's prediction by the surface of the other rows, with its terms selected anew.

    Replicates are left out separately, since a design needs its center. Exact copies of a row stay together.
    """
    run_ids = np.unique(np.nan_to_num(np.hstack([dataset.x, dataset.y])), axis=0, return_inverse=True)[1]
    fold_ids, predictions = run_ids % MAX_LEAVE_OUT_FOLDS, np.empty_like(dataset.y)
    for fold_id in np.unique(fold_ids):
        is_left_out = fold_ids == fold_id
        predictor = fit_surface_predictor(config, dataset.take(np.flatnonzero(~is_left_out)))
        predictions[is_left_out] = predictor.predict(dataset.x[is_left_out])
    return predictions


def validate_by_leaving_out(
    dataset: Dataset, config: CandidateConfig, splits: list[Split], fold_results: list[FitResult]
) -> list[FitResult]:
    """Return `fold_results`, which for a design's surface have the validation outputs of `predict_left_out_runs`."""
    if not is_designed_surface(dataset, config):
        return fold_results
    predictions, results = predict_left_out_runs(dataset, config), []
    for split, result in zip(splits, fold_results, strict=True):
        outputs = SplitArrays(
            result.outputs.training, predictions[split.check_indices], predictions[split.forecast_indices]
        )
        errors = compute_errors(outputs, get_split_targets(dataset, split), dataset)
        results.append(replace(result, outputs=outputs, errors=errors))
    return results


def list_contenders(context: SearchContext, candidates: Collection[ValidatedCandidate]) -> list[ValidationResult]:
    """Return the results that compete for `best` and `compact`.

    Beside a design's surface, a network must be clearly better, or exact. The user's `--margin` has precedence.
    """
    dataset, results = context.dataset, [candidate.validation for candidate in candidates]
    surfaces = {
        config.response_surface: candidate.validation
        for candidate in candidates
        if (config := candidate.own_config) and is_designed_surface(dataset, config)
    }
    if not surfaces or context.settings.margin is not None:
        return results
    errors = {kind: surface.errors.validation for kind, surface in surfaces.items()}
    if "ridge" in surfaces and (1 + MAX_MARGIN) * errors["ridge"] > errors.get("full", math.inf):
        results.remove(surfaces["ridge"])  # so that the coefficients are those of any regression program
    margin = NETWORK_MARGIN_FACTOR / len(dataset)
    max_error = max(min(errors.values()) / (1 + margin), NEGLIGIBLE_ERROR * dataset.target_scale)
    return [result for result in results if result in surfaces.values() or result.errors.validation <= max_error]


def name_aliased_terms(schema: Schema, dataset: Dataset, evaluation: ModelEvaluation) -> list[list[str]]:
    """Return the groups of a surface's terms that the runs cannot tell apart; none for any other model."""
    config = evaluation.trial.config
    if evaluation.is_student or not (config and config.response_surface):
        return []
    fitter = make_surface_fitter(config, dataset)
    names = [schema.inputs[feature.column].name for feature in fitter.preprocessor.encoding.features]
    groups = fit_response_surface(fitter.loop.training_data, config.response_surface).aliased_terms
    return [[f"{names[i]}²" if i == j else f"{names[i]} × {names[j]}" for i, j in group] for group in groups]


def build_surface_intervals(dataset: Dataset, evaluation: ModelEvaluation) -> Intervals | None:
    """Return a surface's classical intervals, from Student's t and the mean leverage. None for any other model."""
    config = evaluation.trial.config
    if evaluation.is_student or not (config and config.response_surface and _has_independent_runs(dataset)):
        return None
    # The reduced surface's residuals are small by selection.
    surface = fit_response_surface(make_surface_fitter(FULL_CONFIG, dataset).loop.training_data, "full")
    if not np.isfinite(surface.replicate_errors).all():
        return None
    zero_network = Network(1, (Block(np.arange(1), np.zeros((1, 1)), np.zeros(1), "linear"),))
    noise_model = Predictor(Encoding(evaluation.predictor.encoding.features[:1]), zero_network, False, "noise")
    ranks = np.unique(QUANTILE_COUNT + 1 - np.geomspace(1, QUANTILE_COUNT, MAX_STORED_SCORES).round().astype(int))
    levels = (1 + ranks / (QUANTILE_COUNT + 1)) / 2
    log_scales = np.log(surface.replicate_errors).tolist()
    return Intervals(
        tuple(
            Calibration(noise_model, (log_scale, log_scale), QUANTILE_COUNT, ranks, stdtrit(degrees, levels))
            for log_scale, degrees in zip(log_scales, surface.residual_degrees, strict=True)
        )
    )
