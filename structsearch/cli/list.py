from datetime import datetime

import click

from structsearch.api.studies import list_studies
from structsearch.cli.options import json_option, storage_option
from structsearch.cli.terminal import format_table, print_json, print_messages, print_result
from structsearch.formatting import format_number


@click.command("list")
@storage_option
@json_option
def command(storage: str | None, as_json: bool) -> None:
    """List the studies in the database, the oldest first."""
    studies = list_studies(storage)
    if as_json:
        print_json(studies)
    elif not studies:
        print_messages("There is no study yet. Start one with `structsearch run`, or give --storage.")
    else:
        rows = [
            (
                study["name"],
                study["state"],
                f"{datetime.fromisoformat(study['created']).astimezone():%Y-%m-%d %H:%M}",
                ", ".join(study["targets"]),
                f"{study['trials']:,}",
                study["best"]["structure"] if study["best"] else "-",
                format_number(study["best"] and study["best"]["E"]),
            )
            for study in studies
        ]
        header = ("name", "state", "created", "target", "trials", "best", "E")
        print_result(format_table([header, *rows], left_aligned=(0, 1, 2, 3, 5)))
