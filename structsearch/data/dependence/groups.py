"""Detecting repeated specimens.

A candidate grouping comes from a label column or from the inputs. It is accepted if the inputs reveal a row's group,
so that a network could memorize it; if it is not a factorial design; and if the rows of a group share both their
target and the residual of a proxy model that was fitted without them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.dependence.duplicates import MIN_CLUSTERED_FRACTION, find_equal_inputs, find_near_duplicates
from structsearch.data.dependence.observations import Observations
from structsearch.data.dependence.statistics import (
    MAX_SAMPLE_ROWS,
    build_proxy_model,
    compute_autocorrelation,
    compute_group_means,
    compute_intraclass_correlations,
    compute_within_variance,
    count_distinct,
    encode_rows,
    encode_values,
    is_shared_within_groups,
    standardize_columns,
)

MIN_GROUP_COUNT = 8
MAX_GROUP_FRACTION = 0.25  # of the rows, in the largest group
MAX_LABEL_COLUMNS = 12
MAX_SAMPLE_GROUP_SIZE = 50
MIN_SHARED_VARIANCE = 0.15
MIN_DESCRIPTOR_CORRELATION = 0.9  # intraclass: such an input describes the specimen, not the measurement
MIN_MEAN_INPUT_CORRELATION = 0.5
MIN_ROWS_TO_LEARN_CATEGORY = 10
MAX_CROSSED_LEVELS = 30  # with fewer groups, all measured under the same conditions, the groups are a factor's levels
MIN_CROSSED_FRACTION = 0.25  # of the combinations of group and condition that occur
MAX_DESIGN_SPARSITY = 32  # combinations of the factors' levels for each one that is run


@dataclass(frozen=True, eq=False)
class Grouping:
    codes: IndexArray  # (rows,), from 0 with none unused
    evidence: str  # what the rows of a group have in common
    label_names: tuple[str, ...] = ()  # the columns that name the groups

    @property
    def group_count(self) -> int:
        return int(self.codes.max()) + 1


def _encode_labels(values: FloatArray) -> IndexArray:
    """A row without a label is a group of its own."""
    codes = encode_values(values)
    return encode_values(np.where(np.isnan(values), -1.0 - np.arange(len(values)), codes))


def _has_usable_sizes(codes: IndexArray) -> bool:
    sizes = np.bincount(codes)
    has_repeats = sizes[sizes > 1].sum() >= MIN_CLUSTERED_FRACTION * len(codes)
    return bool(len(sizes) >= MIN_GROUP_COUNT and has_repeats and sizes.max() <= MAX_GROUP_FRACTION * len(codes))


def is_contiguous(codes: IndexArray) -> bool:
    """Whether the rows of nearly every group are adjacent."""
    return bool(np.count_nonzero(np.diff(codes)) < 1.1 * (codes.max() + 1))


class GroupSample:
    """Whole groups of one candidate grouping, of about `MAX_SAMPLE_ROWS` rows, without the label column itself."""

    def __init__(self, observations: Observations, grouping: Grouping) -> None:
        rng, codes = np.random.default_rng(0), grouping.codes
        sizes = np.bincount(codes)
        fraction = MAX_SAMPLE_ROWS / np.minimum(sizes, MAX_SAMPLE_GROUP_SIZE).sum()
        row_indices = np.flatnonzero((rng.random(len(sizes)) < fraction)[codes])
        if len(row_indices) > MAX_SAMPLE_ROWS:
            row_indices = row_indices[rng.random(len(row_indices)) < MAX_SAMPLE_GROUP_SIZE / sizes[codes[row_indices]]]
        # Copies of a whole row are kept together by every split, and would pass any test.
        copies = encode_rows(
            np.hstack([observations.y[row_indices], observations.x[row_indices], codes[row_indices, None]])
        )
        if not observations.is_classification:
            row_indices = row_indices[np.sort(np.unique(copies, return_index=True)[1])]
        is_input = np.array([name not in grouping.label_names for name in observations.input_names], bool)
        self.group_indices, self.codes = np.unique(codes[row_indices], return_inverse=True)
        self.group_count = int(self.codes.max()) + 1
        self.x, self.is_categorical = observations.x[row_indices][:, is_input], observations.is_categorical[is_input]
        self.y = standardize_columns(observations.y[row_indices])
        self.standardized = standardize_columns(self.x)
        self.correlations = compute_intraclass_correlations(self.standardized, self.codes)

    @property
    def is_descriptor(self) -> BoolArray:
        return self.correlations >= MIN_DESCRIPTOR_CORRELATION

    def has_similar_inputs(self) -> bool:
        correlations = self.correlations[~np.isnan(self.correlations)]
        return len(correlations) > 0 and bool(correlations.mean() >= MIN_MEAN_INPUT_CORRELATION)

    def is_crossed_design(self) -> bool:
        """Whether a few groups are variants that share most of their values, all run under the same conditions."""
        is_condition = self.correlations < 0.1
        if self.group_count >= MAX_CROSSED_LEVELS or not is_condition.any() or not self.is_descriptor.any():
            return False
        first_rows = np.unique(self.codes, return_index=True)[1]
        value_counts = [count_distinct(column) for column in self.x[first_rows][:, self.is_descriptor].T]
        condition_codes = encode_rows(self.x[:, is_condition])
        cell_count = count_distinct(condition_codes * self.group_count + self.codes)
        is_crossed = cell_count >= MIN_CROSSED_FRACTION * self.group_count * (condition_codes.max() + 1)
        return bool(is_crossed and np.median(value_counts) <= 0.75 * self.group_count)

    def is_factorial_design(self) -> bool:
        """Whether the groups are combinations of a few factors' levels."""
        levels = [self._find_factor_levels(column) for column in self.standardized[:, self.is_descriptor].T]
        factors = [codes for codes in levels if codes is not None]
        if not factors:
            return False
        setting_count = encode_rows(np.column_stack(factors)).max() + 1
        combination_count = math.prod(int(codes.max()) + 1 for codes in factors)
        if len(factors) < len(levels):  # the other columns may be computed from the factors
            return bool(setting_count == self.group_count and combination_count <= 2 * setting_count)
        return bool(combination_count <= MAX_DESIGN_SPARSITY * setting_count)

    def _find_factor_levels(self, values: FloatArray) -> IndexArray | None:
        """The level of each row, if the groups share a few values up to the measurement noise; otherwise None."""
        noise_variance = compute_within_variance(values[:, None], self.codes)[0] + 1e-18
        order = np.argsort(values)
        levels = np.empty(len(values), np.int64)
        levels[order] = np.append(0, np.cumsum(np.diff(values[order]) > 3 * math.sqrt(noise_variance)))
        is_tight = compute_within_variance(values[:, None], levels)[0] <= 2 * noise_variance
        return levels if is_tight and levels.max() + 1 <= self.group_count / 2 else None

    def has_shared_residuals(self) -> bool:
        if not is_shared_within_groups(self.y, self.codes, MIN_SHARED_VARIANCE):
            return False
        model = build_proxy_model(self.x, self.y, self.is_categorical)
        return is_shared_within_groups(
            model.cross_validate_residuals(self.y, self.codes), self.codes, MIN_SHARED_VARIANCE
        )


