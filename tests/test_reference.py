import re

from docs.make_reference import GENERATED_MARKER, PAGE_PATH, render_page
from tests.small_studies import run_small_search


def test_the_reference_is_what_the_code_gives():
    assert PAGE_PATH.read_text("utf-8") == render_page(), "Run: python docs/make_reference.py"


def test_the_reference_names_every_field_of_the_json():
    study = run_small_search(trials=2)
    summary, documented_keys = (
        study.summary(),
        set(re.findall(r"`(\w+)`", PAGE_PATH.read_text("utf-8").partition(GENERATED_MARKER)[0])),
    )
    assert not {*summary, *summary["best"], *summary["best"]["test"], *study.trial_records()[0]} - documented_keys
