"""Fast paths for library predicates on ground lists, which avoid one answer table per item.

Each function takes the ids of all arguments but the last. It returns the possible ids of the last
argument, or None to fall back to the library's clauses.
"""

from collections.abc import Callable, Iterable
from functools import partial

from symml.engine.internal_names import LIBRARY
from symml.engine.limits import COMPOUND_COST
from symml.engine.symbol_table import SymbolTable
from symml.logic.clauses import Predicate

type FastPath = Callable[..., Iterable[int] | None]


def _wrap_list_function(function: FastPath) -> FastPath:
    """Adapt `function` to receive its first argument as items; fall back unless it is a list."""

    def solve(symbols: SymbolTable, list_id: int, *other_ids: int) -> Iterable[int] | None:
        items = symbols.get_list_items(list_id)
        return None if items is None else function(symbols, items, *other_ids)

    return solve


def _filter_items(
    keep_members: bool, symbols: SymbolTable, items: list[int], other_list: int
) -> list[int] | None:
    """Return the list of `items` whose membership in `other_list` equals `keep_members`."""
    if (other_items := symbols.get_list_items(other_list)) is None:
        return None
    members = set(other_items)
    return [symbols.intern_list([item for item in items if (item in members) == keep_members])]


def _concatenate_lists(symbols: SymbolTable, lists: list[int]) -> list[int] | None:
    items: list[int] = []
    for list_ in lists:
        if (list_items := symbols.get_list_items(list_)) is None:
            return None
        items += list_items
        if len(items) * COMPOUND_COST > symbols.budget.limits.facts:
            raise symbols.budget.build_limit_error("facts", None)
    return [symbols.intern_list(items)]


def _select_nth(
    index_base: int, symbols: SymbolTable, index_id: int, list_: int
) -> list[int] | None:
    index = symbols.values[index_id]
    items = symbols.get_list_items(list_)
    if type(index) is not int or items is None:
        return None
    return [items[index - index_base]] if 0 <= index - index_base < len(items) else []


GROUND_FAST_PATHS: dict[Predicate, FastPath] = {
    (LIBRARY + "append", 3): _wrap_list_function(
        lambda symbols, items, tail: [symbols.intern_list(items, tail)]
    ),
    (LIBRARY + "reverse", 2): _wrap_list_function(
        lambda symbols, items: [symbols.intern_list(items[::-1])]
    ),
    (LIBRARY + "last", 2): _wrap_list_function(lambda symbols, items: items[-1:]),
    (LIBRARY + "subtract", 3): _wrap_list_function(partial(_filter_items, False)),
    (LIBRARY + "intersection", 3): _wrap_list_function(partial(_filter_items, True)),
    (LIBRARY + "append", 2): _wrap_list_function(_concatenate_lists),
    (LIBRARY + "nth0", 3): partial(_select_nth, 0),
    (LIBRARY + "nth1", 3): partial(_select_nth, 1),
}
