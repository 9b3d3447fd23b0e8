"""Layered layout of an acyclic graph (Sugiyama, Tagawa and Toda, 1981), and arrow drawing."""

from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import accumulate, pairwise
from math import hypot
from statistics import fmean

from symml.errors import LimitError
from symml.review.pictures import svg

type Point = tuple[float, float]
type Adjacency = dict[int, list[int]]

MARGIN = 20.0
NODE_SPACING = 22.0
BEND_SPACING = 10.0
SWEEP_COUNT = 12
MAX_LAYOUT_POINTS = 50_000


@dataclass(frozen=True)
class GraphLayout:
    """Each node's centre, and each arc's route from its tail's bottom to its head's top."""

    centres: list[Point]
    routes: list[list[Point]]
    width: float
    height: float


def compute_layered_layout(
    sizes: Sequence[Point], arcs: Sequence[tuple[int, int]], layer_spacing: float = 46
) -> GraphLayout:
    """Return the layout of nodes with the (width, height) `sizes`, joined by `arcs` of indices.

    `layer_spacing` is the vertical distance between layers, in pixels.
    """
    depths = _assign_layers(len(sizes), arcs)
    if len(sizes) + sum(depths[v] - depths[u] for u, v in arcs) > MAX_LAYOUT_POINTS:
        raise LimitError("this graph is too large to draw", fix="export it as DOT instead")
    chains = []
    for u, v in arcs:  # a long arc gets a dummy node (a bend) in each layer that it crosses
        bends = range(len(depths), len(depths) + depths[v] - depths[u] - 1)
        depths += range(depths[u] + 1, depths[v])
        chains.append([u, *bends, v])
    predecessors, successors = _build_adjacency([*pairwise(chain) for chain in chains])
    layers: list[list[int]] = [[] for _ in range(max(depths) + 1)]
    for node, depth in enumerate(depths):
        layers[depth].append(node)
    slot_widths = [width + NODE_SPACING for width, _ in sizes]
    slot_widths += [BEND_SPACING] * (len(depths) - len(sizes))
    xs = _assign_coordinates(
        _minimize_crossings(layers, predecessors, successors), slot_widths, predecessors, successors
    )
    heights = [max((sizes[v][1] for v in layer if v < len(sizes)), default=0) for layer in layers]
    tops = list(accumulate((height + layer_spacing for height in heights), initial=MARGIN))
    bands = [(tops[depth], tops[depth] + heights[depth]) for depth in depths]
    centres = [(xs[v], sum(bands[v]) / 2) for v in range(len(sizes))]

    def compute_port(node: int, neighbour: int, neighbours: list[int], side: int) -> list[Point]:
        """Return the segment where an arc meets the top (`side` 0) or bottom (1) of `node`."""
        rank = sum((xs[v], v) < (xs[neighbour], neighbour) for v in neighbours)
        step = min(16, sizes[node][0] * 0.7 / len(neighbours))
        x = xs[node] + (rank - (len(neighbours) - 1) / 2) * step
        ends = [(x, centres[node][1] + (side - 0.5) * sizes[node][1]), (x, bands[node][side])]
        return ends if side else ends[::-1]

    routes = [
        compute_port(u, [*bends, v][0], successors[u], 1)
        + [(xs[bend], y) for bend in bends for y in bands[bend]]
        + compute_port(v, [u, *bends][-1], predecessors[v], 0)
        for u, *bends, v in chains
    ]
    width = max(x + slot_width / 2 for x, slot_width in zip(xs, slot_widths, strict=True)) + MARGIN
    return GraphLayout(centres, routes, width, tops[-1] - layer_spacing + MARGIN)


def _build_adjacency(arcs: Sequence[tuple[int, int]]) -> tuple[Adjacency, Adjacency]:
    predecessors: Adjacency = defaultdict(list)
    successors: Adjacency = defaultdict(list)
    for u, v in arcs:
        predecessors[v].append(u)
        successors[u].append(v)
    return predecessors, successors


def _assign_layers(node_count: int, arcs: Sequence[tuple[int, int]]) -> list[int]:
    """Return each node's layer: its longest path from a root, increased if that shortens arcs."""
    predecessors, successors = _build_adjacency(arcs)
    order = list(TopologicalSorter({v: predecessors[v] for v in range(node_count)}).static_order())
    depths = [0] * node_count
    for v in order:
        depths[v] = max((depths[u] + 1 for u in predecessors[v]), default=0)
    for v in reversed(order):
        if successors[v] and len(successors[v]) >= len(predecessors[v]):
            depths[v] = min(depths[child] for child in successors[v]) - 1
    return depths


