"""What each strategy and stage adds: the search without it, against the complete search.

Run as `python -m studies.benchmarks.accuracy.ablation DIRECTORY`. Every search gets the same counted cost, so the
result does not depend on the machine's speed.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import pandas as pd

import structsearch
from structsearch.pipeline import cross_validation, refit, search
from structsearch.pipeline.context import SearchContext
from structsearch.pipeline.policy import SearchPolicy
from structsearch.strategies import STRATEGIES
from structsearch.strategies.distillation import StudentPlanner

from .pairing import compute_geometric_mean
from .scoring import score_classes, score_values
from .summary import format_markdown_table
from .tables import TABLES, load_split

NO_OMISSION = "nothing"
TUNING_TABLES = [name for name, table in TABLES.items() if table.half == "tune"]


def _make_omission_patches() -> dict[str, AbstractContextManager[Any]]:
    """A strategy's budget_fraction goes to the others. So does distillation's; another stage's is not spent."""
    strategies = {
        name: patch.dict(STRATEGIES, {name: replace(strategy, budget_fraction=0.0)})
        for name, strategy in STRATEGIES.items()
        if strategy.budget_fraction and name != "history"
    }
    return {
        NO_OMISSION: nullcontext(),
        **strategies,
        "committee": patch.object(SearchContext, "builds_ensemble", False),
        "distillation": patch.object(SearchContext, "distills", False),
        "sparse students": patch.object(StudentPlanner, "plan_sparse_path", return_value=None),
        "plain students": patch.object(StudentPlanner, "plan_plain_path", return_value=None),
        "folds and refit": patch.object(
            search,
            "cross_validate_candidates",
            lambda context: cross_validation.reuse_screening_results(context, context.shortlist_trials(1e9)),
        ),
        "refit": patch.multiple(refit, refit_members=lambda dataset, members, *_: members, distill=lambda *_: []),
    }


def _measure_table(name: str, directory: Path, max_rows: int | None) -> Iterator[tuple[str, float]]:
    """For classes the error is that of the probabilities, which is far less noisy than the error rate."""
    table, (train, test) = TABLES[name], load_split(name, directory, 0, max_rows)
    targets = list(table.targets)
    study = structsearch.search(train, target=targets, task=table.task, holdout=0, jobs=1)
    for pick, model in {"best": study.best, "compact": study.compact}.items():
        if table.task == "regression":
            yield pick, score_values(model.predict(test), test[targets], train)["error"]
        else:
            yield pick, score_classes(model.predict_proba(test), model.classes, test[targets[0]])["probability_rmse"]
    yield "compact's weights", study.compact.weights


@click.command(context_settings={"show_default": True})
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--cost", default=6.0, help="Nominal seconds for each search.")
@click.option("-t", "--table", "tables", multiple=True, type=click.Choice(TUNING_TABLES), help="Default: all.")
@click.option("--omit", "omissions", multiple=True, type=click.Choice(_make_omission_patches()), help="Default: each.")
@click.option("--max-rows", type=click.IntRange(1), help="Train on a sample of so many rows.")
def main(
    directory: Path, cost: float, tables: tuple[str, ...], omissions: tuple[str, ...], max_rows: int | None
) -> None:
    """Print each omission's effect on tuning tables, as ratios to the complete search: geometric means and medians."""
    names, patches, results = list(tables or TUNING_TABLES), _make_omission_patches(), {}
    for omitted in dict.fromkeys((NO_OMISSION, *(omissions or patches))):
        with patches[omitted], patch.object(SearchPolicy, "compute_default_cost", lambda policy, dataset: cost):
            results[omitted] = pd.DataFrame([dict(_measure_table(name, directory, max_rows)) for name in names], names)
        click.echo(f"Without {omitted}:\n{results[omitted]}", err=True)
    complete = results.pop(NO_OMISSION)
    ratios = {omitted: errors / complete for omitted, errors in results.items()}
    rows = [[omitted, *compute_geometric_mean(values), *values.median()] for omitted, values in ratios.items()]
    click.echo(format_markdown_table(["left out", *complete.columns, *complete.add_prefix("median: ")], rows))


if __name__ == "__main__":
    main()
