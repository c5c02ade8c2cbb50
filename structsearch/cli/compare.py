from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from structsearch.api.experiment_settings import CompareSettings, TrainSettings
from structsearch.cli.options import add_settings_options, json_option
from structsearch.cli.terminal import format_table, open_progress_bar, print_json, print_messages, print_result
from structsearch.cli.train import require_parent_directory
from structsearch.formatting import format_count, format_number

if TYPE_CHECKING:
    from structsearch.api.experiments import Comparison, MethodRuns

HEADINGS = {"train": "training error", "check": "check error", "epochs": "epochs", "seconds": "seconds"}


def _format_quartiles(method: MethodRuns, measure: str) -> str:
    format_value = "{:,.0f}".format if measure == "epochs" else format_number
    lower, median, upper = map(format_value, method.compute_quartiles(measure) or ())
    return f"{median} ({lower} to {upper})"


def _format_comparison(comparison: Comparison) -> str:
    first_method, varied_choices = comparison.methods[0], comparison.varied_choices
    first_run, has_goal = first_method.runs[0], comparison.goal is not None
    measures = [measure for measure in HEADINGS if first_method.compute_quartiles(measure)]
    rows = [[*varied_choices, *(HEADINGS[measure] for measure in measures), *["reached the goal"] * has_goal]]
    for method in comparison.methods:
        choice_cells = [method.choices[name] for name in varied_choices]
        measure_cells = [_format_quartiles(method, measure) for measure in measures]
        rows.append([*choice_cells, *measure_cells, *[f"{method.goal_fraction:.0%}"] * has_goal])
    common_choices = "".join(
        f", {name} {value}" for name, value in first_method.choices.items() if name not in varied_choices
    )
    title = (
        f"{first_run.structure} ({first_run.weights:,} weights){common_choices}: "
        f"median and quartiles of {format_count(len(first_method.runs), 'run')}"
    )
    lines = [title, "", format_table(rows, left_aligned=range(len(varied_choices)))]
    if diverged_count := sum(run.outcome == "diverged" for method in comparison.methods for run in method.runs):
        lines += ["", f"{format_count(diverged_count, 'run')} diverged. Lower --rate or --momentum."]
    return "\n".join(lines)


@add_settings_options(TrainSettings, CompareSettings)
@click.command("compare")
@click.argument("data")
@click.option("--plot", type=Path, metavar="FILE", help="Write the learning curves as .png, .svg or .pdf.")
@json_option
def command(data: str, plot: Path | None, as_json: bool, **options: Any) -> None:
    """Train one structure by every combination of the listed methods, several times on paired seeds.

    Run k of each method is what `train` gives with the seed --seed + k, format_count from 0.
    """
    from structsearch.api.experiments import compare, require_plot_support

    if plot:
        require_plot_support(plot)
        require_parent_directory(plot)
    with open_progress_bar() as update_bar:
        report_progress = (lambda fraction_done: update_bar("training", fraction_done, "")) if update_bar else None
        comparison = compare(data, progress=report_progress, **options)
    print_messages(*comparison.notes)
    if as_json:
        print_json(comparison.to_dicts())
    else:
        print_result(_format_comparison(comparison))
    if plot:
        comparison.plot(plot)
        print_messages(f"Wrote {plot}.")
