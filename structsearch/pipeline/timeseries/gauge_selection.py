"""Selects `best` and `compact` of a series gauge by gauge.

The search trains networks that all gauges share, and ranks them by one pooled error. So each gauge also gets
candidates of its own, and keeps whichever validates better on its rows. With a horizon, a candidate is judged by its
free run as well. The choices are merged into one network.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.dataset import Dataset
from structsearch.data.gauges import MIN_GAUGE_ROWS, Gauge, find_gauge_rows, get_series_labels
from structsearch.data.splits import OUTER_FOLD_COUNT, make_folds
from structsearch.fitting.scoring import Errors, SplitArrays, SplitTargets, compute_errors
from structsearch.fitting.timeseries.gauge_fitting import GaugeFit, GaugeJob, fit_gauge
from structsearch.fitting.timeseries.level_steps import LevelStep, build_step_predictor, sum_steps
from structsearch.fitting.timeseries.simulation import run_freely
from structsearch.metrics import compute_rms
from structsearch.model.gauge_network import GaugeBlend, GaugeMember, merge_gauge_predictors
from structsearch.model.predictor import Predictor
from structsearch.pipeline.candidates import ValidatedCandidate
from structsearch.pipeline.context import RandomStream, SearchContext
from structsearch.pipeline.model_evaluation import ModelEvaluation
from structsearch.pipeline.timeseries.gauge_members import (
    SIMULATOR_PREFERENCE,
    WeightedMembers,
    choose_members,
    choose_single_member,
    combine_errors,
    shrink_members,
)
from structsearch.preparation.problem import Problem
from structsearch.selection.rules import MODEL_NAMES
from structsearch.settings import Settings

REPLACEMENT_MARGIN = 0.03  # by which an error must be lower to replace the default choice
SHARED_OPTIMISM = 1.1  # a factor on the fold error of the shared network, which was selected on those folds
MIN_SEARCH_FRACTION = 0.65  # of a gauge's readings; with less in the search rows, it is selected again on all
FRONT_SIZE_FRACTIONS = (0.6, 0.35)  # of the size of `compact`, for further points of the Pareto front
MIN_COMMON_ROWS = 5  # on which both the shared network and the gauge's own candidates were validated
SHARED_TIME_FRACTIONS = {"several gauges": 0.5, "horizon": 0.75, "other": 0.95}  # of a time limit


class GaugeChoice(NamedTuple):
    shared_weight: float
    members: WeightedMembers  # the gauge's own candidates, with their weights
    fit: GaugeFit | None  # that they belong to


def is_selected_by_gauge(problem: Problem, settings: Settings) -> bool:
    """A limit other than on weights, a fixed method or the user's folds leave the choice to the shared search."""
    is_restricted = settings.max_inputs or settings.plain or settings.monotone
    has_fixed_method = settings.config_overrides or set(settings.strategy) - {"history", "committee", "distill"}
    dataset = problem.full_dataset
    is_regression_series = problem.schema.series_spec is not None and not dataset.is_classification
    return is_regression_series and dataset.fold_roles is None and not (is_restricted or has_fixed_method)


def get_shared_time_fraction(problem: Problem, settings: Settings) -> float:
    """Return the fraction of a time limit that precedes `select_by_gauge`."""
    if not is_selected_by_gauge(problem, settings):
        return 1.0
    if _has_several_gauges(problem):
        return SHARED_TIME_FRACTIONS["several gauges"]
    return SHARED_TIME_FRACTIONS["horizon" if settings.horizon else "other"]


def _has_several_gauges(problem: Problem) -> bool:
    return problem.full_dataset.y.shape[1] > 1 or len(get_series_labels(problem.schema)) > 1


def list_fold_predictors(candidate: ValidatedCandidate) -> tuple[tuple[IndexArray, Predictor], ...]:
    """Return each split's validation rows with the predictor that was not trained on them."""
    splits = enumerate(candidate.splits)
    return tuple((split.validation_indices, candidate.build_fold_predictor(index)) for index, split in splits)


