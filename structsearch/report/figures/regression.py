"""Figures of a regression: predicted against observed values, and the residuals."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from structsearch.array_types import BoolArray, FloatArray
from structsearch.report.data import OutOfSamplePredictions, ReportData
from structsearch.report.figures.style import (
    BLUE,
    FULL_WIDTH,
    HALF_WIDTH,
    ORANGE,
    TEXT_COLOR,
    CaptionedFigure,
    add_axes,
    add_top_legend,
    create_plot,
)
from structsearch.report.formatting import truncate_text

MAX_POINTS = 1500  # in one figure; more are drawn as a 2-D histogram
MAX_TARGETS = 6
HISTOGRAM_BIN_COUNT = 90  # along each axis
HISTOGRAM_COLORMAP = LinearSegmentedColormap.from_list("density", ["#a5c8e4", BLUE, "#08233a"])
SUBPLOT_HEIGHT = 2.35  # inches

type TargetPlotFunction = Callable[[Axes, OutOfSamplePredictions, bool], None]  # the flag selects the histogram


def _compute_axis_limits(values: FloatArray) -> tuple[float, float]:
    lower, upper = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    margin = 0.04 * (upper - lower) + 1e-9 * abs(upper) or 1.0
    return lower - margin, upper + margin


def _draw_histogram(axes: Axes, x: FloatArray, y: FloatArray) -> None:
    """Bin the points within the current limits of `axes`."""
    extent = (*axes.get_xlim(), *axes.get_ylim())
    x_bins, y_bins = (
        np.minimum((values - lower) * (HISTOGRAM_BIN_COUNT / (upper - lower)), HISTOGRAM_BIN_COUNT - 1).astype(int)
        for values, (lower, upper) in ((x, extent[:2]), (y, extent[2:]))
    )
    counts = np.bincount(y_bins * HISTOGRAM_BIN_COUNT + x_bins, minlength=HISTOGRAM_BIN_COUNT**2)
    image = np.ma.log(counts.reshape(HISTOGRAM_BIN_COUNT, HISTOGRAM_BIN_COUNT))
    axes.imshow(
        image, HISTOGRAM_COLORMAP, vmin=0, extent=extent, origin="lower", aspect="auto", interpolation="none", zorder=1
    )


def _draw_points(axes: Axes, x: FloatArray, y: FloatArray, is_test_row: BoolArray, use_histogram: bool) -> None:
    """The rows are never subsampled, so that no outlier is hidden."""
    if use_histogram:
        _draw_histogram(axes, x, y)
        return
    for row_mask, color, label in ((~is_test_row, BLUE, "out of fold"), (is_test_row, ORANGE, "held out")):
        if row_mask.any():
            alpha = 0.4 if row_mask.sum() > 400 else 0.75
            axes.plot(x[row_mask], y[row_mask], "o", color=color, ms=2.8, mew=0, alpha=alpha, label=label)


def _draw_predictions(axes: Axes, predictions: OutOfSamplePredictions, use_histogram: bool) -> None:
    observed, predicted, is_test_row = predictions
    limits = _compute_axis_limits(np.append(observed, predicted))
    axes.set(xlim=limits, ylim=limits, xlabel="observed", ylabel="predicted")
    _draw_points(axes, observed, predicted, is_test_row, use_histogram)
    axes.plot(limits, limits, color=TEXT_COLOR, linewidth=0.7)


def _draw_residuals(axes: Axes, predictions: OutOfSamplePredictions, use_histogram: bool) -> None:
    observed, predicted, is_test_row = predictions
    residuals = observed - predicted
    y_limits = _compute_axis_limits(np.append(residuals, -residuals))
    axes.set(xlim=_compute_axis_limits(predicted), ylim=y_limits, xlabel="predicted", ylabel="observed − predicted")
    _draw_points(axes, predicted, residuals, is_test_row, use_histogram)
    axes.axhline(0, color=TEXT_COLOR, linewidth=0.7)


def _plot_targets(
    data: ReportData, draw_target: TargetPlotFunction, caption: str, page_width: float
) -> CaptionedFigure | None:
    targets = data.schema.targets
    if targets.classes:
        return None
    names, predictions = targets.names[:MAX_TARGETS], data.out_of_sample
    use_histogram = len(predictions.observed) * len(names) > MAX_POINTS
    caption += " Darker cells hold more rows." * use_histogram
    if len(names) == 1:
        figure, axes = create_plot(HALF_WIDTH, 3.2)
        draw_target(axes, predictions.select_target(0), use_histogram)
        axes.set_xlabel(f"{axes.get_xlabel()} {truncate_text(names[0], 36)}")
        add_top_legend(axes)
        return CaptionedFigure(figure, caption)
    column_count = 1 if page_width < FULL_WIDTH else 2 if len(names) in (2, 4) else 3
    row_count, column_width = -(-len(names) // column_count), page_width / column_count
    figure = Figure((page_width, SUBPLOT_HEIGHT * row_count))
    for target_index, name in enumerate(names):
        row, column = divmod(target_index, column_count)
        bottom = (row_count - 1 - row) * SUBPLOT_HEIGHT + 0.42
        axes = add_axes(figure, column * column_width + 0.6, bottom, column_width - 0.72, 1.68)
        draw_target(axes, predictions.select_target(target_index), use_histogram)
        axes.set_title(truncate_text(name, 26), weight="bold")
    if not use_histogram and predictions.is_test_row.any():
        caption += " Held-out rows are orange."
    if len(names) < len(targets.names):
        caption += f" The first {len(names)} of {len(targets.names)} targets are shown."
    return CaptionedFigure(figure, caption)


def plot_predictions(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    caption = f"{len(data.out_of_sample.observed):,} rows, each predicted by networks that were not trained on it."
    return _plot_targets(data, _draw_predictions, caption, page_width)


def plot_residuals(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    caption = "The residuals of the same rows. A curve would show a bias, and a funnel an error that is not constant."
    return _plot_targets(data, _draw_residuals, caption, page_width)
