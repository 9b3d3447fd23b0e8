"""Plot of a hidden Markov model: a row of states, with transitions above and symbols below."""

from collections.abc import Iterator, Sequence

import numpy as np

from symml.errors import ModelError
from symml.models.hmm.chain import BaseHiddenMarkovModel
from symml.models.hmm.classifier import SequenceClassifier
from symml.models.hmm.gaussian import GaussianHiddenMarkovModel
from symml.models.hmm.model import HiddenMarkovModel
from symml.models.hmm.unknown_words import UNSEEN
from symml.models.protocol import Model, get_model
from symml.review.pictures import svg
from symml.review.pictures.graph_layout import (
    Point,
    build_vertical_curve,
    compute_layered_layout,
    draw_arrow,
    draw_box,
    draw_routed_arrow,
)
from symml.review.reports.document import format_number

MAX_STATES, MAX_ARCS, MIN_ARCS_PER_STATE = 40, 20, 2
MIN_ARC_PROBABILITY = 0.005
STATE_HEIGHT, LOOP_HEIGHT, ARC_HEIGHT = 42, 40, 26


def draw(model: Model) -> str:
    """Return `model` as SVG, with one panel per class if it is a sequence classifier."""
    model = get_model(model)
    if isinstance(model, SequenceClassifier):
        titles = (f"{model.class_variable.name} = {state}" for state in model.class_variable.states)
        panels = list(zip(titles, model.models, strict=True))
    elif isinstance(model, BaseHiddenMarkovModel):
        panels = [("", model)]
    else:
        raise ModelError(f"model must be a hidden Markov model, got {type(model).__name__}")
    width, height, parts = 0.0, 0.0, []
    for title, panel_model in panels:
        elements, (panel_width, panel_height) = _draw_panel(panel_model)
        heading = [svg.render_text(20, 20, title, font_weight="bold")] if title else []
        parts.append(
            svg.render_element("g", *heading, *elements, transform=f"translate(0 {height:.0f})")
        )
        width = max(width, panel_width)
        height += panel_height
    return svg.render_document(width, height, parts, model.name)