def select_by_gauge(
    context: SearchContext, problem: Problem, evaluations: dict[str, ModelEvaluation], deadline: float
) -> dict[str, ModelEvaluation]:
    """Return `evaluations` with new `best`, `compact` and smaller points, and without the points that are dominated."""
    settings, dataset = context.settings, problem.full_dataset
    if not is_selected_by_gauge(problem, settings):
        return evaluations
    gauge_rows = find_gauge_rows(problem.schema, dataset.x, dataset.y)
    search_row_count = problem.search_row_count
    final_row_count = len(dataset) if problem.scoring == "holdout" and settings.refit else search_row_count
    outer_fits: list[tuple[IndexArray, dict[Gauge, GaugeFit]]] = []
    if problem.scoring == "folds":
        for split in make_folds(dataset, OUTER_FOLD_COUNT, context.make_rng(RandomStream.OUTER_FOLDS)):
            row_count, now = len(split.training_indices), time.time()
            fold_deadline = now + (deadline - now) / (OUTER_FOLD_COUNT + 1 - len(outer_fits))
            fold_fits = _fit_gauges(context, problem, gauge_rows, row_count, row_count, fold_deadline)
            outer_fits.append((split.validation_indices, fold_fits))
    fits = _fit_gauges(context, problem, gauge_rows, search_row_count, final_row_count, deadline)
    late_rows = {
        gauge: rows
        for gauge, rows in gauge_rows.items()
        if _has_several_gauges(problem)
        and np.sum(rows < search_row_count) < MIN_SEARCH_FRACTION * np.sum(rows < final_row_count)
    }
    late_fits = _fit_gauges(context, problem, late_rows, final_row_count, final_row_count, deadline)
    selector = GaugeSelector(problem, gauge_rows, fits, late_fits, outer_fits, context.make_rng(RandomStream.ENSEMBLE))
    limit = settings.max_weights or math.inf
    selected = evaluations | {
        "best": selector.select(evaluations["best"], limit, allows_ensemble=context.uses_strategy("committee")),
        "compact": selector.select(evaluations["compact"], limit, allows_ensemble=False),
    }
    for fraction in FRONT_SIZE_FRACTIONS if _has_several_gauges(problem) else ():
        point = selector.select_within_size(evaluations["compact"], fraction * _count_parameters(selected["compact"]))
        if point and not any(_dominates(other, point) for other in selected.values()):
            selected[f"size-{_count_parameters(point)}"] = point
    merged = [evaluation for evaluation in selected.values() if evaluation not in evaluations.values()]
    return {
        name: evaluation
        for name, evaluation in selected.items()
        if name in MODEL_NAMES or not any(other is not evaluation and _dominates(other, evaluation) for other in merged)
    }


def _fit_gauges(
    context: SearchContext,
    problem: Problem,
    gauge_rows: dict[Gauge, IndexArray],
    search_row_count: int,
    final_row_count: int,
    deadline: float,
) -> dict[Gauge, GaugeFit]:
    """Fit each gauge that has enough readings. Both counts are of the first rows of the full dataset."""
    assert problem.times is not None
    jobs = {
        gauge: GaugeJob(
            row_indices=rows[rows < final_row_count],
            times=problem.times[rows[rows < final_row_count]],
            output_index=gauge.output_index,
            output_scale=problem.schema.targets.scales[gauge.output_index],
            search_row_count=reading_count,
            trains_networks=_has_several_gauges(problem),
            seed=context.make_seed(RandomStream.CROSS_VALIDATION),
            deadline=deadline,
        )
        for gauge, rows in gauge_rows.items()
        if (reading_count := int(np.count_nonzero(rows < search_row_count))) >= MIN_GAUGE_ROWS
    }
    fits = context.executor.map(fit_gauge, problem.full_dataset, [(job,) for job in jobs.values()])
    return dict(zip(jobs, fits, strict=True))


def _count_parameters(evaluation: ModelEvaluation) -> int:
    return evaluation.predictor.network.parameter_count


def _dominates(first: ModelEvaluation, second: ModelEvaluation) -> bool:
    return _count_parameters(first) <= _count_parameters(second) and first.errors.validation <= second.errors.validation


