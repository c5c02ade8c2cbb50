"""C for microcontrollers: int16, the single-precision function, and the stated memory."""

import ctypes
import re
from dataclasses import replace

import numpy as np
import pytest

from structsearch.errors import InputError
from structsearch.export import export, write_export
from structsearch.export.fixed_point.program import ACTIVATION_FUNCTIONS, MISSING
from structsearch.export.fixed_point.quantization import quantize_model
from structsearch.export.ir import ExportModel
from structsearch.network.activations import ACTIVATIONS
from structsearch.network.network import Block, Network
from studies.benchmarks.avr import run_on_avr
from tests.export.cases import add_sentinels, make_series_case, make_table_case, make_table_cases
from tests.export.runtimes import GCC_COMMAND, require_program, run_command
from tests.export.test_agreement import make_large_offset_case

INT32_MAX = 2**31 - 1
WARNING_OPTIONS = ("-Wall", "-Wextra", "-Werror")


def replace_targets(case, **changes):
    schema = case.model.schema
    return case._replace(model=replace(case.model, schema=replace(schema, targets=replace(schema.targets, **changes))))


CASES = make_table_cases() | {
    "large_offset": make_large_offset_case(),
    "bounds": replace_targets(make_table_case(output_count=2), bounds=((497.00005, 503.5), (None, -3.0))),
    "log_target": make_table_case({"link": "exp", "encoding": "compressed"}),
    "sparse": add_sentinels(
        make_table_case(
            {"hidden_layer_sizes": (60, 30), "activation": "relu", "encoding": "piecewise", "keep_fraction": 0.22}
        )
    ),
}
ANGLE_CASE = CASES.pop("bounds_and_angles")


def get_rows(case):
    """Return the case's rows with their sentinels, and with an invalid code for each unseen category."""
    model, frame = case
    x = model.schema.extract_inputs(model.read(frame))
    for index, column in enumerate(model.schema.inputs):
        if column.sentinels:
            x[:, index] = frame[column.name]
        elif column.categories:
            x[np.isnan(x[:, index]) & frame[column.name].notna(), index] = len(column.categories)
    return x


def get_expected_results(case):
    model, frame = case
    return model.predict_proba(frame) if model.classes else model.predict(frame).reshape(len(frame), -1)


def make_extreme_inputs(input_count, row_count):
    values = [MISSING, MISSING + 1, INT32_MAX, 2**30, -(2**30), 65536, -1, 0, 1]
    return np.random.default_rng(0).choice(values, (row_count, input_count))


def load_library(path, *options):
    require_program("gcc")
    library_path = path.with_suffix(".so")
    run_command(
        *GCC_COMMAND, *options, "-include", path.with_suffix(".h"), "-fPIC", "-shared", "-o", library_path, path
    )
    return ctypes.CDLL(str(library_path))


def call_for_rows(function, inputs, output_count):
    outputs = np.empty((len(inputs), output_count), inputs.dtype)
    for row, result in zip(np.ascontiguousarray(inputs), outputs, strict=True):
        function(row.ctypes, result.ctypes)
    return outputs


def test_every_activation_has_an_integer_function():
    assert {*ACTIVATION_FUNCTIONS, "logistic"} == set(ACTIVATIONS)


@pytest.mark.parametrize("name", CASES)
def test_int16_matches_predict_and_never_overflows(name, tmp_path):
    case, path = CASES[name], tmp_path / "net.c"
    summary = write_export(case.model, path, "int16").summary
    assert not re.search(r"float|double|math\.h|alloc", re.sub(r"(?s)/\*.*?\*/", "", path.read_text(encoding="utf-8")))
    predict = load_library(path, "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error", "-nostdlib").net_predict
    x, expected = get_rows(case), get_expected_results(case)
    inputs = np.where(np.isnan(x), MISSING, np.rint(x * summary["input_scales"]).clip(-INT32_MAX, INT32_MAX))
    results = call_for_rows(predict, inputs.astype(np.int32), expected.shape[1]) / summary["output_scales"]
    limits = np.array([(column.minimum, column.maximum) for column in case.model.schema.inputs]).T
    is_saturated = np.abs(case.model.schema.mask_sentinels(x) - limits.mean(0)) > 1.5 * (limits[1] - limits[0])
    deviations = np.abs(results - expected)[~is_saturated.any(1)]
    assert len(deviations) > 0.7 * len(x)
    assert (deviations < 0.01 * np.array(case.model.schema.targets.scales or 1)).all()
    assert np.median(deviations) <= summary["max_deviation"]

    program, extreme_inputs = quantize_model(ExportModel(case.model, "")).program, make_extreme_inputs(x.shape[1], 200)
    outputs = call_for_rows(predict, extreme_inputs.astype(np.int32), expected.shape[1])
    np.testing.assert_array_equal(outputs, program.compute_outputs(extreme_inputs))
    if not case.model.classes:
        values = outputs / summary["output_scales"]
        np.testing.assert_array_equal(values, case.model.schema.targets.clip_values(values))


