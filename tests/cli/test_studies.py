import io
import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
import pytest
from click.testing import CliRunner

from structsearch import list_studies, load_study
from structsearch.cli import main, progress
from structsearch.strategies import STRATEGY_NAMES
from structsearch.training.trainers import TRAINERS
from studies.benchmarks.kills import is_alive, make_table
from tests.small_studies import find_worker_processes, make_cli_arguments, wait_until

COMMAND = [sys.executable, "-m", "structsearch"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STRUCTSEARCH_STORAGE", raising=False)
    make_table(0).to_csv("numbers.csv", index=False)
    make_table(1).to_csv("classes.csv", index=False)
    make_table(0).head(5).to_csv("few.csv", index=False)


def invoke(*arguments, exit_code=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def test_a_study_is_run_inspected_resumed_without_its_table_and_deleted():
    result = invoke("run", "numbers.csv", *make_cli_arguments())
    assert result.stdout.startswith("numbers: y from 3 inputs, 120 rows (24 held out), 4 trials in")
    assert "Task: regression" in result.stderr and "compact" in result.stdout
    for detail in ("Consistency", "E1 train", "Test errors were measured"):
        assert detail not in result.stdout and detail in invoke("show").stdout
    assert set(result.stdout.splitlines()) < set(invoke("show").stdout.splitlines())
    summary = json.loads(invoke("show", "--json").stdout)
    assert {"name", "state", "task", "targets", "inputs", "ignored", "rows", "trials", "seconds"} <= set(summary)
    assert {"trial", "structure", "hidden", "weights", "train", "check", "forecast", "E", "test"} <= set(
        summary["best"]
    )
    assert list(pd.read_csv(io.StringIO(invoke("show", "--rows").stdout))) == [
        "row",
        "role",
        "observed",
        "predicted",
        "prediction_kind",
        "fitted",
    ]
    trials = json.loads(invoke("trials", "--json").stdout)
    assert pd.read_csv(io.StringIO(invoke("trials", "--csv").stdout)).number.tolist() == [
        trial["number"] for trial in trials
    ]
    assert "best" in invoke("trials").stdout

    Path("numbers.csv").unlink()
    assert "finished already" in invoke("resume").stderr
    assert json.loads(invoke("resume", "--trials", "1", "--json").stdout)["trials"] == 5
    assert "finished" in invoke("list").stdout
    assert "Did you mean 'numbers'" in invoke("delete", "number", exit_code=2).stderr
    invoke("delete", "numbers")
    assert json.loads(invoke("list", "--json").stdout) == []


def test_each_class_recall_is_listed_beside_the_majority_class_baseline():
    lines = [line.split() for line in invoke("run", "classes.csv", *make_cli_arguments(trials=2)).stdout.splitlines()]
    majority = json.loads(invoke("show", "--json").stdout)["commonest"]
    rows = load_study().rows()
    assert majority["class"] == rows[rows.role != "test"].observed.mode()[0]
    assert majority["accuracy"] == (rows[rows.role == "test"].observed == majority["class"]).mean()
    assert {line[0]: line[-1] for line in lines if line and line[0] in ("high", "low")} == {
        name: "1.000" if name == majority["class"] else "0.000" for name in ("high", "low")
    }


def test_the_large_sample_method_alone_prints_its_sizes_and_that_nothing_is_left():
    text = invoke(
        "run", "numbers.csv", *make_cli_arguments(strategy="large-sample", trials=99), "--plain", "--no-refit"
    ).stdout
    for part in ("training error   validation error", "Large-sample method:", "used up"):
        assert part in text
    assert "the very weights" in invoke("show").stdout


def test_several_targets_are_scored_one_by_one():
    assert "best, by target" in invoke("run", "numbers.csv", *make_cli_arguments(trials=2), "--target", "a").stdout
    assert invoke("show", "--rows").stdout.startswith(
        "row,role,y_observed,y_predicted,a_observed,a_predicted,prediction_kind,y_fitted,a_fitted\n"
    )


def test_a_terminal_and_only_a_terminal_gets_a_bar_with_the_best_result_so_far(monkeypatch):
    monkeypatch.setattr(progress, "REFRESH_INTERVAL_SECONDS", -1)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    for is_terminal in (True, False):
        stream = io.StringIO()
        stream.isatty = partial(bool, is_terminal)
        with redirect_stderr(stream):
            main(["run", "numbers.csv", *make_cli_arguments(trials=2)], standalone_mode=False)
        assert ("2 trials, best " in stream.getvalue()) == ("\x1b" in stream.getvalue()) == is_terminal


def test_the_storage_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("STRUCTSEARCH_STORAGE", "sqlite:///other.db")
    invoke("run", "numbers.csv", *make_cli_arguments(trials=1))
    assert [path.name for path in Path().glob("*.db*")] == ["other.db"]


def test_the_next_command_finds_the_database_that_a_study_file_named():
    Path("a study.toml").write_text('data = "numbers.csv"\nstorage = "custom.db"')
    suggested_command = invoke("run", "a study.toml", *make_cli_arguments(trials=1)).stdout.rpartition(
        ", or structsearch "
    )[2]
    invoke(*shlex.split(suggested_command))
    assert Path("model.json").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.csv", "--target", "y"], "absent.csv"),
        (["run", "numbers.csv"], "--target"),
        (["run", "few.csv", "--target", "y"], "needs at least 10"),
        (["run", "numbers.csv", "--target", "kinds"], "Did you mean 'kind'"),
        (["run", "numbers.csv", "--target", "y", "--strategy", "cascad"], "Did you mean 'cascade'"),
        (["run", "numbers.csv", "--target", "y", "--trials", "many"], "--trials cannot be 'many'"),
        (["run", "numbers.csv", "--target", "y", "--test", "absent.csv"], "absent.csv"),
        (["run", "numbers.csv", "--target", "y", "--storage", "mysql://a/b"], "must be a file name"),
        (["show"], "There is no database structsearch.db"),
        (["resume", "a"], "There is no database"),
        (["delete", "a"], "There is no database"),
        (["show", "--json", "--rows"], "Choose one"),
    ],
)
def test_bad_input_gives_one_message_and_leaves_no_file(arguments, message):
    result = invoke(*arguments, *(["--jobs", "1"] if arguments[0] == "run" else []), exit_code=2)
    assert message in result.stderr and len(result.stderr.splitlines()) == 1 and not result.stdout
    assert not list(Path().glob("*.db*"))


