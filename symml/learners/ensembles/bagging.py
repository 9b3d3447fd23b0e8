"""`Bagging` and `BaggingRegressor`, after Breiman (1996)."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from symml.data.column_statistics import iter_row_blocks
from symml.data.dataset import select_rows
from symml.data.table import Table
from symml.errors import DataError
from symml.learners.base.relational_input import EstimatorInput
from symml.learners.base.supervised import BaseClassifier, BaseRegressor
from symml.learners.ensembles.base import (
    BaseEnsemble,
    EnsembleMember,
    draw_sample_weights,
    fit_member,
)
from symml.learners.explanation_text import format_count
from symml.learners.tree.learner import DecisionTree, DecisionTreeRegressor
from symml.measures.scores import accuracy, r_squared
from symml.preparation.duplicate_rows import find_copy_groups

MAX_JOBS = 20  # a distributed backend receives one copy of the data per job

type MemberFactory = Callable[[np.ndarray, int], EnsembleMember]
"""A function that fits a member, given sample weights and a seed."""


class BaseBagging(BaseEnsemble):
    """Fits each member on its own sample, in which a row's weight is its draw count.

    By default a member is a clone of `estimator` or, if that is None, an unpruned tree.
    """

    estimator: EnsembleMember | None = None
    n_estimators: int
    max_samples: float | None
    oob_score: bool
    bootstrap: bool

    def _get_base_estimator(self) -> EnsembleMember:
        if self.estimator is not None:
            return self._validate_member(self.estimator)
        return (DecisionTreeRegressor if self.regression else DecisionTree)(pruning=None)

    def _build_member_factory(self, table: EstimatorInput, y: np.ndarray) -> MemberFactory:
        return partial(fit_member, self._get_base_estimator(), table, self._decode_labels(y))

    def _fit(self, table: EstimatorInput, y: np.ndarray, weights: np.ndarray) -> None:
        self._validate_numeric_parameter("n_estimators", 1, 100_000, integer=True)
        self._validate_choice_parameter("oob_score", [True, False])
        self._validate_choice_parameter("bootstrap", [True, False])
        is_row_count = isinstance(self.max_samples, int | np.integer)
        self._validate_numeric_parameter(
            "max_samples", 1e-9, 1e9 if is_row_count else 1, allow_none=True
        )
        seeds = self._generate_seeds(self.n_estimators)
        member_factory = self._build_member_factory(table, y)
        draw_sample = partial(
            draw_sample_weights,
            weights,
            max_samples=self.max_samples or 1,
            with_replacement=self.bootstrap,
        )
        batches = iter_row_blocks(len(seeds), 1, -(-len(seeds) // MAX_JOBS))
        jobs = [
            partial(_fit_members, member_factory, draw_sample, seeds[batch]) for batch in batches
        ]
        self.estimators_ = [member for batch in self._run_jobs(jobs) for member in batch]
        self.estimator_weights_ = np.ones(len(seeds))
        if self.oob_score:
            groups = find_copy_groups(table, y) if isinstance(table, Table) else None
            groups = np.arange(len(y)) if groups is None else groups
            draw_counts = (np.bincount(groups, draw_sample(seed))[groups] for seed in seeds)
            out_of_bag_indices = (np.flatnonzero(counts == 0) for counts in draw_counts)
            self._score_out_of_bag(table, y, weights, out_of_bag_indices)

    def _score_out_of_bag(
        self,
        table: EstimatorInput,
        y: np.ndarray,
        weights: np.ndarray,
        out_of_bag_indices: Iterable[np.ndarray],
    ) -> None:
        """Set `oob_score_`, predicting each row with the members not fitted on it or a copy."""
        output_sums = np.zeros((len(y), 1 if self.regression else len(self.classes_)))
        member_counts = np.zeros(len(y))
        for member, row_indices in zip(self.estimators_, out_of_bag_indices, strict=True):
            if len(row_indices):
                output_sums[row_indices] += self._compute_member_outputs(
                    member, select_rows(table, row_indices)
                )
                member_counts[row_indices] += 1
        if not (is_scored := member_counts * weights > 0).any():
            hint = "use more distinct rows or more members, and leave bootstrap on"
            raise DataError("no row was left out of any sample", fix=hint)
        outputs = output_sums[is_scored] / member_counts[is_scored, None]
        if self.regression:
            self.oob_score_ = r_squared(y[is_scored], outputs[:, 0], weights[is_scored])
        else:
            self.oob_score_ = accuracy(y[is_scored], outputs.argmax(axis=1), weights[is_scored])

    def _format_summary(self, members_text: str) -> str:
        summary = f"the {'mean' if self.regression else 'vote'} of {members_text}"
        if self.bootstrap:
            summary += ", on bootstrap samples"
        if (score := vars(self).get("oob_score_")) is None:
            return summary
        score_text = f"R²: {score:.3f}" if self.regression else f"accuracy: {score:.1%}"
        return f"{summary}\nout-of-bag {score_text}"

    def __str__(self) -> str:
        if not self.is_fitted:
            return repr(self)
        return self._format_summary(
            f"{format_count(len(self.estimators_), 'model')} by {self._get_base_estimator()!r}"
        )


@dataclass(eq=False, repr=False)
class Bagging(BaseBagging, BaseClassifier):
    """A classifier that averages the probabilities of models fitted on bootstrap samples.

    Parameters
    ----------
    estimator : classifier or None, default=None
        The estimator that is cloned for each member. None means an unpruned `DecisionTree`.
    n_estimators : int, default=10
        The number of members.
    max_samples : int, float or None, default=1.0
        The size of each sample: a fraction of the rows, or a row count if greater than 1.
    oob_score : bool, default=False
        Whether to compute `oob_score_`.
    exclude : collection of str, default=()
        The names of the columns to ignore.
    n_jobs : int or None, default=None
        The number of threads that fit members. None uses every core.
    random_state : int or None, default=0
        The seed of the random number generator. None makes each fit differ.
    bootstrap : bool, default=True
        Whether rows are sampled with replacement. If False, they keep their sample weights.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted members.
    classes_ : ndarray of shape (class_count,)
        The class labels.
    oob_score_ : float
        The out-of-bag accuracy. Set only if `oob_score` is True.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> X, y = {"size": [*range(10), *range(20, 30)]}, ["small"] * 10 + ["large"] * 10
    >>> Bagging().fit(X, y).predict({"size": [2, 25]}).tolist()
    ['small', 'large']
    """

    estimator: EnsembleMember | None = None
    n_estimators: int = 10
    max_samples: float | None = 1.0
    oob_score: bool = False
    exclude: Collection[str] = ()
    n_jobs: int | None = None
    random_state: int | None = 0
    bootstrap: bool = True


@dataclass(eq=False, repr=False)
class BaggingRegressor(BaseBagging, BaseRegressor):
    """A regressor that averages the predictions of models fitted on bootstrap samples.

    Parameters
    ----------
    estimator : regressor or None, default=None
        The estimator that is cloned for each member. None means an unpruned
        `DecisionTreeRegressor`.
    n_estimators : int, default=10
        The number of members.
    max_samples : int, float or None, default=1.0
        The size of each sample: a fraction of the rows, or a row count if greater than 1.
    oob_score : bool, default=False
        Whether to compute `oob_score_`.
    exclude : collection of str, default=()
        The names of the columns to ignore.
    n_jobs : int or None, default=None
        The number of threads that fit members. None uses every core.
    random_state : int or None, default=0
        The seed of the random number generator. None makes each fit differ.
    bootstrap : bool, default=True
        Whether rows are sampled with replacement. If False, they keep their sample weights.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted members.
    oob_score_ : float
        The out-of-bag R². Set only if `oob_score` is True.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> X, y = {"size": [*range(10), *range(20, 30)]}, [1.0] * 10 + [5.0] * 10
    >>> BaggingRegressor().fit(X, y).predict({"size": [2, 25]}).tolist()
    [1.0, 5.0]
    """

    estimator: EnsembleMember | None = None
    n_estimators: int = 10
    max_samples: float | None = 1.0
    oob_score: bool = False
    exclude: Collection[str] = ()
    n_jobs: int | None = None
    random_state: int | None = 0
    bootstrap: bool = True


def _fit_members(
    member_factory: MemberFactory, draw_sample: Callable[[int], np.ndarray], seeds: list[int]
) -> list[EnsembleMember]:
    return [member_factory(draw_sample(seed), seed) for seed in seeds]
