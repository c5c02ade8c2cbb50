"""Test error against CPU time, as geometric means over the tables and splits that every drawn model has run."""

from pathlib import Path

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from structsearch.atomic_write import write_atomically

from .pairing import compute_geometric_mean, compute_paired_means

REFERENCE_MODEL = "catboost"
LINES = {
    "structsearch, best": ("#0072b2", "o-", ["best-half-catboost", "best-default"]),
    "structsearch, compact": ("#56b4e9", "o--", ["compact-half-catboost", "compact-default"]),
    "CatBoost": ("#009e73", "^", ["catboost"]),
    "RealMLP": ("#cc79a7", "D", ["realmlp"]),
    "scikit-learn MLP with Optuna": ("#d55e00", "s-", ["mlp-20", "mlp-60"]),
}


def draw_error_against_time(results: pd.DataFrame, path: Path) -> None:
    available_models = set(results["model"])
    plotted_models = [model for *_, models in LINES.values() for model in models if model in available_models]
    means = compute_paired_means(results, plotted_models)
    if REFERENCE_MODEL not in available_models or means.empty:
        raise ValueError(f"The chart needs a split that has been run by every model, {REFERENCE_MODEL} among them.")
    errors = means["error"].unstack()
    relative_errors = compute_geometric_mean(errors.div(errors[REFERENCE_MODEL], axis=0))
    seconds = compute_geometric_mean(means["seconds"].unstack())

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for label, (color, style, models) in LINES.items():
        if line_models := [model for model in models if model in available_models]:
            axes.plot(seconds[line_models], relative_errors[line_models], style, color=color, label=label)
    axes.set(xscale="log", xlabel="CPU time (s)", title=f"{len(errors)} tables")
    axes.set_ylabel("Test error, relative to default CatBoost")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    # Fixed identifiers and no date, so that the same results give the same file.
    with rc_context({"svg.hashsalt": "accuracy", "svg.fonttype": "none"}), write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, metadata={"Date": None})
