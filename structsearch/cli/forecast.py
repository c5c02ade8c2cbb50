from pathlib import Path
from typing import Any

import click

from structsearch.cli import prediction_io
from structsearch.cli.options import storage_option


def _read_study_source(
    study_name: str, storage: str | None, pick: str, data: str | None, read_options: dict[str, Any]
) -> prediction_io.PredictionSource:
    from structsearch.api.studies import load_study

    study = load_study(study_name, storage)
    model = study.model(pick)
    if data is None:
        return prediction_io.PredictionSource(model, study.history(None, pick), [*study.storage.files])
    table = study.history(prediction_io.read_data(model, data, read_options), pick)
    return prediction_io.PredictionSource(model, table, [*study.storage.files, Path(data).expanduser()])


@click.command("forecast")
@click.argument("paths", metavar="MODEL.json DATA | --study NAME [NEW_ROWS]", nargs=-1)
@click.option("--study", "study_name", metavar="NAME", help="Take the model and the history from this study.")
@storage_option
@click.option("--pick", metavar="NAME", help="With --study, the network. Default: best.")
@click.option("--steps", type=int, metavar="N", help="Forecast this many steps. Default: DATA's own later rows.")
@prediction_io.interval_option
@prediction_io.plot_option
@prediction_io.add_io_options
def command(
    paths: tuple[str, ...],
    study_name: str | None,
    storage: str | None,
    pick: str | None,
    steps: int | None,
    interval: float | None,
    plot_path: str | None,
    output: str | None,
    **read_options: Any,
) -> None:
    """Forecast a series past its last known target, and write those rows as CSV.

    DATA holds the history. If the model reads inputs, DATA also holds their future values, in rows with an empty
    target. With --study the stored rows are the history, so NEW_ROWS holds only what came after them.
    """
    prediction_io.validate_output_paths(output, plot_path)
    if study_name is not None and len(paths) <= 1:
        source = _read_study_source(study_name, storage, pick or "best", next(iter(paths), None), read_options)
    elif study_name is None and len(paths) == 2 and pick is None and storage is None:
        source = prediction_io.read_source(*paths, read_options)
    else:
        raise click.UsageError("Give MODEL.json and DATA; or --study NAME and NEW_ROWS, with any --pick or --storage.")
    frame = source.model.forecast(source.table, steps, interval)
    if plot_path is not None:
        prediction_io.write_plot(source, plot_path, interval, forecast=True, steps=steps)
    prediction_io.write_frame(source, frame, output)
