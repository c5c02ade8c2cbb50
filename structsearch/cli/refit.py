from functools import partial
from typing import Any

import click

from structsearch.api.studies import load_study
from structsearch.cli.options import add_settings_options, json_option, storage_option
from structsearch.cli.progress import run_with_progress
from structsearch.cli.run import describe_start
from structsearch.settings import RefitSettings


@add_settings_options(RefitSettings)
@click.command("refit")
@click.argument("study_name", metavar="STUDY")
@click.argument("data")
@click.option("--test", metavar="FILE", help="A table whose rows give the test score, and are used for nothing else.")
@storage_option
@json_option
def command(study_name: str, data: str, storage: str | None, as_json: bool, **options: Any) -> None:
    """Train the structures that STUDY selected on the table DATA, and store them as a new study with new scores.

    DATA holds all rows to train on, the old ones too if they are to count. The settings are those of STUDY, which is
    not changed. The result says if the new rows disagree with its best model.
    """
    run_with_progress(partial(load_study(study_name, storage).refit, data, **options), describe_start, as_json)
