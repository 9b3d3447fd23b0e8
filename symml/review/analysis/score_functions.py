"""Scores as exact functions on a `DomainPartition`, in whose cells every slope is constant.

A rule is a product of factors, each of which depends on one axis: 0 or 1 for its tests, and the
points for its slope. A score is a sum of such products, with integer coefficients.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from symml.errors import LimitError
from symml.logic.classifiers import Test
from symml.logic.schema import Attribute
from symml.logic.scorecards import ScoreRule, Slope
from symml.models.score_rules import compute_slope_points
from symml.review.analysis.domain_partition import DomainPartition

MAX_SLOPE_STEPS = 10_000
MAX_SEARCH_STEPS = 1_000_000
type Product = tuple[int, ...]
"""Indices into `ScoreSpace.factors`, in order of axis."""
type ScoreFunction = Mapping[Product, int]
"""The coefficient of each product, none of which is 0."""
type Point = dict[int, int]
"""The cell of each axis that matters."""


class ScoreSpace:
    """The partition for `rules`. Raises `LimitError` for a slope over `MAX_SLOPE_STEPS`."""

    def __init__(self, schema: Sequence[Attribute], rules: Sequence[ScoreRule]) -> None:
        attributes = {attribute.name: attribute for attribute in schema}
        slopes = {rule.slope for rule in rules if rule.slope and rule.slope.attribute in attributes}
        step_tests = [
            Test(slope.attribute, "in", tuple(map(attributes[slope.attribute].decode, codes)))
            for slope in slopes
            if (codes := compute_step_codes(slope).tolist())
        ]
        self.partition = DomainPartition(schema, [*(rule.body for rule in rules), step_tests])
        self.factors: list[tuple[int, np.ndarray]] = []  # (axis, the value in each cell)
        self._factor_indices: dict[tuple[int, bytes], int] = {}
        self._slope_axes: dict[Slope, int] = {}
        self._zero_functions: set[frozenset[tuple[Product, int]]] = set()
        self._step_count = 0

    def build_function(self, signed_rules: Iterable[tuple[int, ScoreRule]]) -> ScoreFunction:
        """Return the sum of the points of each rule, times its sign."""
        coefficients = Counter[Product]()
        for sign, rule in signed_rules:
            coefficients[self._build_product(rule)] += sign * (1 if rule.slope else rule.label)
        return {product: value for product, value in coefficients.items() if value}

    def _build_product(self, rule: ScoreRule) -> Product:
        partition = self.partition
        values_by_axis = {
            axis: _unpack_mask(mask, partition.full_masks[axis].bit_length())
            for axis, mask in partition.build_box(rule.body).items()
        }
        if (slope := rule.slope) and slope.attribute in partition.attributes:
            axis = partition.axes[slope.attribute]
            points = compute_slope_points(slope, partition.columns[axis][1])
            values_by_axis[axis] = values_by_axis.get(axis, 1) * points
        elif slope:  # on a derived attribute: an unknown, which cancels only an equal slope
            axis = self._slope_axes.setdefault(slope, len(partition.axes) + len(self._slope_axes))
            values_by_axis[axis] = np.array([0, 1])
        return tuple(
            self._intern_factor(axis, values_by_axis[axis]) for axis in sorted(values_by_axis)
        )

    def _intern_factor(self, axis: int, values: np.ndarray) -> int:
        index = self._factor_indices.setdefault((axis, values.tobytes()), len(self.factors))
        if index == len(self.factors):
            self.factors.append((axis, values))
        return index

    def find_nonzero_point(self, function: ScoreFunction) -> Point | None:
        """Return a point at which `function` is not 0, or None if it is 0 everywhere.

        Each distinct case of the lowest axis is tried. Equal products then merge, so a function
        that is 0 because its rules cancel in small groups takes few steps.
        """
        if not function or frozenset(function.items()) in self._zero_functions:
            return None
        if not any(function):  # a constant
            return {}
        axis = min(self.factors[product[0]][0] for product in function if product)
        indices = list({p[0] for p in function if p and self.factors[p[0]][0] == axis})
        cases = np.array([self.factors[index][1] for index in indices]).T.tolist()
        cell_by_case = {tuple(case): cell for cell, case in enumerate(cases)}
        for case, cell in reversed(cell_by_case.items()):  # the missing value is tried last
            remainder = self._substitute_factors(function, dict(zip(indices, case, strict=True)))
            if (point := self.find_nonzero_point(remainder)) is not None:
                return {axis: cell} | point
        self._zero_functions.add(frozenset(function.items()))
        return None

    def _substitute_factors(self, function: ScoreFunction, values: dict[int, int]) -> ScoreFunction:
        self._step_count += len(function)
        if self._step_count > MAX_SEARCH_STEPS:
            raise LimitError(f"comparing these rules takes over {MAX_SEARCH_STEPS:,} steps")
        coefficients = Counter[Product]()
        for product, coefficient in function.items():
            if product and product[0] in values:
                coefficients[product[1:]] += coefficient * values[product[0]]
            else:
                coefficients[product] += coefficient
        return {product: value for product, value in coefficients.items() if value}

    def evaluate_function(self, function: ScoreFunction, cells: np.ndarray) -> np.ndarray:
        """Return the value of `function` at each row of `cells`, which has a column per axis."""
        totals = np.zeros(len(cells), np.int64)
        cells = np.asfortranarray(cells)
        for product, coefficient in function.items():
            values = np.full(len(cells), coefficient)
            for axis, factor_values in map(self.factors.__getitem__, product):
                values *= factor_values[cells[:, axis]]
            totals += values
        return totals


def _unpack_mask(mask: int, cell_count: int) -> np.ndarray:
    content = np.frombuffer(mask.to_bytes(cell_count // 8 + 1, "little"), np.uint8)
    return np.unpackbits(content, count=cell_count, bitorder="little").astype(np.int64)


def compute_step_codes(slope: Slope) -> np.ndarray:
    """Return the least value at which `slope` has each of its points after the first.

    Rounding keeps the formula monotonic, so bisection finds the exact floats.

    >>> compute_step_codes(Slope("x", (0, 8), points=(5, 3))).round(9).tolist()
    [2.0, 6.0]
    """
    low_points, high_points = slope.points
    step_count = abs(high_points - low_points)
    if step_count > MAX_SLOPE_STEPS:
        raise LimitError(f"`{slope}` has over {MAX_SLOPE_STEPS:,} steps", slope.span)
    steps = np.arange(1, step_count + 1)
    lows, highs = (np.full(step_count, float(bound)) for bound in slope.bounds)
    while ((lows < (middles := (lows + highs) / 2)) & (middles < highs)).any():
        is_reached = abs(compute_slope_points(slope, middles) - low_points) >= steps
        lows, highs = np.where(is_reached, lows, middles), np.where(is_reached, middles, highs)
    return highs
