"""The state that all routes share."""

from collections.abc import Callable

from anyio import CapacityLimiter, to_thread
from starlette.requests import Request

from structsearch.api.studies import Study, load_study
from structsearch.service.model_cache import ModelCache
from structsearch.service.queue import SearchQueue
from structsearch.service.settings import ServiceSettings

MAX_CONCURRENT_TASKS = 2  # that parse a table or generate a file; this limit bounds the memory use


class ServiceState:
    def __init__(self, storage: str | None, settings: ServiceSettings) -> None:
        self.storage, self.settings = storage, settings
        self.queue, self.model_cache = SearchQueue(storage, settings), ModelCache(storage)
        self._task_limiter = CapacityLimiter(MAX_CONCURRENT_TASKS)

    def load_study(self, name: str) -> Study:
        return load_study(name, self.storage)

    async def run_limited_task[Result](self, task: Callable[[], Result]) -> Result:
        """Run a memory-intensive `task` in a thread, with at most MAX_CONCURRENT_TASKS running at once."""
        return await to_thread.run_sync(task, limiter=self._task_limiter)


def get_service_state(request: Request) -> ServiceState:
    """This is not a FastAPI dependency, since resolving one costs more than a prediction."""
    return request.app.state.service
