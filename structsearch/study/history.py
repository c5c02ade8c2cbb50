"""The stored rows of a series study, as the history of new rows."""

import os
from dataclasses import replace
from typing import Any

from structsearch.data.schema import Schema
from structsearch.errors import InputError
from structsearch.io import Table
from structsearch.model.model import Model
from structsearch.preparation.timeseries.history import append_to_history, restore_history
from structsearch.storage.base import StudyStorage


def load_history(storage: StudyStorage, model: Model, new_rows: Any = None) -> Table:
    """Return the study's rows, merged with `new_rows`, which may have any form that `model.read` takes."""
    if model.schema.series_spec is None:
        raise InputError(f"The study '{storage.name}' is of a table, not of a series. Search with --time-column.")
    history = storage.get("history")  # absent in format 1
    if history is None:
        raise InputError(
            f"The study '{storage.name}' is from an earlier release, which stored no history. Refit it, or export its "
            "model and forecast from a table that includes the history."
        )
    schema = Schema.from_dict(storage["outline"]["schema"])  # the model may read fewer columns
    if new_rows is None:
        return restore_history(schema, history)
    table = model.read(new_rows)
    table.require_columns(model.required_inputs)
    if isinstance(new_rows, str | os.PathLike):  # as in `Model.forecast`, the columns of a file come back typed
        table = replace(table, original_loader=None)
    return append_to_history(schema, history, table)
