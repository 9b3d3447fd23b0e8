"""Conversion of a tree's paths to tests that match exactly the rows that take each path."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from symml.logic.classifiers import Condition, Rule, Test
from symml.logic.ordinals import convert_to_comparisons
from symml.logic.schema import Attribute
from symml.models.tree import LEAF, MISSING_SPLIT, THRESHOLD, Tree


@dataclass(frozen=True, slots=True)
class PathRule(Rule):
    """The rule for a leaf. `body` omits implied tests; `conditions` is the full path."""

    path: tuple[Test, ...] = field(default=(), compare=False, repr=False)

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return self.path

    def __str__(self) -> str:
        return str(self.to_rule())

    def to_rule(self) -> Rule:
        return Rule(self.name, self.body, self.label, self.counts)


def build_branch_tests(tree: Tree, node: int, attributes: Sequence[Attribute]) -> list[Test]:
    """Build one test per branch. The default branch negates the others, so missing values pass."""
    attribute = attributes[tree.column[node]]
    default_branch = int(tree.default_branch[node])
    if tree.node_type[node] == MISSING_SPLIT:
        return [Test(attribute.name, "missing", negated=negated) for negated in (True, False)]
    if tree.node_type[node] == THRESHOLD:
        threshold = (attribute.decode(tree.threshold[node]),)
        tests = [Test(attribute.name, op, threshold) for op in ("<=", ">")]
        tests[default_branch] = replace(tests[1 - default_branch], negated=True)
        return tests
    groups: list[list[str]] = [[] for _ in tree.get_children(node)]
    for category, branch in zip(
        attribute.categories, tree.get_category_branches(node).tolist(), strict=True
    ):
        if branch not in (-1, default_branch):
            groups[branch].append(category)
            groups[default_branch].append(category)
    tests = [
        _build_membership_test(attribute.name, group, branch == default_branch)
        for branch, group in enumerate(groups)
    ]
    # An ordinal is split at a single level, so each test converts to one comparison.
    return _convert_ordinal_tests(tests, attribute)


def iter_paths(
    tree: Tree, attributes: Sequence[Attribute]
) -> Iterator[tuple[int, tuple[Test, ...], tuple[Test, ...]]]:
    """Yield each node depth first, with the tests on its path and their shortest equivalent.

    A node is skipped if its tests conflict, so that only fractional training rows reached it.
    """
    stack: list[tuple[int, tuple[Test, ...], tuple[Test, ...]]] = [(0, (), ())]
    while stack:
        node, path, body = stack.pop()
        tests = [] if tree.node_type[node] == LEAF else build_branch_tests(tree, node, attributes)
        branches = zip(tree.get_children(node) if tests else (), tests, strict=True)
        children = [
            (child, (*path, test), merged)
            for child, test in branches
            if (merged := _add_test(body, test, attributes[tree.column[node]]))
        ]
        if len(children) == 1:  # the path already implies the outcome of this split
            stack.append((children[0][0], path, body))
        else:
            yield node, path, body
            stack += reversed(children)


def _add_test(body: tuple[Test, ...], new_test: Test, attribute: Attribute) -> tuple[Test, ...]:
    """Return `body` with `new_test` merged into the tests on `attribute`, or () on a conflict."""
    indices = [i for i, test in enumerate(body) if test.attribute == new_test.attribute]
    if not indices:
        return (*body, new_test)
    merged = _convert_ordinal_tests(
        _merge_tests([*body[indices[0] : indices[-1] + 1], new_test]), attribute
    )
    return (*body[: indices[0]], *merged, *body[indices[-1] + 1 :]) if merged else ()


def _convert_ordinal_tests(tests: list[Test], attribute: Attribute) -> list[Test]:
    if not attribute.is_ordinal:
        return tests
    return [*convert_to_comparisons(test, attribute) for test in tests]


def _merge_tests(tests: list[Test]) -> list[Test]:
    name, missing_test = tests[0].attribute, Test(tests[0].attribute, "missing")
    value_tests = [test for test in tests if test.op != "missing"]
    requires_value = any(test.negated == (test.op == "missing") for test in tests)
    if missing_test in tests:
        return [] if requires_value else [missing_test]
    if not value_tests:
        return tests[:1]
    if value_tests[0].op in ("<=", ">"):
        return _merge_bounds(value_tests, requires_value)
    excluded = dict.fromkeys(value for test in value_tests if test.negated for value in test.values)
    allowed = [set(test.values) for test in value_tests if not test.negated]
    if allowed:
        remaining = sorted(set.intersection(*allowed) - set(excluded), key=str)
        return [_build_membership_test(name, remaining, False)] if remaining else []
    exclusion_test = _build_membership_test(name, list(excluded), True)
    if requires_value:
        return [replace(missing_test, negated=True), exclusion_test]
    return [exclusion_test]


def _merge_bounds(tests: list[Test], requires_value: bool) -> list[Test]:
    """Return the tightest bound on each side, negated unless `requires_value` is true."""
    name, bounds = tests[0].attribute, []
    for op, opposite, tightest in ((">", "<=", max), ("<=", ">", min)):
        values = [test.values for test in tests if (test.op == op) != test.negated]
        if values:
            bounds.append(
                Test(name, op if requires_value else opposite, tightest(values), not requires_value)
            )
    return bounds


def _build_membership_test(name: str, values: Sequence[str | float], negated: bool) -> Test:
    return Test(name, "in" if len(values) > 1 else "=", tuple(values), negated)
