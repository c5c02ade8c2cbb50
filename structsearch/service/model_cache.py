"""An in-memory cache of the models that serve predictions.

Another process may change a study, and a database query costs more than a prediction. So a background task revalidates
the models that are in use, and a request waits for the database only if its entry has expired.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool

from structsearch.api.models import Model
from structsearch.api.studies import load_study
from structsearch.api.summaries import StudyState
from structsearch.errors import StructSearchError

MAX_CACHED_MODELS = 32
CACHE_TTL_SECONDS = 0.5
IDLE_TIMEOUT_SECONDS = 30.0  # after an entry's last request, its background revalidation ends


class _CacheKey(NamedTuple):
    study_name: str
    model_name: str


@dataclass
class _CacheEntry:
    model: Model
    revision: str
    is_study_finished: bool
    validation_time: float
    access_time: float


class ModelCache:
    """A least-recently-used cache. It is not thread-safe: use it only from the event loop."""

    def __init__(self, storage: str | None) -> None:
        self._storage = storage
        self._entries: dict[_CacheKey, _CacheEntry] = {}
        self._lock = asyncio.Lock()

    async def get_model(self, study_name: str, model_name: str) -> Model:
        key = _CacheKey(study_name, model_name)
        if not self._is_fresh(key):
            async with self._lock:  # so that concurrent requests cause one database query
                if not self._is_fresh(key):
                    await self._refresh_entry(key)
        entry = self._entries[key]
        entry.access_time = time.monotonic()
        return entry.model

    async def remove_study(self, study_name: str) -> None:
        async with self._lock:
            self._entries = {key: entry for key, entry in self._entries.items() if key.study_name != study_name}

    @asynccontextmanager
    async def refresh_in_background(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._run_refresh_loop())
        try:
            yield
        finally:
            task.cancel()

    async def _run_refresh_loop(self) -> None:
        """Unfinished studies are skipped, since their models would be reloaded after each trial."""
        while True:
            await asyncio.sleep(CACHE_TTL_SECONDS / 2)
            for key in list(self._entries):
                async with self._lock:
                    entry = self._entries.get(key)
                    if (
                        entry
                        and entry.is_study_finished
                        and time.monotonic() < entry.access_time + IDLE_TIMEOUT_SECONDS
                    ):
                        with suppress(StructSearchError):  # the next request raises it again
                            await self._refresh_entry(key)

    def _is_fresh(self, key: _CacheKey) -> bool:
        return key in self._entries and time.monotonic() < self._entries[key].validation_time + CACHE_TTL_SECONDS

    async def _refresh_entry(self, key: _CacheKey) -> None:
        try:
            self._entries[key] = await run_in_threadpool(self._load_entry, key, self._entries.get(key))
        except StructSearchError:
            self._entries.pop(key, None)
            raise
        if len(self._entries) > MAX_CACHED_MODELS:
            del self._entries[min(self._entries, key=lambda key: self._entries[key].access_time)]

    def _load_entry(self, key: _CacheKey, previous_entry: _CacheEntry | None) -> _CacheEntry:
        now = time.monotonic()
        study = load_study(key.study_name, self._storage)
        if previous_entry and previous_entry.revision == study.revision:
            model = previous_entry.model
        else:
            model = study.model(key.model_name)
        access_time = previous_entry.access_time if previous_entry else now
        return _CacheEntry(model, study.revision, study.state == StudyState.FINISHED, now, access_time)
