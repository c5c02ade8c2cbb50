from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from structsearch.data.encoding import Encoding, Feature
from structsearch.data.schema import Column, Schema
from structsearch.data.targets import Targets
from structsearch.data.timeseries.spec import DerivedFeature, TimeSeriesSpec
from structsearch.fitting.config import CandidateConfig
from structsearch.model.predictor import Predictor
from structsearch.network.embedding import build_embedded_network, build_embedding
from structsearch.network.network import build_layered_network
from structsearch.network.transforms import append_link
from structsearch.report.figures import cascade, layers
from structsearch.report.figures.style import render_svg, use_report_style
from structsearch.report.network_diagram import build_network_diagram
from structsearch.report.partial_dependence import compute_partial_dependence

TARGET = Targets(("y",), None, (0.0,), (1.0,))


def make_schema(input_count):
    return Schema(tuple(Column(f"x{index}") for index in range(input_count)), TARGET)


def make_predictor(network, features=None, parameters=None):
    parameters = (
        np.random.default_rng(0).normal(size=network.parameter_count) if parameters is None else np.array(parameters)
    )
    features = features or [Feature(index, "linear") for index in range(network.input_count)]
    return Predictor(Encoding(tuple(features)), network.with_parameters(parameters), False, "")


def render_labels(draw, diagram):
    with use_report_style():
        svg = render_svg(draw(diagram), "network")
    return [text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")], len(svg)


def test_wide_layer_shows_the_units_with_the_largest_weights_and_counts_the_others():
    predictor = make_predictor(build_layered_network(300, (512, 256), 1, "relu", skip_connections=True))
    diagram = build_network_diagram(predictor, make_schema(300), None)
    outgoing_weights = predictor.network.blocks[-1].weights[0, 300:]
    assert set(diagram.weights[-1, diagram.layers[2].node_indices]) == set(
        outgoing_weights[np.argsort(-abs(outgoing_weights))[:14]]
    )
    texts, svg_length = render_labels(layers.draw_layered_network, diagram)
    assert {"300 inputs", "512 units, relu", "+ 498 more"} <= set(texts)
    assert svg_length < 100_000


def test_pruned_units_edges_and_inputs_are_drawn():
    network = build_layered_network(3, (2,), 1)
    pruned_block = replace(network.blocks[0], mask=np.array([[True, False, True], [False, False, True]]))
    features = [Feature(0, "linear"), Feature(2, "linear"), Feature(2, "ramp")]
    predictor = make_predictor(replace(network, blocks=(pruned_block, network.blocks[1])), features)
    diagram = build_network_diagram(
        predictor, make_schema(3), CandidateConfig(hidden_layer_sizes=(2,), initial_layer_sizes=(9,))
    )
    assert (diagram.input_names, diagram.unused_input_names, diagram.has_signed_weights[:2].tolist()) == (
        ["x0", "x2"],
        ["x1"],
        [True, False],
    )
    assert diagram.is_pruned[2:4, :2].tolist() == [[False, False], [True, False]]
    assert {"7 removed", "x1"} <= set(render_labels(layers.draw_layered_network, diagram)[0])


def test_cascade_with_a_log_target_has_one_marker_per_edge():
    network = append_link(build_layered_network(4, (1,) * 30, 1, cascade=True), "exp", np.ones(1), np.zeros(1))
    diagram = build_network_diagram(make_predictor(network), make_schema(4), None)
    marker_lines = [
        line for line in cascade.draw_cascade_network(diagram).axes[0].lines if line.get_markeredgewidth() == 0
    ]
    assert sum(len(line.get_xdata()) for line in marker_lines) == network.parameter_count - 32
    assert "unit 29" in render_labels(cascade.draw_cascade_network, diagram)[0]


def test_partial_dependence_of_a_linear_network_is_its_coefficient_despite_missing_values():
    x = np.random.default_rng(0).uniform(0, [1, 1000], (400, 2))
    x[::7, 1] = np.nan
    predictor = make_predictor(build_layered_network(2, (), 1), parameters=[5, -0.002, 1])
    for column, slope in enumerate((5, -0.002)):
        curve = compute_partial_dependence(make_schema(2), predictor, x, column)
        assert np.nanmin(x[:, column]) <= curve.grid[0] < curve.grid[-1] <= np.nanmax(x[:, column])
        assert np.polyfit(curve.grid, curve.outputs[:, 0], 1)[0] == pytest.approx(slope, rel=1e-4)


def test_partial_dependence_of_a_series_shifts_the_lags_and_moving_averages():
    derived_features = (DerivedFeature("lag", 0, 1.0), DerivedFeature("smooth", 0, 4.0), DerivedFeature("past", 0, 1.0))
    schema = replace(make_schema(1), series_spec=TimeSeriesSpec("t", False, 1.0, 0.0, 99.0, derived_features))
    predictor = make_predictor(build_layered_network(4, (), 1), parameters=[1, 2, 4, 8, 0])
    curve = compute_partial_dependence(schema, predictor, np.random.default_rng(0).normal(size=(100, 4)), 0)
    assert np.polyfit(curve.grid, curve.outputs[:, 0], 1)[0] == pytest.approx(7, rel=1e-4)


def test_an_embedding_is_labeled_and_its_mask_is_not_drawn_as_pruning():
    features = [Feature(column, kind) for kind in ("linear", "ramp") for column in range(2)]
    embedding = build_embedding([np.array([0, 2]), np.array([1, 3])], 2)
    predictor = make_predictor(build_embedded_network(embedding, 4, (3,), 1, "relu"), features)
    diagram = build_network_diagram(predictor, make_schema(2), None)
    assert not diagram.is_pruned.any()
    assert "4 units, embedding" in render_labels(layers.draw_layered_network, diagram)[0]
