"""`Voting` and `VotingRegressor`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real

import numpy as np

from symml.errors import ModelError
from symml.learners.base.relational_input import EstimatorInput
from symml.learners.base.supervised import BaseClassifier, BaseRegressor
from symml.learners.ensembles.base import (
    HeterogeneousEnsemble,
    NamedMembers,
    fit_member,
)


class BaseVoting(HeterogeneousEnsemble):
    """Fits every member on all the rows."""

    weights: Sequence[float] | None

    def _fit(self, table: EstimatorInput, y: np.ndarray, weights: np.ndarray) -> None:
        members, labels = self._resolve_members(), self._decode_labels(y)
        member_weights = (
            [1] * len(members) if self.weights is None else np.ravel(self.weights).tolist()
        )
        are_valid = all(
            isinstance(weight, Real) and 0 <= float(weight) < np.inf for weight in member_weights
        )
        if len(member_weights) != len(members) or not are_valid or not any(member_weights):
            hint = "weights must be finite and non-negative, and not all zero"
            message = f"weights must have length {len(members)}, one per member"
            raise ModelError(f"{message}, got {self.weights!r}", fix=hint)
        self.member_names_ = [name for name, _ in members]
        self.estimator_weights_ = np.array(member_weights, float)
        jobs = [partial(fit_member, member, table, labels, weights) for _, member in members]
        self.estimators_ = self._run_jobs(jobs)

    def __str__(self) -> str:
        if not self.is_fitted:
            return repr(self)
        if self.regression:
            aggregation = "mean"
        elif self._uses_soft_voting:
            aggregation = "mean probability"
        else:
            aggregation = "majority vote"
        lines = [
            f"  {name}" if self.weights is None else f"  {name} with weight {weight:g}"
            for name, weight in zip(self.member_names_, self.estimator_weights_, strict=True)
        ]
        return "\n".join([f"the {aggregation} of", *lines])


@dataclass(eq=False, repr=False)
class Voting(BaseVoting, BaseClassifier):
    """A classifier that takes the majority vote or mean probability of several members.

    Parameters
    ----------
    estimators : list of estimators or (name, estimator) pairs, default=None
        The members. None means a `DecisionTree`, a `KNN` and a `NaiveBayes`.
    voting : {"hard", "soft"}, default="hard"
        "hard" counts predicted classes, and "soft" averages probabilities.
    weights : sequence of float or None, default=None
        The non-negative weight of each member. None means equal weights.
    exclude : collection of str, default=()
        The names of the columns to ignore.
    n_jobs : int or None, default=None
        The number of threads that fit members. None uses every core.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted members.
    named_estimators_ : dict of str to estimator
        The fitted members, by name.
    classes_ : ndarray of shape (class_count,)
        The class labels.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> X, y = {"size": [*range(10), *range(20, 30)]}, ["small"] * 10 + ["large"] * 10
    >>> Voting().fit(X, y).predict({"size": [2, 25]}).tolist()
    ['small', 'large']
    """

    estimators: NamedMembers | None = None
    voting: str = "hard"
    weights: Sequence[float] | None = None
    exclude: Collection[str] = ()
    n_jobs: int | None = None

    def _fit(self, table: EstimatorInput, y: np.ndarray, weights: np.ndarray) -> None:
        self._validate_choice_parameter("voting", ["hard", "soft"])
        self._uses_soft_voting = self.voting == "soft"
        super()._fit(table, y, weights)


@dataclass(eq=False, repr=False)
class VotingRegressor(BaseVoting, BaseRegressor):
    """A regressor that takes the weighted mean of several members' predictions.

    Parameters
    ----------
    estimators : list of estimators or (name, estimator) pairs, default=None
        The members. None means a `DecisionTreeRegressor`, a `KNNRegressor` and a
        `LinearRegression`.
    weights : sequence of float or None, default=None
        The non-negative weight of each member. None means equal weights.
    exclude : collection of str, default=()
        The names of the columns to ignore.
    n_jobs : int or None, default=None
        The number of threads that fit members. None uses every core.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted members.
    named_estimators_ : dict of str to estimator
        The fitted members, by name.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> X, y = {"size": [*range(10), *range(20, 30)]}, [1.0] * 10 + [5.0] * 10
    >>> VotingRegressor().fit(X, y).predict({"size": [2, 25]}).round().tolist()
    [1.0, 5.0]
    """

    estimators: NamedMembers | None = None
    weights: Sequence[float] | None = None
    exclude: Collection[str] = ()
    n_jobs: int | None = None
