"""The network's inputs and outputs for a table, with what its intervals and warnings need."""

from dataclasses import dataclass

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class PredictedRows:
    """All arrays are in the table's row order."""

    x: FloatArray
    outputs: FloatArray  # scaled values, or probabilities
    interval_scales: FloatArray | float = 1.0  # factors on the half-widths
    extra_variance: FloatArray | float = 0.0  # of the outputs, from a series' missing inputs; in the network's units
    missing_inputs: BoolArray | None = None  # (rows, inputs); None to take them from the NaN cells of x
    drift_indices: IndexArray | None = None  # the rows to check for drift, oldest first; None for all
    warnings: tuple[str, ...] = ()  # from computing x
    shift_onsets: IndexArray | None = None  # (rows, targets) of a series: the row at which a shift began, or -1

    def take(self, indices: IndexArray) -> PredictedRows:
        """Return the rows `indices`, without the last three fields, which refer to the whole table."""
        return PredictedRows(
            self.x[indices],
            self.outputs[indices],
            np.broadcast_to(self.interval_scales, self.outputs.shape)[indices],
            np.broadcast_to(self.extra_variance, self.outputs.shape)[indices],
            None if self.missing_inputs is None else self.missing_inputs[indices],
        )
