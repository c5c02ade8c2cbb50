"""Each strategy alone, and each method as a fixed choice, through a whole search."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import structsearch
from structsearch.cli import main
from structsearch.network.activations import HIDDEN_ACTIVATIONS
from structsearch.strategies import STRATEGIES
from structsearch.training.initializers import INITIALIZERS
from structsearch.training.losses import LOSSES
from structsearch.training.stopping import STOPPING_RULES
from structsearch.training.trainers import TRAINERS

CHOICES = {
    "trainer": TRAINERS,
    "init": INITIALIZERS,
    "activation": HIDDEN_ACTIVATIONS,
    "loss": LOSSES,
    "stop": STOPPING_RULES,
}
SEARCH_OPTIONS = {"target": "y", "jobs": 1, "holdout": 0}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    a, b, c = rng.uniform(-1, 1, (3, 160))
    return pd.DataFrame(
        {"a": a, "b": b, "c": c, "y": np.tanh(4 * a - 2) + 0.5 * b**2 + 0.05 * rng.standard_normal(160)}
    )


def is_better_than_linear(study):
    linear, *other_trials = study.storage.trials
    assert other_trials and all(trial.state != "failed" for trial in other_trials)
    return min(trial.validation_error for trial in other_trials) < 0.7 * linear.validation_error


@pytest.mark.parametrize("name", [name for name in STRATEGIES if name != "history"])
def test_each_strategy_runs_alone(table, name):
    study = structsearch.search(table, strategy=name, trials=5, **SEARCH_OPTIONS)
    assert set(study.trials()["strategy"]) == {"linear", name}
    assert is_better_than_linear(study)


@pytest.mark.parametrize(("option", "name"), [(option, name) for option, names in CHOICES.items() for name in names])
def test_a_fixed_choice_is_in_every_candidate(table, option, name):
    table = table.assign(y=table["y"] > -0.6) if name == "cross-entropy" else table
    study = structsearch.search(table, strategy="sweep", start=5, trials=2, **SEARCH_OPTIONS, **{option: name})
    assert {trial.config.to_dict()[option] for trial in study.storage.trials[1:]} == {name}
    assert name == "cross-entropy" or is_better_than_linear(study)


def test_a_sweep_changes_nothing_but_the_units_and_then_the_layers(table):
    study = structsearch.search(table, strategy="sweep", step=1, trials=11, **SEARCH_OPTIONS)
    configs = [trial.config for trial in study.storage.trials[1:]]
    assert len({str(config.to_dict() | {"hidden": None}) for config in configs}) == 1
    assert sorted(config.hidden_layer_sizes for config in configs[:8]) == [(units,) for units in range(1, 9)]
    assert sorted(len(config.hidden_layer_sizes) for config in configs[8:]) == [2, 3]


def test_a_study_file_runs_the_large_sample_method_as_published(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv("table.csv", index=False)
    options = (
        'plain = true\nstrategy = "large-sample"\ntrainer = "lm-variable"\ntheta = 5\ngoal = 0.07\nstart = 1\nstep = 2'
    )
    Path("paper.toml").write_text(f'data = "table.csv"\ntarget = "y"\nholdout = 0\njobs = 1\n{options}')
    output = CliRunner().invoke(main, ["run", "paper.toml"]).stdout
    sizes = [line.split() for line in output.split("within gap\n")[1].split("\n5. ")[0].splitlines()]
    assert [int(size[0]) for size in sizes] == list(range(1, 2 * len(sizes), 2))
    assert float(sizes[0][1]) > 0.07 >= float(sizes[-1][1])
    configs = [trial.config for trial in structsearch.load_study().storage.trials[1:]]
    assert {
        (config.trainer, config.damping_factor, config.encoding, config.skip_connections) for config in configs
    } == {("lm-variable", 5, "range", False)}


def test_every_method_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "methods.md").read_text(encoding="utf-8")
    assert [name for names in CHOICES.values() for name in names if f"`{name}`" not in manual] == []
