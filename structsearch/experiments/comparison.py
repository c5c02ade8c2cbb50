"""The result of `compare`: each method's runs, their summary and their learning curves."""

from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from structsearch.array_types import FloatArray
from structsearch.atomic_write import PathLike, write_atomically
from structsearch.errors import InputError, import_extra
from structsearch.experiments.runs import RunResult
from structsearch.stored_keys import SerializedDict
from structsearch.training.stopping import StopReason

METHOD_OPTIONS = ("trainer", "init", "activation", "loss")
MEASURES = ("train", "check", "epochs", "seconds")  # keys of `RunResult.to_dict`
QUARTILES = (0.25, 0.5, 0.75)
PLOT_FORMATS = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class MethodRuns:
    """One combination of the METHOD_OPTIONS, with its run for each seed."""

    trainer: str
    init: str
    activation: str
    loss: str
    runs: tuple[RunResult, ...]

    @property
    def choices(self) -> dict[str, str]:
        """The value of each of the METHOD_OPTIONS."""
        return {"trainer": self.trainer, "init": self.init, "activation": self.activation, "loss": self.loss}

    def compute_quartiles(self, measure: str) -> list[float] | None:
        """Return the lower quartile, median and upper quartile of `measure`, or None if the runs lack it."""
        values: list[Any] = [run.to_dict().get(measure) for run in self.runs]
        return None if None in values else np.quantile(values, QUARTILES).tolist()

    @property
    def goal_fraction(self) -> float:
        """The fraction of the runs that reached the target error."""
        return sum(run.outcome == StopReason.TARGET_ERROR for run in self.runs) / len(self.runs)


def require_plot_support(path: PathLike) -> None:
    """Raise an error if the suffix of `path` is not one of the PLOT_FORMATS, or if Matplotlib is not installed."""
    if Path(path).suffix.lower() not in PLOT_FORMATS:
        raise InputError(f"Cannot tell the format of the plot {path}. End its name with {', '.join(PLOT_FORMATS)}.")
    import_extra("matplotlib", "report")


@dataclass(frozen=True, repr=False)
class Comparison:
    methods: tuple[MethodRuns, ...]
    goal: float | None  # the target error
    notes: tuple[str, ...]  # what was read, and what was excluded

    def __repr__(self) -> str:
        return repr(self.table())

    @property
    def varied_choices(self) -> list[str]:
        """The options in which the methods differ, or the trainer if there is none."""
        names = [name for name in METHOD_OPTIONS if len({method.choices[name] for method in self.methods}) > 1]
        return names or ["trainer"]

    def to_dicts(self) -> list[SerializedDict]:
        """Return what `compare --json` prints."""
        return [method.choices | {"runs": [run.to_dict() for run in method.runs]} for method in self.methods]

    def table(self) -> pd.DataFrame:
        """Return a row for each method, with the median and interquartile range of each measure.

        With a `goal`, the column `reached` is the fraction of the runs that reached it.
        """
        rows = []
        for method in self.methods:
            row: dict[str, Any] = dict(method.choices)
            for measure in MEASURES:
                if quartiles := method.compute_quartiles(measure):
                    row |= {measure: quartiles[1], f"{measure}_iqr": quartiles[2] - quartiles[0]}
            rows.append(row if self.goal is None else row | {"reached": method.goal_fraction})
        return pd.DataFrame(rows)

    def plot(self, path: PathLike) -> None:
        """Write the learning curves: each method's median training error by epoch, with its quartiles as a band.

        Args:
            path: The output file, whose suffix is .png, .svg or .pdf.
        """
        require_plot_support(path)
        from matplotlib.figure import Figure
        from matplotlib.ticker import LogFormatter

        figure = Figure(figsize=(9, 5), layout="constrained")
        axes = figure.add_subplot(xscale="log", yscale="log", xlabel="epoch", ylabel="training error (RMS)")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.7)))
        axes.xaxis.set_major_formatter("{x:g}")
        styles = cycle((f"C{index}", line_style) for line_style in ("-", "--", ":", "-.") for index in range(10))
        for method, (color, line_style) in zip(self.methods, styles, strict=False):
            low, median, high = np.quantile(_stack_error_curves(method.runs), QUARTILES, axis=0)
            epochs = np.arange(len(median)) + 1
            label = ", ".join(method.choices[name] for name in self.varied_choices)
            axes.plot(epochs, median, line_style, color=color, label=label, marker=".", markevery=[-1])
            axes.fill_between(epochs, low, high, color=color, alpha=0.15, linewidth=0)
        if self.goal:
            axes.axhline(self.goal, color="grey", linewidth=1, label="goal")
        figure.legend(loc="outside right upper", frameon=False)
        with write_atomically(path) as temporary_path:
            figure.savefig(temporary_path, dpi=120)


def _stack_error_curves(runs: tuple[RunResult, ...]) -> FloatArray:
    """Return (runs, epochs), positive for a logarithmic axis. A shorter run is padded with its final error."""
    curves = np.repeat([[run.train] for run in runs], max(1, *(len(run.history) for run in runs)), axis=1)
    for curve, run in zip(curves, runs, strict=True):
        errors = run.history[:-1] if run.outcome == StopReason.DIVERGED else run.history
        curve[: len(errors)] = errors
    return np.maximum(curves, 1e-16 * curves.max() + 1e-300)
