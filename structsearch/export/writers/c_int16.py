"""C99 for an IntegerProgram: no floating point, no libm and no allocation. It is also correct where int has 16 bits."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from string import Template
from typing import NamedTuple

import numpy as np

from structsearch.export.codegen import describe_inputs, describe_model, indent_lines, make_identifier, wrap_cells
from structsearch.export.fixed_point.program import INDICATOR_SCALE, TABLES, IntegerProgram
from structsearch.export.footprint import Footprint
from structsearch.export.ir import ExportModel
from structsearch.export.writers import c_int16_functions as functions
from structsearch.export.writers.c_header import describe_outputs, render_header
from structsearch.export.writers.c_text import CFunction, format_block_comment

PLATFORM = "on an 8-bit AVR"
# The bytes of code that avr-gcc -Os generates for each part, with its library routines. They are rounded upwards.
BASE_CODE_BYTES = 640
FEATURE_LOOP_BYTES = {"linear": 150, "ramp": 220, "log": 150, "level": 80, "gap": 80}
CATEGORY_CHECK_BYTES, SENTINEL_CHECK_BYTES, SKIP_BYTES = 50, 32, 80
STACK_FRAME_BYTES = 64
DECISION_WEIGHT_SCALE = 32767

_SOURCE = Template("""\
$description
#include <stdint.h>

#ifdef __AVR__ /* constants would otherwise be copied to RAM */
#include <avr/pgmspace.h>
#define FLASH PROGMEM
#define LOAD(variable, constant) memcpy_P(&(variable), &(constant), sizeof(variable))
#define READ_WORD(constant) pgm_read_word(&(constant))
#else
#define FLASH
#define LOAD(variable, constant) ((variable) = (constant))
#define READ_WORD(constant) (constant)
#endif

#define MISSING INT32_MIN
#define VALUE_LIMIT INT32_C(0x3FFFFFFF) /* of inputs and sums, so that the difference of two cannot overflow */

enum { FEATURES = $feature_count, NODES = $node_count, OUTPUTS = $output_count, SKIP_MASK = $skip_mask };
enum { $activations };
typedef char right_shift_must_keep_the_sign[-1 >> 1 == -1 ? 1 : -1];

$tables

$helpers

/* Returns one input. A sentinel, or an invalid category code, is a missing value. */
static int32_t read_input(const int32_t *inputs, unsigned index)
{
    const int32_t value = inputs[index];

$input_checks
    return value == MISSING ? MISSING : clamp(value, -VALUE_LIMIT, VALUE_LIMIT);
}

static void encode_features(const int32_t *inputs, int16_t *node)
{
$encoding
}

/* The nodes are the features and then the hidden units, each with its own scale. No values of them overflow a sum. */
static void evaluate_units(int16_t *node, int32_t *outputs)
{
    const int16_t *word = weights;

    for (unsigned k = 0; k < NODES - FEATURES + OUTPUTS; k++) {
        struct unit unit;
        LOAD(unit, units[k]);
        int32_t sum = unit.bias;
        unsigned source = unit.first_source;

        for (const int16_t *end = word + unit.weight_count; word < end; word++) {
            const int16_t weight = (int16_t)READ_WORD(*word);
            sum += (int32_t)weight * node[source] >> 8;
            source += 1 + ((unsigned)weight & SKIP_MASK);
        }
        for (; unit.shift < 0; unit.shift++)
            sum = clamp(2 * sum, -VALUE_LIMIT, VALUE_LIMIT);
        sum >>= unit.shift;
$activation_statements
        if (FEATURES + k < NODES)
            node[FEATURES + k] = saturate(sum);
        else
            outputs[FEATURES + k - NODES] = sum;
    }
}

$functions
""")

_FEATURE_LOOP = Template("""\
    for (unsigned k = 0; k < $count; k++) {
        struct $name f;
        LOAD(f, ${name}s[k]);
        const int32_t x = read_input(inputs, f.input);
        *node++ = $expression;
    }""")

_FEATURE_CODE = {  # the fields after `input`, and the node's value
    "linear": (("origin", "missing", "shift"), "saturate((x - f.origin) >> f.shift)"),
    "ramp": (("origin", "width", "missing", "shift"), "(int16_t)clamp((x - f.origin) >> f.shift, 0, f.width)"),
    "log": (("origin", "width", "missing"), "compute_signed_log(x - f.origin, (uint32_t)f.width)"),
    "level": (("origin", "missing"), f"x == f.origin ? {INDICATOR_SCALE} : 0"),
    "gap": (("missing",), "0"),
}

_PREDICT_BODY = """\
    int16_t node[NODES];

    encode_features(inputs, node);
    evaluate_units(node, outputs);
