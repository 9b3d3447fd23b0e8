"""Conversion of the search's terms to readable conditions on the original values.

The terms of one column are rewritten so that their ranges or categories are disjoint. Points are
measured from the column's median, or from its peak or trough, so that no two of them cancel.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from symml.learners.scorecard.binning import FIRST_VALUE_BIN, MISSING_BIN, BinnedColumn, BinnedTable
from symml.learners.scorecard.terms import Factor, Term, WeightedFactor, split_ramps
from symml.logic.classifiers import Test
from symml.logic.ordinals import build_comparison
from symml.logic.schema import DATE
from symml.preparation.thresholds import find_roundest_number

MAX_EXTRA_CATEGORIES = 3
KNOT_TOLERANCE = 0.45  # a knot may move by this fraction of the distance to the next bin
EXACT_KNOT_TOLERANCE = 0.01  # the same, if each bin holds one value


@dataclass(frozen=True)
class Cut:
    """The test `x > threshold`, or `x <= threshold`, where `threshold` is in [`low`, `high`)."""

    column: int
    is_above: bool
    low: float
    high: float
    threshold: float


@dataclass(frozen=True)
class Ramp:
    """A slope that rises by 1 from `low` to `high`, and starts at `start`. Missing gives 0."""

    column: int
    low: float
    high: float
    start: float


@dataclass(frozen=True)
class Match:
    """A test of a column's categories, or for a missing value."""

    column: int
    test: Test


type Part = Cut | Ramp | Match


@dataclass(frozen=True)
class DraftRule:
    """A rule that adds `coefficient` times the product of its `parts`, and what it has cost."""

    parts: tuple[Part, ...]
    coefficient: float
    cost: float


def build_draft_rules(
    table: BinnedTable, terms: list[Term], coefficients: list[float], costs: list[float]
) -> list[DraftRule]:
    """Return rules whose sum differs from that of the weighted `terms` by about a constant."""
    rules = []
    main_effects: dict[int, list[WeightedFactor]] = defaultdict(list)
    column_costs: dict[int, list[float]] = defaultdict(list)
    for term, coefficient, cost in zip(terms, coefficients, costs, strict=True):
        if len(term) == 1:
            main_effects[term[0].column].append((term[0], coefficient))
            column_costs[term[0].column].append(cost)
        else:
            parts = tuple(_convert_factor(table.columns[f.column], f) for f in term)
            sign = -1 if any(f.is_slope and f.is_falling for f in term) else 1
            rules.append(DraftRule(parts, sign * coefficient, cost))
    for index, factors in main_effects.items():
        shape = _iter_shape(table.columns[index], factors)
        rules += [DraftRule((part,), weight, min(column_costs[index])) for part, weight in shape]
    return rules


def _iter_shape(
    column: BinnedColumn, factors: list[WeightedFactor]
) -> Iterator[tuple[Part, float]]:
    """Yield the parts and weights of one column's own terms, in the order of its values."""
    sets = [(factor, weight) for factor, weight in factors if factor.bins]
    if ramps := [(factor, weight) for factor, weight in factors if not factor.bins]:
        may_move_missing = bool(sets) or not (column.codes == MISSING_BIN).any()
        yield from _iter_ordered_shape(column, split_ramps(ramps, column), may_move_missing)
    sets = _split_sets(sets)
    for factor, weight in sets if column.is_ordered else _center_sets(column, sets):
        yield _convert_factor(column, factor), weight


def _split_sets(sets: list[WeightedFactor]) -> list[WeightedFactor]:
    """Return the sum of weighted `sets` as disjoint sets, in order of weight, with missing last."""
    bins_by_weight = defaultdict(list)
    for bin_index in sorted({b for factor, _ in sets for b in factor.bins}):
        weight = sum(weight for factor, weight in sets if bin_index in factor.bins)
        bins_by_weight[bin_index == MISSING_BIN, weight].append(bin_index)
    return [
        (Factor(sets[0][0].column, bins=tuple(bins)), weight)
        for (_, weight), bins in sorted(bins_by_weight.items())
    ]


