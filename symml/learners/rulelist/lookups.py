"""Rule lists converted from a decision tree, for lookup tables that local search cannot learn.

In a lookup table, each rule corrects too few rows to offset its cost until most of the other rules
are present. A decision tree finds them all at once, so its leaves form a second candidate list.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np

from symml.data.table import Table
from symml.data.targets import Target
from symml.learners.rulelist.constraints import RuleConstraints
from symml.learners.rulelist.kernels import compute_cost
from symml.learners.rulelist.postprocessing import DraftRule, postprocess_rules
from symml.learners.rulelist.search import Penalties
from symml.logic.classifiers import Rule, Test
from symml.logic.schema import CATEGORY, Attribute
from symml.models.rule_matching import RowFilter, evaluate_test, find_first_match
from symml.models.tree import LEAF
from symml.preparation.encoding import is_identifier_column
from symml.progress import suppress_notes_and_progress
lazy from symml.learners.tree.learner import DecisionTree

# Local search does not reliably separate more values than these, so a tree is tried as well.
MAX_SEARCHED_CATEGORIES = 50  # categories of one column
MAX_SEARCHED_CLASSES = 10

type DraftRuleList = tuple[list[DraftRule], int]
"""Rules, and the code of the default class."""


def has_high_cardinality(table: Table, y: np.ndarray) -> bool:
    """Test whether the target or a column has more values than local search reliably separates."""
    return y.max() >= MAX_SEARCHED_CLASSES or any(
        len(attribute.categories) > MAX_SEARCHED_CATEGORIES
        and not is_identifier_column(table, index)
        for index, attribute in enumerate(table.attributes)
    )


def choose_lower_cost_list(
    searched_list: DraftRuleList,
    table: Table,
    y: np.ndarray,
    weights: np.ndarray,
    penalties: Penalties,
    size_limits: tuple[int, int],
    constraints: RuleConstraints,
) -> DraftRuleList:
    """Return `searched_list`, or the list converted from a tree if its cost is lower."""
    error_weight, condition_count = _measure_list(searched_list, table, y, weights)
    cost = compute_cost(error_weight, condition_count, *penalties)[0]
    rules, default_class = _convert_tree(
        table, y, weights, penalties, size_limits, cost, constraints
    )
    rules = constraints.filter_rules(rules, table, y)
    tree_error_weight, tree_condition_count = _measure_list(
        (rules, default_class), table, y, weights
    )
    if compute_cost(tree_error_weight, tree_condition_count, *penalties)[0] >= cost:
        return searched_list
    may_narrow = not constraints.min_support
    return postprocess_rules(rules, default_class, table, y, weights, may_narrow), default_class


def _measure_list(
    draft_list: DraftRuleList, table: Table, y: np.ndarray, weights: np.ndarray
) -> tuple[float, int]:
    """Return the weight of the list's errors, and its number of conditions."""
    draft_rules, default_class = draft_list
    rules = [Rule("", tuple(tests), label) for tests, label in [*draft_rules, ([], default_class)]]
    predictions = np.array([rule.label for rule in rules])[find_first_match(rules, table)]
    condition_count = sum(_count_conditions(tests) for tests, _ in draft_rules)
    return float(weights @ (predictions != y)), condition_count


def _count_conditions(tests: Sequence[Test]) -> int:
    return sum(max(len(test.values), 1) for test in tests)


def _convert_tree(
    table: Table,
    y: np.ndarray,
    weights: np.ndarray,
    penalties: Penalties,
    size_limits: tuple[int, int],
    cost_limit: float,
    constraints: RuleConstraints,
) -> DraftRuleList:
    """Fit a tree, and return a rule for each leaf whose gain exceeds the cost of its conditions.

    The list stays within `size_limits`. It is empty if its cost must reach `cost_limit`.
    """
    with suppress_notes_and_progress():
        encoded_target = Target(Attribute("code", CATEGORY), y)
        tree = DecisionTree(min_samples_leaf=1).fit(table, encoded_target, weights)
    default_class = constraints.choose_default_class(y, weights)
    is_leaf = tree.tree_.node_type == LEAF
    counts = tree.counts_[is_leaf]
    labels = tree.classes_[tree.labels_[is_leaf]]
    error_weight = float(counts.sum() - counts.max(axis=1).sum())
    condition_cost = penalties.complexity_penalty * (1 + penalties.noise_factor * error_weight)
    leaf_gains = counts.max(axis=1)[labels != default_class]
    rule_count = min(int((leaf_gains > condition_cost).sum()), *size_limits)
    # Leaves whose gain is too low get no rule, so their rows become errors.
    min_error_weight = error_weight + leaf_gains[leaf_gains <= condition_cost].sum()
    if compute_cost(min_error_weight, rule_count, *penalties)[0] >= cost_limit:
        return [], default_class
    matcher, remaining_rows = RowFilter(table), np.flatnonzero(weights)
    rules: list[DraftRule] = []
    remaining_rule_count, remaining_condition_count = size_limits
    for leaf in tree.rules_:
        label = int(leaf.label)
        if label == default_class or not remaining_rule_count:
            continue
        body = cast("Sequence[Test]", leaf.body)
        covered_rows = matcher.apply_tests(body, remaining_rows)
        gain = weights[covered_rows] @ (
            (y[covered_rows] == label) * 1.0 - (y[covered_rows] == default_class)
        )
        if body and gain <= condition_cost:
            continue
        tests = _simplify_body(body, matcher, remaining_rows, covered_rows)
        if not all(map(constraints.is_allowed, tests)):
            continue
        condition_count = _count_conditions(tests)
        if condition_count <= remaining_condition_count and gain > condition_cost * condition_count:
            rules.append((tests, label))
            remaining_rows = np.setdiff1d(remaining_rows, covered_rows, assume_unique=True)
            remaining_rule_count -= 1
            remaining_condition_count -= condition_count
        used_condition_count = size_limits[1] - remaining_condition_count
        if compute_cost(min_error_weight, used_condition_count, *penalties)[0] >= cost_limit:
            return [], default_class
    return rules, default_class


def _simplify_body(
    body: Sequence[Test], matcher: RowFilter, rows: np.ndarray, covered_rows: np.ndarray
) -> list[Test]:
    """Return shorter tests that, like `body`, select `covered_rows` from `rows`."""
    tests = [_invert_exclusion(test, matcher, covered_rows) for test in body]
    failures = {}
    for test in tests:
        attribute, codes = matcher.columns[test.attribute]
        failures[test] = ~evaluate_test(test, attribute, codes[rows])
    failure_counts = np.sum([*failures.values()], axis=0)
    for test in sorted(failures, key=lambda test: -len(test.values)):
        if len(failures) > 1 and not (failures[test] & (failure_counts == 1)).any():
            failure_counts -= failures.pop(test)
    return list(failures)


def _invert_exclusion(test: Test, matcher: RowFilter, covered_rows: np.ndarray) -> Test:
    """Return `test` as membership in the categories of `covered_rows`, if that is no longer."""
    attribute, codes = matcher.columns[test.attribute]
    if test.op not in ("=", "in"):
        return test
    present_codes = np.unique(codes[covered_rows])
    if np.isnan(present_codes).any() or not 0 < len(present_codes) <= len(test.values):
        return test
    values = tuple(sorted(map(attribute.decode, present_codes.tolist()), key=str))
    return Test(test.attribute, "in" if len(values) > 1 else "=", values)
