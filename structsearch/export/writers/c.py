"""C99 with its header. It needs only libm, allocates nothing, and keeps no state between calls."""

import re
from string import Template

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.export.codegen import describe_inputs, describe_model, describe_series, make_identifier
from structsearch.export.footprint import Footprint
from structsearch.export.ir import ExportModel
from structsearch.export.writers import c_inputs
from structsearch.export.writers.c_header import describe_outputs, render_header
from structsearch.export.writers.c_layers import render_layer
from structsearch.export.writers.c_network import render_network
from structsearch.export.writers.c_text import (
    DOUBLE,
    FLOAT,
    MACROS,
    CFunction,
    FloatType,
    format_block_comment,
    format_initializers,
    format_string_literal,
)
from structsearch.export.writers.timeseries import c as c_series

PLATFORM = "where double has 64 bits, without the math library"
# The bytes of code that gcc -Os generates for each part.
NETWORK_CODE_BYTES, FEATURE_GROUP_CODE_BYTES, LAYER_CODE_BYTES, OUTPUT_CODE_BYTES = 200, 150, 130, 30
SERIES_CODE_BYTES, DERIVED_FEATURE_BYTES = 1200, 40
STACK_FRAME_BYTES, SERIES_STACK_BYTES, DERIVED_FEATURE_STATE_BYTES = 176, 640, 48

_SOURCE = Template("""\
$description
#include <float.h>
#include <math.h>
#include <stdint.h>
$includes
#if defined(__clang__) && __FINITE_MATH_ONLY__
#pragma float_control(precise, on) /* NaN represents a missing value */
#endif

#if defined(__FLASH) && !defined(__STRICT_ANSI__) /* an AVR would otherwise copy the constants to RAM */
#define FLASH __flash
#else
#define FLASH
#endif
$macros
enum { INPUTS = $input_count, COLUMNS = $column_count, NODES = $node_count, OUTPUTS = $result_count };

$functions
""")

_PREDICT_ROW_BODY = Template("""\
    $value_type column[COLUMNS];

    for (int k = 0; k < INPUTS; k++)
        column[k] = read_input$variant(inputs, k);
    evaluate_network$variant(column, outputs);""")

_CLASS_FUNCTION_BODY = Template("""\
    static const char *const classes[OUTPUTS] = {
$classes
    };
    static const double decision_weights[OUTPUTS] = $decision_weights;
    int best_class = 0;

    for (int k = 1; k < OUTPUTS; k++)
        if (outputs[k] * decision_weights[k] > outputs[best_class] * decision_weights[best_class])
            best_class = k;
    return classes[best_class];""")


def render(ir: ExportModel) -> list[bytes]:
    public_functions, footprint = _build_public_functions(ir), estimate_footprint(ir)
    description = format_block_comment(_build_description(ir, footprint))
    header = render_header(ir, description, footprint, [], _build_test_vector(ir), public_functions)
    return [_render_source(ir, description, public_functions).encode(), header.encode()]


def has_float_function(ir: ExportModel) -> bool:
    """Whether the export has STEM_predict_float. A series has none, since a float cannot resolve its times."""
    return ir.is_float32 and not ir.series_spec


def estimate_footprint(ir: ExportModel) -> Footprint:
    """Estimate the memory of the whole file. The tables are counted, and the code is estimated from its parts."""
    node_type = _get_node_type(ir)
    flash_bytes = sum(render_layer(0, layer, node_type).table_bytes + LAYER_CODE_BYTES for layer in ir.layers)
    for value_type in _list_value_types(ir):
        flash_bytes += NETWORK_CODE_BYTES + FEATURE_GROUP_CODE_BYTES * len(ir.feature_groups)
        flash_bytes += 6 * value_type.size * len(ir.features) + OUTPUT_CODE_BYTES * ir.network.output_count
    flash_bytes += c_inputs.estimate_label_bytes(ir) if ir.has_categories else 0
    flash_bytes += sum(len(label.encode()) + 1 + 2 * DOUBLE.size for label in ir.targets.label_texts)
    flash_bytes += SERIES_CODE_BYTES * bool(ir.series_spec) + DERIVED_FEATURE_BYTES * len(ir.derived_features)
    ram_bytes = node_type.size * (ir.node_count + max(layer.unit_count for layer in ir.layers)) + STACK_FRAME_BYTES
    ram_bytes += DOUBLE.size * len(ir.column_names) + DERIVED_FEATURE_STATE_BYTES * len(ir.derived_features)
    ram_bytes += SERIES_STACK_BYTES * bool(ir.series_spec)
    return Footprint(flash_bytes, ram_bytes, PLATFORM)


