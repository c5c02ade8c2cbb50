"""Post-training quantization of a model to an IntegerProgram.

An unbounded unit's scale comes from its largest value on calibration rows. Each unit's weights get the largest scale at
which they fit an int16 and at which no int16 sources can overflow the sum. The bias absorbs the mean rounding error.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.export.fixed_point.features import (
    NodeScale,
    choose_decimal_scale,
    choose_input_scale,
    quantize_feature,
)
from structsearch.export.fixed_point.program import (
    ARGUMENT_SCALE,
    INT16_MAX,
    LINEAR_QUADRATIC_SCALE,
    MISSING,
    PRODUCT_SHIFT,
    UNIT_SCALE,
    VALUE_LIMIT,
    IntegerProgram,
    IntegerUnit,
)
from structsearch.export.ir import ExportModel, UnsupportedModelError
from structsearch.export.sample_rows import draw_uniform_rows, estimate_errors, get_typical_rows
from structsearch.network.activations import EXP_LIMIT
from structsearch.network.propagation import compute_node_values

HEADROOM = 2.0  # a unit saturates at this multiple of its largest value on the calibration rows
MAX_EXP_HEADROOM = 16.0  # over the typical rows, since an exponential of untypical rows would use up the 16 bits
MIN_RELU_RANGE = 0.25  # as a fraction of the largest preactivation, for a unit that is rarely active
MIN_RANGE = 1e-9
MAX_SHIFT = 24
MAX_SKIP_BITS = 7
UNIFORM_ROW_COUNT = 500
# The RMS deviation as a fraction of the model's RMS error. Independent errors add in squares, so 0.2 adds 2%.
MAX_DEVIATION_TO_ERROR, PREFERRED_DEVIATION_TO_ERROR = 0.2, 0.04
NEGLIGIBLE_DEVIATION = 0.002  # in standard deviations of the target; it is accepted however small the error is


class QuantizedModel(NamedTuple):
    program: IntegerProgram
    error_increase: float  # the expected relative increase of the RMS error, for the most affected target


class _UnitPlan(NamedTuple):
    """The activation's integer argument is bias + coefficients · integer sources, before rounding."""

    activation: str
    sources: IndexArray
    coefficients: FloatArray
    bias: float


def quantize_model(ir: ExportModel) -> QuantizedModel:
    """Return the smallest program whose rounding is negligible, or else the most accurate one."""
    if ir.series_spec:
        raise UnsupportedModelError("a series derives its features from earlier rows, in floating point")
    if ir.targets.angles:
        raise UnsupportedModelError("an angle needs an arctangent")
    quantizer = _Quantizer(ir)
    x = quantizer.typical_rows
    expected, scales = ir.compute_results(x), np.array(ir.targets.scales or [1.0])
    errors = estimate_errors(ir.model, x)

    def measure_deviations(program: IntegerProgram) -> FloatArray:
        squares = (program.compute_results(x) - expected) ** 2
        return np.sqrt(squares.mean(0)) / scales

    candidates = []
    for skip_bits in sorted(range(MAX_SKIP_BITS + 1), key=quantizer.count_words):
        program = quantizer.build_program(skip_bits)
        deviations = measure_deviations(program)
        candidates.append((float((deviations / errors).max()), deviations, program))
        if candidates[-1][0] <= PREFERRED_DEVIATION_TO_ERROR:
            break
    ratio, deviations, program = min(candidates, key=lambda candidate: candidate[0])
    if (deviations > np.maximum(MAX_DEVIATION_TO_ERROR * errors, NEGLIGIBLE_DEVIATION)).any():
        raise UnsupportedModelError(f"rounding to 16 bits would raise its error by {math.hypot(1, ratio) - 1:.0%}")
    return QuantizedModel(program, math.hypot(1, ratio) - 1)


def _plan_activation(activation: str, sums: FloatArray, typical_count: int) -> tuple[str, float, float, NodeScale]:
    """Return the integer activation, the factor and the offset of its argument, and the scale of its result.

    `sums` are the unit's preactivations on the calibration rows, of which the first `typical_count` are typical.
    """
    magnitude = max(float(np.abs(sums).max()), MIN_RANGE)
    match activation:
        case "tanh":
            return "tanh", ARGUMENT_SCALE, 0.0, NodeScale(1 / UNIT_SCALE)
        case "logistic":
            return "tanh", ARGUMENT_SCALE / 2, 0.0, NodeScale(0.5 / UNIT_SCALE, 0.5)
        case "linear-quadratic":
            return activation, ARGUMENT_SCALE, 0.0, NodeScale(1 / LINEAR_QUADRATIC_SCALE)
        case "exp":
            typical_limit = sums[:typical_count].max() + math.log(MAX_EXP_HEADROOM)
            log_limit = min(float(sums.max()) + math.log(HEADROOM), float(typical_limit), EXP_LIMIT)
            factor = ARGUMENT_SCALE / math.log(2)
            return activation, factor, -factor * log_limit, NodeScale(math.exp(log_limit) / UNIT_SCALE)
        case "relu":
            magnitude = max(float(sums.max()), MIN_RELU_RANGE * magnitude)
    step = HEADROOM * magnitude / INT16_MAX
    return activation, 1 / step, 0.0, NodeScale(step**2 * UNIT_SCALE if activation == "square" else step)


