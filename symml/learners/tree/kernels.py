"""The compiled inner loops of tree growing.

`pool` holds several key lists, and each node owns the same index range in all of them. List 0 holds
row indices. Each other list holds the rows sorted by one numeric column, as keys that pack rank,
class and row. A split partitions the range stably by branch, so nothing is sorted twice. If a node
tries only a few columns, it is faster to store only list 0 and sort those columns' keys on demand.

A row adds `weight * target` to the sum of its class. In classification the target is 1, and in
regression there is a single class, so Gini impurity and squared error have one formula.
"""

from math import log2
from typing import NamedTuple

import numpy as np

from symml.jit.decorators import kernel, subkernel
from symml.jit.intrinsics import Integer, Pointer, offset_pointer, to_pointers
from symml.models.tree import CATEGORIES, MISSING_SPLIT, THRESHOLD

ROW_BITS, CLASS_BITS = 25, 12
RANK_SHIFT = ROW_BITS + CLASS_BITS
ROW_MASK, CLASS_MASK = (1 << ROW_BITS) - 1, (1 << CLASS_BITS) - 1
MISSING_RANK = ROW_MASK
UNLIMITED = 2**30

EPSILON = 1e-9  # weights, purities and gains that differ by less are equal
IMPURITY_TOLERANCE = 1e-12  # a node with less impurity, relative to its sum of squares, is pure
# Multiples of the category's code, which break ties in the two orders of categories.
FRACTION_TIE_BREAK, MAJORITY_TIE_BREAK = 1e-13, 1e-8

# As in C4.5, each side of a threshold needs this fraction of the mean class weight, up to a cap.
MIN_SIDE_FRACTION, MIN_SIDE_WEIGHT_CAP = 0.1, 25.0

# Skipping blocks of keys that cannot hold the best threshold. Each class's count takes one byte.
BLOCK_SIZE, MIN_BLOCK_COUNT, MAX_BLOCK_CLASSES = 32, 4, 8
BOUND_TOLERANCE = 1e-3  # exceeds the rounding error of any purity

# Sorting a node's keys. Each radix pass clears a counter for every digit, so it has a fixed cost.
MAX_ENUMERATION_SORT_SIZE = 48  # up to this many keys are sorted by counting the smaller ones
MAX_SHORT_DIGIT_SORT_SIZE = 400  # up to this many are sorted by radix with short digits
SHORT_DIGIT_BITS, LONG_DIGIT_BITS = 6, 9

# The linear congruential generator that samples columns, with the constants of MINSTD.
LCG_MULTIPLIER, LCG_MODULUS = 48271, 2**31 - 1

# A field must not share its name with an attribute of `np.record`, such as `size`, which would
# hide it when the JIT is disabled.
NODE_DTYPE = np.dtype(
    [
        ("split_type", "i8"),
        ("split_column", "i8"),
        ("first_child", "i8"),
        ("child_count", "i8"),
        ("heaviest_branch", "i8"),
        ("branch_offset", "i8"),  # where the branches of its categories start
        ("parent_index", "i8"),
        ("depth", "i8"),
        ("left_row", "i8"),  # the row just below the threshold
        ("right_row", "i8"),  # the row just above it
        ("row_start", "i8"),  # where its rows start in the pool
        ("row_count", "i8"),
        ("missing_start", "i8"),  # pool index of the rows whose parent split value is missing
        ("missing_count", "i8"),
        ("free_start", "i8"),  # where the unused part of the pool starts
        ("total_weight", "f8"),
        ("impurity", "f8"),
        ("missing_fraction", "f8"),  # the fraction of those rows' weight that this node receives
    ],
    align=True,
)

# A column's best split.
SPLIT_DTYPE = np.dtype(
    [
        ("raw_gain", "f8"),  # per unit of weight, before penalties
        ("net_gain", "f8"),  # after penalties, or minus infinity if the split is not allowed
        ("split_info", "f8"),  # the denominator of the gain ratio
        ("purity", "f8"),
        ("left_weight", "f8"),
        ("split_type", "i8"),
        ("value_count", "i8"),  # the categories at the node, or its numbers that are not missing
        ("cut_index", "i8"),  # of the last sorted value on the left side, or -1
        ("left_key", "i8"),  # the key just below the threshold
        ("right_key", "i8"),  # the key just above it
    ],
    align=True,
)


class TreeParameters(NamedTuple):
    uses_entropy: bool  # else sums of squares
    uses_gain_ratio: bool  # choose as C4.5 does, by gain ratio
    max_depth: int
    min_split_weight: float
    min_leaf_weight: float
    max_branches: int
    max_features: int
    seed: int


