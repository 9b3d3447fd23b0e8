"""What a scorecard is charged for its conditions and its shapes, in units of chi-square."""

from collections import defaultdict
from itertools import pairwise
from math import comb, inf, log, prod

import numpy as np

from symml.learners.scorecard.binning import FIRST_VALUE_BIN, MISSING_BIN, BinnedColumn, BinnedTable
from symml.learners.scorecard.terms import Factor, Term, WeightedFactor, split_ramps

BASE_COST = 1.4  # of any condition
COLUMN_COUNT_COST = 0.8  # times ln(columns)
MANY_COLUMNS = 100
THRESHOLD_COST = 1.0  # times ln(thresholds)
SLOPE_COST = 0.2
SET_COST = 1.6  # times ln(sets of the same size)
SET_SIZE_COST = 1e-3  # of a set and its complement, the shorter wins
INTERACTION_COST = 5.5  # of each condition in a rule after the first
TURN_COST = 0.7  # in conditions
# A conjunction that holds for most rows hides the exceptions that matter, so it costs more.
MAX_CONJUNCTION_COVERAGE, MAJORITY_FACTOR = 0.5, 1.5


class CostModel:
    """The cost of each factor, which grows with the number of alternatives that it was chosen from.

    `factor_costs[offset + size]` is the cost of a ramp or a set of `size` bins in the column that
    starts at `offset`, where size 0 is the test for a missing value.
    """

    def __init__(
        self, table: BinnedTable, directions: dict[int, int], min_cost: float, scale: float
    ) -> None:
        self.table = table
        self.directions = directions
        columns = table.columns
        self.base_cost = scale * max(min_cost, _compute_column_cost(len(columns)))
        choice_costs = np.concatenate([_compute_choice_costs(column) for column in columns])
        self.factor_costs = self.base_cost + scale * choice_costs
        self.interaction_cost = scale * INTERACTION_COST
        self._bin_fractions = [
            (np.bincount(column.codes, minlength=column.bin_count) / len(column.codes)).tolist()
            for column in columns
        ]
        self._offsets = table.offsets.tolist()
        self._factor_costs = self.factor_costs.tolist()

    def compute_term_cost(self, term: Term) -> float:
        cost = self.interaction_cost * (len(term) - 1)
        if len(term) > 1 and prod(map(self._compute_coverage, term)) > MAX_CONJUNCTION_COVERAGE:
            cost += self.interaction_cost * MAJORITY_FACTOR
        for factor in term:
            size = factor.high - factor.low + len(factor.bins) - (MISSING_BIN in factor.bins)
            cost += self._factor_costs[self._offsets[factor.column] + size]
        return cost

    def _compute_coverage(self, factor: Factor) -> float:
        """Return the fraction of the rows on which `factor` is 1."""
        fractions = self._bin_fractions[factor.column]
        if factor.bins:
            return sum(fractions[b] for b in factor.bins)
        if factor.is_falling:
            return sum(fractions[FIRST_VALUE_BIN : factor.low + 1])
        return sum(fractions[factor.high :])

    def compute_shape_cost(self, terms: list[Term], coefficients: list[float]) -> float:
        """Return the cost of the turns, from rising to falling or back, in the columns' shapes.

        The cost is infinite if a column does not move in the direction that `directions` requires.
        """
        ramps: dict[int, list[WeightedFactor]] = defaultdict(list)
        for term, coefficient in zip(terms, coefficients, strict=True):
            if len(term) == 1 and not term[0].bins:
                ramps[term[0].column].append((term[0], coefficient))
            elif self.directions and any(self._is_reversed(f, coefficient) for f in term):
                return inf
        turn_count = 0
        for column, column_ramps in ramps.items():
            if len(column_ramps) > 1 or column in self.directions:
                segments = split_ramps(column_ramps, self.table.columns[column])
                signs = [1 if rise > 0 else -1 for _, rise in segments]
                if -self.directions.get(column, 0) in signs:
                    return inf
                turn_count += sum(a != b for a, b in pairwise(signs))
        return TURN_COST * self.base_cost * turn_count

    def _is_reversed(self, factor: Factor, coefficient: float) -> bool:
        rise = -coefficient if factor.is_falling else coefficient
        if MISSING_BIN in factor.bins:
            return False
        if factor.bins and not self.table.columns[factor.column].values[factor.bins[0]]:
            rise = -rise  # a flag rises from its first category to its second
        return rise * self.directions.get(factor.column, 0) < 0


def _compute_column_cost(column_count: int) -> float:
    """Beyond `MANY_COLUMNS`, the cost grows as 2 ln(columns), which bounds the chance rules."""
    excess = max(log(column_count / MANY_COLUMNS), 0)
    return BASE_COST + COLUMN_COUNT_COST * log(column_count) + (2 - COLUMN_COUNT_COST) * excess


def _compute_choice_costs(column: BinnedColumn) -> np.ndarray:
    value_count = column.bin_count - FIRST_VALUE_BIN
    costs = np.zeros(column.bin_count)
    if column.is_ordered:
        costs[1] = THRESHOLD_COST * log(max(value_count - 1, 1))
        costs[2:] = SLOPE_COST
    elif value_count > 1:
        for size in range(1, value_count + 1):
            costs[size] = SET_COST * log(max(comb(value_count, size) / 2, 1))
        costs += SET_SIZE_COST * np.arange(column.bin_count)
    return costs
