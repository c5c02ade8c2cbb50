"""Runs exported files in their own runtimes, on raw rows.

A runner takes (path, case) pairs. For each it returns the results, (rows, outputs), and the predicted classes or None.
"""

import ast
import ctypes
import json
import math
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from structsearch.io.label_matching import match_labels

GCC_COMMAND = ["gcc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]


def require_program(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def run_command(*command, directory=None):
    process = subprocess.run(list(map(str, command)), cwd=directory, capture_output=True, encoding="utf-8", check=False)
    assert process.returncode == 0, process.stderr
    return process.stdout


def format_label(cell):
    return "" if pd.isna(cell) else str(cell)


def make_batch_runner(runner):
    return lambda files: [runner(path, case.model, case.frame) for path, case in files]


def load_python_module(path):
    tree = ast.parse(path.read_bytes())
    imports = {ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)}
    assert imports == {"import numpy as np", "import unicodedata"}
    module = {}
    exec(compile(tree, path, "exec"), module)
    return module


@make_batch_runner
def run_in_numpy(path, model, frame):
    module = load_python_module(path)
    predicted = module["predict"](frame)
    assert predicted.shape == model.predict(frame).shape
    return (module["predict_proba"](frame), predicted.tolist()) if model.classes else (predicted, None)


@make_batch_runner
def run_in_onnxruntime(path, model, frame):
    import onnx

    onnxruntime = pytest.importorskip("onnxruntime")
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    assert [graph_input.name for graph_input in session.get_inputs()] == model.inputs
    feed = {
        graph_input.name: _convert_dates_to_days(frame[graph_input.name]).astype(float)[:, None]
        if graph_input.type == "tensor(double)"
        else np.array([[format_label(cell)] for cell in frame[graph_input.name]], object)
        for graph_input in session.get_inputs()
    }
    first, *other_outputs = session.run(None, feed)
    return (other_outputs[0], first[:, 0].tolist()) if model.classes else (first, None)


def _convert_dates_to_days(column):
    return (
        (column - pd.Timestamp(0)).dt.total_seconds().to_numpy() / 86400
        if column.dtype.kind == "M"
        else column.to_numpy()
    )


def _get_pointer(array):
    return array.ctypes.data_as(ctypes.c_void_p)


def run_with_gcc(path, model, frame, optimization="-O0"):
    """Link without `optimization`, since -Ofast would add start-up code that changes this process's rounding."""
    require_program("gcc")
    library_path, object_path = path.with_suffix(".so"), path.with_suffix(".o")
    run_command(*GCC_COMMAND, optimization, "-include", path.with_suffix(".h"), "-fPIC", "-c", path, "-o", object_path)
    run_command("gcc", "-shared", object_path, "-o", library_path, "-lm")
    library = ctypes.CDLL(str(library_path))

    def get_function(name, return_type):
        function = library[f"{path.stem}_{name}"]
        function.restype = return_type
        return function

    inputs = np.empty((len(frame), len(model.inputs)))
    for index, column in enumerate(model.schema.inputs):
        cells = frame[column.name]
        codes = (get_function("code", ctypes.c_double)(index, format_label(cell).encode()) for cell in cells)
        inputs[:, index] = list(codes) if column.categories else _convert_dates_to_days(cells)
    outputs, predict = np.empty((len(frame), len(model.classes or model.targets))), get_function("predict", None)
    if model.schema.series_spec:
        _predict_series_in_c(predict, model, frame, inputs, outputs)
    else:
        for row, result in zip(inputs, outputs, strict=True):
            predict(_get_pointer(row), _get_pointer(result))
    return outputs, model.classes and [
        get_function("class", ctypes.c_char_p)(_get_pointer(row)).decode() for row in outputs
    ]


def _predict_series_in_c(predict, model, frame, inputs, outputs):
    spec = model.schema.series_spec
    times, targets = _convert_dates_to_days(frame[spec.time_column]), frame[model.targets]
    if model.classes:
        targets = targets.map({label: code for code, label in enumerate(model.classes)}.get)
    series = np.zeros(len(frame)) if spec.series_id_index is None else inputs[:, spec.series_id_index]
    for series_id in set(series):
        rows = np.array([row for row in np.argsort(times) if series[row] == series_id])
        arrays = [times, inputs, *([targets.to_numpy(float)] if spec.horizon else []), outputs]
        arrays = [np.ascontiguousarray(array[rows]) for array in arrays]
        predict(ctypes.c_long(len(rows)), *map(_get_pointer, arrays))
        outputs[rows] = arrays[-1]


def run_octave(directory, script):
    require_program("octave-cli")
    (directory / "script.m").write_text(script, encoding="utf-8")
    return run_command("octave-cli", "--norc", "--quiet", "--no-history", "script.m", directory=directory)


def _format_octave_cell(cell):
    if pd.isna(cell):
        return "[]"
    return f"'{cell}'" if isinstance(cell, pd.Timestamp) else json.dumps(cell, ensure_ascii=False)


def run_in_octave(files):
    """Treat Octave's language extensions as errors, which checks that the files are valid MATLAB."""
    lines = []
    for path, (model, frame) in files:
        spec = model.schema.series_spec
        names = [spec.time_column, *model.inputs, *model.targets * bool(spec.horizon)] if spec else model.inputs
        rows = "\n".join(", ".join(map(_format_octave_cell, row)) for row in frame[names].itertuples(index=False))
        lines += [f"data = {{{rows}}};", "warning('error', 'Octave:language-extension');", f"nargin('{path.stem}');"]
        lines += ["warning('off', 'Octave:language-extension');", "classes = {};"]
        lines += [f"{'[classes, values]' if model.classes else 'values'} = {path.stem}(data);"]
        lines += ["printf('%.17g ', values.'); printf('\\n%s\\n', strjoin(classes.', '\\t'));"]
    output_lines = run_octave(files[0][0].parent, "\n".join(lines)).splitlines()
    pairs = zip(output_lines[::2], output_lines[1::2], strict=True)
    return [(np.array(values.split(), float), classes.split("\t") if classes else None) for values, classes in pairs]


def recalculate_workbooks(paths):
    """Return the workbooks as LibreOffice saves them. openpyxl stores no results, so every formula is recalculated."""
    import openpyxl

    require_program("soffice")
    directory = paths[0].parent
    profile = f"-env:UserInstallation={(directory / 'profile').as_uri()}"
    run_command(
        "soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", directory / "recalculated", *paths
    )
    return [
        openpyxl.load_workbook(directory / "recalculated" / path.name, data_only=True, read_only=True) for path in paths
    ]


def enter_rows(path, frame):
    """Type the rows as a user would, and fill the first row's formulas down to them."""
    import openpyxl
    from openpyxl.formula.translate import Translator

    workbook = openpyxl.load_workbook(path)
    sheet = workbook["Predict"]
    sheet.delete_rows(len(frame) + 2, sheet.max_row)
    for row in range(sheet.max_row + 1, len(frame) + 2):
        for cell in sheet[2][frame.shape[1] :]:
            sheet.cell(row, cell.column, Translator(cell.value, cell.coordinate).translate_formula(row_delta=row - 2))
    for column, header in enumerate(sheet[1][: frame.shape[1]], 1):
        for row, value in enumerate(frame[header.value].tolist(), 2):
            cell = sheet.cell(row, column)
            cell.value = None if pd.isna(value) else value
            if isinstance(value, str):
                cell.data_type = "s"
    workbook.save(path)


def run_in_libreoffice(files):
    for path, case in files:
        enter_rows(path, case.frame)
    results = []
    for workbook, (_, (model, frame)) in zip(recalculate_workbooks([path for path, _ in files]), files, strict=True):
        first = len(model.inputs) + 1
        last = first + len(model.targets) + len(model.classes or ()) - 1
        cells = np.array(list(workbook["Predict"].iter_rows(2, len(frame) + 1, first, last, values_only=True)), object)
        results.append(
            (cells[:, 1:].astype(float), cells[:, 0].tolist()) if model.classes else (cells.astype(float), None)
        )
        workbook.close()
    return results


_QUOTED_TEXT_PATTERN = r'"(?:[^"\\]|\\.)*"'
_FUNCTIONS = {"tanh": math.tanh, "exp": math.exp, "log": math.log, "sign": np.sign, "atan2": math.atan2, "mod": np.mod}


@make_batch_runner
def run_equations(path, model, frame):
    """Evaluate the equations and the weight tables of the exported text."""
    parts = re.split(r"\n(.+)\n-+\n", path.read_text(encoding="utf-8"))
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    outputs = np.array([_evaluate_equations(sections, row) for row in frame.to_dict("records")])
    classes = [ast.literal_eval(text) for text in re.findall(rf"P\(({_QUOTED_TEXT_PATTERN})\)", sections["Prediction"])]
    weights = re.search(r"times its weight, in the order below: (\[.*\])", sections["Prediction"])
    scores = outputs * ast.literal_eval(weights[1]) if weights else outputs
    return outputs, [classes[index] for index in scores.argmax(1)] if classes else None


def _evaluate_equations(sections, row):
    symbols = dict(_FUNCTIONS)
    for symbol, name, description in re.findall(
        rf"(?m)^  (x\d+) = ({_QUOTED_TEXT_PATTERN}): (.*(?:\n      .*)*)", sections["Inputs"]
    ):
        value = row[ast.literal_eval(name)]
        if description.startswith("a category"):
            value = f"{value:g}" if isinstance(value, float) else str(value)
            labels = list(map(ast.literal_eval, re.findall(_QUOTED_TEXT_PATTERN, description)))
            value = [*labels, None][match_labels(pd.Series([None if value == "nan" else value]), labels)[0]]
        elif description.startswith("a date"):
            value = (value - pd.Timestamp(0)) / pd.Timedelta(days=1)
        elif value in map(float, re.findall(r"(\S+) is a missing value", description)):
            value = None
        symbols[symbol] = None if pd.isna(value) else value
    for symbol, formula in re.findall(r"(?m)^  (f\d+) = (.*)", sections["Features"]):
        missing = symbols[re.search(r"x\d+", formula)[0]] is None and "is missing" not in formula
        formula = re.sub(rf"\[(x\d+) = ({_QUOTED_TEXT_PATTERN})\]", r"(\1 == \2)", formula)
        symbols[symbol] = 0 if missing else eval(re.sub(r"\[(x\d+) is missing\]", r"(\1 is None)", formula), symbols)
    for text in (text for title, text in sections.items() if "layer" in title.lower()):
        rule, *tables = text.strip().split("\n\n")
        activation = re.match(r"unit = (.*), where", rule)[1]
        for table in tables:
            sources, *units = zip(*map(str.split, table.splitlines()), strict=True)
            for unit, bias, *weights in units:
                z = float(bias) + sum(
                    float(w) * symbols[source] for w, source in zip(weights, sources[2:], strict=True)
                )
                symbols[unit] = eval(activation, symbols, {"z": z})
    for formula in re.findall(r"(?m)^  S = (.*)", sections["Prediction"]):
        symbols["S"] = eval(formula, symbols)
    return [
        eval(text, symbols)
        for text in re.findall(rf"(?m)^  (?:P\()?{_QUOTED_TEXT_PATTERN}\)? = (.*)", sections["Prediction"])
    ]


@make_batch_runner
def run_loaded_model(path, model, frame):
    from structsearch import load

    loaded = load(path)
    return (
        (loaded.predict_proba(frame), loaded.predict(frame).tolist())
        if model.classes
        else (loaded.predict(frame), None)
    )


RUNTIMES = {
    ".json": run_loaded_model,
    ".onnx": run_in_onnxruntime,
    ".py": run_in_numpy,
    ".c": make_batch_runner(run_with_gcc),
    ".m": run_in_octave,
    ".xlsx": run_in_libreoffice,
    ".txt": run_equations,
}
