"""Rounds a model to float32, and measures how far a rounded export deviates from the exact model."""

from dataclasses import replace

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.encoding import Encoding
from structsearch.data.targets import Targets
from structsearch.export.fixed_point.program import IntegerProgram
from structsearch.export.ir import ExportModel
from structsearch.export.sample_rows import SAMPLE_ROW_COUNT, draw_uniform_rows, get_typical_rows
from structsearch.model.model import Model
from structsearch.network.network import Network

UNIFORM_ROWS_TEXT = f"{SAMPLE_ROW_COUNT:,} rows drawn within the inputs' ranges"


def round_to_float32(model: Model) -> Model:
    """Return `model` with each weight replaced by the shortest decimal that identifies its float32 value."""

    def round_values(values: FloatArray) -> FloatArray:
        return values.astype(np.float32).astype(str).astype(np.float64)

    network = model.predictor.network
    blocks = tuple(
        replace(block, weights=round_values(block.weights), bias=round_values(block.bias)) for block in network.blocks
    )
    return replace(model, predictor=replace(model.predictor, network=Network(network.input_count, blocks)))


def measure_float32_deviations(exact_ir: ExportModel, rounded_ir: ExportModel) -> FloatArray:
    """Return each result's maximum difference between the two models."""
    x, lagged_targets = draw_uniform_rows(exact_ir)
    results = rounded_ir.compute_results(x, lagged_targets)
    return _find_max_deviations(exact_ir.targets, results - exact_ir.compute_results(x, lagged_targets))


def measure_float_function_deviations(exact_ir: ExportModel, rounded_ir: ExportModel) -> FloatArray:
    """Likewise, where the inputs, the features' centers and the results are float32 too."""
    x, predictor = draw_uniform_rows(exact_ir)[0], rounded_ir.model.predictor
    features = [feature._replace(center=float(np.float32(feature.center))) for feature in predictor.encoding.features]
    model = replace(rounded_ir.model, predictor=replace(predictor, encoding=Encoding(tuple(features))))
    results = replace(rounded_ir, model=model).compute_results(x.astype(np.float32).astype(float))
    return _find_max_deviations(exact_ir.targets, results.astype(np.float32) - exact_ir.compute_results(x))


def measure_int16_deviations(ir: ExportModel, program: IntegerProgram) -> FloatArray:
    """Return each result's maximum difference between `program` and its model, on uniform and on typical rows."""
    x = np.vstack([draw_uniform_rows(ir)[0], get_typical_rows(ir)])
    return _find_max_deviations(ir.targets, program.compute_results(x) - ir.compute_results(x))


def _find_max_deviations(targets: Targets, differences: FloatArray) -> FloatArray:
    for angle in targets.angles:
        differences[:, angle.sine_output] = angle.subtract_values(differences[:, angle.sine_output], 0.0)
    return np.abs(differences).max(0)


def describe_deviations(subject: str, targets: Targets, deviations: FloatArray) -> str:
    if targets.classes:
        text = f"{deviations.max():.2g} in probability"
    else:
        text = ", ".join(
            f"{deviation:.2g} in {name} ({deviation / scale:.2g} of its spread)"
            for name, deviation, scale in zip(targets.names, deviations, targets.scales, strict=False)
        )
    return f"{subject}: the worst deviation from float64 is {text}, on {UNIFORM_ROWS_TEXT}."
