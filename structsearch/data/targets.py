"""The columns that a model predicts, and the mapping between their values and the network's outputs.

A numeric target has one output. A circular target, such as a compass direction, has two: its sine in the target's own
position, and its cosine after those of all targets. Both are multiplied by period / 2π, so that a small distance
between two (sine, cosine) pairs is an angle in the target's unit.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.data.column_values import encode_categories, extract_numbers
from structsearch.io import Table, is_informative_label
from structsearch.metrics import choose_classes, expand_binary_probabilities
from structsearch.stored_keys import SerializedDict, from_stored_dict, to_stored_dict

type LabelType = Literal["text", "integer", "float", "boolean"]

LABEL_PARSERS: dict[str, Callable[[str], Any]] = {
    "integer": int,
    "float": float,
    "boolean": lambda text: text.lower() == "true",
}
TARGETS_KEYS = {
    "names": "names",
    "classes": "classes",
    "centers": "centres",
    "scales": "scales",
    "ranges": "ranges",
    "bounds": "bounds",
    "circular_indices": "circular_indices",
    "label_type": "label_type",
    "written_classes": "written_classes",
    "class_costs": "class_costs",
    "decision_weights": "decision_weights",
}


class Angle(NamedTuple):
    """A circular target, whose values lie in [start, start + period)."""

    sine_output: int  # also the index of the target
    cosine_output: int
    start: float
    period: float

    @property
    def radius(self) -> float:
        return self.period / math.tau

    def wrap_values(self, values: FloatArray) -> FloatArray:
        return self.start + (values - self.start) % self.period

    def subtract_values(self, minuend: FloatArray, subtrahend: FloatArray | float) -> FloatArray:
        """Return the signed difference along the shorter arc."""
        return (minuend - subtrahend + self.period / 2) % self.period - self.period / 2


@dataclass(frozen=True)
class Targets:
    """A network's output o means center + scale · o. For classes the outputs are logits; two classes have one."""

    names: tuple[str, ...]
    classes: tuple[str, ...] | None = None
    centers: tuple[float, ...] = ()  # for each output
    scales: tuple[float, ...] = ()
    ranges: tuple[Sequence[float], ...] = ()  # each target's minimum and maximum in the training rows
    bounds: tuple[Sequence[float | None], ...] = ()  # each target's (low, high) for predictions; None is unbounded
    circular_indices: tuple[int, ...] = ()  # the targets that wrap around from their high bound to their low bound
    label_type: LabelType = "text"
    written_classes: tuple[str, ...] = ()  # the table's spelling, such as TRUE or 1.50, if Python prints another
    class_costs: tuple[float, ...] = ()  # of missing each class; empty without --class-cost
    decision_weights: tuple[float, ...] = ()  # of each class, for `choose_classes`; empty if they are equal

    @property
    def target_scale(self) -> float:
        """The factor from an error of the outputs to the target's units; 1 if there are several targets."""
        if len(self.names) > 1 or not self.scales:
            return 1.0
        return self.scales[0] * math.sqrt(self.output_count)  # an RMS over sine and cosine is the chord length / √2

    @property
    def output_count(self) -> int:
        if self.classes is None:
            return len(self.names) + len(self.circular_indices)
        return 1 if len(self.classes) == 2 else len(self.classes)

    @property
    def output_names(self) -> list[str]:
        """The name of the target that each output belongs to."""
        if self.classes is not None:
            return list(self.names) * self.output_count
        return [*self.names, *(self.names[index] for index in self.circular_indices)]

    @property
    def angles(self) -> list[Angle]:
        angles = []
        for cosine_output, index in enumerate(self.circular_indices, len(self.names)):
            start, end = np.array(self.bounds[index], float).tolist()
            angles.append(Angle(index, cosine_output, start, end - start))
        return angles

    @cached_property
    def clip_limits(self) -> FloatArray:
        """(2, targets): the bounds, infinite where there is none or the target is circular."""
        limits = np.array(self.bounds or [(None, None)] * len(self.names), float).T
        limits[:, self.circular_indices] = np.nan
        return np.where(np.isnan(limits), [[-np.inf], [np.inf]], limits)

    @property
    def labels(self) -> np.ndarray:
        """The classes in the type that they were given in."""
        if self.label_type == "text":
            return np.array(self.written_classes or self.classes or (), object)
        return np.array(list(map(LABEL_PARSERS[self.label_type], self.classes or ())))

    @property
    def label_texts(self) -> tuple[str, ...]:
        """The classes as they were written, for the formats that return text."""
        return self.written_classes or tuple(map(str, self.labels.tolist()))

    def to_dict(self) -> SerializedDict:
        return to_stored_dict(self, TARGETS_KEYS)

    @classmethod
    def from_dict(cls, document: SerializedDict) -> Targets:
        return cls(**from_stored_dict(document, TARGETS_KEYS))

    def fit_scaling(self, search_values: FloatArray, training_values: FloatArray) -> Targets:
        """Return the targets with the centers and scales of `search_values` and the ranges of `training_values`.

        Both arrays are as `extract_values` returns them, and may hold NaN.
        """
        if self.classes is not None:
            return self
        centers, deviations = np.nanmean(search_values, 0), np.nanstd(search_values, 0)
        for angle in self.angles:
            pair = [angle.sine_output, angle.cosine_output]
            deviations[pair] = np.hypot(*deviations[pair])
        scales = np.where(deviations > 1e-14 * np.abs(centers), deviations, 1.0)
        values = self.decode_outputs(training_values)
        ranges = tuple(zip(np.nanmin(values, 0).tolist(), np.nanmax(values, 0).tolist(), strict=True))
        return replace(self, centers=tuple(centers.tolist()), scales=tuple(scales.tolist()), ranges=ranges)

    def encode_values(self, values: FloatArray) -> FloatArray:
        """Convert numeric targets, (rows, targets), to unscaled outputs, (rows, outputs)."""
        if not self.angles:
            return values
        outputs = np.pad(values, ((0, 0), (0, len(self.angles))))
        for angle in self.angles:
            radians = values[:, angle.sine_output] / angle.radius
            outputs[:, angle.sine_output] = angle.radius * np.sin(radians)
            outputs[:, angle.cosine_output] = angle.radius * np.cos(radians)
        return outputs

    def decode_outputs(self, outputs: FloatArray) -> FloatArray:
        """The inverse of `encode_values`."""
        if not self.angles:
            return outputs
        values = outputs[:, : len(self.names)].copy()
        for angle in self.angles:
            radians = np.arctan2(outputs[:, angle.sine_output], outputs[:, angle.cosine_output])
            values[:, angle.sine_output] = angle.wrap_values(angle.radius * radians)
        return values

    def clip_values(self, values: FloatArray) -> FloatArray:
        """Clip numeric targets, (rows, targets), to their bounds."""
        if not self.bounds:
            return values
        raised = np.maximum(values, self.clip_limits[0])  # np.clip is several times slower for one row
        return np.minimum(raised, self.clip_limits[1])

    def constrain_outputs(self, outputs: FloatArray) -> FloatArray:
        """Return the nearest unscaled outputs that represent feasible values: within the bounds, or on the circle."""
        return self.encode_values(self.clip_values(self.decode_outputs(outputs))) if self.bounds else outputs

    def extract_values(self, table: Table) -> FloatArray:
        """Return the targets as unscaled outputs or class indicators, (rows, outputs); NaN for a missing value."""
        if self.classes is None:
            return self.encode_values(np.column_stack([extract_numbers(table, name) for name in self.names]))
        code = self._find_class_codes(table.frame[self.names[0]])[:, None]
        one_hot = np.where(np.isnan(code), np.nan, code == np.arange(len(self.classes)))
        return one_hot[:, -self.output_count :]

    def _find_class_codes(self, column: pd.Series) -> FloatArray:
        """Match by text, and else by value: the class 01 is the number 1 in a column that was read as numbers."""
        classes = self.classes or ()
        class_codes = encode_categories(column, classes)
        class_values = pd.Index(pd.to_numeric(pd.Series(classes), errors="coerce").astype(float))
        is_unmatched = np.isnan(class_codes)
        if is_unmatched.any() and class_values.is_unique and not class_values.hasnans:
            indices = class_values.get_indexer(pd.Index(pd.to_numeric(column[is_unmatched], errors="coerce")))
            class_codes[is_unmatched] = np.where(indices < 0, np.nan, indices)
        return class_codes

    def find_class_index(self, label: str) -> int | None:
        """Return the index of the class that `label` names, matched as a table's cell would be; None if unknown."""
        code = self._find_class_codes(pd.Series([label], dtype="str"))[0]
        return None if np.isnan(code) else int(code)

    def extract_scoring_values(self, table: Table) -> FloatArray:
        """Like `extract_values`, but a class that training never saw is not NaN: it matches no prediction."""
        table.require_columns(self.names)
        values = self.extract_values(table)
        if self.classes is not None:
            is_unseen = np.isnan(values[:, 0]) & is_informative_label(table.frame[self.names[0]])
            values[is_unseen] = 0.5 if self.output_count == 1 else 0.0
        return values

    def extract_available_values(self, table: Table) -> FloatArray:
        """Like `extract_values`, from a table in which a target may be absent or unreadable."""
        if self.classes is not None:
            is_present = self.names[0] in table.frame
            return self.extract_values(table) if is_present else np.full((len(table.frame), self.output_count), np.nan)
        values = np.full((len(table.frame), len(self.names)), np.nan)
        for index, name in enumerate(self.names):
            if name in table.frame and table.frame[name].dtype.kind == "f":
                values[:, index] = table.frame[name]
        return self.encode_values(values)

    def extract_scaled_values(self, table: Table) -> FloatArray:
        """Return the targets on the scale of the network's outputs."""
        return self.scale_values(self.extract_values(table))

    def scale_values(self, values: FloatArray) -> FloatArray:
        return values if self.classes else (values - self.centers) / self.scales

    def unscale_outputs(self, outputs: FloatArray) -> FloatArray:
        return outputs if self.classes else outputs * self.scales + self.centers

    def restore_observations(self, observed: FloatArray) -> np.ndarray:
        """Like `restore_predictions`, but never clipped. `observed` may hold classes that training never saw."""
        if self.classes is None:
            return self.decode_outputs(self.unscale_outputs(observed))
        is_unseen = expand_binary_probabilities(observed).max(1, keepdims=True) < 1
        labels = self.restore_predictions(observed)
        if is_unseen.any():
            labels = labels.astype(object)
            labels[is_unseen] = "(a class not seen in training)"
        return labels

    def restore_predictions(self, values: FloatArray) -> np.ndarray:
        """Convert scaled predictions or probabilities to the user's values or class labels, (rows, targets)."""
        if self.classes is None:
            return self.clip_values(self.decode_outputs(self.unscale_outputs(values)))
        return self.labels[self.choose_classes(values)][:, None]

    def choose_classes(self, probabilities: FloatArray) -> IndexArray:
        """Return each row's predicted class: the index with the highest probability times decision weight."""
        return choose_classes(probabilities, self.decision_weights)

    def restore_as_written(self, values: FloatArray) -> np.ndarray:
        """Like `restore_predictions`, for an output table: a label that Python would respell, like TRUE, is text."""
        return (replace(self, label_type="text") if self.written_classes else self).restore_predictions(values)

    def restore_pairs(self, observed: FloatArray, predicted: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return scaled observations and predictions in the user's units, such that their difference is the error.

        Observed angles are unwrapped around their circular mean, and predicted angles around the observed ones.
        """
        true_values, predicted_values = self.restore_observations(observed), self.restore_predictions(predicted)
        for angle in self.angles:
            index = angle.sine_output
            mean = self.decode_outputs(np.array([self.centers])).item(index)
            errors = angle.subtract_values(predicted_values[:, index], true_values[:, index])
            true_values[:, index] = mean + angle.subtract_values(true_values[:, index], mean)
            predicted_values[:, index] = true_values[:, index] + errors
        return true_values, predicted_values

    def compute_interval_residuals(self, observed: FloatArray, predicted: FloatArray) -> FloatArray:
        """Return the scaled residuals, (rows, outputs), whose quantiles are the half-widths for `compute_interval`.

        Both outputs of a circular target hold its angular error.
        """
        residuals = observed - predicted
        if self.angles:
            errors = np.subtract(*self.restore_pairs(observed, predicted))
            for index, cosine_output, *_ in self.angles:
                residuals[:, index] = residuals[:, cosine_output] = errors[:, index] / self.scales[index]
        return residuals

    def compute_interval(self, predicted: FloatArray, half_widths: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the lower and upper ends, each (rows, targets), from scaled outputs and unscaled half-widths.

        The ends are within the bounds. An angle's interval runs from its lower end up to its upper end, so the lower
        end is the greater number where the interval crosses the wrap-around point.
        """
        values, half_widths = self.decode_outputs(self.unscale_outputs(predicted)), half_widths[:, : len(self.names)]
        values = self.clip_values(values)  # otherwise an output far beyond a bound gets an interval of width 0
        lower, upper = self.clip_values(values - half_widths), self.clip_values(values + half_widths)
        for angle in self.angles:
            index = angle.sine_output
            is_full_circle = half_widths[:, index] >= angle.period / 2
            lower[:, index] = np.where(is_full_circle, angle.start, angle.wrap_values(lower[:, index]))
            upper[:, index] = np.where(is_full_circle, angle.start + angle.period, angle.wrap_values(upper[:, index]))
        return lower, upper

    def is_outside_interval(self, name: str, values: FloatArray, lower: FloatArray, upper: FloatArray) -> BoolArray:
        """Test the values of the target `name` against its column of each end from `compute_interval`."""
        for angle in self.angles:
            if self.names[angle.sine_output] == name:
                return (values - lower) % angle.period > upper - lower + angle.period * (upper < lower)
        return (values < lower) | (values > upper)
