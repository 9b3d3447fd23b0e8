"""The training table with one byte per cell, on which the scorecard search runs."""

from dataclasses import dataclass, field

import numpy as np

from symml.data.table import Table
from symml.learners.scorecard.row_blocks import MIN_SPLIT_ROWS
from symml.logic.blocks.scorecard import MAX_MAGNITUDE
from symml.logic.schema import DATE, Attribute
from symml.parallel import map_in_threads

MISSING_BIN = 0
RARE_BIN = 1  # the categories that no rule may name
FIRST_VALUE_BIN = 2
MAX_BIN_COUNT = 256
MIN_CATEGORY_WEIGHT = 3
BINNING_STEPS = 40  # for each cell. On a short column, the GIL is held for most of them.
MIN_DATE_SPACING = 3  # seconds; leaves a whole second near each bin
CUT_QUANTILES = np.array([0.004, 0.012, *np.linspace(0.03, 0.97, 27), 0.988, 0.996])
KNOT_QUANTILES = np.array([0.002, 0.03, 0.1, 0.25, 0.375, 0.5, 0.625, 0.75, 0.9, 0.97, 0.998])


@dataclass(frozen=True)
class BinnedColumn:
    """The bins of one column. `codes` holds each row's bin.

    `values` holds a bin's median if the column is ordered, and otherwise its category code.
    `maxima` holds an ordered bin's largest value.
    `knots` lists the bins at which a slope may start or end, and is empty for categories.
    """

    attribute: Attribute
    codes: np.ndarray
    values: np.ndarray
    knots: np.ndarray
    median_bin: int = MISSING_BIN
    maxima: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def is_ordered(self) -> bool:
        return self.attribute.is_ordered or self.attribute.is_ordinal

    @property
    def bin_count(self) -> int:
        return len(self.values)


class BinnedTable:
    """The binned columns of a table, and the same data as the arrays that kernels take.

    The bins of column `j` are rows `offsets[j]` to `offsets[j + 1]` of a histogram.
    """

    def __init__(self, table: Table, targets: np.ndarray, weights: np.ndarray) -> None:
        residuals = weights * (targets - np.average(targets, weights=weights))

        def bin_column(index: int) -> BinnedColumn:
            attribute, values = (
                table.attributes[index],
                np.ascontiguousarray(table.values[:, index]),
            )
            if attribute.is_ordered or attribute.is_ordinal:
                return _bin_ordered(attribute, values, residuals, weights)
            return _bin_categories(attribute, values, weights)

        step_count = BINNING_STEPS * table.values.size if len(table) > MIN_SPLIT_ROWS else 0
        self.columns = map_in_threads(bin_column, range(table.shape[1]), step_count)
        self.codes = np.array([column.codes for column in self.columns], np.uint8)
        self.offsets = np.cumsum([0, *(column.bin_count for column in self.columns)])
        self.median_bins = np.array([column.median_bin for column in self.columns], np.int64)
        self.bin_values = np.concatenate([[], *(column.values for column in self.columns)])
        self.is_knot = np.zeros(self.offsets[-1], bool)
        for offset, column in zip(self.offsets, self.columns, strict=False):
            self.is_knot[offset + column.knots] = True


def _bin_categories(attribute: Attribute, values: np.ndarray, weights: np.ndarray) -> BinnedColumn:
    shifted_codes = np.fmax(values, -1).astype(np.intp) + 1
    counts = np.bincount(shifted_codes, weights)[1:]
    most_frequent = np.argsort(-counts, kind="stable")[: MAX_BIN_COUNT - FIRST_VALUE_BIN]
    categories = np.sort(most_frequent[counts[most_frequent] >= MIN_CATEGORY_WEIGHT])
    bins = np.full(len(counts) + 1, RARE_BIN, np.uint8)
    bins[0] = MISSING_BIN
    bins[categories + 1] = FIRST_VALUE_BIN + np.arange(len(categories))
    bin_values = np.concatenate([np.zeros(FIRST_VALUE_BIN), categories])
    return BinnedColumn(attribute, bins[shifted_codes], bin_values, np.empty(0, np.intp))


