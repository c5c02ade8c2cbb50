"""The columns that a model reads and predicts, and the conversion of a table to arrays."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.column_values import encode_categories, extract_days, extract_numbers, replace_sentinels
from structsearch.data.linear_constraints import LinearConstraint
from structsearch.data.targets import Targets
from structsearch.data.timeseries.spec import INPUT_KINDS, DerivedFeature, TimeSeriesSpec
from structsearch.io import Table
from structsearch.stored_keys import SerializedDict, from_stored_dict, to_stored_dict

RANGE_TOLERANCE = 1e-9  # as a fraction of an input's range, for rounding
COLUMN_KEYS = {
    "name": "name",
    "categories": "levels",
    "minimum": "low",
    "maximum": "high",
    "median_or_mode": "typical",
    "unit": "unit",
    "mean": "mean",
    "std": "spread",
    "is_integer": "whole",
    "binary_values": "choices",
    "sentinels": "sentinels",
    "is_date": "is_date",
    "monotone_sign": "monotone_sign",
}


@dataclass(frozen=True)
class Column:
    """An input column. Its statistics are those of the training values."""

    name: str
    categories: tuple[str, ...] | None = None  # the labels, in the order of their codes; None for a numeric column
    minimum: float = 0.0
    maximum: float = 0.0
    median_or_mode: float = 0.0  # the median of numbers, or the most frequent category's code
    unit: str = ""  # of measurement
    mean: float = 0.0
    std: float = 0.0
    is_integer: bool = False
    binary_values: tuple[float, ...] = ()  # the values of a numeric column that has exactly two
    sentinels: tuple[float, ...] = ()  # numbers that are read as missing values
    is_date: bool = False  # the column holds dates, and its numbers are days since 1970-01-01
    monotone_sign: int = 0  # 1 if the outputs never decrease as it grows, -1 if they never increase, else 0

    def with_statistics(self, values: FloatArray) -> Column:
        """Return a copy with the statistics of the training `values`, ignoring NaN."""
        values = values[~np.isnan(values)]
        if not len(values):
            return self
        minimum, maximum = float(values.min()), float(values.max())
        if self.categories is not None:
            mode = float(np.bincount(values.astype(int)).argmax())
            return replace(self, minimum=minimum, maximum=maximum, median_or_mode=mode)
        is_binary = minimum < maximum and ((values == minimum) | (values == maximum)).all()
        return replace(
            self,
            minimum=minimum,
            maximum=maximum,
            median_or_mode=float(np.median(values)),
            mean=float(values.mean()),
            std=float(values.std()),
            is_integer=bool((values == values.round()).all()),
            binary_values=(minimum, maximum) if is_binary else (),
        )

    def extract_values(self, table: Table) -> FloatArray:
        """Return this column of `table` as numbers or category codes, with NaN for a missing value."""
        if self.categories is not None:
            return encode_categories(table.frame[self.name], self.categories)
        if self.is_date:
            return extract_days(table, self.name)
        return replace_sentinels(extract_numbers(table, self.name), self.sentinels)

    def to_dict(self) -> SerializedDict:
        return to_stored_dict(self, COLUMN_KEYS)

    @classmethod
    def from_dict(cls, document: SerializedDict) -> Column:
        return cls(**from_stored_dict(document, COLUMN_KEYS))


@dataclass(frozen=True)
class Schema:
    inputs: tuple[Column, ...]
    targets: Targets
    series_spec: TimeSeriesSpec | None = None  # None unless the rows are a time series
    linear_constraints: tuple[LinearConstraint, ...] = ()  # that the inputs satisfy in the training rows
    unused_inputs: frozenset[str] = field(default=frozenset(), compare=False)  # may be absent from a table; not stored

    @property
    def column_count(self) -> int:
        """The number of columns that a network may read: the inputs, then a series' derived features."""
        return len(self.inputs) + (len(self.series_spec.derived_features) if self.series_spec else 0)

    def get_derived_feature(self, column_index: int) -> DerivedFeature | None:
        """Return the derived feature at `column_index`, or None if that column is a raw input."""
        if self.series_spec and column_index >= len(self.inputs):
            return self.series_spec.derived_features[column_index - len(self.inputs)]
        return None

    def with_used_columns(self, column_indices: Iterable[int]) -> Schema:
        """Return a copy whose `unused_inputs` are those that no column in `column_indices` is computed from."""
        used_indices = {self.series_spec and self.series_spec.series_id_index}
        for column_index in column_indices:
            feature = self.get_derived_feature(column_index)
            used_indices.add(feature.source if feature and feature.kind in INPUT_KINDS else column_index)
        names = frozenset(column.name for index, column in enumerate(self.inputs) if index not in used_indices)
        return replace(self, unused_inputs=names)

    @property
    def task(self) -> str:
        return "regression" if self.targets.classes is None else "classification"

    @property
    def text_columns(self) -> list[str]:
        target_names = self.targets.names if self.targets.classes else ()
        return [*(column.name for column in self.inputs if column.categories is not None), *target_names]

    @property
    def numeric_columns(self) -> list[str]:
        spec = self.series_spec
        input_names = [column.name for column in self.inputs if column.categories is None and not column.is_date]
        target_names = () if self.targets.classes else self.targets.names
        time_names = [spec.time_column] if spec and not spec.has_dates else []
        return [*input_names, *target_names, *time_names]

    @cached_property
    def has_date_inputs(self) -> bool:
        return any(column.is_date for column in self.inputs)

    @cached_property
    def _sentinels(self) -> list[tuple[int, tuple[float, ...]]]:
        return [(index, column.sentinels) for index, column in enumerate(self.inputs) if column.sentinels]

    def mask_sentinels(self, x: FloatArray) -> FloatArray:
        """Return `x`, (rows, inputs), with NaN for each sentinel code. It is copied if the schema has any codes."""
        x = x.copy() if self._sentinels else x
        for index, sentinels in self._sentinels:
            x[:, index] = replace_sentinels(x[:, index], sentinels)
        return x

    @cached_property
    def input_codes(self) -> dict[str, dict[str, int] | None]:
        """For each input, the code of each category; None for a numeric input."""
        return {
            column.name: (
                None if column.categories is None else {label: code for code, label in enumerate(column.categories)}
            )
            for column in self.inputs
        }

    @cached_property
    def input_limits(self) -> FloatArray:
        """(2, inputs): the training range, widened by RANGE_TOLERANCE; infinite for a categorical input."""
        ranges = [
            (-np.inf, np.inf) if column.categories else (column.minimum, column.maximum) for column in self.inputs
        ]
        low, high = np.array(ranges).reshape(-1, 2).T
        return np.array([low - RANGE_TOLERANCE * (high - low), high + RANGE_TOLERANCE * (high - low)])

    @property
    def category_counts(self) -> list[int]:
        """For each column that a network may read, its number of categories; 0 for a numeric column."""
        return [len(column.categories or ()) for column in self.inputs] + [0] * (self.column_count - len(self.inputs))

    def extract_inputs(self, table: Table) -> FloatArray:
        """Return the inputs, (rows, inputs), from the columns of `table` by name. An absent unused input is NaN."""
        names = list(self.input_codes)
        if absent_names := self.unused_inputs.difference(table.frame.columns):
            table.require_columns(name for name in names if name not in absent_names)
            absent_values = np.full(len(table.frame), np.nan)
            values = [
                absent_values if column.name in absent_names else column.extract_values(table) for column in self.inputs
            ]
            return np.column_stack(values)
        table.require_columns(names)
        if not (any(self.category_counts) or self.has_date_inputs) and (table.frame.dtypes[names] == np.float64).all():
            return self.mask_sentinels(table.frame[names].to_numpy(np.float64))  # often a view
        columns = [column.extract_values(table) for column in self.inputs]
        return np.array(columns).reshape(len(self.inputs), len(table.frame)).T

    def to_dict(self) -> SerializedDict:
        return {
            "inputs": [column.to_dict() for column in self.inputs],
            "targets": self.targets.to_dict(),
            "history": self.series_spec.to_dict() if self.series_spec else None,
            "relations": [list(constraint) for constraint in self.linear_constraints],
        }

    @classmethod
    def from_dict(cls, document: SerializedDict) -> Schema:
        return cls(
            inputs=tuple(map(Column.from_dict, document["inputs"])),
            targets=Targets.from_dict(document["targets"]),
            series_spec=TimeSeriesSpec.from_dict(document["history"]) if document["history"] else None,
            linear_constraints=tuple(LinearConstraint(*values) for values in document["relations"]),
        )
