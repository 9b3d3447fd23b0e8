"""Fitting many unpruned trees on one table, which is sorted only once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from symml.data.table import Table
from symml.learners.ensembles.base import BaseEnsemble, EnsembleMember
from symml.learners.tree.builder import TreeBuilder, build_tree_parameters
from symml.learners.tree.learner import DecisionTree, DecisionTreeRegressor
from symml.models.tree import Tree
from symml.preparation.encoding import is_identifier_column

SORTING_COST = 4  # the cost of sorting a column at a node, relative to keeping it presorted

type TreeMember = DecisionTree | DecisionTreeRegressor


class TreeFactory:
    """A callable that returns a fitted tree, given sample weights and a seed.

    The trees share the attributes and classes of `ensemble`.
    """

    def __init__(
        self,
        ensemble: BaseEnsemble,
        table: Table,
        y: np.ndarray,
        *,
        criterion: str,
        max_depth: int | None,
        max_branches: int,
        min_split: float,
        min_leaf: float,
        max_features: int | None = None,
    ) -> None:
        self.regression = ensemble.regression
        self.target = ensemble.target_
        self.attributes = table.attributes
        self.attribute_names = {attribute.name for attribute in table.attributes}
        self.classes = np.empty(0) if self.regression else ensemble.classes_
        self.criterion, self.max_depth, self.max_branches = criterion, max_depth, max_branches
        self.build_parameters = partial(
            build_tree_parameters,
            criterion=criterion,
            max_depth=max_depth,
            max_branches=max_branches,
            min_split=min_split,
            min_leaf=min_leaf,
            max_features=max_features,
        )
        presorted = max_features is None or max_features * SORTING_COST > table.shape[1]
        self.builder = TreeBuilder(_mask_identifier_columns(table), y, len(self.classes), presorted)

    def __call__(self, weights: np.ndarray, seed: int) -> TreeMember:
        return self._build_member(self.builder.grow_tree(weights, self.build_parameters(seed=seed)))

    def _build_member(self, tree: Tree) -> TreeMember:
        member: TreeMember = (DecisionTreeRegressor if self.regression else DecisionTree)(
            max_depth=self.max_depth, max_branches=self.max_branches, pruning=None
        )
        member.schema_ = member.attributes_ = self.attributes
        member.required_names_, member.target_ = self.attribute_names, self.target
        member.tree_ = tree = _downcast_tree(tree)
        if isinstance(member, DecisionTreeRegressor):
            member.means_, member.counts_ = tree.sums[:, 0] / tree.weight, tree.weight
        else:
            member.criterion, member.classes_ = self.criterion, self.classes
            member.labels_, member.counts_ = _downcast_array(tree.sums.argmax(axis=1)), tree.sums
        return member


def has_shared_schema(members: Sequence[EnsembleMember], ensemble: BaseEnsemble) -> bool:
    """Return whether every member is a tree with the attributes and output count of `ensemble`.

    Such members need no input validation of their own.
    """
    output_count = 1 if ensemble.regression else len(ensemble.classes_)
    attributes = ensemble.required_attributes_
    return all(
        isinstance(member, DecisionTree | DecisionTreeRegressor)
        and member.attributes_ == attributes
        and member.tree_.sums.shape[1] == output_count
        for member in members
    )


def _downcast_tree(tree: Tree) -> Tree:
    """Return `tree` with smaller dtypes, which need a half to a quarter of the memory."""
    return replace(
        tree,
        node_type=_downcast_array(tree.node_type),
        column=_downcast_array(tree.column),
        first_child=_downcast_array(tree.first_child),
        child_count=_downcast_array(tree.child_count),
        default_branch=_downcast_array(tree.default_branch),
        branch_offset=_downcast_array(tree.branch_offset),
        parent=_downcast_array(tree.parent),
        depth=_downcast_array(tree.depth),
        sums=_downcast_array(tree.sums),
        branches=_downcast_array(tree.branches),
    )


def _downcast_array(values: np.ndarray) -> np.ndarray:
    """Return integer `values` in the smallest dtype that holds the sum of any two.

    Any other array is returned unchanged.
    """
    maximum = min(values.max(initial=0), 2**29)
    with np.errstate(invalid="ignore"):
        downcast = values.astype(np.min_scalar_type(-2 * int(maximum) - 2))
    return downcast if np.array_equal(downcast, values) else values


def _mask_identifier_columns(table: Table) -> Table:
    """Return `table` with zeros in each column where most categories occur in only one row."""
    is_identifier = np.array(
        [
            not attribute.is_ordinal and is_identifier_column(table, j)
            for j, attribute in enumerate(table.attributes)
        ]
    )
    if not is_identifier.any():
        return table
    return Table(table.attributes, np.where(is_identifier, 0, table.values))