def test_the_help_of_run_lists_the_codes_own_choices():
    text = "".join(invoke("run", "--help").stdout.split())
    assert ",".join(STRATEGY_NAMES) in text and ",".join(TRAINERS) in text and "--no-refit" in text


@pytest.mark.parametrize(
    ("arguments", "forbidden"),
    [(["--help"], {"numpy"}), (["show"], {"pandas", "scipy", "optuna", "pydantic", "joblib"})],
)
def test_a_quick_command_imports_no_heavy_library(arguments, forbidden):
    invoke("run", "numbers.csv", *make_cli_arguments(trials=1))
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "click" in imported and not forbidden & imported


@pytest.mark.skipif(os.name == "nt", reason="sends signals")
def test_ctrl_c_and_a_kill_leave_a_stopped_study_and_no_worker():
    def start_process(*arguments):
        initial_trial_count = sum(entry["trials"] for entry in list_studies())
        process = subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True, start_new_session=True)
        wait_until(lambda: any(entry["trials"] > initial_trial_count for entry in list_studies()))
        wait_until(lambda: len(find_worker_processes(psutil.Process(process.pid))) == 2)
        return process, find_worker_processes(psutil.Process(process.pid))

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a child would inherit an ignored Ctrl-C
    process, workers = start_process("run", "numbers.csv", "--target", "y", "--trials", "9999", "--jobs", "2")
    signal.signal(signal.SIGINT, handler)
    os.killpg(process.pid, signal.SIGINT)
    notes = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and "structsearch resume numbers" in notes and "Traceback" not in notes
    assert not any(map(is_alive, workers))
    assert "The study is stopped" in invoke("show").stdout
    invoke("export", "-o", "model.json")

    process, workers = start_process("resume")
    assert "still running" in invoke("delete", "numbers", exit_code=2).stderr
    process.kill()
    wait_until(lambda: not any(map(is_alive, workers)), 30)
    assert load_study().state == "stopped" and "Traceback" not in process.communicate()[1]
