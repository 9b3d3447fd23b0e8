"""Repair of a learned structure that misses a strong dependence between two variables.

BIC charges a new parent for every configuration of the others, so it can leave out an arc whose
effect is plain in the two-way table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from symml.errors import LimitError
from symml.learners.bayes.arcs import to_parent_lists
from symml.learners.bayes.parameters import (
    DiscreteData,
    compute_leave_one_out_losses,
    count_families,
    estimate_tables,
)
from symml.learners.bayes.structure_scores import FamilyScorer
from symml.learners.bayes.structure_search import StructureConstraints, TabuSearch
from symml.logic.dependency_graph import find_reachable
from symml.models.bayesian_network.inference import InferenceEngine

MIN_DIVERGENCE = 0.005  # in nats per row, between a pair's table in the data and in the network
MAX_REPAIR_COUNT = 20
MAX_LOSS_INCREASE = 0.03  # of the target's log loss, which arcs to correlated columns raise
MAX_STATE_COUNT = 2000  # of all variables together
MAX_PAIRED_VARIABLES = 100  # with more, only the pairs with the target are checked
MAX_ROW_COUNT = 10_000
PSEUDOCOUNT = 1e-3
LOSS_PSEUDOCOUNT = 0.5


class PairwiseCheck:
    """Compares the two-way tables of complete `cases` with those that a structure implies."""

    def __init__(self, cases: DiscreteData) -> None:
        self.cases = cases
        self.sample = cases.select_rows(slice(None, None, 1 + len(cases.weights) // MAX_ROW_COUNT))
        columns, sizes, weights = self.sample
        self.offsets = np.cumsum([0, *sizes])
        indicators = np.zeros((len(weights), self.offsets[-1]), np.float32)
        indicators[np.arange(len(weights)), columns + self.offsets[:-1, None]] = np.sqrt(weights)
        self.observed = (indicators.T @ indicators).astype(float) / weights.sum()
        bic_penalties = np.outer(sizes - 1, sizes - 1) * np.log(max(weights.sum(), 2)) / 2
        self.thresholds = np.maximum(bic_penalties / weights.sum(), MIN_DIVERGENCE)

    def list_misfits(self, arcs: np.ndarray, variables: Sequence[int]) -> list[list[int]]:
        """Return the pairs with one of `variables` and no arc that diverge, the worst first."""
        implied = self._compute_implied_tables(arcs, variables)
        is_compared = (self.observed > 0) & (implied > 0)
        ratios = np.divide(self.observed, implied, np.ones_like(implied), where=is_compared)
        row_sums = np.add.reduceat(self.observed * np.log(ratios), self.offsets[:-1])
        excess = np.add.reduceat(row_sums, self.offsets[:-1], axis=1) / self.thresholds
        is_misfit = (excess > 1) & ~(arcs | arcs.T | np.eye(len(arcs), dtype=bool))
        return np.argwhere(is_misfit)[np.argsort(-excess[is_misfit], kind="stable")].tolist()

    def measure_target_loss(self, arcs: np.ndarray) -> float:
        """Return the leave-one-out log loss on the last variable."""
        losses = compute_leave_one_out_losses(
            self.sample, to_parent_lists(arcs), lambda _: LOSS_PSEUDOCOUNT
        )
        return float(losses @ self.sample.weights)

    def _compute_implied_tables(self, arcs: np.ndarray, variables: Sequence[int]) -> np.ndarray:
        """Return the joint probability of each pair of states, in the rows of `variables`."""
        parents, variable_count = to_parent_lists(arcs), len(arcs)
        tables = estimate_tables(count_families(self.cases, parents), lambda _: PSEUDOCOUNT)
        engine, implied = InferenceEngine(parents, tables), np.zeros(self.observed.shape)
        for v in variables:
            size = self.cases.cardinalities[v]
            evidence = np.full((size, variable_count), -1, np.int32)
            evidence[:, v] = np.arange(size)
            marginals, log_probabilities = engine.compute_marginals(evidence)
            implied[self.offsets[v] : self.offsets[v + 1]] = (
                marginals * np.exp(log_probabilities)[:, None]
            )
        return implied


def repair_pairwise_effects(
    arcs: np.ndarray,
    cases: DiscreteData,
    target: int | None,
    scorer: FamilyScorer,
    constraints: StructureConstraints,
    tabu: int,
) -> np.ndarray:
    """Repair the pairs with `target`, and then the others without changing its predictions."""
    if cases.cardinalities.sum() > MAX_STATE_COUNT:
        return arcs
    check = PairwiseCheck(cases)
    if target is not None:
        max_loss = check.measure_target_loss(arcs) * (1 + MAX_LOSS_INCREASE)
        repairs = _iter_repaired_structures(arcs, check, [target], scorer, constraints, tabu)
        *_, arcs = arcs, *takewhile(lambda new: check.measure_target_loss(new) <= max_loss, repairs)
        is_fixed = np.zeros(arcs.shape, bool)
        is_fixed[arcs[:, target]] = is_fixed[target] = is_fixed[:, target] = True
        constraints = replace(
            constraints,
            required=constraints.required | (is_fixed & arcs),
            forbidden=constraints.forbidden | (is_fixed & ~arcs),
        )
    if len(arcs) <= MAX_PAIRED_VARIABLES:
        variables = range(len(arcs))
        *_, arcs = (
            arcs,
            *_iter_repaired_structures(arcs, check, variables, scorer, constraints, tabu),
        )
    return arcs


def _iter_repaired_structures(
    arcs: np.ndarray,
    check: PairwiseCheck,
    variables: Sequence[int],
    scorer: FamilyScorer,
    constraints: StructureConstraints,
    tabu: int,
) -> Iterator[np.ndarray]:
    """Require an arc for the pair that `arcs` fits worst, search again, and repeat."""
    for _ in range(MAX_REPAIR_COUNT):
        try:
            misfits = check.list_misfits(arcs, variables)
        except LimitError:  # the network is too wide for exact inference
            break
        candidates = ([*_iter_repairs(arcs, pair, scorer, constraints, tabu)] for pair in misfits)
        if not (repairs := next(filter(None, candidates), None)):
            break
        _, arcs, constraints = max(repairs, key=lambda repair: repair[0])
        yield arcs


def _iter_repairs(
    arcs: np.ndarray,
    pair: list[int],
    scorer: FamilyScorer,
    constraints: StructureConstraints,
    tabu: int,
) -> Iterator[tuple[float, np.ndarray, StructureConstraints]]:
    """Yield the score, arcs and constraints of a search with each allowed arc between `pair`."""
    for parent, child in pair, pair[::-1]:
        if constraints.forbidden[child, parent]:
            continue
        if (start := _cut_paths(arcs, constraints.required, child, parent)) is None:
            continue
        parents = np.flatnonzero(start[child]).tolist()
        if len(parents) < constraints.max_parents and np.isfinite(
            scorer.score_toggles(child, parents)[parent]
        ):
            required = constraints.required.copy()
            required[child, parent] = True
            new_constraints = replace(constraints, required=required)
            search = TabuSearch(scorer, new_constraints)
            search.set_structure(start | required)
            yield search.run_search(tabu), search.arcs, new_constraints


def _cut_paths(arcs: np.ndarray, required: np.ndarray, source: int, sink: int) -> np.ndarray | None:
    """Return `arcs` without a path from `source` to `sink`, or None if such a path is required."""
    descendants = find_reachable([source], to_parent_lists(arcs.T).__getitem__)
    fixed_ancestors = find_reachable([sink], to_parent_lists(required).__getitem__)
    if source in fixed_ancestors:
        return None
    arcs = arcs.copy()
    arcs[np.ix_([*fixed_ancestors], [v for v in descendants if v not in fixed_ancestors])] = False
    return arcs
