"""Unification of open terms: the engine's representation of terms that may contain variables.

An id is a ground term, a negative number is a variable, and `(name, *terms)` is a compound term
with a variable somewhere in it. A ground part is always an id, so it is never walked again.
"""

from collections.abc import Callable, Iterable
from typing import Any

from symml.engine.symbol_table import SymbolTable, TermDepthExceeded
from symml.logic.terms import CONS

type OpenTerm = Any
type Bindings = dict[int, OpenTerm]
MAX_OPEN_LENGTH_FRACTION = 0.05
"""The maximum length of a non-ground term, as a fraction of `Limits.depth`."""


def is_ground(term: OpenTerm) -> bool:
    return type(term) is int and term >= 0


def is_variable(term: OpenTerm) -> bool:
    return type(term) is int and term < 0


def get_cell(term: OpenTerm, symbols: SymbolTable) -> tuple | None:
    """Return `(name, *terms)` for a compound term, ground or not, and None for any other."""
    cell = symbols.values[term] if is_ground(term) else term
    return cell if type(cell) is tuple else None


def split_open_list(term: OpenTerm, symbols: SymbolTable) -> tuple[list[OpenTerm], OpenTerm]:
    """Return a list's items and its tail, which is `symbols.nil` for a proper list."""
    items = []
    while type(term) is tuple and term[0] == CONS and len(term) == 3:
        items.append(term[1])
        term = term[2]
    if is_ground(term):
        ground_items, term = symbols.split_list(term)
        items += ground_items
    return items, term


def unify_pairs(
    pairs: Iterable[tuple[OpenTerm, OpenTerm]], symbols: SymbolTable
) -> Bindings | None:
    """Return the most general unifier of all `pairs`, with the occurs check, or None."""
    bindings: Bindings = {}
    pending = list(pairs)
    while pending:
        left, right = pending.pop()
        while type(left) is int and left in bindings:
            left = bindings[left]
        while type(right) is int and right in bindings:
            right = bindings[right]
        if type(right) is int and right < 0:
            left, right = right, left
        if type(left) is int and left < 0:
            if type(right) is tuple and _contains_variable(left, right, bindings):
                return None
            if left != right:
                bindings[left] = right
        elif type(left) is int and type(right) is int:
            if left != right:
                return None
        else:
            left, right = (
                symbols.values[term] if type(term) is int else term for term in (left, right)
            )
            if type(left) is not type(right) or left[0] != right[0] or len(left) != len(right):
                return None
            pending += zip(left[1:], right[1:], strict=True)
    return bindings


def _contains_variable(variable: int, term: tuple, bindings: Bindings) -> bool:
    pending = list(term[1:])
    while pending:
        part = pending.pop()
        if type(part) is tuple:
            pending += part[1:]
        elif part == variable:
            return True
        elif part in bindings:
            pending.append(bindings[part])
    return False


def map_variables(
    term: OpenTerm, replace_variable: Callable[[int], OpenTerm], symbols: SymbolTable
) -> OpenTerm:
    """Return `term` with `replace_variable` applied to each variable, looping on list tails."""
    if type(term) is int:
        return term if term >= 0 else replace_variable(term)
    spine = []
    while type(term) is tuple:
        spine.append(
            (term[0], *[map_variables(part, replace_variable, symbols) for part in term[1:-1]])
        )
        term = term[-1]
    term = term if term >= 0 else replace_variable(term)
    if len(spine) > symbols.budget.limits.depth * MAX_OPEN_LENGTH_FRACTION:
        raise TermDepthExceeded
    symbols.budget.steps_until_check -= len(spine)
    if symbols.budget.steps_until_check < 0:
        symbols.budget.enforce_limits()
    for prefix in reversed(spine):
        cell = *prefix, term
        is_ground_cell = is_ground(term) and all(map(is_ground, prefix[1:]))
        term = symbols.intern_compound(cell) if is_ground_cell else cell
    return term


def apply_bindings(term: OpenTerm, bindings: Bindings, symbols: SymbolTable) -> OpenTerm:
    def resolve_variable(variable: int) -> OpenTerm:
        return (
            map_variables(bindings[variable], resolve_variable, symbols)
            if variable in bindings
            else variable
        )

    return map_variables(term, resolve_variable, symbols)


def rename_variables(
    terms: Iterable[OpenTerm], create_variable: Callable[[int], OpenTerm], symbols: SymbolTable
) -> tuple:
    """Return `terms` with the n-th distinct variable replaced by `create_variable(n)`."""
    replacements: Bindings = {}

    def replace_variable(variable: int) -> OpenTerm:
        if variable not in replacements:
            replacements[variable] = create_variable(len(replacements))
        return replacements[variable]

    return tuple([map_variables(term, replace_variable, symbols) for term in terms])


def canonicalize_terms(terms: Iterable[OpenTerm], symbols: SymbolTable) -> tuple:
    """Return the terms with variables -1, -2 and so on, so that variants are equal."""
    return rename_variables(terms, int.__invert__, symbols)
