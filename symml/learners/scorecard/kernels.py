"""Compiled loops of the scorecard search: histograms, and the best factor of each column."""

import numpy as np

from symml.jit.decorators import kernel, subkernel
from symml.jit.intrinsics import LANE_COUNT, add_lanes, offset_pointer, to_pointers

BLOCK_ROW_COUNT = 128  # the statistics of a block stay in the processor's cache
FIRST_VALUE_BIN = 2  # as in binning.py; a kernel's cache ignores changes to other files
MAX_SET_SIZE = 25
SET_SHRINKAGE = 5  # in units of the ridge penalty
GAIN, LOW, HIGH = range(3)
BEST, BEST_CONFLICTING, IS_MISSING = range(3)
"""The kinds of candidate that the scans find for each parent and column."""


@kernel(_nrt=False)
def evaluate_terms(
    codes: np.ndarray, factors: np.ndarray, lookups: np.ndarray, start: int, values: np.ndarray
) -> None:
    """Write the value of each term on the rows from `start` to its row of `values`.

    Row `i` of `factors` holds the term and the column of the factor whose values are `lookups[i]`.
    """
    for i in range(len(factors)):
        term_values, lookup = values[factors[i, 0]], lookups[i]
        column_codes = codes[factors[i, 1], start:]
        if i == 0 or factors[i - 1, 0] != factors[i, 0]:
            for row in range(len(term_values)):
                term_values[row] = lookup[column_codes[row]]
        else:
            for row in range(len(term_values)):
                term_values[row] *= lookup[column_codes[row]]


@kernel(_nrt=False)
def accumulate_histogram(
    codes: np.ndarray,
    offsets: np.ndarray,
    first_row: int,
    parents: np.ndarray,
    design: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
    block: np.ndarray,
    histogram: np.ndarray,
) -> None:
    """Add the statistics of each row from `first_row` to its bin of every column.

    The statistics are g·p and then h·p² for each of `parents`, which has only those rows, and then
    h·x for each row of `design`. `block` is scratch space for those of `BLOCK_ROW_COUNT` rows.
    `block` and `histogram` come from `allocate_lanes`.
    """
    parent_count, row_count = parents.shape
    width = block.shape[1]
    for offset in range(0, row_count, BLOCK_ROW_COUNT):
        size, start = min(BLOCK_ROW_COUNT, row_count - offset), first_row + offset
        block_gradients, block_hessians = gradients[start:], hessians[start:]
        for k in range(parent_count):
            values, products, squares = parents[k, offset:], block[:, k], block[:, parent_count + k]
            for i in range(size):
                products[i] = values[i] * block_gradients[i]
                squares[i] = values[i] * values[i] * block_hessians[i]
        for k in range(len(design)):
            values, products = design[k, start:], block[:, 2 * parent_count + k]
            for i in range(size):
                products[i] = values[i] * block_hessians[i]
        for column in range(len(codes)):
            column_codes = codes[column, start:]
            column_totals = offset_pointer(to_pointers(histogram), offsets[column] * width)
            for i in range(size):
                totals = offset_pointer(column_totals, np.int64(column_codes[i]) * width)
                statistics = offset_pointer(to_pointers(block), i * width)
                for k in range(0, width, LANE_COUNT):
                    add_lanes(offset_pointer(totals, k), offset_pointer(statistics, k))


@subkernel
def _compute_gain(sums: np.ndarray, width: int, squares: float, ridge: float) -> float:
    """Return the fall in deviance from adding a term, by the quadratic approximation.

    `sums[0]` is the term's product with the gradients, `squares` its squared norm, and
    `sums[2:width]` its coordinates in an orthonormal basis of the terms that are refitted with it.
    """
    for k in range(2, width):
        squares -= sums[k] * sums[k]
    return sums[0] * sums[0] / (max(squares, 0.0) + ridge)


@subkernel
def _keep_best(result: np.ndarray, gain: float, low: int, high: int) -> None:
    if gain > result[GAIN]:
        result[GAIN] = gain
        result[LOW] = low
        result[HIGH] = high


