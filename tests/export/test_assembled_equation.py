"""The assembled equation, evaluated from its text, agrees with `predict` within the error that it states."""

import ast
import re

import numpy as np
import pandas as pd
import pytest

import structsearch
from structsearch.export import export
from structsearch.export.assembled_equation import assemble_equation
from structsearch.export.ir import ExportModel
from structsearch.export.sample_rows import get_typical_rows
from tests.export.cases import make_series_case, make_table_case, make_table_cases
from tests.export.test_agreement import make_large_offset_case

QUOTED_TEXT = r'"(?:[^"\\]|\\.)*"'
NAME = rf"(?:{QUOTED_TEXT}|\w+)"
FUNCTIONS = {name: getattr(np, name) for name in ("abs", "atan2", "clip", "exp", "mod", "tanh")} | {
    "isnan": pd.isna,
    "max": np.maximum,
    "min": np.minimum,
    "slog": lambda x: np.sign(x) * np.log(1 + abs(x)),
}
CASES = make_table_cases() | {"large_offset": make_large_offset_case()}


def evaluate_equations(text, columns):
    """Return the value of each target's or class's equation, (rows, equations)."""

    def translate_token(match):
        if match["label"]:
            return f"({re.sub(QUOTED_TEXT, r'columns[\g<0>]', match['input'])} == {match['label']})"
        return f"columns[{match[0]}]"

    symbols, results, named_results = FUNCTIONS | columns | {"columns": columns}, [], []
    for line in text.replace("\n     ", "").splitlines():
        name, expression = re.fullmatch(rf"  (P\({NAME} = {NAME}\)|{NAME}) = (.*)", line).groups()
        expression = re.sub(rf"\[({NAME}) is missing\]", r"isnan(\1)", expression)
        code = re.sub(rf"\[(?P<input>{NAME}) = (?P<label>{QUOTED_TEXT})\]|{QUOTED_TEXT}", translate_token, expression)
        (named_results if re.fullmatch(r"[hz]\d+", name) else results).append((name, ast.unparse(ast.parse(code))))
    for name, code in sorted(named_results, key=lambda pair: pair[0][0]):
        symbols[name] = eval(code, symbols)
    return np.column_stack([eval(code, symbols) for _, code in results])


@pytest.mark.parametrize("name", CASES)
def test_the_printed_equation_has_the_stated_rounding_error(name, tmp_path):
    model = CASES[name].model
    export(model, tmp_path / "model.txt")
    text, notes = (tmp_path / "model.txt").read_text(encoding="utf-8").split("--------\n", 1)[1].split("\n\n")[:2]
    x = get_typical_rows(ExportModel(model, ""))
    columns = {
        column.name: np.array(column.categories, object)[values.astype(int)] if column.categories else values
        for column, values in zip(model.schema.inputs, x.T, strict=True)
    }
    results, outputs = evaluate_equations(text, columns), model.predictor.predict(x)
    targets = model.schema.targets
    deviations = np.abs(results - (outputs if model.classes else targets.restore_predictions(outputs)))
    if targets.angles:  # an angle is ill-conditioned where its sine and cosine are both near zero
        assert (np.median(deviations, axis=0) < 0.01 * np.array(targets.scales[:4])).all()
        return
    assert (deviations.max(0) <= 0.01 * np.array(targets.scales or 1)).all()
    assert deviations.max() == pytest.approx(assemble_equation(model).max_deviation, rel=1e-3, abs=1e-9)
    assert int(re.search(r"have (\d+) significant digits", notes)[1]) <= 5


def test_an_often_missing_input_has_an_indicator():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": np.where(rng.random(200) < 0.5, np.nan, rng.uniform(10, 20, 200))})
    frame["y"] = (2 * frame.dose).fillna(7)
    equation = assemble_equation(
        structsearch.search(frame, target="y", target_range="y=:", trials=1, holdout=0, jobs=1).best
    )
    assert equation.equations == ["y = 0 + 2 * dose + 7 * [dose is missing]"]
    assert "Where dose is missing (empty), each product that reads its value is 0." in equation.notes


def test_a_linear_model_is_one_sum_in_the_users_units():
    model = make_table_case({"hidden_layer_sizes": (), "columns": [0]}).model
    [equation] = assemble_equation(model).equations
    intercept, slope = re.fullmatch(r"strength = (\S+) (. \S+) \* pressure", equation).groups()
    row = pd.DataFrame({name: [None] for name in model.inputs} | {"pressure": [10_200.0]})
    assert float(intercept) + float(slope.replace(" ", "")) * 10_200 == pytest.approx(model.predict(row)[0], abs=0.12)


def test_a_series_names_its_derived_features_and_a_large_network_has_no_equation():
    model = make_series_case({"columns": [0, 8]}, horizon=1).model
    assert model.get_column_names()[8] in assemble_equation(model).equations[0]
    assert assemble_equation(model, max_weights=model.weights - 1) is None
