"""The routes for predictions, forecasts and explanations, of JSON rows or of an uploaded table."""

from typing import Any, ClassVar, Literal, override

import pandas as pd
from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response
from pydantic_core import to_json

from structsearch.api.models import MIN_ROWS as MIN_DRIFT_ROWS
from structsearch.api.models import Model
from structsearch.api.plots import render_history_plot, render_plot
from structsearch.api.tables import encode_csv_file, unify_decimal_marks
from structsearch.errors import InputError
from structsearch.messages import translate_result
from structsearch.service.options import (
    build_field_schemas,
    describe_form_content,
    describe_json_content,
    describe_request_body,
    parse_options,
)
from structsearch.service.payloads import is_multipart, make_file_response, read_json_body, receive_upload
from structsearch.service.state import get_service_state
from structsearch.settings import FileSettings, declare_option

router = APIRouter(prefix="/studies/{name}", tags=["predictions"])
MAX_JSON_ROWS, MAX_JSON_CELLS = 100_000, 2_000_000
IMAGE_MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml"}


class ModelOptions(FileSettings):
    """The options of a route that applies a model to rows."""

    pick: str = declare_option("best, compact, another point of the Pareto front, or a trial's number.", "best")

    file_stem: ClassVar[str]

    def load_table(self, request: Request, model: Model, data: Any) -> Any:
        return data

    def compute_frame(self, model: Model, data: Any) -> pd.DataFrame:
        raise NotImplementedError

    def render_image(self, model: Model, data: Any) -> Response | None:
        """Return the image that replaces the table, if one is requested."""
        return None


class PredictOptions(ModelOptions):
    interval: float | None = declare_option("The fraction of values that the interval should cover, such as 0.9.")
    plot: Literal["png", "svg"] | None = declare_option("For a series, return each gauge's record as this image.")

    file_stem = "predictions"

    @override
    def compute_frame(self, model: Model, data: Any) -> pd.DataFrame:
        return model.predictions(data, self.interval)

    @override
    def render_image(self, model: Model, data: Any) -> Response | None:
        return self.plot and _make_image_response(render_plot(model, data, self.plot, self.interval), self.plot)


class ForecastOptions(PredictOptions):
    steps: int | None = declare_option("Forecast this many steps. Default: the table's own later rows.")
    stored_history: bool = declare_option("The study's rows are the history, so only the new rows are sent.", False)

    file_stem = "forecast"

    @override
    def load_table(self, request: Request, model: Model, data: Any) -> Any:
        if not self.stored_history:
            return data
        return get_service_state(request).load_study(request.path_params["name"]).history(data, self.pick)

    @override
    def compute_frame(self, model: Model, data: Any) -> pd.DataFrame:
        return model.forecast(data, self.steps, self.interval)

    @override
    def render_image(self, model: Model, data: Any) -> Response | None:
        if self.plot is None:
            return None
        image = render_plot(model, data, self.plot, self.interval, forecast=True, steps=self.steps)
        return _make_image_response(image, self.plot)


class ExplainOptions(ModelOptions):
    class_label: str | None = declare_option("The class to explain. Default: each row's predicted one.")

    file_stem = "explanation"

    @override
    def compute_frame(self, model: Model, data: Any) -> pd.DataFrame:
        return model.explain(data, self.class_label)


def _describe_body(options_class: type[ModelOptions]) -> dict[str, Any]:
    form_fields = build_field_schemas(options_class)
    json_fields = {"rows": {"type": "array", "items": {"type": "object"}, "maxItems": MAX_JSON_ROWS}}
    json_fields |= {name: schema for name, schema in form_fields.items() if name not in FileSettings.model_fields}
    return describe_request_body(describe_json_content(json_fields) | describe_form_content(form_fields))


@router.post("/predict", openapi_extra=_describe_body(PredictOptions))
async def predict(request: Request) -> Response:
    """Return the output of `predict`: `{"rows", "warnings"}` for JSON rows, and CSV for an uploaded table."""
    if is_multipart(request):
        return await _handle_upload(request, PredictOptions)
    rows, options, model = await _parse_json_request(request, PredictOptions)
    # Drift detection needs MIN_DRIFT_ROWS rows, so the fast path omits no warning.
    is_small = len(rows) < MIN_DRIFT_ROWS and options.plot is None
    if is_small and (predictions := model.predict_records(rows, options.interval)):
        return _make_json_response({"rows": predictions, "warnings": []})
    return await _handle_rows(request, rows, options, model)


@router.post("/forecast", openapi_extra=_describe_body(ForecastOptions))
async def forecast(request: Request) -> Response:
    """Return the output of `forecast`: `{"rows", "warnings", "notes"}` for JSON rows, and CSV for an uploaded table."""
    if is_multipart(request):
        return await _handle_upload(request, ForecastOptions)
    return await _handle_rows(request, *await _parse_json_request(request, ForecastOptions))


