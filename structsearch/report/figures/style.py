"""The style, the layout helpers and the SVG rendering that all figures share.

Margins are fixed, since an automatic layout renders a figure twice. Lengths are in inches.
"""

import io
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from structsearch.report.formatting import get_display_width

HALF_WIDTH, FULL_WIDTH = 3.5, 7.2  # one and two columns of a journal's page
NARROW_WIDTH = 3.8  # replaces FULL_WIDTH on a phone, where it keeps the text at 10 px or more
CHARACTER_WIDTH = 0.068  # at the labels' font size
TEXT_COLOR, GRAY, LIGHT_GRAY = "#1c2530", "#77818d", "#d5dae0"
BLUE, ORANGE, GREEN = "#1b6ca8", "#d9601a", "#0d9473"
PALETTE = (BLUE, ORANGE, GREEN, "#b2569a", "#e0a516", "#56b4e9", "#6b4fa0", "#8c6142")

# Text is not converted to paths, so it can be edited, and the viewer's fonts display Chinese or any other script.
RC_PARAMS: Any = {
    "svg.fonttype": "none",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 8,
    "text.parse_math": False,
    "text.color": TEXT_COLOR,
    "axes.edgecolor": GRAY,
    "axes.labelcolor": TEXT_COLOR,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 6),
    "axes.titlesize": 8,
    "grid.color": "#eceff2",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.5,
    "legend.borderaxespad": 0.0,
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in {"major.size": 0, "labelsize": 7.5}.items()},
}
_RC_PARAMS_LOCK = threading.Lock()  # matplotlib's rcParams are global, and the service renders in threads


class CaptionedFigure(NamedTuple):
    figure: Figure
    caption: str


@contextmanager
def use_report_style() -> Iterator[None]:
    """Override all of the user's rcParams with matplotlib's defaults and RC_PARAMS, and restore them on exit."""
    defaults: Any = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with _RC_PARAMS_LOCK, matplotlib.rc_context(defaults | RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield


def render_svg(figure: Figure, id_salt: str) -> str:
    """Return deterministic SVG. Figures in one page need different values of `id_salt`, or their ids collide."""
    matplotlib.rcParams["svg.hashsalt"] = id_salt
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = buffer.getvalue()
    return re.sub(r"\n +<", "\n<", re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :]))


def add_axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    figure_width, figure_height = figure.get_size_inches()
    axes = figure.add_axes((left / figure_width, bottom / figure_height, width / figure_width, height / figure_height))
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
    return axes


def create_plot(
    width: float, height: float, *, left: float = 0.62, right: float = 0.12, top: float = 0.26, bottom: float = 0.42
) -> tuple[Figure, Axes]:
    """Return a figure with one Axes. The keyword arguments are the margins."""
    figure = Figure((width, height))
    return figure, add_axes(figure, left, bottom, width - left - right, height - top - bottom)


def create_canvas(width: float, height: float) -> tuple[Figure, Axes]:
    """Return a figure for a diagram: its axis lines are hidden, and coordinates are inches from the top left."""
    figure, axes = create_plot(width, height, left=0, right=0, top=0, bottom=0)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return figure, axes


def estimate_label_width(labels: list[str]) -> float:
    """Return the width of the longest of `labels`."""
    return CHARACTER_WIDTH * max(map(get_display_width, labels), default=0)


def scale_label_length(max_length: int, width: float) -> int:
    """Return the label length that suits a figure of `width`, given `max_length` for one of FULL_WIDTH."""
    return round(max_length * width / FULL_WIDTH)


def add_top_legend(axes: Axes) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=6)


def set_log_ticks(axis: Axis, lower: float, upper: float) -> None:
    """Label a logarithmic axis in decimal notation. The default powers of ten need mathtext, which is slow."""
    decades = np.arange(np.floor(np.log10(lower)) - 1, np.ceil(np.log10(upper)) + 1)
    mantissas = [1, 1.5, 2, 3, 5, 7] if upper < 12 * lower else [1, 2, 5] if upper < 300 * lower else [1]
    axis.set_major_locator(FixedLocator(np.outer(10**decades, mantissas).ravel()[:: 1 + len(decades) // 12].tolist()))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}" if 1e3 <= value < 1e7 else f"{value:.3g}"))


def draw_segments(axes: Axes, starts: np.ndarray, ends: np.ndarray, **style: Any) -> None:
    """Draw straight line segments as one path. `starts` and `ends` have shape (segments, 2)."""
    if len(starts):
        axes.plot(*np.stack([starts, ends, np.full(starts.shape, np.nan)], axis=1).reshape(-1, 2).T, **style)
