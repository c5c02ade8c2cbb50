"""An ensemble drawn as parallel members, each with its structure and its ensemble weight."""

import numpy as np
from matplotlib.figure import Figure

from structsearch.formatting import format_count
from structsearch.report.figures.style import BLUE, FULL_WIDTH, GRAY, TEXT_COLOR, create_canvas, draw_segments
from structsearch.report.formatting import format_percent, truncate_text
from structsearch.selection.trial import Trial

MEMBER_SPACING = 0.36  # inches


def _describe_member(trial: Trial) -> str:
    config = trial.config
    method = [config.activation] * bool(trial.hidden_layer_sizes) + [config.trainer] if config else []
    return ", ".join([f"trial {trial.number}", *method])


def draw_ensemble(members: list[tuple[Trial, float]], input_count: int, width: float = FULL_WIDTH) -> Figure:
    """`members` holds (trial, ensemble weight) pairs."""
    is_narrow = width < FULL_WIDTH
    left, right = (0.95, width - 1.0) if is_narrow else (1.45, width - 1.85)  # the edges of the members' boxes
    figure, axes = create_canvas(width, MEMBER_SPACING * len(members) + 0.3)
    member_ys = 0.26 + MEMBER_SPACING * (np.arange(len(members)) + 0.5)
    center_y = member_ys.mean()
    input_position = np.array([[0.72 if is_narrow else 0.8, center_y]])
    output_position = np.array([[width - (0.65 if is_narrow else 0.85), center_y]])
    for (trial, ensemble_weight), y in zip(members, member_ys, strict=True):
        draw_segments(axes, input_position, np.array([[left, y]]), color=GRAY, linewidth=0.7)
        output_style = {"color": BLUE, "linewidth": 0.5 + 4 * ensemble_weight, "solid_capstyle": "round"}
        draw_segments(axes, np.array([[right, y]]), output_position, **output_style)
        axes.fill_between((left, right), y - 0.14, y + 0.14, facecolor="#eef4f9", edgecolor=BLUE, lw=0.6, zorder=2.5)
        axes.text(left + 0.1, y, truncate_text(trial.structure, 21 if is_narrow else 26), va="center", weight="bold")
        if not is_narrow:
            axes.text(left + 1.75, y, _describe_member(trial), va="center", color=GRAY)
        axes.text(right - 0.1, y, format_percent(ensemble_weight, 0), ha="right", va="center")
    axes.plot(*np.vstack([input_position, output_position]).T, "s", ms=8, color=TEXT_COLOR)
    axes.text(left + 0.1, 0.17, "structure", color=GRAY)
    axes.text(right - 0.1, 0.17, "share", ha="right", color=GRAY)
    axes.text(input_position[0, 0] - 0.1, center_y, format_count(input_count, "input"), ha="right", va="center")
    axes.text(output_position[0, 0] + 0.1, center_y, "weighted\nmean", va="center")
    return figure
