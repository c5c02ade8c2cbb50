"""The JSON document from which the profiler's scripts predict. Constants of the Python code travel in it."""

from statistics import NormalDist

import numpy as np

from structsearch.data.linear_constraints import DATA_CONSTRAINT_TOLERANCE
from structsearch.data.targets import Targets
from structsearch.export.writers.profiler.steady_state import SteadyState, build_steady_state
from structsearch.model import support as support_constants
from structsearch.model.model import Model
from structsearch.model.optimization.goals import MIN_DESIRABILITY, Responses
from structsearch.model.predictor import Predictor
from structsearch.model.support import Ellipsoid, Support
from structsearch.model.unknown_inputs import UNKNOWN_FRACTION_PER_DISTANCE
from structsearch.stored_keys import SerializedDict

INTERVAL_LEVEL = 0.9


def _describe_predictor(predictor: Predictor) -> SerializedDict:
    blocks = []
    for block in predictor.network.blocks:
        units, columns = block.weights.nonzero()
        blocks.append(
            {
                "activation": block.activation,
                "ends": np.bincount(units, minlength=block.unit_count).cumsum().tolist(),  # of each unit's connections
                "sources": block.sources[columns].tolist(),
                "weights": block.weights[units, columns].tolist(),
                "bias": block.bias.tolist(),
            }
        )
    features = [feature._asdict() | {"column": int(feature.column)} for feature in predictor.encoding.features]
    return {"features": features, "blocks": blocks}


def _describe_support(support: Support) -> SerializedDict:
    regions = [
        {"axes": region.axes.tolist(), "inner_radius": region.inner_radius, "outer_radius": region.outer_radius}
        | (
            {"whitening": region.whitening.tolist()}
            if isinstance(region, Ellipsoid)
            else {"prototypes": region.prototypes.values.tolist()}
        )
        for region in support.constraints
    ]
    rows = support.reference_rows
    return {
        "reference_rows": np.where(np.isnan(rows), None, rows).tolist(),  # type: ignore[call-overload]
        "columns": support.columns.tolist(),
        "scaling": support.scaling.T.tolist(),
        "regions": regions,
        "max_z_score": support_constants.MAX_Z_SCORE,
        "max_distance": support_constants.MAX_DISTANCE,
        "min_contribution": support_constants.MIN_CONTRIBUTION,
        "unknown_fraction_per_distance": UNKNOWN_FRACTION_PER_DISTANCE,
    }


def _describe_responses(model: Model) -> list[SerializedDict]:
    targets = model.schema.targets
    responses, angles = Responses(targets), {angle.sine_output: angle._asdict() for angle in targets.angles}
    return [
        {
            "name": name,
            "range": list(responses.get_range(index)),
            "bounds": list(targets.bounds[index]) if targets.bounds and not targets.classes else [None, None],
            "angle": angles.get(index),
        }
        for index, name in enumerate(responses.names)
    ]


def _describe_decision_rule(targets: Targets) -> SerializedDict:
    return {"name": targets.names[0], "labels": targets.classes, "decision_weights": targets.decision_weights}


def build_profiler_document(model: Model) -> SerializedDict:
    """Return JSON values that describe the inputs, the responses, the network, the intervals and the support."""
    schema, spec = model.schema, model.schema.series_spec
    controls, derived_columns = build_steady_state(model, spec) if spec else SteadyState([], [])
    sources = [*range(len(schema.inputs)), *(column["source"] for column in derived_columns)]
    used_indices = {sources[index] for index in model.predictor.encoding.columns}
    inputs = [
        {
            "name": column.name,
            "unit": column.unit,
            "labels": column.categories,
            "low": 0 if column.categories else column.minimum,
            "high": len(column.categories) - 1 if column.categories else column.maximum,
            "step": float(np.ptp(column.binary_values))
            if column.binary_values
            else int(bool(column.categories) or column.is_integer),
            "initial": column.median_or_mode,
            "is_date": column.is_date,
            "is_used": index in used_indices,
        }
        for index, column in enumerate([*schema.inputs, *controls])
    ]
    calibrations = model.intervals and [
        {
            "noise_model": _describe_predictor(calibration.noise_model),
            "log_scale_limits": calibration.log_scale_limits,
            "quantile": calibration.compute_score_quantile(INTERVAL_LEVEL),
        }
        for calibration in model.intervals.calibrations
    ]
    return {
        "inputs": inputs,
        "series": spec and {"time_index": len(schema.inputs), "derived_columns": derived_columns},
        "responses": _describe_responses(model),
        "classification": _describe_decision_rule(schema.targets) if schema.targets.classes else None,
        "centers": schema.targets.centers,
        "scales": schema.targets.scales,
        "predictor": _describe_predictor(model.predictor),
        "calibrations": calibrations,
        "interval_level": INTERVAL_LEVEL,
        "normal_quantile": NormalDist().inv_cdf((1 + INTERVAL_LEVEL) / 2),
        "support": model.support and _describe_support(model.support),
        "linear_constraints": [constraint._asdict() for constraint in schema.linear_constraints],
        "constraint_tolerance": DATA_CONSTRAINT_TOLERANCE,
        "min_desirability": MIN_DESIRABILITY,
    }
