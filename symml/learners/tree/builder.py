"""Tree construction: presorts the columns, allocates buffers and calls the kernel."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real

import numpy as np

from symml.data.column_statistics import iter_row_blocks
from symml.data.table import Table
from symml.errors import LimitError, ModelError
from symml.learners.tree import kernels
from symml.learners.tree.kernels import UNLIMITED, TreeKernelState, TreeParameters
from symml.logic.schema import DATE, Attribute
from symml.models.tree import CATEGORIES, THRESHOLD, Tree
from symml.parallel import map_in_threads
from symml.preparation.thresholds import compute_short_thresholds

MIN_LEAF_WEIGHT = 1e-6  # so that no branch is empty
SORT_STEPS_PER_CELL = 10
TRANSPOSED_BLOCK_CELLS = 2**16  # a block of rows fits in the CPU's cache

# Sizes of the buffers. If the kernel exhausts one, the tree is grown again in larger buffers.
BUFFER_GROWTH_FACTOR = 4
POOL_FACTOR_WITH_MISSING = 4  # a row with a missing value is copied to every branch
SPARE_NODE_COUNT = 8
MAX_ESTIMATED_DEPTH = 32  # caps the exponent in the estimate of the node count
BRANCHES_PER_NODE, SPARE_CATEGORICAL_SPLITS = 8, 64


def build_tree_parameters(
    criterion: str = "gain_ratio",
    max_depth: int | None = None,
    min_split: float = 2,
    min_leaf: float = 1,
    max_branches: int | None = None,
    max_features: int | None = None,
    seed: int = 0,
) -> TreeParameters:
    """Return `TreeParameters` with the exact types that the kernel is compiled for."""
    return TreeParameters(
        uses_entropy=criterion in ("gain_ratio", "entropy", "log_loss"),
        uses_gain_ratio=criterion == "gain_ratio",
        max_depth=UNLIMITED if max_depth is None else int(max_depth),
        min_split_weight=float(max(min_split, 2 * min_leaf)),
        min_leaf_weight=float(max(min_leaf, MIN_LEAF_WEIGHT)),
        max_branches=int(max_branches or UNLIMITED),
        max_features=int(max_features or UNLIMITED),
        seed=int(seed) % kernels.LCG_MODULUS,
    )


def resolve_max_features(max_features: object, column_count: int) -> int:
    """Return the number of columns tried at a node, from a name, count, fraction or None."""
    counts_by_name = {
        "sqrt": column_count**0.5,
        "log2": np.log2(column_count or 1),
        None: column_count,
    }
    if isinstance(max_features, str | None) and max_features in counts_by_name:
        return max(1, int(counts_by_name[max_features]))
    if isinstance(max_features, Integral) and int(max_features) > 0:
        return int(max_features)
    if isinstance(max_features, Real) and 0 < float(max_features) <= 1:
        return max(1, int(float(max_features) * column_count))
    raise ModelError(
        "max_features must be sqrt, log2, a positive integer, a fraction in (0, 1] or none, "
        f"got {max_features!r}"
    )


def resolve_min_samples(min_samples: float, total_weight: float) -> float:
    """Return `min_samples` as a weight. As in scikit-learn, a value under 1 is a fraction."""
    return float(np.ceil(min_samples * total_weight - 1e-9)) if min_samples < 1 else min_samples


def count_categories(attributes: Sequence[Attribute]) -> list[int]:
    """Return `Tree.n_categories`: each attribute's category count, or -1 if it is ordered."""
    return [-1 if attribute.is_ordered else len(attribute.categories) for attribute in attributes]


