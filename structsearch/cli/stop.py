import time

import click

from structsearch.api.studies import load_study
from structsearch.api.summaries import StudyState
from structsearch.cli.options import storage_option, study_argument
from structsearch.cli.terminal import print_messages

STOP_TIMEOUT_SECONDS = 10
POLL_INTERVAL_SECONDS = 0.2


@click.command("stop")
@study_argument
@storage_option
def command(study_name: str | None, storage: str | None) -> None:
    """Ask a running study to stop, wherever it runs. `resume` continues from there."""
    study = load_study(study_name, storage)
    if not study.stop():
        print_messages(f"{study.name} is not running.")
        return
    deadline = time.time() + STOP_TIMEOUT_SECONDS
    while (study := load_study(study.name, storage)).state == StudyState.RUNNING and time.time() < deadline:
        time.sleep(POLL_INTERVAL_SECONDS)
    state_text = "was asked to stop, and is still running" if study.state == StudyState.RUNNING else f"is {study.state}"
    print_messages(f"{study.name} {state_text} after {len(study.storage.trials):,} trials.")
