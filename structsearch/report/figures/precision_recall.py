"""The precision-recall curve of each rare or costly class."""

import numpy as np

from structsearch.array_types import BoolArray, FloatArray
from structsearch.data.targets import Targets
from structsearch.metrics import expand_binary_probabilities
from structsearch.report.data import ReportData
from structsearch.report.figures.style import BLUE, FULL_WIDTH, HALF_WIDTH, CaptionedFigure, create_plot
from structsearch.report.formatting import truncate_text
from structsearch.study.headline import find_critical_classes

MAX_CURVE_POINTS = 500
LINE_STYLES = ("-", "--", ":")


def compute_precision_recall(
    is_positive: BoolArray, scores: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the recall and the precision at each distinct threshold of `scores`, from the highest down."""
    order = np.argsort(-scores, kind="stable")
    is_last_of_tie = np.append(np.diff(scores[order]) != 0, True)
    hits, totals = (values[order].cumsum()[is_last_of_tie] for values in (weights * is_positive, weights))
    return hits / hits[-1], hits / totals


def plot_precision_recall(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    if not (classes := data.schema.targets.classes):
        return None
    is_member = expand_binary_probabilities(data.out_of_sample.observed) == 1
    row_counts = is_member.sum(0).tolist()
    class_indices = find_critical_classes(row_counts, data.schema.targets.class_costs)
    if not (class_indices := [index for index in class_indices if row_counts[index]]):
        return None
    probabilities = expand_binary_probabilities(data.out_of_sample.predicted)
    chosen = Targets.from_dict(data.storage[f"model/{data.pick}"]["targets"]).choose_classes(probabilities)
    all_weights = data.problem.get("row_weights")
    weights = np.ones(len(chosen)) if all_weights is None else all_weights[data.is_out_of_sample]
    figure, axes = create_plot(HALF_WIDTH, 3.0, top=0.12)
    for index, line_style in zip(class_indices, LINE_STYLES, strict=False):
        is_positive, is_chosen = is_member[:, index], chosen == index
        recalls, precisions = compute_precision_recall(is_positive, probabilities[:, index], weights)
        points = np.unique(np.searchsorted(recalls, np.linspace(0, 1, MAX_CURVE_POINTS)))
        label = truncate_text(f"class {classes[index]}", 28)
        axes.plot(recalls[points], precisions[points], line_style, color=BLUE, linewidth=1.2, label=label)
        if is_chosen.any():
            hit_weight = weights[is_positive & is_chosen].sum()
            recall, precision = (hit_weight / weights[mask].sum() for mask in (is_positive, is_chosen))
            axes.scatter(recall, precision, 36, BLUE, linewidths=0, zorder=3)
    axes.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04), xlabel="recall", ylabel="precision")
    axes.legend(loc="lower left")
    return CaptionedFigure(
        figure,
        "Precision-recall curve, for every threshold of the probability, on rows that were not trained on. Recall is "
        "the share of a class that is found, and precision the share of its predictions that are right. A dot marks "
        "the model's decision rule.",
    )
