"""Candidate programs, and the graph of all their derivations on given inputs."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from symml.learners.relational.synthesis.expressions import Expression
from symml.learners.relational.synthesis.functions import Row
from symml.learners.relational.synthesis.schemes import Scheme
from symml.learners.relational.synthesis.specification import Specification

MAX_RECURSION_DEPTH = 200
MAX_NEW_EDGES = 10_000  # for one example; without guards, outputs can multiply at each level
STATE_WORK, EDGE_WORK = 6, 4
NO_RECURSION = Scheme()

type Node = tuple[Row, int]
"""An atom of the target: its inputs and its output."""


class ProgramClause(NamedTuple):
    """A clause that makes the calls of `scheme`, tests `guards`, and computes `output`."""

    scheme: Scheme
    output: Expression
    guards: tuple[Expression, ...] = ()

    @property
    def literals(self) -> frozenset[tuple]:
        return self.scheme.literals.union(*(item.literals for item in (self.output, *self.guards)))


type CandidateProgram = Sequence[ProgramClause]


def count_literals(program: CandidateProgram) -> int:
    """Return the number of literals in `program`, including heads and recursive calls."""
    return sum(1 + len(clause.scheme.calls) + len(clause.literals) for clause in program)


class EvaluationTooLarge(Exception):
    """Evaluating a candidate on one example recursed too deeply, or gave too many outputs."""


class Edge(NamedTuple):
    """An instance of a clause, with variables `row`, that derives `node` from `children`."""

    number: int
    clause_index: int
    row: Row
    node: Node
    children: tuple[Node, ...]


class DerivationGraph:
    """The derivations of `program`. An edge has a higher `number` than those of its children."""

    def __init__(self, program: CandidateProgram, specification: Specification) -> None:
        self.program, self.work = program, specification.work
        self._domain = specification.library.domain
        self._is_branching = sum(bool(clause.scheme.calls) for clause in program) > 1
        self.is_pruned = False
        self.edge_count = self._max_edge_count = 0
        self._edges: dict[Row, dict[int, list[Edge]]] = {}

    def list_outputs(self, inputs: Row) -> list[int]:
        """Return each output that the program derives for `inputs`, or raise EvaluationTooLarge."""
        self._max_edge_count = self.edge_count + MAX_NEW_EDGES
        return list(self._expand_state(inputs, 0))

    def collect_edges(self, roots: Iterable[Node], visited: set[Node]) -> list[Edge]:
        """Return the edges below `roots` in order, skipping `visited` nodes and adding to them."""
        pending, edges = list(roots), list[Edge]()
        for node in pending:  # the loop also visits the nodes that it appends
            if node not in visited:
                visited.add(node)
                edges += (node_edges := self._edges[node[0]][node[1]])
                pending += [*edge.children for edge in node_edges]
        return sorted(edges)

    def _expand_state(self, inputs: Row, depth: int) -> dict[int, list[Edge]]:
        if inputs in self._edges:
            return self._edges[inputs]
        if depth > MAX_RECURSION_DEPTH:
            raise EvaluationTooLarge
        self.work.charge_units(STATE_WORK)
        edges: dict[int, list[Edge]] = {}
        for clause_index, clause in enumerate(self.program):
            if (call_rows := clause.scheme[inputs]) is not None:
                results = [self._expand_state(row, depth + 1) for row in call_rows]
                for result in product(*results):
                    children = tuple(zip(call_rows, result, strict=True))
                    self._add_edge(edges, clause_index, inputs, inputs + result, children)
        self._edges[inputs] = self._domain.prune_outputs(edges) if self._is_branching else edges
        self.is_pruned |= len(self._edges[inputs]) < len(edges)
        return self._edges[inputs]

    def _add_edge(
        self,
        edges: dict[int, list[Edge]],
        clause_index: int,
        inputs: Row,
        row: Row,
        children: tuple[Node, ...],
    ) -> None:
        self.work.charge_units(EDGE_WORK)
        self.edge_count += 1
        if self.edge_count > self._max_edge_count:
            raise EvaluationTooLarge
        clause = self.program[clause_index]
        is_admitted = all(guard.evaluate(row) for guard in clause.guards)
        if is_admitted and (output := clause.output.evaluate(row)) is not None:
            edge = Edge(self.edge_count, clause_index, row, (inputs, output), children)
            edges.setdefault(output, []).append(edge)
