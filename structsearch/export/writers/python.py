"""A Python module that needs only NumPy."""

from string import Template

import numpy as np

from structsearch.export.codegen import (
    describe_inputs,
    describe_model,
    describe_series,
    format_matrix_rows,
    indent_lines,
    quote_text,
    wrap_cells,
)
from structsearch.export.formulas import ACTIVATION_FORMULAS, FEATURE_DESCRIPTIONS, FEATURE_FORMULAS, translate_formula
from structsearch.export.ir import FEATURE_CONSTANT_NAMES, ExportModel
from structsearch.export.labels import get_all_character_folds
from structsearch.export.writers.timeseries import python as python_series
from structsearch.io.label_normalization import PADDING_CHARACTERS
from structsearch.io.tokens import MACHINE_MISSING_TOKENS, fold_to_ascii

_NUMPY_FUNCTION_NAMES = {"max": "maximum", "min": "minimum"}

_MODULE = Template('''\
"""A trained network that needs only NumPy. Call predict(columns) with values in their original units."""

$description

import unicodedata

import numpy as np

$schema_constants


$public_functions


def _compute_outputs(inputs):
    """Return the results, (rows, outputs), computed in batches of 1000 rows."""
    outputs = np.empty((len(inputs), $output_count))
    for start in range(0, len(inputs), 1000):
        outputs[start : start + 1000] = _evaluate_network(inputs[start : start + 1000])
    $output_statements


def _evaluate_network(inputs):
    """The nodes are the features, and then each layer's units."""
    nodes = np.empty((len(inputs), $node_count), np.$dtype)
$node_statements
    return nodes[:, -$output_count:]


def _compute_features(inputs, table, transform=lambda x: x):
    column, center, width, gain, offset, missing = table.T
    values = inputs[:, column.astype(int)]
    return np.where(np.isnan(values), missing, gain * transform((values - center) / width) + offset)


def _evaluate_layer(sources, table, activation=lambda x: x):
    return activation(table[:, 0] + sources @ table[:, 1:].T)


def _read_columns(columns, categories):
    """Return the columns in `categories` as numbers. A missing value, a sentinel or an unknown category is NaN."""
    arrays = [_read_column(name, columns[name], labels) for name, labels in categories.items()]
    return np.column_stack(np.broadcast_arrays(*arrays))


def _read_column(name, values, labels):
    if labels:
        return _read_category_codes(values, labels)
    numbers = _read_date_input(values) if name in DATE_INPUTS else _read_numbers(values)
    return np.where(np.isin(numbers, SENTINELS[name]), np.nan, numbers) if name in SENTINELS else numbers


def _read_date_input(values):
    """Return days since 1970-01-01 on the local clock, from dates or from text such as 2024-05-31 08:00."""
    cells = values.ravel() if isinstance(values, np.ndarray) else np.asarray(values, object).ravel()
    texts = [text[:10] + text[10:].rstrip("Z").split("+")[0].split("-")[0] for text in map(_normalize_label, cells)]
    return (np.array(texts, "datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _read_numbers(values):
    try:
        return np.asarray(values, float).ravel()
    except (TypeError, ValueError):
        return np.array([float(_normalize_label(value) or "nan") for value in np.asarray(values, object).ravel()])


def _read_category_codes(values, labels):
    """A label matches exactly, or else the only category that differs in case, character width or a final period."""
    codes, folded_codes = {}, {"": np.nan}
    for code, label in enumerate(map(_normalize_label, labels)):
        key = _fold_label(label)
        codes[label], folded_codes[key] = code, np.nan if key in folded_codes else code
    texts = map(_normalize_label, np.asarray(values, object).ravel())
    return np.array([codes[t] if t in codes else folded_codes.get(_fold_label(t), np.nan) for t in texts], float)


def _fold_label(label):
    folded = label.translate(ASCII_EQUIVALENTS).casefold()
    return folded[:-1] if folded.endswith(".") else folded


def _normalize_label(value):
    """Return the canonical label: 1, 1.0 and " 1" are the same category. A missing value is the empty string."""
    text = "" if value is None else unicodedata.normalize("NFC", str(value).strip(PADDING))
    digits, _, decimals = text.partition(".")
    if decimals and not decimals.strip("0") and digits.removeprefix("-").isdecimal() and str(int(digits)) == digits:
        return digits
    return "" if text in MISSING_LABELS else {"true": "True", "false": "False"}.get(text.lower(), text)


def _parse_table(row_count, text, dtype=float):
    return np.array(text.split(), dtype).reshape(row_count, -1)


$text_constants

$tables
''')

