"""`large-sample`: grow one hidden layer until the training and the validation half have the same error.

1. Split the rows into two halves that agree in mean and variance. This is the search's screening split.
2. Start with L0 hidden units and random weights, and train.
3. If the goal is not reached, add d units, keep every existing weight, and train again.
4. If it is reached, stop if the validation error equals the training error; otherwise add d units as in 3.
5. Delete and merge linearly dependent units. The count that remains is the answer.

Without `--goal`, the goal is a validation error that has stopped falling as the layer grows. `run_task` follows these
steps, and records them in the last trial's attribute "large_sample", from which the study's summary describes them.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from structsearch.fitting.fitter import CandidateFitter
from structsearch.fitting.scoring import Errors
from structsearch.metrics import compute_consistency
from structsearch.network.network import Network
from structsearch.network.transforms import add_units
from structsearch.selection.trial import Candidate, Trial
from structsearch.stored_keys import SerializedDict
from structsearch.strategies.base import ProposalContext
from structsearch.strategies.task import Task, TaskContext
from structsearch.strategies.unit_pruning import iter_pruning_steps
from structsearch.training.unit_pruning import UnitDependence

if TYPE_CHECKING:
    from structsearch.settings import Settings

MAX_SIZES = 40
MAX_ADDED_UNITS = 200
GROWTH_DIVISOR = 3  # without `--step`, d is a third of the current units
SHARED_BUDGET_FRACTION = 0.02  # preferred for the first size, when other strategies run too
PLATEAU_SIZES = 3  # consecutive sizes without a lower validation error
PLATEAU_TOLERANCE = 0.02  # validation errors within this fraction of the lowest count as equal
MAX_SAMPLING_GAP = 0.3  # if sampling noise alone allows a wider gap (below 45 rows in each half), there is no verdict
SCALED_ROUNDING_ERROR = 1e-7
MAX_COMPARED_COLUMNS = 50  # in the distance between the halves


class SizeResult(NamedTuple):
    network: Network
    errors: Errors

    @property
    def unit_count(self) -> int:
        return self.network.hidden_layer_sizes[0]

    def to_dict(self) -> SerializedDict:
        return {"hidden": self.unit_count, "train": self.errors.train, "test": self.errors.validation}


@dataclass(frozen=True)
class GrowthCriteria:
    """The conditions of steps 3 and 4. A gap is the difference of the two errors, as a fraction of the larger."""

    goal: float | None
    tolerance: float
    sampling_gap: float  # two standard errors of the gap between samples of the halves' sizes
    rounding_error: float  # smaller differences count as zero

    def compute_gap(self, size: SizeResult) -> float:
        train, validation = size.errors.train, size.errors.validation
        return abs(validation - train) / max(train, validation) if abs(validation - train) > self.rounding_error else 0

    def filter_at_goal(self, sizes: list[SizeResult]) -> list[SizeResult]:
        """Without a goal, the last size is excluded: only a larger one can show that the error has stopped falling."""
        if self.goal is not None:
            return [size for size in sizes if size.errors.train <= self.goal]
        lowest_error = min(size.errors.validation for size in sizes)
        return [size for size in sizes[:-1] if size.errors.validation <= (1 + PLATEAU_TOLERANCE) * lowest_error]

    def filter_agreeing(self, sizes: list[SizeResult]) -> list[SizeResult]:
        allowed_gap = self.tolerance + self.sampling_gap
        return [size for size in self.filter_at_goal(sizes) if self.compute_gap(size) <= allowed_gap]

    def check_termination(self, sizes: list[SizeResult]) -> str | None:
        """Return the method's reason to stop growing, or None to continue."""
        if self.goal is not None:
            if self.filter_agreeing(sizes):
                return "agreement"
            sizes = self.filter_at_goal(sizes)  # once more units no longer help, the gap will not close
        errors = [size.errors.validation for size in sizes]
        earlier_error = min(errors[:-PLATEAU_SIZES], default=math.inf)
        recent_error = min(errors[-PLATEAU_SIZES:], default=0.0)
        return "plateau" if recent_error > (1 - PLATEAU_TOLERANCE) * earlier_error else None

    def decide_verdict(self, sizes: list[SizeResult], stop_reason: str) -> str:
        if not self.filter_at_goal(sizes):
            return "goal_not_reached"
        if self.filter_agreeing(sizes):
            return "met" if self.sampling_gap <= MAX_SAMPLING_GAP else "too_few_rows"
        return "not_met" if stop_reason == "plateau" else "incomplete"


