"""Frequent itemset mining: depth-first (compiled), and level-wise (supports constraints)."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, groupby
from typing import NamedTuple

import numpy as np

from symml.data.transactions.dataset import Transactions
from symml.learners.associations import kernels
from symml.learners.associations.kernels import COUNT, LENGTH
from symml.models.associations.collections import ItemsetBlock, Itemsets
from symml.progress import track_progress

ITEMSET_TYPES = ("all", "closed", "maximal")
NODES_PER_ITEMSET = 4  # allows for the intermediate nodes on paths to closed and maximal itemsets
INITIAL_CAPACITY = 2**18
ROOT_BATCH_SIZE = 64
CAPACITY_GROWTH = 8  # a large factor, since each retry repeats the search of its roots
WORDS_PER_ENTRY = 64  # bitset words that are allocated for each entry of capacity
MIN_UNPROJECTED_SUPPORT = 1 / 16  # from this support up, projecting on each root saves little

type ItemCodes = tuple[int, ...]


class _SearchInput(NamedTuple):
    """Each root item's transactions and each transaction's item ranks, as offsets and values."""

    roots: np.ndarray
    root_offsets: np.ndarray
    transaction_ids: np.ndarray
    transaction_offsets: np.ndarray
    item_ranks: np.ndarray


class _SearchBuffers(NamedTuple):
    """The scratch arrays of `kernels.search_itemsets`."""

    counts: np.ndarray
    seen_ranks: np.ndarray
    entries: np.ndarray
    levels: np.ndarray
    words: np.ndarray


def mine_depth_first(
    baskets: Transactions,
    min_count: int,
    itemset_type: str,
    max_length: int | None,
    max_itemsets: int,
) -> Itemsets | None:
    """Return the itemsets in at least `min_count` baskets, or None if over `max_itemsets`."""
    support_counts = _count_item_supports(baskets.offsets, baskets.codes, len(baskets.vocabulary))
    frequent_codes = np.flatnonzero(support_counts >= min_count)
    frequent_codes = frequent_codes[support_counts[frequent_codes].argsort(kind="stable")]
    ranks = np.full(len(support_counts), -1, np.int32)
    ranks[frequent_codes] = np.arange(len(frequent_codes))
    if min_count >= MIN_UNPROJECTED_SUPPORT * len(baskets):
        search_input = _index_under_empty_root(baskets, ranks)
    else:
        search_input = _index_by_root(baskets, ranks, support_counts[frequent_codes])
    nodes = _search_prefix_tree(
        itemset_type, min_count, max_length, max_itemsets, len(frequent_codes), search_input
    )
    if nodes is None:
        return None
    itemset_count = np.count_nonzero(nodes[:, COUNT])
    if itemset_count > max_itemsets:
        return None
    return Itemsets(
        baskets.vocabulary,
        len(baskets),
        int(itemset_count),
        partial(_expand_prefix_tree, nodes, frequent_codes),
    )


def _index_under_empty_root(baskets: Transactions, ranks: np.ndarray) -> _SearchInput:
    offsets, item_ranks = np.zeros_like(baskets.offsets), np.empty_like(baskets.codes)
    last_rows = np.full(len(ranks), -1, np.int32)
    kernels.recode_lists(baskets.offsets, baskets.codes, ranks, last_rows, offsets, item_ranks)
    roots, root_offsets = np.array([kernels.EMPTY_ROOT]), np.array([0, len(baskets)])
    transaction_ids = np.arange(len(baskets), dtype=np.int32)
    return _SearchInput(roots, root_offsets, transaction_ids, offsets, item_ranks)


def _index_by_root(baskets: Transactions, ranks: np.ndarray, supports: np.ndarray) -> _SearchInput:
    """Make each frequent item a root. Transposing twice sorts each basket's ranks."""
    root_lists = _transpose_lists(baskets.offsets, baskets.codes, ranks, supports)
    basket_sizes = _count_item_supports(*root_lists, len(baskets))
    identity = np.arange(len(baskets), dtype=np.int32)
    transaction_lists = _transpose_lists(*root_lists, identity, basket_sizes)
    return _SearchInput(np.arange(len(supports)), *root_lists, *transaction_lists)


