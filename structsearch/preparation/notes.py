"""The notes that tell the user what was read, what was excluded, and which inputs leak a target."""

from collections.abc import Iterator

import numpy as np

from structsearch.data.column_checks import is_target_leak
from structsearch.data.encoding import MIN_CATEGORY_LIMIT, count_encoded_categories
from structsearch.data.outliers import describe_outliers
from structsearch.formatting import format_count
from structsearch.io import Table
from structsearch.metrics import expand_binary_probabilities
from structsearch.preparation.holdout import HoldoutPartition, count_rows_with_target
from structsearch.preparation.input_columns import Exclusions

# Studies store their notes as plain text, so these two fragments identify a note in every format.
EXCLUDED_COLUMN_PREFIX = "Left out '"
TARGET_LEAK_PHRASE = "gives the target"


def is_excluded_column_note(note: str) -> bool:
    return note.startswith(EXCLUDED_COLUMN_PREFIX)


def is_target_leak_note(note: str) -> bool:
    return TARGET_LEAK_PHRASE in note


def describe_merged_categories(partition: HoldoutPartition) -> Iterator[str]:
    """Yield a note for each column whose rarest categories get no feature."""
    for column, codes in zip(partition.schema.inputs, partition.x[: partition.search_row_count].T, strict=False):
        if column.categories is not None and len(column.categories) > MIN_CATEGORY_LIMIT:
            counts = count_encoded_categories(codes, len(column.categories))
            observed_codes = codes[~np.isnan(codes)].astype(int)
            if len(merged_codes := observed_codes[counts[observed_codes] == 0]):
                yield (
                    f"'{column.name}' has {len(column.categories):,} categories. The {len(np.unique(merged_codes)):,} "
                    f"rarest, with {len(merged_codes):,} rows in all, are learned as one."
                )


def _describe_target_leaks(partition: HoldoutPartition) -> Iterator[str]:
    schema, x, y = (
        partition.schema,
        partition.x[: partition.search_row_count],
        partition.y[: partition.search_row_count],
    )
    for index, name in enumerate(schema.targets.names):
        target = expand_binary_probabilities(y).argmax(1) * 1.0 if schema.targets.classes else y[:, index]
        for column, values in zip(schema.inputs, x.T, strict=False):
            if is_target_leak(values, column.categories is not None, target):
                yield (
                    f"'{column.name}' {TARGET_LEAK_PHRASE} '{name}' away. Unless it will be known when you predict, "
                    "use --ignore."
                )


def describe_preparation(table: Table, partition: HoldoutPartition, exclusions: Exclusions) -> Iterator[str]:
    """Yield all the notes of a problem, in the order in which they are shown."""
    schema = partition.schema
    yield f"Read {table.source}: " + ". ".join(table.notes) + "."
    yield f"Task: {schema.task}."
    if unlabeled_count := len(table.frame) - count_rows_with_target(table, schema):
        suffix = "; their inputs count as history" if schema.series_spec and schema.inputs else ""
        yield f"Left out {format_count(unlabeled_count, 'row')} without a target{suffix}."
    yield from partition.notes
    yield from describe_outliers(partition.outliers)
    for name, exclusion in exclusions.items():
        if not exclusion.reason.is_user_choice:
            hint = " --input keeps it." if exclusion.reason.is_id else ""
            yield f"{EXCLUDED_COLUMN_PREFIX}{name}': {exclusion.text}.{hint}"
    yield from _describe_target_leaks(partition)
