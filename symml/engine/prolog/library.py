"""The library clauses that the machine runs: its own, and those of the order-free library."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

from symml.engine.internal_names import LIBRARY
from symml.engine.standard_library import load_library_clauses
from symml.logic.clauses import Atom, Clause, Predicate
from symml.logic.control import CUT
from symml.logic.parser import parse_program
from symml.logic.unification import map_atoms


def _add_library_prefix(atom: Atom) -> Atom:
    return atom if atom.predicate == CUT else replace(atom, name=LIBRARY + atom.name)


def _group_clauses(clauses: list[Clause]) -> dict[Predicate, list[Clause]]:
    groups: defaultdict[Predicate, list[Clause]] = defaultdict(list)
    for clause in clauses:
        groups[clause.head.name.removeprefix(LIBRARY), len(clause.head.args)].append(clause)
    return groups


@cache
def load_library() -> dict[Predicate, list[Clause]]:
    """Return each predicate's clauses. Their goals have the `LIBRARY` prefix."""
    source = Path(__file__).with_name("library.pl").read_text("utf-8")
    clauses = [
        replace(
            clause,
            head=_add_library_prefix(clause.head),
            body=map_atoms(clause.body, _add_library_prefix),
        )
        for clause in parse_program(source, "library").find(Clause)
    ]
    return {**_group_clauses(load_library_clauses()), **_group_clauses(clauses)}
