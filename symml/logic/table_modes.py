"""Table modes: `:- table path(_, _, min).` keeps one best value for each pair of the others."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from symml.errors import LanguageError
from symml.logic.clauses import Predicate
from symml.logic.program import Directive
from symml.logic.syntax.term_printer import format_indicator
from symml.logic.terms import Struct, Term, Var

MODE_FUNCTIONS = ("min", "max")


class TableMode(NamedTuple):
    """The argument at `position` is the `min` or `max` in the standard order of terms."""

    position: int
    function: str


def is_key_argument(term: Term) -> bool:
    return isinstance(term, Var) or term == "index"


def iter_table_modes(directive: Directive) -> Iterator[tuple[Predicate, TableMode]]:
    for head in directive.args if directive.name == "table" else ():
        if isinstance(head, Struct) and head.name != "/":
            for position, arg in enumerate(head.args):
                if not is_key_argument(arg):
                    yield (head.name, len(head.args)), TableMode(position, str(arg))


def find_mode_conflicts(directives: Iterable[Directive]) -> Iterator[LanguageError]:
    modes: dict[Predicate, TableMode] = {}
    for directive in directives:
        for predicate, mode in iter_table_modes(directive):
            if modes.setdefault(predicate, mode) != mode:
                cause = f"{format_indicator(predicate)} has more than one min or max in `table`"
                fix = "keep one; to break ties by a second value, make the argument a pair A-B"
                yield LanguageError(cause, directive.span, fix)
