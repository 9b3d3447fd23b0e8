"""Evaluation of rules on a table of one row, where a numpy call costs more than the test it makes.

The tests and the slope formula are those of the vectorized predictor.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from typing import cast

import numpy as np

from symml.data.table import Table
from symml.logic.classifiers import Condition, Rule, Test
from symml.logic.schema import Attribute
from symml.logic.scorecards import ScoreRule
from symml.models.rule_matching import CodeTest, count_common_prefix, encode_test
from symml.models.score_rules import interpolate_points, validate_slope_type

type ColumnTest = tuple[int, CodeTest]


class RowMatcher:
    """Finds the first of `rules` that matches a row of `attributes`. The last always matches."""

    def __init__(self, rules: Sequence[Rule], attributes: Sequence[Attribute]) -> None:
        bodies = [*(cast("tuple[Test, ...]", rule.body) for rule in rules[:-1]), ()]
        self.bodies = _encode_bodies(bodies, attributes)
        self.prefix_lengths = [0, *(count_common_prefix(*pair) for pair in pairwise(bodies))]
        self._next_rules: dict[tuple[int, int], int] = {}

    def find_first_match(self, table: Table) -> np.ndarray:
        """Return the index of the matching rule, in an array of shape (1,)."""
        get_code = table.values.item
        rule_index = depth = 0
        while depth < len(body := self.bodies[rule_index]):
            column, (compare, operand, is_negated) = body[depth]
            if compare(get_code(column), operand) != is_negated:
                depth += 1
            else:
                rule_index = self._find_next_rule(rule_index, depth)
                depth = self.prefix_lengths[rule_index]
        return np.array([rule_index])

    def _find_next_rule(self, rule_index: int, depth: int) -> int:
        """Return the first later rule that does not share the failed test at `depth`."""
        if (key := (rule_index, depth)) not in self._next_rules:
            later_indices = range(rule_index + 1, len(self.bodies))
            self._next_rules[key] = next(
                index for index in later_indices if self.prefix_lengths[index] <= depth
            )
        return self._next_rules[key]


class RowScorer:
    """Computes the points that each of `rules` adds to a row of `attributes`."""

    def __init__(self, rules: Sequence[ScoreRule], attributes: Sequence[Attribute]) -> None:
        self.guards = _encode_bodies([rule.guard for rule in rules], attributes)
        self.points = np.array([0 if rule.slope else rule.label for rule in rules], np.int64)
        columns = {attribute.name: j for j, attribute in enumerate(attributes)}
        slopes = [rule.slope for rule in rules if rule.slope]
        for slope in slopes:
            validate_slope_type(slope, attributes[columns[slope.attribute]])
        self.slope_indices = np.flatnonzero([rule.slope is not None for rule in rules])
        self.slope_columns = np.array([columns[slope.attribute] for slope in slopes], np.intp)
        self.is_date = np.array([slope.is_date for slope in slopes], bool)
        ends = np.array([(*slope.bounds, *slope.points) for slope in slopes], float)
        self.slope_ends = tuple(ends.reshape(-1, 4).T.copy())

    def compute_points(self, table: Table) -> np.ndarray:
        """Return the points of each rule, in an array of shape (1, rule_count)."""
        points, row = self.points.copy(), table.values[0]
        if len(self.slope_indices):
            codes = row[self.slope_columns]
            np.floor(codes, out=codes, where=self.is_date)
            points[self.slope_indices] = interpolate_points(codes, *self.slope_ends)
        for rule_index, guard in enumerate(self.guards):
            for column, (compare, operand, is_negated) in guard:
                if compare(row.item(column), operand) == is_negated:
                    points[rule_index] = 0
                    break
        return points[None]


def _encode_bodies(
    bodies: Iterable[Iterable[Condition]], attributes: Sequence[Attribute]
) -> list[list[ColumnTest]]:
    columns = {attribute.name: j for j, attribute in enumerate(attributes)}

    @cache  # the rules of a tree share their tests, which may name thousands of values
    def encode(test: Test) -> ColumnTest:
        column = columns[test.attribute]
        return column, encode_test(test, attributes[column])

    return [[encode(cast("Test", test)) for test in body] for body in bodies]