_REGRESSION = Template('''\
def predict(columns):
    """$returns, from a mapping of input name to values, such as a DataFrame."""
    return $outputs$column_index''')

_CLASSIFICATION = Template('''\
def predict(columns):
    """The predicted class of each row, from a mapping of input name to values, such as a DataFrame."""
    return np.array(CLASSES$dtype)[(predict_proba(columns) * DECISION_WEIGHTS).argmax(axis=1)]


def predict_proba(columns):
    """Each class's probability, (rows, classes), in the order of CLASSES."""
    return $outputs''')

_ANGLE_FUNCTIONS = '''


def _decode_angles(outputs):
    """A circular target has its sine in its own column, and its cosine after the columns of all targets."""
    values = outputs[:, : len(TARGETS)].copy()
    for sine, cosine, start, period in ANGLES:
        turns = np.arctan2(outputs[:, sine], outputs[:, cosine]) / (2 * np.pi)
        values[:, sine] = start + (period * turns - start) % period
    return values


def _encode_angles(values):
    outputs = np.pad(values, ((0, 0), (0, len(ANGLES))))
    for sine, cosine, _, period in ANGLES:
        radius = period / (2 * np.pi)
        outputs[:, sine] = radius * np.sin(values[:, sine] / radius)
        outputs[:, cosine] = radius * np.cos(values[:, sine] / radius)
    return outputs'''

_SOFTMAX = """exponentials = np.exp(outputs - outputs.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)"""


def render(ir: ExportModel) -> list[bytes]:
    description = [*describe_model(ir), "", "Inputs, as seen in training:"]
    description += describe_inputs(ir, date_forms="datetime64, datetime or text such as 2024-05-31")
    description += describe_series(ir, "a date: datetime64, datetime or text such as 2024-05-31 08:00")
    source = _MODULE.substitute(
        description=indent_lines(description, "# "),
        schema_constants="\n".join(_build_schema_constants(ir)),
        public_functions=_render_public_functions(ir) + (python_series.render_functions(ir) if ir.series_spec else ""),
        output_statements=_SOFTMAX if ir.targets.classes else _build_restoring_statements(ir),
        text_constants=_build_text_constants(),
        output_count=ir.layers[-1].unit_count,
        node_count=ir.node_count,
        dtype="float32" if ir.is_float32 else "float64",
        node_statements=indent_lines(_build_node_statements(ir)),
        tables="\n\n".join([*python_series.render_constants(ir), *_build_weight_tables(ir)]),
    )
    return [source.encode()]


def _build_restoring_statements(ir: ExportModel) -> str:
    statements = ["outputs = CENTERS + SCALES * outputs"]
    statements += [
        f"outputs[:, {index}] = np.clip(outputs[:, {index}], {low!r}, {high!r})"
        for index, low, high in ir.clipped_targets
    ]
    projected_outputs = "_encode_angles(_decode_angles(outputs))  # projected onto the circle"
    return "\n    ".join([*statements, f"return {projected_outputs if ir.targets.angles else 'outputs'}"])


def _build_text_constants() -> str:
    characters = [character for character in get_all_character_folds() if fold_to_ascii(character) != character]
    items = wrap_cells(f"0x{ord(character):04X}: {quote_text(fold_to_ascii(character))}" for character in characters)
    return "\n".join(
        [
            f"PADDING = {PADDING_CHARACTERS!a}",
            f"MISSING_LABELS = {_format_text_list(MACHINE_MISSING_TOKENS)}",
            f"ASCII_EQUIVALENTS = {{  # of full-width and typographic characters\n{indent_lines(items)}\n}}",
        ]
    )


def _format_text_list(texts: tuple[str, ...], indent: str = "") -> str:
    lines = wrap_cells(map(quote_text, texts))
    return f"[{lines[0]}]" if len(lines) == 1 else f"[\n{indent_lines(lines, indent + '    ')}\n{indent}]"


