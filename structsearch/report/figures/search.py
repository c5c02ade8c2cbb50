"""Figures of the search: the large-sample method's errors, error against size, and progress."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from structsearch.array_types import BoolArray, FloatArray
from structsearch.report.data import ReportData
from structsearch.report.figures.style import (
    BLUE,
    FULL_WIDTH,
    GRAY,
    HALF_WIDTH,
    ORANGE,
    PALETTE,
    TEXT_COLOR,
    CaptionedFigure,
    add_top_legend,
    create_plot,
    set_log_ticks,
)
from structsearch.selection.rules import MODEL_NAMES
from structsearch.study.large_sample_text import describe_verdict
from structsearch.study.summary import get_large_sample_record

MAX_POINTS = 2500
MAX_ERROR_RATIO = 3.0  # to the larger of the first and the median error; diverged trials would compress the axis
LOG_AXIS_RATIO = 8  # errors whose maximum exceeds this multiple of their minimum get a logarithmic axis
# The (offset in points, alignment) of each selected model's label. They differ because two markers may coincide.
MODEL_LABEL_POSITIONS = (((3, -14), "left"), ((-3, -14), "right"), ((5, 6), "left"))


def configure_error_axis(axes: Axes, errors: FloatArray, data: ReportData) -> None:
    axes.set_ylabel(data.error_label + ", standardised" * data.has_standardized_errors)
    if errors.max() > LOG_AXIS_RATIO * errors.min() > 0:
        axes.set_yscale("log")
        set_log_ticks(axes.yaxis, float(errors.min()), float(errors.max()))


def plot_large_sample_errors(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    if not (record := get_large_sample_record(data.storage)):
        return None
    unit_counts, training_errors, validation_errors = np.array(
        [[size[key] for size in record["sizes"]] for key in ("hidden", "train", "test")]
    )
    selected_unit_count = record["hidden"]
    figure, axes = create_plot(HALF_WIDTH, 2.6)
    axes.plot(unit_counts, training_errors, "o-", color=BLUE, label="training half")
    axes.plot(unit_counts, validation_errors, "s-", color=ORANGE, label="validation half")
    axes.axvline(selected_unit_count, color=TEXT_COLOR, linewidth=0.7, linestyle=(0, (3, 3)))
    is_in_left_half = selected_unit_count < np.mean(axes.get_xlim())
    axes.annotate(
        f"{'met' if record['met'] else 'chosen'} at {selected_unit_count}",
        (selected_unit_count, 0.96),
        (4 if is_in_left_half else -4, 0),
        xycoords=("data", "axes fraction"),
        textcoords="offset points",
        ha="left" if is_in_left_half else "right",
        va="top",
    )
    axes.set_xlabel("hidden units")
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    configure_error_axis(axes, np.append(training_errors, validation_errors), data)
    add_top_legend(axes)
    return CaptionedFigure(figure, describe_verdict(record))


def _select_visible_trials(data: ReportData, errors: FloatArray) -> BoolArray:
    """Return a mask of at most MAX_POINTS of `data.scored_trials`, whose validation errors are `errors`."""
    first_index = min(range(len(errors)), key=lambda index: data.scored_trials[index].number)
    is_in_range = errors <= MAX_ERROR_RATIO * max(errors[first_index], np.median(errors))
    stride = -(-len(errors) // MAX_POINTS)
    return is_in_range & (np.arange(len(errors)) % stride == 0)


def _describe_omitted_trials(is_visible: BoolArray) -> str:
    return "" if is_visible.all() else f" For clarity, {is_visible.sum():,} of the {len(is_visible):,} are drawn."


def _mark_selected_models(axes: Axes, data: ReportData) -> None:
    label_positions = dict(zip(data.model_results, cycle(MODEL_LABEL_POSITIONS)))
    for trial_number, model_names in data.model_names_by_trial.items():
        if model_names[0] not in MODEL_NAMES:  # the front has its own figure
            continue
        trial, text = data.trials[trial_number], " = ".join(model_names)
        offset, alignment = label_positions[model_names[-1]]
        point = trial.parameter_count, trial.validation_error
        axes.plot(*point, "o", ms=10, mfc="none", mec=TEXT_COLOR, mew=1.1)
        label = axes.annotate(text, point, offset, textcoords="offset points", ha=alignment, weight="bold")
        label.set_bbox({"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1})


def plot_error_against_size(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    if not (trials := data.scored_trials):
        return None
    sizes, errors = np.array([(trial.parameter_count, trial.validation_error) for trial in trials]).T
    trial_strategies, is_visible = np.array([trial.strategy for trial in trials]), _select_visible_trials(data, errors)
    strategy_names = dict.fromkeys(trial.strategy for trial in data.trials if trial.errors)
    is_narrow = page_width < FULL_WIDTH
    legend_height = 0.17 * (len(strategy_names) // 3 + 1) * is_narrow
    right_margin = 0.12 if is_narrow else 1.45
    figure, axes = create_plot(page_width, 3.2 + legend_height, right=right_margin, top=0.16 + legend_height)
    size_order = np.lexsort((errors, sizes))
    pareto_front = size_order[errors[size_order] <= np.minimum.accumulate(errors[size_order])]
    axes.step(
        sizes[pareto_front], errors[pareto_front], where="post", color=GRAY, linewidth=0.8, label="lowest for its size"
    )
    is_visible[pareto_front] = True
    marker_size = 4.5 if len(trials) < 300 else 2.8
    for name, color, marker in zip(strategy_names, cycle(PALETTE), cycle("osD^vPX")):
        mask = is_visible & (trial_strategies == name)
        axes.plot(sizes[mask], errors[mask], marker, color=color, ms=marker_size, mew=0, alpha=0.85, label=name)
    _mark_selected_models(axes, data)
    axes.set(xscale="log", xlabel="weights")
    axes.margins(0.1, 0.12)
    set_log_ticks(axes.xaxis, sizes.min(), sizes.max())
    configure_error_axis(axes, errors[is_visible], data)
    if is_narrow:
        figure.legend(loc="upper center", ncols=3)
    else:
        axes.legend(loc="upper left", bbox_to_anchor=(1.015, 1))
    caption = (
        "Each candidate’s error on the screening’s validation rows against its size, by the strategy that proposed it."
    )
    caption += _describe_omitted_trials(is_visible)
    if data.result:
        caption += " The front was selected afterwards, on folds, so its points need not be the lowest here."
    return CaptionedFigure(figure, caption)


def plot_progress(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    if len(trials := data.scored_trials) < 2:
        return None
    cumulative_seconds = np.cumsum([trial.seconds for trial in data.trials])
    time_unit, seconds_per_unit = ("minutes", 60) if cumulative_seconds[-1] > 600 else ("seconds", 1)
    times = cumulative_seconds[[trial.number for trial in trials]] / seconds_per_unit
    errors = np.array([trial.validation_error for trial in trials])
    is_visible, time_order = _select_visible_trials(data, errors), np.argsort(times)
    figure, axes = create_plot(HALF_WIDTH, 2.6)
    marker_size = 3 if len(trials) < 300 else 1.8
    axes.plot(times[is_visible], errors[is_visible], "o", color=GRAY, ms=marker_size, mew=0, alpha=0.6, label="trial")
    best_errors = np.minimum.accumulate(errors[time_order])
    axes.step(times[time_order], best_errors, where="post", color=BLUE, label="lowest so far")
    axes.set_xlabel(f"{time_unit} of training, summed over the workers")
    configure_error_axis(axes, np.append(errors[is_visible], errors.min()), data)
    add_top_legend(axes)
    caption = "The error on the validation rows as the screening went on."
    return CaptionedFigure(figure, caption + _describe_omitted_trials(is_visible))
