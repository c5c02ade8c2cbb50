"""A cascade network as Fahlman and Lebiere draw it: a row for each source node, and a column for each unit."""

import numpy as np
from matplotlib.figure import Figure

from structsearch.report.figures.layers import iter_edge_groups
from structsearch.report.figures.style import (
    FULL_WIDTH,
    GRAY,
    LIGHT_GRAY,
    TEXT_COLOR,
    create_canvas,
    draw_segments,
    estimate_label_width,
    scale_label_length,
)
from structsearch.report.formatting import truncate_text
from structsearch.report.network_diagram import NetworkDiagram

MAX_GRID_HEIGHT = 6.5  # inches
MAX_UNIT_LABELS = 25


def draw_cascade_network(diagram: NetworkDiagram, width: float = FULL_WIDTH) -> Figure:
    input_labels = [truncate_text(name, scale_label_length(44, width)) for name in diagram.input_names]
    output_labels = [truncate_text(name, scale_label_length(22, width)) for name in diagram.output_names]
    node_count, input_count = len(diagram.weights), len(input_labels)
    source_count, unit_count = node_count - len(output_labels), node_count - input_count
    row_spacing = min(0.2, MAX_GRID_HEIGHT / source_count)
    has_rotated_labels, output_label_width = len(output_labels) > 1, estimate_label_width(output_labels)
    top = 0.25 + (output_label_width if has_rotated_labels else 0.15)
    figure, axes = create_canvas(width, top + row_spacing * (source_count + 1))
    left = estimate_label_width(input_labels) + 0.25
    right = width - (0.2 if has_rotated_labels else output_label_width / 2 + 0.2)
    x = np.append(np.full(input_count, left), np.linspace(left, right, unit_count + 1)[1:])
    y = np.append(top + row_spacing * np.arange(source_count, 0, -1), np.full(len(output_labels), top))
    positions = np.column_stack([x, y])
    row_ends = np.column_stack([np.full(source_count, right), y[:source_count]])
    column_ends = np.column_stack([x[input_count:], np.full(unit_count, y[0])])
    draw_segments(axes, positions[:source_count], row_ends, color=LIGHT_GRAY, linewidth=0.7)
    draw_segments(axes, positions[input_count:], column_ends, color=LIGHT_GRAY, linewidth=0.7)
    max_marker_size = 50 * min(row_spacing, x[input_count] - left)
    for edge_mask, color, magnitude in iter_edge_groups(diagram):
        destinations, sources = np.nonzero(edge_mask)
        axes.plot(x[destinations], y[sources], "s", color=color, mew=0, ms=max_marker_size * magnitude**0.7)
    axes.plot(*positions[input_count:source_count].T, "o", ms=max_marker_size, mfc="white", mec=TEXT_COLOR)
    terminal_positions = np.vstack([positions[:input_count], positions[source_count:]])
    axes.plot(*terminal_positions.T, "s", ms=0.7 * max_marker_size, color=TEXT_COLOR)
    for label, label_y in zip(input_labels, y, strict=False):
        axes.text(left - 0.12, label_y, label, ha="right", va="center", size=min(8, 60 * row_spacing))
    for label, label_x in zip(output_labels, x[source_count:], strict=True):
        axes.text(label_x, top - 0.12, label, ha="center", va="bottom", rotation=90 * has_rotated_labels)
    hidden_layers = [layer for layer in diagram.layers[1:-1] if layer.activation != "exp"]
    for unit_number, layer in list(enumerate(hidden_layers, 1))[:: 1 + len(hidden_layers) // MAX_UNIT_LABELS]:
        node = layer.node_indices[0]
        axes.text(x[node] - 0.1, y[node], f"unit {unit_number}", ha="right", va="center", size=7, color=GRAY)
    return figure
