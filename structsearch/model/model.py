"""The model of a table: it takes the user's tables, and predicts in their units and labels.

`TimeSeriesModel` extends it with all that depends on a series spec.
"""

from __future__ import annotations  # `inspect.signature` must work without the imports for type checking

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.column_values import extract_numbers
from structsearch.data.feature_names import build_column_names
from structsearch.data.schema import Schema
from structsearch.errors import InputError
from structsearch.io import ReadOptions, Table, encode_small_input, read_table
from structsearch.messages import translate_messages
from structsearch.metrics import expand_binary_probabilities
from structsearch.model import drift
from structsearch.model.explanation.contributions import build_explanation_columns
from structsearch.model.file_format import build_header
from structsearch.model.importance import compute_importance
from structsearch.model.intervals import Intervals
from structsearch.model.predicted_rows import PredictedRows
from structsearch.model.predictor import Predictor
from structsearch.model.support import Support, Violations
from structsearch.model.unknown_inputs import UnknownInputs
from structsearch.pickling import restore_object
from structsearch.stored_keys import SerializedDict

if TYPE_CHECKING:
    from structsearch.model.optimization.goals import Names
    from structsearch.model.optimization.results import Optimum


@translate_messages
@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted network with the description of its columns. Get one from a study, or from `structsearch.load`."""

    schema: Schema
    predictor: Predictor
    intervals: Intervals | None = None  # for regression, if the model has out-of-fold predictions
    error_rate: float | None = None  # likewise for classification
    support: Support | None = None  # of the training rows; None for a single trial or a model file of format 1

    _drift_policy: ClassVar[drift.DriftPolicy] = drift.TABLE_DRIFT_POLICY

    @property
    def structure(self) -> str:
        """The layer sizes as text, such as 8-9-1."""
        return self.predictor.structure

    @property
    def weights(self) -> int:
        """The number of weights and biases in use."""
        return self.predictor.network.parameter_count

    @property
    def hidden(self) -> list[int]:
        """The sizes of the hidden layers."""
        return list(self.predictor.network.hidden_layer_sizes)

    @property
    def inputs(self) -> list[str]:
        """The names of the input columns."""
        return [column.name for column in self.schema.inputs]

    @property
    def required_inputs(self) -> list[str]:
        """The inputs that the network reads. The others may be absent from a table, but not from an array."""
        return [name for name in self.inputs if name not in self.schema.unused_inputs]

    @property
    def targets(self) -> list[str]:
        """The names of the target columns."""
        return list(self.schema.targets.names)

    @property
    def classes(self) -> list[Any] | None:
        """The class labels; None for regression."""
        targets = self.schema.targets
        return None if targets.classes is None else targets.labels.tolist()

    def get_column_names(self) -> list[str]:
        """Return a name for each column that the network may read: the inputs, then a series' derived features."""
        return build_column_names(self.schema)

    def __repr__(self) -> str:
        return f"<Model of {', '.join(self.targets)}: {self.structure}, {self.weights:,} weights>"

    def to_dict(self) -> SerializedDict:
        """Return the versioned document that `serialization.model_from_dict` reads."""
        uncertainty = {
            "intervals": self.intervals and self.intervals.to_dicts(),
            "error_rate": self.error_rate,
            "outlook": None,  # a series' horizon error model
            "support": self.support and self.support.to_dict(),
        }
        return build_header() | self.schema.to_dict() | self.predictor.to_dict() | uncertainty

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_object, ("model", self.to_dict())

    def read(self, data: Any, options: ReadOptions | None = None, **read_options: Any) -> Table:
        """Read a table with its columns typed as in training. Any method that takes `data` accepts the result.

        Args:
            data: A DataFrame, a path, a mapping, a list of rows, or an array with the columns of `inputs`.
            options: The reading options as one object.
            **read_options: The reading options of `search`, such as `sheet`, `first_data_row` or `transpose`.
        """
        if isinstance(data, Table):
            return data
        if isinstance(data, np.ndarray):
            if data.ndim != 2 or data.shape[1] != len(self.inputs):
                raise InputError(
                    f"An array needs a row for each case and a column for each of: {', '.join(self.inputs)}."
                )
            data = pd.DataFrame(data, columns=self.inputs, copy=False)
        return self._read_table(data, replace(options or ReadOptions(), **read_options))

    def _read_table(self, data: Any, options: ReadOptions) -> Table:
        schema = self.schema
        return read_table(data, options, label_columns=schema.text_columns, numeric_columns=schema.numeric_columns)

    def _read_for_output(self, data: Any) -> Table:
        """Read a table whose columns are returned to the caller: those of a file come back typed, not as its text."""
        table = self.read(data)
        return replace(table, original_loader=None) if isinstance(data, str | os.PathLike) else table

    def predict_rows(self, table: Table, *, with_uncertainty: bool = True) -> PredictedRows:
        """Run the network on `table`. Without `with_uncertainty`, only `x` and `outputs` need be set."""
        x = self.schema.extract_inputs(table)
        return PredictedRows(x, self.predictor.predict(x))

    @property
    def _has_fast_path(self) -> bool:
        """Whether simple input can be encoded without the table reader."""
        return not self.schema.has_date_inputs

    def _compute_outputs(self, data: Any) -> FloatArray:
        if self._has_fast_path:
            x = encode_small_input(data, self.schema.input_codes, self.schema.unused_inputs)
            if x is not None or (x := self._extract_float_inputs(data)) is not None:
                return self.predictor.predict(self.schema.mask_sentinels(x))
        return self.predict_rows(self.read(data), with_uncertainty=False).outputs

    def _extract_float_inputs(self, data: Any) -> FloatArray | None:
        """Return the inputs of a DataFrame that needs no parsing, without a copy where possible; otherwise None."""
        if not isinstance(data, pd.DataFrame) or any(self.schema.category_counts) or not data.columns.is_unique:
            return None
        dtypes = data.dtypes.to_dict()
        if data.empty or not all(dtypes.get(name, object) == np.float64 for name in self.inputs):
            return None
        x = data[self.inputs].to_numpy()
        return None if np.isinf(x).any() else x

    def predict(self, data: Any) -> np.ndarray:
        """Return a value or a class label for each row; with several targets, a column for each.

        Args:
            data: The rows to predict, in any form that `read` takes.
        """
        predicted = self.schema.targets.restore_predictions(self._compute_outputs(data))
        return predicted[:, 0] if predicted.shape[1] == 1 else predicted

    def predict_proba(self, data: Any) -> FloatArray:
        """Return each class's probability, in the order of `classes`.

        Args:
            data: The rows to predict, in any form that `read` takes.
        """
        if self.classes is None:
            raise InputError(
                f"This model predicts numbers ({', '.join(self.targets)}), so it has no class probabilities."
            )
        return expand_binary_probabilities(self._compute_outputs(data))

    def compute_interval(self, x: FloatArray, level: float) -> tuple[FloatArray, FloatArray]:
        """Return the lower and upper ends, each (rows, targets) in the user's units, for the predictor's rows `x`."""
        rows = PredictedRows(x, self.predictor.predict(x))
        half_widths = self._compute_half_widths(rows, level, self.find_violations(x))
        return self.schema.targets.compute_interval(rows.outputs, half_widths)

    def find_violations(self, x: FloatArray) -> Violations | None:
        """Return the rows of `x` whose combination of inputs is unsupported, or None if there is none."""
        return self.support.find_violations(x, len(self.schema.inputs)) if self.support else None

    @cached_property
    def _unknown_inputs(self) -> UnknownInputs | None:
        if self.support is None or self.intervals is None:
            return None
        return UnknownInputs(self.schema.targets, self.predictor, self.intervals, self.support.reference_rows)

    def _compute_missing_widths(self, rows: PredictedRows, level: float) -> FloatArray | float:
        """Return what missing inputs add to the squared half-widths."""
        return self._unknown_inputs.compute_missing_widths(rows.x, rows.outputs, level) if self._unknown_inputs else 0.0

    def _compute_half_widths(self, rows: PredictedRows, level: float, violations: Violations | None) -> FloatArray:
        if self.classes is not None:
            raise InputError("--interval is for a target of numbers. For classes, read the columns of probabilities.")
        if self.intervals is None:
            raise InputError(
                "This model has no intervals, since it was not cross-validated. Omit --interval, or export the best "
                "or the compact network of a search."
            )
        squares = (self.intervals.compute_half_widths(rows.x, rows.outputs, level) * rows.interval_scales) ** 2
        squares += self._compute_missing_widths(rows, level)
        variances = rows.extra_variance
        if violations and self._unknown_inputs:
            variances = variances + self._unknown_inputs.compute_unsupported_variances(rows.x, rows.outputs, violations)
        return np.sqrt(squares + NormalDist().inv_cdf((1 - level) / 2) ** 2 * variances) * self.schema.targets.scales

    def predictions(self, data: Any, interval: float | None = None) -> pd.DataFrame:
        """Return the table that the `predict` command writes. `attrs["warnings"]` lists its warnings, such as drift.

        Args:
            data: The rows to predict, in any form that `read` takes. Observed targets are checked for drift.
            interval: The coverage of the prediction intervals, such as 0.9; None for no intervals.
        """
        table = self._read_for_output(data)
        rows = self.predict_rows(table)
        frame = self.build_prediction_frame(table, rows, interval)
        frame.attrs["warnings"] = [
            *rows.warnings,
            *drift.describe_input_drift(self.schema, rows.x[_sample_drift_indices(rows)], self._drift_policy),
            *self.describe_target_drift(table, rows),
        ]
        return _restore_index(frame, data)

    def predict_records(
        self, records: list[dict[str, Any]], interval: float | None = None
    ) -> list[dict[str, Any]] | None:
        """Return the rows of `predictions` as dictionaries, without the overhead of pandas.

        Returns None unless `records` are few, have the same keys and need no parsing.
        """
        schema = self.schema
        x = encode_small_input(records, schema.input_codes, schema.unused_inputs) if self._has_fast_path else None
        if x is None or any(record.keys() != records[0].keys() for record in records):
            return None
        observed_names = dict.fromkeys(name for name in self.targets if interval is not None and name in records[0])
        values = encode_small_input(records, observed_names) if observed_names else np.empty((len(x), 0))
        if values is None:
            return None
        x, observed = self.schema.mask_sentinels(x), dict(zip(observed_names, values.T, strict=True))
        rows, violations = PredictedRows(x, self.predictor.predict(x)), self.find_violations(x)
        arrays = self._build_prediction_columns(rows, interval, observed, violations)
        columns = {name: array.tolist() for name, array in arrays.items()}
        for name, (texts, text_indices) in self._build_flag_columns(rows, None, violations).items():
            columns[name] = [texts[index] for index in text_indices.tolist()]
        return [
            record | {name: column[index] for name, column in columns.items()} for index, record in enumerate(records)
        ]

    def build_prediction_frame(self, table: Table, rows: PredictedRows, interval: float | None) -> pd.DataFrame:
        """Return the original columns of `table`, followed by the predictions in `rows`."""
        has_intervals = interval is not None and not self.classes
        observed_names = [name for name in self.targets if has_intervals and name in table.frame]
        table.require_columns(observed_names)
        observed = {name: extract_numbers(table, name) for name in observed_names}
        violations = self.find_violations(rows.x)
        columns: dict[str, Any] = {
            name: pd.arrays.BooleanArray(column.data, column.mask) if isinstance(column, np.ma.MaskedArray) else column
            for name, column in self._build_prediction_columns(rows, interval, observed, violations).items()
        }
        for name, (texts, text_indices) in self._build_flag_columns(rows, table, violations).items():
            columns[name] = pd.array(texts, dtype="str").take(text_indices)
        original = table.load_original_frame()
        if stale_names := [name for name in columns if name in original]:
            original = original.drop(columns=stale_names)
        return pd.concat([original, pd.DataFrame(columns, index=original.index, copy=False)], axis=1)

    def _build_flag_columns(
        self, rows: PredictedRows, table: Table | None, violations: Violations | None
    ) -> dict[str, tuple[list[str], IndexArray]]:
        """Return the columns `outside_range` and `missing_inputs`, each as distinct texts and the rows' indices."""
        is_outside = drift.find_out_of_range(self.schema, rows.x, table)
        is_missing = np.isnan(rows.x[:, : is_outside.shape[1]]) & ~is_outside  # an unseen category is NaN too
        if rows.missing_inputs is not None:
            is_missing |= rows.missing_inputs & ~is_outside
        if self.schema.unused_inputs:
            is_missing &= [name not in self.schema.unused_inputs for name in self.inputs]
        if violations:  # a value outside its training range explains the combination, so it alone is named
            is_explained = (is_outside[violations.row_indices] & violations.input_mask).any(1, keepdims=True)
            is_outside[violations.row_indices] |= violations.input_mask & ~is_explained
        return {
            "outside_range": drift.format_flagged_inputs(self.schema, is_outside),
            "missing_inputs": drift.format_flagged_inputs(self.schema, is_missing),
        }

    def _build_prediction_columns(
        self,
        rows: PredictedRows,
        interval: float | None,
        observed: dict[str, FloatArray],
        violations: Violations | None,
    ) -> dict[str, np.ndarray]:
        targets = self.schema.targets
        names, predicted = targets.names, targets.restore_as_written(rows.outputs)
        columns = {f"{name}_predicted": values for name, values in zip(names, predicted.T, strict=True)}
        if targets.classes:
            pairs = zip(targets.classes, expand_binary_probabilities(rows.outputs).T, strict=True)
            columns |= {f"{names[0]}_p_{label}": probabilities for label, probabilities in pairs}
        if interval is not None:
            half_widths = self._compute_half_widths(rows, interval, violations)
            lowers, uppers = targets.compute_interval(rows.outputs, half_widths)
            for name, lower, upper in zip(names, lowers.T, uppers.T, strict=True):
                columns |= {f"{name}_lower": lower, f"{name}_upper": upper}
                if (values := observed.get(name)) is not None:
                    is_abnormal = targets.is_outside_interval(name, values, lower, upper)
                    columns[f"{name}_abnormal"] = np.ma.array(is_abnormal, mask=np.isnan(values))
        return columns

    def describe_target_drift(self, table: Table, rows: PredictedRows) -> Iterator[str]:
        """Yield a warning for each target whose observed values in `table` disagree with the predictions in `rows`."""
        if len(rows.x) < drift.MIN_ROWS:
            return
        targets, row_indices = self.schema.targets, _sample_drift_indices(rows)
        observed, outputs = targets.extract_available_values(table)[row_indices], rows.outputs[row_indices]
        is_observed = ~np.isnan(observed)
        if self.error_rate is not None:
            is_wrong = expand_binary_probabilities(observed).argmax(1) != targets.choose_classes(outputs)
            yield from drift.describe_class_drift(targets.names[0], is_wrong[is_observed[:, 0]], self.error_rate)
        elif self.intervals is not None and is_observed.any():
            sample = rows.take(row_indices)
            half_widths = self._compute_half_widths(sample, drift.INTERVAL_LEVEL, self.find_violations(sample.x))
            residuals = targets.compute_interval_residuals(targets.scale_values(observed), outputs) * targets.scales
            for index, name in enumerate(targets.names):  # the cosine outputs of angles follow these
                mask = is_observed[:, index]
                yield from drift.describe_value_drift(
                    name, residuals[mask, index], half_widths[mask, index], self._drift_policy
                )

    def forecast(self, data: Any, steps: int | None = None, interval: float | None = None) -> pd.DataFrame:
        """Return the table that the `forecast` command writes, for a series. `attrs` has its notes and warnings.

        Args:
            data: The history, and any later rows with future inputs and a missing target.
            steps: The number of steps after the last observed target; by default, all later rows of `data`.
            interval: The coverage of the prediction intervals, such as 0.9; None for no intervals.
        """
        raise InputError("This model is of a table, not of a series. Use predict, or search with --time-column.")

    def explain(self, data: Any, class_label: Any = None) -> pd.DataFrame:
        """Return the table that the `explain` command writes: each prediction as a base plus each input's contribution.

        Args:
            data: The rows to explain, in any form that `read` takes.
            class_label: The class whose probability is explained; by default, each row's predicted class.
        """
        table = self._read_for_output(data)
        rows = self.predict_rows(table)
        columns = build_explanation_columns(self.schema, self.predictor, self.support, rows, class_label)
        predictions = self.build_prediction_frame(table, rows, None).drop(columns=list(columns), errors="ignore")
        frame = pd.concat([predictions, pd.DataFrame(columns, index=predictions.index)], axis=1)
        frame.attrs["warnings"] = list(rows.warnings)
        return _restore_index(frame, data)

    def importance(self, data: Any) -> dict[str, float]:
        """Return each column's permutation importance, in descending order. The values sum to 1.

        Args:
            data: The rows on which to measure it, in any form that `read` takes.
        """
        x = self.predict_rows(self.read(data), with_uncertainty=False).x
        return compute_importance(self.schema, self.predictor, x)

    def optimize(
        self,
        *,
        maximize: Names = None,
        minimize: Names = None,
        match: Mapping[str, float] | None = None,
        fix: Mapping[str, Any] | None = None,
        bounds: Mapping[str, Any] | None = None,
        constraints: Names = None,
        pareto: int | None = None,
        interval: float = 0.9,
        independent: bool = False,
    ) -> Optimum | list[Optimum]:
        """Find the inputs that best meet the goals, among the settings that the training rows support.

        Args:
            maximize: A target, or a list of targets, to raise. "target=class" names a class's probability.
            minimize: Likewise, to lower.
            match: The value that each of these targets should have.
            fix: A value or a label for each input to hold.
            bounds: (low, high) for an input or a target, with None for an open end; or a category's allowed labels.
            constraints: Linear constraints on the inputs, such as "a + 2*b <= 5".
            pareto: Return a list of up to this many Pareto-optimal settings instead of the best compromise.
            interval: The coverage of the prediction intervals.
            independent: Allow every combination of in-range values, whether or not the rows support it.
        """
        from structsearch.model.optimization.optimize import OptimizationProblem

        problem = OptimizationProblem(
            self,
            maximize=maximize,
            minimize=minimize,
            match=match or {},
            fix=fix or {},
            bounds=bounds or {},
            constraints=constraints,
            interval=interval,
            independent=independent,
        )
        return problem.find_compromise() if pareto is None else problem.find_pareto_front(pareto)


def _restore_index(frame: pd.DataFrame, data: Any) -> pd.DataFrame:
    """Give `frame` the index of `data`, if that is a DataFrame."""
    if isinstance(data, pd.DataFrame):
        frame = frame.drop(columns=frame.columns.intersection(data.index.names).difference(data.columns))
        frame.index = data.index
    return frame


def _sample_drift_indices(rows: PredictedRows) -> IndexArray:
    """Return evenly spaced rows to check for drift, at most `drift.MAX_ROWS`."""
    row_indices = np.arange(len(rows.x)) if rows.drift_indices is None else rows.drift_indices
    return row_indices[:: 1 + len(row_indices) // drift.MAX_ROWS]
