"""Chooses the scale of each integer input, and converts the features to integer operations."""

import math
from typing import NamedTuple

import numpy as np

from structsearch.data.encoding import Feature
from structsearch.data.schema import Column
from structsearch.export.fixed_point.program import (
    INDICATOR_SCALE,
    INT16_MAX,
    LOG2_SCALE,
    VALUE_LIMIT,
    IntegerFeature,
)

MIN_STEP_COUNT = 10_000  # integers within a feature's width, or within a target's standard deviation
INPUT_MARGIN = 1.0  # in training ranges on each side; a linear feature saturates only beyond it


class NodeScale(NamedTuple):
    """The real value of an integer node n is step · n + offset."""

    step: float
    offset: float = 0.0


def choose_decimal_scale(resolved_width: float, max_magnitude: float) -> float:
    """Return a power of ten that gives `resolved_width` MIN_STEP_COUNT integers, if `max_magnitude` then fits."""
    required_exponent = math.ceil(math.log10(MIN_STEP_COUNT / resolved_width))
    max_exponent = math.floor(math.log10(VALUE_LIMIT / max(max_magnitude, resolved_width)))
    return 10.0 ** min(required_exponent, max_exponent)


def choose_input_scale(column: Column, features: list[Feature]) -> float:
    """Return the scale of `column`, whose features are `features`. A category's code is not scaled."""
    if column.categories:
        return 1.0
    span = column.maximum - column.minimum
    widths = [feature.width for feature in features if feature.kind != "gap"]
    magnitudes = [abs(feature.center) + feature.width for feature in features if feature.kind != "gap"]
    max_magnitude = max(abs(column.minimum), abs(column.maximum), *magnitudes) + (INPUT_MARGIN + 0.01) * span
    return choose_decimal_scale(min(widths, default=span or 1.0), max_magnitude)


def _find_shift(magnitude: float) -> int:
    """Return the smallest right shift after which `magnitude` fits an int16."""
    return max(0, math.ceil(math.log2(max(magnitude, 1) / INT16_MAX)))


def quantize_feature(feature: Feature, column: Column, scale: float) -> tuple[IntegerFeature, NodeScale]:
    """Convert `feature`, which reads `column` multiplied by `scale`."""
    center, width = feature.center * scale, feature.width * scale
    origin, integer_width, shift, offset = round(center), 0, 0, feature.offset
    match feature.kind:
        case "linear":
            shift = _find_shift((0.5 + INPUT_MARGIN) * max((column.maximum - column.minimum) * scale, width))
            origin = round((column.minimum + column.maximum) / 2 * scale)
            step = feature.scale * 2**shift / width
            offset += feature.scale * (origin + (2**shift - 1) / 2 - center) / width
        case "ramp":
            shift = _find_shift(width)
            integer_width = max(round(width / 2**shift), 1)
            origin, step = origin - 2**shift // 2, feature.scale / integer_width
        case "log":
            integer_width, step = max(round(width), 1), feature.scale * math.log(2) / LOG2_SCALE
        case _:
            step = feature.scale / INDICATOR_SCALE
    missing = INDICATOR_SCALE if feature.kind == "gap" else round(np.clip(-offset / step, -INT16_MAX, INT16_MAX))
    return IntegerFeature(feature.kind, feature.column, origin, integer_width, shift, missing), NodeScale(step, offset)