class TreeBuilder:
    """Grows trees from one table. `y` holds class codes, or numbers if `class_count` is 0.

    `grow_tree` does not modify the builder, so threads may share one. If nodes try only a small
    fraction of the columns, `presorted=False` is faster and uses less memory.
    """

    def __init__(
        self, table: Table, y: np.ndarray, class_count: int, presorted: bool = True
    ) -> None:
        if len(table) >= kernels.ROW_MASK or class_count > kernels.CLASS_MASK:
            raise LimitError(
                f"a tree takes under {kernels.ROW_MASK:,} rows "
                f"and at most {kernels.CLASS_MASK:,} classes"
            )
        self.table = table
        self.sum_count = max(1, class_count)
        self.y = np.array(y if class_count else np.zeros(len(y)), np.uint16)
        if class_count:
            self.target_mean, self.target_scale = 0.0, 1.0
            self.target_values = np.ones(len(y))
        else:  # standardize, so that the kernel's tolerances suit a target of any scale
            self.target_mean = float(y.mean())
            self.target_scale = float(y.std()) or 1.0
            self.target_values = (y - self.target_mean) / self.target_scale
        self.category_counts = np.array(count_categories(table.attributes), np.int64)
        self.is_ordinal = np.array([attribute.is_ordinal for attribute in table.attributes], bool)
        # The kernel splits an ordinal column as a numeric one.
        self.search_category_counts = np.where(self.is_ordinal, -1, self.category_counts)
        self.branch_capacity = int(self.search_category_counts.max(initial=2)) + 2
        self.is_presorted = presorted
        self.is_date = np.array([attribute.kind == DATE for attribute in table.attributes], bool)
        is_numeric = self.search_category_counts < 0
        self.storage_indices = np.where(
            is_numeric, np.cumsum(is_numeric), np.cumsum(~is_numeric) - 1
        ).astype(np.int64)
        self.keys = np.empty((1 + is_numeric.sum(), len(y)), np.int64)
        self.category_codes = np.empty(((~is_numeric).sum(), len(y)), np.int32)
        self.keys[0] = np.arange(len(y))
        self.has_no_missing = True
        blocks = iter_row_blocks(len(y), table.shape[1], TRANSPOSED_BLOCK_CELLS)
        map_in_threads(self._copy_rows, blocks, table.values.size)
        class_row_keys = self.y.astype(np.int64) << kernels.ROW_BITS | self.keys[0]
        encode_column = partial(_encode_keys, class_row_keys, presorted)
        map_in_threads(encode_column, self.keys[1:], SORT_STEPS_PER_CELL * self.keys[1:].size)
        integers = np.arange(2 * len(y) + 2.0)
        self.xlogx_table = integers * np.log2(integers.clip(1))

    def _copy_rows(self, rows: slice) -> None:
        """Transpose `rows` of the table to `category_codes` and, as floats, to `keys`."""
        columns, is_numeric = self.table.values[rows].T, self.search_category_counts < 0
        if np.isnan(columns).any():
            self.has_no_missing = False
        self.keys.view(float)[1:, rows] = columns[is_numeric]
        self.category_codes[:, rows] = np.fmax(columns[~is_numeric], -1)

    def grow_tree(
        self, weights: np.ndarray, parameters: TreeParameters, record_gains: bool = False
    ) -> Tree:
        """Grow a tree from the rows of positive weight. `record_gains` fills `Tree.gains`."""
        buffer_factor = 1
        while not (tree := self._try_grow_tree(weights, parameters, record_gains, buffer_factor)):
            buffer_factor *= BUFFER_GROWTH_FACTOR
        return tree

    def _try_grow_tree(
        self,
        weights: np.ndarray,
        parameters: TreeParameters,
        record_gains: bool,
        buffer_factor: int,
    ) -> Tree | None:
        """Grow a tree in buffers scaled by `buffer_factor`. Return None if they are too small.

        The buffers are oversized, because pages that are never written use no memory.
        """
        row_count = int(np.count_nonzero(weights))
        column_count = len(self.storage_indices)
        max_leaves = self.branch_capacity ** min(parameters.max_depth, MAX_ESTIMATED_DEPTH)
        node_capacity = buffer_factor * (
            min(2 * row_count, max_leaves) + self.branch_capacity + SPARE_NODE_COUNT
        )
        pool_factor = (
            buffer_factor if self.has_no_missing else buffer_factor * POOL_FACTOR_WITH_MISSING
        )
        state = self._allocate_state(weights, pool_factor, node_capacity, buffer_factor)
        nodes = np.zeros(node_capacity, kernels.NODE_DTYPE)
        gains = np.zeros((node_capacity, column_count if record_gains else 0), np.float32)
        nodes["row_count"][0] = nodes["free_start"][0] = row_count
        scratch_arrays = (
            np.zeros(node_capacity, np.int64),
            np.arange(column_count),
            np.zeros(column_count, kernels.SPLIT_DTYPE),
        )
        node_count, branch_count = kernels.grow_tree(
            nodes, gains, *scratch_arrays, parameters, state
        )
        if not node_count:
            return None
        return self._build_tree(
            nodes[:node_count],
            state.node_sums[:node_count],
            gains[:node_count],
            state.category_branches[:branch_count],
        )

    def _allocate_state(
        self, weights: np.ndarray, pool_factor: int, node_capacity: int, buffer_factor: int
    ) -> TreeKernelState:
        has_weight = weights > 0
        sum_count = self.sum_count
        branch_capacity = self.branch_capacity
        rows = np.flatnonzero(has_weight)
        row_count = len(rows)
        key_list_count = len(self.keys) if self.is_presorted else 1
        pool = np.empty((key_list_count, row_count * pool_factor), np.int64)
        pool_weights = np.empty(row_count * pool_factor)
        pool[0, :row_count] = rows
        pool_weights[:row_count] = weights[rows]
        for key_list, keys in zip(pool[1:], self.keys[1:], strict=False):
            key_list[:row_count] = (
                keys
                if row_count == len(keys)
                else keys.compress(has_weight[keys & kernels.ROW_MASK])
            )
        branch_count = (
            BRANCHES_PER_NODE * node_capacity + SPARE_CATEGORICAL_SPLITS * branch_capacity
        )
        block_count = row_count // kernels.BLOCK_SIZE
        return TreeKernelState(
            row_count=len(weights),
            sum_count=sum_count,
            key_list_count=key_list_count,
            pool_capacity=pool.shape[1],
            pool=pool,
            pool_weights=pool_weights,
            row_weights=np.empty(len(weights)),
            y=self.y,
            target_values=self.target_values,
            keys=self.keys,
            category_codes=self.category_codes,
            storage_indices=self.storage_indices,
            category_counts=self.search_category_counts,
            xlogx_table=self.xlogx_table,
            present_sums=np.zeros(2 * sum_count),
            left_sums=np.zeros(sum_count),
            right_sums=np.zeros(sum_count),
            category_sums=np.zeros(branch_capacity * sum_count),
            category_weights=np.zeros(branch_capacity),
            category_sort_keys=np.zeros(branch_capacity),
            present_categories=np.zeros(branch_capacity, np.int64),
            bucket_counts=np.empty(2**kernels.LONG_DIGIT_BITS + branch_capacity, np.int64),
            key_buffer=np.empty(2 * row_count, np.int64),
            block_sums=np.zeros(block_count * kernels.MAX_BLOCK_CLASSES + sum_count, np.int64),
            block_cut_counts=np.empty(block_count, np.int64),
            block_bounds=np.empty(block_count),
            row_branches=np.empty(len(weights), np.int32),
            node_sums=np.zeros((node_capacity, sum_count)),
            category_branches=np.empty(branch_count * buffer_factor, np.int32),
        )

    def _build_tree(
        self, nodes: np.ndarray, sums: np.ndarray, gains: np.ndarray, branches: np.ndarray
    ) -> Tree:
        threshold_nodes = np.flatnonzero(nodes["split_type"] == THRESHOLD)
        thresholds = np.zeros(len(nodes))
        columns = nodes["split_column"][threshold_nodes]
        node_weights = nodes["total_weight"].copy()
        lower_values = self.table.values[nodes["left_row"][threshold_nodes], columns]
        upper_values = self.table.values[nodes["right_row"][threshold_nodes], columns]
        thresholds[threshold_nodes] = compute_short_thresholds(
            lower_values, upper_values, self.is_date[columns]
        )
        tree = Tree(
            node_type=nodes["split_type"].astype(np.int32),
            column=nodes["split_column"].astype(np.int32),
            first_child=nodes["first_child"].astype(np.int32),
            child_count=nodes["child_count"].astype(np.int32),
            default_branch=nodes["heaviest_branch"].astype(np.int32),
            branch_offset=nodes["branch_offset"].astype(np.int32),
            parent=nodes["parent_index"].astype(np.int32),
            depth=nodes["depth"].astype(np.int32),
            threshold=thresholds,
            weight=node_weights,
            n_categories=self.category_counts,
            sums=sums * self.target_scale + self.target_mean * node_weights[:, None],
            branches=branches.copy(),
            impurity=nodes["impurity"] * self.target_scale**2,
            gains=gains * self.target_scale**2,
        )
        ordinal_nodes = threshold_nodes[self.is_ordinal[columns]]
        return _convert_to_level_splits(tree, ordinal_nodes) if len(ordinal_nodes) else tree


