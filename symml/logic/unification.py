"""Unification, matching, substitution and renaming, over terms and literals of any depth."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

from symml.logic.clauses import Aggregate, Atom, Clause, Compare, Conditional, Literal, Not, Or
from symml.logic.terms import Struct, Term, Var, fold_term, iter_variables

type Bindings = dict[Var, Term]
"""A substitution. After `unify`, a value may hold variables that are themselves bound."""


def unify(left: object, right: object, bindings: Bindings | None = None) -> Bindings | None:
    """Return the most general unifier that extends `bindings`, or None. Uses the occurs check.

    >>> unify(Atom("p", (Var("X"), 1)), Atom("p", ("a", 1.0)))
    {Var(name='X'): 'a'}
    """
    unifier = dict(bindings or {})
    pairs: list[tuple[Any, Any]] = [(left, right)]
    while pairs:
        first, second = (walk(side, unifier) for side in pairs.pop())
        if isinstance(second, Var) and not isinstance(first, Var):
            first, second = second, first
        if first is second or (isinstance(first, Var) and first == second):
            continue
        if isinstance(first, Var):
            if _has_occurrence(first, second, unifier):
                return None
            unifier[first] = second
        elif not _push_subterm_pairs(first, second, pairs):
            return None
    return unifier


def match(pattern: object, target: object, bindings: Bindings | None = None) -> Bindings | None:
    """Return bindings that map `pattern` to `target`, or None. Only `pattern` is instantiated."""
    result = dict(bindings or {})
    pairs: list[tuple[Any, Any]] = [(pattern, target)]
    while pairs:
        subpattern, subtarget = pairs.pop()
        if isinstance(subpattern, Var):
            if result.setdefault(subpattern, subtarget) != subtarget:
                return None
        elif not _push_subterm_pairs(subpattern, subtarget, pairs):
            return None
    return result


def walk(term: Term, bindings: Mapping[Var, Term]) -> Term:
    """Follow `bindings` from `term` to a non-variable or an unbound variable, and return it."""
    while isinstance(term, Var) and term in bindings:
        term = bindings[term]
    return term


def substitute[T](item: T, bindings: Mapping[Var, Term], once: bool = False) -> T:
    """Return `item` (a term, literal, clause or tuple of them) with its bound variables replaced.

    Substitution is recursive, as a result of `unify` requires. With `once` it is simultaneous,
    which suits a result of `match` and allows two variables to be swapped.
    """
    if once:
        return map_leaves(
            item, lambda term: bindings.get(term, term) if isinstance(term, Var) else term
        )
    dereference = partial(walk, bindings=bindings)
    return map_terms(item, lambda term: fold_term(term, lambda leaf: leaf, Struct, dereference))


def rename_variables[T](item: T, suffix: object) -> T:
    """Return a copy with `#suffix` appended to each variable, so it clashes with no source name."""
    return map_leaves(
        item, lambda term: Var(f"{term.name}#{suffix}") if isinstance(term, Var) else term
    )


def map_leaves[T](item: T, transform: Callable[[Term], Term]) -> T:
    """Return a copy of `item` with `transform` applied to each variable and constant."""
    if isinstance(item, Atom) and Struct not in map(type, item.args):  # fast path
        return cast(T, Atom(item.name, tuple(map(transform, item.args)), item.span))
    return map_terms(
        item,
        lambda term: (
            fold_term(term, transform, Struct) if type(term) is Struct else transform(term)
        ),
    )


def list_leaf_terms(item: object) -> list[Term]:
    """Return each occurrence of a variable or a constant in `item`."""
    leaves: list[Term] = []

    def collect_leaf(term: Term) -> Term:
        leaves.append(term)
        return term

    map_leaves(item, collect_leaf)
    return leaves


def map_atoms(body: Iterable[Literal], transform: Callable[[Atom], Literal]) -> tuple[Literal, ...]:
    """Return `body` with `transform` applied to each atom, at any depth."""

    def transform_literal(literal: Literal) -> Literal:
        if isinstance(literal, Atom):
            return transform(literal)
        if isinstance(literal, Compare):
            return literal
        if isinstance(literal, Or):
            return replace(
                literal, branches=tuple(map_atoms(branch, transform) for branch in literal.branches)
            )
        return replace(literal, body=map_atoms(literal.body, transform))

    return tuple(map(transform_literal, body))


def map_terms[T](item: T, transform: Callable[[Term], Term]) -> T:
    """Return a copy of `item` with `transform` applied to each outermost term, preserving spans."""

    def transform_node(node: Any) -> Any:
        match node:
            case str() | int() | float() | Var() | Struct():
                return transform(node)
            case Atom():
                return Atom(node.name, tuple(map(transform, node.args)), node.span)
            case tuple() | list():
                return type(node)(map(transform_node, node))
            case Compare():
                return Compare(node.op, transform(node.left), transform(node.right), node.span)
            case Not():
                return Not(transform_node(node.body), node.span)
            case Conditional():
                branches, inputs = transform_node((node.branches, node.inputs))
                return replace(node, branches=branches, inputs=inputs)
            case Or():
                return Or(transform_node(node.branches), node.span)
            case Aggregate():
                result, terms = transform(node.result), transform_node(node.terms)
                return Aggregate(result, node.function, terms, transform_node(node.body), node.span)
            case Clause():
                return replace(node, head=transform_node(node.head), body=transform_node(node.body))
        return node

    return cast(T, transform_node(item))


def _has_occurrence(variable: Var, term: Term, bindings: Bindings) -> bool:
    visited: set[Var] = set()
    terms = [term]
    while terms:
        unvisited = set(iter_variables(terms.pop())) - visited
        visited |= unvisited
        terms.extend(bindings[other] for other in unvisited if other in bindings)
    return variable in visited


def _push_subterm_pairs(left: object, right: object, pairs: list[tuple[Any, Any]]) -> bool:
    """Return whether the functors and arities match. If so, push the argument pairs on `pairs`."""
    functor, args = _decompose_term(left)
    other_functor, other_args = _decompose_term(right)
    if functor != other_functor or len(args) != len(other_args):
        return False
    pairs.extend(zip(reversed(args), reversed(other_args), strict=True))
    return True


def _decompose_term(item: object) -> tuple[object, tuple[object, ...]]:
    match item:
        case Struct() | Atom():
            return (type(item), item.name), item.args
        case tuple():
            return tuple, item
        case Compare():
            return (Compare, item.op), (item.left, item.right)
        case Not():
            return Not, item.body
        case Or():
            return type(item), item.branches
        case Aggregate():
            return (Aggregate, item.function), (item.result, item.terms, item.body)
    return item, ()
