"""AST nodes of the statements that a knowledge base is checked against."""

from dataclasses import dataclass, field
from typing import NamedTuple

from symml.errors import Span
from symml.logic.clauses import NO_COMMENTS, Atom, Comments, Literal, Predicate
from symml.logic.terms import Constant, Printable

TYPE_NAMES = ("symbol", "number", "integer", "date", "list", "any")


class TypedArgument(NamedTuple):
    """`amount: number`. `value_type` is one of `TYPE_NAMES`, or the allowed constants."""

    name: str
    value_type: str | tuple[Constant, ...]


@dataclass(frozen=True, slots=True)
class Declaration(Printable):
    """`declare income(person: symbol, amount: number).` The predicate may have no facts."""

    name: str
    arguments: tuple[TypedArgument, ...] = ()
    span: Span | None = field(default=None, compare=False, repr=False)
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)

    @property
    def predicate(self) -> Predicate:
        return self.name, len(self.arguments)


@dataclass(frozen=True, slots=True)
class Constraint(Printable):
    """`constraint no_debt: income(P, A), A < 0.` Each answer of `body` is a violation."""

    name: str
    body: tuple[Literal, ...]
    span: Span | None = field(default=None, compare=False, repr=False)
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class TestCase(Printable):
    """`test adult_qualifies: award(dee, 400) given { age(dee, 30), not student(_) }.`

    It passes if `body` has an answer, once the stated facts that match `removed_facts` are removed
    and `added_facts` are added.
    """

    name: str
    body: tuple[Literal, ...]
    added_facts: tuple[Atom, ...] = ()
    removed_facts: tuple[Atom, ...] = ()
    span: Span | None = field(default=None, compare=False, repr=False)
    comments: Comments = field(default=NO_COMMENTS, compare=False, repr=False)

    __test__ = False  # prevents collection by pytest
