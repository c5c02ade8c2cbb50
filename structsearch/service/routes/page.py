"""The web page, its static files, and the routes that its form uses."""

from pathlib import PurePath
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import HTMLResponse, Response

from structsearch.api.exports import FORMATS, PRECISIONS
from structsearch.api.profiler import load_profiler_assets
from structsearch.api.tables import list_sheet_names, read_table
from structsearch.messages import translate_message
from structsearch.service.auth import PAGE_DIRECTORY
from structsearch.service.options import (
    build_field_schemas,
    describe_form_content,
    describe_request_body,
    parse_options,
)
from structsearch.service.payloads import receive_upload
from structsearch.service.preview import build_preview
from structsearch.service.state import get_service_state
from structsearch.settings import ColumnSettings, FileSettings, MethodSettings, Settings

router = APIRouter(tags=["page"])

CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' blob:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
)
# `mimetypes` is not used, since on Windows it reads the registry, whose entries may be wrong.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_STATIC_FILES = {path.name: path for path in PAGE_DIRECTORY.iterdir() if path.suffix in _MEDIA_TYPES}


@router.get("/", name="page", response_class=HTMLResponse)
def get_page() -> Response:
    """Return the web page. With `?token=`, the response sets the browser's cookie."""
    html = (PAGE_DIRECTORY / "index.html").read_bytes()
    return HTMLResponse(html, headers={"content-security-policy": CONTENT_SECURITY_POLICY})


@router.get("/page/{name}", include_in_schema=False)
def get_static_file(name: str) -> Response:
    if text := load_profiler_assets().get(name):
        return Response(text, media_type=_MEDIA_TYPES[PurePath(name).suffix])
    if (path := _STATIC_FILES.get(name)) is None:
        raise HTTPException(404)
    return Response(path.read_bytes(), media_type=_MEDIA_TYPES[path.suffix])


@router.get("/options", name="options")
def get_options(request: Request) -> dict[str, Any]:
    """Return the options of a new study and their groups, the export formats, and the upload limit in megabytes."""
    schemas = build_field_schemas(Settings)
    for schema in schemas.values():
        schema["description"] = translate_message(schema["description"])
    return {
        "options": schemas,
        "reading": list(FileSettings.model_fields),
        "columns": list(ColumnSettings.model_fields),
        "training": list(MethodSettings.model_fields),
        "formats": [
            {
                "suffix": suffix,
                "about": export_format.description,
                "series": export_format.supports_series,
                "beside": export_format.companion_suffixes,
            }
            for suffix, export_format in FORMATS.items()
        ],
        "precisions": list(PRECISIONS),
        "max_upload": get_service_state(request).settings.max_upload,
    }


@router.post("/preview", openapi_extra=describe_request_body(describe_form_content(build_field_schemas(FileSettings))))
async def preview_table(request: Request) -> dict[str, Any]:
    """Describe how a table is parsed. The upload is not stored."""
    service = get_service_state(request)
    async with receive_upload(request, service.settings.max_upload) as upload:
        read_options = parse_options(upload.fields, FileSettings).read_options
        return await service.run_limited_task(lambda: build_preview(read_table(upload.files["file"], read_options)))


@router.post("/sheets", openapi_extra=describe_request_body(describe_form_content({})))
async def list_sheets(request: Request) -> dict[str, list[str]]:
    """Return the names of a workbook's sheets, or an empty list for any other file. The upload is not stored."""
    service = get_service_state(request)
    async with receive_upload(request, service.settings.max_upload) as upload:
        path = upload.files["file"]
        return {"sheets": await service.run_limited_task(lambda: list_sheet_names(path.read_bytes(), path.name))}
