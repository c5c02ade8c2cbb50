"""The routes for choosing settings: `optimize`, and the profiler's document."""

from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response
from pydantic import Field

from structsearch.api.profiler import build_profiler_document
from structsearch.service.options import describe_json_content, describe_request_body
from structsearch.service.payloads import read_json_body
from structsearch.service.state import get_service_state
from structsearch.settings import SettingsModel

router = APIRouter(prefix="/studies/{name}", tags=["optimization"])


class OptimizeOptions(SettingsModel):
    """`pick`, and the parameters of `Model.optimize`."""

    pick: str = Field("best", description="The name of a selected network, or a trial's number.")
    maximize: str | list[str] = Field([], description="Targets to raise; for a probability, TARGET=CLASS.")
    minimize: str | list[str] = Field([], description="Targets to lower.")
    match: dict[str, float] = Field({}, description="The value that each of these targets should have.")
    fix: dict[str, bool | int | float | str] = Field({}, description="A value or a label for each input to hold.")
    bounds: dict[str, list[bool | int | float | str | None]] = Field(
        {}, description="[low, high] for an input or a target, with null for an open end; or a category's labels."
    )
    constraints: str | list[str] = Field([], description='Linear constraints on the inputs, such as "a + 2*b <= 5".')
    pareto: int | None = Field(None, description="List up to this many Pareto-optimal settings.")
    interval: float = Field(0.9, description="The coverage of the prediction intervals.")
    independent: bool = Field(False, description="Allow combinations of inputs that the rows do not support.")


@router.post(
    "/optimize",
    openapi_extra=describe_request_body(describe_json_content(OptimizeOptions.model_json_schema()["properties"])),
)
async def optimize(request: Request, name: str) -> Response:
    """Return the output of `optimize --json`: the best settings, or `{"pareto_front"}` if `pareto` is given."""
    service = get_service_state(request)
    options = OptimizeOptions.from_options(dict(request.query_params) | await read_json_body(request))
    model = await service.model_cache.get_model(name, options.pick)
    result = await service.run_limited_task(lambda: model.optimize(**options.model_dump(exclude={"pick"})))
    document: dict[str, Any] = (
        {"pareto_front": [optimum.to_dict() for optimum in result]} if isinstance(result, list) else result.to_dict()
    )
    return JSONResponse(document)


@router.get("/profiler", include_in_schema=False)
async def get_profiler_document(request: Request, name: str, pick: str = "best") -> Response:
    service = get_service_state(request)
    model = await service.model_cache.get_model(name, pick)
    return await service.run_limited_task(lambda: JSONResponse(build_profiler_document(model)))