class TreeKernelState(NamedTuple):
    """The training data and scratch buffers. Subkernels receive the arrays as pointers."""

    row_count: int
    sum_count: int
    key_list_count: int  # in the pool
    pool_capacity: int  # the length of each key list
    pool: np.ndarray
    pool_weights: np.ndarray  # the weight of each entry in list 0
    row_weights: np.ndarray  # the node's weights, by row
    y: np.ndarray
    target_values: np.ndarray
    keys: np.ndarray  # by numeric column and row; used if the pool has only list 0
    category_codes: np.ndarray  # by categorical column and row; -1 for a missing value
    storage_indices: np.ndarray  # each column's index in `pool`, `keys` or `category_codes`
    category_counts: np.ndarray  # of each column; -1 for a numeric one
    xlogx_table: np.ndarray  # x * log2(x) for integer x
    present_sums: np.ndarray  # by class, followed by the sums of the rows with a missing value
    left_sums: np.ndarray
    right_sums: np.ndarray
    category_sums: np.ndarray  # by category and class
    category_weights: np.ndarray  # by category; reused by branch once a split is chosen
    category_sort_keys: np.ndarray  # by category
    present_categories: np.ndarray  # the categories at the node; reused for branch start indices
    bucket_counts: np.ndarray  # by digit or branch
    key_buffer: np.ndarray  # two entries per row
    block_sums: np.ndarray  # by block and class: the counts of all earlier keys
    block_cut_counts: np.ndarray  # by block
    block_bounds: np.ndarray  # by block: no cut in it has a higher purity
    row_branches: np.ndarray  # by row
    node_sums: np.ndarray  # by node and class
    category_branches: np.ndarray


@subkernel
def _compute_xlogx(x: float, xlogx_table: Pointer, has_integer_weights: bool) -> float:
    if has_integer_weights:
        return xlogx_table[np.int64(x)]
    return x * log2(x) if x > EPSILON else 0.0


@subkernel
def _compute_purity(sums: Pointer, sum_count: int, weight: float, uses_entropy: bool) -> float:
    """Return the negated total impurity of `sums`, up to a term that no split changes."""
    total = 0.0
    for c in range(sum_count):
        if not uses_entropy:
            total += sums[c] * sums[c]
        elif sums[c] > EPSILON:
            total += sums[c] * log2(sums[c] / weight)
    if weight <= EPSILON:
        return 0.0
    return total if uses_entropy else total / weight


@subkernel
def _is_inside_class_run(keys: Pointer) -> bool:
    """Return whether the middle two of four `keys` have the same class and unique values.

    A cut between them is no better than one of the cuts beside it (Fayyad and Irani, 1992).
    """
    left_difference = keys[0] ^ keys[1]
    middle_difference = keys[1] ^ keys[2]
    right_difference = keys[2] ^ keys[3]
    return (middle_difference >> ROW_BITS & CLASS_MASK == 0) & (
        min(left_difference, middle_difference, right_difference) >> RANK_SHIFT > 0
    )


