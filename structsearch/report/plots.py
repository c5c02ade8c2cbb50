"""A series' records as a PNG or SVG image."""

import io
import os
from pathlib import Path
from typing import Any

from structsearch.atomic_write import PathLike, write_atomically
from structsearch.errors import InputError, import_extra
from structsearch.io import Table
from structsearch.messages import translate_messages
from structsearch.model.model import Model
from structsearch.report.records import Record, build_history_records, build_records, get_interval_level

IMAGE_FORMATS = ("png", "svg")
PNG_DPI, MAX_PNG_PIXELS = 200, 40e6


def get_image_format(path: PathLike) -> str:
    if (image_format := Path(path).suffix.lower()[1:]) not in IMAGE_FORMATS:
        raise InputError(f"A plot is written as PNG or SVG, so {path} must end in .png or .svg.")
    return image_format


def render_plot(
    model: Model,
    data: Any,
    image_format: str,
    interval: float | None = None,
    *,
    forecast: bool = False,
    steps: int | None = None,
) -> bytes:
    """Return the image that `plot_series` writes."""
    level = get_interval_level(model, interval)
    records = build_records(model, model.read(data), level, with_forecast=forecast or steps is not None, steps=steps)
    return _render_records(model, records, level, image_format)


def render_history_plot(model: Model, history: Table, image_format: str) -> bytes:
    """Return the image of a study's own rows."""
    level = get_interval_level(model, None)
    return _render_records(model, build_history_records(model, history, level), level, image_format)


def _render_records(model: Model, records: list[Record], level: float | None, image_format: str) -> bytes:
    figures = import_extra("structsearch.report.figures.records", "report")
    style = import_extra("structsearch.report.figures.style", "report")
    with style.use_report_style():
        figure = figures.plot_records(model.schema, records, level)
        if image_format == "svg":
            return style.render_svg(figure, "records").encode()
        buffer = io.BytesIO()
        figure.savefig(
            buffer, format="png", dpi=min(PNG_DPI, (MAX_PNG_PIXELS / figure.get_size_inches().prod()) ** 0.5)
        )
        return buffer.getvalue()


@translate_messages
def plot_series(
    model: Model,
    data: Any,
    path: PathLike,
    *,
    interval: float | None = None,
    forecast: bool = False,
    steps: int | None = None,
) -> None:
    """Draw each gauge's readings with their predictions, interval and alarms, as `--plot` does.

    Args:
        model: A model of a series.
        data: The rows, in any form that `Model.read` takes, such as the result of `Study.history`.
        path: The output file, which must end in .png or .svg.
        interval: The coverage of the band; 0.9 by default.
        forecast: End with the rows of `Model.forecast`.
        steps: As for `Model.forecast`. It implies `forecast`.
    """
    image = render_plot(model, data, get_image_format(path), interval, forecast=forecast, steps=steps)
    with write_atomically(
        path, protected_paths=[data] if isinstance(data, str | os.PathLike) else []
    ) as temporary_path:
        temporary_path.write_bytes(image)
