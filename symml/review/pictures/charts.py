"""Line and scatter plots as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from symml.review.pictures import svg
from symml.review.reports.document import format_number

WIDTH, HEIGHT, LEFT_MARGIN, TOP_MARGIN, BOTTOM_MARGIN = 560, 360, 64, 36, 48
GRID_COLOUR, REFERENCE_COLOUR = "#e6e6e6", "#777"
MAX_TICK_INTERVALS = 7
type AxisScale = Callable[[float], float]


@dataclass(frozen=True)
class PlotSeries:
    """The points of one curve or scatter. `low` and `high` are the ends of their error bars.

    A reference, such as the line of chance, is dashed and has no entry in the legend.
    """

    name: str
    x: Sequence[float]
    y: Sequence[float]
    has_line: bool = True
    has_markers: bool = True
    low: Sequence[float] = ()
    high: Sequence[float] = ()
    is_reference: bool = False


def plot_series(
    series: Sequence[PlotSeries],
    title: str,
    x_label: str,
    y_label: str,
    log_x: bool = False,
    width: int = WIDTH,
) -> str:
    """Return an SVG plot, with a legend if there are several `series`. `log_x` requires x > 0."""
    x_values = [float(x) for item in series for x in item.x]
    y_values = [float(y) for item in series for y in (*item.y, *item.low, *item.high)]
    x_ticks = _compute_log_ticks(x_values) if log_x else _compute_linear_ticks(x_values)
    y_ticks = _compute_linear_ticks(y_values)
    x_scale = _build_scale(x_ticks, LEFT_MARGIN, width - 16, math.log if log_x else float)
    y_scale = _build_scale(y_ticks, HEIGHT - BOTTOM_MARGIN, TOP_MARGIN, float)
    parts = [svg.render_heading(LEFT_MARGIN, 20, title)]
    parts += _draw_axes(x_ticks, y_ticks, x_scale, y_scale, x_label, y_label, width)
    parts += [_draw_reference(item, x_scale, y_scale) for item in series if item.is_reference]
    series = [item for item in series if not item.is_reference]
    names = [svg.truncate_text(item.name) for item in series] if len(series) > 1 else []
    for i, item in enumerate(series):
        parts += _draw_series(item, svg.get_colour(i), x_scale, y_scale)
    for i, name in enumerate(names):
        parts.append(
            svg.render_element(
                "circle", cx=width + 12, cy=TOP_MARGIN + 18 * i, r=5, fill=svg.get_colour(i)
            )
        )
        parts.append(svg.render_text(width + 22, TOP_MARGIN + 4 + 18 * i, name))
    legend_width = 28 + svg.CHARACTER_WIDTH * max(map(len, names), default=-3)
    return svg.render_document(
        width + legend_width, max(HEIGHT, TOP_MARGIN + 18 * len(names)), parts, title
    )


def _draw_axes(
    x_ticks: list[float],
    y_ticks: list[float],
    x_scale: AxisScale,
    y_scale: AxisScale,
    x_label: str,
    y_label: str,
    width: int,
) -> list[str]:
    parts = []
    baseline = HEIGHT - BOTTOM_MARGIN
    for x in x_ticks:
        grid_line = f"M{x_scale(x):.1f} {TOP_MARGIN}V{baseline}"
        parts.append(svg.render_element("path", d=grid_line, stroke=GRID_COLOUR))
        parts.append(svg.render_text(x_scale(x), baseline + 16, format_number(x, 6), "middle"))
    for y in y_ticks:
        grid_line = f"M{LEFT_MARGIN} {y_scale(y):.1f}H{width - 16}"
        parts.append(svg.render_element("path", d=grid_line, stroke=GRID_COLOUR))
        parts.append(svg.render_text(LEFT_MARGIN - 6, y_scale(y) + 4, format_number(y, 6), "end"))
    parts.append(svg.render_text((LEFT_MARGIN + width) / 2, HEIGHT - 12, x_label, "middle"))
    return [
        *parts,
        svg.render_text(
            -(TOP_MARGIN + baseline) / 2, 16, y_label, "middle", transform="rotate(-90)"
        ),
    ]


def _draw_reference(series: PlotSeries, x_scale: AxisScale, y_scale: AxisScale) -> str:
    points = (f"{x_scale(x):.1f} {y_scale(y):.1f}" for x, y in zip(series.x, series.y, strict=True))
    return svg.render_element(
        "path", svg.render_tooltip(series.name), d=f"M{'L'.join(points)}", fill="none",
        stroke=REFERENCE_COLOUR, stroke_dasharray="5 4",
    )  # fmt: skip


def _draw_series(
    series: PlotSeries, colour: str, x_scale: AxisScale, y_scale: AxisScale
) -> list[str]:
    points = [(x_scale(x), y_scale(y)) for x, y in zip(series.x, series.y, strict=True)]
    parts = [
        svg.render_element(
            "path", d=f"M{x:.1f} {y_scale(low):.1f}V{y_scale(high):.1f}", stroke=colour, opacity=0.6
        )
        for (x, _), low, high in zip(points, series.low, series.high, strict=False)
    ]
    if series.has_line:
        polyline_points = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        parts += [
            svg.render_element(
                "polyline", points=polyline_points, fill="none", stroke=colour, stroke_width=2
            )
        ]
    if series.has_markers:
        radius = 4 if len(points) < 40 else 2.5
        parts += [
            svg.render_element("circle", cx=x, cy=y, r=radius, fill=colour, opacity=0.8)
            for x, y in points
        ]
    return parts


def _build_scale(ticks: list[float], start: float, end: float, transform: AxisScale) -> AxisScale:
    low, high = transform(ticks[0]), transform(ticks[-1])
    return lambda value: start + (transform(value) - low) / (high - low) * (end - start)


def _compute_linear_ticks(values: list[float]) -> list[float]:
    """Return ticks that enclose `values`, spaced by 1, 2 or 5 times a power of ten."""
    low, high = min(values, default=0), max(values, default=1)
    min_step = (high - low or abs(high) or 1) / MAX_TICK_INTERVALS
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next(power * k for k in (1, 2, 5, 10) if power * k >= min_step)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    if first == last:
        first -= 1
    return [k * step for k in range(first, last + 1)]


def _compute_log_ticks(values: list[float]) -> list[float]:
    first = math.floor(math.log10(min(values, default=1)))
    last = math.ceil(math.log10(max(values, default=10)))
    return [10.0**k for k in range(first, max(last, first + 1) + 1)]
