"""The machine's built-ins that are written in Python, with SWI-Prolog's meaning.

Names that end in `_` are private to the library in `library.pl`.
"""

from collections import deque
from collections.abc import Callable, Iterable
from functools import cmp_to_key, partial
from itertools import count, groupby, repeat

from symml.engine.arithmetic import EvaluationError
from symml.engine.limits import check_limits
from symml.engine.prolog.terms import (
    MAX_TERM_SIZE,
    MAX_UNCHECKED_SIZE,
    NIL,
    MachineTerm,
    Trail,
    build_list,
    build_size_error,
    build_type_error,
    build_unbound_error,
    can_unify,
    compare_terms,
    copy_term,
    dereference,
    fold_machine_term,
    get_integer,
    get_list_items,
    get_order_key,
    is_ground,
    iter_unbound_variables,
    split_list,
    undo_bindings,
    unify,
)
from symml.logic.clauses import Predicate
from symml.logic.goal_terms import COMPARE_OPERATORS
from symml.logic.terms import CONS, MISSING

_MISSING = (MISSING.name,)
_ORDER_SYMBOLS = {-1: "<", 0: "=", 1: ">"}
_get_standard_order_key = cmp_to_key(compare_terms)


def _is_atomic(term: MachineTerm) -> bool:
    return term is NIL or type(term) not in (list, tuple)


def _get_name(term: MachineTerm, arity: int) -> MachineTerm:
    """Return `term`, checked as the name of a term with `arity` arguments."""
    term = dereference(term)
    if type(term) is str or (not arity and _is_atomic(term)):
        return term
    raise build_type_error(term, "a symbol")


def _get_length(term: MachineTerm) -> int:
    if (length := get_integer(term)) < 0:
        raise build_type_error(length, "zero or more")
    if length > MAX_TERM_SIZE:
        raise build_size_error()
    if length > MAX_UNCHECKED_SIZE:
        check_limits()
    return length


def _unify_functor(trail: Trail, term: MachineTerm, name: MachineTerm, arity: MachineTerm) -> bool:
    if type(term := dereference(term)) is list:
        args = [[None] for _ in range(_get_length(arity))]
        name = _get_name(name, len(args))
        return unify(term, (name, *args) if args else name, trail)
    root, *args = [term] if _is_atomic(term) else term
    return unify(name, root, trail) and unify(arity, len(args), trail)


def _unify_univ(trail: Trail, term: MachineTerm, parts: MachineTerm) -> bool:
    if type(term := dereference(term)) is not list:
        return unify(parts, build_list([term] if _is_atomic(term) else term), trail)
    if not (items := get_list_items(parts)):
        raise build_type_error(NIL, "a name and its arguments")
    name = _get_name(items[0], len(items) - 1)
    return unify(term, (name, *items[1:]) if items[1:] else name, trail)


def _get_compound(term: MachineTerm) -> tuple:
    if type(term := dereference(term)) is not tuple or term is NIL:
        raise build_type_error(term, "a compound term")
    return term


def _get_argument(index: MachineTerm, term: MachineTerm) -> MachineTerm:
    compound, index = _get_compound(term), get_integer(index)
    return compound[index] if 0 < index < len(compound) else None


def _list_variables(term: MachineTerm) -> list[MachineTerm]:
    return list({id(variable): variable for variable in iter_unbound_variables(term)}.values())


def _subsumes(general: MachineTerm, specific: MachineTerm) -> bool:
    trail: Trail = []
    variables = _list_variables(specific)
    is_instance = unify(general, specific, trail) and len(variables) == len(
        {id(value) for value in map(dereference, variables) if type(value) is list}
    )
    undo_bindings(trail, 0)
    return is_instance


def build_variant_key(term: MachineTerm) -> tuple:
    """Return a flat, hashable key that two terms share if they differ only by variable names."""
    numbers: dict[int, int] = {}
    key: list[object] = []

    def add_leaf(leaf: MachineTerm) -> None:
        key.append((numbers.setdefault(id(leaf), len(numbers)),) if type(leaf) is list else leaf)

    fold_machine_term(term, add_leaf, lambda cell: key.append((cell[0], len(cell))))
    return tuple(key)


def _number_variables(
    trail: Trail, term: MachineTerm, start: MachineTerm, end: MachineTerm
) -> bool:
    numbers = count(get_integer(start))
    for variable in _list_variables(term):
        unify(variable, ("$VAR", next(numbers)), trail)
    return unify(end, next(numbers), trail)


