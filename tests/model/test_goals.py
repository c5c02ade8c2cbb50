"""`optimize` with several responses and constraints, on surfaces whose optima are known in closed form."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import structsearch
from structsearch.cli.optimize import command
from structsearch.data.encoding import Encoding, Feature
from structsearch.data.schema import Column, Schema
from structsearch.data.targets import Targets
from structsearch.errors import InputError
from structsearch.model.model import Model
from structsearch.model.optimization.constraints import parse_constraint
from structsearch.model.predictor import Predictor
from structsearch.network.network import Block, Network

COLUMNS = (Column("a", None, 0.0, 1.0, 0.5), Column("b", None, 0.0, 1.0, 0.5))
NAMED_COLUMNS = (*COLUMNS, Column("a-b (kg/m3)"), Column("2nd"), Column("kind", ("x", "y")))


@pytest.fixture(scope="module")
def model():
    """gain = a + b, cost = exp(2a) + exp(b), and purity = a."""
    hidden = Block(np.arange(2), np.diag([2.0, 1.0]), np.zeros(2), "exp")
    output = Block(np.arange(4), np.array([[1.0, 1, 0, 0], [0, 0, 1, 1], [1, 0, 0, 0]]), np.zeros(3), "linear")
    encoding = Encoding((Feature(0, "linear"), Feature(1, "linear")))
    targets = Targets(("gain", "cost", "purity"), None, (0.0,) * 3, (1.0,) * 3, ((0, 2), (2, 10.2), (0, 1)))
    return Model(Schema(COLUMNS, targets), Predictor(encoding, Network(2, (hidden, output)), False, "2-2-3"))


def compute_min_cost(gain):
    """At the optimum the marginal costs 2·exp(2a) and exp(b) are equal, unless an input is at a limit."""
    a = np.clip((gain - np.log(2)) / 3, max(gain - 1, 0), min(gain, 1))
    return np.exp(2 * a) + np.exp(gain - a)


def test_the_compromise_maximizes_the_product_of_desirabilities(model):
    best = model.optimize(maximize="gain", minimize="cost")
    expected = max(gain / 2 * (10.2 - compute_min_cost(gain)) / 8.2 for gain in np.linspace(0, 2, 2001)) ** 0.5
    assert best.desirability == pytest.approx(expected, abs=1e-5)
    assert [response.goal for response in best.responses.values()] == ["maximize", "minimize", None]
    assert (best.target, best.others["cost"]) == ("gain", best.responses["cost"].predicted)


def test_values_are_matched_together(model):
    best = model.optimize(match={"gain": 0.9, "purity": 0.2})
    assert best.inputs == pytest.approx({"a": 0.2, "b": 0.7}, abs=1e-3)
    assert "instead of the requested 5" in model.optimize(match={"gain": 5}).warnings[0]


@pytest.mark.parametrize(
    "limit", [{"bounds": {"gain": (1, None)}}, {"constraints": "a + b >= 1"}, {"constraints": ["2a = 2(1 - b)"]}]
)
def test_a_bound_or_a_constraint_gives_the_lagrange_solution(model, limit):
    best = model.optimize(minimize="cost", **limit)
    assert best.predicted == pytest.approx(compute_min_cost(1), abs=1e-4)
    assert best.others["gain"] > 1 - 1e-6


def test_the_pareto_front_is_the_known_curve_and_is_spread_evenly(model):
    front = model.optimize(maximize="gain", minimize="cost", pareto=9)
    gains = np.array([point.predicted for point in front])
    assert [point.others["cost"] for point in front] == pytest.approx(list(map(compute_min_cost, gains)), abs=1e-3)
    assert (len(front), gains[0], gains[-1]) == (9, pytest.approx(2), pytest.approx(0))
    assert 0.1 < -np.diff(gains).max() <= -np.diff(gains).min() < 0.4
    assert len(model.optimize(maximize=["gain", "purity"], pareto=9)) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"constraints": ["a <= 0.5", "2*a + b >= 3.5"]}, r"'2\*a \+ b >= 3.5' fails by"),
        ({"constraints": "a + b <= 0.25", "fix": {"a": 1}}, r"'a \+ b <= 0.25' fails by 0.75"),
        ({"bounds": {"cost": (None, 1.5)}}, "'cost' is 2, which is 0.5 above its bound of 1.5"),
        ({"bounds": {"cost": (5, 3)}}, "exceeds its high bound"),
        ({"constraints": "a * b <= 1"}, "not linear"),
        ({"constraints": "a / 0 <= 1"}, "not finite"),
        ({"constraints": "a + b"}, "expected <="),
        ({"constraints": "a + len(b) <= 1"}, "no input 'len'"),
        ({"pareto": 5}, "two goals"),
    ],
)
def test_an_impossible_request_names_the_cause_and_the_amount(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.optimize(maximize="gain", **arguments)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a-b (kg/m3) - a - b/4 ≤ 1e1", [([-1, -0.25, 1, 0, 0], -np.inf, 10)]),
        ("-2*(2nd - 1) == 'a' * 3", [([-3, 0, 0, -2, 0], -2, -2)]),
        ("1 <= a+b < 5", [([-1, -1, 0, 0, 0], -np.inf, -1), ([1, 1, 0, 0, 0], -np.inf, 5)]),
    ],
)
def test_a_constraint_is_parsed_to_its_coefficients(text, expected):
    assert [
        (constraint.coefficients.tolist(), constraint.low, constraint.high)
        for constraint in parse_constraint(text, NAMED_COLUMNS)
    ] == expected


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"ab+-*/()'. 02", "<=", "=", "kind", "1e999"]), max_size=8).map("".join))
def test_any_text_gives_finite_coefficients_or_an_input_error(text):
    try:
        constraints = parse_constraint(text, NAMED_COLUMNS)
    except InputError:
        return
    assert all(np.isfinite(constraint.coefficients).all() for constraint in constraints)


def test_the_command_counts_every_repeated_option(model, tmp_path):
    structsearch.export_model(model, tmp_path / "model.json")

    def run_command(*options):
        return CliRunner().invoke(command, [str(tmp_path / "model.json"), *options], catch_exceptions=False).stdout

    options = ["--maximize", "purity", "--maximize", "gain", "--constraint", "a <= 0.8", "--bound", "gain=:1.5"]
    assert json.loads(run_command(*options, "--json"))["inputs"] == pytest.approx({"a": 0.8, "b": 0.7}, abs=1e-4)
    assert "maximize purity: 0.8," in run_command(*options)
    options = ["--match", "gain=1.5", "--minimize", "cost", "--pareto", "4"]
    assert len(json.loads(run_command(*options, "--json"))["pareto_front"]) == 4
    assert len(run_command(*options).splitlines()) == 5
