"""Keeping superseded values inside the recursion of a predicate that has a table mode."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from symml.engine.internal_names import CONTEXTUAL, INTERMEDIATE
from symml.logic.clauses import Atom, Clause, Predicate
from symml.logic.dependency_graph import build_call_graph, find_cycles
from symml.logic.table_modes import TableMode
from symml.logic.unification import map_atoms


def add_contextual_modes(modes: Mapping[Predicate, TableMode]) -> dict[Predicate, TableMode]:
    """Return `modes` with those of the predicates' versions inside observations."""
    return dict(modes) | {
        (CONTEXTUAL + name, arity + 1): mode._replace(position=mode.position + 1)
        for (name, arity), mode in modes.items()
    }


def copy_intermediates(
    clauses: Sequence[Clause], modes: Mapping[Predicate, TableMode]
) -> Iterator[Clause]:
    """Yield `clauses`, where a recursion through a table mode calls copies of its other predicates.

    A copy holds what follows from every value that was best for a time. The original is then
    outside the recursion, and sees only the final values.
    """
    cycles = find_cycles(build_call_graph(clauses))
    for clause in clauses:
        cycle = cycles.get(clause.head.predicate, ())
        copied = {predicate for predicate in cycle if predicate not in modes}
        if not copied or len(copied) == len(cycle):
            yield clause
            continue

        def rename_atom(atom: Atom, copied: set[Predicate] = copied) -> Atom:
            return (
                replace(atom, name=INTERMEDIATE + atom.name) if atom.predicate in copied else atom
            )

        yield replace(
            clause, head=rename_atom(clause.head), body=map_atoms(clause.body, rename_atom)
        )
        if clause.head.predicate in copied:
            yield clause
