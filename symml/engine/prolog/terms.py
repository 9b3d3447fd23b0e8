"""The machine's terms, which are plain Python objects because those are the fastest to create.

A symbol or number is itself, and a compound term is `(name, *args)`. A variable is a list whose
first item is its value, or None while it is unbound. Each binding is appended to a trail, so that
backtracking can undo it. No function here is recursive, so a term may have any depth.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

from symml.engine.arithmetic import EvaluationError
from symml.engine.backward.unification import OpenTerm
from symml.engine.limits import check_limits
from symml.engine.symbol_table import SymbolTable
from symml.logic import terms
from symml.logic.schema import normalize_number
from symml.logic.syntax.term_printer import format_term
from symml.logic.terms import CONS, Struct, Term, Var, fold_term

type MachineTerm = Any
type Variable = list
type Trail = list[Variable]

NIL = (terms.NIL.name,)
"""The empty list. It is a singleton, and is compared by identity."""
CONTAINERS = frozenset([list, tuple])
"""The types of variables and compound terms."""
MAX_TERM_SIZE = 5_000_000
TERM_STEPS = range(MAX_TERM_SIZE)
"""Bounds each traversal of a term, since unification without the occurs check can make a cycle."""
MAX_UNCHECKED_SIZE = 500
MAX_SHOWN_LENGTH = 60
_TYPE_RANKS = {list: 0, int: 1, float: 1, str: 3, tuple: 4}
_NIL_RANK = 2
_variable_numbers = count()


def build_size_error() -> EvaluationError:
    cause = f"a term is cyclic, or has more than {MAX_TERM_SIZE:,} parts"
    return EvaluationError(cause, "do not unify a variable with a term that contains it")


def build_unbound_error() -> EvaluationError:
    fix = "give the value in the query, or put a goal that binds it first"
    return EvaluationError("an argument must have a value before this goal can be decided", fix)


def build_type_error(term: MachineTerm, expected: str) -> EvaluationError:
    """Return the error for a dereferenced `term` that is unbound, or is not `expected`."""
    if type(term) is list:
        return build_unbound_error()
    text = format_term(to_source_term(term))
    shown = text if len(text) <= MAX_SHOWN_LENGTH else f"{text[:MAX_SHOWN_LENGTH]}..."
    return EvaluationError(f"{shown} is not {expected}", "correct the value, or test it first")


def dereference(term: MachineTerm) -> MachineTerm:
    """Return the value of a bound variable, and any other term unchanged."""
    while type(term) is list and term[0] is not None:
        term = term[0]
    return term


def undo_bindings(trail: Trail, trail_length: int) -> None:
    """Unbind the variables after the first `trail_length` of `trail`."""
    for variable in trail[trail_length:]:
        variable[0] = None
    del trail[trail_length:]


def unify(left: MachineTerm, right: MachineTerm, trail: Trail, is_checked: bool = False) -> bool:
    """Unify two terms, with the occurs check if `is_checked`. Failure leaves bindings to undo."""
    pending: list[MachineTerm] = []
    for _ in TERM_STEPS:
        while type(left) is list and left[0] is not None:
            left = left[0]
        while type(right) is list and right[0] is not None:
            right = right[0]
        if left is right:
            pass
        elif type(left) is list or type(right) is list:
            if type(left) is not list:
                left, right = right, left
            if is_checked and type(right) is tuple and contains_variable(right, left):
                return False
            left[0] = right
            trail.append(left)
        elif type(left) is tuple:
            if type(right) is not tuple or left[0] != right[0] or len(left) != len(right):
                return False
            for index in range(len(left) - 1, 0, -1):
                first, second = left[index], right[index]
                if type(first) in CONTAINERS or type(second) in CONTAINERS:
                    pending += first, second
                elif first != second:
                    return False
        elif left != right:
            return False
        if not pending:
            return True
        right = pending.pop()
        left = pending.pop()
    raise build_size_error()


def can_unify(left: MachineTerm, right: MachineTerm) -> bool:
    trail: Trail = []
    is_unifiable = unify(left, right, trail)
    undo_bindings(trail, 0)
    return is_unifiable


def iter_unbound_variables(term: MachineTerm) -> Iterator[Variable]:
    """Yield each occurrence of an unbound variable, from left to right."""
    pending = [term]
    for _ in TERM_STEPS:
        if not pending:
            return
        term = pending.pop()
        while type(term) is list and term[0] is not None:
            term = term[0]
        if type(term) is tuple:
            pending += term[:0:-1]
        elif type(term) is list:
            yield term
    raise build_size_error()


def contains_variable(term: tuple, variable: Variable | None) -> bool:
    """Return whether `term` contains the unbound `variable` or, if that is None, any at all."""
    pending = [term]
    for _ in TERM_STEPS:
        if not pending:
            return False
        for part in pending.pop():
            while type(part) is list and part[0] is not None:
                part = part[0]
            if type(part) is tuple:
                pending.append(part)
            elif type(part) is list and (part is variable or variable is None):
                return True
    raise build_size_error()


def is_ground(*arguments: MachineTerm) -> bool:
    return not contains_variable(arguments, None)


def compare_terms(left: MachineTerm, right: MachineTerm) -> int:
    """Return -1, 0 or 1, in the standard order: variables, numbers, `[]`, symbols, compounds."""
    pending: list[tuple[MachineTerm, MachineTerm]] = []
    for _ in TERM_STEPS:
        left, right = dereference(left), dereference(right)
        if left is not right:
            left_key, right_key = get_order_key(left), get_order_key(right)
            if left_key != right_key:
                return -1 if left_key < right_key else 1
            if type(left) is tuple:
                pending += zip(left[:0:-1], right[:0:-1], strict=True)
        if not pending:
            return 0
        left, right = pending.pop()
    raise build_size_error()


def get_order_key(term: MachineTerm) -> tuple:
    """Return the key of a dereferenced term's root. A variable is numbered when first ordered."""
    if type(term) is tuple:
        return (_NIL_RANK,) if term is NIL else (_TYPE_RANKS[tuple], len(term), term[0])
    if type(term) is list:
        if len(term) == 1:
            term.append(next(_variable_numbers))
        return _TYPE_RANKS[list], term[1]
    return _TYPE_RANKS[type(term)], term