@subkernel
def _compute_block_bounds(
    keys: Pointer, key_count: int, min_leaf_weight: float, state: TreeKernelState
) -> float:
    """Fill the block arrays for entropy and unit weights. Return a purity that some cut attains.

    Purity is a convex term for each class, minus a convex term of the left weight. The tangent at
    the block's middle bounds the latter, so each class's maximum is at one end of the block.
    """
    table, sum_count = state.xlogx_table, state.sum_count
    attained_purity = -np.inf
    for block in range((key_count - 1) // BLOCK_SIZE):
        start = block * BLOCK_SIZE
        middle, end = start + BLOCK_SIZE // 2, start + BLOCK_SIZE
        packed_counts = cut_count = 0
        for i in range(start, end):
            packed_counts += 1 << (keys[i] >> (ROW_BITS - 3) & 0b111000)
            cut_count += (keys[i] ^ keys[i + 1]) >> RANK_SHIFT != 0
        middle_term = table[middle] + table[key_count - middle]
        slope = table[middle + 1] + table[key_count - middle - 1] - middle_term
        bound = slope * (middle - start) - middle_term
        end_purity = -table[end] - table[key_count - end]
        for c in range(sum_count):
            total, left = np.int64(state.present_sums[c]), state.block_sums[block * sum_count + c]
            count = packed_counts >> 8 * c & 0xFF
            state.block_sums[(block + 1) * sum_count + c] = left + count
            end_term = table[left + count] + table[total - left - count]
            end_purity += end_term
            bound += max(table[left] + table[total - left], end_term - slope * count)
        state.block_cut_counts[block] = cut_count
        state.block_bounds[block] = bound if cut_count else -np.inf
        if start < min_leaf_weight or key_count - end < min_leaf_weight:
            state.block_bounds[block] = np.inf  # only the scan can tell which cuts are valid
        elif (keys[end - 1] ^ keys[end]) >> RANK_SHIFT:
            attained_purity = max(attained_purity, end_purity)
    return attained_purity


@subkernel
def _find_best_threshold(
    keys: Pointer,
    key_count: int,
    total_weight: float,
    min_leaf_weight: float,
    uses_entropy: bool,
    has_integer_weights: bool,
    split: np.record,
    state: TreeKernelState,
) -> int:
    """Write the purest cut of the sorted `keys` to `split`, and return the number of valid cuts."""
    present_sums = state.present_sums
    left_sums = state.left_sums
    entropy_terms = state.right_sums
    xlogx_table = state.xlogx_table
    has_unit_weights = has_integer_weights and total_weight == key_count
    best_purity = min_purity = -np.inf
    cut_index = -1
    cut_count = block_count = 0
    if (
        has_unit_weights
        and state.sum_count <= MAX_BLOCK_CLASSES
        and key_count > MIN_BLOCK_COUNT * BLOCK_SIZE
    ):
        block_count = (key_count - 1) // BLOCK_SIZE
        min_purity = _compute_block_bounds(keys, key_count, min_leaf_weight, state)
    last_cut_index = key_count
    tail_weight = 0.0
    while last_cut_index and tail_weight < min_leaf_weight:
        last_cut_index -= 1
        tail_weight += state.row_weights[keys[last_cut_index] & ROW_MASK]
    # Cuts below this index may be skipped inside a class run. Regression skips none.
    last_cut_index = 0 if state.sum_count == 1 else min(last_cut_index, key_count - 1) - 1
    for block in range(block_count + 1):  # the last block has all the remaining keys
        is_bounded = block < block_count
        if (
            is_bounded
            and state.block_bounds[block] < max(min_purity, best_purity) - BOUND_TOLERANCE
        ):
            cut_count += state.block_cut_counts[block]
            continue
        start = block * BLOCK_SIZE
        left_weight = np.float64(start)
        entropy_sum = left_square_sum = right_square_sum = run_sum = 0.0
        for class_code in range(state.sum_count):
            left_sums[class_code] = state.block_sums[block * state.sum_count + class_code]
            right_sum = present_sums[class_code] - left_sums[class_code]
            if uses_entropy:
                entropy_terms[class_code] = _compute_xlogx(
                    left_sums[class_code], xlogx_table, has_integer_weights
                ) + _compute_xlogx(right_sum, xlogx_table, has_integer_weights)
                entropy_sum += entropy_terms[class_code]
            right_square_sum += right_sum * right_sum
        for i in range(start, start + BLOCK_SIZE if is_bounded else key_count - 1):
            key, next_key = keys[i], keys[i + 1]
            row_weight = 1.0 if has_unit_weights else state.row_weights[key & ROW_MASK]
            is_interior = (left_weight >= min_leaf_weight) & (0 < i < last_cut_index)
            left_weight += row_weight
            run_sum += (
                row_weight * state.target_values[key & ROW_MASK]
                if state.sum_count == 1
                else row_weight
            )
            if is_interior and _is_inside_class_run(offset_pointer(keys, i - 1)):
                cut_count += 1
                continue
            if key >> ROW_BITS == next_key >> ROW_BITS:
                continue
            class_code = (key >> ROW_BITS) & CLASS_MASK
            previous_left_sum = left_sums[class_code]
            left_sums[class_code] = new_left_sum = previous_left_sum + run_sum
            if uses_entropy:
                entropy_term = _compute_xlogx(
                    new_left_sum, xlogx_table, has_integer_weights
                ) + _compute_xlogx(
                    present_sums[class_code] - new_left_sum, xlogx_table, has_integer_weights
                )
                entropy_sum += entropy_term - entropy_terms[class_code]
                entropy_terms[class_code] = entropy_term
            else:
                left_square_sum += run_sum * (previous_left_sum + new_left_sum)
                right_square_sum += run_sum * (
                    previous_left_sum + new_left_sum - 2 * present_sums[class_code]
                )
            right_weight = total_weight - left_weight
            run_sum = 0.0
            if (
                key >> RANK_SHIFT == next_key >> RANK_SHIFT
                or left_weight < min_leaf_weight
                or right_weight < min_leaf_weight
            ):
                continue
            if uses_entropy:
                purity = (
                    entropy_sum
                    - _compute_xlogx(left_weight, xlogx_table, has_integer_weights)
                    - _compute_xlogx(right_weight, xlogx_table, has_integer_weights)
                )
            else:
                purity = (left_square_sum * right_weight + right_square_sum * left_weight) / (
                    left_weight * right_weight
                )
            cut_count += 1
            if purity > best_purity + EPSILON:
                best_purity = purity
                cut_index = i
                split.left_weight = left_weight
    split.purity, split.cut_index = best_purity, cut_index
    if cut_count:
        split.left_key = keys[cut_index]
        split.right_key = keys[cut_index + 1]
    return cut_count


@subkernel
def _sort_row_keys(
    keys_by_row: Pointer, rows: Pointer, row_count: int, key_buffer: Pointer, bucket_counts: Pointer
) -> Pointer:
    """Return the keys of `rows` sorted by rank, by enumeration sort if few, else by radix sort."""
    keys = key_buffer
    out = offset_pointer(key_buffer, row_count)
    differing_bits = 0
    for i in range(row_count):
        keys[i] = keys_by_row[rows[i]]
        differing_bits |= keys[i] ^ keys[0]
    if row_count <= MAX_ENUMERATION_SORT_SIZE:
        for i in range(row_count):
            sorted_index, key = 0, keys[i]
            for k in range(row_count):
                sorted_index += keys[k] < key
            out[sorted_index] = key
        return out
    digit_bits = LONG_DIGIT_BITS if row_count > MAX_SHORT_DIGIT_SORT_SIZE else SHORT_DIGIT_BITS
    shift = RANK_SHIFT
    while shift < 63 and differing_bits >> shift:
        mask = (1 << digit_bits) - 1
        for digit in range(mask + 2):
            bucket_counts[digit] = 0
        for i in range(row_count):
            bucket_counts[(keys[i] >> shift & mask) + 1] += 1
        for digit in range(mask):
            bucket_counts[digit + 1] += bucket_counts[digit]
        for i in range(row_count):
            digit = keys[i] >> shift & mask
            out[bucket_counts[digit]] = keys[i]
            bucket_counts[digit] += 1
        keys, out, shift = out, keys, shift + digit_bits
    return keys


@subkernel
def _sort_by_key(items: Pointer, item_count: int, keys: Pointer) -> None:
    """Sort `items` in place by `keys[item]`. Shell sort compiles much faster than numpy's sort."""
    stride = item_count
    while stride > 1:
        stride = stride * 5 // 11 if stride > 2 else 1
        for i in range(stride, item_count):
            item, j = items[i], i
            while j >= stride and keys[items[j - stride]] > keys[item]:
                items[j], j = items[j - stride], j - stride
            items[j] = item


@subkernel
def _sort_categories(category_count: int, by_majority: bool, state: TreeKernelState) -> None:
    """Sort `present_categories` by majority class, or by the fraction of the node's top class."""
    present_sums = state.present_sums
    present_categories = state.present_categories
    sum_count = state.sum_count
    top_class = 0
    for c in range(sum_count):
        top_class = c if present_sums[c] > present_sums[top_class] else top_class
    for i in range(category_count):
        category_sums = offset_pointer(state.category_sums, present_categories[i] * sum_count)
        majority_class = 0
        for c in range(sum_count if by_majority else 0):
            majority_class = (
                c if category_sums[c] > category_sums[majority_class] else majority_class
            )
        top_class_fraction = (
            category_sums[top_class] / state.category_weights[present_categories[i]]
            + present_categories[i] * FRACTION_TIE_BREAK
        )
        state.category_sort_keys[present_categories[i]] = (
            majority_class + present_categories[i] * MAJORITY_TIE_BREAK
            if by_majority
            else top_class_fraction
        )
    _sort_by_key(present_categories, category_count, state.category_sort_keys)


@subkernel
def _find_best_grouping(
    total_weight: float,
    min_leaf_weight: float,
    uses_entropy: bool,
    split: np.record,
    state: TreeKernelState,
) -> None:
    """Write to `split` the best division of the node's categories into two groups.

    Categories are sorted by their fraction of the most frequent class, and that order is cut in
    two. This is optimal for two classes and for regression (Breiman et al., 1984). With more
    classes it separates only one, so pass 0 sorts by majority class instead, and pass 2 restores
    that order in `present_categories` if it was better.
    """
    present_sums = state.present_sums
    left_sums = state.left_sums
    right_sums = state.right_sums
    present_categories = state.present_categories
    sum_count = state.sum_count
    split.purity, is_majority_order_best = -np.inf, False
    for pass_index in range(0 if sum_count > 2 else 1, 3):
        if pass_index == 2 and not is_majority_order_best:
            break
        _sort_categories(split.value_count, pass_index != 1, state)
        left_weight = 0.0
        for c in range(sum_count):
            left_sums[c] = 0.0
            right_sums[c] = present_sums[c]
        for i in range(split.value_count - 1 if pass_index < 2 else 0):
            left_weight += state.category_weights[present_categories[i]]
            category_sums = offset_pointer(state.category_sums, present_categories[i] * sum_count)
            for c in range(sum_count):
                left_sums[c] += category_sums[c]
                right_sums[c] -= category_sums[c]
            purity = _compute_purity(
                left_sums, sum_count, left_weight, uses_entropy
            ) + _compute_purity(right_sums, sum_count, total_weight - left_weight, uses_entropy)
            if (
                left_weight >= min_leaf_weight
                and total_weight - left_weight >= min_leaf_weight
                and purity > split.purity + EPSILON
            ):
                split.purity = purity
                split.cut_index = i
                split.left_weight = left_weight
                is_majority_order_best = pass_index == 0


@subkernel
def _sum_by_category(
    rows: Pointer, row_count: int, codes: Pointer, missing_sums: Pointer, state: TreeKernelState
) -> tuple[int, float]:
    """Sum `rows` by category. Return the category count and the weight of missing values."""
    category_count = 0
    missing_weight = 0.0
    sum_count = state.sum_count
    for i in range(row_count):
        row = rows[i]
        code, row_weight = codes[row], state.row_weights[row]
        weighted_target = row_weight * state.target_values[row] if sum_count == 1 else row_weight
        if code < 0:
            missing_sums[state.y[row]] += weighted_target
            missing_weight += row_weight
            continue
        if state.category_weights[code] == 0:
            state.present_categories[category_count] = code
            category_count += 1
            for c in range(sum_count):
                state.category_sums[code * sum_count + c] = 0.0
        state.category_weights[code] += row_weight
        state.category_sums[code * sum_count + state.y[row]] += weighted_target
    return category_count, missing_weight


@subkernel
def _evaluate_column(
    column_index: int,
    node: np.record,
    sums: Pointer,
    has_integer_weights: bool,
    split: np.record,
    parameters: TreeParameters,
    state: TreeKernelState,
) -> None:
    """Write the best split of a column to `split`, with C4.5's penalty for the number of cuts."""
    sum_count = state.sum_count
    xlogx_table = state.xlogx_table
    storage_index = state.storage_indices[column_index]
    total_weight = node.total_weight
    present_sums = state.present_sums
    missing_sums = offset_pointer(state.present_sums, sum_count)
    is_numeric = state.category_counts[column_index] < 0
    keys = rows = offset_pointer(state.pool, node.row_start)
    value_count = node.row_count
    missing_weight = 0.0
    branch_entropy_sum = 0.0
    penalty = 0.0
    min_leaf_weight = parameters.min_leaf_weight - EPSILON
    for c in range(sum_count):
        missing_sums[c] = 0.0
    if not is_numeric:
        value_count, missing_weight = _sum_by_category(
            rows,
            value_count,
            offset_pointer(state.category_codes, storage_index * state.row_count),
            missing_sums,
            state,
        )
    elif state.key_list_count > 1:
        keys = offset_pointer(rows, storage_index * state.pool_capacity)
    else:
        keys_by_row = offset_pointer(state.keys, storage_index * state.row_count)
        keys = _sort_row_keys(keys_by_row, rows, value_count, state.key_buffer, state.bucket_counts)
    while is_numeric and value_count and keys[value_count - 1] >> RANK_SHIFT == MISSING_RANK:
        value_count -= 1
        row = keys[value_count] & ROW_MASK
        missing_sums[state.y[row]] += state.row_weights[row] * state.target_values[row]
        missing_weight += state.row_weights[row]
    for c in range(sum_count):
        present_sums[c] = sums[c] - missing_sums[c]
    present_weight = total_weight - missing_weight
    split.value_count = value_count
    split.cut_index = -1
    split.purity = 0.0
    if is_numeric:
        min_side_weight = min_leaf_weight
        if parameters.uses_gain_ratio:
            min_side_weight = max(
                min_leaf_weight,
                min(MIN_SIDE_WEIGHT_CAP, MIN_SIDE_FRACTION * present_weight / sum_count) - EPSILON,
            )
        cut_count = _find_best_threshold(
            keys,
            value_count,
            present_weight,
            min_side_weight,
            parameters.uses_entropy,
            has_integer_weights,
            split,
            state,
        )
        is_allowed = cut_count > 0
        penalty = log2(cut_count) if parameters.uses_gain_ratio and cut_count else 0.0
        split.split_type = THRESHOLD
    else:
        valid_branch_count = 0
        valid_branch_weight = 0.0
        split.split_type = CATEGORIES
        for i in range(value_count):
            category_weight = state.category_weights[state.present_categories[i]]
            split.purity += _compute_purity(
                offset_pointer(state.category_sums, state.present_categories[i] * sum_count),
                sum_count,
                category_weight,
                parameters.uses_entropy,
            )
            branch_entropy_sum += (
                _compute_xlogx(category_weight, xlogx_table, has_integer_weights)
                if parameters.uses_gain_ratio
                else 0.0
            )
            valid_branch_count += category_weight >= min_leaf_weight
            valid_branch_weight += category_weight * (category_weight >= min_leaf_weight)
        # This rejects identifier columns, whose branches are all too small.
        is_allowed = valid_branch_count >= 2 and 2 * valid_branch_weight > present_weight
        if is_allowed and value_count > parameters.max_branches:
            _find_best_grouping(
                present_weight, min_leaf_weight, parameters.uses_entropy, split, state
            )
            is_allowed = split.cut_index >= 0
            penalty = value_count - 1.0
        for i in range(value_count):
            state.category_weights[state.present_categories[i]] = 0.0
    if parameters.uses_gain_ratio and split.cut_index >= 0:
        left_weight = split.left_weight
        branch_entropy_sum = _compute_xlogx(
            left_weight, xlogx_table, has_integer_weights
        ) + _compute_xlogx(present_weight - left_weight, xlogx_table, has_integer_weights)
    parent_purity = _compute_purity(
        present_sums, sum_count, present_weight, parameters.uses_entropy
    )
    gain = split.purity - parent_purity
    net_gain = gain - penalty * parameters.uses_gain_ratio if is_allowed else -np.inf
    if missing_weight >= min_leaf_weight and present_weight >= min_leaf_weight:
        missing_indicator_gain = parent_purity + _compute_purity(
            missing_sums, sum_count, missing_weight, parameters.uses_entropy
        )
        missing_indicator_gain -= _compute_purity(
            sums, sum_count, total_weight, parameters.uses_entropy
        )
        if missing_indicator_gain > max(net_gain, EPSILON):
            gain = missing_indicator_gain
            net_gain = missing_indicator_gain
            split.split_type = MISSING_SPLIT
            branch_entropy_sum = _compute_xlogx(present_weight, xlogx_table, has_integer_weights)
    if parameters.uses_gain_ratio:
        split.split_info = (
            _compute_xlogx(total_weight, xlogx_table, has_integer_weights)
            - branch_entropy_sum
            - _compute_xlogx(missing_weight, xlogx_table, has_integer_weights)
        )
    split.raw_gain = max(gain, 0.0) / total_weight
    split.net_gain = net_gain if net_gain > -EPSILON else -np.inf


@subkernel
def _choose_split_column(
    columns: np.ndarray, tried_count: Integer, splits: np.ndarray, uses_gain_ratio: bool
) -> int:
    """Return the column of highest gain, or of highest gain ratio among above-average gains.

    Ties go to the column that was tried first.
    """
    total_gain = 0.0
    valid_count = 0
    best_score = -np.inf
    best_column = -1
    for i in range(tried_count):
        if splits[columns[i]].net_gain > -np.inf:
            total_gain += splits[columns[i]].net_gain
            valid_count += 1
    for i in range(tried_count):
        split: np.record = splits[columns[i]]
        score = split.net_gain / split.split_info if uses_gain_ratio else split.net_gain
        if score > best_score + EPSILON and not (
            uses_gain_ratio and split.net_gain < total_gain / valid_count - EPSILON
        ):
            best_score, best_column = score, columns[i]
    return best_column


@subkernel
def _load_node_rows(node: np.record, state: TreeKernelState) -> bool:
    """Load the node's row weights, and merge in the rows whose parent split value is missing.

    Return False if the pool is too small.
    """
    start = node.row_start
    end = node.row_start + node.row_count
    missing_start = node.missing_start
    free_start = node.free_start
    row_count = node.row_count + node.missing_count
    missing_end = missing_start + node.missing_count
    for i in range(start, end):
        state.row_weights[state.pool[i]] = state.pool_weights[i]
    for i in range(missing_start, missing_end):
        state.row_weights[state.pool[i]] = state.pool_weights[i] * node.missing_fraction
    if missing_start == missing_end or free_start + row_count > state.pool_capacity:
        return missing_start == missing_end
    for list_index in range(state.key_list_count):
        keys = offset_pointer(state.pool, list_index * state.pool_capacity)
        i = start
        j = missing_start
        for k in range(free_start, free_start + row_count):
            if j == missing_end or (i < end and keys[i] < keys[j]):
                keys[k], i = keys[i], i + 1
            else:
                keys[k], j = keys[j], j + 1
    node.row_start = free_start
    node.row_count = row_count
    node.free_start = free_start + row_count
    return True


@subkernel
def _compute_node_statistics(
    node: np.record, sums: Pointer, uses_entropy: bool, state: TreeKernelState
) -> bool:
    """Set the node's sums, weight and impurity. Return whether `xlogx_table` covers its weights."""
    total_weight = 0.0
    square_sum = 0.0
    has_integer_weights = True
    for i in range(node.row_start, node.row_start + node.row_count):
        row = state.pool[i]
        row_weight = state.row_weights[row]
        target = state.target_values[row] if state.sum_count == 1 else 1.0
        sums[state.y[row]] += row_weight * target
        total_weight += row_weight
        square_sum += row_weight * target * target
        has_integer_weights &= uses_entropy and row_weight == np.int64(row_weight)
    impurity = (0.0 if uses_entropy else square_sum) - _compute_purity(
        sums, state.sum_count, total_weight, uses_entropy
    )
    node.total_weight = total_weight
    node.impurity = impurity if impurity > IMPURITY_TOLERANCE * square_sum else 0.0
    return has_integer_weights and total_weight <= 2 * state.row_count


@subkernel
def _assign_branches(node: np.record, split: np.record, state: TreeKernelState) -> None:
    """Set `row_branches` for the node's rows. The value `child_count` marks a missing value."""
    storage_index = state.storage_indices[node.split_column]
    rows = offset_pointer(state.pool, node.row_start)
    is_missing_split = split.split_type == MISSING_SPLIT
    is_multiway = split.split_type == CATEGORIES and split.cut_index < 0
    node.split_type = split.split_type
    node.child_count = split.value_count if is_multiway else 2
    missing_branch = node.child_count - is_missing_split
    if state.category_counts[node.split_column] < 0:
        node.left_row = split.left_key & ROW_MASK
        node.right_row = split.right_key & ROW_MASK
        cut_rank = MISSING_RANK if is_missing_split else split.left_key >> RANK_SHIFT
        for i in range(node.row_count):
            if state.key_list_count > 1:
                key = rows[storage_index * state.pool_capacity + i]
            else:
                key = state.keys[storage_index * state.row_count + rows[i]]
            rank = key >> RANK_SHIFT
            state.row_branches[key & ROW_MASK] = (
                missing_branch if rank == MISSING_RANK else rank > cut_rank
            )
        return
    codes = offset_pointer(state.category_codes, storage_index * state.row_count)
    branches = offset_pointer(state.category_branches, node.branch_offset)
    for code in range(state.category_counts[node.split_column]):
        branches[code], state.category_sort_keys[code] = -1, code
    if is_multiway:
        _sort_by_key(state.present_categories, split.value_count, state.category_sort_keys)
    for i in range(split.value_count):
        if is_missing_split:
            branches[state.present_categories[i]] = 0
        else:
            branches[state.present_categories[i]] = i if is_multiway else i > split.cut_index
    for i in range(node.row_count):
        state.row_branches[rows[i]] = (
            branches[codes[rows[i]]] if codes[rows[i]] >= 0 else missing_branch
        )


@subkernel
def _partition_keys(
    keys: Pointer, row_count: int, child_count: int, state: TreeKernelState
) -> None:
    """Partition `keys` stably, so that branch b starts at index `present_categories[b]`."""
    key_buffer = state.key_buffer
    write_offsets = state.bucket_counts
    left_count = 0
    right_count = 0
    if child_count == 2 and state.present_categories[2] == row_count:
        # A binary split without missing values is partitioned by a branchless loop.
        for i in range(row_count):
            key = keys[i]
            branch = state.row_branches[key & ROW_MASK]
            keys[left_count] = key_buffer[right_count] = key
            left_count = left_count + 1 - branch
            right_count += branch
    else:
        for branch_index in range(child_count + 1):
            write_offsets[branch_index] = state.present_categories[branch_index]
        for i in range(row_count):
            branch_index = state.row_branches[keys[i] & ROW_MASK]
            key_buffer[write_offsets[branch_index]] = keys[i]
            write_offsets[branch_index] += 1
    for i in range(row_count - left_count):
        keys[left_count + i] = key_buffer[i]


@subkernel
def _create_children(
    nodes: np.ndarray, node_index: int, is_last_level: bool, state: TreeKernelState
) -> None:
    """Partition the node's rows by branch and initialize its children.

    If `is_last_level`, the children will be leaves, so their sorted key lists are not needed.
    """
    node: np.record = nodes[node_index]
    branch_weights = state.category_weights
    branch_counts = state.bucket_counts
    row_count = node.row_count
    child_count = node.child_count
    rows = offset_pointer(state.pool, node.row_start)
    for branch_index in range(child_count + 1):
        branch_counts[branch_index] = 0
    for i in range(row_count):
        branch_counts[state.row_branches[rows[i]]] += 1
        branch_weights[state.row_branches[rows[i]]] += state.row_weights[rows[i]]
    present_weight = 0.0
    branch_start = 0
    missing_count = branch_counts[child_count]
    for branch_index in range(child_count):
        present_weight += branch_weights[branch_index]
        node.heaviest_branch = (
            branch_index
            if branch_weights[branch_index] > branch_weights[node.heaviest_branch] + EPSILON
            else node.heaviest_branch
        )
    for branch_index in range(child_count):
        child: np.record = nodes[node.first_child + branch_index]
        state.present_categories[branch_index] = branch_start
        child.parent_index = node_index
        child.depth = node.depth + 1
        child.free_start = node.free_start
        child.row_start = node.row_start + branch_start
        child.row_count = branch_counts[branch_index]
        child.missing_start = node.row_start + row_count - missing_count
        child.missing_count = missing_count
        child.missing_fraction = branch_weights[branch_index] / present_weight
        branch_start += branch_counts[branch_index]
        branch_weights[branch_index] = 0.0
    state.present_categories[child_count], branch_weights[child_count] = branch_start, 0.0
    for list_index in range(1 if is_last_level and not missing_count else state.key_list_count):
        _partition_keys(
            offset_pointer(rows, list_index * state.pool_capacity), row_count, child_count, state
        )
    for i in range(row_count):
        state.pool_weights[node.row_start + i] = state.row_weights[rows[i]]


@kernel(_nrt=False)
def grow_tree(
    nodes: np.ndarray,
    gains: np.ndarray,
    stack: np.ndarray,
    columns: np.ndarray,
    splits: np.ndarray,
    parameters: TreeParameters,
    state_arrays: TreeKernelState,
) -> tuple[int, int]:
    """Grow a tree depth first. Return the node and branch counts, or (0, 0) if a buffer is full."""
    node_count = 1
    branch_count = 0
    stack_size = 1
    random_state = parameters.seed
    state = to_pointers(state_arrays)
    while stack_size:
        stack_size -= 1
        node_index = stack[stack_size]
        node: np.record = nodes[node_index]
        sums = offset_pointer(state.node_sums, node_index * state.sum_count)
        if not _load_node_rows(node, state):
            return 0, 0
        has_integer_weights = _compute_node_statistics(node, sums, parameters.uses_entropy, state)
        if (
            node.impurity == 0
            or node.total_weight < parameters.min_split_weight - EPSILON
            or node.depth >= parameters.max_depth
        ):
            continue
        tried_count = np.int64(0)
        has_valid_split = False
        column_index = 0
        while tried_count < len(columns) and (
            tried_count < parameters.max_features or not has_valid_split
        ):
            if parameters.max_features < UNLIMITED:
                random_state = (random_state * LCG_MULTIPLIER + 1) % LCG_MODULUS
                swap_index = tried_count + random_state % (len(columns) - tried_count)
                columns[tried_count], columns[swap_index] = (
                    columns[swap_index],
                    columns[tried_count],
                )
            column_index = columns[tried_count]
            tried_count += 1
            _evaluate_column(
                column_index,
                node,
                sums,
                has_integer_weights,
                splits[column_index],
                parameters,
                state,
            )
            has_valid_split = has_valid_split or splits[column_index].net_gain > -np.inf
            if gains.shape[1]:
                gains[node_index, column_index] = splits[column_index].raw_gain
        if not has_valid_split:
            continue
        node.split_column = best_column = _choose_split_column(
            columns, tried_count, splits, parameters.uses_gain_ratio
        )
        category_count = max(0, state.category_counts[best_column])
        if (
            node_count + category_count + 2 > len(nodes)
            or branch_count + category_count > state_arrays.category_branches.size
        ):
            return 0, 0
        if category_count and best_column != column_index:  # its categories are needed again
            _evaluate_column(
                best_column, node, sums, has_integer_weights, splits[best_column], parameters, state
            )
        node.first_child, node.branch_offset = node_count, branch_count
        _assign_branches(node, splits[best_column], state)
        _create_children(nodes, node_index, node.depth + 1 >= parameters.max_depth, state)
        for branch_index in range(node.child_count):
            stack[stack_size + branch_index] = node_count + branch_index
        stack_size += node.child_count
        node_count += node.child_count
        branch_count += category_count
    return node_count, branch_count
