"""The report's tables, as text cells."""

import math
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from structsearch.data.schema import Column
from structsearch.messages import describe_exclusion, translate_message
from structsearch.report.confusion import compute_confusion_matrix
from structsearch.report.data import ReportData
from structsearch.report.formatting import (
    MISSING_VALUE_TEXT,
    format_fixed,
    format_list,
    format_percent,
    format_significant,
    truncate_text,
)
from structsearch.selection.trial import Trial
from structsearch.stored_keys import SerializedDict
from structsearch.study.baselines import list_baseline_scores
from structsearch.study.messages import lead_with_metric
from structsearch.study.score_table import build_score_records, format_score_cells

MAX_TRIAL_ROWS = 2500
MAX_PRUNING_ROWS = 10
MAX_TABLE_ROWS = 300  # of any other table
MAX_CELL_WIDTH = 120
MAX_FAILURE_MESSAGE_WIDTH = 60
MAX_LISTED_CATEGORIES = 5
CANDIDATE_ERROR_DIGITS = 4  # significant digits, where many similar candidates are compared
ERROR_LABELS = ("E1 train", "E2 check", "E3 forecast", "E")
PRUNING_STRATEGIES = ("prune", "sparse", "inputs")

type Row = list[str]
type TableBuilder = Callable[[ReportData], ReportTable | None]  # None if the table would be empty


class Heading(NamedTuple):
    label: str
    is_numeric: bool


class ReportTable(NamedTuple):
    headings: list[Heading]
    rows: list[Row]
    omitted_row_count: int = 0


def _make_text_headings(*labels: str) -> list[Heading]:
    return [Heading(label, is_numeric=False) for label in labels]


def _make_numeric_headings(*labels: str) -> list[Heading]:
    return [Heading(label, is_numeric=True) for label in labels]


def _make_table(headings: list[Heading], rows: list[Row]) -> ReportTable | None:
    """Return the table within MAX_TABLE_ROWS and MAX_CELL_WIDTH, or None if `rows` is empty."""
    visible_rows = [
        [cell if len(cell) < MAX_CELL_WIDTH / 2 else truncate_text(cell, MAX_CELL_WIDTH) for cell in row]
        for row in rows[:MAX_TABLE_ROWS]
    ]
    return ReportTable(headings, visible_rows, len(rows) - len(visible_rows)) if rows else None


def _format_candidate_errors(errors: Iterable[float]) -> Row:
    return [format_significant(error, CANDIDATE_ERROR_DIGITS) for error in errors]


def _format_main_scores(scores: SerializedDict | None) -> dict[str, str]:
    """Return the cells of the main test scores, by column label."""
    if not scores:
        return {}
    if "accuracy" in scores:
        return {"test accuracy": format_percent(scores["accuracy"]), "log loss": format_significant(scores["log_loss"])}
    lower, upper = map(format_significant, scores["rmse_range"])
    label = "test RMSE, standardised" if "by_target" in scores else "test RMSE"
    return {label: f"{format_significant(scores['rmse'])} ({lower}\u00a0to {upper})", "R²": format_fixed(scores["r2"])}


def _format_model_scores(data: ReportData, scores: SerializedDict | None) -> dict[str, str]:
    return lead_with_metric(_format_main_scores(scores), scores, data.settings.get("metric")) if scores else {}


def build_model_table(data: ReportData) -> ReportTable | None:
    """List the Pareto front by ascending size, and then the baselines."""
    input_counts = {point["name"]: f"{len(point['inputs']):,}" for point in data.result.get("pareto_front", ())}
    rows = [
        [
            name,
            model.structure + ", distilled" * model.is_student,
            f"{model.parameter_count:,}",
            input_counts.get(name, MISSING_VALUE_TEXT),
            *map(format_significant, (model.validation_error, model.composite_error)),
            *_format_model_scores(data, model.test_scores).values(),
        ]
        for name, model in data.front.items()
    ]
    labels = ["weights", "inputs", "validation error", "E"]
    rows += [
        ["baseline", name, *[MISSING_VALUE_TEXT] * len(labels), *_format_model_scores(data, scores).values()]
        for name, subset, scores in list_baseline_scores(data.result)
        if subset == "test"
    ]
    labels += _format_model_scores(data, data.picked_result.test_scores)
    return _make_table(_make_text_headings("", "structure") + _make_numeric_headings(*labels), rows)