@pytest.mark.parametrize("name", ["sparse", "every_activation", "four_classes", "large_offset"])
def test_an_avr_gives_the_same_integers_within_the_stated_memory(name, tmp_path):
    require_program("avr-gcc")
    require_program("simavr")
    case, path = CASES[name], tmp_path / "net.c"
    summary, program = write_export(case.model, path, "int16").summary, quantize_model(ExportModel(case.model, ""))[0]
    inputs = np.vstack([program.convert_inputs(get_rows(case)[:8]), make_extreme_inputs(len(case.model.inputs), 6)])
    run = run_on_avr(path, "net_predict", inputs.astype(np.int32), len(program.output_scales), *WARNING_OPTIONS)
    np.testing.assert_array_equal(run.outputs, program.compute_outputs(inputs))
    assert 0.75 * summary["flash_bytes"] < run.flash_bytes <= summary["flash_bytes"]
    assert summary["ram_bytes"] - 64 < run.ram_bytes <= summary["ram_bytes"]
    if name == "sparse":
        assert case.model.weights > 800
        assert summary["flash_bytes"] < 6000


@pytest.mark.parametrize("precision", ["float64", "int16"])
def test_the_predicted_class_follows_the_decision_weights(precision, tmp_path):
    case = replace_targets(make_table_case(class_count=3), decision_weights=(1.0, 4.0, 9.0))
    expected, probabilities = case.model.predict(case.frame).tolist(), get_expected_results(case)
    assert expected != [case.model.classes[index] for index in probabilities.argmax(1)]
    export(case.model, tmp_path / "net.c", precision)
    library = load_library(tmp_path / "net.c", "-Wl,--no-as-needed", "-lm")
    if precision == "int16":
        rows = np.rint(probabilities * 32768).astype(np.int32, order="C")
        assert [case.model.classes[library.net_class_index(row.ctypes)] for row in rows] == expected
    else:
        library.net_class.restype = ctypes.c_char_p
        assert [library.net_class(row.ctypes).decode() for row in np.ascontiguousarray(probabilities)] == expected


def make_cancelling_model():
    """The output is the small difference of two large units, which 16 bits cannot resolve."""
    model = make_table_case({"columns": [0, 1]}).model
    hidden = Block(np.arange(2), np.array([[1e6, 1.0], [1e6, 0.0]]), np.zeros(2), "linear")
    output = Block(np.arange(2, 4), np.array([[1.0, -1.0]]), np.zeros(1), "linear")
    return replace(model, predictor=replace(model.predictor, network=Network(2, (hidden, output))))


@pytest.mark.parametrize(
    ("model", "file_name", "message"),
    [
        (make_series_case().model, "net.c", "a series"),
        (ANGLE_CASE.model, "net.c", "an angle"),
        (make_cancelling_model(), "net.c", "would raise its error"),
        (CASES["layers"].model, "net.py", r"for \.c only"),
    ],
)
def test_int16_refuses_what_it_cannot_hold(model, file_name, message, tmp_path):
    with pytest.raises(InputError, match=rf"int16.*{message}.*float32"):
        export(model, tmp_path / file_name, "int16")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("case", [CASES["sparse"], CASES["four_classes"], CASES["every_activation"], ANGLE_CASE])
def test_the_float_function_uses_no_double(case, tmp_path):
    path = tmp_path / "net.c"
    export(case.model, path, "float32")
    predict = load_library(path, "-Wdouble-promotion", "-Wl,--no-as-needed", "-lm").net_predict_float
    expected = get_expected_results(case)
    deviations = np.abs(call_for_rows(predict, get_rows(case).astype(np.float32), expected.shape[1]) - expected)
    assert (deviations < 1e-3 * np.array(case.model.schema.targets.scales[: expected.shape[1]] or 1)).all()

    # In gcc's intermediate code, every double value has a declaration or a cast.
    run_command("gcc", "-c", f"-fdump-tree-gimple={tmp_path / 'net.gimple'}", path, "-o", tmp_path / "net.o")
    functions = re.findall(r"(?ms)^\w[^\n]*?(\w+) \([^\n]*\)\n(\{.*?^\})", (tmp_path / "net.gimple").read_text())
    names_with_double = {name for name, body in functions if "double" in body}
    assert "evaluate_network" in names_with_double
    assert "evaluate_network_float" in dict(functions)
    assert not [name for name in names_with_double if name.endswith("_float") or "layer" in name]


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_floating_point_c_is_sparse_and_states_its_flash(precision, tmp_path):
    require_program("gcc")
    model, path = CASES["sparse"].model, tmp_path / "net.c"
    flash_bytes = write_export(model, path, precision).summary["flash_bytes"]
    run_command(*GCC_COMMAND, "-Os", "-fno-asynchronous-unwind-tables", "-c", path, "-o", tmp_path / "net.o")
    text_bytes, data_bytes = map(int, run_command("size", tmp_path / "net.o").splitlines()[1].split()[:2])
    assert flash_bytes == pytest.approx(text_bytes + data_bytes, rel=0.15)
    assert f"NET_FLASH_BYTES {flash_bytes}\n" in path.with_suffix(".h").read_text(encoding="utf-8")
    assert path.read_text(encoding="utf-8").count("compressed sparse rows") == 2  # the hidden layers
