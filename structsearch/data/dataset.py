"""A table as arrays, with everything that a worker needs to train on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.encoding import ColumnStatistics
from structsearch.data.timeseries.spec import DerivedFeature
from structsearch.metrics import RMS_ERROR, Metric


def compute_column_statistics(x: FloatArray, category_counts: Sequence[int]) -> tuple[ColumnStatistics, ...]:
    """Return the statistics of each column of `x`. `category_counts` is 0 for a numeric column."""
    return tuple(
        ColumnStatistics.from_values(values, category_count)
        for values, category_count in zip(x.T, category_counts, strict=True)
    )


@dataclass(frozen=True, eq=False)
class Dataset:
    x: FloatArray  # (rows, columns) in the user's units; a category is its code, and a missing value is NaN
    y: FloatArray  # (rows, outputs): standardized values, or one-hot classes; two classes have one column
    is_classification: bool
    groups: IndexArray  # (rows,): rows of one group stay on the same side of every split
    column_statistics: tuple[ColumnStatistics, ...]  # of each column of x, from the search rows only
    target_scale: float = 1.0  # converts an error of y to the units that users see
    is_ordered: bool = False  # the rows are in time order, oldest first
    derived_features: tuple[DerivedFeature | None, ...] = ()  # for a series, each column of x; None for a raw input
    metric: Metric = RMS_ERROR  # the error that selection minimizes
    row_weights: FloatArray | None = None  # (rows,), positive, on any scale; None if they are equal
    fold_roles: IndexArray | None = None  # (rows, splits): each row's `FoldRole` in the user's own folds
    monotone_signs: tuple[int, ...] = ()  # for each column of x, as `Column.monotone_sign`; empty if all are 0

    def __len__(self) -> int:
        return len(self.y)

    def with_own_statistics(self) -> Dataset:
        """Return a copy whose `column_statistics` are computed from its own rows."""
        category_counts = [
            0 if statistics.category_fractions is None else len(statistics.category_fractions)
            for statistics in self.column_statistics
        ]
        return replace(self, column_statistics=compute_column_statistics(self.x, category_counts))

    def take(self, row_indices: IndexArray | slice) -> Dataset:
        return replace(
            self,
            x=self.x[row_indices],
            y=self.y[row_indices],
            groups=self.groups[row_indices],
            row_weights=None if self.row_weights is None else self.row_weights[row_indices],
            fold_roles=None if self.fold_roles is None else self.fold_roles[row_indices],
        )

    def get_weights(self, row_indices: IndexArray | slice = slice(None)) -> FloatArray | None:
        """Return the weights of the rows `row_indices`, scaled to mean 1; None if the dataset has no weights."""
        if self.row_weights is None:
            return None
        weights = self.row_weights[row_indices]
        return weights / weights.mean() if len(weights) else weights
