"""The model of a time series, whose prediction for a row depends on the earlier rows."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, ClassVar, NoReturn, override

import numpy as np
import pandas as pd

from structsearch.array_types import FloatArray, IndexArray
from structsearch.data.panel_reading import read_panel
from structsearch.data.timeseries.panel import TimeSeriesData
from structsearch.data.timeseries.spec import TimeSeriesSpec
from structsearch.data.timeseries.time_column import move_time_index
from structsearch.errors import InputError
from structsearch.io import ReadOptions, Table, read_table
from structsearch.messages import translate_messages
from structsearch.model.drift import SERIES_DRIFT_POLICY, DriftPolicy
from structsearch.model.model import Model
from structsearch.model.predicted_rows import PredictedRows
from structsearch.model.timeseries.forecast import compute_forecast
from structsearch.model.timeseries.horizon_error import HorizonErrorModel
from structsearch.model.timeseries.missing_history import estimate_imputation_variance, find_missing_inputs
from structsearch.model.timeseries.prediction import (
    build_feature_matrix,
    compute_aging_scales,
    compute_lead_time_scales,
    describe_short_history,
    describe_sparse_history,
    find_longest_window,
)
from structsearch.model.timeseries.shifts import ResidualProcess, find_shift_onsets
from structsearch.model.timeseries.warnings import describe_gross_errors
from structsearch.stored_keys import SerializedDict


@translate_messages
@dataclass(frozen=True, eq=False, repr=False)
class TimeSeriesModel(Model):
    """A `Model` whose schema has a series spec. It can forecast, but not optimize."""

    horizon_error: HorizonErrorModel | None = None  # if the network reads past values of its target
    residual_processes: tuple[ResidualProcess, ...] = ()  # by series id, then by output; none in format 1

    _drift_policy: ClassVar[DriftPolicy] = SERIES_DRIFT_POLICY

    @property
    def spec(self) -> TimeSeriesSpec:
        assert self.schema.series_spec is not None
        return self.schema.series_spec

    @override
    def to_dict(self) -> SerializedDict:
        return super().to_dict() | {
            "outlook": self.horizon_error and self.horizon_error.to_dict(),
            "residual_processes": [list(process) for process in self.residual_processes],
        }

    @override
    def _read_table(self, data: Any, options: ReadOptions) -> Table:
        return read_table(
            move_time_index(data, self.spec.time_column),
            replace(options, date_format=options.date_format or self.spec.date_format),
            label_columns=self.schema.text_columns,
            numeric_columns=self.schema.numeric_columns,
            other_columns=[self.spec.time_column],
        )

    @property
    @override
    def _has_fast_path(self) -> bool:
        return False

    @override
    def predict_rows(self, table: Table, *, with_uncertainty: bool = True) -> PredictedRows:
        schema, spec, predictor = self.schema, self.spec, self.predictor
        panel = read_panel(table, schema, spec)
        table_order = np.argsort(panel.source_row_indices)
        x = build_feature_matrix(schema, spec, predictor, panel)
        outputs = predictor.predict(x[table_order])
        if not with_uncertainty:
            return PredictedRows(x[table_order], outputs)
        scales = compute_lead_time_scales(spec, self.horizon_error, panel)
        aging_scales = compute_aging_scales(schema, spec, predictor, self.residual_processes, panel)
        variances = estimate_imputation_variance(schema, predictor, self.intervals, panel, x)
        return PredictedRows(
            x[table_order],
            outputs,
            interval_scales=(scales * aging_scales)[table_order],
            extra_variance=variances[table_order],
            missing_inputs=find_missing_inputs(schema, predictor, panel)[table_order],
            drift_indices=self._find_drift_indices(panel),
            warnings=(
                *describe_gross_errors(panel),
                *describe_short_history(schema, spec, predictor, panel),
                *describe_sparse_history(schema, spec, predictor, panel),
            ),
            shift_onsets=self._find_shift_onsets(
                panel, outputs[panel.source_row_indices], scales, aging_scales, variances
            ),
        )

    def _find_shift_onsets(
        self,
        panel: TimeSeriesData,
        outputs: FloatArray,
        scales: FloatArray,
        aging_scales: FloatArray,
        variances: FloatArray,
    ) -> IndexArray | None:
        """Return `PredictedRows.shift_onsets`. The arrays are in the row order of `panel`."""
        if not self.residual_processes or not len(panel):
            return None
        targets, onsets = self.schema.targets, np.full((len(panel), len(self.targets)), -1)
        outputs = targets.scale_values(targets.constrain_outputs(targets.unscale_outputs(outputs)))
        residuals = targets.compute_interval_residuals(targets.scale_values(panel.targets), outputs)
        window = find_longest_window(self.schema, self.predictor)[0]
        for series_rows, index in product(panel.series_slices, range(len(self.targets))):
            process = self.residual_processes[panel.series_ids[series_rows.start] * targets.output_count + index]
            times = panel.times[series_rows]
            is_warm = times >= min(times[0] + window, self.spec.end_time)  # later rows get a warning instead
            rows = series_rows.start + np.flatnonzero(is_warm & ~np.isnan(residuals[series_rows, index]))
            if process.rms:
                errors = np.sqrt((process.rms * scales[rows, index]) ** 2 + variances[rows, index])
                indices = find_shift_onsets(residuals[rows, index] / errors, process, aging_scales[rows, index])
                table_rows = panel.source_row_indices[rows]
                onsets[table_rows, index] = np.where(indices < 0, -1, table_rows[indices])
        return onsets

    @override
    def build_prediction_frame(self, table: Table, rows: PredictedRows, interval: float | None) -> pd.DataFrame:
        frame = super().build_prediction_frame(table, rows, interval)
        for name, onsets in zip(self.targets, () if rows.shift_onsets is None else rows.shift_onsets.T, strict=False):
            if name in table.frame:
                times = frame[self.spec.time_column].convert_dtypes().array
                frame[f"{name}_shift_since"] = times.take(onsets, allow_fill=True)
        return frame

    def _find_drift_indices(self, panel: TimeSeriesData) -> IndexArray:
        """Return the table's rows after the training period, or all rows if there are none; oldest first."""
        time_order = np.argsort(panel.times, kind="stable")
        is_new = panel.times[time_order] > self.spec.end_time
        return panel.source_row_indices[time_order[is_new] if is_new.any() else time_order]

    @override
    def _compute_missing_widths(self, rows: PredictedRows, level: float) -> float:
        return 0.0  # missing inputs are part of `rows.extra_variance`

    @override
    def forecast(self, data: Any, steps: int | None = None, interval: float | None = None) -> pd.DataFrame:
        return compute_forecast(
            self, self.spec, self.horizon_error, self.residual_processes, self._read_for_output(data), steps, interval
        )

    @override
    def optimize(self, **options: Any) -> NoReturn:
        """Raise InputError: the inputs of one row do not determine its prediction."""
        raise InputError(
            "A series model predicts from its history, so has no best settings. Try scenarios with forecast."
        )
