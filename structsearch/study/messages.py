"""The summary messages: the sentences that follow a study's result table."""

from collections.abc import Iterator
from typing import Any

from structsearch.formatting import format_count, format_number
from structsearch.pipeline.timeseries.baselines import list_baselines
from structsearch.stored_keys import SerializedDict
from structsearch.study.headline import METRIC_LABELS
from structsearch.study.large_sample_text import describe_verdict
from structsearch.study.monotone_messages import describe_monotone_columns
from structsearch.study.records import ModelResult, Scores, StudyState

type Summary = dict[str, Any]  # the document that `show --json` prints

MAX_LISTED_INPUTS = 6
MIN_LISTED_IMPORTANCE = 0.005  # a smaller fraction would be displayed as 0%
TEST_POPULATIONS = {"group": "new groups", "time": "later rows"}  # by kind of split


def build_summary_messages(summary: Summary, with_details: bool = True) -> list[str]:
    """Without `with_details`, return only the messages that a user can act on."""
    return [
        *_describe_state(summary),
        *(_describe_scoring(summary) if with_details or summary["scoring"] == "none" else ()),
        *_describe_poor_fit(summary),
        *_describe_split(summary),
        *_describe_series(summary, with_details),
        *describe_monotone_columns(summary),
        *summary.get("source_study", {}).get("warnings", ()),
        *_describe_findings(summary, with_details),
        *(_describe_diagnostics(summary) if with_details else ()),
    ]


def format_test_score(scores: Scores) -> str:
    """Return the accuracy for classification, or the RMSE for regression, with its label."""
    return f"accuracy {scores['accuracy']:.3f}" if "accuracy" in scores else f"RMSE {format_number(scores['rmse'])}"


def lead_with_metric(cells: dict[str, str], scores: Scores, metric: str | None) -> dict[str, str]:
    """Return the table `cells` of the test `scores`, by heading, with the score of the user's `metric` first."""
    if metric in (None, "rmse") or (metric == "mape" and "by_target" in scores):  # standardized values have no MAPE
        return cells
    score_key, label, _ = METRIC_LABELS[metric or ""]
    other_cells = {heading: cell for heading, cell in cells.items() if heading != label}
    return {f"test {label}": format_number(scores.get(score_key))} | other_cells


def is_random_split_optimistic(result: ModelResult) -> bool:
    """Return whether the random-split score is better than the test score, or True if either is missing."""
    test_scores, random_scores = result.test_scores, result.random_split_scores
    if not (test_scores and random_scores):
        return True
    if "accuracy" in test_scores:
        return bool(random_scores["accuracy"] > test_scores["accuracy"])
    return bool(random_scores["rmse"] < test_scores["rmse"])


def _describe_state(summary: Summary) -> Iterator[str]:
    if summary["state"] == StudyState.FINISHED:
        return
    progress = summary["progress"]
    yield {
        StudyState.RUNNING: f"The study is running: {progress['stage'] or 'starting'}, {progress['done']:.0%} done.",
        StudyState.STOPPED: "The study is stopped.",
        StudyState.FAILED: f"The study failed: {summary['error']}",
    }[summary["state"]]
    if not summary["provisional"]:
        yield "This is the result from when it last finished."
    elif summary["best"]:
        yield "These are the best trials so far, each trained on only a part of the rows. They have no test score yet."


def _describe_scoring(summary: Summary) -> Iterator[str]:
    if summary["provisional"]:
        return
    row_count = summary["rows"]["total"]
    refit_message = f"Test errors were measured on held-out rows, before the refit on all {row_count:,} rows."
    fold_procedure = "the same structures, trained" if "source_study" in summary else "a shorter search"
    errors = "The networks' test errors" if summary["best"].get("leave_one_out") else "Test errors"
    yield {
        "holdout": refit_message if summary["refit"] else "Test errors are those of the very weights that are kept.",
        "test": "Test errors are those of the kept weights on the test table, which the search did not read.",
        "folds": f"{errors} come from {fold_procedure} on each outer fold. The kept weights used all the rows.",
        "none": "No rows were held out, so there is no test score. The validation error guided the choice.",
    }[summary["scoring"]]


