"""The parts of a study that a report reads, each loaded on first use."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, NamedTuple

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.schema import Schema
from structsearch.fitting.config import CandidateConfig
from structsearch.model.importance import compute_importance
from structsearch.model.input_selection import list_column_indices, renumber_columns
from structsearch.model.predictor import Predictor
from structsearch.selection.trial import Trial
from structsearch.storage.base import StudyStorage
from structsearch.stored_keys import SerializedDict
from structsearch.study.headline import METRIC_LABELS
from structsearch.study.model_predictions import ModelPredictions
from structsearch.study.records import ModelResult, StudyStatus, get_status, sort_by_size
from structsearch.study.summary import get_model_result, get_model_results


class OutOfSamplePredictions(NamedTuple):
    """Rows predicted by networks that were not trained on them, in the targets' units or as probabilities."""

    observed: FloatArray
    predicted: FloatArray
    is_test_row: BoolArray  # whether each row counts in the test score

    def select_target(self, target_index: int) -> OutOfSamplePredictions:
        """Return one target's column, for the rows in which that target was observed."""
        is_observed = ~np.isnan(self.observed[:, target_index])
        observed, predicted = (values[is_observed, target_index] for values in (self.observed, self.predicted))
        return OutOfSamplePredictions(observed, predicted, self.is_test_row[is_observed])


