"""Kill the controller repeatedly, and check that the resumed study equals an uninterrupted one.

    python -m studies.benchmarks.kills --kills 200 [--storage postgresql://...]

A third of the kills come at a random time, a third between two statements of a transaction, and a third while a
transaction commits. Controllers are forked from a process that has done the imports, so a kill costs little. One study
in four has two worker processes.
"""

import argparse
import multiprocessing
import os
import random
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from sqlalchemy import Engine, event

from structsearch.api import studies as api
from structsearch.storage.connection import Database

KILL_POINTS = ("at a random time", "inside a transaction", "during a commit")
PRELOADED_MODULES = [
    "optuna",
    "structsearch.api.studies",
    "structsearch.study.runner",
    "structsearch.storage.studies",
    __name__,
]
START_TIMEOUT_SECONDS = 120
RUN_TIMEOUT_SECONDS = 600
WORKER_EXIT_TIMEOUT_SECONDS = 5


def make_table(seed: int) -> pd.DataFrame:
    """Return a table with missing values and a categorical input. An odd `seed` gives a classification target."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, 120))
    kind = rng.choice(["x", "y", "z"], 120)
    y = np.sin(2 * a) + b * (kind == "x") + 0.1 * noise
    b[::17] = np.nan
    return pd.DataFrame({"a": a, "b": b, "kind": kind, "y": np.where(y > 0, "high", "low") if seed % 2 else y})


def collect_deterministic_results(study: api.Study, frame: pd.DataFrame) -> dict[str, Any]:
    """Return the trials, results and predictions of `study`, without timings."""
    summary = study.summary()
    return {
        "trials": [trial | {"seconds": None} for trial in study.trial_records()],
        "result": {key: summary[key] for key in ("state", "best", "compact", "linear", "importance", "large_sample")},
        "predictions": [
            model.predict_rows(model.read(frame)).outputs.tolist() for model in (study.best, study.compact)
        ],
    }


def _install_kill_hook(kill_point: str, rng: random.Random, max_statements: int) -> None:
    """Install an event listener that kills this process during a database write."""
    kill, event_counter = psutil.Process().kill, count()
    if kill_point == "inside a transaction":
        kill_index = rng.randrange(max_statements)

        @event.listens_for(Engine, "after_cursor_execute")
        def kill_at_statement(connection: Any, cursor: Any, statement: str, *arguments: Any) -> None:
            if statement.startswith(("INSERT", "UPDATE", "DELETE")) and next(event_counter) == kill_index:
                kill()

    elif kill_point == "during a commit":
        kill_index, start_event = rng.randrange(max_statements // 8), threading.Event()
        delay = rng.uniform(0, 1e-4)
        threading.Thread(target=lambda: (start_event.wait(), time.sleep(delay), kill()), daemon=True).start()
        event.listen(Engine, "commit", lambda connection: next(event_counter) == kill_index and start_event.set())


def _list_study_names(storage: str) -> list[str]:
    return [entry["name"] for entry in api.list_studies(storage)]


def _run_or_resume_study(
    storage: str, options: dict[str, Any], kill_point: str | None, seed: int, start_event: Any
) -> None:
    is_new = options["study"] not in _list_study_names(storage)
    if kill_point:
        _install_kill_hook(kill_point, random.Random(seed), 6 * options["trials"])
    start_event.set()
    if is_new:
        api.search(make_table(options["seed"]), storage=storage, **options)
    else:
        api.load_study(options["study"], storage).resume()


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def run_controller(
    storage: str, options: dict[str, Any], kill_point: str | None, rng: random.Random, max_delay_seconds: float
) -> bool:
    """Run or resume the study in a child process. Return whether that process was killed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED_MODULES)
    start_event = context.Event()
    controller = context.Process(
        target=_run_or_resume_study, args=(storage, options, kill_point, rng.getrandbits(32), start_event)
    )
    controller.start()
    assert start_event.wait(START_TIMEOUT_SECONDS), "the controller did not start"
    deadline = time.time() + (
        rng.uniform(0, max_delay_seconds) if kill_point == "at a random time" else RUN_TIMEOUT_SECONDS
    )
    workers: set[psutil.Process] = set()
    while controller.is_alive() and time.time() < deadline:
        with suppress(psutil.NoSuchProcess):
            workers.update(psutil.Process(controller.pid).children() if options["jobs"] > 1 else ())
        controller.join(min(0.05, max(deadline - time.time(), 0)))
    controller.kill()
    controller.join()
    assert controller.exitcode in (0, -9), f"the controller failed with status {controller.exitcode}"
    deadline = time.time() + WORKER_EXIT_TIMEOUT_SECONDS
    while any(map(is_alive, workers)):
        assert time.time() < deadline, "a worker outlived its controller"
        time.sleep(0.02)
    return controller.exitcode == -9


