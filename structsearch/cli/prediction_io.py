"""The options and the output of `predict`, `forecast` and `explain`. For a quick start, it avoids `settings`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from structsearch.atomic_write import PathLike, write_atomically
from structsearch.cli.terminal import print_messages
from structsearch.errors import InputError
from structsearch.formatting import format_count

if TYPE_CHECKING:
    import pandas as pd

    from structsearch.api.models import Model
    from structsearch.api.tables import Table

NON_CSV_SUFFIXES = (".xlsx", ".xls", ".xlsm", ".ods", ".parquet", ".json", ".html", ".db", ".toml")
interval_option = click.option(
    "--interval", type=float, metavar="FRACTION", help="Add intervals with this coverage, such as 0.9."
)
plot_option = click.option(
    "--plot", "plot_path", metavar="FILE", help="For a series, draw each gauge's record in this .png or .svg file."
)
IO_OPTIONS = (
    click.option("-o", "--output", metavar="OUT.csv", help="The file to write. Default: standard output."),
    click.option("--sheet", metavar="NAME", help="The workbook's sheet, or a MATLAB file's variables."),
    click.option("--header-row", type=int, metavar="N", help="The row of the column names, counted from 1."),
    click.option("--encoding", metavar="NAME", help="The text's encoding, such as gbk."),
    click.option("--delimiter", metavar="CHAR", help="The character between cells."),
    click.option("--decimal", metavar=".|,", help="The decimal mark."),
    click.option("--date-order", metavar="dmy|mdy|ymd", help="The order of day, month and year."),
    click.option("--date-format", metavar="FORMAT", help="The form of the dates, such as %d.%m.%Y."),
    click.option("--first-data-row", type=int, metavar="N", help="The row at which the data begin, counted from 1."),
    click.option("--transpose", is_flag=True, help="The file has a column for each sample, a row for each variable."),
)


def add_io_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(IO_OPTIONS):
        function = option(function)
    return function


class PredictionSource(NamedTuple):
    model: Model
    table: Table
    paths: list[PathLike]  # the files that were read, which must not be overwritten


def read_data(model: Model, data: str, read_options: dict[str, Any]) -> Table:
    from structsearch.api.tables import ReadOptions, unify_decimal_marks

    table = model.read(data, ReadOptions(**read_options))
    print_messages(f"Read {table.source}: {'. '.join(table.notes)}.")
    return unify_decimal_marks(table)


def read_source(model_path: str, data: str, read_options: dict[str, Any]) -> PredictionSource:
    from structsearch.api.models import load

    model = load(model_path)
    return PredictionSource(model, read_data(model, data, read_options), [Path(data).expanduser(), model_path])


def validate_output_paths(output: str | None, plot_path: str | None = None) -> None:
    if output and Path(output).suffix.lower() in NON_CSV_SUFFIXES:
        raise InputError(f"Predictions are written as CSV, which Excel opens. Name the file {Path(output).stem}.csv.")
    if plot_path is not None:
        from structsearch.api.plots import get_image_format

        get_image_format(plot_path)
        if output and Path(output).resolve() == Path(plot_path).resolve():
            raise InputError(f"--output and --plot both name {plot_path}. Give each a file of its own.")


def write_plot(source: PredictionSource, path: str, interval: float | None, **forecast_options: Any) -> None:
    from structsearch.api.plots import get_image_format, render_plot

    image = render_plot(source.model, source.table, get_image_format(path), interval, **forecast_options)
    with write_atomically(path, protected_paths=source.paths) as temporary_path:
        temporary_path.write_bytes(image)
    print_messages(f"Wrote the plot to {path}.")


def write_frame(source: PredictionSource, frame: pd.DataFrame, output: str | None) -> None:
    """Write `frame` as CSV in the dialect of the source's table, and print its notes and warnings."""
    from structsearch.api.tables import encode_csv, encode_csv_file

    if output in (None, "-"):
        sys.stdout.buffer.write(encode_csv(frame, source.table.csv_format))
        sys.stdout.buffer.flush()
    else:
        with write_atomically(output, protected_paths=source.paths) as temporary_path:
            temporary_path.write_bytes(encode_csv_file(frame, source.table.csv_format))
        print_messages(f"Wrote {format_count(len(frame), 'row')} to {output}.")
    print_messages(*frame.attrs.get("notes", ()), *_describe_flagged_rows(frame, source.model.targets))
    print_messages(*(f"Warning: {warning}" for warning in frame.attrs["warnings"]))


def _describe_flagged_rows(frame: pd.DataFrame, targets: list[str]) -> list[str]:
    lines = []
    if count := int((frame["outside_range"] != "").sum()):
        lines.append(f"Rows with inputs outside the data trained on: {count:,} of {len(frame):,} (outside_range).")
    if count := int((frame["missing_inputs"] != "").sum()):
        lines.append(f"Rows with a missing input: {count:,} of {len(frame):,} (missing_inputs).")
    for name in (f"{target}_abnormal" for target in targets):
        if name in frame and frame[name].dtype.kind == "b" and (count := int(frame[name].sum())):
            lines.append(f"Observations outside their interval: {count:,} of {frame[name].count():,} ({name}).")
    return lines