@dataclass(eq=False)
class ReportData:
    """A cached view of a study.

    `result` and `model_results` are empty until a search has finished. The cross-validation results, the predictions
    and the selected models may be read only after that.
    """

    storage: StudyStorage
    pick: str = "best"  # the name of the model that the report describes
    _predictors: dict[str, Predictor] = field(default_factory=dict, init=False)
    cached_results: dict[Hashable, Any] = field(default_factory=dict, init=False)  # of `cache_per_report`

    def __post_init__(self) -> None:
        if self.pick != "best":
            get_model_result(self.storage, self.pick)  # raises for an unknown name

    @cached_property
    def result(self) -> SerializedDict:
        """The document "result", with the importances of the picked model."""
        result = self.storage.get("result") or {}
        if self.pick == "best":
            return result
        importance = compute_importance(self.schema, self.load_predictor(self.pick), self.storage["sample"]["x"])
        return result | {"importance": importance}

    @cached_property
    def model_results(self) -> dict[str, ModelResult]:
        """The selected models by name, without the provisional ones of an unfinished study."""
        return get_model_results(self.storage) if self.result else {}

    @cached_property
    def front(self) -> dict[str, ModelResult]:
        return sort_by_size(self.model_results)

    @property
    def picked_result(self) -> ModelResult:
        return self.model_results[self.pick]

    @cached_property
    def picked_predictions(self) -> ModelPredictions:
        return ModelPredictions.load(self.storage, self.pick)

    def list_aliases(self, model_name: str) -> list[str]:
        """Return every name of a model. Trial numbers do not identify it, since students share their teacher's."""
        return [name for name, result in self.model_results.items() if result == self.model_results[model_name]]

    @property
    def status(self) -> StudyStatus:
        return get_status(self.storage)

    @property
    def metadata(self) -> SerializedDict:
        """The dataset's schema, row counts, scoring method and notes."""
        return self.storage["outline"]

    @property
    def provenance(self) -> SerializedDict:
        return self.storage["origin"]

    @property
    def settings(self) -> SerializedDict:
        return self.storage["settings"]

    @property
    def cross_validation(self) -> SerializedDict:
        return self.storage["finals"]

    @cached_property
    def problem(self) -> SerializedDict:
        return self.storage.load_problem_without_inputs()

    @property
    def search_row_count(self) -> int:
        """The number of leading rows that the search used. The test rows follow them."""
        return self.problem["searched"]

    @cached_property
    def row_predictions(self) -> SerializedDict:
        """The picked model's prediction for each row, and the row's role in the screening split."""
        return self.storage["rows"] if self.pick == "best" else self.picked_predictions.build_row_document()

    @property
    def is_out_of_sample(self) -> BoolArray:
        return self.row_predictions["unseen"]

    @cached_property
    def schema(self) -> Schema:
        return Schema.from_dict(self.metadata["schema"])

    @cached_property
    def trials(self) -> list[Trial]:
        return list(self.storage.trials)

    @cached_property
    def scored_trials(self) -> list[Trial]:
        """The trials that have errors, in ascending order of the composite error."""
        composite_errors = {trial.number: trial.errors.composite for trial in self.trials if trial.errors}
        return [self.trials[number] for number in sorted(composite_errors, key=composite_errors.__getitem__)]

    @cached_property
    def model_names_by_trial(self) -> dict[int, list[str]]:
        """For the number of each selected trial, the names under which it was selected."""
        names_by_trial: dict[int, list[str]] = {}
        for name, model_result in self.model_results.items():
            if model_result.is_trial:
                names_by_trial.setdefault(model_result.trial_number, []).append(name)
        return names_by_trial

    def load_predictor(self, model_name: str) -> Predictor:
        """Return a model's network, reading the columns of `schema`. The model's own schema may have fewer."""
        if model_name not in self._predictors:
            document = self.storage[f"model/{model_name}"]
            column_indices = list_column_indices(self.schema, {column["name"] for column in document["inputs"]})
            self._predictors[model_name] = renumber_columns(Predictor.from_dict(document), column_indices)
        return self._predictors[model_name]

    def get_trial(self, model_name: str) -> Trial:
        return self.trials[self.model_results[model_name].trial_number]

    def is_ensemble(self, model_name: str) -> bool:
        """The trial's strategy does not decide this: an ensemble with one member is a single network."""
        return self.load_predictor(model_name).is_ensemble

    def get_config(self, model_name: str) -> CandidateConfig | None:
        """Return the configuration of a selected model that is a single network; None unless it is a trial."""
        if not self.model_results[model_name].is_trial:
            return None
        trial = self.get_trial(model_name)
        return trial.config or (None if trial.parent is None else self.trials[trial.parent].config)

    @cached_property
    def out_of_sample(self) -> OutOfSamplePredictions:
        row_indices: IndexArray = np.flatnonzero(self.is_out_of_sample)
        is_test_row = (row_indices >= self.search_row_count) | (self.metadata["scoring"] == "folds")
        return OutOfSamplePredictions(*self.restore_rows(row_indices), is_test_row)

    def restore_rows(self, row_indices: IndexArray) -> tuple[FloatArray, FloatArray]:
        """Return the rows' observations (NaN if missing) and predictions, in the targets' units or as probabilities."""
        observed, predicted = self.problem["y"][row_indices], self.row_predictions["predicted"][row_indices]
        targets = self.schema.targets
        return (observed, predicted) if targets.classes else targets.restore_pairs(observed, predicted)

    @property
    def error_label(self) -> str:
        """What the composite error and its three components measure, without their scaling."""
        if metric := self.settings.get("metric"):
            return METRIC_LABELS[metric].error_label
        return "RMS error of the probabilities" if self.schema.targets.classes else "RMS error"

    @property
    def selects_by_rmse(self) -> bool:
        """Whether the validation error is comparable with the test RMSE."""
        return not self.schema.targets.classes and self.settings.get("metric") in (None, "rmse")

    @property
    def has_standardized_errors(self) -> bool:
        """Several numeric targets have no common unit."""
        return not self.schema.targets.classes and len(self.schema.targets.names) > 1


def cache_per_report[*Arguments, Result](
    function: Callable[[ReportData, *Arguments], Result],
) -> Callable[[ReportData, *Arguments], Result]:
    """Cache a figure's values, since it is drawn for a wide and a narrow page. The further arguments are the key."""

    @wraps(function)
    def call_cached(data: ReportData, *arguments: *Arguments) -> Result:
        if (key := (function, arguments)) not in data.cached_results:
            data.cached_results[key] = function(data, *arguments)
        return data.cached_results[key]

    return call_cached
