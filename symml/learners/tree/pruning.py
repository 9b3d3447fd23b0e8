"""Bottom-up pruning: a subtree is replaced by a leaf if the leaf's cost is no higher."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
lazy from scipy.special import chdtrc

from symml.jit.decorators import kernel
from symml.models.tree import CATEGORIES, LEAF, Tree

PRUNING_TOLERANCE = 0.1  # as in C4.5, a leaf is preferred if within this many estimated errors
PARAMETERS_PER_LEAF = 4  # degrees of freedom charged for a regression leaf's mean and its split

# A regression leaf must explain this fraction of the total squared error or, if it is less, the
# squared error of this many average rows.
MIN_EXPLAINED_FRACTION, MIN_EXPLAINED_ROWS = 0.001, 2


def prune_by_cost(tree: Tree, leaf_costs: np.ndarray, tolerance: float) -> Tree:
    """Prune each node whose `leaf_costs` entry is within `tolerance` of its best subtree's cost."""
    subtree_costs = np.where(tree.node_type == LEAF, np.inf, 0.0)
    add_subtree_costs(subtree_costs, leaf_costs, tree.parent.astype(np.intp), 1.0 * tolerance)
    return tree.collapse_nodes(leaf_costs <= subtree_costs + tolerance)


@kernel(_nrt=False)
def add_subtree_costs(
    subtree_costs: np.ndarray, leaf_costs: np.ndarray, parent_indices: np.ndarray, tolerance: float
) -> None:
    """Add each node's cost, after pruning as in `prune_by_cost`, to its parent's, bottom-up."""
    for node in range(len(leaf_costs) - 1, 0, -1):
        is_pruned = leaf_costs[node] <= subtree_costs[node] + tolerance
        subtree_costs[parent_indices[node]] += (
            leaf_costs[node] if is_pruned else subtree_costs[node]
        )


def collapse_uniform_subtrees(tree: Tree) -> Tree:
    """Prune every subtree whose nodes all predict the same class."""
    labels = tree.sums.argmax(axis=1)
    differing_child_counts = np.bincount(tree.parent, labels != labels[tree.parent], len(tree))
    return tree.collapse_nodes(tree.aggregate_upward(differing_child_counts) == 0)


def estimate_pessimistic_errors(
    weight: np.ndarray, errors: np.ndarray, confidence: float
) -> np.ndarray:
    """Return C4.5's upper confidence limit on the errors among `weight` unseen rows.

    The limit is exact for no errors, and from one error on is the normal approximation.

    >>> estimate_pessimistic_errors(np.array([6.0, 9.0, 1.0]), np.zeros(3), 0.25).round(2).tolist()
    [1.24, 1.28, 0.75]
    """
    z = NormalDist().inv_cdf(1 - confidence)
    error_rate = np.minimum(1, (np.maximum(errors, 1) + 0.5) / weight)
    margin = z * np.sqrt(error_rate * (1 - error_rate) / weight + (z / weight) ** 2 / 4)
    normal_bound = weight * (error_rate + z * z / (2 * weight) + margin) / (1 + z * z / weight)
    zero_error_bound = weight * (1 - confidence ** (1 / weight))
    return zero_error_bound + np.minimum(errors, 1) * (normal_bound - zero_error_bound)


def prune_pessimistically(tree: Tree, confidence: float) -> Tree:
    """Apply C4.5's error-based pruning, without subtree raising."""
    errors = tree.weight - tree.sums.max(axis=1)
    return prune_by_cost(
        tree, estimate_pessimistic_errors(tree.weight, errors, confidence), PRUNING_TOLERANCE
    )