def _check_after_kill(storage: str, name: str, previous_trial_count: int) -> int:
    """Check that the study is consistent or absent and that no trial is lost. Return the trial count."""
    if name not in _list_study_names(storage):
        assert previous_trial_count == 0, "the study was lost"
        return 0
    study = api.load_study(name, storage)
    assert study.state in ("stopped", "finished"), study.state
    assert len(study.storage.trials) >= previous_trial_count, "a recorded trial was lost"
    return len(study.storage.trials)


def _check_optuna_copy(storage: str, name: str, trial_count: int) -> None:
    """Check that Optuna's tables have each trial once, and that none is RUNNING."""
    with Database(storage).open_reader() as connection:
        query = (
            "SELECT value_json, state FROM trial_user_attributes JOIN trials USING (trial_id) JOIN studies USING "
            f"(study_id) WHERE study_name = '{name}' AND key = 'structsearch_trial' ORDER BY number"
        )
        rows = connection.exec_driver_sql(query).all()
    assert [int(number) for number, _ in rows] == list(range(trial_count))
    assert "RUNNING" not in {state for _, state in rows}


def run_crash_test(storage: str, seed: int, kill_points: list[str], jobs: int = 1, trials: int = 20) -> Counter[str]:
    """Kill one study at each of `kill_points` until it finishes, and check it. Return the kill count by point."""
    rng, frame = random.Random(seed), make_table(seed)
    options = {"target": "y", "study": f"kills-{seed}", "seed": seed, "trials": trials, "holdout": 0.2, "jobs": jobs}
    reference_study = api.search(frame, **options | {"jobs": 1})
    max_delay_seconds = reference_study.summary()["seconds"] / 2
    kill_counts: Counter[str] = Counter()
    previous_trial_count = 0
    for kill_point in kill_points:
        if not run_controller(storage, options, kill_point, rng, max_delay_seconds):
            break
        kill_counts[kill_point] += 1
        previous_trial_count = _check_after_kill(storage, options["study"], previous_trial_count)
    else:
        run_controller(storage, options, None, rng, max_delay_seconds)
    resumed = api.load_study(options["study"], storage)
    _check_optuna_copy(storage, options["study"], len(resumed.resume().storage.trials))
    assert collect_deterministic_results(resumed, frame) == collect_deterministic_results(reference_study, frame), (
        f"study {seed} differs from an uninterrupted run"
    )
    api.delete_study(options["study"], storage)
    return kill_counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--storage", help="default: a new SQLite file for each study")
    arguments = parser.parse_args()
    os.environ["PYTHONWARNINGS"] = "ignore:resource_tracker"  # joblib logs its cleanup after each kill
    kill_counts: Counter[str] = Counter()
    study_count = 0
    with tempfile.TemporaryDirectory() as directory:
        while (remaining_kills := arguments.kills - kill_counts.total()) > 0:
            seed = arguments.seed + study_count
            kill_points = random.Random(seed).choices(KILL_POINTS, k=min(remaining_kills, 8))
            storage = arguments.storage or str(Path(directory, f"{seed}.db"))
            parallel_options = (
                {"jobs": 2, "trials": 60} if seed % 4 == 3 else {}
            )  # long enough for the workers to start
            kill_counts += run_crash_test(storage, seed, kill_points, **parallel_options)
            study_count += 1
            print(f"{kill_counts.total()} kills in {study_count} studies", flush=True)
    print(
        "Every study equals its uninterrupted run. Kills:",
        ", ".join(f"{kill_counts[kill_point]} {kill_point}" for kill_point in KILL_POINTS),
    )


if __name__ == "__main__":
    main()
