"""`AdaBoost`, for any number of classes by SAMME (Zhu, Zou, Rosset and Hastie, 2009)."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np

from symml.data.dataset import Dataset
from symml.data.table import Table
from symml.learners.base.estimator import Estimator
from symml.learners.base.relational_input import EstimatorInput
from symml.learners.base.supervised import BaseClassifier
from symml.learners.ensembles.bagging import MemberFactory
from symml.learners.ensembles.base import (
    BaseEnsemble,
    EnsembleMember,
    draw_sample_weights,
    fit_member,
)
from symml.learners.ensembles.tree_factory import TreeFactory, has_shared_schema
from symml.learners.explanation_text import (
    MAX_LISTED_ITEMS,
    format_count,
    format_truncated_list,
    format_value,
)
from symml.learners.tree.learner import DecisionTree
from symml.logic.classifiers import Rule, Test
from symml.models.probabilistic import normalize_log_probabilities
from symml.progress import log_note, track_progress

MIN_ERROR = 1e-10
MAX_FAILED_SAMPLES = 10
MAX_STUMP_BRANCHES = 8  # with many classes, the best binary split of categories is too slow to find


@dataclass(eq=False, repr=False)
class AdaBoost(BaseEnsemble, BaseClassifier):
    """A boosted classifier, in which each round increases the weights of misclassified rows.

    Boosting stops early at a member that has no error, or is no better than chance.

    Parameters
    ----------
    estimator : classifier or None, default=None
        The estimator that is cloned for each round. None means a decision stump.
    n_estimators : int, default=50
        The maximum number of rounds.
    learning_rate : float, default=1.0
        The factor applied to each member's weight.
    resample : bool or None, default=None
        Whether members are fitted on a sample drawn by the row weights instead of on the weights.
        None resamples only for an estimator that needs it, such as `KNN`.
    exclude : collection of str, default=()
        The names of the columns to ignore.
    random_state : int or None, default=0
        The seed of the random number generator. None makes each fit differ.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted members.
    estimator_weights_ : ndarray of shape (member_count,)
        The weight of each member's vote.
    estimator_errors_ : ndarray of shape (member_count,)
        The weighted training error of each member.
    classes_ : ndarray of shape (class_count,)
        The class labels.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> X, y = {"size": [*range(10), *range(20, 30)]}, ["small"] * 10 + ["large"] * 10
    >>> AdaBoost().fit(X, y).predict({"size": [2, 25]}).tolist()
    ['small', 'large']
    """

    _uses_soft_voting = False

    estimator: EnsembleMember | None = None
    n_estimators: int = 50
    learning_rate: float = 1.0
    resample: bool | None = None
    exclude: Collection[str] = ()
    random_state: int | None = 0

    def has_valid_state(self) -> bool:
        return super().has_valid_state() and (
            not self.uses_stumps_ or has_shared_schema(self.estimators_, self)
        )

    def _is_relational_input(self, X: Dataset) -> bool:
        return self.estimator is not None and super()._is_relational_input(X)

    def _fit(self, table: EstimatorInput, y: np.ndarray, weights: np.ndarray) -> None:
        self._validate_numeric_parameter("n_estimators", 1, 100_000, integer=True)
        self._validate_numeric_parameter("learning_rate", 1e-9, 10)
        self._validate_choice_parameter("resample", [True, False, None])
        self.uses_stumps_, total_weight = self.estimator is None, weights.sum()
        needs_resampling = (
            isinstance(self.estimator, Estimator) and self.estimator.needs_boosting_resampling
        )
        resample = needs_resampling if self.resample is None else self.resample
        member_factory = self._build_member_factory(table, y)
        other_class_count = max(1, len(np.unique(y[weights > 0])) - 1)
        rounds: list[tuple[EnsembleMember, float, float]] = []
        failure_count = 0
        max_failure_count = MAX_FAILED_SAMPLES if resample else 0
        for seed in track_progress(self._generate_seeds(self.n_estimators), "boosting"):
            member = member_factory(
                draw_sample_weights(weights, seed) if resample else weights, seed
            )
            is_misclassified = self._predict_member_codes(member, table) != y
            error = float(weights @ is_misclassified / total_weight)
            odds = other_class_count * max(1 - error, MIN_ERROR) / max(error, MIN_ERROR)
            member_weight = self.learning_rate * np.log(odds)
            if member_weight > MIN_ERROR:
                rounds.append((member, member_weight, error))
                weights = weights * (is_misclassified + ~is_misclassified * np.exp(-member_weight))
                weights *= total_weight / (weights.sum() or 1)
            failure_count = 0 if member_weight > MIN_ERROR else failure_count + 1
            if not error or failure_count > max_failure_count:
                break
        if not rounds:
            log_note("the first member is no better than chance, so there is nothing to boost")
            rounds.append((member, MIN_ERROR, error))
        members, member_weights, errors = zip(*rounds, strict=True)
        self.estimators_ = list(members)
        self.estimator_weights_, self.estimator_errors_ = np.array(member_weights), np.array(errors)

    def _build_member_factory(self, table: EstimatorInput, y: np.ndarray) -> MemberFactory:
        if self.estimator is not None:
            return partial(
                fit_member, self._validate_member(self.estimator), table, self._decode_labels(y)
            )
        assert isinstance(table, Table)
        max_branches = 2 if len(self.classes_) == 2 else MAX_STUMP_BRANCHES
        return TreeFactory(
            self,
            table,
            y,
            criterion="gini",
            max_depth=1,
            max_branches=max_branches,
            min_split=0,
            min_leaf=0,
        )

    def _predict_member_codes(self, member: EnsembleMember, X: EstimatorInput) -> np.ndarray:
        if not self.uses_stumps_:
            return super()._predict_member_codes(member, X)
        assert isinstance(member, DecisionTree) and isinstance(X, Table)
        return member._predict_codes(X)

    def _proba(self, table: Table) -> np.ndarray:
        """Return the softmax of the weighted votes, which the exponential loss estimates."""
        return normalize_log_probabilities(
            self._aggregate_outputs(table) * self.estimator_weights_.sum()
        )

    def _format_member_predictions(self, member_predictions: np.ndarray) -> str:
        vote_fractions = (
            np.bincount(member_predictions, self.estimator_weights_) / self.estimator_weights_.sum()
        )
        order = np.argsort(-vote_fractions, kind="stable")[: np.count_nonzero(vote_fractions)]
        vote_text = format_truncated_list(
            [
                f"{vote_fractions[code]:.0%} for {format_value(self.classes_[code])}"
                for code in order
            ]
        )
        return (
            f"the weighted vote of {format_count(len(member_predictions), 'member')} is {vote_text}"
        )

    def __str__(self) -> str:
        if not self.is_fitted:
            return repr(self)
        member_count = len(self.estimators_)
        if not self.uses_stumps_:
            return (
                f"the weighted vote of {format_count(member_count, 'model')} by {self.estimator!r}"
            )
        order = np.argsort(-self.estimator_weights_, kind="stable")[:MAX_LISTED_ITEMS]
        lines = [f"the weighted vote of {format_count(member_count, 'stump')}; the heaviest are"]
        for index in order:
            stump_text = _format_stump(self.estimators_[index])
            lines.append(f"  {self.estimator_weights_[index]:.2f}: {stump_text}")
        return "\n".join(lines)


def _format_stump(stump: EnsembleMember) -> str:
    assert isinstance(stump, DecisionTree)
    *rules, default_rule = sorted(stump.rules_, key=_has_negation)
    other_label_rules = [rule for rule in rules if rule.label != default_rule.label]
    branches = [
        f"if {' and '.join(map(str, rule.body))} then {rule.label}" for rule in other_label_rules
    ]
    if not branches:
        return f"always {default_rule.label}"
    return " else ".join([*branches, str(default_rule.label)])


def _has_negation(rule: Rule) -> bool:
    return any(isinstance(test, Test) and test.negated for test in rule.body)
