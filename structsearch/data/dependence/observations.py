"""The columns of a table that the tests for dependent rows read."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.schema import Schema
from structsearch.io import Table


@dataclass(frozen=True, eq=False)
class Observations:
    """The rows with a target, in file order."""

    x: FloatArray  # (rows, inputs); a category is its code
    y: FloatArray  # (rows, outputs)
    input_names: tuple[str, ...]
    is_categorical: BoolArray  # (inputs,)
    is_classification: bool = False
    unused_columns: dict[str, FloatArray] = field(
        default_factory=dict
    )  # neither inputs nor targets; a label is its code
    dates: dict[str, FloatArray] = field(default_factory=dict)  # every date column, input or not

    @classmethod
    def from_table(
        cls, table: Table, schema: Schema, row_indices: IndexArray, x: FloatArray, y: FloatArray
    ) -> Observations:
        """`x` and `y` are the inputs and targets of the rows `row_indices` of `table`."""
        input_names = tuple(column.name for column in schema.inputs)
        used_names = {*input_names, *schema.targets.names}
        frame = table.frame
        return cls(
            x,
            y,
            input_names,
            np.array([column.categories is not None for column in schema.inputs], bool),
            schema.targets.classes is not None,
            {name: _convert_to_numbers(frame[name])[row_indices] for name in frame if name not in used_names},
            {name: _convert_to_numbers(frame[name])[row_indices] for name in frame if frame[name].dtype.kind == "M"},
        )

    def __len__(self) -> int:
        return len(self.y)


def _convert_to_numbers(column: pd.Series) -> FloatArray:
    if column.dtype.kind == "f":
        return column.to_numpy()
    if column.dtype.kind == "M":
        return (column - column.min()).dt.total_seconds().to_numpy()
    codes = pd.factorize(column)[0]
    return np.where(codes < 0, np.nan, codes)
