"""The report's figures of a time series: each gauge's record, and the parts of its prediction."""

from typing import NamedTuple

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.metrics import expand_binary_probabilities
from structsearch.model.explanation.contributions import compute_contributions
from structsearch.model.input_selection import list_column_indices
from structsearch.report.data import ReportData, cache_per_report
from structsearch.report.figures.records import (
    add_figure_legend,
    create_time_axes,
    draw_line,
    draw_record,
    to_plot_times,
)
from structsearch.report.figures.style import FULL_WIDTH, GRAY, ORANGE, PALETTE, CaptionedFigure
from structsearch.report.formatting import truncate_text
from structsearch.report.records import Record, build_history_records, get_series_title, get_value_label
from structsearch.study.history import load_history
from structsearch.study.summary import load_model

MAX_RECORDS = 24
MIN_ZOOMED_TEST_ROWS = 6
MAX_EXPLAINED_ROWS, MIN_EXPLAINED_ROWS_PER_SERIES = 600, 150


class Subplot(NamedTuple):
    series_id: int
    target_index: int
    row_indices: IndexArray  # oldest first


def _plan_subplots(data: ReportData) -> list[Subplot]:
    """Return a subplot for each series and target, at most MAX_RECORDS."""
    series_ids, times = data.problem["series"], data.problem["times"]
    subplots: list[Subplot] = []
    for series_id in np.unique(series_ids)[:MAX_RECORDS].tolist():
        row_indices = np.flatnonzero(series_ids == series_id)
        row_indices = row_indices[np.argsort(times[row_indices], kind="stable")]
        subplots += [Subplot(series_id, index, row_indices) for index in range(len(data.schema.targets.names))]
    return subplots[:MAX_RECORDS]


def _describe_omitted_records(data: ReportData) -> str:
    record_count = len(np.unique(data.problem["series"])) * len(data.schema.targets.names)
    return f" The first {MAX_RECORDS} of {record_count:,} records are shown." * (record_count > MAX_RECORDS)


def _build_scored_record(data: ReportData, subplot: Subplot) -> Record:
    """Return the record of the study's stored predictions."""
    targets, (series_id, target_index, row_indices) = data.schema.targets, subplot
    observed, predicted = data.restore_rows(row_indices)
    if targets.classes:
        observed, predicted = (expand_binary_probabilities(values)[:, -1:] for values in (observed, predicted))
    observed, predicted = observed[:, target_index], predicted[:, target_index]
    lower = upper = np.full(len(row_indices), np.nan)
    if "half_widths" in data.row_predictions:
        half_widths = data.row_predictions["half_widths"][row_indices, target_index] * targets.scales[target_index]
        clip_limits = targets.clip_limits[:, target_index]
        lower, upper = (np.clip(predicted + sign * half_widths, *clip_limits) for sign in (-1, 1))
    is_abnormal: BoolArray = (observed < lower) | (observed > upper)
    times = data.problem["times"][row_indices]
    return Record(
        series_id, target_index, times, observed, predicted, lower, upper, is_abnormal, np.zeros_like(is_abnormal)
    )


def _build_final_records(data: ReportData, level: float | None) -> dict[tuple[int, int], Record]:
    """Return the final model's records of the stored rows, which have the lasting shifts and the forecast."""
    if data.storage.get("history") is None:
        return {}
    model = load_model(data.storage, data.pick)
    records = build_history_records(model, load_history(data.storage, model), level if model.intervals else None)
    return {record[:2]: record for record in records}


