"""Describes the stored record of the large-sample method (strategies/large_sample.py) in sentences.

A record of format 1 has only "met", "hidden", "hidden_after_pruning", "train", "test" and "sizes". It does not say
why growth stopped, so it gets no verdict.
"""

from collections.abc import Iterator
from typing import Any

from structsearch.formatting import format_count, format_number

type LargeSampleRecord = dict[str, Any]  # the value of "large_sample" in a summary

CONSTANT_OUTPUT_STD = 1e-3  # below this, a unit's correlations are those of rounding errors
STOP_REASONS = {
    "agreement": "the goal was reached and the gap was within the allowance",
    "plateau": "the validation error had stopped falling",
    "time_limit": "the time limit was reached",
    "size_limit": "the limit on the network's size was reached",
    "size_count_limit": "it tries no more sizes than that",
    "trial_limit": "its share of the trials was used",
    "budget": "its share of the search's budget was used",
    "diverged": "training diverged at the next size",
}


def describe_verdict(record: LargeSampleRecord) -> str:
    """Return the verdict, the gap that was allowed, why growth stopped, and the method's answer."""
    selected_size = f"{format_count(record['hidden'], 'hidden unit')} ({_format_errors(record)})"
    pruned_unit_count = record["hidden_after_pruning"]
    pruning = f" Merging dependent units left {pruned_unit_count}." if pruned_unit_count != record["hidden"] else ""
    if "verdict" not in record:
        size_count = format_count(len(record["sizes"]), "size")
        return f"Large-sample method: it tried {size_count} and chose {selected_size}.{pruning}"
    allowed_gap = f"{record['allowed_gap']:.0%}"
    minimum = f"The validation error was lowest at {selected_size}."
    split = record["halves"]
    missed_goal = (
        "no verdict, since the validation error was not shown to have stopped falling"
        if record["goal"] is None
        else f"no size that was tried reached the goal of {record['goal']:g}, so the errors were not compared"
    )
    verdict = {
        "met": f"the errors met at {selected_size}, within the allowed gap of {allowed_gap}.",
        "not_met": f"the errors did not meet: at the goal, their gap exceeded the allowed {allowed_gap}. {minimum}",
        "incomplete": f"no verdict: at the goal, the gap still exceeded the allowed {allowed_gap}. {minimum}",
        "goal_not_reached": f"{missed_goal}. {minimum}",
        "too_few_rows": (
            f"no verdict, since halves of {split['training_rows']} and {split['validation_rows']} rows are too small "
            f"to compare errors: the allowed gap is {allowed_gap}. It chose {selected_size}."
        ),
    }[record["verdict"]]
    return f"Large-sample method: {verdict} {_describe_stop(record)}{pruning}"


def describe_setup(record: LargeSampleRecord) -> Iterator[str]:
    """Yield steps 1 to 4, which introduce the table of sizes."""
    if "verdict" not in record:
        return
    split, step = record["halves"], record["step"]
    scaling = " Inputs are scaled into [0.1, 0.9]." if split["encoding"] == "range" else ""
    yield (
        f"1. Halves: {split['training_rows']:,} training rows and {split['validation_rows']:,} validation rows, "
        f"{split['mean_distance']:.2f} standard deviations apart in mean and {split['spread_distance']:.2f} in "
        f"spread.{scaling}"
    )
    yield f"2. Start: L0 = {format_count(record['sizes'][0]['hidden'], 'hidden unit')}, with random weights."
    increment = format_count(step, "unit") if step else "a third of the units (at least 1)"
    goal = (
        "a validation error that has stopped falling"
        if record["goal"] is None
        else f"a training error of {record['goal']:g}"
    )
    yield f"3. Growth: add d = {increment}, keep every weight and train again. The goal is {goal}."
    yield (
        f"4. Comparison: at the goal, the errors may differ by {record['allowed_gap']:.0%} of the larger "
        f"(tolerance {record['tolerance']:.0%}, sampling noise {record['allowed_gap'] - record['tolerance']:.0%})."
    )


def tabulate_sizes(record: LargeSampleRecord) -> list[tuple[str, ...]]:
    """Return the header, and a row for each size that was trained."""
    has_checks = "verdict" in record
    rows = [("hidden units", "training error", "validation error", *(("gap", "at goal", "within gap") * has_checks))]
    for size in record["sizes"]:
        checks: tuple[str, ...] = ()
        if has_checks:
            within_gap = "yes" if size["gap"] <= record["allowed_gap"] else "no"
            is_unknown = record["goal"] is None and size is record["sizes"][-1]  # no larger size was tried
            at_goal = "yes" if size["at_goal"] else "-" if is_unknown else "no"
            checks = (f"{size['gap']:.0%}", at_goal, within_gap if size["at_goal"] else "-")
        rows.append((str(size["hidden"]), format_number(size["train"]), format_number(size["test"]), *checks))
    return rows


def describe_merges(record: LargeSampleRecord) -> Iterator[str]:
    """Yield step 5: each unit that was deleted or merged, with its correlations, and then the answer."""
    if "verdict" not in record:
        return
    yield f"5. Dependent units, of the {record['hidden']} chosen:"
    if record["merges"] is None:
        yield "   Not examined, since the search had no trial or time left."
    elif record["hidden"] == 1:
        yield "   A single unit cannot be merged."
    for merge in record["merges"] or ():
        action = "Merged" if merge["accepted"] else "Kept"
        yield from (f"   {action} {_describe_unit(unit)}." for unit in merge["units"])
        retraining = "Retrained" if merge["accepted"] else "The error would be too high"
        yield f"     {retraining} with {format_count(merge['hidden'], 'unit')}: {_format_errors(merge)}."
    yield f"Answer: {format_count(record['hidden_after_pruning'], 'hidden unit')}."


def _describe_stop(record: LargeSampleRecord) -> str:
    return f"Growth stopped after {format_count(len(record['sizes']), 'size')}: {STOP_REASONS[record['stop_reason']]}."


def _describe_unit(unit: LargeSampleRecord) -> str:
    if unit["output_std"] < CONSTANT_OUTPUT_STD:
        return f"unit {unit['unit']} (nearly constant: standard deviation {unit['output_std']:.1g})"
    return (
        f"unit {unit['unit']} (correlation {unit['correlation']:.3f} with unit {unit['closest_unit']}, "
        f"{unit['multiple_correlation']:.3f} with all others)"
    )


def _format_errors(errors: LargeSampleRecord) -> str:
    return f"training error {format_number(errors['train'])}, validation error {format_number(errors['test'])}"