@kernel(_nrt=False)
def scan_ramps(
    statistics: np.ndarray,
    columns: np.ndarray,
    offsets: np.ndarray,
    bin_values: np.ndarray,
    is_knot: np.ndarray,
    costs: np.ndarray,
    allows_slopes: np.ndarray,
    used_ramps: np.ndarray,
    ridge: float,
    scratch: np.ndarray,
    results: np.ndarray,
) -> None:
    """Find the best ramps of each of `columns` under each parent, by gain minus cost.

    `statistics[parent, bin]` holds the sums of gradients and hessians, and then the coordinates
    that `_compute_gain` takes. A ramp of width w costs `costs[offset + w]`. One that conflicts with
    a row (column, low, high) of `used_ramps` competes for `BEST_CONFLICTING`.
    """
    width = statistics.shape[2]
    tails, partial, sums = scratch[2:], scratch[0], scratch[1]
    for parent in range(len(statistics)):
        for column in columns:
            offset = offsets[column]
            bin_count = offsets[column + 1] - offset
            bins = statistics[parent, offset:]
            for k in range(width):
                tails[bin_count, k] = 0
            for b in range(bin_count - 1, FIRST_VALUE_BIN - 1, -1):
                for k in range(width):
                    tails[b, k] = tails[b + 1, k] + bins[b, k]
            for low in range(FIRST_VALUE_BIN, bin_count - 1):
                has_slopes = allows_slopes[parent] and is_knot[offset + low]
                partial_squares = 0.0
                for k in range(width):
                    partial[k] = 0
                for high in range(low + 1, bin_count if has_slopes else low + 2):
                    distance = bin_values[offset + high] - bin_values[offset + low]
                    if high == low + 1 or is_knot[offset + high]:
                        scale = 1 / distance
                        for k in range(width):
                            sums[k] = partial[k] * scale + tails[high, k]
                        squares = partial_squares * scale * scale + tails[high, 1]
                        gain = _compute_gain(sums, width, squares, ridge)
                        squares += tails[FIRST_VALUE_BIN, 1] - 2 * sums[1]
                        for k in range(width):
                            sums[k] = tails[FIRST_VALUE_BIN, k] - sums[k]
                        gain = max(gain, _compute_gain(sums, width, squares, ridge))
                        kind = BEST
                        for i in range(len(used_ramps)):
                            if (
                                used_ramps[i, 0] == column
                                and low < used_ramps[i, 2] != high > used_ramps[i, 1] != low
                            ):
                                kind = BEST_CONFLICTING
                        gain -= costs[offset + high - low]
                        _keep_best(results[parent, column, kind], gain, low, high)
                    for k in range(width):
                        partial[k] += distance * bins[high, k]
                    partial_squares += distance * distance * bins[high, 1]


@kernel(_nrt=False)
def scan_sets(
    statistics: np.ndarray,
    columns: np.ndarray,
    offsets: np.ndarray,
    costs: np.ndarray,
    ridge: float,
    scratch: np.ndarray,
    orders: np.ndarray,
    results: np.ndarray,
) -> None:
    """Find the best set of categories of each of `columns` under each parent.

    The column's bins are written to `orders[parent, offset:]`, sorted by their shrunken effect.
    A result is the slice from `low` to `high` of that order, which includes one of its ends.
    """
    width = statistics.shape[2]
    sums, effects = scratch[0], scratch[1:, 0]
    for parent in range(len(statistics)):
        for column in columns:
            offset = offsets[column]
            bins, order = statistics[parent, offset:], orders[parent, offset:]
            count = 0
            for b in range(FIRST_VALUE_BIN, offsets[column + 1] - offset):
                if bins[b, 1] > 0:
                    effects[b] = bins[b, 0] / (bins[b, 1] + SET_SHRINKAGE * ridge)
                    index = count
                    while index and effects[order[index - 1]] > effects[b]:
                        order[index] = order[index - 1]
                        index -= 1
                    order[index] = b
                    count += 1
            for is_suffix in range(2):
                for k in range(width):
                    sums[k] = 0
                for size in range(1, min(count, MAX_SET_SIZE) + 1):
                    b = order[count - size if is_suffix else size - 1]
                    for k in range(width):
                        sums[k] += bins[b, k]
                    gain = _compute_gain(sums, width, sums[1], ridge) - costs[offset + size]
                    low = count - size if is_suffix else 0
                    _keep_best(results[parent, column, BEST], gain, low, low + size)
