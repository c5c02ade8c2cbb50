"""The sentences that a result leads with: the user's metric, and recall and precision for unequal classes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from structsearch.formatting import format_number
from structsearch.stored_keys import SerializedDict

MAX_RARE_CLASS_RATIO = 0.5  # of a class's rows to those of the most frequent class
MAX_LISTED_CLASSES = 3
MAX_LISTED_ALIAS_GROUPS = 3


class MetricLabels(NamedTuple):
    score_key: str
    score_label: str
    error_label: str  # what E and the validation error measure


METRIC_LABELS = {
    "rmse": MetricLabels("rmse", "RMSE", "RMS error"),
    "mae": MetricLabels("mae", "MAE", "mean absolute error"),
    "mape": MetricLabels("mape", "MAPE (%)", "mean absolute percentage error"),
    "log-loss": MetricLabels("log_loss", "log loss", "log loss"),
    "roc-auc": MetricLabels("roc_auc", "ROC AUC", "1 − ROC AUC"),
    "balanced-accuracy": MetricLabels("balanced_accuracy", "balanced accuracy", "1 − balanced accuracy"),
}


def find_critical_classes(row_counts: Sequence[int], class_costs: Sequence[float]) -> list[int]:
    """Return the indices of the classes that cost most to miss; with equal costs, of the rare ones, rarest first."""
    indices = range(len(row_counts))
    if costly := [index for index, cost in enumerate(class_costs) if cost > min(class_costs)]:
        return sorted(costly, key=lambda index: -class_costs[index])[:MAX_LISTED_CLASSES]
    rare = [index for index in indices if 0 < row_counts[index] < MAX_RARE_CLASS_RATIO * max(row_counts)]
    return sorted(rare, key=lambda index: row_counts[index])[:MAX_LISTED_CLASSES]


def _format_score(value: float | None) -> str:
    return "undefined" if value is None else format_number(value)


def _describe_classes(scores: SerializedDict, class_costs: Sequence[float]) -> Iterator[str]:
    counts = scores.get("counts", {})  # absent for regression, and in format 1
    labels = list(counts)
    for index in find_critical_classes([count["observed"] for count in counts.values()], class_costs if counts else ()):
        label = labels[index]
        recall, precision = (
            "undefined" if (value := scores[key][label]) is None else f"{value:.3f}" for key in ("recall", "precision")
        )
        correct, observed, predicted = (counts[label][key] for key in ("correct", "observed", "predicted"))
        yield (
            f"for '{label}', recall {recall} ({correct:,} of {observed:,} found) and precision {precision} "
            f"({correct:,} of {predicted:,} predictions right)"
        )
    if "cost" in scores:
        yield f"a cost of {format_number(scores['cost'])} for each row"


def _describe_decision_rule(classes: Sequence[str], weights: Sequence[float]) -> str:
    if len(classes) == 2:
        index = int(weights[1] >= weights[0])
        return f"It predicts '{classes[index]}' where that has a probability above {min(weights) / sum(weights):.3g}."
    return "It predicts the class with the highest probability times its decision weight."


def build_headline(
    name: str, entry: SerializedDict | None, metadata: SerializedDict, settings: dict[str, Any]
) -> list[str]:
    """Return the leading sentences for the model `name`, whose entry in the result is `entry`.

    There are none for an unfinished study, or where the table's own first score tells enough.
    """
    scores = entry and (entry.get("test") or entry.get("validation"))
    if not (entry and scores):
        return []
    targets, metric, weight_column = (
        metadata["schema"]["targets"],
        settings.get("metric"),
        settings.get("weight_column"),
    )
    clauses = list(_describe_classes(scores, targets.get("class_costs", ())))
    if metric:
        labels = METRIC_LABELS[metric]
        unit = " standard deviations" * ("by_target" in scores and metric != "mape")
        value = _format_score(scores[labels.score_key])
        if metric == "mape" and "by_target" in scores:
            value = ", ".join(f"{_format_score(part['mape'])} for {key}" for key, part in scores["by_target"].items())
        clauses.insert(0, f"{labels.score_label} {value}{unit}")
    rows = "the test rows" if entry.get("test") else "the validation rows, which guided its choice"
    sentences = [f"On {rows}, {name} has: {'; '.join(clauses)}."] if clauses else []
    if entry.get("leave_one_out"):
        errors = "validation and test errors come" if metadata["scoring"] == "folds" else "validation error comes"
        sentences.append(
            f"{name} is a response surface. Its {errors} from leaving out each run in turn, which overstates the "
            "error of a small design."
        )
    if groups := entry.get("aliased_terms"):
        listed = "; ".join(", ".join(group) for group in groups[:MAX_LISTED_ALIAS_GROUPS])
        sentences.append(
            f"The runs cannot tell these terms apart: {listed}{'; …' * (len(groups) > MAX_LISTED_ALIAS_GROUPS)}. They "
            "share their effect, so predictions between the runs are uncertain. Axial runs separate squares, and "
            "a further fraction of the factorial separates products."
        )
    if weights := entry.get("decision_weights"):
        sentences.append(_describe_decision_rule(targets["classes"], weights))
    if metric and metric != "rmse":
        sentences.append(f"The measure of E and of the validation errors: {labels.error_label}.")
    if weight_column:
        exception = ", but counts are of rows" * bool(targets["classes"])
        sentences.append(f"Errors and scores are weighted by '{weight_column}'{exception}.")
    return sentences
