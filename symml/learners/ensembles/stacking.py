"""`Stacking` and `StackingRegressor`, after Wolpert (1992)."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from symml.data.dataset import select_rows
from symml.data.table import Table
from symml.learners.base.relational_input import EstimatorInput
from symml.learners.base.supervised import BaseClassifier, BaseRegressor
from symml.learners.ensembles.base import (
    EnsembleMember,
    HeterogeneousEnsemble,
    NamedMembers,
    fit_member,
)
from symml.learners.explanation_text import format_value
from symml.logic.schema import NUMBER, Attribute, make_attribute_names
from symml.measures.splits import assign_folds
from symml.preparation.duplicate_rows import find_copy_groups
lazy from symml.learners.linear import LinearRegression
lazy from symml.learners.neural.learner import NeuralNetwork


@dataclass(eq=False, repr=False)
class BaseStacking(HeterogeneousEnsemble):
    """Fits `final_estimator_` on the members' out-of-fold outputs."""

    estimators: NamedMembers | None = None
    final_estimator: EnsembleMember | None = None
    cv: int = 5
    exclude: Collection[str] = ()
    n_jobs: int | None = None
    random_state: int | None = 0

    def has_valid_state(self) -> bool:
        are_fitted = all(member.is_fitted for member in [*self.estimators_, self.final_estimator_])
        has_all_names = len(self.member_names_) == len(self.estimators_)
        return (
            are_fitted
            and has_all_names
            and len(self.columns_) == len(self._build_meta_attributes())
        )

    def _build_default_final_estimator(self) -> EnsembleMember:
        raise NotImplementedError

    def _fit(self, table: EstimatorInput, y: np.ndarray, weights: np.ndarray) -> None:
        self._validate_numeric_parameter("cv", 2, integer=True)
        members = self._resolve_members()
        labels = self._decode_labels(y)
        if self.final_estimator is None:
            final_estimator = self._build_default_final_estimator()
        else:
            final_estimator = self._validate_member(self.final_estimator)
        fold_masks = self._build_fold_masks(table, y, weights)
        weight_sets = [weights, *(weights * ~fold_mask for fold_mask in fold_masks)]
        jobs = [
            partial(fit_member, member, table, labels, fit_weights)
            for fit_weights in weight_sets
            for _, member in members
        ]
        fitted_members, member_count = self._run_jobs(jobs), len(members)
        self.member_names_ = [name for name, _ in members]
        self.estimators_ = fitted_members[:member_count]
        self.columns_ = self._build_meta_attributes()
        outputs = np.zeros((len(y), len(self.columns_)))
        for fold, row_indices in enumerate(map(np.flatnonzero, fold_masks), 1):
            outputs[row_indices] = self._build_meta_features(
                select_rows(table, row_indices),
                fitted_members[fold * member_count :][:member_count],
            ).values
        self.final_estimator_ = fit_member(
            final_estimator, Table(self.columns_, outputs), labels, weights
        )

    def _build_fold_masks(
        self, table: EstimatorInput, y: np.ndarray, weights: np.ndarray
    ) -> list[np.ndarray]:
        """Return a row mask per stratified fold. Copies share a fold, and one row has no folds."""
        row_indices, folds = np.flatnonzero(weights), np.full(len(y), -1)
        if len(row_indices) > 1:
            groups = (
                find_copy_groups(table[row_indices], y[row_indices])
                if isinstance(table, Table)
                else None
            )
            fold_count = min(self.cv, len(row_indices) if groups is None else int(groups.max()) + 1)
            strata = (
                y[row_indices]
                if groups is None or not self.regression
                else np.zeros_like(row_indices)
            )
            folds[row_indices] = assign_folds(
                strata, fold_count, self._generate_seeds(1)[0], groups
            )
        return [folds == fold for fold in range(folds.max() + 1)]

    @property
    def _output_slice(self) -> slice:
        """The output columns used as meta-features. With two classes, the first is redundant."""
        return slice(int(not self.regression and len(self.classes_) == 2), None)

    def _build_meta_attributes(self) -> tuple[Attribute, ...]:
        suffixes = (
            [""]
            if self.regression
            else [format_value(label) for label in self.classes_[self._output_slice]]
        )
        names = [
            f"{name.partition('(')[0]} {suffix}"
            for name in self.member_names_
            for suffix in suffixes
        ]
        return tuple(Attribute(name, NUMBER) for name in make_attribute_names(names))

    def _build_meta_features(self, X: EstimatorInput, members: Sequence[EnsembleMember]) -> Table:
        outputs = [
            self._compute_member_outputs(member, X)[:, self._output_slice] for member in members
        ]
        return Table(self.columns_, np.hstack(outputs))

    def _aggregate_outputs(self, X: EstimatorInput) -> np.ndarray:
        return self._compute_member_outputs(
            self.final_estimator_, self._build_meta_features(X, self.estimators_)
        )

    def __str__(self) -> str:
        if not self.is_fitted:
            return repr(self)
        return (
            f"the answers of {', '.join(self.member_names_)}, combined by\n{self.final_estimator_}"
        )


class Stacking(BaseStacking, BaseClassifier):
    """A classifier whose final estimator combines the probabilities of several members.

    Parameters
    ----------
    estimators : list of estimators or (name, estimator) pairs, default=None
        The members. None means a `DecisionTree`, a `KNN` and a `NaiveBayes`.
    final_estimator : classifier or None, default=None
        The estimator fitted on the out-of-fold probabilities. None means logistic regression.
    cv : int, default=5
        The number of stratified folds.
    exclude : collection of str, default=()
        The names of the columns to ignore.
    n_jobs : int or None, default=None
        The number of threads that fit members. None uses every core.
    random_state : int or None, default=0
        The seed of the random number generator. None makes each fit differ.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted members.
    named_estimators_ : dict of str to estimator
        The fitted members, by name.
    final_estimator_ : classifier
        The fitted final estimator.
    classes_ : ndarray of shape (class_count,)
        The class labels.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> X, y = {"size": [*range(10), *range(20, 30)]}, ["small"] * 10 + ["large"] * 10
    >>> Stacking().fit(X, y).predict({"size": [2, 25]}).tolist()
    ['small', 'large']
    """

    def _build_default_final_estimator(self) -> EnsembleMember:
        return NeuralNetwork((), alpha=1.0, learning_rate_init=0.02)


class StackingRegressor(BaseStacking, BaseRegressor):
    """A regressor whose final estimator combines the predictions of several members.

    Parameters
    ----------
    estimators : list of estimators or (name, estimator) pairs, default=None
        The members. None means a `DecisionTreeRegressor`, a `KNNRegressor` and a
        `LinearRegression`.
    final_estimator : regressor or None, default=None
        The estimator fitted on the out-of-fold predictions. None means ridge regression.
    cv : int, default=5
        The number of folds.
    exclude : collection of str, default=()
        The names of the columns to ignore.
    n_jobs : int or None, default=None
        The number of threads that fit members. None uses every core.
    random_state : int or None, default=0
        The seed of the random number generator. None makes each fit differ.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted members.
    named_estimators_ : dict of str to estimator
        The fitted members, by name.
    final_estimator_ : regressor
        The fitted final estimator.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> X, y = {"size": [*range(10), *range(20, 30)]}, [1.0] * 10 + [5.0] * 10
    >>> StackingRegressor().fit(X, y).predict({"size": [2, 25]}).round().tolist()
    [1.0, 5.0]
    """

    def _build_default_final_estimator(self) -> EnsembleMember:
        return LinearRegression(alpha=1.0, scale=True)
