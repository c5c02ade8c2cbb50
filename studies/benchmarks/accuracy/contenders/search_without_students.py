"""The default search with its students skipped, and their budget unspent: the time that it takes to reach `best`."""

from collections.abc import Iterator
from unittest.mock import patch

from structsearch.pipeline import model_selection

from . import Contender, FittedModel, Problem, network_search


def fit_models(problem: Problem, contender: Contender) -> Iterator[FittedModel]:
    with patch.object(model_selection, "plan_students", return_value=[]):
        yield from network_search.fit_models(problem, contender)