def propose_tasks(context: ProposalContext) -> Iterator[Task]:
    settings, factory = context.settings, context.factory
    if context.strategy_trials:
        return
    fields = {"encoding": "range"} if settings.plain else context.preprocessing_fields
    initial_units = settings.start or 1
    budget_fraction = 1.0 if context.is_only_strategy else SHARED_BUDGET_FRACTION
    config = factory.make_second_order_config((initial_units,), budget_fraction, **fields)
    config = config or factory.make_second_order_config((initial_units,), 1.0, **fields)
    if config is None:
        return
    max_units = max(
        unit_count
        for unit_count in range(initial_units, initial_units + MAX_ADDED_UNITS)
        if factory.is_allowed(replace(config, hidden_layer_sizes=(unit_count,)))
    )
    scaled_goal = (settings.goal or 0.0) / factory.dataset.target_scale
    config = replace(config, target_error=0.0 if config.log_target else scaled_goal)
    step = settings.step or int(settings.plain)  # 0 selects GROWTH_DIVISOR
    task = context.make_multi_trial_task(
        config, MAX_SIZES, widest=max_units, step=step, goal=settings.goal, tolerance=settings.tolerance
    )
    yield replace(task, cost=context.budget)


def run_task(context: TaskContext) -> Iterator[Candidate]:
    step, goal, tolerance = (context.task.arguments[name] for name in ("step", "goal", "tolerance"))

    # Step 1: the halves.
    split = context.split
    sampling_gap = 2 * math.sqrt(0.5 / len(split.training_indices) + 0.5 / len(split.validation_indices))
    criteria = GrowthCriteria(goal, tolerance, sampling_gap, SCALED_ROUNDING_ERROR * context.dataset.target_scale)

    # Step 2: L0 units with random weights.
    fitter = context.make_fitter()
    network = fitter.fit_network()

    # Steps 3 and 4: add d units until the goal is reached and the errors agree.
    sizes: list[SizeResult] = []
    candidates: list[Candidate] = []
    while True:
        config = replace(fitter.config, hidden_layer_sizes=network.hidden_layer_sizes)
        candidates.append(context.score_and_record(fitter, network, config))
        if (errors := candidates[-1].trial.errors) is None:
            stop_reason: str | None = "diverged"
            break
        sizes.append(SizeResult(network, errors))
        unit_count = sizes[-1].unit_count
        added_count = step or max(1, unit_count // GROWTH_DIVISOR)
        if stop_reason := criteria.check_termination(sizes) or _check_limits(context, unit_count + added_count):
            break
        new_units = fitter.initialize_network((added_count,)).blocks[0]
        network = fitter.train(add_units(network, 0, new_units.weights, new_units.bias), fitter.config)
    if not sizes:
        yield from candidates
        return
    selected_size = next(iter(criteria.filter_agreeing(sizes)), min(sizes, key=lambda size: size.errors.validation))

    # Step 5: delete and merge dependent units.
    pruned, merges = _merge_dependent_units(context, fitter, selected_size, goal)
    if pruned:
        candidates.append(context.record_trial(fitter, pruned))

    verdict = criteria.decide_verdict(sizes, stop_reason or "")
    unit_counts_at_goal = {size.unit_count for size in criteria.filter_at_goal(sizes)}
    record = selected_size.to_dict() | {
        "met": verdict == "met",
        "verdict": verdict,
        "stop_reason": stop_reason,
        "hidden_after_pruning": pruned.trial.hidden_layer_sizes[0] if pruned else selected_size.unit_count,
        "halves": _describe_halves(context),
        "step": step,
        "goal": goal,
        "tolerance": tolerance,
        "allowed_gap": tolerance + sampling_gap,
        "sizes": [
            size.to_dict() | {"gap": criteria.compute_gap(size), "at_goal": size.unit_count in unit_counts_at_goal}
            for size in sizes
        ],
        "merges": merges,
    }
    yield from candidates[:-1]
    yield candidates[-1]._replace(trial=replace(candidates[-1].trial, attributes={"large_sample": record}))


def find_answer(settings: Settings, trials: Sequence[Trial]) -> Trial | None:
    """Return the trial that is the method's answer, if `large-sample` is the search's only strategy."""
    record = next((trial.attributes["large_sample"] for trial in trials if "large_sample" in trial.attributes), None)
    if set(settings.strategy) != {"large-sample"} or record is None:
        return None
    layer_sizes = (record["hidden_after_pruning"],)
    return next((trial for trial in reversed(trials) if trial.hidden_layer_sizes == layer_sizes), None)


def _check_limits(context: TaskContext, next_unit_count: int) -> str | None:
    """Return the limit of the search that forbids a layer of `next_unit_count` units, or None."""
    max_trials = context.task.max_trials
    if time.time() > context.deadline:
        return "time_limit"
    if next_unit_count > context.task.arguments["widest"]:
        return "size_limit"
    if context.trial_count + (max_trials > 2) >= max_trials:  # one trial is reserved for step 5
        return "trial_limit" if max_trials < MAX_SIZES else "size_count_limit"
    return "budget" if context.is_exhausted else None


def _merge_dependent_units(
    context: TaskContext, fitter: CandidateFitter, size: SizeResult, goal: float | None
) -> tuple[Candidate | None, list[SerializedDict] | None]:
    """Return the smallest pruned network that keeps the validation error and the goal, and a record of each attempt.

    The record is None if the search's limits left no trial or time for this step.
    """
    if context.trial_count >= context.task.max_trials or fitter.loop.is_past_deadline:
        return None, None
    max_validation_error = (1 + PLATEAU_TOLERANCE) * size.errors.validation
    max_training_error = goal if goal is not None and size.errors.train <= goal else math.inf
    unit_numbers = list(range(1, size.unit_count + 1))  # of the remaining units, as numbered before pruning
    pruned, merges = None, []
    for candidate, dependences in iter_pruning_steps(context, fitter, size.network):
        if (errors := candidate.trial.errors) is None:
            break
        is_accepted = errors.validation <= max_validation_error and errors.train <= max_training_error
        units = [_record_merged_unit(dependence, size.network.input_count, unit_numbers) for dependence in dependences]
        result = {"hidden": len(unit_numbers), "train": errors.train, "test": errors.validation}
        merges.append(result | {"units": units, "accepted": is_accepted})
        if not is_accepted:
            break
        pruned = candidate
    return pruned, merges


def _record_merged_unit(dependence: UnitDependence, input_count: int, unit_numbers: list[int]) -> SerializedDict:
    """Return the record of a merged unit, and remove its number from `unit_numbers`."""
    unit_number = unit_numbers.pop(dependence.unit - input_count)
    closest_index = int(np.abs(dependence.correlations).argmax())
    return {
        "unit": unit_number,
        "closest_unit": unit_numbers[closest_index],
        "correlation": float(dependence.correlations[closest_index]),
        "multiple_correlation": dependence.multiple_correlation,
        "output_std": dependence.output_std,
    }


def _describe_halves(context: TaskContext) -> SerializedDict:
    dataset, split = context.dataset, context.split
    training_half, validation_half = (
        np.hstack([dataset.x[row_indices, :MAX_COMPARED_COLUMNS], dataset.y[row_indices]])
        for row_indices in (split.training_indices, split.validation_indices)
    )
    distances = compute_consistency(training_half, validation_half)
    return {
        "training_rows": len(training_half),
        "validation_rows": len(validation_half),
        "mean_distance": distances["mean"],
        "spread_distance": distances["variance"],
        "encoding": context.task.config.encoding,
    }
