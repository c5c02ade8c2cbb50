"""The header of a C export, in every precision."""

from collections.abc import Callable
from string import Template

from structsearch.export.codegen import make_identifier, quote_text
from structsearch.export.footprint import Footprint
from structsearch.export.ir import ExportModel
from structsearch.export.writers.c_text import CFunction

_HEADER = Template("""\
$description
#ifndef ${NAME}_H
#define ${NAME}_H

${definitions}#define ${NAME}_INPUTS $input_count
#define ${NAME}_OUTPUTS $result_count
#define ${NAME}_FLASH_BYTES $flash_bytes
#define ${NAME}_RAM_BYTES $ram_bytes

/* A test vector: these inputs give these outputs, up to rounding. */
$test_vector

#ifdef __cplusplus
extern "C" {
#endif

$prototypes

#ifdef __cplusplus
}
#endif

#endif
""")


def render_header(
    ir: ExportModel,
    description: str,
    footprint: Footprint,
    definitions: list[str],
    test_vector: list[str],
    functions: list[CFunction],
) -> str:
    return _HEADER.substitute(
        footprint.to_dict(),
        description=description,
        NAME=make_identifier(ir.name).upper(),
        definitions="".join(f"{line}\n" for line in definitions),
        input_count=len(ir.inputs),
        result_count=ir.result_count,
        test_vector="\n".join(test_vector),
        prototypes="\n\n".join(f"/* {function.description} */\n{function.signature};" for function in functions),
    )


def describe_outputs(ir: ExportModel, format_prefix: Callable[[int], str]) -> list[str]:
    names = ir.targets.label_texts or ir.targets.names
    return [
        "Outputs: the probability of each class." if ir.targets.classes else "Outputs:",
        *(f"  {format_prefix(index)}{quote_text(name)}" for index, name in enumerate(names)),
    ]
