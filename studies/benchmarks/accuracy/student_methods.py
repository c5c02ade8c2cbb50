"""Which method makes the best small network from a teacher's rows: distillation's own, or a classical strategy.

Run as `python -m studies.benchmarks.accuracy.student_methods DIRECTORY`. A default search gives the teacher, which
labels synthetic rows. Each classical strategy then searches those rows, as if they were a large sample of measurements.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd

import structsearch
from structsearch.data.encoding import ColumnStatistics
from structsearch.fitting.synthetic_rows import generate_synthetic_rows

from .pairing import compute_geometric_mean
from .scoring import score_values
from .summary import format_markdown_table
from .tables import TABLES, load_split

TABLE_NAMES = ("yacht", "concrete", "kin8nm", "power", "protein", "503_wind")  # numeric, and of the tuning half
MAX_ROWS, SYNTHETIC_ROW_COUNT, TRIAL_COUNT = 1000, 4000, 12
STRATEGY_NAMES = {"growth": "large-sample", "cascade": "cascade", "merging": "prune", "Optimal Brain Surgeon": "sparse"}


def _measure_table(name: str, directory: Path, max_weights: int) -> dict[str, float]:
    """Return each method's test error over the teacher's."""
    (target,), (train, test) = TABLES[name].targets, load_split(name, directory, 0, MAX_ROWS)
    options = {"target": target, "holdout": 0, "split": "random", "jobs": 1}
    teacher, inputs = structsearch.search(train, **options).best, train.drop(columns=target)
    x = inputs.to_numpy(float)
    statistics = [ColumnStatistics.from_values(values) for values in x.T]
    rows = generate_synthetic_rows(x, statistics, np.ones(x.shape[1]), SYNTHETIC_ROW_COUNT, np.random.default_rng(0))
    labeled = pd.DataFrame(np.vstack([x, rows]), columns=inputs.columns)
    labeled[target] = teacher.predict(labeled)
    options["max_weights"] = max_weights
    models = {"the default search": structsearch.search(train, **options).best}
    for method, strategy in STRATEGY_NAMES.items():
        for sample_name, frame in (("real rows", train), ("teacher's rows", labeled)):
            study = structsearch.search(frame, strategy=strategy, trials=TRIAL_COUNT, **options)
            models[f"{method}, on the {sample_name}"] = study.best

    def compute_error(model: structsearch.Model) -> float:
        return score_values(model.predict(test), test[[target]], train)["error"]

    return {method: compute_error(model) / compute_error(teacher) for method, model in models.items()}


@click.command(context_settings={"show_default": True})
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--max-weights", default=100, type=click.IntRange(20))
def main(directory: Path, max_weights: int) -> None:
    """Print each method's test error over the teacher's, as the geometric mean and the median over the tables."""
    ratios = pd.DataFrame([_measure_table(name, directory, max_weights) for name in TABLE_NAMES], TABLE_NAMES)
    click.echo(ratios.T.to_string(), err=True)
    rows = zip(ratios.columns, compute_geometric_mean(ratios), ratios.median(), strict=True)
    click.echo(format_markdown_table(["method", "mean", "median"], list(map(list, rows))))


if __name__ == "__main__":
    main()
