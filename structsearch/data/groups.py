"""Which rows must stay on the same side of a split."""

import numpy as np
import pandas as pd

from structsearch.array_types import FloatArray, IndexArray

MIN_COMBINATIONS_PER_ROW = 4  # possible combinations of values for each distinct row; with fewer, rows repeat by chance
MIN_MERGED_GROUP_COUNT = 5


def _encode_duplicates(values: FloatArray) -> IndexArray | None:
    """Return a code for each distinct row, or None if the columns take so few values that rows repeat by chance."""
    row_codes, combination_count = np.zeros(len(values), np.int64), 1.0
    for column in values.T:
        column_codes, distinct_values = pd.factorize(column, use_na_sentinel=False)
        row_codes = pd.factorize(row_codes * len(distinct_values) + column_codes)[0]
        combination_count = min(combination_count * len(distinct_values), 1e18)
        if row_codes.max() == len(values) - 1:
            return row_codes
    return row_codes if combination_count > MIN_COMBINATIONS_PER_ROW * (row_codes.max() + 1) else None


def assign_row_groups(x: FloatArray, y: FloatArray, named_groups: IndexArray | None) -> IndexArray:
    """Return a group code for each row. Duplicates share a group, and so do rows with one code in `named_groups`.

    Rows with equal `x` are duplicates. In a design of few distinct settings, `y` must be equal too. Where even such
    rows must occur by chance, keeping them together would bias every score, so they are treated as independent.
    """
    duplicate_codes = _encode_duplicates(x)
    if duplicate_codes is None:
        duplicate_codes = _encode_duplicates(np.hstack([y, x]))
    if named_groups is None:
        return np.arange(len(x)) if duplicate_codes is None else duplicate_codes
    if duplicate_codes is None:
        return named_groups
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    node_count = 2 * len(x)
    graph = coo_array((np.ones(len(x)), (named_groups, len(x) + duplicate_codes)), shape=(node_count, node_count))
    merged_groups = connected_components(graph, directed=False)[1][named_groups]
    min_group_count = min(MIN_MERGED_GROUP_COUNT, len(np.unique(named_groups)))
    return merged_groups if len(np.unique(merged_groups)) >= min_group_count else named_groups