@dataclass(frozen=True, eq=False)
class GaugeSelector:
    problem: Problem
    gauge_rows: dict[Gauge, IndexArray]
    fits: dict[Gauge, GaugeFit]  # without the gauges that have too few rows
    late_fits: dict[Gauge, GaugeFit]  # selected again on all rows, for the gauges whose readings are mostly held out
    outer_fits: list[tuple[IndexArray, dict[Gauge, GaugeFit]]]  # each outer fold's test rows, and fits on earlier rows
    rng: np.random.Generator

    def select(self, shared: ModelEvaluation, max_parameters: float, *, allows_ensemble: bool) -> ModelEvaluation:
        """Return the evaluation of the merged network, or `shared` itself, which must be within `max_parameters`."""
        choices = {gauge: self._choose(gauge, shared, allows_ensemble) for gauge in self.gauge_rows}
        late_members = {gauge: choose_members(fit, allows_ensemble, self.rng) for gauge, fit in self.late_fits.items()}
        if not late_members and all(choice.shared_weight == 1 for choice in choices.values()):
            return shared
        merged = self._evaluate(shared, choices, late_members, allows_ensemble)
        if _count_parameters(merged) <= max_parameters:
            return merged
        smaller = self.select_within_size(shared, max_parameters)
        return smaller if smaller and smaller.errors.validation < shared.errors.validation else shared

    def select_within_size(self, shared: ModelEvaluation, max_parameters: float) -> ModelEvaluation | None:
        """Merge one candidate of each gauge, if any are small enough. Only a gauge without a fit keeps `shared`."""
        fits, size = self.fits | self.late_fits, math.inf
        members = {gauge: choose_single_member(fit) for gauge, fit in fits.items()}
        while True:
            choices = dict.fromkeys(self.gauge_rows, GaugeChoice(1.0, [], None))
            choices |= {gauge: GaugeChoice(0.0, [(member, 1.0)], fits[gauge]) for gauge, member in members.items()}
            previous_size, size = size, self._merge(choices, shared.predictor, is_final=True).network.parameter_count
            if size <= max_parameters:
                break
            if size >= previous_size:
                return None
            members = shrink_members(fits, members, size - max_parameters)
        late_members = {gauge: choices[gauge].members for gauge in self.late_fits}
        for gauge in self.late_fits:  # it is scored on a member that has not seen the held-out rows
            choices[gauge] = self._choose(gauge, shared, allows_ensemble=False)
        return self._evaluate(shared, choices, late_members, allows_ensemble=False, keeps_sizes=True)

    def _choose(self, gauge: Gauge, shared: ModelEvaluation, allows_ensemble: bool) -> GaugeChoice:
        if (fit := self.fits.get(gauge)) is None:
            return GaugeChoice(1.0, [], None)
        members = choose_members(fit, allows_ensemble, self.rng)
        weight = self._choose_shared_weight(gauge, shared, members, allows_ensemble)
        return GaugeChoice(weight, [(member, (1 - weight) * share) for member, share in members if weight < 1], fit)

    def _get_shared_errors(self, gauge: Gauge, shared: ModelEvaluation) -> FloatArray:
        """Return the errors of `shared` on the gauge's own fold rows, in its scale; NaN outside the shared folds."""
        fit, y = self.fits[gauge], self.problem.full_dataset.y[:, gauge.output_index]
        predicted = np.full_like(y, np.nan)
        predicted[shared.fold_row_indices] = shared.fold_predictions[:, gauge.output_index]
        return (predicted - y)[self._get_fold_rows(gauge, fit)] / fit.scale

    def _evaluate(
        self,
        shared: ModelEvaluation,
        choices: dict[Gauge, GaugeChoice],
        late_members: dict[Gauge, WeightedMembers],
        allows_ensemble: bool,
        keeps_sizes: bool = False,
    ) -> ModelEvaluation:
        """Score `choices`. In the final network, `late_members` replace them."""
        dataset, choices = self.problem.full_dataset, dict(choices)
        out_of_fold = np.full_like(dataset.y, np.nan)
        out_of_fold[shared.fold_row_indices] = shared.fold_predictions
        for gauge, choice in choices.items():
            if choice.members:
                self._write_fold_predictions(out_of_fold, gauge, choice, self._get_shared_errors(gauge, shared))
        scored = self._merge(choices, shared.scored_predictor or shared.predictor, is_final=False)
        is_out_of_fold = ~np.isnan(out_of_fold) & ~np.isnan(dataset.y)
        fold_rows, fitted = np.flatnonzero(is_out_of_fold.any(1)), scored.predict(dataset.x)
        tested = self._predict_outer_folds(shared, choices, allows_ensemble, keeps_sizes) if self.outer_fits else fitted
        forward_predictions, test_rows = out_of_fold.copy(), slice(self.problem.search_row_count, None)
        forward_predictions[test_rows] = fitted[test_rows]
        for gauge, fit in self.fits.items():  # a step that could not be foreseen must not widen the intervals
            rows = self.gauge_rows[gauge][self.gauge_rows[gauge] >= self.problem.search_row_count]
            later_steps = fit.final_steps[len(fit.scored_steps) :]
            forward_predictions[rows, gauge.output_index] += fit.scale * sum_steps(later_steps, dataset.x[rows])
        for gauge, members in late_members.items():
            choices[gauge] = GaugeChoice(0.0, members, self.late_fits[gauge])
            self._write_fold_predictions(forward_predictions, gauge, choices[gauge], np.empty(0))
        return replace(
            shared,
            errors=_pool_errors(dataset, self.problem.search_row_count, fitted, out_of_fold),
            predictor=self._merge(choices, shared.predictor, is_final=True),
            fold_row_indices=fold_rows,
            fold_predictions=np.where(is_out_of_fold, out_of_fold, fitted)[fold_rows],
            forward_predictions=forward_predictions,
            test_predictions=tested[shared.test_row_indices],
            scored_predictor=shared.scored_predictor and scored,
            level_steps=tuple(_iter_level_steps(choices)),
            is_student=shared.is_student and any(choice.shared_weight for choice in choices.values()),
        )

    def _get_fold_rows(self, gauge: Gauge, fit: GaugeFit) -> IndexArray:
        return self.gauge_rows[gauge][fit.first_fold_row :][: len(fit.candidates[0].fold_errors)]

    def _write_fold_predictions(
        self, predictions: FloatArray, gauge: Gauge, choice: GaugeChoice, shared_errors: FloatArray
    ) -> None:
        """Replace the gauge's cells of `predictions`, (rows, outputs), by those of `choice`; NaN outside its folds."""
        assert choice.fit is not None
        rows = self._get_fold_rows(gauge, choice.fit)
        errors = sum(weight * member.fold_errors for member, weight in choice.members)
        errors = errors + choice.shared_weight * shared_errors if choice.shared_weight else errors
        observed = self.problem.full_dataset.y[rows, gauge.output_index]
        predictions[self.gauge_rows[gauge], gauge.output_index] = np.nan
        predictions[rows, gauge.output_index] = observed + choice.fit.scale * errors

    def _predict_outer_folds(
        self, shared: ModelEvaluation, choices: dict[Gauge, GaugeChoice], allows_ensemble: bool, keeps_sizes: bool
    ) -> FloatArray:
        """Each outer fold selects and trains the gauges' own members again.

        It reuses only the shared weights, and with `keeps_sizes` each member's size as a limit.
        """
        dataset = self.problem.full_dataset
        predicted = np.zeros_like(dataset.y)
        predicted[shared.test_row_indices] = shared.test_predictions
        for test_rows, fits in self.outer_fits:
            for gauge, fit in fits.items():
                rows, own_weight = np.intersect1d(test_rows, self.gauge_rows[gauge]), 1 - choices[gauge].shared_weight
                members = choose_members(fit, allows_ensemble, self.rng)
                if keeps_sizes and choices[gauge].members:
                    excess_count = members[0][0].parameter_count - choices[gauge].members[0][0].parameter_count
                    members = [(shrink_members(fits, {gauge: members[0][0]}, excess_count)[gauge], 1.0)]
                outputs = sum_steps(fit.scored_steps, dataset.x[rows]) + sum(
                    weight * member.scored_predictor.predict(dataset.x[rows])[:, 0] for member, weight in members
                )
                predicted[rows, gauge.output_index] *= 1 - own_weight
                predicted[rows, gauge.output_index] += own_weight * (fit.center + fit.scale * outputs)
        return predicted

    def _choose_shared_weight(
        self,
        gauge: Gauge,
        shared: ModelEvaluation,
        members: WeightedMembers,
        allows_ensemble: bool,
    ) -> float:
        """The default is 0, except for a single gauge, whose shared network is its own."""
        fit, shared_errors = self.fits[gauge], self._get_shared_errors(gauge, shared)
        if fit.final_steps:  # the shared network has no term for them
            return 0.0
        is_common, is_blended = ~np.isnan(shared_errors), allows_ensemble and not fit.feedback
        has_transfer_function = any(member.is_transfer_function for member, _ in members) and not fit.feedback
        default = (0.5 if is_blended and has_transfer_function else 1.0) if len(self.gauge_rows) == 1 else 0.0
        has_spurious_fit = fit.feedback and not fit.is_explained and members[0][0].is_exogenous
        if is_common.sum() < MIN_COMMON_ROWS or (default and has_spurious_fit):
            return default
        own_errors = sum(weight * member.fold_errors[is_common] for member, weight in members)
        weights = (0.0, 0.5, 1.0) if is_blended else (0.0, 1.0)
        scores = {
            weight: compute_rms(weight * shared_errors[is_common] + (1 - weight) * own_errors) for weight in weights
        }
        if fit.feedback:
            own_free_run = compute_rms(members[0][0].free_run_errors[is_common])
            shared_free_run = self._measure_shared_free_run(gauge, shared)
            if self.problem.full_dataset.y.shape[1] > 1:  # that run read the observed values of the other outputs
                shared_free_run = max(shared_free_run, own_free_run)
            preference = SIMULATOR_PREFERENCE if members[0][0].is_simulator and fit.is_explained else 1.0
            scores = {
                0.0: combine_errors(fit, scores[0.0], own_free_run, is_common) / preference,
                1.0: combine_errors(fit, scores[1.0], shared_free_run, is_common),
            }
        if has_transfer_function:
            scores = {weight: score * SHARED_OPTIMISM**weight for weight, score in scores.items()}
        scores[default] *= 1 - REPLACEMENT_MARGIN
        return min(scores, key=scores.__getitem__)

    def _measure_shared_free_run(self, gauge: Gauge, shared: ModelEvaluation) -> float:
        fit, rows = self.fits[gauge], self.gauge_rows[gauge]
        errors: list[FloatArray] = []
        assert fit.feedback is not None
        dataset = self.problem.full_dataset.take(rows)
        dataset = replace(dataset, y=(dataset.y[:, [gauge.output_index]] - fit.center) / fit.scale)
        for validation_rows, predictor in shared.fold_predictors:
            start, stop = np.searchsorted(rows, [validation_rows.min(), validation_rows.max() + 1]).tolist()

            def predict(x: FloatArray, predictor: Predictor = predictor) -> FloatArray:
                return (predictor.predict(x)[:, gauge.output_index] - fit.center) / fit.scale

            if stop > (start := max(start, fit.first_fold_row)):
                errors.append(run_freely(predict, dataset, fit.feedback, start, stop))
        return compute_rms(np.concatenate(errors)) if errors else math.inf

    def _merge(self, choices: dict[Gauge, GaugeChoice], shared: Predictor, *, is_final: bool) -> Predictor:
        blends, spec = {}, self.problem.schema.series_spec
        assert spec is not None
        for gauge, (shared_weight, own_members, fit) in choices.items():
            center, scale = (fit.center, fit.scale) if fit else (0.0, 1.0)
            members = [
                GaugeMember(member.final_predictor if is_final else member.scored_predictor, 0, weight)
                for member, weight in own_members
            ]
            steps = (fit.final_steps if is_final else fit.scored_steps) if fit else []
            members += [GaugeMember(shared, gauge.output_index, shared_weight / scale)] if shared_weight else []
            blends[gauge] = GaugeBlend(
                members, -shared_weight * center / scale, center, scale, build_step_predictor(steps) if steps else None
            )
        return merge_gauge_predictors(blends, self.problem.full_dataset.y.shape[1], spec.series_id_index)


