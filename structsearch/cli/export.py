import click

from structsearch.api.studies import load_study
from structsearch.api.summaries import StudyState
from structsearch.cli.options import json_option, storage_option, study_argument
from structsearch.cli.terminal import print_json, print_messages, print_result
from structsearch.formatting import format_count

LARGE_MODEL_PARAMETERS = 10_000  # too many to read as code, or to fit in a microcontroller


@click.command("export")
@study_argument
@storage_option
@click.option("-o", "--output", required=True, metavar="FILE", help="Its suffix chooses the format.")
@click.option("--pick", default="best", metavar="best|compact|linear|TRIAL", help="The network. Default: best.")
@click.option(
    "--precision",
    default="float64",
    metavar="float64|float32|int16",
    help="The weights' type; int16 is C without floating point. Default: float64.",
)
@json_option
def command(study_name: str | None, storage: str | None, output: str, pick: str, precision: str, as_json: bool) -> None:
    """Write a network with its encoding and scaling, so that it takes raw values. STUDY defaults to the latest.

    \b
    .json  the model, for predict, forecast and optimize
    .onnx  an ONNX graph
    .py    a Python module that needs only NumPy
    .c     C99, with a header beside it
    .m     a function for MATLAB and Octave
    .xlsx  a workbook of live formulas
    .txt   the equations and weight tables
    .html  the profiler, a page that works offline
    """
    from structsearch.api.exports import write_export

    study = load_study(study_name, storage)
    model = study.model(pick)
    notes, summary = write_export(model, output, precision, keep=study.storage.files)
    model_label = f"trial {pick}" if pick.isdecimal() else f"the {pick} network"
    size = format_count(model.weights, "weight")
    if as_json:
        print_json(summary)
    else:
        for line in [f"Wrote {model_label} of '{study.name}' ({model.structure}, {size}) to {output}.", *notes]:
            print_result(line)
    if pick == "best" and model.weights > LARGE_MODEL_PARAMETERS and not output.lower().endswith((".json", ".onnx")):
        print_messages("--pick compact gives a far smaller network, with a somewhat larger error.")
    if study.state != StudyState.FINISHED and not pick.isdecimal():
        print_messages(f"The study is not finished ({study.state}), so this is the {pick} network so far.")
