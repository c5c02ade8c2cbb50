"""Formats a study's result as the text that `run` and `show` print."""

import math
import os
import shlex
import subprocess
from collections.abc import Iterator

from structsearch.api.studies import Study
from structsearch.api.summaries import (
    ModelResult,
    Scores,
    StudyState,
    Summary,
    build_summary_messages,
    format_test_score,
    get_model_results,
    is_random_split_optimistic,
    lead_with_metric,
    list_baseline_scores,
    sort_by_size,
)
from structsearch.cli.large_sample_steps import format_large_sample_steps
from structsearch.cli.terminal import format_table
from structsearch.formatting import format_count, format_number

MAX_LISTED_CLASSES = 20
MODEL_HEADINGS = ("", "structure", "weights", "inputs", "validation")
ERROR_HEADINGS = ("errors", "E1 train", "E2 check", "E3 forecast", "E", "origin")
RECALL_MODEL_NAMES = ("best", "compact")


def format_command(command_name: str, study: Study, *options: str) -> str:
    """Return a shell command for `study`. A database URL may contain a password, so "URL" replaces it."""
    database = study.database
    storage_arguments = [] if database.is_default else ["--storage", database.label if database.path else "URL"]
    join_arguments = subprocess.list2cmdline if os.name == "nt" else shlex.join
    study_arguments = ["--study", study.name] if command_name == "forecast" else [study.name]
    return join_arguments(["structsearch", command_name, *study_arguments, *storage_arguments, *options])


def format_result(study: Study, with_details: bool = True) -> str:
    """`run` omits the details: the error components, and the diagnostics that need no action."""
    summary, results = study.summary(), get_model_results(study.storage)
    sections = [_format_title(summary), "\n".join(summary["headline"])]
    if results:
        sections += [
            _format_model_table(summary, results),
            _format_target_table(results["best"]),
            _format_series_table(summary, results["best"]),
            _format_recall_table(summary, results),
            _format_error_table(results) if with_details else "",
        ]
    sections += [
        format_large_sample_steps(summary),
        "\n".join([*build_summary_messages(summary, with_details), *_suggest_commands(summary, study)]),
    ]
    return "\n\n".join(filter(None, sections))


def _describe_inputs(summary: Summary) -> str:
    columns = [format_count(len(summary["inputs"]), "input")] if summary["inputs"] else []
    target_lags = ["its own past"] if summary["series"] and summary["series"]["horizon"] else []
    return " and ".join(columns + target_lags) or "its record over time"


def _format_title(summary: Summary) -> str:
    row_count, test_row_count = summary["rows"]["total"], summary["rows"]["test"]
    test_labels = {"holdout": f" ({test_row_count:,} held out)", "test": f" ({test_row_count:,} from the test table)"}
    return (
        f"{summary['name']}: {', '.join(summary['targets'])} from {_describe_inputs(summary)}, "
        f"{row_count:,} rows{test_labels.get(summary['scoring'], '')}, "
        f"{format_count(summary['trials'], 'trial')} in {summary['seconds']:,.1f} s"
    )


