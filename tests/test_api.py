import annotationlib
import copy
import inspect
import json
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import structsearch
from structsearch import InputError, load_study
from structsearch.api.studies import StudyStateError, create_study
from studies.benchmarks.kills import collect_deterministic_results, make_table
from tests.small_studies import SMALL_SEARCH_OPTIONS, make_interrupting_callback, run_small_search


@pytest.fixture(scope="module")
def study():
    return run_small_search()


def test_a_search_in_memory_writes_and_prints_nothing(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    assert run_small_search(trials=2).state == "finished"
    assert not list(tmp_path.iterdir()) and capfd.readouterr() == ("", "")


def test_a_study_in_memory_can_be_pickled_and_copied(study):
    for duplicate in (pickle.loads(pickle.dumps(study)), copy.deepcopy(study)):
        assert collect_deterministic_results(duplicate, make_table(0)) == collect_deterministic_results(
            study, make_table(0)
        )


def test_the_rows_give_the_held_out_error_that_the_summary_reports(study):
    rows, summary = study.rows(), json.loads(json.dumps(study.summary(), allow_nan=False))
    assert rows["row"].tolist() == list(range(1, 121))
    np.testing.assert_allclose(rows["observed"], make_table(0)["y"], atol=1e-11)
    held_out = rows[rows["role"] == "test"]
    assert summary["rows"] == {"total": 120, "test": len(held_out)}
    assert summary["best"]["test"]["rmse"] == pytest.approx(
        np.sqrt(np.mean((held_out.observed - held_out.predicted) ** 2))
    )


def test_the_exported_model_gives_the_reported_error_on_a_test_table(tmp_path):
    study = run_small_search(test=make_table(2), holdout=None)
    study.export(tmp_path / "model.json")
    errors = structsearch.load(tmp_path / "model.json").predict(make_table(2)) - make_table(2)["y"]
    assert study.summary()["best"]["test"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_trials_are_ranked_by_e_and_each_can_be_picked(study):
    trials = study.trials()
    assert trials["E"].is_monotonic_increasing and sorted(trials["number"]) == [0, 1, 2, 3]
    assert [study.model(number).weights for number in trials["number"]] == trials["weights"].tolist()
    for pick in (4, -1, "bets", "1.5"):
        with pytest.raises(InputError, match="from 0 to 3"):
            study.model(pick)


def test_an_interrupted_search_has_a_best_so_far_and_resumes_to_the_same_end(study):
    with pytest.raises(KeyboardInterrupt) as interrupt:
        run_small_search(progress=make_interrupting_callback(2))
    stopped = interrupt.value.study
    summary = stopped.summary()
    assert (summary["state"], summary["provisional"], summary["trials"], summary["best"]["test"]) == (
        "stopped",
        True,
        2,
        None,
    )
    assert np.isfinite(stopped.best.predict(make_table(0))).all()
    with pytest.raises(StudyStateError, match="until it is finished"):
        stopped.rows()
    assert collect_deterministic_results(stopped.resume(), make_table(0)) == collect_deterministic_results(
        study, make_table(0)
    )


def test_a_failure_is_recorded_with_its_cause(tmp_path):
    with pytest.raises(OSError, match="disk error"):
        run_small_search(tmp_path / "a.db", progress=make_interrupting_callback(1, OSError("disk error")))
    failed = load_study(None, tmp_path / "a.db")
    assert (failed.state, failed.summary()["error"]) == ("failed", "disk error")
    assert failed.resume().summary()["error"] is None


def test_resuming_with_more_trials_keeps_the_earlier_ones(study):
    extended = copy.deepcopy(study)
    assert extended.resume().summary() == study.summary()
    extended.extend(trials=2)
    assert extended.state == "stopped" and not extended.summary()["provisional"]
    assert extended.resume().storage.trials[:4] == study.storage.trials
    assert (extended.state, len(extended.trials())) == ("finished", 6)
    assert extended.summary()["seconds"] > study.summary()["seconds"]


def test_a_search_in_any_thread_stops_when_asked(tmp_path):
    created_study = create_study(
        make_table(0), storage=tmp_path / "a.db", target="y", trials=100_000, jobs=1, holdout=0.2
    )
    assert not created_study.stop()
    has_started = threading.Event()
    thread = threading.Thread(target=lambda: created_study.resume(progress=lambda *_: has_started.set()), daemon=True)
    thread.start()
    assert has_started.wait(60) and load_study(None, tmp_path / "a.db").stop()
    thread.join(60)
    assert load_study(None, tmp_path / "a.db").state == "stopped"


def test_a_study_file_gives_options_that_the_caller_can_override(tmp_path):
    make_table(0).to_csv(tmp_path / "table.csv", index=False)
    file = tmp_path / "mine.toml"
    file.write_text('data = "table.csv"\nstorage = "custom.db"\ntarget = "y"\ntrials = 9\nno-refit = true\njobs = 1')
    study = structsearch.search(file, trials=2, holdout=0.2, seed=None)
    assert (study.name, len(study.trials()), study.summary()["refit"]) == ("mine", 2, False)
    assert load_study("mine", tmp_path / "custom.db").state == "finished"
    with pytest.raises(InputError):
        create_study(file, storage=tmp_path / "custom.db", **SMALL_SEARCH_OPTIONS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data = ", "not valid TOML"),
        ('target = "y"', "does not name its table"),
        ("data = 3", "path in quotes"),
        ('data = "a.csv"\ntarget = "y"\ntrails = 3', "Did you mean 'trials'"),
    ],
)
def test_a_wrong_study_file_says_what_is_wrong(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        structsearch.search(tmp_path / "study.toml")


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "import time, psutil, structsearch\n"
        "list_workers = lambda: [p for p in psutil.Process().children() if 'popen_loky' in str(p.cmdline())]\n"
        "print('top', flush=True)\n"
        "def wait_for_workers(storage, stage, fraction_done):\n"
        "    while sum(p.cpu_times().user > 0.2 for p in list_workers()) < 2: time.sleep(0.05)\n"
        "rows = {'x': [k / 7 for k in range(40)][::-1], 'y': [k * k % 11 for k in range(40)]}\n"
        "options = dict(target='y', input='x', trials=2, jobs=2, holdout=0, progress=wait_for_workers)\n"
        "print(structsearch.search(rows, **options).state, list_workers())\n"
    )
    result = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (result.stdout, result.stderr) == ("top\nfinished []\n", "")


def test_public_methods_have_signatures_for_help_and_editors(study):
    methods = [
        method
        for instance in (study, study.best)
        for _, method in inspect.getmembers(type(instance), inspect.isfunction)
    ]
    assert all(inspect.signature(method).parameters for method in methods)


@pytest.mark.parametrize("name", [name for name in structsearch.__all__ if name.islower() and name[0] != "_"])
def test_a_public_function_documents_every_parameter(name):
    assert not find_undocumented_parameters(getattr(structsearch, name))


def test_the_methods_of_a_study_document_every_parameter():
    methods = inspect.getmembers(structsearch.Study, inspect.isfunction)
    assert not [name for name, method in methods if name[0] != "_" and find_undocumented_parameters(method)]


def find_undocumented_parameters(function):
    arguments_section = inspect.getdoc(function).partition("Args:")[2]
    parameters = inspect.signature(function, annotation_format=annotationlib.Format.STRING).parameters
    return [name for name in parameters if name != "self" and f"{name}:" not in arguments_section]