def _build_schema_constants(ir: ExportModel) -> list[str]:
    targets = ir.targets
    lines = ["INPUTS = {  # the labels of a categorical input; None for a numeric input"]
    for column in ir.inputs:
        labels_text = _format_text_list(column.categories, "    ") if column.categories else "None"
        lines.append(f"    {quote_text(column.name)}: {labels_text},")
    lines += ["}", f"TARGETS = {_format_text_list(targets.names)}"]
    sentinels = ", ".join(
        f"{quote_text(column.name)}: {list(map(float, column.sentinels))}" for column in ir.inputs if column.sentinels
    )
    lines += [f"SENTINELS = {{{sentinels}}}  # numbers that are read as missing values"]
    lines += [f"DATE_INPUTS = [{', '.join(quote_text(column.name) for column in ir.inputs if column.is_date)}]"]
    if targets.classes:
        labels = targets.labels.tolist()
        lines += [f"DECISION_WEIGHTS = {ir.decision_weights}  # the highest probability times weight is predicted"]
        return [*lines, f"CLASSES = {_format_text_list(tuple(labels)) if targets.label_type == 'text' else labels}"]
    if targets.angles:
        lines += [f"ANGLES = {list(map(tuple, targets.angles))}  # sine output, cosine output, start and period"]
    centers, scales = list(map(float, targets.centers)), list(map(float, targets.scales))
    return [*lines, f"CENTERS = np.array({centers})", f"SCALES = np.array({scales})"]


def _render_public_functions(ir: ExportModel) -> str:
    outputs = (
        "_compute_series_outputs(columns)" if ir.series_spec else "_compute_outputs(_read_columns(columns, INPUTS))"
    )
    if ir.targets.classes:
        return _CLASSIFICATION.substitute(outputs=outputs, dtype=", object" * (ir.targets.label_type == "text"))
    has_angles, has_single_target = bool(ir.targets.angles), len(ir.targets.names) == 1
    predict_function = _REGRESSION.substitute(
        outputs=f"_decode_angles({outputs})" if has_angles else outputs,
        returns="A prediction for each row" if has_single_target else "The predictions, (rows, targets)",
        column_index="[:, 0]" * has_single_target,
    )
    return predict_function + _ANGLE_FUNCTIONS * has_angles


def _format_function_argument(formula: str) -> str:
    """Return `formula` as a trailing lambda argument. The identity is the default, and is omitted."""
    body = translate_formula(formula, translate_function=lambda name: f"np.{_NUMPY_FUNCTION_NAMES.get(name, name)}")
    return "" if formula == "x" else f", lambda x: {body}"


def _build_node_statements(ir: ExportModel) -> list[str]:
    lines = []
    for number, group in enumerate(ir.feature_groups, 1):
        transform = _format_function_argument(FEATURE_FORMULAS[group.kind])
        lines.append(f"nodes[:, {group.start}:{group.stop}] = _compute_features(inputs, FEATURES_{number}{transform})")
    for number, layer in enumerate(ir.layers, 1):
        ranges = ", ".join(f"{start}:{stop}" for start, stop in layer.source_ranges)
        sources = f"nodes[:, {ranges if len(layer.source_ranges) == 1 else f'np.r_[{ranges}]'}]"
        activation = _format_function_argument(ACTIVATION_FORMULAS[layer.activation])
        lines.append(f"nodes[:, {layer.start}:{layer.stop}] = _evaluate_layer({sources}, LAYER_{number}{activation})")
    return lines


def _format_table(name: str, comment: str, rows: list[list[str]], dtype_argument: str = "") -> str:
    lines = [("  " if index else "") + line for row in rows for index, line in enumerate(row)]
    return f'# {comment}\n{name} = _parse_table({len(rows)}, """\n{indent_lines(lines)}\n"""{dtype_argument})'


def _build_weight_tables(ir: ExportModel) -> list[str]:
    tables = []
    for number, group in enumerate(ir.feature_groups, 1):
        constants = format_matrix_rows(group.constants, " ")
        rows = [[f"{index:3} " + " ".join(row)] for index, row in zip(group.input_indices, constants, strict=True)]
        comment = f"{FEATURE_DESCRIPTIONS[group.kind]}: input, {', '.join(FEATURE_CONSTANT_NAMES)}."
        tables.append(_format_table(f"FEATURES_{number}", comment, rows))
    for number, layer in enumerate(ir.layers, 1):
        rows = format_matrix_rows(np.column_stack([layer.bias, layer.weights]), " ")
        comment = f"A row for each {layer.activation} unit: its bias, then its weights."
        tables.append(_format_table(f"LAYER_{number}", comment, rows, ", np.float32" * ir.is_float32))
    return tables
