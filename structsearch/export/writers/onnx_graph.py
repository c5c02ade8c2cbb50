"""An ONNX graph with one input for each column."""

import ast
import json
import math
from itertools import count
from typing import Any

import numpy as np

from structsearch.array_types import IndexArray
from structsearch.data.schema import Column
from structsearch.data.targets import Angle
from structsearch.errors import import_extra
from structsearch.export.codegen import describe_inputs, describe_model
from structsearch.export.formulas import ACTIVATION_FORMULAS, FEATURE_FORMULAS, build_clip_formula
from structsearch.export.ir import FEATURE_CONSTANT_NAMES, ExportModel, FeatureGroup, Layer
from structsearch.export.labels import build_spellings
from structsearch.export.writers.onnx_labels import build_bit_patterns
from structsearch.version import __version__

# Old enough for the runtimes in use; the onnx package's default opset is too new for all of them.
OPSETS = {"": 17}
CATEGORY_OPSETS = {"": 20, "ai.onnx.ml": 3}  # for RegexFullMatch and LabelEncoder, which many runtimes lack
ARCTANGENT_HALVING_COUNT = 3
ARCTANGENT_TERM_COUNT = 7
_OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div"}


class _GraphBuilder:
    """Collects nodes and constants, under unique names that differ from the columns' names."""

    def __init__(self, reserved_names: set[str]) -> None:
        self.onnx = import_extra("onnx", "export")
        self.used_names = set(reserved_names)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._name_suffixes = count(1)

    def make_unique_name(self, prefix: str) -> str:
        name = prefix
        while name in self.used_names:
            name = f"{prefix}_{next(self._name_suffixes)}"
        self.used_names.add(name)
        return name

    def add_constant(self, values: Any, dtype: type, name: str = "constant") -> str:
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(values, dtype), self.make_unique_name(name)))
        return self.constants[-1].name

    def add_node(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        output = self.make_unique_name(name or operator.lower())
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output

    def get_tensor_type(self, dtype: type) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def cast(self, tensor: str, dtype: type) -> str:
        return self.add_node("Cast", tensor, to=self.get_tensor_type(dtype))

    def concatenate(self, tensors: list[str]) -> str:
        return tensors[0] if len(tensors) == 1 else self.add_node("Concat", *tensors, axis=1)

    def select_columns(self, tensor: str, indices: list[int] | IndexArray, column_count: int) -> str:
        if np.array_equal(indices, np.arange(column_count)):
            return tensor
        return self.add_node("Gather", tensor, self.add_constant(indices, np.int64, "columns"), axis=1)

    def add_formula(self, formula: str, argument: str, dtype: type) -> str:
        def add_expression(expression: ast.expr) -> str:
            match expression:
                case ast.Name():
                    return argument
                case ast.BinOp(left, operator, right):
                    return self.add_node(_OPERATORS[type(operator)], add_expression(left), add_expression(right))
                case ast.Call(ast.Name(function), arguments):
                    return self.add_node(function.capitalize(), *map(add_expression, arguments))
            return self.add_constant(ast.literal_eval(expression), dtype)

        return add_expression(ast.parse(formula, mode="eval").body)

    def select_negative(self, tensor: str, if_negative: str, otherwise: str) -> str:
        return self.add_node(
            "Where", self.add_node("Less", tensor, self.add_constant(0, np.float64)), if_negative, otherwise
        )

    def make_value_info(self, name: str, dtype: type, column_count: int) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self.get_tensor_type(dtype), ["N", column_count])


def render(ir: ExportModel) -> list[bytes]:
    graph = _GraphBuilder({column.name for column in ir.inputs})
    inputs = graph.concatenate([_add_input(graph, column) for column in ir.inputs])
    features = graph.concatenate([_add_features(graph, group, inputs, len(ir.inputs)) for group in ir.feature_groups])
    dtype = np.float32 if ir.is_float32 else np.float64
    tensors = {range(len(ir.features)): graph.cast(features, dtype) if ir.is_float32 else features}
    for layer in ir.layers:
        layer_output = tensors[range(layer.start, layer.stop)] = _add_layer(graph, layer, tensors, dtype)
    outputs = _add_outputs(graph, ir, graph.cast(layer_output, np.float64) if ir.is_float32 else layer_output)

    helper = graph.onnx.helper
    columns = [
        graph.make_value_info(column.name, object if column.categories else np.float64, 1) for column in ir.inputs
    ]
    versions = CATEGORY_OPSETS if ir.has_categories else OPSETS
    opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "structsearch", columns, outputs, graph.constants),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="structsearch",
        producer_version=__version__,
        doc_string="\n".join([*describe_model(ir), "Inputs:", *describe_inputs(ir)]),
    )
    metadata = {"targets": ir.targets.names, "classes": ir.targets.label_texts}
    helper.set_model_props(model, {key: json.dumps(texts) for key, texts in metadata.items() if texts})
    return [model.SerializeToString()]


