"""Elements of C source. User text is escaped so that it cannot end a comment or a string, nor form a trigraph."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from structsearch.export.codegen import indent_lines, quote_text, wrap_cells
from structsearch.export.formulas import translate_formula

INITIALIZER_INDENT = " " * 8  # of an array's elements inside a function
MACROS = {
    "MAX": "#define MAX(a, b) ((a) > (b) ? (a) : (b))",
    "MIN": "#define MIN(a, b) ((a) < (b) ? (a) : (b))",
    "SIGN": "#define SIGN(a) ((a) < 0 ? -1 : 1)",
}
_SPECIAL_IN_COMMENTS = re.compile(r"(?<=\*)/|(?<=/)\*|(?<=\?)\?")
_SPECIAL_IN_STRINGS = re.compile(rb'[^ -~]|["\\]|(?<=\?)\?')


class CFunction(NamedTuple):
    description: str
    signature: str
    body: str

    @property
    def definition(self) -> str:
        return f"{self.signature}\n{{\n{self.body}\n}}"


class FloatType(NamedTuple):
    name: str
    size: int  # in bytes
    suffix: str  # of its literals and of its libm functions
    variant: str  # the suffix of the generated functions whose inputs and outputs have this type

    def format_number(self, value: float) -> str:
        return f"{float(value)!r}{self.suffix}"

    def translate_formula(self, formula: str) -> str:
        def translate_function(name: str) -> str:
            return name.upper() if name.upper() in MACROS else name.replace("abs", "fabs") + self.suffix

        return translate_formula(
            formula, "x", translate_function, lambda number: number + self.suffix * ("." in number)
        )


DOUBLE, FLOAT = FloatType("double", 8, "", ""), FloatType("float", 4, "f", "_float")


def _escape_comment(text: str) -> str:
    return _SPECIAL_IN_COMMENTS.sub(lambda match: "\\" + match[0], text)


def format_block_comment(lines: list[str]) -> str:
    """Return a block comment. User text in `lines` must have passed through `quote_text`."""
    return "\n".join(["/*", *(f" * {_escape_comment(line)}".rstrip() for line in lines), " */"])


def format_inline_comment(text: str) -> str:
    return f"/* {_escape_comment(quote_text(text))} */"


def format_string_literal(text: str) -> str:
    """Return a literal with octal escapes, which give the same UTF-8 bytes whatever encoding the compiler assumes."""
    return '"' + _SPECIAL_IN_STRINGS.sub(lambda match: b"\\%03o" % match[0][0], text.encode()).decode() + '"'


def format_initializers(elements: Iterable[str]) -> str:
    return indent_lines(wrap_cells(elements), INITIALIZER_INDENT)
