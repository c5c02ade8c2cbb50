import math

import pytest

from structsearch import InputError
from structsearch.settings import Settings


def make_settings(**options):
    return Settings.from_options({"target": "y"} | options)


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("90s", 90), ("5m", 300), ("1.5 H", 5400), (0.5, 0.5)])
def test_a_time_limit_takes_units(text, seconds):
    assert make_settings(time_limit=text).time_limit == seconds


def test_options_may_be_spelled_as_on_the_command_line():
    assert make_settings(**{"no-refit": "true", "header-row": "0"}) == make_settings(refit=False, header_row=0)
    assert make_settings(margin="inf").margin == math.inf
    assert make_settings(seed=None, ignore=["a", "a", 3]) == make_settings(ignore=("a", "3"))


def test_only_explicit_training_options_override_the_config():
    assert make_settings(trainer="adam", decay=0, seed=3, goal=1).config_overrides == {
        "trainer": "adam",
        "weight_decay": 0,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": None}, "--target"),
        ({"margin": "nan"}, "--margin"),
        ({"holdout": "nan"}, "--holdout"),
        ({"time_limit": "soon"}, "such as 90"),
        ({"trials": 0}, "--trials"),
        ({"trainer": "adan"}, "Did you mean 'adam'"),
        ({"rate": 0.1}, "Name one with --trainer"),
        ({"ignore": "y"}, "both --target and --ignore"),
        ({"horizon": 2}, "needs --time-column"),
        ({"study": "a/b"}, "--study"),
        ({"study": ".."}, "--study"),
        ({"no_refit": "perhaps"}, "--no-refit"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        make_settings(**options)
