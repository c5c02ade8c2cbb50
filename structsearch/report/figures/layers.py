"""A network drawn as layers of nodes, from left to right."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from structsearch.array_types import BoolArray, FloatArray
from structsearch.formatting import format_count
from structsearch.report.figures.style import (
    BLUE,
    FULL_WIDTH,
    GRAY,
    ORANGE,
    TEXT_COLOR,
    create_canvas,
    draw_segments,
    estimate_label_width,
    scale_label_length,
)
from structsearch.report.formatting import truncate_text
from structsearch.report.network_diagram import MAX_LAYER_NODES, DiagramLayer, NetworkDiagram

NODE_SPACING, TOP_MARGIN = 0.21, 0.42  # inches
MAX_PRUNED_MARKERS = 5  # in one layer
SATURATION_QUANTILE = 0.95  # larger weights are drawn alike, so that one outlier does not fade all other edges
MAGNITUDE_BIN_COUNT = 5


def iter_edge_groups(diagram: NetworkDiagram) -> Iterator[tuple[BoolArray, str, float]]:
    """Yield (edge mask, color, magnitude in (0, 1]) in ascending order of magnitude, which is scaled by layer."""
    magnitudes = np.abs(diagram.weights)
    for layer in diagram.layers[1:]:
        layer_magnitudes = magnitudes[layer.node_indices][diagram.is_connected[layer.node_indices]]
        scale = np.quantile(layer_magnitudes, SATURATION_QUANTILE) if len(layer_magnitudes) else 0.0
        magnitudes[layer.node_indices] /= scale or 1.0
    bins = np.clip(np.ceil(magnitudes * MAGNITUDE_BIN_COUNT), 1, MAGNITUDE_BIN_COUNT)
    colors = np.where(diagram.has_signed_weights, np.where(diagram.weights < 0, ORANGE, BLUE), GRAY)
    for bin_number in range(1, MAGNITUDE_BIN_COUNT + 1):
        for color in (GRAY, BLUE, ORANGE):
            edge_mask = diagram.is_connected & (bins == bin_number) & (colors == color)
            yield edge_mask, color, bin_number / MAGNITUDE_BIN_COUNT


def has_skip_connections(diagram: NetworkDiagram) -> bool:
    return any(
        diagram.is_connected[layer.node_indices, : previous_layer.node_indices[0]].any()
        for previous_layer, layer in pairwise(diagram.layers)
    )


def _draw_skip_connections(axes: Axes, starts: FloatArray, ends: FloatArray, bottom: float, **style: Any) -> None:
    """Draw curves that pass below the skipped layers, near y = `bottom`."""
    t = np.append(np.linspace(0, 1, 21), np.nan)[:, None]  # NaN separates the curves
    x = starts[:, 0] + (ends[:, 0] - starts[:, 0]) * t
    chord_y = starts[:, 1] + (ends[:, 1] - starts[:, 1]) * t
    midpoint_y = bottom - 0.22 * (1 - starts[:, 1] / bottom)
    if len(starts):
        axes.plot(x.T.ravel(), (chord_y + (midpoint_y - chord_y) * np.sin(np.pi * t) ** 1.2).T.ravel(), **style)


def _draw_edges(axes: Axes, diagram: NetworkDiagram, positions: FloatArray, bottom: float) -> None:
    depths = np.concatenate([np.full(len(layer.node_indices), depth) for depth, layer in enumerate(diagram.layers)])
    skips_layer = depths[:, None] - depths > 1
    destinations, sources = np.nonzero(diagram.is_pruned & ~skips_layer)
    draw_segments(axes, positions[sources], positions[destinations], color=GRAY, linewidth=0.6, linestyle=(0, (1, 4)))
    width_scale = 1.6 if diagram.is_connected.sum() < 200 else 0.8
    for edge_mask, color, magnitude in iter_edge_groups(diagram):
        style = {"color": color, "linewidth": 0.25 + width_scale * magnitude**1.5, "alpha": 0.35 + 0.5 * magnitude}
        destinations, sources = np.nonzero(edge_mask & ~skips_layer)
        draw_segments(axes, positions[sources], positions[destinations], **style)
        destinations, sources = np.nonzero(edge_mask & skips_layer)
        _draw_skip_connections(axes, positions[sources], positions[destinations], bottom, **style)


def _format_hidden_layer_heading(layer: DiagramLayer) -> str:
    if layer.activation == "exp":
        return "exp"
    if layer.is_embedding:
        return f"{format_count(layer.size, 'unit')}, embedding"
    pruning_note = f"\n{layer.pruned_unit_count} removed" * bool(layer.pruned_unit_count)
    return f"{format_count(layer.size, 'unit')}, {layer.activation}{pruning_note}"


def _format_headings(layers: list[DiagramLayer], layer_spacing: float, is_narrow: bool) -> list[str]:
    headings = [
        format_count(layers[0].size, "input"),
        *map(_format_hidden_layer_heading, layers[1:-1]),
        format_count(layers[-1].size, "output"),
    ]
    if is_narrow and estimate_label_width(headings) > layer_spacing:
        headings = [heading.replace(", ", "\n") for heading in headings]
    if estimate_label_width([line for heading in headings for line in heading.splitlines()]) > 1.2 * layer_spacing:
        return [heading.split()[0] for heading in headings]  # only the node counts fit
    return headings


def draw_layered_network(diagram: NetworkDiagram, width: float = FULL_WIDTH) -> Figure:
    layers, unused_names = diagram.layers, diagram.unused_input_names
    if layers[0].size + len(unused_names) > MAX_LAYER_NODES:
        unused_names = []
    max_input_length = 44 if width == FULL_WIDTH else 16
    input_labels = [truncate_text(name, max_input_length) for name in diagram.input_names + unused_names]
    output_labels = [truncate_text(name, scale_label_length(24, width)) for name in diagram.output_names]
    pruned_counts = [len(unused_names), *(min(layer.pruned_unit_count, MAX_PRUNED_MARKERS) for layer in layers[1:])]
    # A layer has a slot for each drawn node, one for the count of its omitted nodes, and one for each pruned marker.
    slot_counts = [
        len(layer.node_indices) + (layer.size > len(layer.node_indices)) + pruned_count
        for layer, pruned_count in zip(layers, pruned_counts, strict=True)
    ]
    body_height = max(NODE_SPACING * max(slot_counts), min(2.2, 0.4 * max(slot_counts)))
    height = TOP_MARGIN + body_height + (0.5 if has_skip_connections(diagram) else 0.08)
    figure, axes = create_canvas(width, height)
    left_margin, right_margin = (
        max(estimate_label_width(labels) + 0.2, width / 9) for labels in (input_labels, output_labels)
    )
    layer_xs = np.linspace(left_margin, width - right_margin, len(layers))
    slot_ys = [
        TOP_MARGIN + body_height / 2 + (np.arange(count) - (count - 1) / 2) * min(body_height / count, 0.42)
        for count in slot_counts
    ]
    positions = np.vstack(
        [
            np.column_stack(np.broadcast_arrays(x, y[: len(layer.node_indices)]))
            for layer, x, y in zip(layers, layer_xs, slot_ys, strict=True)
        ]
    )
    _draw_edges(axes, diagram, positions, height - 0.06)
    headings = _format_headings(layers, layer_xs[1] - layer_xs[0], is_narrow=width < FULL_WIDTH)
    for layer, x, y, pruned_count, heading in zip(layers, layer_xs, slot_ys, pruned_counts, headings, strict=True):
        is_hidden = layer is not layers[0] and layer is not layers[-1]
        marker, marker_size, fill_color = ("o", 9, "white") if is_hidden else ("s", 7, TEXT_COLOR)
        axes.plot(*positions[layer.node_indices].T, marker, ms=marker_size, mfc=fill_color, mec=TEXT_COLOR)
        axes.plot(np.full(pruned_count, x), y[len(y) - pruned_count :], "x", ms=5, color=GRAY)
        axes.text(x, 0.06, heading, ha="center", va="top", color=GRAY)
        if omitted_count := layer.size - len(layer.node_indices):
            axes.text(x, y[len(layer.node_indices)], f"+ {omitted_count:,} more", ha="center", va="center", size=7.5)
    for index, (label, label_y) in enumerate(zip(input_labels, slot_ys[0], strict=False)):
        color = TEXT_COLOR if index < len(diagram.input_names) else GRAY
        axes.text(layer_xs[0] - 0.12, label_y, label, ha="right", va="center", color=color)
    for label, label_y in zip(output_labels, slot_ys[-1], strict=False):
        axes.text(layer_xs[-1] + 0.12, label_y, label, va="center")
    return figure
