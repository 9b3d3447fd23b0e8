"""Pruning of subtrees that the search could have found in shuffled labels.

Error estimates ignore that each split is the best of many, so they retain large trees on noise.
A subtree's net evidence is the sum of its splits' evidence minus the log of their candidate counts.
"""

import numpy as np

from symml.data.table import Table
from symml.learners.base.signal_test import compute_column_evidence
from symml.learners.tree.pruning import add_subtree_costs
from symml.measures.split_significance import (
    MIN_TESTED_COUNT,
    compute_class_evidence,
    compute_mean_evidence,
)
from symml.models.labels import count_by_group
from symml.models.tree import CATEGORIES, LEAF, THRESHOLD, Tree

# In subtrees of fewer observations, the test discards more real splits than spurious ones.
MIN_SUBTREE_COUNT = 500


def prune_insignificant_subtrees(
    tree: Tree, table: Table, y: np.ndarray, observation_counts: np.ndarray, significance: float
) -> Tree:
    """Prune the subtrees whose net evidence is negative.

    If the data has a pattern at the level `significance`, only subtrees of `MIN_SUBTREE_COUNT`
    observations or more are pruned. `y` holds class codes or numbers, and `observation_counts`
    is from `count_observations`.
    """
    if observation_counts.sum() < MIN_TESTED_COUNT:
        return tree
    measure_branches = (
        _measure_class_branches if y.dtype.kind in "iu" else _measure_regression_branches
    )
    node_sizes, evidence = measure_branches(
        tree, tree.find_leaves(table.values), y, observation_counts
    )
    is_heaviest = np.arange(len(tree)) == (tree.first_child + tree.default_branch)[tree.parent]
    evidence[is_heaviest] = evidence[0] = 0  # the other branches determine the heaviest
    search_costs = _compute_search_costs(tree, node_sizes, table)
    net_costs = search_costs - np.bincount(tree.parent, evidence, len(tree))
    add_subtree_costs(net_costs, np.zeros(len(tree)), tree.parent.astype(np.intp), 0.0)
    net_evidence = -net_costs
    is_pruned = net_evidence < 0
    min_evidence = -np.log(max(significance, 1e-300))
    if (
        net_evidence[0] > min_evidence
        or compute_column_evidence(table, y, observation_counts) > min_evidence
    ):
        is_pruned &= node_sizes >= MIN_SUBTREE_COUNT
    return tree.collapse_nodes(is_pruned) if (is_pruned & (tree.node_type != LEAF)).any() else tree


def _measure_class_branches(
    tree: Tree, leaf_indices: np.ndarray, y: np.ndarray, observation_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's observations, and the evidence that it differs from its parent."""
    counts = tree.aggregate_upward(
        count_by_group(leaf_indices, y, tree.sums.shape, observation_counts)
    )
    return counts.sum(axis=1), compute_class_evidence(counts[tree.parent], counts)


def _measure_regression_branches(
    tree: Tree, leaf_indices: np.ndarray, y: np.ndarray, observation_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the same as `_measure_class_branches`, for a numeric target."""
    y = (y - y.mean()) / (y.std() or 1)
    moments = [
        np.bincount(leaf_indices, observation_counts * y**power, len(tree)) for power in range(3)
    ]
    node_sizes, sums, square_sums = tree.aggregate_upward(np.column_stack(moments)).T
    extremes = np.full((2, len(tree)), -np.inf)  # the largest y, and the largest -y
    for extreme, signed_y in zip(extremes, (y, -y), strict=True):
        np.maximum.at(extreme, leaf_indices, np.where(observation_counts > 0, signed_y, -np.inf))
    for level in reversed(tree.group_by_depth()[1:]):
        np.maximum.at(extremes.T, tree.parent[level], extremes.T[level])
    parent_indices = tree.parent
    parent_sizes = node_sizes[tree.parent].clip(1e-9)
    parent_means = sums[parent_indices] / parent_sizes
    deviation = sums - node_sizes * parent_means
    variance = (
        (square_sums[parent_indices] / parent_sizes - parent_means**2)
        * node_sizes
        * (1 - node_sizes / parent_sizes)
    )
    # A branch with most of the rows deviates because the rest deviate in the other direction.
    is_upward = (deviation > 0) == (2 * node_sizes <= parent_sizes)
    largest_term = np.where(
        is_upward,
        extremes[0, parent_indices] - parent_means,
        extremes[1, parent_indices] + parent_means,
    )
    return node_sizes, compute_mean_evidence(deviation, variance, largest_term)


def _compute_search_costs(tree: Tree, node_sizes: np.ndarray, table: Table) -> np.ndarray:
    """Return the log of the number of candidate splits at each node.

    The thresholds of a column are so correlated that they count as about log(rows) independent
    tests (Miller and Siegmund, 1982). A grouping of categories costs one bit for each.
    """
    ordinal_columns = [
        index for index, attribute in enumerate(table.attributes) if attribute.is_ordinal
    ]
    is_grouping = (tree.node_type == CATEGORIES) & ~np.isin(tree.column, ordinal_columns)
    is_threshold = np.isin(tree.node_type, (THRESHOLD, CATEGORIES)) & ~is_grouping
    costs = np.log(len(tree.n_categories) * np.log(node_sizes.clip(np.exp(1))) ** is_threshold)
    for node in np.flatnonzero(is_grouping).tolist():
        category_count = np.count_nonzero(tree.get_category_branches(node) >= 0)
        if category_count > tree.child_count[node]:
            costs[node] += np.log(2) * (category_count - 1)
    return costs * (tree.node_type != LEAF)
