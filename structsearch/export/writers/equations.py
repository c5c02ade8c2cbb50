"""The equations and weight tables, as plain text for a paper."""

import re

from structsearch.data.encoding import Feature
from structsearch.data.timeseries.spec import MIN_STEP_FRACTION, TimeSeriesSpec
from structsearch.export.assembled_equation import assemble_equation
from structsearch.export.codegen import (
    MAX_LINE_WIDTH,
    build_node_names,
    describe_inputs,
    describe_model,
    quote_text,
    wrap_paragraph,
)
from structsearch.export.formulas import ACTIVATION_FORMULAS, FEATURE_FORMULAS, build_clip_formula, translate_formula
from structsearch.export.ir import ExportModel, Layer

_FEATURE_NOTATION = (
    "[condition] is 1 where the condition holds and 0 elsewhere; log is the natural logarithm. Where an input is "
    "missing, or is a category that did not occur in training, its features are 0, except its missing-value indicator. "
    "A label that is not listed matches the only one that differs from it in letter case, character width or a "
    "final period, if there is one."
)
_SERIES_NOTATION = (
    "latest(x, T, s) is the last known value of x at or before the time T, and s if there is none. age(x, d) is how "
    "long before t the latest value at t - d was known, and d if there is none. smooth(x, h, s, w, D) is a mean m that "
    "starts at s at the first row's time. Each known value v of x comes a time d after the previous one, p, which is s "
    "at first. Unless d is 0, with a = 2^(-min(d, D) / h), "
    "m <- v + (m - s) * 2^(-d / h) - (p - s) * a + (v - p) * (1 - a) / log(a). "
    "If D is 0, instead w <- w * 2^(-d / h) + 1 and then m <- m + (v - m) / w."
)
_FEEDBACK_RULE = (
    "Where y is missing after its first measurement, at least {min_interval:g} after its last known value, its "
    "prediction counts as known from then on, clipped to within its feedback limit of the last measurement."
)
_ADDEND_PATTERN = re.compile(r'(?:"(?:[^"\\]|\\.)*"|.)+?(?= [-+] |$)')  # never ends inside quoted text
_DERIVED_FEATURE_FORMULAS = {
    "sin": "sin(2 * pi * {elapsed} / {span})",
    "cos": "cos(2 * pi * {elapsed} / {span})",
    "trend": "{elapsed}",
    "log": "log(1 + max({elapsed}, 0) / {span})",
    "settling": "1 - 2^(-max({elapsed}, 0) / {span})",
    "smooth": "smooth(x{n}, {span}, {start}, {weight}, {gap})",
    "lag": "latest(x{n}, t - {span}, {start})",
    "past": "latest(y{n}, t - {span}, {start})",
    "change": "latest(y{n}, t - {span}, {start}) - latest(y{n}, t - {delay}, {start})",
    "age": "age(y{n}, {span})",
}


def render(ir: ExportModel) -> list[bytes]:
    names = build_node_names(ir)
    lines = [
        *describe_model(ir),
        *_describe_assembled_equation(ir),
        *_format_section_title("Inputs"),
        *describe_inputs(ir, lambda index: f"x{index + 1} = "),
    ]
    lines += _describe_derived_features(ir, ir.series_spec) if ir.series_spec else []
    lines += [*_format_section_title("Features"), *wrap_paragraph(_FEATURE_NOTATION), ""]
    lines += [f"  {name} = {_format_feature(ir, feature)}" for name, feature in zip(names, ir.features, strict=False)]
    for number, layer in enumerate(ir.layers, 1):
        lines += _format_section_title("Output layer" if layer is ir.layers[-1] else f"Layer {number}")
        activation = translate_formula(ACTIVATION_FORMULAS[layer.activation], "z")
        lines += [f"unit = {activation}, where z is its bias plus the sum of weight * source down its column."]
        lines += _format_weight_table(layer, names)
    lines += [*_format_section_title("Prediction"), *_describe_prediction(ir, names[ir.layers[-1].start :]), ""]
    return ["\n".join(lines).encode()]


def _format_section_title(title: str) -> list[str]:
    return ["", title, "-" * len(title)]


def _describe_assembled_equation(ir: ExportModel) -> list[str]:
    assembled = assemble_equation(ir.model)
    if assembled is None:
        return []
    lines = _format_section_title("Equation")
    for equation in assembled.equations:
        lines.append("  ")
        for addend in _ADDEND_PATTERN.findall(equation):
            if len(lines[-1]) + len(addend) > MAX_LINE_WIDTH and lines[-1].strip():
                lines.append(" " * 5)
            lines[-1] += addend
    return [*lines, "", *assembled.notes]


def _format_addend(value: float) -> str:
    return f" {'-' if value < 0 else '+'} {abs(float(value))!r}" if value else ""