class _Quantizer:
    def __init__(self, ir: ExportModel) -> None:
        self.ir, self.typical_rows = ir, get_typical_rows(ir)
        self.input_scales = [
            choose_input_scale(column, [feature for feature in ir.features if feature.column == index])
            for index, column in enumerate(ir.inputs)
        ]
        pairs = [
            quantize_feature(feature, ir.inputs[feature.column], self.input_scales[feature.column])
            for feature in ir.features
        ]
        self.features = [feature for feature, _ in pairs]
        x = np.vstack([self.typical_rows, draw_uniform_rows(ir)[0][:UNIFORM_ROW_COUNT]])
        self.nodes = compute_node_values(ir.network, ir.model.predictor.encoding.apply(x))  # (nodes, rows)
        self.steps, self.offsets = np.ones(ir.node_count), np.zeros(ir.node_count)
        self.steps[: len(pairs)], self.offsets[: len(pairs)] = np.array([scale for _, scale in pairs]).T
        self.output_scales: list[float] = []
        self.output_ranges: list[tuple[int, int, int]] = []
        self.plans = self._plan_units()
        self.integer_means = (self.nodes[:, : len(self.typical_rows)].mean(1) - self.offsets) / self.steps

    def _plan_units(self) -> list[_UnitPlan]:
        plans = []
        for layer in self.ir.layers:
            layer_sums = layer.weights @ self.nodes[layer.sources] + layer.bias[:, None]
            for index, sums in enumerate(layer_sums):
                if layer is self.ir.layers[-1]:
                    activation, (factor, offset) = "linear", self._plan_output(index, sums)
                else:
                    activation, factor, offset, scale = _plan_activation(layer.activation, sums, len(self.typical_rows))
                    self.steps[layer.start + index], self.offsets[layer.start + index] = scale
                is_connected = layer.weights[index] != 0
                sources, weights = layer.sources[is_connected], layer.weights[index, is_connected]
                bias = factor * (layer.bias[index] + weights @ self.offsets[sources]) + offset
                plans.append(_UnitPlan(activation, sources, factor * weights * self.steps[sources], bias))
        return plans

    def _plan_output(self, index: int, sums: FloatArray) -> tuple[float, float]:
        """Append the scale and the range of output `index`, and return the factor and the offset of its sum."""
        targets = self.ir.targets
        if targets.classes:
            self.output_scales.append(float(UNIT_SCALE))
            return ARGUMENT_SCALE / math.log(2), 0.0
        center, spread = targets.centers[index], targets.scales[index]
        magnitude = float(np.abs(sums[: len(self.typical_rows)]).max())
        scale = choose_decimal_scale(spread, abs(center) + MAX_EXP_HEADROOM * magnitude * spread)
        offset = round(center * scale)
        low, high = (targets.clip_limits[:, index] * scale - offset).clip(-VALUE_LIMIT, VALUE_LIMIT).round(6)
        self.output_scales.append(scale)
        self.output_ranges.append((math.ceil(low), math.floor(high), offset))
        return spread * scale, center * scale - offset

    def count_words(self, skip_bits: int) -> int:
        return sum(int((np.diff(plan.sources) - 1 >> skip_bits).sum()) + len(plan.sources) for plan in self.plans)

    def build_program(self, skip_bits: int) -> IntegerProgram:
        inputs = self.ir.inputs
        sentinels = [
            (index, round(sentinel * scale))
            for index, (column, scale) in enumerate(zip(inputs, self.input_scales, strict=True))
            for sentinel in column.sentinels
            if abs(sentinel * scale) < -MISSING - 1
        ]
        return IntegerProgram(
            input_scales=self.input_scales,
            output_scales=self.output_scales,
            category_counts=[len(column.categories or ()) for column in inputs],
            sentinels=sentinels,
            features=self.features,
            units=[self._quantize_unit(plan, skip_bits) for plan in self.plans],
            skip_bits=skip_bits,
            output_ranges=self.output_ranges,
        )

    def _quantize_unit(self, plan: _UnitPlan, skip_bits: int) -> IntegerUnit:
        stride_limit = 2**skip_bits
        padded_ranges = [range(start, stop, stride_limit) for start, stop in pairwise(plan.sources)]
        sources = np.array([*(source for run in padded_ranges for source in run), *plan.sources[-1:]], np.int64)
        coefficients = np.zeros(len(sources))
        coefficients[np.searchsorted(sources, plan.sources)] = plan.coefficients
        skips = np.diff(sources, append=sources[-1:] + 1) - 1

        magnitudes = np.abs(coefficients)
        weight_limit = (INT16_MAX - stride_limit) / max(magnitudes.max(initial=0) * 2**PRODUCT_SHIFT, MIN_RANGE)
        # Half of VALUE_LIMIT is left for the rounding of the weights and for the bias correction.
        sum_limit = VALUE_LIMIT / 2 / max(abs(plan.bias) + magnitudes.sum() * UNIT_SCALE, 1)
        shift = min(math.floor(math.log2(min(weight_limit, sum_limit))), MAX_SHIFT)
        exact_words = coefficients * 2.0 ** (shift + PRODUCT_SHIFT)
        words = np.rint((exact_words - skips) / stride_limit).astype(np.int64) * stride_limit + skips
        means = self.integer_means[sources].clip(-INT16_MAX, INT16_MAX)
        correction = (exact_words - words) @ means / 2**PRODUCT_SHIFT
        truncation = len(words) / 2 + (2 ** max(shift, 0) - 1) / 2  # the mean loss of the right shifts
        bias = round(plan.bias * 2.0**shift + correction + truncation)
        if abs(bias) + (np.abs(words) * UNIT_SCALE >> PRODUCT_SHIFT).sum() > VALUE_LIMIT:
            raise UnsupportedModelError(f"the sum of a unit with {len(words):,} connections could overflow 32 bits")
        return IntegerUnit(plan.activation, bias, max(shift, -31), int(sources[0]) if len(sources) else 0, words)
