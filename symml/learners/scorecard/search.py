"""The scorecard search: rounds of shortlisting, stepwise selection and refitting."""

from typing import NamedTuple

import numpy as np

from symml.learners.scorecard.candidates import CandidateFinder
from symml.learners.scorecard.costs import CostModel
from symml.learners.scorecard.losses import Fit, Loss, SquaredLoss
from symml.learners.scorecard.row_blocks import GRAM_STEPS, compute_moments, sum_row_blocks
from symml.learners.scorecard.selection import StepwiseSelection
from symml.learners.scorecard.terms import Term, TermEvaluator

MAX_ROUNDS = 60
MAX_MOVES_PER_ROUND = 20
SEPARABLE_FRACTION = 0.3  # of the deviance without rules
MIN_ROUND_GAIN = 0.5  # in units of the cost of a condition


class SearchState(NamedTuple):
    """A model: its terms, the empty one first, their values on the rows, and its fit."""

    terms: list[Term]
    design: np.ndarray
    fit: Fit
    objective: float


class ScorecardSearch:
    """Minimises the deviance plus the costs of the terms, within `max_conditions`."""

    def __init__(
        self,
        evaluator: TermEvaluator,
        loss: Loss,
        costs: CostModel,
        max_conditions: int,
        max_depth: int,
    ) -> None:
        self.evaluator = evaluator
        self.loss = loss
        self.costs = costs
        self.max_conditions = max_conditions
        self.finder = CandidateFinder(evaluator, max_depth)
        self.null_state = self._fit_terms([()], np.zeros(1))

    def run(self) -> SearchState:
        """Return the best state that the search finds.

        Where two classes are almost separable, the quadratic approximation cannot replace several
        terms by one exact rule. A second search then starts from the terms of a least squares fit.
        """
        state = self._run_rounds(self.null_state)
        is_separable = state.fit.deviance < SEPARABLE_FRACTION * self.null_state.fit.deviance
        if self.loss.is_numeric or not is_separable:
            return state
        targets, weights = self.loss.targets, self.loss.weights
        linear_loss = SquaredLoss(targets / targets.std(), weights, np.zeros_like(targets))
        terms, *_ = ScorecardSearch(
            self.evaluator, linear_loss, self.costs, self.max_conditions, self.finder.max_depth
        ).run()
        second_state = self._run_rounds(self._fit_terms(terms, np.zeros(len(terms))))
        return second_state if second_state.objective < state.objective else state

    def _run_rounds(self, state: SearchState) -> SearchState:
        """Improve `state` until a round no longer gains much."""
        for _ in range(MAX_ROUNDS):
            previous, state = state, self._run_round(state)
            if previous.objective - state.objective <= MIN_ROUND_GAIN * self.costs.base_cost:
                break
        return state

    def _run_round(self, state: SearchState) -> SearchState:
        """Return a better state, or `state`. Fewer moves are made where the approximation fails."""
        candidates = self.finder.find_candidates(
            state.terms[1:], state.design, state.fit, self.costs.factor_costs
        )
        while True:
            terms = state.terms + candidates
            moments = self._compute_moments(terms, state.fit)
            selection = StepwiseSelection(
                terms, moments, self.loss, state.fit, self.costs, self.max_conditions
            )
            for max_moves in (MAX_MOVES_PER_ROUND, 1):
                solution = selection.select(max_moves)
                selected_terms = [terms[index] for index in solution.indices]
                if selected_terms == state.terms:
                    return state
                trial = self._fit_terms(selected_terms, solution.coefficients)
                if trial.objective < state.objective:
                    return trial
            if selected_terms[-1] not in candidates:
                return state
            candidates.remove(selected_terms[-1])

    def _compute_moments(self, terms: list[Term], fit: Fit) -> tuple[np.ndarray, ...]:
        prepared_terms = self.evaluator.prepare(terms)

        def compute_block(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            values = prepared_terms.evaluate(rows)
            return compute_moments(values, fit.gradients[rows], fit.hessians[rows])

        return sum_row_blocks(compute_block, len(fit.hessians), GRAM_STEPS * len(terms))

    def _fit_terms(self, terms: list[Term], start: np.ndarray) -> SearchState:
        design = self.evaluator.evaluate(terms)
        fit = self.loss.fit(design, start)
        cost = sum(map(self.costs.compute_term_cost, terms[1:]))
        cost += self.costs.compute_shape_cost(terms[1:], fit.coefficients[1:].tolist())
        return SearchState(terms, design, fit, fit.deviance + cost)
