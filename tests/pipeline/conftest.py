import numpy as np
import pandas as pd
import pytest

from structsearch.parallel.executor import Executor
from structsearch.pipeline.budget import Budget
from structsearch.pipeline.context import SearchContext
from structsearch.preparation.problem import prepare_problem
from structsearch.settings import Settings
from structsearch.storage.base import InMemoryStorage


@pytest.fixture
def make_context():
    """Return a factory of search contexts for a noisy sine."""

    def build_context(max_trials=None, row_count=200, **options):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(rng.uniform(-1, 1, (row_count, 2)), columns=["a", "b"])
        frame["y"] = np.sin(3 * frame.a) + 0.1 * rng.standard_normal(row_count)
        settings = Settings.from_options({"target": "y", "holdout": 0, **options})
        dataset = prepare_problem(frame, settings, settings.read_options).search_dataset
        return SearchContext(dataset, settings, InMemoryStorage(""), Executor(), Budget(max_trials))

    return build_context
