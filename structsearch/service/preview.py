"""The description of a parsed table, which the user checks before a search."""

from typing import Any

from structsearch.api.column_checks import find_exclusion_reason
from structsearch.api.tables import Table
from structsearch.messages import translate_message

PREVIEW_ROW_COUNT = 6
_COLUMN_KIND_BY_DTYPE_KIND = {"f": "numbers", "M": "dates"}


def build_preview(table: Table) -> dict[str, Any]:
    return {
        "source": table.source,
        "rows": len(table.frame),
        "notes": [translate_message(note, [table.source]) for note in table.notes],
        "columns": [_build_column_preview(table, name) for name in table.frame.columns],
    }


def _build_column_preview(table: Table, name: str) -> dict[str, Any]:
    values = table.frame[name]
    first_cells = values.head(PREVIEW_ROW_COUNT).astype("str")
    parse_error = table.column_errors.get(name)
    # A column with a parse error is stored as text, which would be classified as an ID.
    exclusion = None if parse_error else find_exclusion_reason(name, values, is_requested=False)
    return {
        "name": name,
        "kind": _COLUMN_KIND_BY_DTYPE_KIND.get(values.dtype.kind, "labels"),
        "unit": table.units.get(name, ""),
        "gaps": int(values.isna().sum()),
        "problem": parse_error and translate_message(parse_error, [table.source]),
        "left_out": exclusion and translate_message(exclusion),
        # The search keeps a counter if the validation error is higher without it.
        "is_counter": exclusion is not None and exclusion.is_provisional,
        "first": first_cells.str.removesuffix(".0" if values.dtype.kind == "f" else "").fillna("").tolist(),
    }
