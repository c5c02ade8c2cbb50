import signal
import sys
from contextlib import nullcontext
from dataclasses import replace
from itertools import count

import pytest

from structsearch import load_study
from structsearch.selection.trial import Candidate
from structsearch.storage import connection
from structsearch.storage.interrupts import defer_interrupt
from tests.small_studies import run_small_search


@pytest.fixture(autouse=True)
def default_sigint_handler():
    """A test run in the background inherits the signal as ignored."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


def write_with_interrupt(study_storage, candidate, step):
    """Raise SIGINT at call or return number `step` of the write. Return False if the write has fewer steps."""
    steps = count(1)
    try:
        sys.setprofile(lambda *event: next(steps) == step and signal.raise_signal(signal.SIGINT))
        study_storage.write({}, [candidate])
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def test_ctrl_c_at_any_step_of_a_write_leaves_the_study_consistent_and_writable(storage, monkeypatch):
    study_storage = run_small_search(storage, trials=2).storage
    monkeypatch.setattr(connection, "LOCK_TIMEOUT_SECONDS", 0.1)
    trial, network = study_storage.trials[1], study_storage.load_predictor(1)
    with study_storage.acquire_lease():
        for step in count(1, 13):
            if not write_with_interrupt(
                study_storage, Candidate(replace(trial, number=len(study_storage.trials)), network), step
            ):
                break
    assert step > 500
    assert load_study(study_storage.name, storage).storage.trial_count == len(study_storage.trials)


@pytest.mark.parametrize("inner", [nullcontext, defer_interrupt], ids=["alone", "nested"])
def test_a_second_ctrl_c_is_not_deferred(inner):
    deferred_signals = []
    with pytest.raises(KeyboardInterrupt), defer_interrupt(), inner():
        for signal_number in (1, 2):
            signal.raise_signal(signal.SIGINT)
            deferred_signals.append(signal_number)
    assert deferred_signals == [1] and signal.getsignal(signal.SIGINT) is signal.default_int_handler