def _center_sets(column: BinnedColumn, sets: list[WeightedFactor]) -> list[WeightedFactor]:
    """Return disjoint `sets` such that the commonest adds nothing, as an unseen category does.

    The categories that were in no set then need a rule, so they must be few, and none missing.
    """
    row_counts = np.bincount(column.codes, minlength=column.bin_count)
    listed_bins = {b for factor, _ in sets for b in factor.bins}
    other_bins = tuple(b for b in range(FIRST_VALUE_BIN, column.bin_count) if b not in listed_bins)
    if row_counts[MISSING_BIN] and MISSING_BIN not in listed_bins:
        return sets
    groups = [(Factor(sets[0][0].column, bins=other_bins), 0.0), *sets]
    candidates = [group for group in groups if MISSING_BIN not in group[0].bins]
    base, base_weight = max(candidates, key=lambda group: row_counts[list(group[0].bins)].sum())
    if len(other_bins) > len(base.bins) + MAX_EXTRA_CATEGORIES:
        return sets
    return _split_sets([(f, weight - base_weight) for f, weight in groups if f.bins and f != base])


def _iter_ordered_shape(
    column: BinnedColumn, segments: list[WeightedFactor], may_move_missing: bool
) -> Iterator[tuple[Part, float]]:
    """Yield the disjoint `segments` so that they add nothing at one bin, the origin.

    That is the median, unless the shape has one turn elsewhere and `may_move_missing` allows a
    missing value to score as the turn does. Thresholds beyond a turn would cancel, so there they
    become short slopes or, for an ordinal, sets of levels.
    """
    turns = [(a.high, b.low) for (a, x), (b, y) in pairwise(segments) if (x > 0) != (y > 0)]
    origin = column.median_bin
    if len(turns) == 1 and may_move_missing:
        origin = min(max(origin, turns[0][0]), turns[0][1])
    has_cancellation = any(not first <= origin <= last for first, last in turns)
    if has_cancellation and column.attribute.is_ordinal:
        yield from _iter_level_sets(column, segments, origin)
        return
    for factor, rise in segments:
        if factor.is_slope or (has_cancellation and len(column.knots)):
            start = -np.interp(
                column.values[origin], column.values[[factor.low, factor.high]], (0, 1)
            )
            yield replace(_build_ramp(column, factor), start=float(start)), rise
        else:
            is_falling = factor.high <= origin
            part = _convert_factor(column, factor._replace(is_falling=is_falling))
            yield part, -rise if is_falling else rise


def _iter_level_sets(
    column: BinnedColumn, segments: list[WeightedFactor], origin: int
) -> Iterator[tuple[Part, float]]:
    bounds = [FIRST_VALUE_BIN, *(factor.high for factor, _ in segments), column.bin_count]
    heights = np.cumsum([0, *(rise for _, rise in segments)])
    heights -= heights[np.searchsorted(bounds, origin, "right") - 1]
    for (low, high), height in zip(pairwise(bounds), heights.tolist(), strict=True):
        if height:
            factor = Factor(segments[0][0].column, bins=tuple(range(low, high)))
            yield _convert_factor(column, factor), height


def _convert_factor(column: BinnedColumn, factor: Factor) -> Part:
    attribute = column.attribute
    if MISSING_BIN in factor.bins:
        return Match(factor.column, Test(attribute.name, "missing"))
    if factor.bins:
        categories = tuple(attribute.decode(column.values[b]) for b in factor.bins)
        operator = "in" if len(categories) > 1 else "="
        return Match(factor.column, Test(attribute.name, operator, categories))
    if attribute.is_ordinal:
        operator, end = ("<=", factor.low) if factor.is_falling else (">=", factor.high)
        level = attribute.levels[int(column.values[end])]
        test = build_comparison(attribute, operator, level)
        is_end_level = len(test.values) == 1
        return Match(
            factor.column, Test(attribute.name, "=", test.values) if is_end_level else test
        )
    if factor.is_slope:
        return _build_ramp(column, factor)
    low, high = column.values[[factor.low, factor.high]].tolist()
    return Cut(factor.column, not factor.is_falling, low, high, float(column.maxima[factor.low]))


def _build_ramp(column: BinnedColumn, factor: Factor) -> Ramp:
    low, high = (_round_knot(column, end) for end in (factor.low, factor.high))
    return Ramp(factor.column, low, high, -1.0 if factor.is_falling else 0.0)


def _round_knot(column: BinnedColumn, bin_index: int) -> float:
    """Return a round number near the median of a bin."""
    value = float(column.values[bin_index])
    is_date = column.attribute.kind == DATE
    is_exact = np.array_equal(column.values, column.maxima) and not (is_date and value % 1)
    neighbours = column.values[max(bin_index - 1, FIRST_VALUE_BIN) : bin_index + 2]
    tolerance = (EXACT_KNOT_TOLERANCE if is_exact else KNOT_TOLERANCE) * float(
        np.diff(neighbours).min()
    )
    return find_roundest_number(value - tolerance, value + tolerance, value, is_date)
