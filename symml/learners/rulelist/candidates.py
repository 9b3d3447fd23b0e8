"""Candidate tests and row sampling for the rule list search."""

from collections.abc import Callable

import numpy as np

from symml.data.column_statistics import iter_row_blocks
from symml.data.table import Table
from symml.learners.bitsets import pack_bits
from symml.logic.classifiers import Test
from symml.preparation.duplicate_rows import hash_rows

LESS_EQUAL, GREATER, EQUALS, MISSING = range(4)
COMPARISONS: list[Callable[[np.ndarray, np.ndarray], np.ndarray]] = [
    np.less_equal,
    np.greater,
    np.equal,
    lambda values, _: np.isnan(values),
]

# Limits on the size of the search. Postprocessing refines each threshold on all the rows.
THRESHOLDS_PER_COLUMN = 32  # of a numeric column, approximately
MAX_CATEGORIES = 256  # of a categorical column, the most frequent first
MAX_SAMPLE_ROWS = 2**16  # a larger table is subsampled

FRACTIONAL_ROW_WEIGHT = 0.25  # the resolution to which sampling rounds non-integer weights
CELLS_PER_BLOCK = 2**18  # bounds the size of temporary arrays

type CandidateTests = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The column index, comparison code and operand of each candidate."""


def sample_rows(
    values: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    resolution: float = FRACTIONAL_ROW_WEIGHT,
) -> tuple[np.ndarray, float]:
    """Return row indices that approximate `weights`, and the weight of one sampled row.

    Rows repeat in proportion to their weights, and a large table is subsampled. The indices are
    grouped by class, in an order that does not depend on the order of the input rows. Weights
    that are not integers are rounded to multiples of `resolution`.
    """
    hashes = hash_rows(values)
    order = ((y.astype(np.int64) << 44) + (hashes >> 20)).argsort()  # by class, then by hash
    total_weight = weights.sum()
    row_weight = max(total_weight / MAX_SAMPLE_ROWS, resolution if (weights % 1).any() else 1.0)
    cumulative_counts = np.floor(np.cumsum(weights[order]) / row_weight + 0.5).astype(np.intp)
    return np.repeat(order, np.diff(cumulative_counts, prepend=0)), row_weight


def generate_candidates(
    table: Table, y: np.ndarray, allows_negation: bool = True
) -> CandidateTests:
    """Return the candidate tests of `table`. If `allows_negation`, none is another's complement."""
    column_values = np.ascontiguousarray(table.values.T)
    has_missing = np.isnan(column_values).any(axis=1)
    needs_opposite = has_missing | (not allows_negation)
    is_ordered = np.array([attribute.is_ordered for attribute in table.attributes], bool)
    numeric_indices = np.flatnonzero(is_ordered)
    column_indices = np.empty(0, int)
    thresholds = np.empty(0)
    for block in iter_row_blocks(len(numeric_indices), len(y), CELLS_PER_BLOCK):
        block_indices, block_thresholds = _select_thresholds(
            column_values[numeric_indices[block]], y
        )
        column_indices = np.append(column_indices, numeric_indices[block][block_indices])
        thresholds = np.append(thresholds, block_thresholds)
    candidate_groups = [
        (column_indices, LESS_EQUAL, thresholds),
        (
            column_indices[needs_opposite[column_indices]],
            GREATER,
            thresholds[needs_opposite[column_indices]],
        ),
    ]
    for j in np.flatnonzero(~is_ordered):
        codes = _find_frequent_codes(column_values[j], needs_opposite[j])
        candidate_groups.append((np.full(len(codes), j), EQUALS, codes))
    candidate_groups.append((np.flatnonzero(has_missing), MISSING, np.zeros(has_missing.sum())))
    group_columns, comparisons, group_operands = zip(*candidate_groups, strict=True)
    return (
        np.concatenate(group_columns),
        np.repeat(comparisons, list(map(len, group_columns))),
        np.concatenate(group_operands),
    )


def compute_candidate_bitsets(
    values: np.ndarray, column_indices: np.ndarray, comparisons: np.ndarray, operands: np.ndarray
) -> np.ndarray:
    """Return one bitset per candidate test, of the rows of `values` that pass it."""
    column_values = np.ascontiguousarray(values.T)
    bitsets = np.empty((len(column_indices), -(-len(values) // 64)), np.int64)
    for comparison, compare in enumerate(COMPARISONS):
        test_indices = np.flatnonzero(comparisons == comparison)
        for block in iter_row_blocks(len(test_indices), len(values), CELLS_PER_BLOCK):
            indices = test_indices[block]
            passes = compare(column_values[column_indices[indices]], operands[indices, None])
            bitsets[indices] = pack_bits(passes, np.int64)
    return bitsets


def decode_condition(table: Table, candidate_tests: CandidateTests, condition: int) -> Test:
    """Return the `Test` for `condition`: candidate `condition // 2`, negated if it is odd."""
    column_index, comparison, value = (field[condition // 2] for field in candidate_tests)
    attribute = table.attributes[column_index]
    is_negated = condition % 2 == 1
    values = () if comparison == MISSING else (attribute.decode(value),)
    return Test(attribute.name, ("<=", ">", "=", "missing")[comparison], values, is_negated)


def _select_thresholds(column_values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the column indices and values of thresholds. `column_values` has a row per column.

    Thresholds are spread evenly over both the distinct values and the class-balanced quantiles,
    so that neither a long tail nor a rare class is missed.
    """
    order = column_values.argsort(axis=1)
    sorted_values = np.take_along_axis(column_values, order, axis=1)
    is_boundary = sorted_values[:, 1:] > sorted_values[:, :-1]
    class_counts = np.bincount(y)
    balanced_quantiles = np.cumsum(
        (1 / (class_counts[y] * np.count_nonzero(class_counts)))[order[:, :-1]], axis=1
    )
    column_indices, boundary_indices = is_boundary.nonzero()
    boundary_counts = is_boundary.sum(axis=1)
    ranks = (
        np.arange(len(column_indices))
        - (np.cumsum(boundary_counts) - boundary_counts)[column_indices]
    )
    value_quantiles = ranks / boundary_counts[column_indices]
    quantile_sums = balanced_quantiles[column_indices, boundary_indices] + value_quantiles
    bin_indices = (quantile_sums * THRESHOLDS_PER_COLUMN / 2).astype(int)
    is_selected = (
        (ranks == 0)
        | (np.diff(bin_indices, prepend=0) > 0)
        | (boundary_counts[column_indices] <= THRESHOLDS_PER_COLUMN)
    )
    selected_columns = column_indices[is_selected]
    return selected_columns, sorted_values[selected_columns, boundary_indices[is_selected]]


def _find_frequent_codes(codes: np.ndarray, needs_opposite: bool) -> np.ndarray:
    """Return the most frequent `codes`. Among three or more, unique ones count as identifiers."""
    counts = np.bincount((codes[codes >= 0] if needs_opposite else codes).astype(np.intp))
    present_codes = counts.nonzero()[0]
    if len(present_codes) <= 2:
        return present_codes if needs_opposite else present_codes[1:]
    repeated_codes = present_codes[counts[present_codes] > 1]
    return repeated_codes[np.argsort(-counts[repeated_codes], kind="stable")[:MAX_CATEGORIES]]
