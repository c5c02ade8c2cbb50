"""Chooses the task, the classes and the representation of the target columns."""

from dataclasses import replace

import numpy as np

from structsearch.data.circular_target import detect_circular_range, find_candidate_range
from structsearch.data.class_codes import has_unordered_codes, is_code_like
from structsearch.data.class_labels import build_class_targets
from structsearch.data.column_values import extract_numbers, replace_sentinels
from structsearch.data.schema import Schema
from structsearch.data.sentinels import find_sentinels
from structsearch.data.targets import Targets
from structsearch.errors import InputError
from structsearch.io import Table, list_categories
from structsearch.settings import ColumnSettings

MAX_CLASSES = 500
MAX_DISTINCT_FRACTION = 0.8  # classes per row
MAX_SMALL_TABLE_ROWS = 20  # up to this, any fraction is accepted
MAX_VALIDATION_ROWS = 1000


def build_targets(table: Table, settings: ColumnSettings) -> Targets:
    """Return the targets, with the identity as their scaling."""
    names, first_values = settings.target, table.frame[settings.target[0]].dropna()
    text_names = [name for name in names if table.frame[name].dtype.kind != "f"]
    is_binary = len(names) == 1 and first_values.nunique() == 2
    is_classification = text_names or (is_binary and not settings.target_range)
    if (settings.task or ("classification" if is_classification else "regression")) == "regression":
        return Targets(names, None, (0.0,) * len(names), (1.0,) * len(names))
    if settings.target_range:
        raise InputError(f"--target-range needs a target of numbers, but '{(text_names or names)[0]}' holds classes.")
    if len(names) > 1:
        raise InputError(
            f"'{(text_names or names)[0]}' holds classes, and a study predicts one such column. Run one for each."
        )
    classes = tuple(list_categories(first_values))
    if len(classes) < 2:
        raise InputError(
            f"The target '{names[0]}' has fewer than two classes, but classification requires at least two."
        )
    if len(classes) > MAX_CLASSES or (
        len(classes) > MAX_DISTINCT_FRACTION * len(first_values) and len(first_values) > MAX_SMALL_TABLE_ROWS
    ):
        raise InputError(
            f"The target '{names[0]}' has {len(classes):,} classes in {len(first_values):,} rows: too many to learn "
            f"(the limit is {MAX_CLASSES}). If it holds numbers, use --task regression."
        )
    return build_class_targets(table, names[0], classes)


def refine_targets(table: Table, schema: Schema, settings: ColumnSettings) -> tuple[Schema, list[str]]:
    """Validate numeric targets as class codes and as angles. Return the schema, and a note for each decision."""
    targets = schema.targets
    notes: list[str] = []
    if targets.classes is not None:
        return schema, notes
    may_be_classes = len(targets.names) == 1 and not settings.task and not settings.target_range
    circular_ranges = {}
    for index, name in enumerate(targets.names):
        values = extract_numbers(table, name)
        if not is_code_like(values[~np.isnan(values)]):
            values = replace_sentinels(values, find_sentinels(values))
        row_indices = np.flatnonzero(~np.isnan(values))
        has_codes = may_be_classes and is_code_like(values[row_indices])
        candidate_range = find_candidate_range(values[row_indices])
        may_be_circular = (
            candidate_range is not None and settings.target_bounds.get(name, candidate_range) == candidate_range
        )
        if not (has_codes or may_be_circular):
            continue
        row_indices = np.sort(np.random.default_rng(0).permutation(row_indices)[:MAX_VALIDATION_ROWS])
        x = schema.extract_inputs(replace(table, frame=table.frame.iloc[row_indices]))
        if not schema.inputs:  # a series that is predicted from its past
            x = np.append(np.nan, values[:-1])[row_indices, None]
        category_counts = schema.category_counts or [0]
        if has_codes and schema.inputs and has_unordered_codes(x, values[row_indices], category_counts):
            note = (
                f"'{name}' holds integer codes that show no order in validation, so they are classes. "
                "--task regression reads them as numbers."
            )
            class_targets = build_class_targets(
                table, name, list_categories(table.frame[name].where(~np.isnan(values)))
            )
            return replace(schema, targets=class_targets), [note]
        if has_codes:
            notes.append(
                f"'{name}' holds a few integers, and validation does not show them to be unordered, so it stays a "
                "number. --task classification reads them as classes."
            )
        elif circular := detect_circular_range(x, values[row_indices], category_counts):
            circular_ranges[index] = (circular.start, circular.end)
            notes.append(
                f"'{name}' is an angle that wraps from {circular.end:.4g} to {circular.start:.4g}: its sine and cosine "
                f"validate better than the number (RMSE {circular.angular_error:.3g} against "
                f"{circular.numeric_error:.3g} in a quick model). Errors are measured along the shorter arc. "
                f"--target-range '{name}=:' reads it as a plain number."
            )
    if circular_ranges:
        output_count = len(targets.names) + len(circular_ranges)
        targets = replace(
            targets,
            centers=(0.0,) * output_count,
            scales=(1.0,) * output_count,
            bounds=tuple(circular_ranges.get(index, (None, None)) for index in range(len(targets.names))),
            circular_indices=tuple(circular_ranges),
        )
    return replace(schema, targets=targets), notes
