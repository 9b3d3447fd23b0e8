"""`memberchk/2`: the one built-in whose answer depends on which variables are bound before it."""

from collections.abc import Callable, Iterator, Sequence, Set

from symml.engine.backward.unification import (
    Bindings,
    OpenTerm,
    apply_bindings,
    is_ground,
    is_variable,
    split_open_list,
    unify_pairs,
)
from symml.engine.builtins import Arg, Builtin, BuiltinMode, build_list_error, is_bound
from symml.engine.symbol_table import SymbolTable
from symml.logic.terms import CONS

type Pattern = Arg | tuple
"""An id, a variable's name, or `(name, *patterns)` for a compound term that has a variable."""


def iter_pattern_variables(pattern: Pattern) -> Iterator[str]:
    pending = [pattern]
    while pending:
        if isinstance(part := pending.pop(), tuple):
            pending += part[1:]
        elif isinstance(part, str):
            yield part


def instantiate_pattern(pattern: Pattern, get_value: Callable[[str], OpenTerm]) -> OpenTerm:
    """Return the open term for a pattern, given the term of each variable."""
    if not isinstance(pattern, tuple):
        return get_value(pattern) if isinstance(pattern, str) else pattern
    return pattern[0], *(instantiate_pattern(part, get_value) for part in pattern[1:])


def match_first_item(
    term: OpenTerm, list_: OpenTerm, new_tail: int, symbols: SymbolTable
) -> Bindings | None:
    """Unify `term` with the first matching item. An unbound tail becomes `[term | new_tail]`."""
    items, tail = split_open_list(list_, symbols)
    if is_ground(term) and is_ground(list_):
        items = [term] if term in items else []
    for item in items:
        if (bindings := unify_pairs([(term, item)], symbols)) is not None:
            return bindings
    if is_variable(tail):
        return unify_pairs([(tail, (CONS, term, new_tail))], symbols)
    if tail != symbols.nil:
        raise build_list_error(tail, symbols)
    return None


class FirstMatch(Builtin):
    """`memberchk(Pattern, List)`, where `preceding` holds the variables of the goals before it.

    The pattern's other variables get their values from the first item that matches, whenever the
    goal runs. If one is among the rule's `parameters`, only the call tells whether it is bound. The
    goal is then never ready, so the rule is evaluated by unification.
    """

    may_raise = True

    def __init__(
        self, pattern: Pattern, list_: Arg, preceding: Set[str], parameters: Set[str]
    ) -> None:
        names = list(dict.fromkeys(iter_pattern_variables(pattern)))
        self.pattern = pattern
        self.list_arg = list_
        self.inputs = (list_, *(name for name in names if name in preceding))
        self.outputs = [name for name in names if name not in self.inputs]
        self.depends_on_call = not parameters.isdisjoint(self.outputs)
        super().__init__(*self.inputs, *self.outputs)

    def is_ready(self, bound: Set[str]) -> bool:
        return not self.depends_on_call and all(is_bound(arg, bound) for arg in self.inputs)

    def build_mode(self, bound: Set[str], symbols: SymbolTable) -> BuiltinMode:
        unbound = {name: ~index for index, name in enumerate(self.outputs)}

        def solve(*ids: int) -> Sequence[tuple[int, ...]]:
            values = dict(zip(self.inputs, ids, strict=True)) | unbound
            term = instantiate_pattern(self.pattern, values.__getitem__)
            if (bindings := match_first_item(term, ids[0], -1, symbols)) is None:
                return []
            return [
                tuple(
                    [apply_bindings(variable, bindings, symbols) for variable in unbound.values()]
                )
            ]

        return self.build_filtered_mode(self.inputs, bound, solve)
