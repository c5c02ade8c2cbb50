from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from structsearch.api.experiment_settings import TrainSettings
from structsearch.cli.options import add_settings_options, json_option
from structsearch.cli.terminal import format_table, print_json, print_messages, print_result
from structsearch.errors import InputError
from structsearch.formatting import format_number

if TYPE_CHECKING:
    from structsearch.api.experiments import TrainedNetwork

STOP_REASON_TEXTS = {
    "goal": "the goal was reached",
    "epochs": "the epochs ran out",
    "converged": "no step lowered the error",
    "diverged": "training diverged, and its best weights were kept; lower --rate or --momentum",
    "check": "the check error had stopped falling",
    "composite": "E had stopped falling",
    "weights": "the weights had stopped changing",
}


def require_parent_directory(path: Path) -> None:
    """Raise InputError if the directory of `path` is missing. Call this before training, whose result would be lost."""
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no directory {path.parent}.")


def _format_training(result: TrainedNetwork) -> str:
    config = result.recipe
    stop_reason = STOP_REASON_TEXTS[result.outcome]
    rows = [
        ("structure", f"{result.structure}, {result.weights:,} weights"),
        (
            "method",
            f"{config.trainer}, {config.initializer} first weights, {config.activation} units, {config.loss} loss",
        ),
        ("epochs", f"{result.epochs:,} in {format_number(result.seconds)} s: {stop_reason}"),
        ("training error", f"{format_number(result.train)} (RMS, on {result.rows:,} rows)"),
    ]
    if result.check is not None:
        check_text = f"{format_number(result.check)} (on rows set aside for --stop {config.stopping_rule})"
        rows.append(("check error", check_text))
    if result.accuracy is not None:
        rows.append(("training accuracy", f"{result.accuracy:.1%}"))
    return format_table(rows, left_aligned=(0, 1))


@add_settings_options(TrainSettings)
@click.command("train")
@click.argument("data")
@click.option("-o", "--output", type=Path, metavar="FILE", help="Write the model: .json, or any format of `export`.")
@json_option
def command(data: str, output: Path | None, as_json: bool, **options: Any) -> None:
    """Fit one plain network of a given structure to all the rows.

    The error printed is that of the training rows. To measure it on new rows, use `run`.
    """
    from structsearch.api.experiments import train

    if output:
        from structsearch.api.exports import export, get_format

        get_format(output)
        require_parent_directory(output)
    result = train(data, **options)
    print_messages(*result.notes)
    if output:
        export_notes = export(result.model, output, keep=[data])
        print_messages(f"Wrote {output}.", *export_notes)
    if as_json:
        print_json(result.to_dict())
    else:
        print_result(_format_training(result))