def _select_arcs(table: np.ndarray) -> list[tuple[int, int]]:
    """Return the (row, column) arcs to draw: all of a small `table`, else each row's likeliest."""
    is_sparse = np.count_nonzero(table >= MIN_ARC_PROBABILITY) <= MAX_ARCS
    ranks = np.argsort(-table, axis=1, kind="stable")
    selected = ranks if is_sparse else ranks[:, : max(MIN_ARCS_PER_STATE, MAX_ARCS // len(table))]
    min_probability = 0.0 if np.count_nonzero(table) <= MAX_ARCS else MIN_ARC_PROBABILITY
    return [
        (i, j)
        for i, row in enumerate(selected.tolist())
        for j in row
        if table[i, j] > min_probability
    ]


def _describe_emissions(model: BaseHiddenMarkovModel) -> tuple[Sequence[str], np.ndarray]:
    """Return the text of each emission node, and each state's probability of emitting it."""
    if isinstance(model, HiddenMarkovModel):
        return model.symbol_variable.states, model.emission
    assert isinstance(model, GaussianHiddenMarkovModel)
    texts = [
        f"{format_number(mean)} ± {format_number(deviation, 2)} {name}"
        for means, deviations in zip(model.means, model.deviations, strict=True)
        for name, mean, deviation in zip(model.names, means, deviations, strict=True)
    ]
    return texts, np.eye(len(model.states)).repeat(len(model.names), axis=1)


def _draw_panel(model: BaseHiddenMarkovModel) -> tuple[list[str], Point]:
    state_count = min(len(model.states), MAX_STATES)
    symbols, emission = _describe_emissions(model)
    is_seen_symbol = np.array([not text.startswith(UNSEEN[:-1]) for text in symbols])
    transitions = _select_arcs(model.transition[:state_count, :state_count])
    emissions = _select_arcs(emission[:state_count] * is_seen_symbol)
    node_by_symbol = {j: state_count + k for k, j in enumerate(sorted({j for _, j in emissions}))}
    names = [
        *model.state_variable.states[:state_count],
        *(symbols[j] for j in node_by_symbol),
    ]
    widths = [svg.CHARACTER_WIDTH * 1.15 * len(svg.truncate_text(name, 20)) + 20 for name in names]
    sizes = [
        (max(node_width, 110), STATE_HEIGHT) if v < state_count else (node_width, 24)
        for v, node_width in enumerate(widths)
    ]
    layout = compute_layered_layout(sizes, [(i, node_by_symbol[j]) for i, j in emissions], 130)
    lines, labelled_arcs = [], []
    for (i, j), route in zip(emissions, layout.routes, strict=True):
        lines.append(
            draw_routed_arrow(route, stroke_dasharray="5 3", **_build_arc_style(i, emission[i, j]))
        )
        labelled_arcs.append(
            (build_vertical_curve(route[0], route[-1], is_last=True), i, emission[i, j])
        )
    curves = [_build_transition_curve(i, j, layout.centres[:state_count]) for i, j in transitions]
    for (i, j), curve in zip(transitions, curves, strict=True):
        lines.append(
            draw_arrow(curve[0], [curve[1:]], **_build_arc_style(i, model.transition[i, j]))
        )
        labelled_arcs.append((curve, i, model.transition[i, j]))
    labels = _draw_arc_labels(labelled_arcs)
    nodes = [
        _draw_node(model, v, names[v], layout.centres[v], sizes[v], state_count)
        for v in range(len(names))
    ]
    y_offset = 34 - min([_evaluate_bezier(curve, 0.5)[1] for curve in curves] + [20])
    drawn_count = len(transitions) + len(emissions)
    arc_count = np.count_nonzero(model.transition) + np.count_nonzero(emission)
    caption = "Solid arcs are transitions, and dashed ones emissions."
    if drawn_count < arc_count:
        caption += f" The likeliest {drawn_count} of {arc_count:,} are drawn."
    parts = [*lines, *labels, *nodes, svg.render_text(20, layout.height + 4, caption, fill="#666")]
    size = max(layout.width, len(caption) * 6.6 + 40), layout.height + y_offset + 18
    return [svg.render_element("g", *parts, transform=f"translate(0 {y_offset:.0f})")], size


def _build_transition_curve(i: int, j: int, centres: list[Point]) -> list[Point]:
    """Return a cubic curve from state `i` to state `j`. Longer and leftward arcs are higher."""
    (x, y), (u, _) = centres[i], centres[j]
    y -= STATE_HEIGHT / 2
    if i == j:
        return [(x - 7, y), (x - 22, y - LOOP_HEIGHT), (x + 22, y - LOOP_HEIGHT), (x + 7, y)]
    skipped_count = sum(min(x, u) < other < max(x, u) for other, _ in centres)
    level = 2 * skipped_count + int(u < x)
    direction = 1 if u > x else -1
    inset = 18 + 26 / (1 + level / 2)
    height = 40 + ARC_HEIGHT * 3 * (level / 3 if level < 3 else (level / 3) ** 0.6)
    x, u = x + direction * inset, u - direction * inset
    return [(x, y), (x, y - height), (u, y - height), (u, y)]


def _evaluate_bezier(curve: list[Point], t: float) -> Point:
    x, y = np.array([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3]) @ curve
    return float(x), float(y)


def _build_arc_style(state: int, probability: float) -> dict[str, object]:
    return {"stroke": svg.get_colour(state), "stroke_width": f"{0.8 + 2.4 * probability:.1f}"}


def _draw_arc_labels(arcs: list[tuple[list[Point], int, float]]) -> Iterator[str]:
    """Yield each arc's probability label, near its midpoint and clear of earlier labels."""
    label_positions: list[Point] = []
    for curve, state, probability in arcs:
        candidates = [_evaluate_bezier(curve, t) for t in (0.5, 0.64, 0.36, 0.76, 0.25, 0.57, 0.43)]
        free_candidates = (
            point
            for point in candidates
            if all(abs(point[0] - x) > 38 or abs(point[1] - y) > 14 for x, y in label_positions)
        )
        label_positions.append(next(free_candidates, candidates[0]))
        yield _draw_arc_label(label_positions[-1], state, probability)


def _draw_arc_label(point: Point, state: int, probability: float) -> str:
    text = f"{probability:.2g}"
    size = (len(text) * 6.5 + 4, 13)
    colour = svg.get_colour(state)
    background = draw_box(point, size, fill="white", rx=3, stroke=colour, stroke_width="0.5")
    return background + svg.render_text(point[0], point[1] + 4, text, "middle", font_size=10)


def _draw_node(
    model: BaseHiddenMarkovModel,
    node_index: int,
    name: str,
    centre: Point,
    size: Point,
    state_count: int,
) -> str:
    x, y = centre
    label = svg.truncate_text(name, 20)
    if node_index >= state_count:
        parts = [
            draw_box(centre, size, fill="#f4f7fa", stroke="#667"),
            svg.render_text(x, y + 4, label, "middle"),
        ]
    else:
        parts = [
            draw_box(
                centre, size, rx=12, fill="white", stroke=svg.get_colour(node_index), stroke_width=2
            ),
            svg.render_text(x, y - 3, label, "middle", font_weight="bold"),
            svg.render_text(
                x, y + 13, f"start {round(model.start[node_index], 3):g}", "middle", font_size=11
            ),
        ]
    return svg.render_element("g", svg.render_tooltip(name), *parts)
