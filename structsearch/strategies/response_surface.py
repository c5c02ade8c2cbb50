"""The second-order response surface, in three variants, for tables as small as a designed experiment."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from structsearch.data.dataset import Dataset
from structsearch.data.encoding import Encoding
from structsearch.errors import InputError
from structsearch.fitting.config import CandidateConfig
from structsearch.strategies.base import ProposalContext
from structsearch.strategies.task import Task

if TYPE_CHECKING:
    from structsearch.settings import Settings

STRATEGY_NAME = "surface"
MAX_FEATURES = 12  # which give 91 terms
MAX_DEFAULT_ROWS = 150  # with more, the strategy runs only when it is named
REDUCED_CONFIG = CandidateConfig(trainer="lm", max_epochs=1, response_surface="reduced")
RIDGE_CONFIG = CandidateConfig(trainer="lm", max_epochs=1, response_surface="ridge")
FULL_CONFIG = CandidateConfig(trainer="lm", max_epochs=1, response_surface="full")


def supports_response_surface(dataset: Dataset) -> bool:
    if dataset.is_classification or dataset.derived_features:
        return False
    return len(Encoding.from_statistics(dataset.column_statistics, "standard")) <= MAX_FEATURES


def uses_response_surface(dataset: Dataset, settings: Settings) -> bool:
    """A surface is neither plain nor monotone, and has no training method that the user could fix."""
    if settings.plain or settings.monotone or settings.config_overrides:
        return False
    is_requested = STRATEGY_NAME in settings.strategy if settings.strategy else len(dataset) <= MAX_DEFAULT_ROWS
    return is_requested and supports_response_surface(dataset)


def require_surface_support(dataset: Dataset, settings: Settings) -> None:
    if STRATEGY_NAME in settings.strategy and not uses_response_surface(dataset, settings):
        raise InputError(
            f"--strategy {STRATEGY_NAME} is for numeric targets and at most {MAX_FEATURES} inputs, counting each "
            "category. It excludes --time-column, --plain, --monotone and the options of training."
        )


def propose_tasks(context: ProposalContext) -> Iterator[Task]:
    return map(context.make_task, (REDUCED_CONFIG, FULL_CONFIG, RIDGE_CONFIG))
