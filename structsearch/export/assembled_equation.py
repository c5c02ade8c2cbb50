"""A small network as one equation in the user's names and units, with the fewest digits that keep its accuracy.

The scaling of the inputs and of the targets is folded into the coefficients. A unit that is read once is written where
it is read; a unit that is read more often gets a name. Each sum's constant absorbs the mean effect of rounding its
coefficients, so an input such as 1e7 ± 20 needs no more digits than any other.
"""

import keyword
import math
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.encoding import Feature
from structsearch.data.schema import Column
from structsearch.export.codegen import quote_text
from structsearch.export.formulas import ACTIVATION_FORMULAS, build_clip_formula, translate_formula
from structsearch.export.ir import ExportModel
from structsearch.export.sample_rows import estimate_errors, get_typical_rows
from structsearch.metrics import expand_binary_probabilities
from structsearch.model.model import Model
from structsearch.network.activations import ACTIVATIONS

MAX_WEIGHTS = 1000
DIGIT_COUNTS = range(2, 13)
MAX_DEVIATION = 0.01  # in standard deviations of the target, or in probability
MAX_DEVIATION_TO_ERROR = 0.1  # the maximum deviation, as a fraction of the model's own RMS error
MIN_MISSING_FRACTION = 0.1  # of the training rows; a rarer missing value is left out of the equation
CANCELLATION_TOLERANCE = 1e-9  # a sum this much smaller than its addends is a rounding error
_RESERVED_NAME = re.compile(r"[hz]\d+|P|abs|atan2|clip|exp|log|max|min|mod|sign|slog|tanh")
_NOTATION = {
    "clip(": "clip(x, a, b) is min(max(x, a), b).",
    "slog(": "slog(x) is sign(x) * log(1 + abs(x)), with the natural logarithm.",
    "[": "[condition] is 1 where the condition holds and 0 elsewhere.",
}


class AssembledEquation(NamedTuple):
    """Plain text that holds user text, so a page must escape it."""

    equations: list[str]  # one for each target or class, then one for each named unit
    notes: list[str]  # the units of measurement, the notation and the rounding error
    max_deviation: float  # from the unrounded network, in the targets' units or in probability


class _Term(NamedTuple):
    text: str
    values: FloatArray  # on the sample rows


@dataclass(frozen=True)
class _Sum:
    constant: float
    terms: tuple[tuple[float, _Term], ...] = ()


def assemble_equation(model: Model, max_weights: int = MAX_WEIGHTS) -> AssembledEquation | None:
    """Return the equation of `model`, or None if it has more than `max_weights` weights."""
    if model.weights > max_weights:
        return None
    ir = ExportModel(model, "")
    typical_rows = get_typical_rows(ir)
    optional_columns = _find_optional_columns(ir)
    fill_values = _get_fill_values(ir, typical_rows)
    fill_values[optional_columns] = np.nan
    x = np.where(np.isnan(typical_rows), fill_values, typical_rows)
    outputs, targets = model.predictor.predict(x), ir.targets
    scales = np.array(targets.scales or [1.0])
    expected = expand_binary_probabilities(outputs) if targets.classes else targets.centers + scales * outputs
    tolerance = min(MAX_DEVIATION, MAX_DEVIATION_TO_ERROR * estimate_errors(model, x).min())
    for digit_count in DIGIT_COUNTS:
        assembler = _Assembler(ir, x, digit_count)
        equations, results = assembler.build_equations()
        deviations = np.abs(results - expected).max(0)
        if (deviations <= tolerance * scales).all():
            break
    if targets.classes:
        deviation_text = f"{deviations.max():.2g} in probability"
    else:
        pairs = zip(targets.names, deviations, strict=False)
        deviation_text = ", ".join(f"{deviation:.2g} in {_format_name(name)}" for name, deviation in pairs)
    columns = [ir.inputs[index] for index in model.predictor.encoding.columns if index < len(ir.inputs)]
    notes = [
        f"{_format_name(column.name)} is in {'days since 1970-01-01' if column.is_date else _escape(column.unit)}."
        for column in columns
        if column.unit or column.is_date
    ]
    notes += [note for marker, note in _NOTATION.items() if any(marker in equation for equation in equations)]
    notes += [
        f"The coefficients have {digit_count} significant digits. The rounding error is at most {deviation_text}, "
        f"on {len(x):,} {'typical rows' if model.support else 'random rows'}.",
        *(_describe_optional_input(ir.inputs[index]) for index in optional_columns),
        f"The equation is for rows without {'other ' * bool(optional_columns)}missing values.",
    ]
    return AssembledEquation(equations, notes, float(deviations.max()))


def _find_optional_columns(ir: ExportModel) -> list[int]:
    """Return the inputs that were missing in so many training rows that the equation must cover such rows."""
    features = ir.model.predictor.encoding.features
    indicators = (feature for feature in features if feature.kind == "gap" and feature.column < len(ir.inputs))
    return [feature.column for feature in indicators if -feature.offset >= MIN_MISSING_FRACTION]