"""

_RESTORE_TARGETS = """\
    for (unsigned k = 0; k < OUTPUTS; k++) {
        struct output_range range;
        LOAD(range, output_ranges[k]);
        outputs[k] = clamp(outputs[k], range.low, range.high) + range.offset;
    }"""

_CLASS_INDEX_BODY = """\
    int best_class = 0;
    uint32_t best_score = 0;

    for (int k = 0; k < OUTPUTS; k++) {
        const uint32_t score = (uint32_t)outputs[k] * READ_WORD(decision_weights[k]);
        if (score > best_score) {
            best_score = score;
            best_class = k;
        }
    }
    return best_class;"""


class _Table(NamedTuple):
    text: str
    byte_count: int


def render(ir: ExportModel, program: IntegerProgram) -> tuple[list[bytes], Footprint]:
    """Return the source and the header, and the memory that they take."""
    tables, helpers = _build_tables(ir, program), functions.select_helpers(program)
    tables += [_format_array(f"{name}_table", TABLES[name], "uint16_t") for name in TABLES if name in helpers]
    footprint = _estimate_footprint(program, tables, helpers.values())
    description = format_block_comment(_build_description(ir, program, footprint))
    public_functions = _build_public_functions(ir)
    activations = dict.fromkeys(unit.activation for unit in program.units)
    source = _SOURCE.substitute(
        description=description,
        feature_count=len(program.features),
        node_count=program.node_count,
        output_count=ir.result_count,
        skip_mask=2**program.skip_bits - 1,
        activations=", ".join(map(_format_enumerator, activations)),
        tables="\n\n".join(table.text for table in tables),
        helpers="\n\n".join(helper.text for helper in helpers.values() if helper.text),
        input_checks=indent_lines(_build_input_checks(program)),
        encoding="\n".join(_build_feature_loops(program)),
        activation_statements=indent_lines(_build_activation_statements(activations), " " * 8),
        functions="\n\n".join(function.definition for function in public_functions),
    )
    inputs = program.convert_inputs(ir.example_row[None])
    macros = {"TEST_INPUTS": inputs[0].tolist(), "TEST_OUTPUTS": program.compute_outputs(inputs)[0].tolist()}
    scales = {"INPUT_SCALES": program.input_scales, "OUTPUT_SCALES": program.output_scales}
    prefix = make_identifier(ir.name).upper()
    definitions = [
        f"#include <stdint.h>\n\n#define {prefix}_MISSING INT32_MIN",
        *(f"#define {prefix}_{name} {_format_initializer(map(_format_scale, row))}" for name, row in scales.items()),
    ]
    test_vector = [f"#define {prefix}_{name} {_format_initializer(row)}" for name, row in macros.items()]
    header = render_header(ir, description, footprint, definitions, test_vector, public_functions)
    return [source.encode(), header.encode()], footprint


def _format_scale(scale: float) -> str:
    return str(int(scale)) if 1 <= scale < 2**31 else f"{scale:g}"


def _format_initializer(values: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, values)) + "}"


def _format_enumerator(activation: str) -> str:
    return activation.upper().replace("-", "_")


def _build_description(ir: ExportModel, program: IntegerProgram, footprint: Footprint) -> list[str]:
    def format_prefix(scales: list[float], index: int) -> str:
        return f"[{index}] scale {_format_scale(scales[index])}, "

    return [
        *describe_model(ir),
        "It has 16-bit weights and no floating point. Each integer is round(value * scale).",
        footprint.describe(),
        "",
        f"Inputs, as seen in training. {make_identifier(ir.name).upper()}_MISSING is a missing value. Every int32_t is "
        "valid: extreme values saturate.",
        *describe_inputs(ir, lambda index: format_prefix(program.input_scales, index), include_codes=True),
        "",
        *describe_outputs(ir, lambda index: format_prefix(program.output_scales, index)),
    ]


def _choose_type(values: Sequence[int]) -> tuple[str, int]:
    """Return the narrowest C type that holds `values`, and its size. It promotes to a signed type if one fits."""
    low, high = min(values), max(values)
    names = ("int8", "uint8", "int16", "int32")
    name = next(name for name in names if np.iinfo(name).min <= low and high <= np.iinfo(name).max)
    return f"{name}_t", np.dtype(name).itemsize


def _format_array(name: str, values: Iterable[int], element_type: str, comment: str = "") -> _Table:
    cells = list(map(str, values)) or ["0"]  # C has no empty arrays
    text = f"static const {element_type} {name}[] FLASH = {{\n{indent_lines(wrap_cells(cells))}\n}};"
    return _Table(f"/* {comment} */\n" * bool(comment) + text, 2 * len(cells))


def _format_structs(name: str, fields: dict[str, Sequence[int]], enumerators: Sequence[str] = ()) -> _Table:
    """Return the array `name`s of the struct `name`. `enumerators` are the values of a further field, `activation`."""
    types = {field: _choose_type(values) for field, values in fields.items()}
    order = sorted(fields, key=lambda field: -types[field][1])  # widest first, which minimizes padding
    declarations = [f"{types[field][0]} {field};" for field in order] + ["uint8_t activation;"] * bool(enumerators)
    columns: list[Sequence[object]] = [*(fields[field] for field in order), *[enumerators] * bool(enumerators)]
    rows = list(map(_format_initializer, zip(*columns, strict=True)))
    text = f"static const struct {name} {{\n{indent_lines(declarations)}\n}} {name}s[] FLASH = {{\n"
    row_size = sum(size for _, size in types.values()) + bool(enumerators)
    return _Table(f"{text}{indent_lines(wrap_cells(rows))}\n}};", row_size * len(rows))


def _group_features(program: IntegerProgram) -> Iterable[tuple[str, str, list[dict[str, int]]]]:
    """Yield the struct name, the kind and the field values of each run of features of one kind."""
    for number, (kind, features) in enumerate(groupby(program.features, lambda feature: feature.kind), 1):
        yield f"group_{number}_{kind}_feature", kind, [feature._asdict() for feature in features]


def _build_tables(ir: ExportModel, program: IntegerProgram) -> list[_Table]:
    tables = [
        _format_structs(name, {field: [row[field] for row in rows] for field in ("input", *_FEATURE_CODE[kind][0])})
        for name, kind, rows in _group_features(program)
    ]
    units = program.units
    fields: dict[str, Sequence[int]] = {
        "bias": [unit.bias for unit in units],
        "first_source": [unit.first_source for unit in units],
        "weight_count": [len(unit.words) for unit in units],
        "shift": [unit.shift for unit in units],
    }
    tables.append(_format_structs("unit", fields, [_format_enumerator(unit.activation) for unit in units]))
    comment = "Unit by unit. The bits of SKIP_MASK are also the number of nodes between this source and the next."
    tables.append(_format_array("weights", (word for unit in units for word in unit.words), "int16_t", comment))
    if any(program.category_counts):
        tables.append(_format_array("category_counts", program.category_counts, "uint16_t"))
    if program.is_classification:
        weights = np.array(ir.decision_weights)
        integer_weights = np.ceil(weights / weights.max() * DECISION_WEIGHT_SCALE).astype(int)
        return [*tables, _format_array("decision_weights", integer_weights, "uint16_t")]
    columns = zip(("low", "high", "offset"), zip(*program.output_ranges, strict=True), strict=True)
    return [*tables, _format_structs("output_range", dict(columns))]


def _build_input_checks(program: IntegerProgram) -> list[str]:
    conditions = [f"index == {index} && value == {sentinel}" for index, sentinel in program.sentinels]
    if any(program.category_counts):
        conditions += ["READ_WORD(category_counts[index]) && (uint32_t)value >= READ_WORD(category_counts[index])"]
    return [line for condition in conditions for line in (f"if ({condition})", "    return MISSING;")]


def _build_feature_loops(program: IntegerProgram) -> list[str]:
    return [
        _FEATURE_LOOP.substitute(
            name=name, count=len(rows), expression=f"x == MISSING ? f.missing : {_FEATURE_CODE[kind][1]}"
        )
        for name, kind, rows in _group_features(program)
    ]


def _build_activation_statements(activations: Iterable[str]) -> list[str]:
    return [
        line
        for activation in activations
        if activation != "linear"
        for line in (
            f"if (unit.activation == {_format_enumerator(activation)})",
            f"    sum = {functions.ACTIVATION_EXPRESSIONS[activation]};",
        )
    ]


def _build_public_functions(ir: ExportModel) -> list[CFunction]:
    prefix = make_identifier(ir.name)
    signature = f"void {prefix}_predict(const int32_t *inputs, int32_t *outputs)"
    if not ir.targets.classes:
        return [CFunction("Predicts one row.", signature, _PREDICT_BODY + _RESTORE_TARGETS)]
    return [
        CFunction("Predicts one row.", signature, _PREDICT_BODY + "    apply_softmax(outputs);"),
        CFunction(
            "Returns the index of the predicted class, given one row's outputs.",
            f"int {prefix}_class_index(const int32_t *outputs)",
            _CLASS_INDEX_BODY,
        ),
    ]


def _estimate_footprint(
    program: IntegerProgram, tables: list[_Table], helpers: Iterable[functions.Helper]
) -> Footprint:
    code_bytes = (
        BASE_CODE_BYTES
        + sum(helper.byte_count for helper in helpers)
        + sum(FEATURE_LOOP_BYTES[kind] for _, kind, _ in _group_features(program))
        + CATEGORY_CHECK_BYTES * any(program.category_counts)
        + SENTINEL_CHECK_BYTES * len(program.sentinels)
        + SKIP_BYTES * bool(program.skip_bits)
    )
    table_bytes = sum(table.byte_count for table in tables)
    return Footprint(code_bytes + table_bytes, 2 * program.node_count + STACK_FRAME_BYTES, PLATFORM)
