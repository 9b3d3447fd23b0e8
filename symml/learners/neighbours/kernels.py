"""The compiled loops of nearest-neighbour search.

Row r of `best_scores` holds query r's smallest reduced distances so far, in increasing order, and
row r of `indices` their training rows. Of equal distances, the lower index comes first. Distances
are computed in the same order as in `DistanceMetric`, so every search method finds the same ties.
"""

from typing import NamedTuple

import numpy as np

from symml.jit.decorators import kernel, subkernel
from symml.jit.intrinsics import Integer, count_set_bits

LEAF_SIZE = 32
QUERY_BLOCK_ROWS = 128
INSERTION_STRIDE = 8  # neighbours that an insertion moves at once, which matters for a large k
ONE = np.uint64(1)
# Columns of `KdTree.nodes`. LEFT_CHILD is 0 in a leaf, and the right child follows the left one.
START, END, LEFT_CHILD, MIN_INDEX = range(4)
to_unsigned = np.uint64  # an unsigned index skips numba's check for negative indices


class KdTree(NamedTuple):
    """A k-d tree (Friedman, Bentley and Finkel, 1977). A node holds `row_indices[START:END]`."""

    columns: np.ndarray  # the transposed rows of `row_indices`, and `LEAF_SIZE` cells of padding
    row_indices: np.ndarray  # ascending in each leaf
    nodes: np.ndarray
    boxes: np.ndarray  # of shape (node_count, 2, column_count): each node's minima and maxima


@subkernel
def _is_nearer(
    score: float, index: Integer, other_score: float, other_index: Integer
) -> bool | np.bool_:
    return score < other_score or (score == other_score and index < other_index)


@subkernel
def _insert_neighbour(
    score: float, index: Integer, best_scores: np.ndarray, indices: np.ndarray
) -> None:
    """Insert a training row into one query's `best_scores` and `indices`, if it is near enough."""
    last = len(indices) - 1
    if not _is_nearer(score, index, best_scores[last], indices[last]):
        return
    position = last
    while position >= INSERTION_STRIDE and score < best_scores[position - INSERTION_STRIDE]:
        position -= INSERTION_STRIDE
        for i in range(INSERTION_STRIDE - 1, -1, -1):
            best_scores[to_unsigned(position + i + 1)] = best_scores[to_unsigned(position + i)]
        for i in range(INSERTION_STRIDE - 1, -1, -1):
            indices[to_unsigned(position + i + 1)] = indices[to_unsigned(position + i)]
    while position > 0:
        previous = to_unsigned(position - 1)
        if not _is_nearer(score, index, best_scores[previous], indices[previous]):
            break
        best_scores[to_unsigned(position)] = best_scores[previous]
        indices[to_unsigned(position)] = indices[previous]
        position -= 1
    best_scores[position], indices[position] = score, index


@subkernel
def _has_score_within(scores: np.ndarray, threshold: float | np.float32) -> bool:
    has_score = False
    for i in range(len(scores)):
        has_score |= scores[i] <= threshold
    return has_score


@subkernel
def _pop_lowest_bit(word: np.uint64) -> tuple[np.int64, np.uint64]:
    """Return the index of the lowest set bit of `word`, and the remaining bits."""
    return np.int64(count_set_bits((word - ONE) & ~word)), word & (word - ONE)


@kernel(_nrt=False)
def merge_scores(
    scores: np.ndarray, tile_start: int, best_scores: np.ndarray, indices: np.ndarray
) -> None:
    """Merge each query's `scores` for the training rows from `tile_start`."""
    for r in range(len(scores)):
        threshold = best_scores[r, -1]
        for i in range(scores.shape[1] if _has_score_within(scores[r], threshold) else 0):
            if scores[r, i] <= threshold:
                _insert_neighbour(scores[r, i], tile_start + i, best_scores[r], indices[r])
                threshold = best_scores[r, -1]


