"""Paired comparison: errors vary between splits, so only the splits that every compared model has run are counted."""

import numpy as np
import pandas as pd

MEASURES = ["error", "seconds", "peak_megabytes", "weights"]


def compute_paired_means(results: pd.DataFrame, models: list[str]) -> pd.DataFrame:
    """For each table and model, the mean of each measure over the shared splits, and the number of those splits."""
    rows = results[results["model"].isin(models)].astype(dict.fromkeys(MEASURES, float))
    paired_rows = rows[rows.groupby(["table", "split"])["model"].transform("size") == len(models)]
    groups = paired_rows.groupby(["table", "model"])
    return groups[MEASURES].mean().assign(splits=groups.size())


def compute_geometric_mean(values: pd.DataFrame) -> pd.Series:
    return np.exp(np.log(values).mean())