def _sort_list(key: MachineTerm, order: MachineTerm, list_: MachineTerm) -> MachineTerm:
    """`sort/4`: a stable sort on argument `key` of each item, or on the item if `key` is 0."""
    index, order = _get_length(key), dereference(order)
    if order not in ("@<", "@=<", "@>", "@>="):
        raise build_type_error(order, "one of @<, @=<, @> and @>=")
    items = get_list_items(list_)
    keys = [dereference(_get_sort_argument(index, item) if index else item) for item in items]
    has_compound = tuple in map(type, keys)
    order_keys: list = list(map(_get_standard_order_key if has_compound else get_order_key, keys))
    indices = sorted(range(len(items)), key=order_keys.__getitem__, reverse=order in ("@>", "@>="))
    if "=" not in order:
        indices = [next(group) for _, group in groupby(indices, order_keys.__getitem__)]
    return build_list([items[item_index] for item_index in indices])


def _get_sort_argument(index: int, item: MachineTerm) -> MachineTerm:
    if (argument := _get_argument(index, item)) is None:
        raise build_type_error(dereference(item), f"a term with {index} or more arguments")
    return argument


def _sort_pairs(pairs: MachineTerm) -> MachineTerm:
    for item in map(dereference, get_list_items(pairs)):
        if type(item) is not tuple or item[0] != "-" or len(item) != 3:
            raise build_type_error(item, "a pair, Key-Value")
    return _sort_list(1, "@=<", pairs)


def _iter_between(low: MachineTerm, high: MachineTerm, value: MachineTerm) -> Iterable[tuple]:
    first, value = get_integer(low), dereference(value)
    last = None if dereference(high) in ("inf", "infinite") else get_integer(high)
    if type(value) is not list:
        is_in_range = first <= get_integer(value) and (last is None or value <= last)
        return [(value,)] if is_in_range else []
    return zip(count(first) if last is None else range(first, last + 1))


def _iter_lengths(list_: MachineTerm, length: MachineTerm) -> Iterable[tuple]:
    items, tail = split_list(list_)
    if tail is not NIL and type(tail) is not list:
        raise build_type_error(tail, "a list")
    sizes = count(len(items)) if type(dereference(length)) is list else [_get_length(length)]
    if tail is NIL:
        return [(list_, len(items))]
    return (
        (build_list(items + [[None] for _ in range(size - len(items))]), size)
        for size in sizes
        if size >= len(items)
    )


def _unify_first_member(trail: Trail, term: MachineTerm, list_: MachineTerm) -> bool:
    items, tail = split_list(list_)
    term, trail_length = dereference(term), len(trail)
    if type(term) is not list and type(term) is not tuple:
        for item in items:
            while type(item) is list and item[0] is not None:
                item = item[0]
            if item == term or (type(item) is list and unify(item, term, trail)):
                return True
    else:
        for item in items:
            if unify(term, item, trail):
                return True
            undo_bindings(trail, trail_length)
    if tail is not NIL and type(tail) is not list:
        raise build_type_error(tail, "a list")
    return unify(tail, (CONS, term, [None]), trail)


def is_decided(left: MachineTerm, right: MachineTerm) -> bool:
    """Return whether no later binding can change whether two terms are equal."""
    return not can_unify(left, right) or not compare_terms(left, right)


def _is_complete(term: MachineTerm) -> bool:
    """Return whether `term` has no missing part."""
    return fold_machine_term(
        term, lambda _: True, lambda cell: cell != [*_MISSING] and all(cell[1:])
    )


def _raise_unbound_error() -> bool:
    raise build_unbound_error()


def _check_list(term: MachineTerm) -> bool:
    """Return True for a list or a partial list; otherwise raise EvaluationError."""
    tail = split_list(term)[1]
    if tail is not NIL and type(tail) is not list:
        raise build_type_error(tail, "a list")
    return True


def _add_solution(bag: MachineTerm, term: MachineTerm) -> bool:
    """Add a copy of `term` to `bag`, and return False to backtrack into the next solution."""
    solutions = dereference(bag)
    if len(solutions) == MAX_TERM_SIZE:
        cause = f"there are over {MAX_TERM_SIZE:,} solutions to collect"
        raise EvaluationError(cause, "add a condition that makes the goal stop")
    solutions.append(copy_term(term))
    return False


def _load_answers(table: dict, call: MachineTerm) -> MachineTerm:
    answers = table.get(build_variant_key(call))
    return answers and copy_term(answers)


def _store_answers(table: dict, call: MachineTerm, answers: MachineTerm) -> MachineTerm:
    distinct = {build_variant_key(answer): answer for answer in get_list_items(answers)}
    table[build_variant_key(call)] = result = build_list(list(distinct.values()))
    return copy_term(result)


def _raise_type_error(term: MachineTerm, expected: str) -> bool:
    raise build_type_error(dereference(term), expected)


def _get_character_code(character: MachineTerm) -> int:
    if type(character := dereference(character)) is not str or len(character) != 1:
        raise build_type_error(character, "a character")
    return ord(character)


