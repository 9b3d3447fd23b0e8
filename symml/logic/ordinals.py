"""Comparisons on ordinal attributes, such as `edu >= bachelor`.

Each is a set test of the levels that satisfy it, so engines and exports need no order, and a value
that is not a level fails every comparison. `Test.comparison` records how it is written.
"""

from dataclasses import replace

from symml.logic.classifiers import Condition, Test
from symml.logic.schema import Attribute, format_category


def build_comparison(attribute: Attribute, op: str, level: str, negated: bool = False) -> Test:
    """Return the test `attribute op level`, where `op` is one of `< <= > >=`.

    >>> edu = Attribute("edu", "category", ("school", "bachelor", "master"), level_count=3)
    >>> test = build_comparison(edu, ">=", "bachelor")
    >>> str(test), test.values
    ('edu >= bachelor', ('bachelor', 'master'))
    """
    levels = attribute.levels
    boundary = levels.index(level) + (op in ("<=", ">"))
    values = levels[:boundary] if op in ("<", "<=") else levels[boundary:]
    return Test(attribute.name, "in", values, negated, comparison=(op, level))


def convert_to_comparisons(test: Test, attribute: Attribute) -> list[Test]:
    """Return one or two comparisons whose conjunction equals a set test, or else the test."""
    levels, tested_levels = attribute.levels, set(map(format_category, test.values))
    if test.op not in ("=", "in") or not attribute.is_ordinal or not tested_levels < set(levels):
        return [test]
    passing_indices = [
        index for index, level in enumerate(levels) if (level in tested_levels) != test.negated
    ]
    min_index, max_index = passing_indices[0], passing_indices[-1]
    if max_index - min_index >= len(passing_indices):
        return [test]
    if test.negated:
        bounds = [("<=", min_index - 1), (">=", max_index + 1)]
    elif 0 < min_index == max_index < len(levels) - 1:
        return [replace(test, op="=")]
    else:
        bounds = []
        if min_index > 0:
            bounds.append((">=", min_index))
        if max_index < len(levels) - 1:
            bounds.append(("<=", max_index))
    return [
        build_comparison(attribute, op, levels[index], test.negated)
        for op, index in bounds
        if 0 <= index < len(levels)
    ]


def drop_stale_comparison(condition: Condition, attributes: dict[str, Attribute]) -> Condition:
    """Return a comparison as its set test, if it would mean another set under `attributes`.

    That happens to a rule that is pinned in a model whose column has a different order, or none.
    """
    if not (isinstance(condition, Test) and condition.comparison):
        return condition
    op, level = condition.comparison
    attribute = attributes.get(condition.attribute)
    if attribute and level in attribute.levels:
        is_current = build_comparison(attribute, op, level, condition.negated) == condition
        return condition if is_current else replace(condition, comparison=None)
    return replace(condition, comparison=None)
