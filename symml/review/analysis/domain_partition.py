"""A partition of all possible rows into the finitely many cells that a rule list distinguishes.

Each column is an axis, split into cells within which every test has one result. A rule is then a
box: for each axis, a bit mask of the cells that satisfy it. Bit 0 is the missing value.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from symml.logic.classifiers import Condition, Test
from symml.logic.schema import DATE, SECONDS_PER_DAY, Attribute, format_category
from symml.logic.scorecards import Slope
from symml.logic.terms import Constant
from symml.models.rule_matching import evaluate_test
from symml.preparation.thresholds import compute_short_thresholds

type Box = dict[int, int]
"""The mask of each axis that is constrained."""

FIRST_DAY, LAST_DAY = -62_135_596_800, 253_402_214_400  # 0001-01-01 and 9999-12-31 in Unix time


class DomainPartition:
    """One axis per tested column, and one Boolean axis per condition that is not a column test.

    Boolean axes are assumed to be independent of all others. An empty box therefore matches no
    row, but a point corresponds to a possible row only if every axis is a column (`is_exact`).
    """

    def __init__(self, schema: Sequence[Attribute], bodies: Iterable[Sequence[Condition]]) -> None:
        self.attributes = {attribute.name: attribute for attribute in schema}
        tested_values: dict[object, list[Constant]] = {}
        for condition in (*self._group_conditions(body) for body in bodies):
            if isinstance(condition, Test) and condition.attribute in self.attributes:
                tested_values.setdefault(condition.attribute, []).extend(condition.values)
            else:
                tested_values.setdefault(_strip_negation(condition), [])
        keys = [*(name for name in self.attributes if name in tested_values), *tested_values]
        self.axes = {key: axis for axis, key in enumerate(dict.fromkeys(keys))}
        self.columns = {
            axis: _compute_cell_codes(self.attributes[key], tested_values[key])
            for key, axis in self.axes.items()
            if isinstance(key, str)
        }
        sizes = [
            len(self.columns[axis_index][1]) if axis_index in self.columns else 2
            for axis_index in self.axes.values()
        ]
        self.full_masks = [(1 << size) - 1 for size in sizes]
        self.is_exact = len(self.columns) == len(self.axes)
        self._masks: dict[Test, int] = {}

    def _group_conditions(self, body: Sequence[Condition]) -> list[object]:
        """Return the tests of `body`, and one tuple of its goals, which share variables."""
        tests = [condition for condition in body if isinstance(condition, Test)]
        goals = tuple(condition for condition in body if not isinstance(condition, Test))
        return [*tests, goals] if goals else [*tests]

    def build_box(self, body: Sequence[Condition]) -> Box:
        box: Box = {}
        for condition in self._group_conditions(body):
            if isinstance(condition, Test) and condition.attribute in self.attributes:
                axis = self.axes[condition.attribute]
                mask = self._compute_mask(condition, axis)
            else:
                positive_condition = _strip_negation(condition)
                axis = self.axes[positive_condition]
                mask = 0b10 if positive_condition == condition else 0b01
            box[axis] = box.get(axis, mask) & mask
        return {axis: mask for axis, mask in box.items() if mask != self.full_masks[axis]}

    def _compute_mask(self, test: Test, axis: int) -> int:
        if test not in self._masks:
            bits = np.packbits(evaluate_test(test, *self.columns[axis]), bitorder="little")
            self._masks[test] = int.from_bytes(bits.tobytes(), "little")
        return self._masks[test]

    def decode_point(self, point: Sequence[int]) -> dict[str, Constant | None]:
        """Return a row, as values by column header, for `point` (one cell index per axis)."""
        return {
            attribute.column: attribute.decode(codes[point[axis]]) if point[axis] else None
            for axis, (attribute, codes) in self.columns.items()
        }


def _strip_negation(condition: object) -> object:
    if isinstance(condition, Slope):
        return Test(condition.attribute, "missing")
    return replace(condition, negated=False) if isinstance(condition, Test) else condition


def _compute_cell_codes(
    attribute: Attribute, tested_values: Sequence[Constant]
) -> tuple[Attribute, np.ndarray]:
    """Return `attribute`, extended by a category for unseen values, and one code per cell."""
    if attribute.is_ordered:
        codes = compute_representative_values(
            [attribute.encode(value) for value in tested_values], attribute.kind == DATE
        )
    else:
        categories = tuple(
            dict.fromkeys([*attribute.categories, *map(format_category, tested_values)])
        )
        attribute = replace(attribute, categories=(*categories, choose_unseen_category(categories)))
        codes = list(range(len(attribute.categories)))
    return attribute, np.array([np.nan, *codes], float)


def choose_unseen_category(categories: Sequence[str]) -> str:
    """Return a category name that is not in `categories`, ignoring case."""
    used_names = {category.casefold() for category in categories}
    names = (f"other{number or ''}" for number in range(len(used_names) + 1))
    return next(name for name in names if name not in used_names)


def compute_representative_values(thresholds: Iterable[float], is_date: bool) -> list[float]:
    """Return the sorted `thresholds` and a round value in each interval between and beyond them."""
    points = np.array(
        sorted({threshold for threshold in thresholds if math.isfinite(threshold)}) or [0.0]
    )
    step = SECONDS_PER_DAY if is_date else 1
    inner_values = compute_short_thresholds(points[:-1], points[1:], is_date)
    if is_date:
        inner_values = np.where(
            inner_values > points[:-1], inner_values, (points[:-1] + points[1:]) / 2
        )
    low, high = points[0].item(), points[-1].item()
    outer_values = [min(-(-low // step + 1) * step, math.nextafter(low, -math.inf))]
    outer_values += [max((high // step + 1) * step, math.nextafter(high, math.inf))]
    valid_outer_values = [
        value
        for value in outer_values
        if (FIRST_DAY <= value <= LAST_DAY if is_date else math.isfinite(value))
    ]
    return sorted({*points.tolist(), *inner_values.tolist(), *valid_outer_values})
