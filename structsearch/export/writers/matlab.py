"""A function for MATLAB and Octave."""

import re
from string import Template

import numpy as np

from structsearch.data.schema import Column
from structsearch.errors import InputError
from structsearch.export.codegen import (
    describe_inputs,
    describe_model,
    describe_series,
    format_matrix_rows,
    indent_lines,
    make_identifier,
    quote_text,
    wrap_cells,
)
from structsearch.export.formulas import (
    ACTIVATION_FORMULAS,
    FEATURE_DESCRIPTIONS,
    FEATURE_FORMULAS,
    build_clip_formula,
    translate_formula,
)
from structsearch.export.ir import FEATURE_CONSTANT_NAMES, ExportModel
from structsearch.export.writers import matlab_inputs
from structsearch.export.writers.timeseries import matlab as matlab_series

_KEYWORDS = (*matlab_inputs.KEYWORDS, "do", "until")  # including Octave's
_DATE_FORMS = "a datetime, a datenum, or text such as 2024-05-31 08:00"

_FILE = Template("""\
function $results = $name(data)
$description

persistent net
if isempty(net)
    net = build_constants();
end
$prediction_statements
end

function outputs = compute_outputs(net, columns)
% The nodes are the features, and then each layer's units.
nodes = zeros(size(columns, 1), $node_count$type_argument);
$node_statements
outputs = double(nodes(:, $first_output:end));
$output_statements
end

function values = compute_features(columns, constants, transform)
raw = columns(:, constants(:, 1));
values = constants(:, 4).' .* transform((raw - constants(:, 2).') ./ constants(:, 3).') + constants(:, 5).';
missing = repmat(constants(:, 6).', size(raw, 1), 1);
values(isnan(raw)) = missing(isnan(raw));
end

function values = evaluate_layer(sources, constants, activation)
values = activation(constants(:, 1).' + sources * constants(:, 2:end).');
end

$input_functions
$angle_functions$series_functions
function net = build_constants()
$constants
end
""")

_ANGLE_FUNCTIONS = """
function values = decode_angles(net, outputs)
% A circular target has its sine in its own column, and its cosine after the columns of all targets.
values = outputs(:, 1:end - numel(net.angles));
for angle = net.angles
    radians = atan2(outputs(:, angle.sine), outputs(:, angle.cosine));
    values(:, angle.sine) = angle.start + mod(angle.radius * radians - angle.start, angle.period);
end
end

function columns = encode_angles(net, columns)
% The inverse of decode_angles. The targets are the last columns.
offset = size(columns, 2) - numel(net.centers) + numel(net.angles);
for angle = net.angles
    radians = columns(:, offset + angle.sine) / angle.radius;
    columns(:, offset + [angle.sine, angle.cosine]) = angle.radius * [sin(radians), cos(radians)];
end
end
"""

_UNSCALE_OUTPUTS = "outputs = net.centers + net.scales .* outputs;"
_SOFTMAX = "outputs = exp(outputs - max(outputs, [], 2));\noutputs = outputs ./ sum(outputs, 2);"
_SELECT_CLASS = (
    "[~, class_indices] = max(probabilities .* net.decision_weights, [], 2);\n"
    "prediction = reshape(net.classes(class_indices), [], 1);"
)


def render(ir: ExportModel) -> list[bytes]:
    _validate_function_name(ir.name)
    spec, classes = ir.series_spec, ir.targets.classes
    constants = [*_build_schema_constants(ir), *matlab_series.render_constants(ir), *_build_weight_tables(ir)]
    source = _FILE.substitute(
        results="[prediction, probabilities]" if classes else "prediction",
        name=ir.name,
        description=indent_lines(_build_description(ir), "% "),
        prediction_statements=_build_prediction_statements(ir),
        node_count=ir.node_count,
        type_argument=", 'single'" * ir.is_float32,
        node_statements="\n".join(_build_node_statements(ir)),
        first_output=ir.layers[-1].start + 1,
        output_statements=_SOFTMAX if classes else _build_restoring_statements(ir),
        input_functions=matlab_inputs.build_functions(bool(spec and spec.has_dates)),
        angle_functions=_ANGLE_FUNCTIONS if ir.targets.angles else "",
        series_functions=matlab_series.render_functions(ir) if spec else "",
        constants="\n".join(constants),
    )
    return [source.encode("ascii", "backslashreplace")]  # only comments can contain non-ASCII characters


def _build_prediction_statements(ir: ExportModel) -> str:
    columns = "read_columns(net, data)"
    if ir.targets.angles and ir.lagged_target_columns:
        columns = f"encode_angles(net, {columns})"
    outputs = f"{'compute_series_outputs' if ir.series_spec else 'compute_outputs'}(net, {columns})"
    if ir.targets.angles:
        outputs = f"decode_angles(net, {outputs})"
    return f"probabilities = {outputs};\n{_SELECT_CLASS}" if ir.targets.classes else f"prediction = {outputs};"


def _build_restoring_statements(ir: ExportModel) -> str:
    statements = [_UNSCALE_OUTPUTS]
    for index, low, high in ir.clipped_targets:
        column = f"outputs(:, {index + 1})"
        statements.append(f"{column} = {build_clip_formula(column, low, high)};")
    if ir.targets.angles and ir.lagged_target_columns:
        statements.append("outputs = encode_angles(net, decode_angles(net, outputs));  % projected onto the circle")
    return "\n".join(statements)


