"""The compiled search for frequent itemsets.

Items are ranked by ascending support. Each in turn is a *root*, and the itemsets that start with it
are found depth first in only the baskets that contain it (Eclat: Zaki, 2000). In that projection
each item is a bitset with one bit per basket. An item extends an itemset only if it was frequent
with the itemset's parent, which is Apriori's pruning principle. Closed itemsets are found as in LCM
(Uno et al., 2004). At high support, projection removes few baskets, so the only root is
`EMPTY_ROOT`, which every basket contains.

The result is a prefix tree in preorder, in which each node adds one item to its parent's itemset.
"""

import numpy as np

from symml.jit.decorators import kernel, subkernel
from symml.jit.intrinsics import Integer, count_set_bits

ALL, CLOSED, MAXIMAL = range(3)
# Columns of `nodes`. A node whose COUNT is 0 is an intermediate node, not a result.
ITEM, COUNT, LENGTH = range(3)
# Columns of `entries`. An entry is an item that may extend the itemset of its level.
RANK, SUPPORT, BITSET_OFFSET = range(3)
# Columns of `levels`, the search stack. The entries before NEXT_ENTRY are *excluded*.
FIRST_ENTRY, NEXT_ENTRY, STOP_ENTRY, END_ENTRY, NODE = range(5)
EMPTY_ROOT = -1
# The bits of infrequent items go to the first bitsets, which are never read. With only one, each
# write would wait for the previous write to the same word.
DISCARD_BITSET_COUNT = 8
MIN_ENTRIES_TO_PRUNE = 4  # with fewer entries, pruning excluded entries costs more than it saves
LIMIT_EXCEEDED, CAPACITY_EXCEEDED = -1, -2
# numba checks a signed index for being negative, which prevents loop vectorization.
to_unsigned = np.uint64


@kernel(_nrt=False)
def count_item_supports(
    offsets: np.ndarray, codes: np.ndarray, last_basket: np.ndarray, counts: np.ndarray
) -> None:
    """Add the support of each item to `counts`. `last_basket` must be initialized to -1."""
    for basket in range(len(offsets) - 1):
        for position in range(offsets[basket], offsets[basket + 1]):
            code = to_unsigned(codes[to_unsigned(position)])
            counts[code] += last_basket[code] != basket
            last_basket[code] = basket


@kernel(_nrt=False)
def transpose_lists(
    offsets: np.ndarray, codes: np.ndarray, ranks: np.ndarray, last_rows: np.ndarray,
    write_positions: np.ndarray, row_indices: np.ndarray,
) -> None:  # fmt: skip
    """Write each row index, once, to the list of each of its codes' ranks in `row_indices`.

    The list of rank r starts at `write_positions[r]`. Codes with a negative rank are skipped.
    """
    for row in range(len(offsets) - 1):
        for position in range(offsets[row], offsets[row + 1]):
            rank = ranks[to_unsigned(codes[to_unsigned(position)])]
            if rank >= 0 and last_rows[to_unsigned(rank)] != row:
                last_rows[to_unsigned(rank)] = row
                row_indices[to_unsigned(write_positions[to_unsigned(rank)])] = row
                write_positions[to_unsigned(rank)] += 1


@kernel(_nrt=False)
def recode_lists(
    offsets: np.ndarray, codes: np.ndarray, ranks: np.ndarray, last_rows: np.ndarray,
    new_offsets: np.ndarray, new_codes: np.ndarray,
) -> None:  # fmt: skip
    """Write each row's distinct, non-negative ranks to `new_codes`. `last_rows` must be -1."""
    end = 0
    for row in range(len(offsets) - 1):
        for position in range(offsets[row], offsets[row + 1]):
            code = to_unsigned(codes[to_unsigned(position)])
            new_codes[to_unsigned(end)] = ranks[code]
            end += (ranks[code] >= 0) & (last_rows[code] != row)
            last_rows[code] = row
        new_offsets[row + 1] = end


@subkernel
def _intersect_bitsets(
    words: np.ndarray, first_offset: int, second_offset: int, output_offset: int, word_count: int
) -> int:
    support = 0
    for word_index in range(word_count):
        word = (
            words[to_unsigned(first_offset + word_index)]
            & words[to_unsigned(second_offset + word_index)]
        )
        words[to_unsigned(output_offset + word_index)] = word
        support += count_set_bits(word)
    return support


