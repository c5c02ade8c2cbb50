from collections.abc import Collection
from functools import partial
from typing import Any

import click

from structsearch.api.studies import StudyStorage, search
from structsearch.cli.options import add_settings_options, json_option, storage_option
from structsearch.cli.progress import run_with_progress
from structsearch.settings import Settings


def _load_strategy_names() -> Collection[str]:
    from structsearch.api.strategies import STRATEGY_NAMES

    return STRATEGY_NAMES


def describe_start(storage: StudyStorage) -> list[str]:
    return [*storage["outline"]["notes"], f"Study: {storage.name}."]


@add_settings_options(Settings, strategy=_load_strategy_names)
@click.command("run")
@click.argument("data")
@click.option("--test", metavar="FILE", help="A table whose rows give the test score, and are used for nothing else.")
@storage_option
@json_option
def command(data: str, storage: str | None, as_json: bool, **options: Any) -> None:
    """Search for a network that predicts a column of a table, then print the result.

    DATA is delimited text, an Excel workbook or Parquet; or a .toml study file that names the table and holds these
    options. The first limit reached ends the search. With neither --trials nor --time-limit, the table's size sets the
    budget.
    """
    run_with_progress(partial(search, data, storage=storage or True, **options), describe_start, as_json)