def build_subset_table(data: ReportData) -> ReportTable | None:
    """List the picked model's scores on its training, validation and test rows, beside the baselines'."""
    labels, *rows = format_score_cells(build_score_records(data.picked_predictions))
    return _make_table(_make_text_headings(*labels[:3]) + _make_numeric_headings(*labels[3:]), rows)


def build_score_table(data: ReportData) -> ReportTable | None:
    """List all test scores of each selected model or, with several gauges, those of the picked model for each."""
    if (picked_scores := data.picked_result.test_scores) is None:
        return None
    gauge_scores = picked_scores.get("by_series") or picked_scores.get("by_target")
    scores_by_name = gauge_scores or {
        name: model.test_scores for name, model in data.front.items() if model.test_scores
    }
    if "accuracy" in picked_scores:
        rows = [
            [
                name,
                format_percent(scores["accuracy"]),
                format_significant(scores["log_loss"]),
                format_fixed(scores["roc_auc"]),
            ]
            for name, scores in scores_by_name.items()
        ]
        headings = _make_text_headings("test rows") + _make_numeric_headings("accuracy", "log loss", "ROC AUC")
        return _make_table(headings, rows)
    rows = [
        [
            name,
            *(format_significant(scores[key]) for key in ("rmse", "mae", "max_error")),
            format_percent(scores["mape"] and scores["mape"] / 100),
            format_fixed(scores["r2"]),
        ]
        for name, scores in scores_by_name.items()
    ]
    headings = _make_text_headings(f"test rows, {data.pick} network" if gauge_scores else "test rows")
    headings += _make_numeric_headings("RMSE", "mean absolute error", "largest error", "MAPE", "R²")
    return _make_table(headings, rows)


def build_class_table(data: ReportData) -> ReportTable | None:
    if not data.schema.targets.classes:
        return None
    labels, counts = compute_confusion_matrix(data)
    test_recalls = (data.picked_result.test_scores or {}).get("recall", {})
    rows = []
    for index, (label, class_counts) in enumerate(zip(labels, counts, strict=True)):
        is_known_class = index < counts.shape[1]
        observed_count = int(class_counts.sum())
        correct_count = int(class_counts[index]) if is_known_class else 0
        predicted_count = int(counts[:, index].sum()) if is_known_class else 0
        recall, precision = (correct_count / total if total else None for total in (observed_count, predicted_count))
        error_counts = np.where(np.arange(len(class_counts)) == index, 0, class_counts)
        top_confusion = (
            f"{labels[error_counts.argmax()]} ({error_counts.max():,})" if error_counts.any() else MISSING_VALUE_TEXT
        )
        percentages = map(format_percent, (recall, precision, test_recalls.get(label)))
        rows.append([label, f"{observed_count:,}", *percentages, top_confusion])
    headings = [
        *_make_text_headings("class"),
        *_make_numeric_headings("rows", "recall", "precision", "test recall"),
        *_make_text_headings("most often taken for"),
    ]
    return _make_table(headings, rows)


