"""`DecisionTree` and `DecisionTreeRegressor`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, islice

import numpy as np

from symml.data.dataset import Dataset, Labels, SampleWeight
from symml.data.table import Table
from symml.errors import ModelError
from symml.learners.base.supervised import (
    BaseClassifier,
    BaseRegressor,
    ClassWeight,
    are_valid_codes,
)
from symml.learners.rules import ListLearner, RuleLearner, compute_rule_probabilities
from symml.learners.serialization.redaction import TestedValues
from symml.learners.tree import pruning
from symml.learners.tree.builder import (
    TreeBuilder,
    build_tree_parameters,
    count_categories,
    resolve_max_features,
    resolve_min_samples,
)
from symml.learners.tree.significance import prune_insignificant_subtrees
from symml.logic.classifiers import OTHERWISE, Rule
from symml.logic.schema import Attribute, normalize_number
from symml.logic.terms import Constant
from symml.measures.splits import draw_validation_rows
from symml.models.labels import ROW_COUNT_KEY, count_by_group, sort_label_counts, to_constant
from symml.models.tree import CATEGORIES, LEAF, Tree
from symml.models.tree_rules import PathRule, iter_paths
from symml.preparation.duplicate_rows import count_observations, find_copy_groups
lazy from symml.learners.tree.rule_extraction import TreeRules

type LabelCounts = tuple[tuple[Constant, float], ...]

DEFAULT_MIN_LEAF_WEIGHT = 2  # as in C4.5; it is 1 if the data cannot fill two such leaves

# A regression leaf's mean is rounded to this many significant digits: its own, or those of the
# target's range if that is smaller. The printed value then equals the predicted value.
LEAF_MEAN_DIGITS = 7
MIN_RELATIVE_MEAN = 1e-6  # of the range; a mean nearer to 0 gets no more decimal places
CONSTANT_TARGET_RANGE = 1e-9  # the range assumed for a constant target, relative to its magnitude


class BaseDecisionTree(RuleLearner):
    """Base class of the tree estimators. `tree_` holds the nodes and `attributes_` the columns."""

    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float | None
    max_branches: int | None
    pruning: str | None
    significance: float
    validation_fraction: float
    random_state: int | None
    max_features: str | float | None
    tree_: Tree
    counts_: np.ndarray
    attributes_: tuple[Attribute, ...]

    def has_valid_state(self) -> bool:
        stored_category_counts = self.tree_.n_categories.tolist()
        return (
            self.attributes_ == self.required_attributes_
            and stored_category_counts == count_categories(self.attributes_)
        )

    def get_node_prediction(self, node: int) -> tuple[Constant, LabelCounts]:
        """Return the prediction at index `node`, and the counts of training rows that reach it."""
        raise NotImplementedError

    @cached_property
    def rules_(self) -> list[PathRule]:
        """One rule per leaf, with its counts. Every row matches exactly one."""
        self._check_is_fitted()
        node_paths = iter_paths(self.tree_, self.attributes_)
        leaf_paths = [
            node_path for node_path in node_paths if self.tree_.node_type[node_path[0]] == LEAF
        ]
        return [
            PathRule(
                f"r{number}" if path else OTHERWISE,
                body,
                *self.get_node_prediction(node),
                path=path,
            )
            for number, (node, path, body) in enumerate(leaf_paths, 1)
        ]

    @property
    def size_(self) -> int:
        """The number of tests on the paths of `rules_`, which are slow to build."""
        self._check_is_fitted()
        is_leaf = self.tree_.node_type == LEAF
        if self.counts_.reshape(len(is_leaf), -1)[is_leaf].any(axis=1).all():
            return int(self.tree_.depth[is_leaf].sum())  # no path conflicts, as a row follows each
        return sum(len(rule.conditions) for rule in self.rules_)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the total impurity reduction."""
        self._check_is_fitted()
        importances = dict(zip(self.attributes_, self.tree_.compute_importances(), strict=True))
        return np.array([importances.get(attribute, 0.0) for attribute in self.schema_])

    def gains(self, node: int = 0) -> dict[str, float]:
        """Return the gain of each column's best split at a node.

        Parameters
        ----------
        node : int, default=0
            The node's number in depth-first order, as shown by `draw_tree`. The root is 0.

        Returns
        -------
        dict of str to float
            Gains by column name, highest first.

        Raises
        ------
        ModelError
            If `node` is out of range.
        """
        self._check_is_fitted()
        if not 0 <= node < len(self.tree_):
            raise ModelError(f"there is no node {node}", fix=f"give 0 to {len(self.tree_) - 1}")
        columns = [attribute.column for attribute in self.attributes_]
        [(node_index, _, _)] = islice(iter_paths(self.tree_, self.attributes_), node, node + 1)
        column_gains = zip(columns, self.tree_.gains[node_index].tolist(), strict=True)
        return dict(sorted(column_gains, key=lambda pair: -pair[1]))

    def _get_ordered_rules(self) -> Sequence[Rule]:
        """Return the leaves' rules, then an `otherwise` that applies only after an edit."""
        rules = [rule.to_rule() for rule in self.rules_]
        if len(self.tree_) > 1:
            rules.append(Rule(OTHERWISE, (), self.get_node_prediction(0)[0]))
        return rules

    def _find_used_names(self) -> set[str]:
        columns = np.unique(self.tree_.column[self.tree_.node_type != LEAF])
        return {self.attributes_[column].name for column in columns.tolist()}

    def _collect_tested_values(self) -> TestedValues:
        """Return the tested categories from the node arrays; building a forest's rules is slow."""
        tree = self.tree_
        tested_values = dict[str, set[str]]()
        for column in np.unique(tree.column[tree.node_type != LEAF]).tolist():
            attribute = self.attributes_[column]
            nodes = np.flatnonzero((tree.node_type == CATEGORIES) & (tree.column == column))
            branches = tree.branches[
                tree.branch_offset[nodes, None] + np.arange(len(attribute.categories))
            ]
            is_tested = ((branches >= 0) & (branches != tree.default_branch[nodes, None])).any(
                axis=0
            )
            tested_values[attribute.name] = set(compress(attribute.categories, is_tested))
        return tested_values

    def _grow_tree(
        self, table: Table, y: np.ndarray, weights: np.ndarray, class_count: int
    ) -> Tree:
        """Grow the tree, and apply reduced-error pruning if `pruning` is "validation"."""
        self._validate_numeric_parameter("max_depth", 0, integer=True, allow_none=True)
        self._validate_numeric_parameter("min_samples_split", 0)
        self._validate_numeric_parameter("min_samples_leaf", 0, allow_none=True)
        self._validate_numeric_parameter("max_branches", 2, integer=True, allow_none=True)
        self._validate_numeric_parameter("validation_fraction", 0.01, 0.99)
        self._validate_numeric_parameter("random_state", 0, integer=True, allow_none=True)
        self._validate_numeric_parameter("significance", 0, 1)
        min_leaf_weight = self.min_samples_leaf
        total_weight = weights.sum()
        if min_leaf_weight is None:
            min_leaf_weight = (
                DEFAULT_MIN_LEAF_WEIGHT if total_weight >= 2 * DEFAULT_MIN_LEAF_WEIGHT else 1
            )
        else:
            min_leaf_weight = resolve_min_samples(min_leaf_weight, total_weight)
        min_split_weight = resolve_min_samples(self.min_samples_split, total_weight)
        max_features = (
            None
            if self.max_features is None
            else resolve_max_features(self.max_features, table.shape[1])
        )
        parameters = build_tree_parameters(
            criterion=self.criterion,
            max_depth=self.max_depth,
            min_split=min_split_weight,
            min_leaf=min_leaf_weight,
            max_branches=self.max_branches,
            max_features=max_features,
            seed=self.random_state or 0,
        )
        self.attributes_ = table.attributes
        builder = TreeBuilder(table, y, class_count)
        if self.pruning != "validation" or np.count_nonzero(weights) < 2:
            return builder.grow_tree(weights, parameters, record_gains=True)
        is_validation = self._select_validation_rows(table, y, weights)
        tree = builder.grow_tree(weights * ~is_validation, parameters, record_gains=True)
        validation_data = table.values[is_validation], y[is_validation], weights[is_validation]
        return pruning.prune_on_validation(tree, *validation_data, self.regression)

    def _select_validation_rows(
        self, table: Table, y: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Return a mask of a stratified `validation_fraction` of rows, with their duplicates."""
        rows, is_validation = np.flatnonzero(weights), np.zeros(len(y), bool)
        strata = np.zeros(len(rows), np.intp) if self.regression else y[rows]
        groups = find_copy_groups(table[rows], y[rows])
        seed = self.random_state or 0
        validation_indices = draw_validation_rows(strata, self.validation_fraction, seed, groups)
        is_validation[rows[validation_indices]] = True
        return is_validation

    def _prune_insignificant_subtrees(
        self, tree: Tree, table: Table, y: np.ndarray, weights: np.ndarray
    ) -> Tree:
        if len(tree) == 1 or self.significance == 1 or self._is_resampled:
            return tree
        observation_counts = count_observations(table, y, weights)
        return prune_insignificant_subtrees(tree, table, y, observation_counts, self.significance)


@dataclass(eq=False, repr=False)
class DecisionTree(BaseDecisionTree, BaseClassifier):
    """A classification tree, after C4.5 release 8.

    It departs from C4.5 in five ways. It may split on whether a value is missing. It splits a
    column of over `max_branches` categories into two groups. It merges sibling leaves of one class.
    It prunes subtrees that are not significant. It does not raise subtrees.

    Parameters
    ----------
    criterion : {"gain_ratio", "entropy", "log_loss", "gini"}, default="gain_ratio"
        The split criterion. "entropy" and "log_loss" both mean information gain.
    max_depth : int or None, default=None
        Maximum number of tests on a path.
    min_samples_split : float, default=2
        Minimum weight of a node that is split. A value below 1 is a fraction of the total.
    min_samples_leaf : float or None, default=None
        Minimum weight in at least two branches of a split. A value below 1 is a fraction of the
        total. None means 2, or 1 if the total weight is below 4.
    max_branches : int or None, default=5
        A column with more categories at a node is split into two groups.
    pruning : {"pessimistic", "validation", "chi2"} or None, default="pessimistic"
        The pruning method.
    confidence : float, default=0.2
        Confidence factor of "pessimistic" pruning, in (0, 0.5]. Lower values prune more.
    significance : float, default=0.05
        Significance level of "chi2" pruning and of the test after "pessimistic" pruning, which
        1 disables.
    validation_fraction : float, default=0.3
        Fraction of the rows held out for "validation" pruning.
    class_weight : "balanced", dict or None, default=None
        Weight of each class in training.
    exclude : collection of str, default=()
        Columns to ignore.
    random_state : int or None, default=0
        Seed for `max_features` and the validation split.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        Number or fraction of randomly chosen columns tried at each node. None means all.

    Attributes
    ----------
    rules_ : list of PathRule
        One rule per leaf.
    classes_ : ndarray
        The class labels.
    tree_ : Tree
        The nodes, as arrays.
    feature_importances_ : ndarray
        Each column's fraction of the total impurity reduction.

    Examples
    --------
    >>> rows = [{"x": x} for x in (40, 48, 60, 72)]
    >>> print(DecisionTree().fit(rows, ["no", "no", "yes", "yes"]).rules_[1])
    r2: if x > 54 then yes [yes: 2].
    """

    criterion: str = "gain_ratio"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float | None = None
    max_branches: int | None = 5
    pruning: str | None = "pessimistic"
    confidence: float = 0.2
    significance: float = 0.05
    validation_fraction: float = 0.3
    class_weight: ClassWeight = None
    exclude: Collection[str] = ()
    random_state: int | None = 0
    max_features: str | float | None = None

    def has_valid_state(self) -> bool:
        shape = len(self.tree_), len(self.classes_)
        has_expected_shape = self.counts_.shape == self.tree_.sums.shape == shape
        return (
            super().has_valid_state()
            and has_expected_shape
            and are_valid_codes(self.labels_, *shape)
        )

    def get_node_prediction(self, node: int) -> tuple[Constant, LabelCounts]:
        class_constants = [to_constant(label) for label in self.classes_.tolist()]
        return class_constants[self.labels_[node]], sort_label_counts(
            class_constants, self.counts_[node].tolist()
        )

    def simplified(
        self, X: Dataset, y: Labels | None = None, sample_weight: SampleWeight | None = None
    ) -> ListLearner:
        """Fit `TreeRules` with this tree's parameters.

        Parameters
        ----------
        X : table-like
            The training data.
        y : array-like, optional
            The class labels.
        sample_weight : array-like, optional
            The weight of each row.

        Returns
        -------
        TreeRules
            A fitted list of pruned rules. This tree is not modified.
        """
        return TreeRules(self.clone()).fit(X, y, sample_weight)

    def _fit(self, table: Table, y: np.ndarray, weights: np.ndarray) -> None:
        self._validate_choice_parameter("criterion", ["gain_ratio", "entropy", "log_loss", "gini"])
        self._validate_choice_parameter("pruning", ["pessimistic", "validation", "chi2", None])
        self._validate_numeric_parameter("confidence", 1e-9, 0.5)
        tree = self._grow_tree(table, y, self._apply_class_weight(y, weights), len(self.classes_))
        table = Table(table.attributes, np.ascontiguousarray(table.values))  # for row-wise access
        if self.pruning == "pessimistic":
            tree = pruning.prune_pessimistically(tree, self.confidence)
            tree = self._prune_insignificant_subtrees(tree, table, y, weights)
        elif self.pruning == "chi2":
            tree = pruning.prune_by_chi_squared(tree, self.significance)
        tree = pruning.collapse_uniform_subtrees(tree)
        self.tree_ = pruning.merge_sibling_leaves(tree) if self.pruning else tree
        self.labels_ = self.tree_.sums.argmax(axis=1)
        leaf_indices = self.tree_.find_leaves(table.values)
        self.counts_ = self.tree_.aggregate_upward(
            count_by_group(leaf_indices, y, self.tree_.sums.shape, weights)
        )

    def _predict_codes(self, table: Table) -> np.ndarray:
        return self.labels_[self.tree_.find_leaves(table.values)]

    def _proba(self, table: Table) -> np.ndarray:
        leaf_indices = self.tree_.find_leaves(table.values)
        return compute_rule_probabilities(self.counts_, self.labels_)[leaf_indices]


@dataclass(eq=False, repr=False)
class DecisionTreeRegressor(BaseDecisionTree, BaseRegressor):
    """A regression tree that minimises squared error.

    A leaf predicts the mean of its rows, rounded to 7 significant digits, or to more if the
    target's range is small relative to the mean.

    Parameters
    ----------
    max_depth : int or None, default=None
        Maximum number of tests on a path.
    min_samples_split : float, default=2
        Minimum weight of a node that is split. A value below 1 is a fraction of the total.
    min_samples_leaf : float or None, default=None
        Minimum weight in at least two branches of a split. A value below 1 is a fraction of the
        total. None means 2, or 1 if the total weight is below 4.
    max_branches : int or None, default=2
        A column with more categories at a node is split into two groups.
    pruning : {"pessimistic", "validation"} or None, default="pessimistic"
        The pruning method. "pessimistic" uses Akaike's final prediction error.
    validation_fraction : float, default=0.3
        Fraction of the rows held out for "validation" pruning.
    exclude : collection of str, default=()
        Columns to ignore.
    random_state : int or None, default=0
        Seed for `max_features` and the validation split.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        Number or fraction of randomly chosen columns tried at each node. None means all.
    significance : float, default=0.05
        Significance level of the test after "pessimistic" pruning, which 1 disables.

    Attributes
    ----------
    rules_ : list of PathRule
        One rule per leaf.
    tree_ : Tree
        The nodes, as arrays.
    feature_importances_ : ndarray
        Each column's fraction of the total reduction in squared error.

    Examples
    --------
    >>> rows = [{"x": x} for x in (40, 48, 60, 72)]
    >>> model = DecisionTreeRegressor().fit(rows, [1.5, 1.5, 4.5, 4.5])
    >>> model.predict([{"x": 70}]).tolist()
    [4.5]
    """

    criterion = "squared_error"

    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float | None = None
    max_branches: int | None = 2
    pruning: str | None = "pessimistic"
    validation_fraction: float = 0.3
    exclude: Collection[str] = ()
    random_state: int | None = 0
    max_features: str | float | None = None
    significance: float = 0.05

    def has_valid_state(self) -> bool:
        shapes = {self.means_.shape, self.counts_.shape, self.tree_.sums.ravel().shape}
        return super().has_valid_state() and shapes == {(len(self.tree_),)}

    def get_node_prediction(self, node: int) -> tuple[Constant, LabelCounts]:
        return normalize_number(self.means_[node]), sort_label_counts(
            [ROW_COUNT_KEY], [float(self.counts_[node])]
        )

    def _fit(self, table: Table, y: np.ndarray, weights: np.ndarray) -> None:
        self._validate_choice_parameter("pruning", ["pessimistic", "validation", None])
        tree = self._grow_tree(table, y, weights, 0)
        if self.pruning == "pessimistic":
            tree = pruning.prune_by_prediction_error(tree)
            tree = self._prune_insignificant_subtrees(tree, table, y, weights)
        self.tree_ = tree
        target_range = np.ptp(y[weights > 0]) or np.abs(y).max() * CONSTANT_TARGET_RANGE or 1
        means = self.tree_.sums[:, 0] / self.tree_.weight
        magnitudes = np.abs(means).clip(target_range * MIN_RELATIVE_MEAN, target_range)
        decimal_places = LEAF_MEAN_DIGITS - np.ceil(np.log10(magnitudes)).astype(int)
        self.means_ = np.array(
            list(map(round, means.tolist(), decimal_places.tolist(), strict=True))
        )
        leaf_indices = self.tree_.find_leaves(table.values)
        self.counts_ = self.tree_.aggregate_upward(
            np.bincount(leaf_indices, weights, len(self.tree_))
        )

    def _predict(self, table: Table) -> np.ndarray:
        return self.means_[self.tree_.find_leaves(table.values)]
