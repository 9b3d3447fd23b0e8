"""Predicate invention: a helper for the union of predicates, such as `mother` and `father`.

A union is proposed by clauses that differ only in which member they call. If examples are too few
for those clauses to be found, it is proposed by the members' types, and offered to a new search.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from symml.learners.relational.background import BackgroundIndex
from symml.learners.relational.relation import BackgroundRelation, deduplicate_rows
from symml.logic.clauses import Atom, Clause, Predicate
from symml.logic.dependency_graph import iter_calls
from symml.logic.program import Program
from symml.logic.subsumption import make_letter_variable, subsumes
from symml.logic.unification import map_atoms
from symml.models.theory import find_defined_predicates

MAX_UNION_MEMBERS = 3  # of a union that is proposed by types

type Union = frozenset[Predicate]


def invent_helpers(
    clauses: list[Clause],
    reserved_names: set[str],
    is_no_worse: Callable[[list[Clause], list[Clause]], bool],
) -> list[Clause]:
    """Return `clauses` with each helper that shortens them. The helpers' clauses come last.

    A helper replaces every call of its members, unless `is_no_worse(new, old)` rejects that
    generalization. Then it only merges clauses, which changes no answer.
    """
    for members in _list_unions(clauses):
        name = _build_helper_name(members, reserved_names)
        reserved_names = {*reserved_names, name}
        target_clauses = [
            clause for clause in clauses if clause.head.predicate == clauses[0].head.predicate
        ]
        helpers = [*clauses[len(target_clauses) :], *_define_helper(name, members)]
        generalized = _remove_subsumed(
            [_replace_calls(clause, members, name) for clause in target_clauses]
        )
        for candidate in (
            generalized + helpers,
            _merge_clauses(target_clauses, members, name) + helpers,
        ):
            is_shorter = count_literals(candidate) < count_literals(clauses)
            if is_shorter and is_no_worse(candidate, clauses):
                clauses = candidate
                break
    return clauses


def merge_similar_links(background: BackgroundIndex) -> tuple[BackgroundIndex, list[Clause]]:
    """Return a copy of `background` in which each few links of the same types are one relation.

    Also return the clauses that define those relations.
    """
    groups: dict[tuple, list[BackgroundRelation]] = {}
    for relation in background.relations:
        if len(relation.arguments) == 2 and not relation.is_computed and _is_link(relation):
            key = tuple(argument.type_mask for argument in relation.arguments)
            groups.setdefault(key, []).append(relation)
    extended, helpers = copy(background), list[Clause]()
    for group in groups.values():
        if 1 < len(group) <= MAX_UNION_MEMBERS:
            members = frozenset(relation.predicate for relation in group)
            name = _build_helper_name(members, list_reserved_names(background))
            columns = deduplicate_rows(np.hstack([relation.columns for relation in group]))
            modes = [mode for mode in group[0].modes if all(mode in item.modes for item in group)]
            union = BackgroundRelation(name, columns, arguments=group[0].arguments, modes=modes)
            extended.relations = [
                union,
                *(item for item in extended.relations if item not in group),
            ]
            helpers += _define_helper(name, members)
    program = Program((*background.examples.background.statements, *helpers))
    extended.examples = replace(background.examples, background=program)
    return extended, helpers


def list_reserved_names(background: BackgroundIndex) -> set[str]:
    predicates = find_defined_predicates(background.examples.background)
    return {background.examples.name, *(name for name, _ in predicates)}


def _is_link(relation: BackgroundRelation) -> bool:
    """Return whether both arguments are objects, and not numbers, dates or categories."""
    return all(
        item.is_identifier or not (item.is_ordered or item.allows_constants)
        for item in relation.arguments
    )


def _build_helper_name(members: Union, reserved_names: set[str]) -> str:
    name = "_or_".join(sorted(name for name, _ in members))
    while name in reserved_names:
        name += "_"
    return name


def _list_unions(clauses: Sequence[Clause]) -> list[Union]:
    """Return the sets of predicates between which clauses alternate, the largest first."""
    predicates = sorted(
        {atom.predicate for clause in clauses for atom, _ in iter_calls(clause.body)}
    )
    counts = Counter(
        frozenset([atom.predicate, *alternatives])
        for clause in clauses
        for index, atom in _iter_background_atoms(clause)
        if (
            alternatives := [
                predicate
                for predicate in predicates
                if predicate not in (atom.predicate, clause.head.predicate)
                and predicate[1] == len(atom.args)
                and _find_variant(_rename_atom(clause, index, predicate[0]), clauses)
            ]
        )
    )
    return sorted(counts, key=lambda members: (-len(members), -counts[members], sorted(members)))


def _merge_clauses(clauses: list[Clause], members: Union, name: str) -> list[Clause]:
    """Replace each group of clauses that differ only in which of `members` one goal calls."""
    for clause in clauses:
        for index, atom in _iter_background_atoms(clause):
            variants = (_rename_atom(clause, index, member) for member, _ in members)
            group = [_find_variant(variant, clauses) for variant in variants]
            if atom.predicate in members and all(group):
                merged = _rename_atom(clause, index, name)
                remaining = [item for item in clauses if item is clause or item not in group]
                return _merge_clauses(
                    [merged if item is clause else item for item in remaining], members, name
                )
    return clauses


def _iter_background_atoms(clause: Clause) -> Iterator[tuple[int, Atom]]:
    for index, literal in enumerate(clause.body):
        if isinstance(literal, Atom) and literal.predicate != clause.head.predicate:
            yield index, literal


def _rename_atom(clause: Clause, index: int, name: str) -> Clause:
    body = list(clause.body)
    assert isinstance(atom := body[index], Atom)
    body[index] = replace(atom, name=name)
    return replace(clause, body=tuple(body))


def _find_variant(clause: Clause, clauses: Sequence[Clause]) -> Clause | None:
    """Return the one of `clauses` that equals `clause` up to variable names and goal order."""
    names = _list_called_names(clause)
    for other in clauses:
        is_similar = len(other.body) == len(clause.body) and _list_called_names(other) == names
        if is_similar and subsumes(clause, other) and subsumes(other, clause):
            return other
    return None


def _list_called_names(clause: Clause) -> list[str]:
    return sorted(atom.name for atom, _ in iter_calls(clause.body))


def _replace_calls(clause: Clause, members: Union, name: str) -> Clause:
    def rename_member(atom: Atom) -> Atom:
        return replace(atom, name=name) if atom.predicate in members else atom

    return replace(clause, body=tuple(dict.fromkeys(map_atoms(clause.body, rename_member))))


def _remove_subsumed(clauses: Sequence[Clause]) -> list[Clause]:
    retained: list[Clause] = []
    for clause in sorted(clauses, key=lambda item: len(item.body)):
        if not any(subsumes(other, clause) for other in retained):
            retained.append(clause)
    return sorted(retained, key=clauses.index)


def _define_helper(name: str, members: Union) -> Iterator[Clause]:
    for member, arity in sorted(members):
        args = tuple(map(make_letter_variable, range(arity)))
        yield Clause(Atom(name, args), (Atom(member, args),))


def count_literals(clauses: Sequence[Clause]) -> int:
    return sum(1 + len(_list_called_names(clause)) for clause in clauses)