def _describe_poor_fit(summary: Summary) -> Iterator[str]:
    test_scores = summary["best"] and summary["best"]["test"]
    if test_scores and test_scores.get("r2") is not None and test_scores["r2"] <= 0:
        yield "On the test rows, the best network predicts no better than their mean."


def _describe_split(summary: Summary) -> Iterator[str]:
    """For dependent rows, yield the population that the errors hold for, and the score of a random split."""
    split = summary["split"]
    if split["kind"] == "random" or summary["provisional"] or summary["series"]:
        return
    test_follows_split = summary["scoring"] in ("holdout", "folds")
    errors = "Validation and test errors" if test_follows_split else "Validation errors"
    intervals = "" if summary["classes"] else ", and the intervals,"
    yield f"{errors}{intervals} are for {TEST_POPULATIONS[split['kind']]}: {split['reason']}."
    best = ModelResult.from_dict(summary["best"])
    if best.random_split_scores:
        scope = "more rows of known groups" if split["kind"] == "group" else "rows between known ones"
        verdict = "optimistic figure" if is_random_split_optimistic(best) else "figure, here no better than the test's,"
        yield (
            f"Validated on randomly drawn rows instead, best has {format_test_score(best.random_split_scores)}. "
            f"That {verdict} holds only for {scope}; --split random selects and scores for those."
        )


def describe_level_steps(series: SerializedDict) -> Iterator[str]:
    for step in series.get("level_steps", ()):  # absent in format 1
        gauge = f"'{step['target']}'" + (f" of '{step['series']}'" if step["series"] else "")
        yield (
            f"{gauge} steps by {format_number(step['size'])} at {step['since']}, which no input explains. best treats "
            "that as permanent. Check whether the gauge was replaced or the structure moved."
        )


def _describe_series(summary: Summary, with_details: bool) -> Iterator[str]:
    series = summary["series"]
    if not series:
        return
    horizon = f", judged {format_count(series['horizon'], 'step')} ahead" if series["horizon"] else ""
    if with_details or horizon:
        yield f"Series: {series['first']} to {series['last']}, step {series['step']}{horizon}."
    if not series["beats_persistence"]:
        yield f"The network does not clearly beat the baseline: {list_baselines(series)[0][0]}."
    yield from describe_level_steps(series)
    if series["one_step"]:
        yield f"One step ahead: {format_test_score(series['one_step'])}."
    if recursive_scores := series["free_run"]:
        steps = format_count(recursive_scores["steps"], "step")
        caveat = "" if recursive_scores["held_out"] else " (on rows that it was trained on)"
        yield f"Free run of {steps} on its own output: {format_test_score(recursive_scores)}{caveat}."


def _describe_findings(summary: Summary, with_details: bool) -> Iterator[str]:
    if summary["large_sample"] and (with_details or "large-sample" in summary["strategies"]):
        yield describe_verdict(summary["large_sample"])
    top_inputs = sorted(summary["importance"].items(), key=lambda pair: -pair[1])[:MAX_LISTED_INPUTS]
    if labels := [f"{name} {fraction:.0%}" for name, fraction in top_inputs if fraction > MIN_LISTED_IMPORTANCE]:
        yield f"Most important: {', '.join(labels)}."
    if summary["used_up"]:
        yield "The search space is used up: the strategies had nothing new to try."


def _describe_diagnostics(summary: Summary) -> Iterator[str]:
    if distances := summary["consistency"]:
        mean_distances, std_distances = (
            " and ".join(f"{distances[role][moment]:.2f}" for role in ("check", "forecast"))
            for moment in ("mean", "variance")
        )
        yield (
            f"Consistency: check and forecast rows differ from training rows by {mean_distances} standard deviations "
            f"in mean, {std_distances} in spread."
        )
