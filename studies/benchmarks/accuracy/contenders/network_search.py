"""structsearch, as a user calls it from Python. Each search gives two models, `best` and `compact`."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import structsearch

from . import Contender, FittedModel, Problem, get_peak_megabytes


def load_search_modules() -> None:
    """Run a minimal search, so that the lazy imports are not timed."""
    frame = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["x", "y"])
    structsearch.search(frame, target="y", holdout=0, jobs=1, trials=2, strategy="optuna")


def fit_models(problem: Problem, contender: Contender) -> Iterator[FittedModel]:
    load_search_modules()
    limit_options = {"time_limit": contender.budgets[0] - problem.get_elapsed_seconds()} if contender.budgets else {}
    yield from run_search(problem, contender.suffix, **contender.search_options, **limit_options)


def run_search(problem: Problem, suffix: str, **options: Any) -> Iterator[FittedModel]:
    start_cpu_time = time.process_time()
    study = structsearch.search(
        problem.train, target=problem.targets, task=problem.task, holdout=0, jobs=1, seed=problem.seed, **options
    )
    models = {"best": study.best, "compact": study.compact}
    seconds, peak_memory = time.process_time() - start_cpu_time, get_peak_megabytes()
    for model_name, model in models.items():
        yield FittedModel(
            model=f"{model_name}-{suffix}",
            predict=model.predict_proba if problem.is_classification else model.predict,
            classes=list(model.classes) if problem.is_classification else None,
            seconds=seconds,
            peak_megabytes=peak_memory,
            weights=int(model.weights),
            description=str(model.structure),
        )
