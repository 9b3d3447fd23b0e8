"""Library predicates that inspect open terms, and so are written in Python and run backward only.

Each takes the symbol table and its arguments. It returns a bool, or the one term that its last
argument must unify with. Their semantics and errors follow SWI-Prolog's.
"""

from collections.abc import Callable
from functools import partial

from symml.engine.arithmetic import EvaluationError, apply_function, evaluate_term
from symml.engine.backward.unification import (
    OpenTerm,
    get_cell,
    is_ground,
    is_variable,
    split_open_list,
    unify_pairs,
)
from symml.engine.builtins import build_list_error, get_integer
from symml.engine.internal_names import LIBRARY
from symml.engine.limits import COMPOUND_COST
from symml.engine.symbol_table import SymbolTable
from symml.logic.clauses import Predicate
from symml.logic.terms import CONS


def _require_ground(term: OpenTerm) -> int:
    if not is_ground(term):
        fix = "give the value in the query, or put a goal that binds it first"
        raise EvaluationError("an argument must have a value before this goal can be decided", fix)
    return term


def _get_items(symbols: SymbolTable, term: OpenTerm) -> list[OpenTerm]:
    """Return the items of a proper list, or raise."""
    items, tail = split_open_list(term, symbols)
    if tail != symbols.nil:
        raise build_list_error(_require_ground(tail), symbols)
    return items


def _build_list(symbols: SymbolTable, items: list[OpenTerm]) -> OpenTerm:
    ground_start = len(items)
    while ground_start and is_ground(items[ground_start - 1]):
        ground_start -= 1
    term: OpenTerm = symbols.intern_list(items[ground_start:])
    for item in reversed(items[:ground_start]):
        term = CONS, item, term
    return term


def _can_unify(symbols: SymbolTable, left: OpenTerm, right: OpenTerm) -> bool:
    if is_ground(left) and is_ground(right):
        return left == right
    return unify_pairs([(left, right)], symbols) is not None


def _check_list(symbols: SymbolTable, term: OpenTerm) -> bool:
    """Return True if the tail of `term` is `[]` or unbound; otherwise raise EvaluationError."""
    tail = split_open_list(term, symbols)[1]
    if tail != symbols.nil and not is_variable(tail):
        raise build_list_error(tail, symbols)
    return True


def _check_integer(symbols: SymbolTable, term: OpenTerm) -> bool:
    """Return True if `term` is an integer or a variable; otherwise raise EvaluationError."""
    if not is_variable(term):
        get_integer(_require_ground(term), symbols)
    return True


def _is_absent(symbols: SymbolTable, term: OpenTerm, list_: OpenTerm) -> bool:
    """Return whether no item unifies with `term`. A list with an unbound tail may contain it."""
    items, tail = split_open_list(list_, symbols)
    return tail == symbols.nil and not any(_can_unify(symbols, term, item) for item in items)


def _delete_matches(
    symbols: SymbolTable, list_: OpenTerm, pattern: OpenTerm, _: OpenTerm
) -> OpenTerm:
    items, tail = split_open_list(list_, symbols)
    if is_variable(tail):
        _require_ground(tail)
    retained = [item for item in items if not _can_unify(symbols, pattern, item)]
    return tail == symbols.nil and _build_list(symbols, retained)


def _flatten_list(symbols: SymbolTable, term: OpenTerm, _: OpenTerm) -> OpenTerm:
    leaves, pending = [], [term]
    while pending:
        term = pending.pop()
        cell = get_cell(term, symbols)
        if cell and cell[0] == CONS and len(cell) == 3:
            pending += cell[2], cell[1]
        elif term != symbols.nil:
            leaves.append(term)
        if len(leaves) * COMPOUND_COST > symbols.budget.limits.facts:
            raise symbols.budget.build_limit_error("facts", None)
        symbols.budget.enforce_limits()
    return _build_list(symbols, leaves)


def _deduplicate_list(symbols: SymbolTable, list_: OpenTerm, _: OpenTerm) -> OpenTerm:
    return _build_list(symbols, list(dict.fromkeys(_get_items(symbols, list_))))


def _sum_list(symbols: SymbolTable, list_: OpenTerm, _: OpenTerm) -> OpenTerm:
    """Add from left to right, since the order decides how floats are rounded."""
    total: float = 0
    for item in _get_items(symbols, list_):
        total = apply_function("+", total, evaluate_term(_require_ground(item), symbols))
    return symbols.intern_constant(total)


def _find_extreme(function: str, symbols: SymbolTable, list_: OpenTerm, _: OpenTerm) -> OpenTerm:
    """Return the max or min item, or False if there is none. A single item is not evaluated."""
    items = _get_items(symbols, list_)
    if len(items) < 2:
        return items[0] if items else False
    values = [evaluate_term(_require_ground(item), symbols) for item in items]
    return symbols.intern_constant((max if function == "max" else min)(values))


def _build_number_list(
    symbols: SymbolTable, first: OpenTerm, last: OpenTerm, _: OpenTerm
) -> OpenTerm:
    low, high = (get_integer(_require_ground(end), symbols) for end in (first, last))
    if (high - low) * COMPOUND_COST > symbols.budget.limits.facts:
        raise symbols.budget.build_limit_error("facts", None)
    return low <= high and symbols.intern_list(symbols.intern_terms(range(low, high + 1)).tolist())


def _check_natural(symbols: SymbolTable, term: OpenTerm) -> bool:
    """Return True if `term` is an integer >= 0 or a variable; otherwise raise EvaluationError."""
    if not is_variable(term) and (value := get_integer(_require_ground(term), symbols)) < 0:
        raise EvaluationError(
            f"{value} is negative, and this goal takes 0 or more", "test it first"
        )
    return True


type LibraryProcedure = Callable[..., bool | OpenTerm]
_PROCEDURES: dict[Predicate, LibraryProcedure] = {
    ("delete", 3): _delete_matches,
    ("flatten", 2): _flatten_list,
    ("list_to_set", 2): _deduplicate_list,
    ("sum_list", 2): _sum_list,
    ("sumlist", 2): _sum_list,
    ("max_list", 2): partial(_find_extreme, "max"),
    ("min_list", 2): partial(_find_extreme, "min"),
    ("numlist", 3): _build_number_list,
    ("free_", 1): lambda symbols, term: not is_ground(term),
    ("ground_", 1): lambda symbols, term: is_ground(term),
    ("list_", 1): _check_list,
    ("proper_list_", 1): lambda symbols, term: _get_items(symbols, term) is not None,
    ("integer_", 1): _check_integer,
    ("natural_", 1): _check_natural,
    ("absent_", 2): _is_absent,
}
PROCEDURES: dict[Predicate, LibraryProcedure] = {
    (LIBRARY + name, arity): function for (name, arity), function in _PROCEDURES.items()
}
"""Keyed by `LIBRARY`-prefixed predicate. Names that end in `_` are private to the library."""
