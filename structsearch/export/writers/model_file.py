"""The model file: the serialized model, as JSON."""

from structsearch.export.ir import ExportModel
from structsearch.model.serialization import to_json


def render(ir: ExportModel) -> list[bytes]:
    return [to_json(ir.model).encode()]
