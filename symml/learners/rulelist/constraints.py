"""Requirements on each rule of a list: its class, precision, support and form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symml.data.table import Table
from symml.learners.rulelist.candidates import FRACTIONAL_ROW_WEIGHT
from symml.learners.rulelist.postprocessing import DraftRule
from symml.logic.classifiers import Test
from symml.models.rule_matching import RowFilter

MAX_BREAK_EVEN_PRECISION = 0.99  # at 1, a correct row would have no weight
TOLERANCE = 1e-9  # of comparisons between sums of weights


@dataclass(frozen=True, eq=False)
class RuleConstraints:
    """What every learned rule must satisfy on the training rows that it decides.

    Precision and support are measured with `weights`, to which no class weight has been applied.
    If `rule_class` is set, every rule predicts it, and `otherwise` predicts `default_class`.
    """

    weights: np.ndarray
    rule_class: int | None = None
    default_class: int | None = None
    min_precision: float = 0.0
    min_support: float = 0.0
    allows_negation: bool = True

    @property
    def sampling_resolution(self) -> float:
        """The weight of a sampled row. A high `min_precision` lowers the weights of its class."""
        if self.rule_class is None:
            return FRACTIONAL_ROW_WEIGHT
        return min(FRACTIONAL_ROW_WEIGHT, 1 - min(self.min_precision, MAX_BREAK_EVEN_PRECISION))

    def choose_default_class(self, y: np.ndarray, search_weights: np.ndarray) -> int:
        """Return `default_class` or, if that is None, the class with the most weight."""
        if self.default_class is None:
            return int(np.bincount(y, search_weights).argmax())
        return self.default_class

    def is_allowed(self, test: Test) -> bool:
        return self.allows_negation or not (test.negated or test.op == "!=")

    def compute_precision_weights(
        self, y: np.ndarray, search_weights: np.ndarray, has_class_weight: bool
    ) -> np.ndarray:
        """Return weights under which a rule lowers the error only if it exceeds `min_precision`.

        A rule must also exceed the class's own rate, and any precision that class weights imply.
        """
        is_rule_class = y == self.rule_class
        totals = np.bincount(is_rule_class, self.weights, 2)
        if not self.min_precision or not totals.all():
            return search_weights
        factors = np.bincount(is_rule_class, search_weights, 2) / totals
        lower_bound = factors[0] / factors.sum() if has_class_weight else totals[1] / totals.sum()
        break_even = min(max(self.min_precision, lower_bound), MAX_BREAK_EVEN_PRECISION)
        weights = self.weights * np.where(is_rule_class, 1 - break_even, break_even)
        return weights * (totals.sum() / weights.sum())

    def compute_row_supports(self, y: np.ndarray, sampled_y: np.ndarray) -> tuple[float, float]:
        """Return the least support of a sampled row of a rule's class, and of another class."""
        sample_counts = np.bincount(sampled_y, minlength=y.max() + 1)
        is_sampled = sample_counts > 0
        supports = np.bincount(y, self.weights) / np.maximum(sample_counts, 1)
        if self.rule_class is None:
            return (float(supports[is_sampled].min()),) * 2
        return float(supports[self.rule_class]), float(supports[self.default_class])

    def filter_rules(
        self, rules: Sequence[DraftRule], table: Table, y: np.ndarray
    ) -> list[DraftRule]:
        """Return the rules that reach `min_precision` and `min_support` after the others go."""
        if not (self.min_precision or self.min_support):
            return list(rules)
        matcher, remaining_rows = RowFilter(table), np.flatnonzero(self.weights)
        valid_rules = []
        for tests, label in rules:
            rows = matcher.apply_tests(tests, remaining_rows)
            support = self.weights[rows].sum()
            correct_weight = self.weights[rows] @ (y[rows] == label) + TOLERANCE
            is_supported = support and support + TOLERANCE >= self.min_support
            if is_supported and correct_weight >= self.min_precision * support:
                remaining_rows = np.setdiff1d(remaining_rows, rows, assume_unique=True)
                valid_rules.append((tests, label))
        return valid_rules
