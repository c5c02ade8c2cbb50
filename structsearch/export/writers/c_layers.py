"""The C function of one floating-point layer, with dense or sparse weights, whichever takes less memory."""

from string import Template
from typing import NamedTuple

import numpy as np

from structsearch.array_types import FloatArray, IndexArray
from structsearch.export.codegen import format_matrix_rows, indent_lines
from structsearch.export.formulas import ACTIVATION_FORMULAS
from structsearch.export.ir import Layer
from structsearch.export.writers.c_text import INITIALIZER_INDENT, FloatType, format_initializers
from structsearch.formatting import format_count

# The weights are stored source-major, so the compiler can vectorize the inner loop without reordering a sum.
_DENSE_LAYER = Template("""\
/* $description */
static void evaluate_layer_$number($float_type *node)
{
    static const FLASH $index_type source[$source_count] = {
$sources
    };
    static const FLASH $float_type weight[$source_count][$unit_count] = {
$weights
    };
    static const FLASH $float_type bias[$unit_count] = {
$bias
    };
    $float_type sum[$unit_count];

    for (int u = 0; u < $unit_count; u++)
        sum[u] = bias[u];
    for (int s = 0; s < $source_count; s++)
        for (int u = 0; u < $unit_count; u++)
            sum[u] += weight[s][u] * node[source[s]];
    for (int u = 0; u < $unit_count; u++) {
        const $float_type x = sum[u];
        node[$start + u] = $formula;
    }
}""")

_SPARSE_LAYER = Template("""\
/* $description, in compressed sparse rows */
static void evaluate_layer_$number($float_type *node)
{
    static const FLASH $index_type weight_count[$unit_count] = {
$weight_counts
    }, source[] = {
$sources
    };
    static const FLASH $float_type weight[] = {
$weights
    }, bias[$unit_count] = {
$bias
    };

    for (int u = 0, k = 0; u < $unit_count; u++) {
        $float_type x = bias[u];
        for (const int end = k + (int)weight_count[u]; k < end; k++)
            x += weight[k] * node[source[k]];
        node[$start + u] = $formula;
    }
}""")


class CLayer(NamedTuple):
    text: str
    table_bytes: int


def render_layer(number: int, layer: Layer, float_type: FloatType) -> CLayer:
    def format_numbers(values: FloatArray) -> str:
        return format_initializers(map(float_type.format_number, values.tolist()))

    def format_indices(values: IndexArray) -> str:
        return format_initializers(map(str, values.tolist()))

    index_type = np.min_scalar_type(layer.start)
    unit_indices, columns = np.nonzero(layer.weights)
    dense_bytes = layer.weights.size * float_type.size + len(layer.sources) * index_type.itemsize
    sparse_bytes = len(columns) * float_type.size + (len(columns) + layer.unit_count) * index_type.itemsize
    if len(columns) and sparse_bytes < dense_bytes:
        template, table_bytes = _SPARSE_LAYER, sparse_bytes
        tables = {
            "weight_counts": format_indices(np.bincount(unit_indices, minlength=layer.unit_count)),
            "sources": format_indices(layer.sources[columns]),
            "weights": format_numbers(layer.weights[unit_indices, columns]),
        }
    else:
        template, table_bytes = _DENSE_LAYER, dense_bytes
        rows = format_matrix_rows(layer.weights.T, ", ", float_type.suffix)
        weights = indent_lines(("{" + ",\n         ".join(row) + "}," for row in rows), INITIALIZER_INDENT)
        tables = {"sources": format_indices(layer.sources), "weights": weights}
    text = template.substitute(
        tables,
        description=format_count(layer.unit_count, f"{layer.activation} unit"),
        number=number,
        float_type=float_type.name,
        index_type=f"{index_type}_t",
        source_count=len(layer.sources),
        unit_count=layer.unit_count,
        start=layer.start,
        bias=format_numbers(layer.bias),
        formula=float_type.translate_formula(ACTIVATION_FORMULAS[layer.activation]),
    )
    return CLayer(text, table_bytes + layer.unit_count * float_type.size)
