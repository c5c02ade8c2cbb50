import importlib
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from structsearch import InputError, StructSearchClassifier, StructSearchRegressor


def list_expected_failures(estimator):
    reason = "repeating a row changes the random folds and batches, so it equals a weight only in expectation"
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks(
    [StructSearchRegressor(trials=2), StructSearchClassifier(trials=2)], expected_failed_checks=list_expected_failures
)
def test_the_estimators_follow_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def mixes():
    """Text, missing values, a column called y, and an index that is neither in order nor unique."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"water": rng.normal(size=80), "y": rng.normal(size=80), "sand": rng.choice(["fine", "coarse"], 80)}
    )
    strength = (3 * X["water"] + 4 * (X["sand"] == "fine")).rename("strength")
    X.loc[:5, "y"] = np.nan
    X.index = rng.integers(20, size=80)
    return X, strength


def test_a_regressor_learns_from_text_and_missing_values_on_all_rows_and_survives_pickle(mixes, tmp_path):
    X, strength = mixes
    fitted = StructSearchRegressor(trials=4, pick="compact").fit(X, strength)
    copy = pickle.loads(pickle.dumps(fitted))
    assert copy.score(X, strength) > 0.99
    assert copy.predict(X).tolist() == fitted.study_.compact.predict(X).tolist()
    assert copy.model_.targets == ["strength"]
    assert copy.study_.summary()["rows"] == {"total": 80, "test": 0}
    copy.study_.export(tmp_path / "model.c")
    assert '"sand": a category' in (tmp_path / "model.h").read_text()


def test_a_list_of_rows_may_mix_numbers_and_text(mixes):
    X, strength = mixes
    rows = X.to_numpy().tolist()
    assert StructSearchRegressor(trials=2).fit(rows, strength.tolist()).score(rows, strength) > 0.99


@pytest.mark.parametrize(
    "classes", [[10, 9, -1], ["nan", "1", "1.0"], ["weak", "中", "strong"], ["01", "02", "10"], ["a", "a.", "A"]]
)
def test_a_classifier_returns_the_original_labels(classes, mixes):
    X, strength = mixes
    y = np.array(classes)[pd.qcut(strength, 3, labels=False)]
    fitted = StructSearchClassifier(trials=2).fit(X, y)
    assert fitted.classes_.tolist() == sorted(classes)
    assert (fitted.predict(X) == y).mean() > 0.85
    if classes[0] in (10, "weak", "01"):
        assert fitted.model_.predict(X).tolist() == fitted.predict(X).tolist()


def test_an_estimator_works_in_a_pipeline_under_cross_validation(mixes):
    X, _ = mixes
    pipeline = make_pipeline(StandardScaler(), StructSearchRegressor(trials=2))
    assert cross_val_score(pipeline, X[["water", "y"]], 2 * X["water"], cv=2).min() > 0.99


def test_options_reach_the_search_but_cannot_contradict_the_parameters(mixes):
    assert StructSearchRegressor(trials=2, options={"ignore": "y"}).fit(*mixes).model_.inputs == ["water", "sand"]
    with pytest.raises(InputError, match="'seed'"):
        StructSearchRegressor(options={"seed": 1}).fit(*mixes)


def test_without_scikit_learn_the_import_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "structsearch.estimators")
    with pytest.raises(ImportError, match=r"pip install.*\[sklearn\]"):
        importlib.import_module("structsearch.estimators")
