import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import structsearch
from structsearch.cli import main
from structsearch.network.activations import HIDDEN_ACTIVATIONS
from structsearch.training.initializers import INITIALIZERS
from structsearch.training.losses import LOSSES
from structsearch.training.stopping import STOPPING_RULES
from structsearch.training.trainers import TRAINERS


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    """A function that runs a command on table.csv, in a temporary directory."""
    monkeypatch.chdir(tmp_path)
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 80))
    pd.DataFrame({"a": a, "b": b, "y": 100 + 10 * (a * b + a)}).to_csv("table.csv", index=False)
    return lambda command_name, options: CliRunner().invoke(
        main, [command_name, "table.csv", "--target", "y", *options.split()]
    )


@pytest.mark.parametrize(
    "method", ["--activation adaptive", "--activation logistic --temperature 0.5", "--activation changeable"]
)
def test_the_written_model_has_the_error_that_train_reports(invoke, method):
    report = json.loads(invoke("train", f"--hidden 3,2 --epochs 20 {method} -o model.json --json").stdout)
    table = pd.read_csv("table.csv")
    assert (report["structure"], report["weights"], report["epochs"], report["outcome"]) == (
        "2-3-2-1",
        20,
        20,
        "epochs",
    )
    assert np.sqrt(np.mean((structsearch.load("model.json").predict(table) - table["y"]) ** 2)) == pytest.approx(
        report["train"]
    )


def test_train_says_why_it_stopped(invoke):
    assert "the goal was reached" in invoke("train", "--goal 1").stdout
    assert "diverged" in invoke("train", "--trainer gd --rate 50").stdout


def test_compare_gives_each_combination_with_what_train_gives(invoke):
    methods = json.loads(
        invoke(
            "compare", "--trainer lm --trainer cg --loss squared,power --epochs 5 --repeats 2 --jobs 1 --json"
        ).stdout
    )
    single_run = json.loads(invoke("train", "--trainer cg --loss power --epochs 5 --seed 1 --json").stdout)
    assert [(method["trainer"], method["init"], method["activation"], method["loss"]) for method in methods] == [
        (trainer, "small", "tanh", loss) for trainer in ("lm", "cg") for loss in ("squared", "power")
    ]
    assert methods[3]["runs"][1] | {"seconds": 0} == single_run | {"seconds": 0}


def test_compare_prints_the_fraction_that_reached_the_goal_and_plots_the_curves(invoke, tmp_path):
    lines = invoke(
        "compare", "--trainer lm,gd --epochs 20 --goal 0.5 --repeats 3 --jobs 1 --plot curves.svg"
    ).stdout.splitlines()
    assert [(line.split()[0], line.split()[-1]) for line in lines[-2:]] == [("lm", "100%"), ("gd", "0%")]
    assert all(f"<!-- {label} -->" in (tmp_path / "curves.svg").read_text() for label in ("lm", "gd", "goal"))


@pytest.mark.parametrize(
    ("command_name", "options", "reason"),
    [
        ("train", "-o model.pkl", "names no format"),
        ("train", "-o missing/model.json", "no directory missing"),
        ("train", "--epochs 0", "--epochs"),
        ("compare", "--plot curves.gif", ".png"),
        ("compare", "--init small,proportinal", "Did you mean 'proportional'"),
    ],
)
def test_a_wrong_option_gives_one_message_and_writes_nothing(invoke, tmp_path, command_name, options, reason):
    result = invoke(command_name, options)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert reason in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


@pytest.mark.parametrize("command_name", ["train", "compare"])
def test_the_help_lists_every_method(invoke, command_name):
    text = "".join(invoke(command_name, "--help").stdout.split())
    assert all(
        ",".join(names) in text for names in (TRAINERS, INITIALIZERS, HIDDEN_ACTIVATIONS, LOSSES, STOPPING_RULES)
    )
