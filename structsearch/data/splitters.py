"""How the rows of a table are divided for scoring: at random, by specimen or by time. It is chosen once for a study."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.dependence.groups import Grouping, detect_groups
from structsearch.data.dependence.observations import Observations
from structsearch.data.dependence.statistics import count_distinct
from structsearch.data.dependence.time_order import TimeOrder, detect_time_order, list_time_orders
from structsearch.data.groups import assign_row_groups
from structsearch.data.splits import shuffle_stratified_groups, split_at_fractions
from structsearch.errors import InputError

HOLDOUT_STREAM = 99
MIN_REPORTED_CATEGORY_COUNT = 30  # a category with so many values could have named specimens
MIN_HOLDOUT_GROUP_COUNT = 200  # with fewer groups, a holdout of them gives too uncertain a score


class SplitDecision(NamedTuple):
    """The kind of splitter that a study uses, and why it was chosen."""

    kind: str  # "random", "group" or "time"
    reason: str

    def to_dict(self) -> dict[str, str]:
        return {"kind": self.kind, "reason": self.reason}

    @classmethod
    def from_dict(cls, document: dict[str, str]) -> SplitDecision:
        return cls(document["kind"], document["reason"])


@dataclass(frozen=True, eq=False)
class Splitter:
    """Divides rows at random. Row indices are those of the `Observations` that it was chosen for."""

    kind: ClassVar[str] = "random"
    method: ClassVar[str] = "at random"
    override_hint: ClassVar[str] = "--group or --split overrides this."
    reason: str
    grouping: Grouping | None = None
    is_detected: bool = False  # chosen from the data, not by an option

    @property
    def label_names(self) -> tuple[str, ...]:
        """The columns that name specimens, whose values will not recur."""
        return self.grouping.label_names if self.grouping else ()

    @property
    def has_few_groups(self) -> bool:
        return self.grouping is not None and self.grouping.group_count < MIN_HOLDOUT_GROUP_COUNT

    def assign_groups(self, x: FloatArray, y: FloatArray) -> IndexArray:
        """A code for each row. Rows with one code stay on the same side of every split."""
        return assign_row_groups(x, y, self.grouping.codes if self.grouping else None)

    def split_holdout(
        self, groups: IndexArray, strata: IndexArray, fraction: float, seed: int
    ) -> tuple[IndexArray, IndexArray]:
        """Return the indices of the search rows, and of the test rows, which are about `fraction` of all."""
        if not fraction:
            return np.arange(len(groups)), np.arange(0)
        order = shuffle_stratified_groups(groups, strata, np.random.default_rng([seed, HOLDOUT_STREAM]))
        search_indices, test_indices = split_at_fractions(order, groups, [1 - fraction])
        return np.sort(search_indices), np.sort(test_indices)

    def describe_decision(self) -> str:
        """The message for the user, with the option that reverses a decision that the user did not make."""
        return f"Split {self.method}: {self.reason}.{f' {self.override_hint}' if self.is_detected else ''}"

    @property
    def decision(self) -> SplitDecision:
        return SplitDecision(self.kind, self.reason)


@dataclass(frozen=True, eq=False)
class GroupSplitter(Splitter):
    """Divides whole specimens at random."""

    kind: ClassVar[str] = "group"
    method: ClassVar[str] = "by group"
    override_hint: ClassVar[str] = "--split random treats the rows as independent."


@dataclass(frozen=True, eq=False)
class UserFoldSplitter(Splitter):
    """Stands for the user's own folds. It divides rows at random only where --holdout asks for that."""

    method: ClassVar[str] = "by your own folds"


@dataclass(frozen=True, eq=False, kw_only=True)
class TimeSplitter(Splitter):
    """Sorts the rows by time, and tests on the latest."""

    kind: ClassVar[str] = "time"
    method: ClassVar[str] = "by time"
    override_hint: ClassVar[str] = "--split random treats the rows as independent, and --time-column as a series."
    steps: IndexArray

    def assign_groups(self, x: FloatArray, y: FloatArray) -> IndexArray:
        return self.steps

    def split_holdout(
        self, groups: IndexArray, strata: IndexArray, fraction: float, seed: int
    ) -> tuple[IndexArray, IndexArray]:
        order = np.argsort(groups, kind="stable")
        search_indices, test_indices = (
            split_at_fractions(order, groups, [1 - fraction]) if fraction else (order, order[:0])
        )
        return search_indices, test_indices


def _describe_grouping(grouping: Grouping) -> str:
    return f"{len(grouping.codes):,} rows fall into {grouping.group_count:,} groups with {grouping.evidence}"


def _describe_order(order: TimeOrder) -> str:
    return f"the order of '{order.date_name}'" if order.date_name else "file order"


def _detect_splitter(observations: Observations) -> Splitter:
    grouping = detect_groups(observations)
    if order := detect_time_order(observations, grouping):
        neighbors = "groups" if order.grouping else "rows"
        reason = f"in {_describe_order(order)}, adjacent {neighbors} share their errors"
        reason += f" (autocorrelation {order.autocorrelation:.2f})"
        if order.grouping:
            reason = f"{_describe_grouping(order.grouping)}, and {reason}"
        return TimeSplitter(reason, order.grouping, steps=order.steps)
    if grouping:
        return GroupSplitter(f"{_describe_grouping(grouping)}, and the rows of a group share their errors", grouping)
    reason = "no repeated specimens or time order were found"
    for name, values, is_categorical in zip(
        observations.input_names, observations.x.T, observations.is_categorical, strict=True
    ):
        if is_categorical and count_distinct(values) >= MIN_REPORTED_CATEGORY_COUNT:
            return Splitter(f"{reason}, and the values of '{name}' are taken to recur")
    return Splitter(reason)


def choose_splitter(observations: Observations, requested_kind: str, named_grouping: Grouping | None) -> Splitter:
    """`requested_kind` is the value of --split, and `named_grouping` comes from --group."""
    if requested_kind == "time":
        order = next(list_time_orders(observations, named_grouping))
        return TimeSplitter(f"--split time, in {_describe_order(order)}", named_grouping, steps=order.steps)
    if named_grouping:
        return GroupSplitter(f"--group: {_describe_grouping(named_grouping)}", named_grouping)
    if requested_kind == "random":
        return Splitter("--split random")
    if requested_kind == "auto":
        return replace(_detect_splitter(observations), is_detected=True)
    grouping = detect_groups(observations) or detect_groups(observations, require_significance=False)
    if grouping is None:
        raise InputError("--split group found no label or repeated inputs that group the rows. Name a --group column.")
    return GroupSplitter(f"--split group: {_describe_grouping(grouping)}", grouping)