def _validate_function_name(name: str) -> None:
    """Refuse a file stem that is not an identifier, or that would shadow a function that the generated code calls."""
    code = " ".join(
        [
            _FILE.template,
            matlab_inputs.FUNCTIONS.template,
            _ANGLE_FUNCTIONS,
            _SOFTMAX,
            _SELECT_CLASS,
            *matlab_series.CODE_TEMPLATES,
            *ACTIVATION_FORMULAS.values(),
            *FEATURE_FORMULAS.values(),
        ]
    )
    variable_names = {"data", *re.findall(r"(\w+) = ", code)}
    function_names = set(re.findall(r"(?<![\w.$])(\w+)\(", code)) - variable_names
    valid_name = make_identifier(name)[: matlab_inputs.MAX_NAME_LENGTH]
    if valid_name in function_names or valid_name in _KEYWORDS:
        valid_name += "_model"
    if valid_name != name:
        raise InputError(f"MATLAB cannot call a file named {name}.m as a function. Name it {valid_name}.m.")


def _list_argument_columns(ir: ExportModel) -> list[Column]:
    time_columns = [Column(ir.series_spec.time_column)] if ir.series_spec else []
    return [*time_columns, *ir.inputs, *ir.lagged_target_columns]


def _build_description(ir: ExportModel) -> list[str]:
    targets, spec = ir.targets, ir.series_spec
    first_input_number = 2 if spec else 1
    lines = [
        *describe_model(ir),
        "",
        "DATA has a row for each case, in the original units. It is a table or a struct with these names, or",
        "a matrix or a cell array with these columns. A category is its label. NaN or [] is a missing value.",
        "A name that is not valid in MATLAB is also found as readtable and matlab.lang.makeValidName spell it.",
        *([f"  1. {quote_text(spec.time_column)}"] if spec else []),
        *describe_inputs(ir, lambda index: f"{index + first_input_number}. ", date_forms=_DATE_FORMS),
    ]
    lines += [
        f"  {number}. {quote_text(column.name)}"
        for number, column in enumerate(ir.lagged_target_columns, first_input_number + len(ir.inputs))
    ]
    if targets.classes:
        lines += ["", "PREDICTION is a cell array of classes. PROBABILITIES has a column for each of:"]
    else:
        lines += ["", "PREDICTION has a column for each of:"]
    lines += [f"  {line}" for line in wrap_cells(map(quote_text, targets.label_texts or targets.names))]
    return lines + describe_series(ir, _DATE_FORMS)


def _build_schema_constants(ir: ExportModel) -> list[str]:
    targets, lines = ir.targets, matlab_inputs.build_constants(_list_argument_columns(ir))
    if targets.classes:
        lines += [f"net.decision_weights = {ir.decision_weights}; % the highest probability times weight is predicted"]
        return [*lines, f"net.classes = {matlab_inputs.format_texts(targets.label_texts)};"]
    lines += [
        f"net.angles({number}) = struct('sine', {angle.sine_output + 1}, 'cosine', {angle.cosine_output + 1}, "
        f"'start', {angle.start!r}, 'period', {angle.period!r}, 'radius', {angle.radius!r});"
        for number, angle in enumerate(targets.angles, 1)
    ]
    centers, scales = list(map(float, targets.centers)), list(map(float, targets.scales))
    return [*lines, f"net.centers = {centers};", f"net.scales = {scales};"]


def _format_function_handle(formula: str) -> str:
    return "@(x) " + translate_formula(formula, translate_operator=lambda operator: "." + operator)


def _build_node_statements(ir: ExportModel) -> list[str]:
    lines = []
    for number, group in enumerate(ir.feature_groups, 1):
        nodes = f"nodes(:, {group.start + 1}:{group.stop})"
        transform = _format_function_handle(FEATURE_FORMULAS[group.kind])
        lines.append(f"{nodes} = compute_features(columns, net.features{{{number}}}, {transform});")
    for number, layer in enumerate(ir.layers, 1):
        ranges = ", ".join(f"{start + 1}:{stop}" for start, stop in layer.source_ranges)
        sources = f"nodes(:, {ranges if len(layer.source_ranges) == 1 else f'[{ranges}]'})"
        nodes = f"nodes(:, {layer.start + 1}:{layer.stop})"
        activation = _format_function_handle(ACTIVATION_FORMULAS[layer.activation])
        lines.append(f"{nodes} = evaluate_layer({sources}, net.layers{{{number}}}, {activation});")
    return lines


def _build_weight_tables(ir: ExportModel) -> list[str]:
    lines = []
    for number, group in enumerate(ir.feature_groups, 1):
        rows = zip(group.input_indices, format_matrix_rows(group.constants, " "), strict=True)
        lines += ["", f"% {FEATURE_DESCRIPTIONS[group.kind]}: column, {', '.join(FEATURE_CONSTANT_NAMES)}."]
        lines += [f"net.features{{{number}}} = [", *(f"    {index + 1:3} {' '.join(row)}" for index, row in rows), "];"]
    for number, layer in enumerate(ir.layers, 1):
        matrix = np.column_stack([layer.bias, layer.weights])
        unit_rows = (" ...\n      ".join(row) for row in format_matrix_rows(matrix, " "))
        opening, closing = ("single([", "]);") if ir.is_float32 else ("[", "];")
        lines += ["", f"% A row for each {layer.activation} unit: its bias, then its weights."]
        lines += [f"net.layers{{{number}}} = {opening}", indent_lines(unit_rows), closing]
    return lines
