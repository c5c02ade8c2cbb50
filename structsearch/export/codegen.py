"""Helpers shared by the text formats: escaping of user text, layout of numbers, and the description of a model."""

import math
import re
import textwrap
from collections.abc import Callable, Iterable

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.schema import Column
from structsearch.export.ir import ExportModel
from structsearch.formatting import format_count
from structsearch.version import __version__

MAX_LINE_WIDTH = 116  # of a generated line, excluding its indentation
MAX_TABLE_WIDTH = MAX_LINE_WIDTH - 8  # leaves space for further indentation and brackets
SIGNATURE = "Written by structsearch"


def quote_text(text: str) -> str:
    """Return `text` as a one-line Python literal in double quotes, with non-printable characters escaped."""
    escaped = (char if char.isprintable() and char != "\\" else ascii(char)[1:-1] for char in text)
    return '"' + "".join(escaped).replace('"', '\\"') + '"'


def make_identifier(name: str) -> str:
    """Return the valid C and MATLAB function name that is closest to `name`."""
    identifier = re.sub(r"[^A-Za-z0-9_]+", "_", name).lstrip("_")
    return identifier if identifier[:1].isalpha() else f"model_{identifier}".rstrip("_")


def indent_lines(lines: Iterable[str], prefix: str = "    ") -> str:
    return "\n".join((prefix + line).rstrip() for line in lines)


def wrap_cells(cells: Iterable[str], separator: str = ", ") -> list[str]:
    """Join `cells` into as few lines as possible, without splitting a cell."""
    lines: list[str] = []
    for cell in cells:
        if lines and len(lines[-1]) + len(cell) + 2 * len(separator) <= MAX_TABLE_WIDTH:
            lines[-1] += separator + cell
        else:
            lines[-1:] = [*(line + separator.rstrip() for line in lines[-1:]), cell]
    return lines


def wrap_paragraph(text: str) -> list[str]:
    """Wrap fixed prose. User text must not pass through this, since wrapping changes whitespace."""
    return textwrap.wrap(text, MAX_LINE_WIDTH)


def format_matrix_rows(matrix: FloatArray, separator: str, suffix: str = "") -> list[list[str]]:
    """Return the lines of each row, in aligned columns, with the shortest digits that round-trip."""
    rows = [[f"{value!r}{suffix}" for value in row] for row in matrix.tolist()]
    cell_width = max(len(cell) for row in rows for cell in row)
    cells_per_line = MAX_TABLE_WIDTH // (cell_width + len(separator))
    starts = range(0, matrix.shape[1], cells_per_line)
    return [
        [separator.join(cell.rjust(cell_width) for cell in row[start : start + cells_per_line]) for start in starts]
        for row in rows
    ]


def describe_model(ir: ExportModel) -> list[str]:
    """Return the opening lines of an export: the targets, the network, and the constraints on the targets."""
    model, target_names = ir.model, ir.targets.names
    precision = ", in float32" if ir.is_float32 else ""
    return [
        f"Predicts {', '.join(map(quote_text, target_names))}.",
        f"Network: {model.structure}, {format_count(model.weights, 'weight')}{precision}. {SIGNATURE} {__version__}.",
        *(
            f"{quote_text(target_names[index])} is clipped to [{-math.inf if low is None else low:.10g}, "
            f"{math.inf if high is None else high:.10g}]."
            for index, low, high in ir.clipped_targets
        ),
        *(
            f"{quote_text(target_names[index])} is an angle in [{start:.10g}, {start + period:.10g})."
            for index, _, start, period in ir.targets.angles
        ),
    ]


def format_training_range(column: Column) -> str:
    if column.is_date:
        first, last = (np.datetime64(math.floor(days), "D") for days in (column.minimum, column.maximum))
        return f"a date, {first} to {last}"
    unit = f" {quote_text(column.unit)[1:-1]}" if column.unit else ""
    sentinels = "".join(f"; {float(code)!r} is a missing value" for code in column.sentinels)
    return f"{column.minimum:.10g} to {column.maximum:.10g}{unit}{sentinels}"


def describe_inputs(
    ir: ExportModel,
    format_prefix: Callable[[int], str] = lambda index: "",
    *,
    include_codes: bool = False,
    date_forms: str = "its days since 1970-01-01",
) -> list[str]:
    """List each input with its range or its categories. `date_forms` describes the dates that the format accepts."""
    lines = []
    for index, column in enumerate(ir.inputs):
        prefix = f"  {format_prefix(index)}{quote_text(column.name)}: "
        if column.categories is None:
            lines.append(prefix + format_training_range(column) + f", given as {date_forms}" * column.is_date)
        else:
            labels = [f"{code} = " * include_codes + quote_text(label) for code, label in enumerate(column.categories)]
            lines += [prefix + "a category", *(f"      {line}" for line in wrap_cells(labels))]
    return lines


def describe_series(ir: ExportModel, date_forms: str) -> list[str]:
    """Describe what a time-series model reads besides its inputs. For a table model, return no lines."""
    spec = ir.series_spec
    if not spec:
        return []
    lines = ["", "This is a time series: pass all its rows, since a prediction reads the preceding rows."]
    lines += [f"The time, {quote_text(spec.time_column)}, is {date_forms if spec.has_dates else 'a number'}."]
    if spec.horizon:
        lines += wrap_paragraph(
            f"The lagged target is read too, from {format_count(spec.horizon, 'step')} of {spec.step:g} back. "
            "Where the target is missing, later rows read the prediction instead; so rows appended "
            "without a target are a forecast."
        )
    return lines


def build_node_names(ir: ExportModel) -> list[str]:
    """Return f1, f2, ... for the features, h1, h2, ... for the hidden units, and o1, o2, ... for the outputs."""
    feature_count, output_count = len(ir.features), ir.layers[-1].unit_count
    counts = {"f": feature_count, "h": ir.node_count - feature_count - output_count, "o": output_count}
    return [f"{letter}{index + 1}" for letter, count in counts.items() for index in range(count)]
