import numpy as np
import pandas as pd
import pytest

import structsearch
from structsearch import InputError
from structsearch.network.activations import HIDDEN_ACTIVATIONS
from structsearch.preparation.problem import prepare_problem
from structsearch.settings import Settings
from structsearch.strategies.config_factory import ConfigFactory
from structsearch.training.initializers import INITIALIZERS
from structsearch.training.stopping import STOPPING_RULES
from structsearch.training.trainers import TRAINERS

OPTION_VALUES = {
    "trainer": TRAINERS,
    "init": INITIALIZERS,
    "activation": HIDDEN_ACTIVATIONS,
    "loss": ["squared", "exponential", "power"],
    "stop": STOPPING_RULES,
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    a, b, c = rng.uniform(-1, 1, (3, 300))
    y = np.sin(2 * a) + b**2 + 0.5 * c + 0.03 * rng.standard_normal(300)
    return pd.DataFrame({"a": 1000 * a, "b": b + 50, "c": c, "y": 500 + 40 * y})


@pytest.mark.parametrize(
    ("option", "name"), [(option, name) for option, names in OPTION_VALUES.items() for name in names]
)
def test_with_its_defaults_each_method_learns_an_ordinary_table(table, option, name):
    result = structsearch.train(table, target="y", hidden=4, **{option: name})
    assert (result.structure, result.weights) == ("3-4-1", 21)
    assert np.sqrt(np.mean((result.predict(table) - table["y"]) ** 2)) < 0.35 * table["y"].std()


def test_errors_and_the_goal_are_in_the_targets_units(table):
    result = structsearch.train(table, target="y", hidden="4,3", trainer="lm", goal=3)
    assert result.outcome == "goal" and result.history[-1] <= 3 < result.history[-2]
    assert result.train == pytest.approx(np.sqrt(np.mean((result.predict(table) - table["y"]) ** 2)))


@pytest.mark.parametrize("loss", [None, "squared", "exponential", "power"])
def test_every_loss_learns_classes(table, loss):
    labeled = table.assign(y=pd.qcut(table["y"], 3, labels=["low", "mid", "high"]).astype(str))
    result = structsearch.train(labeled, target="y", hidden=4, loss=loss, epochs=30)
    assert result.accuracy == (result.predict(labeled) == labeled["y"]).mean() > 0.9


def test_a_stopping_rules_check_rows_are_not_trained_on(table):
    result = structsearch.train(table, target="y", hidden=3, stop="check", epochs=20)
    squares = np.sum((result.predict(table) - table["y"]) ** 2)
    assert result.rows == 225
    assert 225 * result.train**2 + 75 * result.check**2 == pytest.approx(squares)


@pytest.mark.parametrize(
    ("trainer", "option"),
    [
        ("gd", {"rate": 0.01}),
        ("history", {"momentum": 0}),
        ("cg", {"decay": 5}),
        ("gd", {"temperature": 2}),
        ("lm", {"theta": 2}),
        ("lm", {"damping": 1000}),
        ("lm-variable", {"alpha": 0}),
    ],
)
def test_a_trainer_specific_option_changes_its_result(table, trainer, option):
    default_result, changed_result = (
        structsearch.train(table, target="y", trainer=trainer, epochs=4, **extra_options)
        for extra_options in ({}, option)
    )
    assert abs(default_result.train - changed_result.train) > 1e-3


def test_a_network_too_large_for_bayes_gets_adam_unless_a_trainer_is_named(table):
    assert structsearch.train(table, target="y", hidden="100,100", epochs=1).recipe.trainer == "adam"
    with pytest.raises(InputError, match="GiB"):
        structsearch.train(table, target="y", hidden="100,100", trainer="bayes")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"loss": "cross-entropy"}, "the target is numeric"),
        ({"trainer": "lm", "rate": 0.1}, "`rate` has no meaning for lm"),
        ({"momentum": 0.5}, "Name one with `trainer`"),
        ({"trainer": "bayes", "decay": 0}, "Use `trainer='lm'`"),
        ({"trainer": "rporp"}, "Did you mean 'rprop'"),
        ({"hidden": "4,x"}, "`hidden` cannot be 'x'"),
        ({"hidden": "4,0"}, "`hidden` cannot be '0'"),
        ({"hidden": "90000,90000", "trainer": "adam"}, "exceeds the limit"),
    ],
)
@pytest.mark.parametrize("function", ["train", "compare"])
def test_invalid_options_are_rejected_with_the_reason(table, function, options, reason):
    with pytest.raises(InputError, match=reason):
        getattr(structsearch, function)(table, target="y", **options)


def test_compare_repeats_train_on_paired_seeds_with_any_number_of_workers(table):
    common_options = {"target": "y", "hidden": 3, "epochs": 15, "goal": 8}
    comparison = structsearch.compare(
        table, trainer="lm,gd", init=["small", "swarm"], repeats=3, seed=5, jobs=2, **common_options
    )
    assert [(method.trainer, method.init) for method in comparison.methods] == [
        ("lm", "small"),
        ("lm", "swarm"),
        ("gd", "small"),
        ("gd", "swarm"),
    ]
    for method, row in zip(comparison.methods, comparison.table().itertuples(), strict=True):
        single_runs = [
            structsearch.train(table, trainer=method.trainer, init=method.init, seed=seed, **common_options)
            for seed in (5, 6, 7)
        ]
        assert [run.train for run in method.runs] == [run.train for run in single_runs]
        assert row.train == np.median([run.train for run in single_runs])
        assert row.reached == np.mean([run.train <= 8 for run in single_runs])


def test_a_search_chooses_another_trainer_for_a_network_too_large_for_the_second_order():
    wide = pd.DataFrame(np.random.default_rng(0).standard_normal((40, 201))).add_prefix("x")
    settings = Settings.from_options({"target": "x0", "holdout": 0})
    factory = ConfigFactory(
        prepare_problem(wide, settings, settings.read_options).search_dataset, settings, 20, (30,), budget=1e9
    )
    assert [factory.make_second_order_config((unit_count,)).trainer for unit_count in (30, 50)] == ["bayes", "soap"]
