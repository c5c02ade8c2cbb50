"""The routes for a study's report and its exports."""

import re
import tempfile
from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response

from structsearch.api.exports import FORMATS
from structsearch.api.reports import render_report_html
from structsearch.api.tables import encode_csv
from structsearch.errors import InputError, make_unknown_name_error
from structsearch.messages import use_message_style
from structsearch.service.labels import PAGE_STYLE
from structsearch.service.payloads import make_file_response
from structsearch.service.state import get_service_state

router = APIRouter(prefix="/studies/{name}", tags=["results"])

# A sandboxed document has an opaque origin, so nothing in the report can send requests as the user.
CONTENT_SECURITY_POLICY = (
    "sandbox allow-scripts allow-downloads allow-modals; default-src 'none'; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:; font-src data:"
)
MAX_STEM_LENGTH = 60
_FORMAT_SUFFIX_BY_FILE_SUFFIX = {
    file_suffix: format_suffix
    for format_suffix, export_format in FORMATS.items()
    for file_suffix in (format_suffix, *export_format.companion_suffixes)
}


@router.get("/report", name="report", response_class=HTMLResponse)
async def get_report(request: Request, name: str, pick: str = "best") -> Response:
    """Return the report on the network `pick` as one self-contained page."""
    service = get_service_state(request)
    with use_message_style(PAGE_STYLE):  # a browser that follows a link does not send PAGE_HEADER
        html = await service.run_limited_task(lambda: render_report_html(service.load_study(name).storage, pick))
    return HTMLResponse(html, headers={"content-security-policy": CONTENT_SECURITY_POLICY})


@router.get("/scores")
async def get_scores(request: Request, name: str, pick: str = "best") -> JSONResponse:
    """Return the scores of the network `pick` on its training, validation and test rows, beside the baselines'."""
    service = get_service_state(request)
    return JSONResponse(await service.run_limited_task(lambda: service.load_study(name).score_records(pick)))


@router.get("/rows", response_class=Response)
async def get_rows(request: Request, name: str, pick: str = "best") -> Response:
    """Return the CSV that `show --rows --pick` prints."""
    service = get_service_state(request)
    content = await service.run_limited_task(lambda: encode_csv(service.load_study(name).rows(pick)))
    return make_file_response(content, "rows.csv", [])


@router.get("/export", name="export", response_class=Response)
async def export_model(
    request: Request,
    name: str,
    format: str = "json",
    pick: str = "best",
    precision: str = "float64",
    stem: str = "model",
) -> Response:
    """Return the file that `export -o STEM.FORMAT` writes. The format `h` is the header file of `c`."""
    service, suffix = get_service_state(request), "." + format.lower().removeprefix(".")
    if suffix not in _FORMAT_SUFFIX_BY_FILE_SUFFIX:
        format_names = [file_suffix.removeprefix(".") for file_suffix in _FORMAT_SUFFIX_BY_FILE_SUFFIX]
        raise make_unknown_name_error("format", format, format_names)
    if not re.fullmatch(rf"\w{{1,{MAX_STEM_LENGTH}}}", stem):
        raise InputError(f"stem must be 1 to {MAX_STEM_LENGTH} letters, digits or underscores, not {stem!r}.")

    def build_export_response() -> Response:
        with tempfile.TemporaryDirectory(prefix="structsearch-") as directory:
            path = Path(directory, stem + suffix)
            export_path = path.with_suffix(_FORMAT_SUFFIX_BY_FILE_SUFFIX[suffix])
            notes = service.load_study(name).export(export_path, pick, precision)
            return make_file_response(path.read_bytes(), path.name, [note for note in notes if directory not in note])

    return await service.run_limited_task(build_export_response)