def build_shortlist_table(data: ReportData) -> ReportTable | None:
    """List the cross-validated candidates, in ascending order of the validation error."""
    rows = [
        [
            str(candidate["trial"]),
            ", ".join(data.model_names_by_trial.get(candidate["trial"], [])),
            data.trials[candidate["trial"]].structure,
            data.trials[candidate["trial"]].strategy,
            f"{candidate['weights']:,}",
            *_format_candidate_errors(candidate[key] for key in ("tested", "train", "check", "forecast", "E")),
        ]
        for candidate in sorted(data.cross_validation["finalists"], key=lambda candidate: candidate["tested"])
    ]
    headings = [
        *_make_numeric_headings("trial"),
        *_make_text_headings("chosen", "structure", "strategy"),
        *_make_numeric_headings("weights", "validation error", *ERROR_LABELS),
    ]
    return _make_table(headings, rows)


def _iter_pruning_results(data: ReportData) -> Iterator[tuple[Trial, Trial]]:
    """For each pruning task, yield the unpruned trial and the task's trial with the lowest validation error."""
    trials_by_task: dict[tuple[int, int], list[Trial]] = {}
    for trial in data.trials:
        is_pruning_step = trial.strategy in PRUNING_STRATEGIES or (trial.config and trial.config.initial_layer_sizes)
        if is_pruning_step and trial.state == "complete":
            trials_by_task.setdefault((trial.round_index, trial.task_index), []).append(trial)
    for task_trials in trials_by_task.values():
        first_trial = task_trials[0]
        unpruned = first_trial if first_trial.parent is None else data.trials[first_trial.parent]
        pruned = min(task_trials, key=attrgetter("validation_error"))
        if pruned.strategy == "large-sample" and pruned.config:
            initial_size_trials = (
                trial
                for trial in data.trials
                if trial.strategy == pruned.strategy and trial.hidden_layer_sizes == pruned.config.initial_layer_sizes
            )
            unpruned = next(initial_size_trials, unpruned)
        if pruned.parameter_count < unpruned.parameter_count:
            yield unpruned, pruned


def build_pruning_table(data: ReportData) -> ReportTable | None:
    trial_pairs = sorted(_iter_pruning_results(data), key=lambda pair: pair[1].validation_error)
    rows = [
        [
            pruned.strategy,
            f"{unpruned.structure} (trial {unpruned.number})",
            f"{pruned.structure} (trial {pruned.number})",
            f"{sum(unpruned.hidden_layer_sizes)} → {sum(pruned.hidden_layer_sizes)}",
            f"{unpruned.parameter_count:,} → {pruned.parameter_count:,}",
            f"{format_significant(unpruned.validation_error)} → {format_significant(pruned.validation_error)}",
        ]
        for unpruned, pruned in trial_pairs[:MAX_PRUNING_ROWS]
    ]
    headings = _make_text_headings("strategy", "from", "to")
    headings += _make_numeric_headings("hidden units", "weights", "validation error")
    return _make_table(headings, rows)


def _format_column_value(value: float, std: float) -> str:
    """Use more digits where `value` is large relative to its column's `std`, as for a map coordinate."""
    digits = 4 + int(math.log10(max(abs(value) / (std or math.inf), 1)))
    return f"{float(f'{value:.{digits}g}') if value % 1 else value:,.15g}".replace("-", "−")


def _format_column_statistics(column: Column) -> tuple[str, str]:
    """Return the column's range and median, or its categories and mode."""
    statistics = column.minimum, column.maximum, column.median_or_mode
    if column.is_date:
        minimum, maximum, median = (str(np.datetime64(int(days), "D")) for days in statistics)
    elif column.categories is None:
        minimum, maximum, median = (_format_column_value(value, column.std) for value in statistics)
    else:
        mode = column.categories[int(column.median_or_mode)] if column.categories else MISSING_VALUE_TEXT
        return format_list(column.categories, MAX_LISTED_CATEGORIES), mode
    return f"{minimum} to {maximum}", median


def build_input_table(data: ReportData) -> ReportTable | None:
    importances = data.result.get("importance", {})
    rows = [
        [
            column.name + f" [{column.unit}]" * bool(column.unit),
            *_format_column_statistics(column),
            *[format_percent(importances.get(column.name))] * bool(importances),
        ]
        for column in sorted(data.schema.inputs, key=lambda column: -importances.get(column.name, 0))
    ]
    headings = _make_text_headings("input", "values trained on", "median or commonest")
    return _make_table(headings + _make_numeric_headings("importance") * bool(importances), rows)


