"""The files that `export` writes or preserves, and each format's interface."""

import sys
from dataclasses import replace

import numpy as np
import openpyxl
import pytest

from structsearch.errors import InputError
from structsearch.export import FORMATS, export
from structsearch.export.writers import workbook
from structsearch.export.writers.matlab_inputs import make_valid_name
from structsearch.model.predictor import build_ensemble
from tests.export.cases import CLASSES, LABELS, SPECIAL_NAMES, make_series_case, make_table_case
from tests.export.runtimes import GCC_COMMAND, load_python_module, require_program, run_command, run_octave


@pytest.fixture(scope="module")
def case():
    return make_table_case()


def test_an_unknown_suffix_or_precision_is_refused_with_the_choices(case, tmp_path):
    with pytest.raises(InputError, match=r"model\.pkl.*\.onnx"):
        export(case.model, tmp_path / "model.pkl")
    with pytest.raises(InputError, match="float32"):
        export(case.model, tmp_path / "model.c", "float16")
    assert not list(tmp_path.iterdir())


def test_the_input_table_is_never_overwritten(case, tmp_path):
    table = tmp_path / "readings.xlsx"
    table.write_text("the user's rows")
    with pytest.raises(InputError, match="overwrite an input"):
        export(case.model, tmp_path / "." / table.name, keep=iter([str(table)]))
    assert table.read_text() == "the user's rows"


def test_a_header_replaces_an_earlier_export_but_not_a_user_file(case, tmp_path):
    export(case.model, tmp_path / "model.c")
    assert export(case.model, tmp_path / "model.c")[0] == f"{tmp_path / 'model.h'} is beside it."
    (tmp_path / "pump.h").write_text("void pump_start(void);")
    with pytest.raises(InputError, match=r"pump\.h"):
        export(case.model, tmp_path / "pump.c")
    assert (tmp_path / "pump.h").read_text() == "void pump_start(void);"
    assert not (tmp_path / "pump.c").exists()


def test_a_failed_export_leaves_the_directory_unchanged(case, tmp_path):
    (tmp_path / "model.c").write_text("before")
    (tmp_path / "model.h").mkdir()
    with pytest.raises(InputError, match=r"model\.h"):
        export(case.model, tmp_path / "model.c")
    with pytest.raises(InputError, match="absent"):
        export(case.model, tmp_path / "absent" / "model.py")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.c", "model.h"]
    assert (tmp_path / "model.c").read_text() == "before"


