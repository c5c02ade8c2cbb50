"""Gauges with few readings, or with none before the held-out rows. They are named, and never stop the others."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from structsearch.array_types import IndexArray
from structsearch.data.gauges import MIN_GAUGE_ROWS, find_gauge_rows, get_series_labels
from structsearch.data.schema import Schema
from structsearch.data.timeseries.panel import TimeSeriesData
from structsearch.data.timeseries.spec import TimeSeriesSpec
from structsearch.formatting import format_count
from structsearch.io import Table
from structsearch.settings import Settings

MIN_READING_COUNT = 2 * MIN_GAUGE_ROWS  # half of them to search on, and half to test on


def drop_sparse_targets(table: Table, settings: Settings) -> tuple[Settings, list[str]]:
    """Return `settings` that ignore the targets with too few readings, unless all have few; and a note for each."""
    counts = {name: int(table.frame[name].count()) for name in settings.target}
    sparse_names = [name for name, count in counts.items() if count < min(MIN_READING_COUNT, max(counts.values()) / 2)]
    notes = [
        f"The gauge '{name}' has {format_count(counts[name], 'reading')}, and {MIN_READING_COUNT} are required. It is "
        "left out."
        for name in sparse_names
    ]
    targets = tuple(name for name in settings.target if name not in sparse_names)
    return settings.model_copy(update={"target": targets, "ignore": (*settings.ignore, *sparse_names)}), notes


def extend_search_rows(
    schema: Schema, spec: TimeSeriesSpec, panel: TimeSeriesData, groups: IndexArray, row_count: int
) -> int:
    """Return `row_count`, raised to include half of the readings of any gauge that would have too few in the search."""
    extended_count, gauge_rows = (
        row_count,
        find_gauge_rows(replace(schema, series_spec=spec), panel.inputs, panel.targets),
    )
    for rows in gauge_rows.values() if len(gauge_rows) > 1 else ():
        if len(rows) >= MIN_READING_COUNT and rows[MIN_GAUGE_ROWS - 1] >= row_count:
            last_row = int(np.flatnonzero(groups == groups[rows[(len(rows) - 1) // 2]])[-1])
            extended_count = max(extended_count, last_row + 1) if last_row + 1 < len(panel) else extended_count
    return extended_count


def describe_sparse_series(schema: Schema, spec: TimeSeriesSpec, panel: TimeSeriesData) -> Iterator[str]:
    """Yield a note that names the series with too few readings of a target in `panel`, the search rows."""
    schema = replace(schema, series_spec=spec)
    labels = get_series_labels(schema)
    gauge_rows = find_gauge_rows(schema, panel.inputs, panel.targets) if labels and not schema.targets.classes else {}
    names = {repr(labels[gauge.series_id]): None for gauge, rows in gauge_rows.items() if len(rows) < MIN_GAUGE_ROWS}
    if names:
        yield (
            f"Fewer than {MIN_GAUGE_ROWS} readings to search on, and so only the network that all gauges share: "
            f"{', '.join(names)}."
        )
