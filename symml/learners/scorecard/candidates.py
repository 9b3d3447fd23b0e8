"""The shortlist of terms that may improve a scorecard, found from histograms of its gradients."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symml.jit.intrinsics import LANE_COUNT, allocate_lanes
from symml.learners.scorecard import kernels
from symml.learners.scorecard.binning import (
    FIRST_VALUE_BIN,
    MAX_BIN_COUNT,
    MISSING_BIN,
    BinnedTable,
)
from symml.learners.scorecard.kernels import GAIN, HIGH, IS_MISSING, LOW
from symml.learners.scorecard.losses import Fit
from symml.learners.scorecard.row_blocks import sum_row_blocks
from symml.learners.scorecard.terms import Factor, Term, TermEvaluator, build_term

MAIN_EFFECT_COUNT = 16
INTERACTION_COUNT = 24
MAX_INTERACTIONS_PER_COLUMN = 4


class ScanResults(NamedTuple):
    """The best factors by (parent, column, kind), and the category orders that they refer to."""

    best: np.ndarray
    orders: np.ndarray


class CandidateFinder:
    """Proposes new terms, and small changes to the present ones.

    A new term is a factor alone, whose gain is computed exactly, or a factor times a *parent*,
    which is a part of a present term or its negation. That gain is an estimate, since only the
    parent is projected out.
    """

    def __init__(self, evaluator: TermEvaluator, max_depth: int) -> None:
        self.evaluator = evaluator
        self.table: BinnedTable = evaluator.table
        self.max_depth = max_depth
        is_ordered = np.array([column.is_ordered for column in self.table.columns], bool)
        self.ordered_columns = np.flatnonzero(is_ordered)
        self.category_columns = np.flatnonzero(~is_ordered)

    def find_candidates(
        self, terms: list[Term], design: np.ndarray, fit: Fit, costs: np.ndarray
    ) -> list[Term]:
        """Return candidates for the model of `terms`, whose values are the rows of `design`."""
        parents = self._list_parents(terms)
        histogram = self._compute_histogram(parents, design, fit)
        candidates = [
            *self._find_main_effects(terms, histogram, fit, costs),
            *self._find_interactions(terms, parents, histogram, fit, costs),
            *(variant for term in terms if len(term) > 1 for variant in self._iter_variants(term)),
        ]
        present_terms = set(terms)
        return [term for term in dict.fromkeys(candidates) if term not in present_terms]

    def _list_parents(self, terms: list[Term]) -> list[Term]:
        """Return the empty term, then each factor, its negation, and each pair within a term."""
        parents: list[Term] = [()]
        for term in terms:
            if self.max_depth > 1:
                for factor in term:
                    parents += [(factor,), (self._negate(factor),)]
            if self.max_depth > 2 and len(term) > 1:
                parents += _list_subterms(term) if len(term) > 2 else [term]
        return list(dict.fromkeys(parents))

    def _negate(self, factor: Factor) -> Factor:
        """Return the opposite of `factor` on present values, or `factor` if that is too long."""
        if not factor.bins:
            return factor._replace(is_falling=not factor.is_falling)
        column = self.table.columns[factor.column]
        other_bins = set(range(FIRST_VALUE_BIN, column.bin_count)).difference(factor.bins)
        if MISSING_BIN in factor.bins or not 0 < len(other_bins) <= kernels.MAX_SET_SIZE:
            return factor
        return factor._replace(bins=tuple(sorted(other_bins)))

    def _compute_histogram(self, parents: list[Term], design: np.ndarray, fit: Fit) -> np.ndarray:
        codes, offsets = self.table.codes, self.table.offsets
        prepared_parents = self.evaluator.prepare(parents, is_product=True)
        width = 2 * len(parents) + len(design)

        def accumulate_block(rows: slice) -> tuple[np.ndarray]:
            histogram = allocate_lanes(offsets[-1], width)
            scratch = allocate_lanes(kernels.BLOCK_ROW_COUNT, width)
            kernels.accumulate_histogram(
                codes, offsets, rows.start, prepared_parents.evaluate(rows), design,
                fit.gradients, fit.hessians, scratch, histogram,
            )  # fmt: skip
            return (histogram[:, :width],)

        steps_per_row = width + len(codes) * (1 + width // LANE_COUNT)
        return sum_row_blocks(accumulate_block, codes.shape[1], steps_per_row)[0]

    def _find_main_effects(
        self,
        terms: list[Term],
        histogram: np.ndarray,
        fit: Fit,
        costs: np.ndarray,
    ) -> Iterator[Term]:
        parent_count = (histogram.shape[1] - len(fit.coefficients)) // 2
        coordinates = (
            histogram[:, 2 * parent_count :] @ np.linalg.inv(np.linalg.cholesky(fit.precision)).T
        )
        statistics = np.column_stack([histogram[:, 0], histogram[:, parent_count], coordinates])
        offsets = self.table.offsets[self.ordered_columns]
        statistics[offsets + self.table.median_bins[self.ordered_columns]] += statistics[offsets]
        used_factors = [term[0] for term in terms if len(term) == 1]
        used_ramps = [factor[:3] for factor in used_factors if not factor.bins]
        results = self._scan(statistics[None], np.ones(1, bool), used_ramps, fit.ridge, costs)
        for _, column, kind in _iter_best_indices(results.best, MAIN_EFFECT_COUNT):
            factor = self._decode_factor(results, 0, column, kind)
            yield (factor,)
            for used_factor in used_factors:
                if used_factor.column == column and used_factor.bins and factor.bins:
                    yield from _iter_set_combinations(used_factor, factor)

    def _find_interactions(
        self,
        terms: list[Term],
        parents: list[Term],
        histogram: np.ndarray,
        fit: Fit,
        costs: np.ndarray,
    ) -> Iterator[Term]:
        parent_count, parents = len(parents), parents[1:]
        if not parents:
            return
        statistics = np.empty((len(parents), len(histogram), 3))
        statistics[:, :, 0] = histogram[:, 1:parent_count].T
        statistics[:, :, 1] = histogram[:, parent_count + 1 : 2 * parent_count].T
        totals = statistics[:, : self.table.offsets[1], :2].sum(axis=1, keepdims=True)
        totals[:, :, 1] += fit.ridge
        statistics[:, :, 0] -= statistics[:, :, 1] * (totals[:, :, 0] / totals[:, :, 1])
        statistics[:, :, 2] = statistics[:, :, 1] / np.sqrt(totals[:, :, 1])
        allows_slopes = np.array([not any(f.is_slope for f in parent) for parent in parents])
        results = self._scan(statistics, allows_slopes, [], fit.ridge, costs)
        for index, parent in enumerate(parents):
            results.best[index, [factor.column for factor in parent], :, GAIN] = -np.inf
        gains = results.best[..., GAIN]
        rank = min(MAX_INTERACTIONS_PER_COLUMN, len(parents))
        gains[gains < np.sort(gains, axis=0)[-rank]] = -np.inf
        for index, column, kind in _iter_best_indices(results.best, INTERACTION_COUNT):
            factor = self._decode_factor(results, index, column, kind)
            yield build_term(*parents[index], factor)
            yield build_term(*parents[index], self._negate(factor))

    def _scan(
        self,
        statistics: np.ndarray,
        allows_slopes: np.ndarray,
        used_ramps: list[tuple[int, int, int]],
        ridge: float,
        costs: np.ndarray,
    ) -> ScanResults:
        table = self.table
        best = np.full((len(statistics), len(table.columns), 3, 3), -np.inf)
        orders = np.empty(statistics.shape[:2], np.int64)
        scratch = np.empty((MAX_BIN_COUNT + 3, statistics.shape[2]))
        kernels.scan_ramps(
            statistics,
            self.ordered_columns,
            table.offsets,
            table.bin_values,
            table.is_knot,
            costs,
            allows_slopes,
            np.array(used_ramps, np.int64).reshape(-1, 3),
            ridge,
            scratch,
            best,
        )
        kernels.scan_sets(
            statistics, self.category_columns, table.offsets, costs, ridge, scratch, orders, best
        )
        missing = statistics[:, table.offsets[:-1] + MISSING_BIN]
        norms = np.maximum(missing[..., 1] - np.square(missing[..., 2:]).sum(axis=2), 0) + ridge
        gains = missing[..., 0] ** 2 / norms - costs[table.offsets[:-1]]
        best[:, :, IS_MISSING, GAIN] = np.where(missing[..., 1] > 0, gains, -np.inf)
        return ScanResults(best, orders)

    def _decode_factor(self, results: ScanResults, parent: int, column: int, kind: int) -> Factor:
        if kind == IS_MISSING:
            return Factor(column, bins=(MISSING_BIN,))
        low, high = (int(results.best[parent, column, kind, end]) for end in (LOW, HIGH))
        if self.table.columns[column].is_ordered:
            return Factor(column, low, high)
        order = results.orders[parent, self.table.offsets[column] :]
        return Factor(column, bins=tuple(sorted(order[low:high].tolist())))

    def _iter_variants(self, term: Term) -> Iterator[Term]:
        """Yield `term` without each factor, and with each ramp's ends moved by one position."""
        for factor, others in zip(term, _list_subterms(term), strict=True):
            yield build_term(*others)
            if not factor.bins:
                for low, high in self._list_adjacent_ramps(factor):
                    yield build_term(*others, factor._replace(low=low, high=high))

    def _list_adjacent_ramps(self, factor: Factor) -> list[tuple[int, int]]:
        column = self.table.columns[factor.column]
        if not factor.is_slope:
            lows = (factor.low - 1, factor.low + 1)
            return [(low, low + 1) for low in lows if FIRST_VALUE_BIN <= low < column.bin_count - 1]
        knots = column.knots.tolist()
        first, last = knots.index(factor.low), knots.index(factor.high)
        pairs = [(first - 1, last), (first + 1, last), (first, last - 1), (first, last + 1)]
        return [(knots[i], knots[j]) for i, j in pairs if 0 <= i < j < len(knots)]


def _list_subterms(term: Term) -> list[Term]:
    """Return `term` without each of its factors in turn."""
    return [term[:index] + term[index + 1 :] for index in range(len(term))]


def _iter_best_indices(best: np.ndarray, count: int) -> Iterator[tuple[int, int, int]]:
    """Yield the (parent, column, kind) of the `count` highest finite gains."""
    gains = best[..., GAIN]
    indices = np.argsort(-gains, axis=None, kind="stable")[:count]
    indices = indices[np.isfinite(gains.flat[indices])]
    return zip(*(axis.tolist() for axis in np.unravel_index(indices, gains.shape)), strict=True)


def _iter_set_combinations(used: Factor, new: Factor) -> Iterator[Term]:
    """Yield the sets that move the categories of `new` into or out of `used`."""
    first, second = set(used.bins), set(new.bins)
    if MISSING_BIN not in first | second:
        for bins in (first | second, first & second, first - second, second - first):
            if 0 < len(bins) <= kernels.MAX_SET_SIZE:
                yield (Factor(used.column, bins=tuple(sorted(bins))),)
