"""The commands, settings and versions that reproduce a study."""

import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

from structsearch.report.data import ReportData
from structsearch.study.records import get_limits

EXECUTION_OPTIONS = ("jobs", "dask", "study")  # these do not affect the result


class ReproductionGuide(NamedTuple):
    commands: list[str]
    caveat: str
    details: dict[str, str]


def _filter_relevant_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that have a value and affect the result."""
    return {
        name: value for name, value in options.items() if name not in EXECUTION_OPTIONS and value not in (None, (), [])
    }


def _iter_arguments(options: dict[str, Any]) -> Iterator[str]:
    for name, value in _filter_relevant_options(options).items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, bool):
            yield flag if value else f"--no-{flag[2:]}"
            continue
        for item in value if isinstance(value, list | tuple) else [value]:
            yield from (flag, repr(item).removesuffix(".0") if isinstance(item, float) else str(item))


def _iter_commands(data: ReportData) -> Iterator[list[str]]:
    provenance = data.provenance
    options = {"target": data.settings["target"]} | provenance["options"] | {"seed": data.settings["seed"]}
    test_arguments = ["--test", provenance["test"] or "TEST.csv"] * (data.metadata["scoring"] == "test")
    command = ["run"]
    if "source_study" in provenance:
        command, options = ["refit", provenance["source_study"]], provenance["options"]
    yield [*command, provenance["data"] or "TABLE.csv", *test_arguments, *_iter_arguments(options)]
    for extension in get_limits(data.storage).extensions[1:]:  # the first one is the budget of `run`
        yield ["resume", *_iter_arguments(extension.to_dict())]


def _iter_caveats(data: ReportData) -> Iterator[str]:
    extensions = get_limits(data.storage).extensions
    if data.provenance["data"] is None:
        yield "The table was not given as a file: save it as TABLE.csv."
    if any(extension.time_limit for extension in extensions):
        yield "Under a time limit the result depends on the machine’s speed, so a repeat will not be the same."
    elif len(extensions) > 1:
        yield "With these versions on the same machine this gives the same result, unless a run was stopped early."
    else:
        yield "With these versions on the same machine this gives the same result, on any number of workers."


def build_reproduction_guide(data: ReportData) -> ReproductionGuide:
    provenance = data.provenance
    default_settings = (
        f"{name.replace('_', ' ')} {('no', 'yes')[value] if isinstance(value, bool) else value}"
        for name, value in _filter_relevant_options(data.settings).items()
        if name != "seed" and name not in provenance["options"]
    )
    details = {
        "other settings": ", ".join(default_settings),
        "versions": ", ".join(f"{name} {version}" for name, version in provenance["versions"].items()),
        "begun": provenance["created"].replace("T", " ").replace("+00:00", " UTC"),
    }
    commands = [shlex.join(["structsearch", *arguments]) for arguments in _iter_commands(data)]
    return ReproductionGuide(commands, " ".join(_iter_caveats(data)), details)