@subkernel
def _has_covering_entry(
    words: np.ndarray, bitset_offset: int, entries: np.ndarray, first: int, end: int,
    max_missing: Integer, word_count: int,
) -> bool:  # fmt: skip
    """Return whether an entry in `first:end` lacks at most `max_missing` bits of the bitset."""
    for entry in range(end - 1, first - 1, -1):
        missing_count, other_offset = 0, entries[to_unsigned(entry), BITSET_OFFSET]
        for word_index in range(word_count):
            missing_count += count_set_bits(
                words[to_unsigned(bitset_offset + word_index)]
                & ~words[to_unsigned(other_offset + word_index)]
            )
            if missing_count > max_missing:
                break
        if missing_count <= max_missing:
            return True
    return False


@subkernel
def _add_node(nodes: np.ndarray, node_count: int, parent: int, item: int, count: Integer) -> int:
    nodes[node_count, ITEM] = item
    nodes[node_count, COUNT] = count
    nodes[node_count, LENGTH] = nodes[parent, LENGTH] + 1
    return node_count


@subkernel
def _insert_entry(
    entries: np.ndarray,
    first: Integer,
    end: Integer,
    rank: int,
    support: Integer,
    bitset_offset: Integer,
) -> None:
    """Insert an entry into `entries[first:end]`, which is sorted by ascending support."""
    while end > first and entries[end - 1, SUPPORT] > support:
        for field in range(3):
            entries[end, field] = entries[end - 1, field]
        end -= 1
    entries[end, RANK] = rank
    entries[end, SUPPORT] = support
    entries[end, BITSET_OFFSET] = bitset_offset


@subkernel
def _initialize_level(
    level: np.ndarray, first: Integer, start: Integer, stop: int, end: int, node: Integer
) -> None:
    level[FIRST_ENTRY] = first
    level[NEXT_ENTRY] = start
    level[STOP_ENTRY] = stop
    level[END_ENTRY] = end
    level[NODE] = node


@subkernel
def _search_depth_first(
    itemset_type: int, min_count: int, max_length: int, max_depth: int, word_count: int,
    node_count: int, nodes: np.ndarray, entries: np.ndarray, levels: np.ndarray, words: np.ndarray,
) -> int:  # fmt: skip
    """Add the itemsets that start with an entry before `STOP_ENTRY`, and return the node count.

    Itemsets with an excluded item were found earlier. The item is passed down to deeper levels, for
    the closure test, while it is frequent.
    """
    depth = 0
    while depth >= 0:
        first, entry = levels[depth, FIRST_ENTRY], levels[depth, NEXT_ENTRY]
        end = levels[depth, END_ENTRY]
        if entry == levels[depth, STOP_ENTRY]:
            depth -= 1
            continue
        levels[depth, NEXT_ENTRY] += 1
        support, bitset_offset = entries[entry, SUPPORT], entries[entry, BITSET_OFFSET]
        if itemset_type != ALL and _has_covering_entry(
            words, bitset_offset, entries, first, entry, np.int64(0), word_count
        ):
            continue
        if node_count + end - entry > len(nodes) or depth >= max_depth:
            return LIMIT_EXCEEDED
        if 2 * end - first >= len(entries) or (2 * end - first + 1) * word_count > len(words):
            return CAPACITY_EXCEEDED
        _add_node(nodes, node_count, levels[depth, NODE], entries[entry, RANK], support)
        child_start, sibling_end = end + entry - first, end if depth + 1 < max_length else 0
        node, child_end = _extend_with_siblings(
            itemset_type, min_count, word_count, node_count, entry, sibling_end, child_start,
            nodes, entries, words,
        )  # fmt: skip
        node_count = node + 1
        if itemset_type == MAXIMAL:
            node_count, child_end = _apply_maximal_lookahead(
                min_count, word_count, node_count, bitset_offset, first, entry, child_start,
                child_end, nodes, entries, words,
            )  # fmt: skip
        if child_end > child_start:
            child_first = _copy_excluded_entries(
                min_count, word_count, entry if itemset_type == ALL else first, entry, child_start,
                child_end, entries, words,
            )  # fmt: skip
            depth += 1
            _initialize_level(levels[depth], child_first, child_start, child_end, child_end, node)
    return node_count


