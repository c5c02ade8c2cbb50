import gc
from collections.abc import Iterator
from contextlib import contextmanager

import click

from structsearch.api.studies import load_study
from structsearch.api.summaries import StudyState
from structsearch.cli.options import storage_option, study_argument
from structsearch.cli.terminal import print_messages
from structsearch.formatting import format_count


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """The command's objects live until it ends, so collecting garbage, then or at exit, only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@click.command("report")
@study_argument
@storage_option
@click.option("-o", "--output", default="report.html", metavar="FILE", help="The page. Default: report.html.")
@click.option("--figures", metavar="DIRECTORY", help="Also save each figure there as SVG.")
@click.option("--pick", default="best", metavar="NAME", help="The network to describe. Default: best.")
@_disable_garbage_collection()
def command(study_name: str | None, storage: str | None, output: str, figures: str | None, pick: str) -> None:
    """Write a study as one page that works offline and prints. STUDY defaults to the latest."""
    from structsearch.api.reports import write_report

    study = load_study(study_name, storage)
    page_path, *figure_paths = write_report(study.storage, output, figures, study.storage.files, pick)
    figure_text = f", and {format_count(len(figure_paths), 'figure')} to {figures}" * (figures is not None)
    print_messages(f"Wrote the report of '{study.name}' to {page_path}{figure_text}.")
    if study.state != StudyState.FINISHED:
        print_messages(f"The study is not finished ({study.state}), and the report says so.")
