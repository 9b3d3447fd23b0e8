"""A scorecard as one panel for each attribute, which plots the points against its value."""

from collections.abc import Iterator
from itertools import batched

import numpy as np

from symml.errors import LimitError, ModelError
from symml.logic.schema import format_category
from symml.logic.scorecards import format_points
from symml.models.scorecard import ScorecardModel
from symml.review.pictures import svg
from symml.review.pictures.column_effects import ColumnEffect, iter_column_effects

PANELS_PER_ROW, PANEL_WIDTH, PANEL_SPACING = 3, 360, 24
PLOT_TOP, PLOT_HEIGHT, PLOT_LEFT, LABEL_WIDTH, LINE_HEIGHT = 32, 130, 44, 140, 16
MISSING_WIDTH = 60  # the part of a curve's panel that shows the missing value
OTHER_LABEL, MISSING_LABEL = "(other)", "(missing)"
MAX_LABEL_LENGTH = 22
MAX_PANELS, MAX_SERIES, MAX_BAR_GROUPS, MAX_LEGEND_LENGTH = 120, 6, 12, 50


def draw(model: ScorecardModel) -> str:
    effects = sorted(iter_column_effects(model), key=lambda effect: -np.ptp(effect.points))
    if not effects:
        raise ModelError("this scorecard tests no attribute, so it has no plot")
    if len(effects) > MAX_PANELS:
        raise LimitError(f"a plot has at most {MAX_PANELS} attributes", fix="export it to html")
    low = min(0, *(int(effect.points.min()) for effect in effects))
    high = max(low + 1, 0, *(int(effect.points.max()) for effect in effects))
    parts, top = [], 0.0
    for row in batched(effects, PANELS_PER_ROW, strict=False):
        panels = [_Panel(effect, low, high) for effect in row]
        for index, panel in enumerate(panels):
            offset = f"translate({index * (PANEL_WIDTH + PANEL_SPACING) + 4} {top})"
            parts.append(svg.render_element("g", *panel.draw_parts(), transform=offset))
        top += max(panel.height for panel in panels) + PANEL_SPACING
    width = min(len(effects), PANELS_PER_ROW) * (PANEL_WIDTH + PANEL_SPACING)
    return svg.render_document(width, top, parts, "Points by column")