@kernel(_nrt=False, inline="always")
def _extend_with_siblings(
    itemset_type: int, min_count: int, word_count: int, node: int, entry: int, sibling_end: int,
    start: int, nodes: np.ndarray, entries: np.ndarray, words: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Write the later siblings that are frequent with `entry` from `entries[start]` on.

    For closed and maximal itemsets, one that occurs in all its baskets extends the last `node`
    instead. Return the new last node, and the end of the new entries.
    """
    support, bitset_offset, end = entries[entry, SUPPORT], entries[entry, BITSET_OFFSET], start
    for sibling in range(entry + 1, sibling_end):
        count = _intersect_bitsets(
            words, bitset_offset, entries[sibling, BITSET_OFFSET], end * word_count, word_count
        )
        if itemset_type != ALL and count == support:
            nodes[node, COUNT] = 0
            node = _add_node(nodes, node + 1, node, entries[sibling, RANK], support)
        elif count >= min_count:
            _insert_entry(entries, start, end, entries[sibling, RANK], count, end * word_count)
            end += 1
    return node, end


@kernel(_nrt=False, inline="always")
def _copy_excluded_entries(
    min_count: int, word_count: int, first: int, entry: int, start: int, end: int,
    entries: np.ndarray, words: np.ndarray,
) -> int:  # fmt: skip
    """Copy the entries in `first:entry` that are frequent with `entry` to just before `start`.

    Return the index of the first copy.
    """
    bitset_offset, first_copy = entries[entry, BITSET_OFFSET], start
    for sibling in range(entry - 1, first - 1, -1):
        excluded_offset = entries[first_copy - 1, BITSET_OFFSET] = entries[sibling, BITSET_OFFSET]
        if end - start < MIN_ENTRIES_TO_PRUNE or min_count <= _intersect_bitsets(
            words, bitset_offset, excluded_offset, end * word_count, word_count
        ):
            first_copy -= 1
    return first_copy


@subkernel
def _apply_maximal_lookahead(
    min_count: int, word_count: int, node_count: int, bitset_offset: int, first: int, stop: int,
    start: int, end: int, nodes: np.ndarray, entries: np.ndarray, words: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Prune the branch if the last node is frequent together with all of `entries[start:end]`.

    That union is added as a result if it is maximal. Return the new `node_count` and `end`.
    """
    count: Integer = np.int64(nodes[node_count - 1, COUNT])
    nodes[node_count - 1, COUNT] = 0
    for entry in range(start, end):
        count = _intersect_bitsets(
            words, bitset_offset, entries[entry, BITSET_OFFSET], end * word_count, word_count
        )
        bitset_offset = end * word_count
        if count < min_count:
            return node_count, end
    if not _has_covering_entry(
        words, bitset_offset, entries, first, stop, count - min_count, word_count
    ):
        for entry in range(start, end):
            node_count = (
                _add_node(nodes, node_count, node_count - 1, entries[entry, RANK], np.int64(0)) + 1
            )
        nodes[node_count - 1, COUNT] = count
    return node_count, start


@subkernel
def _project_transactions(
    transaction_ids: np.ndarray, min_rank: int, offsets: np.ndarray, ranks: np.ndarray,
    cells: np.ndarray, counts: np.ndarray, seen_ranks: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Write a (row, rank) cell for each item of rank `min_rank` or more, and count each rank.

    Return the number of cells, and of the distinct ranks, which are written to `seen_ranks`.
    """
    cell_count = seen_count = 0
    for row in range(len(transaction_ids)):
        first = offsets[to_unsigned(transaction_ids[row])]
        position = offsets[to_unsigned(transaction_ids[row] + 1)] - 1
        while position >= first and ranks[to_unsigned(position)] >= min_rank:
            rank = to_unsigned(ranks[to_unsigned(position)])
            cells[to_unsigned(cell_count), 0] = row
            cells[to_unsigned(cell_count), 1] = seen_ranks[to_unsigned(seen_count)] = rank
            seen_count += counts[rank] == 0
            counts[rank] += 1
            cell_count += 1
            position -= 1
    return cell_count, seen_count


@subkernel
def _fill_bitsets(
    cells: np.ndarray, cell_count: int, bitset_offsets: np.ndarray, words: np.ndarray
) -> None:
    """Set the bit of each cell. The bitset of rank r starts at `words[bitset_offsets[r]]`."""
    for position in range(cell_count):
        row = np.int64(cells[position, 0])
        word_index = bitset_offsets[to_unsigned(cells[position, 1])] + (row >> 6)
        words[to_unsigned(word_index)] |= 1 << (row & 63)


@kernel(_nrt=False)
def search_itemsets(
    itemset_type: int, min_count: int, max_length: int, max_depth: int, node_count: int,
    roots: np.ndarray, root_offsets: np.ndarray, transaction_ids: np.ndarray, offsets: np.ndarray,
    ranks: np.ndarray, nodes: np.ndarray, cells: np.ndarray, counts: np.ndarray,
    seen_ranks: np.ndarray, entries: np.ndarray, levels: np.ndarray, words: np.ndarray,
) -> int:  # fmt: skip
    """Append the subtree of each root to `nodes[:node_count]`.

    Return the new node count, `LIMIT_EXCEEDED` or `CAPACITY_EXCEEDED`. `root_offsets` delimits each
    root's baskets in `transaction_ids`, and `offsets` each basket's items in `ranks`. `counts` must
    be zero-filled.
    """
    for root_index in range(len(roots)):
        root = roots[root_index]
        root_transactions = transaction_ids[root_offsets[root_index] : root_offsets[root_index + 1]]
        min_rank = root if itemset_type == ALL else 0
        n_cells, seen_count = _project_transactions(
            root_transactions, min_rank, offsets, ranks, cells, counts, seen_ranks
        )
        word_count = (len(root_transactions) + 63) >> 6
        start, excluded_entry = np.int64(DISCARD_BITSET_COUNT), DISCARD_BITSET_COUNT
        for i in range(seen_count):
            start += seen_ranks[i] < root and counts[seen_ranks[i]] >= min_count
        if seen_count + DISCARD_BITSET_COUNT >= len(entries):
            return CAPACITY_EXCEEDED
        _insert_entry(
            entries, start, start, root, np.int64(len(root_transactions)), start * word_count
        )
        end = extension_start = start + (root != EMPTY_ROOT)
        # From here on, `counts` maps each rank to the offset of its bitset.
        for i in range(seen_count):
            rank, count = seen_ranks[i], counts[seen_ranks[i]]
            counts[rank] = start * word_count if rank == root else i % DISCARD_BITSET_COUNT
            if count >= min_count and rank < root:
                counts[rank] = entries[excluded_entry, BITSET_OFFSET] = excluded_entry * word_count
                excluded_entry += 1
            elif count >= min_count and rank > root:
                _insert_entry(entries, extension_start, end, rank, count, end * word_count)
                counts[rank], end = end * word_count, end + 1
        if end * word_count > len(words):
            return CAPACITY_EXCEEDED
        for word_index in range(DISCARD_BITSET_COUNT * word_count, end * word_count):
            words[word_index] = 0
        _fill_bitsets(cells, n_cells, counts, words)
        for i in range(seen_count):
            counts[seen_ranks[i]] = 0
        stop = end if root == EMPTY_ROOT else extension_start
        _initialize_level(levels[0], np.int64(DISCARD_BITSET_COUNT), start, stop, end, np.int64(0))
        node_count = _search_depth_first(
            itemset_type, min_count, max_length, max_depth, word_count, node_count,
            nodes, entries, levels, words,
        )  # fmt: skip
        if node_count < 0:
            break
    return node_count


@kernel(_nrt=False)
def write_itemsets(
    nodes: np.ndarray, codes: np.ndarray, path: np.ndarray, sorted_path: np.ndarray,
    cell_positions: np.ndarray, cells: np.ndarray, row_positions: np.ndarray, counts: np.ndarray,
) -> None:  # fmt: skip
    """Write each result's item codes, ascending, to `cells`, and its count to `counts`.

    The results of length n start at `cell_positions[n]` and `row_positions[n]`.
    """
    length = 0
    for node in range(1, len(nodes)):
        while length >= nodes[node, LENGTH]:
            length -= 1
            for j in range(length):
                sorted_path[j] = sorted_path[to_unsigned(j + (sorted_path[j] >= path[length]))]
        code = path[length] = codes[nodes[node, ITEM]]
        for j in range(length):
            sorted_path[j], code = min(sorted_path[j], code), max(sorted_path[j], code)
        sorted_path[length] = code
        length += 1
        if nodes[node, COUNT]:
            for j in range(length):
                cells[to_unsigned(cell_positions[length] + j)] = sorted_path[j]
            counts[row_positions[length]] = nodes[node, COUNT]
            cell_positions[length] += length
            row_positions[length] += 1