def _bin_ordered(
    attribute: Attribute, values: np.ndarray, residuals: np.ndarray, weights: np.ndarray
) -> BinnedColumn:
    """Cut a column at `CUT_QUANTILES`, at 0 and at its best split, or at every distinct value."""
    present_rows = np.flatnonzero(values == values)
    codes = np.zeros(len(values), np.uint8)
    if not len(present_rows):
        return BinnedColumn(attribute, codes, np.zeros(FIRST_VALUE_BIN), np.empty(0, np.intp))
    order = present_rows[values[present_rows].argsort()]
    sorted_values = values[order]
    cumulative_weights = weights[order].cumsum()
    starts = np.flatnonzero(sorted_values[1:] != sorted_values[:-1]) + 1
    if len(starts) > len(CUT_QUANTILES):
        left_weights = cumulative_weights[starts - 1]
        cut_indices = left_weights.searchsorted(CUT_QUANTILES * cumulative_weights[-1])
        best_index = _find_best_split(residuals[order].cumsum(), cumulative_weights, starts - 1)
        after_ties = cut_indices.clip(max=len(starts) - 1)
        is_heavy = left_weights[after_ties] - left_weights[after_ties - 1] > (
            CUT_QUANTILES[2] * cumulative_weights[-1]
        )
        before_ties = after_ties[is_heavy] - 1  # a frequent value gets a bin of its own
        sign_changes = np.flatnonzero(np.diff(np.sign(sorted_values))) + 1
        quantile_starts = starts[np.concatenate([after_ties, before_ties, [best_index]])]
        starts = np.union1d(quantile_starts, sign_changes)
    bounds = np.concatenate([[0], starts, [len(order)]])
    codes[order] = np.arange(FIRST_VALUE_BIN, FIRST_VALUE_BIN + len(starts) + 1).repeat(
        bounds[1:] - bounds[:-1]
    )
    medians = sorted_values[(bounds[:-1] + bounds[1:] - 1) // 2]
    quantile_rows = order[cumulative_weights.searchsorted(KNOT_QUANTILES * cumulative_weights[-1])]
    quantile_bins = codes[quantile_rows].astype(np.intp)
    knots = np.unique(quantile_bins) if _allows_slopes(attribute, medians) else np.empty(0, np.intp)
    bin_values = np.concatenate([np.zeros(FIRST_VALUE_BIN), medians])
    median_bin = int(quantile_bins[len(KNOT_QUANTILES) // 2])
    maxima = np.concatenate([np.zeros(FIRST_VALUE_BIN), sorted_values[bounds[1:] - 1]])
    return BinnedColumn(attribute, codes, bin_values, knots, median_bin, maxima)


def _allows_slopes(attribute: Attribute, bin_values: np.ndarray) -> bool:
    """Return whether the language can write a slope between any two of the sorted `bin_values`."""
    if attribute.kind == DATE:  # the ends of a slope are whole seconds
        return not (bin_values % 1).any() or bool((np.diff(bin_values) > MIN_DATE_SPACING).all())
    return attribute.is_ordered and float(abs(bin_values).max()) < MAX_MAGNITUDE / 2


def _find_best_split(
    cumulative_residuals: np.ndarray, cumulative_weights: np.ndarray, last_left_rows: np.ndarray
) -> int:
    """Return the index in `last_left_rows` of the split that most reduces the squared error."""
    total_weight = cumulative_weights[-1]
    left_fractions = cumulative_weights[last_left_rows] / total_weight
    centred_sums = cumulative_residuals[last_left_rows] - left_fractions * cumulative_residuals[-1]
    variances = left_fractions * (1 - left_fractions) + 1 / len(cumulative_weights)
    return int(np.argmax(centred_sums**2 / variances))
