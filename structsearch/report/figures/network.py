"""The diagrams of the selected models: an ensemble, a cascade or a layered network."""

from collections.abc import Iterator

from structsearch.formatting import format_count
from structsearch.report.data import ReportData
from structsearch.report.figures.cascade import draw_cascade_network
from structsearch.report.figures.ensemble import draw_ensemble
from structsearch.report.figures.layers import draw_layered_network, has_skip_connections
from structsearch.report.figures.style import FULL_WIDTH, CaptionedFigure
from structsearch.report.formatting import format_list
from structsearch.report.network_diagram import NetworkDiagram, build_network_diagram


def _describe_diagram(diagram: NetworkDiagram, feature_count: int, is_cascade: bool) -> Iterator[str]:
    if is_cascade:
        yield "Each unit reads the inputs and all earlier units, at the squares on the line below it."
    comparative = "larger" if is_cascade else "broader"
    yield f"Blue is a positive weight and orange a negative one; the {comparative}, the stronger."
    if feature_count > diagram.layers[0].size:
        yield f"The inputs are coded as {feature_count:,} features, and grey stands for all the features of one input."
    if any(layer.is_embedding for layer in diagram.layers):
        yield "Each unit of the embedding is a learned piecewise-linear function of one input."
    if not is_cascade and has_skip_connections(diagram):
        yield "Direct links pass below the hidden units."
    if any(layer.size > len(layer.node_indices) for layer in diagram.layers):
        yield "Of a large layer, the nodes with the strongest outgoing weights are drawn."
    if pruned_unit_count := sum(layer.pruned_unit_count for layer in diagram.layers):
        yield f"Pruning removed {format_count(pruned_unit_count, 'unit')} (×)."
    if diagram.is_pruned.any():
        yield "Dotted links were cut."
    elif diagram.is_sparse:
        yield "The network is sparse: only the links that remain are drawn."
    if diagram.unused_input_names:
        yield f"The network does without {format_list(diagram.unused_input_names)}."


def _plot_ensemble(data: ReportData, model_name: str, title: str, width: float) -> CaptionedFigure:
    stored_members = data.get_trial(model_name).attributes["members"]
    members = [(data.trials[member["trial"]], member["share"]) for member in stored_members]
    input_count = len(data.load_predictor(model_name).encoding.columns)
    averaged_quantity = "logits" if data.schema.targets.classes else "outputs"
    structures = f"these {len(members)} structures" if len(members) > 1 else "this structure"
    return CaptionedFigure(
        draw_ensemble(members, input_count, width),
        f"{title} Its networks have {structures}, and were trained on different folds. "
        f"It takes the weighted mean of their {averaged_quantity}, and is exported as one network.",
    )


def _plot_model(data: ReportData, model_name: str, width: float) -> CaptionedFigure:
    predictor = data.load_predictor(model_name)
    model_names = format_list(data.list_aliases(model_name))
    size = format_count(predictor.network.parameter_count, "weight")
    title = f"The {model_names} network: {predictor.structure}, with {size}."
    if predictor.is_ensemble and data.model_results[model_name].is_trial:
        return _plot_ensemble(data, model_name, title, width)
    config = data.get_config(model_name)
    diagram = build_network_diagram(predictor, data.schema, config)
    is_cascade = bool(config and config.cascade and predictor.network.hidden_layer_sizes)
    figure = draw_cascade_network(diagram, width) if is_cascade else draw_layered_network(diagram, width)
    caption = " ".join([title, *_describe_diagram(diagram, predictor.network.input_count, is_cascade)])
    return CaptionedFigure(figure, caption)


def plot_picked_model(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    """Return None for `best`, whose figure has its own name."""
    return None if data.pick == "best" else _plot_model(data, data.pick, page_width)


def plot_best_model(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    return _plot_model(data, "best", page_width) if data.pick == "best" else None


def plot_compact_model(data: ReportData, page_width: float = FULL_WIDTH) -> CaptionedFigure | None:
    is_drawn = data.pick == "best" and "compact" not in data.list_aliases("best")
    return _plot_model(data, "compact", page_width) if is_drawn else None
