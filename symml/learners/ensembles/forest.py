"""`RandomForest` and `RandomForestRegressor`, after Breiman (2001)."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from symml.data.dataset import Dataset
from symml.data.table import Table
from symml.learners.base.relational_input import EstimatorInput
from symml.learners.base.supervised import BaseClassifier, BaseRegressor, ClassWeight
from symml.learners.ensembles.bagging import BaseBagging, MemberFactory
from symml.learners.ensembles.base import EnsembleMember, compute_sample_size
from symml.learners.ensembles.tree_factory import TreeFactory, TreeMember, has_shared_schema
from symml.learners.explanation_text import format_count, format_truncated_list
from symml.learners.tree.builder import resolve_max_features, resolve_min_samples
from symml.learners.tree.learner import DecisionTree, DecisionTreeRegressor
from symml.parallel import map_slices

MAX_DISPLAYED_IMPORTANCES = 8
STEPS_PER_PREDICTION = 50  # of one tree, for one row
MIN_THREADED_ROWS = 5000  # with fewer, each tree's Python code holds the GIL most of the time


class BaseForest(BaseBagging):
    """Bagged trees, each of whose splits is the best among `max_features` random columns."""

    estimators_: Sequence[TreeMember]
    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    max_features: str | float | None

    def has_valid_state(self) -> bool:
        return super().has_valid_state() and has_shared_schema(self.estimators_, self)

    def _is_relational_input(self, X: Dataset) -> bool:
        return False

    def _build_member_factory(self, table: EstimatorInput, y: np.ndarray) -> MemberFactory:
        assert isinstance(table, Table)
        self._validate_numeric_parameter("max_depth", 0, integer=True, allow_none=True)
        self._validate_numeric_parameter("min_samples_split", 0)
        self._validate_numeric_parameter("min_samples_leaf", 0)
        sample_size = compute_sample_size(len(y), self.max_samples or 1)
        return TreeFactory(
            self, table, y, criterion=self.criterion, max_depth=self.max_depth,
            min_split=resolve_min_samples(self.min_samples_split, sample_size),
            min_leaf=resolve_min_samples(self.min_samples_leaf, sample_size),
            max_branches=2, max_features=resolve_max_features(self.max_features, table.shape[1]),
        )  # fmt: skip

    def _predict_member_codes(self, member: EnsembleMember, X: EstimatorInput) -> np.ndarray:
        assert isinstance(member, DecisionTree) and isinstance(X, Table)
        return member._predict_codes(X)

    def _compute_member_outputs(self, member: EnsembleMember, X: EstimatorInput) -> np.ndarray:
        assert isinstance(member, DecisionTree | DecisionTreeRegressor) and isinstance(X, Table)
        leaves = member.tree_.find_leaves(X.values)
        return member.tree_.sums.take(leaves, 0) / member.tree_.weight.take(leaves)[:, None]

    def _aggregate_outputs(self, X: EstimatorInput) -> np.ndarray:
        """Divide the rows between threads, so that each row's sum keeps the order of the trees."""
        assert isinstance(X, Table)
        aggregate_outputs = super()._aggregate_outputs
        step_count = STEPS_PER_PREDICTION * len(X) * len(self.estimators_)
        if len(X) < MIN_THREADED_ROWS or self.n_jobs == 1:
            return aggregate_outputs(X)
        return np.vstack(map_slices(lambda rows: aggregate_outputs(X[rows]), len(X), step_count))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the impurity decrease, averaged over the trees."""
        self._check_is_fitted()
        importance_sums = sum(member.tree_.compute_importances() for member in self.estimators_)
        importances = np.zeros(len(self.schema_))
        is_required = [attribute.name in self.required_names_ for attribute in self.schema_]
        importances[is_required] = importance_sums
        return importances / (importances.sum() or 1)

    @property
    def size_(self) -> int:
        return sum(len(member.tree_) // 2 for member in self.estimators_)

    def __str__(self) -> str:
        if not self.is_fitted:
            return repr(self)
        importances = self.feature_importances_
        order = np.argsort(-importances, kind="stable")
        importance_texts = [f"{self.schema_[j].name} {importances[j]:.0%}" for j in order]
        trees_text = format_count(len(self.estimators_), "tree")
        summary = self._format_summary(f"{trees_text} with {format_count(self.size_, 'split')}")
        importances_text = format_truncated_list(importance_texts, MAX_DISPLAYED_IMPORTANCES)
        return f"{summary}\nimportance: {importances_text}"


@dataclass(eq=False, repr=False)
class RandomForest(BaseForest, BaseClassifier):
    """A classifier that averages the probabilities of randomised trees.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity measure. "log_loss" is a synonym of "entropy".
    max_depth : int or None, default=None
        The maximum depth of a tree. None means no limit.
    min_samples_split : int or float, default=2
        The minimum sample count of a node that is split, or a fraction of the sample if below 1.
    min_samples_leaf : int or float, default=1
        The minimum sample count of a leaf, or a fraction of the sample if below 1.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        The number of columns tried at each split. A float is a fraction, and None means all.
    max_samples : int, float or None, default=1.0
        The size of each sample: a fraction of the rows, or a row count if greater than 1.
    oob_score : bool, default=False
        Whether to compute `oob_score_`.
    class_weight : "balanced", dict or None, default=None
        The weight of each class, which scales the probability that its rows are drawn.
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
    feature_importances_ : ndarray of shape (column_count,)
        Each column's fraction of the total impurity decrease.
    oob_score_ : float
        The out-of-bag accuracy. Set only if `oob_score` is True.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> X, y = {"size": [*range(10), *range(20, 30)]}, ["small"] * 10 + ["large"] * 10
    >>> RandomForest(n_estimators=10).fit(X, y).predict({"size": [2, 25]}).tolist()
    ['small', 'large']
    """

    n_estimators: int = 100
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    max_features: str | float | None = "sqrt"
    max_samples: float | None = 1.0
    oob_score: bool = False
    class_weight: ClassWeight = None
    exclude: Collection[str] = ()
    n_jobs: int | None = None
    random_state: int | None = 0
    bootstrap: bool = True

    def _fit(self, table: EstimatorInput, y: np.ndarray, weights: np.ndarray) -> None:
        self._validate_choice_parameter("criterion", ["gini", "entropy", "log_loss"])
        super()._fit(table, y, self._apply_class_weight(y, weights))


@dataclass(eq=False, repr=False)
class RandomForestRegressor(BaseForest, BaseRegressor):
    """A regressor that averages the predictions of randomised trees.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_depth : int or None, default=None
        The maximum depth of a tree. None means no limit.
    min_samples_split : int or float, default=2
        The minimum sample count of a node that is split, or a fraction of the sample if below 1.
    min_samples_leaf : int or float, default=1
        The minimum sample count of a leaf, or a fraction of the sample if below 1.
    max_features : {"sqrt", "log2"}, int, float or None, default=1.0
        The number of columns tried at each split. A float is a fraction, and None means all.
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
    feature_importances_ : ndarray of shape (column_count,)
        Each column's fraction of the total impurity decrease.
    oob_score_ : float
        The out-of-bag R². Set only if `oob_score` is True.

    Raises
    ------
    ModelError
        From `fit`, if a parameter is invalid.

    Examples
    --------
    >>> X, y = {"size": [*range(10), *range(20, 30)]}, [1.0] * 10 + [5.0] * 10
    >>> RandomForestRegressor(n_estimators=10).fit(X, y).predict({"size": [2, 25]}).tolist()
    [1.0, 5.0]
    """

    criterion = "squared_error"

    n_estimators: int = 100
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    max_features: str | float | None = 1.0
    max_samples: float | None = 1.0
    oob_score: bool = False
    exclude: Collection[str] = ()
    n_jobs: int | None = None
    random_state: int | None = 0
    bootstrap: bool = True
