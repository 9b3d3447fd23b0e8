"""Which clauses prove which examples, in one query of the engine."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from symml.engine.knowledge_base import KnowledgeBase
from symml.engine.limits import Limits
from symml.errors import LimitError
from symml.logic.clauses import Atom, Clause
from symml.logic.dependency_graph import build_call_graph, find_cycles, iter_calls
from symml.logic.program import Facts, FactTable, Program
from symml.logic.terms import Term, Var

EXAMPLE_PREDICATE, COVERS_PREDICATE = "example number", "rule covers"
MAX_FULL_DERIVATION = 1_000_000  # facts; below this, restricting a derivation only slows it


def find_first_proving_clause(
    program: Program, clauses: Sequence[Clause], rows: Sequence[tuple[Term, ...]], limits: Limits
) -> np.ndarray:
    """Return the index of the first of `clauses` that proves each row of head arguments.

    The index is `len(clauses)` for a row that no clause proves in `program`.
    """
    clause_indices = np.full(len(rows), len(clauses))
    if clauses:
        np.minimum.at(clause_indices, *find_proving_clauses(program, clauses, rows, limits))
    return clause_indices


def find_proving_clauses(
    program: Program, clauses: Sequence[Clause], rows: Sequence[tuple[Term, ...]], limits: Limits
) -> np.ndarray:
    """Return an array of row indices, and one of the indices of `clauses` that prove them."""
    example_index = Var("Example number")
    coverage_clauses = [
        Clause(
            Atom(COVERS_PREDICATE, (example_index, k)),
            (Atom(EXAMPLE_PREDICATE, (example_index, *clause.head.args)), *clause.body),
            clause.span,
        )
        for k, clause in enumerate(clauses)
    ]
    knowledge_base = KnowledgeBase(
        Program((*program.statements, _build_example_facts(rows), *coverage_clauses)), limits
    )
    calls = (atom.predicate for clause in clauses for atom, _ in iter_calls(clause.body))
    is_recursive = not find_cycles(build_call_graph(program.find(Clause))).keys().isdisjoint(calls)
    answers = _query_coverage(knowledge_base, len(rows), is_recursive)
    return np.array(answers, np.intp).reshape(-1, 2).T


def _query_coverage(
    knowledge_base: KnowledgeBase, row_count: int, is_recursive: bool
) -> list[tuple]:
    """Derive a recursive relation in full if it is small, and otherwise only what the rows need."""
    goal, limits = Atom(COVERS_PREDICATE, (Var("Example"), Var("Clause"))), knowledge_base.limits
    if not is_recursive:
        return knowledge_base.query(goal).rows()
    knowledge_base.limits = replace(
        limits, facts=min(limits.facts, MAX_FULL_DERIVATION), seconds=limits.seconds / 4
    )
    with suppress(LimitError):
        return knowledge_base.query(goal).rows()
    knowledge_base.limits = replace(limits, seconds=limits.seconds * 3 / 4)
    return knowledge_base.prepare(goal, "Example").batch(zip(range(row_count))).rows()


def _build_example_facts(rows: Sequence[tuple[Term, ...]]) -> Facts:
    codes: dict[Term, int] = {}
    columns = [
        [codes.setdefault(term, len(codes)) for term in column]
        for column in zip(*rows, strict=True)
    ]
    coded_columns = [np.arange(len(rows)) + len(codes), *map(np.array, columns)]
    return Facts(
        "",
        (
            FactTable(
                (EXAMPLE_PREDICATE, len(coded_columns)),
                [*codes, *range(len(rows))],
                coded_columns,  # type: ignore[arg-type]
            ),
        ),
    )
