"""The command: run the jobs that the results file lacks, then summarize it."""

import zlib
from importlib.util import find_spec
from pathlib import Path

import click
import pandas as pd

from .chart import draw_error_against_time
from .contenders import BASELINE, CONTENDERS, SRBENCH_CONTENDER
from .results import append_rows, read_rows
from .runner import Job, RunOptions, run_jobs
from .summary import summarize_results
from .tables import SMALL_TABLE_ROWS, SRBENCH_SEEDS, TABLES, load_operon_scores, load_table


@click.command(context_settings={"show_default": True})
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--results", required=True, type=click.Path(dir_okay=False, path_type=Path), help="JSON-lines file.")
@click.option(
    "-c", "--contender", "contenders", multiple=True, type=click.Choice(CONTENDERS), help="Default: all that can run."
)
@click.option("-t", "--table", "tables", multiple=True, type=click.Choice(TABLES), help="Default: all.")
@click.option("--half", type=click.Choice(["tune", "confirm"]), help="Only this half of the tables.")
@click.option("--source", type=click.Choice(["uci", "proben1", "pmlb"]), help="Only the tables of this collection.")
@click.option("--max-tables", type=click.IntRange(1), help="Only so many tables, in a fixed pseudorandom order.")
@click.option(
    "--max-rows", type=click.IntRange(1), help="Train on a sample of so many rows. Each value has its own results."
)
@click.option(
    "--checkout",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help=f"The source tree that the contender '{BASELINE}' imports.",
)
@click.option("--splits", default=1, type=click.IntRange(1), help="Splits of each table.")
@click.option("--first-split", default=0, type=click.IntRange(0), help="The index of the first of those splits.")
@click.option(
    "--small-splits", type=click.IntRange(1), help=f"Splits of tables under {SMALL_TABLE_ROWS} rows, if different."
)
@click.option("--cores", default=2, type=click.IntRange(1), help="Runs at a time, each on a core of its own.")
@click.option("--again", is_flag=True, help="Repeat runs that the file holds, replacing their results.")
@click.option("--summary-only", is_flag=True, help="Run nothing.")
@click.option("--chart", type=click.Path(dir_okay=False, path_type=Path), help="Draw error against time in this SVG.")
def main(
    directory: Path,
    results: Path,
    contenders: tuple[str, ...],
    tables: tuple[str, ...],
    half: str | None,
    source: str | None,
    max_tables: int | None,
    max_rows: int | None,
    checkout: Path | None,
    splits: int,
    first_split: int,
    small_splits: int | None,
    cores: int,
    again: bool,
    summary_only: bool,
    chart: Path | None,
) -> None:
    """Compare structsearch with its peers. DIRECTORY holds the tables in uci/, proben1/ and pmlb/."""
    table_names = [
        name for name in tables or TABLES if half in (None, TABLES[name].half) and source in (None, TABLES[name].source)
    ]
    table_names = sorted(table_names, key=lambda name: zlib.crc32(name.encode()))[:max_tables]
    split_counts = {
        name: small_splits if small_splits and len(load_table(name, directory)) < SMALL_TABLE_ROWS else splits
        for name in table_names
    }
    failed_jobs = []
    if not summary_only:
        earlier_rows = [] if again else read_rows(results, max_rows)
        completed_jobs = {Job(row["contender"], row["table"], row["split"]) for row in earlier_rows}
        jobs = _plan_jobs(_select_contenders(contenders, checkout), split_counts, first_split)
        options = RunOptions(directory, cores, max_rows, checkout)
        failed_jobs = _run_and_record([job for job in jobs if job not in completed_jobs], options, results)
    if rows := [row for row in read_rows(results, max_rows) if row["table"] in table_names]:
        click.echo(summarize_results(pd.DataFrame(rows), load_operon_scores(directory)))
        if chart:
            draw_error_against_time(pd.DataFrame(rows), chart)
    if failed_jobs:
        raise click.ClickException(f"These runs failed: {failed_jobs}")


def _select_contenders(requested: tuple[str, ...], checkout: Path | None) -> tuple[str, ...]:
    errors = {
        name: f"The contender '{name}' requires the package {contender.package}."
        for name, contender in CONTENDERS.items()
        if not find_spec(contender.package)
    }
    if not (checkout and (checkout / "structsearch" / "__init__.py").exists()):
        errors[BASELINE] = f"The contender '{BASELINE}' requires --checkout, a directory that contains structsearch/."
    for name in (*requested, BASELINE) if checkout else requested:
        if name in errors:
            raise click.UsageError(errors[name])
    return requested or tuple(name for name in CONTENDERS if name not in errors)


def _plan_jobs(contenders: tuple[str, ...], split_counts: dict[str, int], first_split: int) -> list[Job]:
    """Order the jobs by split, so that a run that is stopped early covers the tables evenly."""
    jobs = [
        Job(contender, name, split)
        for name in split_counts
        for split in range(first_split, first_split + split_counts[name])
        if TABLES[name].source != "pmlb" or split < len(SRBENCH_SEEDS)
        for contender in contenders
        if contender != SRBENCH_CONTENDER or TABLES[name].is_srbench
    ]
    return sorted(jobs, key=lambda job: job.split)


def _run_and_record(jobs: list[Job], options: RunOptions, results: Path) -> list[Job]:
    failed_jobs = []
    for job_number, (job, rows) in enumerate(run_jobs(jobs, options), 1):
        append_rows(results, rows)
        result_text = ", ".join(f"{row['model']} {row['error']:.4g} in {row['seconds']:.1f} s" for row in rows)
        click.echo(
            f"{job_number}/{len(jobs)} {job.table}, split {job.split}: {result_text or f'{job.contender} failed'}",
            err=True,
        )
        if not rows:
            failed_jobs.append(job)
    return failed_jobs


if __name__ == "__main__":
    main()
