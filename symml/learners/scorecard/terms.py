"""The terms of a scorecard during the search: products of factors on binned columns."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from symml.learners.scorecard.binning import MAX_BIN_COUNT, MISSING_BIN, BinnedColumn, BinnedTable
from symml.learners.scorecard.kernels import evaluate_terms

CONSTANT_LOOKUP = np.ones(MAX_BIN_COUNT, np.float32)


class Factor(NamedTuple):
    """A function from the bins of one column to [0, 1].

    If `bins` is not empty, the factor is 1 on those bins. Otherwise it is a ramp from 0 at bin
    `low` to 1 at bin `high`, or from 1 to 0 if `is_falling`. A ramp between adjacent bins is a
    threshold test, and any other is a slope.
    """

    column: int
    low: int = 0
    high: int = 0
    is_falling: bool = False
    bins: tuple[int, ...] = ()

    @property
    def is_slope(self) -> bool:
        return self.high - self.low > 1


type WeightedFactor = tuple[Factor, float]

type Term = tuple[Factor, ...]
"""A product of factors on distinct columns, in column order. At most one is a slope.

A ramp is 0 for a missing value, except in a term of one factor, where it takes its value at the
median. Such a ramp always rises, since the intercept makes the two directions equivalent.
"""


def build_term(*factors: Factor) -> Term:
    """Return the product of `factors` in canonical form."""
    if len(factors) == 1 and factors[0].is_falling:
        return (factors[0]._replace(is_falling=False),)
    return tuple(sorted(factors))


def is_conflicting(first: Factor, second: Factor) -> bool:
    """Return whether two factors on one column cannot be rewritten as two disjoint rules."""
    if first.bins or second.bins:
        common_count = len(set(first.bins).intersection(second.bins))
        return 0 < common_count < min(len(first.bins), len(second.bins))
    overlaps = first.low < second.high and second.low < first.high
    return overlaps and first.low != second.low and first.high != second.high


def split_ramps(ramps: list[WeightedFactor], column: BinnedColumn) -> list[WeightedFactor]:
    """Return the sum of weighted rising `ramps` on one column as disjoint ramps, in order."""
    values = column.values.tolist()
    knots = sorted({end for factor, _ in ramps for end in (factor.low, factor.high)})
    segments = []
    for low, high in pairwise(knots):
        slopes = [
            weight / (values[factor.high] - values[factor.low])
            for factor, weight in ramps
            if factor.low <= low and high <= factor.high
        ]
        if slopes:
            rise = sum(slopes) * (values[high] - values[low])
            segments.append((Factor(ramps[0][0].column, low, high), rise))
    return segments


class PreparedTerms(NamedTuple):
    """Terms in the form that `evaluate_terms` takes."""

    codes: np.ndarray
    factors: np.ndarray
    lookups: np.ndarray
    term_count: int

    def evaluate(self, rows: slice) -> np.ndarray:
        """Return the values of the terms, of shape (term_count, row_count). An empty term is 1."""
        values = np.empty((self.term_count, rows.stop - rows.start), np.float32)
        evaluate_terms(self.codes, self.factors, self.lookups, rows.start, values)
        return values


class TermEvaluator:
    """Computes the values of factors and terms on a binned table."""

    def __init__(self, table: BinnedTable) -> None:
        self.table = table
        self._lookups: dict[tuple[Factor, bool], np.ndarray] = {}

    def get_lookup(self, factor: Factor, is_alone: bool) -> np.ndarray:
        """Return the value of `factor` for each bin. `is_alone` means that it is a whole term."""
        key = factor, is_alone
        if key not in self._lookups:
            self._lookups[key] = self._compute_lookup(factor, is_alone)
        return self._lookups[key]

    def _compute_lookup(self, factor: Factor, is_alone: bool) -> np.ndarray:
        column = self.table.columns[factor.column]
        lookup = np.zeros(MAX_BIN_COUNT, np.float32)
        if factor.bins:
            lookup[list(factor.bins)] = 1
            return lookup
        ends = (1, 0) if factor.is_falling else (0, 1)
        knots = column.values[factor.low], column.values[factor.high]
        lookup[: column.bin_count] = np.interp(column.values, knots, ends)
        lookup[MISSING_BIN] = lookup[column.median_bin] if is_alone else 0
        return lookup

    def prepare(self, terms: list[Term], is_product: bool = False) -> PreparedTerms:
        """Return `terms` as arrays. With `is_product`, each is a part of a longer term."""
        factors, lookups = [], []
        for index, term in enumerate(terms):
            is_alone = len(term) == 1 and not is_product
            factors += [(index, factor.column) for factor in term] or [(index, 0)]
            lookups += [self.get_lookup(factor, is_alone) for factor in term] or [CONSTANT_LOOKUP]
        return PreparedTerms(self.table.codes, np.array(factors), np.array(lookups), len(terms))

    def evaluate(self, terms: list[Term]) -> np.ndarray:
        """Return the values of `terms` on all rows."""
        return self.prepare(terms).evaluate(slice(0, self.table.codes.shape[1]))
