"""Figures of the inputs: their permutation importance and their partial dependence."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from structsearch.array_types import FloatArray
from structsearch.formatting import format_count
from structsearch.metrics import expand_binary_probabilities
from structsearch.report.data import ReportData, cache_per_report
from structsearch.report.figures.style import (
    BLUE,
    FULL_WIDTH,
    GRAY,
    PALETTE,
    CaptionedFigure,
    add_axes,
    create_canvas,
    draw_segments,
    estimate_label_width,
    scale_label_length,
)
from structsearch.report.formatting import format_percent, truncate_text
from structsearch.report.partial_dependence import PartialDependence, compute_partial_dependence

MAX_BARS = 16
MAX_SUBPLOTS = 8
MAX_LINES = 5  # targets or classes in one subplot
BAR_SPACING, SUBPLOT_HEIGHT = 0.19, 1.05  # inches


def plot_bars(labels: list[str], bar_values: list[float], page_width: float) -> Figure:
    """Return horizontal bars for the fractions `bar_values`, which are in descending order."""
    left = max(estimate_label_width(labels) + 0.15, 0.62)
    figure, axes = create_canvas(page_width, BAR_SPACING * len(labels) + 0.1)
    bar_ys = 0.05 + BAR_SPACING * (np.arange(len(labels)) + 0.5)
    end_xs = left + (page_width - left - 0.55) * np.array(bar_values) / bar_values[0]
    starts, ends = np.column_stack([np.full(len(labels), left), bar_ys]), np.column_stack([end_xs, bar_ys])
    draw_segments(axes, starts, ends, color=BLUE, linewidth=9, solid_capstyle="butt")
    for label, value, y, end_x in zip(labels, bar_values, bar_ys, end_xs, strict=True):
        axes.text(left - 0.07, y, label, ha="right", va="center")
        axes.text(end_x + 0.05, y, format_percent(value), va="center", size=7.5)
    return figure


def plot_importance(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    names, importances = list(data.result["importance"]), list(data.result["importance"].values())  # descending
    if not importances or not importances[0]:
        return None
    bar_values, omitted_values = importances[:MAX_BARS], importances[MAX_BARS:]
    labels = [truncate_text(name, scale_label_length(36, page_width)) for name in names[:MAX_BARS]]
    figure = plot_bars(labels, bar_values, page_width)
    caption = "Importance: how much the predictions change when a column is shuffled, as a share of the sum over all."
    if data.schema.series_spec:
        caption += " A column counts with all that is derived from it; the time column stands for season and trend."
    if omitted_values:
        omitted_columns = format_count(len(omitted_values), "column")
        caption += f" The other {omitted_columns} share {format_percent(sum(omitted_values))}."
    return CaptionedFigure(figure, caption)


def _select_lines(data: ReportData, curves: list[PartialDependence]) -> tuple[list[str], str, list[FloatArray]]:
    """Return the lines' names, the y label, and each curve's values with shape (grid values, lines)."""
    targets = data.schema.targets
    if not targets.classes and len(targets.names) == 1:
        return [""], targets.names[0], [targets.restore_predictions(curve.outputs) for curve in curves]
    if targets.classes and len(targets.classes) == 2:
        return [""], f"P({targets.names[0]} = {targets.classes[1]})", [curve.outputs for curve in curves]
    curve_outputs = [expand_binary_probabilities(curve.outputs) for curve in curves]
    total_ranges = sum(np.ptp(outputs, axis=0) for outputs in curve_outputs)
    output_indices = np.sort(np.argsort(-total_ranges, kind="stable")[:MAX_LINES])
    line_names = [(targets.classes or targets.output_names)[index] for index in output_indices]
    y_label = "probability" if targets.classes else "standard deviations"
    return line_names, y_label, [outputs[:, output_indices] for outputs in curve_outputs]


def _needs_rotated_labels(curve: PartialDependence) -> bool:
    return curve.labels is not None and estimate_label_width(curve.labels) * len(curve.labels) > 1.5


def _draw_curve(axes: Axes, curve: PartialDependence, values: FloatArray, is_time_series: bool) -> None:
    x = curve.grid if curve.labels is None else np.arange(len(curve.labels))
    for y, color in zip(values.T, PALETTE, strict=False):
        axes.plot(x, y, "-" if curve.labels is None else "o:", color=color, ms=4)
    axes.locator_params(nbins=4)
    if curve.labels is None:
        axes.plot(curve.deciles, 0 * curve.deciles, marker=2, ls="", color=GRAY, transform=axes.get_xaxis_transform())
        axes.locator_params("x", nbins=3 if np.abs(x).max() > 2000 or np.ptp(x) < 0.1 else 4)
    else:
        is_rotated = _needs_rotated_labels(curve)
        labels = [truncate_text(label, 13 if is_rotated else 26) for label in curve.labels]
        axes.set_xticks(x, labels, size=6.5, rotation=40 * is_rotated, ha="right" if is_rotated else "center")
        axes.tick_params("x", pad=1 if is_rotated else 3.5)
        axes.set_xlim(-0.5, len(x) - 0.5)
    prefix = "Δ " if is_time_series and curve.labels is None else ""
    axes.set_title(prefix + truncate_text(curve.input_name, 22), weight="bold", y=1)


@cache_per_report
def _compute_curve(data: ReportData, column_index: int) -> PartialDependence | None:
    predictor = data.load_predictor(data.pick)
    return compute_partial_dependence(data.schema, predictor, data.storage["sample"]["x"], column_index)


def plot_partial_dependence(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    schema = data.schema
    input_indices = {column.name: index for index, column in enumerate(schema.inputs)}
    ranked_indices = [
        input_indices[name]
        for name, importance in data.result["importance"].items()
        if importance and name in input_indices
    ]
    curves = [curve for column_index in ranked_indices[:MAX_SUBPLOTS] if (curve := _compute_curve(data, column_index))]
    if not curves:
        return None
    line_names, y_label, curve_values = _select_lines(data, curves)
    is_narrow = page_width < FULL_WIDTH
    column_count = 2 if is_narrow or len(curves) <= 2 else 3 if len(curves) in (3, 5, 6) else 4
    legend_column_count = 2 if is_narrow else MAX_LINES
    legend_height = (0.08 + 0.17 * -(-len(line_names) // legend_column_count)) * (len(line_names) > 1)
    row_count, column_width = -(-len(curves) // column_count), (page_width - 0.62) / column_count
    bottom_margin = 0.6 if any(map(_needs_rotated_labels, curves)) else 0.34
    row_height = bottom_margin + SUBPLOT_HEIGHT + 0.22
    figure = Figure((page_width, row_height * row_count + legend_height))
    y_min = np.min([values.min() for values in curve_values])
    y_max = np.max([values.max() for values in curve_values])
    y_margin = 0.07 * (y_max - y_min) + 1e-9 * abs(y_max) or 1.0
    for index, (curve, values) in enumerate(zip(curves, curve_values, strict=True)):
        row, column = divmod(index, column_count)
        bottom = (row_count - 1 - row) * row_height + bottom_margin
        axes = add_axes(figure, 0.62 + column * column_width, bottom, column_width - 0.2, SUBPLOT_HEIGHT)
        axes.set_ylim(float(y_min - y_margin), float(y_max + y_margin))
        _draw_curve(axes, curve, values, schema.series_spec is not None)
        if column:
            axes.yaxis.set_major_formatter("")
    figure.text(0.08 / page_width, 0.53, truncate_text(y_label, 22 * row_count), rotation=90, va="center")
    if len(line_names) > 1:
        legend_labels = [truncate_text(name, 18) for name in line_names]
        figure.legend(axes.lines[: len(line_names)], legend_labels, loc="upper center", ncols=legend_column_count)
    caption = _describe_partial_dependence(data, len(curves) < len(ranked_indices), len(line_names))
    return CaptionedFigure(figure, caption)


def _describe_partial_dependence(data: ReportData, omits_inputs: bool, line_count: int) -> str:
    schema = data.schema
    caption = f"Response curves{' of the most important inputs' * omits_inputs}: the mean prediction as one input "
    if schema.series_spec:
        caption += (
            "is raised or lowered for good, with its lags and averages, while the others stay as they were. "
            "The range is one standard deviation of the slowest average that the network reads."
        )
    else:
        caption += "moves and the others stay as they were. The ticks on the axis mark the input’s deciles."
    if 1 < line_count < schema.targets.output_count:
        caption += f" The {line_count} {'classes' if schema.targets.classes else 'targets'} that move most are drawn."
    return caption + " They show what the network has learned, which need not be cause and effect."
