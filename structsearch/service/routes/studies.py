"""The routes that create, show, stop, resume and delete studies."""

from collections.abc import Callable
from functools import partial
from urllib.parse import quote

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool

from structsearch.api import studies as studies_api
from structsearch.api.summaries import Summary, build_summary_messages
from structsearch.messages import describe_exclusion, get_message_style, translate_result
from structsearch.service.labels import PAGE_STYLE
from structsearch.service.options import (
    build_field_schemas,
    describe_form_content,
    describe_json_content,
    describe_request_body,
    parse_options,
)
from structsearch.service.payloads import read_option_fields, receive_upload
from structsearch.service.progress import measure_progress
from structsearch.service.state import ServiceState, get_service_state
from structsearch.settings import RefitSettings, RunSettings, Seconds, Settings, SettingsModel, declare_option

router = APIRouter(prefix="/studies", tags=["studies"])
FILE_FIELDS = ("file", "test")


class ResumeOptions(SettingsModel):
    trials: int | None = RunSettings.model_fields["trials"]  # type: ignore[assignment]
    time_limit: Seconds = RunSettings.model_fields["time_limit"]  # type: ignore[assignment]
    finish: bool = declare_option("Try no new candidate: select, score and refit from the trials so far.", False)


_START_BODY = describe_request_body(describe_form_content(build_field_schemas(Settings), FILE_FIELDS))
_REFIT_BODY = describe_request_body(describe_form_content(build_field_schemas(RefitSettings), FILE_FIELDS))
_RESUME_BODY = describe_request_body(describe_json_content(build_field_schemas(ResumeOptions)), is_required=False)


def _load_summary(service: ServiceState, name: str) -> Summary:
    (summary,) = service.queue.annotate_summaries(lambda: [service.load_study(name).summary()])
    summary["remarks"] = build_summary_messages(summary)  # the queue may have changed the state
    if get_message_style() is PAGE_STYLE:
        summary["ignored"] = {column: describe_exclusion(reason) for column, reason in summary["ignored"].items()}
    return translate_result(summary)


async def _enqueue_upload(
    request: Request,
    settings_class: type[SettingsModel],
    create: Callable[..., studies_api.Study],
    location_prefix: str,
) -> JSONResponse:
    """Queue the study that `create(table_path, test=..., **options)` returns for the uploaded form."""
    service = get_service_state(request)
    await run_in_threadpool(service.queue.require_free_slot)
    async with receive_upload(request, service.settings.max_upload, FILE_FIELDS) as upload:
        options = parse_options(upload.fields, settings_class).model_dump(exclude_unset=True)
        table_path, test_path = map(upload.files.get, FILE_FIELDS)
        create_study = partial(create, table_path, test=test_path, **options)
        study = await service.run_limited_task(partial(service.queue.enqueue_study, create_study))
    await service.model_cache.remove_study(study.name)
    return JSONResponse({"name": study.name}, 202, {"location": location_prefix + quote(study.name, safe="")})


@router.post("", status_code=202, openapi_extra=_START_BODY)
async def start_study(request: Request) -> JSONResponse:
    """Validate the table and the options of `run`, and queue the search. Returns `{"name"}`."""
    create = partial(studies_api.create_study, storage=get_service_state(request).storage)
    return await _enqueue_upload(request, Settings, create, "studies/")


@router.post("/{name}/refit", status_code=202, openapi_extra=_REFIT_BODY)
async def refit_study(request: Request, name: str) -> JSONResponse:
    """Validate the table, and queue a new study that trains this one's structures on it. Returns `{"name"}`."""
    source = await run_in_threadpool(get_service_state(request).load_study, name)
    return await _enqueue_upload(request, RefitSettings, source.create_refit, "../")


@router.get("")
def list_studies(request: Request) -> JSONResponse:
    """Return the output of `list --json`. `queued` is a waiting study's position in the queue."""
    service = get_service_state(request)
    return JSONResponse(service.queue.annotate_summaries(partial(studies_api.list_studies, service.storage)))


@router.get("/{name}")
def show_study(request: Request, name: str) -> JSONResponse:
    """Return the output of `show --json`. `queued` is a waiting study's position in the queue."""
    return JSONResponse(_load_summary(get_service_state(request), name))


@router.get("/{name}/trials")
def list_trials(request: Request, name: str) -> JSONResponse:
    """Return the output of `trials --json`."""
    return JSONResponse(get_service_state(request).load_study(name).trial_records())


@router.get("/{name}/progress")
def get_progress(request: Request, name: str) -> JSONResponse:
    """Return the elapsed and the remaining time in seconds, and the trial limit."""
    return JSONResponse(measure_progress(get_service_state(request).load_study(name).storage))


@router.post("/{name}/stop")
def stop_study(request: Request, name: str) -> JSONResponse:
    """Stop a running or waiting study, and return its summary. Its finished trials are kept."""
    service = get_service_state(request)
    service.queue.stop_study(name)
    return JSONResponse(_load_summary(service, name))


@router.post("/{name}/resume", status_code=202, openapi_extra=_RESUME_BODY)
async def resume_study(request: Request, name: str) -> JSONResponse:
    """Queue a stopped study, extend a study's trial or time limit, or finish it at once. Returns `{"name"}`."""
    options = parse_options(await read_option_fields(request), ResumeOptions).model_dump(exclude_defaults=True)
    service = get_service_state(request)
    await run_in_threadpool(service.queue.resume_study, name, options)
    await service.model_cache.remove_study(name)
    return JSONResponse({"name": name}, 202)


@router.delete("/{name}", status_code=204)
async def delete_study(request: Request, name: str) -> None:
    """Delete a study that is neither running nor waiting."""
    service = get_service_state(request)
    await run_in_threadpool(service.queue.delete_study, name)
    await service.model_cache.remove_study(name)