def _format_fraction(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _format_test_cells(scores: Scores | None, metric: str | None = None) -> dict[str, str]:
    """Return the table cells of `scores`, by column heading."""
    if scores is None:
        return {}
    if metric:
        return lead_with_metric(_format_test_cells(scores), scores, metric)
    if "accuracy" in scores:
        return {
            "test accuracy": _format_fraction(scores["accuracy"]),
            "log loss": format_number(scores["log_loss"]),
            "ROC AUC": _format_fraction(scores["roc_auc"]),
        }
    lower, upper = map(format_number, scores["rmse_range"])
    return {"test RMSE": f"{format_number(scores['rmse'])} ({lower} to {upper})", "R²": _format_fraction(scores["r2"])}


def _format_score_cells(result: ModelResult, random_split_heading: str | None, metric: str | None) -> dict[str, str]:
    """Return the test scores, followed by the optimistic score that a random split of dependent rows gives."""
    cells = _format_test_cells(result.test_scores, metric)
    if random_split_heading:
        scores = result.random_split_scores
        cells[random_split_heading] = format_test_score(scores) if scores else "-"
    return cells


def _format_model_table(summary: Summary, results: dict[str, ModelResult]) -> str:
    """Return the Pareto front by ascending size, and then the baselines."""
    best, metric, random_split_heading = results["best"], summary["metric"], None
    if any(result.random_split_scores for result in results.values()):
        random_split_heading = "random split (optimistic)" if is_random_split_optimistic(best) else "random split"
    input_counts = {point["name"]: f"{len(point['inputs']):,}" for point in summary["pareto_front"]}
    score_headings = _format_score_cells(best, random_split_heading, metric)

    def align_cells(cells: dict[str, str]) -> list[str]:
        return [cells.get(heading, "-") for heading in score_headings]

    rows, fold_baselines = [(*MODEL_HEADINGS, *score_headings)], []
    for name, result in sort_by_size(results).items():
        sizes = f"{result.parameter_count:,}", input_counts.get(name, "-")
        score_cells = align_cells(_format_score_cells(result, random_split_heading, metric))
        rows.append((name, result.structure, *sizes, format_number(result.validation_error), *score_cells))
    for name, subset, scores in list_baseline_scores(summary):
        if subset == "test":
            score_cells = align_cells(_format_test_cells(scores, metric))
            rows.append(("baseline", name, *[""] * (len(MODEL_HEADINGS) - 2), *score_cells))
        else:
            fold_baselines.append(f"{name}, {format_test_score(scores)}")
    footer = f"\nBaselines on the folds: {'; '.join(fold_baselines)}." if fold_baselines else ""
    return format_table(rows, left_aligned=(0, 1)) + footer


def _format_error_table(results: dict[str, ModelResult]) -> str:
    rows: list[tuple[str, ...]] = [ERROR_HEADINGS]
    for name, result in sort_by_size(results).items():
        errors = (result.train_error, result.check_error, result.forecast_error, result.composite_error)
        derivation = "selected by gauge" if result.is_merged_by_gauge else "distilled"
        origin = f"trial {result.trial_number}" if result.is_trial else derivation
        rows.append((name, *map(format_number, errors), origin))
    return format_table(rows, left_aligned=(0, len(ERROR_HEADINGS) - 1))


def _format_target_table(best: ModelResult) -> str:
    scores_by_target = (best.test_scores or {}).get("by_target")
    if not scores_by_target:
        return ""
    cells_by_target = {name: _format_test_cells(scores) for name, scores in scores_by_target.items()}
    header = ("best, by target", *next(iter(cells_by_target.values())))
    rows = [(name, *cells.values()) for name, cells in cells_by_target.items()]
    return format_table([header, *rows]) + "\nThe first table's errors are of the standardised targets."


def _format_series_table(summary: Summary, best: ModelResult) -> str:
    """Return each gauge's test scores beside the HST regression's, for a table of several series."""
    if not (scores_by_series := (best.test_scores or {}).get("by_series")):
        return ""
    hst_scores = (summary["baselines"].get("hst") or {}).get("by_series", {})
    cells_by_series = {
        name: _format_test_cells(scores) | ({"hst": format_test_score(hst_scores[name])} if hst_scores else {})
        for name, scores in scores_by_series.items()
    }
    header = ("best, by series", *next(iter(cells_by_series.values())))
    return format_table([header, *((name, *cells.values()) for name, cells in cells_by_series.items())])


def _format_recall_table(summary: Summary, results: dict[str, ModelResult]) -> str:
    """Return each class's test recall, beside that of always predicting the majority class."""
    best_recall, majority = (results["best"].test_scores or {}).get("recall"), summary["commonest"]
    if not best_recall:
        return ""
    scores_by_model = {
        name: result.test_scores
        for name, result in results.items()
        if name in RECALL_MODEL_NAMES and result.test_scores
    }
    class_names, footer = list(best_recall), ""
    if len(class_names) > MAX_LISTED_CLASSES:
        class_names.sort(key=lambda name: math.inf if best_recall[name] is None else best_recall[name])
        footer = f"\nThese are the {MAX_LISTED_CLASSES} hardest of {len(class_names)} classes; --json has all."
    rows = [("test recall", *scores_by_model, f"always '{majority['class']}'")]
    for name in class_names[:MAX_LISTED_CLASSES]:
        recalls = [scores["recall"][name] for scores in scores_by_model.values()]
        rows.append((name, *map(_format_fraction, [*recalls, name == majority["class"]])))
    accuracies = [scores["accuracy"] for scores in (*scores_by_model.values(), majority)]
    rows.append(("all rows (accuracy)", *map(_format_fraction, accuracies)))
    return format_table(rows) + footer


def _suggest_commands(summary: Summary, study: Study) -> Iterator[str]:
    commands = []
    if summary["state"] in (StudyState.STOPPED, StudyState.FAILED):
        commands.append(format_command("resume", study))
    elif not summary["provisional"]:
        commands.append(format_command("report", study, "-o", "report.html"))
    if summary["best"]:
        commands.append(format_command("export", study, "-o", "model.json"))
    if summary["series"] and not summary["provisional"]:
        commands.append(format_command("forecast", study))
    if commands:
        if summary["pareto_front"]:
            yield "export, report and show take any of these networks, as in --pick compact."
        yield f"Next: {', or '.join(commands)}"
