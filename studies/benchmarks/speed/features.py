"""Each feature's benchmark, which takes the interfaces and the inputs of one size, and yields measurements."""

import runpy
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd

import structsearch
from structsearch.export import FORMATS
from structsearch.io import read_table
from structsearch.io.writing import encode_csv
from structsearch.settings import format_option_name
from studies.benchmarks.lm_step import make_smooth_table
from studies.benchmarks.predicting import build_equivalent_models
from studies.benchmarks.service import wait_for_state
from studies.benchmarks.speed.inputs import BenchmarkInputs, InputFile
from studies.benchmarks.speed.interfaces import (
    COMMAND,
    ESTIMATOR,
    MODEL_START_UP_FACTOR,
    PYTHON,
    SERVICE,
    STUDY_START_UP_FACTOR,
    Call,
    Interfaces,
)
from studies.benchmarks.speed.measurements import LimitTerm, Measurement
from studies.benchmarks.timing import measure_min_seconds

QUERY_LIMIT, JOB_LIMIT = [LimitTerm(0.1)], [LimitTerm(1.0)]
SINGLE_ROW_LIMIT, REPORT_LIMIT, DEFAULT_SEARCH_LIMIT = [LimitTerm(0.005)], [LimitTerm(3.0)], [LimitTerm(10.0)]
# To detect a file's encoding, delimiter, header and decimal mark, which pandas does not.
FORMAT_DETECTION_LIMIT = LimitTerm(0.02)
EXPLAINED_ROW_COUNT = 200


def benchmark_start_up(interfaces: Interfaces, inputs: BenchmarkInputs) -> Iterator[Measurement]:
    if inputs.name != "small":
        return
    table = inputs.table
    commands = [
        (["--help"], 1.0),
        (["predict", table.export_model(".json"), table.path], MODEL_START_UP_FACTOR),
        (["show", table.study.name], STUDY_START_UP_FACTOR),
    ]
    for command, factor in commands:
        seconds = interfaces.measure_seconds(interfaces.make_command(*command), round_count=5)
        yield Measurement(f"start-up of `{command[0]}`", COMMAND, seconds, [interfaces.make_start_up_limit(factor)])


def benchmark_reading(interfaces: Interfaces, inputs: BenchmarkInputs) -> Iterator[Measurement]:
    path = inputs.table.path
    limit = [
        FORMAT_DETECTION_LIMIT,
        LimitTerm(interfaces.measure_seconds(partial(pd.read_csv, path)), "`read_csv`", 1.5),
    ]
    yield from interfaces.measure_all(
        "read", partial(read_table, path), limit, request=interfaces.make_request("preview", path)
    )


def _make_blocking_call(interfaces: Interfaces, request: Call) -> Call:
    return lambda: wait_for_state(interfaces.client, request().json()["name"], "finished", poll_interval_seconds=0.1)


def _measure_searches(feature: str, calls: dict[str, Call], time_limit: float | None) -> Iterator[Measurement]:
    """Run each call once, and measure its elapsed time."""
    limit = [LimitTerm(time_limit, "the time limit", 1.1)] if time_limit else DEFAULT_SEARCH_LIMIT
    for interface, call in calls.items():
        yield Measurement(feature, interface, measure_min_seconds(call, time.perf_counter, round_count=1), limit)


def benchmark_search(interfaces: Interfaces, inputs: BenchmarkInputs) -> Iterator[Measurement]:
    table = inputs.table
    rows, options = pd.read_csv(table.path), {"target": "y", **table.options}
    estimator = structsearch.StructSearchRegressor(n_jobs=-1, **table.options)
    calls = {
        PYTHON: table.search,
        ESTIMATOR: partial(estimator.fit, rows.drop(columns="y"), rows["y"]),
        COMMAND: interfaces.make_command(
            "run", table.path, *(f"{format_option_name(name)}={value}" for name, value in options.items())
        ),
        SERVICE: _make_blocking_call(interfaces, interfaces.make_request("studies", table.path, data=options)),
    }
    yield from _measure_searches("search", calls, table.options.get("time_limit"))


def benchmark_resume(interfaces: Interfaces, inputs: BenchmarkInputs) -> Iterator[Measurement]:
    name, seconds = inputs.table.study.name, inputs.size.time_limit
    calls = {
        PYTHON: lambda: inputs.table.load().resume(time_limit=seconds),
        COMMAND: interfaces.make_command("resume", name, "--time-limit", seconds),
        SERVICE: _make_blocking_call(
            interfaces, interfaces.make_request(f"studies/{name}/resume", json={"time_limit": seconds})
        ),
    }
    yield from _measure_searches("resume", calls, seconds)


