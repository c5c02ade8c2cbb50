import click

from structsearch.api.studies import delete_study
from structsearch.cli.options import storage_option
from structsearch.cli.terminal import print_messages


@click.command("delete")
@click.argument("study")
@storage_option
def command(study: str, storage: str | None) -> None:
    """Delete a study that is not running, with its trials, its networks and its copy of the table."""
    delete_study(study, storage)
    print_messages(f"Deleted {study}.")
