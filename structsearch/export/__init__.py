"""Exports a model to a file, in the format that the file's suffix selects."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from structsearch.atomic_write import PathLike, write_atomically
from structsearch.errors import InputError, make_unknown_name_error
from structsearch.export.codegen import SIGNATURE, make_identifier
from structsearch.export.fixed_point.quantization import quantize_model
from structsearch.export.ir import ExportModel, UnsupportedModelError
from structsearch.export.precision import (
    describe_deviations,
    measure_float32_deviations,
    measure_float_function_deviations,
    measure_int16_deviations,
    round_to_float32,
)
from structsearch.export.writers import (
    c,
    c_int16,
    equations,
    matlab,
    model_file,
    onnx_graph,
    profiler,
    python,
    workbook,
)
from structsearch.messages import translate_messages
from structsearch.model.model import Model

PRECISIONS = ("float64", "float32", "int16")


class ExportFormat(NamedTuple):
    render: Callable[[ExportModel], list[bytes]]  # returns the main file's contents, then each companion file's
    description: str
    supports_series: bool = True
    supports_float32: bool = True  # if False, precision="float32" only rounds the weights
    companion_suffixes: tuple[str, ...] = ()


FORMATS = {
    ".json": ExportFormat(model_file.render, "the model, for predict, forecast and optimize", supports_float32=False),
    ".onnx": ExportFormat(onnx_graph.render, "an ONNX graph", supports_series=False),
    ".py": ExportFormat(python.render, "a Python module that needs only NumPy"),
    ".c": ExportFormat(c.render, "C99, with a header", companion_suffixes=(".h",)),
    ".m": ExportFormat(matlab.render, "a function for MATLAB and Octave"),
    ".xlsx": ExportFormat(
        workbook.render, "a workbook of live formulas", supports_series=False, supports_float32=False
    ),
    ".txt": ExportFormat(equations.render, "the equations and weight tables", supports_float32=False),
    ".html": ExportFormat(profiler.render, "the profiler, a page that works offline", supports_float32=False),
}
C_FORMAT = FORMATS[".c"]


class ExportResult(NamedTuple):
    notes: list[str]
    summary: dict[str, Any]  # the document of `export --json`


@translate_messages
def export(model: Model, path: PathLike, precision: str = "float64", keep: Iterable[str] = ()) -> list[str]:
    """Write `model` to `path` atomically, and return notes for the user.

    Args:
        model: The model to export.
        path: The output file. Its suffix selects the format: .json, .onnx, .py, .c, .m, .xlsx, .txt or .html.
        precision: "float64" or "float32", the type of the weights and of the layers' arithmetic; or "int16",
            for C without floating point.
        keep: Paths of files that must not be overwritten, such as the input table.
    """
    return write_export(model, path, precision, keep).notes


@translate_messages
def write_export(model: Model, path: PathLike, precision: str = "float64", keep: Iterable[str] = ()) -> ExportResult:
    """Do as `export` does, and return the notes with the figures that `export --json` prints."""
    path, protected_paths = Path(path), list(keep)
    export_format = get_format(path)
    if precision not in PRECISIONS:
        raise make_unknown_name_error("--precision", precision, PRECISIONS)
    companion_paths = [path.with_suffix(suffix) for suffix in export_format.companion_suffixes]
    for companion_path in companion_paths:
        _require_replaceable(companion_path)
    with ExitStack() as stack:
        temporary_paths = [
            stack.enter_context(write_atomically(output_path, protected_paths=protected_paths))
            for output_path in (path, *companion_paths)
        ]
        if precision == "int16":
            file_contents, result = _render_int16(model, path)
        else:
            file_contents, result = _render_floating_point(model, path, precision)
        for temporary_path, contents in zip(temporary_paths, file_contents, strict=True):
            temporary_path.write_bytes(contents)
    return ExportResult(
        [*(f"{companion_path} is beside it." for companion_path in companion_paths), *result.notes],
        {"path": str(path), "weights": model.weights, "inputs": model.inputs} | result.summary,
    )


def _render_floating_point(model: Model, path: Path, precision: str) -> tuple[list[bytes], ExportResult]:
    export_format, targets = get_format(path), model.schema.targets
    exact_ir = ir = ExportModel(model, path.stem)
    if precision == "float32":
        ir = ExportModel(round_to_float32(model), path.stem, export_format.supports_float32)
    file_contents, deviations = _render_files(export_format, ir, path.suffix), {}
    if export_format is C_FORMAT and c.has_float_function(ir):
        deviations[f"{make_identifier(ir.name)}_predict_float"] = measure_float_function_deviations(exact_ir, ir)
    if ir is not exact_ir:
        deviations[precision] = measure_float32_deviations(exact_ir, ir)
    notes = [describe_deviations(subject, targets, values) for subject, values in deviations.items()]
    summary = {"max_deviation": max((float(values.max()) for values in deviations.values()), default=0.0)}
    if export_format is not C_FORMAT:
        return file_contents, ExportResult(notes, summary)
    footprint = c.estimate_footprint(ir)
    return file_contents, ExportResult([footprint.describe(), *notes], summary | footprint.to_dict())


def _render_int16(model: Model, path: Path) -> tuple[list[bytes], ExportResult]:
    if get_format(path) is not C_FORMAT:
        raise InputError(f"--precision int16 is for .c only. For {path.suffix}, use float64 or float32.")
    ir = ExportModel(model, path.stem)
    try:
        program, error_increase = quantize_model(ir)
    except UnsupportedModelError as error:
        raise InputError(f"--precision int16 cannot hold this model: {error}. Use float32.") from None
    file_contents, footprint = c_int16.render(ir, program)
    deviations = measure_int16_deviations(ir, program)
    notes = [footprint.describe(), describe_deviations("int16", ir.targets, deviations)]
    if model.intervals:
        notes.append(f"Rounding is expected to raise the RMS error by {error_increase:.2%}.")
    scales = {"input_scales": program.input_scales, "output_scales": program.output_scales}
    return file_contents, ExportResult(notes, {"max_deviation": float(deviations.max())} | footprint.to_dict() | scales)


def get_format(path: Path) -> ExportFormat:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"The suffix of {path} names no format. End it in one of: {', '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]


def _require_replaceable(path: Path) -> None:
    """Refuse to replace a companion file that is not an earlier export, since the user did not name that file."""
    if path.is_file() and os.access(path, os.R_OK) and SIGNATURE.encode() not in path.read_bytes():
        raise InputError(f"The export would overwrite {path}, which structsearch did not write. Choose another name.")


def _render_files(export_format: ExportFormat, ir: ExportModel, suffix: str) -> list[bytes]:
    try:
        if ir.series_spec and not export_format.supports_series:
            raise UnsupportedModelError("a series derives its features from earlier rows")
        return export_format.render(ir)
    except UnsupportedModelError as error:
        alternatives = [
            other_suffix
            for other_suffix, other_format in FORMATS.items()
            if other_format is not export_format and (other_format.supports_series or not ir.series_spec)
        ]
        raise InputError(f"{suffix} cannot hold this model: {error}. Use one of: {', '.join(alternatives)}.") from None
