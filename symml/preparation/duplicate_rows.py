"""Detection of copied rows, which are one observation however often they occur.

Equal rows are copies only where chance cannot explain them. In a small space of categories,
independent observations coincide, and each of them is evidence.
"""

from functools import lru_cache

import numpy as np

from symml.data.column_statistics import iter_row_blocks
from symml.data.table import Table
from symml.parallel import map_in_threads
from symml.preparation.row_counters import find_row_counters
from symml.preparation.vocabulary import is_text

BLOCK_CELL_COUNT = 2**16
MIN_EXCESS_RATIO = 2  # of observed to expected equal pairs
MAX_LABEL_DISAGREEMENT = 0.25  # among equal rows, relative to that among all rows
MIN_LOOKUP_REPEATS = 10
MIN_DISTINCT_ROWS = 10
MAX_WEIGHT_RATIO = 10  # to the class's geometric mean, so a few heavy rows do not set the scale
NEGLIGIBLE_REPEAT_FRACTION = 0.25  # fewer repeats barely change a test, and are common in real data


def hash_rows(values: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each row. Missing values are equal to each other."""
    multipliers = _draw_multipliers(values.shape[1])
    hashes = np.zeros(len(values), np.int64)

    def hash_block(rows: slice) -> None:
        words = np.where(np.isnan(values[rows]), -0.5, values[rows]).view(np.int64)
        words ^= words >> 32
        hashes[rows] = words @ multipliers

    blocks = iter_row_blocks(len(values), values.shape[1], BLOCK_CELL_COUNT)
    map_in_threads(hash_block, blocks, values.size)
    return hashes


def count_few_distinct_rows(table: Table, max_columns_per_row: float) -> int | None:
    """Return the number of distinct rows if the columns per distinct row exceed the maximum."""
    for values in (table.values[: table.shape[1]], table.values):  # the first rows usually suffice
        distinct_count = len(np.unique(hash_rows(values)))
        if table.shape[1] <= max_columns_per_row * distinct_count:
            return None
    return distinct_count


def find_copy_groups(table: Table, y: np.ndarray) -> np.ndarray | None:
    """Return a group code for each row, shared by copies, or None if there are no copies.

    `y` holds class codes or numbers. Row counters and unique names are not compared.
    """
    counters = find_row_counters(table)
    table = _drop_unique_names(
        table.select_columns([j for j in range(table.shape[1]) if j not in counters])
    )
    groups = np.unique(hash_rows(table.values), return_inverse=True)[1]
    if groups.max() + 1 == len(table):
        return None
    is_copy = _detect_copies(table, y, np.ones(len(table)), groups)
    codes = np.where(is_copy, groups, len(table) + np.arange(len(table)))
    return np.unique(codes, return_inverse=True)[1] if is_copy.any() else None


def count_observations(table: Table, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the number of independent observations that each row represents.

    A set of copies counts once, and so does a row that a weight repeats. Only in a frequency
    table, which lists each cell of a small space once, is the weight the number of observations.
    """
    if not weights.all():
        counts, rows = np.zeros(len(y)), np.flatnonzero(weights)
        counts[rows] = count_observations(table[rows], y[rows], weights[rows]) if len(rows) else 0
        return counts
    table = _drop_unique_names(table)
    hashes = hash_rows(table.values)
    distinct_count = 1 + np.count_nonzero(np.diff(np.sort(hashes)))
    has_few_repeats = distinct_count > (1 - NEGLIGIBLE_REPEAT_FRACTION) * weights.sum()
    if has_few_repeats and weights.min() >= 1 and weights.max() <= 2:
        return weights
    groups = np.unique(hashes, return_inverse=True)[1]
    is_copy = _detect_copies(table, y, weights, groups)
    classes = y if y.dtype.kind in "iu" else np.zeros(len(y), np.intp)
    cell_count = len(np.unique(groups * (classes.max() + 1) + classes))
    counts = weights
    if cell_count < len(y):
        class_means = np.bincount(classes, weights)[classes] / np.bincount(classes)[classes]
        counts = np.minimum(1, weights / class_means)
    return np.where(is_copy, weights / np.bincount(groups, weights)[groups], counts)


def compute_design_effect(y: np.ndarray, weights: np.ndarray, observations: np.ndarray) -> float:
    """Return the weighted mean weight of an observation, after Kish (1965).

    The variance of a weighted count is this many times that of an unweighted count of equal size.

    >>> compute_design_effect(np.array([0, 0, 0, 1]), np.array([1.0, 1, 1, 3]), np.ones(4))
    2.0
    """
    if np.array_equal(weights, observations):
        return 1.0
    is_used = (weights > 0) & (observations > 0)
    y, counts, ratios = y[is_used], observations[is_used], weights[is_used] / observations[is_used]
    log_means = np.bincount(y, counts * np.log(ratios))[y] / np.bincount(y, counts)[y]
    ratios = np.minimum(ratios, MAX_WEIGHT_RATIO * np.exp(log_means))
    return round(float(counts @ ratios**2 / (counts @ ratios)), 9)


@lru_cache(maxsize=8)
def _draw_multipliers(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**62, size=count) * 2 + 1


def _drop_unique_names(table: Table) -> Table:
    def is_unique(index: int) -> bool:
        has_enough_categories = (
            len(table.attributes[index].categories) >= len(table) >= MIN_DISTINCT_ROWS
        )
        return has_enough_categories and len(np.unique(table.values[:, index])) == len(table)

    retained_indices = [index for index in range(table.shape[1]) if not is_unique(index)]
    return (
        table if len(retained_indices) == table.shape[1] else table.select_columns(retained_indices)
    )


def _detect_copies(
    table: Table, y: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Return a mask of the rows that would be unique if nothing had been copied or weighted.

    Equal rows share a code in `groups`. The mask is all False if chance explains the repeats.
    """
    no_copies, sizes = np.zeros(len(y), bool), np.bincount(groups, weights)
    if len(sizes) < MIN_DISTINCT_ROWS or _has_conflicting_labels(y, weights, groups):
        return no_copies
    representatives = np.empty(len(sizes), np.intp)
    representatives[groups] = np.arange(len(y))
    expected = sizes.sum() * _estimate_match_probabilities(table[representatives], sizes)
    is_rare = expected < 1
    observed_pairs, expected_pairs = (sizes * is_rare) @ np.c_[abs(sizes - 1), expected]
    return is_rare[groups] if observed_pairs > MIN_EXCESS_RATIO * expected_pairs else no_copies


def _has_conflicting_labels(y: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> bool:
    """Return whether equal rows differ in their labels, which copies would not."""
    labels = np.unique(y, return_inverse=True)[1]
    cells = np.unique(groups * (labels.max() + 1) + labels, return_inverse=True)[1]
    group_sizes, total = np.bincount(groups, weights)[groups], weights.sum()
    differing = weights * (1 - np.bincount(cells, weights)[cells] / group_sizes)
    repeated = weights @ (1 - 1 / np.maximum(group_sizes, 1))
    overall = 1 - np.square(np.bincount(labels, weights) / total).sum()
    return bool(differing.sum() > MAX_LABEL_DISAGREEMENT * overall * repeated + 1e-9)


def _estimate_match_probabilities(distinct: Table, sizes: np.ndarray) -> np.ndarray:
    """Return the probability that a random row equals each distinct row, for independent columns.

    For a non-integer or free-text value, only the other rows with that value count. In a lookup
    table all columns depend on the key, so the key alone determines the probability.
    """
    fractions, probabilities = sizes / sizes.sum(), np.ones(len(sizes))
    for attribute, values in zip(distinct.attributes, distinct.values.T, strict=True):
        if attribute.is_ordered:
            codes = np.unique(values, return_inverse=True)[1]
            is_unbounded = (values % 1 > 0).any()
        else:
            codes = np.fmax(values, -1).astype(np.intp) + 1
            is_unbounded = len(attribute.categories) * 2 > len(sizes) and is_text(attribute, values)
        frequencies = np.bincount(codes, fractions)
        is_key = not attribute.is_ordered and np.count_nonzero(frequencies) == len(sizes)
        if is_key and not is_unbounded and sizes.mean() >= MIN_LOOKUP_REPEATS:
            return fractions
        probabilities *= frequencies[codes] - fractions * is_unbounded
    return probabilities
