"""The command: run the selected features on the selected sizes, and print the table."""

import tempfile
from pathlib import Path

import click

import structsearch
from studies.benchmarks.service import start_service
from studies.benchmarks.speed.features import FEATURES
from studies.benchmarks.speed.inputs import SIZES, STORAGE_FILE, BenchmarkInputs
from studies.benchmarks.speed.interfaces import Interfaces
from studies.benchmarks.speed.measurements import format_markdown


@click.command()
@click.argument("features", nargs=-1, type=click.Choice(FEATURES))
@click.option("--size", "sizes", multiple=True, type=click.Choice(SIZES), default=list(SIZES), help="Default: both.")
@click.option("--keep", type=click.Path(file_okay=False, path_type=Path), help="A directory for the studies, to reuse.")
@click.option("--cpu", is_flag=True, help="Count CPU time, for a busy machine. Searches still count elapsed time.")
def main(features: tuple[str, ...], sizes: tuple[str, ...], keep: Path | None, cpu: bool) -> None:
    """Time these features, or all, through each interface. Prints a Markdown table, the worst first."""
    benchmarks = [measure for name, measure in FEATURES.items() if name in features or not features]
    measurements = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = keep or Path(temporary_directory)
        directory.mkdir(parents=True, exist_ok=True)
        with start_service(directory / STORAGE_FILE) as (client, server):
            interfaces = Interfaces(directory, client, server, cpu)
            for inputs in (BenchmarkInputs(directory, size) for size in sizes):
                for measurement in (
                    measurement for measure in benchmarks for measurement in measure(interfaces, inputs)
                ):
                    measurements.append(measurement._replace(size=inputs.name))
                    click.echo("  ".join(measurements[-1].format_cells()), err=True)
        studies = structsearch.list_studies(directory / STORAGE_FILE)
    click.echo(format_markdown(measurements) + "\n")
    for name, best in ((study["name"], study["best"]) for study in studies if study["best"]):
        click.echo(f"- {name}: {best['structure']}, {best['weights']:,} weights")


if __name__ == "__main__":
    main()
