from typing import Any

import click

from structsearch.cli import prediction_io


@click.command("explain")
@click.argument("model_path", metavar="MODEL.json")
@click.argument("data")
@click.option("--class", "class_label", metavar="LABEL", help="Explain this class. Default: each row's predicted one.")
@prediction_io.add_io_options
def command(model_path: str, data: str, class_label: str | None, output: str | None, **read_options: Any) -> None:
    """Split each prediction for DATA into a base and each input's contribution, and write them as CSV.

    The contributions are Shapley values, in the target's units or as probabilities. A series also has those of its
    season and its trend.
    """
    prediction_io.validate_output_paths(output)
    source = prediction_io.read_source(model_path, data, read_options)
    prediction_io.write_frame(source, source.model.explain(source.table, class_label), output)
