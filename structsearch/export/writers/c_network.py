"""The C functions that take a row's columns to its results: the features, the calls of the layers, and the outputs."""

from string import Template

from structsearch.export.codegen import indent_lines
from structsearch.export.formulas import FEATURE_DESCRIPTIONS, FEATURE_FORMULAS
from structsearch.export.ir import ExportModel
from structsearch.export.writers.c_text import INITIALIZER_INDENT, FloatType, format_inline_comment

_NETWORK = Template("""\
/* The nodes are the features, and then each layer's units. */
static void encode_features$variant(const $value_type *column, $node_type *node)
{
    static const FLASH struct feature {
        int column;
        $value_type center, width, gain, offset, missing;
    } features[] = {
$features
    };
$encoding
}

static void evaluate_network$variant(const $value_type *column, $value_type *outputs)
{
$declarations
    $node_type node[NODES];
    const $node_type *output_node = node + NODES - $output_node_count;

    encode_features$variant(column, node);
$statements
}""")

_FEATURE_GROUP = Template("""
    /* $description */
    for (int k = $start; k < $stop; k++) {
        const FLASH struct feature *f = &features[k];
        const $value_type x = (column[f->column] - f->center) / f->width;
        node[k] = $cast(is_missing$variant(column[f->column]) ? f->missing : f->gain * $formula + f->offset);
    }""")


def render_network(ir: ExportModel, value_type: FloatType, node_type: FloatType) -> str:
    """`value_type` is the type of the inputs and of the outputs, and `node_type` that of the layers."""
    names = {"variant": value_type.variant, "value_type": value_type.name, "node_type": node_type.name}
    groups = [
        _FEATURE_GROUP.substitute(
            names,
            start=group.start,
            stop=group.stop,
            description=FEATURE_DESCRIPTIONS[group.kind],
            cast=f"({node_type.name})" * (node_type != value_type),
            formula=value_type.translate_formula(FEATURE_FORMULAS[group.kind]),
        )
        for group in ir.feature_groups
    ]
    features = [
        f"{{{index}, {', '.join(map(value_type.format_number, constants))}}}, "
        + format_inline_comment(ir.column_names[index])
        for group in ir.feature_groups
        for index, constants in zip(group.input_indices, group.constants.tolist(), strict=True)
    ]
    declarations, statements = (_build_softmax if ir.targets.classes else _build_restoration)(ir, value_type)
    calls = [f"evaluate_layer_{index + 1}(node);" for index in range(len(ir.layers))]
    return _NETWORK.substitute(
        names,
        features=indent_lines(features, INITIALIZER_INDENT),
        encoding="\n".join(groups),
        declarations=indent_lines(declarations),
        output_node_count=ir.network.output_count,
        statements=indent_lines([*calls, *statements]),
    )


def _build_softmax(ir: ExportModel, value_type: FloatType) -> tuple[list[str], list[str]]:
    """Return the declarations and the statements that convert the output nodes to probabilities."""
    logit = f"({value_type.name})output_node[k]"
    return [f"{value_type.name} max_logit, total = 0;"], [
        f"max_logit = ({value_type.name})output_node[0];",
        "for (int k = 1; k < OUTPUTS; k++)",
        f"    max_logit = MAX(max_logit, {logit});",
        "for (int k = 0; k < OUTPUTS; k++)",
        f"    total += outputs[k] = exp{value_type.suffix}({logit} - max_logit);",
        "for (int k = 0; k < OUTPUTS; k++)",
        "    outputs[k] /= total;",
    ]


def _build_restoration(ir: ExportModel, value_type: FloatType) -> tuple[list[str], list[str]]:
    """Return the declarations and the statements that convert the output nodes to the numeric targets."""
    targets, format_number, suffix = ir.targets, value_type.format_number, value_type.suffix
    declarations = [
        f"static const FLASH {value_type.name} {name}[] = {{{', '.join(map(format_number, values))}}};"
        for name, values in (("center", targets.centers), ("scale", targets.scales))
    ]
    expressions = [f"unscaled[{index}]" for index in range(ir.result_count)]
    for index, low, high in ir.clipped_targets:
        for macro, limit in (("MAX", low), ("MIN", high)):
            if limit is not None:
                expressions[index] = f"{macro}({expressions[index]}, {format_number(limit)})"
    for angle in targets.angles:
        radians = f"atan2{suffix}(unscaled[{angle.sine_output}], unscaled[{angle.cosine_output}])"
        shifted = f"{format_number(angle.radius)} * {radians} + {format_number(angle.period - angle.start)}"
        expressions[angle.sine_output] = (
            f"{format_number(angle.start)} + fmod{suffix}({shifted}, {format_number(angle.period)})"
        )
    return [*declarations, f"{value_type.name} unscaled[{ir.network.output_count}];"], [
        f"for (int k = 0; k < {ir.network.output_count}; k++)",
        f"    unscaled[k] = center[k] + scale[k] * ({value_type.name})output_node[k];",
        *(f"outputs[{index}] = {expression};" for index, expression in enumerate(expressions)),
    ]
