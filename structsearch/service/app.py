"""The ASGI application: its routes, its middleware and the HTTP status of each exception."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from structsearch.api.studies import NoSuchStudyError, StudyStateError
from structsearch.errors import InputError, StructSearchError
from structsearch.messages import translate_message
from structsearch.service.auth import AuthMiddleware
from structsearch.service.labels import MessageStyleMiddleware
from structsearch.service.queue import QueueFullError
from structsearch.service.routes import optimization, page, predictions, results, studies
from structsearch.service.settings import ServiceSettings
from structsearch.service.state import ServiceState
from structsearch.version import __version__

STATUS_CODES = {
    InputError: 400,
    ClientDisconnect: 400,
    NoSuchStudyError: 404,
    StudyStateError: 409,
    QueueFullError: 429,
    StructSearchError: 500,
}
_ERROR_SCHEMA = {"type": "object", "properties": {"detail": {"type": "string"}}}


async def _handle_exception(request: Request, error: Exception) -> JSONResponse:
    status_code = next(STATUS_CODES[error_type] for error_type in type(error).__mro__ if error_type in STATUS_CODES)
    message = translate_message(str(error), getattr(request.state, "file_names", ()))
    return JSONResponse({"detail": message}, status_code)


@asynccontextmanager
async def _run_background_tasks(app: FastAPI) -> AsyncIterator[None]:
    with app.state.service.queue.run_in_background():
        async with app.state.service.model_cache.refresh_in_background():
            yield


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Add the security scheme of AuthMiddleware, which FastAPI cannot infer."""
        specification = super().openapi()
        specification.setdefault("components", {})["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return specification | {"security": [{"token": []}]}


def create_app(storage: str | None, settings: ServiceSettings, token: str, *, is_local: bool) -> ASGIApp:
    """If `is_local`, only the loopback host names and `settings.allow_host` are accepted."""
    app = _Application(
        title="structsearch",
        version=__version__,
        lifespan=_run_background_tasks,
        docs_url=None,  # these two pages load scripts from another site
        redoc_url=None,
        exception_handlers=dict.fromkeys(STATUS_CODES, _handle_exception),
        responses={"4XX": {"description": "Refused", "content": {"application/json": {"schema": _ERROR_SCHEMA}}}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = ServiceState(storage, settings)
    for route_module in (predictions, optimization, studies, results, page):  # they are matched in this order
        app.include_router(route_module.router)
    return AuthMiddleware(MessageStyleMiddleware(app), token, settings.allow_host if is_local else None)