def _get_character(code: MachineTerm) -> str:
    try:
        return chr(get_integer(code))
    except ValueError, OverflowError:
        raise EvaluationError(
            f"{dereference(code)} is not a character code", "use an integer from 0 to 1114111"
        ) from None


TESTS: dict[Predicate, Callable[..., bool]] = {
    ("==", 2): lambda left, right: not compare_terms(left, right),
    ("\\==", 2): lambda left, right: bool(compare_terms(left, right)),
    ("!=", 2): lambda left, right: not can_unify(left, right),
    ("dif", 2): lambda left, right: not can_unify(left, right),
    ("@<", 2): lambda left, right: compare_terms(left, right) < 0,
    ("@>", 2): lambda left, right: compare_terms(left, right) > 0,
    ("@=<", 2): lambda left, right: compare_terms(left, right) <= 0,
    ("@>=", 2): lambda left, right: compare_terms(left, right) >= 0,
    ("=@=", 2): lambda left, right: build_variant_key(left) == build_variant_key(right),
    ("\\=@=", 2): lambda left, right: build_variant_key(left) != build_variant_key(right),
    ("ground", 1): is_ground,
    ("is_list", 1): lambda term: split_list(term)[1] is NIL,
    ("subsumes_term", 2): _subsumes,
    ("present_", 1): lambda term: dereference(term) != _MISSING,
    ("complete_", 1): _is_complete,
    ("unbound_", 0): _raise_unbound_error,
    ("type_error_", 2): _raise_type_error,
    ("integer_", 1): lambda term: type(dereference(term)) is list or get_integer(term) is not None,
    ("list_", 1): _check_list,
    ("proper_list_", 1): lambda term: get_list_items(term) is not None,
    ("add_solution_", 2): _add_solution,
}
"""Built-ins that bind nothing."""

UNIFIERS: dict[Predicate, Callable[..., bool]] = {
    ("functor", 3): _unify_functor,
    ("=..", 2): _unify_univ,
    ("numbervars", 3): _number_variables,
    ("memberchk", 2): _unify_first_member,
    ("unify_with_occurs_check", 2): lambda trail, left, right: unify(left, right, trail, True),
}
"""Built-ins that take the trail before their arguments, and may bind any argument."""

FUNCTIONS: dict[Predicate, Callable[..., MachineTerm]] = {
    ("copy_term", 2): copy_term,
    ("term_variables", 2): lambda term: build_list(_list_variables(term)),
    ("sort", 2): partial(_sort_list, 0, "@<"),
    ("msort", 2): partial(_sort_list, 0, "@=<"),
    ("sort", 4): _sort_list,
    ("keysort", 2): _sort_pairs,
    ("argument_", 3): _get_argument,
    ("arity_", 2): lambda term: len(_get_compound(term)) - 1,
    ("order_", 3): lambda left, right: _ORDER_SYMBOLS[compare_terms(left, right)],
    ("code_", 2): _get_character_code,
    ("character_", 2): _get_character,
    ("new_bag_", 1): deque,
    ("bag_list_", 3): lambda bag, tail: build_list(dereference(bag), tail),
    ("recall_", 3): lambda table, call: _load_answers(dereference(table), call),
    ("memoize_", 4): lambda table, *terms: _store_answers(dereference(table), *terms),
}
"""Built-ins that compute their last argument from the others, or return None to fail."""

GENERATORS: dict[Predicate, Callable[..., Iterable[tuple]]] = {
    ("between", 3): _iter_between,
    ("length", 2): _iter_lengths,
    ("repeat", 0): lambda: repeat(()),
}
"""Built-ins that return one row for each solution, to be unified with their last arguments."""

TYPE_TESTS: dict[Predicate, str] = {
    ("var", 1): "type({0}) is list",
    ("nonvar", 1): "type({0}) is not list",
    ("atom", 1): "type({0}) is str",
    ("integer", 1): "type({0}) is int",
    ("float", 1): "type({0}) is float",
    ("number", 1): "(type({0}) is int or type({0}) is float)",
    ("atomic", 1): "(type({0}) is not list and type({0}) is not tuple or {0} is NIL)",
    ("compound", 1): "(type({0}) is tuple and {0} is not NIL)",
    ("callable", 1): "(type({0}) is str or type({0}) is tuple and {0} is not NIL)",
}
"""The Python expression for each type test of a dereferenced term."""

PRIMITIVES = frozenset(
    [
        *TESTS,
        *UNIFIERS,
        *FUNCTIONS,
        *TYPE_TESTS,
        *((operator, 2) for operator in COMPARE_OPERATORS),
        *((name, 0) for name in ("true", "fail", "false")),
    ]
)
"""The built-ins that have at most one solution, and run inside their caller's function."""
