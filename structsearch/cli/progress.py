"""The output of `run` and `resume`: progress during the search, and then the result."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import click

from structsearch.api.studies import Study, StudyStorage
from structsearch.api.summaries import select_provisional_trials
from structsearch.cli.result import format_command, format_result
from structsearch.cli.terminal import ProgressBarUpdate, open_progress_bar, print_json, print_messages, print_result
from structsearch.formatting import format_number

REFRESH_INTERVAL_SECONDS = 0.25

type StartDescriber = Callable[[StudyStorage], Sequence[str]]  # returns the messages to print when the study starts


@dataclass
class _ProgressReporter:
    update_bar: ProgressBarUpdate | None
    describe_start: StartDescriber
    last_refresh_time: float = 0.0

    def __call__(self, storage: StudyStorage, stage: str, fraction_done: float) -> None:
        if not self.last_refresh_time:
            print_messages(*self.describe_start(storage))
        if time.time() > self.last_refresh_time + REFRESH_INTERVAL_SECONDS:
            self.last_refresh_time = time.time()
            if self.update_bar:
                self.update_bar(stage, fraction_done, _describe_best_trial(storage))


def _describe_best_trial(storage: StudyStorage) -> str:
    best_trial = select_provisional_trials(storage).get("best")
    if best_trial is None or best_trial.errors is None:
        return ""
    return f"{len(storage.trials)} trials, best {best_trial.structure}, E {format_number(best_trial.errors.composite)}"


def run_with_progress(run_study: Callable[..., Study], describe_start: StartDescriber, as_json: bool) -> None:
    """Call `run_study(progress=..., started=...)` with a progress bar, and print the result."""
    try:
        with open_progress_bar() as update_bar:
            reporter = _ProgressReporter(update_bar, describe_start)
            study = run_study(progress=reporter, started=click.get_current_context().obj)
    except KeyboardInterrupt as interrupt:
        if (stopped_study := getattr(interrupt, "study", None)) is not None:
            resume_command = format_command("resume", stopped_study)
            export_command = format_command("export", stopped_study, "-o", "model.json")
            print_messages(
                f"Stopped after {len(stopped_study.storage.trials):,} trials. Carry on with: {resume_command}",
                f"Or take the best so far: {export_command}",
            )
        raise
    if as_json:
        print_json(study.summary())
    else:
        print_result(format_result(study, with_details=False))
