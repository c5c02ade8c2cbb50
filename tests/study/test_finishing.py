import json

import pytest
from click.testing import CliRunner

from structsearch import InputError, load_study
from structsearch.api.studies import create_study
from structsearch.cli import main
from studies.benchmarks.kills import make_table
from tests.small_studies import SMALL_SEARCH_OPTIONS, make_interrupting_callback, run_small_search


@pytest.fixture
def storage(tmp_path):
    return str(tmp_path / "studies.db")


def make_stopped_study(storage):
    with pytest.raises(KeyboardInterrupt):
        run_small_search(storage, trials=500, progress=make_interrupting_callback(2))
    return load_study(None, storage)


def test_finish_scores_the_recorded_trials_and_adds_none(storage):
    trial_count = len(make_stopped_study(storage).trials())
    result = CliRunner().invoke(main, ["resume", "--finish", "--json", "--storage", storage])
    summary = json.loads(result.stdout)
    assert (summary["state"], summary["trials"], summary["provisional"]) == ("finished", trial_count, False)
    assert summary["best"]["test"] is not None
    assert len(load_study(None, storage).resume(trials=1).trials()) == trial_count + 1


def test_a_recorded_finish_request_gives_the_linear_network_if_there_is_no_trial(storage):
    create_study(make_table(0), storage=storage, **SMALL_SEARCH_OPTIONS).extend(finish=True)
    study = load_study(None, storage).resume()
    assert (study.state, list(study.trials()["strategy"])) == ("finished", ["linear"])
    revision = load_study(None, storage).revision
    study.extend(finish=True)
    assert study.resume(finish=True).state == "finished" and load_study(None, storage).revision == revision


def test_finish_refuses_additional_trials(storage):
    with pytest.raises(InputError, match="cannot be combined"):
        create_study(make_table(0), storage=storage, **SMALL_SEARCH_OPTIONS).resume(finish=True, trials=3)


def test_a_recorded_failure_is_stored_until_the_study_is_resumed(storage):
    create_study(make_table(0), storage=storage, **SMALL_SEARCH_OPTIONS).record_failure("Its process died.")
    summary = load_study(None, storage).summary()
    assert (summary["state"], summary["error"]) == ("failed", "Its process died.")
    assert load_study(None, storage).resume(finish=True).summary()["error"] is None
