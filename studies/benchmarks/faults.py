"""Scores, fresh errors and coverage on real tables with planted faults, and how often clean tables trigger each rule.

    python -m studies.benchmarks.faults DIRECTORY [--rows 600] [--trials 8] [--seeds 1] [--ignore COL]... [--rules-only]

Each CSV file of DIRECTORY is a table, and its last column is the target. Faults are planted in a random sample of each
table with a numeric target. The error on other, fresh rows is compared with the score and with the clean sample's.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import structsearch
from structsearch.io import ReadOptions
from structsearch.preparation.problem import Problem, prepare_problem
from structsearch.settings import Settings

MAX_FRESH_ROWS = 1500
ERROR_FRACTION = 0.01
SENTINEL_FRACTION = 0.03
REPEAT_COUNT = 5
DRIFT_AUTOCORRELATION = 0.98
RULE_SAMPLE_COUNT = 5


class Case(NamedTuple):
    training: pd.DataFrame
    fresh: pd.DataFrame
    key_input: str  # the input that is most correlated with the target
    planted_rows: frozenset[int] = frozenset()  # numbered from 1

    @property
    def target(self) -> str:
        return self.training.columns[-1]


def corrupt_cells(case: Case, column: str, fraction: float, corrupt: Callable, rng: np.random.Generator) -> Case:
    training = case.training.astype({column: float})
    candidates = np.flatnonzero(training[column])  # a zero has no decimal point to slip
    rows = rng.choice(candidates, max(1, round(fraction * len(candidates))), replace=False)
    training.loc[rows, column] = corrupt(training.loc[rows, column].to_numpy())
    return case._replace(training=training, planted_rows=case.planted_rows | set((rows + 1).tolist()))


def inject_typos(case: Case, column: str, rng: np.random.Generator) -> Case:
    return corrupt_cells(case, column, ERROR_FRACTION, lambda cells: cells * np.resize([10, 100, 0.1], len(cells)), rng)


def inject_sentinels(case: Case, rng: np.random.Generator) -> Case:
    for column in (case.key_input, case.target):
        case = corrupt_cells(case, column, SENTINEL_FRACTION, lambda cells: -9999.0, rng)
    return case


def inject_specimens(case: Case, rng: np.random.Generator) -> Case:
    """Each specimen is measured REPEAT_COUNT times, with a little noise in every continuous column."""
    specimens = case.training[: len(case.training) // REPEAT_COUNT]
    repeated = specimens.loc[specimens.index.repeat(REPEAT_COUNT)].sample(frac=1, random_state=rng)
    noise = 0.01 * (specimens.std() * (specimens.nunique() > 20)).to_numpy() * rng.normal(size=repeated.shape)
    return case._replace(training=(repeated + noise).reset_index(drop=True))


def inject_drift(case: Case, rng: np.random.Generator) -> Case:
    """Adds a slow series to the target, and another one as an input. Each fresh row follows the training rows."""
    row_count = len(case.training)
    fresh = case.fresh[: row_count // 4]
    innovations = rng.normal(size=(2, row_count + len(fresh))) * np.sqrt(1 - DRIFT_AUTOCORRELATION**2)
    drift, ambient = lfilter([1], [1, -DRIFT_AUTOCORRELATION], innovations)
    rows = pd.concat([case.training, fresh], ignore_index=True)
    rows[case.target] += 0.5 * case.training[case.target].std() * drift
    rows.insert(0, "ambient", ambient)
    return case._replace(training=rows[:row_count], fresh=rows[row_count:])


FAULTS: dict[str, Callable[[Case, np.random.Generator], Case]] = {
    "none": lambda case, rng: case,
    "typos in the target": lambda case, rng: inject_typos(case, case.target, rng),
    "typos in an input": lambda case, rng: inject_typos(case, case.key_input, rng),
    "sentinel codes": inject_sentinels,
    "repeated specimens": inject_specimens,
    "drift in file order": inject_drift,
}

RULES: dict[str, Callable[[Problem], bool]] = {
    "sentinel code": lambda problem: any(outlier.is_sentinel for outlier in problem.outliers),
    "gross error": lambda problem: any(not outlier.is_sentinel for outlier in problem.outliers),
    "split by group": lambda problem: problem.split.kind == "group",
    "split by time": lambda problem: problem.split.kind == "time",
    "row number kept": lambda problem: "row_number" not in problem.excluded_columns,
    "target bounded": lambda problem: any(end is not None for ends in problem.schema.targets.bounds for end in ends),
}


def measure_model(model: structsearch.Model, fresh: pd.DataFrame, target: str) -> dict[str, float]:
    predictions = model.predictions(fresh, interval=0.9)
    return {
        "fresh": float(np.sqrt(np.mean((predictions[f"{target}_predicted"] - fresh[target]) ** 2))),
        "coverage": 1 - float(predictions[f"{target}_abnormal"].mean()),
    }


def measure_faults(table: pd.DataFrame, seed: int, arguments: argparse.Namespace) -> Iterator[dict]:
    """One record for each fault and model."""
    rows, target = table.sample(frac=1, random_state=seed).reset_index(drop=True), table.columns[-1]
    row_count = min(arguments.rows, 3 * len(rows) // 4)
    key_input = rows.loc[:, rows.nunique() > 1].corr()[target].drop(target).abs().idxmax()
    clean = Case(rows[:row_count], rows[row_count:][:MAX_FRESH_ROWS], key_input)
    for fault, plant in FAULTS.items():
        case = plant(clean, np.random.default_rng(seed))
        study = structsearch.search(
            case.training, target=target, trials=arguments.trials, jobs=arguments.jobs, seed=seed
        )
        summary = study.summary()
        reported_rows = {outlier["row"] for outlier in summary["outliers"]}
        for name, model in (("best", study.best), ("compact", study.compact)):
            yield {
                "fault": fault,
                "model": name,
                "score": summary[name]["test"]["rmse"],
                **measure_model(model, case.fresh, target),
                "split": summary["split"]["kind"],
                "planted": len(case.planted_rows),
                "named": len(reported_rows & case.planted_rows),
                "misnamed": len(reported_rows - case.planted_rows),
            }
            if fault == "none":
                blank = case.fresh.assign(**{key_input: np.nan})
                yield {"fault": "dead sensor at prediction", "model": name, **measure_model(model, blank, target)}


def summarize_faults(records: pd.DataFrame) -> pd.DataFrame:
    """Medians over the tables and seeds, with the largest ratios."""
    keys = ["table", "seed", "model"]
    records = records.join(records[records.fault == "none"].set_index(keys).fresh.rename("clean"), on=keys)
    records = records.assign(to_score=records.fresh / records.score, to_clean=records.fresh / records.clean)
    return records.groupby(["model", "fault"], sort=False).agg(
        fresh_to_score=("to_score", "median"),
        max_to_score=("to_score", "max"),
        fresh_to_clean=("to_clean", "median"),
        max_to_clean=("to_clean", "max"),
        coverage=("coverage", "median"),
        min_coverage=("coverage", "min"),
        by_group=("split", lambda kinds: (kinds == "group").sum()),
        by_time=("split", lambda kinds: (kinds == "time").sum()),
        planted=("planted", "sum"),
        named=("named", "sum"),
        misnamed=("misnamed", "sum"),
    )


def count_rule_alarms(table: pd.DataFrame, row_count: int) -> dict[str, int]:
    """How often each rule is triggered by the whole table and by shuffled samples of it, each with a row number."""
    samples = [table.sample(min(row_count, len(table)), random_state=seed) for seed in range(RULE_SAMPLE_COUNT)]
    settings = Settings(target=(table.columns[-1],))
    problems = [
        prepare_problem(rows.copy().assign(row_number=range(len(rows))), settings, ReadOptions())
        for rows in (table, *samples)
    ]
    return {rule: sum(map(is_triggered, problems)) for rule, is_triggered in RULES.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rows", type=int, default=600, help="of each training sample")
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--ignore", action="append", default=[], metavar="COL")
    parser.add_argument("--rules-only", action="store_true", help="run no search")
    arguments = parser.parse_args()
    paths = sorted(arguments.directory.glob("*.csv"))
    if not paths:
        parser.error(f"{arguments.directory} has no CSV file")
    tables = {path.stem: pd.read_csv(path).drop(columns=arguments.ignore, errors="ignore") for path in paths}
    alarms = pd.DataFrame({name: count_rule_alarms(table, arguments.rows) for name, table in tables.items()})
    print(
        f"Rules triggered, of {1 + RULE_SAMPLE_COUNT} clean versions of each table:\n{alarms.to_string()}", flush=True
    )
    records = [
        {"table": name, "seed": seed, **record}
        for name, table in tables.items()
        if not arguments.rules_only and table.shape == table.select_dtypes("number").shape
        if table.iloc[:, -1].nunique() > 2
        for seed in range(arguments.seeds)
        for record in measure_faults(table, seed, arguments)
    ]
    if records:
        print(pd.DataFrame(records).to_string(float_format="{:.3g}".format))
        print(summarize_faults(pd.DataFrame(records)).sort_index(level=0, sort_remaining=False).round(2).to_string())


if __name__ == "__main__":
    main()
