"""A study as an HTML page. Only the notebook's text summary works without the extra `report`."""

import html
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from structsearch.atomic_write import PathLike, write_atomically
from structsearch.errors import InputError, MissingExtraError, import_extra
from structsearch.report.data import ReportData
from structsearch.report.summary_text import describe_study, describe_task
from structsearch.storage.base import StudyStorage

HTML_SUFFIXES = (".html", ".htm")


def _import_page_module() -> ModuleType:
    return import_extra("structsearch.report.page", "report")


def render_report_html(storage: StudyStorage, pick: str = "best") -> str:
    """Return the report as one self-contained page. The study need not be finished."""
    page_module, data = _import_page_module(), ReportData(storage, pick)
    return page_module.render_page(data, page_module.render_charts(data))


def write_report(
    storage: StudyStorage,
    path: PathLike,
    figure_directory: PathLike | None = None,
    protected_paths: Iterable[PathLike] = (),
    pick: str = "best",
) -> list[Path]:
    """Write the report, and return the paths of the written files, the page first.

    Args:
        storage: The storage of the study.
        path: The page's path, which must end in .html or .htm.
        figure_directory: A directory that receives each figure as SVG. It is created if necessary.
        protected_paths: Files that must not be overwritten.
        pick: The name of the model that the report describes.
    """
    path, protected_paths = Path(path), list(protected_paths)
    if path.suffix.lower() not in HTML_SUFFIXES:
        raise InputError(f"The report is a web page, so {path} must end in .html. A browser can print it as PDF.")
    page_module, data = _import_page_module(), ReportData(storage, pick)
    charts = page_module.render_charts(data)
    contents = {path: page_module.render_page(data, charts)}
    if figure_directory is not None:
        _create_figure_directory(Path(figure_directory))
        contents |= {Path(figure_directory, f"{name}.svg"): chart.svg for name, chart in charts.items()}
    for output_path, content in contents.items():
        with write_atomically(output_path, protected_paths=protected_paths) as temporary_path:
            temporary_path.write_bytes(content.encode())
    return list(contents)


def _create_figure_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the directory {directory} for the figures: {error.strerror}.") from error


def render_notebook_html(storage: StudyStorage) -> str:
    """Return the summary with the main figures, or only its text if the extra `report` is not installed."""
    data = ReportData(storage)
    try:
        return _import_page_module().render_notebook_view(data)
    except MissingExtraError as error:
        paragraphs = [f"{storage.name}: {describe_task(data)}", *describe_study(data), f"No figures. {error}"]
        return "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in paragraphs)
