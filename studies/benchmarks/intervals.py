"""The fraction of fresh rows that 90% intervals cover.

    python -m studies.benchmarks.intervals TABLE.csv... [--trials 12] [--splits 8]

The last column is the target. A random quarter of each table (at most 6,000 rows are used) is held out from the search.
"""

import argparse
from pathlib import Path

import pandas as pd

import structsearch

MAX_ROWS = 6000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--splits", type=int, default=8, help="for a table of under 2,000 rows")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    for path in arguments.tables:
        table = pd.read_csv(path)
        target, coverages = table.columns[-1], []
        for seed in range(arguments.splits if len(table) < 2000 else 1):
            rows = table.sample(min(len(table), MAX_ROWS), random_state=seed)
            fresh, training = rows[: len(rows) // 4], rows[len(rows) // 4 :]
            options = {"trials": arguments.trials, "jobs": arguments.jobs, "seed": seed, "holdout": 0.15}
            study = structsearch.search(training, target=target, **options)
            prediction_frames = (model.predictions(fresh, interval=0.9) for model in (study.best, study.compact))
            coverages.append([1 - frame[f"{target}_abnormal"].mean() for frame in prediction_frames])
        best, compact = pd.DataFrame(coverages).mean()
        print(
            f"{path.stem}: best {best:.1%}, compact {compact:.1%} of {len(coverages) * len(fresh):,} rows", flush=True
        )


if __name__ == "__main__":
    main()
