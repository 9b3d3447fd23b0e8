"""Plot of a Bayesian network or naive Bayes model. A small one also shows its marginals."""

from collections.abc import Mapping
from contextlib import suppress

from symml.errors import LimitError, ModelError
from symml.models.bayesian_network.model import Network
from symml.models.naive_bayes.model import NaiveBayesModel
from symml.models.protocol import Model, get_model
from symml.review.pictures import svg
from symml.review.pictures.graph_layout import (
    Point,
    compute_layered_layout,
    draw_box,
    draw_routed_arrow,
)

MAX_DETAILED_VARIABLES, MAX_STATES, MAX_FEATURES = 60, 6, 30
TITLE_HEIGHT, LINE_HEIGHT, BAR_WIDTH, PERCENTAGE_WIDTH = 22, 15, 40, 38


def draw(model: Model, evidence: Mapping[str, object] | None = None) -> str:
    """Return `model` as SVG. The target is outlined, and variables in `evidence` are shaded."""
    model = get_model(model)
    if not isinstance(model, Network | NaiveBayesModel):
        raise ModelError(f"model must be a network or naive Bayes, got {type(model).__name__}")
    families = list(model.iter_families())
    title = model.name
    if isinstance(model, Network):
        target = model.target
        observed = {model.find_variable_index(name) for name in evidence or ()}
        probabilities = _compute_marginals(model, evidence)
    else:
        target = model.class_variable.name
        observed = set()
        probabilities = {
            target: dict(zip(model.class_variable.states, model.prior.tolist(), strict=True))
        }
        if len(families) > MAX_FEATURES + 1:
            title += f": the first {MAX_FEATURES} of {len(families) - 1} variables"
            families = families[: MAX_FEATURES + 1]
    node_indices = {child.name: node_index for node_index, (child, _, _) in enumerate(families)}
    arcs = [
        (node_indices[parent.name], node_indices[child.name])
        for child, parents, _ in families
        for parent in parents
    ]
    bars = [_select_bars(probabilities.get(name, {})) for name in node_indices]
    sizes = [
        _measure_node(name, node_bars) for name, node_bars in zip(node_indices, bars, strict=True)
    ]
    is_sparse = len(sizes) <= MAX_DETAILED_VARIABLES and isinstance(model, Network)
    layout = compute_layered_layout(sizes, arcs, 46 if is_sparse else 80)
    parts = [draw_routed_arrow(route) for route in layout.routes]
    for name, node_index in node_indices.items():
        style = {"fill": "#fdeecb" if node_index in observed else "#f4f7fa", "stroke": "#667"}
        if name == target:
            style |= {"stroke": svg.get_colour(0), "stroke_width": "2.5"}
        parts.append(
            _draw_node(name, bars[node_index], layout.centres[node_index], sizes[node_index], style)
        )
    caption = [svg.render_text(20, layout.height, title)] if title != model.name else []
    return svg.render_document(
        layout.width, layout.height + 16 * len(caption), parts + caption, title
    )


def _compute_marginals(
    model: Network, evidence: Mapping[str, object] | None
) -> dict[str, dict[str, float]]:
    with suppress(LimitError):
        if evidence or len(model.variables) <= MAX_DETAILED_VARIABLES:
            return model.marginals(evidence)
    return {}


def _select_bars(probabilities: dict[str, float]) -> list[tuple[str, float]]:
    """Return (label, probability) bars. Beyond `MAX_STATES`, the least likely are merged."""
    lines = [
        (svg.truncate_text(state, 22), probability) for state, probability in probabilities.items()
    ]
    if len(lines) <= MAX_STATES:
        return lines
    lines.sort(key=lambda line: -line[1])
    rest = lines[MAX_STATES - 1 :]
    return [
        *lines[: MAX_STATES - 1],
        (f"{len(rest)} more", sum(probability for _, probability in rest)),
    ]


def _measure_node(name: str, bars: list[tuple[str, float]]) -> Point:
    widths = [svg.CHARACTER_WIDTH * 1.2 * len(svg.truncate_text(name, 30))]
    widths += [
        svg.CHARACTER_WIDTH * len(state) + BAR_WIDTH + PERCENTAGE_WIDTH + 8 for state, _ in bars
    ]
    return max(widths) + 16, TITLE_HEIGHT + (LINE_HEIGHT * len(bars) + 4 if bars else 2)


def _draw_node(
    name: str, bars: list[tuple[str, float]], centre: Point, size: Point, style: dict[str, str]
) -> str:
    left = centre[0] - size[0] / 2
    right = centre[0] + size[0] / 2
    top = centre[1] - size[1] / 2
    heading = svg.render_text(
        centre[0], top + 16, svg.truncate_text(name, 30), "middle", font_weight="bold"
    )
    parts = [svg.render_tooltip(name), draw_box(centre, size, rx=6, **style), heading]
    for k, (state, probability) in enumerate(bars):
        x, y = right - BAR_WIDTH - 7, top + TITLE_HEIGHT + LINE_HEIGHT * k + 11
        parts.append(svg.render_text(left + 7, y, state, font_size=11))
        for length, colour in (
            (BAR_WIDTH, "#dde3e9"),
            (round(BAR_WIDTH * probability, 2), svg.get_colour(0)),
        ):
            parts.append(
                svg.render_element("rect", x=x, y=y - 9, width=length, height=10, fill=colour)
            )
        parts.append(
            svg.render_text(
                x - 4, y, f"{probability:.1%}".replace("100.0", "100"), "end", font_size=11
            )
        )
    return svg.render_element("g", *parts)
