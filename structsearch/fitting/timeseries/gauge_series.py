"""One gauge's rows, with the feature selection and the transfer functions that its steps and candidates share."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from structsearch.array_types import FloatArray
from structsearch.data.dataset import Dataset
from structsearch.data.encoding import Feature
from structsearch.fitting.timeseries.level_steps import MIN_READING_COUNT, LevelStep, find_level_steps, remove_steps
from structsearch.fitting.timeseries.stepwise_selection import (
    MAX_UNSELECTED_INPUTS,
    SeriesFeatureSelection,
    select_series_features,
)
from structsearch.fitting.timeseries.transfer_function import TransferFunction, find_time_column


@dataclass(frozen=True, eq=False)
class GaugeSeries:
    dataset: Dataset  # its target is standardized, and without `final_steps`
    times: FloatArray
    search_row_count: int
    scored_steps: list[LevelStep] = field(default_factory=list)  # found in the search rows
    final_steps: list[LevelStep] = field(default_factory=list)  # those, and the later ones
    _prefix_fits: dict[int, TransferFunction] = field(default_factory=dict, init=False)

    @cached_property
    def selection(self) -> SeriesFeatureSelection:
        return select_series_features(self.dataset.take(slice(self.search_row_count)))

    @property
    def exogenous_selection(self) -> SeriesFeatureSelection | None:
        """The selection without the target's past; None if nothing else is left."""
        has_past = any(feature and feature.kind == "past" for feature in self.dataset.derived_features)
        return self.selection.exogenous_only if has_past else self.selection

    def fit_prefix(self, row_count: int) -> TransferFunction:
        """Return the transfer function of the first `row_count` rows."""
        if row_count not in self._prefix_fits:
            self._prefix_fits[row_count] = self._fit_transfer_function(self.dataset.take(slice(row_count)))
        return self._prefix_fits[row_count]

    def remove_search_steps(self) -> GaugeSeries:
        if not (steps := self._find_steps(self.search_row_count)):
            return self
        return replace(self, dataset=remove_steps(self.dataset, steps), scored_steps=steps, final_steps=steps)

    def remove_later_steps(self) -> GaugeSeries:
        """Remove the steps that only all rows show. The test error includes those that the search rows cannot size."""
        steps = self._find_steps(len(self.dataset)) if len(self.dataset) > self.search_row_count else []
        if not (steps := [step for step in steps if step.ramp not in dict(self.scored_steps)]):
            return self
        search_dataset = self.dataset.take(slice(self.search_row_count))
        last_time = search_dataset.x[-MIN_READING_COUNT, find_time_column(search_dataset)]
        ramps = tuple(step.ramp for step in steps if step.ramp.center < last_time)
        earlier_steps = []
        if ramps:
            model = self._fit_transfer_function(search_dataset, ramps)
            earlier_steps = [LevelStep(ramp, model.get_coefficient(ramp)) for ramp in ramps]
        steps = [*earlier_steps, *steps[len(ramps) :]]
        scored_steps, final_steps = [*self.scored_steps, *earlier_steps], [*self.scored_steps, *steps]
        return replace(
            self, dataset=remove_steps(self.dataset, steps), scored_steps=scored_steps, final_steps=final_steps
        )

    def _find_steps(self, row_count: int) -> list[LevelStep]:
        dataset = self.dataset.take(slice(row_count))
        return find_level_steps(dataset, self.fit_prefix(row_count), self._fit_transfer_function)

    def _fit_transfer_function(self, dataset: Dataset, steps: tuple[Feature, ...] = ()) -> TransferFunction:
        selection = self.exogenous_selection
        assert selection is not None
        inputs = [column for column, feature in enumerate(dataset.derived_features) if feature is None]
        if len(inputs) > MAX_UNSELECTED_INPUTS:
            inputs = [column for column in inputs if column in (*selection.ranked_inputs, *selection.default_columns)]
        return TransferFunction.fit(dataset, self.times, inputs, selection.trend_columns, steps)
