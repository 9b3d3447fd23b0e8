"""Vectorized evaluation of a scorecard's rules on a table, and their evidence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import cast

import numpy as np

from symml.data.table import Table
from symml.errors import ModelError
from symml.logic.classifiers import Test
from symml.logic.schema import DATE, NUMBER, Attribute
from symml.logic.scorecards import START, ScoreRule, Slope
from symml.models.labels import ROW_COUNT_KEY, sort_label_counts, to_constant
from symml.models.rule_matching import Codes, evaluate_test
from symml.parallel import map_in_threads

RULES_PER_BATCH = 8  # whose points are in memory at once
RULE_STEPS = 4  # the approximate work of one rule on one row


def compute_slope_points(slope: Slope, codes: np.ndarray) -> np.ndarray:
    """Return the points of `Slope.build_formula` for each of `codes`, and 0 for NaN.

    >>> slope = Slope("debt", (20, 60), points=(-10, 10))
    >>> compute_slope_points(slope, np.array([0, 21, 40, 99, np.nan])).tolist()
    [-10, -9, 0, 10, 0]
    """
    codes = np.floor(codes) if slope.is_date else codes
    low, high = map(float, slope.bounds)
    return interpolate_points(codes, low, high, *slope.points)


def interpolate_points(
    codes: np.ndarray, low: Codes, high: Codes, low_points: Codes, high_points: Codes
) -> np.ndarray:
    """Return the points at `codes` of one slope, or of a slope for each code."""
    values = np.maximum(codes, low)
    np.minimum(values, high, out=values)
    values -= low
    values *= high_points - low_points
    values /= high - low
    values += 0.5
    np.floor(values, out=values)
    values += low_points
    values[np.isnan(values)] = 0
    return values.astype(np.int64)


def iter_rule_points(rules: Iterable[ScoreRule], table: Table) -> Iterator[np.ndarray]:
    """Yield the points that each rule adds to each row of `table`. All conditions are tests."""
    columns = {
        attribute.name: (attribute, table.values[:, j])
        for j, attribute in enumerate(table.attributes)
    }

    def compute_points(rule: ScoreRule) -> np.ndarray:
        holds = np.ones(len(table), bool)
        for test in cast("tuple[Test, ...]", rule.guard):
            holds &= evaluate_test(test, *columns[test.attribute])
        if not (slope := rule.slope):
            return holds * np.int64(rule.label)
        attribute, codes = columns[slope.attribute]
        validate_slope_type(slope, attribute)
        points = compute_slope_points(slope, codes)
        return points * holds if rule.guard else points

    for batch in batched(rules, RULES_PER_BATCH, strict=False):
        yield from map_in_threads(compute_points, batch, RULE_STEPS * len(batch) * len(table))


def validate_slope_type(slope: Slope, attribute: Attribute) -> None:
    """Raise ModelError unless the range of `slope` has the type of `attribute`."""
    if attribute.kind != (DATE if slope.is_date else NUMBER):
        cause = f"`{slope}` does not suit {attribute.column}, which is a {attribute.kind}"
        raise ModelError(cause, slope.span, "correct the range, or declare the attribute")


def attach_score_counts(
    rules: Sequence[ScoreRule],
    rule_points: Iterable[np.ndarray],
    classes: Iterable[object] | None,
    class_codes: np.ndarray | None,
    weights: np.ndarray | None = None,
) -> list[ScoreRule]:
    """Return `rules` with the class counts of the rows to which each adds points.

    `rule_points` has one array per rule, and `class_codes` index `classes`. For a numeric target,
    both are None, and rows are counted. The `START` rule counts every row.
    """
    labels = [ROW_COUNT_KEY] if classes is None else [*map(to_constant, classes)]
    counted_rules = []
    for rule, points in zip(rules, rule_points, strict=True):
        is_counted = (points != 0) | (rule.name == START)
        codes = np.zeros(len(points), np.intp) if class_codes is None else class_codes
        counts = np.bincount(
            codes, is_counted if weights is None else is_counted * weights, len(labels)
        )
        counted_rules.append(replace(rule, counts=sort_label_counts(labels, counts.tolist())))
    return counted_rules
