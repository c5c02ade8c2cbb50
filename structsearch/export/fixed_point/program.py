"""The integer program of `--precision int16`, and its evaluation, which matches the generated C bit for bit.

Every node is an int16 with its own scale. A unit accumulates bias + Σ (weight · node >> 8) in an int32, shifts the sum
to the scale that its activation expects, and saturates the result.

A connection takes one int16. Its low `skip_bits` bits are also the number of nodes to skip before the next connection's
source, so a sparse network needs no table of indices. The weight is rounded to the nearest word with those bits.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray

INT16_MAX = 32767
MISSING = -(2**31)
VALUE_LIMIT = 2**30 - 1  # of inputs and sums, so that the difference of two fits an int32
PRODUCT_SHIFT = 8
ARGUMENT_SCALE = 8192  # of the arguments of tanh, 2^x and linear-quadratic
UNIT_SCALE = 32768  # of the results of tanh and 2^x, and of probabilities
INDICATOR_SCALE = 16384
LOG2_SCALE = 2048
SEGMENT_BITS = 8  # a table's entries are 2^8 argument steps apart
TANH_SEGMENT_COUNT = 176
TANH_LIMIT = TANH_SEGMENT_COUNT * 2**SEGMENT_BITS - 1
LINEAR_QUADRATIC_SCALE = 5120


def _round_table(values: FloatArray) -> IndexArray:
    return np.rint(values).astype(np.int64)


def _build_tanh_table() -> IndexArray:
    """Each entry is offset by −h² f″ / 12, which cancels the mean error of interpolating over a spacing of h."""
    spacing = 2**SEGMENT_BITS / ARGUMENT_SCALE
    values = np.tanh(spacing * np.arange(TANH_SEGMENT_COUNT + 1))
    return _round_table(UNIT_SCALE * values * (1 + spacing**2 * (1 - values**2) / 6))


TABLES = {
    "tanh": _build_tanh_table(),
    "exp2": _round_table(UNIT_SCALE / 2 * np.exp2(np.arange(33) / 32)),
    "log2": _round_table(UNIT_SCALE * np.log2(1 + np.arange(65) / 64)),
}


class IntegerFeature(NamedTuple):
    """A kind uses only some of the fields after `input`; see `_compute_feature`."""

    kind: str
    input: int
    origin: int = 0
    width: int = 0
    shift: int = 0
    missing: int = 0  # the node's value for a missing input


class IntegerUnit(NamedTuple):
    activation: str
    bias: int
    shift: int  # to the right; negative to the left
    first_source: int
    words: IndexArray


def _interpolate(table_name: str, positions: IndexArray) -> IndexArray:
    table, indices = TABLES[table_name], positions >> SEGMENT_BITS
    steps = (table[indices + 1] - table[indices]) * (positions & 255)
    return table[indices] + (steps + 128 >> SEGMENT_BITS)


def _saturate(values: IndexArray) -> IndexArray:
    return values.clip(-INT16_MAX, INT16_MAX)


def _compute_tanh(arguments: IndexArray) -> IndexArray:
    return np.sign(arguments) * _interpolate("tanh", np.abs(arguments).clip(0, TANH_LIMIT))


def _compute_exp2(arguments: IndexArray) -> IndexArray:
    """Return 2^x for x ≤ 0, and 1 for larger x."""
    biased = arguments.clip(-17 * ARGUMENT_SCALE, 0) + 17 * ARGUMENT_SCALE
    return (_interpolate("exp2", biased & 8191) << 2 >> 17 - (biased >> 13)) + 1 >> 1


def _compute_log2(values: IndexArray) -> IndexArray:
    exponents = np.frexp(values)[1].astype(np.int64) - 1
    fractions = values << 31 - exponents >> 17 & 16383
    return exponents * LOG2_SCALE + (_interpolate("log2", fractions) + 8 >> 4)


def _compute_linear_quadratic(arguments: IndexArray) -> IndexArray:
    clipped = arguments.clip(-16384, 16384)
    return arguments + 9 * (clipped - (clipped * np.abs(clipped) >> 15)) >> 4


ACTIVATION_FUNCTIONS = {
    "linear": lambda sums: sums,
    "relu": lambda sums: sums.clip(0),
    "tanh": _compute_tanh,
    "exp": _compute_exp2,
    "square": lambda sums: _saturate(sums) ** 2 + 16384 >> 15,
    "linear-quadratic": _compute_linear_quadratic,
}


def _compute_feature(feature: IntegerFeature, values: IndexArray) -> IndexArray:
    differences = values - feature.origin
    match feature.kind:
        case "linear":
            nodes = _saturate(differences >> feature.shift)
        case "ramp":
            nodes = (differences >> feature.shift).clip(0, feature.width)
        case "log":
            widths = np.array([feature.width])
            octaves = _compute_log2(np.abs(differences) + widths) - _compute_log2(widths)
            nodes = _saturate(np.sign(differences) * octaves)
        case "level":
            nodes = INDICATOR_SCALE * (differences == 0)
        case _:
            nodes = np.zeros_like(values)
    return np.where(values == MISSING, feature.missing, nodes)


@dataclass(frozen=True, eq=False)
class IntegerProgram:
    input_scales: list[float]
    output_scales: list[float]
    category_counts: list[int]  # of each input; 0 for a number
    sentinels: list[tuple[int, int]]  # (input index, integer) pairs that are missing values
    features: list[IntegerFeature]  # grouped by kind
    units: list[IntegerUnit]  # the last ones give the outputs, as int32
    skip_bits: int
    output_ranges: list[tuple[int, int, int]]  # each target's (low, high, offset): clamp(sum, low, high) + offset

    @property
    def is_classification(self) -> bool:
        return not self.output_ranges

    @property
    def node_count(self) -> int:
        return len(self.features) + len(self.units) - len(self.output_scales)

    @property
    def word_count(self) -> int:
        return sum(len(unit.words) for unit in self.units)

    def convert_inputs(self, x: FloatArray) -> IndexArray:
        """Return round(value × scale), or MISSING for NaN."""
        scaled = np.rint(x * self.input_scales).clip(MISSING + 1, -MISSING - 1)
        return np.where(np.isnan(x), MISSING, scaled).astype(np.int64)

    def compute_results(self, x: FloatArray) -> FloatArray:
        """Return the targets in their units, or the probabilities, for the raw rows `x`."""
        return self.compute_outputs(self.convert_inputs(x)) / self.output_scales

    def compute_outputs(self, inputs: IndexArray) -> IndexArray:
        """Return what the C function writes, (rows, outputs), for the integer `inputs`, (rows, inputs)."""
        counts = np.array(self.category_counts)
        is_missing = (inputs == MISSING) | (counts > 0) & ((inputs < 0) | (inputs >= counts))
        for index, sentinel in self.sentinels:
            is_missing[:, index] |= inputs[:, index] == sentinel
        values = np.where(is_missing, MISSING, inputs.clip(-VALUE_LIMIT, VALUE_LIMIT))
        nodes = np.zeros((len(self.features) + len(self.units), len(inputs)), np.int64)
        for index, feature in enumerate(self.features):
            nodes[index] = _compute_feature(feature, values[:, feature.input])
        for index, unit in enumerate(self.units, len(self.features)):
            sums = self._compute_sums(unit, nodes)
            nodes[index] = _saturate(ACTIVATION_FUNCTIONS[unit.activation](sums)) if index < self.node_count else sums
        outputs = nodes[self.node_count :].T
        if self.is_classification:
            exponentials = _compute_exp2(outputs - outputs.max(1, keepdims=True))
            totals = exponentials.sum(1, keepdims=True)
            return (exponentials * UNIT_SCALE + totals // 2) // totals
        lows, highs, offsets = np.array(self.output_ranges).T
        return outputs.clip(lows, highs) + offsets

    def _compute_sums(self, unit: IntegerUnit, nodes: IndexArray) -> IndexArray:
        strides = 1 + unit.words % 2**self.skip_bits
        sources = unit.first_source + strides.cumsum() - strides
        sums = unit.bias + (unit.words[:, None] * nodes[sources] >> PRODUCT_SHIFT).sum(0)
        return (sums << min(max(-unit.shift, 0), 31) >> max(unit.shift, 0)).clip(-VALUE_LIMIT, VALUE_LIMIT)
