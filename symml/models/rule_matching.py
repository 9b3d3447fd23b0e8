"""Vectorized evaluation of an ordered rule list on a table."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from symml.data.table import Table
from symml.errors import ModelError
from symml.logic.classifiers import Rule, Test
from symml.logic.operators import COMPARISONS
from symml.logic.schema import Attribute, format_category

MAX_VALUES_FOR_LOOKUP = 8  # above this, one scan of the categories is faster than a lookup each


type Codes = float | np.ndarray


class CodeTest(NamedTuple):
    """A test that holds where `compare(codes, operand)` differs from `is_negated`."""

    compare: Callable[[Codes, Any], Any]
    operand: float | frozenset[float]
    is_negated: bool


def encode_test(test: Test, attribute: Attribute) -> CodeTest:
    """Return `test` as a function of codes. NaN fails every comparison that is not negated."""
    test_codes = encode_test_values(test, attribute)
    if test.op == "missing":
        return CodeTest(_is_missing, np.nan, test.negated)
    if test.op in COMPARISONS:
        return CodeTest(COMPARISONS[test.op], test_codes[0], test.negated)
    if len(test_codes) == 1:
        compare = _is_different if test.op == "!=" else operator.eq
        return CodeTest(compare, test_codes[0], test.negated)
    return CodeTest(_is_member, frozenset(test_codes), test.negated)


def _is_missing(codes: Codes, _: float) -> Codes:
    return codes != codes


def _is_different(codes: Codes, code: float) -> Codes:
    return (codes != code) & (codes == codes)


def _is_member(codes: Codes, members: frozenset[float]) -> Codes:
    return codes in members if isinstance(codes, float) else np.isin(codes, list(members))


def evaluate_test(test: Test, attribute: Attribute, codes: np.ndarray) -> np.ndarray:
    """Return a mask of the `codes` that pass `test`."""
    compare, operand, is_negated = encode_test(test, attribute)
    result = compare(codes, operand)
    return ~result if is_negated else result


def encode_test_values(test: Test, attribute: Attribute) -> list[float]:
    """Return the codes of `test.values`, which must match the type of `attribute`."""
    if len(test.values) > MAX_VALUES_FOR_LOOKUP and not attribute.is_ordered:
        tested_categories = set(map(format_category, test.values))
        return [
            code
            for code, category in enumerate(attribute.categories)
            if category in tested_categories
        ]
    if test.op in COMPARISONS and not attribute.is_ordered:
        cause = f"`{test}` does not suit {attribute.column}, whose categories have no order"
        raise ModelError(cause, test.span, "test it with = or `in`")
    return [attribute.encode(value) for value in test.values]


class RowFilter:
    """Applies tests to the rows of one table."""

    def __init__(self, table: Table) -> None:
        self.row_count = len(table)
        self.columns = {
            attribute.name: (attribute, table.values[:, j])
            for j, attribute in enumerate(table.attributes)
        }

    def apply_test(self, test: Test, rows: np.ndarray) -> np.ndarray:
        """Return the `rows` that pass `test`. The indices must be sorted and distinct."""
        attribute, codes = self.columns[test.attribute]
        if not len(rows):
            return rows
        passed = evaluate_test(
            test, attribute, codes if len(rows) == self.row_count else codes[rows]
        )
        return rows.compress(passed)

    def apply_tests(self, tests: Iterable[Test], rows: np.ndarray) -> np.ndarray:
        """Return the `rows` that pass all `tests`."""
        for test in tests:
            rows = self.apply_test(test, rows)
        return rows


def iter_rule_matches(
    rules: Sequence[Rule], table: Table, is_pending: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Yield the rows that match each rule. The caller may clear `is_pending` rows to skip them.

    Adjacent rules share the evaluation of their common prefix of tests, so the rules of a tree
    cost about as much as the tree.
    """
    row_filter = RowFilter(table)
    path: tuple[Test, ...] = ()
    rows_by_depth = [np.arange(len(table))]  # entry d passed the first d tests of `path`
    for rule_index, rule in enumerate(rules):
        tests = cast("tuple[Test, ...]", rule.body)
        prefix_length = count_common_prefix(path, tests)
        del rows_by_depth[prefix_length + 1 :]
        if rule_index and is_pending is not None:
            rows_by_depth[-1] = rows_by_depth[-1].compress(is_pending[rows_by_depth[-1]])
        for test in tests[prefix_length:]:
            rows_by_depth.append(row_filter.apply_test(test, rows_by_depth[-1]))
        path = tests
        yield rows_by_depth[-1]


def find_first_match(rules: Sequence[Rule], table: Table) -> np.ndarray:
    """Return the index of the first rule that matches each row. The last rule always matches."""
    rule_indices = np.full(len(table), len(rules) - 1)
    is_pending = np.ones(len(table), bool)
    for rule_index, rows in enumerate(iter_rule_matches(rules[:-1], table, is_pending)):
        rule_indices[rows], is_pending[rows] = rule_index, False
    return rule_indices


def count_common_prefix(first: Sequence[Test], second: Sequence[Test]) -> int:
    """Return the number of leading tests that `first` and `second` share."""
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