class _Panel:
    """The plot of one `effect`, on the scale of points from `low` to `high` that all share."""

    def __init__(self, effect: ColumnEffect, low: int, high: int) -> None:
        self.effect = effect
        self.low, self.high = low, high
        self.series = effect.points[:MAX_SERIES]
        self.groups = [] if effect.is_curve else self._group_values()
        group_height = LINE_HEIGHT * len(self.series) + 6
        plot_height = PLOT_HEIGHT + 22 if effect.is_curve else group_height * len(self.groups)
        self.legend_top = PLOT_TOP + plot_height + LINE_HEIGHT
        self.legend = [f"if {condition}" for condition in effect.conditions[1:MAX_SERIES]]
        self.legend = ["otherwise", *self.legend] if self.legend else []
        self.height = self.legend_top + LINE_HEIGHT * len(self.legend)

    def draw_parts(self) -> Iterator[str]:
        yield svg.render_heading(0, 18, svg.truncate_text(self.effect.attribute.column))
        yield from self._draw_curves() if self.effect.is_curve else self._draw_bars()
        for index, text in enumerate(self.legend):
            y = self.legend_top + LINE_HEIGHT * ((index - 1) % len(self.legend))
            yield svg.render_element("circle", cx=5, cy=y - 4, r=4, fill=svg.get_colour(index))
            label = svg.render_text(14, y, svg.truncate_text(text, MAX_LEGEND_LENGTH))
            yield svg.render_element("g", svg.render_tooltip(text), label)
        if (omitted_count := len(self.effect.points) - MAX_SERIES) > 0:
            yield svg.render_text(14, self.height, f"{omitted_count} more conditions are not shown")

    def _scale_points(self, points: float, start: float, end: float) -> float:
        return start + (points - self.low) / (self.high - self.low) * (end - start)

    def _draw_curves(self) -> Iterator[str]:
        codes, right, bottom = (
            self.effect.codes,
            PANEL_WIDTH - MISSING_WIDTH,
            PLOT_TOP + PLOT_HEIGHT,
        )
        xs = np.interp(codes[1:], codes[[1, -1]], [PLOT_LEFT, right])
        yield from self._draw_axes(right, bottom)
        for index, points in reversed(list(enumerate(self.series.tolist()))):
            missing_y, *ys = (self._scale_points(value, bottom, PLOT_TOP) for value in points)
            vertices = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
            colour = svg.get_colour(index)
            yield svg.render_element(
                "polyline", points=vertices, fill="none", stroke=colour, stroke_width=2
            )
            x = right + MISSING_WIDTH / 2
            yield svg.render_element("circle", cx=x, cy=missing_y, r=3.5, fill=colour)

    def _draw_axes(self, right: float, bottom: float) -> Iterator[str]:
        """Yield labelled guides at 0, the extreme points and the bounds, unless labels collide."""
        effect, label_ys = self.effect, list[float]()
        for points in 0, int(self.series.max()), int(self.series.min()):
            y = self._scale_points(points, bottom, PLOT_TOP)
            if all(abs(y - other) >= svg.FONT_SIZE for other in label_ys):
                label_ys.append(y)
                yield _draw_guide(f"M{PLOT_LEFT} {y:.1f}H{PANEL_WIDTH}")
                yield svg.render_text(PLOT_LEFT - 5, y + 4, format_points(points), "end")
        label_end = 0.0
        for bound in effect.bounds:
            x = float(np.interp(bound, effect.codes[[1, -1]], [PLOT_LEFT, right]))
            label = str(effect.attribute.decode(bound))[:10]
            half_width = svg.CHARACTER_WIDTH * len(label) / 2
            yield _draw_guide(f"M{x:.1f} {PLOT_TOP}V{bottom + 4}")
            if x - half_width >= label_end:
                label_end = x + half_width + 4
                yield svg.render_text(x, bottom + 18, label, "middle")
        yield svg.render_text(right + MISSING_WIDTH / 2 + 6, bottom + 18, "missing", "middle")

    def _group_values(self) -> list[tuple[str, tuple[int, ...]]]:
        """Return a label and the points in each series, for each group of equal values."""
        effect = self.effect
        attribute = effect.attribute
        labels_by_points: dict[tuple[int, ...], list[str]] = {}
        missing_points, *columns = map(tuple, self.series.T.tolist())
        for code, points in zip(effect.codes[1:].tolist(), columns, strict=True):
            is_named = code in effect.bounds if attribute.is_ordered else code != effect.codes[-1]
            label = format_category(attribute.decode(code)) if is_named else OTHER_LABEL
            labels_by_points.setdefault(points, []).append(label)
        labels_by_points.setdefault(missing_points, []).append(MISSING_LABEL)
        groups = [(_join_labels(labels), points) for points, labels in labels_by_points.items()]
        strongest = sorted(groups, key=lambda group: -max(map(abs, group[1])))[:MAX_BAR_GROUPS]
        return [group for group in groups if group in strongest]

    def _draw_bars(self) -> Iterator[str]:
        start, end = LABEL_WIDTH + 8, PANEL_WIDTH - 40
        zero_x, y = self._scale_points(0, start, end), float(PLOT_TOP)
        yield _draw_guide(f"M{zero_x:.1f} {PLOT_TOP - 2}V{self.legend_top - LINE_HEIGHT}")
        for label, series_points in self.groups:
            text = svg.render_text(
                LABEL_WIDTH, y + 11, svg.truncate_text(label, MAX_LABEL_LENGTH), "end"
            )
            yield svg.render_element("g", svg.render_tooltip(label), text)
            for index, points in enumerate(series_points):
                x = self._scale_points(points, start, end)
                yield svg.render_element(
                    "rect", x=min(x, zero_x), y=y, width=max(abs(x - zero_x), 1.5),
                    height=LINE_HEIGHT - 3, fill=svg.get_colour(index),
                )  # fmt: skip
                yield svg.render_text(max(x, zero_x) + 5, y + 11, format_points(points))
                y += LINE_HEIGHT
            y += 6


def _join_labels(labels: list[str]) -> str:
    """Return the label of a group of values. If it is too long, "(other)" stands for categories."""
    text = ", ".join(dict.fromkeys(labels))
    if len(text) > MAX_LABEL_LENGTH and OTHER_LABEL in labels:
        return ", ".join(label for label in (OTHER_LABEL, MISSING_LABEL) if label in labels)
    return text


def _draw_guide(path: str) -> str:
    return svg.render_element("path", d=path, stroke=svg.GUIDE_COLOUR, stroke_width=0.5)