def _describe_derived_features(ir: ExportModel, spec: TimeSeriesSpec) -> list[str]:
    unit = ", in days since 1970-01-01" if spec.has_dates else ""
    lines = [
        *_format_section_title("Derived features of the time series"),
        f"t is {quote_text(spec.time_column)}{unit}.",
        *wrap_paragraph(_SERIES_NOTATION),
    ]
    if spec.uses_local_clock:
        lines += ["t is in UTC, except in sin and cos, where it is on the row's local clock."]
    if spec.reading_limits:
        lines += ["A sentinel code, a slipped decimal point or an isolated spike counts as not known."]
    if spec.series_id_index is not None:
        lines += [f"Each value of x{spec.series_id_index + 1} is a separate series."]
    if spec.horizon:
        lines += wrap_paragraph(_FEEDBACK_RULE.format(min_interval=MIN_STEP_FRACTION * spec.step))
        targets = ir.targets
        definitions = [f"[the class is {quote_text(label)}]" for label in targets.label_texts]
        definitions = definitions or list(map(quote_text, targets.output_names))
        for angle in targets.angles:
            for output, function in ((angle.sine_output, "sin"), (angle.cosine_output, "cos")):
                definitions[output] = f"{angle.radius!r} * {function}({definitions[output]} / {angle.radius!r})"
        for output, (definition, feedback_clip) in enumerate(zip(definitions, ir.feedback_clips, strict=True), 1):
            lines += [f"  y{output} = {definition}, with a feedback limit of {feedback_clip!r}"]
    lines.append("")
    for index, feature in enumerate(ir.derived_features, len(ir.inputs)):
        parameters = {
            "span": feature.span,
            "start": feature.initial_value,
            "weight": feature.initial_weight,
            "gap": feature.max_interval,
        }
        numbers = {name: repr(float(value)) for name, value in parameters.items()}
        elapsed = f"(t{_format_addend(-spec.start_time)})"
        formula = _DERIVED_FEATURE_FORMULAS[feature.kind].format(
            n=feature.source + 1, elapsed=elapsed, delay=spec.min_target_age, **numbers
        )
        lines.append(f"  x{index + 1} = {formula}    {quote_text(ir.column_names[index])}")
    return lines


def _format_feature(ir: ExportModel, feature: Feature) -> str:
    x = f"x{feature.column + 1}"
    scaled = f"({x}{_format_addend(-feature.center)}) / {float(feature.width)!r}"
    categories = ir.inputs[feature.column].categories if feature.kind == "level" else None
    if feature.kind == "gap":
        expression = f"[{x} is missing]"
    elif categories:
        expression = f"[{x} = {quote_text(categories[int(feature.center)])}]"
    else:
        expression = translate_formula(FEATURE_FORMULAS[feature.kind], scaled)
    return ("" if feature.scale == 1 else f"{float(feature.scale)!r} * ") + expression + _format_addend(feature.offset)


def _format_weight_table(layer: Layer, names: list[str]) -> list[str]:
    """Return a table with a row for each source and a column for each unit, split to fit the line width."""
    labels = ["source", "bias", *(names[source] for source in layer.sources)]
    units = zip(names[layer.start : layer.stop], layer.bias.tolist(), layer.weights.tolist(), strict=True)
    columns = [[name, *(repr(value) if value else "0" for value in (bias, *weights))] for name, bias, weights in units]
    cell_width = 2 + max(len(cell) for column in columns for cell in column)
    units_per_table = (MAX_LINE_WIDTH - 10) // cell_width
    lines = []
    for start in range(0, layer.unit_count, units_per_table):
        rows = zip(labels, *columns[start : start + units_per_table], strict=True)
        lines += ["", *(f"  {label:8}" + "".join(cell.rjust(cell_width) for cell in cells) for label, *cells in rows)]
    return lines


def _describe_prediction(ir: ExportModel, outputs: list[str]) -> list[str]:
    targets = ir.targets
    if not targets.classes:
        rows = zip(targets.centers, targets.scales, outputs, strict=True)
        formulas = [f"{float(scale)!r} * {output}{_format_addend(center)}" for center, scale, output in rows]
        for index, low, high in ir.clipped_targets:
            formulas[index] = build_clip_formula(formulas[index], low, high)
        for angle in targets.angles:
            value = f"{angle.radius!r} * atan2({formulas[angle.sine_output]}, {formulas[angle.cosine_output]})"
            formulas[angle.sine_output] = (
                f"mod({value}{_format_addend(-angle.start)}, {angle.period!r}){_format_addend(angle.start)}"
            )
        return [f"  {quote_text(name)} = {formula}" for name, formula in zip(targets.names, formulas, strict=False)]
    probabilities = [
        f"  P({quote_text(label)}) = exp({output}) / S"
        for label, output in zip(targets.label_texts, outputs, strict=True)
    ]
    total = " + ".join(f"exp({output})" for output in outputs)
    weights = f" times its weight, in the order below: {ir.decision_weights}" * bool(targets.decision_weights)
    return [
        f"{quote_text(targets.names[0])} is the class with the highest probability{weights}.",
        "",
        f"  S = {total}",
        *probabilities,
    ]
