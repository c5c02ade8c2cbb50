"""The profiler as one HTML file that works offline. The service's page runs the same scripts on the same document."""

import html
import json
import re
from functools import cache
from pathlib import Path

from structsearch.export.formulas import ACTIVATION_FORMULAS, FEATURE_FORMULAS, translate_formula
from structsearch.export.ir import ExportModel
from structsearch.export.writers.profiler.document import build_profiler_document

_DIRECTORY = Path(__file__).parent
_SCRIPT_NAMES = [
    f"profiler_{part}.js" for part in ("model", "optimizer", "plot", "constraints", "view")
]  # import order
_MODULE_SYNTAX = re.compile(r"^(import .*\n|export )", re.MULTILINE)


def _format_function_table(name: str, formulas: dict[str, str]) -> str:
    entries = (
        f'  "{key}": (x) => {translate_formula(formula, translate_function="Math.{}".format)},\n'
        for key, formula in formulas.items()
    )
    return f"export const {name} = {{\n{''.join(entries)}}};\n"


@cache
def load_profiler_assets() -> dict[str, str]:
    """Return the text of the JavaScript modules, each after those that it imports, and of the stylesheet, by name."""
    formulas = _format_function_table("ACTIVATIONS", ACTIVATION_FORMULAS)
    formulas += _format_function_table("FEATURES", FEATURE_FORMULAS)
    files = {name: (_DIRECTORY / name).read_text(encoding="utf-8") for name in (*_SCRIPT_NAMES, "profiler.css")}
    return {"profiler_formulas.js": formulas} | files


def render(ir: ExportModel) -> list[bytes]:
    assets = load_profiler_assets()
    modules = (text for name, text in assets.items() if name.endswith(".js"))
    document = json.dumps(build_profiler_document(ir.model), allow_nan=False, separators=(",", ":"))
    page = (_DIRECTORY / "page.html").read_text(encoding="utf-8")
    parts = {
        "title": html.escape(", ".join(ir.targets.names)),
        "structure": html.escape(ir.model.structure),
        "style": assets["profiler.css"],
        "document": document.replace("<", "\\u003c"),  # so that no name can close the script element
        "script": _MODULE_SYNTAX.sub("", "\n".join(modules)),
    }
    return [re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], page).encode()]
