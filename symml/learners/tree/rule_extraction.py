"""A tree's rules, pruned into a short list as C4.5rules does (Quinlan, 1993, chapter 5)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import cast

import numpy as np

from symml.data.table import Table
from symml.data.targets import Target
from symml.errors import ModelError
from symml.learners.rules import ListLearner
from symml.learners.tree.learner import DecisionTree
from symml.learners.tree.pruning import estimate_pessimistic_errors
from symml.logic.classifiers import Test
from symml.models.labels import to_constant
from symml.models.rule_matching import RowFilter, evaluate_test
from symml.progress import suppress_notes_and_progress, track_progress

ERRORS_PER_CONDITION = 0.5  # a rule is kept if it removes more errors than this per condition
TIE_BREAK_WEIGHT = 1e-9  # of a covered row, so that a tie for the default goes to the majority
TEST_CACHE_SIZE = 64  # enough for the tests that consecutive paths have in common

type ExtractedRule = tuple[tuple[Test, ...], int]


@dataclass(eq=False, repr=False)
class TreeRules(ListLearner):
    """A rule list made by pruning the paths of a decision tree, after C4.5rules.

    Redundant tests are removed from each path, and then redundant rules. C4.5rules selects each
    class's rules by description length. Here the rules are sorted by estimated error rate, and a
    rule is retained if it removes more than 0.5 errors per condition.

    Parameters
    ----------
    estimator : DecisionTree or None, default=None
        The tree to clone and fit. None means `DecisionTree()`.

    Attributes
    ----------
    rules_ : sequence of Rule
        The rules in order, ending with `otherwise`.
    classes_ : ndarray
        The class labels.

    Examples
    --------
    >>> rows = [{"x": x} for x in (40, 48, 60, 72, 80)]
    >>> model = TreeRules().fit(rows, ["no", "no", "yes", "yes", "yes"])
    >>> model.predict([{"x": 45}]).tolist()
    ['no']
    """

    estimator: DecisionTree | None = None

    def _fit(self, table: Table, y: np.ndarray, weights: np.ndarray) -> None:
        if not isinstance(self.estimator, DecisionTree | None):
            raise ModelError("tree_rules simplifies a tree", fix="give it tree(...), or nothing")
        labels = Target(self.target_, self.classes_[y])
        with suppress_notes_and_progress():
            tree = (self.estimator or DecisionTree()).clone().fit(table, labels, weights)
        balanced_weights = tree._apply_class_weight(y, weights)
        matcher = RowFilter(table)
        find_failing_rows = lru_cache(TEST_CACHE_SIZE)(
            lambda test: ~evaluate_test(test, *matcher.columns[test.attribute])
        )
        error_rates: dict[ExtractedRule, float] = {}
        class_constants = [to_constant(label) for label in self.classes_]
        for rule in track_progress(
            [rule for rule in tree.rules_ if rule.body], "simplifying rules"
        ):
            label = class_constants.index(rule.label)
            path = cast("tuple[Test, ...]", rule.body)
            body, error_rate = _generalize_rule(
                path, find_failing_rows, y != label, balanced_weights, tree.confidence
            )
            error_rates[body, label] = error_rate
        rules = sorted(error_rates, key=error_rates.__getitem__)
        self._adopt(*_select_rules(rules, matcher, y, balanced_weights), table, y, weights)


def _generalize_rule(
    path: tuple[Test, ...],
    find_failing_rows: Callable[[Test], np.ndarray],
    is_other_class: np.ndarray,
    weights: np.ndarray,
    confidence: float,
) -> tuple[tuple[Test, ...], float]:
    """Remove tests while the pessimistic error rate does not rise. Return the body and its rate."""
    body, failure_masks = list(path), list(map(find_failing_rows, path))
    failure_counts = np.sum(failure_masks, axis=0, dtype=np.int16)
    while True:
        near_miss_rows = np.flatnonzero(failure_counts <= 1)
        is_covered = failure_counts[near_miss_rows] == 0
        near_miss_weights = weights[near_miss_rows]
        # One mask for each test removed, and a last one for the unchanged body.
        coverage_masks = np.array(
            [
                *(failure_mask[near_miss_rows] | is_covered for failure_mask in failure_masks),
                is_covered,
            ]
        )
        covered_weights = np.maximum(coverage_masks @ near_miss_weights, 1e-9)
        error_rates = (
            estimate_pessimistic_errors(
                covered_weights,
                coverage_masks @ (near_miss_weights * is_other_class[near_miss_rows]),
                confidence,
            )
            / covered_weights
        )
        dropped_index = int(error_rates.argmin())
        if dropped_index == len(body) or len(body) == 1:
            return tuple(body), float(error_rates[-1])
        del body[dropped_index]
        failure_counts -= failure_masks.pop(dropped_index)


def _select_rules(
    rules: list[ExtractedRule], matcher: RowFilter, y: np.ndarray, weights: np.ndarray
) -> tuple[list[ExtractedRule], int]:
    """Return the rules that remove enough errors, and the majority class of the uncovered rows."""
    covered_rows = {rule: matcher.apply_tests(rule[0], np.arange(len(y))) for rule in rules}
    while True:
        rule_indices = np.full(len(y), len(rules))
        for k in reversed(range(len(rules))):
            rule_indices[covered_rows[rules[k]]] = k
        uncovered_counts = np.bincount(
            y, weights * ((rule_indices == len(rules)) + TIE_BREAK_WEIGHT)
        )
        fallback_predictions = np.full(len(y), uncovered_counts.argmax())
        selected_rules = []
        for k, (body, label) in reversed(list(enumerate(rules))):
            rows = covered_rows[body, label]
            decided_rows = rows[rule_indices[rows] == k]
            error_reduction = weights[decided_rows] @ (
                (y[decided_rows] == label).astype(int)
                - (y[decided_rows] == fallback_predictions[decided_rows])
            )
            if error_reduction > ERRORS_PER_CONDITION * len(body):
                fallback_predictions[rows] = label
                selected_rules.append((body, label))
        if len(selected_rules) == len(rules):
            return rules, int(uncovered_counts.argmax())
        rules = selected_rules[::-1]