@router.post("/explain", openapi_extra=_describe_body(ExplainOptions))
async def explain(request: Request) -> Response:
    """Return the output of `explain`: `{"rows", "warnings"}` for JSON rows, and CSV for an uploaded table."""
    if is_multipart(request):
        return await _handle_upload(request, ExplainOptions)
    return await _handle_rows(request, *await _parse_json_request(request, ExplainOptions))


@router.get("/records", response_class=Response)
async def plot_records(
    request: Request, name: str, pick: str = "best", plot: Literal["png", "svg"] = "svg"
) -> Response:
    """Return an image of a series' stored rows: each gauge's record with its forecast, band and alarms."""
    service = get_service_state(request)
    model = await service.model_cache.get_model(name, pick)

    def render_image() -> bytes:
        return render_history_plot(model, service.load_study(name).history(None, pick), plot)

    return _make_image_response(await service.run_limited_task(render_image), plot)


@router.get("/model")
async def describe_model(request: Request, name: str, pick: str = "best") -> JSONResponse:
    """Return the columns that a prediction needs, each with its range or its categories."""
    model = await get_service_state(request).model_cache.get_model(name, pick)
    schema = model.schema
    return JSONResponse(
        {
            "inputs": [column.to_dict() for column in schema.inputs],
            "required_inputs": model.required_inputs,
            "targets": model.targets,
            "target_ranges": dict(zip(model.targets, schema.targets.bounds, strict=False)),
            "classes": model.classes,
            "intervals": model.intervals is not None,
            "time_column": schema.series_spec.time_column if schema.series_spec else None,
        }
    )


async def _parse_json_request[Options: ModelOptions](
    request: Request, options_class: type[Options]
) -> tuple[list[dict[str, Any]], Options, Model]:
    body = await read_json_body(request)
    rows = _validate_rows(body.pop("rows", None))
    options = parse_options([*request.query_params.multi_items(), *body.items()], options_class)
    model = await get_service_state(request).model_cache.get_model(request.path_params["name"], options.pick)
    return rows, options, model


def _validate_rows(rows: Any) -> list[dict[str, Any]]:
    """A string in particular must be rejected, since a model would open it as a path."""
    if not isinstance(rows, list) or set(map(type, rows)) != {dict}:
        raise InputError('Send {"rows": [{"column": value}]}, with at least one row.')
    if len(rows) > MAX_JSON_ROWS or len(rows) * len(set().union(*rows)) > MAX_JSON_CELLS:
        raise InputError(
            f"The limit is {MAX_JSON_ROWS:,} rows and {MAX_JSON_CELLS:,} cells. Send fewer, or upload a file."
        )
    return rows


async def _handle_rows(request: Request, rows: list[dict[str, Any]], options: ModelOptions, model: Model) -> Response:
    def build_response() -> Response:
        data = options.load_table(request, model, rows)
        return options.render_image(model, data) or _make_frame_response(options.compute_frame(model, data))

    return await get_service_state(request).run_limited_task(build_response)


async def _handle_upload(request: Request, options_class: type[ModelOptions]) -> Response:
    service = get_service_state(request)
    async with receive_upload(request, service.settings.max_upload) as upload:
        options = parse_options([*request.query_params.multi_items(), *upload.fields], options_class)
        model = await service.model_cache.get_model(request.path_params["name"], options.pick)

        def build_response() -> Response:
            table = unify_decimal_marks(model.read(upload.files["file"], options.read_options))
            table = options.load_table(request, model, table)
            if image_response := options.render_image(model, table):
                return image_response
            frame = options.compute_frame(model, table)
            notes = [*frame.attrs.get("notes", ()), *frame.attrs["warnings"]]
            return make_file_response(encode_csv_file(frame, table.csv_format), f"{options.file_stem}.csv", notes)

        return await service.run_limited_task(build_response)


def _make_image_response(image: bytes, image_format: str) -> Response:
    headers = {"content-security-policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'"}
    return Response(image, headers=headers, media_type=IMAGE_MEDIA_TYPES[image_format])


def _make_frame_response(frame: pd.DataFrame) -> Response:
    column_names = frame.columns.tolist()
    rows = [dict(zip(column_names, cells, strict=True)) for cells in frame.to_numpy(object, na_value=None).tolist()]
    return _make_json_response({"rows": rows, **translate_result(frame.attrs)})


def _make_json_response(content: dict[str, Any]) -> Response:
    return Response(to_json(content, inf_nan_mode="null", fallback=str), media_type="application/json")
