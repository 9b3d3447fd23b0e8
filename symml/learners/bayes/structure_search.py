"""Structure search: tabu search, and optimal trees (Chow and Liu 1968; Friedman et al. 1997).

A structure is a boolean matrix in which `arcs[child, parent]` marks an arc.
"""

from dataclasses import dataclass

import numpy as np
lazy import networkx as nx

from symml.learners.bayes.kernels import MAX_TABLE_SIZE, REVERSE, find_best_move
from symml.learners.bayes.structure_scores import FamilyScorer
from symml.progress import track_progress

SCORE_TOLERANCE = 1e-6
COVERED_ARC_REVERSALS = 8  # per restart
BASE_ARC_WEIGHT = 0.3  # added to an arc's triangle count, so that any arc can be perturbed
PARENT_DETACH_PROBABILITY = 0.5
MIN_MUTUAL_INFORMATION = 1e-9  # in nats; less is rounding error
REQUIRED_ARC_GAIN = 1e3  # for each variable; exceeds any mutual information


@dataclass(frozen=True)
class StructureConstraints:
    required: np.ndarray
    forbidden: np.ndarray
    max_parents: int


class TabuSearch:
    """Search state: the structure, each family's score, and the gain from toggling each arc."""

    def __init__(self, scorer: FamilyScorer, constraints: StructureConstraints) -> None:
        variable_count = len(scorer.cardinalities)
        self.scorer = scorer
        self.max_parents = constraints.max_parents
        is_self_loop = np.eye(variable_count, dtype=bool)
        self.is_fixed = constraints.required | constraints.forbidden | is_self_loop
        self.constraint_penalties = np.where(self.is_fixed, -np.inf, 0)
        self.arcs = constraints.required.copy()
        self.gains = np.empty((variable_count, variable_count))
        self.scores = np.empty(variable_count)
        self.scratch = np.empty((2, variable_count), np.int64)
        for child in track_progress(range(variable_count), "scoring arcs"):
            self._rescore_family(child)

    def _rescore_family(self, child: int) -> None:
        parents = self.arcs[child].nonzero()[0].tolist()
        toggle_scores = self.scorer.score_toggles(child, parents)
        self.scores[child] = toggle_scores[child]
        self.gains[child] = toggle_scores - toggle_scores[child] + self.constraint_penalties[child]
        if len(parents) >= self.max_parents:
            self.gains[child, ~self.arcs[child]] = -np.inf

    def set_structure(self, arcs: np.ndarray) -> None:
        changed_children = (arcs != self.arcs).any(axis=1).nonzero()[0].tolist()
        self.arcs = arcs.copy()
        for child in changed_children:
            self._rescore_family(child)

    def run_search(self, tabu: int) -> float:
        """Apply best moves until over `tabu` in a row fail to improve; return the best score.

        A move that does not improve on the best score makes its pair of variables tabu for `tabu`
        steps. On return, `arcs` is the best structure found.
        """
        tabu_until = np.zeros(self.arcs.shape, np.int64)
        best_arcs = self.arcs.copy()
        score = best_score = 0.0  # relative to the initial structure
        step = stall_count = 0
        while True:
            move_type, parent, child, gain = find_best_move(
                self.arcs, self.gains, tabu_until, step, self.scratch
            )
            step += 1
            score += gain
            stall_count = 0 if score > best_score + SCORE_TOLERANCE else stall_count + 1
            if move_type < 0 or stall_count > tabu:
                self.set_structure(best_arcs)
                return float(self.scores.sum())
            self.arcs[child, parent] ^= True
            self._rescore_family(child)
            if move_type == REVERSE:
                self.arcs[parent, child] = True
                self._rescore_family(parent)
            if stall_count:
                tabu_until[child, parent] = tabu_until[parent, child] = step + tabu
            else:
                best_arcs, best_score = self.arcs.copy(), score


