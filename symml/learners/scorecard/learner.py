"""The `Scorecard` and `ScorecardRegressor` estimators."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
lazy from sklearn.utils import Tags

from symml.data.table import Table
from symml.errors import DataError, ModelError, Span
from symml.learners.base.supervised import (
    BaseClassifier,
    BaseRegressor,
    compute_class_factors,
    find_class_index,
)
from symml.learners.scorecard.base import AFFIRMATIVE_LABELS, BaseScorecard, ScoreScale
from symml.learners.scorecard.threshold import ThresholdTable
from symml.logic.classifiers import OTHERWISE, Rule
from symml.logic.program import Statement
from symml.logic.schema import Attribute, format_category
from symml.logic.scorecards import Odds, PointValue, Threshold
from symml.measures.rare_class import find_rare_class
from symml.models.block_model import BlockModel
from symml.models.classifier import Classifier
from symml.models.labels import to_constant

POINTS_TO_DOUBLE = 20
MIN_RECALL_AT_EVEN_ODDS = 0.2
POINTS_PER_DEVIATION = 100  # of a numeric target; up to ten times this, to make the unit round
MIN_RELATIVE_DEVIATION = 1e-7  # to a numeric target's mean, which keeps the points in range
MAX_TARGET_MAGNITUDE = 1e90  # and its inverse; within the bounds that a file sets on the unit


@dataclass(eq=False, repr=False)
class Scorecard(BaseScorecard, BaseClassifier):
    """A short sum of rules with integer points, which ranks the rows of two classes by risk.

    The score is the log odds of the positive class, at 20 points per doubling, and a threshold on
    it decides the class. By default that is even odds. If the positive class has under 20% of the
    rows, or even odds would find under 20% of it, it is the score with the best training F1.

    Parameters
    ----------
    max_conditions : int, default=30
        Maximum number of conditions in all rules. A slope or a set of categories is one.
    max_rule_length : int, default=3
        Maximum number of conditions in a rule, from 1 to 3. With 1, no rule combines columns.
    simplicity : float, default=1.0
        Multiplier of the cost of a condition. Lower values produce more rules, and 0 also
        disables the test against chance.
    monotonic : dict or None, default=None
        "increasing" or "decreasing" for each column in which the score must be monotonic.
    exclude : collection of str, default=()
        Columns to ignore.
    pinned : path or None, default=None
        A scorecard file whose rules, points and scale stay unchanged.
    pin : collection of str, default=()
        Names of the rules of `pinned` to use. Empty means all.
    knowledge : path, str or None, default=None
        A file or text of clauses whose predicates on a row may be used as conditions.
    positive_class : label or None, default=None
        The class that high scores indicate. By default it is a class with under 20% of the rows,
        or else one named like "yes" or 1, or else the smaller class.
    min_precision : float or None, default=None
        Use the lowest threshold that has this precision on the training rows.
    max_flagged : float or None, default=None
        Use the lowest threshold that flags at most this fraction of the training rows.
    costs : dict or None, default=None
        Use the threshold with the least expected cost, given the cost of misclassifying a row of
        each class. An unlisted class costs 1. The two other limits can raise this threshold.

    Attributes
    ----------
    rules_ : list of ScoreRule
        The rule `start`, and then the rules of each column together.
    outcome_ : Threshold
        The decision threshold, with the positive and the negative class.
    classes_ : ndarray of shape (2,)
        The class labels.
    model_ : ScorecardModel
        The knowledge base that `save` writes.

    Raises
    ------
    DataError
        From `fit`, if there are more than two classes.
    ModelError
        From `fit`, if `monotonic` names an unknown column, or no threshold has `min_precision`.

    Examples
    --------
    >>> late = [0] * 150 + [1] * 50
    >>> outcome = ["repaid"] * 145 + ["default"] * 30 + ["repaid"] * 25
    >>> print(Scorecard().fit({"late": late}, outcome))
    start at -93 [repaid: 170, default: 30].
    s1: if late = 1 then +92 [default: 25, repaid: 25].
    every 20 points double the odds of default.
    decide default if score >= -1 otherwise repaid.
    """

    positive_class: object = None
    min_precision: float | None = None
    max_flagged: float | None = None
    costs: Mapping[Any, float] | None = None

    def _fit(self, table: Table, y: np.ndarray, weights: np.ndarray) -> None:
        self._validate_numeric_parameter("min_precision", 0, 1, allow_none=True)
        self._validate_numeric_parameter("max_flagged", 0, 1, allow_none=True)
        if len(self.classes_) > 2:
            raise DataError(
                f"Only binary classification is supported. The target has {len(self.classes_)} "
                "classes, and a scorecard separates two",
                fix="use the learner rules, or reduce the target to one class against the rest",
            )
        self._load_prior_knowledge(table)
        class_totals = np.bincount(y, weights, len(self.classes_))
        positive_index = self._choose_positive_class(class_totals)
        labels = (
            to_constant(self.classes_[positive_index]),
            to_constant(self.classes_[positive_index - 1]),
        )
        pinned_odds = self.pinned_scorecard_ and self.pinned_scorecard_.block.odds
        self.odds_ = Odds(pinned_odds.points if pinned_odds else POINTS_TO_DOUBLE, labels[0])
        is_positive = y == positive_index
        scale = ScoreScale(self.odds_.points / math.log(2))
        self._fit_rules(table, y, is_positive.astype(float), weights, scale)
        scores = self._count_evidence(table, self.classes_, y, weights)
        thresholds = ThresholdTable(
            *(array[weights > 0] for array in (scores, is_positive, weights))
        )
        threshold = self._choose_threshold(thresholds, positive_index, class_totals, scale)
        self.outcome_ = Threshold(threshold, *labels)

    def _choose_positive_class(self, class_totals: np.ndarray) -> int:
        if model := self.pinned_scorecard_:
            pinned_index = find_class_index(self.classes_, model.outcome_labels[1])
            if self.positive_class is None:
                return pinned_index
            if pinned_index != find_class_index(self.classes_, self.positive_class):
                message = (
                    f"the pinned points are for {model.outcome_labels[1]}, not for positive_class"
                )
                raise ModelError(message, Span(str(self.pinned)), "remove positive_class")
        if self.positive_class is not None:
            return find_class_index(self.classes_, self.positive_class)
        if (rare_index := find_rare_class(class_totals)) is not None:
            return rare_index
        for index, label in enumerate(self.classes_.tolist()):
            if format_category(label).lower() in AFFIRMATIVE_LABELS:
                return index
        return len(class_totals) - 1 - int(class_totals[::-1].argmin())

    def _choose_threshold(
        self,
        thresholds: ThresholdTable,
        positive_index: int,
        class_totals: np.ndarray,
        scale: ScoreScale,
    ) -> int:
        lower_bounds = []
        if self.costs is not None:
            lower_bounds.append(
                math.ceil(scale.points_per_unit * self._compute_log_cost_ratio(positive_index))
            )
        if self.max_flagged is not None:
            lower_bounds.append(thresholds.find_within_budget(self.max_flagged))
        if self.min_precision is not None:
            return thresholds.find_precise(self.min_precision, max(lower_bounds, default=-math.inf))
        if lower_bounds:
            return max(lower_bounds)
        is_rare = find_rare_class(class_totals) == positive_index
        is_missed = thresholds.compute_recall(0) < MIN_RECALL_AT_EVEN_ODDS
        if (is_rare or is_missed) and len(self.rules_) > 1 and not self._is_resampled:
            return thresholds.find_best_f1()
        wins_ties = positive_index == 0  # at even odds, as in the `argmax` of the probabilities
        return 0 if wins_ties else 1

    def _compute_log_cost_ratio(self, positive_index: int) -> float:
        """Return the log odds at which both decisions have the same expected cost."""
        if not isinstance(self.costs, Mapping):
            message = f"costs must map each class to the cost of missing it, got {self.costs!r}"
            raise ModelError(message, fix='write {"default": 5, "repaid": 1}, or [default=5]')
        factors = compute_class_factors(self.costs, self.classes_, self.unseen_classes_, "costs")
        if not factors.all():
            raise ModelError(f"costs must be in (0, inf), got {self.costs!r}")
        return math.log(factors[positive_index - 1] / factors[positive_index])

    def _build_model(
        self, schema: Sequence[Attribute], background: Sequence[Statement]
    ) -> BlockModel:
        if len(self.classes_) == 1:  # the `decide` of a scorecard needs two classes
            rule = Rule(OTHERWISE, (), to_constant(self.classes_[0]), self.rules_[0].counts)
            return Classifier.from_rules([rule], schema, self.target_, background)
        return super()._build_model(schema, background)

    def _mark_positive_class(self) -> np.ndarray:
        positive_label = cast("Threshold", self.outcome_).positive_label
        return np.array([to_constant(label) == positive_label for label in self.classes_])

    def _predict_codes(self, table: Table) -> np.ndarray:
        is_positive = self._mark_positive_class()
        is_flagged = self._compute_scores(table) >= cast("Threshold", self.outcome_).score
        return np.where(is_flagged, is_positive.argmax(), is_positive.argmin())

    def _proba(self, table: Table) -> np.ndarray:
        if len(self.classes_) == 1:
            return np.ones((len(table), 1))
        odds = cast("Odds", self.odds_)
        return odds.compute_probabilities(self._compute_scores(table), self._mark_positive_class())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@dataclass(eq=False, repr=False)
class ScorecardRegressor(BaseScorecard, BaseRegressor):
    """A short sum of rules with integer points, whose total times a unit predicts a number.

    Parameters
    ----------
    max_conditions : int, default=55
        Maximum number of conditions in all rules. A slope or a set of categories is one.
    max_rule_length : int, default=3
        Maximum number of conditions in a rule, from 1 to 3. With 1, no rule combines columns.
    simplicity : float, default=1.0
        Multiplier of the cost of a condition. Lower values produce more rules, and 0 also
        disables the test against chance.
    monotonic : dict or None, default=None
        "increasing" or "decreasing" for each column in which the score must be monotonic.
    exclude : collection of str, default=()
        Columns to ignore.
    pinned : path or None, default=None
        A scorecard file whose rules, points and scale stay unchanged.
    pin : collection of str, default=()
        Names of the rules of `pinned` to use. Empty means all.
    knowledge : path, str or None, default=None
        A file or text of clauses whose predicates on a row may be used as conditions.

    Attributes
    ----------
    rules_ : list of ScoreRule
        The rule `start`, and then the rules of each column together.
    outcome_ : PointValue
        The value of one point: a power of ten, at most a hundredth of the target's deviation.
    model_ : ScorecardModel
        The knowledge base that `save` writes.

    Raises
    ------
    ModelError
        From `fit`, if `monotonic` names an unknown column.

    Examples
    --------
    >>> area = [40, 55, 70, 85, 100] * 20
    >>> print(ScorecardRegressor().fit({"area": area}, [300 + 10 * x for x in area]))
    start at 1000 [rows: 100].
    s1: area from 40 to 100 adds -300 to +300 [rows: 80].
    each point is worth 1.
    """

    max_conditions: int = 55

    def _fit(self, table: Table, y: np.ndarray, weights: np.ndarray) -> None:
        self._load_prior_knowledge(table)
        magnitude = float(abs(y).max()) or 1.0
        if not 1 / MAX_TARGET_MAGNITUDE < magnitude < MAX_TARGET_MAGNITUDE:
            message = f"the largest target must be from 1e-90 to 1e90 in size, got {magnitude:g}"
            raise DataError(message, fix="rescale the target")
        mean = float(np.average(y, weights=weights))
        deviation = math.sqrt(np.average(np.square(y - mean), weights=weights))
        deviation = max(deviation, MIN_RELATIVE_DEVIATION * abs(mean)) or 1.0
        unit = float(f"1e{math.floor(math.log10(deviation / POINTS_PER_DEVIATION))}")
        if model := self.pinned_scorecard_:
            unit = cast("PointValue", model.block.outcome).value
        self.outcome_ = PointValue(unit)
        scale = ScoreScale(deviation / unit, mean / unit)
        self._fit_rules(table, y, (y - mean) / deviation, weights, scale)
        self._count_evidence(table, None, None, weights)

    def _predict(self, table: Table) -> np.ndarray:
        return cast("PointValue", self.outcome_).compute_values(self._compute_scores(table))