def benchmark_refit(interfaces: Interfaces, inputs: BenchmarkInputs) -> Iterator[Measurement]:
    """A refit must take no longer than the search did."""
    table = inputs.table
    limit = [LimitTerm(table.study.summary()["seconds"], "the search")]
    calls = {
        PYTHON: lambda: table.load().refit(table.path),
        COMMAND: interfaces.make_command("refit", table.name, table.path),
        SERVICE: _make_blocking_call(interfaces, interfaces.make_request(f"studies/{table.name}/refit", table.path)),
    }
    for interface, call in calls.items():
        yield Measurement("refit", interface, measure_min_seconds(call, time.perf_counter, round_count=1), limit)


def benchmark_inspection(interfaces: Interfaces, inputs: BenchmarkInputs) -> Iterator[Measurement]:
    table, name = inputs.table, inputs.table.study.name
    listing = partial(structsearch.list_studies, table.storage)
    yield from interfaces.measure_all("list", listing, QUERY_LIMIT, ["list"], interfaces.make_request("studies"))
    show_request, trials = interfaces.make_request(f"studies/{name}"), interfaces.make_request(f"studies/{name}/trials")
    yield from interfaces.measure_all("show", lambda: table.load().summary(), QUERY_LIMIT, ["show", name], show_request)
    yield from interfaces.measure_all("trials", lambda: table.load().trials(), QUERY_LIMIT, ["trials", name], trials)
    yield from interfaces.measure_all(
        "show rows", lambda: encode_csv(table.load().rows()), JOB_LIMIT, ["show", name, "--rows"]
    )
    yield from interfaces.measure_all(
        "show scores", lambda: table.load().scores("compact"), JOB_LIMIT, ["show", name, "--pick=compact"]
    )


def _measure_script_limit(interfaces: Interfaces, input_file: InputFile) -> list[LimitTerm]:
    """Return a limit relative to a script in which pandas reads and writes, and the exported module predicts."""
    predict = runpy.run_path(str(input_file.export_model(".py")))["predict"]
    seconds = interfaces.measure_seconds(
        lambda: pd.read_csv(input_file.path).assign(predicted=predict).to_csv(index=False)
    )
    return [FORMAT_DETECTION_LIMIT, LimitTerm(seconds, "a script", 1.5)]


def _measure_predictions(
    interfaces: Interfaces,
    feature: str,
    input_file: InputFile,
    verb: str,
    limit: list[LimitTerm],
    interval: float | None = None,
) -> Iterator[Measurement]:
    """Time `verb`, which is predict or forecast, from a file to CSV."""
    path = input_file.export_model(".json")
    fields = {"interval": interval} if interval else {}
    command = [verb, path, input_file.path, *(f"--{name}={value}" for name, value in fields.items())]
    request = interfaces.make_request(f"studies/{input_file.name}/{verb}", input_file.path, data=fields)
    yield from interfaces.measure_all(
        feature, _make_prediction_call(path, input_file, verb, interval), limit, command, request
    )


def _make_prediction_call(path: Path, input_file: InputFile, verb: str, interval: float | None = None) -> Call:
    model = structsearch.load(path)
    method = model.predictions if verb == "predict" else model.forecast
    return lambda: encode_csv(method(input_file.path, interval=interval))


def benchmark_prediction(interfaces: Interfaces, inputs: BenchmarkInputs) -> Iterator[Measurement]:
    table = inputs.table
    yield from _measure_predictions(
        interfaces, "predict a file", table, "predict", _measure_script_limit(interfaces, table)
    )
    row = pd.read_csv(table.path, nrows=1).drop(columns="y").to_dict("records")
    request = interfaces.make_request(f"studies/{table.name}/predict", json={"rows": row})
    yield Measurement("predict one row", SERVICE, interfaces.measure_seconds(request), SINGLE_ROW_LIMIT)


def benchmark_against_scikit_learn(interfaces: Interfaces, inputs: BenchmarkInputs) -> Iterator[Measurement]:
    """The same weights in a pipeline, in a model, and in an estimator."""
    training_frame = make_smooth_table(200, 8)
    target = training_frame.pop("y")
    pipeline, model = build_equivalent_models(training_frame, (30, 15), "tanh")
    estimator = structsearch.StructSearchRegressor(trials=1).fit(training_frame, target)
    estimator.model_ = model
    rows = make_smooth_table(inputs.size.prediction_row_count, 8).drop(columns="y")
    limit = LimitTerm(interfaces.measure_seconds(partial(pipeline.predict, rows)), "scikit-learn", 0.5)
    for interface, predictor in {PYTHON: model, ESTIMATOR: estimator}.items():
        feature = f"predict {len(rows):,} in memory"
        yield Measurement(feature, interface, interfaces.measure_seconds(partial(predictor.predict, rows)), [limit])


