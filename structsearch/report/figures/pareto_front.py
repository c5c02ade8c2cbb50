"""The Pareto front: the selected models' errors against their sizes."""

import numpy as np

from structsearch.report.data import ReportData
from structsearch.report.figures.search import configure_error_axis
from structsearch.report.figures.style import (
    BLUE,
    FULL_WIDTH,
    ORANGE,
    TEXT_COLOR,
    CaptionedFigure,
    add_top_legend,
    create_plot,
    set_log_ticks,
)


def plot_pareto_front(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    results = list(data.front.values())
    sizes, errors = np.array([(result.parameter_count, result.validation_error) for result in results], float).T
    if sizes[0] == sizes[-1]:
        return None
    figure, axes = create_plot(page_width, 2.8)
    axes.plot(sizes, errors, "o-", color=BLUE, ms=4.5, label="validation")
    test_errors = np.array([(result.test_scores or {}).get("rmse") for result in results], float)
    plotted_errors = errors
    if data.selects_by_rmse and not np.isnan(test_errors).any():
        axes.plot(sizes, test_errors, "s:", color=ORANGE, linewidth=0.9, label="test")
        plotted_errors = np.append(errors, test_errors)
    labels = {" = ".join(data.list_aliases(name)): (name, index) for index, name in enumerate(data.front)}
    for label_index, (label, (name, index)) in enumerate(labels.items()):
        point, is_picked = (sizes[index], errors[index]), data.pick in data.list_aliases(name)
        if is_picked:
            axes.plot(*point, "o", ms=10, mfc="none", mec=TEXT_COLOR, mew=1.1)
        offset, weight = (0, -15 if label_index % 2 else 9), "bold" if is_picked else "normal"
        text = axes.annotate(label, point, offset, textcoords="offset points", ha="center", size=7.5, weight=weight)
        text.set_bbox({"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1})
    axes.set(xscale="log", xlabel="weights")
    axes.margins(0.12, 0.16)
    set_log_ticks(axes.xaxis, sizes[0], sizes[-1])
    configure_error_axis(axes, plotted_errors, data)
    add_top_legend(axes)
    caption = "The Pareto front: error against size. The points were selected by their validation errors."
    return CaptionedFigure(figure, f"{caption} This report describes the circled one.")
