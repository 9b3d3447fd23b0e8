"""The registration record of a type of statement."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from symml.errors import LanguageError
from symml.logic.clauses import Clause, Predicate
from symml.logic.program import Statement
from symml.logic.syntax.line_wrapping import WrappableLine


@dataclass(frozen=True, kw_only=True)
class StatementType[S: Statement]:
    """The interface between one statement type and the parser, printer and static checks.

    Parameters
    ----------
    statement_class : type
        The class of its AST nodes.
    readers : mapping
        Maps each of its grammar rules or terminals to a function that builds the statement from
        the `AstBuilder`, the syntax node and the surrounding `Comments`.
    printer : callable
        Returns either finished lines, or one `WrappableLine` that the caller wraps and comments.
    item_printers : mapping
        For the class of each item of a block, a function that returns the item's `WrappableLine`.
    examples : mapping
        An example of the statement for syntax errors, by the terminal that starts it.
    item_examples : mapping
        Likewise for a block's items. The first is shown if an item starts with no such terminal.
    list_defined : callable, optional
        Returns the predicates that the statement defines or declares.
    to_clauses : callable, optional
        Returns clauses that call what the statement calls. They are checked for safety, purity
        and stratification.
    check : callable, optional
        Yields any other static errors of the statement.
    allows_recursion : bool
        Whether the clauses of `to_clauses` may depend on their own heads.
    contains_goals : bool
        Whether brackets in it hold goals and terms, so that hints about those apply.
    is_deferred : bool
        Whether it is read after the other statements of its file, to see their declarations.
    """

    statement_class: type[S]
    readers: Mapping[str, Callable[..., Statement]]
    printer: Callable[[S], WrappableLine | list[str]]
    item_printers: Mapping[type, Callable[..., WrappableLine]] = field(default_factory=dict)
    examples: Mapping[str, str] = field(default_factory=dict)
    item_examples: Mapping[str, str] = field(default_factory=dict)
    list_defined: Callable[[S], Iterable[Predicate]] | None = None
    to_clauses: Callable[[S], Iterable[Clause]] | None = None
    check: Callable[[S], Iterable[LanguageError]] | None = None
    allows_recursion: bool = False
    contains_goals: bool = True
    is_deferred: bool = False
