import csv
import sys
from typing import Any

import click

from structsearch.api.studies import load_study
from structsearch.api.summaries import TRIAL_FIELDS, get_model_results
from structsearch.cli.options import json_option, reject_conflicting_flags, storage_option, study_argument
from structsearch.cli.terminal import format_table, print_json, print_result
from structsearch.formatting import format_number

HEADINGS = (
    *("trial", "strategy", "parent", "structure", "weights", "trainer"),
    *("E1 train", "E2 check", "E3 forecast", "E", "seconds", ""),
)


def _format_trial_row(trial: dict[str, Any], model_names: list[str]) -> tuple[str, ...]:
    labels_by_state = {"complete": ", ".join(model_names), "failed": f"failed: {trial['outcome']}"}
    return (
        str(trial["number"]),
        trial["strategy"],
        "-" if trial["parent"] is None else str(trial["parent"]),
        trial["structure"] or "-",
        f"{trial['weights']:,}",
        trial["trainer"] or "-",
        *(format_number(trial[role]) for role in ("train", "check", "forecast", "E")),
        f"{trial['seconds']:.2f}",
        labels_by_state.get(trial["state"], trial["state"]),
    )


@click.command("trials")
@study_argument
@storage_option
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def command(study_name: str | None, storage: str | None, as_json: bool, as_csv: bool) -> None:
    """List every candidate, ranked by E on the screening split. STUDY defaults to the latest.

    The models are selected by cross-validation, so `best` need not come first here.
    """
    reject_conflicting_flags(json=as_json, csv=as_csv)
    study = load_study(study_name, storage)
    trials = study.trial_records()
    if as_json:
        print_json(trials)
    elif as_csv:
        writer = csv.DictWriter(sys.stdout, TRIAL_FIELDS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(trial | {"hidden": " ".join(map(str, trial["hidden"]))} for trial in trials)
    else:
        names_by_trial: dict[int, list[str]] = {}
        for name, result in get_model_results(study.storage).items():
            names_by_trial.setdefault(result.trial_number, []).append(name)
        rows = [_format_trial_row(trial, names_by_trial.get(trial["number"], [])) for trial in trials]
        print_result(format_table([HEADINGS, *rows], left_aligned=(1, 3, 5, 11)))