def _list_label_columns(observations: Observations) -> Iterator[tuple[str, FloatArray]]:
    """The columns that may name specimens: those that are no inputs, categories, and integers."""
    yield from observations.unused_columns.items()
    inputs = list(zip(observations.input_names, observations.x.T, observations.is_categorical, strict=True))
    yield from ((name, values) for name, values, is_categorical in inputs if is_categorical)
    for name, values, is_categorical in inputs:
        if not is_categorical and name not in observations.dates and not np.any(values[:MAX_SAMPLE_ROWS] % 1 > 0):
            yield name, values


def _find_label_groupings(observations: Observations) -> Iterator[Grouping]:
    for name, values in _list_label_columns(observations):
        if _has_usable_sizes(codes := _encode_labels(values)):
            yield Grouping(codes, f"the same '{name}'", (name,))


def _is_specimen_label(observations: Observations, grouping: Grouping, sample: GroupSample) -> bool:
    """Whether a label names specimens, rather than a category that recurs or a quantity.

    An input category recurs, and must be learned, unless the other inputs identify its values too, or each value
    occurs only in a few adjacent rows.
    """
    (name,) = grouping.label_names
    if name not in observations.input_names:
        return sample.has_similar_inputs() or bool(sample.is_descriptor.any())
    index = observations.input_names.index(name)
    if not observations.is_categorical[index]:
        # The other inputs are a smooth function of a quantity, and an arbitrary one of a serial number.
        values = compute_group_means(np.nan_to_num(observations.x[:, [index]]), grouping.codes)[:, 0]
        means = compute_group_means(sample.standardized, sample.codes)[np.argsort(values[sample.group_indices])]
        return sample.has_similar_inputs() and compute_autocorrelation(means) < 0.3
    if len(observations.input_names) == 1:
        return False
    is_small = len(observations) < MIN_ROWS_TO_LEARN_CATEGORY * grouping.group_count
    return sample.has_similar_inputs() or (
        is_small and (bool(sample.is_descriptor.any()) or is_contiguous(grouping.codes))
    )


