"""Fits a peer that has scikit-learn's interface and accepts a DataFrame with categorical columns."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from . import FittedModel, Problem, get_peak_megabytes


def convert_categories(frame: pd.DataFrame) -> pd.DataFrame:
    """Make each non-numeric column categorical, with a category for missing cells."""
    names = frame.select_dtypes(exclude="number").columns
    return frame.assign(**{name: frame[name].astype("str").fillna("").astype("category") for name in names})


def fit_estimator(
    name: str, estimator: Any, problem: Problem, prepare_inputs: Callable[[pd.DataFrame], pd.DataFrame]
) -> FittedModel:
    """Numeric targets are standardized, so that several have equal weight."""
    inputs, scaler = prepare_inputs(problem.train.drop(columns=problem.targets)), StandardScaler()
    if problem.is_classification:
        targets = problem.train[problem.targets[0]].to_numpy(object)
    else:
        targets = scaler.fit_transform(problem.train[problem.targets].to_numpy(float)).squeeze()
    start_cpu_time = time.process_time()
    estimator.fit(inputs, targets)
    seconds = time.process_time() - start_cpu_time

    def predict(frame: pd.DataFrame) -> np.ndarray:
        if problem.is_classification:
            return estimator.predict_proba(prepare_inputs(frame))
        return scaler.inverse_transform(estimator.predict(prepare_inputs(frame)).reshape(len(frame), -1))

    classes = list(estimator.classes_) if problem.is_classification else None
    return FittedModel(name, predict, classes, seconds, get_peak_megabytes(), None, type(estimator).__name__)
