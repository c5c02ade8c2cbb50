from typing import Any

import click

from structsearch.cli import prediction_io


@click.command("predict")
@click.argument("model_path", metavar="MODEL.json")
@click.argument("data")
@prediction_io.interval_option
@prediction_io.plot_option
@prediction_io.add_io_options
def command(
    model_path: str, data: str, interval: float | None, plot_path: str | None, output: str | None, **read_options: Any
) -> None:
    """Predict each row of DATA, and write it as CSV with the predictions added.

    Columns are found by name. For a series, DATA includes the history that the model reads.
    """
    prediction_io.validate_output_paths(output, plot_path)
    source = prediction_io.read_source(model_path, data, read_options)
    frame = source.model.predictions(source.table, interval)
    if plot_path is not None:
        prediction_io.write_plot(source, plot_path, interval)
    prediction_io.write_frame(source, frame, output)