def fold_machine_term[T](
    term: MachineTerm, convert_leaf: Callable[[MachineTerm], T], combine: Callable[[list], T]
) -> T:
    """Fold `term` bottom-up and from left to right. `combine` takes `[name, *converted args]`."""
    parents: list[tuple[list, Iterator[MachineTerm]]] = []
    cell: list = []
    arguments = iter((term,))
    for step in TERM_STEPS:
        for term in arguments:
            while type(term) is list and term[0] is not None:
                term = term[0]
            if type(term) is tuple and term is not NIL:
                parents.append((cell, arguments))
                arguments = iter(term)
                cell = [next(arguments)]
                break
            cell.append(convert_leaf(term))
        else:
            if not parents:
                return cell[0]
            compound = combine(cell)
            cell, arguments = parents.pop()
            cell.append(compound)
        if step > MAX_UNCHECKED_SIZE and not step % MAX_UNCHECKED_SIZE:
            check_limits()
    raise build_size_error()


def copy_term(term: MachineTerm) -> MachineTerm:
    """Return a copy of `term` with new variables, which backtracking does not change."""
    term = dereference(term)
    if type(term) is not tuple:
        return [None] if type(term) is list else term
    copies: dict[int, Variable] = {}
    return fold_machine_term(
        term,
        lambda leaf: copies.setdefault(id(leaf), [None]) if type(leaf) is list else leaf,
        tuple,
    )


def split_list(term: MachineTerm) -> tuple[list[MachineTerm], MachineTerm]:
    """Return a list's items and its dereferenced tail."""
    items: list[MachineTerm] = []
    for _ in TERM_STEPS:
        while type(term) is list and term[0] is not None:
            term = term[0]
        if type(term) is not tuple or term[0] != CONS or len(term) != 3:
            if len(items) > MAX_UNCHECKED_SIZE:
                check_limits()
            return items, term
        _name, item, term = term
        items.append(item)
    raise build_size_error()


