"""From a table and the settings to the problem that a search solves."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.column_checks import Exclusion
from structsearch.data.dataset import Dataset, compute_column_statistics
from structsearch.data.linear_constraints import find_linear_constraints
from structsearch.data.outliers import Outlier
from structsearch.data.schema import Schema
from structsearch.data.selection_metrics import build_metric
from structsearch.data.splitters import SplitDecision, Splitter, TimeSplitter
from structsearch.data.timeseries.time_axis import is_date_column
from structsearch.data.timeseries.time_column import move_time_index
from structsearch.errors import InputError
from structsearch.io import ReadOptions, Table, read_table
from structsearch.io.label_matching import merge_label_variants
from structsearch.preparation.class_costs import assign_class_costs
from structsearch.preparation.column_settings import match_column_settings
from structsearch.preparation.holdout import HoldoutPartition, require_rows
from structsearch.preparation.input_columns import ColumnExclusion, Exclusions, restore_useful_counters, select_inputs
from structsearch.preparation.monotone_columns import assign_monotone_signs, list_monotone_signs
from structsearch.preparation.notes import describe_merged_categories, describe_preparation
from structsearch.preparation.partition import Scoring, plan_series_evaluation, plan_table_evaluation
from structsearch.preparation.row_options import read_row_options
from structsearch.preparation.target_columns import build_targets, refine_targets
from structsearch.preparation.target_ranges import assign_target_bounds
from structsearch.preparation.timeseries.gauge_readings import drop_sparse_targets
from structsearch.preparation.timeseries.history import build_history
from structsearch.preparation.timeseries.holdout import find_series_id_column
from structsearch.preparation.value_checks import IN_TEST_TABLE, Sentinels, mask_sentinels, remove_gross_errors
from structsearch.settings import ColumnSettings, Settings
from structsearch.stored_keys import SerializedDict, from_stored_dict, to_stored_dict

MAX_LISTED_EXCLUSIONS = 10
PROBLEM_KEYS = {
    "search_row_count": "searched",
    "source_row_indices": "rows",
    "scoring": "scoring",
    "excluded_columns": "ignored",
    "source": "source",
    "times": "times",
    "series_indices": "series",
    "notes": "notes",
    "metric_name": "metric",
}


@dataclass(frozen=True, eq=False)
class Problem:
    schema: Schema
    full_dataset: Dataset  # the search rows, then the test rows
    search_row_count: int
    source_row_indices: IndexArray  # each row's index in its table
    scoring: Scoring
    excluded_columns: dict[str, str]  # the reason for each
    notes: tuple[str, ...]
    source: str
    times: FloatArray | None = None  # of a series' rows
    series_indices: IndexArray | None = None  # the series that each row belongs to, since a table may hold several
    split: SplitDecision | None = None  # None in format 1
    outliers: tuple[Outlier, ...] = ()
    metric_name: str | None = None  # the value of --metric
    history: SerializedDict | None = None  # of a series; it is stored as a document of its own

    @property
    def has_dependent_rows(self) -> bool:
        """Whether a table that is not a series is split by group or by time."""
        return self.split is not None and self.split.kind != Splitter.kind and not self.schema.series_spec

    @property
    def search_dataset(self) -> Dataset:
        return self.full_dataset.take(slice(self.search_row_count))

    @property
    def test_dataset(self) -> Dataset:
        return self.full_dataset.take(slice(self.search_row_count, None))

    def to_dict(self) -> SerializedDict:
        return to_stored_dict(self, PROBLEM_KEYS) | {
            "split": self.split.to_dict() if self.split else None,
            "x": self.full_dataset.x,
            "y": self.full_dataset.y,
            "groups": self.full_dataset.groups,
            "row_weights": self.full_dataset.row_weights,
            "fold_roles": self.full_dataset.fold_roles,
            "schema": self.schema.to_dict(),
            "outliers": [outlier.to_dict() for outlier in self.outliers],
        }

    @classmethod
    def from_dict(cls, document: SerializedDict) -> Problem:
        schema = Schema.from_dict(document["schema"])
        split = SplitDecision.from_dict(document["split"]) if document.get("split") else None
        dataset = _build_dataset(schema, document["x"], document["y"], document["groups"], document["searched"], split)
        dataset = replace(
            dataset,
            metric=build_metric(document.get("metric"), schema.targets, dataset.y[: document["searched"]]),
            row_weights=document.get("row_weights"),
            fold_roles=document.get("fold_roles"),
        )
        outliers = tuple(map(Outlier.from_dict, document.get("outliers", ())))
        return cls(schema, dataset, split=split, outliers=outliers, **from_stored_dict(document, PROBLEM_KEYS))


def _build_dataset(
    schema: Schema, x: FloatArray, y: FloatArray, groups: IndexArray, search_row_count: int, split: SplitDecision | None
) -> Dataset:
    statistics = compute_column_statistics(x[:search_row_count], schema.category_counts)
    dataset = Dataset(x, y, schema.targets.classes is not None, groups, statistics, schema.targets.target_scale)
    dataset = replace(dataset, monotone_signs=list_monotone_signs(schema))
    if schema.series_spec:
        derived_features = tuple(map(schema.get_derived_feature, range(schema.column_count)))
        return replace(dataset, is_ordered=True, derived_features=derived_features)
    return replace(dataset, is_ordered=split is not None and split.kind == TimeSplitter.kind)


def read_training_table(data: Any, settings: ColumnSettings, read_options: ReadOptions) -> tuple[Table, ColumnSettings]:
    """Read `data`, unless it is a Table. The returned settings name its columns as the table spells them."""
    group_column = settings.group if isinstance(settings, Settings) else None
    label_columns = [*settings.categorical, *(settings.target if settings.task == "classification" else ())]
    if group_column and group_column not in (*settings.input, *settings.target):
        label_columns.append(group_column)
    numeric_columns = settings.target if settings.task == "regression" else ()
    if isinstance(settings, Settings) and settings.fold_column and settings.fold_column not in settings.input:
        label_columns.append(settings.fold_column)
    table = (
        data
        if isinstance(data, Table)
        else read_table(
            data, read_options, label_columns=label_columns, numeric_columns=numeric_columns, keep_names=True
        )
    )
    settings = match_column_settings(settings, table)
    table.require_columns([*settings.target, *settings.input, *settings.categorical])
    replace(table, column_errors={}).require_columns(settings.ignore)  # they must exist, but may hold anything
    return merge_label_variants(table, settings.ignore), settings


def _fit_schema(partition: HoldoutPartition, training_row_count: int) -> Schema:
    """Return the schema with the statistics of the first `training_row_count` rows, and the targets' scaling.

    The scaling comes from the search rows only.
    """
    schema, x = partition.schema, partition.x[:training_row_count]
    inputs = tuple(column.with_statistics(values) for column, values in zip(schema.inputs, x.T, strict=False))
    numeric_indices = [index for index, column in enumerate(inputs) if column.categories is None]
    constraints = () if schema.series_spec else find_linear_constraints(x, numeric_indices)
    targets = schema.targets.fit_scaling(partition.y[: partition.search_row_count], partition.y[:training_row_count])
    return replace(schema, inputs=inputs, targets=targets, linear_constraints=constraints)


def _build_schema(
    table: Table, settings: ColumnSettings, search_settings: Settings | None
) -> tuple[Schema, Exclusions, str | None]:
    """Return the schema, the excluded columns, and the column that identifies each of several series."""
    group_column = search_settings.group if search_settings else None
    time_column = search_settings.time_column if search_settings else None
    table.require_columns(filter(None, [group_column, time_column]))
    if time_column:
        if time_column in (*settings.target, group_column, *settings.categorical):
            raise InputError(
                f"'{time_column}' is the --time-column, so it cannot also be a --target, --group or --categorical."
            )
        is_date_column(table, time_column)  # raises if it holds neither dates nor numbers
    targets = build_targets(table, settings)
    is_observed = ~np.isnan(targets.extract_values(table))
    for name, row_count in zip(targets.names, is_observed.sum(0).tolist(), strict=False):
        require_rows(table, row_count, f"a value of '{name}'" if len(targets.names) > 1 else "a target")
    series_id_column = find_series_id_column(table, search_settings) if search_settings and time_column else None
    frame = table.frame.drop(columns=time_column) if time_column else table.frame[is_observed.any(1)]
    frame = frame.drop(columns=list(targets.names))
    columns, exclusions = select_inputs(table, frame, settings, group_column, series_id_column)
    if not columns and not time_column:
        reasons = [f"'{name}': {exclusion.text}" for name, exclusion in exclusions.items()]
        details = f" ({'; '.join(reasons[:MAX_LISTED_EXCLUSIONS])})" if reasons else ""
        raise InputError(f"{table.source} has no column to predict from{details}.")
    return Schema(columns, targets), exclusions, series_id_column


def prepare_problem(
    data: Any, settings: ColumnSettings, read_options: ReadOptions, test: Any = None, cv: Any = None
) -> Problem:
    """Read and check `data` and the optional `test` table, and partition the rows.

    Rows are held out only if `settings` are those of a search, not those of `train`. `cv` is as for `search`.
    """
    if isinstance(settings, Settings):
        data, test = (move_time_index(source, settings.time_column) for source in (data, test))
    table, settings = read_training_table(data, settings, read_options)
    gauge_notes: list[str] = []
    if isinstance(settings, Settings) and settings.time_column:
        settings, gauge_notes = drop_sparse_targets(table, settings)
    search_settings = settings if isinstance(settings, Settings) else None
    table, row_options = read_row_options(table, search_settings, cv, test is not None)
    should_check_values = not (settings.keep_outliers or (search_settings and search_settings.time_column))
    table, sentinels = mask_sentinels(table, settings) if should_check_values else (table, Sentinels())
    schema, exclusions, series_id_column = _build_schema(table, settings, search_settings)
    schema, target_notes = refine_targets(table, schema, settings)
    if test is not None and not isinstance(test, Table):
        test = read_table(test, read_options, label_columns=schema.text_columns, numeric_columns=schema.numeric_columns)
    if test is not None:
        test, row_options = row_options.read_test_table(test, schema.targets.names)
        test, sentinels = sentinels.mask_table(test, IN_TEST_TABLE)

    target_notes += gauge_notes
    counter_notes: list[str] = []
    if search_settings and search_settings.time_column:
        plan = plan_series_evaluation(table, schema, search_settings, series_id_column, test)
    else:
        plan = plan_table_evaluation(table, schema, search_settings, test, row_options.folds)
        extended_schema, exclusions, counter_notes = restore_useful_counters(table, schema, exclusions, plan.partition)
        if extended_schema is not schema:
            plan = plan_table_evaluation(table, extended_schema, search_settings, test, row_options.folds)
    exclusions |= dict.fromkeys(plan.group_label_names, ColumnExclusion(Exclusion.GROUP_LABEL)) | row_options.exclusions

    partition = plan.partition
    if should_check_values:
        partition = remove_gross_errors(partition, sentinels, plan.scoring == "test")
    targets, bound_notes = assign_target_bounds(partition, settings)
    notes = (*target_notes, *partition.notes, *counter_notes, *describe_merged_categories(partition), *bound_notes)
    partition = replace(partition, schema=replace(partition.schema, targets=targets), notes=notes)

    is_refitted_on_test_rows = search_settings and search_settings.refit and plan.scoring == "holdout"
    schema = _fit_schema(partition, len(partition.y) if is_refitted_on_test_rows else partition.search_row_count)
    x, y = np.ascontiguousarray(partition.x), schema.targets.scale_values(partition.y)
    weights, search_rows = (
        row_options.select_weights(partition, plan.scoring == "test"),
        slice(partition.search_row_count),
    )
    metric_name = search_settings.metric if search_settings else None
    if search_settings:
        schema = assign_monotone_signs(schema, search_settings, table, exclusions)
        search_weights = None if weights is None else weights[search_rows]
        schema = replace(
            schema, targets=assign_class_costs(schema.targets, search_settings, y[search_rows], search_weights)
        )
    dataset = replace(
        _build_dataset(schema, x, y, partition.groups, partition.search_row_count, plan.split),
        metric=build_metric(metric_name, schema.targets, y[search_rows]),
        row_weights=weights,
        fold_roles=row_options.select_fold_roles(partition),
    )
    return Problem(
        schema=schema,
        full_dataset=dataset,
        search_row_count=partition.search_row_count,
        source_row_indices=partition.source_row_indices,
        scoring=plan.scoring,
        excluded_columns={name: exclusion.text for name, exclusion in exclusions.items()},
        notes=tuple(describe_preparation(table, partition, exclusions)),
        source=table.source,
        times=partition.times,
        series_indices=partition.series_indices,
        split=plan.split,
        outliers=partition.outliers,
        metric_name=metric_name,
        history=build_history(schema, table, test) if schema.series_spec else None,
    )
