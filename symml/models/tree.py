"""The array representation of a decision tree, and the routing of rows to leaves."""

from dataclasses import dataclass, fields, replace

import numpy as np

from symml.jit.decorators import kernel

LEAF, THRESHOLD, CATEGORIES, MISSING_SPLIT = range(4)
ROW_BLOCK_SIZE = 128


@dataclass(frozen=True, eq=False)
class Tree:
    """A decision tree as parallel arrays. The root is node 0, and children follow their parent.

    A node has `child_count` consecutive children, starting at `first_child`. A `THRESHOLD` node
    sends values up to `threshold` to branch 0. A `MISSING_SPLIT` node sends missing values to
    branch 1. A `CATEGORIES` node sends code c to branch `branches[branch_offset + c]`. Every other
    missing or unseen value takes `default_branch`, which has the largest training weight.

    `sums` holds each class's training weight or, for a numeric target, its weighted total.
    """

    node_type: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    first_child: np.ndarray
    child_count: np.ndarray
    default_branch: np.ndarray
    branch_offset: np.ndarray
    parent: np.ndarray
    depth: np.ndarray
    weight: np.ndarray
    sums: np.ndarray
    impurity: np.ndarray
    gains: np.ndarray  # of each column, if they were recorded
    branches: np.ndarray  # -1 for a category that no training row had at the node
    n_categories: np.ndarray  # of each column

    def __len__(self) -> int:
        return len(self.node_type)

    def has_valid_state(self) -> bool:
        """Return whether the arrays form a tree in which routing a row stays within bounds."""
        lengths = {len(getattr(self, name)) for name in NODE_FIELD_NAMES}
        if lengths != {len(self)} or self.sums.ndim != 2:
            return False
        internal_nodes = np.flatnonzero(self.node_type != LEAF)
        first_child, child_count, column = (
            a[internal_nodes].astype(int) for a in (self.first_child, self.child_count, self.column)
        )
        is_categorical = self.node_type[internal_nodes] == CATEGORIES
        invariants = [
            (self.node_type >= LEAF) & (self.node_type <= MISSING_SPLIT),
            (self.parent[1:] >= 0) & (self.depth[1:] == self.depth[self.parent[1:]] + 1),
            (internal_nodes < first_child)
            & (first_child + child_count <= len(self))
            & (is_categorical | (child_count == 2)),
            (column >= 0) & (column < len(self.n_categories)),
            (self.default_branch[internal_nodes] >= 0)
            & (self.default_branch[internal_nodes] < child_count),
        ]
        return all(invariant.all() for invariant in invariants) and self._has_valid_branches(
            internal_nodes[is_categorical]
        )

    def _has_valid_branches(self, nodes: np.ndarray) -> bool:
        nodes = nodes[self.branch_offset[nodes].argsort()]
        starts = self.branch_offset[nodes].astype(int)
        ends = starts + self.n_categories[self.column[nodes]]
        if not ((starts >= 0) & (starts < ends) & (ends <= len(self.branches))).all():
            return False
        max_branches = np.maximum.reduceat(
            np.append(self.branches, -1), np.c_[starts, ends].ravel()
        )[::2]
        return bool(
            (max_branches < self.child_count[nodes]).all() and self.branches.min(initial=0) >= -1
        )

    def get_children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node] + self.child_count[node])

    def get_category_branches(self, node: int) -> np.ndarray:
        """Return a view of the branch index of each category at a `CATEGORIES` node."""
        return self.branches[self.branch_offset[node] :][: self.n_categories[self.column[node]]]

    def group_by_depth(self) -> list[np.ndarray]:
        """Return the indices of the nodes at each depth, starting with the root."""
        order = np.argsort(self.depth, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.depth[order])) + 1)

    def find_leaves(self, values: np.ndarray) -> np.ndarray:
        """Return the index of the leaf that each row of encoded `values` reaches."""
        leaves = np.zeros(len(values), np.uint32)
        rows = np.ascontiguousarray(values).view()
        rows.flags.writeable = False  # a single array type needs a single compilation
        node_arrays = (
            self.node_type,
            self.column,
            self.first_child,
            self.default_branch,
            self.branch_offset,
            self.branches,
        )
        if self.node_type[0] != LEAF:
            node_type, column, first_child, default_branch, branch_offset, branches = (
                np.asarray(array, np.int32) for array in node_arrays
            )
            active_rows = np.empty(ROW_BLOCK_SIZE, np.uint32)
            _route_rows(
                rows, node_type, column, first_child, default_branch, branch_offset, branches,
                self.threshold, self.n_categories, active_rows, leaves,
            )  # fmt: skip
        return leaves.astype(np.intp)

    def collapse_nodes(self, leaves: np.ndarray, dropped: np.ndarray | None = None) -> Tree:
        """Return the tree with the nodes in the mask `leaves` as leaves, and without `dropped`."""
        leaves = leaves | (self.node_type == LEAF)
        is_retained = np.ones(len(self), bool) if dropped is None else ~dropped
        _drop_descendants(is_retained, leaves, self.parent.astype(np.intp))
        if is_retained.all():
            return self
        new_indices = np.cumsum(is_retained, dtype=np.int32) - is_retained
        tree = replace(
            self,
            node_type=np.where(leaves, LEAF, self.node_type),
            child_count=np.where(leaves, 0, self.child_count),
            first_child=np.where(leaves, 0, new_indices[self.first_child]),
            parent=new_indices[self.parent],
        )
        return replace(
            tree, **{name: getattr(tree, name)[is_retained] for name in NODE_FIELD_NAMES}
        )

    def aggregate_upward(self, leaf_values: np.ndarray) -> np.ndarray:
        """Return the sum of `leaf_values` over the subtree of each node."""
        totals = np.array(leaf_values, float, order="C")
        _add_to_parents(totals.reshape(len(self), -1), self.parent.astype(np.intp))
        return totals

    def compute_importances(self) -> np.ndarray:
        """Return each column's fraction of the total impurity decrease."""
        impurity_decrease = self.impurity - np.bincount(
            self.parent[1:], self.impurity[1:], len(self)
        )
        is_internal = self.node_type != LEAF
        totals = np.bincount(
            self.column[is_internal], impurity_decrease[is_internal].clip(0), len(self.n_categories)
        )
        return totals / totals.sum() if totals.any() else totals.astype(float)