def _count_item_supports(offsets: np.ndarray, codes: np.ndarray, n_codes: int) -> np.ndarray:
    support_counts = np.zeros(n_codes, np.int64)
    kernels.count_item_supports(offsets, codes, np.full(n_codes, -1, np.int32), support_counts)
    return support_counts


def _transpose_lists(
    offsets: np.ndarray, codes: np.ndarray, ranks: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    transposed_offsets = np.append(0, sizes.cumsum())
    row_indices = np.empty(transposed_offsets[-1], np.int32)
    last_rows = np.full(len(sizes), -1, np.int32)
    kernels.transpose_lists(
        offsets, codes, ranks, last_rows, transposed_offsets.copy(), row_indices
    )
    return transposed_offsets, row_indices


def _search_prefix_tree(
    itemset_type: str,
    min_count: int,
    max_length: int | None,
    max_itemsets: int,
    n_items: int,
    search_input: _SearchInput,
) -> np.ndarray | None:
    """Return the nodes of the itemset prefix tree, or None if a limit is exceeded.

    The arrays are over-allocated, because pages that are never written use no physical memory.
    """
    capacity = INITIAL_CAPACITY
    cells = np.empty((len(search_input.item_ranks), 2), np.int32)
    nodes_per_itemset = 1 if itemset_type == "all" else NODES_PER_ITEMSET
    nodes = np.empty((max_itemsets * nodes_per_itemset + n_items + 1, 3), np.int32)
    nodes[0] = 0  # the empty set
    # All the 2 ** n - 1 subsets of a frequent set of n items are frequent.
    max_depth = (max_itemsets + 1).bit_length() if itemset_type == "all" else n_items
    limits = (
        ITEMSET_TYPES.index(itemset_type),
        min_count,
        min(max_length or n_items, n_items),
        max_depth,
    )
    node_count = 1
    buffers = _allocate_buffers(n_items, capacity)
    for batch_start in track_progress(range(0, len(search_input.roots), ROOT_BATCH_SIZE), "mining"):
        batch = search_input._replace(
            roots=search_input.roots[batch_start : batch_start + ROOT_BATCH_SIZE],
            root_offsets=search_input.root_offsets[batch_start:],
        )
        arrays = *batch, nodes, cells
        while True:
            result = kernels.search_itemsets(*limits, node_count, *arrays, *buffers)
            if result != kernels.CAPACITY_EXCEEDED:
                break
            capacity *= CAPACITY_GROWTH
            buffers = _allocate_buffers(n_items, capacity)
        if result == kernels.LIMIT_EXCEEDED:
            return None
        node_count = result
    nodes.resize((node_count, 3), refcheck=False)
    return nodes


def _allocate_buffers(n_items: int, capacity: int) -> _SearchBuffers:
    return _SearchBuffers(
        counts=np.zeros(n_items, np.int64),
        seen_ranks=np.empty(n_items + 1, np.int64),
        entries=np.empty((capacity, 3), np.int64),
        levels=np.empty((n_items + 1, 5), np.int64),
        words=np.empty(WORDS_PER_ENTRY * capacity, np.int64),
    )


def _expand_prefix_tree(nodes: np.ndarray, codes: np.ndarray) -> list[ItemsetBlock]:
    """Return the itemsets of a prefix tree, one block per length. `codes` maps ranks to items."""
    sizes = np.bincount(nodes[:, LENGTH], nodes[:, COUNT] > 0).astype(np.int64)
    row_offsets = np.append(0, sizes.cumsum())
    cell_offsets = np.append(0, (sizes * np.arange(len(sizes))).cumsum())
    cells, counts = np.empty(cell_offsets[-1], np.int32), np.empty(row_offsets[-1], np.int32)
    path, sorted_path = np.empty((2, len(sizes)), np.int32)
    kernels.write_itemsets(
        nodes, codes, path, sorted_path, cell_offsets.copy(), cells, row_offsets.copy(), counts
    )
    return [
        ItemsetBlock(
            cells[cell_offsets[length] : cell_offsets[length + 1]].reshape(-1, length),
            counts[row_offsets[length] : row_offsets[length + 1]],
        )
        for length in sizes.nonzero()[0]
    ]


def mine_level_wise(
    baskets: Transactions,
    min_count: int,
    is_admissible: Callable[[ItemCodes], bool],
    max_itemsets: int,
) -> Itemsets | None:
    """Run Apriori (Agrawal and Srikant, 1994), or return None if over `max_itemsets` are found.

    `is_admissible` must be anti-monotone: true for every subset of an itemset that it accepts.
    """
    get_tidset = baskets.build_tidset_getter()
    blocks = []
    level: dict[ItemCodes, int] = {
        (code,): get_tidset(code) for code in range(len(baskets.vocabulary))
    }
    level = {codes: tidset for codes, tidset in level.items() if tidset.bit_count() >= min_count}
    while level:
        support_counts = [tidset.bit_count() for tidset in level.values()]
        blocks.append(ItemsetBlock(np.array(list(level), np.int32), np.array(support_counts)))
        max_itemsets -= len(level)
        previous_level, level = level, {}
        for codes in _generate_candidates(previous_level, is_admissible):
            tidset = previous_level[codes[:-1]] & get_tidset(codes[-1])
            if tidset.bit_count() >= min_count:
                level[codes] = tidset
            if len(level) > max_itemsets:
                return None
    if max_itemsets < 0:
        return None
    return Itemsets.from_blocks(baskets.vocabulary, len(baskets), blocks)


def _generate_candidates(
    level: dict[ItemCodes, int], is_admissible: Callable[[ItemCodes], bool]
) -> Iterator[ItemCodes]:
    """Join itemsets that differ in their last item; prune joins with an infrequent subset."""
    for _, same_prefix_itemsets in groupby(level, lambda codes: codes[:-1]):
        for first, second in combinations(list(same_prefix_itemsets), 2):
            codes = (*first, second[-1])
            if is_admissible(codes) and all(
                subset in level for subset in combinations(codes, len(first))
            ):
                yield codes


class ItemsetIndex:
    """A hash index over itemsets. The hash of an itemset is the sum of its items' random keys."""

    def __init__(self, itemsets: Itemsets) -> None:
        rng = np.random.default_rng(0)
        while True:
            self.item_keys = rng.integers(2**63, size=len(itemsets.vocabulary))
            block_hashes = [self._hash_itemsets(block.items) for block in itemsets.blocks]
            hashes = np.concatenate([self.item_keys[:0], *block_hashes])
            self.sort_order = hashes.argsort()
            self.sorted_hashes = hashes[self.sort_order]
            if np.diff(self.sorted_hashes).all():  # no collisions, so lookups are exact
                return

    def find_indices(self, item_matrix: np.ndarray) -> np.ndarray:
        """Return the itemset index of each row of `item_matrix`. Every row must be indexed."""
        return self.sort_order[self.sorted_hashes.searchsorted(self._hash_itemsets(item_matrix))]

    def _hash_itemsets(self, item_matrix: np.ndarray) -> np.ndarray:
        return sum(self.item_keys[column] for column in item_matrix.T)  # type: ignore[return-value]


def select_condensed(itemsets: Itemsets, itemset_type: str) -> Itemsets:
    """Return the closed or maximal members of `itemsets`, which must be downward closed."""
    index = ItemsetIndex(itemsets)
    is_retained = np.ones(len(itemsets), bool)
    for items, counts in itemsets.blocks[1:]:
        for j in range(items.shape[1]):
            subset_indices = index.find_indices(np.delete(items, j, axis=1))
            if itemset_type != "maximal":
                subset_indices = subset_indices[itemsets.counts[subset_indices] == counts]
            is_retained[subset_indices] = False
    return itemsets.select_itemsets(is_retained)