def _get_node_type(ir: ExportModel) -> FloatType:
    return FLOAT if ir.is_float32 else DOUBLE


def _list_value_types(ir: ExportModel) -> list[FloatType]:
    return [DOUBLE, FLOAT] if has_float_function(ir) else [DOUBLE]


def _render_source(ir: ExportModel, description: str, public_functions: list[CFunction]) -> str:
    node_type = _get_node_type(ir)
    functions = [render_layer(number, layer, node_type).text for number, layer in enumerate(ir.layers, 1)]
    for value_type in _list_value_types(ir):
        functions += [
            c_inputs.MISSING_VALUE_FUNCTIONS[value_type],
            render_network(ir, value_type, node_type),
            c_inputs.build_read_function(ir, value_type),
        ]
    functions += [c_inputs.build_label_functions(ir)] if ir.has_categories else []
    functions += [c_series.render_functions(ir)] if ir.series_spec else []
    functions_text = "\n\n".join([*functions, *(function.definition for function in public_functions)])
    macros = [definition for name, definition in MACROS.items() if re.search(rf"\b{name}\(", functions_text)]
    return _SOURCE.substitute(
        description=description,
        includes="#include <string.h>\n" * ir.has_categories,
        macros="".join(f"\n{definition}" for definition in macros) + "\n" * bool(macros),
        input_count=len(ir.inputs),
        column_count=len(ir.column_names),
        node_count=ir.node_count,
        result_count=ir.result_count,
        functions=functions_text,
    )


def _build_description(ir: ExportModel, footprint: Footprint) -> list[str]:
    return [
        *describe_model(ir),
        footprint.describe(),
        "",
        "Inputs, in their original units, as seen in training. NAN is a missing value.",
        *describe_inputs(ir, lambda index: f"[{index}] ", include_codes=True),
        "",
        *describe_outputs(ir, lambda index: f"[{index}] "),
        *describe_series(ir, "in days since 1970-01-01: a Unix time / 86400.0"),
        *c_series.list_notes(ir),
    ]


def _build_row_function(prefix: str, value_type: FloatType) -> CFunction:
    name, variant = value_type.name, value_type.variant
    return CFunction(
        "Predicts one row." if value_type is DOUBLE else "Predicts one row, in single precision throughout.",
        f"void {prefix}_predict{variant}(const {name} *inputs, {name} *outputs)",
        _PREDICT_ROW_BODY.substitute(value_type=name, variant=variant),
    )


def _build_public_functions(ir: ExportModel) -> list[CFunction]:
    prefix = make_identifier(ir.name)
    if ir.series_spec:
        functions = [CFunction(*c_series.render_entry_point(ir, prefix))]
    else:
        functions = [_build_row_function(prefix, value_type) for value_type in _list_value_types(ir)]
    if ir.has_categories:
        description = "Returns the code of a category's UTF-8 label, or NAN if it did not occur in training."
        signature = f"double {prefix}_code(int input, const char *label)"
        functions.append(CFunction(description, signature, c_inputs.CODE_FUNCTION_BODY))
    if ir.targets.classes:
        description = "Returns the UTF-8 label of the predicted class, given one row's outputs."
        body = _CLASS_FUNCTION_BODY.substitute(
            classes=format_initializers(map(format_string_literal, ir.targets.label_texts)),
            decision_weights=_format_array(np.array(ir.decision_weights)),
        )
        functions.append(CFunction(description, f"const char *{prefix}_class(const double *outputs)", body))
    return functions


def _format_array(values: FloatArray) -> str:
    return "{" + ", ".join(map(repr, np.ravel(values).astype(float).tolist() or [0.0])) + "}"  # C has no empty arrays


def _build_test_vector(ir: ExportModel) -> list[str]:
    prefix = make_identifier(ir.name).upper()
    if ir.series_spec:
        arrays = c_series.build_test_vector(ir)
        lines = [f"#define {prefix}_TEST_ROWS {len(arrays['OUTPUTS'])}"]
    else:
        arrays, lines = {"INPUTS": ir.example_row, "OUTPUTS": ir.compute_results(ir.example_row[None])}, []
    return lines + [f"#define {prefix}_TEST_{name} {_format_array(values)}" for name, values in arrays.items()]
