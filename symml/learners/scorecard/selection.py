"""Stepwise selection among candidate terms, on a quadratic approximation of the deviance."""

from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np

from symml.learners.scorecard.costs import CostModel
from symml.learners.scorecard.losses import Fit, Loss
from symml.learners.scorecard.terms import Term, is_conflicting

MIN_IMPROVEMENT = 0.3  # of deviance
MIN_GAIN_RATIO = 0.15  # to the first addition of a round; below it, the shortlist is out of date
MAX_REJECTED_MOVES = 8
NO_TERM = -1


class Move(NamedTuple):
    """The removal of one term, the addition of one, or both. Either may be `NO_TERM`."""

    removed: int
    added: int


class Solution(NamedTuple):
    """The selected terms' indices and coefficients, and the inverse of their Gram matrix."""

    indices: list[int]
    coefficients: np.ndarray
    inverse: np.ndarray
    objective: float


class StepwiseSelection:
    """Adds, removes and exchanges terms while that lowers the deviance plus the costs.

    `terms` starts with the empty term and the other terms of `fit`. `moments` has their products
    with the gradients, and their Gram matrix.
    """

    def __init__(
        self,
        terms: list[Term],
        moments: tuple[np.ndarray, ...],
        loss: Loss,
        fit: Fit,
        costs: CostModel,
        max_conditions: int,
    ) -> None:
        self.terms = terms
        self.cost_model = costs
        self.max_conditions = max_conditions
        self.start_count = len(fit.coefficients)
        products, self.gram = moments
        self.moments = products + self.gram[:, : self.start_count] @ fit.coefficients
        variances = self.gram.diagonal() - self.gram[0] ** 2 / self.gram[0, 0]
        penalties = np.append(fit.penalties, [fit.ridge] * (len(terms) - self.start_count))
        self.gram[np.diag_indices(len(terms))] += penalties
        self.ridge = fit.ridge
        self.entry_ridge = loss.entry_ridge
        self.is_small = variances < loss.min_support * fit.hessians.mean()
        self.costs = np.array([0, *map(costs.compute_term_cost, terms[1:])])
        self.sizes = np.array(list(map(len, terms)))
        self.conflicts = _find_conflicts(terms)
        self.best_ratio = 0.0

    def select(self, max_moves: int) -> Solution:
        """Return the solution after at most `max_moves` moves from the terms of the fit."""
        solution = self._solve(list(range(self.start_count)))
        rejected_moves: list[Move] = []
        while max_moves and len(rejected_moves) < MAX_REJECTED_MOVES:
            if not (move := self._find_move(solution, rejected_moves)):
                break
            indices = [index for index in solution.indices if index != move.removed]
            trial = self._solve(indices if move.added == NO_TERM else [*indices, move.added])
            if trial.objective < solution.objective:
                solution = trial
                max_moves -= 1
            else:
                rejected_moves.append(move)
        return solution

    def _solve(self, indices: list[int]) -> Solution:
        rows = np.array(indices)
        inverse = np.linalg.inv(self.gram[rows[:, None], rows])
        coefficients = inverse @ self.moments[rows]
        terms = [self.terms[index] for index in indices[1:]]
        shape_cost = self.cost_model.compute_shape_cost(terms, coefficients[1:].tolist())
        objective = self.costs[rows].sum() + shape_cost - coefficients @ self.moments[rows]
        return Solution(indices, coefficients, inverse, objective)

    def _find_move(self, solution: Solution, rejected_moves: list[Move]) -> Move | None:
        """Return the best move that adds no condition or, if there is none, the best per cost."""
        gains, added_sizes = self._compute_move_gains(solution)
        removed_indices = [NO_TERM, *solution.indices[1:]]
        for move in rejected_moves:
            if move.removed in removed_indices:
                gains[removed_indices.index(move.removed), max(move.added, 0)] = -np.inf
        merits = np.where(added_sizes <= 0, gains, 0)
        if merits.max() < MIN_IMPROVEMENT:
            merits = gains / np.maximum(added_sizes, 1)
            self.best_ratio = max(self.best_ratio, merits.max())
            if merits.max() < max(MIN_IMPROVEMENT, MIN_GAIN_RATIO * self.best_ratio):
                return None
        row, added = divmod(int(merits.argmax()), len(self.terms))
        return Move(removed_indices[row], added or NO_TERM)

    def _compute_move_gains(self, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
        """Return each move's net gain and added conditions, by (removed position, added term).

        The intercept is never moved, so row 0 removes nothing and column 0 adds nothing.
        """
        rows = np.array(solution.indices)
        products = self.gram[rows]
        regressions = solution.inverse @ products
        residuals = self.moments - solution.coefficients @ products
        norms = np.maximum(self.gram.diagonal() - (products * regressions).sum(axis=0), self.ridge)
        precisions = 1 / solution.inverse.diagonal()
        precisions[0] = 0
        shifts = solution.coefficients * precisions
        gains = np.square(residuals + regressions * shifts[:, None])
        gains /= norms + np.square(regressions) * precisions[:, None]
        gains[0] *= norms / (norms + self.entry_ridge)
        gains -= self.costs
        conflicts = self.conflicts[rows]
        gains[conflicts.sum(axis=0) > conflicts] = -np.inf
        gains[:, rows] = gains[:, self.is_small] = -np.inf
        gains[:, 0] = 0
        gains += (self.costs[rows] - solution.coefficients * shifts)[:, None]
        added_sizes = self.sizes - self.sizes[rows, None]
        gains[added_sizes > self.max_conditions - self.sizes[rows].sum()] = -np.inf
        return gains, added_sizes


def _find_conflicts(terms: list[Term]) -> np.ndarray:
    """Return a symmetric 0/1 matrix of the pairs of `terms` that cannot both be selected."""
    indices_by_column = defaultdict(list)
    for index, term in enumerate(terms):
        if len(term) == 1:
            indices_by_column[term[0].column].append(index)
    conflicts = np.zeros((len(terms), len(terms)), np.int8)
    for indices in indices_by_column.values():
        for i, j in combinations(indices, 2):
            conflicts[i, j] = conflicts[j, i] = is_conflicting(terms[i][0], terms[j][0])
    return conflicts
