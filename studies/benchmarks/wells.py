"""The wells of the groundwater time-series modelling challenge (Collenteur and others, HESS 28, 5193, 2024).

    python -m studies.benchmarks.wells DIRECTORY [--time-limit 60] [--seeds 3] [--inner]

Each CSV file in DIRECTORY has `date`, the weather, `head`, and `part` (train or test). The search gets training rows
alone, and past heads are no inputs. With --inner the last quarter of the training heads replaces the test
rows, which stay unread: use that to develop.
"""

import argparse
from pathlib import Path

import pandas as pd

import structsearch


def score_well(path: Path, use_inner_split: bool, **options: object) -> dict[str, object]:
    well = pd.read_csv(path)
    is_training = well.pop("part") == "train"
    if use_inner_split:
        well = well[is_training]
        is_training = well["head"].notna().cumsum() <= 0.75 * well["head"].count()
    study = structsearch.search(well[is_training], target="head", time_column="date", **options)
    predictions = study.best.predictions(well, interval=0.9)
    test_rows = predictions[~is_training].dropna(subset="head")
    compact_predictions = study.compact.predict(well)[test_rows.index]

    def compute_nse(predicted: pd.Series) -> float:
        """Return the Nash-Sutcliffe efficiency on the test rows."""
        return float(1 - ((test_rows["head"] - predicted) ** 2).mean() / test_rows["head"].var(ddof=0))

    return {
        "well": path.stem,
        "seed": options["seed"],
        "NSE": compute_nse(test_rows["head_predicted"]),
        "best": study.best.structure,
        "compact NSE": compute_nse(compact_predictions),
        "compact": study.compact.structure,
        "in 90% interval": 1 - test_rows["head_abnormal"].mean(),
        "drift": any("drifted" in warning for warning in predictions.attrs["warnings"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--time-limit", type=float, default=60, help="0 for the default budget")
    parser.add_argument("--trials", type=int)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--inner", action="store_true")
    arguments = parser.parse_args()
    options = {"time_limit": arguments.time_limit or None, "trials": arguments.trials, "jobs": arguments.jobs}
    results = [
        score_well(path, arguments.inner, seed=seed, **options)
        for path in sorted(arguments.directory.glob("*.csv"))
        for seed in range(arguments.seeds)
    ]
    print(pd.DataFrame(results).to_string(index=False, float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