def benchmark_intervals(interfaces: Interfaces, inputs: BenchmarkInputs) -> Iterator[Measurement]:
    table = inputs.table
    limit = [
        LimitTerm(
            interfaces.measure_seconds(_make_prediction_call(table.export_model(".json"), table, "predict")),
            "without them",
            2,
        )
    ]
    yield from _measure_predictions(interfaces, "intervals", table, "predict", limit, interval=0.9)


def benchmark_forecast(interfaces: Interfaces, inputs: BenchmarkInputs) -> Iterator[Measurement]:
    limit = _measure_script_limit(interfaces, inputs.series)
    yield from _measure_predictions(interfaces, "forecast", inputs.series, "forecast", limit, interval=0.9)


def benchmark_explanation(interfaces: Interfaces, inputs: BenchmarkInputs) -> Iterator[Measurement]:
    table, model_path = inputs.table, inputs.table.export_model(".json")
    path = interfaces.directory / "explained_rows.csv"
    pd.read_csv(table.path, nrows=EXPLAINED_ROW_COUNT).to_csv(path, index=False)
    model = structsearch.load(model_path)
    request = interfaces.make_request(f"studies/{table.name}/explain", path)
    yield from interfaces.measure_all(
        "explain", lambda: encode_csv(model.explain(path)), JOB_LIMIT, ["explain", model_path, path], request
    )


def benchmark_optimization(interfaces: Interfaces, inputs: BenchmarkInputs) -> Iterator[Measurement]:
    path, constraint = inputs.table.export_model(".json"), "x1 + x2 <= 0.5"
    options = {"maximize": "y", "constraints": constraint}
    command = ["optimize", path, "--maximize", "y", "--constraint", constraint]
    request = interfaces.make_request(f"studies/{inputs.table.name}/optimize", json=options)
    call = partial(structsearch.load(path).optimize, **options)
    yield from interfaces.measure_all("optimize", call, JOB_LIMIT, command, request)


def benchmark_export(interfaces: Interfaces, inputs: BenchmarkInputs) -> Iterator[Measurement]:
    table, name = inputs.table, inputs.table.study.name

    def export(path: Path) -> None:
        table.load().export(path)

    for suffix in FORMATS:
        path = interfaces.directory / f"model{suffix}"
        request = interfaces.make_request(f"studies/{name}/export?format={suffix}")
        command = ["export", name, "-o", path]
        yield from interfaces.measure_all(f"export {suffix}", partial(export, path), JOB_LIMIT, command, request)
    path = interfaces.directory / "model.c"
    yield from interfaces.measure_all(
        "export int16",
        lambda: table.load().export(path, pick="compact", precision="int16"),
        JOB_LIMIT,
        ["export", name, "-o", path, "--pick=compact", "--precision=int16"],
        interfaces.make_request(f"studies/{name}/export?format=.c&pick=compact&precision=int16"),
    )


def benchmark_report(interfaces: Interfaces, inputs: BenchmarkInputs) -> Iterator[Measurement]:
    table, name, path = inputs.table, inputs.table.study.name, interfaces.directory / "report.html"
    request = interfaces.make_request(f"studies/{name}/report")
    yield from interfaces.measure_all(
        "report", lambda: table.load().report(path), REPORT_LIMIT, ["report", name, "-o", path], request
    )


# Searching comes first, since the others use its study; resuming comes last, since it changes that study.
FEATURES: dict[str, Callable[[Interfaces, BenchmarkInputs], Iterator[Measurement]]] = {
    "search": benchmark_search,
    "start-up": benchmark_start_up,
    "read": benchmark_reading,
    "inspect": benchmark_inspection,
    "predict": benchmark_prediction,
    "scikit-learn": benchmark_against_scikit_learn,
    "intervals": benchmark_intervals,
    "forecast": benchmark_forecast,
    "explain": benchmark_explanation,
    "optimize": benchmark_optimization,
    "export": benchmark_export,
    "report": benchmark_report,
    "refit": benchmark_refit,
    "resume": benchmark_resume,
}