def prune_by_prediction_error(tree: Tree) -> Tree:
    """Prune a regression tree by Akaike's final prediction error, much as M5 does.

    A leaf must also explain `MIN_EXPLAINED_FRACTION` of the total squared error, or that of
    `MIN_EXPLAINED_ROWS` average rows.
    """
    residual_degrees_of_freedom = np.maximum(tree.weight - PARAMETERS_PER_LEAF, 1)
    min_error_reduction = tree.impurity[0] * min(
        MIN_EXPLAINED_FRACTION, MIN_EXPLAINED_ROWS / tree.weight[0]
    )
    return prune_by_cost(
        tree,
        tree.impurity * (tree.weight + PARAMETERS_PER_LEAF) / residual_degrees_of_freedom
        + min_error_reduction,
        0,
    )


def prune_on_validation(
    tree: Tree, values: np.ndarray, y: np.ndarray, weights: np.ndarray, is_regression: bool
) -> Tree:
    """Apply reduced-error pruning, by the errors or squared errors on held-out rows."""
    predictions = tree.sums[:, 0] / tree.weight if is_regression else tree.sums.argmax(axis=1)
    leaf_costs, nodes = np.zeros(len(tree)), tree.find_leaves(values)
    while len(nodes):
        loss = (predictions[nodes] - y) ** 2 if is_regression else predictions[nodes] != y
        np.add.at(leaf_costs, nodes, weights * loss)
        has_parent = nodes > 0
        nodes = tree.parent[nodes[has_parent]]
        y = y[has_parent]
        weights = weights[has_parent]
    return prune_by_cost(tree, leaf_costs, 0)


def prune_by_chi_squared(tree: Tree, significance: float) -> Tree:
    """Prune each split that is not significant and has no significant split below it."""
    parent_indices = tree.parent[1:]
    expected_counts = (
        tree.sums[parent_indices] * (tree.weight[1:] / tree.weight[parent_indices])[:, None]
    )
    chi_squared_terms = (
        (tree.sums[1:] - expected_counts) ** 2 / np.where(expected_counts > 0, expected_counts, 1)
    ).sum(axis=1)
    degrees_of_freedom = np.maximum(1, (tree.child_count - 1) * ((tree.sums > 0).sum(axis=1) - 1))
    is_retained = (
        chdtrc(degrees_of_freedom, np.bincount(parent_indices, chi_squared_terms, len(tree)))
        < significance
    )
    for level in reversed(tree.group_by_depth()[1:]):
        is_retained[tree.parent[level[is_retained[level]]]] = True
    return tree.collapse_nodes(~is_retained)


def merge_sibling_leaves(tree: Tree) -> Tree:
    """Merge the sibling leaves of a categorical split that predict the same class."""
    tree = replace(
        tree,
        branches=tree.branches.copy(),
        child_count=tree.child_count.copy(),
        default_branch=tree.default_branch.copy(),
        weight=tree.weight.copy(),
        sums=tree.sums.copy(),
        impurity=tree.impurity.copy(),
    )
    labels = np.where(tree.node_type == LEAF, tree.sums.argmax(axis=1), -1 - np.arange(len(tree)))
    is_merged = np.zeros(len(tree), bool)
    for node in np.flatnonzero((tree.node_type == CATEGORIES) & (tree.child_count > 2)).tolist():
        first_child_by_label: dict[int, int] = {}
        for child in tree.get_children(node):
            first_child = first_child_by_label.setdefault(labels[child], child)
            if first_child != child:
                is_merged[child] = True
                for totals in (tree.weight, tree.sums, tree.impurity):
                    totals[first_child] += totals[child]
        branch_by_label = {
            key: branch_index for branch_index, key in enumerate(first_child_by_label)
        }
        branch_mapping = np.array(
            [branch_by_label[labels[child]] for child in tree.get_children(node)] + [-1]
        )
        tree.get_category_branches(node)[:] = branch_mapping[tree.get_category_branches(node)]
        tree.child_count[node] = len(first_child_by_label)
        tree.default_branch[node] = tree.weight[list(first_child_by_label.values())].argmax()
    return tree.collapse_nodes(tree.node_type == LEAF, is_merged)
