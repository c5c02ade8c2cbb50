"""The fixtures were pickled by the first release. format1_pickles.json holds that release's predictions."""

import bz2
import gzip
import json
import lzma
import pickle
import pickletools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import structsearch
from structsearch import InputError, migrate_pickle

FIXTURES = Path(__file__).with_name("fixtures")
EXPECTED = json.loads((FIXTURES / "format1_pickles.json").read_text("utf-8"))
ROWS = pd.DataFrame(EXPECTED["rows"])
STUDY_PICKLE = FIXTURES / "format1_study.pickle"


def assert_columns_close(frame, expected):
    np.testing.assert_allclose(frame[list(expected)], pd.DataFrame(expected), rtol=1e-9)


def test_a_study_keeps_its_models_and_can_be_resumed():
    study = migrate_pickle(STUDY_PICKLE)
    assert type(study) is structsearch.Study
    assert_columns_close(study.best.predictions(ROWS, interval=0.9), EXPECTED["study"])
    np.testing.assert_allclose(study.model(1).predict(ROWS), EXPECTED["trial_1"], rtol=1e-9)
    assert len(study.resume(trials=1, jobs=1).trials()) == 3


def test_a_series_model_keeps_its_forecast():
    model = migrate_pickle(FIXTURES / "format1_series_model.pickle")
    assert isinstance(model, structsearch.Model)
    assert_columns_close(model.forecast(pd.DataFrame(EXPECTED["history"]), interval=0.9), EXPECTED["forecast"])


def test_a_nested_estimator_in_a_compressed_joblib_file_keeps_its_probabilities():
    objects = migrate_pickle(FIXTURES / "format1_classifier.joblib")
    classifier = objects["classifier"]
    np.testing.assert_allclose(classifier.predict_proba(ROWS), EXPECTED["probabilities"], rtol=1e-9)
    assert objects["model"] is classifier.model_
    assert classifier.study_.state == "finished"


def test_a_reference_to_a_stored_study_is_reopened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(__file__).parent / "storage" / "fixtures" / "format1.db", "studies.db")
    shutil.copy(FIXTURES / "format1_stored_study.pickle", "study.pickle")
    study = migrate_pickle("study.pickle")
    assert study.summary() == structsearch.load_study("table", "studies.db").summary()


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_a_compressed_file_is_read(compress, tmp_path):
    (tmp_path / "study").write_bytes(compress(STUDY_PICKLE.read_bytes()))
    assert migrate_pickle(tmp_path / "study").state == "finished"


@pytest.mark.parametrize("name", ["format1_study.pickle", "format1_series_model.pickle", "format1_classifier.joblib"])
def test_a_new_pickle_names_only_stable_modules_and_loads(name, tmp_path):
    original = migrate_pickle(FIXTURES / name)
    content = pickle.dumps(original)
    strings = {argument for _, argument, _ in pickletools.genops(content) if isinstance(argument, str)}
    modules = {text for text in strings if text.startswith("structsearch.")}
    assert modules - {"structsearch.estimators"} == {"structsearch.pickling"}
    (tmp_path / name).write_bytes(content)
    assert repr(pickle.loads(content)) == repr(migrate_pickle(tmp_path / name)) == repr(original)


@pytest.mark.parametrize("name", ["format1_study.pickle", "format1_series_model.pickle"])
def test_a_pickle_of_a_newer_format_names_both_versions(name):
    original = migrate_pickle(FIXTURES / name)
    restore, (kind, document) = getattr(original, "storage", original).__reduce__()
    with pytest.raises(InputError, match=r"format 99 \(structsearch 9.0\).*up to format 2"):
        restore(kind, document | {"format_version": 99, "release": "9.0"})


@pytest.mark.parametrize(
    "content",
    [b"", b"a,b\n1,2\n", STUDY_PICKLE.read_bytes()[:5000], b"cstructsearch.study.single\nTraining\n."],
    ids=["empty", "text", "truncated", "other class"],
)
def test_an_unsupported_file_raises_an_input_error(content, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match="Cannot migrate"):
        migrate_pickle(tmp_path / "file")


def test_a_missing_file_raises_an_input_error(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        migrate_pickle(tmp_path / "absent")