def _convert_to_level_splits(tree: Tree, nodes: np.ndarray) -> Tree:
    """Return the tree with the thresholds of `nodes`, on ordinals' codes, as groups of categories.

    A value that is not a level then takes the heaviest branch. The nodes share one run of zeros
    and then ones in `branches`, and each node's `branch_offset` aligns its threshold with the step.
    """
    split_types = tree.node_type.copy()
    branch_offsets = tree.branch_offset.copy()
    run_length = tree.n_categories.max()
    split_types[nodes] = CATEGORIES
    branch_offsets[nodes] = (
        len(tree.branches) + run_length - 1 - tree.threshold[nodes].astype(np.int32)
    )
    branches = np.append(tree.branches, np.repeat(np.arange(2, dtype=np.int32), run_length))
    return replace(tree, node_type=split_types, branch_offset=branch_offsets, branches=branches)


def _encode_keys(class_row_keys: np.ndarray, is_presorted: bool, keys: np.ndarray) -> None:
    """Replace the floats in `keys` by their rows' keys: sorted, or else in the order of rows.

    Sorting integers is several times faster than `argsort`. So each key first holds the leading
    bits of its value in place of the rank, and only the keys that tie in those are sorted again.
    """
    column = np.fmin(keys.view(float), np.inf)  # a missing value sorts last
    missing_count = np.count_nonzero(np.isnan(keys.view(float)))
    column += 0.0  # no -0.0
    bits, suffix_mask = column.view(np.int64), (1 << int(class_row_keys.max()).bit_length()) - 1
    np.right_shift(bits, 63, out=keys)
    keys &= np.iinfo(np.int64).max
    keys ^= bits  # now ordered as the floats are
    keys &= ~suffix_mask
    keys |= class_row_keys
    keys.sort()
    ranks = np.empty_like(keys)
    np.bitwise_xor(keys[1:], keys[:-1], out=ranks[1:])
    is_new = np.r_[True, ranks[1:].view(np.uint64) > suffix_mask, True]
    keys &= suffix_mask
    tied_indices = np.flatnonzero(~(is_new[1:] & is_new[:-1]))
    values = column[keys[tied_indices] & kernels.ROW_MASK]
    if (values[1:] < values[:-1]).any():
        order = values.argsort(kind="stable")
        keys[tied_indices], values = keys[tied_indices[order]], values[order]
    is_new[tied_indices[1:]] = values[1:] != values[:-1]
    ranks[0], ranks[1:] = 0, is_new[1:-1]
    np.cumsum(ranks, out=ranks)
    ranks[len(keys) - missing_count :] = kernels.MISSING_RANK
    ranks <<= kernels.RANK_SHIFT
    keys |= ranks
    if not is_presorted:
        keys[keys & kernels.ROW_MASK] = keys.copy()
