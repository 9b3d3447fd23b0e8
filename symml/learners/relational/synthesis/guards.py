"""The search for the shortest guards that make a sketch fit every example.

It is a hitting-set problem on the sketch's derivation graph: each wrong atom must lose all its
derivations, and each positive must keep one. The problem is solved for a few small examples, and
counterexamples are added until none is left. Bit k of a mask stands for candidate guard k.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from operator import and_
from typing import NamedTuple

from symml.learners.relational.synthesis.derivations import (
    CandidateProgram,
    DerivationGraph,
    Edge,
    EvaluationTooLarge,
    Node,
)
from symml.learners.relational.synthesis.expressions import Expression
from symml.learners.relational.synthesis.specification import Example, Specification

MAX_CANDIDATES_PER_CLAUSE = 6000
MAX_INITIAL_EDGES = 200  # the first examples of each class are added until they have this many


class GuardLimits(NamedTuple):
    """The literals that all guards may add, the literals of one test, and the branching work."""

    total_cost: int
    test_cost: int
    work: int


class _Candidate(NamedTuple):
    cost: int  # the literals that it adds to its clause
    clause_index: int
    test: Expression


class GuardSearch:
    """Finds guards for `sketch`. With `is_function`, a positive's output must be the only one."""

    def __init__(
        self,
        sketch: CandidateProgram,
        specification: Specification,
        is_function: bool,
        limits: GuardLimits,
    ) -> None:
        self.sketch, self.specification, self.is_function = sketch, specification, is_function
        self.work, self.limits = specification.work, limits
        self.graph = DerivationGraph(sketch, specification)
        # Of equally short guards, those that need no recursive result come first.
        self.candidates = sorted(
            self._iter_candidates(),
            key=lambda item: (item.cost, item.test.variable_mask >> len(specification.inputs)),
        )
        self.costs = [candidate.cost for candidate in self.candidates]
        self.admissible = (1 << len(self.candidates)) - 1
        self.required: list[Node] = []
        self.forbidden: list[Node] = []
        self._edges: list[tuple[Edge, int]] = []  # each with the mask of guards that block it
        self._added_examples: set[Example] = set()
        self._visited: set[Node] = set()
        self._remaining_work = limits.work

    def find_program(self) -> CandidateProgram | None:
        """Return the sketch with guards that fit all examples, or None."""
        with suppress(EvaluationTooLarge):
            if not self._add_initial_examples():
                return None
            total_cost = 0
            while total_cost <= self.limits.total_cost:
                if (selection := self._search_guards(0, self.admissible, total_cost)) is None:
                    total_cost += 1
                    continue
                program = self._attach_guards(selection)
                if not (example := self._find_counterexample(program)):
                    return program
                # An example recurs only if its wrong derivation was pruned from the graph.
                if example in self._added_examples or not self._add_example(example):
                    break
        return None

    def _iter_candidates(self) -> Iterator[_Candidate]:
        for clause_index, clause in enumerate(self.sketch):
            pool, literals = self.specification.get_pool(len(clause.scheme.calls)), clause.literals
            tests = [*pool.list_tests(cost) for cost in range(1, self.limits.test_cost + 1)]
            self.work.charge_units(len(tests))
            candidates = [
                _Candidate(cost, clause_index, test)
                for test in tests
                if 0 < (cost := len(test.literals - literals)) <= self.limits.total_cost
            ]
            yield from sorted(candidates, key=lambda item: item.cost)[:MAX_CANDIDATES_PER_CLAUSE]

    def _add_initial_examples(self) -> bool:
        for examples in (self.specification.positives, self.specification.negatives):
            max_edge_count = self.graph.edge_count + MAX_INITIAL_EDGES
            for example in examples:
                if not self._add_example(example):
                    if not (self.graph.is_pruned and self.required):
                        return False
                    break  # pruning may have lost its output, so it is checked with the guards
                if self.graph.edge_count > max_edge_count:
                    break
        return True

    def _add_example(self, example: Example) -> bool:
        """Add the constraints of `example`. Return False if no guards can satisfy them."""
        self._added_examples.add(example)
        outputs = self.graph.list_outputs(example.inputs)
        if example.is_positive:
            if example.output not in outputs:
                return False
            self.required.append(node := (example.inputs, example.output))
            self._add_edges([node])
            self.admissible &= ~self._propagate_masks(0, self.admissible, and_)[node]
        self.forbidden += [(example.inputs, item) for item in self._list_wrong(example, outputs)]
        return True

    def _list_wrong(self, example: Example, outputs: Sequence[int]) -> list[int]:
        """Return those of `outputs` that `example` rules out."""
        if example.is_positive:
            return [item for item in outputs if self.is_function and item != example.output]
        return [item for item in outputs if item == example.output]

    def _add_edges(self, roots: Sequence[Node]) -> None:
        """Add the new edges below `roots`, evaluating only the guards that are still admissible."""
        if not (edges := self.graph.collect_edges(roots, self._visited)):
            return
        tests: list[list[tuple[int, Callable]]] = [[] for _ in self.sketch]
        for index in _list_set_bits(self.admissible):
            _, clause_index, test = self.candidates[index]
            tests[clause_index].append((index, test.evaluate))
        for edge in edges:
            row, clause_tests = edge.row, tests[edge.clause_index]
            self.work.charge_units(1 + len(clause_tests))
            blockers = sum([1 << index for index, evaluate in clause_tests if not evaluate(row)])
            self._edges.append((edge, blockers))

    def _propagate_masks(
        self, selection: int, candidates: int, merge: Callable[[int, int], int]
    ) -> dict[Node, int]:
        """Return a mask of `candidates` for each node that is derivable under `selection`.

        A derivation's mask has the guards that block it, and `merge` combines two derivations.
        """
        self.work.charge_units(len(self._edges))
        masks: dict[Node, int] = {}
        for (_, _, _, node, children), blockers in self._edges:
            if blockers & selection:
                continue
            mask = blockers & candidates
            for child in children:
                if child not in masks:
                    break
                mask |= masks[child]
            else:
                masks[node] = merge(masks[node], mask) if node in masks else mask
        return masks

    def _search_guards(self, selection: int, candidates: int, max_cost: int) -> int | None:
        """Return `selection` plus `candidates` of at most `max_cost` that solve the problem."""
        if not selection:
            self._add_edges(self.forbidden)
        self._remaining_work -= len(self._edges)
        candidates &= self._select_affordable(max_cost)
        blocking = self._propagate_masks(selection, candidates, and_)
        if not (wrong_nodes := [node for node in self.forbidden if node in blocking]):
            return selection
        for node in self.required:
            candidates &= ~blocking[node]
        sufficient = candidates
        for node in wrong_nodes:
            sufficient &= blocking[node]
        if sufficient:
            return selection | sufficient & -sufficient
        if max_cost < 2:
            return None
        return self._resolve_conflict(selection, candidates, max_cost, wrong_nodes)

    def _resolve_conflict(
        self, selection: int, candidates: int, max_cost: int, wrong_nodes: Sequence[Node]
    ) -> int | None:
        """Try each guard that blocks the wrong derivation that the fewest guards block."""
        candidates &= self._select_affordable(max_cost - 1)
        conflicts = self._propagate_masks(selection, candidates, _select_smaller_mask)
        for index in _list_set_bits(
            min(map(conflicts.__getitem__, wrong_nodes), key=int.bit_count)
        ):
            if self._remaining_work < 0:
                break
            candidates ^= 1 << index
            remaining_cost = max_cost - self.costs[index]
            if solution := self._search_guards(selection | 1 << index, candidates, remaining_cost):
                return solution
        return None

    def _select_affordable(self, max_cost: int) -> int:
        return (1 << bisect_right(self.costs, max_cost)) - 1

    def _attach_guards(self, selection: int) -> CandidateProgram:
        program = list(self.sketch)
        for index in _list_set_bits(selection):
            _, clause_index, test = self.candidates[index]
            clause = program[clause_index]
            program[clause_index] = clause._replace(guards=(*clause.guards, test))
        return program

    def _find_counterexample(self, program: CandidateProgram) -> Example | None:
        """Return the smallest example that `program` gets wrong. The engine checks deep ones."""
        graph = DerivationGraph(program, self.specification)
        for example in self.specification.examples:
            with suppress(EvaluationTooLarge):
                outputs = graph.list_outputs(example.inputs)
                is_missed = example.is_positive and example.output not in outputs
                if is_missed or self._list_wrong(example, outputs):
                    return example
        return None


def _select_smaller_mask(left: int, right: int) -> int:
    return left if left.bit_count() <= right.bit_count() else right


def _list_set_bits(mask: int) -> list[int]:
    return [index for index, digit in enumerate(reversed(bin(mask))) if digit == "1"]