def get_list_items(term: MachineTerm) -> list[MachineTerm]:
    """Return the items of a proper list, or raise EvaluationError."""
    items, tail = split_list(term)
    if tail is not NIL:
        raise build_type_error(tail, "a list")
    return items


def build_list(items: Sequence[MachineTerm], tail: MachineTerm = NIL) -> MachineTerm:
    if len(items) > MAX_UNCHECKED_SIZE:
        check_limits()
    for item in reversed(items):
        tail = CONS, item, tail
    return tail


def get_integer(term: MachineTerm) -> int:
    if type(term := dereference(term)) is not int:
        raise build_type_error(term, "an integer")
    return term


def from_source_term(term: Term, variables: dict[Var, Variable]) -> MachineTerm:
    """Return the machine's form of an AST term, adding its new variables to `variables`."""

    def convert_leaf(leaf: Term) -> MachineTerm:
        if isinstance(leaf, Var):
            return variables.setdefault(leaf, [None])
        return normalize_number(leaf) if isinstance(leaf, float) else leaf

    return fold_term(
        term, convert_leaf, lambda name, args: (name, *args) if args or name != NIL[0] else NIL
    )


def to_source_term(term: MachineTerm) -> Term:
    """Return the AST term for `term`, with its unbound variables named `_1`, `_2` and so on."""
    variables: dict[int, Var] = {}

    def convert_leaf(leaf: MachineTerm) -> Term:
        if type(leaf) is list:
            return variables.setdefault(id(leaf), Var(f"_{len(variables) + 1}"))
        return terms.NIL if leaf is NIL else leaf

    return fold_machine_term(term, convert_leaf, lambda cell: Struct(cell[0], tuple(cell[1:])))


class OpenTermConverter:
    """Converts to and from the tabled engine's open terms, keeping the variables paired."""

    def __init__(self, symbols: SymbolTable, compounds: dict[int, MachineTerm]) -> None:
        self.symbols = symbols
        self._compounds = compounds  # a cache by id, shared between converters
        self.open_cell_count = 0  # of the compound terms with variables that it has built
        self._numbers: dict[int, int] = {}
        self._variables: dict[int, Variable] = {}

    def to_open_term(self, term: MachineTerm) -> OpenTerm:
        if type(term := dereference(term)) is not tuple:
            return self._convert_leaf(term)
        return fold_machine_term(term, self._convert_leaf, self._combine_cell)

    def _convert_leaf(self, leaf: MachineTerm) -> int:
        if type(leaf) is not list:
            return self.symbols.nil if leaf is NIL else self.symbols.intern_constant(leaf)
        number = self._numbers.setdefault(id(leaf), ~len(self._numbers))
        self._variables[number] = leaf
        return number

    def _combine_cell(self, cell: list) -> OpenTerm:
        for part in cell[1:]:
            if type(part) is tuple or part < 0:
                self.open_cell_count += 1
                return tuple(cell)
        return self.symbols.intern_compound(tuple(cell))

    def from_open_term(self, term: OpenTerm) -> MachineTerm:
        if type(term) is not tuple:
            return self._convert_number(term)
        return fold_machine_term(term, self._convert_number, tuple)

    def _convert_number(self, number: int) -> MachineTerm:
        if number < 0:
            return self._variables.setdefault(number, [None])
        values, compounds = self.symbols.values, self._compounds
        if type(values[number]) is not tuple:
            return values[number]
        compounds[self.symbols.nil] = NIL
        pending = [number]
        while number not in compounds:
            name, *parts = values[pending[-1]]
            missing = [
                part for part in parts if type(values[part]) is tuple and part not in compounds
            ]
            if missing:
                pending += missing
            else:
                compounds[pending.pop()] = (
                    name,
                    *(compounds.get(part, values[part]) for part in parts),
                )
        return compounds[number]