def search_by_hill_climbing(
    scorer: FamilyScorer,
    constraints: StructureConstraints,
    tabu: int,
    restart_count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Run tabu search, greedy restarts from perturbations of the best, and tabu search again."""
    search = TabuSearch(scorer, constraints)
    best_score, best_arcs = search.run_search(tabu), search.arcs.copy()
    for _ in track_progress(range(restart_count if best_arcs.any() else 0), "searching"):
        perturbed = _perturb_structure(_reverse_covered_arcs(best_arcs, search.is_fixed, rng), rng)
        perturbed &= ~constraints.forbidden
        log_table_sizes = perturbed @ np.log(scorer.cardinalities) + np.log(scorer.cardinalities)
        is_within_limits = (
            log_table_sizes.max() < np.log(MAX_TABLE_SIZE)
            and perturbed.sum(axis=1).max() <= search.max_parents
        )
        if is_within_limits and perturbed[constraints.required].all():
            search.set_structure(perturbed)
            score = search.run_search(tabu=0)
            if score > best_score - SCORE_TOLERANCE and search.arcs.any():
                best_score, best_arcs = score, search.arcs.copy()
    search.set_structure(best_arcs)
    search.run_search(tabu)
    return search.arcs


def _reverse_covered_arcs(
    arcs: np.ndarray, is_fixed: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Reverse random covered arcs (both ends have the same other parents); the score is equal."""
    arcs = arcs.copy()
    children, parents = (arcs & ~is_fixed & ~is_fixed.T).nonzero()
    for uniform_sample in rng.random(COVERED_ARC_REVERSALS).tolist():
        covered_indices = ((arcs[children] != arcs[parents]).sum(axis=1) == 1).nonzero()[0]
        if len(covered_indices):
            k = covered_indices[int(uniform_sample * len(covered_indices))]
            child, parent = parents[k], children[k]
            children[k], parents[k] = child, parent
            arcs[child, parent], arcs[parent, child] = True, False
    return arcs


def _perturb_structure(arcs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Make one variable a root by reversing its arcs, and randomly detach its former parents.

    A wrongly directed arc causes compensating arcs, so arcs in triangles are sampled more often.
    """
    children, parents = arcs.nonzero()
    skeleton = arcs | arcs.T
    arc_weights = (skeleton[children] & skeleton[parents]).sum(axis=1) + BASE_ARC_WEIGHT
    root = rng.choice(children, p=arc_weights / arc_weights.sum())
    root_parents = arcs[root].nonzero()[0]
    arcs[root] = False
    if rng.random() < PARENT_DETACH_PROBABILITY:
        arcs[root_parents] = False
    arcs[root_parents, root] = True
    return arcs


def find_chow_liu_tree(
    scorer: FamilyScorer, constraints: StructureConstraints, class_index: int | None = None
) -> np.ndarray:
    """Return the forest of maximum mutual information.

    With `class_index`, that variable is an additional parent of the others (TAN).
    """
    arcs = (
        constraints.required.copy()
        if class_index is None
        else build_naive_bayes_arcs(scorer, constraints, class_index)
    )
    gains = np.zeros(arcs.shape)
    is_feature = np.arange(len(arcs)) != class_index
    children = np.flatnonzero(is_feature & (constraints.max_parents > (class_index is not None)))
    for child in track_progress(children.tolist(), "finding a tree"):
        parents = [class_index] if class_index is not None and arcs[child, class_index] else []
        toggle_scores = scorer.score_toggles(child, parents)
        gains[child] = ((toggle_scores - toggle_scores[child]) / scorer.total_weight).round(10)
    is_allowed = is_feature & ~constraints.forbidden & (gains > MIN_MUTUAL_INFORMATION)
    required_arcs = arcs & is_feature
    if not (constraints.required.any() or constraints.forbidden.any()):
        return arcs | _find_maximum_spanning_forest(np.where(is_allowed, gains, 0))
    has_required_parent = required_arcs.any(axis=1, keepdims=True)
    gains = np.where(
        has_required_parent,
        required_arcs * REQUIRED_ARC_GAIN * len(arcs),
        np.where(is_allowed, gains, 0),
    )
    return arcs | _find_maximum_branching(gains)


def _find_maximum_spanning_forest(gains: np.ndarray) -> np.ndarray:
    """Run Prim's algorithm. Each tree is rooted at its lowest index, which also breaks ties."""
    arcs = np.zeros(gains.shape, bool)
    is_unvisited = np.ones(len(gains), bool)
    best_gains = np.zeros(len(gains))
    parents = np.zeros(len(gains), np.intp)
    while is_unvisited.any():
        v = np.where(is_unvisited, best_gains, -1).argmax()
        is_unvisited[v] = False
        arcs[v, parents[v]] = best_gains[v] > 0
        parents[gains[:, v] > best_gains] = v
        best_gains = np.maximum(best_gains, gains[:, v])
    return arcs


def _find_maximum_branching(gains: np.ndarray) -> np.ndarray:
    """Run Edmonds' algorithm, which allows `gains` to be asymmetric."""
    branching = nx.maximum_branching(nx.from_numpy_array(gains.T, create_using=nx.DiGraph))
    return nx.to_numpy_array(branching, range(len(gains))).T > 0


def build_naive_bayes_arcs(
    scorer: FamilyScorer, constraints: StructureConstraints, target: int
) -> np.ndarray:
    """Return the required arcs, plus an arc from `target` to each variable that can accept one."""
    arcs = constraints.required.copy()
    is_ancestor = np.arange(len(arcs)) == target
    while (expanded := is_ancestor | arcs[is_ancestor].any(axis=0)).sum() > is_ancestor.sum():
        is_ancestor = expanded
    has_capacity = arcs.sum(axis=1) < constraints.max_parents
    is_within_size_limit = np.isfinite(scorer.score_toggles(target, []))
    arcs[:, target] |= (
        has_capacity & is_within_size_limit & ~is_ancestor & ~constraints.forbidden[:, target]
    )
    return arcs
