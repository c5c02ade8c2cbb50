"""Draws the records of a series' gauges, for the report and for `--plot`."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from structsearch.array_types import FloatArray
from structsearch.data.schema import Schema
from structsearch.report.figures.style import BLUE, FULL_WIDTH, GREEN, TEXT_COLOR, add_axes
from structsearch.report.formatting import format_percent, truncate_text
from structsearch.report.records import Record, get_series_title, get_value_label

MAX_TIME_BINS = 500  # in one subplot; a longer series is reduced to the minimum and maximum of each bin
MAX_MARKERS = 700  # in one subplot; more observations are drawn as a line
# A line is broken at an interval that exceeds both this fraction of the duration and this multiple of the median.
BREAK_DURATION_FRACTION, BREAK_MEDIAN_FACTOR = 0.015, 5
SUBPLOT_HEIGHT, LEGEND_LINE_HEIGHT = 2.0, 0.18  # inches
ALARM_COLOR = "#c81e3c"
MAX_ZOOMED_RECORDS = 4
ZOOM_FACTOR = 5  # the duration of a zoomed subplot, as a multiple of its forecast's
ROWS_PER_COLUMN = 12  # the aspect of a grid of many subplots


def downsample_min_max(times: FloatArray, values: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the start time, minimum and maximum of each time bin, with a bin of NaN at each break in `times`."""
    duration = float(np.ptp(times)) or 1.0
    bins = (times - times[0]) * (MAX_TIME_BINS / duration) // 1 if len(times) > MAX_TIME_BINS else np.arange(len(times))
    bin_starts = np.flatnonzero(np.diff(bins, prepend=-1))
    binned = np.array([times[bin_starts], np.fmin.reduceat(values, bin_starts), np.fmax.reduceat(values, bin_starts)])
    intervals = np.diff(binned[0])
    median_interval = np.median(intervals) if len(intervals) else 0
    max_interval = max(BREAK_DURATION_FRACTION * duration, BREAK_MEDIAN_FACTOR * median_interval)
    bin_times, minima, maxima = np.insert(binned, np.flatnonzero(intervals > max_interval) + 1, np.nan, axis=1)
    return bin_times, minima, maxima


def draw_line(axes: Axes, times: FloatArray, values: FloatArray, color: str, label: str) -> None:
    if not len(times):
        return
    bin_times, minima, maxima = downsample_min_max(times, values)
    is_falling = np.diff(minima + maxima, prepend=0) < 0
    vertices = np.column_stack([np.where(is_falling, maxima, minima), np.where(is_falling, minima, maxima)])
    axes.plot(bin_times.repeat(2), vertices.ravel(), color=color, linewidth=0.8, label=label)


def to_plot_times(schema: Schema, times: FloatArray) -> FloatArray:
    has_dates = schema.series_spec and schema.series_spec.has_dates
    return times + (date2num(np.datetime64("1970-01-01")) if has_dates else 0)