@kernel
def merge_by_dot_products(
    query_vectors: np.ndarray, norms: np.ndarray, tile_vectors: np.ndarray, tile_start: int,
    rows: np.ndarray, values: np.ndarray, column_scales: np.ndarray,
    best_scores: np.ndarray, indices: np.ndarray,
) -> None:  # fmt: skip
    """Merge the training rows of one tile, for `QUERY_BLOCK_ROWS` queries at a time.

    `query_vectors @ tile_vectors`, plus each query's norm, is a lower bound on the squared
    distance. The exact one is computed from `rows` and `values` where that bound is small enough.
    """
    products = np.empty((QUERY_BLOCK_ROWS, tile_vectors.shape[1]), np.float32)
    candidate_words = np.zeros(tile_vectors.shape[1] // 8 + 1, np.uint64)
    for start in range(0, len(rows), QUERY_BLOCK_ROWS):
        block = query_vectors[start : start + QUERY_BLOCK_ROWS]
        np.dot(block, tile_vectors, products[: len(block)])
        _refine_block(
            products[: len(block)], norms[start:], rows[start:], values, column_scales, tile_start,
            candidate_words, candidate_words.view(np.uint8), best_scores[start:], indices[start:],
        )  # fmt: skip


@subkernel
def _refine_block(
    products: np.ndarray, norms: np.ndarray, rows: np.ndarray, values: np.ndarray,
    column_scales: np.ndarray, tile_start: int, candidate_words: np.ndarray,
    is_candidate: np.ndarray, best_scores: np.ndarray, indices: np.ndarray,
) -> None:  # fmt: skip
    """`is_candidate` is the bytes of `candidate_words`, so a zero word skips eight rows at once."""
    for r in range(len(products)):
        threshold = np.float32(best_scores[r, -1] - norms[r])
        if not _has_score_within(products[r], threshold):
            continue
        for i in range(products.shape[1]):
            is_candidate[i] = products[r, i] <= threshold
        for word_index in range(len(candidate_words)):
            word = candidate_words[word_index]
            while word:
                bit, word = _pop_lowest_bit(word)
                i = 8 * word_index + int(bit) // 8
                if products[r, i] <= threshold:
                    score = _compute_squared_distance(
                        rows[r], values[tile_start + i], column_scales
                    )
                    _insert_neighbour(score, tile_start + i, best_scores[r], indices[r])
                    threshold = np.float32(best_scores[r, -1] - norms[r])


@subkernel
def _compute_squared_distance(
    row: np.ndarray, other_row: np.ndarray, column_scales: np.ndarray
) -> float:
    """Compare two rows that have no missing number. A column of scale 0 is categorical."""
    total = 0.0
    for j in range(len(column_scales)):
        x, y = row[j], other_row[j]
        mismatch = 1.0 if (x != y) & ((x == x) | (y == y)) else 0.0
        total += ((x - y) * column_scales[j]) ** 2 if column_scales[j] else mismatch
    return total


@kernel(_nrt=False)
def split_nodes(tree: KdTree, column_scales: np.ndarray, scratch: np.ndarray) -> int:
    """Split node 0 of `tree` recursively, and return the node count.

    A node is split at the mean of its widest column, or in half if that separates no rows.
    """
    columns, row_indices, nodes, boxes = tree
    node, node_count = 0, 1
    while node < node_count:
        start, end = nodes[node, START], nodes[node, END]
        nodes[node, LEFT_CHILD], nodes[node, MIN_INDEX] = 0, row_indices[start]
        widest_column, max_width, mean = 0, -1.0, 0.0
        for j in range(len(columns)):
            low, high, total = _summarize_values(columns[j, start:end])
            boxes[node, 0, j], boxes[node, 1, j] = low, high
            width = (high - low) * column_scales[j]
            if width > max_width:
                widest_column, max_width, mean = j, width, total / (end - start)
        if end - start > LEAF_SIZE:
            keys = columns[widest_column, start:end]
            left_count = _partition_values(
                row_indices[start:end], keys, mean, scratch.view(np.int64)
            )
            for j in range(len(columns)):
                if j != widest_column:
                    _partition_values(columns[j, start:end], keys, mean, scratch)
            _partition_values(keys, keys, mean, scratch)
            middle = start + (left_count if 0 < left_count < len(keys) else len(keys) // 2)
            nodes[node, LEFT_CHILD] = node_count
            nodes[node_count, START], nodes[node_count, END] = start, middle
            nodes[node_count + 1, START], nodes[node_count + 1, END] = middle, end
            node_count += 2
        node += 1
    return node_count


@subkernel
def _summarize_values(values: np.ndarray) -> tuple[float, float, float]:
    """Return the minimum, the maximum and the sum of `values`."""
    low, high, total = np.inf, -np.inf, 0.0
    for i in range(len(values)):
        low, high, total = min(low, values[i]), max(high, values[i]), total + values[i]
    return low, high, total


@subkernel
def _partition_values(
    values: np.ndarray, keys: np.ndarray, threshold: float, scratch: np.ndarray
) -> int:
    """Move the `values` whose `keys` are below `threshold` first, stably, and return how many."""
    left_count = 0
    for i in range(len(values)):
        value, is_left = values[i], keys[i] < threshold
        values[to_unsigned(left_count)] = scratch[to_unsigned(i - left_count)] = value
        left_count += is_left
    for i in range(len(values) - left_count):
        values[to_unsigned(left_count + i)] = scratch[i]
    return left_count


@kernel(_nrt=False)
def search_kd_tree(
    tree: KdTree, rows: np.ndarray, column_scales: np.ndarray, p: float, stack: np.ndarray,
    stack_bounds: np.ndarray, leaf_scores: np.ndarray, best_scores: np.ndarray, indices: np.ndarray,
) -> None:  # fmt: skip
    """Search `tree` for each of `rows`, depth first and the nearer child first.

    `MIN_INDEX` prunes the nodes that can only tie, so duplicates do not slow the search.
    """
    nodes = tree.nodes
    for r in range(len(rows)):
        row, row_scores, row_indices = rows[r], best_scores[r], indices[r]
        depth = 1
        stack[0], stack_bounds[0] = 0, 0.0
        while depth:
            depth -= 1
            node, bound = stack[depth], stack_bounds[depth]
            while _is_nearer(bound, nodes[node, MIN_INDEX], row_scores[-1], row_indices[-1]):
                left = nodes[node, LEFT_CHILD]
                if not left:
                    _search_leaf(
                        tree, node, row, column_scales, p, leaf_scores, row_scores, row_indices
                    )
                    break
                left_bound = _compute_box_bound(tree.boxes[left], row, column_scales, p)
                right_bound = _compute_box_bound(tree.boxes[left + 1], row, column_scales, p)
                node, bound = left + (right_bound < left_bound), min(left_bound, right_bound)
                stack[depth], stack_bounds[depth] = (
                    2 * left + 1 - node,
                    max(left_bound, right_bound),
                )
                depth += 1


@subkernel
def _add_difference(score: float, difference: float, p: float) -> float:
    """Add one column's absolute `difference` to a reduced Minkowski distance."""
    if p == 2:
        return score + difference * difference
    if p == np.inf:
        return max(score, difference)
    return score + (difference if p == 1 else difference**p)


@subkernel
def _compute_box_bound(
    box: np.ndarray, row: np.ndarray, column_scales: np.ndarray, p: float
) -> float:
    bound = 0.0
    for j in range(len(row)):
        nearest_value = min(max(row[j], box[0, j]), box[1, j])
        bound = _add_difference(bound, abs(row[j] - nearest_value) * column_scales[j], p)
    return bound


@subkernel
def _search_leaf(
    tree: KdTree, node: int, row: np.ndarray, column_scales: np.ndarray, p: float,
    scores: np.ndarray, best_scores: np.ndarray, indices: np.ndarray,
) -> None:  # fmt: skip
    """Merge the rows of a leaf. The loops vectorise because they have the length `LEAF_SIZE`."""
    start, end = tree.nodes[node, START], tree.nodes[node, END]
    for i in range(LEAF_SIZE):
        scores[i] = 0.0
    for j in range(len(row)):
        values, x, scale = tree.columns[j, start:], row[j], column_scales[j]
        for i in range(LEAF_SIZE):
            scores[i] = _add_difference(scores[i], abs(x - values[i]) * scale, p)
    word = np.uint64(0)
    for i in range(LEAF_SIZE):
        word |= np.uint64(scores[i] <= best_scores[-1]) << np.uint64(i)
    word &= (ONE << np.uint64(end - start)) - ONE
    while word:
        bit, word = _pop_lowest_bit(word)
        _insert_neighbour(scores[bit], tree.row_indices[start + bit], best_scores, indices)