def _minimize_crossings(
    layers: list[list[int]], predecessors: Adjacency, successors: Adjacency
) -> list[list[int]]:
    """Return the ordering with the fewest crossings among alternating barycentre sweeps."""
    positions = {v: (k + 0.5) / len(layer) for layer in layers for k, v in enumerate(layer)}
    candidates = []
    for sweep in range(2 * SWEEP_COUNT):
        neighbours = successors if sweep % 2 else predecessors
        for layer in layers[:: -1 if sweep % 2 else 1]:
            barycentres = {v: fmean(positions[u] for u in neighbours[v] or [v]) for v in layer}
            layer.sort(key=barycentres.__getitem__)
            positions |= {v: (k + 0.5) / len(layer) for k, v in enumerate(layer)}
        crossings = sum(_count_crossings(layer, successors, positions) for layer in layers)
        candidates.append((crossings, [list(layer) for layer in layers]))
    return min(candidates)[1]


def _count_crossings(layer: list[int], successors: Adjacency, positions: dict[int, float]) -> int:
    count = 0
    ends: list[float] = []
    for position in (p for v in layer for p in sorted(positions[u] for u in successors[v])):
        count += len(ends) - bisect(ends, position)
        insort(ends, position)
    return count


def _assign_coordinates(
    layers: list[list[int]],
    slot_widths: list[float],
    predecessors: Adjacency,
    successors: Adjacency,
) -> list[float]:
    """Return each node's x, as near to its neighbours as the order and `slot_widths` allow."""
    xs = [0.0] * len(slot_widths)
    for sweep in range(4 * SWEEP_COUNT):
        for layer in layers[:: -1 if sweep % 2 else 1]:
            targets = [fmean(xs[u] for u in predecessors[v] + successors[v] or [v]) for v in layer]
            steps = ((slot_widths[a] + slot_widths[b]) / 2 for a, b in pairwise(layer))
            offsets = list(accumulate(steps, initial=0.0))
            fitted = _fit_isotonic(
                [target - offset for target, offset in zip(targets, offsets, strict=True)]
            )
            for v, x, offset in zip(layer, fitted, offsets, strict=True):
                xs[v] = x + offset
    left = min(x - slot_width / 2 for x, slot_width in zip(xs, slot_widths, strict=True))
    return [x - left + MARGIN for x in xs]


def _fit_isotonic(values: list[float]) -> list[float]:
    """Return the non-decreasing least-squares fit of `values` (pool adjacent violators)."""
    pools: list[tuple[float, int]] = []
    for total in values:
        count = 1
        while pools and pools[-1][0] / pools[-1][1] > total / count:
            previous_total, previous_count = pools.pop()
            total, count = total + previous_total, count + previous_count
        pools.append((total, count))
    return [total / count for total, count in pools for _ in range(count)]


def draw_routed_arrow(route: list[Point], **style: object) -> str:
    """Return a smooth SVG arrow through the points of `route`."""
    points = [route[0], *(b for a, b in pairwise(route) if b[1] - a[1] > 0.5)]
    curves = [build_vertical_curve(a, b, is_last=b == points[-1])[1:] for a, b in pairwise(points)]
    return draw_arrow(points[0], curves, **style)


def build_vertical_curve(start: Point, end: Point, is_last: bool) -> list[Point]:
    """Return a cubic Bézier curve with vertical ends. If `is_last`, it arrives at an angle."""
    (x, y), (u, v) = start, end
    control_offset = (v - y) * 0.45
    end_control_x = u + (x - u) * 0.2 if is_last else u
    return [start, (x, y + control_offset), (end_control_x, v - control_offset), end]


def draw_arrow(start: Point, curves: Sequence[Sequence[Point]], **style: object) -> str:
    """Return an SVG arrow along `curves`, each of which is two control points and an end point."""
    (x, y), (u, v) = curves[-1][1:]
    dx, dy = (8 * delta / hypot(u - x, v - y) for delta in (u - x, v - y))
    head_base = u - dx, v - dy
    parts = [*curves[:-1], (*curves[-1][:2], head_base)]
    line = f"M{_format_points([start])}" + "".join(f" C{_format_points(curve)}" for curve in parts)
    head = [
        (u, v),
        (head_base[0] - dy / 2, head_base[1] + dx / 2),
        (head_base[0] + dy / 2, head_base[1] - dx / 2),
    ]
    colour = style.setdefault("stroke", "#666")
    return svg.render_element(
        "g", svg.render_element("path", d=line, fill="none", **style),
        svg.render_element("polygon", points=_format_points(head), fill=colour),
    )  # fmt: skip


def _format_points(points: Sequence[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def draw_box(centre: Point, size: Point, **style: object) -> str:
    x, y = centre[0] - size[0] / 2, centre[1] - size[1] / 2
    return svg.render_element("rect", x=x, y=y, width=size[0], height=size[1], **style)
