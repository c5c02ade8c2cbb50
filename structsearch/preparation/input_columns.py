"""Selects the input columns, and records why each other column is excluded."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from structsearch.data.column_checks import Exclusion, find_exclusion_reason
from structsearch.data.counters import is_sorted_by_target, is_useful_counter
from structsearch.data.schema import Column, Schema
from structsearch.io import Table, list_categories
from structsearch.preparation.holdout import HoldoutPartition
from structsearch.settings import ColumnSettings, Settings


class ColumnExclusion(NamedTuple):
    reason: Exclusion
    evidence: str = ""  # a clause on what validation showed

    @property
    def text(self) -> str:
        return f"{self.reason}, {self.evidence}" if self.evidence else self.reason.value


type Exclusions = dict[str, ColumnExclusion]  # by column name


def select_inputs(
    table: Table, frame: pd.DataFrame, settings: ColumnSettings, group_column: str | None, series_id_column: str | None
) -> tuple[tuple[Column, ...], Exclusions]:
    """Divide the columns of `frame` into inputs and exclusions. `series_id_column` is always categorical."""
    columns, exclusions = [], {}
    for name in frame.columns:
        is_series_id = name == series_id_column
        reason = None if is_series_id else _find_option_exclusion(name, settings, group_column)
        if not reason:
            table.require_columns([name])
            is_requested = is_series_id or name in (*settings.input, *settings.categorical)
            reason = find_exclusion_reason(name, frame[name], is_requested=is_requested)
        if reason:
            exclusions[name] = ColumnExclusion(reason)
        else:
            columns.append(_build_column(table, frame[name], is_series_id))
    counter_names = _list_counters(exclusions)
    if not columns and counter_names and not (isinstance(settings, Settings) and settings.time_column):
        columns = [_build_column(table, frame[name]) for name in counter_names]  # nothing to validate them against
        exclusions = {name: exclusion for name, exclusion in exclusions.items() if name not in counter_names}
    return tuple(columns), exclusions


def _find_option_exclusion(name: str, settings: ColumnSettings, group_column: str | None) -> Exclusion | None:
    if name in settings.ignore:
        return Exclusion.IGNORED
    if settings.input and name not in settings.input:
        return Exclusion.NOT_LISTED
    return Exclusion.GROUP_COLUMN if name == group_column and name not in settings.input else None


def _build_column(table: Table, values: pd.Series, is_categorical: bool = False) -> Column:
    name, kind = str(values.name), values.dtype.kind
    if is_categorical or kind not in "fM":
        return Column(name, tuple(list_categories(values)), unit=table.units.get(name, ""))
    return Column(name, unit=table.units.get(name, ""), is_date=kind == "M")


def _list_counters(exclusions: Exclusions) -> list[str]:
    return [name for name, exclusion in exclusions.items() if exclusion.reason.is_provisional]


def restore_useful_counters(
    table: Table, schema: Schema, exclusions: Exclusions, partition: HoldoutPartition
) -> tuple[Schema, Exclusions, list[str]]:
    """Validate the counters among `exclusions` on the search rows of `partition`.

    Return `schema` with the useful ones, or the same object if there is none; the remaining exclusions; and the notes.
    """
    restored_columns, exclusions, notes = [], dict(exclusions), []
    for name in _list_counters(exclusions):
        order = np.argsort(partition.source_row_indices[: partition.search_row_count])
        counter = table.frame[name].to_numpy()[partition.source_row_indices[order]]
        x, y, is_classification = partition.x[order], partition.y[order], schema.targets.classes is not None
        reason = exclusions[name].reason
        if is_useful_counter(counter, x, y, partition.schema.category_counts, is_classification):
            restored_columns.append(_build_column(table, table.frame[name]))
            notes.append(f"Kept '{name}': it looks like an ID, but validation is worse without it. --ignore drops it.")
            del exclusions[name]
        elif is_sorted_by_target(counter, y, is_classification):
            evidence = "which are sorted by the target" if reason is Exclusion.COUNTER else "in the target's order"
            exclusions[name] = ColumnExclusion(reason, evidence)
        else:
            exclusions[name] = ColumnExclusion(reason, "and validation is no worse without it")
    if restored_columns:
        inputs = sorted([*schema.inputs, *restored_columns], key=lambda column: list(table.frame).index(column.name))
        schema = replace(schema, inputs=tuple(inputs))
    return schema, exclusions, notes
