"""The predictions that a point of a study's Pareto front gives for the study's own rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.schema import Schema
from structsearch.model.input_selection import list_column_indices
from structsearch.model.model import Model
from structsearch.pipeline.timeseries.evaluation import compute_interval_scales
from structsearch.preparation.problem import Problem
from structsearch.storage.base import StudyStateError, StudyStorage
from structsearch.stored_keys import SerializedDict
from structsearch.study.summary import get_model_result, load_model


@dataclass(frozen=True, eq=False)
class ModelPredictions:
    """Predictions are scaled values or probabilities, in the row order of `problem.full_dataset`."""

    storage: StudyStorage
    problem: Problem
    name: str

    @classmethod
    def load(cls, storage: StudyStorage, name: str) -> ModelPredictions:
        get_model_result(storage, name)
        return cls(storage, Problem.from_dict(storage["problem"]), name)

    @cached_property
    def model(self) -> Model:
        return load_model(self.storage, self.name)

    @property
    def schema(self) -> Schema:
        """The study's schema with the model's own targets, which hold its decision weights."""
        return replace(self.problem.schema, targets=self.model.schema.targets)

    @cached_property
    def _x(self) -> FloatArray:
        schema, x = self.problem.schema, self.problem.full_dataset.x
        has_all_inputs = len(self.model.inputs) == len(schema.inputs)
        return x if has_all_inputs else x[:, list_column_indices(schema, set(self.model.inputs))]

    @cached_property
    def fitted(self) -> FloatArray:
        """The predictions of the final weights, which are the exported ones."""
        return self.model.predictor.predict(self._x)

    def predict_rows(self, row_indices: IndexArray) -> FloatArray:
        """Return `fitted` for the rows `row_indices`, without computing it for the others."""
        return self.model.predictor.predict(self._x[row_indices])

    @property
    def out_of_sample(self) -> SerializedDict | None:
        """The document "predictions/NAME"; None in format 1."""
        return self.storage.get(f"predictions/{self.name}")

    def build_row_document(self) -> SerializedDict:
        """Return the document "rows", which describes `best`, as it would be for this model."""
        rows = self.storage["rows"]
        if get_model_result(self.storage, self.name) == get_model_result(self.storage, "best"):
            return rows
        if (stored := self.out_of_sample) is None:
            raise StudyStateError(
                f"An earlier release stored the study '{self.storage.name}', with each row's prediction for best only. "
                f"To pick {self.name} here, resume the study with --trials 1."
            )
        predicted, is_out_of_sample = self.fitted.copy(), np.zeros(len(self.fitted), bool)
        for subset in ("validation", "test"):
            row_indices = stored[f"{subset}_row_indices"]
            predicted[row_indices], is_out_of_sample[row_indices] = stored[subset], True
        rows = rows | {"predicted": predicted, "unseen": is_out_of_sample}
        if "half_widths" in rows and (intervals := self.model.intervals):
            half_widths = intervals.compute_half_widths(self._x, predicted, rows["level"])
            rows["half_widths"] = half_widths * compute_interval_scales(self.problem, self.model)
        return rows
