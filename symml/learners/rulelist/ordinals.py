"""Ordinal columns are searched as numbers, and the thresholds are converted back to levels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from symml.data.table import Table
from symml.logic.classifiers import Test
from symml.logic.ordinals import build_comparison, convert_to_comparisons
from symml.logic.schema import NUMBER, Attribute


def convert_ordinals_to_numbers(table: Table) -> Table:
    """Return the table with each ordinal column declared as a number, which is its code."""
    attributes = (
        replace(attribute, kind=NUMBER, categories=()) if attribute.is_ordinal else attribute
        for attribute in table.attributes
    )
    return Table(tuple(attributes), table.values)


def restore_levels(body: Sequence[Test], attributes: Sequence[Attribute]) -> list[Test]:
    """Return the body with each threshold on an ordinal's codes as a comparison with a level."""
    ordinals = {attribute.name: attribute for attribute in attributes if attribute.is_ordinal}
    restored_tests: list[Test] = []
    for name, group in groupby(body, lambda test: test.attribute):
        tests = list(group)
        restored_tests += _restore_bounds(tests, ordinals[name]) if name in ordinals else tests
    return restored_tests


def _restore_bounds(tests: list[Test], attribute: Attribute) -> list[Test]:
    """Convert the tests of one attribute. Two bounds around a single level become `=`."""
    bounds = [_restore_bound(test, attribute) for test in tests]
    if len(bounds) == 2 and all(bound.comparison and not bound.negated for bound in bounds):
        common_levels = tuple(level for level in bounds[0].values if level in bounds[1].values)
        if len(common_levels) == 1:
            return convert_to_comparisons(Test(attribute.name, "=", common_levels), attribute)
    return bounds


def _restore_bound(test: Test, attribute: Attribute) -> Test:
    if test.op == "missing":
        return test
    operator, level_index = (
        ("<=", int(test.values[0])) if test.op == "<=" else (">=", int(test.values[0]) + 1)
    )
    return build_comparison(attribute, operator, attribute.levels[level_index], test.negated)
