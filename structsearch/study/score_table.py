"""One model's scores on its training, validation and test rows, beside the baselines': a table for a paper."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.pipeline.row_scores import score_rows
from structsearch.storage.base import StudyStorage
from structsearch.stored_keys import SerializedDict
from structsearch.study.baselines import list_baseline_scores
from structsearch.study.model_predictions import ModelPredictions
from structsearch.study.records import Scores
from structsearch.study.summary import BASELINE_MODEL_NAME, get_model_result, to_json_value

MAX_EQUATION_WEIGHTS = 300  # of a network whose equation is displayed with its scores
MAX_TRAINING_ROWS = 50_000  # evenly spaced rows are scored if there are more
REGRESSION_METRICS = {"r2": "R²", "rmse": "RMSE", "mae": "MAE", "mape": "MAPE (%)"}
CLASSIFICATION_METRICS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log loss",
    "roc_auc": "ROC AUC",
}
METRIC_LABELS = REGRESSION_METRICS | CLASSIFICATION_METRICS
FRACTION_METRICS = ("r2", "accuracy", "balanced_accuracy", "roc_auc")


def _iter_subset_scores(predictions: ModelPredictions) -> Iterator[tuple[str, int, Scores | None]]:
    """Yield each subset's name, its number of distinct rows, and the model's scores on it."""
    problem, storage = replace(predictions.problem, schema=predictions.schema), predictions.storage

    def score_subset(row_indices: IndexArray, predicted: FloatArray) -> tuple[int, Scores | None]:
        return len(np.unique(row_indices)), score_rows(problem, row_indices, predicted)

    training_indices = np.arange(0, problem.search_row_count, math.ceil(problem.search_row_count / MAX_TRAINING_ROWS))
    yield "training", *score_subset(training_indices, predictions.predict_rows(training_indices))
    if stored := predictions.out_of_sample:
        yield "validation", *score_subset(stored["validation_row_indices"], stored["validation"])
    test_row_count = len(stored["test"]) if stored else storage["outline"]["rows"]["test"]
    yield "test", test_row_count, get_model_result(storage, predictions.name).test_scores


def build_score_records(predictions: ModelPredictions) -> list[SerializedDict]:
    """Return a record for each target, model and subset of the rows. A baseline has no row count of its own."""
    storage, targets = predictions.storage, predictions.problem.schema.targets
    models = [predictions]
    if predictions.name != BASELINE_MODEL_NAME:
        models.append(replace(predictions, name=BASELINE_MODEL_NAME))
    entries: list[tuple[str, str, int | None, Scores | None]] = [
        (model.name, *entry) for model in models for entry in _iter_subset_scores(model)
    ]
    entries += [(name, subset, None, scores) for name, subset, scores in list_baseline_scores(storage["result"])]
    metrics, records = CLASSIFICATION_METRICS if targets.classes else REGRESSION_METRICS, []
    for target in targets.names:
        for name, subset, row_count, scores in entries:
            if scores:
                target_scores = scores.get("by_target", {}).get(target, scores)
                record = {"target": target, "model": name, "subset": subset, "row_count": row_count}
                records.append(record | {metric: target_scores.get(metric) for metric in metrics})
    return to_json_value(records)


def format_score_cells(records: list[SerializedDict]) -> list[list[str]]:
    """Return the headings, then each record. Numbers are ASCII without separators, so a spreadsheet parses them."""

    def format_cell(key: str, value: str | float | None) -> str:
        if value is None or key not in METRIC_LABELS:
            return "-" if value is None else str(value)
        if key in FRACTION_METRICS:
            return f"{value:.4f}"
        return f"{value:.0f}" if 1e3 <= float(value) < 1e9 else f"{value:#.4g}"

    headings = [METRIC_LABELS.get(key, "rows" if key == "row_count" else key) for key in records[0]]
    return [headings, *([format_cell(key, value) for key, value in record.items()] for record in records)]


def describe_subsets(storage: StudyStorage, name: str) -> str:
    """Return which weights gave the scores of each subset."""
    scoring, result = storage["outline"]["scoring"], get_model_result(storage, name)
    sentences = ["Training: the exported weights, on the rows that the search used."]
    if storage.get(f"predictions/{name}"):
        folds = "the first folds" if result.is_student else "each run" if result.is_leave_one_out else "each fold"
        sentences.append(f"Validation: the same structure, trained again for {folds}, on the rows left out.")
    if weight_column := storage["settings"].get("weight_column"):
        sentences.insert(0, f"The scores are weighted by '{weight_column}'.")
    if scoring == "folds" and result.is_leave_one_out:
        sentences.append("Test: the same as validation, since a design has no runs to spare.")
    elif scoring == "folds":
        sentences.append("Test: the corresponding network of a shorter search on each outer fold, on that fold's rows.")
    elif scoring == "holdout" and storage["result"].get("refit", storage["settings"]["refit"]):
        sentences.append("Test: this network on the held-out rows, before its last refit, which used them too.")
    elif scoring != "none":
        sentences.append("Test: the exported weights, on rows that the search never read.")
    return " ".join(sentences)
