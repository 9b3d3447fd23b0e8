"""Rejecting a query that would match an ISO date against a date in another format.

Symbols are equal only if their text is, so such a join or equality would fail silently. Which rows
are compared depends on the plan, so entire columns are checked before the query runs.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from symml.engine.compiler.compiled_program import CompiledProgram
from symml.engine.dates import has_nonstandard_date
from symml.engine.internal_names import LOCAL_FACTS, QUERY
from symml.engine.limits import describe_clause
from symml.engine.storage.store import FactStore
from symml.errors import QueryError
from symml.logic.clauses import Atom, Clause, Compare, Literal, Predicate
from symml.logic.dependency_graph import (
    find_reachable,
    find_strongly_connected_components,
    iter_calls,
    iter_simple_literals,
    iter_terms,
)
from symml.logic.functions.dates import ANY_DATE, DATE_FORMAT_FIX, parse_iso_date
from symml.logic.hoisting import EQUALITIES
from symml.logic.schema import format_category
from symml.logic.syntax.literals import format_symbol
from symml.logic.terms import Struct, Term, Var


@dataclass(frozen=True, slots=True)
class PredicateColumn:
    predicate: Predicate
    index: int


@dataclass(slots=True)
class DateFormats:
    """The dates among some values, by format.

    `variants` maps a canonical date to another valid ISO spelling of it that occurs. `malformed`
    holds the dates that are not valid ISO.
    """

    iso_dates: set[str] = field(default_factory=set)
    variants: dict[str, str] = field(default_factory=dict)
    malformed: list[str] = field(default_factory=list)

    @classmethod
    def from_values(cls, values: Iterable[object]) -> DateFormats:
        formats = cls()
        for text in values:
            if not isinstance(text, str) or not ANY_DATE.fullmatch(text):
                continue
            if (instant := parse_iso_date(text)) is None:
                formats.malformed.append(text)
                continue
            formats.iso_dates.add(text)
            if (standard := format_category(instant)) != text:
                formats.variants[standard] = text
        return formats


class DateJoinChecker:
    """Checks queries against one store and program. Most pass without reading a column."""

    def __init__(self, store: FactStore, compiled_program: CompiledProgram) -> None:
        self.store = store
        self.compiled_program = compiled_program
        self._column_formats: dict[PredicateColumn, DateFormats] = {}

    def check_goal(self, goal: Sequence[Literal]) -> None:
        if not (self.store.has_nonstandard_date or has_nonstandard_date(iter_terms(goal))):
            return
        graph = _ValueFlowGraph(self.compiled_program, Clause(Atom(QUERY), tuple(goal)))
        for nodes in find_strongly_connected_components(graph.neighbors):
            clause = next(
                (graph.join_clauses[node] for node in nodes if node in graph.join_clauses), None
            )
            if clause and (conflict := self._find_conflict(nodes)):
                nonstandard_date, iso_date = map(format_symbol, conflict)
                cause = (
                    f"{describe_clause(clause)} matches the date {nonstandard_date} against "
                    f"ISO dates such as {iso_date}, which are spelt differently"
                )
                raise QueryError(cause, clause.span, DATE_FORMAT_FIX)

    def _find_conflict(self, nodes: Sequence[Hashable]) -> tuple[str, str] | None:
        """Return a nonstandard date and an ISO date that both occur in `nodes`, or None."""
        node_formats = [
            self._read_column(node) for node in nodes if isinstance(node, PredicateColumn)
        ]
        node_formats.append(
            DateFormats.from_values(node[1] for node in nodes if isinstance(node, tuple))
        )
        formats_with_iso_dates = [formats for formats in node_formats if formats.iso_dates]
        for formats in node_formats:
            for other_formats in formats_with_iso_dates:
                if formats.malformed:
                    return formats.malformed[0], min(other_formats.iso_dates)
                if common_dates := formats.variants.keys() & other_formats.iso_dates:
                    return formats.variants[min(common_dates)], min(common_dates)
        return None

    def _read_column(self, column: PredicateColumn) -> DateFormats:
        if column not in self._column_formats:
            name, arity = column.predicate
            store = self.store
            asserted_ids = store.get_relation(column.predicate).get_columns()[column.index]
            local_relation = store.get_relation((LOCAL_FACTS + name, arity + 1))
            observed_ids = local_relation.get_columns()[column.index + 1]
            values = map(
                store.symbols.values.__getitem__, np.union1d(asserted_ids, observed_ids).tolist()
            )
            self._column_formats[column] = DateFormats.from_values(values)
        return self._column_formats[column]


class _ValueFlowGraph:
    """Links the columns, variables and date constants of the clauses that a query needs.

    A node is a `PredicateColumn`, or `(clause_index, variable or date constant)`. `join_clauses`
    maps a node to the clause in which its values are joined or tested for equality.
    """

    def __init__(self, compiled_program: CompiledProgram, query: Clause) -> None:
        self.neighbors: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        self.join_clauses: dict[Hashable, Clause] = {}

        def find_callees(clauses: Iterable[Clause]) -> list[Predicate]:
            return [atom.predicate for clause in clauses for atom, _ in iter_calls(clause.body)]

        graph = find_reachable(
            find_callees([query]),
            lambda caller: find_callees(compiled_program.clauses.get(caller, ())),
        )
        reachable_clauses = [*compiled_program.clauses.get(predicate, ()) for predicate in graph]
        for clause_index, clause in enumerate([query, *reachable_clauses]):
            self._link_arguments(clause_index, clause.head)
            joined: set[Hashable] = set()
            for literal in iter_simple_literals(clause.body):
                if matched_terms := _find_matched_terms(literal, compiled_program):
                    nodes = list(_iter_nodes(clause_index, matched_terms))
                    if len(nodes) == 2:
                        self._add_edge(*nodes)
                        self.join_clauses.setdefault(nodes[0], clause)
                elif isinstance(literal, Atom) and not compiled_program.is_library_call(
                    literal.predicate
                ):
                    self._link_arguments(clause_index, literal)
                    for node in _iter_nodes(clause_index, literal.args):
                        if node in joined or isinstance(node[1], str):
                            self.join_clauses.setdefault(node, clause)
                        joined.add(node)

    def _link_arguments(self, clause_index: int, atom: Atom) -> None:
        for index, arg in enumerate(atom.args):
            for node in _iter_nodes(clause_index, [arg]):
                self._add_edge(node, PredicateColumn(atom.predicate, index))

    def _add_edge(self, first: Hashable, second: Hashable) -> None:
        self.neighbors[first].append(second)
        self.neighbors[second].append(first)


def _find_matched_terms(literal: Atom | Compare, compiled_program: CompiledProgram) -> list[Term]:
    """Return the sides of an equality, or the result and the date of a goal that shifts one."""
    match literal:
        case Compare(op, left, right) if op in EQUALITIES:
            return [left, right]
        case Compare("is", result, Struct("+", (date, _)) | Struct("-", (date, int()))):
            return [result, date]
        case Atom("add_months", (date, _, result)):
            return [result, date] if compiled_program.is_library_call(literal.predicate) else []
    return []


def _iter_nodes(clause_index: int, terms: Iterable[Term]) -> Iterator[tuple[int, Term]]:
    for term in terms:
        if isinstance(term, Var) or (isinstance(term, str) and ANY_DATE.fullmatch(term)):
            yield clause_index, term
