"""Terminal output: results go to standard output, messages and progress to standard error."""

import json
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

type ProgressBarUpdate = Callable[[str, float, str], None]  # (stage name, fraction done, detail text)

BAR_WIDTH = 16
MAX_DISPLAYED_FRACTION = 0.999  # rich stops the elapsed-time clock of a task that reaches its total
# Text from a user's table must not reach the terminal as a control sequence.
_CONTROL_REPLACEMENTS = {code: "?" for code in (*range(32), *range(127, 160)) if code != ord("\n")}


def print_result(text: str) -> None:
    click.echo(text.translate(_CONTROL_REPLACEMENTS))


def print_messages(*lines: str) -> None:
    for line in lines:
        click.echo(line.translate(_CONTROL_REPLACEMENTS), err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False))


def format_table(rows: Iterable[Sequence[str]], left_aligned: Collection[int] = (0,)) -> str:
    """Return `rows` as text. The columns whose index is not in `left_aligned` are right-aligned."""
    from rich.cells import cell_len

    table = list(rows)
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]

    def pad_cell(column_index: int, cell: str) -> str:
        padding = " " * (widths[column_index] - cell_len(cell))
        return cell + padding if column_index in left_aligned else padding + cell

    return "\n".join("   ".join(map(pad_cell, range(len(row)), row, strict=True)).rstrip() for row in table)


@contextmanager
def open_progress_bar() -> Iterator[ProgressBarUpdate | None]:
    """Yield the function that updates the bar, or None if standard error is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description:<11}", markup=False),
        BarColumn(BAR_WIDTH),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task_id = bar.add_task("reading", total=1.0, detail="")

        def update_bar(stage: str, fraction_done: float, detail: str) -> None:
            bar.update(task_id, description=stage, completed=min(fraction_done, MAX_DISPLAYED_FRACTION), detail=detail)

        yield update_bar