def plot_time_series(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    schema = data.schema
    if schema.series_spec is None:
        return None
    subplots = _plan_subplots(data)
    titles = [get_series_title(schema, subplot.series_id) for subplot in subplots]
    test_indices = subplots[0].row_indices[subplots[0].row_indices >= data.search_row_count]
    if len(subplots) == 1 and len(test_indices) >= MIN_ZOOMED_TEST_ROWS:
        subplots.append(subplots[0]._replace(row_indices=test_indices))
        titles.append("the held-out rows")
    level = data.row_predictions["level"] if "half_widths" in data.row_predictions else None
    final_records = _build_final_records(data, level)
    figure, grid = create_time_axes(schema, titles, page_width)
    for axes, subplot in zip(grid, subplots, strict=True):
        record = _build_scored_record(data, subplot)
        times = to_plot_times(schema, record.times)
        if final := final_records.get(record[:2]):
            record = record._replace(has_shift=np.isin(record.times, final.times[final.has_shift]))
            record = record.extend(final.take(final.is_forecast))
        draw_record(axes, schema, record, level)
        is_in_sample = ~data.is_out_of_sample[subplot.row_indices]
        is_test_row = subplot.row_indices >= data.search_row_count
        for row_mask, color, label in ((is_in_sample, GRAY, "trained on"), (is_test_row, ORANGE, "held out")):
            if row_mask.any():
                start, end = times[row_mask][[0, -1]].tolist()
                axes.axvspan(start, end, 0, 0.025, color=color, lw=0, label=label)
    add_figure_legend(figure)
    caption = "The record and its prediction, by networks that were not trained on the row"
    caption += "." if data.is_out_of_sample.all() else ", except where the strip along the time axis is grey."
    caption += " Readings outside the interval are circled." * (level is not None)
    return CaptionedFigure(figure, caption + _describe_omitted_records(data))


@cache_per_report
def _explain_subplots(data: ReportData) -> tuple[list[str], list[tuple[Subplot, FloatArray]]]:
    """Return the factors' names, and each subplot with the contributions on a sample of its rows, (rows, factors)."""
    subplots, x = _plan_subplots(data), data.storage["problem"]["x"]
    rows_by_series = {subplot.series_id: subplot.row_indices for subplot in subplots}
    max_row_count = max(MAX_EXPLAINED_ROWS // len(rows_by_series), MIN_EXPLAINED_ROWS_PER_SERIES)
    samples = {key: rows[:: -(-len(rows) // max_row_count)] for key, rows in rows_by_series.items()}
    row_indices = np.unique(np.concatenate(list(samples.values())))
    model = load_model(data.storage, data.pick)
    x = x[row_indices][:, list_column_indices(data.schema, model.inputs)]
    names, _, values = compute_contributions(model.schema, model.predictor, model.support, x)
    results = []
    for subplot in subplots:
        sample, response_index = samples[subplot.series_id], -1 if data.schema.targets.classes else subplot.target_index
        results.append(
            (subplot._replace(row_indices=sample), values[row_indices.searchsorted(sample), :, response_index])
        )
    return names, results


def plot_decomposition(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    schema = data.schema
    if schema.series_spec is None:
        return None
    names, results = _explain_subplots(data)
    magnitudes = [np.abs(values).mean(0) for _, values in results]
    shares: FloatArray = np.sum([magnitude / (magnitude.sum() or 1.0) for magnitude in magnitudes], axis=0)
    ranking = [index for index in np.argsort(-shares, kind="stable").tolist() if shares[index]]
    if not ranking:
        return None
    other_indices = ranking[len(PALETTE) - 1 :] if len(ranking) > len(PALETTE) else []
    drawn_indices = sorted(set(ranking) - set(other_indices))
    titles = [get_series_title(schema, subplot.series_id) for subplot, _ in results]
    figure, grid = create_time_axes(schema, titles, page_width)
    for axes, (subplot, values) in zip(grid, results, strict=True):
        times = to_plot_times(schema, data.problem["times"][subplot.row_indices])
        for index, color in zip(drawn_indices, PALETTE, strict=False):
            draw_line(axes, times, values[:, index], color, truncate_text(names[index], 16))
        if other_indices:
            draw_line(axes, times, values[:, other_indices].sum(1), GRAY, f"{len(other_indices)} others")
        axes.set_ylabel(truncate_text(get_value_label(schema, subplot.target_index), 24))
    add_figure_legend(figure)
    caption = (
        "The parts of the prediction, each as a deviation from its mean. An input counts with its lags and averages. "
        "The inputs and the season are the reversible movement, and the trend is the permanent one."
    )
    if schema.series_spec.horizon:
        caption += " The target’s past carries much of both; search without a horizon to separate them."
    return CaptionedFigure(figure, caption + _describe_omitted_records(data))
