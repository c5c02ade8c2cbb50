"""Figures of a classifier: the confusion matrix and the calibration curve."""

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, PowerNorm

from structsearch.array_types import FloatArray
from structsearch.metrics import expand_binary_probabilities
from structsearch.report.confusion import compute_confusion_matrix
from structsearch.report.data import ReportData
from structsearch.report.figures.style import (
    BLUE,
    FULL_WIDTH,
    HALF_WIDTH,
    TEXT_COLOR,
    CaptionedFigure,
    create_canvas,
    create_plot,
    estimate_label_width,
)
from structsearch.report.formatting import truncate_text

MAX_HALF_WIDTH_CLASSES = 8
MAX_LABELED_CLASSES = 40
MAX_FULLY_ANNOTATED_CLASSES = 12  # with more classes, only cells of at least MIN_ANNOTATED_FRACTION show their count
MIN_ANNOTATED_FRACTION = 0.03
CONFUSION_COLORMAP = LinearSegmentedColormap.from_list("confusion", ["#f6f8fa", BLUE])
CALIBRATION_BIN_COUNT = 10
Z_95 = 1.96  # the normal quantile of a two-sided 95% interval


def _format_cell_count(count: int, max_length: float) -> str:
    return f"{count:,}" if len(f"{count:,}") <= max_length or count < 1000 else f"{count / 1000:.0f}k"


def plot_confusion_matrix(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    if not data.schema.targets.classes:
        return None
    class_names, counts = compute_confusion_matrix(data)
    class_count = len(class_names)
    width = HALF_WIDTH if class_count <= MAX_HALF_WIDTH_CLASSES else page_width
    is_labeled, is_fully_annotated = class_count <= MAX_LABELED_CLASSES, class_count <= MAX_FULLY_ANNOTATED_CLASSES
    labels = [truncate_text(name, 22 if width == FULL_WIDTH else 14) for name in class_names] if is_labeled else []
    label_width = estimate_label_width(labels)
    left = 0.35 + label_width
    cell_size = min(width - left - 0.1, 2.5 if width == HALF_WIDTH else 0.42 * class_count, 5.8) / class_count
    has_rotated_labels = label_width > cell_size
    left += (width - left - cell_size * class_count) / 2
    right, bottom = left + cell_size * counts.shape[1], 0.1 + cell_size * class_count
    height = bottom + 0.3 + (0.72 * label_width + 0.1 if has_rotated_labels else 0.15)
    figure, axes = create_canvas(width, height)
    fractions = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    extent = left, right, bottom, 0.1
    axes.imshow(fractions, CONFUSION_COLORMAP, PowerNorm(0.6, 0, 1), extent=extent, interpolation="none", aspect="auto")
    axes.set(xlim=(0, width), ylim=(height, 0))
    font_size = 8 if cell_size > 0.3 else 6.5 if cell_size > 0.2 else 5.5
    alignment = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if has_rotated_labels else {"ha": "center"}
    for index, label in enumerate(labels):
        offset = cell_size * (index + 0.5)
        axes.text(left - 0.05, 0.1 + offset, label, ha="right", va="center", size=max(font_size, 7))
        if index < counts.shape[1]:
            axes.text(left + offset, bottom + 0.06, label, alignment | {"va": "top", "size": max(font_size, 7)})
    is_annotated = is_labeled & (is_fully_annotated | (fractions >= MIN_ANNOTATED_FRACTION))
    for row, column in np.argwhere(is_annotated):
        color = "white" if fractions[row, column] > 0.55 else TEXT_COLOR
        axes.text(
            left + cell_size * (column + 0.5),
            0.1 + cell_size * (row + 0.5),
            _format_cell_count(counts[row, column], cell_size * 125 / font_size),
            {"ha": "center", "va": "center", "size": font_size, "color": color},
        )
    axes.text(left - label_width - 0.18, (0.1 + bottom) / 2, "observed", rotation=90, ha="center", va="center")
    axes.text((left + right) / 2, height - 0.08, "predicted", ha="center")
    caption = (
        f"{counts.sum():,} rows, each predicted by networks that were not trained on it. "
        "The shade is the share of the observed class"
    )
    if is_labeled and not is_fully_annotated:
        caption += f"; shares below {MIN_ANNOTATED_FRACTION:.0%} have no number"
    return CaptionedFigure(figure, f"{caption}.")


def _compute_wilson_interval(frequencies: FloatArray, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    denominators = 1 + Z_95**2 / counts
    centers = (frequencies + Z_95**2 / (2 * counts)) / denominators
    half_widths = Z_95 * np.sqrt(frequencies * (1 - frequencies) / counts + Z_95**2 / (4 * counts**2)) / denominators
    return centers - half_widths, centers + half_widths


def plot_calibration(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    """Plot the calibration of the positive class or, with more than two classes, of each row's predicted class."""
    if not (classes := data.schema.targets.classes):
        return None
    is_binary = len(classes) == 2
    one_hot = expand_binary_probabilities(data.out_of_sample.observed)
    probabilities = expand_binary_probabilities(data.out_of_sample.predicted)
    cells = np.arange(len(one_hot)), np.ones(len(one_hot), int) if is_binary else probabilities.argmax(1)
    confidences, is_observed_class = probabilities[cells], one_hot[cells] == 1
    bins = np.minimum(confidences * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
    bin_sums = np.array([np.bincount(bins, values) for values in (np.ones(len(bins)), confidences, is_observed_class)])
    counts, confidence_sums, observed_counts = bin_sums[:, bin_sums[0] > 0]
    mean_confidences, frequencies = confidence_sums / counts, observed_counts / counts
    figure, axes = create_plot(HALF_WIDTH, 3.0, top=0.12)
    axes.plot((0, 1), (0, 1), color=TEXT_COLOR, linewidth=0.7)
    axes.vlines(mean_confidences, *_compute_wilson_interval(frequencies, counts), color=BLUE, linewidth=0.9, alpha=0.55)
    axes.scatter(mean_confidences, frequencies, 10 + 60 * counts / counts.max(), BLUE, linewidths=0, zorder=3)
    event = truncate_text(f"{data.schema.targets.names[0]} = {classes[1]}", 28) if is_binary else "the likeliest class"
    axes.set(
        xlim=(-0.04, 1.04),
        ylim=(-0.04, 1.04),
        xlabel=f"predicted probability of {event}",
        ylabel="share of rows in which it was so",
    )
    return CaptionedFigure(
        figure,
        "Calibration. Probabilities that can be taken at their word lie on the diagonal. "
        "Larger dots stand for more rows, and the bars are 95% ranges.",
    )
