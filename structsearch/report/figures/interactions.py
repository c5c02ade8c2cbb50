"""The figures of pairwise interactions: their ranking, and contours of the prediction for the strongest pairs."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from structsearch.array_types import FloatArray
from structsearch.data.schema import Column, Schema
from structsearch.model.explanation.factors import compute_responses
from structsearch.model.explanation.interactions import Interaction, rank_interactions
from structsearch.model.importance import NODE_COST
from structsearch.report.data import ReportData, cache_per_report
from structsearch.report.figures.inputs import plot_bars
from structsearch.report.figures.style import FULL_WIDTH, TEXT_COLOR, CaptionedFigure, add_axes, scale_label_length
from structsearch.report.formatting import truncate_text
from structsearch.report.partial_dependence import build_discrete_grid

MIN_STRENGTH = 0.005
MAX_BARS, MAX_CONTOUR_PLOTS = 10, 2
GRID_SIZE = 17
MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS, MAX_DRAWN_ROWS = 8, 60, 400
SURFACE_BUDGET = 1e9  # multiplications
SUBPLOT_HEIGHT = 2.9  # inches


@cache_per_report
def _find_interactions(data: ReportData) -> list[Interaction]:
    interactions = rank_interactions(data.schema, data.load_predictor(data.pick), data.storage["sample"]["x"])
    return [interaction for interaction in interactions if interaction.strength >= MIN_STRENGTH]


def _get_response_label(schema: Schema, response_index: int) -> str:
    targets = schema.targets
    return f"P({targets.classes[response_index]})" if targets.classes else targets.names[response_index]


def plot_interaction_ranking(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    if not (interactions := _find_interactions(data)[:MAX_BARS]):
        return None
    max_length = scale_label_length(24, page_width)
    labels = [" × ".join(truncate_text(name, max_length) for name in interaction.names) for interaction in interactions]
    caption = (
        "Interactions: the variation that two columns cause together, beyond the sum of their separate effects, as a "
        "share of the prediction’s standard deviation."
    )
    if data.schema.targets.output_count > 1:
        caption += f" Each pair counts for the {'class' if data.schema.targets.classes else 'target'} it affects most."
    return CaptionedFigure(
        plot_bars(labels, [interaction.strength for interaction in interactions], page_width), caption
    )


def _build_grid(column: Column, values: FloatArray) -> tuple[FloatArray, list[str] | None]:
    """Return the values of an axis, and their labels if `column` is categorical."""
    observed = values[~np.isnan(values)]
    if column.categories is not None and (discrete_grid := build_discrete_grid(column, observed)):
        return discrete_grid
    return np.linspace(observed.min(), observed.max(), GRID_SIZE), None


@cache_per_report
def _compute_surface(data: ReportData, interaction: Interaction, grids: tuple[tuple[float, ...], ...]) -> FloatArray:
    """Return the partial dependence on the pair, (second grid, first grid)."""
    schema, predictor, x = data.schema, data.load_predictor(data.pick), data.storage["sample"]["x"]
    points = np.stack(np.meshgrid(*grids), axis=-1)
    row_cost = predictor.network.parameter_count + NODE_COST * predictor.network.block_starts[-1]
    sample = x[: int(np.clip(SURFACE_BUDGET / GRID_SIZE**2 / row_cost, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))]
    surface = np.zeros(points.shape[:2])
    for row in sample:
        grid_rows = np.tile(row, (surface.size, 1))
        grid_rows[:, interaction.factor_indices] = points.reshape(-1, 2)
        surface += compute_responses(schema, predictor, grid_rows)[:, interaction.response_index].reshape(surface.shape)
    return surface / len(sample)


def _draw_contours(axes: Axes, colorbar_axes: Axes, data: ReportData, interaction: Interaction) -> None:
    schema, x = data.schema, data.storage["sample"]["x"]
    grids: list[FloatArray] = []
    positions: list[np.ndarray] = []
    row_positions: list[np.ndarray] = []
    rng = np.random.default_rng(0)
    for axis, index in zip((axes.xaxis, axes.yaxis), interaction.factor_indices, strict=True):
        column, values = schema.inputs[index], x[:MAX_DRAWN_ROWS, index]
        grid, labels = _build_grid(column, x[:, index])
        axis.set_label_text(truncate_text(f"{column.name} ({column.unit})" if column.unit else column.name, 36))
        if labels is None:
            grids.append(grid)
            positions.append(grid)
            row_positions.append(values)
            continue
        # Each category is a strip of constant value, over which its rows are jittered.
        centers, matches = np.arange(len(grid)), values[:, None] == grid
        grids.append(grid.repeat(2))
        positions.append((centers[:, None] + [-0.499, 0.499]).ravel())
        row_positions.append(np.where(matches.any(1), matches.argmax(1) + rng.uniform(-0.3, 0.3, len(values)), np.nan))
        axis.set_ticks(
            centers, [truncate_text(label, max(36 // len(labels), 5) if axis is axes.xaxis else 8) for label in labels]
        )
    surface = _compute_surface(data, interaction, tuple(map(tuple, grids)))
    contours = axes.contourf(*positions, surface, levels=10, cmap="viridis")
    axes.plot(*row_positions, "o", color="white", mec=TEXT_COLOR, mew=0.4, ms=2.4, clip_on=False)
    axes.set(xlim=positions[0][[0, -1]], ylim=positions[1][[0, -1]])
    axes.set_title(truncate_text(_get_response_label(schema, interaction.response_index), 36), weight="bold", y=1)
    axes.figure.colorbar(contours, cax=colorbar_axes).outline.set_visible(False)


def plot_interaction_contours(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    """A series has none: its prediction depends on the inputs' history, not on their values in one row."""
    if data.schema.series_spec:
        return None
    x = data.storage["sample"]["x"]
    is_varied = np.fmax.reduce(x) > np.fmin.reduce(x)
    pairs = [pair for pair in _find_interactions(data) if is_varied[list(pair.factor_indices)].all()][
        :MAX_CONTOUR_PLOTS
    ]
    if not pairs:
        return None
    column_count = 1 if page_width < FULL_WIDTH else MAX_CONTOUR_PLOTS
    row_count, column_width = -(-len(pairs) // column_count), page_width / column_count
    figure = Figure((page_width, SUBPLOT_HEIGHT * row_count))
    for index, interaction in enumerate(pairs):
        row, column = divmod(index, column_count)
        left, bottom, height = (
            column * column_width + 0.7,
            (row_count - 1 - row) * SUBPLOT_HEIGHT + 0.42,
            SUBPLOT_HEIGHT - 0.68,
        )
        axes = add_axes(figure, left, bottom, column_width - 1.4, height)
        _draw_contours(axes, add_axes(figure, left + column_width - 1.32, bottom, 0.1, height), data, interaction)
    caption = (
        "The strongest interactions: the mean prediction as two inputs move and the others stay as they were. The dots "
        f"are {'the rows searched on' if data.search_row_count <= MAX_DRAWN_ROWS else 'a sample of the rows'}; where "
        "there are none, the network extrapolates."
    )
    return CaptionedFigure(figure, caption)