def _add_input(graph: _GraphBuilder, column: Column) -> str:
    if not column.categories:
        values, missing = column.name, graph.add_constant(np.nan, np.float64) if column.sentinels else ""
        for sentinel in column.sentinels:
            is_sentinel = graph.add_node("Equal", values, graph.add_constant(sentinel, np.float64))
            values = graph.add_node("Where", is_sentinel, missing, values)
        return values
    codes = build_spellings(column)
    lookup_table: dict[str, Any] = {
        "keys_strings": list(codes),
        "values_floats": list(map(float, codes.values())),
        "default_float": np.nan,
    }
    exact_code = graph.cast(
        graph.add_node("LabelEncoder", column.name, domain="ai.onnx.ml", **lookup_table), np.float64
    )
    matched_code = graph.add_constant(-1, np.float64)
    for weight, pattern in build_bit_patterns(column):
        is_match = graph.cast(graph.add_node("RegexFullMatch", column.name, pattern=pattern), np.float64)
        matched_code = graph.add_node("Add", matched_code, graph.add_formula(f"{weight} * x", is_match, np.float64))
    matched_code = graph.select_negative(matched_code, graph.add_constant(np.nan, np.float64), matched_code)
    return graph.add_node("Where", graph.add_node("IsNaN", exact_code), matched_code, exact_code)


def _add_features(graph: _GraphBuilder, group: FeatureGroup, inputs: str, input_count: int) -> str:
    pairs = zip(group.constants.T, FEATURE_CONSTANT_NAMES, strict=True)
    center, width, gain, offset, missing = (graph.add_constant(values, np.float64, name) for values, name in pairs)
    values = graph.select_columns(inputs, group.input_indices, input_count)
    scaled = graph.add_node("Div", graph.add_node("Sub", values, center), width)
    transformed = graph.add_formula(FEATURE_FORMULAS[group.kind], scaled, np.float64)
    features = graph.add_node("Add", graph.add_node("Mul", transformed, gain), offset)
    return graph.add_node("Where", graph.add_node("IsNaN", values), missing, features, name=f"{group.kind}_features")


def _add_layer(graph: _GraphBuilder, layer: Layer, tensors: dict[range, str], dtype: type) -> str:
    """Add `layer` and return its output tensor. `tensors` maps each range of earlier node indices to its tensor."""
    source_ranges = [nodes for nodes in tensors if np.isin(layer.sources, nodes).any()]
    node_indices = np.concatenate(source_ranges)
    concatenated = graph.concatenate([tensors[nodes] for nodes in source_ranges])
    sources = graph.select_columns(concatenated, np.searchsorted(node_indices, layer.sources), len(node_indices))
    weights, bias = graph.add_constant(layer.weights.T, dtype, "weights"), graph.add_constant(layer.bias, dtype, "bias")
    preactivations = graph.add_node("Gemm", sources, weights, bias)
    return graph.add_formula(ACTIVATION_FORMULAS[layer.activation], preactivations, dtype)


def _add_angle(graph: _GraphBuilder, angle: Angle, sine: str, cosine: str) -> str:
    """Add nodes that compute the angle by halving and a Taylor series, since runtimes have Atan only in float32."""

    def apply(formula: str, argument: str) -> str:
        return graph.add_formula(formula, argument, np.float64)

    length = apply("sqrt(x)", graph.add_node("Add", apply("x * x", sine), apply("x * x", cosine)))
    divisor = apply("max(x, 1e-300)", graph.add_node("Add", length, apply("abs(x)", cosine)))
    tangent = graph.add_node("Div", apply("abs(x)", sine), divisor)  # of half the angle to the cosine's axis
    for _ in range(ARCTANGENT_HALVING_COUNT):
        tangent = apply("x / (1 + sqrt(1 + x * x))", tangent)
    series = "0"
    for index in reversed(range(ARCTANGENT_TERM_COUNT)):
        series = f"{1 / (2 * index + 1)!r} - x * x * ({series})"
    radians = apply(f"{2 ** (ARCTANGENT_HALVING_COUNT + 1)} * x * ({series})", tangent)
    radians = graph.select_negative(cosine, apply(f"{math.pi!r} - x", radians), radians)
    value = apply(f"{angle.radius!r} * x", graph.select_negative(sine, apply("0 - x", radians), radians))
    return graph.select_negative(apply(f"x - {angle.start!r}", value), apply(f"x + {angle.period!r}", value), value)


def _constrain_targets(graph: _GraphBuilder, ir: ExportModel, unscaled: str) -> str:
    if not ir.targets.bounds:
        return unscaled
    output_count = ir.network.output_count
    columns = [graph.select_columns(unscaled, [index], output_count) for index in range(output_count)]
    for index, low, high in ir.clipped_targets:
        columns[index] = graph.add_formula(build_clip_formula("x", low, high), columns[index], np.float64)
    for angle in ir.targets.angles:
        index = angle.sine_output
        columns[index] = _add_angle(graph, angle, columns[index], columns[angle.cosine_output])
    return graph.concatenate(columns[: ir.result_count])


def _add_outputs(graph: _GraphBuilder, ir: ExportModel, layer_output: str) -> list[Any]:
    targets = ir.targets
    if not targets.classes:
        scaled = graph.add_node("Mul", layer_output, graph.add_constant(targets.scales, np.float64, "scales"))
        unscaled = graph.add_node("Add", scaled, graph.add_constant(targets.centers, np.float64, "centers"))
        prediction = graph.add_node("Identity", _constrain_targets(graph, ir, unscaled), name="prediction")
        return [graph.make_value_info(prediction, np.float64, len(targets.names))]
    probabilities = graph.add_node("Softmax", layer_output, axis=1, name="probabilities")
    classes = graph.add_constant(targets.label_texts, object, "classes")
    scores = graph.add_node(
        "Mul", probabilities, graph.add_constant(ir.decision_weights, np.float64, "decision_weights")
    )
    prediction = graph.add_node("Gather", classes, graph.add_node("ArgMax", scores, axis=1), name="prediction")
    return [
        graph.make_value_info(prediction, object, 1),
        graph.make_value_info(probabilities, np.float64, len(targets.classes)),
    ]
