"""Chooses among one gauge's own candidates: an ensemble, a single one, or smaller ones under a size limit.

A gauge's forward folds hold few independent errors, and the features of most candidates were selected on those same
folds. The transfer functions were not, so they are preferred unless the folds clearly reject them.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from structsearch.array_types import BoolArray
from structsearch.data.gauges import Gauge
from structsearch.fitting.scoring import Errors
from structsearch.fitting.timeseries.gauge_fitting import GaugeCandidate, GaugeFit
from structsearch.metrics import compute_rms
from structsearch.selection.ensemble import fit_ensemble_weights
from structsearch.selection.rules import COMPACT_MARGIN
from structsearch.selection.validation import ValidationResult

type WeightedMembers = list[tuple[GaugeCandidate, float]]

SELECTION_OPTIMISM = 1.5  # a factor on the fold error of a candidate whose features were selected on the folds
SIMULATOR_PREFERENCE = 1.25  # a divisor of its fold error: it gains most from the rows that the early folds lack
TRANSFER_FUNCTION_WEIGHT = 0.5  # its minimum weight in an ensemble
MAX_TRANSFER_FUNCTION_RATIO = 3.0  # of its fold error to the lowest one; above this, it has no minimum weight


def combine_errors(fit: GaugeFit, error: float, free_run_error: float, row_mask: BoolArray | slice) -> float:
    """Return the geometric mean of both errors, raised if the free run is worse than a candidate without feedback.

    If the inputs do not explain the gauge, then no free run can follow it, and `error` alone counts.
    """
    if not fit.is_explained:
        return error
    exogenous_error = min(compute_rms(member.fold_errors[row_mask]) for member in fit.candidates if member.is_exogenous)
    return math.sqrt(error * free_run_error) * max(free_run_error / max(exogenous_error, 1e-12), 1.0)


def _list_eligible_candidates(fit: GaugeFit) -> list[GaugeCandidate]:
    candidates = [candidate for candidate in fit.candidates if np.isfinite(candidate.free_run_errors).all()]
    if fit.feedback and not fit.is_explained:  # a trend may fit a random walk's folds by chance
        return [candidate for candidate in candidates if not candidate.is_exogenous] or candidates
    return candidates


def _score_candidate(fit: GaugeFit, candidate: GaugeCandidate) -> float:
    error = max(compute_rms(candidate.fold_errors), 1e-12)
    if fit.feedback:
        error = combine_errors(fit, error, max(compute_rms(candidate.free_run_errors), 1e-12), slice(None))
        return error / SIMULATOR_PREFERENCE if candidate.is_simulator and fit.is_explained else error
    return error if candidate.is_transfer_function else SELECTION_OPTIMISM * error


def choose_single_member(fit: GaugeFit) -> GaugeCandidate:
    """Return the smallest candidate within COMPACT_MARGIN of the best.

    The folds cannot tell how far to prune a transfer function, so the middle one stands for all of them.
    """
    candidates = _list_eligible_candidates(fit)
    max_score = (1 + COMPACT_MARGIN) * min(_score_candidate(fit, candidate) for candidate in candidates)
    close_candidates = (candidate for candidate in candidates if _score_candidate(fit, candidate) <= max_score)
    chosen = min(close_candidates, key=lambda candidate: candidate.parameter_count)
    transfer_functions = [candidate for candidate in candidates if candidate.is_transfer_function]
    return transfer_functions[len(transfer_functions) // 2] if chosen.is_transfer_function else chosen


def choose_members(fit: GaugeFit, allows_ensemble: bool, rng: np.random.Generator) -> WeightedMembers:
    """With a horizon there is one member, since the free run of an ensemble is not measured."""
    if fit.feedback or not allows_ensemble:
        return [(choose_single_member(fit), 1.0)]
    candidates = _list_eligible_candidates(fit)
    errors = [compute_rms(candidate.fold_errors) for candidate in candidates]
    transfer_indices = [index for index, candidate in enumerate(candidates) if candidate.is_transfer_function]
    results = [
        ValidationResult(index, candidate.parameter_count, Errors(*4 * [errors[index]]), candidate.fold_errors[:, None])
        for index, candidate in enumerate(candidates)
        if index not in transfer_indices[1:]  # those are the first one, pruned further
    ]
    weights = fit_ensemble_weights(results, math.inf, rng)
    if transfer_indices and errors[index := transfer_indices[0]] <= MAX_TRANSFER_FUNCTION_RATIO * min(errors):
        weights = {number: (1 - TRANSFER_FUNCTION_WEIGHT) * weight for number, weight in weights.items()}
        weights[index] = weights.get(index, 0.0) + TRANSFER_FUNCTION_WEIGHT
    return [(candidates[index], weight) for index, weight in weights.items()]


def shrink_members(
    fits: Mapping[Gauge, GaugeFit], members: Mapping[Gauge, GaugeCandidate], excess_count: float
) -> dict[Gauge, GaugeCandidate]:
    """Replace members by smaller candidates until `excess_count` parameters are saved, or none is smaller.

    Each replacement is the one that raises a gauge's log error least for each parameter that it saves.
    """

    def iter_replacements(gauge: Gauge) -> Iterator[tuple[float, GaugeCandidate]]:
        fit, member = fits[gauge], result[gauge]
        for candidate in _list_eligible_candidates(fit):
            if (saved_count := member.parameter_count - candidate.parameter_count) > 0:
                error_ratio = _score_candidate(fit, candidate) / _score_candidate(fit, member)
                yield math.log(error_ratio) / saved_count, candidate

    def find_replacement(gauge: Gauge) -> tuple[float, GaugeCandidate]:
        return min(iter_replacements(gauge), key=lambda pair: pair[0], default=(math.inf, result[gauge]))

    result = dict(members)
    replacements = {gauge: find_replacement(gauge) for gauge in result}
    while excess_count > 0 and any(cost < math.inf for cost, _ in replacements.values()):
        gauge = min(replacements, key=lambda gauge: replacements[gauge][0])
        excess_count -= result[gauge].parameter_count - replacements[gauge][1].parameter_count
        result[gauge] = replacements[gauge][1]
        replacements[gauge] = find_replacement(gauge)
    return result
