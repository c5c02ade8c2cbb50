from functools import partial
from typing import Any

import click

from structsearch.api.studies import load_study
from structsearch.api.summaries import StudyState
from structsearch.cli.options import add_settings_options, json_option, storage_option, study_argument
from structsearch.cli.progress import run_with_progress
from structsearch.cli.terminal import print_messages
from structsearch.settings import RunSettings


@add_settings_options(RunSettings)
@click.command("resume")
@study_argument
@click.option("--finish", is_flag=True, help="Try no new candidate: select, score and refit from the trials so far.")
@storage_option
@json_option
def command(study_name: str | None, finish: bool, storage: str | None, as_json: bool, **options: Any) -> None:
    """Continue a stopped study, finish it now, or give it this many more trials or this much more time.

    It uses the rows that the study stored, so the table may have changed or gone. STUDY defaults to the latest.
    """
    study = load_study(study_name, storage)
    if study.state == StudyState.FINISHED and options["trials"] is None and (finish or options["time_limit"] is None):
        print_messages(f"{study.name} is finished already. To search further, give --trials or --time-limit.")
    resume, verb = partial(study.resume, finish=finish, **options), "Finishing" if finish else "Resuming"
    run_with_progress(
        resume,
        lambda study_storage: [f"{verb} {study_storage.name} after {len(study_storage.trials):,} trials."],
        as_json,
    )
