"""The contenders. Each module offers `fit_models(problem, contender)`, which yields a `FittedModel` for each model."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Contender:
    module: str
    package: str  # that must be installed
    budgets: tuple[int, ...] = ()  # wall seconds from the start of the process
    suffix: str = ""  # of the names of structsearch's models, as in "best-default"
    search_options: dict[str, Any] = field(default_factory=dict)


BASELINE = "release"  # runs the structsearch of another checkout
SRBENCH_CONTENDER = "structsearch-100-weights"  # runs only on SRBench's tables
CONTENDERS = {
    "structsearch-default": Contender("network_search", "structsearch", suffix="default"),
    "structsearch-no-students": Contender("search_without_students", "structsearch", suffix="no-students"),
    BASELINE: Contender("network_search", "structsearch", suffix="release"),
    "catboost": Contender("default_catboost", "catboost"),
    SRBENCH_CONTENDER: Contender("network_search", "structsearch", (), "100-weights", {"max_weights": 100}),
    "realmlp": Contender("default_realmlp", "pytabkit"),
    "mlp": Contender("tuned_mlp", "sklearn", (20, 60)),
    "structsearch-6": Contender("network_search", "structsearch", (6,), "6"),
    "structsearch-20": Contender("network_search", "structsearch", (20,), "20"),
}


@dataclass(frozen=True)
class Problem:
    """What a contender may see: no test rows, and not the table's name."""

    train: Any  # a DataFrame
    targets: list[str]
    task: str
    seed: int
    start_time: float  # time.time() just before the process was launched

    @property
    def is_classification(self) -> bool:
        return self.task == "classification"

    def get_elapsed_seconds(self) -> float:
        return time.time() - self.start_time


@dataclass(frozen=True)
class FittedModel:
    model: str  # the name in the results, such as "mlp-20"
    predict: Callable[[Any], Any]  # from a frame of inputs to values, or to probabilities in the order of `classes`
    classes: list[str] | None
    seconds: float  # CPU time of the fit, without importing the library
    peak_megabytes: float
    weights: int | None
    description: str


def get_peak_megabytes() -> float:
    """Return this process's peak resident memory. Linux's `ru_maxrss` is unsuitable: it starts at the parent's peak."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
