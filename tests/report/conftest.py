import numpy as np
import pandas as pd
import pytest

import structsearch

MARKUP_NAMES = {
    "script": "<script>window.hit = 1</script>",
    "image": '"><img src=x onerror=window.hit=1>',
    "template": "{{ 7 * 7 }} $\\frac{a$ --> &amp;",
    "end": "</text></svg></table>",
}


def make_table(row_count=160, seed=0):
    """y = 5a − 2b plus a nonlinear term in a; c is irrelevant."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-1, 1, (row_count, 3)), columns=list("abc"))
    return frame.assign(y=5 * frame.a - 2 * frame.b + 2 * np.sin(3 * frame.a) + 0.1 * rng.normal(size=row_count))


def run_search(frame, **options):
    return structsearch.search(frame, **{"target": "y", "jobs": 1, "trials": 3, "holdout": 0.2} | options)


@pytest.fixture(scope="session", name="make_table")
def make_table_fixture():
    return make_table


@pytest.fixture(scope="session", name="run_search")
def run_search_fixture():
    return run_search


@pytest.fixture(scope="session")
def markup_names():
    return MARKUP_NAMES


@pytest.fixture(scope="session")
def regression_study():
    frame = make_table().rename(columns={"a": "水泥用量"}).assign(id=np.arange(160))
    return run_search(frame, trials=14, strategy=["large-sample", "formulas", "committee"], trainer="bayes")


@pytest.fixture(scope="session")
def classification_study():
    """Its name, its column names and its labels contain markup or control characters."""
    frame = make_table()
    labels = np.array([MARKUP_NAMES["end"], "_" + MARKUP_NAMES["image"], "甲\x07"])[np.digitize(frame.y, [-2, 2])]
    frame = frame.assign(y=labels, c=np.where(frame.c > 0, MARKUP_NAMES["end"], MARKUP_NAMES["script"]), constant=1.0)
    new_names = {
        "a": MARKUP_NAMES["script"],
        "b": MARKUP_NAMES["template"],
        "y": MARKUP_NAMES["image"],
        "constant": MARKUP_NAMES["end"],
    }
    return run_search(
        frame.rename(columns=new_names), target=MARKUP_NAMES["image"], strategy="formulas", study="<i onclick=x>"
    )