def create_time_axes(
    schema: Schema, titles: list[str], width: float, column_count: int = 1
) -> tuple[Figure, list[Axes]]:
    """Return a grid of subplots over time, each `width` inches wide, with room for `add_figure_legend`."""
    spec, is_narrow = schema.series_spec, width < FULL_WIDTH
    assert spec is not None
    row_count, max_ticks = math.ceil(len(titles) / column_count), 6 if is_narrow else 10
    figure = Figure((width * column_count, SUBPLOT_HEIGHT * row_count + LEGEND_LINE_HEIGHT * (3 if is_narrow else 2)))
    for index, title in enumerate(titles):
        row, column = divmod(index, column_count)
        bottom = SUBPLOT_HEIGHT * (row_count - 1 - row) + 0.34
        axes = add_axes(figure, column * width + 0.62, bottom, width - 0.74, SUBPLOT_HEIGHT - 0.58)
        axes.set_title(truncate_text(title, 40), loc="left", x=0.06, y=1, weight="bold")
        axes.margins(x=0.005)
        if spec.has_dates:
            locator = AutoDateLocator(minticks=max_ticks // 2 - 1, maxticks=max_ticks)
            axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
        else:
            axes.set_xlabel(truncate_text(spec.time_column, 60), labelpad=1)
    return figure, figure.axes


def add_figure_legend(figure: Figure) -> None:
    """List each distinct label of the subplots once. A label may start with "_", as a column's name may."""
    handles = {}
    for axes in figure.axes:
        for artist in (*axes.collections, *axes.lines, *axes.patches):
            if not (label := str(artist.get_label())).startswith("_child"):
                handles[label] = artist
    column_count = 3 if figure.get_figwidth() < FULL_WIDTH else 5 if len(handles) > 6 else 6
    figure.legend(handles.values(), handles.keys(), loc="upper center", ncols=column_count)


def draw_record(axes: Axes, schema: Schema, record: Record, level: float | None) -> None:
    times, is_forecast, is_observed = (
        to_plot_times(schema, record.times),
        record.is_forecast,
        ~np.isnan(record.observed),
    )
    if level is not None and len(times):
        (bin_times, minima, _), maxima = (
            downsample_min_max(times, record.lower),
            downsample_min_max(times, record.upper)[2],
        )
        label = f"{format_percent(level, 0)} interval"
        axes.fill_between(bin_times, minima, maxima, color=BLUE, alpha=0.18, lw=0, label=label)
    if (reading_count := is_observed.sum()) > MAX_MARKERS:
        draw_line(axes, times[is_observed], record.observed[is_observed], TEXT_COLOR, "observed")
    elif reading_count:
        marker_size = 2.6 if reading_count < 200 else 1.6
        axes.plot(times, record.observed, "o", color=TEXT_COLOR, ms=marker_size, mew=0, label="observed")
    draw_line(axes, times[~is_forecast], record.predicted[~is_forecast], BLUE, "predicted")
    if is_forecast.any():
        marker = "o" if is_forecast.sum() <= ZOOM_FACTOR else ""
        axes.plot(times[is_forecast], record.predicted[is_forecast], color=GREEN, marker=marker, label="forecast")
    if len(alarm_indices := np.flatnonzero(record.is_abnormal)):
        alarm_indices = alarm_indices[:: 1 + len(alarm_indices) // MAX_MARKERS]
        values = record.observed[alarm_indices]
        axes.plot(times[alarm_indices], values, "o", color=ALARM_COLOR, mfc="none", ms=4, mew=0.7, label="abnormal")
    if record.has_shift.any():
        is_read = is_observed | record.has_shift
        style: dict[str, Any] = {"color": ALARM_COLOR, "alpha": 0.12, "lw": 0, "transform": axes.get_xaxis_transform()}
        axes.fill_between(
            times[is_read], 0, 1, where=record.has_shift[is_read].tolist(), label="lasting shift", **style
        )
    axes.set_ylabel(truncate_text(get_value_label(schema, record.target_index), 24))


def _zoom_on_forecast(record: Record) -> Record | None:
    """Return the end of `record`, or None unless its forecast is too short to read in the whole."""
    if not record.is_forecast.any():
        return None
    duration = ZOOM_FACTOR * (record.times[-1] - record.times[~record.is_forecast][-1])
    return record.take(record.times >= record.times[-1] - duration) if 2 * duration < np.ptp(record.times) else None


def plot_records(schema: Schema, records: list[Record], level: float | None, width: float = FULL_WIDTH) -> Figure:
    """Return a subplot for each record. With few records, a short forecast also gets a zoomed subplot."""
    subplots = []
    for record in records:
        title = get_series_title(schema, record.series_id)
        subplots.append((title, record))
        if len(records) <= MAX_ZOOMED_RECORDS and (zoomed := _zoom_on_forecast(record)):
            subplots.append((f"{title}: the latest rows".lstrip(": "), zoomed))
    column_count = math.ceil(math.sqrt(len(subplots) / ROWS_PER_COLUMN))
    figure, grid = create_time_axes(schema, [title for title, _ in subplots], width, column_count)
    for axes, (_, record) in zip(grid, subplots, strict=True):
        draw_record(axes, schema, record, level)
    add_figure_legend(figure)
    return figure