@pytest.mark.parametrize("suffix", [".onnx", ".xlsx"])
def test_a_format_that_cannot_hold_a_series_names_those_that_can(suffix, tmp_path):
    with pytest.raises(InputError, match=r"cannot hold.*Use one of: \.json, \.py, \.c, \.m, \.txt, \.html\.$"):
        export(make_series_case().model, tmp_path / f"model{suffix}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("suffix", "package"), [(".onnx", "onnx"), (".xlsx", "xlsxwriter")])
def test_a_missing_extra_is_named(suffix, package, case, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=r"\[export\]"):
        export(case.model, tmp_path / f"model{suffix}")


@pytest.mark.parametrize("suffix", [suffix for suffix in FORMATS if suffix != ".xlsx"])
def test_one_model_gives_the_same_bytes(suffix, case, tmp_path):
    path = tmp_path / f"model{suffix.upper()}"
    export(case.model, path)
    expected = path.read_bytes()
    export(case.model, path)
    assert path.read_bytes() == expected


_MAIN = """
#include <math.h>
#include <stdio.h>
#include "2 pumps.h"
int main(void)
{
    const double inputs[] = MODEL_2_PUMPS_TEST_INPUTS, expected[] = MODEL_2_PUMPS_TEST_OUTPUTS;
    double outputs[sizeof expected / sizeof *expected];
    %s;
    for (size_t k = 0; k < sizeof expected / sizeof *expected; k++)
        printf("%%g\\n", fabs(outputs[k] - expected[k]));
    return 0;
}
"""
_SERIES_CALL = """const double times[] = MODEL_2_PUMPS_TEST_TIMES, targets[] = MODEL_2_PUMPS_TEST_TARGETS;
    model_2_pumps_predict(MODEL_2_PUMPS_TEST_ROWS, times, inputs, targets, outputs)"""


@pytest.mark.parametrize(
    ("model", "call"),
    [
        (make_table_case(output_count=2, use_special_names=True).model, "model_2_pumps_predict(inputs, outputs)"),
        (make_series_case(horizon=1, class_count=2).model, _SERIES_CALL),
    ],
    ids=["table", "series"],
)
def test_the_headers_test_vector_holds_for_any_file_name(model, call, tmp_path):
    require_program("gcc")
    export(model, tmp_path / "2 pumps.c")
    (tmp_path / "main.c").write_text(_MAIN % call)
    run_command(*GCC_COMMAND, "-O2", "main.c", "2 pumps.c", "-lm", "-o", "main", directory=tmp_path)
    assert np.array(run_command(tmp_path / "main").split(), float).max() < 1e-10


@pytest.mark.parametrize(
    ("name", "suggested_name"), [("my-model", "my_model"), ("tanh", "tanh_model"), ("if", "if_model")]
)
def test_a_name_that_matlab_cannot_call_is_refused_with_one_that_it_can(name, suggested_name, case, tmp_path):
    with pytest.raises(InputError, match=rf"Name it {suggested_name}\.m"):
        export(case.model, tmp_path / f"{name}.m")


def test_matlab_takes_a_struct_and_refuses_numbers_for_text_labels(case, tmp_path):
    export(case.model, tmp_path / "net.m")
    output_lines = run_octave(
        tmp_path,
        """
        s.sealed = [true; false]; s.gears = [4 8.5]; s.soil = {'clay', 'c*'};
        s.dose = [NaN 2]; s.strain = [1e-3 2e-3]; s.pressure = int32([9000 10000]);
        printf('%.17g\\n', net(s));
        try, net([1 2 3 4 5 6]); catch exception, disp(exception.message); end
        """,
    ).splitlines()
    columns = {"pressure": [9e3, 1e4], "strain": [1e-3, 2e-3], "dose": [None, 2], "soil": ["clay", "c*"]}
    expected = case.model.predict(columns | {"gears": [4, 8.5], "sealed": [True, False]})
    assert np.array(output_lines[:2], float) == pytest.approx(expected, abs=1e-9)
    assert output_lines[2].startswith("soil is a category")


@pytest.mark.parametrize(
    ("name", "valid_name"),
    [
        ("Water content (%)", "WaterContent___"),
        ("flow rate", "flowRate"),
        ("28d strength", "x28dStrength"),
        ("_id", "x_id"),
        ("end", "xEnd"),
        ("深度 m", "x__M"),
    ],
)
def test_valid_names_follow_matlabs_rules(name, valid_name):
    assert make_valid_name(name) == valid_name


def test_matlab_source_is_ascii_and_finds_columns_under_their_valid_names(case, tmp_path):
    names = ("a-b", "a_b", "Water content (%)", "深度", "end", "long name " * 9 + "z")
    inputs = tuple(replace(column, name=name) for column, name in zip(case.model.schema.inputs, names, strict=True))
    model = replace(case.model, schema=replace(case.model.schema, inputs=inputs))
    export(model, tmp_path / "net.m")
    assert (tmp_path / "net.m").read_bytes().isascii()
    long_name = ("longName" + "LongName" * 8)[:63]
    output_lines = run_octave(
        tmp_path,
        f"""
        s.a_b = 1e-3; s.a_b_1 = 9000; s.WaterContent___ = 2; s.x__ = {{'砂土'}}; s.xEnd = 6; s.{long_name} = true;
        printf('%.17g\\n', net(s));
        try, net(rmfield(s, 'xEnd')); catch exception, disp(exception.message); end
        s.x___1 = 5;
        try, net(s); catch exception, disp(exception.message); end
        """,
    ).splitlines()
    row = dict(zip(names, (9000, 1e-3, 2, "砂土", 6, True), strict=True))
    assert float(output_lines[0]) == pytest.approx(model.predict([row])[0], abs=1e-9)
    assert output_lines[1] == "The data has no column end, nor one named xEnd."
    assert output_lines[2].startswith("Several columns have the valid name of 深度")


@pytest.mark.parametrize(("label_type", "classes"), [("integer", ("3", "10")), ("boolean", ("False", "True"))])
def test_python_returns_labels_in_the_type_of_predict(label_type, classes, tmp_path):
    model, frame = make_table_case(class_count=2)
    targets = replace(model.schema.targets, classes=classes, label_type=label_type)
    model = replace(model, schema=replace(model.schema, targets=targets))
    export(model, tmp_path / "model.py")
    np.testing.assert_array_equal(
        load_python_module(tmp_path / "model.py")["predict"](frame), model.predict(frame), strict=True
    )


def test_python_takes_single_values_and_every_kind_of_missing_value(case, tmp_path):
    export(case.model, tmp_path / "model.py")
    predict = load_python_module(tmp_path / "model.py")["predict"]
    row = {"pressure": 9000, "strain": "0.001", "dose": None, "soil": " clay ", "gears": "4.0", "sealed": "TRUE"}
    assert predict(row) == pytest.approx(case.model.predict([row]), abs=1e-9)
    nullable = case.frame.convert_dtypes()
    assert predict(nullable) == pytest.approx(case.model.predict(case.frame), abs=1e-9)
    with pytest.raises(KeyError, match="dose"):
        predict(case.frame.drop(columns="dose"))


def test_names_in_a_workbook_stay_text_and_its_cached_results_are_correct(tmp_path):
    model = make_table_case(class_count=4, use_special_names=True).model
    export(model, tmp_path / "model.xlsx")
    cells = [cell for sheet in openpyxl.load_workbook(tmp_path / "model.xlsx") for cell in sheet._cells.values()]
    assert {*SPECIAL_NAMES, *LABELS, *CLASSES} <= {cell.value for cell in cells if cell.data_type == "s"}
    formulas = "".join(cell.value for cell in cells if cell.data_type == "f")
    assert "SUMPRODUCT" in formulas
    assert not [text for text in ("1+1", "2+2", "深度", "SUM(A1)") if text in formulas]

    cached_workbook = openpyxl.load_workbook(tmp_path / "model.xlsx", data_only=True, read_only=True)
    [row] = cached_workbook["Predict"].iter_rows(2, 2, 1, 11, values_only=True)
    cached_workbook.close()
    example = [dict(zip(model.inputs, row, strict=False))]
    assert row[6] == model.predict(example)[0]
    assert row[7:] == pytest.approx(model.predict_proba(example)[0])


def test_a_large_ensemble_keeps_a_workbooks_formulas_short(tmp_path):
    model = make_table_case({"hidden_layer_sizes": (20, 10), "skip_connections": True, "keep_fraction": 0.5}).model
    ensemble = build_ensemble([model.predictor] * 12, [1 / 12] * 12)
    export(replace(model, predictor=ensemble), tmp_path / "model.xlsx")
    workbook_file = openpyxl.load_workbook(tmp_path / "model.xlsx", read_only=True)
    names, row = workbook_file["Predict"].iter_rows(1, 2, values_only=True)
    workbook_file.close()
    node_formulas = [cell for name, cell in zip(names, row, strict=True) if name[1:].isdecimal()]
    assert len(node_formulas) > 360
    assert max(map(len, node_formulas)) < 300
    assert max(str(cell).count("SUBSTITUTE") for cell in row) < 64


def test_a_network_wider_than_a_sheet_is_refused(tmp_path):
    model = make_table_case({"hidden_layer_sizes": (workbook.MAX_COLUMNS,), "columns": [0]}).model
    with pytest.raises(InputError, match=r"16,384.*\.onnx"):
        export(model, tmp_path / "model.xlsx")