NODE_FIELD_NAMES = [f.name for f in fields(Tree) if f.name not in ("branches", "n_categories")]


@kernel(_nrt=False)
def _drop_descendants(is_retained: np.ndarray, leaves: np.ndarray, parent: np.ndarray) -> None:
    """Clear `is_retained` for each descendant of a leaf or of a node that is not retained."""
    for node in range(1, len(is_retained)):
        is_retained[node] &= is_retained[parent[node]] and not leaves[parent[node]]


@kernel(_nrt=False)
def _add_to_parents(totals: np.ndarray, parent: np.ndarray) -> None:
    for node in range(len(totals) - 1, 0, -1):
        for column in range(totals.shape[1]):
            totals[parent[node], column] += totals[node, column]


@kernel(_nrt=False)
def _route_rows(
    values: np.ndarray, node_type: np.ndarray, column: np.ndarray, first_child: np.ndarray,
    default_branch: np.ndarray, branch_offset: np.ndarray, branches: np.ndarray,
    threshold: np.ndarray, n_categories: np.ndarray, active_rows: np.ndarray, leaves: np.ndarray,
) -> None:  # fmt: skip
    """Write each row's leaf to `leaves`. Rows descend in blocks, to hide memory latency."""
    for block in range(0, len(values), ROW_BLOCK_SIZE):
        count = min(ROW_BLOCK_SIZE, len(values) - block)
        for i in range(count):
            active_rows[i] = block + i
        while count:
            for i in range(count):
                row = active_rows[i]
                node = leaves[row]
                value = values[row, np.uint32(column[node])]
                branch = np.int32(value > threshold[node])
                if node_type[node] == MISSING_SPLIT:
                    branch = np.int32(value != value)
                elif node_type[node] == CATEGORIES or value != value:
                    branch = np.int32(-1)
                    if value < n_categories[np.uint32(column[node])]:
                        branch = branches[np.uint64(branch_offset[node] + np.int64(value))]
                    branch = branch if branch >= 0 else default_branch[node]
                leaves[row] = first_child[node] + branch
            active_count, count = count, 0
            for i in range(active_count):  # a separate loop, so the one above has no dependency
                row = active_rows[i]
                active_rows[np.uint64(count)], count = row, count + (node_type[leaves[row]] != LEAF)