def build_excluded_column_table(data: ReportData) -> ReportTable | None:
    rows = [[name, describe_exclusion(reason)] for name, reason in data.metadata["ignored"].items()]
    return _make_table(_make_text_headings("column left out", "why"), rows)


def build_outlier_table(data: ReportData) -> ReportTable | None:
    rows = [
        [f"{outlier['row']:,}", outlier["column"], f"{outlier['value']:.15g}", translate_message(outlier["reason"])]
        for outlier in data.metadata.get("outliers", [])
    ]
    headings = [
        Heading("row", is_numeric=True),
        Heading("column", is_numeric=False),
        Heading("value", is_numeric=True),
        Heading("why", is_numeric=False),
    ]
    return _make_table(headings, rows)


def build_consistency_table(data: ReportData) -> ReportTable | None:
    rows = [
        [f"{role} rows", format_fixed(distance["mean"]), format_fixed(distance["variance"])]
        for role, distance in data.result["consistency"].items()
    ]
    headings = _make_text_headings("distance from the training rows") + _make_numeric_headings("in mean", "in spread")
    return _make_table(headings, rows)


def _format_trial_row(trial: Trial, model_names: list[str]) -> Row:
    if errors := trial.errors:
        error_cells = _format_candidate_errors([errors.train, errors.check, errors.forecast, errors.composite])
    else:
        error_cells = [MISSING_VALUE_TEXT] * len(ERROR_LABELS)
    state_labels = {
        "complete": "",
        "pruned": "given up",
        "failed": f"failed: {truncate_text(trial.stop_reason, MAX_FAILURE_MESSAGE_WIDTH)}",
    }
    return [
        str(trial.number),
        trial.strategy,
        trial.structure,
        trial.config.trainer if trial.config else "",
        f"{trial.parameter_count:,}",
        *error_cells,
        format_fixed(trial.seconds, 2),
        ", ".join(model_names) or state_labels.get(trial.state, trial.state),
    ]


def build_trial_table(data: ReportData) -> ReportTable | None:
    """List the MAX_TRIAL_ROWS trials with the lowest composite error, and every selected trial."""
    ranked_trials = data.scored_trials + [trial for trial in data.trials if not trial.errors]
    rows = [
        _format_trial_row(trial, data.model_names_by_trial.get(trial.number, []))
        for rank, trial in enumerate(ranked_trials)
        if rank < MAX_TRIAL_ROWS or trial.number in data.model_names_by_trial
    ]
    headings = [
        *_make_numeric_headings("trial"),
        *_make_text_headings("strategy", "structure", "trainer"),
        *_make_numeric_headings("weights", *ERROR_LABELS, "seconds"),
        *_make_text_headings("note"),
    ]
    return ReportTable(headings, rows, len(ranked_trials) - len(rows)) if rows else None


# The keys are the names that the template uses. The first group needs a finished search.
RESULT_TABLE_BUILDERS: dict[str, TableBuilder] = {
    "models": build_model_table,
    "subsets": build_subset_table,
    "scores": build_score_table,
    "classes": build_class_table,
    "shortlist": build_shortlist_table,
    "consistency": build_consistency_table,
}
STUDY_TABLE_BUILDERS: dict[str, TableBuilder] = {
    "pruning": build_pruning_table,
    "inputs": build_input_table,
    "excluded_columns": build_excluded_column_table,
    "outliers": build_outlier_table,
    "trials": build_trial_table,
}


def build_tables(data: ReportData) -> dict[str, ReportTable | None]:
    builders = (RESULT_TABLE_BUILDERS if data.result else {}) | STUDY_TABLE_BUILDERS
    return {name: build_table(data) for name, build_table in builders.items()}
