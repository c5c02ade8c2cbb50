import click

from structsearch.api.studies import load_study
from structsearch.cli.options import json_option, reject_conflicting_flags, storage_option, study_argument
from structsearch.cli.result import format_result
from structsearch.cli.terminal import print_json, print_messages, print_result


@click.command("show")
@study_argument
@storage_option
@json_option
@click.option(
    "--rows",
    is_flag=True,
    help="Print CSV: each row's number, role, observed and predicted value. The role is train, check or forecast "
    "(the two halves of the validation rows), or test.",
)
@click.option(
    "--pick",
    metavar="NAME",
    help="Describe this point of the Pareto front: its scores on the training, validation and test rows, and its "
    "equation. With --rows they go to standard error, and the rows are this network's. Default for --rows: best.",
)
def command(study_name: str | None, storage: str | None, as_json: bool, rows: bool, pick: str | None) -> None:
    """Print a study's result, or the best so far if it is not finished. STUDY defaults to the latest."""
    reject_conflicting_flags(json=as_json, rows=rows)
    study = load_study(study_name, storage)
    if rows:
        from structsearch.api.tables import encode_csv

        click.echo(encode_csv(study.rows("best" if pick is None else pick)), nl=False)
    if as_json:
        print_json(study.summary() | ({} if pick is None else {"scores": study.score_records(pick)}))
    elif pick is not None:
        from structsearch.cli.model_description import format_model_description

        (print_messages if rows else print_result)(format_model_description(study, pick))
    elif not rows:
        print_result(format_result(study))
