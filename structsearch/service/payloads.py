"""Parses size-limited request bodies, and builds file responses."""

import json
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message

from structsearch.errors import InputError
from structsearch.messages import translate_message

MEGABYTE = 1_000_000
MAX_JSON_MEGABYTES = 20
MAX_OPTIONS_MEGABYTES = 1
MAX_FORM_FIELDS = 5000
MAX_FIELD_BYTES = 10_000
MAX_FILE_NAME_BYTES = 180
MAX_NOTES_BYTES = 3400  # by default nginx answers 502 when the headers of a response exceed 4 KB
_MEDIA_TYPES = {".csv": "text/csv", ".json": "application/json"}


@dataclass(frozen=True)
class Upload:
    files: dict[str, Path]
    fields: list[tuple[str, str]]


def limit_body_size(request: Request, max_megabytes: float) -> Request:
    """Wrap `request` to raise 413 once its Content-Length or its received body exceeds `max_megabytes`."""
    received_bytes = 0

    def check_size(size: int) -> None:
        if size > max_megabytes * MEGABYTE:
            advice = "Send fewer rows or columns."
            raise HTTPException(413, f"The request is larger than the limit of {max_megabytes:g} MB. {advice}")

    async def receive() -> Message:
        nonlocal received_bytes
        message = await request.receive()
        received_bytes += len(message.get("body", b""))
        check_size(received_bytes)
        return message

    check_size(int(request.headers.get("content-length", 0)))
    return Request(request.scope, receive)


def is_multipart(request: Request) -> bool:
    return request.headers.get("content-type", "").startswith("multipart/")


async def read_json_body(request: Request) -> dict[str, Any]:
    return _parse_json_object(await limit_body_size(request, MAX_JSON_MEGABYTES).body())


def _parse_json_object(body: bytes) -> dict[str, Any]:
    try:
        content = from_json(body or b"{}")
    except ValueError as error:
        raise InputError(f"The request is not valid JSON: {error}.") from None
    if not isinstance(content, dict):
        raise InputError("The request must be a JSON object, with its fields in braces.")
    return content


async def read_option_fields(request: Request) -> list[tuple[str, Any]]:
    """Return the (name, value) pairs of the query string, and of a form or JSON body."""
    request = limit_body_size(request, MAX_OPTIONS_MEGABYTES)
    body, query_fields = await request.body(), request.query_params.multi_items()
    if body.lstrip().startswith(b"{") or "form" not in request.headers.get("content-type", ""):
        return [*query_fields, *_parse_json_object(body).items()]
    async with request.form(max_files=0) as form:
        return [*query_fields, *((name, value) for name, value in form.multi_items() if value)]


@asynccontextmanager
async def receive_upload(
    request: Request, max_megabytes: float, file_fields: Collection[str] = ("file",)
) -> AsyncIterator[Upload]:
    """Parse a multipart form with the table in "file". Only `file_fields` may hold files, and never paths."""
    form_context = limit_body_size(request, max_megabytes).form(
        max_files=len(file_fields), max_fields=MAX_FORM_FIELDS, max_part_size=MAX_FIELD_BYTES
    )
    async with form_context as form:
        with tempfile.TemporaryDirectory(prefix="structsearch-") as directory:
            upload = Upload({}, [])
            for name, value in form.multi_items():
                if isinstance(value, str):
                    if name in file_fields and value:
                        raise InputError(
                            f"'{name}' must be an uploaded file. A request cannot name a path on the server."
                        )
                    upload.fields.extend([(name, value)] if value else [])
                elif name not in file_fields or name in upload.files:
                    raise InputError(
                        f"Unexpected file in '{name}'. Upload one file in each of: {', '.join(file_fields)}."
                    )
                elif value.filename or value.size:  # a browser sends an empty part when no file was chosen
                    upload.files[name] = await run_in_threadpool(_save_upload, value, Path(directory, name))
            if "file" not in upload.files:
                raise InputError("Upload the table as the field 'file' of a multipart form.")
            request.state.file_names = [path.name for path in upload.files.values()]  # kept verbatim in messages
            yield upload


def _save_upload(upload: UploadFile, directory: Path) -> Path:
    """Save `upload` under its sanitized client-side name, which messages and the default study name use."""
    name = re.split(r"[/\\]", upload.filename or "")[-1]
    encoded_name = re.sub(r'[\x00-\x1f\x7f<>:"|?*]', "_", name).encode(errors="replace")
    name = encoded_name[-MAX_FILE_NAME_BYTES:].decode(errors="ignore")
    directory.mkdir()
    path = directory / (name.strip(". ") or "table")
    with path.open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    return path


def _encode_notes(notes: Sequence[str]) -> str:
    """Return the notes as a JSON list of at most MAX_NOTES_BYTES, whose last item counts those that did not fit."""
    included_notes = [translate_message(note) for note in notes]
    omission_note: list[str] = []
    while len(encoded := json.dumps([*included_notes, *omission_note])) > MAX_NOTES_BYTES:
        included_notes.pop()
        omission_note = [f"{len(notes) - len(included_notes):,} more notes are not shown."]
    return encoded


def make_file_response(content: bytes, name: str, notes: Sequence[str]) -> Response:
    """Return a file download. `notes`, which the command line would print, are sent in a header as a JSON list."""
    disposition = f'filename="{name}"' if name.isascii() else f"filename*=UTF-8''{quote(name)}"
    headers = {"content-disposition": f"attachment; {disposition}", "structsearch-notes": _encode_notes(notes)}
    return Response(
        content, headers=headers, media_type=_MEDIA_TYPES.get(Path(name).suffix, "application/octet-stream")
    )
