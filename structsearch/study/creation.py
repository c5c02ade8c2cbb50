"""The initial documents of a study. They suffice to run it, now or later, without its source table."""

import importlib.metadata
import os
import platform
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from structsearch.array_types import IndexArray
from structsearch.data.splits import OUTER_FOLD_COUNT, make_folds
from structsearch.metrics import compute_class_fractions, expand_binary_probabilities
from structsearch.preparation.problem import Problem
from structsearch.settings import Settings
from structsearch.stored_keys import SerializedDict
from structsearch.study.records import BudgetExtension, StudyLimits, StudyState, StudyStatus
from structsearch.version import __version__

MIN_SAMPLE_ROWS = 100
MAX_SAMPLE_ROWS = 2000
MAX_SAMPLE_CELLS = 100_000  # exceeded only to reach MIN_SAMPLE_ROWS


@cache
def _get_versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in ("numpy", "scipy", "optuna", "pandas")}
    return {"structsearch": __version__, "python": platform.python_version()} | libraries


def build_provenance(is_temporary: bool, **sources: Any) -> SerializedDict:
    """Return the source files, the creation time and the library versions.

    `sources` are the tables and the study file as the user passed them; one in memory is recorded as None. If
    `is_temporary`, as for uploads, only the file names are recorded.
    """
    paths = {key: os.fspath(value) if isinstance(value, str | os.PathLike) else None for key, value in sources.items()}
    absolute_paths = [str(Path(path).resolve()) for path in paths.values() if path and not is_temporary]
    if is_temporary:
        paths = {key: path and Path(path).name for key, path in paths.items()}
    created_at = datetime.now(UTC).isoformat(timespec="seconds")
    return paths | {"files": absolute_paths, "created": created_at, "versions": _get_versions()}


def _get_test_indices(problem: Problem) -> IndexArray:
    """Return the rows that give the test score. Outer folds in time order never test the earliest rows."""
    if problem.scoring != "folds":
        return np.arange(problem.search_row_count, len(problem.full_dataset))
    outer_folds = make_folds(problem.search_dataset, OUTER_FOLD_COUNT, np.random.default_rng(0))
    return np.concatenate([split.validation_indices for split in outer_folds])


def _score_majority_class(problem: Problem) -> SerializedDict | None:
    """Return the majority class and the test accuracy of always predicting it; None for regression."""
    classes, dataset = problem.schema.targets.classes, problem.search_dataset
    if classes is None:
        return None
    class_index = int(compute_class_fractions(dataset.y, dataset.row_weights).argmax())
    if problem.scoring != "none":
        dataset = problem.full_dataset.take(_get_test_indices(problem))
    is_correct = expand_binary_probabilities(dataset.y)[:, class_index] == 1
    return {"class": classes[class_index], "accuracy": float(np.average(is_correct, weights=dataset.row_weights))}


def _build_dataset_metadata(problem: Problem) -> SerializedDict:
    return {
        "schema": problem.schema.to_dict(),
        "task": problem.schema.task,
        "rows": {"total": len(problem.full_dataset), "test": len(_get_test_indices(problem))},
        "commonest": _score_majority_class(problem),
        "outliers": [outlier.to_dict() for outlier in problem.outliers],
        "split": problem.split and problem.split.to_dict(),
        "scoring": problem.scoring,
        "ignored": problem.excluded_columns,
        "notes": problem.notes,
        "source": problem.source,
    }


def sample_inputs(problem: Problem) -> SerializedDict:
    """Return a random sample of the search rows' inputs, so that a report need not load a large table."""
    x = problem.full_dataset.x
    max_row_count = max(MIN_SAMPLE_ROWS, min(MAX_SAMPLE_ROWS, MAX_SAMPLE_CELLS // x.shape[1]))
    row_count = min(problem.search_row_count, max_row_count)
    return {"x": x[np.random.default_rng(0).choice(problem.search_row_count, row_count, replace=False)]}


def get_explicit_options(settings: Settings) -> SerializedDict:
    """Return the options that differ from their defaults, except the Dask address."""
    return settings.model_dump(exclude_defaults=True, exclude={"dask"})


def build_initial_documents(
    problem: Problem, settings: Settings, provenance: SerializedDict
) -> dict[str, SerializedDict]:
    limits = StudyLimits(
        max_trials=settings.trials,
        time_limit=settings.time_limit,
        prior_cost=0.0,
        prior_seconds=0.0,
        extensions=(BudgetExtension(settings.trials, settings.time_limit),),
    )
    return {
        "settings": settings.model_dump(exclude={"dask"}),
        "origin": provenance | {"options": get_explicit_options(settings)},
        "sample": sample_inputs(problem),
        "problem": problem.to_dict(),
        **({"history": problem.history} if problem.history else {}),
        "outline": _build_dataset_metadata(problem),
        "limits": limits.to_dict(),
        "status": StudyStatus(StudyState.STOPPED, seconds=0.0).to_dict(),
    }