def _describe_columns(observations: Observations, columns: IndexArray) -> str:
    other_names = [f"'{name}'" for index, name in enumerate(observations.input_names) if index not in columns]
    if not other_names:
        return "inputs"
    if len(other_names) <= 3:
        return f"inputs, except for {', '.join(other_names)}"
    return f"values in {len(columns)} of the {len(observations.input_names)} inputs"


def _find_input_groupings(observations: Observations) -> Iterator[Grouping]:
    for codes, columns in find_equal_inputs(observations.x, observations.is_categorical):
        yield Grouping(codes, f"the same {_describe_columns(observations, columns)}")
    if clusters := find_near_duplicates(observations.x, observations.is_categorical):
        yield Grouping(clusters[0], f"nearly the same {_describe_columns(observations, clusters[1])}")


def _is_nested(inner: IndexArray, outer: IndexArray) -> bool:
    """Whether nearly every group of `inner` lies within one group of `outer`."""
    return count_distinct(inner * (outer.max() + 1) + outer) <= 1.05 * (inner.max() + 1)


def detect_groups(observations: Observations, require_significance: bool = True) -> Grouping | None:
    """The specimens of a table, or None. Without `require_significance`, any grouping that the columns suggest."""
    labels = list(islice(_find_label_groupings(observations), MAX_LABEL_COLUMNS))
    accepted_groupings, recurring_categories = [], []
    for grouping in labels:
        sample = GroupSample(observations, grouping)
        if not _is_specimen_label(observations, grouping, sample):
            recurring_categories += [grouping] * _is_input_category(observations, grouping)
        elif not require_significance or (not sample.is_factorial_design() and sample.has_shared_residuals()):
            accepted_groupings.append(grouping)
    if accepted_groupings:
        coarsest = min(accepted_groupings, key=lambda grouping: grouping.group_count)
        nested = (grouping for grouping in accepted_groupings if _is_nested(grouping.codes, coarsest.codes))
        return replace(coarsest, label_names=tuple(grouping.label_names[0] for grouping in nested))
    for grouping in _find_input_groupings(observations):
        if not _has_usable_sizes(grouping.codes):
            continue
        if not require_significance:
            return grouping
        # Columns that describe the levels of a recurring category, such as a site's coordinates, are no specimen.
        if any(_is_nested(category.codes, grouping.codes) for category in recurring_categories):
            continue
        sample = GroupSample(observations, grouping)
        is_design = sample.is_crossed_design() or sample.is_factorial_design()
        if _has_usable_sizes(sample.codes) and not is_design and sample.has_shared_residuals():
            return grouping
    if require_significance:
        return None
    fallbacks = [
        label
        for label in labels
        if label in recurring_categories or label.label_names[0] in observations.unused_columns
    ]
    return max(fallbacks, key=lambda grouping: grouping.group_count, default=None)


def _is_input_category(observations: Observations, grouping: Grouping) -> bool:
    names = observations.input_names
    return grouping.label_names[0] in names and bool(observations.is_categorical[names.index(grouping.label_names[0])])