def _iter_level_steps(choices: dict[Gauge, GaugeChoice]) -> Iterator[tuple[Gauge, LevelStep]]:
    """Yield each gauge's steps, with their sizes in the units of the full dataset."""
    for gauge, (_, _, fit) in choices.items():
        if fit:
            yield from ((gauge, step._replace(size=fit.scale * step.size)) for step in fit.final_steps)


def _pool_errors(dataset: Dataset, search_row_count: int, fitted: FloatArray, out_of_fold: FloatArray) -> Errors:
    """The check and forecast rows are alternate tenths of the validated rows, as they are in five forward folds."""
    observed = np.where(np.isnan(out_of_fold), np.nan, dataset.y)
    blocks = np.array_split(np.flatnonzero(~np.isnan(observed).all(1)), 10)
    parts, predicted = [np.concatenate(blocks[0::2]), np.concatenate(blocks[1::2])], np.nan_to_num(out_of_fold)
    outputs = SplitArrays(fitted[:search_row_count], *(predicted[rows] for rows in parts))
    values = SplitArrays(dataset.y[:search_row_count], *(observed[rows] for rows in parts))
    weights = dataset.row_weights
    split_weights = (
        None if weights is None else SplitArrays(weights[:search_row_count], *(weights[rows] for rows in parts))
    )
    return compute_errors(outputs, SplitTargets(values, split_weights), dataset)
