"""Mapping the engine's rewritten literals back to their source form."""

from collections.abc import Iterable
from dataclasses import replace

from symml.engine.compiler.observation_rewrite import CONTEXT_PASSING_SPAN, FLAG_VARIABLE_PREFIX
from symml.engine.internal_names import CONTEXT, CONTEXTUAL, LOCAL_FACTS, OBSERVED, get_role
from symml.logic.clauses import Atom, Compare, Literal, Or
from symml.logic.missing import is_guard
from symml.logic.terms import Term, Var
from symml.logic.unification import map_leaves


def to_source_body(body: Iterable[Literal]) -> tuple[Literal, ...]:
    """Return `body` without context arguments, context-passing literals and guards."""
    literals: list[Literal] = []
    for literal in body:
        if isinstance(literal, Atom):
            if literal.name not in (OBSERVED, CONTEXT):
                literals.append(to_source_atom(literal))
        elif isinstance(literal, Compare):
            is_hidden = literal.span is CONTEXT_PASSING_SPAN or is_guard(literal)
            if not is_hidden:
                literals.append(map_leaves(literal, to_source_term))
        elif isinstance(literal, Or):
            branches = tuple(dict.fromkeys(map(to_source_body, literal.branches)))
            literals += [replace(literal, branches=branches)] if branches[1:] else branches[0]
        elif inner := to_source_body(literal.body):
            literals.append(map_leaves(replace(literal, body=inner), to_source_term))
    return tuple(literals)


def to_source_atom(atom: Atom) -> Atom:
    role = get_role(atom.name)
    args = atom.args[1:] if role in (LOCAL_FACTS, CONTEXTUAL) else atom.args
    if args and isinstance(args[0], Var) and args[0].name.startswith(FLAG_VARIABLE_PREFIX):
        args = ()
    return map_leaves(Atom(atom.name.removeprefix(role), args), to_source_term)


def to_source_term(term: Term) -> Term:
    """Return a renamed variable under its original name, and a generated one as anonymous."""
    if isinstance(term, Var) and "#" in term.name and not term.is_anonymous:
        return Var(term.name.partition("#")[0] or "_#0")
    return term
