"""The last stage of fitting: exact thresholds and coefficients, from all rows and their values."""

from dataclasses import replace

import numpy as np

from symml.data.table import Table
from symml.learners.scorecard.layout import Cut, DraftRule, Match, Part, Ramp
from symml.learners.scorecard.losses import Fit, Loss
from symml.logic.schema import DATE
from symml.models.rule_matching import evaluate_test
from symml.models.score_rules import RULE_STEPS
from symml.parallel import map_in_threads
from symml.preparation.thresholds import find_roundest_number

THRESHOLD_TOLERANCE = 1.0  # the deviance that a rounder threshold may cost
SELECTION_SHRINKAGE = 0.75  # the fraction of a rule's cost that is assumed to be chance gain
MIN_GAIN_FRACTION = 0.25  # of its cost; a rule that gains less on exact values is removed


class RuleRefiner:
    """Fits draft rules to `table`. Row `i + 1` of `design` holds the values of `rules[i]`."""

    def __init__(self, table: Table, loss: Loss, rules: list[DraftRule], mean_score: float) -> None:
        self.table = table
        self.loss = loss
        self.rules = list(rules)
        columns = {part.column for rule in rules for part in rule.parts}
        step_count = RULE_STEPS * len(rules) * len(table)
        self.columns = dict(
            map_in_threads(
                lambda j: (j, np.ascontiguousarray(table.values[:, j])), columns, step_count
            )
        )
        self.design = np.ones((len(rules) + 1, len(table)), np.float32)
        map_in_threads(self._update_design, range(len(rules)), step_count)
        start = np.array([0, *(rule.coefficient for rule in rules)])
        start[0] = mean_score - start @ (self.design @ loss.weights) / loss.weights.sum()
        self.fit: Fit = loss.fit(self.design, start)

    def refine(self) -> tuple[float, list[DraftRule]]:
        """Return the intercept and the rules, with their final thresholds and coefficients."""
        scores = self.fit.coefficients.astype(np.float32) @ self.design
        for index, rule in enumerate(self.rules):
            for position, part in enumerate(rule.parts):
                if isinstance(part, Cut) or (isinstance(part, Ramp) and len(rule.parts) > 1):
                    self._fit_cut(index, position, part, scores)
        self.fit = self.loss.fit(self.design, self.fit.coefficients)
        self._remove_weak_rules()
        intercept, *coefficients = self.fit.coefficients.tolist()
        pairs = zip(self.rules, coefficients, strict=True)
        return intercept, [replace(rule, coefficient=coefficient) for rule, coefficient in pairs]

    def _update_design(self, index: int) -> None:
        self.design[index + 1] = self._evaluate_parts(self.rules[index].parts)

    def _evaluate_parts(
        self, parts: tuple[Part, ...], rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray | float:
        product: np.ndarray | float = 1.0
        for part in parts:
            values = self.columns[part.column][rows]
            if isinstance(part, Match):
                product *= evaluate_test(part.test, self.table.attributes[part.column], values)
            elif isinstance(part, Cut):
                product *= values > part.threshold if part.is_above else values <= part.threshold
            else:
                fractions = (values.clip(part.low, part.high) - part.low) / (part.high - part.low)
                product *= np.where(np.isnan(values), 0, fractions + part.start)
        return product

    def _fit_cut(self, index: int, position: int, part: Cut | Ramp, scores: np.ndarray) -> None:
        """Replace `part` by a cut at a round number near the best one, and update `scores`.

        A ramp stays if it fits better. Bins can hide a sharp threshold, which then looks like one.
        """
        values, rule = self.columns[part.column], self.rules[index]
        rows = np.flatnonzero((values >= part.low) & (values <= part.high))
        rows = rows[values[rows].argsort()]
        if not len(rows) or values[rows[0]] == values[rows[-1]]:
            return
        is_above = part.is_above if isinstance(part, Cut) else part.start == 0
        sign = 1 if isinstance(part, Cut) or is_above else -1
        coefficient, design_row = self.fit.coefficients[index + 1], self.design[index + 1]
        others = self._evaluate_parts(rule.parts[:position] + rule.parts[position + 1 :], rows)
        base_scores = scores[rows] - coefficient * design_row[rows]
        left, right = (
            self.loss.compute_row_deviances(
                base_scores + sign * coefficient * others * holds, rows, self.fit
            )
            for holds in (not is_above, is_above)
        )
        deviances = np.cumsum(left - right) + right.sum()
        present_deviance = self.loss.compute_row_deviances(scores[rows], rows, self.fit).sum()
        if (
            isinstance(part, Ramp)
            and deviances[:-1][np.diff(values[rows]) > 0].min() > present_deviance
        ):
            return
        is_date = self.table.attributes[part.column].kind == DATE
        threshold = _choose_threshold(values[rows], deviances, is_date)
        cut = Cut(part.column, is_above, part.low, part.high, threshold)
        parts = (*rule.parts[:position], cut, *rule.parts[position + 1 :])
        self.rules[index] = DraftRule(parts, sign * rule.coefficient, rule.cost)
        self.fit.coefficients[index + 1] *= sign
        self._update_design(index)
        scores[rows] = base_scores + sign * coefficient * design_row[rows]

    def _remove_weak_rules(self) -> None:
        """Shrink each coefficient by its share of chance, and remove the rules that fail.

        Selection inflates the coefficients that barely paid their cost, which spoils calibration.
        A rule fails if it gains too little, or if its sign changes, which would spoil its shape.
        """
        while self.rules:
            coefficients = self.fit.coefficients
            variances = np.linalg.inv(self.fit.precision).diagonal()
            costs = np.array([0, *(rule.cost for rule in self.rules)])
            squares = np.maximum(coefficients**2, np.maximum(costs, 1) * variances)
            shrunk_fit = self.loss.fit(
                self.design, coefficients, SELECTION_SHRINKAGE * costs / squares
            )
            merits = (coefficients**2 / variances - MIN_GAIN_FRACTION * costs)[1:]
            signs = np.sign([rule.coefficient for rule in self.rules])
            merits[signs * shrunk_fit.coefficients[1:] <= 0] = -np.inf
            if merits.min() >= 0:
                self.fit = shrunk_fit
                return
            index = int(merits.argmin())
            del self.rules[index]
            self.design = np.delete(self.design, index + 1, axis=0)
            self.fit = self.loss.fit(self.design, np.delete(coefficients, index + 1))


def _choose_threshold(sorted_values: np.ndarray, deviances: np.ndarray, is_date: bool) -> float:
    """Return a round threshold near the best one. `deviances[i]` is for a cut after row `i`."""
    last_rows = np.flatnonzero(sorted_values[1:] != sorted_values[:-1])
    deviances = deviances[last_rows]
    best = int(deviances.argmin())
    excluded = np.flatnonzero(deviances > deviances[best] + THRESHOLD_TOLERANCE)
    first = excluded[excluded < best].max(initial=-1) + 1
    last = excluded[excluded > best].min(initial=len(deviances)) - 1
    low, high = sorted_values[[last_rows[first], last_rows[last] + 1]].tolist()
    below, above = sorted_values[last_rows[best] :][:2].tolist()
    midpoint = below / 2 + above / 2
    return find_roundest_number(low, high, midpoint if midpoint < above else below, is_date)
