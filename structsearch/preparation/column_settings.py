"""Replaces the column names in settings with the table's own spelling of them."""

from collections.abc import Callable, Mapping
from typing import Any

from structsearch.io import Table
from structsearch.io.column_matching import match_column_names
from structsearch.settings import SettingsModel


def match_column_settings[SettingsType: SettingsModel](settings: SettingsType, table: Table) -> SettingsType:
    """Return `settings` with each column named as in `table`, so that models and exports use the file's names.

    A setting names columns if its metavar is COL, or COL=... for a column with a value.
    """
    column_names = set(table.frame.columns)

    def match_name(name: str) -> str:
        return match_column_names([name], column_names).get(name, name)

    def match_assignment(assignment: str) -> str:
        name, separator, value = assignment.rpartition("=")
        return match_name(name) + separator + value

    changes = {}
    for field_name, field in type(settings).model_fields.items():
        metavar = str(field.json_schema_extra["metavar"]) if isinstance(field.json_schema_extra, dict) else ""
        value = getattr(settings, field_name)
        if value and metavar.partition("=")[0] == "COL":
            is_name = metavar == "COL" or isinstance(value, Mapping)
            if (matched := _map_strings(value, match_name if is_name else match_assignment)) != value:
                changes[field_name] = matched
    return settings.from_options(settings.model_dump(exclude_unset=True) | changes) if changes else settings


def _map_strings(value: Any, convert: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {convert(name): item for name, item in value.items()}
    return convert(value) if isinstance(value, str) else tuple(map(convert, value))