def _describe_optional_input(column: Column) -> str:
    codes = "".join(f" or {_format_number(code)}" for code in column.sentinels)
    return f"Where {_format_name(column.name)} is missing (empty{codes}), each product that reads its value is 0."


def _get_fill_values(ir: ExportModel, x: FloatArray) -> FloatArray:
    derived_values = np.fmin.reduce(x[:, len(ir.inputs) :])
    return np.append(ir.example_row, np.nan_to_num(derived_values))


def _escape(text: str) -> str:
    return quote_text(text)[1:-1]


def _format_name(name: str) -> str:
    is_plain = name.isidentifier() and not keyword.iskeyword(name) and not _RESERVED_NAME.fullmatch(name)
    return name if is_plain else quote_text(name)


def _format_number(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def _combine_sums(constant: float, weighted_sums: list[tuple[float, _Sum]]) -> _Sum:
    """Return constant + Σ weight · sum, with equal terms collected."""
    terms: dict[str, tuple[float, _Term]] = {}
    for weight, addend in weighted_sums:
        constant += weight * addend.constant
        for coefficient, term in addend.terms:
            previous = terms.get(term.text, (0.0,))[0]
            terms[term.text] = previous + weight * coefficient, term
            if abs(terms[term.text][0]) < CANCELLATION_TOLERANCE * abs(previous):
                del terms[term.text]
    return _Sum(constant, tuple(terms.values()))


def _expand_square(base: _Sum) -> _Sum:
    """Return base² multiplied out, so that a response surface reads as a polynomial."""
    terms = sorted(base.terms, key=lambda pair: pair[1].text)
    products = tuple(
        (left_factor * right_factor, _Term(f"{left.text} * {right.text}", left.values * right.values))
        for index, (left_factor, left) in enumerate(terms)
        for right_factor, right in (terms[index], *2 * terms[index + 1 :])
    )
    return _combine_sums(-(base.constant**2), [(2 * base.constant, base), (1.0, _Sum(0.0, products))])


class _Assembler:
    """Builds each expression's text together with its values, so that the error is that of the printed digits."""

    def __init__(self, ir: ExportModel, x: FloatArray, digit_count: int) -> None:
        self.ir, self.x, self.digit_count = ir, x, digit_count
        self.column_names = list(map(_format_name, ir.model.get_column_names()))
        self.definitions: list[str] = []
        self.optional_columns = _find_optional_columns(ir)
        self.has_squares = any(layer.activation == "square" for layer in ir.layers)

    def build_equations(self) -> tuple[list[str], FloatArray]:
        """Return the equations, and the unscaled outputs or the probabilities that they give, (rows, outputs)."""
        outputs = self._build_output_sums()
        equations, results = self._format_classes(outputs) if self.ir.targets.classes else self._format_targets(outputs)
        return [*equations, *self.definitions], results

    def _round_relative(self, value: float, magnitude: float) -> float:
        """Round `value` to the decimal position of the last significant digit of `magnitude`."""
        return round(float(value), self.digit_count - 1 - math.floor(math.log10(abs(magnitude) or 1.0)))

    def _round_sum(self, exact: _Sum, scale: float = 1.0) -> _Term:
        """Return `exact` with rounded numbers. `scale` is the magnitude of its variation."""
        constant, values, addends = exact.constant, np.zeros(len(self.x)), []
        for coefficient, term in (pair for pair in exact.terms if pair[0]):
            rounded = self._round_relative(coefficient, coefficient)
            constant += (coefficient - rounded) * float(term.values.mean())
            values += rounded * term.values
            factor = "" if abs(rounded) == 1 else f"{_format_number(abs(rounded))} * "
            addends.append(f" {'-' if rounded < 0 else '+'} {factor}{term.text}")
        constant = self._round_relative(constant, scale / 2)
        return _Term(_format_number(constant) + "".join(addends), values + constant)

    def _build_feature_sum(self, feature: Feature) -> _Sum:
        """Where its input is missing, a feature is 0, except for the indicator of that."""
        present_sum = self._build_present_sum(feature)
        if feature.column not in self.optional_columns:
            return present_sum
        indicator = _Term(
            f"[{self.column_names[feature.column]} is missing]", 1.0 * np.isnan(self.x[:, feature.column])
        )
        terms = [(factor, term._replace(values=np.nan_to_num(term.values))) for factor, term in present_sum.terms]
        change = feature.scale if feature.kind == "gap" else -present_sum.constant
        return _Sum(present_sum.constant, (*terms, (change, indicator)))

    def _build_present_sum(self, feature: Feature) -> _Sum:
        name, values = self.column_names[feature.column], self.x[:, feature.column]
        center, slope = self._round_relative(feature.center, feature.width / 10), feature.scale / feature.width
        match feature.kind:
            case "linear" if center and self.has_squares:  # the powers of an uncentered input would cancel
                term = _Term(f"({name} {'+' if center < 0 else '-'} {_format_number(abs(center))})", values - center)
                return _Sum(feature.offset + slope * (center - feature.center), ((slope, term),))
            case "linear":
                return _Sum(feature.offset - slope * feature.center, ((slope, _Term(name, values)),))
            case "ramp":
                end = self._round_relative(feature.center + feature.width, feature.width / 10)
                slope = feature.scale / (end - center)
                term = _Term(f"clip({name}, {_format_number(center)}, {_format_number(end)})", values.clip(center, end))
                return _Sum(feature.offset - slope * center, ((slope, term),))
            case "log":
                width = self._round_relative(feature.width, feature.width)
                shifted = f"({name} {'+' if center < 0 else '-'} {_format_number(abs(center))})" if center else name
                scaled = (values - center) / width
                magnitudes = np.log1p(np.abs(scaled))
                term = _Term(f"slog({shifted} / {_format_number(width)})", np.copysign(magnitudes, scaled))
            case "level":
                label = (self.ir.inputs[feature.column].categories or ())[int(feature.center)]
                term = _Term(f"[{name} = {quote_text(label)}]", 1.0 * (values == feature.center))
            case _:  # a missing-value indicator
                return _Sum(feature.offset)
        return _Sum(feature.offset, ((feature.scale, term),))

    def _define_name(self, term: _Term) -> _Term:
        name = f"h{len(self.definitions) + 1}"
        self.definitions.append(f"{name} = {term.text}")
        return _Term(name, term.values)

    def _apply_activation(self, activation: str, preactivation: _Sum, is_shared: bool) -> _Sum:
        if activation == "linear" and not (is_shared and len(preactivation.terms) > 1):
            return preactivation
        if activation == "square" and len(preactivation.terms) <= 2:
            return _expand_square(preactivation)
        argument, formula = self._round_sum(preactivation), ACTIVATION_FORMULAS[activation]
        if len(re.findall(r"\bx\b", formula)) > 1:
            argument = self._define_name(argument)
        elif "* x" in formula:
            argument = argument._replace(text=f"({argument.text})")
        values = argument.values.copy()
        ACTIVATIONS[activation].apply(values)
        text = translate_formula(formula, argument.text)
        if is_shared:
            return _Sum(0.0, ((1.0, self._define_name(_Term(text, values))),))
        return _Sum(0.0, ((1.0, _Term(text if re.match(r"\w+\(", formula) else f"({text})", values)),))

    def _build_output_sums(self) -> list[_Sum]:
        predictor = self.ir.model.predictor
        read_counts = np.zeros(predictor.network.block_starts[-1], int)
        for block in predictor.network.blocks:
            read_counts[block.sources] += np.count_nonzero(block.weights, axis=0)
        nodes = list(map(self._build_feature_sum, predictor.encoding.features))
        for block in predictor.network.blocks:
            for weights, bias in zip(block.weights.tolist(), block.bias.tolist(), strict=True):
                pairs = zip(weights, block.sources, strict=True)
                preactivation = _combine_sums(bias, [(weight, nodes[source]) for weight, source in pairs if weight])
                nodes.append(self._apply_activation(block.activation, preactivation, read_counts[len(nodes)] > 1))
        return nodes[-predictor.network.output_count :]

    def _format_targets(self, outputs: list[_Sum]) -> tuple[list[str], FloatArray]:
        targets = self.ir.targets
        terms = [
            self._round_sum(_combine_sums(center, [(scale, output)]), scale)
            for center, scale, output in zip(targets.centers, targets.scales, outputs, strict=True)
        ]
        texts = [term.text for term in terms]
        for index, low, high in self.ir.clipped_targets:
            texts[index] = build_clip_formula(texts[index], low, high)
        for angle in targets.angles:
            value = f"{angle.radius!r} * atan2({texts[angle.sine_output]}, {texts[angle.cosine_output]})"
            start, period = _format_number(angle.start), _format_number(angle.period)
            texts[angle.sine_output] = f"{start} + mod({_format_number(-angle.start)} + {value}, {period})"
        equations = [f"{_format_name(name)} = {text}" for name, text in zip(targets.names, texts, strict=False)]
        return equations, np.column_stack([term.values for term in terms])

    def _format_classes(self, outputs: list[_Sum]) -> tuple[list[str], FloatArray]:
        targets, logits = self.ir.targets, list(map(self._round_sum, outputs))
        events = [f"P({_format_name(targets.names[0])} = {quote_text(label)})" for label in targets.label_texts]
        values = np.column_stack([logit.values for logit in logits])
        if len(logits) == 1:
            equations = [f"{events[1]} = 1 / (1 + exp(-({logits[0].text})))"]
            values = np.pad(values, ((0, 0), (1, 0)))
        else:
            total = " + ".join(f"exp(z{number})" for number in range(1, len(logits) + 1))
            equations = [f"{event} = exp(z{number}) / ({total})" for number, event in enumerate(events, 1)]
            equations += [f"z{number} = {logit.text}" for number, logit in enumerate(logits, 1)]
        exponentials = np.exp(values - values.max(1, keepdims=True))
        return equations, exponentials / exponentials.sum(1, keepdims=True)
