"""A study's figures. To add one, write a `PlotFunction`, and list its name here and in the template."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from structsearch.report.data import ReportData
from structsearch.report.figures import (
    classes,
    inputs,
    interactions,
    network,
    pareto_front,
    precision_recall,
    regression,
    search,
    timeseries,
)
from structsearch.report.figures.style import FULL_WIDTH, NARROW_WIDTH, CaptionedFigure, render_svg, use_report_style

# Takes the page width in inches, and returns None if the figure does not apply to the study.
type PlotFunction = Callable[[ReportData, float], CaptionedFigure | None]

# The keys are the stems of the SVG files. The first group needs a finished search.
RESULT_PLOTS: dict[str, PlotFunction] = {
    "pareto-front": pareto_front.plot_pareto_front,
    "record": timeseries.plot_time_series,
    "predicted": regression.plot_predictions,
    "residuals": regression.plot_residuals,
    "confusion": classes.plot_confusion_matrix,
    "precision-recall": precision_recall.plot_precision_recall,
    "calibration": classes.plot_calibration,
    "importance": inputs.plot_importance,
    "responses": inputs.plot_partial_dependence,
    "decomposition": timeseries.plot_decomposition,
    "interactions": interactions.plot_interaction_ranking,
    "contours": interactions.plot_interaction_contours,
    "network": network.plot_picked_model,
    "network-best": network.plot_best_model,
    "network-compact": network.plot_compact_model,
}
TRIAL_PLOTS: dict[str, PlotFunction] = {
    "error-against-size": search.plot_error_against_size,
    "large-sample": search.plot_large_sample_errors,
    "progress": search.plot_progress,
}


class Chart(NamedTuple):
    svg: str
    caption: str
    is_wide: bool
    narrow_svg: str = ""


def render_charts(
    data: ReportData, names: Collection[str] | None = None, page_width: float = FULL_WIDTH
) -> dict[str, Chart]:
    """Render the figures in `names`, or all. Each is `page_width` or HALF_WIDTH inches wide."""
    charts = {}
    with use_report_style():
        for name, plot in ((RESULT_PLOTS if data.result else {}) | TRIAL_PLOTS).items():
            if (names is None or name in names) and (captioned_figure := plot(data, page_width)):
                figure, caption = captioned_figure
                svg = render_svg(figure, name if page_width == FULL_WIDTH else f"{name}-{page_width}")
                charts[name] = Chart(svg, caption, figure.get_figwidth() == FULL_WIDTH)
    return charts


def add_narrow_variants(data: ReportData, charts: dict[str, Chart]) -> dict[str, Chart]:
    """Return `charts` with each wide one drawn again for a phone, where scaling it down would make it illegible."""
    variants = render_charts(data, [name for name, chart in charts.items() if chart.is_wide], NARROW_WIDTH)
    return charts | {name: charts[name]._replace(narrow_svg=variant.svg) for name, variant in variants.items()}
