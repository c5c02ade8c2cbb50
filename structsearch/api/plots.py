"""Drawing a series' records."""

from structsearch.report.plots import get_image_format, render_history_plot, render_plot

__all__ = ["get_image_format", "render_history_plot", "render_plot"]
