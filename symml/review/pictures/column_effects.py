"""The points of a scorecard as a function of each attribute, for plotting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from symml.data.table import Table
from symml.logic.classifiers import Test
from symml.logic.schema import CATEGORY, DATE, NUMBER, SECONDS_PER_DAY, Attribute
from symml.logic.scorecards import ScoreRule
from symml.models.score_rules import iter_rule_points
from symml.models.scorecard import ScorecardModel
from symml.review.analysis.domain_partition import DomainPartition
from symml.review.reports.natural_language import RuleVerbalizer

CURVE_SAMPLE_COUNT = 120
RANGE_PADDING = 0.15


@dataclass(frozen=True)
class ColumnEffect:
    """The points of one attribute. `points[i, j]` is for `conditions[i]` and `codes[j]`.

    Row 0 sums the rules that test nothing else. Each other row adds the rules that also need its
    condition. `codes[0]` is the missing value, and `bounds` are the values that the rules name.
    """

    attribute: Attribute
    codes: np.ndarray
    bounds: list[float]
    conditions: list[str]
    points: np.ndarray
    is_curve: bool


def iter_column_effects(model: ScorecardModel) -> Iterator[ColumnEffect]:
    verbalizer = RuleVerbalizer.from_model(model)
    tests = [test for rule in model.rules_ for test in rule.body if isinstance(test, Test)]
    for name in dict.fromkeys(test.attribute for test in tests):
        column_tests = [test for test in tests if test.attribute == name]
        attribute = verbalizer.attributes.get(name) or _infer_attribute(column_tests)
        rules_by_condition: dict[str, list[ScoreRule]] = {"": []}
        for rule in model.rules_:
            column_body = tuple(test for test in rule.body if test in column_tests)
            others = [condition for condition in rule.body if condition not in column_body]
            if column_body and (not rule.slope or rule.slope in column_body):
                condition = verbalizer.format_body(others) if others else ""
                rules_by_condition.setdefault(condition, []).append(replace(rule, body=column_body))
        if any(rules_by_condition.values()):
            yield _compute_effect(attribute, rules_by_condition)


def _infer_attribute(tests: Sequence[Test]) -> Attribute:
    """Return the type that `tests` imply for a derived attribute that is not declared."""
    is_number = any(not isinstance(value, str) for test in tests for value in test.values)
    text_type = DATE if any(map(_is_range_test, tests)) else CATEGORY
    return Attribute(tests[0].attribute, NUMBER if is_number else text_type)


def _is_range_test(test: Test) -> bool:
    return bool(test.values) and test.op not in ("=", "!=", "in")


def _compute_effect(
    attribute: Attribute, rules_by_condition: dict[str, list[ScoreRule]]
) -> ColumnEffect:
    rules = [*group for group in rules_by_condition.values()]
    tests = [test for rule in rules for test in rule.body if isinstance(test, Test)]
    attribute, codes = DomainPartition([attribute], [tests]).columns[0]
    bounds = sorted({attribute.encode(value) for test in tests for value in test.values})
    if is_curve := any(map(_is_range_test, tests)):
        padding = RANGE_PADDING * (bounds[-1] - bounds[0]) or _choose_padding(attribute, bounds[0])
        grid = np.linspace(bounds[0] - padding, bounds[-1] + padding, CURVE_SAMPLE_COUNT)
        neighbours = np.nextafter(bounds, [[-np.inf], [np.inf]]).ravel()
        codes = np.array([np.nan, *sorted([*grid, *bounds, *neighbours])])
    table = Table((attribute,), codes[:, None])
    points = np.array(
        [
            sum(iter_rule_points(group, table), np.zeros(len(codes), np.int64))
            for group in rules_by_condition.values()
        ]
    )
    points[1:] += points[0]
    return ColumnEffect(attribute, codes, bounds, list(rules_by_condition), points, is_curve)


def _choose_padding(attribute: Attribute, bound: float) -> float:
    """Return the width to plot on each side of the only bound of `attribute`."""
    return 30 * SECONDS_PER_DAY if attribute.kind == DATE else abs(bound) / 2 or 1
