"""Converts request fields to settings, and settings models to OpenAPI schemas."""

from collections.abc import Iterable
from typing import Any

from structsearch.api.strategies import STRATEGY_NAMES
from structsearch.errors import InputError
from structsearch.service.labels import get_label
from structsearch.settings import REPEATED, SettingsModel, describe_fields, format_option_name

SERVER_ONLY_OPTIONS = ("storage", "dask")  # these would let a request connect to an arbitrary database or cluster

type Schemas = dict[str, dict[str, Any]]


def parse_options[Options: SettingsModel](fields: Iterable[tuple[str, Any]], settings_class: type[Options]) -> Options:
    """A field's name has the command line's or Python's spelling. An option with several values repeats its field."""
    options: dict[str, Any] = {}
    for field_name, value in fields:
        name = field_name.lstrip("-").replace("-", "_")
        if name in SERVER_ONLY_OPTIONS:
            raise InputError(f"A request cannot set {format_option_name(name)}. Use the command line for that.")
        if (field_info := settings_class.model_fields.get(name)) and REPEATED in field_info.metadata:
            options.setdefault(name, []).append(value)
        else:
            options[name] = value
    return settings_class.from_options(options)


def build_field_schemas(settings_class: type[SettingsModel]) -> Schemas:
    """Return a JSON schema for each field that a request may set. The page builds its form from them."""
    schemas = {}
    for name, schema in describe_fields(settings_class).items():
        if name == "strategy":
            schema["items"] = {"type": "string", "enum": list(STRATEGY_NAMES)}
        if name == "time_limit":
            schema = {"type": "string", "description": schema["description"]}
        metavar = schema.pop("metavar", None)
        schema |= {"title": get_label(name), "x-columns": metavar == "COL" or None, "x-metavar": metavar}
        schemas[name] = {key: value for key, value in schema.items() if value is not None}
    return {name: schema for name, schema in schemas.items() if name not in SERVER_ONLY_OPTIONS}


def describe_form_content(field_schemas: Schemas, file_fields: Iterable[str] = ("file",)) -> Schemas:
    properties = {name: {"type": "string", "format": "binary"} for name in file_fields} | field_schemas
    return {"multipart/form-data": {"schema": {"type": "object", "required": ["file"], "properties": properties}}}


def describe_json_content(field_schemas: Schemas) -> Schemas:
    return {"application/json": {"schema": {"type": "object", "properties": field_schemas}}}


def describe_request_body(content: Schemas, is_required: bool = True) -> Schemas:
    """Return `openapi_extra` for a route that parses its own body, to enforce size limits and give the CLI's errors."""
    return {"requestBody": {"required": is_required, "content": content}}
