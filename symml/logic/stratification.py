"""The stratification check: no recursion through negation or a classifier.

Recursion through an aggregate is checked on the data, by `engine.key_order`.
"""

from collections.abc import Iterator, Sequence, Set
from itertools import pairwise

lazy import networkx

from symml.errors import LanguageError
from symml.logic.clauses import Aggregate, Atom, Clause, Compare, Literal, Or, Predicate
from symml.logic.dependency_graph import (
    CallGraph,
    build_call_graph,
    find_strongly_connected_components,
    iter_calls,
)
from symml.logic.syntax.term_printer import format_indicator


def find_unstratified_cycles(
    clauses: list[Clause], block_clauses: list[Clause], procedural: Set[Predicate] = frozenset()
) -> Iterator[LanguageError]:
    """Yield one error for each strongly connected component that has a non-monotonic edge.

    Every call in `block_clauses` is such an edge, since each rule of a classifier negates the
    rules before it. A `procedural` predicate runs depth-first, so it may recur through any goal.
    """
    literals = (literal for clause in clauses for literal in clause.body)
    if not block_clauses and all(isinstance(literal, Atom | Compare) for literal in literals):
        return
    graph = build_call_graph(clauses + block_clauses)
    stratum = {
        predicate: i
        for i, members in enumerate(find_strongly_connected_components(graph))
        for predicate in members
    }
    edges = [
        (clause.head.predicate, *call)
        for clause in clauses
        for call in _iter_signed_calls(clause.body)
    ]
    edges = [edge for edge in edges if edge[0] not in procedural]
    edges += [
        (clause.head.predicate, *call)
        for clause in block_clauses
        for call in iter_calls(clause.body, "classifier")
    ]
    operators = {(head, atom.predicate): operator for head, atom, operator in edges if operator}
    reported = set()
    for head, atom, operator in edges:
        if operator and stratum[head] == stratum[atom.predicate] and stratum[head] not in reported:
            reported.add(stratum[head])
            cycle = [head, *_find_shortest_path(graph, atom.predicate, head)]
            steps = [_format_call(operators.get(edge, ""), edge[1]) for edge in pairwise(cycle)]
            construct = "negation" if operator == "not" else "a classifier"
            path = " -> ".join([format_indicator(head), *steps])
            cause = f"{format_indicator(head)} depends on itself through {construct}: {path}"
            yield LanguageError(cause, atom.span, "break the cycle, so that one is computed first")


def _iter_signed_calls(body: Sequence[Literal]) -> Iterator[tuple[Atom, str]]:
    """Yield each atom of `body`, with "not" if it is under a negation, and otherwise ""."""
    for literal in body:
        if isinstance(literal, Aggregate):
            yield from _iter_signed_calls(literal.body)
        elif isinstance(literal, Or):
            yield from (*_iter_signed_calls(branch) for branch in literal.branches)
        else:
            yield from iter_calls([literal])


def _find_shortest_path(graph: CallGraph, start: Predicate, end: Predicate) -> list[Predicate]:
    return networkx.shortest_path(
        networkx.DiGraph({predicate: list(graph[predicate]) for predicate in graph}), start, end
    )


def _format_call(operator: str, callee: Predicate) -> str:
    indicator = format_indicator(callee)
    return indicator if operator in ("", "classifier") else f"{operator} {indicator}"
