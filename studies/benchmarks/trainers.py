"""Every trainer on a small and a large table, on one thread: python -m studies.benchmarks.trainers

On the small table (300 rows, 3-8-1) each runs with its own defaults; figures are medians over five seeds, and the error
is relative to the target's std. On the large one (50,000 rows, 8-30-1) each runs a few epochs twice, to time one.
"""

import click
import pandas as pd

import structsearch
from structsearch.training.trainers import TRAINERS
from studies.benchmarks.lm_step import make_smooth_table


def measure_trainer(trainer: str, small_table: pd.DataFrame, large_table: pd.DataFrame) -> dict[str, object]:
    medians = (
        structsearch.compare(small_table, target="y", hidden=8, trainer=trainer, repeats=5, jobs=1).table().iloc[0]
    )
    has_cheap_epochs = TRAINERS[trainer].kind == "full-batch" and not TRAINERS[trainer].is_coordinate_wise
    comparison = structsearch.compare(
        large_table, target="y", hidden=30, trainer=trainer, epochs=60 if has_cheap_epochs else 5, repeats=2, jobs=1
    )
    return {
        "trainer": trainer,
        "small: epochs": round(medians["epochs"]),
        "ms": round(1000 * medians["seconds"]),
        "error": round(medians["train"] / small_table["y"].std(), 3),
        "large: ms an epoch": round(1000 * min(run.seconds / run.epochs for run in comparison.methods[0].runs), 1),
    }


@click.command(help=__doc__)
def main() -> None:
    small_table, large_table = make_smooth_table(300, 3), make_smooth_table(50_000, 8)
    click.echo(
        pd.DataFrame(measure_trainer(trainer, small_table, large_table) for trainer in TRAINERS).to_string(index=False)
    )


if __name__ == "__main__":
    main()
