"""Conversion of fitted rules to rules of the language, with integer points."""

import math
from collections.abc import Collection

import numpy as np

from symml.data.table import Table
from symml.learners.scorecard.layout import Cut, DraftRule, Match, Part, Ramp
from symml.logic.classifiers import Test
from symml.logic.schema import NUMBER
from symml.logic.scorecards import ScoreRule, Slope


def build_score_rules(
    rules: list[DraftRule], table: Table, points_per_unit: float, flag_columns: Collection[int]
) -> list[ScoreRule]:
    """Return `rules` without names, with their coefficients times `points_per_unit` rounded.

    A threshold on one of `flag_columns` reads `= 1` or `= 0` if the column has no other values.
    """
    score_rules = []
    for rule in _sort_rules(rules):
        points = rule.coefficient * points_per_unit
        tests = [
            part.test if isinstance(part, Match) else _build_test(part, table, flag_columns)
            for part in rule.parts
            if not isinstance(part, Ramp)
        ]
        slopes = [
            _build_slope(part, table, points) for part in rule.parts if isinstance(part, Ramp)
        ]
        score_rule = ScoreRule("", (*tests, *slopes), 0 if slopes else round(points))
        if any(score_rule.points_range):
            score_rules.append(score_rule)
    return score_rules


def _sort_rules(rules: list[DraftRule]) -> list[DraftRule]:
    """Put each column's own rules together, in the table's order, and then the conjunctions."""
    return sorted(rules, key=lambda rule: (len(rule.parts) > 1, _list_columns(rule.parts)))


def _list_columns(parts: tuple[Part, ...]) -> list[int]:
    return [part.column for part in parts]


def _build_slope(ramp: Ramp, table: Table, rise: float) -> Slope:
    attribute = table.attributes[ramp.column]
    points = round(ramp.start * rise), round((ramp.start + 1) * rise)
    return Slope(attribute.name, tuple(map(attribute.decode, (ramp.low, ramp.high))), points=points)


def _build_test(cut: Cut, table: Table, flag_columns: Collection[int]) -> Test:
    attribute, values = table.attributes[cut.column], table.values[:, cut.column]
    if attribute.kind != NUMBER or abs(cut.threshold) >= 2**53 or (values % 1 > 0).any():
        return Test(
            attribute.name, ">" if cut.is_above else "<=", (attribute.decode(cut.threshold),)
        )
    bound = math.floor(cut.threshold) + cut.is_above
    if cut.column in flag_columns and (np.nanmin(values), np.nanmax(values)) == (0, 1):
        return Test(attribute.name, "=", (bound,))
    return Test(attribute.name, ">=" if cut.is_above else "<=", (bound,))
