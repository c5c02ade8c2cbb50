"""Keeps the sentinel codes and the gross errors of a table that is not a series out of training and scoring."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from structsearch.array_types import BoolArray, FloatArray
from structsearch.data.column_values import replace_sentinels
from structsearch.data.input_errors import find_input_errors
from structsearch.data.outliers import DECIMAL_SHIFT, GROSS_ERROR, SENTINEL, Outlier, format_rows
from structsearch.data.sentinels import find_table_sentinels
from structsearch.data.target_errors import find_target_errors
from structsearch.formatting import format_count
from structsearch.io import Table
from structsearch.preparation.holdout import MIN_ROWS, HoldoutPartition
from structsearch.settings import ColumnSettings

IN_TEST_TABLE = " in the test table"  # appended to the reason of an outlier whose row is one of --test


@dataclass(frozen=True)
class Sentinels:
    """The sentinel codes of each column, and the cells that hold them."""

    codes: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    outliers: tuple[Outlier, ...] = ()

    def mask_table(self, table: Table, suffix: str = "") -> tuple[Table, Sentinels]:
        """Return `table` with missing values for the codes, and this record with its cells added."""
        frame, outliers = table.frame.copy(deep=False), list(self.outliers)
        for name, codes in self.codes.items():
            if name in frame and frame[name].dtype.kind == "f":
                values = frame[name].to_numpy()
                row_indices = np.flatnonzero(np.isin(values, codes)).tolist()
                outliers += [Outlier(row + 1, name, values.item(row), SENTINEL + suffix) for row in row_indices]
                frame[name] = replace_sentinels(values, codes)
        return replace(table, frame=frame), replace(self, outliers=tuple(outliers))


def _get_numeric_columns(table: Table, names: list[str]) -> dict[str, FloatArray]:
    frame = table.frame
    return {name: frame[name].to_numpy() for name in names if name in frame and frame[name].dtype.kind == "f"}


def mask_sentinels(table: Table, settings: ColumnSettings) -> tuple[Table, Sentinels]:
    """Return the training `table` with missing values for the sentinel codes in its targets and possible inputs."""
    names = [name for name in settings.input or table.frame if name not in settings.ignore]
    return Sentinels(find_table_sentinels(_get_numeric_columns(table, [*names, *settings.target]))).mask_table(table)


def _list_outliers(
    partition: HoldoutPartition, name: str, values: FloatArray, masks: tuple[BoolArray, BoolArray], has_test_table: bool
) -> Iterator[Outlier]:
    is_error, is_shifted = masks
    for index in np.flatnonzero(is_error).tolist():
        suffix = IN_TEST_TABLE if has_test_table and index >= partition.search_row_count else ""
        reason = DECIMAL_SHIFT if is_shifted[index] else GROSS_ERROR
        yield Outlier(partition.source_row_indices.item(index) + 1, name, values.item(index), reason + suffix)


def _describe_unscored_rows(partition: HoldoutPartition, is_removed: BoolArray) -> Iterator[str]:
    """Without held-out rows, the score comes from folds of all the rows."""
    start = partition.search_row_count if partition.search_row_count < len(partition.y) else 0
    if row_numbers := sorted((partition.source_row_indices[start:][is_removed[start:]] + 1).tolist()):
        yield f"The score leaves out {format_rows(list(map(str, row_numbers)))}, because of a gross error."


def remove_gross_errors(partition: HoldoutPartition, sentinels: Sentinels, has_test_table: bool) -> HoldoutPartition:
    """Return `partition` without its erroneous target cells, and without the rows with an erroneous input or no target.

    Its schema gains the codes of `sentinels`. No held-out value changes the decision on one of the search rows.
    """
    schema, x, y = partition.schema, partition.x.copy(), partition.y.copy()
    is_training, outliers = np.arange(len(y)) < partition.search_row_count, list(sentinels.outliers)
    targets = schema.targets
    numeric_targets = [] if targets.classes else sorted(set(range(len(targets.names))) - set(targets.circular_indices))
    for index, column in enumerate(schema.inputs):
        if column.categories is None and not column.is_date:
            masks = find_input_errors(partition.x[:, index], y[:, numeric_targets], is_training)
            outliers += _list_outliers(partition, column.name, partition.x[:, index], masks, has_test_table)
            x[masks[0], index] = np.nan
    # So few rows with a missing input are not enough to fit its effect, and would degrade a precise fit.
    has_input_error = (np.isnan(x) & ~np.isnan(partition.x)).any(1)
    notes = list(partition.notes)
    if has_input_error.any() and (~np.isnan(y[is_training & ~has_input_error])).sum(0).min() >= MIN_ROWS:
        y[has_input_error] = np.nan
        notes.append(f"Left out {format_count(int(has_input_error.sum()), 'row')} with a gross error in an input.")
    for index in numeric_targets:
        masks = find_target_errors(x, y[:, index], schema.category_counts, is_training)
        if np.count_nonzero(is_training & ~np.isnan(y[:, index]) & ~masks[0]) >= MIN_ROWS:
            outliers += _list_outliers(partition, targets.names[index], partition.y[:, index], masks, has_test_table)
            y[masks[0], index] = np.nan
    inputs = tuple(replace(column, sentinels=sentinels.codes.get(column.name, ())) for column in schema.inputs)
    has_target = ~np.isnan(y).all(1)
    selection = slice(None) if has_target.all() else has_target
    return replace(
        partition,
        schema=replace(schema, inputs=inputs),
        x=x[selection],
        y=y[selection],
        groups=partition.groups[selection],
        source_row_indices=partition.source_row_indices[selection],
        search_row_count=int(np.count_nonzero(has_target & is_training)),
        notes=(*notes, *_describe_unscored_rows(partition, (np.isnan(y) & ~np.isnan(partition.y)).any(1))),
        outliers=tuple(sorted(outliers, key=lambda outlier: outlier.row)),
    )
